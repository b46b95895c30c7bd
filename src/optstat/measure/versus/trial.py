"""One kernel under one system, from its compile to its last sample."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from optstat.code.module import Module
from optstat.measure.compilers.compiling import Compile, compile_once
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.systems import System
from optstat.measure.probes import Findings
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime import Runtime
from optstat.measure.runtime.programs import KernelError, Mode, Program, Readings, program_of
from optstat.measure.versus.kernels import Kernel

_COUNTERS = ("instructions", "cycles")
_WHOLE_FROM = 1000  # a smaller figure keeps its fraction, or equal samples would hide the spread
_SHARE_OF_OTHER_THREADS = 0.05


@dataclass(eq=False)
class Entrant:
    kernel: Kernel
    system: System
    status: str = "ok"
    message: str | None = None
    build: Compile | None = None
    module: Module | None = None
    program: Program | None = None
    checked: Readings = field(default_factory=lambda: Readings({}, []))
    findings: Findings = field(default_factory=Findings)
    runs: dict[int, dict[str, float]] = field(default_factory=dict)  # by round
    compiles: list[Compile] = field(default_factory=list)
    uses_threads: bool = False

    @property
    def workload(self) -> Workload:
        return self.kernel.source_for(self.system)

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    def prepare(self, launcher: Launcher, runtime: Runtime, keep_as: Path, timeout: float) -> None:
        """Compile, link, and run once for the digest."""
        self.build = compile_once(launcher, self.workload, self.system, 0, timeout, keeps=True).saved_as(
            keep_as
        )
        with self._failing():
            if self.build.status != "ok":
                raise KernelError(self.build.status, self.build.message)
            self.program = program_of(launcher, runtime, self.workload, self.system, keep_as, timeout)
            self.checked = self.program.run(launcher, "check", timeout)

    def time_run(self, launcher: Launcher, number: int, clock: Mode, timeout: float) -> None:
        assert self.program
        with self._failing():
            # On one CPU a pool of threads would have a single one, and the kernel would be another.
            pinned = clock == "cpu" and self.checked.figures["new_threads"] <= 0
            figures = self.program.run(launcher, clock, timeout, pinned=pinned).figures
            calls = figures["calls"]
            counts = {
                name: figures[name] / (calls * figures["batches"]) for name in _COUNTERS if name in figures
            }
            sample = {"kernel_ns": figures["batch_ns"] / calls, **counts}
            self.runs[number] = {
                name: round(value, None if value >= _WHOLE_FROM else 4) for name, value in sample.items()
            }
            self.uses_threads |= (
                figures["process_ns"] > (1 + _SHARE_OF_OTHER_THREADS) * figures["thread_ns"] + 1e5
            )
            cause = os.strerror(figures["counter_errno"]) if "counter_errno" in figures else "they are in use"
            lacking = (name for name in _COUNTERS if name not in counts)
            self.findings.absent |= dict.fromkeys(
                lacking, f"no hardware counters here (perf_event_open: {cause})"
            )

    def time_compile(self, launcher: Launcher, number: int, timeout: float) -> None:
        done = compile_once(launcher, self.workload, self.system, number, timeout, keeps=False)
        if done.status == "ok":
            self.compiles.append(done)
        else:
            self.status, self.message = done.status, done.message

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except KernelError as error:
            self.status, self.message = error.status, error.message


def mark_wrong_results(rivals: Sequence[Entrant], tolerance: float) -> None:
    """The digests of one kernel, against its reference or else that of the first system that gave one."""
    digests = {entrant: entrant.checked.check for entrant in rivals if entrant.is_ok}
    given = [(digest, entrant.system.name) for entrant, digest in digests.items() if digest is not None]
    if reference := rivals[0].kernel.reference:
        expected, source, tolerance = (
            reference.digest,
            "the reference",
            0 if reference.is_exact else tolerance,
        )
    elif given:
        expected, source = given[0]
    else:
        return
    for entrant, digest in digests.items():
        if digest is None:
            entrant.findings.absent["check"] = f"it has no optstat_check to compare with {source}"
        elif not math.isclose(digest, expected, rel_tol=tolerance) and not (
            math.isnan(digest) and math.isnan(expected)
        ):
            entrant.status = "wrong_result"
            entrant.message = (
                f"optstat_check gave {digest!r}, and {source} has {expected!r} (tolerance {tolerance:g})"
            )
