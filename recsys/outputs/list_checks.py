"""Validate a run's lists before they are published."""

from collections.abc import Collection, Iterator

from recsys.core import columns as c
from recsys.core.errors import RecsysError
from recsys.core.settings.lists import ListSettings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog
from recsys.data.history import History
from recsys.data.history.consent import UNKNOWN_CONSENT_HINT
from recsys.data.validation.output_lists import validate_output_lists
from recsys.scoring.tables.list_tables import get_list_columns
from recsys.scoring.tables.recommendation_set import RecommendationSet, ShardTables

_RECENT_PUBLICATION_COUNT = 7
_MIN_PRODUCT_COUNT_RATIO = 0.5  # of the largest product count of those publications


def check_publishable(
    recommendations: RecommendationSet,
    history: History,
    workspace: Workspace,
    validated_shards: Collection[int] = (),
) -> list[str]:
    """Raise a RecsysError if `recommendations` must not be published, and else return warnings.

    `validated_shards` has the shard indices that `is_shard_valid` accepted, which are skipped.
    """
    if recommendations.fallback_table.empty:
        raise RecsysError(
            "No product is in stock and allowed, so no lists were published. `recsys init` "
            "shows what the products file withholds.",
            code="no_eligible_products",
        )
    parts = [
        part for part in recommendations.shard_tables if part.shard_index not in validated_shards
    ]
    _check_parts(parts, recommendations.list_definitions, workspace, is_live=True)
    if history.shape[0] and not recommendations.count_rows(c.MAIN_LIST):
        return ["No customer has a list, as there is no product left that they may be offered."]
    return [
        *_find_product_count_drop(RunLog(workspace), int(history.on_offer.sum())),
        *_find_exhausted_lists(recommendations),
        *_find_unknown_consent(history),
    ]


def check_personal_lists(
    recommendations: RecommendationSet, workspace: Workspace, is_live: bool
) -> None:
    """Raise a RecsysError if a personal list is invalid. If `is_live`, write the Data Docs."""
    _check_parts(
        list(recommendations.shard_tables), recommendations.list_definitions, workspace, is_live
    )


def is_shard_valid(part: ShardTables, lists: dict[str, ListSettings], workspace: Workspace) -> bool:
    """Validate `part` on the worker that scored it. `check_publishable` reports any failure."""
    try:
        _check_parts([part], lists, workspace, is_live=False)
    except RecsysError:
        return False
    return True


def _check_parts(
    parts: list[ShardTables], lists: dict[str, ListSettings], workspace: Workspace, is_live: bool
) -> None:
    for name, definition in lists.items():
        if definition.is_personal:
            columns = get_list_columns(definition)
            chunks = (part.read_table(name)[columns] for part in parts if name in part.row_counts)
            validate_output_lists(
                chunks, workspace, definition.k or 0, is_live and name == c.MAIN_LIST
            )


def _find_unknown_consent(history: History) -> Iterator[str]:
    """Yield a warning if the settings ask for marketing outputs, and nobody's consent is known."""
    outputs = history.settings.outputs
    if (outputs.email or outputs.audiences) and not history.is_consent_known:
        yield (
            "The e-mail file and the audiences are empty, as no file says who consents to "
            f"marketing. {UNKNOWN_CONSENT_HINT}"
        )


def _find_exhausted_lists(recommendations: RecommendationSet) -> Iterator[str]:
    """Yield a warning for each rotating list that is empty for most customers."""
    for name, definition in recommendations.list_definitions.items():
        if definition.not_again_for_days and definition.is_padded:
            served_count, total_count = map(recommendations.count_customers, (name, c.MAIN_LIST))
            if 2 * served_count < total_count:
                yield (
                    f"Only {served_count:,} of {total_count:,} customers have the list {name}. "
                    "Widen its filter, shorten not_again_for_days, or name its days in shown_on."
                )


def _find_product_count_drop(run_log: RunLog, product_count: int) -> Iterator[str]:
    """Yield a warning if `product_count` is below `_MIN_PRODUCT_COUNT_RATIO` of its recent peak."""
    product_counts = [
        run.publication.available_product_count for run in run_log.runs if run.publication
    ]
    max_count = max(product_counts[:_RECENT_PUBLICATION_COUNT], default=0)
    if product_count < _MIN_PRODUCT_COUNT_RATIO * max_count:
        yield (
            f"Only {product_count:,} products are for sale and in stock, down from {max_count:,}. "
            "Check the products and stock files."
        )
