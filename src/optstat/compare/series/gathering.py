"""Gather the values that each row had in a series of Runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from optstat.compare.match.cells import dimension_column
from optstat.compare.match.row_ids import RowIds
from optstat.compare.output_rows import OutputRows
from optstat.model.catalog import traits_of
from optstat.model.columns import INTERNAL, Metric
from optstat.model.query.folding import fold
from optstat.model.query.selection import Selection
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.run import Run
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table
from optstat.model.text.wording import counted

VARIES = f"{INTERNAL}varies"  # the column that says whether the samples behind a point differ
_CHANGE_FIELDS = ("index", "before", "after", "ratio", "verdict", "p_value", "system", "commit")


@dataclass(frozen=True, eq=False)
class Series:
    """The values of one metric of one table through all inputs, and the steps that were found in them.

    `labels` has the keys of each row. `points` has ROW, which is a position in `labels`, the dimensions, the
    `index` of the input, VALUE and VARIES. `steps` is empty until they have been looked for.
    """

    table: str
    keys: tuple[str, ...]
    labels: pl.DataFrame
    metric: Metric
    points: pl.DataFrame
    steps: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def identity(self) -> list[str]:
        """The columns of `points` and `steps` that tell one row's series from another's."""
        return [ROW, *map(dimension_column, self.metric.dims)]

    def output_rows(self, top: int | None = None) -> OutputRows:
        """Return the `top` largest steps as rows of the machine output, or all of them if `top` is None."""
        steps = self.steps[:top]
        keys = self.labels.select(self.keys)[steps[ROW]]
        return OutputRows(self.table, self.metric, keys, steps, _CHANGE_FIELDS)


def gathered_series(
    runs: Sequence[Run], name: str, metrics: list[Metric], selection: Selection, warnings: list[str]
) -> Iterator[Series]:
    """Yield the Series of each of the `metrics` in the table `name`, with one point from each Run.

    `selection` picks and groups the rows. Of a lone Run, each sample is a point. What had to be left out is
    appended to `warnings`.
    """
    not_ok = 0
    tables: dict[int, Table] = {}
    for index, run in enumerate(runs):
        if (table := run.tables.get(name)) is None:
            continue
        if selection.match is not None:
            table = table.filter(selection.matching(table))
        if "linkage" in table.columns and "name" in (selection.group_columns or table.keys):
            table = table.filter(pl.col("linkage").ne_missing("nameless"))
        not_ok += int((table.info("status") != "ok").sum())
        tables[index] = table
    if selection.by:
        steady = _steady_rows(tables, warnings)
        tables = {
            index: fold(table, runs[index].registry, selection.group_columns)
            for index, table in steady.items()
        }
    known = RowIds()
    parts: dict[str, list[pl.DataFrame]] = {metric.name: [] for metric in metrics}
    for index, table in tables.items():
        ids = known.of(table)
        for metric in (metric for metric in metrics if metric.name in table.columns):
            points = _points(table, metric, index if len(runs) > 1 else None)
            parts[metric.name].append(points.replace_column(0, ids.gather(points[ROW]).alias(ROW)))
    if not_ok:
        warnings.append(f"{counted(not_ok, 'result')} in the table {name} not ok, and left out")
    for metric in (metric for metric in metrics if parts[metric.name]):
        points = pl.concat(parts[metric.name], how="vertical_relaxed").drop_nulls(VALUE)
        series = Series(name, known.keys, known.labels, metric, points)
        yield replace(series, points=points.sort(*series.identity, "index"))


def _steady_rows(tables: dict[int, Table], warnings: list[str]) -> dict[int, Table]:
    """Return the tables without the rows that would make their group of --by look as if it had a step.

    Those are the rows that fail in some input and, where rows are not parts of a whole, those that come or
    go. `tables` has one table from each input, by its index. The number left out goes to `warnings`.
    """
    members = RowIds()
    ids = {index: members.of(table) for index, table in tables.items()}
    failed = [
        ids[index].filter(table.info("status").fill_null("ok") != "ok") for index, table in tables.items()
    ]
    unsteady = pl.concat(failed)
    if not any(traits_of(table.name).rows_are_parts for table in tables.values()):
        counts = pl.concat(table_ids.alias(ROW) for table_ids in ids.values()).value_counts()
        unsteady = pl.concat([unsteady, counts.filter(pl.col("count") < len(tables))[ROW]])
    if count := unsteady.n_unique():
        warnings.append(f"{counted(count, 'row')} not measured in every input, and so in no group")
    return {index: table.filter(~ids[index].is_in(unsteady.implode())) for index, table in tables.items()}


def _points(table: Table, metric: Metric, index: int | None) -> pl.DataFrame:
    """Return ROW, the dimensions, `index`, VALUE and VARIES for each point of a metric in one table.

    With the `index` of an input, each row gives one point: its value or median. With None, each sample is a
    point at its own number.
    """
    shapes, sampled = table.shapes_of(metric.name), Shape("sample", tuple(metric.dims))
    dims = {name: dimension_column(name) for name in metric.dims}
    if index is None and sampled in shapes:
        samples = table.numbered(sampled, [metric.name]).rename({**dims, SAMPLE: "index", metric.name: VALUE})
        return samples.with_columns(pl.lit(True).alias(VARIES))
    if shapes == [PLAIN]:
        cells, varies = table.numbered(PLAIN, [metric.name]).rename({metric.name: VALUE}), pl.lit(False)
    else:
        least, most, deviation = (pl.col(statistic(name)) for name in ("min", "max", "deviation"))
        cells, varies = summarise(table, metric), pl.coalesce(least != most, deviation > 0, False)
    place = pl.lit(index or 0, pl.Int64).alias("index")
    return cells.rename(dims).select(ROW, *dims.values(), place, VALUE, varies.alias(VARIES))
