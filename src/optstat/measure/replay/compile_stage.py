"""Carry out every compile of a replay: from the cache, on the local pool, or on a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compilers.compiling import Compile, compile_once, confirm_failure
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.systems import System
from optstat.measure.output.folders import Output
from optstat.measure.process.pool import Pool, Task, interleaved
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.compile_cache import CompileCache
from optstat.measure.replay.hit_checks import Hit, Verdict, check, is_stale, split_by_need, spot_checks_among

if TYPE_CHECKING:
    from optstat.measure.process.cluster import Cluster

Tasks = Sequence[Task[Workload, System]]
_BATCHES_A_THREAD = 32  # Many small batches keep all of a cluster's threads busy until the end.
_LARGEST_BATCH = 8  # in workloads, roughly
_STALE = (
    "a fresh compile of {module} differs from the cached one, so this system's entries were dropped and"
    " compiled again; its output varies, or depends on something that optstat cannot see: use --no-cache"
)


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
        tasks = interleaved(by_size, systems, range(rounds))
        if self.cache is None:
            return self._compile(tasks, rounds)
        hits, missed = self._take_from_cache(self.cache, tasks, systems)
        needed, spare = split_by_need(hits)
        step = partial(check, watcher=self.cache.watcher, timeout=self.timeout)
        started = self.pool.run(step, needed)

        def verdicts() -> Iterator[Verdict]:
            """Yield a verdict on each hit. The spare ones are checked only if another raised a doubt."""
            yield from (first := list(started))
            is_in_doubt = any(verdict.doubt for verdict in first)
            yield from self.pool.run(step, spare) if is_in_doubt else map(Verdict, spare)

        return chain(self._checked(self.cache, verdicts()), self._compile(missed, rounds))

    def _compile(self, tasks: Tasks, rounds: int) -> Iterator[Compile]:
        """Start compiling `tasks`, which cover `rounds` rounds, and return the results lazily."""
        watcher = self.cache.watcher if self.cache else None
        step = partial(_compile_tasks, timeout=self.timeout, given_up=set(), watcher=watcher)
        if self.cluster:
            batches = _batches(tasks, self.cluster.threads)
            return self._confirmed_and_stored(self.cluster.run(step, batches, _files_read))
        if rounds == 1:  # No timing verdict will be given, so the systems need not wait for each other.
            tasks = [replace(task, systems=(system,)) for task in tasks for system in task.systems]
        started = self.pool.run(lambda launcher, task: list(map(self._store, step(launcher, [task]))), tasks)
        return chain.from_iterable(started)

    def _take_from_cache(
        self, cache: CompileCache, tasks: Tasks, systems: Sequence[System]
    ) -> tuple[list[Hit], Tasks]:
        """Return the compiles of `tasks` that `cache` offers, and the tasks left to compile.

        The object file of each offered compile is written to the output folder. A few for each of `systems`
        are marked for a spot check.
        """
        offered, remaining = list[Compile](), []
        for task in tasks:
            entries = {system: cache.find(task.workload, system) for system in task.systems}
            offered += (entry.saved_as(self._path_of(entry)) for entry in entries.values() if entry)
            if missed := tuple(system for system, entry in entries.items() if not entry):
                remaining.append(replace(task, systems=missed))
        spots = {
            self._path_of(entry)
            for system in systems
            for entry in spot_checks_among([entry for entry in offered if entry.system is system])
        }
        hits = [Hit(entry, self._path_of(entry), self._path_of(entry) in spots) for entry in offered]
        return hits, remaining

    def _checked(self, cache: CompileCache, started: Iterable[Verdict]) -> Iterator[Compile]:
        """Wait for the checks of all hits, and yield each good hit, and a fresh compile for each other one.

        If a spot check has failed, `cache` drops all entries of that system, and none of its hits is good.
        """
        verdicts, good, again = list(started), [], []
        differing = [verdict.hit.compiled for verdict in verdicts if is_stale(verdict)]
        stale = {compiled.system: compiled.workload.module for compiled in differing}
        for system, module in stale.items():
            cache.drop(system, _STALE.format(module=module))
        for verdict in verdicts:
            compiled = verdict.hit.compiled
            if doubt := verdict.doubt or (compiled.watched and compiled.watched.doubt):
                cache.refuse(compiled, doubt)
            if verdict.doubt or compiled.system in stale:
                verdict.hit.path.unlink()
                again.append(Task(compiled.workload, (compiled.system,), 0))
            else:
                good.append(replace(compiled, figures={}, watched=None))
        yield from chain(good, self._compile(again, 1))

    def _store(self, compiled: Compile) -> Compile:
        """Save a fresh compile's object file in the cache and in the output folder.

        Return a copy of the Compile without the object's bytes.
        """
        if self.cache:
            self.cache.keep(compiled)
        return replace(compiled, watched=None).saved_as(self._path_of(compiled))

    def _path_of(self, compiled: Compile) -> Path:
        """Return where a compile's object file belongs in its system's output folder."""
        return self.outputs[compiled.system.name].object_path(compiled.workload.module)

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
    launcher: Launcher, tasks: Tasks, timeout: float, given_up: set[tuple[str, str]], watcher: bytes | None
) -> list[Compile]:
    """Compile each task's source with each of its systems, in order, and return the results.

    Only compiles of the first round keep their object files. `given_up` holds the (system name, module name)
    of each compile that has failed so far. Those are skipped, and new failures are added to it.
    `watcher` is the library that logs what a compile depends on, or None if no cache needs to know.
    """
    compiles = []
    for task in tasks:
        for system in task.systems:
            pair = (system.name, task.workload.module)
            if pair in given_up:
                continue
            compiled = compile_once(
                launcher,
                task.workload,
                system,
                task.round,
                timeout,
                keeps_object=task.round == 0,
                watcher=watcher,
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
