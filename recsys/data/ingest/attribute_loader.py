"""Read the products, customers or stock files as one batch of parsed rows."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core.errors import InputError
from recsys.core.io.memory_map import iter_batches, spill_table
from recsys.core.settings.schema import SafetyCheck, get_override_key
from recsys.data.ingest.attribute_parser import parse_attribute_rows
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.errors import add_source_to_errors
from recsys.data.ingest.normalization import normalize_rows
from recsys.data.ingest.parsers.format_inference import FormatResolver
from recsys.data.ingest.readers import dispatch
from recsys.data.ingest.stored_columns import drop_contact_columns, erase_from_attributes
from recsys.data.ingest.summary import ColumnMapping, ReadReport, RowCounts
from recsys.data.ingest.version_detection import (
    SourceVersionDetector,
    add_version_column,
    build_withdrawal_warning,
    get_source_paths,
)
from recsys.data.store.attribute_snapshots import StoredSnapshot
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.store import Store
from recsys.data.store.tombstones import TombstoneSet
from recsys.data.validation.errors import RejectedSourceError, format_override_hint
from recsys.data.validation.screening import ParsedBatch

# For each column that drives exclusions: its meaning, and the check that rejects a file without it.
_GUARDED_COLUMNS: dict[str, tuple[str, SafetyCheck]] = {
    c.FOR_SALE: ("which products are published", "lost-status"),
    c.NO_MARKETING: ("who consents to marketing", "lost-consent"),
}


@dataclass(frozen=True)
class _NormalizedFile:
    rows: pa.Table
    counts: RowCounts
    column_mapping: ColumnMapping


def read_attribute_table(
    store: Store,
    version_detector: SourceVersionDetector,
    staging_directory: Path,
    connection: DuckDBPyConnection,
    table: c.AttributeTableName,
    paths: list[Path],
) -> Generator[ParsedBatch, None, ReadReport]:
    """Yield the files at `paths` as one batch, unless they are withdrawn, and return a report.

    The files form one source version, represented by the first file.
    """
    with add_source_to_errors(paths[0]):
        digest = version_detector.compute_digest(*paths)
    if withdrawn_version := _find_withdrawn_version(store, table, paths[0], digest):
        return ReadReport(None, {}, [build_withdrawal_warning(paths[0], withdrawn_version)])
    headers = HeaderMatcher(table, store.settings.input)
    read_file = partial(dispatch.read_file, headers=headers, database=connection)
    format_resolver = FormatResolver(headers, paths, read_file)
    counts = RowCounts()
    column_mapping: ColumnMapping = {}
    warnings = []
    versions = []
    tables = []
    for file in paths:
        version = version_detector.register_new_version(table, file, digest)
        versions.append(version)
        with add_source_to_errors(file):
            normalized = _normalize_file(read_file(file), headers, staging_directory)
            column_mapping.update(normalized.column_mapping)
            resolve_decimal = partial(
                format_resolver.infer_format, file, version.parse_options, "decimal"
            )
            is_key_first = next(iter(column_mapping.values())) == c.KEY_COLUMNS[table]
            parsed_rows, file_warnings = parse_attribute_rows(
                normalized.rows,
                table,
                resolve_decimal,
                is_key_first,
                staging_directory,
                headers.settings.day_first,
            )
            if table == "products":
                _check_woocommerce_language(parsed_rows)
        if table == "customers":
            parsed_rows = drop_contact_columns(parsed_rows, store.settings)
        warnings += [replace(warning, path=file) for warning in file_warnings]
        remaining_rows = _apply_tombstones(parsed_rows, table, store, staging_directory)
        tables.append(add_version_column(remaining_rows, version))
        counts += normalized.counts + RowCounts(erased=len(parsed_rows) - len(tables[-1]))
    versions[0].row_count = counts.read
    rows = _concatenate_files(tables, table)
    with add_source_to_errors(paths[0]):
        _check_guarded_columns(store, table, rows)
    yield ParsedBatch(table, rows, get_source_paths(versions))
    return ReadReport(counts, column_mapping, warnings)


def _find_withdrawn_version(
    store: Store, table: c.AttributeTableName, path: Path, digest: str
) -> SourceVersion | None:
    """Return the latest version of `path`, if it has `digest` and is withdrawn."""
    for version in reversed(store.manifest.versions):
        if (version.table, version.path) == (table, str(path)):
            return version if version.is_withdrawn and version.digest == digest else None
    return None


def _normalize_file(
    tables: Iterable[pa.Table], headers: HeaderMatcher, directory: Path
) -> _NormalizedFile:
    """Normalize `tables` into one table spilled to `directory`: type inference needs all rows."""
    counts = RowCounts()
    column_mapping: ColumnMapping = {}
    batches = []
    for raw_rows in tables:
        rows, batch_mapping, summary_count = normalize_rows(raw_rows, headers)
        column_mapping.update(batch_mapping)
        blank_count = len(raw_rows) - len(rows) - summary_count
        counts += RowCounts(read=len(raw_rows), blank=blank_count, summary_rows=summary_count)
        batches.append(spill_table(rows, directory))
    if not sum(map(len, batches)):
        raise InputError(f"the file lists no {headers.table}.", code="no_rows", table=headers.table)
    return _NormalizedFile(
        pa.concat_tables(batches, promote_options="default"), counts, column_mapping
    )


def _concatenate_files(tables: list[pa.Table], table: c.AttributeTableName) -> pa.Table:
    if any(c.FOR_SALE in rows.column_names for rows in tables):
        tables = list(map(_add_default_for_sale, tables))
    with add_source_to_errors(f"The {table} files"):
        return pa.concat_tables(tables, promote_options="default")


def _apply_tombstones(
    rows: pa.Table, table: c.AttributeTableName, store: Store, directory: Path
) -> pa.Table:
    tombstones = TombstoneSet(store.manifest)
    if tombstones.is_empty:
        return rows
    return pa.concat_tables(
        spill_table(erase_from_attributes(batch, table, tombstones, store.settings), directory)
        for _, batch in iter_batches(rows)
    )


def _add_default_for_sale(rows: pa.Table) -> pa.Table:
    """Mark all `rows` as for sale if they have no `FOR_SALE` column, even if other files do."""
    if c.FOR_SALE in rows.column_names:
        return rows
    return rows.append_column(c.FOR_SALE, pa.repeat(1.0, len(rows)))


def _check_woocommerce_language(rows: pa.Table) -> None:
    """Reject a WooCommerce export with unknown localized headers.

    Such an export is recognized by its product types, which are always in English.
    """
    product_types = pa.array(["simple", "variable", "variation"])
    known_columns = {c.FOR_SALE, c.CATEGORY, "type"}
    if not known_columns.isdisjoint(rows.column_names):
        return
    text_columns = (column for column in rows.columns if column.type == pa.string())
    match_counts = (pc.sum(pc.is_in(column, product_types)).as_py() for column in text_columns)
    if any(2 * match_count > len(rows) for match_count in match_counts):
        raise InputError(
            "the file looks like a WooCommerce export in an unsupported language, so "
            "drafts cannot be detected. Export it in English, or map its status, stock, "
            "category and parent_id columns under [input.product_columns].",
            code="unknown_woocommerce_language",
            setting="input.product_columns",
        )


def _check_guarded_columns(store: Store, table: c.AttributeTableName, rows: pa.Table) -> None:
    """Reject `rows` if they lack a guarded column that the previous version had.

    Without the column, its exclusions would silently stop applying.
    """
    previous_versions = store.manifest.list_active_versions(table)
    if not previous_versions:
        return
    raw_files = (file for file in store.manifest.raw_files if file.table == table)
    if not all(store.files.has_valid_checksum(file) for file in raw_files):
        return
    previous_snapshot = StoredSnapshot(store.files, table, previous_versions[-1])
    previous_columns = next(previous_snapshot.iter_batches()).column_names
    for name, (subject, check) in _GUARDED_COLUMNS.items():
        is_accepted = getattr(store.settings.input, get_override_key(check))
        if name in previous_columns and name not in rows.column_names and not is_accepted:
            message = f"the file no longer states {subject}; its previous version did."
            raise RejectedSourceError(
                message, format_override_hint(check), code="lost_column", column=name
            )
