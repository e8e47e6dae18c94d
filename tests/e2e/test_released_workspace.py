"""A workspace of store format 2 gives the results that it gave in the release that wrote it."""

import sqlite3
from contextlib import closing

import mlflow
import pandas as pd
import pytest

from support.release_archives import extract_archive

ERASED_CUSTOMER_ID = "C00007"
TABLE_KEYS = {
    "recommendations": ["customer_id", "rank"],
    "newsletter": ["customer_id", "rank"],
    "assignments": ["customer_id"],
}


@pytest.fixture
def directory(tmp_path):
    return extract_archive("workspace-format-2", tmp_path)


def parse_source_rows(text):
    """Return the fields of `recsys sources`, without the file times and the directories."""
    rows = [line.split() for line in text.splitlines() if line[:1].isdigit()]
    return [[*fields[:2], *fields[4:-1], fields[-1].rpartition("/")[2]] for fields in rows]


def parse_uplift_tables(text):
    """Return the words that `recsys uplift` printed before its legend."""
    return text.partition("conversion: the share")[0].split()


def read_as_of(directory, state_name):
    return pd.read_csv(directory / "expected" / state_name / "newsletter.csv").as_of[0]


def assert_state_equal(cli, directory, state_name):
    """Compare the workspace's events, sources and tables with those in expected/`state_name`."""
    expected_directory = directory / "expected" / state_name
    events = cli("events", cwd=directory).stdout
    assert events == (expected_directory / "events.txt").read_text()
    assert ERASED_CUSTOMER_ID not in events

    expected_sources = parse_source_rows((expected_directory / "sources.txt").read_text())
    assert parse_source_rows(cli("sources", cwd=directory).stdout) == expected_sources

    with closing(sqlite3.connect(directory / "workspace/lists.db")) as connection:
        for table, key in TABLE_KEYS.items():
            actual = pd.read_sql(f"SELECT * FROM {table}", connection)
            expected = pd.read_csv(expected_directory / f"{table}.csv")
            pd.testing.assert_frame_equal(
                actual.set_index(key).sort_index(),
                expected.set_index(key).sort_index(),
                rtol=1e-2,
                atol=1e-4,
            )


def test_workspace_continues_as_in_release(cli, directory):
    assert_state_equal(cli, directory, "released")

    cli("run", "next.csv", "--as-of", read_as_of(directory, "next_night"), cwd=directory)
    assert_state_equal(cli, directory, "next_night")
    expected_uplift = (directory / "expected/next_night/uplift.txt").read_text()
    actual_uplift = cli("uplift", cwd=directory).stdout
    assert parse_uplift_tables(actual_uplift) == parse_uplift_tables(expected_uplift)

    cli("rollback", cwd=directory)
    assert_state_equal(cli, directory, "rolled_back")


def test_registered_models_load_in_mlflow(directory):
    events = pd.read_csv(directory / "next.csv").query("customer_id == 'C00001'")
    model_paths = list(directory.glob("workspace/mlflow/artifacts/models/*/artifacts"))
    assert len(model_paths) == 2
    for model_path in model_paths:
        lists = mlflow.pyfunc.load_model(str(model_path)).predict(events)
        assert lists["rank"].tolist() == list(range(1, 11))
