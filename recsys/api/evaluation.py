"""Compare methods, and inspect the ranker's training data."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from recsys.core import columns as c
from recsys.core.errors import RecsysError
from recsys.data.history import History
from recsys.data.history.sampling import get_max_sample_events
from recsys.evaluation.comparison import (
    build_comparison_windows,
    build_leaderboard,
    filter_applicable_methods,
)
from recsys.kernels.threads import use_thread_count
from recsys.ranking.ranker import Ranker, parse_method_or_ranker_spec
from recsys.recommenders.base import Recommender
from recsys.scoring.backtest_lists import backtest_with_rules
from recsys.scoring.external_ids import restore_id_dtypes
from recsys.scoring.model import apply_setting_overrides

MethodSpec = str | Recommender


def evaluate(
    methods: Iterable[MethodSpec] | Mapping[str, MethodSpec],
    history: History,
    windows: int = 3,
    **settings: Any,
) -> pd.DataFrame:
    """Backtest methods on the same windows, as `recsys compare` does.

    Each is fitted on the history before a window, and evaluated on the purchases inside it. Its
    lists follow the shop's rules as of the window's first day.

    Parameters
    ----------
    methods : iterable or dict
        Recommenders, or names such as ``"als:factors=32"``. A dict gives them labels.
    history : History
    windows : int, default 3
        How many of the latest periods of `horizon_days` to evaluate on.
    **settings
        As for `Recommender.fit`.

    Returns
    -------
    pandas.DataFrame
        A row for each `group` of buyers (all, cold, returning) and `method`, best first: `ndcg`,
        `recall`, `map` and `hit_rate`; `gap_low` and `gap_high`, a 95% interval of its NDCG minus
        the best method's; and the `seconds` that a window took.

    Examples
    --------
    >>> table = recsys.evaluate([recsys.BestSellers(), "buy_again"], history, windows=2)
    >>> table.method[0]
    'buy_again'
    """
    history = apply_setting_overrides(history, settings)
    history = history.draw_sample(get_max_sample_events(history.settings, history.shape[1]))
    methods = [methods] if isinstance(methods, MethodSpec) else methods
    if isinstance(methods, Mapping):
        specs = dict(methods)
    else:
        specs = {_format_method_spec(spec): spec for spec in methods}
    recommenders = {
        label: parse_method_or_ranker_spec(spec, history.settings)
        if isinstance(spec, str)
        else spec
        for label, spec in specs.items()
    }
    with use_thread_count(history.settings.threads):
        evaluation_windows = build_comparison_windows(history, windows)
        applicable = filter_applicable_methods(recommenders, evaluation_windows, warnings.warn)
        results = {
            label: backtest_with_rules(recommender, history, evaluation_windows)
            for label, recommender in applicable.items()
        }
    return build_leaderboard(results)


def training_table(history: History, ranker: Ranker | None = None, **settings: Any) -> pd.DataFrame:
    """Return the ranker's training rows: purchases, and a sample of other candidates.

    Parameters
    ----------
    history : History
    ranker : Ranker, optional
        The ranker whose candidate sources, features and windows are used.
    **settings
        As for `Recommender.fit`.

    Returns
    -------
    pandas.DataFrame
        `customer_id`, `product_id`, `window`, `label`, and a column for each feature. Features are
        from before the day `window`. The label is 1 if the product was bought in the
        `horizon_days` from then, 0.2 if it was only browsed, and otherwise 0.

    Examples
    --------
    >>> table = recsys.training_table(history, recsys.Ranker(windows=1))
    >>> list(table)[:5]
    ['customer_id', 'product_id', 'window', 'label', 'customer.logins']
    """
    history = apply_setting_overrides(history, settings)
    with use_thread_count(history.settings.threads):
        trainer = (ranker or Ranker()).create_trainer(history)
        window_examples = trainer.list_examples()
    if not window_examples:
        raise RecsysError(
            "There is too little history for a training window.", code="too_little_history"
        )
    frames = []
    for examples in window_examples:
        keys = {
            c.CUSTOMER_ID: trainer.sampled_history.customers[examples.customer_indices],
            c.PRODUCT_ID: history.products[examples.product_indices],
            "window": pd.Timestamp(examples.window_start),
            "label": examples.labels,
        }
        features = pd.DataFrame(examples.feature_matrix, columns=list(examples.specs))
        frames.append(pd.DataFrame(keys).join(features))
    return restore_id_dtypes(pd.concat(frames), history.integer_id_columns)


def _format_method_spec(method: MethodSpec) -> str:
    """Format `method` as an argument of `recsys compare`, such as "als:factors=32"."""
    if isinstance(method, str):
        return method
    if not isinstance(method, Recommender):
        raise TypeError(f"{method!r} is not a Recommender or a method name. Instantiate a class.")
    options = [f"{key}={value}" for key, value in method if key in method.model_fields_set]
    return ":".join([method.name, *options])
