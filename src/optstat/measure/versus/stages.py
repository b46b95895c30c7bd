"""Take the kernels of a `versus` through its stages on one machine: build, check, probe and time them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from optstat.code.cost.mca import NATIVE
from optstat.code.module import Extras
from optstat.measure.hotspots.kernels import KernelProfiler, profiled_rounds
from optstat.measure.hotspots.table import share_places
from optstat.measure.layouts.rota import Rota
from optstat.measure.output.folders import Output
from optstat.measure.output.results import measured_module
from optstat.measure.probes.allocations import probe_allocations
from optstat.measure.probes.passes import probe_ir, probe_passes
from optstat.measure.probes.subject import Subject
from optstat.measure.probes.throughput import METRIC as THROUGHPUT
from optstat.measure.probes.throughput import probe_throughput
from optstat.measure.probes.valgrind import probe_kernel_instructions
from optstat.measure.process.pool import Pool, Task, interleaved
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.building import Runtime
from optstat.measure.versus.kernel_layouts import KernelLayouts
from optstat.measure.versus.kernels import Kernel
from optstat.measure.versus.rounds import Plan
from optstat.measure.versus.trial import Trial, mark_wrong_results
from optstat.model.cores import usable_cores
from optstat.model.progress import Progress

_MOST_KERNEL_ROUNDS = 1000
_MOST_COMPILE_ROUNDS = 35

_Round = tuple[int, list[Kernel]]  # its number, and the kernels to measure in it


@dataclass(frozen=True)
class Settings:
    """A Settings holds the options of `versus` that say how to measure. docs/versus.md explains them."""

    plan: Plan
    budget: float  # seconds for the timed rounds: half for the kernels, and half for the compiles
    clock: Literal["cpu", "wall"]
    tolerance: float
    timeout: float
    trace: bool
    valgrind: bool
    mcpu: str | None
    layouts: int | None  # None for as many as are cheap


@dataclass(frozen=True)
class Stages:
    """A Stages object takes each kernel, under each system, from its compile to its last sample."""

    trials_by_kernel: dict[Kernel, list[Trial]]  # Each list is in the order of the systems.
    runtime: Runtime
    settings: Settings
    progress: Progress
    rota: Rota  # It gives all kernels of a round the same number of layout, so that a Run can declare it.

    @property
    def working(self) -> list[Trial]:
        """Return the trials that have not failed so far. A trial is one kernel built with one compiler."""
        return [trial for trials in self.trials_by_kernel.values() for trial in trials if trial.is_ok]

    def run(self, outputs: dict[str, Output], extras: dict[str, Extras], jobs: int | None) -> str | None:
        """Compile every kernel with every system, check the results, and take all measurements.

        The measurements are stored in this object's trials. `outputs` (where object files go) and `extras`
        (which optional metrics to compute) are keyed by the system's name. `jobs` is the number of parallel
        commands; with None, building uses all CPUs and timing uses one.

        Return the name of the CPU that llvm-mca modelled, or None if it did not run.
        """
        with Pool(jobs or usable_cores()) as pool:
            self._prepare(pool, outputs, extras)
            mca_cpu = self._probe(pool)
            # Timed work has the machine to itself, unless the user says otherwise.
            with Pool(jobs or 1) as timing_pool:
                self._time_kernels(timing_pool, linking_pool=pool)
                self._time_compiles(timing_pool)
        return mca_cpu

    def _prepare(self, pool: Pool, outputs: dict[str, Output], extras: dict[str, Extras]) -> None:
        """Build every benchmark kernel with every system, run it once, and measure its object file.

        A build that computes a wrong result gets the status `wrong_result`. `outputs` says where object files
        go, and `extras` says which optional metrics to compute. Both are keyed by system name.
        """
        paths = {
            trial: outputs[trial.system.name].object_path(trial.workload.module) for trial in self.working
        }

        def step(launcher: Launcher, trial: Trial) -> None:
            trial.prepare(launcher, self.runtime, paths[trial], self.settings.timeout)

        self._wait_for("building", pool.run(step, paths), len(paths))
        for trial, path in paths.items():
            assert trial.build
            trial.module = measured_module(trial.build, path, extras[trial.system.name])
        for trials in self.trials_by_kernel.values():
            mark_wrong_results(trials, self.settings.tolerance)

    def _probe(self, pool: Pool) -> str | None:
        """Take the extra measurements, such as the compiler's allocations, of each kernel that built and ran.

        The results are stored in this object's trials, of which there is one for each kernel and compiler.
        Return the name of the CPU for which llvm-mca estimated throughput, or None if llvm-mca did not run.
        """
        cpus, mcpu = set(), self.settings.mcpu or NATIVE

        def step(launcher: Launcher, trial: Trial) -> None:
            assert trial.program
            subject = Subject(launcher, self.runtime, trial.workload, trial.system, self.settings.timeout)
            probe_allocations(subject, trial.findings)
            probe_ir(subject, trial.findings)
            if self.settings.trace:
                probe_passes(subject, trial.findings)
            if trial.kernel.is_timed:
                cpus.add(probe_throughput(subject, trial.program, trial.findings, mcpu))
                if self.settings.valgrind:
                    read = partial(_profiler_of(trial).read_counts, trial.program)
                    probe_kernel_instructions(subject, trial.program, trial.findings, read)

        self._wait_for("probing", pool.run(step, self.working), len(self.working))
        for trials in self.trials_by_kernel.values():
            _share_throughput(trials)
        return next(filter(None, cpus), None)

    def _time_kernels(self, pool: Pool, linking_pool: Pool) -> None:
        """Sample the kernels' run times in half of the time budget, and store the samples in the trials.

        The systems take turns within each round, so that a change in the machine's speed affects them all
        alike. A round's new layouts are linked on `linking_pool` before it starts.
        """
        settings = self.settings
        timed = [kernel for kernel in self.trials_by_kernel if kernel.is_timed]
        varied = [trial for trial in self.working if trial.kernel.is_timed and settings.layouts != 1]
        for trial in varied:
            assert trial.program
            trial.layouts = KernelLayouts(trial.program, trial.workload.directory)

        def units(kernel: Kernel) -> list[int] | None:
            return self.rota.of_rounds[: len(self.trials_by_kernel[kernel][0].runs)] if varied else None

        def time_run(trial: Trial, launcher: Launcher, round_number: int) -> None:
            layout = self.rota.layout_of(round_number)
            trial.time_run(launcher, round_number, layout, settings.clock, settings.timeout)

        samples = partial(self._samples, values=_kernel_times)
        rounds = settings.plan.unsettled(timed, samples, settings.budget / 2, _MOST_KERNEL_ROUNDS, units)
        self._take_rounds(pool, "timing kernels", self._linked(rounds, linking_pool), time_run)
        self._profile_kernels(pool, timed)
        for trial in varied:
            assert trial.layouts
            trial.layouts.remove_files()
            trial.why_one_layout, trial.layouts = trial.layouts.why_fixed, None

    def _profile_kernels(self, pool: Pool, kernels: list[Kernel]) -> None:
        """Sample where the timed `kernels` spend their time, in the layouts of their first rounds."""
        settings = self.settings

        def sample(trial: Trial, launcher: Launcher, number: int) -> None:
            assert trial.program
            if number in trial.runs:
                program = trial.layouts[self.rota.layout_of(number)] if trial.layouts else trial.program
                _profiler_of(trial).sample(launcher, program, number, settings.clock, settings.timeout)

        rounds = ((number, kernels) for number in profiled_rounds(settings.budget))
        self._take_rounds(pool, "profiling kernels", rounds, sample)
        for kernel in kernels:
            share_places(trial.profile for trial in self.trials_by_kernel[kernel])

    def _linked(self, rounds: Iterable[_Round], pool: Pool) -> Iterator[_Round]:
        """Yield each of `rounds`, once its kernels have been linked in its layout."""
        for number, kernels in rounds:
            layout = self.rota.layout_of(number)
            trials = (trial for kernel in kernels for trial in self.trials_by_kernel[kernel] if trial.is_ok)
            lacking = [trial.layouts for trial in trials if trial.layouts and layout not in trial.layouts]
            with self.rota.linking():
                step = partial(_add_layout, number=layout, timeout=self.settings.timeout)
                self._wait_for(f"linking layout {layout + 1}", pool.run(step, lacking), len(lacking))
            yield number, kernels

    def _time_compiles(self, pool: Pool) -> None:
        """Sample the compile times in half of the time budget, in rounds as the run times are."""

        def time_compile(trial: Trial, launcher: Launcher, round_number: int) -> None:
            trial.time_compile(launcher, round_number, self.settings.timeout)

        samples, seconds = partial(self._samples, values=_compile_times), self.settings.budget / 2
        rounds = self.settings.plan.unsettled(
            list(self.trials_by_kernel), samples, seconds, _MOST_COMPILE_ROUNDS
        )
        self._take_rounds(pool, "timing compiles", rounds, time_compile)

    def _samples(self, kernel: Kernel, values: Callable[[Trial], list[float]]) -> list[list[float]]:
        """Return a kernel's samples so far, as a list for each system whose trial has not failed.

        `values` extracts the samples from one trial. The result is [] if the first system, the baseline, has
        failed.
        """
        trials = self.trials_by_kernel[kernel]
        return [values(trial) for trial in trials if trial.is_ok and trials[0].is_ok]

    def _take_rounds(
        self,
        pool: Pool,
        label: str,
        rounds: Iterable[_Round],
        measure: Callable[[Trial, Launcher, int], None],
    ) -> None:
        """Measure benchmark kernels in rounds, by calling `measure(trial, launcher, round number)` on `pool`.

        `rounds` yields the number of each round and the kernels to measure in it. A kernel has one Trial for
        each compiler. In a round, `measure` is called once for each Trial of those kernels, unless the Trial
        has already failed. The compilers take their turns in a random order. `label` is the text for the
        progress display.
        """

        def step(launcher: Launcher, task: Task[Kernel, Trial]) -> None:
            for trial in task.systems:
                if trial.is_ok:
                    measure(trial, launcher, task.round)

        for number, kernels in rounds:
            tasks = [
                task
                for kernel in kernels
                for task in interleaved([kernel], self.trials_by_kernel[kernel], [number])
            ]
            self._wait_for(f"{label}, round {number + 1}", pool.run(step, tasks), len(tasks))

    def _wait_for(self, label: str, results: Iterable[None], total: int) -> None:
        """Wait for all `total` results, and report progress under `label` as each arrives."""
        for count, _ in enumerate(results, 1):
            self.progress(label, count, total)


def _add_layout(launcher: Launcher, layouts: KernelLayouts, number: int, timeout: float) -> None:
    layouts.add(launcher, number, timeout)


def _profiler_of(trial: Trial) -> KernelProfiler:
    """Return a KernelProfiler that adds to a trial's profile."""
    compiled = trial.module.pieces.get("name", ()) if trial.module else ()
    return KernelProfiler(set(compiled), trial.profile, trial.findings)


def _kernel_times(trial: Trial) -> list[float]:
    return [sample["kernel_ns"] for sample in trial.runs.values()]


def _compile_times(trial: Trial) -> list[float]:
    return [compiled.figures["compile_ns"] or 0 for compiled in trial.compiles]


def _share_throughput(trials: Sequence[Trial]) -> None:
    """Give builds of one kernel that have identical machine code the same llvm-mca throughput estimate.

    `trials` has the kernel's build by each compiler. Among identical builds, the first one's estimate is
    copied to the others. Otherwise they could seem to differ, since the estimate is for the hottest loop and
    profiling may pick a different loop each time.
    """
    throughput_by_code: dict[tuple[object, ...], float] = {}
    for trial in trials:
        hashes = tuple(trial.module.pieces.get("hash", ())) if trial.module else ()
        values = trial.findings.values
        if hashes and None not in hashes and THROUGHPUT in values:
            values[THROUGHPUT] = throughput_by_code.setdefault(hashes, values[THROUGHPUT])
