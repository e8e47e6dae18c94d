import weakref

import pyarrow as pa
import pytest

from recsys.core.errors import InputError
from recsys.data.store.schema import (
    ALL_COLUMNS,
    LINE_NUMBER,
    ROW_ERROR,
    SOURCE_VERSION,
    UNREADABLE_COLUMNS,
)
from recsys.data.store.staging import Spool
from recsys.data.validation.errors import CriticalExpectationError, RejectedSourceError
from recsys.data.validation.screening import ParsedBatch, screen_batches


def build_batch():
    columns = {
        "product_id": ["b", "a", "a", "c"],
        "price": [1.0, 2.0, 2.0, 3.0],
        UNREADABLE_COLUMNS: pa.nulls(4, pa.string()),
        LINE_NUMBER: [2, 3, 4, 5],
        ROW_ERROR: [None, None, None, "has 3 fields"],
        SOURCE_VERSION: [1, 1, 1, 2],
    }
    return ParsedBatch("products", pa.table(columns), {1: "first.csv", 2: "second.csv"})


def run_screening(batches, directory, validate_rows=lambda table, rows: rows):
    return screen_batches(batches, validate_rows, Spool(directory), directory)


def test_screening_keeps_id_of_bad_row(tmp_path):
    screened = run_screening([build_batch()], tmp_path)
    assert screened.attribute_tables["products"].to_pydict() == {
        "product_id": ["a", "b", "c"],
        "price": [2.0, 1.0, None],
        UNREADABLE_COLUMNS: [None, None, ALL_COLUMNS],
    }
    assert screened.quarantined_counts == screened.duplicate_counts == {"products": 1}


def test_critical_failure_names_source(tmp_path):
    def raise_failure(table, rows):
        raise CriticalExpectationError("too many")

    with pytest.raises(RejectedSourceError) as raised:
        run_screening([build_batch(), build_batch()], tmp_path, raise_failure)
    assert (raised.value.code, raised.value.path) == ("critical_expectation", "first.csv")


def test_read_error_includes_quarantine_path(tmp_path):
    def generate_batches():
        yield build_batch()
        raise InputError("unreadable")

    with pytest.raises(InputError) as raised:
        run_screening(generate_batches(), tmp_path)
    assert raised.value.values["quarantine_path"].exists()


def test_screening_releases_earlier_batches(tmp_path):
    references = []

    def generate_batches():
        for _ in range(6):
            assert not any(reference() for reference in references[:-2])
            references.append(weakref.ref(batch := build_batch()))
            yield batch

    run_screening(generate_batches(), tmp_path)
    assert len(references) == 6
