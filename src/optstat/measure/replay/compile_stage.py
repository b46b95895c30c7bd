"""Every compile of a replay: from the cache, on the local pool, or on a cluster."""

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
from optstat.measure.replay.compile_cache import Reuse

if TYPE_CHECKING:
    from optstat.measure.process.cluster import Cluster

Tasks = Sequence[Task[Workload, System]]
_BATCHES_A_THREAD, _LARGEST_BATCH = 32, 8


@dataclass(frozen=True)
class CompileStage:
    pool: Pool
    cluster: "Cluster | None"
    reuse: Reuse | None
    outputs: dict[str, Output]
    timeout: float

    def start(
        self, workloads: Sequence[Workload], systems: Sequence[System], rounds: int
    ) -> Iterator[Compile]:
        """The objects are saved by the time that their compiles are yielded."""
        cached, tasks = list[Compile](), []
        # The largest go first, so that no worker is left alone with one at the end.
        by_size = sorted(
            workloads, key=lambda work: -work.source.stat().st_size if work.source.exists() else 0
        )
        for task in interleaved(by_size, systems, range(rounds)):
            found = {system: self.reuse and self.reuse.find(task.workload, system) for system in task.systems}
            cached += (self._saved(done) for done in found.values() if done)
            if lacking := tuple(system for system, done in found.items() if not done):
                tasks.append(replace(task, systems=lacking))
        step = partial(_compiled, timeout=self.timeout, given_up=set())
        if self.cluster:
            batches = _batches(tasks, self.cluster.threads)
            return chain(cached, self._on_cluster(self.cluster.run(step, batches, _files_read)))
        if rounds == 1:  # no timing verdict will be given, so the sides need not wait for each other
            tasks = [replace(task, systems=(system,)) for task in tasks for system in task.systems]
        started = self.pool.run(lambda launcher, task: list(map(self._saved, step(launcher, [task]))), tasks)
        return chain(cached, chain.from_iterable(started))

    def _saved(self, done: Compile) -> Compile:
        if self.reuse and not done.is_cached:
            self.reuse.keep(done)
        return done.saved_as(self.outputs[done.system.name].object_path(done.workload.module))

    def _on_cluster(self, results: Iterator[list[Compile]]) -> Iterator[Compile]:
        with closing(Launcher()) as launcher:
            for done in chain.from_iterable(results):
                confirm_failure(launcher, done, self.timeout)
                yield self._saved(done)


def _compiled(
    launcher: Launcher, tasks: Tasks, timeout: float, given_up: set[tuple[str, str]]
) -> list[Compile]:
    done = []
    for task in tasks:
        for system in task.systems:
            if (system.name, task.workload.module) not in given_up:
                done.append(
                    compile_once(launcher, task.workload, system, task.round, timeout, keeps=not task.round)
                )
                if done[-1].status != "ok":
                    given_up.add((system.name, task.workload.module))
    return done


def _batches(tasks: Tasks, threads: int) -> list[Tasks]:
    """All of a workload's samples come from one machine. Sending a batch costs as much as a small compile."""
    groups: dict[str, list[Task[Workload, System]]] = {}
    for task in tasks:
        groups.setdefault(task.workload.module, []).append(task)
    whole = list(groups.values())
    count = min(len(whole), max(threads * _BATCHES_A_THREAD, len(whole) // _LARGEST_BATCH))
    return [[task for group in whole[first::count] for task in group] for first in range(count)]


def _files_read(compiles: Sequence[Compile]) -> set[str]:
    return {file for done in compiles for file in (str(done.workload.source), *done.inputs)}
