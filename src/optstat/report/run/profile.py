"""The report of `optstat profile`: the kernels by their total time, then tables such as queues and memory."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.model.catalog import STANDARD, TABLES, traits_of
from optstat.model.query.profile import kernel_table, profile
from optstat.model.query.selection import Names, Selection
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.figures import ABSENT, amount
from optstat.model.text.wording import counted, warnings_of
from optstat.model.traits import Clock
from optstat.report.charts.overview import with_run_charts
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Tone,
    omitted,
)
from optstat.report.dialects.machine import Rows, with_table_column
from optstat.report.dialects.printing import OutputOptions, Report
from optstat.report.labels import labelled_grid

# The statistics of a kernel's dispatches that get a column, with the colour of each.
_STATISTICS: dict[str, Tone] = {"median": "plain", "p10": "faint", "p90": "faint", "p99": "faint"}


def profile_report(runs: Sequence[Run], options: OutputOptions, match: str | None, by: Names) -> Report:
    """Return the Report of `optstat profile`, which lists the slowest kernels of each Run.

    `match` is a regular expression that selects kernels by name, and None selects all. `by` names columns by
    which to group the kernels.
    """

    def blocks(top: int) -> list[Block]:
        all_blocks: list[Block] = []
        for run in runs:
            run_blocks = _profile_blocks(run, top, match, by)
            if options.is_page:
                kernels, _ = kernel_table(run)
                run_blocks = with_run_charts(run.select(tables=kernels.name, match=match), run_blocks)
            all_blocks += run_blocks
        return all_blocks

    def document() -> dict[str, Any]:
        entries = []
        for run in runs:
            frames = _frames_by_table(run, options.top, match, by)
            tables = {table: Rows([frame]) for table, frame in frames.items()}
            entries.append({"system": run.name, "tables": tables})
        return {"runs": entries, "warnings": warnings_of(runs)}

    def flat_rows() -> list[pl.DataFrame]:
        frames = []
        for run in runs:
            for table, rows in _frames_by_table(run, options.top, match, by).items():
                frame = with_table_column(rows, table)
                frames.append(frame.with_columns(system=pl.lit(run.name)) if len(runs) > 1 else frame)
        return frames

    return Report(blocks=blocks, document=document, flat_rows=flat_rows, warnings=warnings_of(runs))


def _frames_by_table(run: Run, top: int | None, match: str | None, by: Names) -> dict[str, pl.DataFrame]:
    """Return {table name: rows} for the JSON or CSV output of `optstat profile`.

    The first entry has the `top` slowest kernels, or all if `top` is None. `match` is a regular expression
    that selects kernels, and `by` names columns to group them by. If neither `match` nor `by` is given, the
    tables that describe the whole profile are included too.
    """
    kernels, _ = kernel_table(run)
    frames = {kernels.name: profile(run, match=match, by=by)[:top]}
    return frames | {table.name: table.rows for _, table in _further_tables(run, match, by)}


def _further_tables(run: Run, match: str | None, by: Names) -> list[tuple[str, Table]]:
    """Return (title, table) for each table that `optstat profile` prints below its list of kernels.

    These tables describe the profile as a whole. So the list is empty if `match` selects only some kernels,
    or if `by` groups them.
    """
    if Selection.of(None, None, match, by) != Selection():
        return []
    return [
        (traits.title_in_profile, run.tables[name])
        for name, traits in TABLES.items()
        if traits.title_in_profile and name in run.tables
    ]


def _profile_blocks(run: Run, top: int, match: str | None, by: Names) -> list[Block]:
    """Lay out a Run's profile for people, with a list of its `top` slowest kernels.

    Times in different units, such as nanoseconds and raw ticks, get separate lists. `match` is a regular
    expression that selects kernels, and `by` names columns to group them by.
    """
    table, roles = kernel_table(run)
    kernels = profile(run, match=match, by=by)
    keys = Selection.of(None, None, None, by).group_columns or list(table.keys)
    noun = traits_of(table.name).noun if keys == ["name"] else "group"
    clocks = [
        clock for clock in roles.clocks if clock.total in kernels.columns and kernels[clock.total].count()
    ]
    blocks: list[Block] = [Heading(run.name, level=1)]
    for clock in clocks:
        is_listed = pl.col(clock.total).is_not_null()
        if clock is clocks[0]:  # A kernel without any valid time is listed once, under the first clock.
            is_listed |= pl.all_horizontal(pl.col(other.total).is_null() for other in clocks)
        rows = kernels.filter(is_listed)
        rows = rows.sort(clock.total, descending=True, nulls_last=True, maintain_order=True)
        blocks.append(_kernels_heading(rows, noun, clock, roles.calls))
        if top:
            blocks += [_kernels_grid(rows.head(top), keys, clock, roles.calls), *omitted(rows.height - top)]
    if not clocks:
        condition = f" and matches {match!r}" if match else ""
        blocks.append(Paragraph([f"No kernel has a valid time{condition}."]))
    if top:
        for title, further in _further_tables(run, match, by):
            blocks += [Heading(title), _whole_table_grid(further)]
    return blocks


def _kernels_heading(kernels: pl.DataFrame, noun: str, clock: Clock, calls_metric: str) -> Heading:
    """Return a heading that adds up a frame of kernels, such as `3 kernels: 690 µs in 30 calls`.

    `noun` is the word for one row. `clock` names the column of times, and `calls_metric` that of call counts.
    """
    time = amount(sum(kernels[clock.total].drop_nulls()), STANDARD.metrics[clock.total], with_unit=True)
    text = f"{counted(kernels.height, noun)}: {time}"
    if calls_metric in kernels.columns:
        text += f" in {counted(int(kernels[calls_metric].sum()), 'call')}"
    return Heading(text)


def _kernels_grid(kernels: pl.DataFrame, keys: list[str], clock: Clock, calls_metric: str) -> Grid:
    """Return a grid with each kernel's total time, share of all time, calls, and time per call.

    `keys` are the columns of `kernels` that name a row. `clock` says which columns hold the times, and
    `calls_metric` is the column of call counts.
    """
    metric = STANDARD.metrics[clock.total]
    figures: dict[str, Sequence[Cell]] = {
        "total": [amount(time, metric) for time in kernels[clock.total]],
        "share": [ABSENT if share is None else f"{share:.1%}" for share in kernels[clock.share_column]],
    }
    if calls_metric in kernels.columns:
        counts = kernels[calls_metric]
        figures[calls_metric] = [amount(count, STANDARD.metrics[calls_metric]) for count in counts]
    for statistic, tone in _STATISTICS.items():
        if (column := f"{statistic}_{clock.unit}") in kernels.columns:
            figures[statistic] = [Span(amount(time, metric), tone) for time in kernels[column]]
    if "category" in kernels.columns and "category" not in keys:
        keys = [*keys, "category"]
    columns = [(GridColumn(title), cells) for title, cells in figures.items()]
    return labelled_grid(kernels, keys, columns)


def _whole_table_grid(table: Table) -> Grid:
    """Return a grid of all rows of a table, with its keys and its metrics other than user-defined ones."""
    columns = [
        (GridColumn(name), [amount(value, metric) for value in table.rows[name]])
        for name, metric in STANDARD.metrics.items()
        if name in table.rows.columns
    ]
    return labelled_grid(table.rows, table.keys, columns)
