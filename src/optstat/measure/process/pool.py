"""Spread interleaved rounds of work over a pool of launchers."""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Generic, Self, TypeVar

from optstat.measure.process.processes import Launcher

Work = TypeVar("Work")
Side = TypeVar("Side")
Result = TypeVar("Result")

# Told what is going on, how many steps are done, and how many there are.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Task(Generic[Work, Side]):
    """One workload under some systems, one right after the other on one worker: that makes them pairs."""

    workload: Work
    systems: tuple[Side, ...]
    round: int


def interleaved(
    workloads: Sequence[Work], systems: Sequence[Side], rounds: Iterable[int]
) -> list[Task[Work, Side]]:
    """Every round of every workload, with the systems in a new random order each time."""
    return [
        Task(work, tuple(random.sample(systems, len(systems))), number)
        for number in rounds
        for work in workloads
    ]


def usable_cpus() -> list[int | None]:
    """The processors that work may be pinned to; None for each where the system has no pinning."""
    if hasattr(os, "sched_getaffinity"):
        return [*sorted(os.sched_getaffinity(0), reverse=True)]  # the first takes most interrupts
    return [None] * (os.cpu_count() or 1)


class Pool:
    """Leaving the `with` block, also by an error or Ctrl-C, kills whatever still runs."""

    def __init__(self, jobs: int) -> None:
        cpus = usable_cpus()
        self._launchers = [Launcher(cpus[index] if jobs <= len(cpus) else None) for index in range(jobs)]
        self._idle: SimpleQueue[Launcher] = SimpleQueue()
        for launcher in self._launchers:
            self._idle.put(launcher)
        self._threads = ThreadPoolExecutor(jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for launcher in self._launchers:
            launcher.stop()
        self._threads.shutdown()
        for launcher in self._launchers:
            launcher.close()

    def run(self, step: Callable[[Launcher, Work], Result], tasks: Iterable[Work]) -> Iterator[Result]:
        """Start the tasks in order, and yield each result when it is ready."""

        def on_a_launcher(task: Work) -> Result:
            launcher = self._idle.get()
            try:
                return step(launcher, task)
            finally:
                self._idle.put(launcher)

        finished: SimpleQueue[Future[Result]] = SimpleQueue()
        futures = [self._threads.submit(on_a_launcher, task) for task in tasks]
        for future in futures:
            future.add_done_callback(finished.put)
        return (_next_of(finished).result() for _ in futures)


def _next_of(queue: SimpleQueue[Result]) -> Result:
    # Polars' handler for Ctrl-C restarts an endless wait, so Python would never see the interrupt.
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.1)
