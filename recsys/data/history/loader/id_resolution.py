"""Resolve each product and customer to one id across the log and the attribute tables."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray
from recsys.core.identifiers import ZERO_PADDED_PATTERN
from recsys.core.serializable import Serializable
from recsys.data.history.id_lookup import canonicalize_ids, is_in
from recsys.data.history.identity import mark_usable_keys
from recsys.data.ingest.column_mapping.aliases import ALTERNATE_KEY_HEADERS
from recsys.data.ingest.column_mapping.matcher import normalize_header

# Match by name if more than this share of the log's weight has ids that the catalogue lacks.
_NAME_MATCH_THRESHOLD_SHARE = 1 / 3


def convert_ids_to_text(ids: Any) -> pd.Index:
    """Convert `ids` to text. Integral floats lose their fraction: pandas may turn 17 into 17.0."""
    values = [
        int(value) if isinstance(value, float) and value.is_integer() else value for value in ids
    ]
    return pd.Index([None if pd.isna(value) else str(value) for value in values], dtype="str")


def list_key_columns(table: pd.DataFrame, id_column: str) -> list[str]:
    """Return the columns by which other tables may reference `table`, with `id_column` first."""
    key_headers = [
        normalize_header(id_column),
        normalize_header(c.FILE_ID),
        *ALTERNATE_KEY_HEADERS[id_column],
    ]
    names = [
        name
        for name in table.select_dtypes(exclude="number")
        if normalize_header(name) in key_headers
    ]
    return sorted(names, key=lambda name: key_headers.index(normalize_header(name)))


def list_candidate_key_columns(table: pd.DataFrame, id_column: str) -> list[str]:
    """Return the key columns of `table`, followed by other columns whose values look like ids."""
    key_columns = list_key_columns(table, id_column)
    text_frame = table.select_dtypes("str").drop(columns=key_columns, errors="ignore")
    return key_columns + [name for name in text_frame if _is_id_like(text_frame[name])]


def select_join_column(table: pd.DataFrame, columns: list[str], weights: pd.Series) -> str:
    """Return the one of `columns` that matches the most of `weights`, indexed by canonical id.

    Numeric ids match by chance, so another column must match over twice as much as the first.
    """

    def sum_matched_weight(name: str) -> float:
        return float(weights[is_in(weights.index, canonicalize_ids(table[name]))].sum())

    if len(columns) == 1:
        return columns[0]
    first_weight = sum_matched_weight(columns[0])
    if 2 * first_weight >= weights.sum():
        return columns[0]
    best_column = max(columns, key=sum_matched_weight)
    return best_column if sum_matched_weight(best_column) > 2 * first_weight else columns[0]


def build_unambiguous_mapping(keys: pd.Series, ids: pd.Series) -> pd.Series:
    """Map each of `keys` to its id, omitting keys that have several."""
    pairs = pd.DataFrame({"key": keys, "id": ids}).dropna().drop_duplicates()
    return pairs.drop_duplicates("key", keep=False).set_index("key").id


_MIN_UNPADDED_DUPLICATE_COUNT = 3


@dataclass(frozen=True)
class JoinOptions(Serializable):
    """How a products or customers table is joined to the log."""

    is_column_configured: bool  # the settings name the table's id column
    is_table_complete: bool  # the table lists every id


class IdResolver(Serializable):
    """A map from raw to resolved product or customer ids. The log's ids take priority."""

    id_column: str  # the native id column
    join_column: str  # the table's column that joins the log
    listed_ids: pd.Series  # the resolved id of each row of the table that has one
    _join_options: JoinOptions
    _logged_weights: pd.Series  # of the log's ids, by canonical form
    _raw_id_by_canonical: pd.Series  # the log's raw id, where it is not canonical
    _id_by_key: pd.Series  # the id that an alternate key resolves to, by canonical form

    def __init__(
        self,
        id_column: str,
        logged: pd.DataFrame,
        table: pd.DataFrame | None,
        join_options: JoinOptions,
    ) -> None:
        """Build from `logged`, one row per id in the log, and the products or customers `table`."""
        self.id_column = id_column
        self._join_options = join_options
        logged = logged.assign(canonical_id=canonicalize_ids(logged.id))
        self._logged_weights = logged.weight.set_axis(logged.canonical_id)
        # Keep the log's raw id, unless the log also has its canonical form.
        aliases = logged[logged.id != logged.canonical_id]
        aliases = aliases[~is_in(aliases.canonical_id, logged.id)].drop_duplicates("canonical_id")
        self._raw_id_by_canonical = _strip_leading_apostrophe(aliases.set_index("canonical_id").id)
        self._id_by_key = pd.Series(dtype="str", index=pd.Index([], "str"))
        self.join_column = id_column
        self.listed_ids = pd.Series(dtype="str")
        table_ids = None if table is None else table[id_column]
        self._add_keys(_match_unpadded_duplicates(logged, table_ids))
        if table is not None:
            if id_column == c.CUSTOMER_ID:
                self._add_unlogged_aliases(table)
                self._add_keys(
                    _match_padded_ids(canonicalize_ids(self.resolve_rows(table)), logged)
                )
            self.join_column = self._select_join_column(table)
            self.listed_ids = self.resolve_rows(table).dropna()
            self._add_table_keys(table, logged)
        if id_column == c.PRODUCT_ID and logged.name.notna().any():
            self._add_same_name_keys(logged)

    def find_changed_ids(self, raw_ids: pd.Series) -> pd.DataFrame:
        """Return the `raw_ids` that resolve to another id, as the columns `written` and `id`."""
        resolved_ids = self.resolve(raw_ids)
        return pd.DataFrame({"written": raw_ids, "id": resolved_ids})[raw_ids != resolved_ids]

    def resolve(self, raw_ids: pd.Series) -> pd.Series:
        """Return the resolved id of each of `raw_ids`."""
        canonical_ids = canonicalize_ids(raw_ids)
        raw_ids = raw_ids.astype("str")
        resolved_ids = _strip_leading_apostrophe(raw_ids).copy()
        if not canonical_ids.equals(raw_ids):
            is_logged = is_in(canonical_ids, self._logged_weights.index)
            resolved_ids = resolved_ids.mask(is_logged, canonical_ids)
        for mapping in filter(len, (self._raw_id_by_canonical, self._id_by_key)):
            is_mapped = is_in(canonical_ids, mapping.index)
            resolved_ids[is_mapped] = mapping[canonical_ids[is_mapped]].to_numpy()
        return resolved_ids

    def are_all_logged(self, raw_ids: pd.Series) -> bool:
        """Return True if each of `raw_ids` resolves to an id that occurs in the log."""
        canonical_ids = canonicalize_ids(self.resolve(raw_ids))
        return bool(is_in(canonical_ids, self._logged_weights.index).all())

    def resolve_rows(self, table: pd.DataFrame) -> pd.Series:
        """Return the resolved id of each row of `table`, which may be any snapshot."""
        return self.resolve(table[self._select_join_column(table)].fillna(table[self.id_column]))

    def _select_join_column(self, table: pd.DataFrame) -> str:
        if self._join_options.is_column_configured:
            return self.id_column
        candidate_columns = list_candidate_key_columns(table, self.id_column)
        return select_join_column(table, candidate_columns, self._logged_weights)

    def _add_table_keys(self, table: pd.DataFrame, logged: pd.DataFrame) -> None:
        """Register the alternate keys of `table`, then match the remaining logged products."""
        ids = self.resolve_rows(table)
        canonical_ids = canonicalize_ids(ids)
        for name in list_key_columns(table, self.id_column):
            if name != self.join_column:
                id_by_key = build_unambiguous_mapping(canonicalize_ids(table[name]), ids)
                id_by_key = id_by_key[self._mark_usable_keys(id_by_key.index, canonical_ids)]
                # Keys that are not in the log matter only for products: a stock file may use them.
                is_products = self.id_column == c.PRODUCT_ID
                is_used = is_products | is_in(id_by_key.index, logged.canonical_id)
                self._add_keys(id_by_key[is_used])
        if self.id_column == c.PRODUCT_ID and self._join_options.is_table_complete:
            self._match_products(table, logged[~is_in(self.resolve(logged.id), ids)], logged)

    def _add_same_name_keys(self, logged: pd.DataFrame) -> None:
        """Map unlisted product ids to another logged id with the same product name."""
        unlisted = logged.canonical_id[~is_in(self.resolve(logged.id), self.listed_ids)]
        sold_ids = _match_viewed_ids(logged)
        later_skus = _match_later_skus(logged[~is_in(logged.canonical_id, sold_ids.index)])
        skus = pd.concat([sold_ids, later_skus])
        self._add_keys(self.resolve(skus[is_in(skus.index, unlisted)]))

    def _match_products(
        self, table: pd.DataFrame, unmatched: pd.DataFrame, logged: pd.DataFrame
    ) -> None:
        """Match the `unmatched` ids ignoring case, then ignoring leading zeros, then by name."""
        ids = self.resolve_rows(table)
        canonical_ids = canonicalize_ids(ids)
        self._add_keys(
            _match_case_insensitive(unmatched, unmatched.canonical_id, canonical_ids, ids)
        )
        unpadded_logged = _strip_leading_zeros(unmatched.canonical_id)
        unpadded_listed = _strip_leading_zeros(canonical_ids)
        self._add_keys(_match_case_insensitive(unmatched, unpadded_logged, unpadded_listed, ids))
        if c.NAME in table:
            names = canonicalize_ids(table[c.NAME])
            if unmatched.weight.sum() <= _NAME_MATCH_THRESHOLD_SHARE * logged.weight.sum():
                names = names.where(names == canonical_ids)  # only rows whose id is their name
            logged_names = canonicalize_ids(unmatched.name)
            self._add_keys(_match_case_insensitive(unmatched, logged_names, names, ids))

    def _mark_usable_keys(self, keys: pd.Index, canonical_ids: pd.Series) -> BoolArray:
        """Exclude all-digit product keys too: a barcode may be the id of an unlisted product."""
        is_usable = mark_usable_keys(keys, canonical_ids)
        if self.id_column == c.PRODUCT_ID and canonical_ids.str.isdigit().any():
            is_usable &= ~keys.str.isdigit()
        return is_usable

    def _add_unlogged_aliases(self, table: pd.DataFrame) -> None:
        """Resolve the aliases of each customer who is only in `table` to one id."""
        raw_ids = self.resolve_rows(table).dropna()
        canonical_ids = canonicalize_ids(raw_ids)
        is_alias = (canonical_ids != raw_ids) & ~is_in(canonical_ids, self._logged_weights.index)
        if is_alias.any():
            aliases = raw_ids[is_alias].set_axis(canonical_ids[is_alias]).sort_values()
            aliases = aliases.mask(is_in(aliases.index, raw_ids), aliases.index)
            self._raw_id_by_canonical = pd.concat(
                [self._raw_id_by_canonical, aliases[~aliases.index.duplicated()]]
            )

    def _add_keys(self, aliases: pd.Series) -> None:
        combined = pd.concat([self._id_by_key, aliases])
        self._id_by_key = combined[~combined.index.duplicated()]


