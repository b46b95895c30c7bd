"""How rows are named and counted for people."""

from collections.abc import Mapping, Sequence

import polars as pl

from optstat.model.catalog import TABLES
from optstat.model.run import Run
from optstat.report.dialects.blocks import Block, Command, GridColumn, Heading, Paragraph, Span, Tone

TONES: dict[str, Tone] = {"regressed": "bad", "improved": "good", "changed": "neutral"}
WORDS = {
    "only_base": "removed",
    "only_head": "added",
    "not_compared": "not compared",
    "new_failure": "new failure",
    "fixed": "fixed",
}
_MESSAGE_LINES = 3


def noun_for(table: str, keys: Sequence[str]) -> str:
    """What one row is called: `function`, but `group` once --by has folded them."""
    if list(keys) == ["module"]:
        return "module"
    if table == "dispatch" and list(keys) == ["name"]:
        return "kernel"
    if table in ("queue", "memory", "counter"):
        return "row"
    if "context" in keys:
        return "context"
    if table in TABLES:
        return table if "name" in keys else "group"
    return "row"


def label_grid(labels: pl.DataFrame, keys: Sequence[str]) -> tuple[list[GridColumn], list[list[str]]]:
    """Columns and cells for some rows' keys, the demangled name first."""
    if "name" in keys and "demangled" in labels.columns:
        labels = labels.with_columns(name=pl.coalesce(pl.col("demangled", "name").cast(pl.String)))
    ordered = sorted(keys, key=lambda key: key != "name")
    cells = labels.select(pl.col(ordered).cast(pl.String).fill_null("-")).rows()
    return [GridColumn(key, "label") for key in ordered], [list(row) for row in cells]


def without_parameters(frame: pl.DataFrame) -> pl.DataFrame:
    """C++ kernels differ in their template arguments, which the parameters would push out of view."""
    if frame.schema.get("name") != pl.String:
        return frame
    short = frame["name"].str.replace(r"^void (.+>)\((?:[^()]|\([^()]*\))*\)$", "${1}")
    return frame.with_columns(short) if short.n_unique() == frame["name"].n_unique() else frame


def status_blocks(
    key: Mapping[str, object], what: str, tone: Tone, message: str | None, command: str | None
) -> list[Block]:
    """A row that is not ok: the start of its message, and the command that repeats it."""
    name = " ".join(str(value) for value in key.values() if value is not None)
    blocks: list[Block] = [Paragraph([Span(name, "strong"), ": ", Span(what, tone)], indent=1)]
    lines = [line for line in (message or "").split("\n") if line.strip()]
    blocks += [Paragraph([Span(line[:300], "faint")], indent=2) for line in lines[:_MESSAGE_LINES]]
    return [*blocks, Command(command)] if command else blocks


def absence_blocks(runs: Sequence[Run], shown: Sequence[str] | None = None) -> list[Block]:
    """What the systems could not give, and why. With `shown`, a metric that only some lack must be in it."""
    systems: dict[tuple[str, str], list[str]] = {}
    for run in runs:
        for metric, reason in run.absent.items():
            if shown is None or metric in shown or all(metric in other.absent for other in runs):
                systems.setdefault((metric, reason), []).append(run.name)
    metrics: dict[tuple[str, str], list[str]] = {}
    for (metric, reason), names in systems.items():
        where = "" if len(names) == len(runs) else f" for {', '.join(names)}"
        metrics.setdefault((where, reason), []).append(metric)
    lines = [
        Paragraph([f"{', '.join(names)}{where}: ", Span(reason, "faint")], indent=1)
        for (where, reason), names in metrics.items()
    ]
    return [Heading("Not measured"), *lines] if lines else []


def described(run: Run, *fields: str) -> str:
    """Some fields of the meta, as far as the Run has them."""
    return "; ".join(fact for name in fields if isinstance(fact := run.meta.get(name), str))
