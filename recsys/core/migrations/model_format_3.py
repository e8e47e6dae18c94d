"""Convert a model of format 3, whose classes and attributes had other names, to format 4."""

from typing import Any

_CLASS_NAMES = {
    "Attributes": "EntityAttributes",
    "Blend": "BlendLearner",
    "Clusters": "Clustering",
    "Codebook": "HistoryEncoder",
    "Columns": "FeatureColumns",
    "Events": "EventArrays",
    "Families": "VariantGroups",
    "Field": "CategoricalField",
    "FoldIn": "FoldInEncoder",
    "GroupScorer": "ProductGroupScorer",
    "Head": "DeepFMHead",
    "Ids": "IdResolver",
    "Inputs": "InputLayer",
    "Joining": "JoinOptions",
    "Layers": "DenseLayers",
    "Network": "RankerNetwork",
    "NoScorer": "NullScorer",
    "RatedSegmentsScorer": "SegmentRatingScorer",
    "Reasons": "ReasonSelector",
    "Relations": "RelatedProducts",
    "Rules": "RuleSet",
    "Source": "CandidateSource",
    "Trees": "TreeLearner",
}
# By the name of the class in format 3.
_ATTRIBUTE_NAMES = {
    "ALSScorer": {"products": "product_vectors"},
    "Attributes": {
        "distinct": "distinct_values",
        "has_lost_ids": "has_unreadable_ids",
        "hidden": "hidden_columns",
        "is_described": "has_row",
        "is_in_force": "is_effective",
        "marks": "unreadable_columns",
    },
    "Blend": {"tree_share": "tree_weight", "trees": "tree_learner"},
    "BuyAgainScorer": {"tie_breaks": "tie_break_weights"},
    "CandidateGenerator": {"best_sellers": "best_sellers_scorer", "sources": "candidate_sources"},
    "Clusters": {
        "activity_spread": "activity_std",
        "als": "als_scorer",
        "mean_activity": "activity_mean",
    },
    "Codebook": {
        "integer_ids": "integer_id_columns",
        "nobody": "empty_history",
        "product_ids": "product_resolver",
    },
    "ContentScorer": {"products": "product_vectors"},
    "CovisitationScorer": {"leads_to": "transition_weights", "memory": "half_life"},
    "CustomerHistory": {
        "families": "variant_groups",
        "names": "product_names",
        "people": "customer_attributes",
        "rows": "attribute_rows",
    },
    "DeepFMScorer": {
        "by_attribute": "attribute_embeddings",
        "by_history": "history_embeddings",
        "fm": "fm_scorer",
        "products": "product_embeddings",
        "reach": "candidate_count",
        "used": "used_field_indices",
    },
    "EASEScorer": {"kept": "product_indices"},
    "EligibilityFilter": {
        "_families": "_variant_groups",
        "allowed": "is_eligible",
        "repeatable": "is_repeatable",
        "standing": "product_statuses",
    },
    "Events": {"now": "as_of_day"},
    "FMScorer": {
        "attributes": "attribute_vectors",
        "losses": "epoch_losses",
        "occasions": "context_vectors",
        "products": "product_vectors",
        "span": "half_life_events",
        "usual_habits": "global_context_shares",
    },
    "Families": {"codes": "group_indices", "ids": "group_ids", "parents": "parent_indices"},
    "FeatureBuilder": {
        "custom": "custom_features",
        "mainstream": "log_relative_popularity",
        "products": "product_features",
        "weekly_shares": "weekly_sales_shares",
    },
    "FeatureSpec": {"source": "candidate_source"},
    "FoldIn": {"by_attribute": "attribute_vectors", "by_product": "product_vectors"},
    "FoldInScorer": {"customers": "customer_encoder", "products": "product_vectors"},
    "GroupScorer": {"leaders": "best_seller_shares", "members": "membership_matrix"},
    "Head": {"sizes": "layer_sizes"},
    "HybridInputs": {
        "als": "als_scorer",
        "content": "content_embeddings",
        "targets": "target_features",
    },
    "HybridScorer": {
        "best_sellers": "best_seller_scorer",
        "curve": "loss_curve",
        "reach": "candidate_count",
        "target_of": "target_by_product",
    },
    "Ids": {
        "_aliases": "_id_by_key",
        "_joining": "_join_options",
        "_spellings": "_raw_id_by_canonical",
        "_weights": "_logged_weights",
        "column": "join_column",
        "key": "id_column",
        "listed": "listed_ids",
    },
    "Inputs": {
        "centre": "means",
        "gap_centre": "indicator_means",
        "gap_weights": "indicator_weights",
    },
    "Joining": {"is_fixed": "is_column_configured", "is_whole": "is_table_complete"},
    "NamedList": {"groups": "products_by_value"},
    "Network": {"bias": "input_bias", "inputs": "input_layer", "rest": "later_layers"},
    "PanelScorer": {
        "adopted": "adoption_matrix",
        "bought": "purchase_matrix",
        "choices": "interest_matrix",
        "digests": "event_digests",
        "fans": "inverted_index",
        "rarity": "idf_weights",
    },
    "ProductVectors": {"has_appeal": "has_bias", "shortlist": "shortlist_indices"},
    "RankerScorer": {
        "candidates": "candidate_generator",
        "features": "feature_builder",
        "on_offer": "is_available",
        "passed_over_weight": "impression_discount_weight",
    },
    "RatedSegmentsScorer": {"members": "membership_vectors", "overall": "global_mean_rating"},
    "Reasons": {
        "_alike": "_description_neighbours",
        "_is_sold": "_has_sales",
        "_names": "_product_names",
        "_of_products": "_product_masks",
        "_together": "_basket_neighbours",
        "wording": "templates",
    },
    "Relations": {
        "alike": "description_neighbours",
        "count": "max_neighbour_count",
        "together": "basket_neighbours",
    },
    "RerankedScorer": {"base": "base_scorer", "by": "reranking_scorer"},
    "Rules": {
        "_categories": "_category_codes",
        "_families": "_variant_groups",
        "_ids": "_product_ids",
        "_is_choosy": "_needs_extra_candidates",
        "_orders": "_pool_orders",
        "_weights": "_score_weights",
        "allowed": "is_eligible",
        "repeatable": "is_repeatable",
        "stand_ins": "representative_ids",
        "standing": "product_statuses",
    },
    "ScoringContext": {
        "demand": "popularity_scores",
        "explorer": "discovery_scorer",
        "lists": "named_lists",
        "product_gaps": "product_purchase_intervals",
        "reasons": "reason_selector",
        "relations": "related_products",
        "repeatable": "is_repeatable",
        "rules": "shop_rules",
    },
    "SegmentScorer": {"clusters": "clustering", "scores": "segment_scores"},
    "SimilarNamesScorer": {"products": "product_vectors", "span": "half_life_events"},
    "Source": {"count": "candidate_count"},
    "Trees": {"names": "feature_names", "saved": "booster_bytes"},
}
_TRAINED_RANKER_FIELDS = {
    "custom": "custom_features",
    "live": "learner",
    "trial": "backtest_learner",
}


def rename_stored_names(encoded_value: Any) -> None:
    """Rename the classes and attributes in `encoded_value`, in place and at any depth."""
    if not isinstance(encoded_value, list):
        return
    for part in encoded_value:
        rename_stored_names(part)
    match encoded_value:
        case ["object", class_name, attributes]:
            encoded_value[1] = _CLASS_NAMES.get(class_name, class_name)
            _rename_keys(attributes, _ATTRIBUTE_NAMES.get(class_name, {}))
        case ["section", "TrainedRanker", _, excluded_fields]:
            _rename_keys(excluded_fields, _TRAINED_RANKER_FIELDS)


def _rename_keys(encoded_dict: list[Any], new_names: dict[str, str]) -> None:
    """Rename the keys of `encoded_dict`, which is `["dict", ["tuple", key, value], ...]`."""
    for item in encoded_dict[1:]:
        item[1] = new_names.get(item[1], item[1])
