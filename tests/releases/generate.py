"""Write the fixtures of a release, from a simulated bakery. Run it with that release's Python.

    python generate.py workspace|reexports|models|estimators WORKING_DIRECTORY ARCHIVE

A workspace stores absolute paths, so give a neutral WORKING_DIRECTORY, such as /srv/shop.
Only the documented commands and API are used, so that the script runs on every release.
"""

import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import recsys
import recsys.models

SETTINGS = """\
time_zone = "Europe/London"
retention_days = 36500
extra_lists = true
training = { windows = 3, max_trees = 20 }
methods = { fm = { epochs = 3, factors = 8 } }

[input]
events = ["../exports"]
products = "../products.csv"
customers = "../customers.csv"

[rules]
blocked_products = ["P013"]
restrictions = [{ customer = "diet", value = "vegan", needs = { vegan = "yes" } }]

[lists.newsletter]
k = 3
not_again_for_days = 14

[experiment]
name = "spring"
since = 2026-04-01

[experiment.arms]
control = { share = 0.3, method = "best_sellers" }
champion = { share = 0.7 }
"""
ERASED_CUSTOMER_ID = "C00007"
MODEL_SETTINGS = {
    "rules": {
        "blocked_products": ["P013"],
        "blocks": [{"categories": ["drink"], "until": "2026-12-31"}],
        "pins": [{"product": "P002", "rank": 2}],
        "restrictions": [{"customer": "diet", "value": "vegan", "needs": {"vegan": "yes"}}],
    },
    "lists": {"cheap": {"k": 3, "where": {"price": {"max": 5}}}},
    "extra_lists": True,
    "outputs": {"audience_size": 10},
    "attribution": {},
    "experiment": {
        "name": "spring",
        "since": "2026-05-01",
        "arms": {"control": {"share": 0.5, "method": "best_sellers"}, "champion": {"share": 0.5}},
    },
}


def load_frames(customer_count):
    """Return the events, products and customers of the first `customer_count` customers."""
    from recsys.testing import example_frames

    events, products, customers = example_frames()
    customers = customers.head(customer_count)
    is_included = events.customer_id.isin(customers.customer_id) | events.customer_id.isna()
    return events[is_included], products, customers


def run_command(directory, *arguments):
    """Run `recsys` in `directory` and return its standard output."""
    command = [Path(sys.executable).with_name("recsys"), *arguments]
    return subprocess.check_output(command, cwd=directory, text=True)


def export_period(events, path, first_day, end_day):
    """Write the events from `first_day` up to, but not including, `end_day`."""
    is_in_period = events.timestamp.between(first_day, end_day, inclusive="left")
    events[is_in_period].to_csv(path, index=False)


def record_state(directory, name):
    """Copy the stored events, the source versions and the published tables to expected/`name`."""
    output_directory = directory / "expected" / name
    output_directory.mkdir(parents=True)
    for command in ("events", "sources", "uplift"):
        (output_directory / f"{command}.txt").write_text(run_command(directory, command))
    with closing(sqlite3.connect(directory / "workspace/lists.db")) as connection:
        for table in ("recommendations", "newsletter", "assignments"):
            rows = pd.read_sql(f"SELECT * FROM {table}", connection)
            rows.to_csv(output_directory / f"{table}.csv", index=False)


def write_workspace(directory):
    """Write a workspace, and what the release gave for it before and after one more run."""
    events, products, customers = load_frames(300)
    export_directory = directory / "exports"
    export_directory.mkdir()
    (directory / "workspace").mkdir()
    (directory / "workspace/recsys.toml").write_text(SETTINGS)
    products.to_csv(directory / "products.csv", index=False)
    customers.to_csv(directory / "customers.csv", index=False)

    export_period(events, export_directory / "events.csv", "2026-04-01", "2026-04-27")
    run_command(directory, "run")

    # A second, overlapping version of the same file, a new price, and a file that is withdrawn.
    export_period(events, export_directory / "events.csv", "2026-04-01", "2026-05-29")
    products.loc[0, "price"] += 1
    products.to_csv(directory / "products.csv", index=False)
    test_orders = events[events.event == "purchase"].tail(20).assign(customer_id="TEST")
    test_orders.assign(timestamp="2026-05-20 12:00").to_csv(
        export_directory / "test.csv", index=False
    )
    run_command(directory, "ingest")
    run_command(directory, "withdraw", "exports/test.csv")
    run_command(directory, "run")
    run_command(directory, "forget", ERASED_CUSTOMER_ID)
    record_state(directory, "released")

    # The next export repeats the erased customer's events.
    export_period(events, directory / "next.csv", "2026-04-01", "2026-05-31")
    backup = directory.with_suffix(".backup")
    shutil.copytree(directory / "workspace", backup)
    run_command(directory, "run", "next.csv")
    record_state(directory, "next_night")
    run_command(directory, "rollback")
    record_state(directory, "rolled_back")
    shutil.rmtree(directory / "workspace")
    backup.rename(directory / "workspace")


