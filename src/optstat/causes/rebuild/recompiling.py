"""Compile a module of a Run again. Nothing else runs what a Run has stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from optstat.measure.compilers.compiling import logging_to, repeating_command, scratch_folder
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher

# Is shown the commands and told whether they are this user's own; says whether to run them.
Consent = Callable[[Sequence[str], bool], bool]
_SECONDS = 600


class CompileError(Exception):
    """The message has the compiler's first error."""


@dataclass(frozen=True)
class Build:
    system: System
    workload: Workload
    extra: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def command(self) -> str:
        return repeating_command(self.workload, self._argv)

    @contextmanager
    def compiled(self, launcher: Launcher, unseen: Sequence[str] = ()) -> Iterator[tuple[Path, bytes, str]]:
        """The scratch folder, the object and standard error. `unseen` flags leave the code as it is."""
        with scratch_folder() as (folder, environment):
            output, log = folder / f"{self.workload.source.stem}.o", folder / "optstat.log"
            argv = logging_to(log, self._argv(output, unseen))
            outcome = launcher.run(argv, self.workload.directory, environment, _SECONDS)
            said = log.read_text(errors="replace") if log.exists() else ""
            if outcome.status != "ok" or not output.is_file():
                error = next((line for line in said.splitlines() if "error" in line), "")
                raise CompileError(f"{outcome.message} {error[:200]}".strip())
            yield folder, output.read_bytes(), said

    def _argv(self, output: Path, unseen: Sequence[str] = ()) -> list[str]:
        settings = [f"{name}={value}" for name, value in self.variables.items()]
        argv = self.system.compile_command(self.workload, output, (*self.extra, *unseen))
        return ["env", *settings, *argv] if settings else argv
