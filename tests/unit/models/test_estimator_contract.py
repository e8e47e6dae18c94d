"""Behaviour that several estimators share: accuracy, validation, saving and docstrings."""

import doctest
import inspect
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from recsys import models
from support.estimator_data import SMALL_MODEL


def test_collaborative_models_find_clusters(two_clusters):
    X, is_same_cluster = two_clusters
    is_unseen = X.toarray() == 0
    for scores in (
        models.ImplicitALS(n_factors=4).fit(X).scores(X),
        models.EASE().fit(X).scores(X),
        models.TripletMF(n_factors=4).fit(X).scores(np.arange(200)),
    ):
        assert roc_auc_score(is_same_cluster[is_unseen], scores[is_unseen]) > 0.95


def test_segments_find_clusters(two_clusters):
    X, _ = two_clusters
    labels = models.Segments(n_segments=2, n_components=1).fit(X).labels_
    assert max((labels == np.arange(200) % 2).mean(), (labels != np.arange(200) % 2).mean()) > 0.95


@pytest.mark.parametrize("estimator_class", [models.ImplicitALS, models.TripletMF])
def test_wide_model_finds_clusters(two_clusters, estimator_class):
    X, is_same_cluster = two_clusters
    lists = estimator_class(n_factors=1024, n_iter=5).fit(X).recommend(3)
    assert np.take_along_axis(is_same_cluster, lists, 1).mean() > 0.98


@pytest.mark.parametrize("estimator_class", [models.ImplicitALS, models.TripletMF])
def test_recommend_validates_arguments(two_clusters, estimator_class):
    X = two_clusters[0]
    model = estimator_class(**SMALL_MODEL).fit(X)
    for invalid in (X.T, X[:-1], X[:, :-1], sparse.vstack([X, X])):
        with pytest.raises(ValueError, match=r"customers by products, \(200, 40\)"):
            model.recommend(3, exclude=invalid)
    with pytest.raises(ValueError, match="count must be at least 1"):
        model.recommend(0)
    lists = model.recommend(3, exclude=X.toarray())
    assert not np.take_along_axis(X.toarray(), lists, 1).any()


@pytest.mark.parametrize("estimator_class", [models.ImplicitALS, models.TripletMF])
@pytest.mark.filterwarnings("error")
def test_recommend_warns_of_padding(estimator_class):
    X = sparse.csr_array([[1.0, 0, 1, 1], [0, 1, 1, 1]])
    model = estimator_class(**SMALL_MODEL).fit(X)
    assert model.recommend(1, exclude=X).tolist() == [[1], [0]]
    with pytest.warns(UserWarning, match="2 row.* padded with -1"):
        assert model.recommend(2, exclude=X).tolist() == [[1, -1], [0, -1]]


@pytest.mark.parametrize(
    ("estimator_class", "name", "value"),
    [
        (models.ImplicitALS, "l2", -1),
        (models.ImplicitALS, "n_factors", 0),
        (models.TripletMF, "learning_rate", np.nan),
        (models.EASE, "max_products", 0),
        (models.FMRanker, "l2", {"all": -1}),
        (models.FMRegressor, "n_draws", 0),
        (models.Segments, "n_segments", 0),
    ],
)
def test_fit_rejects_parameter_out_of_range(estimator_class, name, value):
    with pytest.raises(ValueError, match=f"{name} must be at least"):
        estimator_class(**{name: value}).fit(np.eye(3), [1, 2, 3])


def test_saved_model_round_trips(table, two_clusters, tmp_path):
    X, y = table
    for model, inputs in (
        (
            models.CategoricalFMClassifier(**SMALL_MODEL).fit(
                X, np.where(y > 1.5, "yes", "no").astype(object)
            ),
            X,
        ),
        (models.MatrixFactorization(**SMALL_MODEL).fit(X[["who", "what"]], y), X[["who", "what"]]),
        (models.ImplicitALS(n_factors=4).fit(two_clusters[0]), two_clusters[0]),
        (models.EASE().fit(two_clusters[0]), two_clusters[0]),
        (models.Segments(n_components=2).fit(two_clusters[0]), two_clusters[0]),
    ):
        model.save(tmp_path / "model.npz")
        loaded = type(model).load(tmp_path / "model.npz")
        assert loaded.get_params() == model.get_params()
        method_name = "predict" if hasattr(model, "predict") else "scores"
        np.testing.assert_array_equal(
            getattr(loaded, method_name)(inputs), getattr(model, method_name)(inputs)
        )
    with pytest.raises(TypeError, match="not written by"):
        models.EASE.load(tmp_path / "model.npz")


def test_load_reads_released_format(tmp_path):
    encoder = {
        "made": json.dumps(["FieldEncoder", {}]),
        "names_": ["price"],
        "numeric_": [True],
        "means_": [4.0],
        "scales_": [2.0],
        "values_": [""],
        "fields_": [0],
    }
    np.savez(
        tmp_path / "model.npz",
        made=json.dumps(["FMRegressor", {"n_factors": 1}]),
        fields_=[0],
        field_names_=["price"],
        groups_=[0],
        intercepts_=[3.0],
        weights_=[[0.5]],
        factors_=[[[0.1]]],
        couplings_=[[[1.0]]],
        **{f"encoder_/{name}": value for name, value in encoder.items()},
    )
    model = models.FMRegressor.load(tmp_path / "model.npz")
    assert model.predict(pd.DataFrame({"price": [8.0]})) == pytest.approx([4])


@pytest.mark.parametrize("name", models.__all__)
def test_docstring_example_runs(name):
    estimator_class = getattr(models, name)
    example = doctest.DocTestParser().get_doctest(
        estimator_class.__doc__, {name: estimator_class}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", sorted({*models.__all__} - {"DivergedError"}))
def test_docstring_lists_parameter_defaults(name):
    estimator_class = getattr(models, name)
    type_descriptions = dict(
        line.split(" : ") for line in inspect.getdoc(estimator_class).splitlines() if " : " in line
    )
    for parameter, default in estimator_class().get_params().items():
        assert type_descriptions[parameter].endswith(f"default={default!r}".replace("'", '"'))
