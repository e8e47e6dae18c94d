"""Read a saved model or estimator of any released format as the current encoding."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from recsys.core.arrays import AnyArray
from recsys.core.errors import RecsysError
from recsys.core.migrations.model_format_3 import rename_stored_names

# Increment it, and add a migration, when a stored class changes its name or attributes.
MODEL_FORMAT_VERSION = 4
_MIN_MODEL_FORMAT_VERSION = 2
_HEADER_KEY = "made"  # in the first estimator format: JSON of the class name and the parameters


def read_model_file(path: Path) -> tuple[Any, list[AnyArray]]:
    """Return the encoded value in the file at `path`, and the arrays that it refers to."""
    with np.load(path, allow_pickle=False) as npz_file:
        named_arrays = dict(npz_file)
    arrays: list[AnyArray] = []
    if _HEADER_KEY in named_arrays:
        encoded_value = _encode_estimator(named_arrays, arrays)
        _add_format_3_attributes(encoded_value, arrays)
        return encoded_value, arrays

    document_bytes, *arrays = named_arrays.values()
    document = json.loads(document_bytes.tobytes())
    if document["format"] < _MIN_MODEL_FORMAT_VERSION:
        raise RecsysError(
            f"{path} was saved by a build that was never released. Fit it again.",
            code="unreleased_format",
            path=path,
        )
    if document["format"] > MODEL_FORMAT_VERSION:
        raise RecsysError(
            f"{path} was saved by a later release. Upgrade shop-recsys to load it.",
            code="newer_format",
            path=path,
        )
    if document["format"] == 2:
        _add_format_3_attributes(document["value"], arrays)
    if document["format"] <= 3:
        rename_stored_names(document["value"])
    return document["value"], arrays


def _add_format_3_attributes(encoded_value: Any, arrays: list[AnyArray]) -> None:
    """Add the attributes that format 3 introduced, in place and at any depth.

    Both are empty: a saved CustomerHistory has no customers, and earlier encoders had no transform.
    """
    if not isinstance(encoded_value, list):
        return
    for part in encoded_value:
        _add_format_3_attributes(part, arrays)
    if encoded_value[:2] == ["object", "CustomerHistory"]:
        encoded_value[2].append(["tuple", "logged_consent", ["array", len(arrays)]])
        arrays.append(np.zeros(0, np.int8))
    if encoded_value[:2] == ["object", "FieldEncoder"]:
        encoded_value[2].append(["tuple", "asinh_parameters_", ["dict"]])


def _encode_estimator(named_arrays: dict[str, AnyArray], arrays: list[AnyArray]) -> list[Any]:
    """Encode an estimator of the first format, and append its arrays to `arrays`.

    That format has an array for each attribute, and `attribute/key` for a nested estimator's.
    """
    class_name, parameters = json.loads(str(named_arrays[_HEADER_KEY]))
    state = {name: _encode_json(value) for name, value in parameters.items()}
    nested_arrays: dict[str, dict[str, AnyArray]] = {}
    for key, array in named_arrays.items():
        attribute, _, nested_key = key.partition("/")
        if nested_key:
            nested_arrays.setdefault(attribute, {})[nested_key] = array
        elif key != _HEADER_KEY and array.ndim:
            state[attribute] = ["array", len(arrays)]
            arrays.append(array)
        elif key != _HEADER_KEY:
            state[attribute] = array.item()
    for attribute, estimator_arrays in nested_arrays.items():
        state[attribute] = _encode_estimator(estimator_arrays, arrays)
    return ["object", class_name, _encode_items(state)]


def _encode_json(value: Any) -> Any:
    if isinstance(value, dict):
        return _encode_items({key: _encode_json(item) for key, item in value.items()})
    if isinstance(value, list):
        return ["list", *map(_encode_json, value)]
    return value


def _encode_items(encoded_values: dict[str, Any]) -> list[Any]:
    return ["dict", *(["tuple", key, value] for key, value in encoded_values.items())]
