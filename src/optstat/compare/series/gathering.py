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
        """The names of the columns that say which table row, and which index of a dimension, a value is for.

        Both `self.points` and `self.steps` have these columns.
        """
        return [ROW, *map(dimension_column, self.metric.dims)]

    def output_rows(self, top: int | None = None) -> OutputRows:
        """Return the changes found in this metric's history, ready to be written in a format such as JSON.

        Each output row is one lasting change in one table row, with the values before and after it. The
        largest come first: by ratio for a noisy metric, and by absolute difference for any other. `top`
        limits the number of rows, and None gives all.
        """
        steps = self.steps[:top]
        keys = self.labels.select(self.keys)[steps[ROW]]
        return OutputRows(self.table, self.metric, keys, steps, _CHANGE_FIELDS)


def gathered_series(
    runs: Sequence[Run], name: str, metrics: list[Metric], selection: Selection, warnings: list[str]
) -> Iterator[Series]:
    """Yield a Series for each of the `metrics`, which holds every table row's values across the `runs`.

    `name` is the table's name, and `selection` filters and groups its rows. Each Run gives one point for each
    row. If there is only one Run, each of its samples is a point instead. Notes on rows that were left out,
    such as failed ones, are appended to `warnings`.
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
    """Return the tables without the rows that would cause a false jump in a group's total over time.

    `tables` maps each input's position in the history to its table. A row that failed in any input is removed
    from all. So is a row that some input lacks, such as a new benchmark, unless the rows are parts of a
    whole, as a program's functions are. A note on how many were removed is appended to `warnings`.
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
    """Return a frame of the points that one table adds to a metric's history.

    `index` is the table's position in the history, and each table row gives one point there: its value or
    median. If `index` is None, each sample is a point instead, positioned by its sample number.

    The columns are the table's row number, the metric's dimensions, the position (`index`), the value, and a
    flag that is true if the value comes from samples that may differ.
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
