"""Do what a Pool does on the workers of a Dask scheduler. docs/scale.md says what they need."""

import logging
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Self, TypeVar

from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.identity import identified, identity_of
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of

Work = TypeVar("Work")
Result = TypeVar("Result")
_CONNECT_SECONDS, _DESERTED_SECONDS = 10, 60
_idle: SimpleQueue[Launcher] = SimpleQueue()  # on a worker; they end with it


@dataclass(frozen=True)
class _Terms:
    """What a worker must have. Equal if they are of one command, so that it checks them once."""

    command: str
    directory: Path
    systems: tuple[System, ...]
    identities: tuple[tuple[tuple[str, object], ...], ...]


class Cluster:
    """A step and its tasks travel to the workers, so they must be picklable."""

    def __init__(self, address: str, systems: Sequence[System], digests: Digests) -> None:
        try:
            import distributed
        except ImportError:
            raise OptstatError(
                '--cluster needs the cluster extra; install it with pip install ".[cluster]"'
            ) from None
        for name in ("distributed", "distributed.client"):  # their faults come as exceptions too
            logging.getLogger(name).setLevel(logging.CRITICAL)
        identities = tuple(tuple(identity_of(system, digests).items()) for system in systems)
        self._terms = _Terms(uuid.uuid4().hex, Path.cwd(), tuple(systems), identities)
        self._address, self._digests = address, digests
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
        if other := [file for file, digest in digests.items() if digest != self._digests.of(file)]:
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
    terms: _Terms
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
        digests, files = _digests_for(self.terms.command), self.files_of(result) if self.files_of else ()
        return worker, os.uname().nodename, result, {file: digests.of(file) for file in files}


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
def _digests_for(command: str) -> Digests:
    return Digests()


@lru_cache(maxsize=4)
def _fault_in(terms: _Terms) -> str | None:
    if not terms.directory.is_dir():
        return f"it lacks the working directory {terms.directory}"
    with _launcher() as launcher:
        for system, expected in zip(terms.systems, map(dict, terms.identities), strict=True):
            own = identity_of(identified(launcher, system, terms.directory), _digests_for(terms.command))
            if other := [name for name in expected | own if own.get(name) != expected.get(name)]:
                return f"its compiler for '{system.name}' differs from this machine's in {some_of(other)}"
    return None
