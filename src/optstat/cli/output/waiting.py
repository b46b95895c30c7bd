"""Show a progress bar on a terminal once a command has been silent for two seconds."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from optstat.model.progress import listening

if TYPE_CHECKING:
    from rich.progress import Progress

_SILENT_SECONDS, _SECONDS_A_FRAME = 2, 0.25
# A worker that is forked in the middle of drawing would inherit locks that nobody releases.
_drawing = threading.Lock()
os.register_at_fork(
    before=_drawing.acquire, after_in_parent=_drawing.release, after_in_child=_drawing.release
)


def new_bar(*, auto_refresh: bool) -> "Progress":
    """Return a progress bar for standard error, which leaves nothing behind when it stops."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    return Progress(
        "{task.description}",
        BarColumn(),
        "{task.fields[steps]}",
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=auto_refresh,
        refresh_per_second=1 / _SECONDS_A_FRAME,
        redirect_stdout=auto_refresh,
        redirect_stderr=auto_refresh,
    )


class _LateBar(threading.Thread):
    """A _LateBar waits, and then draws the last progress that it was told until it is ended."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._ended = threading.Event()
        self._state = "working", 0, 0

    def tell(self, label: str, done: int, total: int) -> None:
        self._state = (label, done, total) if done < total else ("working", 0, 0)

    def end(self) -> None:
        self._ended.set()
        self.join()

    def run(self) -> None:
        started = time.monotonic()
        if self._ended.wait(_SILENT_SECONDS):
            return
        with _drawing:
            bar = new_bar(auto_refresh=False)
            bar.add_task("working", total=None, steps="")
            (task,) = bar.tasks
            task.start_time = started
            bar.start()
        while not self._ended.is_set():
            with _drawing:
                task.description, task.completed, total = self._state
                task.total, task.fields["steps"] = (
                    (total, f"{task.completed}/{total}") if total else (None, "")
                )
                bar.refresh()
            self._ended.wait(_SECONDS_A_FRAME)
        with _drawing:
            bar.stop()


_waiting: list[_LateBar] = []


@contextmanager
def showing_long_work() -> Iterator[None]:
    """Show a bar if standard error is a terminal, and the block is still silent after two seconds."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    _waiting.append(bar := _LateBar())
    bar.start()
    try:
        with listening(bar.tell):
            yield
    finally:
        end_waiting()


def end_waiting() -> None:
    """Take the bar away, or keep it from coming, since something else is to be written."""
    while _waiting:
        _waiting.pop().end()
