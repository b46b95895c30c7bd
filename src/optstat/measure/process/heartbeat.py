"""Notice when a server stops answering, even if its connection stays open."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")

SILENT_SECONDS = 20.0  # A scheduler that has not answered for so long counts as lost.
_BEAT_SECONDS = 1.0
_POLL_SECONDS = 0.1


class Heartbeat:
    """A Heartbeat asks a scheduler a small question every second, and ends any wait once it falls silent.

    `answer` is the latest answer, or None before the first.
    """

    def __init__(self) -> None:
        self.answer: object = None
        self.is_lost = False
        # Silence is counted in beats, since a clock runs on while optstat itself is suspended.
        self._silent_beats = 0
        self._has_stopped = threading.Event()
        threading.Thread(target=self._count, daemon=True).start()

    def start(self, ask: Callable[[], object]) -> None:
        """Start to call `ask` again and again. It may block or raise if the scheduler is gone."""

        def keep_asking() -> None:
            while not self._has_stopped.is_set():
                with suppress(Exception):  # Any fault is silence, which `check` reports.
                    self.answer = ask()
                    self._silent_beats = 0
                time.sleep(_BEAT_SECONDS)

        threading.Thread(target=keep_asking, daemon=True).start()

    def stop(self) -> None:
        """Stop asking."""
        self._has_stopped.set()

    def check(self) -> None:
        """Raise OSError if the scheduler has been silent for too long."""
        self.is_lost = self.is_lost or self._silent_beats * _BEAT_SECONDS >= SILENT_SECONDS
        if self.is_lost:
            raise OSError(f"the scheduler stopped answering {SILENT_SECONDS:g} s ago")

    def wait_for(self, call: Callable[[], Result]) -> Result:
        """Return the result of a call that may block for ever, unless the scheduler falls silent first."""
        self.check()
        result: Future[Result] = Future()

        def make_call() -> None:
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

        thread = threading.Thread(target=make_call, daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(_POLL_SECONDS)
            self.check()
        return result.result()

    def _count(self) -> None:
        while not self._has_stopped.wait(_BEAT_SECONDS):
            self._silent_beats += 1
