"""Edit recsys.toml, preserving its other content and its comments."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from recsys.core.io.atomic_write import write_atomically


def save_settings(file: Path, section: tuple[str, ...], values: dict[str, Any]) -> None:
    with _edit_table(file, section) as table:
        table.update(values)


def prepend_tables(
    file: Path, section: tuple[str, ...], key: str, tables: list[dict[str, Any]]
) -> None:
    """Put `tables` at the start of the array of tables `key`."""
    with _edit_table(file, section) as table:
        for values in reversed(tables):
            table.setdefault(key, tomlkit.aot()).insert(0, values)


def suggest_settings(file: Path, section: str, keys: list[str], hint: str) -> None:
    """Add `hint` and a commented-out line for each of `keys`, for the user to fill in."""
    with _edit_table(file, tuple(section.split("."))) as table:
        for line in (hint, *(f'{key} = "..."' for key in keys)):
            if line not in tomlkit.dumps(table) and isinstance(table, tomlkit.items.Table):
                table.add(tomlkit.comment(line))


@contextmanager
def _edit_table(file: Path, section: tuple[str, ...]) -> Iterator[Any]:
    document = tomlkit.parse(file.read_text("utf-8-sig") if file.exists() else "")
    table: Any = document
    for name in section:
        table = table.setdefault(name, {})
    yield table
    with write_atomically(file) as temporary_path:
        temporary_path.write_text(tomlkit.dumps(document), encoding="utf-8")
