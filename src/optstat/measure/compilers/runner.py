"""Run a compiler in a scratch folder. Timed compiles, probes and `explain` all go this way."""

import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.protocol.recorder import REPORT_VARIABLE
from optstat.formats.reading.request import path_text
from optstat.measure.compilers.corpus import Workload
from optstat.measure.process.processes import Launcher, Outcome

# A CommandBuilder is given the path of the object to write, and returns the command line that writes it.
CommandBuilder = Callable[[Path], Sequence[str]]


@dataclass(frozen=True)
class CompilerExit:
    """A CompilerExit says how a compiler ended and where its files are. Any of the files may be missing."""

    outcome: Outcome
    folder: Path  # the scratch folder, which holds the other paths
    output: Path  # the object file
    log: Path  # all of standard error, if it was asked for
    report: Path  # what the compiler wrote to OPTSTAT_REPORT


@contextmanager
def run_compiler(
    launcher: Launcher,
    workload: Workload,
    argv_for: CommandBuilder,
    timeout: float,
    *,
    stem: str | None = None,
    keeps_log: bool = False,
) -> Iterator[CompilerExit]:
    """Run a compiler on a workload, and yield how it ended and the paths of the files that it wrote.

    The files lie in a temporary folder, which is removed when the `with` block ends. `argv_for` is given the
    path of the object file and returns the command line. That file is called `stem`.o, by default after the
    source. A compile that fails or exceeds `timeout` seconds raises nothing.

    Only the start of the compiler's output is kept, unless `keeps_log` sends all of standard error to a file.
    That adds a shell process, so leave it off when the compile is timed.
    """
    with scratch_folder() as (folder, environment):
        output = folder / f"{stem or workload.source.stem}.o"
        log = folder / "optstat.log"
        argv = argv_for(output)
        if keeps_log:
            argv = ["sh", "-c", 'exec "$@" 2>"$0"', str(log), *argv]
        outcome = launcher.run(argv, workload.directory, environment, timeout)
        yield CompilerExit(outcome, folder, output, log, Path(environment[REPORT_VARIABLE]))


def with_variables(variables: Mapping[str, str], argv: Sequence[str]) -> list[str]:
    """Return a command line that runs `argv` with these environment variables added."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ["env", *settings, *argv] if settings else list(argv)


def repeating_command(workload: Workload, argv_for: CommandBuilder) -> str:
    """Return a shell command with which the user can repeat a compile without touching the source tree."""
    argv = argv_for(Path(tempfile.gettempdir(), "optstat-repeat.o"))
    return path_text(f"cd {shlex.quote(str(workload.directory))} && {shlex.join(argv)}")


@contextmanager
def scratch_folder() -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield a temporary folder, and environment variables for a compiler that is to work in it.

    The variables send the compiler's temporary files to the folder, and keep it from reusing cached results.
    """
    with tempfile.TemporaryDirectory(prefix="optstat-", ignore_cleanup_errors=True) as name:
        environment = {
            REPORT_VARIABLE: f"{name}/report.jsonl",
            "TMPDIR": name,
            "ZIG_LOCAL_CACHE_DIR": f"{name}/zig",
            "CCACHE_DISABLE": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        yield Path(name), environment
