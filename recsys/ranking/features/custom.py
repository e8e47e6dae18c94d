"""User-defined features."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from textwrap import dedent
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from recsys.core.arrays import IntArray
from recsys.core.errors import SettingsError
from recsys.core.serializable import SerializedByReference
from recsys.data.history import CustomerHistory
from recsys.ranking.features.columns import FeatureColumns, FeatureSpec
from recsys.recommenders.base import FeatureGroup
from recsys.recommenders.plugins import align_plugin_values, compute_code_digest, import_plugin

FeatureLevel = Literal["product", "customer", "pair"]


class CustomFeature(SerializedByReference):
    """A function decorated with `feature`. It remains callable."""

    def __init__(self, function: Callable[..., Any], per: FeatureLevel, spec: FeatureSpec) -> None:
        self.function = function
        self.per = per
        self.spec = spec
        self.name = function.__name__
        self.__module__ = function.__module__
        self.__doc__ = function.__doc__
        self.digest = ""
        with suppress(OSError):  # functions defined in a REPL have no source
            self.digest = compute_code_digest(dedent(inspect.getsource(function)))

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> str:
        return str(self.name)  # a Dask worker imports it by name

    def compute_column(
        self, ids: pd.Index, history: CustomerHistory, *pairs: IntArray
    ) -> FeatureColumns:
        """Call the function on copies, which it may modify, and align its result with `ids`."""
        values = self(replace(history), *map(np.copy, pairs))
        try:
            values = align_plugin_values(ids, np.asarray(values) if self.per == "pair" else values)
        except ValueError as error:
            raise ValueError(f"The {self.per} feature {self.name}: {error}") from None
        return self.spec.create_columns({self.name: np.where(np.isinf(values), np.nan, values)})


def feature(
    per: FeatureLevel, direction: int = 0, group: FeatureGroup = "custom", drift: bool = True
) -> Callable[[Callable[..., Any]], CustomFeature]:
    """Declare a function as a feature of the ranker, named ``PER.custom.NAME``.

    Parameters
    ----------
    per : {"product", "customer", "pair"}
        What the function is given, and must return a number for; NaN is unknown.

        - ``"product"``: the `History`. It returns an array in the order of `products`, or a
          Series indexed by id.
        - ``"customer"``: a `CustomerHistory` of a block. It returns the same for `customers`.
        - ``"pair"``: that, and two arrays with each pair's index in `customers` and in
          `products`. It returns an array as long as those.
    direction : {0, 1, -1}, default 0
        1 if more of it never makes a purchase less likely, and -1 if never more likely. The
        trees obey this in a shop with few purchases.
    group : str, default "custom"
        The feature group, for the report and for reasons: ``"own_history"``,
        ``"other_customers"``, ``"resemblance"``, ``"category"``, ``"product"`` or ``"custom"``.
    drift : bool, default True
        Whether a shift in a product's or customer's feature may call for a new training.

    Examples
    --------
    >>> @recsys.feature(per="product", direction=-1)
    ... def name_length(history):
    ...     return history.product_table.name.str.len()
    >>> table = recsys.training_table(history, recsys.Ranker(features=[name_length], windows=1))
    >>> "product.custom.name_length" in table
    True
    """
    if (
        per not in get_args(FeatureLevel)
        or group not in get_args(FeatureGroup)
        or direction not in (-1, 0, 1)
    ):
        raise ValueError(
            f"Write @recsys.feature(per=...), with per in {get_args(FeatureLevel)}, a direction of "
            f"-1, 0 or 1, and a group in {get_args(FeatureGroup)}."
        )
    spec = FeatureSpec("customer" if per == "customer" else group, direction, drift)
    return lambda function: CustomFeature(function, per, spec)


def resolve_custom_features(features: Iterable[str | CustomFeature]) -> tuple[CustomFeature, ...]:
    """Import the `features` that are `module:name` strings, and check that names are unique."""
    features_by_name: dict[str, CustomFeature] = {}
    for reference in features:
        custom_feature = import_plugin(reference) if isinstance(reference, str) else reference
        if not isinstance(custom_feature, CustomFeature):
            raise SettingsError(
                f"The feature {reference!r} needs the decorator @recsys.feature(...).",
                code="undeclared_feature",
                setting="training.features",
            )
        if features_by_name.setdefault(custom_feature.name, custom_feature) is not custom_feature:
            raise SettingsError(
                f"Two features are named {custom_feature.name}. Rename one of them.",
                code="duplicate_feature",
                setting="training.features",
                feature=custom_feature.name,
            )
    return tuple(features_by_name.values())
