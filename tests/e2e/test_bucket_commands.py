"""Commands whose sources and outputs are on a real S3 server."""

import io
import subprocess
from contextlib import closing

import pandas as pd
import pytest

from support.buckets import serve_bucket
from support.services import BIN, CommandRunner, build_environment
from support.shop import MINIMAL_TRAINING_TOML


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with serve_bucket(tmp_path_factory.mktemp("s3")) as bucket:
        yield bucket


@pytest.fixture
def bucket_cli(bucket, tmp_path_factory):
    """Yield a `cli` that starts after `bucket`, so that its commands inherit the S3 endpoint."""
    with closing(CommandRunner(tmp_path_factory.mktemp("cli"))) as runner:
        yield runner


def test_commands_support_bucket_paths(bucket, bucket_cli, small_bakery, shop):
    def get_error(*arguments):
        return bucket_cli(*arguments, cwd=shop.directory, code=1).stderr

    def read_customer_ids():
        bucket.fs.invalidate_cache()
        lists = pd.read_csv(io.BytesIO((bucket / "lists.csv").read_bytes()))
        discover = pd.read_parquet(io.BytesIO((bucket / "out/all.discover.parquet").read_bytes()))
        assert set(lists.customer_id) == set(discover.customer_id)
        return set(lists.customer_id)

    (bucket / "log.csv").write_text(small_bakery.events.to_csv(index=False))
    (bucket / "products.csv").write_text(small_bakery.products.to_csv(index=False))
    shop.workspace.settings_file.write_text(
        f'{MINIMAL_TRAINING_TOML}outputs.files = ["{bucket}out/all.parquet"]\n'
        f'[input]\nevents = ["{bucket}"]\nproducts = "{bucket}products.csv"\n'
    )
    for _ in range(2):  # the second run must not ingest the first run's lists
        bucket_cli("run", "--output", bucket / "lists.csv", cwd=shop.directory)
    assert "one of the shop's sources" in get_error("score", "--output", bucket / "log.csv")
    assert "no such bucket" in get_error("score", "--output", "s3://none/lists.csv")
    assert "no such bucket" in get_error("ingest", "s3://none/exports/")

    customer_ids = read_customer_ids()
    denied = subprocess.run(
        [BIN / "recsys", "forget", "C00001"],
        cwd=shop.directory,
        env=build_environment(AWS_SECRET_ACCESS_KEY="wrong", **bucket_cli.environment),
        capture_output=True,
        text=True,
    )
    assert denied.returncode and "access is denied" in denied.stderr
    bucket_cli("forget", "C00001", cwd=shop.directory)
    assert customer_ids - read_customer_ids() == {"C00001"}
