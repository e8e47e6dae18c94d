"""Domain-independent scikit-learn estimators, built on numba kernels."""

from recsys.models.als import ImplicitALS
from recsys.models.base import DivergedError
from recsys.models.deepfm import DeepFMClassifier, DeepFMRegressor
from recsys.models.ease import EASE
from recsys.models.field_encoder import FieldEncoder
from recsys.models.fm.estimators import (
    CategoricalFMClassifier,
    CategoricalFMRegressor,
    FMClassifier,
    FMRegressor,
    MatrixFactorization,
)
from recsys.models.pairwise import FMRanker, TripletMF
from recsys.models.segments import Segments

__all__ = [
    "EASE",
    "CategoricalFMClassifier",
    "CategoricalFMRegressor",
    "DeepFMClassifier",
    "DeepFMRegressor",
    "DivergedError",
    "FMClassifier",
    "FMRanker",
    "FMRegressor",
    "FieldEncoder",
    "ImplicitALS",
    "MatrixFactorization",
    "Segments",
    "TripletMF",
]