def _is_id_like(column: pd.Series) -> bool:
    """Return True if the values of `column` are mostly unique and not all numeric."""
    sample = column[:1000].dropna()
    return bool(sample.nunique() > 0.9 * len(sample) and not sample.str.isdigit().all())


def _match_case_insensitive(
    logged: pd.DataFrame, logged_keys: pd.Series, table_keys: pd.Series, ids: pd.Series
) -> pd.Series:
    """Match `logged_keys` to `table_keys`, and return the `ids` by canonical logged id."""
    id_by_key = build_unambiguous_mapping(table_keys.str.casefold(), ids)
    matches = logged_keys.str.casefold().map(id_by_key)
    return matches.astype("str").set_axis(logged.canonical_id).dropna()


def _strip_leading_zeros(ids: pd.Series) -> pd.Series:
    return ids.str.replace(ZERO_PADDED_PATTERN, r"\1", regex=True)


def _match_padded_ids(listed_ids: pd.Series, logged: pd.DataFrame) -> pd.Series:
    """Map `listed_ids` to logged ids, if exactly one of the two files has lost leading zeros."""
    is_unlogged = ~is_in(listed_ids, logged.canonical_id)
    logged = logged[~is_in(logged.canonical_id, listed_ids)]
    listed_ids = listed_ids[is_unlogged].dropna()
    if listed_ids.str.match(r"0\d").any() == logged.canonical_id.str.match(r"0\d").any():
        return pd.Series(dtype="str", index=pd.Index([], "str"))
    listed_by_stripped = build_unambiguous_mapping(_strip_leading_zeros(listed_ids), listed_ids)
    stripped_logged_ids = _strip_leading_zeros(logged.canonical_id)
    logged_by_stripped = build_unambiguous_mapping(stripped_logged_ids, logged.id)
    logged_ids = listed_by_stripped.index.to_series().map(logged_by_stripped)
    return logged_ids.astype("str").set_axis(listed_by_stripped).dropna()


