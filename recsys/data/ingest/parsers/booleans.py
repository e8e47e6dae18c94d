"""Parse Boolean columns, and derive sale status, stock and marketing consent from them."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray
from recsys.core.text import format_count
from recsys.data.ingest.column_mapping.matcher import normalize_header
from recsys.data.ingest.parsers import column_ops, numbers
from recsys.data.ingest.parsers.numbers import ColumnParser

ValueParser = Callable[[object], float | None]

# Headers in `normalize_header` form. A published column must be true; the others may be null.
_PUBLISHED_HEADERS = """
    status published ispublished publishedononlinestore active isactive active01 enabled
    isenabled productonline forsale visible isvisible productvisible allowpurchases
    veroffentlicht aktiv publie actif publicado activo"""
_VISIBLE_HEADERS = """visibility visibilityincatalog visibilityincatalogue catalogvisibility
    availablefororder availablefororder0no1yes sichtbarkeitimkatalog visibilitedanslecatalogue
    visibilidadenelcatalogo"""
_DISCONTINUED_HEADERS = """
    deletedat archivedat discontinuedat discontinued isdiscontinued archived isarchived deleted
    isdeleted draft isdraft hidden ishidden delisted disabled inactive"""
_IN_STOCK_HEADERS = """
    availability available isavailable instock isinstock stockstatus verfugbarkeit verfugbar
    lieferbar vorratig disponibilite enstock disponibilidad disponible"""
_SOLD_OUT_HEADERS = "soldout issoldout outofstock isoutofstock"

_TRUE_TOKENS = """
    true yes y t x ja oui si wahr vrai verdadero active published publish enabled live online
    visible listed current approved forsale onsale sale new clearance aktiv actif activo catalog
    search catalogsearch both subscribed optedin granted daily weekly monthly да available
    instock lowstock limitedstock limitedavailability preorder backorder onbackorder auflager
    lieferbar verfugbar vorratig enstock disponible"""
_FALSE_TOKENS = """
    false no n f nein non falsch faux falso draft archived unlisted delisted inactive disabled
    unpublished hidden private pending deleted discontinued retired trash offline none notforsale
    notvisibleindividually inaktiv entwurf inactif brouillon inactivo borrador unsubscribed
    notsubscribed neversubscribed never нет optedout outofstock soldout unavailable notavailable
    notstocked ausverkauft nichtlieferbar nichtverfugbar nichtauflager rupture rupturedestock
    epuise indisponible agotado sinstock"""
_UNLIMITED_STOCK_TOKENS = """
    unlimited infinite infinity nolimit nottracked untracked alwaysavailable madetoorder
    unbegrenzt illimite ilimitado"""
_FLAG_BY_TOKEN = dict.fromkeys(_TRUE_TOKENS.split(), 1.0) | dict.fromkeys(
    _FALSE_TOKENS.split(), 0.0
)
# WooCommerce's drafts are -1, and Magento's 2.
_FLAG_BY_STATUS_CODE: dict[float, float] = {1: 1, 0: 0, -1: 0, 2: 0}
_EXPLICIT_FALSE_PATTERN = (
    r"(?i)^(0[0.: -]*|-|false|no|n|f|nein|non|falsch|faux|falso)$"  # MySQL has zero dates
)
_DATE_OR_YEAR_PATTERN = r"^[12]\d{3}($|[-/.])|^\d\d?[-/.]\d\d?[-/.]\d\d"
_SKIP_COLUMN_HINT = "If it means something else, name it in input.skip_columns."
_CONSENT_HEADER_PATTERN = re.compile(
    r"(e?mail|marketing|newsletter).*(consent|optin|subscri)|^(consent|optin|subscribed)$"
    r"|(accept|receive|allow).*(marketing|email)|^emailmarketing(status)?$|newsletter"
)
_OPT_OUT_HEADER_PATTERN = re.compile(
    "unsubscribed|optout|optedout|donot(email|mail|contact)|suppressed"
)
_NON_EMAIL_CHANNEL_PATTERN = re.compile("sms|phone|whatsapp|push|post")
_STOCK_COUNT_PATTERN = re.compile(
    r"(?i)(?:>|in stock \(?)? ?(\d+) ?(?:\+|\)|pcs|units?|stk\.?|stück|in stock)?"
)


def parse_flag(value: object) -> float | None:
    """Return 1 for a true `value`, 0 for a false one, and None if it is not recognized."""
    text = str(value).removeprefix("'").removeprefix("https://schema.org/")
    if candidates := numbers.parse_number_candidates(text):
        return _FLAG_BY_STATUS_CODE.get(min(candidates.values()))
    return _FLAG_BY_TOKEN.get(normalize_header(text))


def is_true(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return True for a true value, False for any other value, and null for null."""
    return column_ops.map_distinct(column, lambda value: parse_flag(value) == 1, pa.bool_())


