"""Score a History in memory. This module imports neither Great Expectations nor MLflow."""

from dataclasses import replace

import pandas as pd

from recsys.core.columns import KEY_COLUMNS, PRIVATE_OUTPUT_TABLES
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.history import History
from recsys.data.history.loader.load import read_history_data
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR
from recsys.outputs.publisher import export_files
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.scoring.batch_scorer import BatchScorer, score_all_customers
from recsys.scoring.tables.recommendation_set import RecommendationSet
from support.histories import FAST_SETTINGS, MemorySnapshot, build_history, build_source
from support.native_rows import parse_attributes

# Scoring fits these two for related products and offers, whatever the recommender.
FAST_METHODS = {"als": {"factors": 8, "sweeps": 2}, "fm": {"epochs": 1}}


def score_in_memory(recommender, history, settings=None):
    """Return a RecommendationSet whose `shop_tables` has every table that is not absent.

    `settings`, if given, replace those of `history`.
    """
    history = replace(history, settings=settings) if settings else history
    result = score_all_customers(recommender, 1, history)
    names = filter(result.has_table, result.columns_by_table | PRIVATE_OUTPUT_TABLES)
    return RecommendationSet(
        result.as_of,
        result.model_version,
        result.shop_tables | {name: result.read_table(name) for name in names},
        result.list_definitions,
        result.temporary_store,
        shard_tables=result.shard_tables,
        explanation_metadata=result.explanation_metadata,
    )


def score_customer_tables(recommender, history, get_rotation_path=None):
    """Return a RecommendationSet without the shop-wide tables, which take half of the time."""
    scorer = BatchScorer.fit(recommender, 1, history, {}, get_rotation_path)
    shard_tables = [scorer.score(index, shard) for index, shard in enumerate(history.iter_shards())]
    return RecommendationSet(
        history.as_of,
        1,
        {},
        scorer.list_definitions,
        scorer.temporary_store,
        shard_tables=shard_tables,
    )


def build_history_from_files(events, attribute_files, **settings):
    """Build a History as `build_history` does, but parse `attribute_files` with the file readers.

    That is needed for a vendor mapping, and for rows with too many or too few fields.
    """
    settings = Settings(**FAST_SETTINGS | settings)
    source, as_of = build_source(settings, events)
    for table, text in attribute_files.items():
        rows = parse_attributes(text, table)[0].drop_columns([LINE_NUMBER, ROW_ERROR])
        source.snapshots[table][as_of] = MemorySnapshot(rows.sort_by(KEY_COLUMNS[table]))
    return History.from_data(read_history_data(source, settings, as_of))


def get_purchased_pairs(history):
    """Return the (customer id, product id) pairs that count as bought."""
    rows, columns = history.bought.nonzero()
    return set(zip(history.customers[rows], history.products[columns], strict=True))


def score_events(events, recommender=None, **arguments):
    """Score `build_history(events, **arguments)`, by default with the best-sellers."""
    history = build_history(events, **{"methods": FAST_METHODS} | arguments)
    return score_in_memory(recommender or BestSellers(), history)


def group_products(table, key_column):
    """Return the product ids of `table`, in row order, for each value of `key_column`."""
    groups = {}
    for key, product in zip(table[key_column].tolist(), table.product_id.tolist(), strict=True):
        groups.setdefault(key, []).append(product)
    return groups


def export_best_sellers(history, workspace_directory, file_name):
    """Write the files that the settings of `history` name, and return the rows of `file_name`."""
    result = score_all_customers(BestSellers(), 1, history)
    export_files(result, history, Workspace(workspace_directory), [], is_live=True)
    return pd.read_csv(workspace_directory / file_name, dtype=str, keep_default_na=False)
