"""The charts that sum up whole Runs on a page: the op mix, the slowest rows and the roofline."""

from collections.abc import Sequence

import polars as pl

from optstat.model.catalog import OP_METRICS, traits_of
from optstat.model.query.summaries import VALUE
from optstat.model.run import Run
from optstat.model.text.figures import amount
from optstat.model.traits import Roofline, TimeChart
from optstat.report.charts import kinds
from optstat.report.charts.axis_labels import MOST_ROWS, axis_labels, short_labels
from optstat.report.charts.samples import run_sample_charts
from optstat.report.dialects.blocks import (
    WIDE_BAR,
    Bar,
    Block,
    Cell,
    Chart,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
)
from optstat.report.labels import OP_LEGEND
from optstat.report.slowest import times_by_name


def with_run_charts(run: Run, blocks: list[Block]) -> list[Block]:
    """Return the report `blocks` with the charts of `run` inserted before the report's first section."""
    sections = (place for place, block in enumerate(blocks) if place and isinstance(block, Heading))
    first = next(sections, len(blocks))
    charts = [*overview_blocks([run], list(run.tables)), *run_sample_charts(run)]
    return blocks[:first] + charts + blocks[first:]


def overview_blocks(runs: Sequence[Run], tables: Sequence[str]) -> list[Block]:
    """Return the report section "At a glance", whose charts sum up the named `tables` of the Runs.

    Depending on its kind, a table gets a bar of its instruction categories, a chart of its slowest rows, or a
    roofline chart. The list is empty if there is nothing to draw.
    """
    runs_by_label = dict(zip(short_labels([run.name for run in runs]), runs, strict=True))
    op_mixes: list[Block] = []
    time_charts: list[Chart] = []
    rooflines: list[Chart] = []
    for table in tables:
        traits = traits_of(table)
        if traits.holds_functions:
            op_mixes += _op_mix(runs_by_label, table)
        if traits.time_chart:
            time_charts += _slowest_rows(runs_by_label, table, traits.time_chart)
        if traits.roofline:
            rooflines += _roofline(runs_by_label, table, traits.roofline)
    blocks = [*op_mixes, *time_charts, *rooflines]
    return [Heading("At a glance"), *blocks] if blocks else []


def _op_mix(runs_by_label: dict[str, Run], table_name: str) -> list[Block]:
    """Return a grid with a stacked bar for each Run, which splits its instructions by category.

    The counts are summed over the table `table_name`. A Run that lacks the count of any category is left out,
    and the list is empty if all do.
    """
    rows: list[list[Cell]] = []
    for system, run in runs_by_label.items():
        table = run.tables.get(table_name)
        if table and set(OP_METRICS) <= set(table.rows.columns):
            counts = table.rows.select(OP_METRICS).sum().row(0)
            rows.append([system, Bar(counts, WIDE_BAR), f"{sum(counts):,} ops"])
    if not rows:
        return []
    columns = [GridColumn("", "word"), GridColumn("", "word"), GridColumn("")]
    return [Paragraph([Span(f"Op mix: {OP_LEGEND}", "faint")]), Grid(columns, rows)]


def _slowest_rows(runs_by_label: dict[str, Run], table_name: str, chart: TimeChart) -> list[Chart]:
    """Return a bar chart of the slowest rows of the table `table_name`, with a bar for each row name and Run.

    `chart` gives the time metric and the caption. The list is empty if no Run has that metric.
    """
    parts = []
    for system, run in runs_by_label.items():
        if timed := times_by_name(run, table_name, chart.metric):
            times, metric = timed
            texts = pl.Series([amount(time, metric) for time in times[VALUE]], dtype=pl.String)
            parts.append(
                times.select("name", system=pl.lit(system), value=pl.col(VALUE).cast(pl.Float64), text=texts)
            )
    if not parts:
        return []
    rows = pl.concat(parts)
    longest = rows.group_by("name").agg(most=pl.max("value"))
    longest = longest.sort("most", "name", descending=True).head(MOST_ROWS)
    longest = longest.with_columns(label=axis_labels(longest, ["name"]))
    return kinds.bars(longest.join(rows, on="name", maintain_order="left_right"), chart.caption)


def _roofline(runs_by_label: dict[str, Run], table_name: str, roles: Roofline) -> list[Chart]:
    """Return a roofline chart, which plots each row's FLOP rate against its FLOPs per byte, for all the Runs.

    `roles` names the columns of the table `table_name` that hold the FLOPs, the bytes moved and the time.
    Only rows in which all three are positive are plotted. The list is empty if no Run has these columns.
    """
    needed = (roles.flops, roles.moved_bytes, roles.time)
    flops, moved_bytes, time_ns = (pl.col(name).cast(pl.Float64) for name in needed)
    parts = []
    for system, run in runs_by_label.items():
        table = run.tables.get(table_name)
        if table and all(name in table.columns and name in run.registry.metrics for name in needed):
            rows = run.table(table_name).filter(pl.col(name) > 0 for name in needed)
            labels = axis_labels(rows, table.keys)
            parts.append(
                rows.select(
                    label=labels, system=pl.lit(system), intensity=flops / moved_bytes, rate=flops / time_ns
                )
            )
    return kinds.roofline(pl.concat(parts)) if parts else []
