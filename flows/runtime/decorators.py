"""Decorators that declare flows and tasks with shared retry, logging and error handling."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from prefect import State, Task, flow, runtime, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Failed
from prefect.utilities.annotations import opaque

from recsys.core.errors import CancelledError, TransientError, to_reportable_error
from recsys.core.logs import redact_email_addresses
from recsys.core.progress import show_progress
from recsys.flows.runtime.context import is_deployed
from recsys.flows.runtime.log_forwarding import forward_worker_logs, suppress_duplicate_errors
from recsys.flows.runtime.notifications import send_alert
from recsys.flows.runtime.parameters import PARAMETER_DESCRIPTIONS
from recsys.flows.runtime.proxy import bypass_proxy_for_loopback
from recsys.flows.runtime.recording import record_interruption

_RETRY_DELAYS_SECONDS = [5.0, 60.0, 300.0]
_Opaque: Any = opaque  # mypy cannot analyze a subclass of this generic tuple


def define_flow[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Declare a flow. PARAMETER_DESCRIPTIONS are appended to the docstring, for Prefect's forms."""
    summary = inspect.getdoc(function)
    descriptions = (
        f"    {name}: {PARAMETER_DESCRIPTIONS[name]}"
        for name in inspect.signature(function).parameters
    )
    function.__doc__ = "\n".join([f"{summary}\n\nArgs:", *descriptions])
    decorator = flow(
        name=function.__name__,
        description=summary,
        flow_run_name=_get_run_name,
        persist_result=False,
        on_failure=[send_alert],
        on_crashed=[record_interruption, send_alert],
        on_cancellation=[record_interruption],
    )
    return cast(Callable[P, R], decorator(_wrap_function(function, _set_up_flow_process)))


class _OpaqueArgument(_Opaque):  # type: ignore[misc]
    """A task argument that Prefect links to the task that returned it, but does not traverse.

    Prefect otherwise visits every item of a collection and every field of a dataclass, which is
    slow, and may pass the task a copy.
    """

    def __getnewargs__(self) -> tuple[Any]:
        """Unpickle with the same value. `opaque` itself would wrap it in a tuple."""
        return (self.value,)


class TaskWrapper[**P, R]:
    """A Prefect task. Called like a function, it raises the error that the task ended with."""

    def __init__(self, task: Task[P, Any]) -> None:
        self.task = task

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        with show_progress(self.task.name):
            result = cast(Any, self.task)(**self.bind_parameters(*args, **kwargs))
        return cast(R, result.result() if isinstance(result, State) else result)

    def bind_parameters(self, *args: P.args, **kwargs: P.kwargs) -> dict[str, Any]:
        """Return the arguments by parameter name, wrapped so that Prefect passes them unchanged."""
        bound = inspect.signature(self.task.fn).bind(*args, **kwargs)
        return {name: _OpaqueArgument(value) for name, value in bound.arguments.items()}


def define_task[**P, R](
    name: str, run_name: str | None = None
) -> Callable[[Callable[P, R]], TaskWrapper[P, R]]:
    """Declare a task whose arguments are not hashed or traversed and whose result is not stored."""
    decorator = task(
        name=name,
        task_run_name=run_name or name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_DELAYS_SECONDS),
        retry_delay_seconds=_RETRY_DELAYS_SECONDS,
        retry_condition_fn=_should_retry,
    )
    return lambda function: TaskWrapper(decorator(_wrap_function(function, _set_up_task_process)))


def _wrap_function[**P, R](
    function: Callable[P, R], set_up_process: Callable[[], None]
) -> Callable[P, R | State[Any]]:
    """Call `set_up_process` first, and turn an error into a state that quotes no shop data.

    Prefect would record a raised error as an unexpected exception, with its traceback.
    """

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R | State[Any]:
        set_up_process()
        try:
            return function(*args, **kwargs)
        except (Exception, KeyboardInterrupt) as error:
            reportable = to_reportable_error(error)
            state_type = Cancelled if isinstance(reportable, CancelledError) else Failed
            return state_type(message=redact_email_addresses(str(reportable)), data=reportable)

    return call_function


def _set_up_flow_process() -> None:
    """Set up the process, in case the CLI has not, as when a Prefect worker starts the flow."""
    bypass_proxy_for_loopback()
    suppress_duplicate_errors()


def _set_up_task_process() -> None:
    flow_run_context = FlowRunContext.get()
    if flow_run_context and flow_run_context.detached:  # the task runs on a Dask worker
        forward_worker_logs()


def _get_run_name() -> str:
    run = runtime.flow_run
    parameters = run.parameters
    if "start" in parameters:
        return f"{run.flow_name} {parameters['start']} to {parameters['end']}"
    day = parameters.get("as_of") or f"{run.scheduled_start_time:%Y-%m-%d %H:%M} UTC"
    return f"{run.flow_name} {day}"


def _should_retry(task: Any, task_run: Any, state: Any) -> bool:
    """Return True if `state` holds a TransientError in a deployed run. CLI runs never retry."""
    return isinstance(state.data, TransientError) and is_deployed()
