# `recsys up` serves these. For a work pool of your own, set RECSYS_WORKSPACE and RECSYS_WORK_POOL,
# then: prefect deploy --all --prefect-file deployments/prefect.yaml
name: shop-recsys
pull: [] # the flows come with the installed package
build: # the schedules and the time zone come from the workspace's settings
  - recsys.flows.schedules.schedules_for_deploy:
      id: shop
      workspace: "{{ $RECSYS_WORKSPACE }}"

definitions:
  shared: &shared
    parameters:
      workspace: "{{ $RECSYS_WORKSPACE }}"
    work_pool:
      name: "{{ $RECSYS_WORK_POOL }}"

deployments:
  - <<: *shared
    name: nightly
    entrypoint: recsys.flows.nightly.nightly
    schedules:
      - cron: "{{ shop.nightly.cron }}"
        active: "{{ shop.nightly.active }}"
        timezone: "{{ shop.zone }}"
  - <<: *shared
    name: weekly-training
    entrypoint: recsys.flows.train.train
    schedules:
      - cron: "{{ shop.weekly-training.cron }}"
        active: "{{ shop.weekly-training.active }}"
        timezone: "{{ shop.zone }}"
  - <<: *shared
    name: backfill
    entrypoint: recsys.flows.backfill.backfill
  - <<: *shared
    name: compare
    entrypoint: recsys.flows.compare.compare
  - <<: *shared
    name: rollback
    entrypoint: recsys.flows.score.rollback
  - <<: *shared
    name: sources
    entrypoint: recsys.flows.sources.sources
  - <<: *shared
    name: withdraw
    entrypoint: recsys.flows.sources.withdraw
