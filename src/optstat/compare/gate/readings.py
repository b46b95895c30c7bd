"""Give the figures of the values that a gate holds, in any comparison and whether or not they fail it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.changes import margin_of_total
from optstat.compare.gate.coverage import Sides, is_under_rule
from optstat.compare.gate.margins import with_change
from optstat.compare.gate.rules import Rule
from optstat.compare.match.cells import dimension_column
from optstat.compare.match.row_identity import BASE_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.summary import total_of
from optstat.model.columns import Metric


@dataclass(frozen=True, eq=False)
class HeldValue:
    """A HeldValue is one row's value or one total under a rule. `key` is None for a total."""

    rule: Rule
    table: str
    metric: Metric
    key: Mapping[str, Any] | None
    dims: Mapping[str, int]
    base_key: Mapping[str, Any] | None = None  # of a row that has another name in the base

    @property
    def name(self) -> str:
        """Return the name of the value's row, or `total`."""
        parts = [*(self.key.values() if self.key else ["total"]), *self.dims.values()]
        return " ".join(str(part) for part in parts if part is not None)

    @property
    def place(self) -> tuple[object, ...]:
        """Return what this value has in common with itself in any other comparison with the same base."""
        return self.rule, self.table, self.metric.name, self.base_key or self.key, self.dims

    @property
    def sign(self) -> int:
        """Return 1 if the value worsens by rising, as any does under a budget, and otherwise -1."""
        return 1 if self.rule.is_budget or self.metric.better == "lower" else -1


@dataclass(frozen=True)
class Reading:
    """A Reading has a value on both sides, and its `change` with the 95% interval from `low` to `high`.

    The change of a noisy value is estimated from pairs of samples, so it need not be `head` less `base`. Its
    interval is None without enough samples. That of an exact value is the change itself.
    """

    base: float
    head: float
    change: float
    low: float | None
    high: float | None

    def ratio(self, change: float | None) -> float | None:
        """Return a change, such as an end of the interval, as a ratio to the base. None if that has none."""
        return 1 + change / self.base if change is not None and self.base > 0 else None


def readings_of(values: Sequence[HeldValue], comparison: Comparison) -> dict[HeldValue, Reading]:
    """Return the Reading of each of the values that both sides of a comparison have."""
    sides, readings = Sides(comparison.internal), dict[HeldValue, Reading]()
    for (rule, table, metric), group in groupby(
        values, lambda each: (each.rule, each.table, each.metric.name)
    ):
        if (metric_diff := sides.diff_of(rule, table, metric)) is None:
            continue
        cells = metric_diff.cells
        metric_diff = metric_diff.with_cells(cells.filter(is_under_rule(rule, metric_diff.pairing, cells)))
        alike = list(group)
        if alike[0].key is not None:
            readings |= _of_rows(alike, metric_diff)
        elif total := _of_total(metric_diff):
            readings |= dict.fromkeys(alike, total)
    return readings


def _of_rows(values: Sequence[HeldValue], metric_diff: MetricDiff) -> dict[HeldValue, Reading]:
    """Return the Readings of rows of one metric. A row is found by the name that it has on either side."""
    pairing, metric = metric_diff.pairing, metric_diff.metric
    cells = metric_diff.cells.filter(state="matched").drop_nulls(["base", "head"])
    keys = list(values[0].key or ())
    dims = [cells[dimension_column(name)].to_list() for name in values[0].dims]
    in_head = pairing.labels(cells, keys)
    in_base = pairing.base.rows.select(name for name in keys if name in pairing.base.rows.columns)
    places: dict[tuple[object, ...], int] = {}
    for labels in ([in_base[cells[BASE_ROW]]] if in_base.width == len(keys) else []) + [in_head]:
        places |= {
            label: place for place, label in enumerate(zip(*labels.iter_columns(), *dims, strict=True))
        }
    if metric.noisy:
        cells = with_change(metric_diff, cells)
    readings = {}
    for value in values:
        names = ((*map(key.get, keys), *value.dims.values()) for key in (value.base_key, value.key) if key)
        if (place := next((places[name] for name in names if name in places), None)) is not None:
            cell = cells.row(place, named=True)
            figures = (cell[name] for name in ("base", "head", "change", "low", "high"))
            readings[value] = Reading(*figures) if metric.noisy else _exact(cell["base"], cell["head"])
    return readings


def _of_total(metric_diff: MetricDiff) -> Reading | None:
    """Return the Reading of a metric's total, or None if there is no total."""
    metric = metric_diff.metric
    if metric_diff.weighted:
        return None if metric_diff.weighted.ratio is None else _exact(1.0, metric_diff.weighted.ratio)
    if metric_diff.whole_totals is None:
        return None
    base, head = metric_diff.whole_totals
    if not metric.noisy:
        return _exact(base, head)
    states = ["matched", *(("only_base", "only_head") if metric_diff.counts_lone_rows else ())]
    cells = with_change(metric_diff, metric_diff.cells.filter(pl.col("state").is_in(states)))

    def total_change(column: str) -> float:
        """Return how far the total moves if each row moves by its value in a column."""
        moved = cells.filter(pl.col("head").is_not_null()).select(
            pl.col("base").fill_null(0) + pl.col(column)
        )
        return float(total_of(moved.to_series(), metric) - base)

    change = total_change("change")
    if cells["low"].has_nulls():
        return Reading(base, head, change, None, None)
    if metric.aggregate in ("min", "max"):
        return Reading(base, head, change, total_change("low"), total_change("high"))
    margin = margin_of_total(metric_diff, cells, cells.height, (pl.col("high") - pl.col("low")) / 2)
    return Reading(base, head, change, change - margin, change + margin)


def _exact(base: float, head: float) -> Reading:
    return Reading(base, head, head - base, head - base, head - base)
