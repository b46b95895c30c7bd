"""Define what all probes share: the compile that they measure, their findings, and how they give up."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.runner import CompilerExit, run_compiler, with_variables
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.building import Runtime

if TYPE_CHECKING:
    from optstat.formats.traces.pass_runs import PassRuns

_LONGEST_CAUSE = 200
_LOG_TAIL_BYTES = 2000


class UnavailableError(Exception):
    """An UnavailableError says why a probe has no result. The row's other metrics stand."""


@dataclass
class Findings:
    """A Findings gathers what the probes measured of one workload under one system, by metric."""

    values: dict[str, int | float] = field(default_factory=dict)  # of exact metrics
    samples: dict[str, list[int]] = field(default_factory=dict)  # of noisy metrics
    absent: dict[str, str] = field(default_factory=dict)  # why a metric could not be measured
    passes: "PassRuns | None" = None  # the trace of the compiler's passes
    statistics: dict[str, int] | None = None  # LLVM's counters by name, or None if they were not collected

    def __contains__(self, metric: str) -> bool:
        """Return whether any probe has measured this metric."""
        is_traced = self.passes is not None and metric in self.passes.rows.columns
        return metric in self.values or metric in self.samples or is_traced

    @contextmanager
    def trying(self, *metrics: str) -> Iterator[None]:
        """Suppress an UnavailableError in the `with` block, and keep its message.

        The message is stored in `self.absent` as the reason why each of `metrics` could not be measured.
        """
        try:
            yield
        except UnavailableError as reason:
            self.absent |= dict.fromkeys(metrics, str(reason))


@dataclass(frozen=True)
class Subject:
    """A Subject is what a probe measures: a workload and a system that is known to compile it."""

    launcher: Launcher
    runtime: Runtime
    workload: Workload
    system: System
    timeout: float

    @contextmanager
    def compiled(
        self,
        flags: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        *,
        under: Sequence[str] = (),
        slowdown: float = 10,
    ) -> Iterator[CompilerExit]:
        """Compile the workload once more, and yield the compiler's files for the block to read.

        `flags` are added to the command, and `under` is a command, such as valgrind, to run it under.
        `{folder}` in either stands for the scratch folder. Only the compiler sees the environment
        `variables`. The timeout is multiplied by `slowdown`, and a failure raises UnavailableError.
        """

        def argv_for(output: Path) -> list[str]:
            def in_folder(words: Sequence[str]) -> list[str]:
                return [word.replace("{folder}", str(output.parent)) for word in words]

            argv = self.system.compile_command(self.workload, output, in_folder(flags))
            return with_variables(variables or {}, [*in_folder(under), *argv])

        timeout = self.timeout * slowdown
        with run_compiler(
            self.launcher, self.workload, argv_for, timeout, system=self.system, stem="probe", keeps_log=True
        ) as ended:
            if ended.outcome.status != "ok":
                tail = ended.log.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
                last_line = tail.strip().rpartition("\n")[2][:_LONGEST_CAUSE]
                raise UnavailableError(
                    f"the compile that measures it failed: {ended.outcome.message} {last_line}"
                )
            yield ended
