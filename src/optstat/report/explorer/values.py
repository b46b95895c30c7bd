"""Give a page's script the values of one compared metric, for each row of its sheet."""

from typing import Any

import polars as pl

from optstat.compare.gate.outcome import Gate
from optstat.compare.judged_cells import with_ratio
from optstat.compare.match.cells import CELL, samples_by_cell
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import VERDICTS
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.table import ROW
from optstat.model.text.figures import amount, shown_unit, size_factor, time_factor
from optstat.report.charts.samples import thinned
from optstat.report.dialects.escaping import printable
from optstat.report.explorer.sheets import NUMBER, Sheet
from optstat.report.failing_rows import FAILS, failing_first
from optstat.report.layout_spread import spread_text

# A row's verdict is a letter, whose place in the alphabet is its place here. One without any has `.`.
VERDICT_NAMES = [*VERDICTS.categories, "untested"]
MOST_WITH_SAMPLES = 500  # rows of each metric
_LARGEST_EXACT = 2**53  # JavaScript's numbers hold no larger integer.
_SIDES = (("base", BASE_ROW), ("head", HEAD_ROW))


def metric_entry(sheet: Sheet, metric_diff: MetricDiff) -> dict[str, Any]:
    """Return what the script must know of a metric to write its values, and whether they may be added up."""
    metric, cells = metric_diff.metric, metric_diff.cells
    is_sum = metric.aggregate == "sum" and metric_diff.counts_lone_rows and not metric_diff.sum_misleads
    is_small = all(cells[side].cast(pl.Float64).abs().sum() < _LARGEST_EXACT for side, _ in _SIDES)
    return {
        "name": printable(metric.name),
        "about": printable(metric.description or ""),
        "unit": printable(shown_unit(metric)),
        "better": metric.better,
        "floor": metric.floor or 0,
        "isNoisy": metric.noisy,
        "isInteger": metric.type == "integer",
        "isEstimate": metric.estimated,
        "adds": is_sum and is_small and not metric.noisy and sheet.top is None,
        "nanoseconds": time_factor(metric),
        "bytes": size_factor(metric),
    }


def values_entry(sheet: Sheet, metric_diff: MetricDiff, gate: Gate | None) -> dict[str, Any]:
    """Return a metric's values and verdicts as lists by row, and what only some rows have by their number."""
    metric = metric_diff.metric
    cells = sheet.numbered(with_ratio(metric_diff.cells, metric))
    rows = sheet.rows.select(NUMBER).join(cells, on=NUMBER, how="left", maintain_order="left")
    code = pl.when("untested").then(len(VERDICT_NAMES) - 1).otherwise(pl.col("verdict").to_physical())
    letters = rows.select((code.cast(pl.UInt8) + ord("a")).fill_null(ord("."))).to_series()
    ordered = sheet.numbered(failing_first(sheet.comparison, metric_diff, gate, MOST_WITH_SAMPLES))
    entry: dict[str, Any] = {
        "base": _numbers(rows["base"]),
        "head": _numbers(rows["head"]),
        "verdicts": bytes(letters.to_list()).decode(),
        "failing": ordered.filter(FAILS)[NUMBER].to_list(),
        "exact": _too_large(cells, metric_diff),
    }
    if sheet.has_nameless:
        summary = metric_diff.summary
        has_total = metric_diff.is_net
        entry["base"].append(summary.nameless_base_total if has_total else None)
        entry["head"].append(summary.nameless_head_total if has_total else None)
        entry["verdicts"] += chr(ord("a") + VERDICT_NAMES.index("nameless")) if has_total else "."
    if metric.noisy:
        entry |= {name: _numbers(rows[column]) for name, column in _ESTIMATES.items()}
        entry["counts"] = [_counts(metric_diff, side, sheet.rows[row], rows) for side, row in _SIDES]
        entry["samples"] = _samples(metric_diff, ordered.head(MOST_WITH_SAMPLES))
        varied = cells.filter(pl.col("layouts") > 1).select(
            NUMBER, "layouts", "layout_spread", "layout_spread_high"
        )
        entry["layouts"] = {number: [count, spread_text(*spread)] for number, count, *spread in varied.rows()}
    return entry


_ESTIMATES = {"ratio": "ratio", "low": "ratio_low", "high": "ratio_high"}


def _numbers(values: pl.Series) -> list[float | None]:
    """Return a column for JSON, with None for what is not finite."""
    if values.dtype.is_integer():
        return values.to_list()
    floats = values.cast(pl.Float64)
    return floats.set(~floats.is_finite().fill_null(False), None).to_list()


def _too_large(cells: pl.DataFrame, metric_diff: MetricDiff) -> dict[int, list[str]]:
    """Return the base, the head and the change as text, for the rows whose integers a script would round."""
    metric = metric_diff.metric
    if metric.noisy or metric.type != "integer":
        return {}
    large = cells.filter(pl.any_horizontal(pl.col("base", "head").cast(pl.Float64).abs() >= _LARGEST_EXACT))
    pairs = (
        (number, *(value and int(value) for value in values))
        for number, *values in large.select(NUMBER, "base", "head").rows()
    )
    return {
        number: [
            amount(base, metric),
            amount(head, metric),
            amount((head or 0) - (base or 0), metric, signed=True),
        ]
        for number, base, head in pairs
    }


def _counts(metric_diff: MetricDiff, side: str, places: pl.Series, rows: pl.DataFrame) -> list[int | None]:
    """Return how many samples one side has for each of a sheet's `rows`, at `places` in its table."""
    metric = metric_diff.metric
    table = metric_diff.pairing.base if side == "base" else metric_diff.pairing.head
    if metric.dims or not table.shapes_of(metric.name):
        return [None] * rows.height
    counts = summarise(table, metric).select(ROW, statistic("count"))
    return places.to_frame(ROW).join(counts, on=ROW, how="left", maintain_order="left").to_series(1).to_list()


def _samples(metric_diff: MetricDiff, cells: pl.DataFrame) -> dict[int, list[list[float]]]:
    """Return some of the base's and of the head's samples for each of `cells`, by its row's number."""
    samples: dict[int, list[list[float]]] = {}
    tables = (metric_diff.pairing.base, metric_diff.pairing.head)
    for place, (table, (_, row)) in enumerate(zip(tables, _SIDES, strict=True)):
        found = samples_by_cell(table, metric_diff.metric, cells, row).join(
            cells.select(CELL, NUMBER), on=CELL
        )
        found = thinned(found.select(NUMBER, VALUE).filter(pl.col(VALUE).is_finite()), VALUE, [NUMBER])
        for number, values in found.group_by(NUMBER).agg(pl.col(VALUE).round_sig_figs(7)).rows():
            samples.setdefault(number, [[], []])[place] = values
    return dict(sorted(samples.items()))
