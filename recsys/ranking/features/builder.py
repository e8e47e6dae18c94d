"""Compute the features of a block of customers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.core.arrays import FloatArray
from recsys.core.cache import cached
from recsys.core.serializable import Serializable
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs
from recsys.ranking.candidates import Candidates, SourceProposal
from recsys.ranking.features.columns import BlockFeatures, FeatureColumns, FeatureSpec
from recsys.ranking.features.custom import CustomFeature
from recsys.ranking.features.customer import (
    compute_customer_features,
    compute_log_relative_popularity,
)
from recsys.ranking.features.pair import compute_pair_features, compute_weekly_sales_shares
from recsys.ranking.features.product import compute_product_features
from recsys.recommenders.scores import GlobalScores


@dataclass(frozen=True)
class FeatureBuilder(Serializable):
    """The shop-wide statistics that features need, besides a customer's own events."""

    product_features: FeatureColumns
    log_relative_popularity: FloatArray
    weekly_sales_shares: FloatArray
    custom_features: tuple[CustomFeature, ...]

    @classmethod
    def fit(cls, history: History, custom: tuple[CustomFeature, ...]) -> FeatureBuilder:
        """Compute the built-in and `custom` product features, which all blocks share."""
        built_in = _fit_builtin_features(history)
        custom_columns = _compute_custom_features(custom, "product", history.products, history)
        return replace(
            built_in,
            product_features=built_in.product_features | custom_columns,
            custom_features=custom,
        )

    def build_customer_features(self, customers: CustomerHistory) -> FeatureColumns:
        columns = compute_customer_features(customers, self.log_relative_popularity)
        columns = columns.prefix_names("customer")
        custom_columns = _compute_custom_features(
            self.custom_features, "customer", customers.customers, customers
        )
        return columns | custom_columns

    def build(self, candidates: Candidates, pairs: Pairs) -> BlockFeatures:
        """Compute all features of `pairs`, whose rows are the customers of `candidates`."""
        customers = candidates.customers
        product_columns = self.product_features
        customer_columns = self.build_customer_features(customers)
        pair_columns = compute_pair_features(
            customers, pairs, customer_columns, product_columns, self.weekly_sales_shares
        )
        trend = product_columns["product.trend_7d"][pairs.products]
        popularity = product_columns["product.buyers_28d"][pairs.products]
        for proposal in candidates.proposals:
            pair_columns |= _compute_source_features(proposal, pairs, trend, popularity)
        pair_index = pd.RangeIndex(len(pairs))
        pair_columns |= _compute_custom_features(
            self.custom_features, "pair", pair_index, customers, pairs.row_indices, pairs.products
        )
        return BlockFeatures(pairs, customer_columns, product_columns, pair_columns)


@cached
def _fit_builtin_features(history: History) -> FeatureBuilder:
    products = compute_product_features(history).prefix_names("product")
    return FeatureBuilder(
        products, compute_log_relative_popularity(history), compute_weekly_sales_shares(history), ()
    )


def _compute_custom_features(
    features: tuple[CustomFeature, ...], per: str, ids: pd.Index, *arguments: Any
) -> FeatureColumns:
    columns = FeatureColumns()
    for feature in features:
        if feature.per == per:
            columns |= feature.compute_column(ids, *arguments)
    return columns.prefix_names(f"{per}.custom")


def _compute_source_features(
    proposal: SourceProposal, pairs: Pairs, trend: FloatArray, popularity: FloatArray
) -> FeatureColumns:
    method = proposal.recommender
    scores = proposal.scores
    increasing_spec = FeatureSpec(method.group, 1, candidate_source=method.name)
    unconstrained_spec = replace(increasing_spec, direction=0)
    decreasing_spec = replace(increasing_spec, direction=-1)
    columns = increasing_spec.create_columns(scores.compute_features(pairs))
    if columns.values and proposal.top:
        columns |= decreasing_spec.create_columns({"rank": proposal.find_slots(pairs)})
    if columns.values and proposal.top and not isinstance(scores, GlobalScores):
        relative = scores.compute_relative_scores(
            columns["score"], proposal.top.scores[:, 0].repeat(pairs.row_lengths)
        )
        columns |= increasing_spec.create_columns({"relative": relative})
        if not method.own_products_only:
            columns |= increasing_spec.create_columns({"x_trend": relative * trend})
            columns |= unconstrained_spec.create_columns(
                {"lift": relative / (popularity + np.float32(1e-5))}
            )
    return columns.prefix_names(f"source.{method.name}")