def _match_unpadded_duplicates(logged: pd.DataFrame, listed_ids: pd.Series | None) -> pd.Series:
    """Map logged ids to their zero-padded form, if a spreadsheet stripped part of the log.

    This requires several ids that occur in both forms in `logged` but not in `listed_ids`.
    """
    padded = logged[logged.canonical_id.str.fullmatch(r"0\d+")]
    padded_ids = build_unambiguous_mapping(_strip_leading_zeros(padded.canonical_id), padded.id)
    padded_ids = padded_ids[is_in(padded_ids.index, logged.canonical_id)]
    if listed_ids is not None and len(padded_ids):
        are_both_listed = is_in(padded_ids.index, listed_ids) & is_in(padded_ids, listed_ids)
        padded_ids = padded_ids[~are_both_listed]
    return padded_ids if len(padded_ids) >= _MIN_UNPADDED_DUPLICATE_COUNT else padded_ids[:0]


def _match_viewed_ids(logged: pd.DataFrame) -> pd.Series:
    """Map each id that is only viewed to the same-name id that is sold but never viewed."""
    names = canonicalize_ids(logged.name)
    is_viewed = logged.view_count > 0
    is_sold = logged.sale_count > 0
    sold_ids = build_unambiguous_mapping(names[is_sold], logged.id[is_sold])
    sold_ids = sold_ids[is_in(sold_ids, logged.id[~is_viewed])]
    is_unsold = is_viewed & ~is_sold
    return (
        names[is_unsold]
        .map(sold_ids)
        .astype("str")
        .set_axis(logged.canonical_id[is_unsold])
        .dropna()
    )


