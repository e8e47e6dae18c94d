"""Temporary files, for what a run cannot keep in memory or must share with its workers."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from uuid import uuid4


class TemporaryStore:
    """Pickled objects by name, in a private directory that is deleted with its creator.

    A copy in another process uses the same directory, and does not delete it.
    """

    _parent: TemporaryStore | None = None

    def __init__(self, parent: Path | None = None) -> None:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        self._temporary_directory = TemporaryDirectory(
            prefix="recsys-", dir=parent, ignore_cleanup_errors=True
        )
        self.directory = Path(self._temporary_directory.name)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Open the `directory` of another TemporaryStore, without taking ownership of it."""
        store = cls.__new__(cls)
        store.directory = directory
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return TemporaryStore.from_directory, (self.directory,)

    def create_child(self) -> TemporaryStore:
        """Create a store in a subdirectory. The child keeps this store's directory alive."""
        child = TemporaryStore(self.directory)
        child._parent = self
        return child

    def put(self, name: str, value: object) -> None:
        """Write `value` atomically, so that a retried task is idempotent."""
        temporary_name = f".{uuid4()}"
        self.append(temporary_name, value)
        (self.directory / temporary_name).replace(self.directory / name)

    def append(self, name: str, value: object) -> None:
        with (self.directory / name).open("ab") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)

    def get(self, name: str) -> Any:
        with (self.directory / name).open("rb") as file:
            return pickle.load(file)

    def iter_appended(self, name: str) -> Iterator[Any]:
        """Yield the values appended under `name`, if any."""
        if (self.directory / name).exists():
            with (self.directory / name).open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)

    def delete(self, name: str) -> None:
        (self.directory / name).unlink(missing_ok=True)
