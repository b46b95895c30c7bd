"""Sum up the judged cells of one metric: the counts of verdicts, the totals and the geomeans."""

import math
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from optstat.compare.judged_cells import plain_ratio
from optstat.compare.verdicts import COMPARED, ONE_SIDED, OUT_BY_STATUS
from optstat.compare.weights.shares import SHARE
from optstat.model.catalog import traits_of
from optstat.model.columns import Direction, Metric
from optstat.model.numbers import aggregated

RESHAPED = "reshaped"  # the column that marks a function whose calls changed, as by inlining
_MOST_RESHAPED = 0.1  # of the scored functions' share, for the others to have a weighted mean
_WIDEST_MARGIN = 100  # two samples can give a margin whose exponential is too large for a float


@dataclass(frozen=True)
class Geomeans:
    """The geometric means of the ratios of some matched cells. Each is None where no cell has a ratio."""

    overall: float | None
    low: float | None  # with `high`, the 95% interval of `overall`, if every cell was tested
    high: float | None
    excluded: int  # cells that have no ratio, since a value is zero or less
    changed: float | None  # over the cells whose code differs or, where that is unknown, whose value does


@dataclass(frozen=True)
class Weighted:
    """The mean of the functions' ratios, each weighted by the function's share of a profile.

    If each function's time changed by its ratio, their time together would change by `ratio`. `share` is the
    part of the profile that is in those functions. `reshaped` is the part in functions that are left out,
    because their calls changed and so they do other work. `ratio` is None if `share` is 0, or if so much is
    left out that the rest does not speak for the program.
    """

    ratio: float | None
    share: float
    reshaped: float = 0

    @classmethod
    def of(cls, cells: pl.DataFrame) -> "Weighted":
        """Return the mean of a frame's column `ratio`, weighted by `share`, without the rows `reshaped`."""
        scored = cells.filter(pl.col("ratio").is_not_null(), pl.col(SHARE) > 0)
        running = scored.filter(~pl.col(RESHAPED))
        share, reshaped = float(running[SHARE].sum()), float(scored.filter(RESHAPED)[SHARE].sum())
        # The changes are summed, and not the ratios, so that no change at all gives exactly 1.
        change = float(((running["ratio"] - 1) * running[SHARE]).sum())
        speaks_for_all = share and reshaped <= _MOST_RESHAPED * (share + reshaped)
        return cls(1 + change / share if speaks_for_all else None, share, reshaped)


