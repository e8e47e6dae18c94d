"""Errors for a text model that cannot be found."""

import pytest

from recsys.core.errors import SettingsError
from recsys.recommenders.text_encoder import embed_texts


def test_embed_texts_rejects_empty_directory(tmp_path):
    with pytest.raises(SettingsError) as raised:
        embed_texts(str(tmp_path), ["mug"])
    assert raised.value.code == "text_model_file_missing"
    assert raised.value.path == tmp_path / "onnx/model.onnx"


def test_embed_texts_rejects_relative_path():
    with pytest.raises(SettingsError) as raised:
        embed_texts("./models/mine", ["mug"])
    assert raised.value.code == "text_model_download_failed"
    assert raised.value.setting == "catalogue.text_model"
