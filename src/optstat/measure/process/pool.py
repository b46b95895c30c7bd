"""Order work into interleaved rounds, and run it on a pool of launchers on this machine."""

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

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Task(Generic[Work, Side]):
    """A Task is one round of one workload under several systems.

    One worker runs the systems right after each other, which is what makes their samples pairs.
    """

    workload: Work
    systems: tuple[Side, ...]
    round: int


def interleaved(
    workloads: Sequence[Work], systems: Sequence[Side], rounds: Iterable[int]
) -> list[Task[Work, Side]]:
    """Return a Task for each pair of round number and workload, ordered by round.

    Each Task has all the `systems`, freshly shuffled, so that no system is always measured first.
    """
    return [
        Task(work, tuple(random.sample(systems, len(systems))), number)
        for number in rounds
        for work in workloads
    ]


def _usable_cpus() -> list[int | None]:
    """Return the number of each processor that this process may use, the highest first.

    Where the operating system cannot pin a process, the list has a None for each processor.
    """
    if hasattr(os, "sched_getaffinity"):
        # Processor 0 takes the most interrupts, so it is used last.
        return [*sorted(os.sched_getaffinity(0), reverse=True)]
    return [None] * (os.cpu_count() or 1)


class Pool:
    """A Pool runs up to `jobs` tasks at once on this machine, each with a launcher to itself.

    Leaving its `with` block, also by an error or Ctrl-C, kills whatever still runs.
    """

    def __init__(self, jobs: int) -> None:
        cpus = _usable_cpus()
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
        """Call `step(launcher, task)` for all tasks in parallel, and yield the results as they finish.

        The calls start in the order of `tasks`. Each gets an idle Launcher, with which it can run commands.
        """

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
    """Wait for the next item of a queue and return it, in a way that Ctrl-C can interrupt."""
    # Polars' handler for Ctrl-C restarts an endless wait, so Python would never see the interrupt.
    while True:
        with suppress(Empty):
            return queue.get(timeout=_POLL_SECONDS)
