"""Plug-ins as objects, and errors for invalid plug-in names."""

from dataclasses import replace

import pandas as pd
import pytest

import recsys
from recsys.core import serialization
from recsys.core.errors import RecsysError, SettingsError
from recsys.recommenders.plugins import import_plugin
from support import custom_plugins


def test_plugin_fit_is_isolated(history):
    class MutatingRecommender(recsys.Recommender):
        def fit_scorer(self, history):
            history.bought.data[:] = 0
            return recsys.ProductScorer(pd.Series({"P009": 2, "P004": 1}))

    history = replace(history)
    lists = MutatingRecommender().fit(history, repeats="allow").recommend("C00001", k=2)
    assert lists.product_id.tolist() == ["P009", "P004"]
    assert history.bought.data.all()


def test_load_rejects_changed_feature(tmp_path, monkeypatch):
    serialization.save_object(custom_plugins.name_length, tmp_path / "feature")
    monkeypatch.setattr(custom_plugins, "name_length", custom_plugins.variety)
    with pytest.raises(RecsysError) as raised:
        serialization.load_object(tmp_path / "feature")
    assert (raised.value.code, raised.value.values["name"]) == ("feature_changed", "name_length")


@pytest.mark.parametrize(
    ("name", "code"),
    [("variety", "invalid_plugin_name"), ("support.custom_plugins:absent", "plugin_import_failed")],
)
def test_import_plugin_rejects_bad_name(name, code):
    with pytest.raises(SettingsError) as raised:
        import_plugin(name)
    assert (raised.value.code, raised.value.values["plugin"]) == (code, name)
