"""The tutorial's commands run from top to bottom, and its placement recipes give lists."""

import shlex
import tomllib

import pandas as pd

from recsys.lookup import list_for
from support.manual import read_code_blocks
from support.shop import MINIMAL_TRAINING_TOML

TUTORIAL = "docs/tutorial.md"


def test_tutorial_runs(cli, shop, monkeypatch):
    monkeypatch.chdir(shop.directory)
    [export_code] = read_code_blocks(TUTORIAL, "python")
    exec(export_code)
    *first_commands, score_command = (
        shlex.split(block)[1:] for block in read_code_blocks(TUTORIAL, "sh")
    )
    settings_file = shop.workspace.settings_file
    settings_file.write_text(MINIMAL_TRAINING_TOML)
    for arguments in first_commands:
        cli(*arguments, cwd=shop.directory)

    [rules] = read_code_blocks(TUTORIAL, "toml")
    recipes = read_code_blocks("docs/placements.md", "toml")
    settings_file.write_text("\n".join([settings_file.read_text(), rules, *recipes]))
    cli(*score_command, cwd=shop.directory)
    [blocked_id] = tomllib.loads(rules)["rules"]["blocked_products"]
    assert blocked_id not in set(pd.read_csv("lists.csv").product_id)
    assert len(list_for("C00017", "workspace", name="home")) == 8
    assert len(list_for("C00017", "workspace", name="category_page", value="cake")) == 6
    assert len(list_for("C00017", "workspace", name="newsletter")) == 4
