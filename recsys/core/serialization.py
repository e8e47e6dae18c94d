"""Save a fitted object as an npz file of arrays and one JSON document, and load it again.

In the document, a value is itself if JSON has its type, and otherwise the list `[tag, *parts]`.
Nothing is pickled, and loading imports no module: a file can only name classes and features
that have been imported already, and that are meant to be saved.
"""

import io
import json
import sys
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from recsys.core.arrays import AnyArray
from recsys.core.errors import RecsysError
from recsys.core.io.atomic_write import write_atomically
from recsys.core.migrations.model_files import MODEL_FORMAT_VERSION, read_model_file
from recsys.core.serializable import Serializable, SerializedByReference, is_builtin_class
from recsys.core.settings.base import Section

_COLLECTION_TYPES = {cls.__name__: cls for cls in (list, tuple, set, frozenset)}


def save_object(value: object, path: Path) -> None:
    encoder = _Encoder()
    document = json.dumps({"format": MODEL_FORMAT_VERSION, "value": encoder.encode(value)})
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, _to_byte_array(document.encode()), *encoder.arrays, allow_pickle=False)


def load_object(path: Path) -> Any:
    encoded_value, arrays = read_model_file(path)
    return _Decoder(arrays).decode(encoded_value)


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[AnyArray] = []

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.encode(value.item())
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype != object:
            self.arrays.append(value)
            return ["array", len(self.arrays) - 1]
        tag, *parts = _split_value(value)
        return [tag, *map(self.encode, parts)]


def _split_value(value: Any) -> tuple[Any, ...]:
    """Return the tag of `value`, followed by the parts that it is rebuilt from."""
    if isinstance(value, SerializedByReference):
        return "feature", value.__module__, value.name, value.digest
    if isinstance(value, Section):  # fields that JSON cannot hold are excluded from its dump
        fields = type(value).model_fields
        excluded = {name: getattr(value, name) for name in fields if fields[name].exclude}
        settings_json = value.model_dump_json(exclude_unset=True)
        return "section", _get_stored_name(type(value)), settings_json, excluded
    if isinstance(value, Serializable):
        return "object", _get_stored_name(type(value)), value.__getstate__()
    if isinstance(value, dict):
        return "dict", *value.items()
    if type(value) in _COLLECTION_TYPES.values():
        return type(value).__name__, *value
    if isinstance(value, np.ndarray):
        return "object_array", value.ravel().tolist(), value.shape
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return "sparse", (matrix.data, matrix.indices, matrix.indptr), matrix.shape
    if isinstance(value, pd.DataFrame):
        return "frame", value.to_parquet(index=True)
    if isinstance(value, pd.Series | pd.Index):
        tag = "series" if isinstance(value, pd.Series) else "index"
        return tag, pd.Series(value).to_frame("values"), value.name
    if isinstance(value, bytes):
        return "bytes", _to_byte_array(value)
    if type(value) is date:
        return "date", value.isoformat()
    raise TypeError(
        f"A {type(value).__name__} cannot be saved. A Scorer's attributes may be numbers, text, "
        "dates, arrays, sparse matrices, pandas objects, other Scorers, and collections of those."
    )


class _Decoder:
    def __init__(self, arrays: list[AnyArray]) -> None:
        self._builders: dict[str, Any] = {
            "array": arrays.__getitem__,
            "object_array": lambda items, shape: np.fromiter(items, object).reshape(shape),
            "feature": _find_feature,
            "section": _build_section,
            "object": lambda name, state: _find_class(name, Serializable).from_stored_state(state),
            "dict": lambda *items: dict(items),
            "sparse": _build_sparse_matrix,
            "frame": lambda content: pd.read_parquet(io.BytesIO(content)),
            "series": lambda frame, name: frame["values"].rename(name),
            "index": lambda frame, name: pd.Index(frame["values"]).rename(name),
            "bytes": np.ndarray.tobytes,
            "date": date.fromisoformat,
        }

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        tag = value[0]
        parts = map(self.decode, value[1:])
        if tag in _COLLECTION_TYPES:
            return _COLLECTION_TYPES[tag](parts)
        return self._builders[tag](*parts)


def _find_feature(module_name: str, name: str, digest: str) -> SerializedByReference:
    feature = getattr(sys.modules.get(module_name), name, None)
    if not isinstance(feature, SerializedByReference):
        raise _create_import_error(f"{module_name}:{name}")
    if feature.digest != digest:
        raise RecsysError(
            f"The feature {name} has changed since the model was fitted.",
            code="feature_changed",
            name=name,
        )
    return feature


def _build_section(name: str, settings_json: str, excluded: dict[str, Any]) -> Section:
    return _find_class(name, Section)(**json.loads(settings_json), **excluded)


def _build_sparse_matrix(arrays: tuple[AnyArray, ...], shape: tuple[int, int]) -> Any:
    matrix = sparse.csr_array(arrays, shape)
    matrix.check_format()
    return matrix


def _find_class[T](name: str, base: type[T]) -> type[T]:
    """Return the subclass of `base` whose stored name, or else class name, is `name`.

    If there are several, as after a notebook's cell is run again, return the latest.
    """
    classes = [base]
    for stored_class in classes:
        classes.extend(stored_class.__subclasses__())
    by_name = {stored_class.__name__: stored_class for stored_class in classes}
    by_name |= {_get_stored_name(stored_class): stored_class for stored_class in classes}
    if name not in by_name:
        raise _create_import_error(name)
    return by_name[name]


def _get_stored_name(stored_class: type) -> str:
    """Return the class's name, with its module only for a plug-in, so built-ins can move."""
    if is_builtin_class(stored_class):
        return stored_class.__name__
    return f"{stored_class.__module__}:{stored_class.__qualname__}"


def _create_import_error(name: str) -> RecsysError:
    return RecsysError(
        f"The model needs {name}. Import it before loading the model.",
        code="not_imported",
        name=name,
    )


def _to_byte_array(content: bytes) -> AnyArray:
    return np.frombuffer(content, np.uint8)
