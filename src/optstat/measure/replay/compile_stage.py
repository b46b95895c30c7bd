"""Carry out every compile of a replay: from the cache, on the local pool, or on a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from optstat.measure.compilers.compiling import Compile, compile_once, confirm_failure
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.systems import System
from optstat.measure.output.folders import Output
from optstat.measure.process.pool import Pool, Task, interleaved
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.compile_cache import CompileCache

if TYPE_CHECKING:
    from optstat.measure.process.cluster import Cluster

Tasks = Sequence[Task[Workload, System]]
_BATCHES_A_THREAD = 32  # Many small batches keep all of a cluster's threads busy until the end.
_LARGEST_BATCH = 8  # in workloads, roughly


@dataclass(frozen=True)
class CompileStage:
    """A CompileStage compiles a replay's workloads, and saves the objects in the output folders.

    It uses `cluster` if there is one, and else `pool`. With a `cache`, it skips what was compiled before.
    """

    pool: Pool
    cluster: "Cluster | None"
    cache: CompileCache | None
    outputs: dict[str, Output]
    timeout: float

    def start(
        self, workloads: Sequence[Workload], systems: Sequence[System], rounds: int
    ) -> Iterator[Compile]:
        """Start compiling each workload `rounds` times with each system, and return the results lazily.

        Results from the cache come first, and the others follow as they finish. A result's object file is
        already saved in the output folder when the iterator yields it.
        """
        # The largest go first, so that no worker is left alone with one at the end.
        by_size = sorted(workloads, key=_source_bytes, reverse=True)
        cached, tasks = self._take_from_cache(interleaved(by_size, systems, range(rounds)))
        step = partial(_compile_tasks, timeout=self.timeout, given_up=set())
        if self.cluster:
            batches = _batches(tasks, self.cluster.threads)
            return chain(cached, self._confirmed_and_stored(self.cluster.run(step, batches, _files_read)))
        if rounds == 1:  # No timing verdict will be given, so the systems need not wait for each other.
            tasks = [replace(task, systems=(system,)) for task in tasks for system in task.systems]
        started = self.pool.run(lambda launcher, task: list(map(self._store, step(launcher, [task]))), tasks)
        return chain(cached, chain.from_iterable(started))

    def _take_from_cache(self, tasks: Tasks) -> tuple[list[Compile], Tasks]:
        """Return the compiles of `tasks` that the cache already has, and the tasks left to compile.

        The object file of each cached compile is written to the output folder.
        """
        if self.cache is None:
            return [], tasks
        cached, remaining = list[Compile](), []
        for task in tasks:
            hits = {system: self.cache.find(task.workload, system) for system in task.systems}
            cached += (self._store(hit) for hit in hits.values() if hit)
            if missed := tuple(system for system, hit in hits.items() if not hit):
                remaining.append(replace(task, systems=missed))
        return cached, remaining

    def _store(self, compiled: Compile) -> Compile:
        """Save a compile's object file in the cache and in the output folder.

        Return a copy of the Compile without the object's bytes.
        """
        if self.cache and not compiled.is_cached:
            self.cache.keep(compiled)
        return compiled.saved_as(self.outputs[compiled.system.name].object_path(compiled.workload.module))

    def _confirmed_and_stored(self, results: Iterator[list[Compile]]) -> Iterator[Compile]:
        """Yield each compile that a cluster's workers return, after saving its object file on this machine.

        A compile that failed on a worker is first repeated here. OptstatError is raised if it then succeeds,
        since the worker is at fault.
        """
        with closing(Launcher()) as launcher:
            for compiled in chain.from_iterable(results):
                confirm_failure(launcher, compiled, self.timeout)
                yield self._store(compiled)


def _source_bytes(workload: Workload) -> int:
    return workload.source.stat().st_size if workload.source.exists() else 0


def _compile_tasks(
    launcher: Launcher, tasks: Tasks, timeout: float, given_up: set[tuple[str, str]]
) -> list[Compile]:
    """Compile each task's source with each of its systems, in order, and return the results.

    Only compiles of the first round keep their object files. `given_up` holds the (system name, module name)
    of each compile that has failed so far. Those are skipped, and new failures are added to it.
    """
    compiles = []
    for task in tasks:
        for system in task.systems:
            pair = (system.name, task.workload.module)
            if pair in given_up:
                continue
            compiled = compile_once(
                launcher, task.workload, system, task.round, timeout, keeps_object=task.round == 0
            )
            compiles.append(compiled)
            if compiled.status != "ok":
                given_up.add(pair)
    return compiles


def _batches(tasks: Tasks, threads: int) -> list[Tasks]:
    """Split compile tasks into batches to send to a cluster that has `threads` threads in all.

    All tasks for one source file go into the same batch, so that its timings come from one machine. A batch
    may cover several source files, since sending a batch takes about as long as a small compile.
    """
    groups: dict[str, list[Task[Workload, System]]] = {}
    for task in tasks:
        groups.setdefault(task.workload.module, []).append(task)
    by_workload = list(groups.values())
    count = min(len(by_workload), max(threads * _BATCHES_A_THREAD, len(by_workload) // _LARGEST_BATCH))
    return [[task for group in by_workload[first::count] for task in group] for first in range(count)]


def _files_read(compiles: Sequence[Compile]) -> set[str]:
    """Return the paths of the sources and headers that these compiles read."""
    return {file for compiled in compiles for file in (str(compiled.workload.source), *compiled.inputs)}
