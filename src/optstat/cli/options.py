"""The flags that commands share."""

import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from optstat.model.catalog import COST_METRICS, MIN_EFFECT
from optstat.model.errors import OptstatError

if TYPE_CHECKING:
    from optstat.model.query.selection import Selection


class OutputFormat(StrEnum):
    text = "text"
    markdown = "markdown"
    html = "html"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"


class RunFormat(StrEnum):
    """The last two hold Runs and no diff."""

    text = "text"
    markdown = "markdown"
    html = "html"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"
    choir = "choir"
    tiny_profiling = "tiny-profiling"


_FORMAT = Option("--format", case_sensitive=False, help="How to print the result.")
Format = Annotated[OutputFormat, _FORMAT]
FormatOfRuns = Annotated[RunFormat, _FORMAT]
From = Annotated[
    str | None, Option("--from", metavar="FORMAT", help="The input's format, if not recognised.")
]
Tables = Annotated[list[str] | None, Option("--table", metavar="NAME", help="Only this table. Repeatable.")]
Metrics = Annotated[
    list[str] | None,
    Option("--metric", metavar="NAME", help="Only this metric, or TABLE.METRIC. Repeatable."),
]
Match = Annotated[str | None, Option("--match", metavar="REGEX", help="Only rows whose name matches.")]
By = Annotated[
    list[str] | None, Option("--by", metavar="COLUMN", help="Group by a key or info column. Repeatable.")
]
Top = Annotated[
    int | None,
    Option(
        "--top",
        min=0,
        metavar="N",
        help="Rows to list: 10 in text and Markdown, else all. 0 gives the summary alone.",
    ),
]
Declare = Annotated[
    list[str] | None,
    Option("--declare", metavar="NAME=WORDS", help="Say what an input does not, as in spills=lower,noisy."),
]
Store = Annotated[
    Path | None, Option("--output", "-o", metavar="DIR", help="Also store the whole input as a Run.")
]
Samples = Annotated[bool, Option("--samples", help="A row per sample instead of per key.")]
Keys = Annotated[
    list[str] | None, Option("--key", metavar="COLUMN", help="A column of numbers in a CSV that is a key.")
]
Force = Annotated[bool, Option("--force", help="Replace an output that another command made.")]
With = Annotated[
    list[str] | None,
    Option(
        "--with",
        metavar="NAME=CMD",
        help="A compiler with its flags, a command with {in} and {out}, llvm:O2 or python:FILE.",
    ),
]
Runs = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Each Run is stored as DIR/NAME.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", min=1, metavar="N", help="Compiles at a time [default: all CPUs].")
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Measure on the workers of this Dask scheduler.")
]
PerfScore = Annotated[bool, Option("--perf-score", help="Estimate each function's cost with llvm-mca.")]
Mcpu = Annotated[
    str | None, Option("--mcpu", metavar="CPU", help="--perf-score, for this CPU [default: this machine's].")
]
Salvage = Annotated[bool, Option("--salvage", help="Read a truncated capture up to its last whole record.")]
Trace = Annotated[bool, Option("--trace", help="Fill the pass table, in compiles apart from the timed ones.")]
Why = Annotated[bool, Option("--why", help="Group the change in code size by its causes.")]
Trust = Annotated[bool, Option("--trust", help="Run the compile commands of a Run that is not your own.")]
MinEffect = Annotated[
    str, Option("--min-effect", metavar="PERCENT", help="The smallest change of a noisy metric that counts.")
]

DEFAULT_MIN_EFFECT = f"{MIN_EFFECT:.0%}"
DEFAULT_RUNS = Path("optstat-runs")


def wishes(
    selection: "Selection", format: str | None, keys: Sequence[str] | None, mcpu: str | None, salvage: bool
) -> dict[str, Any]:
    """The arguments of `read`."""
    chosen = {"tables": selection.wanted_tables, "by": selection.group_columns}
    return {**chosen, "format": format, "keys": keys or (), "mcpu": mcpu, "salvage": salvage}


def cost_cpu(perf_score: bool, mcpu: str | None, metrics: Sequence[str] | None) -> str | None:
    """The CPU for perf_score, if that is asked for; naming one of its metrics does so too."""
    named = {name.strip().removeprefix("function.") for names in metrics or () for name in names.split(",")}
    return mcpu or ("native" if perf_score or named & set(COST_METRICS) else None)


def share(flag: str, text: str) -> float:
    """`5%` or `0.05`."""
    parts = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE]-\d+)?)\s*(%?)\s*", text)
    if not parts or (not parts[2] and float(parts[1]) >= 1):
        raise OptstatError(
            f"{flag} {text}: expected a percentage such as 5%, or a fraction below 1 such as 0.05"
        )
    return float(parts[1]) / (100 if parts[2] else 1)


def declarations(given: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given or ():
        parts = re.fullmatch(r"(.+?)=(.+)", text)
        if not parts:
            raise OptstatError(f"--declare {text}: expected NAME=WORDS, as in spills=lower,noisy")
        found[parts[1]] = ",".join(filter(None, (found.get(parts[1]), parts[2])))
    return found


def named_commands(given: Sequence[str] | None) -> dict[str, str]:
    """Without NAME=, a system is named after its command: `gcc -O2` is gcc-O2."""
    found: dict[str, str] = {}
    for text in given or ():
        if parts := re.fullmatch(r"([^\s=]*)=(.*)", text, re.DOTALL):
            name, command = parts[1], parts[2]
        elif spaced := re.match(r"(\w+ [\w ]+)=\S+ ", text):
            raise OptstatError(f"--with {spaced[1]}: a system's name cannot hold a space")
        else:
            words = (word.rpartition("/")[2] for word in text.split())
            name, command = re.sub(r"[^\w.+]+", "-", "-".join(words)).strip("-.")[:60], text
        if name in found:
            raise OptstatError(f"--with {name}: two systems have this name")
        found[name] = command
    return found
