"""Read XML product feeds, such as Google Merchant's RSS and Atom.

A row's line number is its 1-based position.
"""

from collections.abc import Iterator
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.ingest.parsers import arrow_conversion
from recsys.data.ingest.readers import limits, streams

_RECORD_TAGS = {"item", "entry", "product"}
_GOOGLE_NAMESPACE = "{http://base.google.com/ns/1.0}"


def read_rows(file: Path) -> Iterator[pa.Table]:
    """Yield one table of text columns, with a row for each record of a product feed."""
    try:
        rows = list(_iter_records(file))
    except ElementTree.ParseError as error:
        raise InputError(
            f"the file is not well-formed XML ({error}).",
            code="invalid_xml",
            line_number=error.position[0],
        ) from None
    if not rows:
        raise InputError(
            "the XML file is not a product feed: it has no item, entry or product element.",
            code="no_feed_records",
        )
    names = dict.fromkeys(name for row in rows for name in row)
    limits.check_column_count(len(names))
    columns = {
        name: arrow_conversion.build_text_array([row.get(name) for row in rows]) for name in names
    }
    for column in columns.values():
        limits.check_value_sizes(column)
    yield arrow_conversion.build_numbered_table(columns, np.arange(len(rows)) + 1)


def _iter_records(file: Path) -> Iterator[dict[str, str]]:
    depth = 0
    with streams.open_byte_stream(file) as stream:
        for event, element in ElementTree.iterparse(stream, ["start", "end"]):
            depth += 1 if event == "start" else -1
            if depth > limits.MAX_NESTING_DEPTH:
                raise limits.NestingTooDeepError
            if event == "end" and _get_local_name(element).lower() in _RECORD_TAGS and len(element):
                yield _parse_record(element)
                element.clear()


def _parse_record(record: ElementTree.Element) -> dict[str, str]:
    """Return the fields of `record`, joining repeated elements with `|`.

    Google's fields, such as `id`, override Atom's. Text is unescaped again, as feeds often escape
    it twice.
    """
    fields: dict[str, list[str]] = {name: [value] for name, value in record.attrib.items()}
    google_fields: dict[str, list[str]] = {}
    for field in record:
        if value := (field.text or "").strip() or field.get("href"):
            values = google_fields if field.tag.startswith(_GOOGLE_NAMESPACE) else fields
            field_values = values.setdefault(_get_local_name(field), [])
            field_values.append(value if "://" in value else unescape(value))
    return {name: "|".join(values) for name, values in (fields | google_fields).items()}


def _get_local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
