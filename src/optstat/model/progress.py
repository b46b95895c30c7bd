"""Let long work say how far it is, to whoever has asked to hear of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A Progress is called with a label for what is going on, the number of steps done, and the number in all.
Progress = Callable[[str, int, int], None]

_listener: ContextVar[tuple[Progress, int] | None] = ContextVar("progress", default=None)


@contextmanager
def listening(progress: Progress) -> Iterator[None]:
    """Call `progress` with what `report_progress` is told in this thread, while the block runs."""
    token = _listener.set((progress, os.getpid()))
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(label: str, done: int, total: int) -> None:
    """Say that `done` of the `total` steps of some work are done. A forked worker is not heard."""
    if (listener := _listener.get()) and listener[1] == os.getpid():
        listener[0](label, done, total)
