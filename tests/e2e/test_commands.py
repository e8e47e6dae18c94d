"""The main commands, with a real Prefect server."""

import io
import os
import subprocess
import sys
import tomllib
from datetime import timedelta

import pandas as pd

from support.histories import HEADER
from support.services import build_environment, run_without_home_directory
from support.workspaces import FIRST_DAY, create_mlflow_client, get_last_run, write_settings


def find_nested_runs(client, parent_name):
    """Return the MLflow run whose name starts with `parent_name`, and its children by name."""
    runs = client.search_runs([client.get_experiment_by_name("shop-recsys").experiment_id])
    [parent] = [run for run in runs if run.info.run_name.startswith(parent_name)]
    children = {
        run.info.run_name: run
        for run in runs
        if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    }
    return parent, children


def test_run_scores_new_customer_without_training(cli, trained_shop):
    shop = trained_shop
    shop.write_file(HEADER + f"{FIRST_DAY} 00:00,newcomer,P001,purchase,1,3,x\n", "new.csv")
    cli("run", "new.csv", "--top-k", 3, "--output", "lists.csv", cwd=shop.directory)
    assert get_last_run(shop).training is None
    lists = pd.read_csv(shop.directory / "lists.csv")
    assert set(lists.customer_id.value_counts()) == {3}
    assert "newcomer" in set(lists.customer_id)
    assert set(lists.as_of) == {str(FIRST_DAY + timedelta(1))}
    assert set(lists.model_version) == {1}


def test_run_reports_single_line_error(cli, trained_shop):
    trained_shop.write_file("a,b\n1,2\n", "invalid.csv")
    [line] = cli("run", "invalid.csv", cwd=trained_shop.directory, code=1).stderr.splitlines()
    assert "invalid.csv: found no timestamp and" in line


def test_stage_commands_use_configured_sources(cli, shop):
    shop.write_file(HEADER + "2024-01-02,007,a,purchase,1,2.5,\n2024-01-01,,b,view,,,\n", "log.csv")
    write_settings(shop, '[input]\nevents = ["../log.csv"]\n')
    cli("ingest", cwd=shop.directory)
    stdout = run_without_home_directory("recsys", "events", cwd=shop.directory).stdout
    events = pd.read_csv(io.StringIO(stdout), dtype=str)
    assert events.timestamp.tolist() == ["2024-01-01 00:00:00Z", "2024-01-02 00:00:00Z"]
    stderr = cli("train", cwd=shop.directory).stderr
    assert "too little history" in stderr
    assert "14" in stderr  # the required day count
    cli("score", "--output", "lists.parquet", cwd=shop.directory)
    lists = pd.read_parquet(shop.directory / "lists.parquet")
    assert (lists.customer_id.tolist(), lists.product_id.tolist()) == (["007"], ["b"])


def test_startup_disables_telemetry_without_heavy_imports():
    code = "import os, sys, recsys.cli.main; print(os.environ['DO_NOT_TRACK'], *sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != "DO_NOT_TRACK"}
    stdout = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    do_not_track, *module_names = stdout.split()
    assert do_not_track == "1"
    assert {"prefect", "mlflow", "great_expectations", "pandas", "numba"}.isdisjoint(module_names)


def test_compare_reports_each_method(cli, shop, small_bakery):
    bakery = small_bakery
    shop.ingest(bakery.events, products=bakery.products, customers=bakery.customers)
    methods = [
        "segments",
        "categorical_fm:iterations=5",
        "buy_again+hybrid:epochs=2",
        "hybrid:epochs=2",
    ]
    result = cli("compare", *methods, "--windows", 1, cwd=shop.directory)
    for text in ("All buyers", "no earlier purchase", "Returning", "95% from the best"):
        assert text in result.stdout

    client = create_mlflow_client(shop)
    parent, children = find_nested_runs(client, "compare")
    assert set(children) == set(methods)
    winner = max(children, key=lambda name: children[name].data.metrics["all/ndcg"])
    assert parent.data.params["winner"] == winner
    assert f"The winner is {winner}," in result.stderr
    assert parent.data.tags["mlflow.note.content"] in result.stderr
    assert {"all/ndcg", "cold/gap_low", "seconds"} <= set(children["segments"].data.metrics)
    hybrid_run_id = children["hybrid:epochs=2"].info.run_id
    assert len(client.get_metric_history(hybrid_run_id, "training_loss")) == 2

    artifact_paths = {artifact.path for artifact in client.list_artifacts(parent.info.run_id)}
    assert {"hits.png", "categorical_fm_iterations_5.field_pairs.png"} <= artifact_paths
    assert "segments.members.csv" not in artifact_paths  # it holds customer ids
    members = pd.read_csv(shop.workspace.comparison_directory / "segments.members.csv")
    assert len(members) >= len(bakery.customers)


def test_tune_reports_trial_results(cli, trained_shop):
    result = cli("tune", "--trials", 1, cwd=trained_shop.directory)
    assert set(tomllib.loads(result.stdout)["training"]) >= {"depth", "learning_rate"}
    _, trials = find_nested_runs(create_mlflow_client(trained_shop), "tune ranker")
    assert set(trials) == {"trial 0", "trial 1"}


def test_init_configures_usable_workspace(cli, shop):
    shop.write_file(
        "Order Date;Client;SKU;Qty;Colour\n13.01.2024;ann@example.com;a;1;red\n14.01.2024;b;Postage;1;\n",
        "exports/log.csv",
    )
    stdout = cli("init", "exports", cwd=shop.directory).stdout
    for text in (
        "Order Date",
        "(not used)",
        "From 2024-01-13",
        "never recommended: Postage",
        "Not enough data",
    ):
        assert text in stdout
    assert "ann@" not in stdout
    assert not shop.workspace.store_directory.exists()
    settings = tomllib.loads(shop.workspace.settings_file.read_text())
    merge_rule = {"source": "../exports", "mode": "append", "key": "line"}
    assert settings == {"input": {"events": ["../exports"], "merge": [merge_rule]}}
    shop.ingest(shop.directory / "exports")
    assert "1 in the store" in cli("forget", "ann@example.com", cwd=shop.directory).stdout


def test_google_bucket_without_credentials_contacts_nothing(listener, tmp_path):
    host = listener.url.removeprefix("http://")
    environment = build_environment(
        CLOUDSDK_CONFIG=str(tmp_path),
        GOOGLE_APPLICATION_CREDENTIALS="",
        NO_GCE_CHECK="",
        GCE_METADATA_HOST=host,
        GCE_METADATA_IP=host,
        STORAGE_EMULATOR_HOST=listener.url,
    )
    command = ["recsys", "init", "gs://shop/logs"]
    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert "gs:// needs credentials" in result.stderr
    assert listener.requests == []
