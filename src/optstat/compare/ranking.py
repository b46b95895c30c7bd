"""One metric of several systems side by side, from their comparisons with one base."""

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
    """`diffs` has an entry for each head; None where neither it nor the base has the metric."""

    systems: list[str]
    diffs: list[MetricDiff | None]

    @property
    def first(self) -> MetricDiff:
        return next(found for found in self.diffs if found)

    @cached_property
    def metric(self) -> Metric:
        """In the finest unit: each comparison has converted only its own two sides."""
        return min((found.metric for found in self.diffs if found), key=_scale_of)

    @property
    def keys(self) -> list[str]:
        return [*self.first.pairing.base.keys, *self.metric.dims]

    @cached_property
    def labels(self) -> pl.DataFrame:
        """The base's rows that any system has a value for."""
        measured = pl.col("base").is_not_null() | pl.col("head").is_not_null()
        parts = [
            _labels(found, found.cells.filter(measured, pl.col(BASE_ROW).is_not_null()))
            for found in self.diffs
            if found
        ]
        return pl.concat(parts, how="diagonal_relaxed").unique(self.keys, maintain_order=True)

    @cached_property
    def cells(self) -> list[pl.DataFrame | None]:
        """Each head's cells, in the order of `labels`."""
        return [self._aligned(found) if found else None for found in self.diffs]

    @cached_property
    def values(self) -> list[pl.Series]:
        """Of every system, the base first."""
        nothing = pl.Series([None] * self.labels.height, dtype=pl.Int64)
        bases = [cells["base"] for cells in self.cells if cells is not None]
        base = pl.select(pl.coalesce(map(pl.lit, bases))).to_series()
        return [base, *(nothing if cells is None else cells["head"] for cells in self.cells)]

    @cached_property
    def is_common(self) -> pl.Series:
        """The rows that every system measured, of those systems that measured any."""
        common = pl.Series([True] * self.labels.height, dtype=pl.Boolean)
        for values in self.values:
            common &= values.is_not_null() | (values.count() == 0)
        return common

    @cached_property
    def is_ranked(self) -> pl.Series:
        """The common rows in which every system that has any ratio has one that a geomean can take."""
        ranked = self.is_common
        for cells in self.cells:
            if cells is not None and (cells["ratio"] > 0).any():
                ranked = ranked & (cells["ratio"] > 0).fill_null(False)
        return ranked

    def verdicts(self, system: int) -> dict[str, int]:
        """Of a head, in the ranked rows."""
        cells = self.cells[system - 1]
        assert cells is not None
        words = pl.when("untested").then(pl.lit("untested")).otherwise(pl.col("verdict").cast(pl.String))
        return dict(cells.filter(self.is_ranked).select(words).to_series().value_counts().iter_rows())

    def total(self, system: int) -> Any:
        values = self.values[system].filter(self.is_common)
        return pl.select(aggregated(pl.lit(values), self.metric.aggregate, values.dtype)).item()

    def geomeans(self, system: int) -> Geomeans | None:
        """Of a head against the base, over the ranked rows."""
        found, cells = self.diffs[system - 1], self.cells[system - 1]
        if found is None or cells is None:
            return None
        return found.geomeans(cells.filter(self.is_ranked, state="matched"))

    def _aligned(self, found: MetricDiff) -> pl.DataFrame:
        cells = with_ratio(found.cells.filter(pl.col(BASE_ROW).is_not_null()), found.metric)
        places = _labels(found, cells).select(self.keys).with_row_index(_PLACE)
        wanted = self.labels.select(self.keys).join(
            places, on=self.keys, how="left", nulls_equal=True, maintain_order="left"
        )
        aligned = cells.select(pl.all().gather(wanted[_PLACE]))
        factor = _scale_of(found.metric) / _scale_of(self.metric)
        return aligned if factor == 1 else aligned.with_columns(pl.col("base", "head") * factor)


def standings(comparisons: Sequence[Comparison]) -> list[Standings]:
    """For each metric of the first table."""
    table = next((found.table for comparison in comparisons for found in comparison.internal.diffs), None)
    by_name = [
        {f.metric.name: f for f in comparison.internal.diffs if f.table == table}
        for comparison in comparisons
    ]
    systems = [comparisons[0].base, *(comparison.head for comparison in comparisons)]
    names = dict.fromkeys(name for diffs in by_name for name in diffs)
    return [Standings(systems, [diffs.get(name) for diffs in by_name]) for name in names]


def _labels(found: MetricDiff, cells: pl.DataFrame) -> pl.DataFrame:
    base = found.pairing.base
    names = [base.info(name).gather(cells[BASE_ROW]) for name in dict.fromkeys([*base.keys, "demangled"])]
    return pl.DataFrame([*names, *(cells[dimension_column(name)].alias(name) for name in found.metric.dims)])


def _scale_of(metric: Metric) -> int:
    return (TIME_NS | SIZE_BYTES).get(metric.unit, 1)
