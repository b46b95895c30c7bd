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
from optstat.model.columns import INTERNAL, Aggregation, Metric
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
        """The first available comparison of this metric between the base and another system."""
        return next(metric_diff for metric_diff in self.diffs if metric_diff)

    @cached_property
    def metric(self) -> Metric:
        """The declaration of the ranked metric, in the smallest unit that any system's comparison uses.

        Each system was compared with the base separately, so the comparisons may differ in their units.
        """
        return min((metric_diff.metric for metric_diff in self.diffs if metric_diff), key=_scale_of)

    @property
    def keys(self) -> list[str]:
        """The names of the keys and dimensions that tell the rows apart."""
        return [*self.first.pairing.base.keys, *self.metric.dims]

    @cached_property
    def labels(self) -> pl.DataFrame:
        """A frame that identifies the rows to rank, by their keys, demangled name and dimensions.

        They are the rows of the base's table for which at least one system has a value.
        """
        measured = pl.col("base").is_not_null() | pl.col("head").is_not_null()
        parts = [
            _labels(metric_diff, metric_diff.cells.filter(measured, pl.col(BASE_ROW).is_not_null()))
            for metric_diff in self.diffs
            if metric_diff
        ]
        return pl.concat(parts, how="diagonal_relaxed").unique(self.keys, maintain_order=True)

    @cached_property
    def cells(self) -> list[pl.DataFrame | None]:
        """For each system other than the base, a frame of its values, ratios and verdicts against the base.

        All the frames have the rows of `self.labels`, in that order. An item is None if the metric was not
        compared for that system.
        """
        return [self._aligned(metric_diff) if metric_diff else None for metric_diff in self.diffs]

    @cached_property
    def values(self) -> list[pl.Series]:
        """A series of the metric's values for each system, starting with the base.

        All the series have the rows of `self.labels`, in that order, with null where a system has no value.
        """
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
        """A boolean for each row, which says whether the row counts in the systems' geometric means.

        It counts if every system measured it and has a positive ratio to the base there. A system that has no
        values or no ratios at all is ignored.
        """
        ranked = self.is_common
        for cells in self.cells:
            if cells is not None and (cells["ratio"] > 0).any():
                ranked = ranked & (cells["ratio"] > 0).fill_null(False)
        return ranked

    def verdicts(self, system: int) -> dict[str, int]:
        """Count one system's verdicts against the base, over the rows that enter the ranking.

        `system` is an index into `self.systems`, and must not be 0, which is the base. The result maps each
        verdict to its count. Rows with too few samples for a test are counted under "untested" instead.
        """
        cells = self.cells[system - 1]
        assert cells is not None
        words = pl.when("untested").then(pl.lit("untested")).otherwise(pl.col("verdict").cast(pl.String))
        return dict(cells.filter(self.is_ranked).select(words).to_series().value_counts().iter_rows())

    def total(self, system: int, how: Aggregation) -> Any:
        """Return one system's total of the metric, over the rows that all the systems measured.

        `system` is an index into `self.systems`, in which 0 is the base. The total uses the aggregation
        `how`, such as a sum, and is None if there is nothing to aggregate.
        """
        values = self.values[system].filter(self.is_common)
        return pl.select(aggregated(pl.lit(values), how, values.dtype)).item()

    def geomeans(self, system: int) -> Geomeans | None:
        """Return the geometric means of one system's ratios to the base, over the rows in the ranking.

        `system` is an index into `self.systems`, and must not be 0, which is the base. Return None if the
        metric was not compared for that system.
        """
        metric_diff, cells = self.diffs[system - 1], self.cells[system - 1]
        if metric_diff is None or cells is None:
            return None
        return metric_diff.geomeans(cells.filter(self.is_ranked, state="matched"))

    def _aligned(self, metric_diff: MetricDiff) -> pl.DataFrame:
        """Return one system's compared values and ratios, lined up with those of the other systems.

        The frame has the rows of `self.labels` in that order, and its values are in the unit of
        `self.metric`.
        """
        cells = with_ratio(metric_diff.cells.filter(pl.col(BASE_ROW).is_not_null()), metric_diff.metric)
        places = _labels(metric_diff, cells).select(self.keys).with_row_index(_PLACE)
        wanted = self.labels.select(self.keys).join(
            places, on=self.keys, how="left", nulls_equal=True, maintain_order="left"
        )
        aligned = cells.select(pl.all().gather(wanted[_PLACE]))
        factor = _scale_of(metric_diff.metric) / _scale_of(self.metric)
        return aligned if factor == 1 else aligned.with_columns(pl.col("base", "head") * factor)


def standings(comparisons: Sequence[Comparison]) -> list[Standings]:
    """Put several systems side by side, given the comparison of each with the same base.

    Return one Standings, which holds all the systems' values, for each metric of the first table that was
    compared. Other tables are ignored.
    """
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
    """Return a frame that identifies each row of `cells`, which is a subset of `metric_diff.cells`.

    Its columns are the row's keys and demangled name in the base's table, and the metric's dimensions.
    """
    base = metric_diff.pairing.base
    names = [base.info(name).gather(cells[BASE_ROW]) for name in dict.fromkeys([*base.keys, "demangled"])]
    return pl.DataFrame(
        [*names, *(cells[dimension_column(name)].alias(name) for name in metric_diff.metric.dims)]
    )


def _scale_of(metric: Metric) -> int:
    """Return how many nanoseconds or bytes the metric's unit is, or 1 for any other unit."""
    return (TIME_NS | SIZE_BYTES).get(metric.unit, 1)
