from recsys.core.migrations.workspace_logs import migrate_output_manifest, migrate_run_record


def test_output_manifest_links_secondary_files():
    entries = {"/out/a.b.csv": "2026-01-01", "/out/a.b.fallback.csv": None, "email.csv": None}
    assert migrate_output_manifest(entries) == entries | {"/out/a.b.fallback.csv": "/out/a.b.csv"}


def test_run_record_drops_null_shares():
    record = migrate_run_record({"published": {"reasons": {"popular": None, "new": 0.5}}})
    assert record == {"publication": {"reason_shares": {"new": 0.5}}}


def test_run_record_renames_nested_fields():
    uplift = {"sizes": {"a": 1}, "effects": [{"measure": "revenue"}]}
    record = migrate_run_record({"results": {"attributed": {"unrated": []}, "uplift": uplift}})
    assert record["online_results"] == {
        "attribution": {"unconverted_currencies": []},
        "uplift": {"arm_sizes": {"a": 1}, "effects": [{"metric": "revenue"}]},
    }


def test_run_record_migration_is_idempotent():
    record = migrate_run_record({"champion": {"number": 1}, "trained": {"version": 1}})
    assert migrate_run_record(record) == record


def test_run_record_renames_rollback_fields():
    record = migrate_run_record({"rollback": {"withdrawn": 2, "restored": 1, "held_until": "day"}})
    assert record["rollback"] == {
        "rolled_back_version": 2,
        "restored_version": 1,
        "promotion_paused_until": "day",
    }
