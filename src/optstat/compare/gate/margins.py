"""Say how far the true value or change of a noisy metric may lie from the measured one, in its own unit."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Literal

import polars as pl

from optstat.compare.judged_cells import follows_code, with_ratio
from optstat.compare.match.cells import CELL, by_cell, dimension_column
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.partial_rows import ABSENT
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.layout_units import unit_of_sample
from optstat.compare.stats.methods import SAMPLES_OF_A_RUN, Method
from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.meta import Meta
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.table import ROW, SAMPLE, Shape, Table

_DEVIATIONS_IN_AN_INTERVAL = 1.96  # of 95%
# A profile's total is one value a side, and its noise is partly assumed. So a change is taken as real only
# if it is this many times as large as its interval is wide, which is three deviations.
FAR_BEYOND = 3 / _DEVIATIONS_IN_AN_INTERVAL
_SCATTER_OF_A_LONE_DISPATCH = 0.1  # the relative deviation that is assumed where no second one shows it


def with_change(metric_diff: MetricDiff, cells: pl.DataFrame) -> pl.DataFrame:
    """Add the estimated change of a noisy metric, and its 95% confidence interval, to the frame `cells`.

    `cells` is a subset of `metric_diff.cells`. The added column `change` estimates head minus base, and a
    side that lacks the row counts as 0. `low` and `high` bound the change, and are null if the samples give
    no bound. `ratio` estimates head / base. `is_captured` is true for a kernel's total time from a single
    profiler capture, whose bounds rest partly on assumed noise.
    """
    metric, design = metric_diff.metric, metric_diff.design
    old, new = (pl.col(side).cast(pl.Float64).fill_null(0) for side in ("base", "head"))
    scale = old.clip(lower_bound=metric.floor)
    is_matched = pl.col("state") == "matched"
    cells = _with_differences(metric_diff, with_ratio(cells, metric))
    cells = cells.with_columns(change=(scale * (pl.col("undrifted_ratio") - 1)).fill_null(new - old))
    sides = ((metric_diff.pairing.base, BASE_ROW), (metric_diff.pairing.head, HEAD_ROW))
    is_open = ~is_matched | pl.col("untested")
    for (table, row), layouts in zip(sides, design.layouts, strict=True):
        margins = level_margins(table, metric, design.one_capture | design.one_process, layouts)
        margins = by_cell(margins, metric, cells.filter(is_open), row)
        margins = margins.select(CELL, pl.col("margin", "scatter").name.prefix(f"{row}_"))
        cells = cells.join(margins, on=CELL, how="left", maintain_order="left")

    def on_both_sides(name: str) -> pl.Expr:
        """Return an expression for the margin of error of head minus base.

        It is the root of the summed squares of the two sides' margins. `name` is the suffix of the columns
        that hold those.
        """
        return (pl.col(f"{BASE_ROW}_{name}") ** 2 + pl.col(f"{HEAD_ROW}_{name}") ** 2).sqrt()

    def on_one_side(name: str) -> pl.Expr:
        """Return an expression for the margin of error of a row that only one side has.

        `name` is the suffix of the two columns that hold the base's and the head's margins.
        """
        return pl.coalesce(f"{BASE_ROW}_{name}", f"{HEAD_ROW}_{name}")

    scatter = pl.when(is_matched).then(on_both_sides("scatter")).otherwise(on_one_side("scatter"))
    cells = cells.with_columns(scatter=scatter, is_captured=scatter.is_not_null())
    is_exact_by_nature = metric.name in design.exact_unless_varied
    margin = (
        pl.when(pl.col("method") == Method.NO_SPREAD)
        .then(0.0)
        .when("is_captured")
        .then((pl.col("scatter") ** 2 + capture_drift(pl.when(old > 0).then(old).otherwise(new)) ** 2).sqrt())
        .when(~is_matched)
        .then(on_one_side("margin").fill_null(pl.lit(0.0 if is_exact_by_nature else None)))
    )
    change = pl.col("change")
    low = pl.coalesce(scale * (pl.col("ratio_low") - 1), "difference_low", change - margin)
    high = pl.coalesce(scale * (pl.col("ratio_high") - 1), "difference_high", change + margin)
    return cells.with_columns(low=low.clip(upper_bound=change), high=high.clip(lower_bound=change))


def _with_differences(metric_diff: MetricDiff, cells: pl.DataFrame) -> pl.DataFrame:
    """Add the columns `difference_low` and `difference_high`, the confidence interval of head minus base.

    `cells` is a subset of `metric_diff.cells`. The new columns are filled only for rows that were tested on
    differences because they have a value of zero or less. Other rows were tested on ratios, or not at all,
    and get null.
    """
    names = {"low": "difference_low", "high": "difference_high"}
    if metric_diff.judgement is None:
        return cells.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names.values())
    linear = metric_diff.judgement.cells.filter(~pl.col("is_log")).select(CELL, *names).rename(names)
    return cells.join(linear, on=CELL, how="left", maintain_order="left")


def with_margins(
    pairing: Pairing, side: Literal["base", "head"], metric: Metric, cells: pl.DataFrame, meta: Meta
) -> pl.DataFrame:
    """Add the column `margin` to `cells`, a frame of a noisy metric's values on one `side` of a pairing.

    The margin is half the width of the value's 95% confidence interval, or null if that is unknown. `meta` is
    that side's metadata, which says whether its samples are independent runs.

    Rows that only some pooled runs have may stand in for each other, as two variants of a kernel do. If they
    are all in `cells`, they share the margin of their sum, so the margins are only good for adding up.
    """
    table, row = (pairing.base, BASE_ROW) if side == "base" else (pairing.head, HEAD_ROW)
    index = {ROW: row, **{name: dimension_column(name) for name in metric.dims}}
    shared = frozenset([*meta.one_capture, *meta.one_process])
    layouts = meta.layouts if follows_code(table.name, metric) else []
    margins = level_margins(table, metric, shared, layouts).rename(index)
    cells = cells.join(margins, on=list(index.values()), how="left", maintain_order="left")
    of_capture = pl.col("scatter") + capture_drift(pl.col(side).cast(pl.Float64))
    cells = cells.with_columns(margin=pl.coalesce("margin", of_capture))

    totals, is_absent = meta.partial_totals(table.name, metric.name), table.info(ABSENT.name).is_not_null()
    is_partial = is_absent.gather(cells[row])
    partial = cells.filter(is_partial)
    has_all = partial.height and partial[row].n_unique() == is_absent.sum()
    if metric.aggregate != "sum" or not has_all or len(totals) < 2 or not fmean(totals):
        return cells
    from scipy.special import stdtrit  # SciPy is slow to import.

    # The margin is taken as a share, since the values may have been converted to another unit.
    share = stdtrit(len(totals) - 1, 0.975) * stdev(totals) / math.sqrt(len(totals)) / fmean(totals)
    of_each = abs(share * float(partial[side].sum())) / partial.height
    return cells.with_columns(margin=pl.when(is_partial).then(of_each).otherwise("margin"))


def level_margins(
    table: Table, metric: Metric, shared: frozenset[str], layouts: Sequence[Sequence[int]]
) -> pl.DataFrame:
    """Return a frame with the margin of error of each value of a noisy metric in one table.

    A margin is half the width of a 95% confidence interval. The frame has the table's row number, the
    metric's dimensions, and two margins. `margin` comes from the value's repeated samples, and is null if it
    has only one. `scatter` is only for a GPU kernel's total time in a single profile, and comes from the
    spread of the kernel's launches.

    `shared` names the metrics whose samples are repetitions within one process or profile. Their `margin` is
    widened, since another process could give other values. `layouts` has the layout of each sample, as Meta
    does, and the samples of one layout count as one.
    """
    if metric.name not in table.columns:
        index = {ROW: pl.UInt32, **dict.fromkeys(metric.dims, pl.Int64)}
        return pl.DataFrame(schema={**index, "margin": pl.Float64, "scatter": pl.Float64})
    values = summarise(table, metric)
    count = pl.col(statistic("count"))
    if any(layouts) and (shape := Shape("sample", tuple(metric.dims))) in table.shapes_of(metric.name):
        samples = table.numbered(shape, [metric.name]).drop_nulls(metric.name)
        units = samples.group_by(ROW, *metric.dims).agg(
            unit_of_sample(layouts).n_unique().alias(statistic("count"))
        )
        values = values.update(units, on=[ROW, *metric.dims])
    values = values.with_columns(margin=_margin_of_samples(values), scatter=pl.lit(None, pl.Float64))
    if metric.name in shared:
        between = pl.col(VALUE).cast(pl.Float64).abs() * _spread_of_processes(table, metric)
        values = values.with_columns(margin=(pl.col("margin") ** 2 + between**2).sqrt())
    profile = traits_of(table.name).profile
    clock = next((clock for clock in profile.clocks if clock.total == metric.name), None) if profile else None
    if clock and clock.duration in shared:
        deviation = pl.col(VALUE).cast(pl.Float64).abs() * _SCATTER_OF_A_LONE_DISPATCH
        if clock.duration in table.columns:
            dispatches = summarise(table, Metric(clock.duration))
            of_their_sum = pl.col(statistic("deviation")) * count.sqrt()
            values = values.join(dispatches.select(ROW, of_dispatches=of_their_sum), on=ROW, how="left")
            deviation = pl.col("of_dispatches").fill_null(deviation)
        values = values.with_columns(scatter=pl.when(count == 1).then(deviation * _DEVIATIONS_IN_AN_INTERVAL))
    return values.select(ROW, *metric.dims, "margin", "scatter")


def capture_drift(time: pl.Expr) -> pl.Expr:
    """Return an expression for how much a `time` may differ by chance between two profiler runs.

    The result is a 95% margin in the unit of `time`. It is a fixed, assumed fraction of that time.
    """
    from optstat.compare.stats.processes import CAPTURE_ALLOWANCE  # This loads SciPy.

    return time.abs() * CAPTURE_ALLOWANCE * _DEVIATIONS_IN_AN_INTERVAL


def _spread_of_processes(table: Table, metric: Metric) -> float:
    """Return the relative error of a metric's values that comes from differences between processes.

    It is a 95% margin, such as 0.06 for 6%. It assumes a fixed spread for one process, and shrinks with the
    square root of the number of runs that were merged into `table`.
    """
    from optstat.compare.stats.processes import PROCESS_ALLOWANCE  # This loads SciPy.

    samples = table.shaped.get(Shape("sample", tuple(metric.dims)))
    runs = 1 if samples is None else max((samples[SAMPLE] // SAMPLES_OF_A_RUN).n_unique(), 1)
    return PROCESS_ALLOWANCE * _DEVIATIONS_IN_AN_INTERVAL / math.sqrt(runs)


def _margin_of_samples(summaries: pl.DataFrame) -> pl.Series:
    """Return the margin of error of each median in `summaries`, a frame of statistics of samples.

    The margin is half the width of the 95% confidence interval. If a row has no standard deviation, half the
    distance from its 10th to its 90th percentile is used, or else half its range. The margin is null for a
    row with only one sample.
    """
    count, deviation = (summaries[statistic(name)].cast(pl.Float64) for name in ("count", "deviation"))
    if not (count > 1).any():
        return pl.repeat(None, summaries.height, dtype=pl.Float64, eager=True)
    # SciPy is slow to import, and single samples need none of it.
    from scipy.special import stdtrit

    factor = pl.Series(stdtrit((count - 1).to_numpy(), 0.975)).fill_nan(None)
    low, high, least, most = (
        pl.col(statistic(name)).cast(pl.Float64) for name in ("p10", "p90", "min", "max")
    )
    # The value is a median, whose error is larger than a mean's by this factor if the samples are normal.
    of_median = math.sqrt(math.pi / 2) * factor * deviation / count.sqrt()
    margin = pl.coalesce(pl.lit(of_median), (high - low) / 2, (most - least) / 2)
    return summaries.select(pl.when(pl.lit(count) > 1).then(margin)).to_series()
