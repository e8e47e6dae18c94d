"""pyproject.toml declares what the source imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]


def find_imported_modules():
    for directory in ("recsys", "flows", "expectations", "deployments"):
        for path in (ROOT / directory).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module


def normalize_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_imports_are_declared_with_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = list(project["dependencies"])
    for extra_requirements in project["optional-dependencies"].values():
        requirements += extra_requirements
    declared = {normalize_name(requirement) for requirement in requirements if ">=" in requirement}

    imported = {name.split(".")[0] for name in find_imported_modules()}
    third_party = imported - sys.stdlib_module_names - {"recsys"}
    assert "numba" in third_party
    distributions = packages_distributions()
    for name in third_party:
        assert declared & set(map(normalize_name, distributions.get(name, []))), name
