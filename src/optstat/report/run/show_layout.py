"""A Run for people: totals, and the largest rows of each table."""

import polars as pl

from optstat.model.catalog import OP_METRICS, STANDARD
from optstat.model.columns import Metric
from optstat.model.numbers import aggregated
from optstat.model.query.flat_views import flat_frames, metrics_of, sample_frames
from optstat.model.query.summaries import SPREAD_SUFFIXES
from optstat.model.run import Run
from optstat.model.table import SAMPLE, Table
from optstat.model.text.figures import amount
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.labels import absence_blocks, described, label_grid, noun_for, status_blocks
from optstat.report.run.ops_layout import MIX_METRICS

# Parts of a size that are zero in most code, and then not worth a column.
_HIDDEN_WHEN_ZERO = ("cold_bytes", "undecoded_bytes")


_TOTAL = Span("total", "strong")
_MOST_COLUMNS = 5  # of an input's own metrics; more get a line each


def run_blocks(run: Run, top: int, *, samples: bool, is_page: bool = False) -> list[Block]:
    blocks: list[Block] = [Heading(run.name, level=1)]
    if about := described(run, "command", "compiler", "detail", "time"):
        blocks.append(Paragraph([Span(about, "faint")]))
    blocks += _coverage(run)
    for table in run.tables.values():
        blocks.append(
            Heading(f"{table.name}: {counted(table.rows.height, noun_for(table.name, table.keys))}")
        )
        for dims, frame in (sample_frames if samples else flat_frames)(table, run.registry).items():
            present = set(frame.columns)
            metrics = [metric for metric in metrics_of(table, run.registry) if metric.name in present]
            if set(OP_METRICS) < {metric.name for metric in metrics}:
                metrics = [metric for metric in metrics if metric.name not in MIX_METRICS]
                mix = " ".join(f"{name[4:]}={frame[name].sum():,}" for name in OP_METRICS)
                blocks.append(Paragraph([Span(f"{mix} (see optstat ops)", "faint")], indent=1))
            is_wide = (
                sum(metric.name not in STANDARD for metric in metrics) > _MOST_COLUMNS
                and top
                and (table.name == "counter" or frame.height == 1)
            )
            layout = _transposed if is_wide else _rows_apart_from_totals if is_page else _rows
            blocks += layout(
                table, frame, [*dims, *[SAMPLE] * samples], metrics, min(top, 30) if is_wide else top
            )
        blocks += _not_ok(table, top)
    return blocks + absence_blocks([run])


def largest(frame: pl.DataFrame, metrics: list[Metric], top: int) -> pl.DataFrame:
    """The `top` rows by the headline metric."""
    headline = next((metric.name for metric in metrics if metric.name in frame.columns), None)
    return (
        frame.sort(headline, descending=True, nulls_last=True, maintain_order=True) if headline else frame
    ).head(top)


def _coverage(run: Run) -> list[Block]:
    modules = run.tables.get("module")
    if modules is None or not {"text_bytes", "unattributed_bytes"} <= set(modules.rows.columns):
        return []
    text, rest = int(modules.rows["text_bytes"].sum()), int(modules.rows["unattributed_bytes"].sum())
    if not text:
        return []
    share = f"{text - rest:,} of {text:,} bytes of text ({1 - rest / text:.1%})"
    return [Paragraph([f"{share} are attributed to functions"])]


