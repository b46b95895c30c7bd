"""Measurements that disturb a compile or a kernel, and so are made in runs apart from the timed ones."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.runner import CompilerExit, run_compiler, with_variables
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime import Runtime

if TYPE_CHECKING:
    from optstat.formats.traces.pass_runs import PassRuns


class UnavailableError(Exception):
    """Why a probe has no result. It costs the row those metrics, and no others."""


@dataclass
class Findings:
    """What the probes of one workload under one system found. A noisy metric has a list of samples."""

    values: dict[str, int | float] = field(default_factory=dict)
    samples: dict[str, list[int]] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    passes: "PassRuns | None" = None

    def __contains__(self, metric: str) -> bool:
        is_traced = self.passes is not None and metric in self.passes.rows.columns
        return metric in self.values or metric in self.samples or is_traced

    @contextmanager
    def trying(self, *metrics: str) -> Iterator[None]:
        try:
            yield
        except UnavailableError as reason:
            self.absent |= dict.fromkeys(metrics, str(reason))


@dataclass(frozen=True)
class Subject:
    """A workload that a system is known to compile."""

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
        """`{folder}` in `flags` or `under` is the scratch folder. `variables` reach the compiler alone."""

        def argv_for(output: Path) -> list[str]:
            def in_folder(words: Sequence[str]) -> list[str]:
                return [word.replace("{folder}", str(output.parent)) for word in words]

            argv = self.system.compile_command(self.workload, output, in_folder(flags))
            return with_variables(variables or {}, [*in_folder(under), *argv])

        timeout = self.timeout * slowdown
        with run_compiler(
            self.launcher, self.workload, argv_for, timeout, stem="probe", keeps_log=True
        ) as ended:
            if ended.outcome.status != "ok":
                last_words = (
                    ended.log.read_bytes()[-2000:].decode(errors="replace").strip().rpartition("\n")[2]
                )
                raise UnavailableError(
                    f"the compile that measures it failed: {ended.outcome.message} {last_words[:200]}"
                )
            yield ended
