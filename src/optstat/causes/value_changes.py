"""Explanations that need no code: the metrics of a row, the rows of a metric, and the passes of a compile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, COMPARED
from optstat.model.columns import Metric

_ONE_SIDED = ("only_base", "only_head")


@dataclass(frozen=True)
class Move:
    """One value on both sides. `label` is the metric's name or the row's."""

    label: str
    metric: Metric
    base: float | None
    head: float | None
    ratio: float | None
    verdict: str
    rows: tuple[int | None, int | None]

    @property
    def change(self) -> float:
        return (self.head or 0) - (self.base or 0)

    @property
    def is_real(self) -> bool:
        return self.verdict in (*CHANGES, *_ONE_SIDED)


def metrics_of_row(comparison: Comparison, table: str, rows: tuple[int | None, ...]) -> list[Move]:
    same = [pl.col(name).eq_missing(row) for name, row in zip((BASE_ROW, HEAD_ROW), rows, strict=True)]
    return [
        _move(diff.metric.name, diff, cell)
        for diff in comparison.internal.diffs
        if diff.table == table and not diff.metric.dims
        for cell in _cells(diff, *same).iter_rows(named=True)
    ]


def rows_of_metric(diff: MetricDiff, module: str | None = None) -> list[Move]:
    """Those that moved, in one module or in all, by the size of the change."""
    cells = _cells(diff, pl.col("base").ne_missing(pl.col("head")), pl.col("verdict") != "unchanged")
    keys = [
        key for key in diff.pairing.keys if key != "module" or (module is None and diff.table != "function")
    ] or diff.pairing.keys
    labels = diff.pairing.labels(cells, list(dict.fromkeys([*keys, "demangled", "module"]))).cast(pl.String)
    names = labels.select(
        pl.coalesce("demangled", pl.concat_str(keys, separator=" ", ignore_nulls=True))
    ).to_series()
    cells = cells.with_columns(label=names).filter(True if module is None else labels["module"] == module)
    moves = [_move(cell["label"], diff, cell) for cell in cells.iter_rows(named=True)]

    def is_minor(move: Move) -> bool:
        """A row that one side lacks moves only a sum."""
        if move.verdict in _ONE_SIDED:
            return diff.metric.aggregate != "sum"
        return diff.table != "pass" and not move.is_real

    return sorted(moves, key=lambda move: (is_minor(move), -abs(move.change)))


def inputs_that_moved(comparison: Comparison, name: str, moves: Sequence[Move]) -> list[Move]:
    """Of a derived metric, among the metrics of one row."""
    inputs = {
        input
        for run in comparison.internal.runs
        for input in (run.meta.get("formula_inputs") or {}).get(name, ())
    }
    moved = [move for move in moves if move.label in inputs and move.change and move.verdict != "unchanged"]
    return sorted(moved, key=lambda move: -abs(move.change / move.base) if move.base else -1e300)


def _cells(diff: MetricDiff, *conditions: pl.Expr) -> pl.DataFrame:
    return diff.with_cells(diff.cells.filter(*conditions)).rows(verdicts=(*COMPARED, *_ONE_SIDED))


def _move(label: str, diff: MetricDiff, cell: dict[str, Any]) -> Move:
    return Move(
        label,
        diff.metric,
        cell["base"],
        cell["head"],
        cell["ratio"],
        cell["verdict"],
        (cell[BASE_ROW], cell[HEAD_ROW]),
    )
