"""Workspaces of the simulated bakery that earlier releases wrote migrate without data loss.

Each archive has the workspace, two of its exports, and what `recsys events` printed then.
"""

import signal

import pandas as pd
import pytest

from recsys.core.settings.schema import Settings
from recsys.core.workspace.run_log import RunLog
from recsys.lookup import list_for
from support.release_archives import extract_archive
from support.shop import Shop


@pytest.fixture
def released_shop(tmp_path):
    extract_archive("workspace-format-1", tmp_path)
    shop = Shop(tmp_path)
    shop.settings = Settings.load(shop.workspace.settings_file)
    return shop


def test_workspace_survives_killed_migration(cli, released_shop):
    directory = released_shop.directory
    lists = pd.read_csv(released_shop.workspace.root / "lists.csv")
    for kill_point in [
        ("recsys.data.store.parquet_files.StoreFiles.write", 2),
        ("recsys.data.store.manifest.Manifest.save", 1),
        ("recsys.data.store.manifest.write_atomically", 2),
        ("recsys.data.store.day_partitions.write_partition", 9),
        ("recsys.data.store.parquet_files.StoreFiles._delete_unlisted_files", 1),
    ]:
        cli("status", cwd=directory, kill=kill_point, code=-signal.SIGKILL)
    assert cli("events", cwd=directory).stdout == (directory / "events.csv").read_text()
    assert "version 1, trained as of 2026-05-30" in cli("status", cwd=directory).stdout
    assert len(RunLog(released_shop.workspace).runs) == 3
    assert len(list_for("C00001", released_shop.workspace.root)) == 10
    for path in (released_shop.workspace.root, released_shop.workspace.store_directory):
        assert not path.stat().st_mode & 0o77

    result = cli("score", cwd=directory)  # its model had other features, and stays in the registry
    assert "Training, as the champion was trained by another release" in result.stderr
    assert "another release" in cli("rollback", cwd=directory, code=1).stderr
    result = cli("run", "exports", "--output", "again.csv", cwd=directory)
    assert "Training" not in result.stderr and " 0 stored" in result.stderr
    common_rows = pd.read_csv(directory / "again.csv").merge(
        lists, on=["customer_id", "product_id"]
    )
    assert len(common_rows) > 0.6 * len(lists)
    assert cli("events", cwd=directory).stdout == (directory / "events.csv").read_text()
    assert "zlem" not in (directory / "events.csv").read_text()  # an erased customer
