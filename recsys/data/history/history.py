"""History: everything that was known at the start of one day."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached, clear_cache
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.memory import MAX_SHARD_CUSTOMERS, release_memory
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.data.history import availability
from recsys.data.history.aggregates import LazyShopTotals, ShopTotals, find_last_day
from recsys.data.history.attributes import CategoricalField
from recsys.data.history.baskets import BasketLines
from recsys.data.history.consent import ConsentStatus
from recsys.data.history.customer_history import EPOCH, CustomerHistory
from recsys.data.history.loader.dataframes import read_frames
from recsys.data.history.loader.history_data import HistoryData
from recsys.data.history.loader.join_checks import check_joins
from recsys.data.history.sampling import filter_events, select_sample
from recsys.kernels.threads import split_rows

DEMAND_HALF_LIFE_DAYS = 14  # for the `attention` that measures current demand
_MIN_REPEAT_RATE = 0.05  # below this, the "auto" policy excludes repurchases
_WEIGHT_CAP_QUANTILE = 0.9  # of purchase counts; caps a customer's weight in the repeat rate


@dataclass(frozen=True, eq=False, repr=False)
class History(HistoryData):
    """A shop's data as of the start of one day: the only input that a method learns from.

    Create one with `from_frames` or `Workspace.history`. It extends `CustomerHistory` with
    shop-wide statistics. An earlier History keeps the indices of a later one, so some of its
    customers and products have no events yet. In a large shop, the History that a method is
    fitted on holds a sample of the customers; see `training.max_events`.

    Attributes
    ----------
    settings : Settings
        The keys of `recsys.toml`, which models take their rules and defaults from.

    Examples
    --------
    >>> history = recsys.History.from_frames(events, products, customers)
    >>> history.product_table.category.nunique()
    6
    """

    @classmethod
    def from_data(cls, data: HistoryData) -> Self:
        return cls(**{field.name: getattr(data, field.name) for field in fields(data)})

    @staticmethod
    def from_frames(
        events: pd.DataFrame,
        products: pd.DataFrame | None = None,
        customers: pd.DataFrame | None = None,
        as_of: date | str | None = None,
        stock: pd.DataFrame | None = None,
        **settings: Any,
    ) -> History:
        """Read a shop's tables, with the header recognition and validation that files get.

        Parameters
        ----------
        events : pandas.DataFrame
            A time, a customer and a product on each row.
        products, customers, stock : pandas.DataFrame, optional
            A row for each id. With `products`, only what it lists as for sale is offered.
        as_of : date or str, optional
            Only events before this day are used. By default, the day after the newest.
        **settings
            Any keys of `recsys.toml`, such as ``time_zone="Europe/Oslo"`` or ``rules={...}``.

        Raises
        ------
        RecsysError
            If a table cannot be parsed. A few invalid rows are dropped, with a warning.
        """
        frames = {"events": events, "products": products, "customers": customers, "stock": stock}
        resolved_settings = Settings().copy_with_changes(settings)
        history = History.from_data(read_frames(frames, as_of, resolved_settings))
        check_joins(history)
        return history

    def __repr__(self) -> str:
        counts = (
            format_count(len(self.log), "event"),
            format_count(self.shape[0], "customer"),
            format_count(self.shape[1], "product"),
        )
        return f"<History as of {self.as_of}: {', '.join(counts)}>"

    @property
    def first_day(self) -> date:
        """The day of the oldest event."""
        return EPOCH + timedelta(int(self.log.time.min(initial=self.log.as_of_day)))

    @property
    @cached
    def last_day(self) -> date:
        """The day of the newest event, ignoring outlier dates."""
        return EPOCH + timedelta(find_last_day(self.log))

    def before(self, day: date | str) -> Self:
        """Return the History as of the start of an earlier day.

        Parameters
        ----------
        day : date or str
        """
        day = date.fromordinal(pd.Timestamp(day).toordinal())
        if day > self.as_of:
            raise ValueError(f"day={day} must not be after the history's as_of={self.as_of}.")
        if day == self.as_of:
            return self
        as_of_day = (day - EPOCH).days
        impressions = (
            None if self.impressions is None else self.impressions.select_before(as_of_day)
        )
        return replace(
            self,
            log=self.log.select_before(as_of_day),
            impressions=impressions,
            effective_date=day,
            future_unpublished_mask=None,
            stored_shards=None,
            **self.attribute_tables.build_history_fields(day),
        )

    def draw_sample(self, events: int) -> Self:
        # Return the sample that the loader draws for `training.max_events = events`.
        log = self.log
        keys = self.sampling_keys
        if keys is None or len(log) <= events:
            return self
        selection = select_sample(self.customers, keys.get_event_counts(log), events)
        if selection.is_complete:
            return self
        customers = np.flatnonzero(selection.customer_mask)
        tables = replace(
            self.attribute_tables, customers=self.attribute_tables.customers.select_rows(customers)
        )
        impressions = self.impressions
        return replace(
            self,
            log=filter_events(log, selection, keys),
            impressions=None if impressions is None else impressions.select_customers(customers),
            logged_consent=self.logged_consent[customers],
            attribute_tables=tables,
            totals=ShopTotals.from_events(log),
            sampling_keys=None,
            stored_shards=None,
            **tables.build_history_fields(self.as_of),
        )

    def iter_shards(self) -> Iterator[CustomerHistory]:
        # With stored shards these are all the shop's customers, even if this is a sample.
        if self.stored_shards is not None:
            return iter(self.stored_shards)
        return map(self.of, split_rows(np.arange(self.shape[0]), MAX_SHARD_CUSTOMERS))

    def create_temporary_store(self) -> TemporaryStore:
        # Create it next to the shards, where Dask workers can access it.
        if self.stored_shards is None:
            return TemporaryStore()
        return self.stored_shards.scratch.create_child()

    @property
    def event_counts(self) -> IntArray:
        """The whole shop's event count for each event kind."""
        return self._shop_totals.event_counts

    @property
    def customer_count(self) -> int:
        """The whole shop's customer count."""
        return self._shop_totals.customer_count

    @property
    def latest_sales(self) -> pd.DataFrame:
        """The product, time and price of each product's last few sales."""
        return self._shop_totals.latest_sales

    @property
    def baskets(self) -> BasketLines:
        # Of the whole shop, even in a sample.
        return self._shop_totals.baskets

    @property
    def repurchase_totals(self) -> FloatArray:
        # Of the whole shop, even in a sample.
        return self._shop_totals.repurchase_totals

    @property
    def guest_event_share(self) -> float:
        # Of the whole shop, even in a sample.
        return float(self._shop_totals.guest_event_count / max(1, int(self.event_counts.sum())))

    @property
    def _shop_totals(self) -> ShopTotals | LazyShopTotals:
        """The loader's totals if they match `as_of`, else totals computed from `log`."""
        if self.totals and self.totals.as_of_day == self.log.as_of_day:
            return self.totals
        return LazyShopTotals(self)

    @property
    def is_consent_known(self) -> bool:
        # True if a file or the settings give the consent of any customer of the whole shop.
        statuses = (self.stored_shards or self).logged_consent
        return c.NO_MARKETING in self.customer_attributes.frame or bool(
            (statuses != ConsentStatus.UNKNOWN).any()
        )

    def with_settings(self, changes: dict[str, Any]) -> Self:
        return replace(self, settings=self.settings.copy_with_changes(changes)) if changes else self

    def clear_cache(self) -> None:
        """Free everything cached on this history, including the methods fitted on it."""
        self.clear_event_cache()
        clear_cache(self)

    def clear_event_cache(self) -> None:
        """Free the cached arrays that are as large as the events, and keep the fitted methods."""
        clear_cache(self, "events", "purchases", "bought", "owned", "ratings")
        clear_cache(self.log)
        release_memory(len(self.log))

    @property
    def category_field(self) -> CategoricalField | None:
        return self.catalogue.text_fields.get(c.CATEGORY)

    @property
    @cached
    def known(self) -> BoolArray:
        """A mask of the customers that have an event or attributes before `as_of`."""
        has_attributes = (
            self.customer_attributes.is_listed
            | self.customer_attributes.frame.notna().any(axis=1).to_numpy()
        )
        return np.asarray((self.log.sum_by_customer() > 0) | has_attributes)

    @property
    @cached
    def stock(self) -> FloatArray:
        """Each product's stock; NaN where it is not known."""
        return availability.compute_stock(self.catalogue, self.inventory, self.variant_groups)

    @property
    @cached
    def for_sale(self) -> BoolArray:
        """A mask of the products that are published, or without a catalogue, that are logged."""
        return availability.compute_for_sale_mask(
            self.catalogue, ~np.isnan(self.first_seen), self.settings.catalogue.partial
        )

    @property
    @cached
    def on_offer(self) -> BoolArray:
        """A mask of the products that are for sale and not known to be out of stock."""
        return self.variant_groups.exclude_childless_parents(self.for_sale & ~(self.stock <= 0))

    def popularity(self, half_life: float) -> FloatArray:
        """Count each product's recent buyers. A customer counts once, however much they order.

        Parameters
        ----------
        half_life : float
            The age in days at which a purchase's weight is halved.
        """
        return self._compute_popularity(half_life).copy()

    @cached
    def _compute_popularity(self, half_life: float) -> FloatArray:
        return self._shop_totals.compute_popularity(half_life)

    def attention(self, half_life: float) -> FloatArray:
        """Sum the time-decayed interest in each product, over all event kinds, including guests'.

        Parameters
        ----------
        half_life : float
            The age in days at which an event's weight is halved.
        """
        return self._compute_attention(half_life).copy()

    @cached
    def _compute_attention(self, half_life: float) -> FloatArray:
        events = self.events
        weights = events.compute_interest() * events.compute_decay(half_life)
        return events.sum_by_product(weights).astype(np.float32)

    @property
    @cached
    def last_seen(self) -> FloatArray:
        """The days since each product's latest event; NaN if it has none."""
        return self._compute_age_days(self._shop_totals.last_event_times)

    @property
    @cached
    def first_seen(self) -> FloatArray:
        """The days since each product's first event; NaN if it has none."""
        # Totals of a later day are valid too: `_compute_age_days` drops times after `as_of`.
        return self._compute_age_days((self.totals or self._shop_totals).first_event_times)

    @property
    @cached
    def typical_repeat_rate(self) -> float:
        """The share of purchases that are repurchases, with heavy buyers' weights capped."""
        purchases = self.purchases
        counts = purchases.sum_by_customer()
        distinct_counts = purchases.sum_by_customer(purchases.is_pair_start)
        is_buyer = counts > 0
        if not is_buyer.any():
            return 0.0
        counts = counts[is_buyer]
        distinct_counts = distinct_counts[is_buyer]
        weights = counts.clip(max=np.quantile(counts, _WEIGHT_CAP_QUANTILE, method="lower"))
        return float(np.average(1 - distinct_counts / counts, weights=weights))

    def allows_repeats(self, policy: str) -> bool:
        if policy != "auto":
            return policy == "allow"
        return self.typical_repeat_rate >= _MIN_REPEAT_RATE

    @property
    @cached
    def fingerprint(self) -> str:
        """A digest of the events and the attributes."""
        digest = hashlib.sha256()
        log = self.log
        for column in (log.customer, log.product, log.time, log.kind, log.quantity, log.price):
            digest.update(np.ascontiguousarray(column).data)
        digest.update(self._shop_totals.to_fingerprint_bytes())
        for ids, attributes in (
            (self.products, self.catalogue),
            (self.customers, self.customer_attributes),
        ):
            row_hashes = pd.util.hash_pandas_object(attributes.frame.assign(_id=ids))
            digest.update(row_hashes.to_numpy().data)
        return digest.hexdigest()[:16]

    def _compute_age_days(self, times: FloatArray) -> FloatArray:
        as_of_day = self.log.as_of_day
        return np.where(times < as_of_day, as_of_day - times, np.nan).astype(np.float32)
