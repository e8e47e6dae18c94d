"""Bypass the HTTP proxy for loopback requests. Imports no third-party library."""

import os

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def bypass_proxy_for_loopback() -> None:
    """Add the loopback hosts to `no_proxy` if a proxy is set. Repeated calls change nothing.

    HTTP clients otherwise send loopback requests to the proxy, which cannot reach them.
    """
    if not any(name.lower() in _PROXY_VARIABLES for name in os.environ):
        return
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if no_proxy != "*":
        hosts = dict.fromkeys(filter(None, [*no_proxy.split(","), *_LOOPBACK_HOSTS]))
        os.environ |= dict.fromkeys(["no_proxy", "NO_PROXY"], ",".join(hosts))
