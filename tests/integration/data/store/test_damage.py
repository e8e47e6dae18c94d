"""A corrupt store file is rebuilt if possible, and otherwise named in an error."""

import json
from pathlib import Path

import pytest

from recsys.core.errors import CorruptFileError, RecsysError
from recsys.data.store.manifest import ManifestSchemaError
from support.corrupt_files import corrupt_file, find_first_file, truncate_file, write_manifest
from support.histories import HEADER

LOG = HEADER + "2024-01-01,ann,rye,purchase,1,3,1\n2024-01-02,bob,pie,purchase,1,3,2\n"


@pytest.mark.parametrize("damage_file", [truncate_file, corrupt_file, Path.unlink])
@pytest.mark.parametrize("pattern", ["manifest.json", "events/*", "sources/events*"])
def test_store_repairs_corrupt_file(shop, pattern, damage_file):
    shop.ingest(LOG)
    events = shop.read_events()
    damage_file(find_first_file(shop, f"store/{pattern}"))
    assert shop.read_events().equals(events)
    assert all(map(shop.store.files.has_valid_checksum, shop.store.manifest.list_files()))
    shop.configure(time_zone="Asia/Tokyo").ingest(LOG.replace("rye,purchase,1", "rye,purchase,2"))
    assert shop.read_events().quantity.tolist() == [2, 1]


def test_unreadable_store_is_unchanged(shop):
    shop.ingest(LOG)
    files = sorted(shop.workspace.store_directory.rglob("*"))
    shop.write_file('{"format": 99}', "workspace/store/manifest.json")
    with pytest.raises(RecsysError) as raised:
        shop.ingest(LOG)
    assert raised.value.code == "newer_format"
    for manifest in shop.workspace.store_directory.glob("manifest*"):
        truncate_file(manifest)
    with pytest.raises(CorruptFileError) as raised:
        shop.ingest(LOG)
    assert (raised.value.code, raised.value.path.name) == ("damaged", "manifest.json")
    assert sorted(shop.workspace.store_directory.rglob("*")) == files


def test_ingest_replaces_corrupt_catalogue(shop):
    shop.ingest(LOG, products="id,stock\nrye,0\npie,1\n")
    truncate_file(find_first_file(shop, "store/sources/products*"))
    with pytest.raises(CorruptFileError) as raised:
        shop.load_history()
    assert raised.value.code == "damaged" and raised.value.path.name.startswith("products")
    shop.ingest(products="id,stock\nrye,0\npie,1\n")
    assert shop.load_history().on_offer.tolist() == [True, False]


def test_renamed_manifest_field_deletes_nothing(shop):
    def read_files():
        return {path: path.read_bytes() for path in shop.workspace.store_directory.rglob("*.*")}

    shop.ingest(LOG)
    manifest_path = shop.workspace.store_directory / "manifest.json"
    document = json.loads(manifest_path.read_text())
    document["renamed_files"] = document.pop("raw_files")
    write_manifest(manifest_path, document)
    expected = read_files()
    for change_store in (lambda: shop.ingest(LOG.replace("rye", "bun")), lambda: shop.withdraw(1)):
        with pytest.raises(ManifestSchemaError):
            change_store()
    assert read_files() == expected
