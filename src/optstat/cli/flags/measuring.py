"""Declare the flags of the commands that compile: which systems to measure, how, and where to store them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from optstat.cli.flags.declaring import Option
from optstat.cli.flags.output import Force
from optstat.cli.flags.reading import CostFlags
from optstat.compare.plan import DiffPlan
from optstat.formats.reading.options import cost_cpu
from optstat.model.errors import OptstatError

DEFAULT_RUNS_FOLDER = Path("optstat-runs")
_LONGEST_DEFAULT_NAME = 60

RunsFolder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="Store the Run of each system as DIR/NAME.")
]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, metavar="N", help="Run N compiles at a time [default: one for each CPU]."),
]


@dataclass(frozen=True, kw_only=True)
class SystemFlags:
    """A SystemFlags holds the flags that `replay`, `versus` and `build` share for taking a measurement."""

    systems: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="NAME=CMD",
            help="Measure this system: a compiler with its flags, a command with {in} and {out}, llvm:O2 or "
            "python:FILE. Repeatable; the first is the base.",
        ),
    ] = None
    output: RunsFolder = DEFAULT_RUNS_FOLDER
    force: Force = False
    cluster: Annotated[
        str | None,
        Option("--cluster", metavar="ADDRESS", help="Measure on the workers of this Dask scheduler."),
    ] = None
    cost: CostFlags

    def commands(self) -> dict[str, str]:
        """Return a dict from name to compiler command, with an entry for each `--with NAME=COMMAND` flag.

        The entries keep the order of the flags. Raise if two have the same name.
        """
        commands: dict[str, str] = {}
        for name, command in map(_parse_system, self.systems or ()):
            if name in commands:
                raise OptstatError(f"--with {name}: two systems have this name; name each, as in NAME=CMD")
            commands[name] = command
        return commands

    def cost_cpu(self, plan: DiffPlan) -> str | None:
        """Return the CPU for which llvm-mca is to estimate costs, or None if no estimate is wanted.

        An estimate is wanted with --mcpu or --perf-score, or if `plan` names a metric that needs one.
        """
        return cost_cpu(self.cost.mcpu, self.cost.perf_score, plan.named_metrics)


@dataclass(frozen=True, kw_only=True)
class MeasuringFlags(SystemFlags):
    """A MeasuringFlags holds the flags of `replay` and `versus`, which run each compile themselves."""

    trace: Annotated[
        bool, Option("--trace", help="Record each compiler pass, in extra compiles that are not timed.")
    ] = False


def _parse_system(text: str) -> tuple[str, str]:
    """Split the value of a --with flag, such as `base=gcc -O2`, and return the name and the command.

    If the value gives no name, one is made from the command: `gcc -O2` is named `gcc-O2`.
    """
    if parts := re.fullmatch(r"([^\s=]*)=(.*)", text, re.DOTALL):
        return parts[1], parts[2]
    if spaced := re.match(r"(\w+ [\w ]+)=\S+ ", text):
        raise OptstatError(f"--with {spaced[1]}: a system's name cannot hold a space")
    words_without_folders = (word.rpartition("/")[2] for word in text.split())
    name = re.sub(r"[^\w.+]+", "-", "-".join(words_without_folders)).strip("-.")
    return name[:_LONGEST_DEFAULT_NAME], text
