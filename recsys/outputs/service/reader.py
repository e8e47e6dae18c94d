"""Read the workspace's published lists, with each response from a single publication.

This is the service's hot path, so it runs raw SQL on one persistent connection.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from recsys.core import columns as c
from recsys.core.cache import cached
from recsys.core.errors import RecsysError
from recsys.core.identifiers import build_key_lookups, canonicalize_id, resolve_letter_case
from recsys.outputs.service.schemas import ListInfo

type ResponseItem = dict[str, Any]

_ITEM_COLUMNS = (c.PRODUCT_ID, c.SCORE, c.REASON, c.REASON_CODE)
_PRODUCT_DETAIL_COLUMNS = (c.NAME, c.URL, c.IMAGE, c.PRICE, c.CURRENCY)
_CUSTOMER_EXISTS_SQL = """SELECT 1 FROM recommendations WHERE customer_id = ?1
    UNION ALL SELECT 1 FROM no_list WHERE customer_id = ?1 LIMIT 1"""
_LISTS_SQL = "SELECT list_name, source, k, per, for_value FROM lists"
_PRODUCT_DETAILS_SQL = (
    f"SELECT {', '.join(_PRODUCT_DETAIL_COLUMNS)} FROM products WHERE product_id = ?"
)
_ALL_RESTRICTION_BITS = "-1"  # matches every restriction and store
_BUSY_TIMEOUT_SECONDS = 5  # in WAL mode, a reader waits only during crash recovery


class ResolvedCustomer(NamedTuple):
    """The customer of a request. `customer_id` is None for an unknown or shared key."""

    customer_id: str | None
    is_shared_key: bool = False


class ListsUnavailableError(RecsysError):
    """The published lists are missing or unreadable."""


class ListNotFoundError(RecsysError):
    """A request names a list that does not exist."""


class BadRequestError(RecsysError):
    """A request's parameters are invalid for its list."""


class PublicationReader:
    def __init__(self, file: Path) -> None:
        self._path = file
        self._inode_and_connection: tuple[int, sqlite3.Connection] | None = None
        self._snapshot: PublicationSnapshot | None = None

    @contextmanager
    def open_snapshot(self) -> Iterator[PublicationSnapshot]:
        """Yield a snapshot in a read transaction, so that all reads see one publication."""
        try:
            connection = self._get_connection()
            connection.execute("BEGIN")
            try:
                [data_version] = connection.execute("PRAGMA data_version").fetchone()
                if not self._snapshot or self._snapshot.data_version != data_version:
                    self._snapshot = PublicationSnapshot(connection, data_version)
                yield self._snapshot
            finally:
                connection.rollback()
        except OSError, sqlite3.DatabaseError:
            self._close()
            raise ListsUnavailableError(
                "There are no lists to read. `recsys score` makes them.",
                code="lists_unreadable",
                path=self._path,
            ) from None

    def _get_connection(self) -> sqlite3.Connection:
        """Return the connection, reopening it if the file was replaced, as from a backup."""
        inode = self._path.stat().st_ino
        if not self._inode_and_connection or self._inode_and_connection[0] != inode:
            self._close()
            uri = f"{self._path.resolve().as_uri()}?mode=ro"
            connection = sqlite3.connect(
                uri, timeout=_BUSY_TIMEOUT_SECONDS, uri=True, isolation_level=None
            )
            self._inode_and_connection = inode, connection
        return self._inode_and_connection[1]

    def _close(self) -> None:
        if self._inode_and_connection:
            self._inode_and_connection[1].close()
        self._inode_and_connection = self._snapshot = None


