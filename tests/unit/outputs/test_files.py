"""Lists as CSV, Parquet and JSON Lines files."""

from datetime import date
from functools import partial

import pandas as pd
import pytest

from recsys.core.workspace.output_manifest import OutputManifest
from recsys.core.workspace.paths import Workspace
from recsys.lookup import list_for
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.files import write_list_files, write_split_csv
from recsys.scoring.tables.recommendation_set import RecommendationSet
from support.histories import build_purchase_log
from support.scoring import score_events

READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "jsonl": partial(pd.read_json, lines=True),
}


@pytest.fixture(scope="module")
def result():
    products = "id,parent_id\ncap,\nmug,\npen,\ns,tee\nl,tee\n"
    return score_events(
        build_purchase_log(ann=["cap"], bob=["mug", "s"], cy=["mug"]), products=products
    )


@pytest.fixture(scope="module")
def workspace(result, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("published"))
    publish_to_workspace(result, workspace.lists_file)
    return workspace


@pytest.mark.parametrize("suffix", READERS)
def test_file_matches_database(result, workspace, tmp_path, suffix):
    write_list_files(result, tmp_path / f"lists.{suffix}")
    rows = READERS[suffix](tmp_path / f"lists.{suffix}").query("customer_id == 'ann'")
    expected = pd.DataFrame(list_for("ann", workspace.root))
    assert len(expected) == 3
    pd.testing.assert_frame_equal(rows.drop(columns="customer_id"), expected, check_dtype=False)


def test_fallback_file_matches_database(result, workspace, tmp_path):
    write_list_files(result, tmp_path / "lists.csv")
    rows = pd.read_csv(tmp_path / "lists.fallback.csv").drop(columns="arm")
    expected = pd.DataFrame(list_for("stranger", workspace.root))
    pd.testing.assert_frame_equal(rows, expected.drop(columns=["arm", "is_repeat"]))


def test_parquet_column_may_start_with_nulls(result, tmp_path):
    write_list_files(result, tmp_path / "lists.parquet")
    parents = pd.read_parquet(tmp_path / "lists.products.parquet").parent_id
    assert pd.isna(parents[0])
    assert parents.count() == 2


def test_split_csv_replaces_size_limited_parts(tmp_path):
    table = pd.DataFrame({"name": [f'="é{n}"' * (n % 7) for n in range(300)], "n": range(300)})
    path = tmp_path / "m.csv"
    recommendations = RecommendationSet(date(2024, 1, 1), 1, {}, {})

    def write_chunks(*chunks):
        manifest = OutputManifest(Workspace(tmp_path / "workspace"))
        return write_split_csv(chunks, path, 2000, recommendations, manifest)

    part_paths = write_chunks(table[:110], table[:0], table[110:])
    assert len(part_paths) > 4
    assert max(part_path.stat().st_size for part_path in part_paths) <= 2000
    assert pd.concat(map(pd.read_csv, part_paths)).n.tolist() == list(range(300))
    write_chunks(table[:0], table[:0])
    assert list(tmp_path.glob("m.*")) == [path]
    assert path.read_text() == '"name","n"\n'
