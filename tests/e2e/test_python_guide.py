"""The code in the Python guide runs from top to bottom, with its plug-ins in a nightly run."""

import re
import sys

from support.manual import read_code_blocks
from support.trained_ranker import limit_network_steps


def test_guide_runs(cli, bakery, shop, monkeypatch):
    monkeypatch.chdir(shop.directory)
    monkeypatch.setattr(sys, "path", [str(shop.workspace.plugin_directory), *sys.path])
    code_blocks = read_code_blocks("docs/python.md", "python")
    [plugin_code] = [code for code in code_blocks if code.startswith("# bakery_plugins.py")]
    code_blocks.remove(plugin_code)
    shop.write_file(plugin_code, "workspace/plugins/bakery_plugins.py")
    settings = read_code_blocks("docs/python.md", "toml")[0]
    shop.workspace.settings_file.write_text(
        settings.replace("]", "]\nwindows = 1\nmax_trees = 10", 1)
    )
    events_file = shop.write_file(bakery.events)
    products_file = shop.write_file(bakery.products)
    result = cli("run", events_file, "--products", products_file, "--verbose", cwd=shop.directory)
    assert "Window from" in result.stderr
    assert re.search(r"method +NDCG", result.stdout)
    assert re.search(r"ranker +0\.\d{3}", result.stdout)
    assert "NDCG: accuracy" in result.stdout
    assert result.stderr.splitlines()[-1] == f"Report: {shop.workspace.report_file.resolve()}"

    variables = {}
    with limit_network_steps():
        exec("\n".join(code_blocks), variables)
    assert variables["model"].method == "ranker" and len(variables["lists"]) == 6000
