"""Whether a product is eligible for a customer. All tables, files, routes and APIs use this."""

import numpy as np

from recsys.core.arrays import BoolArray, IntArray
from recsys.core.serializable import Serializable
from recsys.core.settings.lists import ListSettings
from recsys.core.settings.rules import Rules as RuleSettings
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs
from recsys.data.history.variants import VariantGroups
from recsys.recommenders.scores import Eligibility
from recsys.scoring.rules import eligibility
from recsys.scoring.rules.repurchase import find_recent_purchases
from recsys.scoring.rules.restrictions import compute_restriction_bits
from recsys.scoring.rules.status_codes import EligibilityStatus


class EligibilityFilter(Serializable):
    """One list's rules on the catalogue, stock, blocklist, restrictions, variants and repeats."""

    definition: ListSettings
    settings: RuleSettings  # with the pins and blocklist active on the effective date
    product_statuses: IntArray  # each product's EligibilityStatus
    is_eligible: BoolArray  # by product, before customer-specific rules
    is_repeatable: BoolArray  # by product: eligible for a customer who has already bought it
    _variant_groups: VariantGroups  # duplicate ids of a product are also in its group

    def __init__(self, history: History, definition: ListSettings, rules: RuleSettings) -> None:
        self.definition = definition
        self.settings = rules.resolve_for_day(history.effective_date)
        self.product_statuses = eligibility.compute_product_statuses(
            history, self.settings, definition
        )
        self.is_eligible = self.product_statuses == EligibilityStatus.OUTRANKED
        self.is_repeatable = eligibility.find_repeatable_products(
            history, self.settings, definition
        )
        self._variant_groups = eligibility.merge_duplicate_products(
            history, get_variant_groups(history, rules)
        )

    def find_eligible(
        self, customers: CustomerHistory, rotated: Pairs | None = None
    ) -> Eligibility:
        """Return the eligibility of `customers`, before restrictions, excluding `rotated`."""
        excluded = [find_unrepeatable_pairs(customers, self.is_repeatable)]
        if days := self.definition.pause_after_purchase_days:
            excluded.append(find_recent_purchases(customers, days))
        if rotated is not None:
            excluded.append(rotated)
        with_variants = self._variant_groups.expand_to_groups(
            Pairs.from_union(excluded).to_matrix()
        )
        return Eligibility(self.is_eligible, Pairs.from_matrix(with_variants))

    def get_restriction_bits(self, customers: CustomerHistory) -> tuple[IntArray, IntArray]:
        """Return uint64 words by customer and by product. A shared bit rules the pair out."""
        return compute_restriction_bits(customers, self.settings)

    def has_restrictions(self, customers: CustomerHistory) -> bool:
        """Return True if the shop has restrictions or stores, whether or not `customers` do."""
        return bool(self.get_restriction_bits(customers)[1].size)

    def find_eligible_customers(self, customers: CustomerHistory, product: int) -> BoolArray:
        """Return a mask of the `customers` who may be shown `product`."""
        customer_bits, product_bits = self.get_restriction_bits(customers)
        is_permitted = ~(customer_bits & product_bits[product]).any(axis=1)
        excluded = self.find_eligible(customers).excluded_pairs
        is_permitted[excluded.row_indices[excluded.products == product]] = False
        return np.asarray(is_permitted & self.is_eligible[product])


def get_variant_groups(history: History, rules: RuleSettings) -> VariantGroups:
    return (
        history.variant_groups
        if rules.one_variant
        else VariantGroups.from_parent_ids(history.products, None)
    )


def find_unrepeatable_pairs(customers: CustomerHistory, is_repeatable: BoolArray) -> Pairs:
    """Return the pairs that `customers` own whose product is not `is_repeatable`."""
    if is_repeatable.all():
        return Pairs.create_empty(*customers.shape)
    owned = Pairs.from_matrix(customers.owned)
    return owned.filter(~is_repeatable[owned.products])
