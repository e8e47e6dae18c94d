"""The layout of the directory that holds a shop's settings, data, models and lists."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from recsys.core.errors import RecsysError
from recsys.core.io.object_storage import is_remote, resolve_path


class _WorkspacePath:
    def __init__(self, name: str) -> None:
        self.relative_path = name

    def __get__(self, workspace: Workspace, owner: type) -> Path:
        return workspace.root / self.relative_path


@dataclass(frozen=True)
class Workspace:
    root: Path
    _acquired_locks: set[str] = field(default_factory=set, compare=False, repr=False)

    settings_file = _WorkspacePath("recsys.toml")
    plugin_directory = _WorkspacePath("plugins")
    store_directory = _WorkspacePath("store")
    staging_directory = _WorkspacePath("staging")
    scratch_directory = _WorkspacePath("scratch")  # a run's shards, and their lists
    quarantine_directory = _WorkspacePath("quarantine")
    expectations_directory = _WorkspacePath("expectations")
    data_docs_directory = _WorkspacePath("data_docs")
    mlflow_directory = _WorkspacePath("mlflow")
    prefect_directory = _WorkspacePath("prefect")
    password_file = _WorkspacePath("prefect/password.txt")
    comparison_directory = _WorkspacePath("comparison")
    run_log_directory = _WorkspacePath("journal")
    monitoring_directory = _WorkspacePath("monitoring")
    backfill_directory = _WorkspacePath("backfill")
    rotation_directory = _WorkspacePath("rotation")
    token_file = _WorkspacePath("service-token.txt")
    lists_file = _WorkspacePath("lists.db")
    explanations_file = _WorkspacePath("explanations.arrow")
    arm_explanations_directory = _WorkspacePath("explanations")  # for an experiment's other arms
    experiment_log_file = _WorkspacePath("experiments.json")
    arm_pins_file = _WorkspacePath("arm-pins.parquet")
    output_manifest_file = _WorkspacePath("outputs.json")
    report_file = _WorkspacePath("report.html")
    report_url_file = _WorkspacePath("prefect/report-url.txt")  # exists while `recsys up` runs

    def get_report_url(self) -> str:
        """Return the report's HTTP URL while it is served, or else its file URL."""
        if self.report_url_file.exists():
            return self.report_url_file.read_text("utf-8")
        return self.report_file.resolve().as_uri()

    def resolve_path(self, name: str) -> Path:
        """Resolve a configured path: a bucket URL, or a path relative to the workspace."""
        return resolve_path(name, self.root)

    def get_rotation_file(self, list_name: str, day: date) -> Path:
        """Return the file that holds the rotating list `list_name` as published for `day`."""
        return self.rotation_directory / list_name / f"{day}.parquet"

    def list_explanation_files(self) -> list[Path]:
        """Return the explanations file of each arm that has lists."""
        files = [
            self.explanations_file,
            *sorted(self.arm_explanations_directory.glob("[!.]*.arrow")),
        ]
        return list(filter(Path.exists, files))

    def create(self) -> None:
        """Create the directory with mode 0700. The mode is set once, so its owner can change it."""
        marker_file = self.root / ".private"
        if not marker_file.exists():
            self.root.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):  # another user owns the directory
                self.root.chmod(0o700)
            marker_file.touch()

    def has_store(self) -> bool:
        return (self.store_directory / "manifest.json").exists()

    def require_data(self) -> None:
        if not (self.store_directory.exists() or self.run_log_directory.exists()):
            raise RecsysError(
                f"{self.root} holds no data. Specify the shop's workspace, or ingest data with "
                "`recsys run`.",
                code="empty_workspace",
                path=self.root,
            )

    def is_managed_path(self, path: Path) -> bool:
        """Return True if `path` is, or is inside, a path declared above, and not a user's file."""
        names = [
            attribute.relative_path
            for attribute in vars(Workspace).values()
            if isinstance(attribute, _WorkspacePath)
        ]
        managed_paths = (self.root.resolve() / name for name in names)
        return not is_remote(path) and any(map(path.is_relative_to, managed_paths))

    def is_locked(self) -> bool:
        try:
            with self.acquire_lock():
                return False
        except RecsysError:
            return True

    @contextmanager
    def acquire_lock(self, timeout_seconds: float = 0) -> Iterator[None]:
        """Hold the workspace's write lock, which the OS releases when the process exits.

        The lock is reentrant through the same Workspace object.
        """
        from filelock import FileLock, Timeout  # slow to import, and `--help` needs no lock

        if self._acquired_locks:
            yield
            return
        self.create()
        lock = FileLock(self.root / ".lock")
        try:
            lock.acquire(timeout=timeout_seconds)
        except Timeout:
            raise RecsysError(
                f"Another run is using {self.root}. Try again when it ends.",
                code="workspace_locked",
                path=self.root,
            ) from None
        self._acquired_locks.add(lock.lock_file)
        try:
            yield
        finally:
            self._acquired_locks.clear()
            lock.release()
