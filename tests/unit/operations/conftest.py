import pytest

from recsys.core.workspace.paths import Workspace
from support.histories import build_history, build_purchase_log


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def tiny_history():
    """Return a History of two purchases on 2024-01-01, as of the next day, with repeats allowed."""
    return build_history(build_purchase_log(ann=["rye"], bob=["pie"]), repeats="allow")
