"""Spread independent pieces of work over the machine's cores, in forked copies of this process.

A fork shares the parsed input with its workers for nothing, and needs no `__main__` guard in the caller's
script. Polars' threads do not survive a fork, so the work must not use Polars.
"""

import os
import pickle
import signal
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Any, NoReturn, TypeVar

from optstat.model.progress import report_progress

Item = TypeVar("Item")
Result = TypeVar("Result")
_Outcomes = dict[int, list[Any] | Exception]  # the results of each share, or what it raised

_MOST_SHARES = 256  # A share's number is one byte, and all of them fit any pipe.
_limit: ContextVar[int | None] = ContextVar("cores", default=None)


@contextmanager
def using_at_most(cores: int | None) -> Iterator[None]:
    """Make `usable_cores` answer no more than this while the block runs. None sets no limit."""
    token = _limit.set(cores)
    try:
        yield
    finally:
        _limit.reset(token)


def usable_cores() -> int:
    """Return the number of cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _limit.get() or cores)


def split_by_size(sizes: Sequence[int], least: int) -> list[slice]:
    """Split items of these `sizes` into consecutive runs, each of which ends once it reaches `least`."""
    runs = []
    first = total = 0
    for end, size in enumerate(sizes, 1):
        total += size
        if total >= least or end == len(sizes):
            runs.append(slice(first, end))
            first, total = end, 0
    return runs


def map_on_cores(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: int, label: str
) -> list[Result]:
    """Return `work(item)` for each item in order, computed by up to `jobs` processes, this one among them.

    What `work` changes may be lost, and its results must survive pickling. If it raises for several items,
    the error is that of the first. `label` names the work in a progress bar.
    """
    size = -(-len(items) // _MOST_SHARES) or 1
    count = -(-len(items) // size)

    def do_share(number: int) -> list[Result]:
        return list(map(work, items[number * size : (number + 1) * size]))

    outcomes = _shared_out(do_share, count, jobs, label) if min(jobs, count) > 1 else {}
    results: list[Result] = []
    for number in range(count):
        # With one job nothing was shared out, and a worker may have failed or been killed.
        if number not in outcomes:
            if count > 1:
                report_progress(label, number, count)
            outcomes[number] = do_share(number)
        if isinstance(outcome := outcomes.pop(number), Exception):
            raise outcome
        results += outcome
    if count > 1:
        report_progress(label, count, count)
    return results


def _shared_out(do_share: Callable[[int], list[Any]], count: int, jobs: int, label: str) -> _Outcomes:
    """Let this process and its workers take the shares from one queue, and return what came of them."""
    outcomes: _Outcomes = {}
    workers: dict[int, IO[bytes]] = {}  # the file that each writes its outcomes to, by its process id
    with ExitStack() as stack:
        queue, filling = os.pipe()
        stack.callback(os.close, queue)
        os.write(filling, bytes(range(count)))
        os.close(filling)
        stack.callback(_end, workers)
        with suppress(OSError):  # Without room for more processes or files, fewer do the work.
            for _ in range(min(jobs, count) - 1):
                _start_worker(workers, stack.enter_context(tempfile.TemporaryFile()), queue, do_share)
        for number, outcome in _take_shares(queue, do_share):
            outcomes[number] = outcome
            report_progress(label, number + 1, count)
        for process, file in list(workers.items()):
            with suppress(ChildProcessError):  # The caller may have its children reaped for it.
                os.waitpid(process, 0)
            del workers[process]
            file.seek(0)
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    outcomes.update([pickle.load(file)])
    return outcomes


def _take_shares(
    queue: int, do_share: Callable[[int], list[Any]]
) -> Iterator[tuple[int, list[Any] | Exception]]:
    """Yield the number and the outcome of each share that this process gets from the queue."""
    while taken := os.read(queue, 1):
        try:
            yield taken[0], do_share(taken[0])
        except Exception as error:
            os.read(queue, _MOST_SHARES)  # Only the earlier shares still matter, and those have been taken.
            yield taken[0], error


def _start_worker(
    workers: dict[int, IO[bytes]], file: IO[bytes], queue: int, do_share: Callable[[int], list[Any]]
) -> None:
    """Fork a worker that writes its outcomes to `file`, and add it to `workers`."""
    parent = os.getpid()
    # A signal between the fork and the note of its id would leave a worker behind, or run on in it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        # Python warns against forking a process that has threads, but the work uses none of them.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process = os.fork()
        if not process:
            _serve(file, queue, do_share, parent, mask)
        workers[process] = file
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(
    file: IO[bytes], queue: int, do_share: Callable[[int], list[Any]], parent: int, mask: set[Any]
) -> NoReturn:
    """Do shares until none is left or the parent is gone, and end without running the parent's clean-up.

    A share that fails is left out, so that the parent does it again and raises the error itself.
    """
    try:
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, outcome in _take_shares(queue, do_share):
            if isinstance(outcome, Exception) or os.getppid() != parent:
                break
            pickle.dump((number, outcome), file, protocol=5)
        file.flush()
    finally:
        os._exit(0)


def _end(workers: dict[int, IO[bytes]]) -> None:
    """Kill the workers that are still there, and wait until they are gone."""
    for process in workers:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)
