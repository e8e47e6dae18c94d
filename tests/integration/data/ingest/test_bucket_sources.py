"""Sources on a real S3 server."""

import pandas as pd
import pyarrow as pa
import pytest

from recsys.core.errors import InputError
from recsys.data.ingest.pipeline import ingest_sources
from support.buckets import serve_bucket
from support.shop import Shop


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with serve_bucket(tmp_path_factory.mktemp("s3")) as bucket:
        yield bucket


def ingest_events(shop, *sources):
    return ingest_sources(
        shop.workspace, shop.settings, {"events": list(map(str, sources))}, None, False
    )


def write_source_files(events, directory):
    """Write `events` to `directory` in six formats, with two files that are not data."""
    chunks = [events[offset::6] for offset in range(6)]
    (directory / "event=view").mkdir(parents=True)
    views = chunks[0].query("event == 'view'")
    views.drop(columns="event").to_parquet(directory / "event=view/a.parquet")
    chunks[1].to_csv(directory / "b.csv.gz", index=False)
    chunks[2].to_csv(directory / "c.csv.zip", index=False)
    chunks[3][:300].to_excel(directory / "d [1].xlsx", index=False)
    chunks[4].to_json(directory / "e.jsonl", orient="records", lines=True, date_format="iso")
    with pa.output_stream(directory / "f.csv.zst") as file:
        file.write(chunks[5].to_csv(index=False).encode())
    (directory / "README.md").write_text("not data")
    (directory / ".hidden.csv").write_text("not data")


def test_ingest_prefix_equals_directory(bucket, small_bakery, tmp_path):
    local_shop = Shop(tmp_path / "local_shop")
    remote_shop = Shop(tmp_path / "remote_shop")
    directory = tmp_path / "logs"
    write_source_files(small_bakery.events, directory)
    for path in directory.rglob("*"):
        if path.is_file():
            (bucket / "logs" / str(path.relative_to(directory))).write_bytes(path.read_bytes())
    ingest_events(local_shop, directory)
    assert len(ingest_events(remote_shop, bucket / "logs").versions) == 6
    pd.testing.assert_frame_equal(remote_shop.read_events(), local_shop.read_events())
    assert not ingest_events(remote_shop, bucket / "logs/*.gz", bucket / "logs").versions

    (bucket / "logs/e.jsonl").write_bytes(
        (directory / "e.jsonl").read_bytes().replace(b"P001", b"P002")
    )
    [version] = ingest_events(remote_shop, bucket / "logs").versions
    assert version.path == f"{bucket}logs/e.jsonl"
    assert "Withdrew" in remote_shop.withdraw(version.path)


def test_ingest_rejects_empty_prefix(bucket, shop):
    with pytest.raises(InputError) as caught:
        ingest_events(shop, bucket / "none")
    assert caught.value.code == "no_data_file"
