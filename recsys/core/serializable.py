"""Base classes of the objects that a saved model or estimator may contain."""

import inspect
from typing import Any, ClassVar, Self, get_origin

from recsys.core.cache import CACHE_ATTRIBUTE
from recsys.core.errors import StoredFieldsError


class Serializable:
    """An object whose attributes are data, so that it can be saved with no pickle.

    Attributes may be numbers, text, dates, NumPy arrays, sparse matrices, pandas objects, other
    Serializables, and lists, tuples, sets and dictionaries of those. A class of this package
    declares each attribute as a dataclass field or a class-level annotation.
    """

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes, without the cached results."""
        return {name: value for name, value in vars(self).items() if name != CACHE_ATTRIBUTE}

    @classmethod
    def from_stored_state(cls, state: dict[str, Any]) -> Self:
        """Create an instance from `state`, whose keys must be the declared attributes."""
        if is_builtin_class(cls):
            declared = _get_declared_attributes(cls)
            if declared != set(state):
                raise StoredFieldsError(
                    cls.__name__, unknown=set(state) - declared, missing=declared - set(state)
                )
        instance = object.__new__(cls)
        getattr(instance, "__setstate__", vars(instance).update)(state)
        return instance


class SerializedByReference:
    """A module-level object of a plug-in. Only its name and its code's digest are saved."""

    name: str
    digest: str


def is_builtin_class(stored_class: type) -> bool:
    """Return True for a class of this package, and False for a plug-in's."""
    return stored_class.__module__.startswith("recsys.")


def _get_declared_attributes(stored_class: type) -> set[str]:
    names = set()
    for base in stored_class.__mro__:
        for name, annotation in inspect.get_annotations(base).items():
            origin: object = get_origin(annotation)
            if origin is not ClassVar:
                names.add(name)
    return names
