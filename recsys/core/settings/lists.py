"""The settings under `[lists.NAME]`, and the built-in lists."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from recsys.core import columns as c
from recsys.core.settings.base import Section, validate_name
from recsys.core.settings.rules import ListRules

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
type ListKey = tuple[str, str | None]  # a list's name, and the value of its `per` column
WEEKDAYS = get_args(Weekday)
DayCount = Annotated[int, Field(ge=1, le=365)]

BUILT_IN_LISTS: dict[str, dict[str, Any]] = {
    c.MAIN_LIST: {},
    "discover": {"repeats": "exclude"},
    "buy_again": {"repeats": "due"},
    "because_you_viewed": {"source": "viewed", "repeats": "exclude"},
    "best_sellers": {"source": "best_sellers"},
    "trending": {"source": "trending"},
}
_PERSONAL_KEYS = {"repeats", "max_repeats", "not_again_for_days", "pause_after_purchase_days"}
_MAIN_LIST_FORBIDDEN_KEYS = {"k", "repeats", "per", "source", "enabled"}


def _coerce_condition_values(raw_value: Any) -> Any:
    """Wrap a scalar in a list, and convert Booleans to "yes" and "no"."""
    values = raw_value if isinstance(raw_value, list) else [raw_value]
    boolean_texts = {True: "yes", False: "no"}
    return [boolean_texts[value] if isinstance(value, bool) else value for value in values]


ConditionValues = Annotated[
    list[str], BeforeValidator(_coerce_condition_values), Field(min_length=1)
]


class Condition(Section):
    """A filter on one product column. `min` and `max` are inclusive."""

    any_of: ConditionValues | None = None
    none_of: ConditionValues | None = None
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_value: Any) -> Any:
        if raw_value == {}:
            raise ValueError("give a value, a list, or any of `min`, `max` and `none_of`")
        return raw_value if isinstance(raw_value, dict | Condition) else {"any_of": raw_value}


class ListSettings(Section):
    enabled: bool = True
    source: Literal["model", "viewed", "best_sellers", "trending"] = "model"
    k: Annotated[int, Field(ge=1, le=500)] | None = None
    repeats: Literal["allow", "exclude", "due"] | None = None  # by default, the global policy
    max_repeats: NonNegativeInt | None = None
    where: dict[str, Condition] = {}
    per: str | None = None  # a product column; each of its values gets a list
    not_again_for_days: DayCount | None = None
    shown_on: list[Weekday] = []  # the days on which the list is displayed; by default all
    pause_after_purchase_days: DayCount | None = None
    rules: ListRules = ListRules()

    @property
    def is_personal(self) -> bool:
        return self.source not in c.NON_PERSONAL_SOURCES

    @property
    def is_model_ranked(self) -> bool:
        """Whether the list is enabled and ranked by the model."""
        return self.enabled and self.source == "model"

    @property
    def is_padded(self) -> bool:
        """Whether best-sellers may pad the list. They would contradict any other list's title."""
        return self.source == "model" and self.repeats != "due"

    def list_rotation_days(self, as_of: date) -> list[date]:
        """Return the days before `as_of` whose listed products must not be repeated.

        With `not_again_for_days=28`, a product displayed on the 1st is eligible again on the 29th.
        """
        days = (as_of - timedelta(days_ago) for days_ago in range(1, self.not_again_for_days or 0))
        return [day for day in days if WEEKDAYS[day.weekday()] in (self.shown_on or WEEKDAYS)]

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if not self.is_personal and (keys := _PERSONAL_KEYS & self.model_fields_set):
            raise ValueError(f"a list of {self.source} is not personal, so it has no {min(keys)}")
        if self.source == "viewed" and self.repeats == "due":
            raise ValueError('source = "viewed" cannot be combined with repeats = "due"')
        if self.shown_on and not self.not_again_for_days:
            raise ValueError("shown_on needs not_again_for_days")
        return self


def build_list_settings(name: str, **changes: Any) -> ListSettings:
    return ListSettings(**BUILT_IN_LISTS.get(name, {}) | changes)


def _merge_list_defaults(lists: dict[str, ListSettings]) -> dict[str, ListSettings]:
    """Validate the names, and apply the keys set for a built-in list over its defaults."""
    for name, settings in lists.items():
        validate_name(name)
        if name == c.MAIN_LIST and (keys := _MAIN_LIST_FORBIDDEN_KEYS & settings.model_fields_set):
            raise ValueError(f"{name} cannot have {min(keys)}; it follows top_k and repeats")
        if name != c.MAIN_LIST and name in c.OUTPUT_TABLES | c.PRIVATE_OUTPUT_TABLES:
            raise ValueError(f"{name} is the name of another table")
    return {
        name: build_list_settings(name, **settings.model_dump(exclude_unset=True))
        for name, settings in lists.items()
    }


ListSettingsByName = Annotated[dict[str, ListSettings], AfterValidator(_merge_list_defaults)]
