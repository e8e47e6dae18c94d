"""The manual's settings are valid, and the messages that it quotes exist."""

import ast
import re
import tomllib

import pytest

from recsys.core.settings.schema import Settings
from support.manual import ROOT, read_code_blocks

PAGES = sorted(path.name for path in (ROOT / "docs").glob("*.md"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(f"docs/{page}", "toml")]
)
def test_settings_examples_are_valid(page):
    for block in read_code_blocks(f"docs/{page}", "toml"):
        values = tomllib.loads(block)
        assert Settings(**values).model_fields_set == set(values)


def test_troubleshooting_quotes_real_messages():
    source_paths = [*ROOT.glob("recsys/**/*.py"), *ROOT.glob("flows/**/*.py")]
    source_strings = "\n".join(
        str(node.value)
        for path in source_paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant)
    )
    first_columns = re.findall(
        r"^\| (`.*?`) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M
    )
    fragments = re.findall("`(.*?)`", "".join(first_columns))
    assert len(fragments) > 20
    assert [fragment for fragment in fragments if fragment not in source_strings] == []
