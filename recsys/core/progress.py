"""Progress bars for long work. They are drawn only after a command calls `enable_progress`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_display: Progress | None = None


def enable_progress() -> None:
    """Draw progress on standard error, which must be a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    global _display
    _display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True, highlight=False),
        refresh_per_second=4,
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def show_progress(title: str, total_count: int | None = None) -> Iterator[TaskID | None]:
    """Show a bar while the block runs. Without `total_count`, it shows only the elapsed time."""
    if not _display:
        yield None
        return
    task_id = _display.add_task(title, total=total_count)
    _display.start()
    try:
        yield task_id
    finally:
        _display.remove_task(task_id)
        if not _display.tasks:
            _display.stop()


def iter_with_progress[T](items: Iterable[T], total_count: int, title: str) -> Iterator[T]:
    """Yield `items`, and advance a bar when the caller has processed each one."""
    with show_progress(title, total_count) as task_id:
        for item in items:
            yield item
            if _display and task_id is not None:
                _display.advance(task_id)
