"""The package list in pyproject.toml, from which the wheel is built."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_pyproject_lists_every_package():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    directories = {
        path.parent.relative_to(ROOT).parts
        for name in ("recsys", "flows", "expectations", "deployments")
        for path in (ROOT / name).rglob("*.py")
    }
    expected = {
        ".".join(parts if parts[0] == "recsys" else ("recsys", *parts)) for parts in directories
    }
    assert set(pyproject["tool"]["setuptools"]["packages"]) == expected
