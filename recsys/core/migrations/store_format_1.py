"""Read a store of format 1, which held merged events in UTC and no raw rows."""

import hashlib
import zoneinfo
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection
from pydantic import BaseModel

from recsys.core.columns import AttributeTableName
from recsys.core.errors import translate_decode_errors
from recsys.core.migrations.store_contents import (
    REVERSED_AT,
    VERSION_NUMBER,
    DatedTable,
    StoreContents,
)

DATA_DIRECTORIES = ("commit-*",)
# Format 1 took digests of the first two. Format 2 added the third, and looked up all of them.
TOMBSTONE_NORMALIZATIONS = ("verbatim", "nfc", "canonical")

_RECOVERY_HINT = "Restore it from a backup."
_DIGESTED_SETTINGS = {"columns", "event_names", "urls", "day_first", "decimal", "encoding"}
_MAX_AMOUNT = 1e12
_BATCH_ROWS = 250_000
_SOURCE_COLUMN = "__source"
_EVENT_TYPES = {
    "timestamp": pa.timestamp("us"),
    "customer_id": pa.string(),
    "product_id": pa.string(),
    "event": pa.string(),
    "quantity": pa.float64(),
    "price": pa.float64(),
    "order_id": pa.string(),
    "rating": pa.float64(),
    "discount": pa.float64(),
    "section": pa.string(),
    "name": pa.string(),
    "visitor_id": pa.string(),
}

# A reversed order was a purchase and an equal return. It becomes one row, so that a newer status
# replaces both. A line that two sources dated either side of midnight counts on the first day.
_EVENTS_QUERY = f"""
    WITH lines AS (
        SELECT *, hash(order_id, product_id, customer_id, quantity, price, rating, discount,
            section, name, visitor_id, {_SOURCE_COLUMN}) AS line
        FROM events WHERE order_id IS NOT NULL AND event IN ('purchase', 'return')),
    numbered AS (
        SELECT *, row_number() OVER (PARTITION BY line, event ORDER BY timestamp) AS occurrence
        FROM lines),
    undone AS (
        SELECT purchases.id AS id, returns.id AS return_id, returns.timestamp AS {REVERSED_AT}
        FROM numbered purchases JOIN numbered returns USING (line, occurrence)
        WHERE purchases.event = 'purchase' AND returns.event = 'return'
            AND returns.timestamp >= purchases.timestamp),
    duplicates AS (
        SELECT later.id FROM lines later JOIN lines USING (order_id, product_id, customer_id, event)
        WHERE event = 'purchase' AND later.{_SOURCE_COLUMN} != lines.{_SOURCE_COLUMN}
            AND later.timestamp::DATE = lines.timestamp::DATE + 1
            AND later.timestamp < lines.timestamp + INTERVAL 12 HOUR)
    SELECT {", ".join(_EVENT_TYPES)}, NULL::TEXT AS currency, {REVERSED_AT},
        {_SOURCE_COLUMN} AS {VERSION_NUMBER}
    FROM events LEFT JOIN undone USING (id)
    WHERE id NOT IN (SELECT return_id FROM undone UNION ALL FROM duplicates)
    ORDER BY {_SOURCE_COLUMN}, timestamp, id
"""


class _SourceVersion(BaseModel):
    number: int
    path: str
    digest: str
    reading: str  # a digest of the settings
    rows: int


class _Manifest(BaseModel):
    commits: int
    sources: list[_SourceVersion]
    days: dict[date, list[str]]
    snapshots: dict[AttributeTableName, dict[date, str]]
    salt: str
    forgotten: set[str]


def read_store(
    directory: Path, connection: DuckDBPyConnection, input_settings: BaseModel, time_zone: str
) -> StoreContents:
    """Read the store in `directory`. `connection` must stay open until the events are consumed."""
    manifest_path = directory / "manifest.json"
    with translate_decode_errors(manifest_path, _RECOVERY_HINT):
        manifest = _Manifest.model_validate_json(manifest_path.read_bytes())
    manifest_fields = {
        "salt": manifest.salt,
        "commit_count": manifest.commits,
        "tombstone_digests": manifest.forgotten,
        "tombstone_normalizations": TOMBSTONE_NORMALIZATIONS if manifest.forgotten else (),
        "obsolete_directories": DATA_DIRECTORIES,
    }
    if manifest.sources:
        settings_digest = manifest.sources[-1].reading
        manifest_fields["parsed_time_zone"] = _find_time_zone(
            settings_digest, input_settings, time_zone
        )
    return StoreContents(
        manifest_fields,
        event_versions=list(map(_convert_source_version, manifest.sources)),
        events=_read_events(directory, manifest, connection),
        attribute_tables=(
            DatedTable(table, day, _read_parquet(directory / name))
            for table, names_by_day in manifest.snapshots.items()
            for day, name in sorted(names_by_day.items())
        ),
    )


def _convert_source_version(source: _SourceVersion) -> dict[str, Any]:
    return {
        "is_premerged": True,  # format 1 merged each source on arrival
        "digest_scope": "file",  # and took its digest before decompression
        "number": source.number,
        "path": source.path,
        "digest": source.digest[:32],
        "row_count": source.rows,
        "is_query": source.path.startswith("SQL query"),
    }


def _read_parquet(path: Path) -> pa.Table:
    with translate_decode_errors(path, _RECOVERY_HINT):
        return pq.ParquetFile(path).read()


def _read_events(
    directory: Path, manifest: _Manifest, connection: DuckDBPyConnection
) -> Iterator[pa.Table]:
    schema = pa.schema(_EVENT_TYPES | {_SOURCE_COLUMN: pa.int32()})
    connection.from_arrow(schema.empty_table()).to_table("stored_events")
    for names in manifest.days.values():
        for name in names:
            rows = _read_parquet(directory / name).select(schema.names).cast(schema)
            connection.from_arrow(rows).insert_into("stored_events")
    # Format 1 accepted amounts that overflow later sums.
    bounded_amounts = ", ".join(
        f"if(abs({column}) < {_MAX_AMOUNT}, {column}, NULL) AS {column}"
        for column in ("quantity", "price", "rating")
    )
    connection.execute(f"""CREATE VIEW events AS
        SELECT rowid AS id, * REPLACE ({bounded_amounts}) FROM stored_events""")
    yield from map(pa.table, connection.sql(_EVENTS_QUERY).to_arrow_reader(_BATCH_ROWS))


def _find_time_zone(settings_digest: str, input_settings: BaseModel, current_zone: str) -> str:
    """Return the zone that gives `settings_digest`, or else `current_zone`."""
    other_settings = input_settings.model_dump_json(include=_DIGESTED_SETTINGS)
    for zone in (current_zone, *sorted(zoneinfo.available_timezones())):
        digest = hashlib.sha256(f"{other_settings}{zone}".encode()).hexdigest()
        if digest.startswith(settings_digest):
            return zone
    return current_zone
