"""Evaluate a trained ranker against the baselines, and select the challenger."""

from dataclasses import dataclass, field
from datetime import date

from recsys.core.arrays import FloatArray
from recsys.core.columns import BASELINES
from recsys.core.text import format_count
from recsys.data.history import History
from recsys.evaluation.backtest import BacktestResult, run_backtest
from recsys.evaluation.metrics import bootstrap_mean
from recsys.evaluation.windows import MIN_BUYER_COUNT, LabelWindow
from recsys.ranking.trained_ranker import RANKER_NAME, TrainedRanker
from recsys.ranking.training import MIN_PURCHASE_COUNT, MIN_WINDOW_COUNT, Holdout, RankerTrainer
from recsys.recommenders.base import Recommender
from recsys.recommenders.methods.recently_viewed import RecentlyViewed
from recsys.recommenders.registry import create_configured_method

_BROWSING_METHOD_NAME = "interests"  # the ranker's substitute in a shop that logs views or carts


@dataclass(frozen=True, eq=False)
class TrainingEvaluation:
    """Each method's results on a training's test window, and the selected challenger.

    It holds no reference to the window, which is large. Without a test window, the optional fields
    are empty.
    """

    ranker: TrainedRanker | None
    challenger: Recommender
    selection_reason: str
    results: dict[str, BacktestResult] = field(default_factory=dict)
    window_start: date | None = None
    buyer_count: int = 0
    coverage: dict[str, float] = field(default_factory=dict)
    fm_losses: list[float] = field(default_factory=list)
    list_ndcg: dict[str, FloatArray] = field(default_factory=dict)  # by named list, for each buyer


def evaluate_ranker(
    trainer: RankerTrainer, ranker: TrainedRanker | None, holdout: Holdout | None
) -> TrainingEvaluation:
    """Backtest `ranker` and the baselines on `holdout`, and choose the challenger."""
    methods = _build_compared_methods(trainer.history, ranker)
    has_views = _BROWSING_METHOD_NAME in methods
    if not holdout:
        name, reason = _select_default_method(trainer, has_views)
        return TrainingEvaluation(ranker, methods[name], reason)
    window = holdout.window
    results = {name: evaluate_recommender(method, window) for name, method in methods.items()}
    name, reason = _select_challenger(results, trainer, holdout, has_views)
    return TrainingEvaluation(
        ranker=ranker,
        challenger=methods[name],
        selection_reason=reason,
        results=results,
        window_start=window.start,
        buyer_count=len(window.sampled_buyers),
        coverage=holdout.coverage,
        fm_losses=methods["fm"].fit_cached(window.history).epoch_losses,
    )


def _build_compared_methods(
    history: History, ranker: TrainedRanker | None
) -> dict[str, Recommender]:
    methods = {
        name: create_configured_method(name, history.settings) for name in (*BASELINES, "fm")
    }
    if ranker:
        methods[RANKER_NAME] = ranker
    elif RecentlyViewed().is_applicable(history):
        methods[_BROWSING_METHOD_NAME] = create_configured_method(
            _BROWSING_METHOD_NAME, history.settings
        )
    return methods


def evaluate_recommender(recommender: Recommender, window: LabelWindow) -> BacktestResult:
    return run_backtest(get_backtest_recommender(recommender), window)


def get_backtest_recommender(recommender: Recommender) -> Recommender:
    """Replace a ranker, even an earlier champion, by its backtest version, to avoid leakage."""
    if isinstance(recommender, TrainedRanker):
        return recommender.to_backtest_ranker()
    return recommender


def select_best_baseline(results: dict[str, BacktestResult]) -> str:
    return max(BASELINES, key=lambda name: results[name].ndcg.mean())


def _select_default_method(trainer: RankerTrainer, has_views: bool) -> tuple[str, str]:
    """Return the method to use when there is no test window, and the selection reason."""
    if has_views:
        name = _BROWSING_METHOD_NAME
    else:
        name = "buy_again" if trainer.allows_repeats else "best_sellers"
    requirement = _describe_missing_test_window(trainer)
    reason = f"There is too little history to evaluate a model, so lists come from {name}. "
    return name, reason + requirement


def _select_challenger(
    results: dict[str, BacktestResult], trainer: RankerTrainer, holdout: Holdout, has_views: bool
) -> tuple[str, str]:
    """Return the challenger and the reason: the ranker, if trained and better than any baseline."""
    best = select_best_baseline(results)
    if RANKER_NAME not in results:
        # Few buyers give a noisy estimate: use the browsing method unless significantly worse.
        if has_views:
            ndcg_gain = bootstrap_mean(results[_BROWSING_METHOD_NAME].ndcg - results[best].ndcg)
            if ndcg_gain.high >= 0:
                best = _BROWSING_METHOD_NAME
        return best, _describe_untrained_ranker(trainer, holdout, best)
    ranker_ndcg = results[RANKER_NAME].ndcg.mean()
    baseline_ndcg = results[best].ndcg.mean()
    scores = f"(NDCG {ranker_ndcg:.4f} against {baseline_ndcg:.4f})"
    if ranker_ndcg > baseline_ndcg:
        return RANKER_NAME, f"The ranker beats the best baseline, {best} {scores}."
    return best, f"The ranker does not beat {best} {scores}, so lists come from {best}."


def _describe_missing_test_window(trainer: RankerTrainer) -> str:
    """Return the days or buyers that a test window requires, and how many there are."""
    evaluation_days = trainer.compute_required_days(1)
    if trainer.history_days < evaluation_days:
        return (
            f"The history covers {format_count(trainer.history_days, 'day')}; evaluation needs at "
            f"least {evaluation_days}, and training the ranker at least "
            f"{trainer.compute_required_days(MIN_WINDOW_COUNT)}."
        )
    return (
        f"Evaluation needs a {trainer.settings.horizon_days}-day window in which "
        f"{_describe_required_buyers(trainer)}; the best window has "
        f"{trainer.count_max_window_buyers()}."
    )


def _describe_untrained_ranker(trainer: RankerTrainer, holdout: Holdout, method_name: str) -> str:
    """Return the selection reason, with the first requirement of training that is not met."""
    if holdout.training_purchase_count >= MIN_PURCHASE_COUNT:
        return (
            "The ranker has no usable feature, as each is constant or in training.ignore, "
            f"so lists come from {method_name}."
        )
    required_days = trainer.compute_required_days(MIN_WINDOW_COUNT)
    if trainer.history_days < required_days:
        shortfall = (
            f"The history covers {format_count(trainer.history_days, 'day')}; training needs at "
            f"least {required_days}, with {MIN_PURCHASE_COUNT} purchases in its training windows."
        )
    elif holdout.window_count < MIN_WINDOW_COUNT:
        shortfall = (
            f"Training needs {MIN_WINDOW_COUNT} separate {trainer.settings.horizon_days}-day "
            f"windows in which {_describe_required_buyers(trainer)}; the history has "
            f"{holdout.window_count}."
        )
    else:
        shortfall = (
            f"Its training windows, which precede the two for validation and testing, have "
            f"{format_count(int(holdout.training_purchase_count), 'usable purchase')}; "
            f"it needs {MIN_PURCHASE_COUNT}."
        )
    return (
        f"There are too few purchases to train the ranker, so lists come from {method_name}. "
        + shortfall
    )


def _describe_required_buyers(trainer: RankerTrainer) -> str:
    purchase = "make a purchase" if trainer.allows_repeats else "buy a product that is new to them"
    return f"at least {MIN_BUYER_COUNT} existing customers {purchase}"
