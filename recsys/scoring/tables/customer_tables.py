"""Build the per-customer tables of each experiment arm, and merge them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import IntArray
from recsys.data.history import CustomerHistory
from recsys.scoring.block_scorer import ScoredCustomers
from recsys.scoring.experiment_arms import FittedArm
from recsys.scoring.tables import list_tables
from recsys.scoring.tables.offers import OfferPredictor
from recsys.scoring.tables.recommendation_set import ShardTables

type TablesByName = dict[str, pd.DataFrame]

_AUDIENCES_TABLE = "audiences"


@dataclass(frozen=True)
class ArmCustomers:
    """The customers of one arm in one shard."""

    arm: FittedArm
    shard: CustomerHistory
    customer_indices: IntArray
    scored: ScoredCustomers | None  # if the arm gets lists

    def build_tables(self, offers: OfferPredictor | None) -> TablesByName:
        tables = self._build_list_tables() | self._build_assignment_tables()
        if self.arm.receives_marketing:
            tables |= self._build_marketing_tables(offers)
        version = np.int32(self.arm.model_version)
        return {name: rows.assign(model_version=version) for name, rows in tables.items()}

    def _build_list_tables(self) -> TablesByName:
        customer_ids = self.shard.customers[self.customer_indices]
        tables = {}
        has_list = np.zeros(len(customer_ids), bool)
        if (context := self.arm.context) and self.scored:
            has_list = self.scored.lists[c.MAIN_LIST, None].products[:, 0] >= 0
            for name, named_list in context.named_lists.items():
                if named_list.definition.is_personal:
                    rows = list_tables.build_personal_table(
                        context, named_list, self.scored, customer_ids
                    )
                    tables[name] = list_tables.add_trace_columns(rows, name, self.arm.name)
        if not has_list.all():
            tables["no_list"] = pd.DataFrame({c.CUSTOMER_ID: customer_ids[~has_list]})
        return tables

    def _build_assignment_tables(self) -> TablesByName:
        if not self.arm.experiment_name:
            return {}
        ids = self.shard.customers[self.customer_indices]
        names = {"experiment": self.arm.experiment_name, c.ARM: self.arm.name}
        labels = {
            column: list_tables.create_constant_column(name, len(ids))
            for column, name in names.items()
        }
        return {"assignments": pd.DataFrame({c.CUSTOMER_ID: ids, **labels})}

    def _build_marketing_tables(self, offers: OfferPredictor | None) -> TablesByName:
        shard = self.shard
        context = self.arm.context
        scored = self.scored
        assert context and scored
        top_products = scored.lists[c.MAIN_LIST, None].products[:, 0]
        tables = {}
        is_offered = (top_products >= 0) & shard.consents[self.customer_indices]
        if offers and is_offered.any():
            customers = self.customer_indices[is_offered]
            products = top_products[is_offered]
            rows = tables["offers"] = offers.predict_best_occasions(shard, customers, products)
            rows.insert(0, c.CUSTOMER_ID, list_tables.decode_ids(customers, shard.customers))
            rows.insert(1, c.PRODUCT_ID, list_tables.decode_ids(products, shard.products))
        if len(context.audience_products):
            audiences = list_tables.build_audience_table(
                context, scored, shard, self.customer_indices
            )
            tables[_AUDIENCES_TABLE] = audiences.assign(**{c.ARM: self.arm.name})
        return tables


def concatenate_tables(table_sets: list[TablesByName], customer_ids: pd.Index) -> TablesByName:
    """Concatenate `table_sets` by name, in the order of `customer_ids`, whatever the sharding."""
    frames_by_name = defaultdict(list)
    tables = {}
    for table_set in table_sets:
        for name, rows in table_set.items():
            frames_by_name[name].append(rows)
    for name, frames in frames_by_name.items():
        tables[name] = rows = list_tables.concatenate_frames(frames)
        if len(frames) > 1 or c.FOR_VALUE in rows:
            order = np.argsort(customer_ids.get_indexer(rows[c.CUSTOMER_ID]), kind="stable")
            tables[name] = rows.take(order).reset_index(drop=True)
    return tables


def merge_audiences(shards: list[ShardTables], arms: list[FittedArm], size: int) -> TablesByName:
    """Merge the shards' audiences into the top `size` customers for each product.

    Each arm's quota is proportional to its customers, so that a campaign favours no arm.
    """
    frames = [
        shard.read_table(_AUDIENCES_TABLE)
        for shard in shards
        if _AUDIENCES_TABLE in shard.row_counts
    ]
    if not frames:
        return {}
    arm_names = [arm.name for arm in arms if arm.receives_marketing]
    arm_sizes = (
        pd.DataFrame([shard.customer_counts_by_arm for shard in shards])
        .reindex(columns=arm_names)
        .sum()
    )
    rows = pd.concat(frames, ignore_index=True)
    rows = rows.sort_values([list_tables.AUDIENCE_INDEX_COLUMN, c.SCORE], ascending=[True, False])
    quotas = rows[c.ARM].map((size * arm_sizes / arm_sizes.sum()).round()).astype(float)
    rows = rows[rows.groupby([c.PRODUCT_ID, c.ARM]).cumcount() < quotas].reset_index(drop=True)
    ranks = rows.groupby(c.PRODUCT_ID).cumcount().astype(np.int32) + 1
    return {_AUDIENCES_TABLE: rows.assign(**{c.RANK: ranks, c.SCORE: rows[c.SCORE].round(6)})}
