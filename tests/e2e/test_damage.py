"""A command names a corrupt file in one line, and another command repairs it."""

import shutil

import pandas as pd
import pytest

from recsys.lookup import list_for
from support.corrupt_files import find_first_file, truncate_file
from support.histories import HEADER
from support.shop import MINIMAL_TRAINING_TOML, Shop

LOG = HEADER + "2024-01-01,ann,rye,purchase,1,3,1\n2024-01-02,bob,pie,purchase,1,3,2\n"


@pytest.fixture(scope="module")
def intact_shop(cli, tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("intact"))
    shop.workspace.settings_file.write_text(MINIMAL_TRAINING_TOML)
    cli("run", shop.write_file(LOG), cwd=shop.directory)
    return shop


@pytest.mark.parametrize(
    ("pattern", "failing_command", "repair_command"),
    [
        ("journal/*", None, "status"),
        ("lists.db", "explain", "score"),
        ("explanations.arrow", "explain", "score"),
        ("mlflow/mlflow.db", "score", None),
        ("mlflow/artifacts/models/*/artifacts/artifacts/recommender.npz", "score", "run"),
    ],
)
def test_command_names_corrupt_file(
    cli, intact_shop, tmp_path, pattern, failing_command, repair_command
):
    shutil.copytree(intact_shop.workspace.root, tmp_path / "workspace")
    shop = Shop(tmp_path)
    file = find_first_file(shop, pattern)
    truncate_file(file)
    if failing_command:
        arguments = ["ann"] if failing_command == "explain" else []
        stderr = cli(failing_command, *arguments, cwd=tmp_path, code=1).stderr
        assert stderr.splitlines()[-1].startswith(f"Error: {file} is damaged. ")
    if not repair_command:
        file.unlink()
    assert "Traceback" not in cli(repair_command or "run", cwd=tmp_path).stderr
    assert "pie" in cli("explain", "ann", cwd=tmp_path).stdout


def test_run_without_lists_succeeds(cli, shop):
    log = shop.write_file(HEADER + "2024-01-01,ann,rye,purchase,1,3,1\n")
    assert "No customer has a list" in cli("run", log, cwd=shop.directory).stderr
    assert "for 0 customers" in cli("status", cwd=shop.directory).stdout
    cli("run", shop.write_file(LOG), "--output", "lists.csv", cwd=shop.directory)
    assert len(pd.read_csv(shop.directory / "lists.csv")) == 2
    assert [row["product_id"] for row in list_for("ann", shop.workspace.root)] == ["pie"]
