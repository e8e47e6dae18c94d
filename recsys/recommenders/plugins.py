"""Import and hash plug-ins: the shop's own code, named in the settings as `module:name`."""

import ast
import hashlib
import inspect
import pkgutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.core.arrays import FloatArray
from recsys.core.errors import SettingsError
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.data.history.loader.id_resolution import convert_ids_to_text


def is_plugin(name: str) -> bool:
    return ":" in name


def add_plugins_to_sys_path(workspace: Workspace) -> None:
    """Append the workspace's `plugins` directory to `sys.path`, after installed packages."""
    if workspace.plugin_directory.is_dir() and str(workspace.plugin_directory) not in sys.path:
        sys.path.append(str(workspace.plugin_directory))


def import_plugin(name: str) -> Any:
    """Import the object that `name` specifies as module:name, or raise a SettingsError."""
    if not is_plugin(name):
        raise SettingsError(
            f"{name!r} is not a valid plug-in name. Write it as module:name.",
            code="invalid_plugin_name",
            plugin=name,
        )
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SettingsError(
            f"The plug-in {name!r} cannot be imported: {error}. Its module must be installed, or "
            "be in the workspace's `plugins` directory.",
            code="plugin_import_failed",
            plugin=name,
        ) from None


def align_plugin_values(ids: pd.Index, values: Any) -> FloatArray:
    """Align a plug-in's `values` with `ids` as float32: an array by position, a Series by id."""
    if isinstance(values, pd.Series):
        if len(values) and isinstance(values.index, pd.RangeIndex):
            raise ValueError("a Series needs ids as its index. Set the index, or return an array.")
        values = (
            values.set_axis(convert_ids_to_text(values.index))
            .loc[lambda series: series.index.notna()]
            .reindex(ids)
        )
    aligned: FloatArray = pd.Series(values).to_numpy(np.float32, na_value=np.nan)
    if len(aligned) != len(ids):
        raise ValueError(f"expected {format_count(len(ids), 'value')}, got {len(aligned):,}.")
    return aligned


def compute_plugin_digests(settings: Settings) -> dict[str, str]:
    """Return the code digest of each plug-in candidate source and feature in `settings`."""
    candidate_sources = [
        name for name, count in settings.training.sources.items() if count is not False
    ]
    names = [*filter(is_plugin, candidate_sources), *settings.training.features]
    return {name: plugin_digest(name) for name in names}


def plugin_digest(name: str) -> str:
    """Hash the code of the package, `plugins` directory or module that defines `name`."""
    module_path = Path(inspect.getfile(sys.modules[import_plugin(name).__module__]))
    root = module_path
    while root.with_name("__init__.py").exists() or root.parent.name == "plugins":
        root = root.parent
    paths = sorted(root.rglob("*.py")) if root.is_dir() else [module_path]
    return compute_code_digest(
        *(path.read_bytes() for path in paths if ".ipynb_checkpoints" not in path.parts)
    )


def compute_code_digest(*sources: str | bytes) -> str:
    """Hash the Python `sources`, ignoring comments and formatting."""
    digest = hashlib.sha256()
    for source in sources:
        with suppress(SyntaxError):  # an unparsable file cannot have been imported
            digest.update(ast.unparse(ast.parse(source)).encode())
    return digest.hexdigest()[:12]
