"""The settings of experiments and of click attribution."""

from datetime import date
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from recsys.core import columns as c
from recsys.core.settings.base import Section, validate_name
from recsys.core.settings.rules import DateRange, ListRules

Identifier = Annotated[str, AfterValidator(validate_name)]
_SHARE_SUM_TOLERANCE = 0.011  # so that thirds can be written as 0.33


class Arm(Section):
    """The treatment of a share of the customers. By default, the champion's lists."""

    share: float = Field(gt=0, lt=1)
    version: PositiveInt | None = None
    method: str | None = None
    rules: ListRules = ListRules()
    external: bool = False  # the shop displays its own recommendations

    @model_validator(mode="after")
    def _validate_treatment(self) -> Self:
        if sum(map(bool, [self.version, self.method, self.external])) > 1:
            raise ValueError("give only one of `version`, `method` and `external`")
        if self.method == "ranker":
            raise ValueError("select a ranker with `version`, or omit `method` for the champion")
        if self.external and self.rules.model_fields_set:
            raise ValueError("an external arm gets no lists, so it has no rules")
        return self

    @property
    def is_personal(self) -> bool:
        return not self.external and self.method != "best_sellers"

    @property
    def is_champion(self) -> bool:
        return not (self.version or self.method or self.external)


class Experiment(DateRange):
    since: date
    name: Identifier = "experiment"
    salt: str | None = None  # by default, the name
    arms: dict[Identifier, Arm] = Field(min_length=2, max_length=10)  # the first is the control

    @model_validator(mode="after")
    def _validate_shares(self) -> Self:
        total = sum(arm.share for arm in self.arms.values())
        if abs(total - 1) > _SHARE_SUM_TOLERANCE:
            raise ValueError(f"the arms' shares add up to {total:g}, and must add up to 1")
        return self

    @property
    def hash_salt(self) -> str:
        return self.name if self.salt is None else self.salt

    @property
    def shares(self) -> list[float]:
        total = sum(arm.share for arm in self.arms.values())
        return [arm.share / total for arm in self.arms.values()]


class Holdout(Section):
    """A two-arm experiment: `share` of the customers get best-sellers, the rest the champion."""

    share: float = Field(gt=0, lt=1)
    since: date
    salt: str = "holdout"

    def to_experiment(self) -> Experiment:
        arms = {
            "holdout": Arm(share=self.share, method="best_sellers"),
            c.CHAMPION_ARM: Arm(share=1 - self.share),
        }
        return Experiment(name="holdout", since=self.since, salt=self.salt, arms=arms)


class AttributionSettings(Section):
    window_days: int = Field(7, ge=1, le=90)  # from a click to an attributed purchase
    days: int = Field(28, ge=1, le=365)  # the reporting period of clicks and impressions