@dataclass(frozen=True)
class Summary:
    """One entry of the output contract's `summary`, with the fields in their printed order.

    The totals apply the metric's aggregation. They are None for a metric that has none, and 0 for no rows.
    """

    table: str
    metric: str
    unit: str | None
    better: Direction | None
    estimated: bool
    compared: int
    improved: int
    regressed: int
    changed: int
    unchanged: int
    inconclusive: int
    untested: int  # the part of `inconclusive` that had too few samples for a test
    base_total: float | None
    head_total: float | None
    only_base: int
    only_base_total: float | None
    only_head: int
    only_head_total: float | None
    not_compared: int
    same_value_other_code: int | None
    geomean: float | None
    geomean_low: float | None
    geomean_high: float | None
    geomean_excluded: int
    geomean_changed: float | None
    nameless_base_total: float | None
    nameless_head_total: float | None
    net_change: float | None

    def count(self, *verdicts: str) -> int:
        """Return how many of the metric's values got any of the given verdicts.

        A verdict may be "improved", "regressed", "changed", "unchanged", "inconclusive", "only_base" or
        "only_head".
        """
        return sum(getattr(self, verdict) for verdict in verdicts)

    def as_entry(self) -> dict[str, Any]:
        """Return the summary's fields as a dictionary, as they appear in the JSON output."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class NetParts:
    """The totals that make up each side where added and removed rows count."""

    matched_base: float
    matched_head: float
    removed: float
    added: float
    nameless_base: float
    nameless_head: float

    @classmethod
    def of(cls, summary: Summary) -> "NetParts":
        """Extract the subtotals from the summary of a summed metric, with 0 for any that is missing.

        There are subtotals for the rows that both sides have, for removed rows, for added rows, and for code
        that belongs to no named function.
        """
        return cls(
            summary.base_total or 0,
            summary.head_total or 0,
            summary.only_base_total or 0,
            summary.only_head_total or 0,
            summary.nameless_base_total or 0,
            summary.nameless_head_total or 0,
        )

    @property
    def base(self) -> float:
        return self.matched_base + self.removed + self.nameless_base

    @property
    def head(self) -> float:
        return self.matched_head + self.added + self.nameless_head


def counts_lone_rows(table: str, metric: Metric) -> bool:
    """Return whether the metric's total includes the rows that only the base or only the head has.

    It does if the total is a sum, minimum or maximum, and the rows of the named table are parts of a whole,
    as a program's functions are.
    """
    return metric.aggregate in ("sum", "min", "max") and traits_of(table).rows_are_parts


def is_net(table: str, metric: Metric) -> bool:
    """Return whether the metric's total over the named table is a sum that includes added and removed rows.

    Total code size is an example.
    """
    return metric.aggregate == "sum" and counts_lone_rows(table, metric)


def summary_of(
    table: str, metric: Metric, cells: pl.DataFrame, *, left_out: int, geomean_margin: float | None
) -> Summary:
    """Return a metric's overall result: the count of each verdict, the totals and the geometric means.

    `cells` has a row for each compared value of the metric in the named table, with its verdict. `left_out`
    counts values that are not in `cells` because they could not be compared. `geomean_margin` is half the
    width of the geometric mean's confidence interval on a log scale, or None for no interval.
    """
    # Most cells of a large diff are unchanged, so counting the others alone is much quicker.
    others = cells["verdict"].filter(cells["verdict"] != "unchanged")
    counts: dict[str, int] = dict(others.value_counts().iter_rows(), unchanged=cells.height - others.len())
    is_matched = cells["state"] == "matched"
    # An exact metric's column of tested ratios is blank, and takes no memory until it is read.
    ratios = ["tested_ratio"] if metric.noisy else []
    matched = _where(cells, is_matched, "base", "head", "same_code", *ratios)
    unmatched = _where(cells, ~is_matched, "base", "head", "state")

    def total_in(state: str, side: str) -> Any:
        values = unmatched[side]
        return total_of(values.filter(unmatched["state"] == state) if values.count() else values, metric)

    base_total, head_total = total_of(matched["base"], metric), total_of(matched["head"], metric)
    removed, added = total_in("only_base", "base"), total_in("only_head", "head")
    nameless_base, nameless_head = total_in("nameless", "base"), total_in("nameless", "head")
    same_value_other_code = (matched["base"] == matched["head"]) & ~matched["same_code"]
    geomeans = geomeans_of(matched, metric, geomean_margin)
    net_change = None
    if is_net(table, metric):
        net_change = head_total + added + nameless_head - base_total - removed - nameless_base
    return Summary(
        table=table,
        metric=metric.name,
        unit=metric.unit or None,
        better=metric.better,
        estimated=metric.estimated,
        compared=matched.height,
        **{verdict: counts.get(verdict, 0) for verdict in (*COMPARED, *ONE_SIDED)},
        untested=int(cells["untested"].sum()),
        base_total=base_total,
        head_total=head_total,
        only_base_total=removed,
        only_head_total=added,
        not_compared=left_out + sum(counts.get(verdict, 0) for verdict in OUT_BY_STATUS),
        same_value_other_code=int(same_value_other_code.sum()) if matched["same_code"].count() else None,
        geomean=geomeans.overall,
        geomean_low=geomeans.low,
        geomean_high=geomeans.high,
        geomean_excluded=geomeans.excluded,
        geomean_changed=geomeans.changed,
        nameless_base_total=nameless_base,
        nameless_head_total=nameless_head,
        net_change=net_change,
    )


def _where(cells: pl.DataFrame, mask: pl.Series, *names: str) -> pl.DataFrame:
    """Return the named columns of the rows that `mask` selects.

    Filtering a frame costs a query, which takes far longer than the work on a small metric's columns.
    """
    return pl.DataFrame([cells[name].filter(mask) for name in names])


def differs() -> pl.Expr:
    """Return an expression that is true for a compared row whose machine code differs in base and head.

    Where it is unknown whether the code is the same, the expression is true if the two values differ.
    """
    return (~pl.col("same_code")).fill_null(pl.col("base") != pl.col("head"))


def geomeans_of(matched: pl.DataFrame, metric: Metric, margin: float | None) -> Geomeans:
    """Return the geometric means of head / base, over all the rows of `matched` and over those that changed.

    `matched` has a row for each value of the metric that both sides have. `margin` is half the width of the
    overall mean's confidence interval on a log scale, or None for no interval.
    """
    base, head = pl.col("base"), pl.col("head")
    if metric.noisy:
        moved, ones, differing_ones = matched.select(differs=differs(), ratio="tested_ratio"), 0, 0
    else:
        # Most ratios of a large diff are 1, and add nothing to a sum of logarithms. They are only counted.
        moved = matched.filter(base != head).select(differs=differs(), ratio=plain_ratio(metric))
        is_one = (base == head) & ((base > 0) | bool(metric.floor))
        ones, differing_ones = matched.select(all=is_one.sum(), differing=(is_one & differs()).sum()).row(0)
    moved = _where(moved, moved["ratio"] > 0, "differs", "ratio")
    logs = moved["ratio"].log()
    usable, usable_differing = moved.height + ones, int(moved["differs"].sum()) + differing_ones

    def geomean(logarithms: pl.Series, count: int) -> float | None:
        return math.exp(float(logarithms.sum()) / count) if count else None

    overall = geomean(logs, usable)
    factor = math.exp(margin) if margin is not None and margin < _WIDEST_MARGIN else None
    return Geomeans(
        overall=overall,
        low=overall / factor if overall and factor else None,
        high=overall * factor if overall and factor else None,
        excluded=matched.height - usable,
        changed=geomean(logs.filter(moved["differs"]), usable_differing),
    )


def total_of(values: pl.Series, metric: Metric) -> Any:
    """Return the total of the values by the metric's declared aggregation, such as a sum or a mean.

    The result is None if the metric declares no aggregation, and otherwise 0 if there are no values.
    """
    if metric.aggregate is None:
        return None
    if not values.count():
        return 0
    return values.to_frame("v").select(aggregated(pl.col("v"), metric.aggregate, values.dtype)).item()
