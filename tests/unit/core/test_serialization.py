from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from recsys.core import serialization
from recsys.core.errors import RecsysError, StoredFieldsError
from recsys.core.migrations.model_files import MODEL_FORMAT_VERSION
from recsys.models import EASE
from recsys.ranking.features.columns import FeatureSpec


def reload_object(value, directory):
    serialization.save_object(value, directory / "value.npz")
    return serialization.load_object(directory / "value.npz")


def test_round_trip_keeps_plain_values(tmp_path):
    value = {"day": date(2026, 1, 2), (1, 2): [None, 1.5, {"a"}, b"\x00"], 3: frozenset({True})}
    assert reload_object(value, tmp_path) == value


def test_round_trip_keeps_arrays(tmp_path):
    labels = np.array([["a", None], [1, "b"]], object)
    series = pd.Series([1.5], ["key"], name="price")
    loaded_labels, loaded_series, loaded_matrix = reload_object(
        (labels, series, sparse.eye_array(2)), tmp_path
    )
    np.testing.assert_array_equal(loaded_labels, labels, strict=True)
    pd.testing.assert_series_equal(loaded_series, series)
    np.testing.assert_array_equal(loaded_matrix.toarray(), np.eye(2))


def test_load_rejects_renamed_attribute(tmp_path):
    spec = FeatureSpec("product")
    old_name = next(iter(vars(spec)))
    vars(spec)["renamed"] = vars(spec).pop(old_name)
    with pytest.raises(StoredFieldsError) as caught:
        reload_object(spec, tmp_path)
    assert caught.value.values["unknown"] == ["renamed"]
    assert caught.value.values["missing"] == [old_name]


def test_load_rejects_unknown_estimator_parameter(tmp_path):
    estimator = EASE()
    estimator.renamed = 1
    with pytest.raises(StoredFieldsError):
        reload_object(estimator, tmp_path)


@pytest.mark.parametrize(
    ("format_version", "code"),
    [(1, "unreleased_format"), (MODEL_FORMAT_VERSION + 1, "newer_format")],
)
def test_load_rejects_other_format(tmp_path, format_version, code):
    document = f'{{"format": {format_version}, "value": 1}}'
    np.savez(tmp_path / "model.npz", np.frombuffer(document.encode(), np.uint8))
    with pytest.raises(RecsysError) as caught:
        serialization.load_object(tmp_path / "model.npz")
    assert (caught.value.code, caught.value.path) == (code, tmp_path / "model.npz")
