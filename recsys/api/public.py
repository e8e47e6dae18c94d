"""The public names that `recsys` exports."""

from recsys.api.evaluation import evaluate, training_table
from recsys.api.recommenders import (
    ALS,
    EASE,
    FM,
    MF,
    AssociationRules,
    BestSellers,
    BuyAgain,
    CategoricalFM,
    CategoryFavourites,
    Content,
    Covisitation,
    DeepFM,
    Hybrid,
    Interests,
    Logistic,
    LookAlikes,
    MeanRating,
    NewProducts,
    Ranker,
    RecentlyViewed,
    Recommender,
    Reranked,
    Segments,
    SimilarCustomers,
    SimilarNames,
    SimilarProducts,
    TripletMF,
)
from recsys.api.workspace import Workspace
from recsys.core.errors import RecsysError
from recsys.data.history import CustomerHistory, History
from recsys.ranking.features.custom import feature
from recsys.recommenders.base import Scorer
from recsys.recommenders.scorers import ItemScorer, ProductScorer
from recsys.recommenders.scores import MatrixScores
from recsys.scoring.model import Model, load

__all__ = [
    "ALS",
    "EASE",
    "FM",
    "MF",
    "AssociationRules",
    "BestSellers",
    "BuyAgain",
    "CategoricalFM",
    "CategoryFavourites",
    "Content",
    "Covisitation",
    "CustomerHistory",
    "DeepFM",
    "History",
    "Hybrid",
    "Interests",
    "ItemScorer",
    "Logistic",
    "LookAlikes",
    "MatrixScores",
    "MeanRating",
    "Model",
    "NewProducts",
    "ProductScorer",
    "Ranker",
    "RecentlyViewed",
    "Recommender",
    "RecsysError",
    "Reranked",
    "Scorer",
    "Segments",
    "SimilarCustomers",
    "SimilarNames",
    "SimilarProducts",
    "TripletMF",
    "Workspace",
    "evaluate",
    "feature",
    "load",
    "training_table",
]
