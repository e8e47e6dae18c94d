"""The data that `recsys explain` reads about a scoring run: one row for each customer."""

import json
from typing import Any

import pyarrow as pa

from recsys.core.arrays import IntArray
from recsys.core.columns import CUSTOMER_ID
from recsys.data.history import CustomerHistory, History
from recsys.scoring.block_scorer import ScoredCustomers
from recsys.scoring.experiment_arms import FittedArm
from recsys.scoring.list_definitions import NamedList
from recsys.scoring.rules.restrictions import compute_restriction_bits
from recsys.scoring.rules.status_codes import EXPLANATION_FIELDS, get_explanation_column_name


def build_explanation_table(
    arm: FittedArm, scored: ScoredCustomers, shard: CustomerHistory, customer_indices: IntArray
) -> pa.Table:
    """Return the integer-coded explanations of `customer_indices` of `shard`."""
    assert arm.context
    arrays = {
        get_explanation_column_name(key, name): getattr(scored_list, name)
        for key, scored_list in scored.lists.items()
        for name in EXPLANATION_FIELDS
    }
    customer_bits = compute_restriction_bits(shard, arm.context.settings.rules)[0]
    if customer_bits.size:
        arrays["avoided"] = customer_bits[customer_indices]
    columns = {
        name: pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
        for name, array in arrays.items()
    }
    return pa.table(
        {CUSTOMER_ID: pa.array(shard.customers[customer_indices], pa.string()), **columns}
    )


def build_explanation_metadata(arm: FittedArm, history: History) -> str:
    """Return the JSON metadata that maps the explanation table's indices to names."""
    context = arm.context
    assert context
    ranker = context.ranker
    product_bits = compute_restriction_bits(history, context.settings.rules)[1]
    metadata = {
        "as_of": str(history.as_of),
        "effective_date": str(history.effective_date),
        "version": arm.model_version,
        "arm": arm.name,
        "is_personal": context.is_personal,
        "passed_over_weight": context.impression_discount_weight,
        "method": context.recommender.name,
        "products": history.products.tolist(),
        "names": history.product_names.fillna("").tolist(),
        "families": history.variant_groups.group_indices.tolist(),
        "parents": history.variant_groups.group_ids.difference(history.products).tolist(),
        "contents": product_bits.tolist(),
        "has_renamed_ids": history.has_renamed_ids,
        "fees": history.fee_ids,
        "features": list(ranker.attribution_specs) if ranker else [],
        "sources": [source.recommender.name for source in ranker.sources] if ranker else [],
        "lists": {
            name: _build_list_metadata(named_list)
            for name, named_list in context.named_lists.items()
        },
    }
    return json.dumps(metadata)


def _build_list_metadata(named_list: NamedList) -> dict[str, Any]:
    return {
        "definition": named_list.definition.model_dump(mode="json", exclude_defaults=True),
        "standing": named_list.rules.product_statuses.tolist(),
        "repeatable": named_list.rules.is_repeatable.astype(int).tolist(),
        "groups": {
            value: products.tolist() for value, products in named_list.products_by_value.items()
        },
    }
