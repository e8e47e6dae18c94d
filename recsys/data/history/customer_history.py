"""The events and attributes of a subset of customers, without shop-wide statistics."""

from dataclasses import dataclass, fields
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.cache import cached
from recsys.core.serializable import Serializable
from recsys.data.history.attributes import EntityAttributes
from recsys.data.history.consent import ConsentStatus, resolve_consent
from recsys.data.history.events import EventArrays
from recsys.data.history.returns import apply_returns
from recsys.data.history.variants import VariantGroups

EPOCH = date(1970, 1, 1)


@dataclass(frozen=True, eq=False, repr=False)
class CustomerHistory(Serializable):
    """The events and attributes of a set of customers before a cutoff, with the catalogue.

    A `Scorer` is given one for each block of customers. Customers and products are identified by
    their indices in `customers` and `products`, and all arrays and matrices are in that order.

    Attributes
    ----------
    customers, products : pandas.Index
        The shop's ids, as text.

    Examples
    --------
    >>> block = history.of([0, 1])
    >>> block.bought.shape == (2, len(history.products))
    True
    """

    log: EventArrays  # as logged; `events` is net of returns
    impressions: EventArrays | None  # deduplicated by day; None without impressions or clicks
    customers: pd.Index
    products: pd.Index
    product_names: pd.Series
    catalogue: EntityAttributes
    inventory: EntityAttributes  # the stock file
    variant_groups: VariantGroups
    customer_attributes: EntityAttributes  # the customers file, which may describe others too
    attribute_rows: IntArray  # each customer's row in `customer_attributes`
    logged_consent: IntArray  # each customer's ConsentStatus, from the logs and settings only

    @property
    def as_of(self) -> date:
        """The day at whose start the history ends."""
        return EPOCH + timedelta(self.log.as_of_day)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of customers and of products."""
        return self.log.shape

    def of(self, customers: Any) -> CustomerHistory:
        """Select a subset of the customers.

        Parameters
        ----------
        customers : array of int
            Their indices in `customers`.
        """
        customers = np.asarray(customers, np.int32)
        impressions = self.impressions
        shared_fields = {field.name: getattr(self, field.name) for field in fields(CustomerHistory)}
        customer_fields = {
            "log": self.log.select_customers(customers),
            "impressions": None if impressions is None else impressions.select_customers(customers),
            "customers": self.customers[customers],
            "attribute_rows": self.attribute_rows[customers],
            "logged_consent": self.logged_consent[customers],
        }
        return CustomerHistory(**shared_fields | customer_fields)

    def to_frame(self) -> pd.DataFrame:
        """Return the events as a table with the native columns, in the shop's local time."""
        log = self.log
        return pd.DataFrame(
            {
                c.TIMESTAMP: (log.time * 86_400_000).round().astype("datetime64[ms]"),
                c.CUSTOMER_ID: self.customers.array.take(log.customer, allow_fill=True),
                c.PRODUCT_ID: self.products.array.take(log.product, allow_fill=True),
                c.EVENT: pd.Categorical.from_codes(log.kind, c.KIND_NAMES),
                c.QUANTITY: log.quantity,
                c.PRICE: log.price,
                c.RATING: log.rating,
                c.DISCOUNT: log.discount,
            }
        )

    @property
    def product_table(self) -> pd.DataFrame:
        """The products' names and attributes, by id. Values that may leak the future are null."""
        return self.catalogue.visible_frame.assign(name=self.product_names).set_axis(self.products)

    @property
    def customer_table(self) -> pd.DataFrame:
        """The customers' attributes, by id. Values that may leak the future are null."""
        return self.customer_attributes.visible_frame.take(self.attribute_rows).set_axis(
            self.customers
        )

    def select_events_between(self, start: date, end: date) -> EventArrays:
        # Only the returns before `end` are subtracted.
        events = self.log.select_rows(self.log.time >= (start - EPOCH).days)
        return apply_returns(events.select_before((end - EPOCH).days))

    @property
    def consents(self) -> BoolArray:
        """A mask of the customers who consent to marketing. False where consent is unknown."""
        return np.asarray(self.consent_statuses == ConsentStatus.GRANTED)

    @property
    def consent_statuses(self) -> IntArray:
        return resolve_consent(
            self.customer_attributes.frame, self.attribute_rows, self.logged_consent
        )

    @property
    @cached
    def events(self) -> EventArrays:
        return apply_returns(self.log)

    @property
    @cached
    def purchases(self) -> EventArrays:
        # Guests' purchases are only in `events.purchases`.
        return self.events.purchases.interactions

    @property
    @cached
    def bought(self) -> Any:
        """A sparse matrix of customers by products: 1 if bought and not returned, or rated."""
        events = self.events.interactions
        is_bought = (events.kind == c.EventKind.PURCHASE) | (events.kind == c.EventKind.RATING)
        return events.select_rows(is_bought).pairs.to_matrix()

    @property
    @cached
    def owned(self) -> Any:
        """A sparse matrix of customers by products: 1 if any variant was ever bought.

        Rated and returned products count too, as they are not new to the customer.
        """
        log = self.log
        owned_events = log.select_rows(
            (log.kind >= c.EventKind.PURCHASE) & (log.customer >= 0) & (log.product >= 0)
        )
        return self.variant_groups.expand_to_groups(owned_events.pairs.to_matrix())

    @property
    @cached
    def ratings(self) -> Any:
        """A sparse matrix of customers by products: the latest rating."""
        events = self.events.interactions
        rated = events.select_rows(~np.isnan(events.rating))
        return rated.pairs.to_matrix(rated.rating[rated.pair_last_indices])

    def strength(self, half_life: float) -> Any:
        """Sum each customer's interest in each product, as a sparse matrix.

        The weights are 1 for a purchase, 0.6 for a cart, 0.5 for a wishlist and 0.2 for a view.

        Parameters
        ----------
        half_life : float
            The age in days at which an event's weight is halved.
        """
        return self.events.interactions.compute_strength(half_life)