class PublicationSnapshot:
    """The lists of one publication."""

    def __init__(self, connection: sqlite3.Connection, data_version: int) -> None:
        self._execute = connection.execute
        self.data_version = data_version
        self.lists: dict[str, ListInfo] = {}
        self._product_details_cache: dict[str, ResponseItem] = {}
        for name, source, k, per, value in self._execute(_LISTS_SQL):
            list_info = ListInfo(name=name, source=source, k=k, per=per, values=[])
            self.lists.setdefault(name, list_info).values += [value] if value else []
        if not self.lists:
            raise ListsUnavailableError(
                "No lists have been published yet.", code="no_published_lists"
            )
        [provenance] = self._execute("SELECT DISTINCT as_of, model_version FROM lists")
        self.version_fields = dict(zip(c.PROVENANCE_COLUMNS, provenance, strict=True))
        [(self._has_experiment,)] = self._execute("SELECT EXISTS (SELECT 1 FROM assignments)")
        [(self._has_restrictions,)] = self._execute(
            "SELECT EXISTS (SELECT 1 FROM restricted_products)"
        )
        self._table_names = {name for (name,) in self._execute("SELECT name FROM sqlite_master")}

    def resolve_customer(self, key: str) -> ResolvedCustomer:
        """Resolve `key` to a customer, using the lookup tables that IdentityResolver published."""
        for customer_id in dict.fromkeys([key, canonicalize_id(key)]) if key else ():
            if self._fetch_scalar(_CUSTOMER_EXISTS_SQL, customer_id):
                return ResolvedCustomer(customer_id)
        customer_ids: set[str] = set()
        for table, (column, value) in build_key_lookups(key).items() if key else ():
            if table in self._table_names:
                query = f"SELECT customer_id FROM {table} WHERE {column} = ? LIMIT 2"
                customer_ids.update(matching_id for (matching_id,) in self._execute(query, [value]))
        if len(customer_ids) == 1:
            return ResolvedCustomer(customer_ids.pop())
        return ResolvedCustomer(None, bool(customer_ids))

    def read_named_list(
        self, name: str, customer: ResolvedCustomer, value: str | None
    ) -> tuple[list[ResponseItem], bool]:
        """Return the items of the list `name`, and whether they come from its fallback."""
        list_info = self.lists.get(name)
        if not list_info:
            raise ListNotFoundError(
                f"There is no such list. There are: {', '.join(self.lists)}.", code="unknown_list"
            )
        if bool(list_info.per) != (value is not None):
            raise BadRequestError(
                f"This list {'needs a' if list_info.per else 'takes no'} `value` parameter.",
                code="list_value_required" if list_info.per else "list_value_unexpected",
                list_name=name,
            )
        value = resolve_letter_case(value, list_info.values)
        filters: dict[str, str | None] = {c.FOR_VALUE: value} if value else {}
        if list_info.source in c.NON_PERSONAL_SOURCES:
            items = self._fetch_items(name, {c.FOR_VALUE: value})
            return self._filter_eligible(items, customer), False
        extra_columns = (
            (c.IS_REPEAT, c.ANCHOR_PRODUCT_ID) if list_info.source == "viewed" else (c.IS_REPEAT,)
        )
        if customer.is_shared_key:
            return [], False
        if customer.customer_id is not None:
            filters = {c.CUSTOMER_ID: customer.customer_id, **filters}
            return self._fetch_items(name, filters, extra_columns), False
        if name == c.MAIN_LIST:
            return self._fetch_items("fallback", {}), True
        return self._fetch_items("list_fallbacks", {c.LIST_NAME: name, c.FOR_VALUE: value}), True

    def read_related_products(
        self, table: str, product_id: str, customer: ResolvedCustomer
    ) -> list[ResponseItem]:
        items = self._fetch_items(table, {c.WITH_PRODUCT_ID: self._resolve_product_id(product_id)})
        return self._filter_eligible(items, customer)

    def recommend_for_basket(
        self, product_keys: list[str], customer: ResolvedCustomer
    ) -> list[ResponseItem]:
        """Return products bought with `product_keys`, then similar ones, excluding the basket."""
        basket_ids = list(dict.fromkeys(map(self._resolve_product_id, product_keys)))
        excluded_ids = {*basket_ids, *map(self._parent_by_product.get, basket_ids)}
        items_by_id: dict[str, ResponseItem] = {}
        for table in ("bought_together", "similar_products"):
            rows = (
                row
                for basket_id in basket_ids
                for row in self._fetch_rows(table, {c.WITH_PRODUCT_ID: basket_id})
            )
            for item in _sum_scores_by_product(rows):
                if item[c.PRODUCT_ID] not in excluded_ids:
                    item[c.SCORE] *= table == "bought_together"  # similar products score 0
                    items_by_id.setdefault(item[c.PRODUCT_ID], item)
        return self._filter_eligible(list(items_by_id.values()), customer)

    def read_arm_assignment(self, customer: ResolvedCustomer) -> tuple[str | None, int]:
        """Return the customer's arm and model version. The arm is None if they have none."""
        query = "SELECT arm, model_version FROM assignments WHERE customer_id = ?"
        row = self._has_experiment and self._execute(query, [customer.customer_id]).fetchone()
        return row or (None, self.version_fields["model_version"])

    def read_product_details(self, product_id: str) -> ResponseItem:
        """Return the `_PRODUCT_DETAIL_COLUMNS` of `product_id`, all None if it is unknown."""
        if product_id not in self._product_details_cache:
            row = self._execute(_PRODUCT_DETAILS_SQL, [product_id]).fetchone()
            row = row or [None] * len(_PRODUCT_DETAIL_COLUMNS)
            self._product_details_cache[product_id] = dict(
                zip(_PRODUCT_DETAIL_COLUMNS, row, strict=True)
            )
        return self._product_details_cache[product_id]

    def _resolve_product_id(self, key: str) -> str:
        """Resolve a product id, parent id or alias (such as a handle) to the id to look up."""
        if key not in self._parent_by_product:
            key = (
                self._fetch_scalar("SELECT product_id FROM product_aliases WHERE alias = ?", key)
                or key
            )
        return self._variant_by_parent.get(key, key)

    @property
    @cached
    def _parent_by_product(self) -> dict[str, str | None]:
        return dict(self._execute("SELECT product_id, parent_id FROM products"))

    @property
    @cached
    def _variant_by_parent(self) -> dict[str, str]:
        """A variant with similar products, for each parent that has none itself."""
        query = """SELECT parent_id, product_id FROM products p WHERE parent_id IS NOT NULL
            AND EXISTS (SELECT 1 FROM similar_products WHERE with_product_id = p.product_id)
            AND NOT EXISTS (SELECT 1 FROM similar_products WHERE with_product_id = p.parent_id)"""
        return dict(self._execute(query))

    def _filter_eligible(
        self, items: list[ResponseItem], customer: ResolvedCustomer
    ) -> list[ResponseItem]:
        """Filter non-personal `items` by the exclusions and restrictions of `customer`."""
        if customer.customer_id is not None and "excluded_products" in self._table_names:
            query = "SELECT product_ids FROM excluded_products WHERE customer_id = ?"
            excluded_ids = set(json.loads(self._fetch_scalar(query, customer.customer_id) or "[]"))
            items = [item for item in items if item[c.PRODUCT_ID] not in excluded_ids]
        query = "SELECT bits FROM restricted_customers WHERE customer_id = ?"
        customer_bits = self._has_restrictions and self._fetch_scalar(query, customer.customer_id)
        customer_bits = _ALL_RESTRICTION_BITS if customer.is_shared_key else customer_bits
        if not customer_bits:
            return items
        query = "SELECT bits FROM restricted_products WHERE product_id = ?"
        product_bits = (self._fetch_scalar(query, item[c.PRODUCT_ID]) or "0" for item in items)
        conflicts = (int(customer_bits, 16) & int(bits, 16) for bits in product_bits)
        return [item for item, conflict in zip(items, conflicts, strict=True) if not conflict]

    def _fetch_items(
        self, table: str, filters: dict[str, str | None], extra_columns: tuple[str, ...] = ()
    ) -> list[ResponseItem]:
        columns = (*_ITEM_COLUMNS, *extra_columns)
        return [
            dict(zip(columns, row, strict=True))
            for row in self._fetch_rows(table, filters, columns)
        ]

    def _fetch_rows(
        self, table: str, filters: dict[str, str | None], columns: tuple[str, ...] = _ITEM_COLUMNS
    ) -> list[Any]:
        query = _build_items_sql(table, columns, *filters)
        return self._execute(query, [*filters.values()]).fetchall()

    def _fetch_scalar(self, query: str, value: str | None) -> Any:
        row = self._execute(query, [value]).fetchone()
        return row[0] if row else None


@cache
def _build_items_sql(table: str, columns: tuple[str, ...], *filter_columns: str) -> str:
    """Build the query for a list's items. `table` is not escaped, so it must be trusted.

    It comes from the code or from the `lists` table, never from a request.
    """
    conditions = " AND ".join(f"{key} IS ?" for key in filter_columns) or "1"
    return f'SELECT {", ".join(columns)} FROM "{table}" WHERE {conditions} ORDER BY rank'


def _sum_scores_by_product(rows: Iterable[tuple[Any, ...]]) -> list[ResponseItem]:
    """Sum the scores in `rows` by product, keep each top row's reason, and sort descending."""
    items_by_id: dict[str, ResponseItem] = {}
    for product_id, score, reason, reason_code in sorted(rows, key=itemgetter(1), reverse=True):
        item = {
            c.PRODUCT_ID: product_id,
            c.SCORE: 0.0,
            c.REASON: reason,
            c.REASON_CODE: reason_code,
        }
        items_by_id.setdefault(product_id, item)[c.SCORE] += score
    return sorted(items_by_id.values(), key=itemgetter(c.SCORE), reverse=True)
