"""List the values of a Comparison that moved: by the metrics of one row, or by the rows of one metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import polars as pl

from optstat.code.functions.readable import told_apart
from optstat.compare.comparison import Comparison
from optstat.compare.match.cells import dimension_column
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, COMPARED, ONE_SIDED
from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.meta import meta_of

_SYMBOL = "symbol"


@dataclass(frozen=True)
class Move:
    """A Move holds the values of one metric of one row on both sides, and the verdict on them."""

    label: str  # the metric's name in a list of metrics, and the row's name in a list of rows
    metric: Metric
    base: float | None
    head: float | None
    ratio: float | None
    verdict: str
    places: tuple[int | None, int | None]  # the row's position in the base's table and in the head's
    symbol: str | None = None  # the stored name, if `label` is a demangled one

    @property
    def change(self) -> float:
        """The head's value less the base's, where a missing value counts as 0."""
        return (self.head or 0) - (self.base or 0)

    @property
    def is_real(self) -> bool:
        """Whether the value changed beyond noise, or only one side has it."""
        return self.verdict in (*CHANGES, *ONE_SIDED)


def shown_labels(moves: Sequence[Move]) -> list[str]:
    """Return the labels of Moves for people, with a mark on those that several symbols share."""
    return told_apart((move.symbol or move.label for move in moves), (move.label for move in moves))


def metrics_of_row(comparison: Comparison, table: str, places: tuple[int | None, int | None]) -> list[Move]:
    """Return the base and head values of each metric of one row of `table`, whether they changed or not.

    `places` has the row's index in the base's table and in the head's. An index is None if that table lacks
    the row. A metric that has `dims`, and so holds an array in each row, is left out.
    """
    return [
        _move(diff.metric.name, diff, cell)
        for diff in comparison.internal.diffs
        if diff.table == table and not diff.metric.dims
        for cell in _cells(diff, *_is_row(places)).iter_rows(named=True)
    ]


def with_indexed_metrics(
    metrics: list[Move],
    comparison: Comparison,
    table: str,
    places: tuple[int | None, int | None],
    asked: str | None,
) -> list[Move]:
    """Add to the result of `metrics_of_row` a Move, such as `hits[3]`, for each element of the row's arrays.

    They are added only if the user `asked` for such a metric, or if nothing else in the row shows a change.
    They come before the `metrics`, with the largest real change first.
    """
    if not asked and any(move.is_real for move in metrics):
        return metrics

    def label(metric: Metric, cell: dict[str, Any]) -> str:
        return f"{metric.name}[{', '.join(str(cell[dimension_column(name)]) for name in metric.dims)}]"

    indexed = [
        _move(label(diff.metric, cell), diff, cell)
        for diff in comparison.internal.diffs
        if diff.table == table and diff.metric.dims and asked in (None, diff.metric.name)
        for cell in _cells(diff, *_is_row(places)).iter_rows(named=True)
    ]
    if metrics and not asked and not any(move.is_real for move in indexed):
        return metrics
    return [*sorted(indexed, key=lambda move: (not move.is_real, -abs(move.change))), *metrics]


def _is_row(places: tuple[int | None, int | None]) -> list[pl.Expr]:
    return [pl.col(BASE_ROW).eq_missing(places[0]), pl.col(HEAD_ROW).eq_missing(places[1])]


def rows_of_metric(diff: MetricDiff, module: str | None = None) -> list[Move]:
    """Return the base and head values of a metric for each row in which it changed.

    If `module` is given, only the rows of that module and its parts, such as `prog(util.c)`, are included.
    The rows are sorted by the absolute size of the change, largest first, but two kinds go to the end. One is
    added and removed rows, unless the metric is summed over rows. The other is changes that may be noise,
    unless the table's values come from traces.
    """
    traits = traits_of(diff.table)
    cells = _cells(diff, pl.col("base").ne_missing(pl.col("head")), pl.col("verdict") != "unchanged")
    # A label leaves out the module where that is given, or where the name alone tells the rows apart.
    shows_module = module is None and not traits.holds_functions
    keys = [key for key in diff.pairing.keys if key != "module" or shows_module] or diff.pairing.keys
    labels = diff.pairing.labels(cells, list(dict.fromkeys([*keys, "demangled", "module"]))).cast(pl.String)
    names = labels.select(
        pl.coalesce("demangled", pl.concat_str(keys, separator=" ", ignore_nulls=True))
    ).to_series()
    cells = cells.with_columns(label=names)
    if "name" in labels.columns:
        cells = cells.with_columns(
            labels.select(pl.when(pl.col("demangled").is_not_null()).then("name").alias(_SYMBOL))
        )
    if module is not None:
        cells = cells.filter((labels["module"] == module) | labels["module"].str.starts_with(f"{module}("))
    moves = [_move(cell["label"], diff, cell) for cell in cells.iter_rows(named=True)]

    def comes_last(move: Move) -> bool:
        if move.verdict in ONE_SIDED:
            return diff.metric.aggregate != "sum"  # An added or removed row moves only a sum.
        # There are seldom enough traces to prove a change, so their rows go by size alone.
        return not move.is_real and not traits.samples_are_traces

    return sorted(moves, key=lambda move: (comes_last(move), -abs(move.change)))


def inputs_that_moved(comparison: Comparison, name: str, metrics: Sequence[Move]) -> list[Move]:
    """Return the changed inputs of the formula that computes the metric `name`, for one row.

    `metrics` has the base and head values of all of the row's metrics, and the result is a selection of them,
    largest relative change first. It is empty if `name` is not computed by a formula.
    """
    inputs = {each for run in comparison.internal.runs for each in meta_of(run).formula_inputs.get(name, ())}
    moved = [move for move in metrics if move.label in inputs and move.change and move.verdict != "unchanged"]
    return sorted(moved, key=lambda move: -abs(move.change / move.base) if move.base else -inf)


def _cells(diff: MetricDiff, *conditions: pl.Expr) -> pl.DataFrame:
    """Return a frame with one metric's base value, head value and verdict for each row of a table.

    Only rows that meet all `conditions` are included. A row that failed in the base or the head, or that
    cannot be compared, is left out. A row that was added or removed is included.
    """
    return diff.with_cells(diff.cells.filter(*conditions)).rows(verdicts=(*COMPARED, *ONE_SIDED))


def _move(label: str, diff: MetricDiff, cell: dict[str, Any]) -> Move:
    places = cell[BASE_ROW], cell[HEAD_ROW]
    return Move(
        label,
        diff.metric,
        cell["base"],
        cell["head"],
        cell["ratio"],
        cell["verdict"],
        places,
        cell.get(_SYMBOL),
    )
