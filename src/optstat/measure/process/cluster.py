"""Do what a Pool does on the workers of a Dask scheduler. docs/scale.md says what they need."""

import logging
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Protocol, Self, TypeVar

from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of

Work = TypeVar("Work")
Result = TypeVar("Result")
_CONNECT_SECONDS, _DESERTED_SECONDS = 10, 60
_idle: SimpleQueue[Launcher] = SimpleQueue()  # on a worker; they end with it


class WorkerTerms(Hashable, Protocol):
    """WorkerTerms say what a worker must have. They travel to it, so they must be picklable and hashable."""

    def fault(self, launcher: Launcher) -> str | None:
        """Return how the machine that runs this falls short of the terms, or None if it meets them."""

    def digest_of(self, file: str) -> str | None:
        """Return the digest of a file on the machine that runs this, or None if it cannot be read."""


class Cluster:
    """A step and its tasks travel to the workers, so they must be picklable."""

    def __init__(
        self, address: str, terms: WorkerTerms, local_digest_of: Callable[[str], str | None]
    ) -> None:
        try:
            import distributed
        except ImportError:
            raise OptstatError(
                '--cluster needs the cluster extra; install it with pip install ".[cluster]"'
            ) from None
        for name in ("distributed", "distributed.client"):  # their faults come as exceptions too
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._address = address
        self._terms = terms
        self._local_digest_of = local_digest_of
        self._dask: Any = distributed
        self.hosts: set[str] = set()
        try:
            self._client = self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise OptstatError(f"--cluster {address}: no Dask scheduler answers: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._client.close(timeout=_CONNECT_SECONDS)

    @cached_property
    def threads(self) -> int:
        """Of all workers, each of which is checked."""
        with self._naming_faults():
            with suppress(TimeoutError):
                self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            for worker, fault in self._client.run(_fault_in, self._terms, on_error="return").items():
                if fault and not isinstance(fault, OSError):  # one that was lost just now does no harm
                    raise OptstatError(f"the worker {worker} is refused: {fault}")
            if not (count := sum(self._client.nthreads().values())):
                raise OptstatError(f"--cluster {self._address}: the scheduler has no worker")
        return int(count)

    def run(
        self,
        step: Callable[[Launcher, Work], Result],
        tasks: Iterable[Work],
        files_of: Callable[[Result], Iterable[str]] | None = None,
    ) -> Iterator[Result]:
        """Yield each result when it is ready. The files that it was made of must be the same here."""
        finished: SimpleQueue[Any] = SimpleQueue()
        with self._naming_faults():
            jobs = [_Job(self._terms, step, task, files_of) for task in tasks]
            waiting = set(self._client.map(_Job.do, jobs, pure=False, key="optstat"))
            for future in waiting:
                future.add_done_callback(finished.put)

        def results() -> Iterator[Result]:
            with self._naming_faults():
                while waiting:
                    future = self._patiently(lambda: finished.get(timeout=1))
                    worker, host, result, digests = self._patiently(lambda: future.result(timeout=10))  # noqa: B023
                    waiting.remove(future)
                    future.release()
                    self.hosts.add(host)
                    self._compare(worker, digests)
                    yield result

        return results()

    def _compare(self, worker: str, digests: Mapping[str, str | None]) -> None:
        if other := [file for file, digest in digests.items() if digest != self._local_digest_of(file)]:
            raise OptstatError(f"the worker {worker} is refused: it lacks or has another {some_of(other)}")

    def _patiently(self, attempt: Callable[[], Result]) -> Result:
        """The scheduler hands a lost worker's tasks to another, as long as there is one."""
        last_seen = monotonic()
        while True:
            with suppress(Empty, TimeoutError):
                return attempt()
            if self._client.status != "running":
                raise OSError("the scheduler is gone")
            if self._client.nthreads():
                last_seen = monotonic()
            elif monotonic() > last_seen + _DESERTED_SECONDS:
                raise OSError("no worker is left")

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ImportError, CancelledError, self._dask.KilledWorker) as error:
            cause = "the scheduler is gone" if isinstance(error, CancelledError) else str(error)
            raise OptstatError(f"--cluster {self._address}: {' '.join(cause.split())[:300]}") from None


@dataclass(frozen=True)
class _Job:
    terms: WorkerTerms
    step: Callable[[Launcher, Any], Any]
    task: Any
    files_of: Callable[[Any], Iterable[str]] | None

    def do(self) -> tuple[str, str, Any, dict[str, str | None]]:
        from distributed import get_worker

        worker = get_worker().address
        if fault := _fault_in(self.terms):  # it may have joined late
            raise OptstatError(f"the worker {worker} is refused: {fault}")
        with _launcher() as launcher:
            try:
                result = self.step(launcher, self.task)
            except (OptstatError, OSError) as error:
                raise OptstatError(f"the worker {worker}: {error}") from None
        files = self.files_of(result) if self.files_of else ()
        return worker, os.uname().nodename, result, {file: self.terms.digest_of(file) for file in files}


@contextmanager
def _launcher() -> Iterator[Launcher]:
    try:
        launcher = _idle.get_nowait()
    except Empty:
        launcher = Launcher()
    try:
        yield launcher
    except BaseException:
        launcher.close()
        raise
    _idle.put(launcher)


@lru_cache(maxsize=4)
def _fault_in(terms: WorkerTerms) -> str | None:
    """Return how this worker falls short of the terms, or None. Equal terms are checked only once."""
    with _launcher() as launcher:
        return terms.fault(launcher)