def _match_later_skus(logged: pd.DataFrame) -> pd.Series:
    """Map ids that are a product's name or a number to the SKU that the product got later."""
    with_name = logged.assign(name=canonicalize_ids(logged.name)).dropna(subset="name")
    with_name_id = with_name[with_name.canonical_id == with_name.name]
    with_other_id = with_name[with_name.canonical_id != with_name.name]
    id_by_name = build_unambiguous_mapping(with_other_id.name, with_other_id.id)
    sku_by_name = with_name_id.name.map(id_by_name).set_axis(with_name_id.canonical_id)
    pairs = with_other_id[with_other_id.groupby("name").id.transform("size") == 2]
    is_number = pairs.canonical_id.str.isdigit()
    pairs = pairs[is_number].merge(pairs[~is_number], on="name", suffixes=("", "_sku"))
    sku_by_number = pairs[pairs.latest <= pairs.earliest_sku].set_index("canonical_id").id_sku
    return pd.concat([sku_by_name.dropna(), sku_by_number]).astype("str")


def _strip_leading_apostrophe(ids: pd.Series) -> pd.Series:
    """Remove the apostrophe that spreadsheets and Shopify prefix to keep a number as text."""
    return ids.str.replace(r"^'(\d)", r"\1", regex=True) if ids.str.startswith("'").any() else ids
