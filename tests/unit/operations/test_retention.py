from datetime import UTC, date, datetime

from recsys.core.settings.schema import Settings
from recsys.operations.retention import delete_expired_files, get_model_cutoff

AS_OF = date(2024, 2, 10)


def find_retained_files(workspace, names, **settings):
    """Create the files `names`, apply the retention, and return the names that remain."""
    for name in names:
        (workspace.root / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.root / name).touch()
    delete_expired_files(workspace, AS_OF, Settings(retention_days=20, **settings))
    return [name for name in names if (workspace.root / name).exists()]


def test_retention_deletes_expired_files(workspace):
    retained = [
        "monitoring/2024-01-21.json",
        "rotation/news/2024-01-21.parquet",
        "quarantine/notes.csv",
    ]
    retained.append(f"quarantine/{datetime.now(UTC):%Y%m%d}T000000.csv")
    expired = ["monitoring/2024-01-20.json", "rotation/news/2024-01-20.parquet"]
    expired += ["quarantine/20240130T000000.csv", "journal/.a.draft", "monitoring/.a.draft"]
    assert find_retained_files(workspace, retained + expired) == retained


def test_retention_covers_horizon(workspace):
    names = ["monitoring/2024-01-15.parquet", "monitoring/2024-01-16.parquet"]
    assert find_retained_files(workspace, names, horizon_days=24) == names[1:]


def test_retention_covers_rotation(workspace):
    names = ["rotation/news/2024-01-10.parquet", "rotation/news/2024-01-11.parquet"]
    assert (
        find_retained_files(workspace, names, lists={"news": {"not_again_for_days": 30}})
        == names[1:]
    )


def test_retention_caps_run_log(workspace):
    names = [f"journal/{index:03}.json" for index in range(402)]
    assert find_retained_files(workspace, names) == names[2:]


def test_model_cutoff():
    assert get_model_cutoff(AS_OF, Settings(retention_days=20)) == date(2024, 1, 21)
