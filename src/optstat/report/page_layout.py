"""What a page has beyond the terminal's layout: charts, and every row."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.judged_cells import with_ratio
from optstat.compare.match.cells import CELL, samples_by_cell
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import COMPARED
from optstat.model.catalog import OP_METRICS
from optstat.model.histogram import CATEGORIES
from optstat.model.query.flat_views import metrics_of
from optstat.model.query.folding import fold
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.run import Run
from optstat.model.table import ROW, Shape
from optstat.model.text.figures import ABSENT, amount, interval, percent
from optstat.report import charts
from optstat.report.dialects.blocks import (
    Bar,
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    omitted,
)
from optstat.report.diff.parts import row_labels
from optstat.report.labels import TONES, WORDS, label_grid, without_parameters

_CHARTED, _MOST_SAMPLES = 15, 60
_SAMPLES = Shape("sample")
_MARKS = {"regressed": "▲ ", "improved": "▼ "}


def metric_blocks(found: MetricDiff, top: int) -> list[Block]:
    cells = with_ratio(found.cells.filter(pl.col("verdict").is_in(COMPARED)), found.metric)
    blocks: list[Block] = [*charts.distribution(cells.select("ratio", "verdict"), found.metric.name)]
    rows = found.rows(verdicts=(*COMPARED, *WORDS))
    if found.metric.noisy and rows["ratio"].count():
        blocks += _intervals(found, rows.filter(pl.col("ratio").is_not_null()).head(_CHARTED))
    return [*blocks, _all_rows(found, rows.head(top)), *omitted(rows.height - top)] if top else blocks


def comparison_charts(comparison: Comparison) -> list[Block]:
    tables = {found.table for found in comparison.internal.diffs}
    return _overview(comparison.internal.runs, tables)


def run_charts(run: Run) -> list[Block]:
    blocks = _overview([run], set(run.tables))
    for table in run.tables.values():
        metric = next(
            (m for m in metrics_of(table, run.registry) if _SAMPLES in table.shapes_of(m.name)), None
        )
        if metric is None or table.name in ("pass", "module"):
            continue
        medians = (
            summarise(table, metric).filter(pl.col(VALUE) > 0).sort(VALUE, descending=True).head(_CHARTED)
        )
        labels = medians.select(ROW, median=VALUE).with_columns(
            label=_names(table.rows[medians[ROW]], table.keys)
        )
        samples = table.numbered(_SAMPLES, [metric.name]).join(labels, on=ROW)
        samples = samples.select(
            "label", side=pl.lit("head"), change=pl.col(metric.name) / pl.col("median") - 1
        )
        nothing = pl.lit(None, pl.Float64)
        rows = labels.select("label", verdict=pl.lit(""), change=nothing, low=nothing, high=nothing)
        blocks += charts.intervals(
            rows, _thinned(samples), f"Samples of {metric.name}, around each row's median"
        )
    return blocks


def _overview(runs: Sequence[Run], tables: set[str]) -> list[Block]:
    systems = charts.short_labels([run.name for run in runs])
    named = list(zip(systems, runs, strict=True))
    blocks = _op_mix(named) if "function" in tables else []
    for table, metric, title in (("pass", "pass_ns", "Passes"), ("dispatch", "total_ns", "Kernels")):
        if table in tables:
            blocks += _longest(named, table, metric, f"{title} by time")
    if "benchmark" in tables and (
        kernels := [frame for pair in named if (frame := _rates(*pair)) is not None]
    ):
        blocks += charts.roofline(pl.concat(kernels))
    return [Heading("At a glance"), *blocks] if blocks else []


def _op_mix(named: list[tuple[str, Run]]) -> list[Block]:
    tables = [run.tables.get("function") for _, run in named]
    rows: list[list[Cell]] = [
        [system, Bar(counts := table.rows.select(OP_METRICS).sum().row(0), 60), f"{sum(counts):,} ops"]
        for (system, _), table in zip(named, tables, strict=True)
        if table and set(OP_METRICS) <= set(table.rows.columns)
    ]
    legend = Span("Op mix: " + "  ".join(f"{name[0].upper()} {name}" for name in CATEGORIES), "faint")
    return [Paragraph([legend]), Grid([GridColumn("", "word")] * 2 + [GridColumn("")], rows)] if rows else []


def _longest(named: list[tuple[str, Run]], name: str, metric: str, caption: str) -> list[Block]:
    parts = []
    for system, run in named:
        if (table := run.tables.get(name)) and "name" in table.keys and metric in table.columns:
            folded, declared = fold(table, run.registry, ["name"]), run.registry.metrics[metric]
            times = summarise(folded, declared)
            names = folded.rows["name"].cast(pl.String).fill_null("-").gather(times[ROW])
            texts = pl.Series([amount(time, declared) for time in times[VALUE]], dtype=pl.String)
            parts.append(
                times.select(
                    name=names, system=pl.lit(system), value=pl.col(VALUE).cast(pl.Float64), text=texts
                )
            )
    if not parts:
        return []
    rows = pl.concat(parts)
    order = (
        rows.group_by("name").agg(most=pl.max("value")).sort("most", "name", descending=True).head(_CHARTED)
    )
    order = order.with_columns(label=_names(order, ["name"]))
    return [*charts.bars(order.join(rows, on="name", maintain_order="left_right"), caption)]


def _rates(system: str, run: Run) -> pl.DataFrame | None:
    needed = ("flops", "moved_bytes", "kernel_ns")
    if "benchmark" not in run.tables or not set(needed) <= set(run.tables["benchmark"].columns) & set(
        run.registry.metrics
    ):
        return None
    rows = run.table("benchmark").filter(pl.col(name) > 0 for name in needed)
    flops, moved, time = (pl.col(name).cast(pl.Float64) for name in needed)
    names = _names(rows, run.tables["benchmark"].keys)
    return rows.select(label=names, system=pl.lit(system), intensity=flops / moved, gflops=flops / time)


def _names(labels: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """Without the keys that all rows share."""
    telling = [key for key in keys if key == "name" or labels[key].n_unique() > 1] or list(keys)
    return pl.Series(
        charts.short_labels([" ".join(row) for row in label_grid(without_parameters(labels), telling)[1]]),
        dtype=pl.String,
    )


def _intervals(found: MetricDiff, rows: pl.DataFrame) -> list[Block]:
    rows = rows.with_columns(label=_names(*row_labels(found, rows)))
    sides = (("base", found.pairing.base, BASE_ROW), ("head", found.pairing.head, HEAD_ROW))
    samples = pl.concat(
        samples_by_cell(table, found.metric, rows, row).select(CELL, VALUE, side=pl.lit(side))
        for side, table, row in sides
    )
    samples = samples.join(rows, on=CELL).select("label", "side", change=pl.col(VALUE) / pl.col("base") - 1)
    figures = {
        name: pl.col(column) - 1
        for name, column in (("change", "ratio"), ("low", "ratio_low"), ("high", "ratio_high"))
    }
    caption = "The largest changes with 95% intervals, and the samples of base (○) and head (●)"
    return [
        *charts.intervals(
            rows.select("label", pl.col("verdict").cast(pl.String), **figures), _thinned(samples), caption
        )
    ]


def _thinned(samples: pl.DataFrame) -> pl.DataFrame:
    """Evenly spaced order statistics, with both ends."""
    ordered, group = samples.drop_nulls().sort("change", "label"), ("label", "side")
    place, count = pl.int_range(pl.len()).over(group), pl.len().over(group)
    return ordered.filter((place % (count // _MOST_SAMPLES + 1) == 0) | (place == count - 1))


def _all_rows(found: MetricDiff, rows: pl.DataFrame) -> Grid:
    metric, verdicts = found.metric, rows["verdict"].cast(pl.String).to_list()
    columns, names = label_grid(*row_labels(found, rows))
    tones = [TONES.get(verdict, "bad" if verdict == "new_failure" else "plain") for verdict in verdicts]
    sides = [rows[side].to_list() for side in ("base", "head")]
    changes = (
        ABSENT if None in pair else amount(pair[1] - pair[0], metric, signed=True)
        for pair in zip(*sides, strict=True)
    )
    figures: dict[str, Sequence[Cell]] = {
        "base": [amount(value, metric) for value in sides[0]],
        "head": [amount(value, metric) for value in sides[1]],
        "change": list(map(Span, changes, tones)),
        "%": list(map(Span, map(percent, rows["ratio"].to_list()), tones)),
    }
    if rows["ratio_low"].count():
        figures["95% interval"] = [
            interval(*bounds) for bounds in rows.select("ratio_low", "ratio_high").rows()
        ]
    is_untested = rows["untested"].to_list()
    words = (
        "untested" if untested else _MARKS.get(verdict, "") + WORDS.get(verdict, verdict)
        for verdict, untested in zip(verdicts, is_untested, strict=True)
    )
    cells = zip(names, *figures.values(), map(Span, words, tones), strict=True)
    return Grid(
        [*columns, *map(GridColumn, figures), GridColumn("verdict", "word")],
        [[*name, *row] for name, *row in cells],
    )
