"""The public estimators pass scikit-learn's own checks."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from recsys import models
from support.estimator_data import SMALL_MODEL


@pytest.mark.parametrize(
    "estimator",
    [
        models.FMRegressor(**SMALL_MODEL),
        models.FMClassifier(**SMALL_MODEL, n_draws=5),
        models.DeepFMRegressor(**SMALL_MODEL),
        models.DeepFMClassifier(**SMALL_MODEL),
        models.ImplicitALS(n_factors=4, n_iter=30),
        models.EASE(),
        models.Segments(n_segments=3),
        models.TripletMF(**SMALL_MODEL),
        models.FMRanker(**SMALL_MODEL),
        models.FieldEncoder(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_passes_sklearn_checks(estimator):
    reason = "a DataFrame's columns are fields, and are standardised"
    expected_failures = {
        f"check_{role}_data_not_an_array": reason for role in ("classifier", "regressor")
    }
    check_estimator(estimator, expected_failed_checks=expected_failures)
