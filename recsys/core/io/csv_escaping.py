"""Prevent formula injection when a CSV file is opened in a spreadsheet."""

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.columns import NAME, REASON

FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"
# An importer would keep the apostrophe, so its file leaves text that can call nothing: "-20% tin".
IMPORTER_FORMULA_PATTERN = r"(?s)^(\s*=|[\t\r]|\s*[+\-@].*[^\pL\pN %.,&'_\-])"
# Ids must stay unchanged for the shop's lookups. These cannot call a function: phone numbers,
# e-mail addresses, and generated ids such as -Nx3 or base64 strings.
_SAFE_ID_PATTERN = r"^[+\-]([\pL\pN_.@ \-]*|[\w+/]{15,}={0,2})$"
_FREE_TEXT_SUFFIXES = (REASON, NAME, "url", "image")


def escape_formulas(rows: pa.Table, formula_pattern: str = FORMULA_PATTERN) -> pa.Table:
    """Prefix `'` to each value in `rows` that matches `formula_pattern`."""
    for index, (name, column) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if column.type not in (pa.string(), pa.large_string()):
            continue
        distinct_values = column.unique()
        is_formula = pc.match_substring_regex(distinct_values, formula_pattern)
        formulas = distinct_values.filter(is_formula)
        if not name.endswith(_FREE_TEXT_SUFFIXES):
            is_safe_id = pc.match_substring_regex(formulas, _SAFE_ID_PATTERN)
            formulas = formulas.filter(pc.invert(is_safe_id))
        if len(formulas):
            escaped = pc.replace_substring_regex(column, "^", "'", max_replacements=1)
            needs_escaping = pc.is_in(column, formulas)
            rows = rows.set_column(index, name, pc.if_else(needs_escaping, escaped, column))
    return rows
