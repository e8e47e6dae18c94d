import os

import pytest

from recsys.flows.runtime.proxy import bypass_proxy_for_loopback

PROXY = {"HTTP_PROXY": "http://127.0.0.1:1"}
LOOPBACK = "127.0.0.1,localhost,::1"


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, None),
        (PROXY, LOOPBACK),
        (PROXY | {"NO_PROXY": "shop.invalid"}, f"shop.invalid,{LOOPBACK}"),
        (PROXY | {"no_proxy": "*", "NO_PROXY": "*"}, "*"),
    ],
)
def test_proxy_bypass_is_idempotent(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", dict(environment))
    for _ in range(2):
        bypass_proxy_for_loopback()
        assert os.environ.get("no_proxy") == os.environ.get("NO_PROXY") == expected
