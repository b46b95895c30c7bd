"""Take one kernel under one system from its compile to its last sample, and check its result."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from optstat.code.module import Module
from optstat.measure.compilers.compiling import Compile, compile_once
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.systems import System
from optstat.measure.hotspots.table import Profile
from optstat.measure.probes.subject import Findings
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.building import Runtime
from optstat.measure.runtime.programs import KernelError, Mode, Program, Readings, link_program
from optstat.measure.versus.kernel_layouts import KernelLayouts
from optstat.measure.versus.kernels import Kernel
from optstat.model.catalog import HARDWARE_COUNTER_METRICS

TOLERANCE = 1e-6  # by default, for the relative difference between two results of optstat_check
# Figures from this size on are rounded to whole numbers. Rounding smaller ones would hide their spread.
_WHOLE_FROM = 1000
# A kernel counts as threaded if other threads add more than this share, and this slack, to its CPU time.
_SHARE_OF_OTHER_THREADS = 0.05
_CLOCK_SLACK_NS = 100_000


@dataclass(eq=False)
class Trial:
    """A Trial holds the state and the results of one kernel under one system, as it is measured.

    A step that fails raises nothing. It sets `status` and `message`, and the trial takes no further part.
    """

    kernel: Kernel
    system: System
    status: str = "ok"
    message: str | None = None
    build: Compile | None = None  # the first compile, whose object is kept and run
    module: Module | None = None  # what was measured of that object
    program: Program | None = None
    layouts: KernelLayouts | None = None  # those of the program, while it is timed in several
    why_one_layout: str | None = None  # why it was timed in one, although several were wanted
    checked: Readings = field(default_factory=lambda: Readings({}, []))  # from the run that checks the result
    findings: Findings = field(default_factory=Findings)
    profile: Profile = field(default_factory=Profile)  # where one call spends its time
    runs: dict[int, dict[str, float]] = field(default_factory=dict)  # the timed runs' metrics, by round
    compiles: list[Compile] = field(default_factory=list)  # the timed compiles
    uses_threads: bool = False

    @property
    def workload(self) -> Workload:
        """Return the source of the kernel that this trial's system compiles."""
        return self.kernel.source_for(self.system)

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    def prepare(self, launcher: Launcher, runtime: Runtime, keep_as: Path, timeout: float) -> None:
        """Compile the kernel to the object file `keep_as`, link it, and run it once to get its result."""
        compiled = compile_once(
            launcher, self.workload, self.system, 0, timeout, keeps_object=True, is_for_linking=True
        )
        self.build = compiled.saved_as(keep_as)
        with self._recording_failure():
            if self.build.status != "ok":
                raise KernelError(self.build.status, self.build.message)
            self.program = link_program(launcher, runtime, self.workload, self.system, keep_as, timeout)
            self.checked = self.program.run(launcher, "check", timeout)

    def time_run(
        self, launcher: Launcher, round_number: int, layout: int, clock: Mode, timeout: float
    ) -> None:
        """Time the kernel in a new process, and record its time per call as the sample of this round.

        `layout` is the number of one of its layouts, if it has any, and `clock` is `cpu` or `wall`. If the
        kernel fails or exceeds `timeout` seconds, that becomes this trial's status. But a kernel that fails
        only in a layout of optstat's making is timed as it was first linked from then on.
        """
        assert self.program
        # Pinned to one CPU, a pool of threads would start a single thread, and so do other work.
        pinned = clock == "cpu" and self.checked.figures["new_threads"] <= 0
        with self._recording_failure():
            program = self.layouts[layout] if self.layouts else self.program
            try:
                readings = program.run(launcher, clock, timeout, pinned=pinned)
            except KernelError as error:
                if not self.layouts or program.argv == self.program.argv or error.status != "failed":
                    raise
                readings = self.program.run(launcher, clock, timeout, pinned=pinned)
                self.layouts.give_up(f"failed in another layout ({error.message.splitlines()[0]})")
            self._record_run(round_number, readings.figures)

    def time_compile(self, launcher: Launcher, round_number: int, timeout: float) -> None:
        """Compile the kernel once more, and record its compile time as the sample of round `round_number`.

        If the compile fails or exceeds `timeout` seconds, this trial is marked as failed instead.
        """
        compiled = compile_once(
            launcher, self.workload, self.system, round_number, timeout, keeps_object=False
        )
        if compiled.status == "ok":
            self.compiles.append(compiled)
        else:
            self.status, self.message = compiled.status, compiled.message

    def _record_run(self, round_number: int, figures: Mapping[str, int]) -> None:
        """Record the kernel's time and hardware counts per call as the sample of round `round_number`.

        `figures` is the raw output of the timing program, which measures whole batches of calls. Its values
        are divided by the number of calls.
        """
        calls = figures["calls"]  # in each batch
        sample = {"kernel_ns": figures["batch_ns"] / calls}
        for name in HARDWARE_COUNTER_METRICS:
            if name in figures:
                sample[name] = figures[name] / (calls * figures["batches"])
            else:
                errno = figures.get("counter_errno")
                cause = "they are in use" if errno is None else os.strerror(errno)
                self.findings.absent[name] = f"no hardware counters here (perf_event_open: {cause})"
        self.runs[round_number] = {
            name: round(value, None if value >= _WHOLE_FROM else 4) for name, value in sample.items()
        }
        if figures["process_ns"] > (1 + _SHARE_OF_OTHER_THREADS) * figures["thread_ns"] + _CLOCK_SLACK_NS:
            self.uses_threads = True

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        """Catch a KernelError in the block, and make it this trial's status and message."""
        try:
            yield
        except KernelError as error:
            self.status, self.message = error.status, error.message


def mark_wrong_results(trials: Sequence[Trial], tolerance: float) -> None:
    """Set the status `wrong_result` on each of `trials` that computed a result other than the expected one.

    `trials` are the builds of one kernel by different compilers. If the kernel has a known correct result,
    that is expected. Otherwise the first result among the trials is expected. `tolerance` is the allowed
    relative difference. It is ignored if the known result is exact, as for integers.
    """
    digests = {trial: trial.checked.check for trial in trials if trial.is_ok}
    given = [(digest, trial.system.name) for trial, digest in digests.items() if digest is not None]
    if reference := trials[0].kernel.reference:
        expected, source = reference.digest, "the reference"
        if reference.is_exact:
            tolerance = 0
    elif given:
        expected, source = given[0]
    else:
        return
    for trial, digest in digests.items():
        if digest is None:
            trial.findings.absent["check"] = f"it has no optstat_check to compare with {source}"
        elif not agree(digest, expected, tolerance):
            trial.status = "wrong_result"
            trial.message = (
                f"optstat_check gave {digest!r}, and {source} has {expected!r} (tolerance {tolerance:g})"
            )


def agree(digest: float, expected: float, tolerance: float) -> bool:
    """Return whether two results are equal within a relative tolerance, or are both NaN."""
    return math.isclose(digest, expected, rel_tol=tolerance) or (math.isnan(digest) and math.isnan(expected))
