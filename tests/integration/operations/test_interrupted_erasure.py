"""`forget` is interrupted at each of its writes, and then run again."""

import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import count

import pandas as pd
import pytest

from recsys.core.errors import RecsysError
from recsys.core.workspace.output_manifest import OutputManifest
from recsys.operations.erasure.workflow import erase_customer
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.files import write_explanations, write_split_csv
from recsys.recommenders.methods.buy_again import BuyAgain
from support.scoring import score_in_memory
from support.shop import Shop
from support.write_faults import SimulatedKill, inject_write_fault

LOG = """\
timestamp,customer_id,email,visitor_id,product_id
2024-01-01 09:00,,,zelda-phone,rye
2024-01-01 10:00,ZELDA-1,,zelda-phone,rye
2024-01-01 11:00,,zelda@example.com,,pie
2024-01-01 12:00,BOB-2,,bob-phone,pie
2024-01-01 13:00,BOB-2,,,rye
never,ZELDA-1,,,pie
"""
CUSTOMERS = "customer_id,email,age\nZELDA-1,zelda@example.com,30\nBOB-2,bob@example.com,40\n"


def build_shop(directory):
    shop = Shop(directory)
    shop.ingest(LOG, customers=CUSTOMERS)
    recommendations = score_in_memory(BuyAgain(), shop.configure(repeats="allow").load_history())
    publish_to_workspace(recommendations, shop.workspace.lists_file)
    write_explanations(recommendations, shop.workspace)
    output, manifest = shop.workspace.root / "out.csv", OutputManifest(shop.workspace)
    write_split_csv([recommendations.main_list_table], output, 10**6, recommendations, manifest)
    shutil.copy(output, output.with_name(".out.csv.draft"))
    return shop


def read_text(file):
    read_table = {".parquet": pd.read_parquet, ".arrow": pd.read_feather}.get(file.suffix)
    return read_table(file).to_csv() if read_table else file.read_text("latin-1")


def read_state(shop):
    """Return the workspace's contents, without file names, which depend on the commit count."""
    with closing(sqlite3.connect(shop.workspace.lists_file)) as connection:
        tables = list(connection.iterdump())
    store_contents = sorted(map(read_text, shop.workspace.store_directory.rglob("*.parquet")))
    outputs = [read_text(shop.workspace.root / name) for name in ("out.csv", "explanations.arrow")]
    return tables, store_contents, outputs


def find_files_with_erased_id(shop):
    files = (path for path in shop.workspace.root.rglob("*") if path.is_file())
    return [file.name for file in files if "zelda" in read_text(file).lower()]


@pytest.mark.parametrize("is_kill", [False, True], ids=["error", "kill"])
def test_forget_finishes_after_any_interruption(tmp_path, is_kill):
    original = build_shop(tmp_path / "original")
    reference = Shop(shutil.copytree(original.directory, tmp_path / "reference"))
    erase_customer("zelda@example.com", reference.workspace, reference.settings)
    expected = read_state(reference)
    assert reference.read_events().customer_id.tolist() == ["BOB-2", "BOB-2"]

    for write_number in count(1):
        shop = Shop(shutil.copytree(original.directory, tmp_path / str(write_number)))
        with (
            suppress(SimulatedKill, OSError, RecsysError),
            inject_write_fault(shop.directory, write_number, is_kill) as fault,
        ):
            erase_customer("zelda@example.com", shop.workspace, shop.settings)
        if not fault.has_fired:
            break
        erase_customer("zelda@example.com", shop.workspace, shop.settings)
        assert find_files_with_erased_id(shop) == [], write_number
        assert read_state(shop) == expected, write_number
    assert write_number > 30
