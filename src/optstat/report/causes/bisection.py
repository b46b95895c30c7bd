"""Lay out the result of `--bisect`: as blocks for people, as a JSON object, and as flat columns."""

import math
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from typing import Any

from optstat.causes.bisect.bisection import Bisection
from optstat.causes.bisect.running.finding import RunBisection, share_interval
from optstat.model.text.figures import amount, plain
from optstat.model.text.wording import counted
from optstat.report.causes.ir import diff_blocks
from optstat.report.dialects.blocks import Block, Cell, Command, Grid, GridColumn, Heading, Paragraph, Span


def bisection_blocks(bisection: Bisection, top: int) -> list[Block]:
    """Return the report section on the files, the flags and the pass that a bisection blames for a change.

    It also lists the compile commands with which the reader can confirm the result. `top` limits the length
    of a diff of IR.
    """
    subject = bisection.metric if bisection.ir_diff is None else "the IR"
    if not math.isnan(bisection.base):
        subject += (
            f": {_shown(bisection, bisection.base, has_unit=False)} → {_shown(bisection, bisection.head)}"
        )
    blocks: list[Block] = [Heading(f"Bisection of {subject}")]
    counts = [counted(bisection.compiles, "compile")] if bisection.compiles else []
    if isinstance(bisection, RunBisection):
        blocks += _module_blocks(bisection)
        counts += [counted(bisection.runs, "sample")] if bisection.runs else []
    if bisection.flags:
        flags = bisection.listed_flags
        inside = f", inside {bisection.level}," if bisection.level else ""
        verb = "reproduces" if len(bisection.flags) == 1 else "reproduce"
        blocks.append(
            _indented(Span(flags, "strong"), f"{inside} {verb} {bisection.share:.0%} of the change.")
        )
    if bisection.pass_run:
        is_failure = isinstance(bisection, RunBisection) and bisection.failure
        start = "It goes wrong" if is_failure else "The two part"
        blocks.append(
            _indented(f"{start} at pass run {bisection.pass_number}: ", Span(bisection.pass_run, "strong"))
        )
    blocks += [_indented(Span(note, "warning")) for note in bisection.notes]
    for (label, value), trials in groupby(bisection.trials, key=attrgetter("label", "value")):
        blocks.append(_indented(Span(f"{label}: {_shown(bisection, value)}", "faint")))
        blocks += (Command(trial.command) for trial in trials)
    if counts:
        blocks.append(_indented(Span(", ".join(counts), "faint")))
    if bisection.ir_diff and top:
        blocks += [Heading("IR right after that pass"), *diff_blocks(bisection.ir_diff, top)]
    return blocks if len(blocks) > 1 else []


def bisection_entry(bisection: Bisection) -> dict[str, Any]:
    """Return the object `cause` of the JSON output."""
    return {
        "flags": bisection.flags,
        "pass": bisection.pass_run,
        "share": bisection.share,
        "modules": None,
        "metric": bisection.metric,
        "removed": bisection.removed,
        "level": bisection.level,
        "pass_number": bisection.pass_number,
        "notes": bisection.notes,
        "compiles": bisection.compiles,
        "trials": list(map(asdict, bisection.trials)),
        **({} if bisection.ir_diff is None else {"ir_diff": bisection.ir_diff}),
        **(_running_entry(bisection) if isinstance(bisection, RunBisection) else {}),
    }


def bisection_columns(bisection: Bisection) -> dict[str, Any]:
    """Return what a bisection adds to each row of JSON Lines and CSV."""
    flags = " ".join(bisection.flags) if bisection.flags else None
    columns = {"flags": flags, "pass": bisection.pass_run, "share": bisection.share}
    if isinstance(bisection, RunBisection):
        columns |= {"modules": " ".join(bisection.modules or ()) or None, "outcome": bisection.outcome}
        columns["metric"] = bisection.metric
    return columns


def _running_entry(bisection: RunBisection) -> dict[str, Any]:
    """Return the fields of `cause` that only a bisection which ran programs has."""
    share = bisection.share
    return {
        "modules": bisection.modules,
        "module_shares": bisection.module_shares,
        "module_intervals": {
            name: [bisection.module_shares[name] + sign * margin for sign in (-1, 1)]
            for name, margin in bisection.module_margins.items()
        },
        "outcome": bisection.outcome,
        "of_link": bisection.is_of_link,
        "notes": [bisection.reason] * (bisection.outcome != "found") + bisection.notes,
        "share_low": None if share is None else share - bisection.margin,
        "share_high": None if share is None else share + bisection.margin,
        "base": None if math.isnan(bisection.base) else bisection.base,
        "head": None if math.isnan(bisection.head) else bisection.head,
        "samples": bisection.runs,
    }


def _module_blocks(bisection: RunBisection) -> list[Block]:
    """Return a table of the files that make the change, with the share that is lost without each."""
    if not bisection.modules:
        return []
    shares = bisection.module_shares
    if not shares:
        return [_indented("It needs the head's ", Span(", ".join(bisection.modules), "strong"), ".")]
    rows: list[list[Cell]] = [
        [Span(name, "strong"), f"{shares[name]:.0%}" if name in shares else "-"] for name in bisection.modules
    ]
    columns = [GridColumn("file", "label"), GridColumn("of the change")]
    bounds = {name: share_interval(shares[name], margin) for name, margin in bisection.module_margins.items()}
    if any(bounds.values()):
        columns.append(GridColumn("95% interval"))
        rows = [[*row, bounds.get(name) or "-"] for row, name in zip(rows, bisection.modules, strict=True)]
    return [Grid(columns, rows)]


def _shown(bisection: Bisection, value: float, *, has_unit: bool = True) -> str:
    """Return one of a bisection's values for people. A bare count of IR gets a unit only with `has_unit`."""
    if not isinstance(bisection, RunBisection):
        return plain(value) + (" instructions" if has_unit and bisection.ir_diff is not None else "")
    if metric := bisection.declared:
        return amount(round(value) if metric.type == "integer" else value, metric)
    return f"{bisection.failure}" if value else "ok"


def _indented(*parts: str | Span) -> Paragraph:
    return Paragraph(list(parts), indent=1)
