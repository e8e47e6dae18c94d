"""Score a whole shop: fit once, build each shard's tables, and add the shop-wide tables."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from time import perf_counter
from typing import Self

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.memory import release_memory
from recsys.core.settings.lists import ListSettings
from recsys.core.workspace.arm_pins import ArmPins
from recsys.data.history import CustomerHistory, History
from recsys.recommenders.base import Recommender
from recsys.scoring.block_scorer import RotationHistory, score_customers
from recsys.scoring.context import ScoringContext
from recsys.scoring.experiment_arms import FittedArm, fit_arms, iter_arm_customers
from recsys.scoring.explanations import build_explanation_metadata, build_explanation_table
from recsys.scoring.rotation import RotationPathGetter, read_rotation_history
from recsys.scoring.rules.status_codes import EligibilityStatus
from recsys.scoring.tables import customer_tables, list_tables, lookup_tables
from recsys.scoring.tables.offers import OfferPredictor
from recsys.scoring.tables.products import build_product_table
from recsys.scoring.tables.recommendation_set import (
    RecommendationSet,
    ShardTables,
    get_explanation_table_name,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class BatchScorer:
    """The state needed to score a shard. It scales with the catalogue, and is sent to workers."""

    champion_context: ScoringContext
    model_version: int
    arms: list[FittedArm]
    offer_predictor: OfferPredictor | None
    temporary_store: TemporaryStore  # for the shards' tables
    get_rotation_path: RotationPathGetter | None  # locates the rotating lists of earlier days
    effective_date: date
    arm_pins: ArmPins

    @classmethod
    def fit(
        cls,
        recommender: Recommender,
        version: int,
        history: History,
        versions: Mapping[int, Recommender],
        get_rotation_path: RotationPathGetter | None,
    ) -> Self:
        """Fit the champion `recommender` and each experiment arm on `history`.

        `versions` maps the model versions that the arms name to their recommenders.
        """
        start_time = perf_counter()
        champion = ScoringContext.fit(recommender, history)
        arms = fit_arms(champion, version, history, versions)
        offer_predictor = OfferPredictor.fit(history)
        logger.debug("Fitted %d arm(s) in %.2f s", len(arms), perf_counter() - start_time)
        temporary_store = history.create_temporary_store()
        return cls(
            champion,
            version,
            arms,
            offer_predictor,
            temporary_store,
            get_rotation_path,
            history.effective_date,
            history.arm_pins,
        )

    @property
    def list_definitions(self) -> dict[str, ListSettings]:
        """The definition of each named list, with `k` resolved."""
        named_lists = self.champion_context.named_lists.items()
        return {
            name: named_list.definition.model_copy(update={"k": named_list.k})
            for name, named_list in named_lists
        }

    def score(self, shard_index: int, shard: CustomerHistory) -> ShardTables:
        """Score `shard`, and write its per-customer tables to the temporary store."""
        start_time = perf_counter()
        settings = self.champion_context.settings
        shard_tables = ShardTables(self.temporary_store, shard_index)
        lists = self.champion_context.named_lists
        rotation_history: RotationHistory = {}
        if self.get_rotation_path:
            rotation_history = read_rotation_history(
                shard, lists, self.get_rotation_path, self.effective_date
            )
        table_sets = [lookup_tables.build_customer_tables(self.champion_context, shard)]
        for arm, customer_indices in iter_arm_customers(self.arms, shard, settings, self.arm_pins):
            scored = None
            if arm.context:
                scored = score_customers(arm.context, shard, customer_indices, rotation_history)
                shard_tables.write_table(
                    get_explanation_table_name(arm.name),
                    build_explanation_table(arm, scored, shard, customer_indices),
                )
            arm_customers = customer_tables.ArmCustomers(arm, shard, customer_indices, scored)
            table_sets.append(arm_customers.build_tables(self.offer_predictor))
            shard_tables.customer_counts_by_arm[arm.name] = len(customer_indices)
        for name, rows in customer_tables.concatenate_tables(table_sets, shard.customers).items():
            shard_tables.write_table(name, self._add_version_columns(rows))
        release_memory(len(shard.log))
        seconds = perf_counter() - start_time
        logger.debug(
            "Scored %d customers of shard %d in %.2f s", shard.shape[0], shard_index, seconds
        )
        return shard_tables

    def assemble(
        self, history: History, shard_tables: Iterable[ShardTables], is_latest: bool = False
    ) -> RecommendationSet:
        """Add the shop-wide tables to `shard_tables`, which must cover all shards, in order.

        `is_latest` is True if `history` has all stored data, and was not cut at a chosen date.
        """
        champion = self.champion_context
        shard_tables = list(shard_tables)
        tables = _build_unpersonalized_tables(champion)
        tables |= _build_product_page_tables(champion, history)
        tables |= lookup_tables.build_shop_tables(champion, history)
        tables |= customer_tables.merge_audiences(
            shard_tables, self.arms, history.settings.outputs.audience_size
        )
        metadata = {
            arm.name: build_explanation_metadata(arm, history) for arm in self.arms if arm.context
        }
        history.clear_event_cache()
        versioned_tables = {name: self._add_version_columns(rows) for name, rows in tables.items()}
        return RecommendationSet(
            history.as_of,
            self.model_version,
            versioned_tables,
            self.list_definitions,
            self.temporary_store,
            # A worker's copy of the TemporaryStore does not keep its directory alive.
            shard_tables=[
                replace(shard, temporary_store=self.temporary_store) for shard in shard_tables
            ],
            explanation_metadata=metadata,
            is_latest=is_latest,
        )

    def _add_version_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        as_of = self.champion_context.codebook.empty_history.as_of
        day = list_tables.create_constant_column(str(as_of), len(rows))
        model_version = rows.get("model_version", np.int32(self.model_version))
        return rows.assign(as_of=day, model_version=model_version)


def score_all_customers(
    recommender: Recommender,
    version: int,
    history: History,
    get_rotation_path: RotationPathGetter | None = None,
) -> RecommendationSet:
    """Fit a `BatchScorer` and score every shard of `history` in this process."""
    scorer = BatchScorer.fit(recommender, version, history, {}, get_rotation_path)
    shard_tables = (scorer.score(index, shard) for index, shard in enumerate(history.iter_shards()))
    return scorer.assemble(history, shard_tables)


def _build_unpersonalized_tables(context: ScoringContext) -> dict[str, pd.DataFrame]:
    main_fallback = list_tables.build_fallback_table(context)
    tables = {"fallback": list_tables.add_trace_columns(main_fallback, c.MAIN_LIST)}
    fallbacks = []
    for name, named_list in context.named_lists.items():
        if not named_list.definition.is_personal:
            rows = list_tables.build_unpersonalized_table(context, named_list)
            tables[name] = list_tables.add_trace_columns(rows, name)
        elif named_list.definition.is_padded and name != c.MAIN_LIST:
            rows = list_tables.build_unpersonalized_table(context, named_list)
            fallbacks.append(list_tables.add_trace_columns(rows, name))
    if fallbacks := [table for table in fallbacks if len(table)]:
        tables["list_fallbacks"] = pd.concat(fallbacks, ignore_index=True)
    return tables


def _build_product_page_tables(
    context: ScoringContext, history: History
) -> dict[str, pd.DataFrame]:
    # A product that is out of stock still has a page, and needs alternatives most of all.
    is_active = context.shop_rules.product_statuses != EligibilityStatus.INACTIVE
    has_page = history.for_sale & is_active
    page_products = np.flatnonzero(has_page).astype(np.int32)
    related = context.related_products
    product_ids = history.products[page_products]
    kinds = {
        "similar_products": (related.similar, "similar_to"),
        "bought_together": (related.bought_together, "bought_with"),
    }
    tables = {}
    for name, (similarity, reason) in kinds.items():
        rows = list_tables.build_product_page_table(
            context, similarity, reason, page_products, product_ids
        )
        tables[name] = list_tables.add_trace_columns(rows, name)
    return tables | {"products": build_product_table(history, context.shop_rules.is_eligible)}
