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
from optstat.measure.compilers.preparation import Step, preparation
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher, Outcome
from optstat.model.scratch import temporary_folder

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
    system: System | None = None,
    stem: str | None = None,
    keeps_log: bool = False,
    variables_for: Callable[[Path], Mapping[str, str]] = lambda _: {},
) -> Iterator[CompilerExit]:
    """Run a compiler on a workload, and yield how it ended and the paths of the files that it wrote.

    The files lie in a temporary folder, which is removed when the `with` block ends. `argv_for` is given the
    path of the object file and returns the command line. That file is called `stem`.o, by default after the
    source. A compile that fails or exceeds `timeout` seconds raises nothing.

    `system` is the compiler that the command calls. With it, the profile and the C++20 modules that the
    compile needs are provided first, untimed. With None they are not.

    Only the start of the compiler's output is kept, unless `keeps_log` sends all of standard error to a file.
    That adds a shell process, so leave it off when the compile is timed. `variables_for` is given the
    temporary folder, and returns further environment variables.
    """
    with scratch_folder() as (folder, environment):
        output = folder / f"{stem or workload.source.stem}.o"
        log = folder / "optstat.log"
        argv = argv_for(output)
        if keeps_log:
            argv = ["sh", "-c", 'exec "$@" 2>"$0"', str(log), *argv]
        shared = launcher.lasting_folder() if workload.cxx_modules else folder
        steps = preparation(system, workload, output, shared) if system else []
        unprepared = _first_failure(launcher, steps, environment, timeout)
        # A shell would set PWD, and compilers take it for their directory in debug information.
        variables = {**environment, "PWD": str(workload.directory), **variables_for(folder)}
        outcome = launcher.run(argv, workload.directory, variables, timeout)
        # A module that did not compile is the cause of a failure, but does no harm if `#if` hides its import.
        if unprepared and outcome.status != "ok":
            outcome = unprepared
        yield CompilerExit(outcome, folder, output, log, Path(environment[REPORT_VARIABLE]))


def _first_failure(
    launcher: Launcher, steps: Sequence[Step], environment: Mapping[str, str], timeout: float
) -> Outcome | None:
    """Run all the `steps` whose product is missing, and return how the first one that failed ended.

    Return None if none failed. Each may take `timeout` seconds, and has `environment` added to its variables.
    """
    failure = None
    for step in steps:
        if not (step.product and step.product.exists()):
            outcome = launcher.run(step.argv, step.directory, environment, timeout)
            if outcome.status != "ok":
                failure = failure or outcome
    return failure


def with_variables(variables: Mapping[str, str], argv: Sequence[str]) -> list[str]:
    """Return a command line that runs `argv` with these environment variables added."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ["env", *settings, *argv] if settings else list(argv)


def repeating_command(workload: Workload, argv_for: CommandBuilder, system: System | None = None) -> str:
    """Return a shell command with which the user can repeat a compile without touching the source tree.

    `argv_for` is given the path of an object file, and returns the command line. If `system` is the compiler
    that it calls, the command first provides the profile and the C++20 modules that the compile needs.
    """
    output = Path(tempfile.gettempdir(), "optstat-repeat.o")
    steps = preparation(system, workload, output, output.parent) if system else []
    commands, directory = [], None
    for step in (*steps, Step(workload.directory, list(argv_for(output)))):
        if step.directory != directory:
            directory = step.directory
            commands.append(f"cd {shlex.quote(str(directory))}")
        commands.append(shlex.join(step.argv))
    return path_text(" && ".join(commands))


@contextmanager
def scratch_folder() -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield a temporary folder, and environment variables for a compiler that is to work in it.

    The variables send the compiler's temporary files to the folder, and keep it from reusing cached results.
    """
    with temporary_folder() as folder:
        name = str(folder)
        environment = {
            REPORT_VARIABLE: f"{name}/report.jsonl",
            "TMPDIR": name,
            "ZIG_LOCAL_CACHE_DIR": f"{name}/zig",
            "CCACHE_DISABLE": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        yield folder, environment
