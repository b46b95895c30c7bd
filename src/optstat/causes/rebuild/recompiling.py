"""Compile one module of a Run again. No other code runs the commands that a Run has stored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.ir_tools import readable_output
from optstat.measure.compilers.runner import repeating_command, run_compiler, with_variables
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError

_TIMEOUT_SECONDS = 600
_LONGEST_ERROR = 200


class CompileError(Exception):
    """The error for a compile that failed or gave unreadable output. It quotes the compiler's first error."""


@dataclass(frozen=True)
class Build:
    """A Build is one way to compile a module: a system, with further flags and environment variables."""

    system: System
    workload: Workload
    extra_flags: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def command(self) -> str:
        """A shell command with which the user can repeat this compile."""
        return repeating_command(self.workload, self._argv, self.system)

    @contextmanager
    def compiled(
        self, launcher: Launcher, hidden_flags: Sequence[str] = ()
    ) -> Iterator[tuple[Path, bytes, str]]:
        """Run the compile, and yield its temporary folder, the object file's bytes and its standard error.

        This is a context manager. Raise CompileError if the compile fails. `hidden_flags` are extra flags for
        the compiler, which are left out of the command that the user is shown. So they must not change the
        machine code.
        """
        argv_for = partial(self._argv, hidden_flags=hidden_flags)
        with run_compiler(
            launcher, self.workload, argv_for, _TIMEOUT_SECONDS, system=self.system, keeps_log=True
        ) as ended:
            log = ended.log.read_text(errors="replace") if ended.log.exists() else ""
            if ended.outcome.status != "ok" or not ended.output.is_file():
                error = next((line for line in log.splitlines() if "error" in line), "")
                raise CompileError(f"{ended.outcome.message} {error[:_LONGEST_ERROR]}".strip())
            try:
                output = readable_output(self.system, ended.output.read_bytes())
            except OptstatError as unreadable:
                raise CompileError(str(unreadable)) from None
            yield ended.folder, output, log

    def _argv(self, output: Path, hidden_flags: Sequence[str] = ()) -> list[str]:
        argv = self.system.compile_command(self.workload, output, (*self.extra_flags, *hidden_flags))
        return with_variables(self.variables, argv)
