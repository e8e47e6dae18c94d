"""Look up and construct recommendation methods by name."""

from typing import Any

from pydantic import ValidationError

from recsys.core.errors import SettingsError
from recsys.core.settings.schema import Settings
from recsys.core.settings.validation_errors import to_settings_error
from recsys.data.history import History
from recsys.recommenders.base import Recommender
from recsys.recommenders.methods.als import ALS
from recsys.recommenders.methods.association_rules import AssociationRules
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.recommenders.methods.categorical_fm import CategoricalFM
from recsys.recommenders.methods.category_favourites import CategoryFavourites
from recsys.recommenders.methods.content import Content
from recsys.recommenders.methods.covisitation import Covisitation
from recsys.recommenders.methods.deepfm import DeepFM
from recsys.recommenders.methods.ease import EASE
from recsys.recommenders.methods.fm import FM
from recsys.recommenders.methods.hybrid import Hybrid
from recsys.recommenders.methods.interests import Interests
from recsys.recommenders.methods.logistic import Logistic
from recsys.recommenders.methods.look_alikes import LookAlikes
from recsys.recommenders.methods.mean_rating import MeanRating
from recsys.recommenders.methods.mf import MF
from recsys.recommenders.methods.new_products import NewProducts
from recsys.recommenders.methods.recently_viewed import RecentlyViewed
from recsys.recommenders.methods.reranked import Reranked
from recsys.recommenders.methods.segments import Segments
from recsys.recommenders.methods.similar_customers import SimilarCustomers
from recsys.recommenders.methods.similar_names import SimilarNames
from recsys.recommenders.methods.similar_products import SimilarProducts
from recsys.recommenders.methods.triplet_mf import TripletMF
from recsys.recommenders.plugins import import_plugin, is_plugin

_METHOD_CLASSES: list[type[Recommender]] = [
    ALS,
    AssociationRules,
    BestSellers,
    BuyAgain,
    CategoricalFM,
    CategoryFavourites,
    Content,
    Covisitation,
    DeepFM,
    EASE,
    FM,
    Hybrid,
    Interests,
    Logistic,
    LookAlikes,
    MeanRating,
    MF,
    NewProducts,
    RecentlyViewed,
    Segments,
    SimilarCustomers,
    SimilarNames,
    SimilarProducts,
    TripletMF,
]
METHODS_BY_NAME = {method_class.name: method_class for method_class in _METHOD_CLASSES}


def create_method(name: str, options: dict[str, Any]) -> Recommender:
    return create_method_from_class(_resolve_method_class(name), options, name)


def create_method_from_class(
    method_class: type[Recommender], options: dict[str, Any], name: str
) -> Recommender:
    """Instantiate `method_class`. Invalid `options` raise a SettingsError for `methods.<name>`."""
    try:
        return method_class(**options)
    except ValidationError as error:
        raise to_settings_error(error, "methods", name) from None


def create_configured_method(name: str, settings: Settings, **overrides: Any) -> Recommender:
    """Create the method `name` from `settings` and `overrides`. Validate every method's options."""
    for configured_name, options in settings.methods.items():
        create_method(configured_name, options)
    seed_option = (
        {"seed": settings.seed} if "seed" in _resolve_method_class(name).model_fields else {}
    )
    return create_method(name, seed_option | settings.methods.get(name, {}) | overrides)


def fit_configured_method(name: str, history: History) -> Any:
    """Return the cached scorer of the method `name`, configured by `history.settings`."""
    return create_configured_method(name, history.settings).fit_cached(history)


def parse_method_spec(spec: str, settings: Settings) -> Recommender:
    """Parse `name`, `name:key=value:key=value`, or two of those joined by `+` to re-rank."""
    if "+" in spec:
        base, by = (parse_method_spec(part, settings) for part in spec.rsplit("+", 1))
        return Reranked(base=base, by=by)
    name, *assignments = spec.split(":")
    if name not in METHODS_BY_NAME and assignments and "=" not in assignments[0]:
        name = f"{name}:{assignments.pop(0)}"
    overrides = dict(assignment.partition("=")[::2] for assignment in assignments)
    return create_configured_method(name, settings, **overrides)


def _resolve_method_class(name: str) -> type[Recommender]:
    if name in METHODS_BY_NAME:
        return METHODS_BY_NAME[name]
    if not is_plugin(name):
        raise SettingsError(
            f"There is no method {name!r}. Choose from ranker, {', '.join(METHODS_BY_NAME)}.",
            code="unknown_method",
            method=name,
        )
    method_class = import_plugin(name)
    if not (isinstance(method_class, type) and issubclass(method_class, Recommender)):
        raise SettingsError(
            f"The candidate source {name!r} must be a subclass of recsys.Recommender.",
            code="not_a_recommender",
            plugin=name,
        )
    return method_class
