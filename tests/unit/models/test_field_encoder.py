"""The encoder of a table's fields."""

import numpy as np
import pytest

from recsys import models


def test_encoder_rejects_infinity():
    finite = {"price": [1.0, 2.0]}
    infinite = {"price": [1.0, np.inf]}
    for fitted, transformed in ((finite, infinite), (infinite, finite)):
        with pytest.raises(ValueError, match="'price' holds infinity"):
            models.FieldEncoder().fit(fitted).transform(transformed)


def test_feature_name_keeps_trailing_equals_sign():
    encoder = models.FieldEncoder().fit({"id": ["abc", "abc="]})
    assert encoder.get_feature_names_out().tolist() == ["id=abc", "id=abc=", "id=(unknown)"]