def is_explicit_false(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return True for a false value, False for any other (such as a date), and null for null."""
    return pc.match_substring_regex(column.cast(pa.string()), _EXPLICIT_FALSE_PATTERN)


def parse_stock_counts(column: pa.ChunkedArray, parse_numbers: ColumnParser) -> pa.ChunkedArray:
    """Parse units in stock from numbers and from text such as "sold out" and "10+"."""
    return pc.coalesce(
        parse_numbers(column), column_ops.map_distinct(column, _parse_stock_count, pa.float64())
    )


def _parse_stock_count(value: object) -> float | None:
    if normalize_header(str(value)) in _UNLIMITED_STOCK_TOKENS.split() or value == "∞":
        return 1.0
    match = _STOCK_COUNT_PATTERN.fullmatch(str(value))
    return float(match[1]) if match else parse_flag(value)


class FlagParser:
    """A parser that combines related flag columns. One false or unparsable value gives false."""

    def __init__(self, rows: pa.Table) -> None:
        self._rows = rows
        self.unreadable_masks: dict[str, BoolArray] = {}
        self.warnings: list[str] = []

    def derive_sale_status(self) -> FloatArray | None:
        """Return 1 for products that are for sale, 0 for others, and NaN if the status is null.

        Return None if there is no status column.
        """
        names = [
            name
            for name in self._find_columns(_PUBLISHED_HEADERS)
            if not self._has_publication_dates(name)
        ]
        column_flags = {name: self._parse_published_column(name) for name in names}
        column_flags |= {
            name: np.nan_to_num(self._parse_positive_flag(name), nan=1)
            for name in self._find_columns(_VISIBLE_HEADERS)
        }
        column_flags |= {
            name: np.nan_to_num(self._parse_negated_flag(name), nan=1)
            for name in self._find_columns(_DISCONTINUED_HEADERS)
        }
        if not column_flags:
            return None
        for name, flags in column_flags.items():
            if (flags == 0).mean() > 0.5:
                self.warnings.append(
                    f"its column {name} withholds {(flags == 0).sum():,} of its "
                    f"{format_count(len(flags), 'row')}. {_SKIP_COLUMN_HINT}"
                )
        flag_matrix = np.array(list(column_flags.values()))
        return np.where((flag_matrix == 0).any(axis=0), 0, flag_matrix.min(axis=0))

    def derive_stock(self, stock_counts: FloatArray | None) -> FloatArray | None:
        """Return `stock_counts`, with 0 where an availability column says out of stock.

        A missing count is replaced by the availability flag, 1 or 0.
        """
        column_flags = [
            self._parse_positive_flag(name, _parse_stock_count).clip(0, 1)
            for name in self._find_columns(_IN_STOCK_HEADERS)
        ]
        column_flags += map(self._parse_negated_flag, self._find_columns(_SOLD_OUT_HEADERS))
        if not column_flags:
            return stock_counts
        in_stock_flags = np.fmin.reduce(column_flags)
        if stock_counts is None:
            return np.asarray(in_stock_flags)
        return np.where(
            (in_stock_flags == 0) | np.isnan(stock_counts), in_stock_flags, stock_counts
        )

    def derive_marketing_opt_out(self) -> FloatArray | None:
        """Return 1 for customers who have not consented in every consent column, otherwise 0.

        Return None if there is no consent or opt-out column.
        """
        names = [
            name
            for name in self._rows.column_names
            if not _NON_EMAIL_CHANNEL_PATTERN.search(normalize_header(name))
        ]
        opt_out_columns = [
            name for name in names if _OPT_OUT_HEADER_PATTERN.search(normalize_header(name))
        ]
        consent_columns = [
            name
            for name in names
            if _CONSENT_HEADER_PATTERN.search(normalize_header(name))
            and name not in opt_out_columns
        ]
        # If one consent column is Boolean, the others hold metadata such as the consent date.
        boolean_columns = list(filter(self._is_parsable, consent_columns))
        if consent_columns and not boolean_columns:
            self.warnings.append(
                f"most values of its column {consent_columns[0]} are not recognized, and only "
                f"a true value counts as consent. {_SKIP_COLUMN_HINT}"
            )
        column_flags = [
            np.nan_to_num(self._parse_negated_flag(name), nan=1) for name in opt_out_columns
        ]
        column_flags += [
            self._parse_column(name) == 1 for name in boolean_columns or consent_columns
        ]
        column_flags += [self._parse_column(name) != 0 for name in consent_columns]
        return 1.0 - np.min(column_flags, axis=0) if column_flags else None

    def _has_publication_dates(self, name: str) -> bool:
        """Return True if `name` is a `published` column of years or dates rather than a status."""
        is_date = pc.match_substring_regex(
            self._rows[name].cast(pa.string()), _DATE_OR_YEAR_PATTERN
        )
        return name == "published" and bool(pc.all(is_date).as_py())

    def _parse_published_column(self, name: str) -> FloatArray:
        """Parse the status column `name`, accepting Microsoft Access's -1 for true.

        A mostly null `status` column with no true value marks only exceptions, so null means true.
        """
        column = self._rows[name].cast(pa.string())
        is_active_column = normalize_header(name) in ("active", "enabled")
        if is_active_column and set(column_ops.list_distinct(column)) == {"-1", "0"}:
            return np.asarray(pc.not_equal(column, "0").cast(pa.float64()).to_numpy())
        flags = self._parse_positive_flag(name)
        is_sparse = not (flags == 1).any() and np.isnan(flags).mean() > 0.5 and name == c.STATUS
        return np.nan_to_num(flags, nan=1) if is_sparse else flags

    def _find_columns(self, headers: str) -> list[str]:
        names = [
            name for name in self._rows.column_names if normalize_header(name) in headers.split()
        ]
        return [name for name in names if self._rows[name].null_count < len(self._rows)]

    def _parse_column(self, name: str, parse_value: ValueParser = parse_flag) -> FloatArray:
        flags = column_ops.map_distinct(self._rows[name], parse_value, pa.float64())
        return np.asarray(flags.to_numpy())

    def _is_parsable(self, name: str, parse_value: ValueParser = parse_flag) -> bool:
        non_null_count = len(self._rows) - self._rows[name].null_count
        return bool(2 * np.isfinite(self._parse_column(name, parse_value)).sum() >= non_null_count)

    def _parse_positive_flag(self, name: str, parse_value: ValueParser = parse_flag) -> FloatArray:
        flags = self._parse_column(name, parse_value)
        self.unreadable_masks[name] = pc.is_valid(self._rows[name]).to_numpy() & np.isnan(flags)
        return np.where(self.unreadable_masks[name], 0, flags)

    def _parse_negated_flag(self, name: str) -> FloatArray:
        """Return 1 for a false value, 0 for any other value such as a date, and NaN for null."""
        return np.asarray(is_explicit_false(self._rows[name]).cast(pa.float64()).to_numpy())
