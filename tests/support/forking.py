"""The fork server behind the `cli` fixture. Run this file with the argument DIRECTORY.

It starts a command's Prefect server on DIRECTORY, preloads what every command would load, and
prints that server's address. It then reads one JSON request per line of standard input, runs
`recsys` in a fork, and prints one JSON response.

Preloading must start no thread and no OpenMP pool, because neither survives a fork.
"""

import importlib
import json
import multiprocessing
import os
import pkgutil
import resource
import shutil
import signal
import sys
import traceback
from contextlib import suppress
from functools import partialmethod
from pathlib import Path
from tempfile import TemporaryFile

from recsys.cli.bootstrap import start_flow_runtime
from recsys.cli.main import main
from recsys.core.memory import configure_allocators

UNHANDLED_EXCEPTION_EXIT_CODE = 70
LAZILY_IMPORTED_MODULES = (
    "alembic.command",
    "anyio._backends._asyncio",
    "git",
    "jinja2.ext",
    "mlflow.pyfunc",
    "mlflow.store.model_registry.sqlalchemy_workspace_store",
    "mlflow.store.tracking.sqlalchemy_workspace_store",
    "mlflow.tracing.processor.otel",
    "prefect.flow_engine",
    "prefect.task_engine",
    "prefect.utilities.visualization",
)


def preload_modules():
    import sqlalchemy.orm
    from mlflow.utils.requirements_utils import _init_packages_to_modules_map

    importlib.import_module("recsys.flows.nightly")
    for module_name in LAZILY_IMPORTED_MODULES:
        with suppress(ImportError):  # some are optional dependencies of a library
            importlib.import_module(module_name)
    sqlalchemy.orm.configure_mappers()
    _init_packages_to_modules_map()  # `log_model` reads the metadata of every installed package


def preload_kernels():
    """Load each kernel's signatures from numba's disk cache."""
    import numba
    from numba.core.dispatcher import Dispatcher

    numba.njit(lambda: 0)()  # initializes the compiler, even if the cache is empty
    modules = [module for name, module in sys.modules.items() if name.startswith("recsys.")]
    values = [value for module in modules for value in vars(module).values()]
    for kernel in {value for value in values if isinstance(value, Dispatcher)}:
        if kernel.stats.cache_path:
            for signature, *_ in kernel._cache._cache_file._load_index():
                kernel.compile(signature)


def cache_templates(cache_directory):
    """Share the compiled templates of the report and the Data Docs between forks."""
    import jinja2

    cache_directory.mkdir()
    cache = jinja2.FileSystemBytecodeCache(str(cache_directory))
    jinja2.Environment.__init__ = partialmethod(jinja2.Environment.__init__, bytecode_cache=cache)


def cache_mlflow_database(template_file):
    """Migrate an empty MLflow database for the first workspace, and copy it for later ones."""

    def wrap_function(create_database):
        def create_or_copy(file):
            if template_file.exists():
                shutil.copyfile(template_file, file)
            else:
                create_database(file)
                shutil.copyfile(file, template_file)

        return create_or_copy

    replace_function("recsys.operations.registry.local_store._create_database", wrap_function)


def replace_function(target, create_replacement):
    """Replace the function with the dotted name `target` by `create_replacement(function)`."""
    owner_name, function_name = target.rsplit(".", 1)
    try:
        owner = pkgutil.resolve_name(owner_name)
        function = getattr(owner, function_name)
    except (ImportError, AttributeError) as error:
        raise LookupError(f"The fault injection target {target} does not exist.") from error
    setattr(owner, function_name, create_replacement(function))


def kill_on_call(target, call_number, signal_number=signal.SIGKILL):
    """Send `signal_number` to this process at the start of call `call_number` to `target`."""
    calls = []

    def wrap_function(function):
        def count_call(*arguments, **options):
            calls.append(None)
            if len(calls) == call_number:
                os.kill(os.getpid(), signal_number)
            return function(*arguments, **options)

        return count_call

    replace_function(target, wrap_function)


def raise_on_call(target, key):
    """Make `target` raise `KeyError(key)`, which no caller handles."""

    def raise_error(*_, **__):
        raise KeyError(key)

    replace_function(target, lambda _: raise_error)


def run_command(arguments, cwd, kill=None, fail=None, file_limit=None):
    """Run `recsys` with `arguments` in this process, and return its exit code."""
    try:
        os.chdir(cwd)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        sys.argv = ["recsys", *arguments]
        if kill:
            kill_on_call(*kill)
        if fail:
            raise_on_call(*fail)
        if file_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
        main()
    except SystemExit as system_exit:
        if isinstance(system_exit.code, str):
            print(system_exit.code, file=sys.stderr)
        return int(bool(system_exit.code))
    except BaseException:
        traceback.print_exc()
        return UNHANDLED_EXCEPTION_EXIT_CODE
    return 0


def run_in_fork(request):
    """Return the exit code and the output of `run_command(**request)` in a child process."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        if not (child_id := os.fork()):
            exit_code = UNHANDLED_EXCEPTION_EXIT_CODE
            try:
                os.dup2(stdout.fileno(), 1)
                os.dup2(stderr.fileno(), 2)
                exit_code = run_command(**request)
                sys.stdout.flush()
                EventsWorker.drain_all()
                APILogWorker.drain_all()
            finally:
                os._exit(exit_code)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])
        stdout.seek(0)
        stderr.seek(0)
        return {"code": exit_code, "stdout": stdout.read(), "stderr": stderr.read()}


def serve_requests(directory):
    configure_allocators()
    # Under other start methods, the tracker of tqdm's lock outlives each fork and warns of a leak.
    multiprocessing.set_start_method("fork")
    with start_flow_runtime(directory, requires_data=False):
        preload_modules()
        preload_kernels()
        cache_templates(directory / "templates")
        cache_mlflow_database(directory / "mlflow.db")
    address = {name: os.environ[name] for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")}
    print(json.dumps(address), flush=True)
    for line in sys.stdin:
        print(json.dumps(run_in_fork(json.loads(line))), flush=True)


if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]))
