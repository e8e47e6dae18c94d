"""Hyperparameter search for a single method."""

import tomllib

import pytest
import tomlkit

from recsys.core.errors import RecsysError
from recsys.core.settings.toml_editor import save_settings
from recsys.ranking.tuning import HyperparameterTuner
from recsys.recommenders.registry import METHODS_BY_NAME
from support.histories import build_history, build_purchase_log


def test_search_improves_on_unseen_window(history, tmp_path):
    history = history.with_settings({"methods": {"similar_customers": {"neighbours": 1}}})
    tuner = HyperparameterTuner("similar_customers", history)
    trials = []
    result = tuner.search(600, 4, lambda options, ndcg: trials.append((ndcg, options)))
    assert all(window.end <= tuner.test_window.start for window in tuner.search_windows)
    assert len(trials) == 5
    assert result.hyperparameters == max(trials, key=lambda trial: trial[0])[1]
    assert result.metrics["gain_low"] > 0
    assert result.should_adopt

    path = tmp_path / "recsys.toml"
    path.write_text("# comment\ntop_k = 5\n[methods.fm]\nepochs = 2\n")
    save_settings(path, result.settings_section, result.hyperparameters)
    assert path.read_text().startswith("# comment\ntop_k = 5")
    expected = {"fm": {"epochs": 2}, "similar_customers": result.hyperparameters}
    assert tomllib.loads(path.read_text())["methods"] == expected


@pytest.mark.parametrize("name", [name for name, method in METHODS_BY_NAME.items() if method.space])
def test_current_options_are_valid_toml(history, name):
    current = HyperparameterTuner(name, history).current_hyperparameters
    assert tomllib.loads(tomlkit.dumps(current)) == current


def test_tuning_rejects_short_history():
    with pytest.raises(RecsysError) as raised:
        HyperparameterTuner("als", build_history(build_purchase_log(ann=["rye"])))
    assert raised.value.code == "too_little_history"
