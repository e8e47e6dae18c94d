import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow.csv
import pytest

from recsys.core.errors import (
    CorruptFileError,
    InputError,
    UnexpectedError,
    add_error_context,
    to_reportable_error,
)


def test_error_context_sets_location():
    with (
        pytest.raises(InputError) as caught,
        add_error_context(setting="input.events"),
        add_error_context(path="log.csv"),
    ):
        raise InputError("unterminated quoted field.", code="unterminated_quote", line_number=7)
    error = caught.value
    assert (error.path, error.setting) == ("log.csv", "input.events")
    assert error.values == {"line_number": 7}
    assert error.message == "unterminated quoted field."
    assert str(error) == "input.events: log.csv: unterminated quoted field."


def test_error_survives_pickling(tmp_path):
    error = CorruptFileError(tmp_path / "lists.db", "Restore it.")
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is CorruptFileError
    assert (restored.code, restored.path, str(restored)) == ("missing", error.path, str(error))


def test_unexpected_error_hides_its_message():
    error = to_reportable_error(KeyError("private value"))
    assert isinstance(error, UnexpectedError)
    assert "private value" not in str(error)
    assert "private value" in error.detail


def fill_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("PRAGMA max_page_count = 1; CREATE TABLE t (x)")


@pytest.mark.parametrize(
    "write",
    [
        lambda: Path("/dev/full").write_text("x"),
        lambda: pyarrow.csv.write_csv(pyarrow.table({"x": [1]}), "/dev/full"),
        lambda: duckdb.connect().execute("COPY (SELECT 1) TO '/dev/full' (USE_TMP_FILE false)"),
        fill_sqlite,
    ],
)
def test_disk_full_error_has_no_detail(write):
    with pytest.raises((OSError, duckdb.Error, sqlite3.Error)) as caught:
        write()
    error = to_reportable_error(caught.value)
    assert (error.code, error.detail) == ("disk_full", "")
