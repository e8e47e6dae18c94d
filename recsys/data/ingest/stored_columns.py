"""Select the columns of a source that are stored, and those that erasure must not modify."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.settings.schema import Settings
from recsys.data.ingest.attribute_parser import normalize_attribute_name
from recsys.data.ingest.column_mapping.aliases import (
    ALTERNATE_KEY_HEADERS,
    CUSTOMER_ID_HEADERS,
    FALLBACK_ID_HEADERS,
)
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher, normalize_header
from recsys.data.store.manifest import Manifest, SourceVersion
from recsys.data.store.schema import METADATA_COLUMNS, SOURCE_VERSION, UNREADABLE_COLUMNS
from recsys.data.store.tombstones import TombstoneSet

_CONTACT_COLUMN_PATTERN = re.compile(
    r"(^|_)(e_?mail|mail|courriel|correo(_electronico)?|(tele|mobile|cell)?_?phone|tel|mobile|fax"
    r"|tel[eé]fono?(nummer)?|téléphone|handy|portable|m[oó]vil"
    r"|address|addr|adresse|direcci[oó]n|street|stra(ss|ß)e|rue|calle|house"
    r"|post_?code|postal(_?code)?|zip(_?code)?|plz|postleitzahl|c[oó]digo_postal|ip|iban"
    r"|(first|last|middle|given|family|full|sur|fore|user|nick|display)_?name"
    r"|(customer|client|contact|billing|shipping)_name|vorname|nachname|pr[eé]nom|nom|nombre"
    r"|apellidos?|card_?(number|no))(_?(line|number|no))?_?\d?$"
)


def find_event_columns(names: list[str], headers: HeaderMatcher) -> set[str]:
    """Return the subset of the column `names` that events are parsed from."""
    mapped_columns = {
        name
        for native_name, name in headers.match(names).items()
        if native_name not in c.CONTACT_KEYS
    }
    fallback_id_columns = {
        name for name in names if normalize_header(name) in FALLBACK_ID_HEADERS.split()
    }
    return mapped_columns | fallback_id_columns | {c.IS_COMPLETE_ORDER, *METADATA_COLUMNS}


def drop_unused_columns(rows: pa.Table, headers: HeaderMatcher) -> pa.Table:
    """Return the raw event `rows` with only the columns that are stored."""
    names = rows.column_names
    retained_headers = {
        *CUSTOMER_ID_HEADERS.split(),
        *map(normalize_header, headers.settings.keep_columns),
    }
    stored_columns = {*find_event_columns(names, headers), *headers.match(names).values()}
    return rows.select(
        [
            name
            for name in names
            if name in stored_columns or normalize_header(name) in retained_headers
        ]
    )


def is_contact_column(name: str) -> bool:
    """Return True if the customer attribute `name` holds contact details."""
    return bool(_CONTACT_COLUMN_PATTERN.search(name))


def drop_contact_columns(customers: pa.Table, settings: Settings) -> pa.Table:
    """Drop contact columns, except customer keys and those in `keep_columns` or a restriction."""
    configured_names = [
        *settings.input.keep_columns,
        *(rule.customer for rule in settings.rules.restrictions),
    ]
    retained_headers = {
        *ALTERNATE_KEY_HEADERS[c.CUSTOMER_ID],
        *map(normalize_header, configured_names),
    }
    contact_names = filter(is_contact_column, customers.column_names)
    return customers.drop_columns(
        [name for name in contact_names if normalize_header(name) not in retained_headers]
    )


def hash_row_values(rows: pa.Table, names: list[str], connection: DuckDBPyConnection) -> IntArray:
    """Return a non-negative int32 hash of each row's values in the columns `names`."""
    if not names or not len(rows):
        return np.zeros(len(rows), np.int32)
    sql_names = [f"c{index}" for index in range(len(names))]
    relation = connection.from_arrow(rows.select(sorted(names)).rename_columns(sql_names))
    # A single `hash` call leaves patterns in the low bits.
    hashes = relation.select(f"(hash(hash({', '.join(sql_names)})) >> 33)::INT AS hash")
    return np.asarray(hashes.fetchnumpy()["hash"])


def erase_from_attributes(
    rows: pa.Table, table: c.AttributeTableName, tombstones: TombstoneSet, settings: Settings
) -> pa.Table:
    """Remove the erased customers from `rows`, without modifying ids or values that rules read."""
    if table == "customers":
        rule_columns = {
            normalize_attribute_name(rule.customer) for rule in settings.rules.restrictions
        }
        exempt_columns = {c.CUSTOMER_ID, c.STORE, UNREADABLE_COLUMNS, *rule_columns}
        return tombstones.redact_mentions(tombstones.remove_customers(rows), exempt_columns)
    key_columns = {
        name
        for name in rows.column_names
        if normalize_header(name) in ALTERNATE_KEY_HEADERS[c.PRODUCT_ID]
    }
    return tombstones.redact_email_addresses(rows, key_columns)


def group_by_parse_options(
    rows: pa.Table, manifest: Manifest
) -> Iterator[tuple[SourceVersion, BoolArray]]:
    """Group the raw `rows` by parse options, and yield each group's first version and row mask."""
    version_numbers = set(rows[SOURCE_VERSION].unique().to_pylist())
    groups: dict[str, list[SourceVersion]] = {}
    for version in manifest.versions:
        if version.number in version_numbers:
            key = version.parse_options.model_dump_json(exclude={"settings_digest"})
            groups.setdefault(key, []).append(version)
    for versions in groups.values():
        yield (
            versions[0],
            np.isin(rows[SOURCE_VERSION].to_numpy(), [version.number for version in versions]),
        )
