"""What a task receives, in the flow's process and on a Dask worker. No server is started."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from types import SimpleNamespace

import pytest

from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.run_dates import RunDates
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunRecord

AS_OF = date(2024, 1, 9)


@pytest.fixture(autouse=True)
def _set_prefect_home(tmp_path, monkeypatch):
    """Prefect creates its home directory on import, so the tests import it themselves."""
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))


def create_context(directory, **settings):
    from recsys.flows.runtime.context import RunContext

    run_record = RunRecord(command="nightly", warnings=["A warning."])
    return RunContext(
        Workspace(directory),
        Settings(**settings),
        run_record,
        TemporaryStore(directory),
        RunDates.from_day(AS_OF),
    )


def send_to_worker(value):
    return pickle.loads(pickle.dumps(value))


def test_worker_context_keeps_unset_keys_unset(tmp_path):
    arms = {
        "a": {"share": 0.5, "external": True},
        "b": {"share": 0.5, "rules": {"promoted": ["x"]}},
    }
    context = create_context(
        tmp_path,
        lists={"discover": {"k": 4}},
        experiment={"since": AS_OF, "arms": arms},
        rules={"max_per_category": 2},
    )
    settings = send_to_worker(context).settings
    assert settings.rules.apply_overrides(settings.experiment.arms["b"].rules).max_per_category == 2
    assert settings.lists["discover"].model_dump(exclude_unset=True) == {
        "k": 4,
        "repeats": "exclude",
    }


def test_worker_context_omits_secrets(tmp_path):
    context = create_context(tmp_path, notify={"webhook": "https://chat.invalid/hunter2"})
    assert b"hunter2" not in pickle.dumps(context)
    received = send_to_worker(context)
    assert received.dates == RunDates.from_day(AS_OF)
    assert received.run_record.warnings == []


def test_shared_value_loads_once_per_run(tmp_path):
    from recsys.flows.runtime.shared_values import SharedValue, share_value

    for customer in ("ann", "bob"):
        context = create_context(tmp_path, dask_scheduler="tcp://127.0.0.1:1")
        value = [customer]
        with share_value(context, value) as shared, ThreadPoolExecutor(2) as pool:
            first, second = pool.map(SharedValue.get, [send_to_worker(shared) for _ in range(2)])
            assert shared.get() is value
        assert first is second and first is not value and first == value


@pytest.mark.parametrize("transfer", [lambda value: value, send_to_worker], ids=["local", "worker"])
def test_prefect_does_not_traverse_arguments(transfer):
    from prefect.utilities.collections import visit_collection

    from recsys.flows.runtime.decorators import define_task

    @define_task("Count rows")
    def count_rows(rows):
        return len(rows)

    rows, visited = [SimpleNamespace(index=0)], []

    def visit_value(value):
        visited.append(value)
        return value

    parameters = transfer(count_rows.bind_parameters(rows))
    resolved = visit_collection(parameters, visit_value, return_data=True, remove_annotations=True)
    assert resolved == {"rows": rows}
    assert not any(isinstance(value, SimpleNamespace) for value in visited)


def test_private_event_worker_can_be_drained():
    """On a cluster, an error in this call is ignored, because a worker may have crashed."""
    from recsys.flows.runtime.dask import _close_event_connections

    asyncio.run(_close_event_connections())
