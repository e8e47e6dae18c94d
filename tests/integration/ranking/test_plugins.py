"""Plug-in candidate sources and features, passed as objects."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recsys
from support import custom_plugins
from support.histories import build_history
from support.trained_ranker import limit_network_steps

LOAD_SCRIPT = """
import sys, recsys
try:
    recsys.load(sys.argv[1])
except recsys.RecsysError as error:
    print(error.code, error.values["name"])
"""


@pytest.fixture(scope="module")
def small_history(small_bakery):
    return build_history(small_bakery.events, small_bakery.products, small_bakery.customers)


@limit_network_steps()
def test_ranker_with_plugins_round_trips(small_history, tmp_path):
    sources = {custom_plugins.Regulars(skip=["P000"]): 20}
    ranker = recsys.Ranker(
        sources=sources, features=[custom_plugins.name_length, custom_plugins.variety]
    )
    names = {"source.regulars.rank", "product.custom.name_length", "customer.custom.variety"}
    assert names < set(recsys.training_table(small_history, ranker))
    model = ranker.fit(small_history)
    assert model.method == "ranker"
    path = tmp_path / "model.npz"
    model.save(path)
    pd.testing.assert_frame_equal(recsys.load(path, small_history).recommend(), model.recommend())

    # The plug-ins' module is importable from this directory, but loading must not import it.
    tests_directory = Path(custom_plugins.__file__).parents[1]
    command = [sys.executable, "-c", LOAD_SCRIPT, path]
    stdout = subprocess.check_output(command, cwd=tests_directory, text=True)
    assert stdout.startswith("not_imported support.custom_plugins:")


def test_feature_input_excludes_label_window(small_history):
    @recsys.feature(per="product")
    def newest_event(past):
        return np.full(len(past.products), past.to_frame().timestamp.max().toordinal())

    table = recsys.training_table(small_history, recsys.Ranker(features=[newest_event]))
    assert (table["product.custom.newest_event"] < table.window.map(pd.Timestamp.toordinal)).all()


def test_check_recommender_detects_block_dependence(history):
    class BlockSizeScorer(recsys.Scorer):
        def score(self, customers):
            return recsys.MatrixScores(customers.bought * customers.shape[0])

    class BlockDependent(recsys.Recommender):
        def fit_scorer(self, history):
            return BlockSizeScorer()

    with pytest.raises(AssertionError, match="other blocks"):
        recsys.testing.check_recommender(BlockDependent(), history)


@pytest.mark.parametrize(
    ("generate_values", "message"), [(np.arange, "other customers"), (np.ones, "does not vary")]
)
def test_check_feature_detects_invalid_feature(history, generate_values, message):
    @recsys.feature(per="customer")
    def invalid_feature(block):
        return generate_values(block.shape[0])

    with pytest.raises(AssertionError, match=message):
        recsys.testing.check_feature(invalid_feature, history)
