"""Monitoring of published lists by later runs: accuracy, drift and experiments."""

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.workspaces import (
    FIRST_DAY,
    RETRAINING_SETTINGS,
    create_mlflow_client,
    find_monitoring_run,
    read_lists,
    write_settings,
)


def write_experiment(shop, version_number):
    arms = f"old = {{ share = 0.5, version = {version_number} }}, champion = {{ share = 0.5 }}"
    experiment = f"[experiment]\nsince = {FIRST_DAY}\narms = {{ {arms} }}\n"
    write_settings(shop, RETRAINING_SETTINGS + experiment)


def test_second_run_tracks_monitoring_metrics(retrained_shop):
    client = create_mlflow_client(retrained_shop)
    run = find_monitoring_run(retrained_shop)
    series = {name: client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
    assert [point.step for point in series["lists/coverage"]] == [0, 8]
    assert 0 < series["lists/churn"][0].value < 1
    assert 0 < series["drift/features"][0].value < 1
    [published] = series["live_ndcg/published"]
    assert published.step == 0
    assert published.value > series["live_ndcg/best_sellers"][0].value > 0


def test_experiment_with_version_arm_lifecycle(cli, retrained_shop):
    shop = retrained_shop
    write_experiment(shop, version_number=1)
    cli("score", cwd=shop.directory)
    lists = read_lists(shop)
    assert set(zip(lists.arm, lists.model_version, strict=True)) == {("old", 1), ("champion", 2)}
    old_row, new_row = (lists[lists.arm == arm].iloc[0] for arm in ("old", "champion"))
    result = cli("explain", old_row.customer_id, cwd=shop.directory)
    assert "version 1 (ranker, in the arm old)" in result.stdout

    ids = f"{new_row.customer_id},{new_row.product_id},{new_row.trace_id}"
    lines = ["timestamp,event,customer_id,product_id,trace_id,quantity,price\n"]
    for minute, event in enumerate(("impression", "click", "purchase")):
        lines.append(f"{DEFAULT_END_DATE} 09:0{minute},{event},{ids},1,4\n")
    cli("run", shop.write_file("".join(lines), "more.csv"), cwd=shop.directory)
    metrics = find_monitoring_run(shop).data.metrics
    assert metrics["attributed/recommendations/rank_1/revenue"] == 4
    prefix = f"uplift/experiment_{DEFAULT_END_DATE}/champion/conversion"
    assert f"{prefix}/lift" in metrics
    assert f"{prefix}/low" not in metrics  # too few buyers
    for text in (shop.workspace.report_file.read_text(), cli("uplift", cwd=shop.directory).stdout):
        assert f"Experiment experiment, {DEFAULT_END_DATE} to {DEFAULT_END_DATE}" in text
        assert "is not caused revenue" in text

    cli("forget", new_row.customer_id, cwd=shop.directory)
    assert new_row.customer_id.encode() not in shop.workspace.lists_file.read_bytes()
    assert "not known" in cli("explain", new_row.customer_id, cwd=shop.directory, code=1).stderr


def test_experiment_with_unknown_version_fails(cli, retrained_shop):
    write_experiment(retrained_shop, version_number=9)
    result = cli("score", cwd=retrained_shop.directory, code=1)
    assert "experiment.arms.old" in result.stderr
    assert "version 9 is not in the registry" in result.stderr
