"""`sources` and `withdraw`, as commands and as a deployment."""

from datetime import timedelta

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from support.services import list_artifacts, run_deployment
from support.shop import MINIMAL_TRAINING_TOML
from support.workspaces import FIRST_DAY, read_lists, write_settings


def test_withdrawal_is_reversible(cli, up, trained_shop):
    shop = trained_shop
    write_settings(shop, MINIMAL_TRAINING_TOML)
    result = cli("run", "next.csv", cwd=shop.directory)
    assert f"Changes since the lists of {FIRST_DAY}" in result.stderr
    _header, _first_version, second_version = cli("sources", cwd=shop.directory).stdout.splitlines()
    assert f"{FIRST_DAY}  {DEFAULT_END_DATE - timedelta(1)}" in second_version

    assert "Withdrew version 2" in cli("withdraw", "next.csv", cwd=shop.directory).stderr
    assert "was left out" in cli("run", "next.csv", cwd=shop.directory).stderr
    assert set(read_lists(shop).as_of) == {str(FIRST_DAY)}

    parameters = {"workspace": str(shop.workspace.root), "source": "2", "undo": True}
    run = run_deployment(up.prefect, "withdraw/withdraw", parameters=parameters)
    assert run["state_name"] == "Completed", run["state"]["message"]
    [artifact] = [
        item for item in list_artifacts(up.prefect, run["id"]) if item["key"] == "sources"
    ]
    assert "next" in artifact["data"] and "withdrawn" not in artifact["data"]
    assert shop.store.get_default_as_of() == DEFAULT_END_DATE
