"""The suites quarantine bad rows, and a source with too many is rejected."""

import json
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pytest

from recsys.core.columns import STORED_KINDS
from recsys.core.errors import SettingsError
from recsys.core.logs import is_terminal_only
from recsys.data.store.schema import PARTITION_SCHEMA, ROW_ERROR
from recsys.data.validation.errors import RejectedSourceError
from recsys.data.validation.input_rows import SuiteValidator
from support.histories import HEADER
from support.order_exports import (
    MONDAY,
    TUESDAY,
    build_log,
    get_quantities,
)
from support.shop import Shop
from support.validators import is_trivially_valid


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, run_suites=True)


def test_quarantine_describes_each_row(shop):
    lines = [
        '2024-01-01,c,a,purchase,1,1,"two\nlines"',
        "yesterday,c,a,view,,,",
        "",
        "2024-01-01,c,,purchase,1,1,",
        "2024-01-01,c",
        "2999-01-01,c,a,view,,,",
        "2024-01-01,c,a,teleport,,,",
        "2024-01-01,,a,purchase,-4,0,",
    ]
    file = shop.write_file(
        HEADER + "\n".join(lines) + "\n" + build_log(*MONDAY * 3).removeprefix(HEADER)
    )
    summary = shop.ingest(file)
    counts, quarantine = summary.counts["events"], pd.read_csv(summary.quarantine.path)
    assert (counts.read, counts.stored, counts.quarantined, counts.skipped) == (17, 10, 5, 2)
    assert len(shop.read_events()) == 10
    assert set(quarantine.source) == {str(file)}
    assert dict(zip(quarantine.line, quarantine.reason.str[:20], strict=True)) == {
        4: "unreadable timestamp",
        6: "no product_id",
        7: "has 2 fields where t",
        8: "timestamp is in the ",
        9: "unknown event kind (",
    }


def test_rejected_file_stores_nothing(shop):
    shop.ingest(build_log(*MONDAY))
    broken = shop.write_file(HEADER + "2024-01-02,c,a,purchase,many,1,\n" * 9, "broken.csv")
    with pytest.raises(RejectedSourceError) as raised:
        shop.ingest(build_log(*TUESDAY), broken)
    error = raised.value
    assert (error.code, error.path) == ("too_many_bad_rows", str(broken))
    assert len(pd.read_csv(error.values.pop("quarantine_path"))) == 9
    assert error.values == {
        "bad_row_count": 9,
        "row_count": 9,
        "line_number": 2,
        "cause": "unreadable quantity",
    }
    assert not shop.workspace.staging_directory.exists()
    assert get_quantities(shop) == [("a", 1), ("a", 1), ("b", 2)]


def test_attribute_tables_are_validated(shop):
    products = "product_id,price\na,1\na,1\n,2\nc,1,2\n" + "".join(f"p{n},1\n" for n in range(9))
    counts = shop.ingest(
        build_log(*MONDAY), products=products, customers="id,age\nc,30\nd,40\n,50\n"
    ).counts
    product_counts = counts["products"]
    assert (product_counts.stored, product_counts.quarantined, product_counts.skipped) == (10, 2, 1)
    assert (counts["customers"].stored, counts["customers"].quarantined) == (2, 1)
    assert shop.ingest(products=products).counts["products"].stored == 0


@pytest.mark.parametrize(
    ("column", "error_class", "code"),
    [
        ("quantity", RejectedSourceError, "critical_expectation"),
        ("colour", SettingsError, "expectation_not_run"),
    ],
)
def test_workspace_suite_takes_precedence(shop, column, error_class, code):
    expectation = {
        "type": "expect_column_values_to_be_between",
        "description": "too many",
        "kwargs": {"column": column, "max_value": 1},
    }
    shop.write_file(
        json.dumps({"name": "events", "expectations": [expectation]}),
        "workspace/expectations/events.json",
    )
    with pytest.raises(error_class) as raised:
        shop.ingest(build_log(*MONDAY))
    assert raised.value.code == code


def test_data_docs_omit_values(shop):
    shop.ingest(
        build_log(*MONDAY), customers="id,note\n,ann@example.com\nb,1\nc,1\nd,1\n", docs=True
    )
    page = (shop.workspace.data_docs_directory / "customers.html").read_text()
    assert "no customer_id" in page and "ann@" not in page
    assert "25% of 4 total rows" in page


def test_invalid_suite_is_refused(shop):
    path = shop.write_file("{", "workspace/expectations/events.json")
    with pytest.raises(SettingsError) as raised:
        shop.ingest(build_log(*MONDAY))
    assert (raised.value.code, raised.value.path) == ("invalid_suite", str(path))


def test_suite_matches_reference_validator(shop):
    """Other tests skip the suites for rows that `is_trivially_valid` accepts."""
    valid_row = {
        "timestamp": datetime(2024, 1, 1),
        "event": "view",
        "product_id": "p",
        "rating": 4.0,
    }
    changes = [{"timestamp": value} for value in (None, datetime(1975, 1, 1), datetime(2200, 1, 1))]
    changes += [{name: value} for name in ("quantity", "price") for value in (-1.0, 0.0)]
    changes += [
        {"event": kind, name: None}
        for kind in (*STORED_KINDS, "teleport", None)
        for name in ("product_id", "rating")
    ]
    schema = PARTITION_SCHEMA.append(pa.field(ROW_ERROR, pa.string()))
    rows = pa.Table.from_pylist([valid_row | change for change in changes], schema)
    validated = SuiteValidator(shop.workspace, write_data_docs=False)("events", rows)
    expected = [is_trivially_valid("events", rows.slice(index, 1)) for index in range(len(rows))]
    assert validated[ROW_ERROR].is_null().to_pylist() == expected


def test_run_log_omits_unknown_event_name(shop, caplog):
    shop.ingest(build_log(*MONDAY * 10) + "2024-01-01,c,a,teleport,,,\n")
    [warning] = [record for record in caplog.records if record.levelname == "WARNING"]
    assert not is_terminal_only(warning)
    assert "teleport" not in warning.getMessage()
