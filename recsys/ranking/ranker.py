"""The two-stage model as a configurable method, which trains when it is fitted."""

from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeInt

from recsys.core.errors import SettingsError
from recsys.core.settings.schema import Settings, TrainingSettings
from recsys.data.history import History
from recsys.ranking.model_selection import evaluate_ranker
from recsys.ranking.trained_ranker import RANKER_NAME
from recsys.ranking.training import RankerTrainer
from recsys.recommenders import registry
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.plugins import is_plugin

_EXTRA_METHOD_SPECS = ["segments:cluster=products", "als+hybrid", "als+hybrid:level=category"]


class Ranker(Recommender, TrainingSettings):
    """The full model: candidates from several methods, ranked by a neural network and trees.

    As in `recsys run`, a baseline replaces it if that scores higher on the latest days, or if
    there is too little history. `Model.why` gives the reason.

    Parameters
    ----------
    sources : dict, optional
        Changes to the candidate sources: a method's name or a `Recommender`, and how many
        candidates it proposes. With 0 it only scores the others', and False removes it.
    features : list, optional
        The shop's own features: functions declared with `feature`, or ``"module:name"``.
    learner : {"blend", "xgboost"}, default "blend"
        A network and trees, or trees alone.
    **training
        Any other key of ``[training]``, such as ``windows`` or ``depth``. Those that are not
        given come from the History's settings.

    Examples
    --------
    >>> ranker = recsys.Ranker(sources={recsys.ALS(factors=16): 30, "fm": False}, windows=2)
    >>> ranker.fit(history).method
    'ranker'
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)
    space = {
        "depth": (3, 10),
        "learning_rate": (0.02, 0.2),
        "min_leaf_weight": (1.0, 100.0),
        "feature_share": (0.1, 1.0),
    }

    sources: dict[str | Recommender, Literal[False] | NonNegativeInt] = {}  # type: ignore[assignment]
    features: list[Any] = []  # validated by `resolve_custom_features`

    def create_trainer(self, history: History, sample_events: int | None = None) -> RankerTrainer:
        changes = self.model_dump(exclude_unset=True, exclude={"sources", "features"})
        history = history.with_settings({"training": changes} if changes else {})
        return RankerTrainer(history, self.sources, self.features, sample_events)

    def select_recommender(self, history: History) -> tuple[Recommender, str]:
        """Train and evaluate the ranker. Return it or a baseline, and the selection reason."""
        trainer = self.create_trainer(history)
        examples, holdout = trainer.collect_examples()
        evaluation = evaluate_ranker(trainer, trainer.fit_on_examples(examples, holdout), holdout)
        return evaluation.challenger, evaluation.selection_reason

    def fit_scorer(self, history: History) -> Scorer:
        # In a comparison, no better baseline replaces the ranker; buy-again does only if it cannot
        # be trained. It trains on the whole History, as its sources are then fitted on that too.
        if "max_events" in self.model_fields_set:
            raise SettingsError(
                "All methods are evaluated on one sample. Set training.max_events in the "
                "settings, not on the Ranker.",
                code="max_events_of_one_method",
                setting="training.max_events",
            )
        ranker = self.create_trainer(history, sample_events=len(history.log)).fit()
        trained = ranker or registry.create_configured_method("buy_again", history.settings)
        return trained.fit_scorer(history)


def list_default_method_specs(settings: Settings) -> list[str]:
    """Return the methods that `recsys compare` backtests if it is given none."""
    plugins = filter(is_plugin, settings.training.sources)
    return [*registry.METHODS_BY_NAME, *_EXTRA_METHOD_SPECS, *plugins, RANKER_NAME]


def parse_method_or_ranker_spec(spec: str, settings: Settings) -> Recommender:
    """Parse a `recsys compare` argument such as `als:factors=16` or `ranker:depth=4`."""
    name, *changes = spec.split(":")
    if name != RANKER_NAME:
        return registry.parse_method_spec(spec, settings)
    return registry.create_method_from_class(
        Ranker, dict(change.partition("=")[::2] for change in changes), name
    )
