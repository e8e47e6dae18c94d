"""A bucket on a real S3 server."""

from contextlib import contextmanager
from uuid import uuid4

import pytest
from s3fs import S3FileSystem

from recsys.core.io.object_storage import resolve_path
from support.services import run_s3_server


@contextmanager
def serve_bucket(directory):
    """Start a server in `directory`, point the environment at it, and yield an empty bucket."""
    with run_s3_server(directory) as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        S3FileSystem.clear_instance_cache()  # a cached client has an earlier server's endpoint
        bucket = resolve_path(f"s3://shop-{uuid4().hex[:8]}")
        bucket.mkdir()
        yield bucket
