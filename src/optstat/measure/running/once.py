"""Run a workload once, without a shell where its command needs none."""

import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from optstat.measure.process.processes import Launcher, Outcome
from optstat.measure.running.commands import WorkloadCommand

SHELL_NAME = "optstat-sh"  # The shell starts its own complaints with this, which sets them apart.
# This matches words and quotes in which the shell would find nothing to expand, redirect or chain.
_PLAIN = re.compile(r"""(?:[\w@%+=:,./ \t-]|'[^']*'|"[^"$`\\]*")+""")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")


@dataclass(frozen=True)
class Invocation:
    """An Invocation is the program that a shell command starts, and the variables that it sets for it."""

    argv: list[str]
    variables: dict[str, str]


def invocation_of(command: str) -> Invocation:
    """Return how to start a shell command: directly if it is one plain call, and else through `/bin/sh`.

    A shell would add its own time and memory to those of the workload.
    """
    through_shell = Invocation(["/bin/sh", "-c", command, SHELL_NAME], {})
    if not _PLAIN.fullmatch(command):
        return through_shell
    words, variables = shlex.split(command), {}
    while words and _ASSIGNMENT.match(words[0]):
        name, _, variables[name] = words.pop(0).partition("=")
    # What is not on the PATH may be built into the shell, as `exit` is.
    if words and "PATH" not in variables and ("/" in words[0] or shutil.which(words[0])):
        return Invocation(words, variables)
    return through_shell


def run_once(
    launcher: Launcher,
    command: WorkloadCommand,
    root: Path,
    timeout: float,
    *,
    variables: Mapping[str, str] | None = None,
    prefix: Sequence[str] = (),
) -> Outcome:
    """Run a workload at the `root` of a tree that is in place, and return how it ended.

    `variables` are added to its environment, and `prefix` is a command to run it under, such as valgrind.
    Its standard input is empty, and no process of it is left afterwards.
    """
    invocation = invocation_of(command.command)
    environment = {"PWD": str(root), **(variables or {}), **invocation.variables}
    return launcher.run([*prefix, *invocation.argv], root, environment, timeout, kills_orphans=True)
