"""Versions of the customers file, which are stored as deltas."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from recsys.core.io import memory_map
from recsys.data.store import attribute_snapshots, raw_rows
from recsys.data.store.manifest import Manifest, SourceVersion
from recsys.data.store.parquet_files import StoreFiles
from recsys.data.store.schema import UNREADABLE_COLUMNS
from support.shop import Shop

COLUMN_SPECS = {
    "allergies": (["nuts", "None", "nan", None], pa.string()),
    "spend": ([0.5, 1.5, None], pa.float64()),
    "card": ([2**60, 2**60 + 1, None], pa.int64()),
    "is_member": ([True, False, None], pa.bool_()),
}


def generate_row(rng):
    attributes = {
        name: values[rng.integers(len(values))] for name, (values, _) in COLUMN_SPECS.items()
    }
    return {"customer_id": f"c{rng.integers(30)}", **attributes}


def add_version(files, rows):
    """Store `rows` and return their SourceVersion, or None if the content is unchanged."""
    types = {"customer_id": pa.string()} | {
        name: data_type for name, (_, data_type) in COLUMN_SPECS.items()
    }
    version = SourceVersion(number=0, table="customers", path="", digest="", valid_from=date.min)
    with files.begin_transaction():
        table = pa.Table.from_pylist(rows, pa.schema(types))
        is_new = attribute_snapshots.add_snapshot(files, "customers", version, table)
    return version if is_new else None


@pytest.mark.parametrize("seed", range(5))
def test_snapshot_round_trips(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(attribute_snapshots, "_HASH_BATCH_ROWS", 3)
    monkeypatch.setattr(memory_map, "BATCH_ROWS", 7)
    rng = np.random.default_rng(seed)
    files = StoreFiles(tmp_path, Manifest.load(tmp_path))
    versions_with_rows = []
    rows = [generate_row(rng) for _ in range(20)]
    for _ in range(8):
        rows = [row for row in rows if rng.random() < 0.9] + [generate_row(rng), generate_row(rng)]
        rows[0] = rows[0] | {"card": 2**60 + (rows[0]["card"] == 2**60)}
        rows = list({repr(row): row for row in rows}.values())
        versions_with_rows.append((add_version(files, rows), rows))
        assert add_version(files, rows[::-1]) is None
    for version, expected in versions_with_rows:
        actual = attribute_snapshots.StoredSnapshot(files, "customers", version).read().to_pylist()
        assert all(row.pop(UNREADABLE_COLUMNS) is None for row in actual)
        assert sorted(map(repr, actual)) == sorted(map(repr, expected))
    stored_row_count = sum(file.row_count for file in files.manifest.raw_files)
    assert stored_row_count < sum(len(version_rows) for _, version_rows in versions_with_rows)


def test_snapshot_chain_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(attribute_snapshots, "BATCH_ROWS", 0)
    monkeypatch.setattr(raw_rows, "_MIN_FILE_ROWS", 0)
    files, snapshots = StoreFiles(tmp_path, Manifest.load(tmp_path)), []
    for version_index in range(9):
        rows = [{"customer_id": f"c{number}", "spend": version_index} for number in range(10)]
        snapshots.append(
            attribute_snapshots.StoredSnapshot(files, "customers", add_version(files, rows))
        )
        assert snapshots[-1].stored_row_count <= 20
    for version_index, snapshot in enumerate(snapshots):
        assert snapshot.read()["spend"].to_pylist() == [version_index] * 10


def test_snapshot_ignores_batch_size(tmp_path, monkeypatch):
    lines = [f"c{number},{number % 7},{'yes' if number % 3 else 'no'}" for number in range(200)]
    lines += ["c3,3,no", "c4,many,yes", ",1,yes", "oops,c5,2,no", "c199,3,yes"]
    file = tmp_path / "customers.csv"
    file.write_text("\n".join(["customer_id,visits,accepts_marketing", *lines, ""]))

    def ingest_customers(batch_rows):
        monkeypatch.setattr(memory_map, "BATCH_ROWS", batch_rows)
        shop = Shop(tmp_path / str(batch_rows))
        summary, store = shop.ingest(customers=file), shop.store
        rows = attribute_snapshots.StoredSnapshot(
            store.files, "customers", store.manifest.versions[-1]
        ).read()
        return summary.counts["customers"], rows.to_pylist()

    counts, rows = ingest_customers(16)
    assert (counts, rows) == ingest_customers(1000)
    assert (counts.read, counts.duplicate, counts.quarantined) == (205, 2, 2)
    visits = [row["visits"] for row in rows if row["customer_id"] in ("c4", "c5")]
    assert visits == [4, None, 5, None]
