"""Put one metric of several systems side by side, from their comparisons with a common base."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.judged_cells import with_ratio
from optstat.compare.match.cells import dimension_column
from optstat.compare.match.row_identity import BASE_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.summary import Geomeans
from optstat.model.columns import INTERNAL, Metric
from optstat.model.numbers import aggregated
from optstat.model.units import SIZE_BYTES, TIME_NS

_PLACE = f"{INTERNAL}place"


@dataclass(frozen=True)
class Standings:
    """One metric of several systems, aligned on the rows of the base, which is system 0.

    `diffs` has an entry for each of the other systems, which is None if neither it nor the base has the
    metric.
    """

    systems: list[str]
    diffs: list[MetricDiff | None]

    @property
    def first(self) -> MetricDiff:
        """The first of the comparisons that has the metric."""
        return next(metric_diff for metric_diff in self.diffs if metric_diff)

    @cached_property
    def metric(self) -> Metric:
        """The metric in the finest unit that any comparison uses, since each converted only its own two
        sides.
        """
        return min((metric_diff.metric for metric_diff in self.diffs if metric_diff), key=_scale_of)

    @property
    def keys(self) -> list[str]:
        """The names of the keys and dimensions that tell the rows apart."""
        return [*self.first.pairing.base.keys, *self.metric.dims]

    @cached_property
    def labels(self) -> pl.DataFrame:
        """The keys of the base's rows for which any system has a value."""
        measured = pl.col("base").is_not_null() | pl.col("head").is_not_null()
        parts = [
            _labels(metric_diff, metric_diff.cells.filter(measured, pl.col(BASE_ROW).is_not_null()))
            for metric_diff in self.diffs
            if metric_diff
        ]
        return pl.concat(parts, how="diagonal_relaxed").unique(self.keys, maintain_order=True)

    @cached_property
    def cells(self) -> list[pl.DataFrame | None]:
        """The cells of each system other than the base, in the order of `labels`."""
        return [self._aligned(metric_diff) if metric_diff else None for metric_diff in self.diffs]

    @cached_property
    def values(self) -> list[pl.Series]:
        """The values of every system, the base first, in the order of `labels`."""
        nothing = pl.Series([None] * self.labels.height, dtype=pl.Int64)
        bases = [cells["base"] for cells in self.cells if cells is not None]
        base = pl.select(pl.coalesce(map(pl.lit, bases))).to_series()
        return [base, *(nothing if cells is None else cells["head"] for cells in self.cells)]

    @cached_property
    def is_common(self) -> pl.Series:
        """A mask of the rows that every system measured. Systems that measured no row at all are ignored."""
        common = pl.Series([True] * self.labels.height, dtype=pl.Boolean)
        for values in self.values:
            common &= values.is_not_null() | (values.count() == 0)
        return common

    @cached_property
    def is_ranked(self) -> pl.Series:
        """A mask of the common rows that enter the geomeans: every system that has ratios has one there."""
        ranked = self.is_common
        for cells in self.cells:
            if cells is not None and (cells["ratio"] > 0).any():
                ranked = ranked & (cells["ratio"] > 0).fill_null(False)
        return ranked

    def verdicts(self, system: int) -> dict[str, int]:
        """Return how many ranked rows of one of the heads have each verdict, or are `untested`."""
        cells = self.cells[system - 1]
        assert cells is not None
        words = pl.when("untested").then(pl.lit("untested")).otherwise(pl.col("verdict").cast(pl.String))
        return dict(cells.filter(self.is_ranked).select(words).to_series().value_counts().iter_rows())

    def total(self, system: int) -> Any:
        """Return the aggregate of one system's values over the rows that all systems measured."""
        values = self.values[system].filter(self.is_common)
        return pl.select(aggregated(pl.lit(values), self.metric.aggregate, values.dtype)).item()

    def geomeans(self, system: int) -> Geomeans | None:
        """Return the geomeans of a system against the base over the ranked rows, or None if it lacks the
        metric.
        """
        metric_diff, cells = self.diffs[system - 1], self.cells[system - 1]
        if metric_diff is None or cells is None:
            return None
        return metric_diff.geomeans(cells.filter(self.is_ranked, state="matched"))

    def _aligned(self, metric_diff: MetricDiff) -> pl.DataFrame:
        """Return one comparison's cells with their ratios, ordered as `labels` and in the common unit."""
        cells = with_ratio(metric_diff.cells.filter(pl.col(BASE_ROW).is_not_null()), metric_diff.metric)
        places = _labels(metric_diff, cells).select(self.keys).with_row_index(_PLACE)
        wanted = self.labels.select(self.keys).join(
            places, on=self.keys, how="left", nulls_equal=True, maintain_order="left"
        )
        aligned = cells.select(pl.all().gather(wanted[_PLACE]))
        factor = _scale_of(metric_diff.metric) / _scale_of(self.metric)
        return aligned if factor == 1 else aligned.with_columns(pl.col("base", "head") * factor)


def standings(comparisons: Sequence[Comparison]) -> list[Standings]:
    """Return the standings in each metric of the first table, from comparisons that share one base."""
    table = next(
        (metric_diff.table for comparison in comparisons for metric_diff in comparison.internal.diffs), None
    )
    by_name = [
        {each.metric.name: each for each in comparison.internal.diffs if each.table == table}
        for comparison in comparisons
    ]
    systems = [comparisons[0].base, *(comparison.head for comparison in comparisons)]
    names = dict.fromkeys(name for diffs in by_name for name in diffs)
    return [Standings(systems, [diffs.get(name) for diffs in by_name]) for name in names]


def _labels(metric_diff: MetricDiff, cells: pl.DataFrame) -> pl.DataFrame:
    """Return the base's keys, the demangled name and the dimensions of some cells."""
    base = metric_diff.pairing.base
    names = [base.info(name).gather(cells[BASE_ROW]) for name in dict.fromkeys([*base.keys, "demangled"])]
    return pl.DataFrame(
        [*names, *(cells[dimension_column(name)].alias(name) for name in metric_diff.metric.dims)]
    )


def _scale_of(metric: Metric) -> int:
    """Return how many nanoseconds or bytes the metric's unit is, or 1 for any other unit."""
    return (TIME_NS | SIZE_BYTES).get(metric.unit, 1)
