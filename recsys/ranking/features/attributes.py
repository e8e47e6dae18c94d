"""Features from the attributes that the shop supplies."""

from collections.abc import Iterable

from recsys.core.cache import cached
from recsys.data.history.attributes import EntityAttributes
from recsys.data.history.pairs import gather_values
from recsys.data.ingest.stored_columns import is_contact_column
from recsys.ranking.features.columns import FeatureColumns, FeatureSpec
from recsys.recommenders.base import FeatureGroup

_MAX_CATEGORICAL_CARDINALITY = 50  # above it, trees cannot isolate one hashed value


@cached
def compute_attribute_features(attributes: EntityAttributes, group: FeatureGroup) -> FeatureColumns:
    """Return the numeric and low-cardinality text `attributes` as features named `given.*`.

    They describe products or customers, not activity, so they are exempt from drift checks.
    """
    hashed_columns = {
        name: gather_values(field.value_hashes, field.primary_codes)
        for name, field in attributes.text_fields.items()
        if len(field.values) <= _MAX_CATEGORICAL_CARDINALITY
    }
    return (
        FeatureSpec(group, drift=False)
        .create_columns(attributes.numeric_columns | hashed_columns)
        .prefix_names("given")
    )


def has_contact_feature(feature_names: Iterable[str]) -> bool:
    """Return True if a feature comes from a contact column, which models must not receive."""
    prefix = "customer.given."
    columns = (name.removeprefix(prefix) for name in feature_names if name.startswith(prefix))
    return any(map(is_contact_column, columns))
