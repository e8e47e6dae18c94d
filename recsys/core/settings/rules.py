"""The settings under `[rules]`, and the subset that a list may override."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from recsys.core.settings.base import Section

_CUMULATIVE_KEYS = ("restrictions", "blocked_products", "blocked_categories", "blocks", "pins")


class Restriction(Section):
    """A per-customer product filter, based on the customer column `customer`.

    `avoids` is a product column that must not contain the customer's values. `needs` gives the
    product values that are required if the customer has `value`.
    """

    customer: str
    avoids: str | None = None
    value: str | None = None
    needs: dict[str, str] = {}

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if bool(self.value) != bool(self.needs) or not (self.avoids or self.needs):
            raise ValueError("give `avoids`, or both `value` and `needs`")
        return self


class DateRange(Section):
    """A rule that is active from `since` to `until`, inclusive."""

    since: date = date.min
    until: date = date.max

    @model_validator(mode="after")
    def _validate_date_order(self) -> Self:
        if self.until < self.since:
            raise ValueError("`until` is before `since`")
        return self

    def is_active_on(self, day: date) -> bool:
        return self.since <= day <= self.until


class Pin(DateRange):
    product: str
    rank: PositiveInt = 1


class BlocklistRule(DateRange):
    products: list[str] = []
    categories: list[str] = []

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if not self.model_fields_set & {"products", "categories"}:
            raise ValueError("give `products` or `categories`")
        return self


class ListRules(Section):
    blocked_products: list[str] = []
    blocked_categories: list[str] = []
    blocks: list[BlocklistRule] = []
    pins: list[Pin] = []
    max_per_category: PositiveInt | None = None
    repeats: dict[str, Literal["allow", "exclude"]] = {}  # by category
    promoted: list[str] = []
    promoted_ranks: list[PositiveInt] = [3]
    new_ranks: list[PositiveInt] = []
    weight_by: str | None = None
    weight_power: float = Field(0.5, gt=0, le=4)


class Rules(ListRules):
    dead_after_days: PositiveInt = 90
    restrictions: list[Restriction] = []
    one_variant: bool = True

    def apply_overrides(self, overrides: ListRules) -> Self:
        """Return a copy with the keys set in `overrides`. `_CUMULATIVE_KEYS` are appended to."""
        changes = {name: getattr(overrides, name) for name in overrides.model_fields_set}
        for name in changes.keys() & _CUMULATIVE_KEYS:
            changes[name] = list(dict.fromkeys(getattr(self, name) + changes[name]))
        changes["repeats"] = self.repeats | overrides.repeats
        return self.model_copy(update=changes)

    def resolve_for_day(self, day: date) -> Self:
        """Return a copy with only the pins active on `day`, and that day's blocklists merged in."""
        products = list(self.blocked_products)
        categories = list(self.blocked_categories)
        for rule in self.blocks:
            if rule.is_active_on(day):
                products += rule.products
                categories += rule.categories
        pins = [pin for pin in self.pins if pin.is_active_on(day)]
        changes = {"blocked_products": products, "blocked_categories": categories, "pins": pins}
        return self.model_copy(update=changes)
