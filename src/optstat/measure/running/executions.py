"""Run a workload under the stopwatch, and say how it ended, what it took and what it printed."""

import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.limits import IN_MEMORY
from optstat.measure.process.processes import Launcher
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.once import SHELL_NAME, invocation_of
from optstat.measure.runtime.building import Runtime
from optstat.model.errors import OptstatError

BLOCK_BYTES = 1 << 20  # as in stopwatch.c
MOST_RESULT_BYTES = min(IN_MEMORY, 256 << 20)  # of what a benchmark program prints, or reports
_EXEC_BYTES = 256 << 10  # A process may touch this much more of the stopwatch before it becomes the workload.
_CANNOT_START = (126, 127)
_SHELL_SIGNAL_BASE = 128  # A shell exits with this plus the number of the signal that killed its command.
_FATAL = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL)
_LONGEST_EXCERPT = 1000
# A shell prints these where the exit status may not show the fault, as for the first part of a pipeline.
_HIDDEN_FAULT = re.compile(
    rf"^{SHELL_NAME}: .*(not found|No such file|Permission denied|can't cd|Segmentation fault|Abort|Illegal)"
    r"|^\S+: (line )?\d+: \S+: (command )?not found$"
    r"|^(Segmentation fault|Aborted|Illegal instruction|Bus error|Floating point exception)"
    r"( \(core dumped\))?$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Execution:
    """An Execution is one run of a workload. One that timed out has no figures and no output."""

    returncode: int  # negative for a signal
    errors: str  # the start of standard error
    timed_out: bool = False
    wall_ns: int = 0
    cpu_ns: int = 0
    peak_rss_bytes: int | None = None  # None if it was too small to tell from what the process inherited
    leftovers: int = 0  # how many processes still ran at its end, and were killed
    printed_bytes: int = 0
    digests: tuple[int, ...] = ()  # one for each block of standard output
    output: bytes = b""  # the part of standard output that was kept
    report: bytes = b""  # what it wrote to OPTSTAT_REPORT

    @property
    def is_broken(self) -> bool:
        """Return whether the workload hung, crashed or could not be started, as opposed to exiting."""
        return (
            self.timed_out
            or self.returncode < 0
            or self.returncode in _CANNOT_START
            or self.returncode - _SHELL_SIGNAL_BASE in _FATAL
            or bool(_HIDDEN_FAULT.search(self.errors))
        )

    @property
    def ending(self) -> str:
        """Return how the workload ended, in words such as `exit status 1`."""
        if self.timed_out:
            return f"stopped after {self.wall_ns / 1e9:.3g} s"
        if self.returncode < 0:
            return f"killed by signal {-self.returncode} ({signal.strsignal(-self.returncode)})"
        if self.returncode == 0 and self.is_broken:
            return "a part of the command failed"
        return f"exit status {self.returncode}"

    @property
    def excerpt(self) -> str:
        """Return the start of standard error or, if that is empty, of standard output."""
        text = self.errors.strip() or self.output[:_LONGEST_EXCERPT].decode(errors="replace")
        return text[:_LONGEST_EXCERPT].rstrip()


@dataclass(frozen=True)
class Stopwatch:
    """A Stopwatch runs workloads on this machine, each for at most `timeout` seconds."""

    launcher: Launcher
    runtime: Runtime
    timeout: float

    def execute(
        self, command: WorkloadCommand, root: Path, variables: Mapping[str, str], kept_block: int = 0
    ) -> Execution:
        """Run a workload at the `root` of a tree that is in place, with `variables` added to its environment.

        Of the output, the block with the number `kept_block` is kept, or all of it if it holds results.
        """
        folder = self.launcher.lasting_folder()
        figures, kept, report = folder / "figures", folder / "output", folder / "report.jsonl"
        invocation = invocation_of(command.command)
        environment = {"PWD": str(root), **variables, **invocation.variables}
        report.write_bytes(b"")
        if command.prints_results:
            environment["OPTSTAT_REPORT"] = str(report)
        window = (0, MOST_RESULT_BYTES) if command.prints_results else (kept_block * BLOCK_BYTES, BLOCK_BYTES)
        argv = [*map(str, (self.runtime.stopwatch(), figures, kept, *window)), *invocation.argv]
        outcome = self.launcher.run(argv, root, environment, self.timeout, kills_orphans=True)
        if outcome.timed_out or outcome.returncode < 0:
            return Execution(outcome.returncode, outcome.output, outcome.timed_out, outcome.wall_ns)
        if outcome.returncode:
            raise OptstatError(f"could not time {command.name}: {outcome.output.strip()[-_LONGEST_EXCERPT:]}")
        lines = [(name, int(value)) for name, value in map(str.split, figures.read_text().splitlines())]
        values = dict(lines)
        is_own_peak = values["peak_bytes"] > values["inherited_bytes"] + _EXEC_BYTES
        return Execution(
            values["returncode"],
            outcome.output,
            wall_ns=values["wall_ns"],
            cpu_ns=values["cpu_ns"],
            peak_rss_bytes=values["peak_bytes"] if is_own_peak else None,
            leftovers=values["leftovers"],
            printed_bytes=values["printed_bytes"],
            digests=tuple(value for name, value in lines if name == "block"),
            output=kept.read_bytes(),
            report=_start_of(report),
        )


def _start_of(report: Path) -> bytes:
    """Return a report, cut one byte past the most that is read. One that the workload removed is empty."""
    if not report.is_file():
        return b""
    with report.open("rb") as stream:
        return stream.read(min(report.stat().st_size, MOST_RESULT_BYTES + 1))
