"""Models and estimators that a release saved give the results that they gave in that release."""

import inspect
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recsys
import recsys.models
from recsys.core.migrations.model_files import read_model_file
from recsys.core.serializable import Serializable
from recsys.models.base import Estimator
from support.release_archives import extract_archive

MODEL_NAMES = [
    *("als", "association_rules", "best_sellers", "buy_again", "categorical_fm"),
    *("category_favourites", "content", "covisitation", "deepfm", "ease", "fm", "holdout"),
    *("hybrid", "interests", "logistic", "look_alikes", "mean_rating", "mf", "new_products"),
    *("ranker", "ranker_unrated", "ranker_xgboost", "recently_viewed", "reranked", "segments"),
    *("segments_rated", "similar_customers", "similar_names", "similar_products", "triplet_mf"),
]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return extract_archive("models-format-2", tmp_path_factory.mktemp("models"))


def assert_lists_equal(actual, expected_path):
    pd.testing.assert_frame_equal(actual, pd.read_parquet(expected_path), rtol=1e-3, atol=1e-5)


@pytest.fixture(scope="module")
def frames(model_directory):
    return {
        name: pd.read_parquet(model_directory / f"{name}.parquet")
        for name in ("events", "customers")
    }


@pytest.fixture(scope="module")
def customer_history(model_directory, frames):
    """The frames, encoded once: the models have the same catalogue, and reading takes a second."""
    context = recsys.load(model_directory / "ranker.npz")._context
    return context.codebook.encode_frames(frames["events"], frames["customers"], context.settings)


@pytest.mark.parametrize("name", ["ranker", "ranker_unrated", "similar_names"])
def test_recommend_for_gives_released_lists(model_directory, frames, name):
    lists = recsys.load(model_directory / f"{name}.npz").recommend_for(**frames)
    assert_lists_equal(lists, model_directory / f"{name}.recommendations.parquet")


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_gives_released_lists(model_directory, customer_history, name):
    loaded = recsys.load(model_directory / f"{name}.npz")
    as_of_day = loaded._context.codebook.empty_history.log.as_of_day
    history = replace(customer_history, log=replace(customer_history.log, as_of_day=as_of_day))
    model = recsys.Model(loaded._context, history=history)

    for list_name in ("recommendations", "discover"):
        lists = model.recommend(name=list_name)
        assert_lists_equal(lists, model_directory / f"{name}.{list_name}.parquet")
    assert_lists_equal(model.similar(["P004", "P020"]), model_directory / f"{name}.similar.parquet")


def test_models_cover_every_stored_class(model_directory):
    assert {path.stem for path in model_directory.glob("*.npz")} == set(MODEL_NAMES)
    saved_names = set()
    for path in model_directory.glob("*.npz"):
        encoded_value, _ = read_model_file(path)  # migrates the stored class names
        saved_names.update(re.findall(r'\["object", "(\w+)"', json.dumps(encoded_value)))

    assert recsys.Model  # imports every stored class
    classes = Serializable.__subclasses__()
    for stored_class in classes:
        classes.extend(stored_class.__subclasses__())
    concrete_names = {
        stored_class.__name__
        for stored_class in classes
        if stored_class.__module__.startswith("recsys.")
        and not inspect.isabstract(stored_class)
        and not issubclass(stored_class, Estimator)
    }
    # A History and its base hold customers' events: they are pickled for workers but never saved.
    # An EligibilityFilter is saved only as its subclass RuleSet.
    assert concrete_names - saved_names == {"History", "HistoryData", "EligibilityFilter"}


def compute_output(estimator, directory):
    """Call `estimator` on the archive's input, as tests/releases/generate.py did."""
    table = pd.read_parquet(directory / "table.parquet")
    matrix = sparse.csr_array(np.load(directory / "matrix.npy"))
    if isinstance(estimator, recsys.models.FieldEncoder):
        return estimator.transform(table).toarray()
    if isinstance(estimator, recsys.models.Segments):
        return estimator.predict(matrix)
    if isinstance(estimator, recsys.models.TripletMF):
        return estimator.scores(np.arange(matrix.shape[0]))
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(table)
    if hasattr(estimator, "predict"):
        return estimator.predict(table)
    return estimator.scores(matrix)


@pytest.mark.parametrize(("release", "estimator_count"), [("aa8d9a2", 11), ("2ace474", 13)])
def test_estimators_give_released_output(tmp_path, release, estimator_count):
    paths = sorted(extract_archive(f"estimators-{release}", tmp_path).glob("*.npz"))
    assert len(paths) == estimator_count
    for path in paths:
        estimator = getattr(recsys.models, path.stem).load(path)
        expected = np.load(path.with_suffix(".output.npy"))
        actual = compute_output(estimator, tmp_path)
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4, err_msg=path.stem)
