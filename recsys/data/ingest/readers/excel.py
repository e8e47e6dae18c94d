"""Read an Excel workbook from the sheet whose header has the most known column names."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from recsys.core.errors import InputError
from recsys.core.io.object_storage import open_if_remote
from recsys.data.ingest.column_mapping.matcher import MAX_HEADER_SEARCH_LINES, HeaderMatcher
from recsys.data.ingest.parsers import arrow_conversion
from recsys.data.ingest.readers import limits

_MAX_CELL_COUNT = 30_000_000
_CELL_REFERENCE_PATTERN = re.compile(rb' r="([A-Z]{1,3})(\d+)"')


def read_rows(file: Path, headers: HeaderMatcher) -> Iterator[pa.Table]:
    """Yield one table: the rows below the best-scoring header row of any sheet."""
    if file.suffix.lower() != ".xls":  # .xls is not compressed, and has at most 256 columns
        _check_workbook_size(file)
    try:
        workbook = CalamineWorkbook.from_object(open_if_remote(file))
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
        ]
    except CalamineError as error:
        raise InputError(
            "the file is not a readable Excel workbook. Save it again, or as CSV.",
            str(error),
            code="invalid_workbook",
        ) from None
    limits.check_column_count(max((sheet.width for sheet in sheets), default=0))
    header_candidates = [
        (sheet, line_number, [str(cell).strip() for cell in row])
        for sheet in sheets
        if sheet.height
        for line_number, row in enumerate(islice(sheet.iter_rows(), MAX_HEADER_SEARCH_LINES), 1)
    ]
    if not header_candidates:
        raise InputError("the file is empty.", code="empty_file")
    sheet, header_line, names = max(
        header_candidates, key=lambda candidate: headers.score_header(candidate[2])
    )
    headers.check_duplicate_columns(names)
    rows = list(islice(sheet.iter_rows(), header_line, None))
    columns = {
        name: arrow_conversion.build_text_array(
            [_convert_integral_float(row[index]) for row in rows]
        )
        for index, name in enumerate(names)
    }
    for column in columns.values():
        limits.check_value_sizes(column)
    yield arrow_conversion.build_numbered_table(columns, np.arange(len(rows)) + header_line + 1)


def _convert_integral_float(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _check_workbook_size(file: Path) -> None:
    with zipfile.ZipFile(open_if_remote(file)) as archive:
        limits.check_expansion_ratio(file, sum(member.file_size for member in archive.infolist()))
        sheets_xml = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        if sum(map(_compute_sheet_area, sheets_xml)) > _MAX_CELL_COUNT:
            raise InputError(
                f"its sheets span more than the limit of {_MAX_CELL_COUNT:,} cells. "
                "Delete any stray cell far from the table, or save it as CSV.",
                code="too_many_cells",
                limit=_MAX_CELL_COUNT,
            )


def _compute_sheet_area(xml: bytes) -> int:
    """Return rows times columns up to the furthest cell: Calamine allocates empty cells too."""
    column_labels = {b"A"}
    row_count = 0
    for cell in _CELL_REFERENCE_PATTERN.finditer(xml):
        column_labels.add(cell[1])
        row_count = max(row_count, int(cell[2]))
    last_label = max(column_labels, key=lambda letters: (len(letters), letters))
    column_count = sum(
        (letter - 64) * 26**position for position, letter in enumerate(reversed(last_label))
    )
    return row_count * column_count
