"""Excel workbooks."""

import io

import pandas as pd
import pytest
import xlwt

from recsys.core.errors import InputError
from recsys.data.ingest.readers.dispatch import is_data_file
from support.native_rows import parse_events, select_events, write_file
from support.source_samples import CSV, EXPECTED_ROWS, ROW_COLUMNS, ROWS


def build_xlsx(extra_cell=None):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="xlsxwriter") as writer:
        pd.DataFrame({"notes": ["for the board"]}).to_excel(writer, sheet_name="cover")
        sales = pd.DataFrame(ROWS).assign(timestamp=lambda rows: pd.to_datetime(rows.timestamp))
        sales.to_excel(writer, sheet_name="sales", startrow=3, startcol=1, index=False)
        if extra_cell:
            writer.sheets["sales"].write(extra_cell, "x")
    return file.getvalue()


def build_xls():
    book = xlwt.Workbook()
    file = io.BytesIO()
    sheet = book.add_sheet("sales")
    for row_index, row in enumerate([ROWS[0], *(row.values() for row in ROWS)]):
        for column_index, cell in enumerate(row):
            sheet.write(row_index, column_index, cell)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(("name", "build_content"), [("a.xlsx", build_xlsx), ("a.xls", build_xls)])
def test_read_workbook(tmp_path, name, build_content):
    file = write_file(tmp_path / name, build_content())
    assert is_data_file(file)
    assert select_events(parse_events(file), *ROW_COLUMNS) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("name", "build_content", "code"),
    [
        ("wide.xlsx", lambda: build_xlsx("XFD1048576"), "too_many_cells"),
        ("fake.xlsx", lambda: CSV, "invalid_zip"),
        ("cut.xls", lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "invalid_workbook"),
    ],
)
def test_read_rejects_invalid_workbook(name, build_content, code):
    with pytest.raises(InputError) as caught:
        parse_events(build_content(), name)
    assert caught.value.code == code
    assert caught.value.path.name == name
