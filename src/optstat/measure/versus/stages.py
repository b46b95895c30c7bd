"""The kernels of a `versus` under all its systems, on one machine: build, check, probe and time them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from optstat.code.cost.mca import NATIVE
from optstat.code.module import Extras
from optstat.measure.output.folders import Output
from optstat.measure.output.results import measured_module
from optstat.measure.probes import Subject
from optstat.measure.probes.allocations import probe_allocations
from optstat.measure.probes.passes import probe_ir, probe_passes
from optstat.measure.probes.throughput import METRIC as THROUGHPUT
from optstat.measure.probes.throughput import probe_throughput
from optstat.measure.probes.valgrind import probe_kernel_instructions
from optstat.measure.process.pool import Pool, Progress, Task, interleaved, usable_cpus
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime import Runtime
from optstat.measure.versus.kernels import Kernel
from optstat.measure.versus.rounds import Plan
from optstat.measure.versus.trial import Entrant, mark_wrong_results

_MOST_KERNEL_ROUNDS, _MOST_COMPILE_ROUNDS = 1000, 35


@dataclass(frozen=True)
class Settings:
    """The options of `versus`."""

    plan: Plan
    budget: float
    clock: Literal["cpu", "wall"]
    tolerance: float
    timeout: float
    trace: bool
    valgrind: bool
    mcpu: str | None


@dataclass(frozen=True)
class Contest:
    field: dict[Kernel, list[Entrant]]  # in the order of the systems
    runtime: Runtime
    settings: Settings
    progress: Progress

    @property
    def working(self) -> list[Entrant]:
        return [entrant for rivals in self.field.values() for entrant in rivals if entrant.is_ok]

    def hold(self, outputs: dict[str, Output], extras: dict[str, Extras], jobs: int | None) -> str | None:
        """Returns the CPU that llvm-mca modelled."""
        with Pool(jobs or len(usable_cpus())) as pool:
            self._prepare(pool, outputs, extras)
            mca_cpu = self._probe(pool)
        # Timed work has the machine to itself, unless the user says otherwise.
        with Pool(jobs or 1) as pool:
            self._time(pool)
        return mca_cpu

    def _prepare(self, pool: Pool, outputs: dict[str, Output], extras: dict[str, Extras]) -> None:
        paths = {e: outputs[e.system.name].object_path(e.workload.module) for e in self.working}

        def step(launcher: Launcher, entrant: Entrant) -> None:
            entrant.prepare(launcher, self.runtime, paths[entrant], self.settings.timeout)

        self._follow("building", pool.run(step, paths), len(paths))
        for entrant, path in paths.items():
            assert entrant.build
            entrant.module = measured_module(entrant.build, path, extras[entrant.system.name])
        for rivals in self.field.values():
            mark_wrong_results(rivals, self.settings.tolerance)

    def _probe(self, pool: Pool) -> str | None:
        cpus, mcpu = set(), self.settings.mcpu or NATIVE

        def step(launcher: Launcher, entrant: Entrant) -> None:
            assert entrant.program
            subject = Subject(launcher, self.runtime, entrant.workload, entrant.system, self.settings.timeout)
            for probe in (probe_allocations, probe_ir, *[probe_passes] * self.settings.trace):
                probe(subject, entrant.findings)
            if entrant.kernel.is_timed:
                cpus.add(probe_throughput(subject, entrant.program, entrant.findings, mcpu))
                if self.settings.valgrind:
                    probe_kernel_instructions(subject, entrant.program, entrant.findings)

        self._follow("probing", pool.run(step, self.working), len(self.working))
        for rivals in self.field.values():
            _share_throughput(rivals)
        return next(filter(None, cpus), None)

    def _time(self, pool: Pool) -> None:
        plan, budget, clock = self.settings.plan, self.settings.budget, self.settings.clock
        self._sample(
            pool,
            "timing kernels",
            plan.unsettled(
                [kernel for kernel in self.field if kernel.is_timed],
                lambda kernel: self._samples(kernel, lambda e: [run["kernel_ns"] for run in e.runs.values()]),
                budget / 2,
                _MOST_KERNEL_ROUNDS,
            ),
            lambda entrant, launcher, number: entrant.time_run(
                launcher, number, clock, self.settings.timeout
            ),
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
            lambda entrant, launcher, number: entrant.time_compile(launcher, number, self.settings.timeout),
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