def _rows(
    table: Table, frame: pl.DataFrame, index: list[str], metrics: list[Metric], top: int
) -> list[Block]:
    metrics = [
        m for m in metrics if len(metrics) == 1 or m.name not in _HIDDEN_WHEN_ZERO or frame[m.name].sum()
    ]
    if not frame.height:
        return []
    is_sampled = SAMPLE in index
    shown = frame.head(top) if index else largest(frame, metrics, top)
    own_info = [
        name
        for name in frame.columns
        if name in table.columns and name not in STANDARD and frame.schema[name] == pl.String
    ]
    columns, labels = label_grid(shown, [*table.keys, *index, *own_info[:3]])
    rows: list[list[Cell]] = [list(names) for names in labels]
    totals: list[Cell] = [_TOTAL, *[""] * (len(columns) - 1)]
    for metric in metrics:
        columns.append(GridColumn(metric.name))
        for row, value in zip(rows, shown[metric.name], strict=True):
            row.append(amount(value, metric))
        total = frame.select(
            aggregated(pl.col(metric.name), metric.aggregate, frame.schema[metric.name])
        ).item()
        kind = "" if metric.aggregate == "sum" else f"{metric.aggregate} "
        totals.append(
            Span(kind + amount(total, metric), "strong") if metric.aggregate and total is not None else ""
        )
        if f"{metric.name}_p10" in frame.columns and _has_deciles(frame, metric.name):
            columns += [GridColumn("p10"), GridColumn("p90"), GridColumn("n")]
            spreads = shown.select(metric.name + suffix for suffix in ("_p10", "_p90", "_samples")).rows()
            for row, (low, high, count) in zip(rows, spreads, strict=True):
                row += [
                    Span(text, "faint")
                    for text in (amount(low, metric), amount(high, metric), str(count or "-"))
                ]
            totals += ["", "", ""]
    has_totals = (
        any(metric.aggregate for metric in metrics) and not is_sampled and (frame.height > 1 or not top)
    )
    if top and frame.height > top:
        rows.append([Span(f"... {frame.height - top:,} more", "faint"), *[""] * (len(columns) - 1)])
    return [Grid(columns, [*rows, totals] if has_totals else rows)]


def _rows_apart_from_totals(
    table: Table, frame: pl.DataFrame, index: list[str], metrics: list[Metric], top: int
) -> list[Block]:
    """For a table that will be sorted."""
    blocks: list[Block] = []
    for grid in _rows(table, frame, index, metrics, top):
        assert isinstance(grid, Grid)
        rows = grid.rows[: min(top, frame.height)]
        for last in (last for last in grid.rows[-1:] if last[0] == _TOTAL and len(grid.rows) > len(rows)):
            totals = (
                f"{c.title} {cell.text}"
                for c, cell in zip(grid.columns[1:], last[1:], strict=True)
                if isinstance(cell, Span)
            )
            blocks.append(Paragraph([_TOTAL, f": {'; '.join(totals)}"]))
        blocks += [Grid(grid.columns, rows), *omitted(frame.height - top)]
    return blocks


def _has_deciles(frame: pl.DataFrame, name: str) -> bool:
    return bool(((frame[f"{name}_samples"] > 1) & frame[f"{name}_p10"].is_not_null()).any())


def _transposed(
    table: Table, frame: pl.DataFrame, index: list[str], metrics: list[Metric], top: int
) -> list[Block]:
    """A line for each metric, and a numbered column for each of the first rows."""
    shown = frame.head(top) if index else largest(frame, metrics, top)
    columns, labels = label_grid(shown, [*table.keys, *index])
    numbers = [f"#{number}" for number in range(1, shown.height + 1)]
    legend = Grid(
        [GridColumn("", "word"), *columns], [[n, *row] for n, row in zip(numbers, labels, strict=True)]
    )
    cells = shown.to_dict(as_series=False)
    has_spread = shown.height == 1 and any((cells.get(f"{m.name}_samples", [0])[0] or 0) > 1 for m in metrics)
    rows: list[list[Cell]] = []
    for metric in metrics:
        rows.append([metric.name, *(amount(value, metric, with_unit=True) for value in cells[metric.name])])
        if has_spread:
            low, high, count = (cells.get(metric.name + end, [None])[0] for end in SPREAD_SUFFIXES.values())
            rows[-1] += [
                Span(text, "faint") for text in (amount(low, metric), amount(high, metric), str(count or ""))
            ]
    titles = [GridColumn("metric", "label"), *map(GridColumn, numbers + ["p10", "p90", "n"] * has_spread)]
    return [Paragraph([""])] * bool(index) + [
        legend,
        *omitted(frame.height - top),
        Paragraph([""]),
        Grid(titles, rows),
    ]


def _not_ok(table: Table, top: int) -> list[Block]:
    failed = table.rows.filter(table.info("status") != "ok")
    if not failed.height:
        return []
    blocks: list[Block] = [
        Heading(f"Not ok: {counted(failed.height, noun_for(table.name, table.keys))}", level=3)
    ]
    for row in failed.head(top).iter_rows(named=True):
        key = {name: row[name] for name in table.keys}
        message, command = (
            text if isinstance(text := row.get(name), str) else None for name in ("message", "command")
        )
        blocks += status_blocks(key, row["status"], "warning", message, command)
    return blocks + omitted(failed.height - top)
