"""The pretrained text model: its vectors, their cache, and the methods that use them."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.core.errors import SettingsError
from recsys.recommenders.text_encoder import embed_texts
from recsys.testing import check_recommender
from support.histories import build_history
from support.sparse_shop import TEXT_MODEL, build_purchase, fetch_text_model_files, simulate_tables
from support.trained_ranker import limit_network_steps


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    return tmp_path / "assets"


def test_text_model_matches_synonyms():
    names = ["coffee mug", "tea cup", "garden spade", "digging shovel", "wool scarf", None]
    products = pd.DataFrame({"product_id": list("abcdef"), "name": names})
    events = pd.concat(build_purchase(letter, customer_id=letter) for letter in "abcdef")
    history = build_history(events, products, catalogue={"text_model": TEXT_MODEL})
    lists = recsys.SimilarNames().fit(history, repeats="exclude").recommend(list("abcd"), k=1)
    assert lists.product_id.tolist() == list("badc")
    similar = recsys.BestSellers().fit(history).similar(list("abcd"), k=1)
    assert similar.product_id.tolist() == list("badc")


def test_similar_names_passes_contract_checks():
    history = build_history(*simulate_tables(), catalogue={"text_model": TEXT_MODEL})
    check_recommender(recsys.SimilarNames(), history)


@limit_network_steps()
def test_saved_ranker_needs_no_text_model_files(tmp_path, cache_directory):
    model_directory, tables = tmp_path / "model", simulate_tables()
    (model_directory / "onnx").mkdir(parents=True)
    for name, path in fetch_text_model_files().items():
        (model_directory / name).symlink_to(path)
    model = recsys.Ranker().fit(
        build_history(*tables, catalogue={"text_model": str(model_directory)})
    )
    assert model.method == "ranker" and len(list(cache_directory.rglob("*.db"))) == 1
    model.save(tmp_path / "saved")
    shutil.rmtree(model_directory)
    with pytest.raises(SettingsError) as raised:
        recsys.load(tmp_path / "saved", build_history(*tables))
    assert raised.value.code == "text_model_mismatch"
    assert raised.value.setting == "catalogue.text_model"
    lists = recsys.load(tmp_path / "saved").recommend_for(build_purchase("camping-1"))
    assert lists.product_id.str.match("camping|baking").all()


def test_text_vectors_are_cached(cache_directory):
    vectors = embed_texts(TEXT_MODEL, ["mug", "'; DROP TABLE vectors; --", "mug"])
    [path] = cache_directory.rglob("*.db")
    modified_time = path.stat().st_mtime_ns
    assert np.array_equal(embed_texts(TEXT_MODEL, ["mug"]), vectors[2:])
    assert path.stat().st_mtime_ns == modified_time
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-3)


def test_new_process_fetches_text_model_by_name(tmp_path):
    script = (
        "from recsys.recommenders.text_encoder import embed_texts\n"
        f"print(embed_texts({TEXT_MODEL!r}, ['mug']).shape)"
    )
    environment = os.environ | {"HF_ASSETS_CACHE": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"(1, 384)\n"
