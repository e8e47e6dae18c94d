"""Stores from earlier releases are migrated without data loss."""

import json
import shutil

import pandas as pd
import pytest

from recsys.core.settings.schema import Settings
from recsys.data.store.manifest import FORMAT_VERSION
from recsys.data.store.parquet_files import StoreFiles
from recsys.data.store.schema import UNREADABLE_COLUMNS
from support.order_exports import EXPORT_HEADER, LAST_DAY_ROW
from support.release_archives import extract_archive
from support.scoring import get_purchased_pairs
from support.shop import Shop

ORDER_HEADER = "timestamp,customer_id,product_id,quantity,price,order_id,status\n"


def open_archive(name, directory):
    shop = Shop(extract_archive(name, directory))
    shop.settings = Settings.load(shop.workspace.settings_file)
    return shop


@pytest.fixture(params=["format 1", "format 1, upgraded to 2"])
def shop(request, tmp_path):
    shop = open_archive("workspace-format-1", tmp_path)
    if request.param != "format 1":
        shutil.rmtree(shop.workspace.store_directory)
        extract_archive("store-format-1-upgraded-to-2", tmp_path)
    return shop


def assert_events_equal(shop, expected_path):
    expected, actual = pd.read_csv(expected_path), shop.read_events()
    expected["timestamp"] = pd.to_datetime(expected.timestamp).dt.tz_localize(None)
    columns = ["timestamp", "customer_id", "product_id", "event", "quantity", "price"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], check_dtype=False)


def test_migration_keeps_contents(shop):
    assert_events_equal(shop, shop.directory / "events.csv")
    for table in ("products", "customers", "stock"):
        [snapshot] = shop.store.get_snapshots(table).values()
        assert snapshot.read()[UNREADABLE_COLUMNS].null_count == snapshot.version.row_count
        batch = next(snapshot.iter_batches([UNREADABLE_COLUMNS]))
        assert batch.column_names == [UNREADABLE_COLUMNS]
    summary = shop.ingest(shop.directory / "exports")
    assert summary.counts["events"].stored == 0
    manifest = json.loads((shop.workspace.store_directory / "manifest.json").read_text())
    assert manifest["format"] == FORMAT_VERSION
    assert not list(shop.workspace.store_directory.glob("events/blocks*"))

    summary = shop.ingest(EXPORT_HEADER + "2026-05-30 10:00,özlem@example.com,P001,1,W9,paid\n")
    assert summary.counts["events"].erased == 1


def test_new_version_supersedes_migrated_order(shop):
    shop.ingest(ORDER_HEADER + "2026-05-20 10:00,ann@example.com,P002,1,3,W1,paid\n")
    purchases = get_purchased_pairs(shop.load_history())
    assert ("ann@example.com", "P002") in purchases
    assert ("bob@example.com", "P003") not in purchases
    assert ("bob@example.com", "P003") in get_purchased_pairs(shop.load_history("2026-05-23"))


def test_zone_change_duplicates_nothing(tmp_path):
    shop = open_archive("workspace-format-1", tmp_path)
    event_count = len(shop.read_events())
    log_path = shop.directory / "exports/next.csv"
    shop.configure(time_zone="Asia/Tokyo")
    shop.ingest(log_path.read_text() + "2026-06-01 09:00:00,C00001,view,,P001,,,,,\n")
    assert len(shop.read_events()) == event_count + 1
    assert len(shop.configure(time_zone="America/Lima").read_events()) == event_count + 1


def test_reread_version_keeps_events(tmp_path):
    shop = open_archive("workspace-format-1", tmp_path)
    path, store = shop.directory / "exports/orders.csv", shop.store
    with store.files.begin_transaction():  # point the version at the extracted source file
        store.manifest.versions[1].path = str(path)
    shop.ingest(path)
    versions = shop.store.manifest.list_active_versions("events")
    assert [version.digest_scope for version in versions] == ["file", "content", "file"]
    assert_events_equal(shop, shop.directory / "events.csv")


def test_next_commit_completes_interrupted_cleanup(tmp_path, monkeypatch):
    def raise_interrupt(files):
        raise KeyboardInterrupt

    shop = open_archive("workspace-format-1", tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreFiles, "_delete_unlisted_files", raise_interrupt)
        shop.read_events()
    assert list(shop.workspace.store_directory.glob("commit-*"))
    assert_events_equal(shop, shop.directory / "events.csv")
    assert not list(shop.workspace.store_directory.glob("commit-*"))


def test_format_2_store_keeps_events(tmp_path):
    shop = open_archive("workspace-format-2", tmp_path)
    assert_events_equal(shop, tmp_path / "expected/released/events.txt")
    shop.ingest(tmp_path / "next.csv")
    assert_events_equal(shop, tmp_path / "expected/next_night/events.txt")


def test_migration_preserves_row_removals(tmp_path):
    shop = open_archive("store-format-2-reexports", tmp_path)
    assert_events_equal(shop, tmp_path / "events.csv")
    event_count = len(shop.read_events())
    shop.configure(time_zone="Europe/Berlin").ingest(EXPORT_HEADER + LAST_DAY_ROW + "\n")
    assert len(shop.read_events()) == event_count + 1

    shop.withdraw(2)
    assert "11" in set(shop.read_events().order_id)
    shop.withdraw(2, undo=True)
    assert len(shop.read_events()) == event_count + 1
