"""A shop's named lists: the defaults, and those defined in its settings."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

from recsys.core import columns as c
from recsys.core.arrays import IntArray
from recsys.core.errors import SettingsError, add_error_context
from recsys.core.serializable import Serializable
from recsys.core.settings.lists import ListKey, ListSettings, build_list_settings
from recsys.core.text import format_count
from recsys.data.history import History
from recsys.recommenders.methods.recently_viewed import RecentlyViewed
from recsys.scoring.rules.filters import group_products_by_value
from recsys.scoring.rules.rule_set import RuleSet

MAX_PERSONAL_LIST_ROWS = 20_000_000  # of a personal list with a `per` column
MAX_PERSONAL_LIST_VALUES = 500  # distinct values of that column


@dataclass(frozen=True, eq=False)
class NamedList(Serializable):
    name: str
    k: int
    rules: RuleSet
    products_by_value: dict[str, IntArray]  # the products of each value of its `per` column

    @property
    def definition(self) -> ListSettings:
        return self.rules.definition

    def iter_sublists(self) -> Iterator[tuple[ListKey, RuleSet]]:
        """Yield the key and rules of the list itself, or of its sublist for each `per` value."""
        if not self.definition.per:
            yield (self.name, None), self.rules
        for value, products in self.products_by_value.items():
            yield (self.name, value), self.rules.select_products(products)


def resolve_list_definitions(history: History) -> dict[str, ListSettings]:
    """Return the enabled lists, with the settings applied to the defaults. Main list first."""
    settings = history.settings
    names = [c.MAIN_LIST, "discover"]
    if history.allows_repeats(settings.repeats):
        names.append("buy_again")
    definitions = {name: build_list_settings(name) for name in names}
    if settings.extra_lists:
        per = c.CATEGORY if c.CATEGORY in history.catalogue.frame else None
        if RecentlyViewed().is_applicable(history):
            definitions["because_you_viewed"] = build_list_settings("because_you_viewed")
        definitions |= {name: build_list_settings(name, per=per) for name in c.NON_PERSONAL_SOURCES}
    for name, configured in settings.lists.items():
        changes = {key: getattr(configured, key) for key in configured.model_fields_set}
        definitions[name] = definitions.get(name, configured).model_copy(update=changes)
    return {name: definition for name, definition in definitions.items() if definition.enabled}


def build_named_lists(history: History) -> dict[str, NamedList]:
    named_lists = {}
    for name, definition in resolve_list_definitions(history).items():
        with nullcontext() if name == c.MAIN_LIST else add_error_context(setting=f"lists.{name}"):
            named_lists[name] = _build_named_list(history, name, definition)
    return named_lists


def _build_named_list(history: History, name: str, definition: ListSettings) -> NamedList:
    rules = RuleSet(history, definition)
    k = definition.k or history.settings.top_k
    products_by_value = (
        group_products_by_value(history, definition, rules.is_eligible) if definition.per else {}
    )
    rows_per_customer = sum(min(k, len(products)) for products in products_by_value.values())
    row_count = history.customer_count * rows_per_customer
    has_too_many_values = len(products_by_value) > MAX_PERSONAL_LIST_VALUES
    if definition.is_personal and (row_count > MAX_PERSONAL_LIST_ROWS or has_too_many_values):
        raise SettingsError(
            f"a personal list for each of {format_count(len(products_by_value), 'value')} would "
            f"have {format_count(row_count, 'row')}. "
            f"The limits are {MAX_PERSONAL_LIST_VALUES} values and {MAX_PERSONAL_LIST_ROWS:,} "
            "rows. Name fewer values in `where`, or lower k.",
            code="list_too_large",
            value_count=len(products_by_value),
            row_count=row_count,
        )
    return NamedList(name, k, rules, products_by_value)
