"""A fitted model, which returns lists as DataFrames."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core import serialization
from recsys.core.errors import RecsysError, SettingsError, translate_decode_errors
from recsys.data.history import CustomerHistory, History
from recsys.data.history.customer_history import EPOCH
from recsys.data.history.loader.dataframes import find_integer_id_columns
from recsys.kernels.threads import use_thread_count
from recsys.ranking.ranker import Ranker
from recsys.ranking.trained_ranker import TrainedRanker
from recsys.recommenders.base import Recommender
from recsys.scoring.block_scorer import score_customers
from recsys.scoring.context import ScoringContext
from recsys.scoring.external_ids import (
    merge_customer_tables,
    parse_requested_ids,
    restore_id_dtypes,
    restore_requested_ids,
)
from recsys.scoring.tables import list_tables
from recsys.scoring.tables.lookup_tables import get_lookup_identity

_PUBLISHED_ONLY_COLUMNS = {*c.PROVENANCE_COLUMNS, *c.TRACING_COLUMNS}
# Settings that are applied when a History is built, and so cannot be overridden later.
_HISTORY_SETTING_KEYS = {"time_zone", "input", "catalogue", "currency"}


class Model:
    """A fitted method with the shop's rules and reasons. `Recommender.fit` and `load` make one.

    A customer's list depends only on the model and on their own events and attributes.

    Attributes
    ----------
    method : str
        The name of the method that makes the lists.
    why : str
        For a `Ranker`: its result against the baselines, and the reason if one replaced it.
    as_of : datetime.date
        The day before which the model knows the shop's sales, catalogue and stock.

    Examples
    --------
    >>> model = recsys.ALS(factors=16).fit(history)
    >>> list(model.recommend(["C00001"], k=3))
    ['customer_id', 'rank', 'product_id', 'score', 'reason', 'reason_code', 'is_repeat']
    """

    def __init__(
        self, context: ScoringContext, why: str = "", history: History | None = None
    ) -> None:
        self._context = context
        self._history = history
        self.method = context.recommender.name
        self.why = why
        self.as_of: date = context.codebook.empty_history.as_of

    def __repr__(self) -> str:
        return f"<Model: {self.method} as of {self.as_of}>"

    def recommend(
        self, customers: Any = None, k: int | None = None, name: str = c.MAIN_LIST
    ) -> pd.DataFrame:
        """Make lists for customers of the History that the model was fitted on.

        Parameters
        ----------
        customers : id or iterable of ids, optional
            By default, all. Any [key](catalogue.md#who-a-customer-is) of a customer is accepted,
            and is returned as given. An unknown customer gets the fallback list.
        k : int, optional
            The length of a list, up to 500. By default its own, or the setting `top_k`.
        name : str, default "recommendations"
            A personal list, such as ``"discover"``. It does not rotate, as nothing is published.

        Returns
        -------
        pandas.DataFrame
            `customer_id`, `rank`, `product_id`, `score`, `reason`, `reason_code` and `is_repeat`,
            in the order of `customers`. A list is short only if the rules allow no more.
        """
        if self._history is None:
            raise RecsysError(
                "A saved model holds no customers. Give their events to recommend_for(events), "
                "or load it with recsys.load(path, history).",
                code="no_history",
            )
        context = self._build_list_context(name, k)
        history = self._history
        integer_columns = context.codebook.integer_id_columns
        if customers is None:
            return restore_id_dtypes(
                _build_personal_table(context, history, history.customers), integer_columns
            )
        requested = parse_requested_ids(customers)
        keys = requested.index
        customer_ids = get_lookup_identity(context, history).resolve(pd.Series(keys))
        customer_indices = history.customers.get_indexer(customer_ids)
        personal = _build_personal_table(
            context,
            history.of(customer_indices[customer_indices >= 0]),
            keys[customer_indices >= 0],
        )
        unknown_keys = keys[(customer_indices < 0) & customer_ids.notna()]
        fallbacks = _build_fallback_table(context, unknown_keys).reindex(columns=personal.columns)
        table = restore_id_dtypes(
            merge_customer_tables([personal, fallbacks], keys),
            set(integer_columns) - {c.CUSTOMER_ID},
        )
        return restore_requested_ids(table, c.CUSTOMER_ID, requested)

    def recommend_for(
        self,
        events: pd.DataFrame,
        k: int | None = None,
        customers: pd.DataFrame | None = None,
        name: str = c.MAIN_LIST,
    ) -> pd.DataFrame:
        """Make lists for any customers, from their events alone.

        Parameters
        ----------
        events : pandas.DataFrame
            As for `History.from_frames`. Events of products that the model does not know are left
            out. A list is as of the model's day, or the day after that customer's newest event.
        k : int, optional
            As for `recommend`.
        customers : pandas.DataFrame, optional
            Their attributes; anyone in it gets a list. Without it, restrictions allow only what
            is safe for anyone.
        name : str, default "recommendations"
            As for `recommend`.

        Returns
        -------
        pandas.DataFrame
            As from `recommend`.

        Examples
        --------
        >>> visit = pd.DataFrame({"time": ["2026-05-31"], "user": ["new"], "sku": ["P004"]})
        >>> len(recsys.ALS().fit(history).recommend_for(visit, k=5))
        5
        """
        context = self._build_list_context(name, k)
        history = context.codebook.encode_frames(events, customers, context.settings)
        for warning in context.list_restriction_warnings([history]):
            warnings.warn(warning, stacklevel=2)
        lists = [
            _build_personal_table(context, subset, subset.customers)
            for subset in _iter_customers_by_as_of(history, self.as_of)
        ]
        integer_columns = {*find_integer_id_columns(events, context.settings)} - {c.PRODUCT_ID}
        integer_columns |= {*context.codebook.integer_id_columns} - {c.CUSTOMER_ID}
        return restore_id_dtypes(merge_customer_tables(lists, history.customers), integer_columns)

    def similar(self, products: Any = None, k: int | None = None) -> pd.DataFrame:
        """List the products most similar to `products`, by their content and their buyers.

        Parameters
        ----------
        products : id or iterable of ids, optional
            By default, every product. A parent id resolves to its first variant.
        k : int, optional
            As for `recommend`.

        Returns
        -------
        pandas.DataFrame
            As from `recommend`, with `with_product_id` for `customer_id`, and no `is_repeat`.

        Raises
        ------
        KeyError
            If a product is not known.
        """
        context = self._build_list_context(c.MAIN_LIST, k)
        product_ids = context.codebook.empty_history.products
        variant_groups = context.codebook.empty_history.variant_groups
        requested = None if products is None else parse_requested_ids(products)
        requested_ids = product_ids if requested is None else requested.index
        resolved_ids = context.codebook.product_resolver.resolve(pd.Series(requested_ids))
        product_indices = product_ids.get_indexer(resolved_ids)
        first_variants = (
            pd.Series(np.arange(len(product_ids)))
            .groupby(variant_groups.group_ids[variant_groups.group_indices])
            .first()
        )
        product_indices = np.where(
            product_indices < 0,
            first_variants.reindex(requested_ids, fill_value=-1),
            product_indices,
        )
        if (product_indices < 0).any():
            raise KeyError(
                f"The model does not know the product {requested_ids[product_indices < 0][0]!r}."
            )
        table = list_tables.build_product_page_table(
            context, context.related_products.similar, "similar_to", product_indices, requested_ids
        )
        typed_table = restore_id_dtypes(table, context.codebook.integer_id_columns)
        if requested is None:
            return typed_table
        return restore_requested_ids(
            typed_table.assign(**{c.WITH_PRODUCT_ID: table[c.WITH_PRODUCT_ID]}),
            c.WITH_PRODUCT_ID,
            requested,
        )

    def save(self, path: str | Path) -> None:
        """Write the model to one file, with no pickle and none of its customers' ids.

        Parameters
        ----------
        path : str or pathlib.Path
        """
        serialization.save_object((self._context, self.why), Path(path))

    def _build_list_context(self, name: str, k: int | None) -> ScoringContext:
        """Return a copy of the context with only the list `name`, of length `k`."""
        lists = {
            key: named_list
            for key, named_list in self._context.named_lists.items()
            if named_list.definition.is_personal
        }
        if name not in lists:
            raise SettingsError(
                f"There is no personal list {name!r}. The lists are: {', '.join(lists)}.",
                code="unknown_list",
                name=name,
            )
        length = lists[name].k if k is None else k
        settings = self._context.settings.copy_with_changes(
            {"top_k": length, "outputs": {"audiences": []}}
        )
        return replace(
            self._context, settings=settings, named_lists={name: replace(lists[name], k=length)}
        )


def fit_model(recommender: Recommender, history: History, changes: dict[str, Any]) -> Model:
    """Implement `Recommender.fit`, with `changes` applied to the settings."""
    history = apply_setting_overrides(history, changes)
    selection_reason = ""
    if isinstance(recommender, Ranker):
        with use_thread_count(history.settings.threads):
            recommender, selection_reason = recommender.select_recommender(history)
    return build_model(recommender, selection_reason, history)


def build_model(
    recommender: Recommender, selection_reason: str, history: History, sample: History | None = None
) -> Model:
    """Fit a Model that serves all customers of `history`, on `sample` if it is given.

    By default, a ranker is fitted on a sample of the size that it was trained on.
    """
    if not recommender.is_applicable(history):
        raise RecsysError(
            f"The shop lacks {recommender.needs} that {recommender.name} needs.",
            code="method_not_applicable",
            method=recommender.name,
        )
    with use_thread_count(history.settings.threads):
        if not sample and isinstance(recommender, TrainedRanker):
            sample = history.draw_sample(recommender.sample_events)
        context = ScoringContext.fit(recommender, sample or history)
    if sample and sample is not history:
        sample_encoding = sample.customer_attributes.drop_rows()
        attributes = history.customer_attributes.encode_like(sample_encoding)
        history = replace(history, customer_attributes=attributes)
    for warning in context.list_warnings(history):
        warnings.warn(warning, stacklevel=4)
    return Model(context, selection_reason, history)


def apply_setting_overrides(history: History, changes: dict[str, Any]) -> History:
    """Return `history` with `changes` to its settings. Rules are merged with the existing ones."""
    if not isinstance(history, History):
        raise TypeError("Give a History, as from recsys.History.from_frames(events).")
    if history_keys := _HISTORY_SETTING_KEYS & set(changes):
        raise SettingsError(
            f"{min(history_keys)} is applied when the History is built, so pass it there.",
            code="history_setting",
            setting=min(history_keys),
        )
    changed = history.with_settings(changes)
    if "rules" not in changes:
        return changed
    rules = history.settings.rules.apply_overrides(changed.settings.rules)
    return replace(changed, settings=changed.settings.model_copy(update={"rules": rules}))


def load(path: str | Path, history: History | None = None) -> Model:
    """Read a model that `Model.save` wrote. Import the modules of its plug-ins first.

    Parameters
    ----------
    path : str or pathlib.Path
    history : History, optional
        The shop's current data, which `Model.recommend` needs. As in a nightly run, a ranker keeps
        its learned weights, and the methods, catalogue, stock and rules are refitted on this.

    Examples
    --------
    >>> recsys.BestSellers().fit(history).save(directory / "model.npz")
    >>> recsys.load(directory / "model.npz")
    <Model: best_sellers as of 2026-06-01>
    """
    model_path = Path(path)
    with translate_decode_errors(model_path, "Give a file that Model.save wrote."):
        content = serialization.load_object(model_path)
    if not isinstance(content, tuple):
        message = f"{model_path} holds an estimator. Read it with {type(content).__name__}.load."
        raise RecsysError(message, code="not_a_model", path=model_path)
    context, selection_reason = content
    if history is None:
        return Model(context, selection_reason)
    saved_settings = context.settings.model_dump(exclude_unset=True, exclude=_HISTORY_SETTING_KEYS)
    return build_model(
        context.recommender, selection_reason, apply_setting_overrides(history, saved_settings)
    )


def _build_personal_table(
    context: ScoringContext, customers: CustomerHistory, customer_ids: pd.Index
) -> pd.DataFrame:
    [named_list] = context.named_lists.values()
    if not customers.shape[0]:
        columns = [
            name
            for name in list_tables.get_list_columns(named_list.definition)
            if name not in _PUBLISHED_ONLY_COLUMNS
        ]
        return _build_fallback_table(context, customer_ids).reindex(columns=columns)
    with use_thread_count(context.settings.threads):
        scored = score_customers(context, customers, np.arange(customers.shape[0]))
    return list_tables.build_personal_table(context, named_list, scored, customer_ids)


def _build_fallback_table(context: ScoringContext, customer_ids: pd.Index) -> pd.DataFrame:
    [named_list] = context.named_lists.values()
    fallback = list_tables.build_unpersonalized_table(context, named_list)
    fallback = fallback.assign(**{c.IS_REPEAT: np.int8(0)})
    if not named_list.definition.is_padded:
        fallback = fallback[:0]
    return pd.DataFrame({c.CUSTOMER_ID: customer_ids}).merge(fallback, how="cross")


def _iter_customers_by_as_of(
    customers: CustomerHistory, earliest: date
) -> Iterator[CustomerHistory]:
    """Group customers by the day after their newest event, so their lists are independent."""
    log = customers.log
    as_of_days = np.full(customers.shape[0] + 1, (earliest - EPOCH).days)  # the last is for guests
    np.maximum.at(as_of_days, log.customer, log.time.astype(int) + 1)
    for day in np.unique(as_of_days[:-1]):
        subset = customers.of(np.flatnonzero(as_of_days[:-1] == day))
        yield replace(subset, log=replace(subset.log, as_of_day=int(day)))
