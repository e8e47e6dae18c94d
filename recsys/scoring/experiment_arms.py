"""Split customers by experiment arm, and fit each arm's scoring context."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from recsys.core import columns as c
from recsys.core.arrays import IntArray
from recsys.core.errors import RecsysError, add_error_context
from recsys.core.settings.experiment import Arm
from recsys.core.settings.schema import Settings
from recsys.core.workspace.arm_pins import ArmPins
from recsys.data.history import CustomerHistory, History
from recsys.recommenders.base import Recommender
from recsys.recommenders.registry import parse_method_spec
from recsys.scoring.arm_assignment import assign_arms
from recsys.scoring.context import ScoringContext


@dataclass(frozen=True, eq=False)
class FittedArm:
    """One experiment arm and its scoring context."""

    experiment_name: str | None
    name: str
    model_version: int
    context: ScoringContext | None  # None for an external arm, whose lists the shop supplies

    @property
    def receives_marketing(self) -> bool:
        return bool(self.context and self.context.is_personal)


def fit_arms(
    champion: ScoringContext, version: int, history: History, versions: Mapping[int, Recommender]
) -> list[FittedArm]:
    """Return the active experiment's arms, or a single champion arm if there is none.

    An arm whose model version is not in `versions` uses `champion`.
    """
    if not (experiment := history.settings.get_active_experiment(history.as_of)):
        return [FittedArm(None, c.CHAMPION_ARM, version, champion)]
    arms = []
    for name, arm in experiment.arms.items():
        with add_error_context(setting=f"experiment.arms.{name}"):
            context = None if arm.external else _fit_arm_context(arm, champion, history, versions)
        arm_version = arm.version if arm.version and arm.version in versions else version
        arms.append(FittedArm(experiment.name, name, arm_version, context))
    return arms


def iter_arm_customers(
    arms: list[FittedArm], shard: CustomerHistory, settings: Settings, pins: ArmPins
) -> Iterator[tuple[FittedArm, IntArray]]:
    """Yield each of `arms` that has customers in `shard`, with their indices."""
    experiment = settings.get_active_experiment(shard.as_of)
    assignments = (
        assign_arms(shard.customers, experiment, pins) if experiment else np.zeros(shard.shape[0])
    )
    for arm_index, arm in enumerate(arms):
        if len(customer_indices := np.flatnonzero(assignments == arm_index).astype(np.int32)):
            yield arm, customer_indices


def _fit_arm_context(
    arm: Arm, champion: ScoringContext, history: History, versions: Mapping[int, Recommender]
) -> ScoringContext:
    context = champion
    if arm.method:
        method = parse_method_spec(arm.method, history.settings)
        if not method.is_applicable(history):
            raise RecsysError(
                f"the shop lacks {method.needs} that {method.name} needs.",
                code="method_not_applicable",
                method=method.name,
            )
        context = ScoringContext.fit(method, history)
    elif arm.version and arm.version in versions:
        context = ScoringContext.fit(versions[arm.version], history)
    if arm.rules.model_fields_set:
        rules = history.settings.rules.apply_overrides(arm.rules)
        arm_history = replace(
            history, settings=history.settings.model_copy(update={"rules": rules})
        )
        context = context.replace_rules(arm_history)
    return replace(context, is_personal=arm.is_personal)
