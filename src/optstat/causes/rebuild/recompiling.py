"""Compile a module of a Run again. Nothing else runs what a Run has stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.runner import repeating_command, run_compiler, with_variables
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
        argv_for = partial(self._argv, unseen=unseen)
        with run_compiler(launcher, self.workload, argv_for, _SECONDS, keeps_log=True) as ended:
            log = ended.log.read_text(errors="replace") if ended.log.exists() else ""
            if ended.outcome.status != "ok" or not ended.output.is_file():
                error = next((line for line in log.splitlines() if "error" in line), "")
                raise CompileError(f"{ended.outcome.message} {error[:200]}".strip())
            yield ended.folder, ended.output.read_bytes(), log

    def _argv(self, output: Path, unseen: Sequence[str] = ()) -> list[str]:
        argv = self.system.compile_command(self.workload, output, (*self.extra, *unseen))
        return with_variables(self.variables, argv)
