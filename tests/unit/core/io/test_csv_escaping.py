"""Escaping of values that a spreadsheet would evaluate as formulas."""

import pyarrow as pa
import pytest

from recsys.core.io.csv_escaping import IMPORTER_FORMULA_PATTERN, escape_formulas


def escape_id(value):
    rows = escape_formulas(pa.table({"customer_id": [value, None]}))
    escaped, null = rows["customer_id"].to_pylist()
    assert null is None
    return escaped


@pytest.mark.parametrize(
    "value", ['=HYPERLINK("x")', " =1", "@SUM(1)", "+1+1", "-2+3+cmd|'/C x'!A0", "\t1"]
)
def test_formula_is_escaped(value):
    assert escape_id(value) == f"'{value}"


@pytest.mark.parametrize(
    "value", ["-Nx3", "+4477", "+44 20-7946", "-a_b@example.com", "a=b", "+k3Jd/8sQ1xZ0aLmPw=="]
)
def test_plain_id_is_unchanged(value):
    assert escape_id(value) == value


def test_importer_file_escapes_only_callable_text():
    harmless_names = ["-20% Tin", "+Plus size bag", "@Home sign"]
    formulas = ["=A1", "-2+3", "@SUM(A1)", "+cmd|x!A0", "-a\n(b)"]
    rows = escape_formulas(pa.table({"name": harmless_names + formulas}), IMPORTER_FORMULA_PATTERN)
    assert rows["name"].to_pylist() == harmless_names + [f"'{text}" for text in formulas]
