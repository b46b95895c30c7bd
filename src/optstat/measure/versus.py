"""Compile, check, run and time kernels under several systems, and make a Run of each."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from optstat.code.cost.mca import NATIVE
from optstat.code.module import Extras
from optstat.measure.digests import Digests
from optstat.measure.entrants import Entrant, mark_wrong_results
from optstat.measure.kernels import Kernel, named_kernels, read_kernels
from optstat.measure.outputs import Output, staged_outputs
from optstat.measure.probes import Subject
from optstat.measure.probes.allocations import probe_allocations
from optstat.measure.probes.passes import probe_ir, probe_passes
from optstat.measure.probes.throughput import METRIC as THROUGHPUT
from optstat.measure.probes.throughput import probe_throughput
from optstat.measure.probes.valgrind import probe_kernel_instructions, require_valgrind
from optstat.measure.processes import Launcher
from optstat.measure.provenance import shared_meta, system_meta
from optstat.measure.results import extras_for, measured_module, publish_runs
from optstat.measure.rounds import Plan
from optstat.measure.runtime import Runtime, host_compiler, temporary_runtime
from optstat.measure.scheduler import Pool, Progress, Task, interleaved, usable_cpus
from optstat.measure.suite import keep_sources, write_suite
from optstat.measure.systems import identified, parse_systems
from optstat.measure.versus_results import versus_run
from optstat.model.catalog import MIN_EFFECT
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.run import Run

PathLike = str | os.PathLike[str]
_MOST_KERNEL_ROUNDS, _MOST_COMPILE_ROUNDS = 1000, 35


def versus(
    kernels: PathLike | Sequence[PathLike],
    systems: Mapping[str, str],
    output: PathLike = "optstat-runs",
    *,
    jobs: int | None = None,
    rounds: int | None = None,
    budget: float = 60,
    min_effect: float = MIN_EFFECT,
    clock: Literal["cpu", "wall"] = "cpu",
    tolerance: float = 1e-6,
    timeout: float = 60,
    trace: bool = False,
    valgrind: bool = False,
    mcpu: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> list[Run]:
    """Measure `kernels`, or if there are none the built-in suite, and store the Runs as `output`/name.

    The options are those of `optstat versus`.
    """
    if not all(value is None or value > 0 for value in (rounds, jobs, budget, timeout)):
        raise OptstatError("rounds, jobs, budget and timeout must each be above 0")
    if not (0 <= tolerance < math.inf and 0 <= min_effect < math.inf and clock in ("cpu", "wall")):
        raise OptstatError("tolerance and min_effect must be 0 or more, and clock must be cpu or wall")
    paths = [Path(kernels)] if isinstance(kernels, str | os.PathLike) else [Path(path) for path in kernels]
    with naming_the_file(output), temporary_runtime() as runtime:
        sides = parse_systems(systems)
        root, workloads = read_kernels(paths) if paths else (None, [])
        host_compiler("versus")
        if valgrind:
            require_valgrind()
        with staged_outputs(Path(output), sides, "versus", paths, force=force) as outputs:
            with Pool(jobs or len(usable_cpus())) as pool:
                known = {system.name: system for system in pool.run(identified, sides)}
                sides = [known[system.name] for system in sides]
                chosen = named_kernels(workloads, sides) if paths else write_suite(runtime.folder / "suite")
                field = {kernel: [Entrant(kernel, system) for system in sides] for kernel in chosen}
                contest = _Contest(field, runtime, timeout, progress or (lambda *_: None))
                extras = {system.name: replace(extras_for(mcpu), call_graph=True) for system in sides}
                contest.prepare(pool, outputs, extras, tolerance)
                mca_cpu = contest.probe(pool, mcpu or NATIVE, trace=trace, valgrind=valgrind)
            # Timed work has the machine to itself, unless the user says otherwise.
            with Pool(jobs or 1) as pool:
                contest.time(pool, Plan(rounds, min_effect), budget, clock)

            meta: dict[str, Any] = {
                **shared_meta(root, jobs or 1),
                "rounds": rounds,
                "clock": clock,
                "mca_cpu": mca_cpu,
            }
            runs, builds, digests = [], {}, Digests()
            for position, system in enumerate(sides):
                entrants = [rivals[position] for rivals in field.values()]
                if not paths:
                    keep_sources(entrants, outputs[system.name], digests)
                builds[system.name] = [entrant.build for entrant in entrants if entrant.build]
                runs.append(
                    versus_run({**system_meta(system, position), **meta}, entrants, extras[system.name])
                )
            return publish_runs(runs, outputs, builds, digests)


@dataclass(frozen=True)
class _Contest:
    field: dict[Kernel, list[Entrant]]  # in the order of the systems
    runtime: Runtime
    timeout: float
    progress: Progress

    @property
    def working(self) -> list[Entrant]:
        return [entrant for rivals in self.field.values() for entrant in rivals if entrant.is_ok]

    def prepare(
        self, pool: Pool, outputs: dict[str, Output], extras: dict[str, Extras], tolerance: float
    ) -> None:
        paths = {e: outputs[e.system.name].object_path(e.workload.module) for e in self.working}

        def step(launcher: Launcher, entrant: Entrant) -> None:
            entrant.prepare(launcher, self.runtime, paths[entrant], self.timeout)

        self._follow("building", pool.run(step, paths), len(paths))
        for entrant, path in paths.items():
            assert entrant.build
            entrant.module = measured_module(entrant.build, path, extras[entrant.system.name])
        for rivals in self.field.values():
            mark_wrong_results(rivals, tolerance)

    def probe(self, pool: Pool, mcpu: str, *, trace: bool, valgrind: bool) -> str | None:
        """Returns the CPU that llvm-mca modelled."""
        cpus = set()

        def step(launcher: Launcher, entrant: Entrant) -> None:
            assert entrant.program
            subject = Subject(launcher, self.runtime, entrant.workload, entrant.system, self.timeout)
            for probe in (probe_allocations, probe_ir, *[probe_passes] * trace):
                probe(subject, entrant.findings)
            if entrant.kernel.is_timed:
                cpus.add(probe_throughput(subject, entrant.program, entrant.findings, mcpu))
                if valgrind:
                    probe_kernel_instructions(subject, entrant.program, entrant.findings)

        self._follow("probing", pool.run(step, self.working), len(self.working))
        for rivals in self.field.values():
            _share_throughput(rivals)
        return next(filter(None, cpus), None)

    def time(self, pool: Pool, plan: Plan, budget: float, clock: Literal["cpu", "wall"]) -> None:
        self._sample(
            pool,
            "timing kernels",
            plan.unsettled(
                [kernel for kernel in self.field if kernel.is_timed],
                lambda kernel: self._samples(kernel, lambda e: [run["kernel_ns"] for run in e.runs.values()]),
                budget / 2,
                _MOST_KERNEL_ROUNDS,
            ),
            lambda entrant, launcher, number: entrant.time_run(launcher, number, clock, self.timeout),
        )
        self._sample(
            pool,
            "timing compiles",
            plan.unsettled(
                list(self.field),
                lambda kernel: self._samples(
                    kernel, lambda e: [c.figures["compile_ns"] or 0 for c in e.compiles]
                ),
                budget / 2,
                _MOST_COMPILE_ROUNDS,
            ),
            lambda entrant, launcher, number: entrant.time_compile(launcher, number, self.timeout),
        )

    def _samples(self, kernel: Kernel, values: Callable[[Entrant], list[float]]) -> list[list[float]]:
        rivals = self.field[kernel]
        return [values(entrant) for entrant in rivals if entrant.is_ok and rivals[0].is_ok]

    def _sample(
        self,
        pool: Pool,
        label: str,
        rounds: Iterable[tuple[int, list[Kernel]]],
        measure: Callable[[Entrant, Launcher, int], None],
    ) -> None:
        def step(launcher: Launcher, task: Task[Kernel, Entrant]) -> None:
            for entrant in task.systems:
                if entrant.is_ok:
                    measure(entrant, launcher, task.round)

        for number, kernels in rounds:
            tasks = [
                task for kernel in kernels for task in interleaved([kernel], self.field[kernel], [number])
            ]
            self._follow(f"{label}, round {number + 1}", pool.run(step, tasks), len(tasks))

    def _follow(self, label: str, results: Iterable[None], total: int) -> None:
        for count, _ in enumerate(results, 1):
            self.progress(label, count, total)


def _share_throughput(rivals: Sequence[Entrant]) -> None:
    """Of two loops that are about as hot, sampling may pick either; equal code must get one figure."""
    first: dict[tuple[object, ...], Entrant] = {}
    for entrant in rivals:
        hashes = tuple(entrant.module.pieces.get("hash", ())) if entrant.module else ()
        if hashes and None not in hashes and THROUGHPUT in entrant.findings.values:
            entrant.findings.values[THROUGHPUT] = first.setdefault(hashes, entrant).findings.values[
                THROUGHPUT
            ]
