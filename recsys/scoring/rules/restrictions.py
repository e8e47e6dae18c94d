"""Customer restrictions as bit masks: a pair is ineligible if both sides share a bit."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import AnyArray, BoolArray, IntArray
from recsys.core.cache import cached
from recsys.core.errors import SettingsError
from recsys.core.settings.rules import Restriction, Rules
from recsys.data.history import CustomerHistory
from recsys.data.history.attributes import EntityAttributes, list_stored_column_names
from recsys.data.history.loader.attribute_merging import IN_STORES_COLUMN, NOT_IN_STORES_COLUMN
from recsys.data.ingest.column_mapping.matcher import normalize_header

# The customers (a mask or row indices), and a mask of the products that are ineligible for them.
RestrictionBit = tuple[AnyArray, BoolArray]

_NONE_VALUES = {"none", "no", "nothing", "false", "keine", "aucun", "ninguno"}
_UNKNOWN_VALUE_PATTERN = (
    r"^(?:[?!.*#_ -]*|n[/.]?a\.?|tb[acd]|todo|pending|varies|unbekannt|inconnu|desconocido)$"
    r"|unknown|not (?:known|stated|specified|sure)|^(?:ask|see|check|contact|refer) "
)
_MIN_STEM_LENGTH = 3  # to match as a substring
_TRUE_VALUES = {"yes", "y", "true", "1", "1.0"}
_FALSE_VALUES = {"no", "n", "false", "0", "0.0"}


def compute_restriction_bits(customers: CustomerHistory, rules: Rules) -> tuple[IntArray, IntArray]:
    """Return uint64 bit masks of shapes (customer_count, words) and (product_count, words)."""
    customer_bits, product_bits = _pack_restriction_bits(
        customers.customer_attributes, customers.catalogue, customers.inventory, rules
    )
    return customer_bits[customers.attribute_rows], product_bits


def count_restriction_bits(customers: CustomerHistory, rules: Rules) -> int:
    """Count the bits used by `rules.restrictions`. The higher bits are for stores."""
    tables = customers.customer_attributes, customers.catalogue
    return sum(
        1 for rule in rules.restrictions for _ in _iter_restriction_bits(*tables, rule, rules)
    )


@cached
def _pack_restriction_bits(
    customers: EntityAttributes,
    catalogue: EntityAttributes,
    inventory: EntityAttributes,
    rules: Rules,
) -> tuple[IntArray, IntArray]:
    bits = [
        bit
        for rule in rules.restrictions
        for bit in _iter_restriction_bits(customers, catalogue, rule, rules)
    ]
    bits += _iter_store_bits(customers, inventory)
    customer_bits, product_bits = (
        np.zeros((len(table.frame), -(-len(bits) // 64)), np.uint64)
        for table in (customers, catalogue)
    )
    for bit_index, (customer_rows, product_mask) in enumerate(bits):
        customer_bits[customer_rows, bit_index // 64] |= np.uint64(1 << bit_index % 64)
        product_bits[product_mask, bit_index // 64] |= np.uint64(1 << bit_index % 64)
    return customer_bits, product_bits


def get_required_column(
    table: EntityAttributes, name: str, file: c.AttributeTableName
) -> pd.Series:
    """Return the column `name` of `table`, or raise SettingsError so that the rule fails closed."""
    for stored_name in list_stored_column_names(name, file):
        if stored_name in table.frame:
            return table.frame[stored_name]
    raise SettingsError(
        f"The settings name {name!r}, and the {file} file has no such column.",
        code="unknown_column",
        column=name,
        table=file,
    )


def split_values(column: pd.Series, separators: str = "[|;,]") -> pd.Series:
    """Split `column` at `separators` into lower-case values, indexed by their row."""
    texts = column.dropna().astype("str").str.casefold()
    values = texts.str.split(separators, regex=True).explode().astype("str").str.strip()
    return values[values != ""]


def is_unknown_value(values: pd.Series) -> pd.Series:
    return values.str.contains(_UNKNOWN_VALUE_PATTERN)


def has_unknown_restriction(customers: EntityAttributes, rule: Restriction) -> BoolArray:
    """Return a mask of the customers with no row, or an unreadable or unknown value for `rule`."""
    column = get_required_column(customers, rule.customer, "customers")
    values = split_values(column)
    is_unreadable = customers.is_unreadable(column.name)
    is_unknown = is_unknown_value(values)
    if rule.avoids:  # a bare yes does not say what to avoid
        is_unknown |= values.isin(_TRUE_VALUES)
    return ~customers.has_row | is_unreadable | _build_row_mask(values[is_unknown], customers)


def _iter_restriction_bits(
    customers: EntityAttributes, catalogue: EntityAttributes, rule: Restriction, rules: Rules
) -> Iterator[RestrictionBit]:
    """Yield the bits of `rule`. A customer with an unknown value gets every restriction."""
    customer_column = get_required_column(customers, rule.customer, "customers")
    customer_values = split_values(customer_column)
    is_unknown = has_unknown_restriction(customers, rule)
    if rule.avoids:
        yield from _iter_avoidance_bits(
            customer_values,
            split_values(customers.get_all_values(customer_column)),
            is_unknown,
            catalogue,
            rule.avoids,
        )
    for name, required in rule.needs.items():
        column = get_required_column(catalogue, name, "products")
        product_values = split_values(column)
        is_suitable = _build_row_mask(
            product_values[match_value(product_values, required)], catalogue
        )
        if required.strip().casefold() in _TRUE_VALUES:  # a product's rows may conflict
            is_suitable &= ~_build_row_mask(
                product_values[~product_values.isin(_TRUE_VALUES)], catalogue
            )
        matching_values = customer_values[_match_customer_values(customer_values, rule, rules)]
        is_restricted = is_unknown | _build_row_mask(matching_values, customers)
        yield is_restricted, ~is_suitable | catalogue.is_unreadable(column.name)


def _match_customer_values(values: pd.Series, rule: Restriction, rules: Rules) -> BoolArray:
    """Return a mask of the customers' `values` that may mean `rule.value`.

    "vegan" is in "Vegan (strict)", but "male" is not in "female" if that has a rule of its own.
    """
    expected = str(rule.value).strip().casefold()
    if expected in _TRUE_VALUES | _FALSE_VALUES:
        return np.asarray(
            ~values.isin(_FALSE_VALUES | _NONE_VALUES if expected in _TRUE_VALUES else _TRUE_VALUES)
        )
    if expected.isdigit():
        return np.asarray(values.str.contains(rf"(?:^|\D){expected}(?:\D|$)"))
    term = normalize_header(expected) or expected
    column_rules = [other for other in rules.restrictions if other.customer == rule.customer]
    other_terms = {normalize_header(other.value) for other in column_rules if other.value} - {term}
    texts = {value: normalize_header(value) or value for value in values.unique()}
    matching = [value for value, text in texts.items() if term in text and text not in other_terms]
    return np.asarray(values.isin(matching))


def _build_row_mask(values: pd.Series, table: EntityAttributes) -> BoolArray:
    """Return a mask of the rows of `table` that are in the index of `values`."""
    mask = np.zeros(len(table.frame), bool)
    mask[values.index] = True
    return mask


def match_value(values: pd.Series, expected: str) -> BoolArray:
    """Return a mask of the `values` equal to `expected`, or to a synonym if it is yes or no."""
    normalized = expected.strip().casefold()
    for synonyms in (_TRUE_VALUES, _FALSE_VALUES):
        if normalized in synonyms:
            return np.asarray(values.isin(synonyms))
    return np.asarray(values.isin({normalized}))


class _NormalizedTerm(NamedTuple):
    """A value without its accents and punctuation, and the singular of each of its words."""

    text: str
    stems: set[str]

    @classmethod
    def from_value(cls, value: str) -> Self:
        text = normalize_header(value) or value
        words = filter(None, map(normalize_header, re.split(r"[\s/&+()\[\]_.:-]+", value)))
        return cls(text, {word.removesuffix("s") or word for word in [*words, text]})

    def overlaps(self, other: Self) -> bool:
        return (
            bool(self.stems & other.stems)
            or self._is_substring_of(other)
            or other._is_substring_of(self)
        )

    def _is_substring_of(self, other: Self) -> bool:
        long_stems = (stem for stem in self.stems if len(stem) >= _MIN_STEM_LENGTH)
        return any(stem in other.text for stem in [self.text, *long_stems])


def _iter_avoidance_bits(
    customer_values: pd.Series,
    all_customer_values: pd.Series,
    is_unknown: BoolArray,
    catalogue: EntityAttributes,
    name: str,
) -> Iterator[RestrictionBit]:
    """Yield a bit for unknown customers, then one for each value that any customer avoids.

    Matching is conservative: "nuts" excludes "tree nuts" and "peanut", and the reverse.
    """
    column = get_required_column(catalogue, name, "products")
    product_values = split_values(column)
    is_zero = product_values.isin(["0", "0.0"])  # a spreadsheet lookup turns a blank into 0
    has_value = _build_row_mask(product_values, catalogue)
    unknown_values = product_values[is_unknown_value(product_values) | is_zero]
    is_unknown_product = ~has_value | _build_row_mask(unknown_values, catalogue)
    is_unknown_product |= catalogue.is_unreadable(column.name)
    product_values = product_values[~product_values.isin(_NONE_VALUES)]
    rows_by_value = customer_values.groupby(customer_values).groups
    yield is_unknown, is_unknown_product | _build_row_mask(product_values, catalogue)
    codes, distinct_values = pd.factorize(product_values)
    terms = list(map(_NormalizedTerm.from_value, distinct_values))
    # Use the values of all customers, so that every shard has the same bits.
    for value in sorted({*all_customer_values.unique()} - _NONE_VALUES):
        avoided_term = _NormalizedTerm.from_value(value)
        is_conflict = np.array([avoided_term.overlaps(term) for term in terms], bool)
        yield (
            np.array(rows_by_value.get(value, []), int),
            is_unknown_product | _build_row_mask(product_values[is_conflict[codes]], catalogue),
        )


def _iter_store_bits(
    customers: EntityAttributes, inventory: EntityAttributes
) -> Iterator[RestrictionBit]:
    """Yield the stores' bits. With an unknown store, only products in every store are eligible."""
    if (
        c.STORE not in customers.frame
        or IN_STORES_COLUMN not in inventory.frame
        or not inventory.is_effective
    ):
        return
    customer_stores = split_values(customers.frame[c.STORE], r"\|")
    stocked = split_values(inventory.frame[IN_STORES_COLUMN], r"\|")
    stores = {
        *stocked.unique(),
        *split_values(inventory.frame[NOT_IN_STORES_COLUMN], r"\|").unique(),
    }
    unknown_stores = customer_stores[~customer_stores.isin(stores)]
    is_unknown = customers.is_unreadable(c.STORE) | _build_row_mask(unknown_stores, customers)
    is_unknown |= ~customers.has_row & customers.has_unreadable_ids
    all_store_values = customers.get_all_values(customers.frame[c.STORE])
    used_stores = stores & {*split_values(all_store_values, r"\|").unique()}
    stores = used_stores or stores  # omit locations that no customer has, such as warehouses
    rows_by_store = customer_stores.groupby(customer_stores).groups
    store_counts = np.bincount(stocked.index[stocked.isin(stores)], minlength=len(inventory.frame))
    yield is_unknown, store_counts < len(stores)
    for store in sorted(used_stores):
        yield (
            np.array(rows_by_store.get(store, []), int),
            ~_build_row_mask(stocked[stocked == store], inventory),
        )
