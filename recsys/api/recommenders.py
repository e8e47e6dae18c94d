"""The public recommenders: each built-in method, with `fit` added.

`fit` returns a Model, which is itself built from methods. So the methods cannot define it without
importing the layers above them.
"""

from typing import Any

from recsys.data.history import History
from recsys.ranking import ranker
from recsys.recommenders import base
from recsys.recommenders.methods import (
    als,
    association_rules,
    best_sellers,
    buy_again,
    categorical_fm,
    category_favourites,
    content,
    covisitation,
    deepfm,
    ease,
    fm,
    hybrid,
    interests,
    logistic,
    look_alikes,
    mean_rating,
    mf,
    new_products,
    recently_viewed,
    reranked,
    segments,
    similar_customers,
    similar_names,
    similar_products,
    triplet_mf,
)
from recsys.scoring.model import Model, fit_model


class Recommender(base.Recommender):
    """A method and its settings: a model by itself, a candidate source, a feature or a baseline.

    A subclass declares its settings as pydantic fields, and defines `fit_scorer`.

    Attributes
    ----------
    name : str
        Names its features and metrics. By default, the class's name in snake case.
    reason : str or None
        Shown to a customer when the method proposed a product and most raised its score.
    own_products_only : bool
        Whether it proposes from the customer's own history. As a source, any other method
        proposes only what the customer has not bought.
    group : str
        The group of its features, as for `feature`.
    needs : str
        A description of the data that `is_applicable` requires, shown if it is missing.
    space : dict
        What `recsys tune` may try for each setting: a list, or the bounds of a logarithmic range.

    Examples
    --------
    >>> class MostViewed(recsys.Recommender):
    ...     half_life: float = 3
    ...
    ...     def fit_scorer(self, history):
    ...         return recsys.ProductScorer(history.attention(self.half_life))
    >>> len(MostViewed().fit(history).recommend(["C00001"]))
    10
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ == __name__:
            method_class = cls.__bases__[0]
            cls.__doc__ = method_class.__doc__
            cls.name = vars(method_class)["name"]

    def fit(self, history: History, **settings: Any) -> Model:
        """Fit the method on a shop's history.

        Parameters
        ----------
        history : History
        **settings
            Keys of `recsys.toml` to change for this model, such as ``repeats="exclude"``,
            ``horizon_days=14`` or ``rules={"max_per_category": 3}``. Restrictions and blocklists
            are added to those of the History.

        Returns
        -------
        Model
        """
        return fit_model(self, history, settings)


class Ranker(ranker.Ranker, Recommender): ...


class ALS(als.ALS, Recommender): ...


class AssociationRules(association_rules.AssociationRules, Recommender): ...


class BestSellers(best_sellers.BestSellers, Recommender): ...


class BuyAgain(buy_again.BuyAgain, Recommender): ...


class CategoricalFM(categorical_fm.CategoricalFM, Recommender): ...


class CategoryFavourites(category_favourites.CategoryFavourites, Recommender): ...


class Content(content.Content, Recommender): ...


class Covisitation(covisitation.Covisitation, Recommender): ...


class DeepFM(deepfm.DeepFM, Recommender): ...


class EASE(ease.EASE, Recommender): ...


class FM(fm.FM, Recommender): ...


class Hybrid(hybrid.Hybrid, Recommender): ...


class Interests(interests.Interests, Recommender): ...


class Logistic(logistic.Logistic, Recommender): ...


class LookAlikes(look_alikes.LookAlikes, Recommender): ...


class MeanRating(mean_rating.MeanRating, Recommender): ...


class MF(mf.MF, Recommender): ...


class NewProducts(new_products.NewProducts, Recommender): ...


class RecentlyViewed(recently_viewed.RecentlyViewed, Recommender): ...


class Reranked(reranked.Reranked, Recommender): ...


class Segments(segments.Segments, Recommender): ...


class SimilarCustomers(similar_customers.SimilarCustomers, Recommender): ...


class SimilarNames(similar_names.SimilarNames, Recommender): ...


class SimilarProducts(similar_products.SimilarProducts, Recommender): ...


class TripletMF(triplet_mf.TripletMF, Recommender): ...
