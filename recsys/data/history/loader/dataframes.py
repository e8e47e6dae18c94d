"""Build a History from DataFrames, and encode the events of customers unseen in training."""

import warnings
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.errors import InputError
from recsys.core.serializable import Serializable
from recsys.core.settings.schema import Currency, Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.history.customer_history import CustomerHistory
from recsys.data.history.loader.attribute_snapshots import load_customer_attributes
from recsys.data.history.loader.currencies import infer_currency_conversion
from recsys.data.history.loader.customer_links import read_identity
from recsys.data.history.loader.encoding import EventEncoder
from recsys.data.history.loader.event_resolution import resolve_events
from recsys.data.history.loader.history_data import HistoryData
from recsys.data.history.loader.id_resolution import IdResolver
from recsys.data.history.loader.load import read_history_data
from recsys.data.history.loader.resolved_ids import resolve_ids
from recsys.data.history.loader.shard_plan import ShardPlan
from recsys.data.history.loader.shard_writer import build_sample, partition_log
from recsys.data.history.loader.source import HistorySource, open_history_source, parse_run_dates
from recsys.data.history.sampling import SampleSelection
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.store_loader import open_store
from recsys.data.store.ingest_warning import OUTLIER_DATES_CODE

_TYPE_INFERENCE_ROW_COUNT = 1000
_NUMERIC_INFERRED_TYPES = ("integer", "floating", "mixed-integer-float")


def read_frames(
    frames: dict[Any, Any], as_of: date | str | None, settings: Settings
) -> HistoryData:
    """Ingest `frames`, keyed by table, into a temporary store and read them back."""
    dates = parse_run_dates(as_of, settings)
    with _open_temporary_workspace(frames, settings, dates.data_cutoff) as workspace:
        source, cutoff = open_history_source(workspace, settings, dates)
        data = read_history_data(source, settings, cutoff, effective_date=dates.effective_date)
    return replace(data, integer_id_columns=find_integer_id_columns(frames["events"], settings))


def find_integer_id_columns(events: pd.DataFrame, settings: Settings) -> tuple[str, ...]:
    """Return the numeric id columns of `events`, so that lists can return their ids as numbers."""
    if not isinstance(events, pd.DataFrame):
        events = events.to_pandas()
    sample = events.head(_TYPE_INFERENCE_ROW_COUNT)
    sample = sample.reset_index(allow_duplicates=True) if any(sample.index.names) else sample
    headers = HeaderMatcher("events", settings.input).match([str(name) for name in sample])
    numeric_headers = {
        str(name)
        for name, column in sample.items()
        if pd.api.types.infer_dtype(column.dropna().tolist()) in _NUMERIC_INFERRED_TYPES
    }
    return tuple(
        key for key in (c.CUSTOMER_ID, c.PRODUCT_ID) if headers.get(key) in numeric_headers
    )


@dataclass(frozen=True)
class HistoryEncoder(Serializable):
    """The encoding of a shop's ids, prices and attributes, to apply to new events."""

    empty_history: CustomerHistory  # the catalogue, with no customer
    product_resolver: IdResolver
    currency: Currency
    likes_are_purchases: bool
    integer_id_columns: tuple[str, ...]

    @classmethod
    def from_history(cls, history: HistoryData) -> Self:
        currencies = history.currencies
        return cls(
            replace(
                history.of([]),
                customer_attributes=history.customer_attributes.to_anonymized_template(),
            ),
            history.attribute_tables.products.id_resolver,
            Currency(main=currencies.main_currency, rates=currencies.rates),
            history.likes_are_purchases,
            history.integer_id_columns,
        )

    def encode_frames(
        self, events: pd.DataFrame, customers: pd.DataFrame | None, settings: Settings
    ) -> CustomerHistory:
        """Encode `events` and `customers`. Events of unknown products are dropped."""
        frames = {"events": events, "customers": customers}
        # Long gaps between dates are normal in the events of a few customers.
        with _open_temporary_workspace(frames, settings, None, [OUTLIER_DATES_CODE]) as workspace:
            as_of = max(self.empty_history.as_of, settings.get_local_date() + timedelta(1))
            source = HistorySource.from_store(open_store(workspace, settings), as_of)
            return self.encode_source(source, settings, as_of)

    def encode_source(
        self, source: HistorySource, settings: Settings, as_of: date
    ) -> CustomerHistory:
        """Run the loader's stages on `source`, using the catalogue of `empty_history`."""
        template = self.empty_history
        snapshots = source.snapshots["customers"]
        with source.connect() as connection:
            stored_events, ids = resolve_ids(
                connection, source, settings, as_of, self.product_resolver
            )
            relations = resolve_events(connection, stored_events)
            customers, counts = ids.count_events(relations, bool(snapshots))
            if customers.empty:
                message = "The events have no customer id or visitor id to make lists for."
                raise InputError(message, code="no_customers")
            _, consent = read_identity(
                connection, source, stored_events, ids, customers, settings, as_of
            )
            currencies = infer_currency_conversion(stored_events, self.currency)
            encoder = EventEncoder(
                customers,
                template.products,
                parent_ids=template.catalogue.frame.get(c.PARENT_ID),
                price_sql=currencies.build_price_sql(None),
                time_zone=settings.time_zone.key,
                as_of=as_of,
                impressions_as_of=template.as_of,
            )
            plan = ShardPlan.from_counts(counts, SampleSelection.select_all(len(customers)))
            partitioned = partition_log(relations, encoder, plan)
        sample = build_sample(replace(partitioned, likes_are_purchases=self.likes_are_purchases))
        versioned_attributes = load_customer_attributes(
            snapshots, customers, ids.customer_resolver, ids.customers_file
        )
        attributes = versioned_attributes.get_as_of(as_of)
        return replace(
            template,
            log=sample.log,
            impressions=sample.impressions,
            customers=customers,
            customer_attributes=attributes.encode_like(template.customer_attributes),
            attribute_rows=np.arange(len(customers), dtype=np.int32),
            logged_consent=consent,
        )


def _open_temporary_workspace(
    frames: dict[Any, Any],
    settings: Settings,
    as_of: date | None,
    ignored_warning_codes: Collection[str] = (),
) -> AbstractContextManager[Workspace]:
    # Great Expectations is slow to import, and would redirect all later warnings to logging.
    with warnings.catch_warnings():
        from recsys.data.ingest.dataframes import ingest_frames

    provided = {
        table: frame for table, frame in frames.items() if table == "events" or frame is not None
    }
    return ingest_frames(provided, settings, as_of, ignored_warning_codes)
