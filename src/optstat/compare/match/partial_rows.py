"""Handle the rows that only some of the repeated runs in a pool have.

A part of a whole, such as a kernel, costs nothing in a run that lacks it. Its summed metrics are therefore
means over all the runs, since means add up to the total of an average run, and medians do not. Any other row
that a run skipped or lacks is unknown in that run. It keeps the values of the other runs, and is marked.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from optstat.compare.match.flaky_rows import FLAKY
from optstat.model.catalog import LIST_SEPARATOR
from optstat.model.columns import INTERNAL, Info, Metric
from optstat.model.query.summaries import summary_struct
from optstat.model.table import ROW, Table
from optstat.model.text.wording import counted, some_of

ABSENT = Info("absent_from", "How many of the pooled runs lack this part. It counts as 0 in them.")
UNMEASURED = Info("partly_measured", "The metrics of this row that only some of the pooled runs measured.")
RUN = f"{INTERNAL}run"  # This column holds the position of a run among those that are pooled.


@dataclass(frozen=True)
class AveragedParts:
    """An AveragedParts holds one summed metric of the rows that some pooled runs lack, with 0 for those runs.

    `summaries` has the columns ROW, the metric's dimensions, and the metric as a summary without a median, so
    that its value is the mean. `totals` has the sum of these rows in each run. It is None if a run may have
    had one of them and did not measure it.
    """

    summaries: pl.DataFrame
    totals: list[float] | None

    @classmethod
    def of(cls, metric: Metric, samples: pl.DataFrame, absences: pl.DataFrame) -> "AveragedParts":
        """Average a metric's `samples` over the runs, with a 0 for each of the `absences`.

        Both frames have the columns ROW and RUN. A run's value is the median of its samples.
        """
        index, value = [ROW, *metric.dims], pl.col(metric.name)
        measured = samples.group_by(*index, RUN, maintain_order=True).agg(value.cast(pl.Float64).median())
        zeros = measured.select(index).unique(maintain_order=True).join(absences, on=ROW)
        values = pl.concat([measured, zeros.with_columns(pl.lit(0.0).alias(metric.name))], how="diagonal")
        values = values.sort(*index, RUN)
        summary = summary_struct(count=pl.len().cast(pl.Int64), mean=value.mean(), deviation=value.std())
        summaries = values.group_by(index, maintain_order=True).agg(summary.alias(metric.name))
        totals = values.group_by(RUN, maintain_order=True).agg(value.sum())[metric.name]
        is_complete = values.height == summaries.height * totals.len()
        return cls(summaries, totals.to_list() if is_complete else None)


def with_marks(
    rows: pl.DataFrame, absences: pl.DataFrame, partly_measured: Mapping[str, pl.Series], runs: int
) -> pl.DataFrame:
    """Add the text columns `absent_from` and `partly_measured` to a pooled table's `rows`, where needed.

    `rows` has each row's number in the column ROW. `absences` has that number once for each run that lacks
    the row, out of `runs` in all. `partly_measured` maps a metric's name to the numbers of the rows whose
    value is unknown in some runs.
    """
    rows = rows.drop(ABSENT.name, strict=False)  # A pool that is pooled again is one run.
    if absences.height:
        counts = absences.group_by(ROW).agg(pl.format(f"{{}} of {runs}", pl.len()).alias(ABSENT.name))
        rows = rows.join(counts, on=ROW, how="left", maintain_order="left")
    names = [
        pl.when(pl.col(ROW).is_in(numbers.implode())).then(pl.lit(name))
        for name, numbers in partly_measured.items()
        if numbers.len()
    ]
    if not names:
        return rows
    earlier = [pl.col(UNMEASURED.name)] if UNMEASURED.name in rows.columns else []
    listed = pl.concat_str(*earlier, *names, separator=LIST_SEPARATOR, ignore_nulls=True)
    return rows.with_columns(listed.replace("", None).alias(UNMEASURED.name))


def lacks_runs(table: Table, metric: str, *, absence_counts: bool) -> pl.Series:
    """Return for each row of a table whether only some of the runs that were pooled in it measured `metric`.

    A part of a whole that some runs simply do not have is included only if `absence_counts` is set.
    """
    listed = LIST_SEPARATOR + table.info(UNMEASURED.name).cast(pl.String) + LIST_SEPARATOR
    is_partial = listed.str.contains(LIST_SEPARATOR + metric + LIST_SEPARATOR, literal=True).fill_null(False)
    return is_partial | table.info(ABSENT.name).is_not_null() if absence_counts else is_partial


def partial_warnings(table: Table) -> Iterator[str]:
    """Yield warnings that name the rows which only some of the runs merged into `table` have or measured."""
    is_unmeasured = table.info(UNMEASURED.name).is_not_null() & table.info(FLAKY.name).is_null()
    if rows := _rows_named(table, table.info(ABSENT.name).is_not_null()):
        yield (
            f"only some of the runs have {rows}: "
            "their summed metrics are means over all the runs, with 0 for those that lack them"
        )
    if rows := _rows_named(table, is_unmeasured):
        yield (
            f"some of the runs skipped, lack or did not fully measure {rows}: "
            "the values are the other runs', and cannot show that a head is within a limit"
        )


def _rows_named(table: Table, is_chosen: pl.Series) -> str:
    """Return a count and some names of the chosen rows of a table, such as `2 rows (f, g)`, or "" if none."""
    keys = table.rows.filter(is_chosen).select(table.keys)
    names = keys.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()
    return f"{counted(keys.height, 'row')} ({some_of(names)})" if keys.height else ""
