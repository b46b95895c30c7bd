"""Run tasks on the workers of a Dask scheduler, as a Pool does locally. docs/scale.md has the details."""

import logging
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Protocol, Self, TypeVar

from optstat.measure.process.heartbeat import Heartbeat
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of

Work = TypeVar("Work")
Result = TypeVar("Result")
_CONNECT_SECONDS = 10
_DESERTED_SECONDS = 60  # how long to wait for a new worker after the last one was lost
_FETCH_SECONDS = 10
_CLOSE_SECONDS = 2
_CANCEL_POLL_SECONDS = 0.5
_LONGEST_CAUSE = 300
# A worker keeps its idle launchers here between tasks. They end when the worker does.
_idle: SimpleQueue[Launcher] = SimpleQueue()


class WorkerTerms(Hashable, Protocol):
    """WorkerTerms say what a worker must have. They travel to it, so they must be picklable and hashable."""

    def fault(self, launcher: Launcher) -> str | None:
        """Return a message that says why this worker machine may not be used, or None if it may.

        This is called on a cluster's worker. `launcher` runs any commands that the check needs.
        """

    def digest_of(self, file: str) -> str | None:
        """Return the digest of a file on the machine that runs this, or None if it cannot be read."""


class Cluster:
    """A Cluster is a connection to a Dask scheduler, on whose workers it runs tasks.

    A worker that does not meet `terms` is refused. `local_digest_of` hashes a file on this machine, to
    compare it with a worker's copy. `hosts` gathers the names of the machines that did any work.
    """

    def __init__(
        self, address: str, terms: WorkerTerms, local_digest_of: Callable[[str], str | None]
    ) -> None:
        try:
            import distributed
        except ImportError:
            raise OptstatError(
                '--cluster needs the cluster extra; install it with pip install ".[cluster]"'
            ) from None
        # Dask logs the faults that it also raises, and the user should see each only once.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._address = address
        self._terms = terms
        self._local_digest_of = local_digest_of
        self._dask: Any = distributed
        self.hosts: set[str] = set()
        self._running: set[Any] = set()  # the futures of tasks whose results have not come
        self._heartbeat = Heartbeat()
        try:
            self._client = self._heartbeat.wait_for(
                lambda: self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise OptstatError(f"--cluster {address}: no Dask scheduler answers: {error}") from None
        self._heartbeat.start(lambda: sum(self._client.nthreads().values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._heartbeat.stop()
        with suppress(OSError):
            self._client.close(timeout=_CLOSE_SECONDS if self._heartbeat.is_lost else _CONNECT_SECONDS)

    @cached_property
    def threads(self) -> int:
        """Return the total number of threads of the cluster's workers, after checking each worker.

        OptstatError is raised if there is no worker, or if one fails the check, as when its compilers differ
        from this machine's.
        """
        with self._reporting_faults():
            with suppress(TimeoutError):
                self._heartbeat.wait_for(lambda: self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS))
            faults = self._heartbeat.wait_for(
                lambda: self._client.run(_fault_in, self._terms, on_error="return")
            )
            for worker, fault in faults.items():
                # An OSError means that the worker was lost just now, which does no harm.
                if fault and not isinstance(fault, OSError):
                    raise OptstatError(f"the worker {worker} is refused: {fault}")
            if not (count := sum(self._heartbeat.wait_for(self._client.nthreads).values())):
                raise OptstatError(f"--cluster {self._address}: the scheduler has no worker")
        return int(count)

    def run(
        self,
        step: Callable[[Launcher, Work], Result],
        tasks: Iterable[Work],
        files_of: Callable[[Result], Iterable[str]] | None = None,
    ) -> Iterator[Result]:
        """Start `step` for each task on the workers, and yield the results as they become ready.

        The step and the tasks travel to the workers, so they must be picklable. `files_of` names the files
        that a result was made from, and an error is raised if the worker's copy of one differs from this
        machine's.
        """
        finished: SimpleQueue[Any] = SimpleQueue()
        with self._reporting_faults():
            jobs = [_Job(self._terms, step, task, files_of) for task in tasks]
            waiting = set(
                self._heartbeat.wait_for(lambda: self._client.map(_Job.do, jobs, pure=False, key="optstat"))
            )
            self._running |= waiting
            for future in waiting:
                future.add_done_callback(finished.put)

        def results() -> Iterator[Result]:
            with self._reporting_faults():
                while waiting:
                    future = self._wait_for(lambda: finished.get(timeout=1))
                    worker, host, result, digests = self._wait_for(
                        partial(future.result, timeout=_FETCH_SECONDS)
                    )
                    waiting.remove(future)
                    self._running.discard(future)
                    future.release()
                    self.hosts.add(host)
                    self._require_same_files(worker, digests)
                    yield result

        return results()

    def call(
        self, function: Callable[..., Result], *arguments: object, on: str | None = None
    ) -> list[Result]:
        """Call a function on the worker with the address `on`, or on all, and return the results.

        A worker that is lost gives no result.
        """
        with self._reporting_faults():
            answers = self._heartbeat.wait_for(
                lambda: self._client.run(
                    _call_in_thread, function, arguments, workers=on and [on], on_error="return"
                )
            )
        for worker, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise OptstatError(f"the worker {worker}: {answer}")
        return [answer for answer in answers.values() if not isinstance(answer, OSError)]

    def cancel(self) -> None:
        """Give up the tasks whose results have not come. Their workers kill the commands that they run."""
        running, self._running = list(self._running), set()
        if running:
            with self._reporting_faults():
                self._heartbeat.wait_for(lambda: self._client.cancel(running))

    def _require_same_files(self, worker: str, digests: Mapping[str, str | None]) -> None:
        """Raise OptstatError if a file on the worker named `worker` differs from this machine's copy.

        `digests` maps each path to the hash of the worker's copy, or to None if the worker could not read it.
        """
        if differing := [file for file, digest in digests.items() if digest != self._local_digest_of(file)]:
            raise OptstatError(
                f"the worker {worker} is refused: it lacks or has another {some_of(differing)}"
            )

    def _wait_for(self, attempt: Callable[[], Result]) -> Result:
        """Call `attempt` again and again until it does not time out, and return its result.

        OSError is raised if the cluster's scheduler goes away, falls silent, or has had no worker for a
        minute. Losing only some workers is no reason to give up, since their tasks pass to the others.
        """
        last_seen = monotonic()
        while True:
            with suppress(Empty, TimeoutError):
                return attempt()
            if self._client.status != "running":
                raise OSError("the scheduler is gone")
            self._heartbeat.check()
            if self._heartbeat.answer != 0:
                last_seen = monotonic()
            elif monotonic() > last_seen + _DESERTED_SECONDS:
                raise OSError("no worker is left")

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        """Turn a fault of the cluster inside the block into a one-line OptstatError."""
        try:
            yield
        except (OSError, ImportError, CancelledError, self._dask.KilledWorker) as error:
            cause = "the scheduler is gone" if isinstance(error, CancelledError) else str(error)
            raise OptstatError(
                f"--cluster {self._address}: {' '.join(cause.split())[:_LONGEST_CAUSE]}"
            ) from None


@dataclass(frozen=True)
class _Job:
    """A _Job is one task as it is sent to a worker, together with the step to run and the checks to make."""

    terms: WorkerTerms
    step: Callable[[Launcher, Any], Any]
    task: Any
    files_of: Callable[[Any], Iterable[str]] | None

    def do(self) -> tuple[str, str, Any, dict[str, str | None]]:
        """Run this job's task on the current cluster worker, and return a tuple of four items.

        They are the worker's address, its host name, the task's result, and {path: hash} for the input files
        that the task read. OptstatError is raised if the worker is unsuitable, as when its compilers differ
        from the user's.
        """
        from distributed import get_worker

        worker = get_worker().address
        if fault := _fault_in(self.terms):  # It may have joined after the first check.
            raise OptstatError(f"the worker {worker} is refused: {fault}")
        with _borrowed_launcher() as launcher, _stopped_if_cancelled(launcher):
            try:
                result = self.step(launcher, self.task)
            except (OptstatError, OSError) as error:
                raise OptstatError(f"the worker {worker}: {error}") from None
        files = self.files_of(result) if self.files_of else ()
        return worker, os.uname().nodename, result, {file: self.terms.digest_of(file) for file in files}


async def _call_in_thread(function: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
    """Call a function on a worker, beside the event loop that must go on answering the scheduler."""
    import asyncio

    try:
        return await asyncio.to_thread(function, *arguments)
    except OSError as error:  # The caller takes an OSError for a lost worker.
        raise OptstatError(str(error)) from None


@contextmanager
def _stopped_if_cancelled(launcher: Launcher) -> Iterator[None]:
    """Stop the launcher if the current worker's task is cancelled during the block, as when optstat dies.

    Dask cannot interrupt a task, and only marks it.
    """
    from distributed import get_worker

    worker, has_ended = get_worker(), threading.Event()
    task = worker.state.tasks.get(worker.get_current_task())

    def watch() -> None:
        while not has_ended.wait(_CANCEL_POLL_SECONDS):
            if task and task.state == "cancelled":
                launcher.stop()
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()


@contextmanager
def _borrowed_launcher() -> Iterator[Launcher]:
    """Yield a Launcher, a helper process that runs commands, for the `with` block to use alone.

    An idle Launcher is reused if there is one. Afterwards it is kept for reuse, or closed if the block
    raised.
    """
    try:
        launcher = _idle.get_nowait()
    except Empty:
        launcher = Launcher()
    try:
        yield launcher
    except BaseException:
        launcher.close()
        raise
    if launcher.is_stopped:
        launcher.close()
        return
    launcher.remove_lasting_folder()  # The sources may have changed by the next task.
    _idle.put(launcher)


@lru_cache(maxsize=4)
def _fault_in(terms: WorkerTerms) -> str | None:
    """Return a message that says which of the requirements in `terms` this worker fails, or None if none.

    This is called on a cluster's worker. The answer is cached, so the same requirements are checked only
    once.
    """
    with _borrowed_launcher() as launcher:
        return terms.fault(launcher)