def write_reexports(directory):
    """Ingest an export twice. The second lacks one order, and has a guest's at another time."""
    header = "timestamp,customer_id,product_id,quantity,price,order_id\n"
    rows = [f"2024-01-{day:02} 10:00,{f'c{day}' * (day > 5)},p,1,3,{day}\n" for day in range(1, 31)]
    for lines in (rows, [rows[0], rows[1].replace("10:00", "11:00"), *rows[2:10], *rows[11:]]):
        (directory / "orders.csv").write_text(header + "".join(lines))
        run_command(directory, "ingest", "orders.csv")
    (directory / "events.csv").write_text(run_command(directory, "events"))
    for path in (directory / "workspace").iterdir():
        if path.is_dir() and path.name != "store":
            shutil.rmtree(path)


def create_recommenders():
    """Return every built-in method by file name, with small dimensions."""
    recommenders = {}
    for name in recsys.__all__:
        member = getattr(recsys, name)
        if not isinstance(member, type) or not issubclass(member, recsys.Recommender):
            continue
        if name not in ("Recommender", "Ranker", "Reranked"):
            options = {"factors": 4} if "factors" in member.model_fields else {}
            recommenders[member.name] = member(**options)
    recommenders["reranked"] = recsys.Reranked(base=recsys.BuyAgain(), by=recsys.Content())
    recommenders["ranker"] = recsys.Ranker(windows=3, max_trees=20)
    recommenders["ranker_xgboost"] = recsys.Ranker(
        sources={"mean_rating": 5}, windows=3, max_trees=20, learner="xgboost"
    )
    recommenders["segments_rated"] = recsys.Segments(cluster="products", by="rating")
    return recommenders


def write_models(directory):
    """Write a model of each method, and the lists that it gave for a few customers."""
    events, products, customers = load_frames(300)
    products["parent_id"] = products.product_id.replace({"P001": "P000"})
    history = recsys.History.from_frames(events, products, customers)
    text_history = recsys.History.from_frames(
        events,
        products,
        customers,
        catalogue={"text_model": "Xenova/all-MiniLM-L6-v2"},
        currency={"main": "EUR"},
    )
    unrated_history = recsys.History.from_frames(
        events[events.event != "rating"], products, customers
    )
    models = {}
    for name, recommender in create_recommenders().items():
        source = text_history if name == "similar_names" else history
        models[name] = recommender.fit(source, **MODEL_SETTINGS)
    # Without ratings, the source mean_rating is stored as a placeholder.
    models["ranker_xgboost"].save(directory / "ranker_xgboost.npz")
    models["ranker_unrated"] = recsys.load(directory / "ranker_xgboost.npz", unrated_history)
    models["holdout"] = recsys.BestSellers().fit(
        history, holdout={"share": 0.1, "since": "2026-05-01"}
    )

    customers = customers.head(8)
    events = events[events.customer_id.isin(customers.customer_id)]
    events.to_parquet(directory / "events.parquet")
    customers.to_parquet(directory / "customers.parquet")
    for name, model in models.items():
        model.save(directory / f"{name}.npz")
        lists = model.recommend_for(events, customers=customers)
        lists.to_parquet(directory / f"{name}.recommendations.parquet")
        lists = model.recommend_for(events, customers=customers, name="discover")
        lists.to_parquet(directory / f"{name}.discover.parquet")
        model.similar(["P004", "P020"]).to_parquet(directory / f"{name}.similar.parquet")


def write_estimators(directory):
    """Write each public estimator, its input, and its output for that input."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("abcdef"), 200) for name in ("user", "item")})
    target = rng.normal(size=200) + (table.user == table.item).to_numpy()
    matrix = sparse.csr_array((rng.random((30, 12)) < 0.3).astype(np.float32))
    table.to_parquet(directory / "table.parquet")
    np.save(directory / "matrix.npy", matrix.toarray())
    for name in sorted(set(recsys.models.__all__) - {"DivergedError"}):
        estimator = getattr(recsys.models, name)()
        if "n_factors" in estimator.get_params():
            estimator.set_params(n_factors=2)
        if "n_iter" in estimator.get_params():
            estimator.set_params(n_iter=10)
        if name == "FieldEncoder":
            output = estimator.fit(table).transform(table).toarray()
        elif name.endswith("Classifier"):
            output = estimator.fit(table, target > 0).predict_proba(table)
        elif name.endswith(("Regressor", "Factorization")):
            output = estimator.fit(table, target).predict(table)
        elif name == "FMRanker":
            output = estimator.fit(table, target > 0, groups=table.user).predict(table)
        elif name == "Segments":
            output = estimator.set_params(n_components=2).fit(matrix).predict(matrix)
        elif name == "TripletMF":
            output = estimator.fit(matrix).scores(np.arange(matrix.shape[0]))
        else:
            output = estimator.fit(matrix).scores(matrix)
        estimator.save(directory / f"{name}.npz")
        np.save(directory / f"{name}.output.npy", output)


def main(kind, working_directory, archive_path):
    writers = {"workspace": write_workspace, "reexports": write_reexports}
    writers |= {"models": write_models, "estimators": write_estimators}
    directory = Path(working_directory)
    directory.mkdir(parents=True)
    writers[kind](directory)
    with tarfile.open(archive_path, "w:xz") as archive:
        for path in sorted(directory.iterdir()):
            archive.add(path, path.name)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
