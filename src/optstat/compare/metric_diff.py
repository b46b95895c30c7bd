"""One metric of one table, compared between two Runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import polars as pl

from optstat.compare.judged_cells import (
    exact_cells,
    follows_code,
    like_metrics,
    noisy_cells,
    plain_ratio,
    with_ratio,
)
from optstat.compare.match.cells import CELL, paired_cells
from optstat.compare.match.grouping import with_groups_as_keys
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.kinds import IS_GUESS, IS_RENAMED
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.undecoded import partly_counted
from optstat.compare.output_rows import OutputRows
from optstat.compare.stats.methods import LAYOUT_COLUMNS, Design, Method
from optstat.compare.summary import (
    RESHAPED,
    Geomeans,
    NetParts,
    Summary,
    Weighted,
    counts_lone_rows,
    differs,
    geomeans_of,
    is_net,
    summary_of,
    total_of,
)
from optstat.compare.verdicts import CHANGES, LONE, verdict
from optstat.compare.weights.shares import SHARE
from optstat.model.catalog import metric_traits_of, traits_of
from optstat.model.columns import Metric
from optstat.model.table import LARGE
from optstat.model.traits import TableTraits

if TYPE_CHECKING:
    from optstat.compare.stats.processes import Drift
    from optstat.compare.stats.significance import Judgement

_ROW_FIELDS = (
    *("base", "head", "ratio", "ratio_low", "ratio_high", "p_value", "verdict"),
    *("detectable", "samples_needed"),
)
_LATER_FIELDS: tuple[str, ...] = ("estimated", "base_system", "head_system", "geomean", "geomean_changed")
_SMALLEST_EXACT_DISAGREEMENT = 1e-3
# An exact metric of more rows than this does not keep its cells, so that memory does not grow with the
# number of metrics. Only the latest such cells are held, since a report asks for them several times in a row.
_MOST_KEPT = 4 * LARGE
_LATEST: "WeakKeyDictionary[MetricDiff, pl.DataFrame]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class MetricDiff:
    """The verdicts on one metric of one table, and what follows from them."""

    pairing: Pairing
    metric: Metric
    design: Design
    kept_cells: pl.DataFrame | None  # if None, the cells are made again when they are needed
    left_out: int = 0  # cells that could not be compared, and so are in no group of a --by
    judgement: "Judgement | None" = None  # shared with the metrics that were judged together with this one
    members: Pairing | None = None  # where the cells are the groups of a --by, the rows in those groups
    lists_renames: bool = False  # A table's first metric lists a renamed row even if its value is the same.

    @classmethod
    def of_each(
        cls,
        pairing: Pairing,
        metrics: Sequence[Metric],
        design: Design,
        *,
        is_comparable: bool,
        left_out: Mapping[str, int],
        members: Pairing | None,
    ) -> dict[str, "MetricDiff"]:
        """Compare metrics between the paired rows of base and head, and return each one's result by its name.

        `design` holds the settings of the statistical tests. If `is_comparable` is False, every verdict is
        `not_compared`. If the rows are groups made by --by, `members` pairs the rows from before the
        grouping, and `left_out` counts each metric's values that were in no group because they could not be
        compared. Otherwise these are None and empty.
        """
        members, plain = members if is_comparable else None, design.without_layouts()
        diffs = {}
        for like in like_metrics(pairing, [metric for metric in metrics if metric.noisy], design):
            used = design if follows_code(pairing.head.name, like[0]) else plain
            compared = noisy_cells(pairing, like, used, is_comparable=is_comparable)
            for metric, (cells, judgement) in zip(like, compared, strict=True):
                diffs[metric.name] = cls(
                    pairing, metric, used, cells, left_out.get(metric.name, 0), judgement, members
                )
        is_kept = not is_comparable or pairing.pairs.height < _MOST_KEPT
        for metric in metrics:
            if not metric.noisy:
                kept = exact_cells(pairing, metric, is_comparable=is_comparable) if is_kept else None
                diffs[metric.name] = cls(
                    pairing, metric, plain, kept, left_out.get(metric.name, 0), None, members
                )
        return diffs

    @property
    def table(self) -> str:
        """The name of the table."""
        return self.pairing.head.name

    @property
    def traits(self) -> TableTraits:
        """The traits of the compared table, which say how its rows are matched, totalled and shown."""
        return traits_of(self.table)

    @property
    def cells(self) -> pl.DataFrame:
        """A frame with a row for each compared value of the metric, and its verdict.

        Its columns include the row numbers in both tables, `base`, `head`, `verdict`, and the results of any
        statistical test. The module `judged_cells` lists them all.
        """
        if self.kept_cells is not None:
            return self.kept_cells
        if self not in _LATEST:
            _LATEST.clear()
            _LATEST[self] = exact_cells(self.pairing, self.metric, is_comparable=True)
        return _LATEST[self]

    def with_cells(self, cells: pl.DataFrame) -> "MetricDiff":
        """Return a copy of this comparison whose frame of compared values is `cells`, such as a subset."""
        return replace(self, kept_cells=cells)

    @cached_property
    def summary(self) -> Summary:
        """The metric's overall result: the count of each verdict, the totals and the geometric means."""
        margin = self._geomean_margin(self.cells)
        return summary_of(self.table, self.metric, self.cells, left_out=self.left_out, geomean_margin=margin)

    @cached_property
    def partly_counted(self) -> pl.DataFrame:
        """The pairs of functions, before any grouping, whose undecoded bytes may hide a change."""
        pairing = self.members or self.pairing
        return partly_counted(pairing, self.metric, pairing.pairs)

    def summary_entry(self) -> dict[str, Any]:
        """Return the metric's overall result as machine output has it, with any renames and weights."""
        entry, weighted = self.summary.as_entry(), self.weighted
        if self.pairing.has_renames:
            matched = self.cells.filter(state="matched")
            entry |= matched.select(renamed=IS_RENAMED.sum(), guessed=IS_GUESS.sum()).row(0, named=True)
        return (
            entry
            | {
                "weighted_ratio": weighted.ratio,
                "weighted_share": weighted.share,
                "reshaped_share": weighted.reshaped,
            }
            if weighted
            else entry
        )

    @cached_property
    def ungrouped(self) -> "MetricDiff":
        """The comparison of the rows that --by put into this one's groups, or without groups this one."""
        if self.members is None or self.members is self.pairing:
            return self
        diffs = self.of_each(
            self.members, [self.metric], self.design, is_comparable=True, left_out={}, members=None
        )
        return diffs[self.metric.name]

    @property
    def sum_misleads(self) -> bool:
        """Whether the metric is a sum that a few rows decide, so that reports give a mean of ratios."""
        return self.metric.aggregate == "sum" and metric_traits_of(self.metric.name).sum_misleads

    @property
    def has_shares(self) -> bool:
        """Whether each row has its share of a profile, in the column `share` of the cells."""
        return SHARE in self.pairing.pairs.columns

    @cached_property
    def weighted(self) -> Weighted | None:
        """The mean of the ratios by their shares of a profile, if there is one and it replaces the sum."""
        if not (self.sum_misleads and self.has_shares):
            return None
        return Weighted.of(self.ungrouped.cells_to_weight())

    def cells_to_weight(self) -> pl.DataFrame:
        """Return the cells with their `ratio`, and with `reshaped` true where that compares unlike work."""
        cells, is_reshaped = with_ratio(self.cells, self.metric), pl.lit(False)
        if witness := metric_traits_of(self.metric.name).comparable_while:
            base, head = (
                table.info(witness).cast(pl.Float64, strict=False).gather(cells[row])
                for table, row in ((self.pairing.base, BASE_ROW), (self.pairing.head, HEAD_ROW))
            )
            is_reshaped = pl.lit((base != head).fill_null(False))
        return cells.with_columns(is_reshaped.alias(RESHAPED))

    @property
    def drift(self) -> "Drift | None":
        """The estimate of noise between processes that was used for values with only one process a side.

        It is None if no value was tested in that way.
        """
        is_used = self.judgement and Method.ONE_PROCESS in self.methods
        return self.judgement.drift_in(self.cells[CELL]) if self.judgement and is_used else None

    @cached_property
    def methods(self) -> frozenset[str]:
        """The methods by which any of the values were tested."""
        return frozenset(self.cells["method"].unique().drop_nulls() if self.judgement else ())

    @property
    def is_net(self) -> bool:
        """Whether the metric's total is a sum that includes added and removed rows, as for code size."""
        return is_net(self.table, self.metric)

    @property
    def counts_lone_rows(self) -> bool:
        """Return whether the metric's total includes the rows that only the base or only the head has.

        It does for a sum, minimum or maximum over rows that are parts of a whole, such as a program's
        functions.
        """
        return counts_lone_rows(self.table, self.metric)

    @property
    def whole_totals(self) -> tuple[float, float] | None:
        """The metric's totals as (base, head), which pass/fail limits are checked against.

        If the rows are parts of a whole, as for code size, the totals include added and removed rows.
        Otherwise they cover only the rows that both sides have.

        The result is None if the metric declares no aggregation, or if there are no rows to total. A sum over
        parts of a whole is never None, and is 0 without rows.
        """
        summary = self.summary
        if self.is_net:
            parts = NetParts.of(summary)
            return parts.base, parts.head
        if self.counts_lone_rows:
            cells = self.cells.select("base", "head").filter(self.cells["state"].is_in(("matched", *LONE)))
            if not cells.height:
                return None
            return total_of(cells["base"], self.metric), total_of(cells["head"], self.metric)
        if not summary.compared or summary.base_total is None or summary.head_total is None:
            return None
        return summary.base_total, summary.head_total

    @property
    def moved(self) -> bool:
        """Whether the metric changed between base and head, in any row or through added or removed rows.

        An inconclusive difference in a noisy metric does not count.
        """
        summary = self.summary
        # A removed or added row whose value is 0 does not move a metric.
        return bool(
            summary.count(*CHANGES)
            or (summary.only_base and summary.only_base_total != 0)
            or (summary.only_head and summary.only_head_total != 0)
            or summary.nameless_base_total != summary.nameless_head_total
        )

    @property
    def disagreement(self) -> str | None:
        """A note for the user if the metric's sum rose while its geometric mean fell, or the reverse.

        Both are taken over the rows that base and head share. The result is None if they agree, if either
        barely moved, or if the metric is not one that is summed.
        """
        summary = self.summary
        base, head = summary.base_total or 0, summary.head_total or 0
        if self.sum_misleads:
            return None
        if self.metric.aggregate != "sum" or not summary.geomean or base <= 0 or not summary.count(*CHANGES):
            return None
        total, typical = head / base - 1, summary.geomean - 1
        smallest = self.design.min_effect if self.metric.noisy else _SMALLEST_EXACT_DISAGREEMENT
        if total * typical >= 0 or min(abs(total), abs(typical)) < smallest:
            return None
        figures = f"the total ({total:+.2%}) and the geomean ({typical:+.2%})"
        return f"{figures} disagree: large rows moved against small ones"

    def geomeans(self, matched: pl.DataFrame) -> Geomeans:
        """Return the geometric means of head / base over `matched`, with any confidence interval.

        `matched` is a subset of the rows of `self.cells` in which both sides have a value.
        """
        return geomeans_of(matched, self.metric, self._geomean_margin(matched))

    def rows(self, top: int | None = None, verdicts: tuple[str, ...] | None = None) -> pl.DataFrame:
        """Return a frame of the compared values and their `ratio`, by verdict and then largest change first.

        `top` limits the number of rows, and None gives all. `verdicts` keeps only the rows with one of these
        verdicts. By default all are kept, except for code without a name and unchanged values of a metric
        that is not noisy; `lists_renames` keeps those of renamed rows. With a profile, a row's share of it
        counts before the size of its change.
        """
        hidden = ("nameless",) if self.metric.noisy else ("nameless", "unchanged")
        is_shown = pl.col("verdict").is_in(verdicts) if verdicts else ~pl.col("verdict").is_in(hidden)
        if not verdicts and self.lists_renames and self.pairing.has_renames:
            is_shown |= IS_RENAMED
        shown = with_ratio(self.cells.filter(is_shown), self.metric)
        order = _row_order(self.metric.noisy, self.traits.lists_untested_by_amount, self.has_shares)
        if top is not None and top < shown.height:
            shown = shown.bottom_k(top, by=order)
        return shown.sort(order, nulls_last=True)

    def output_rows(self, top: int | None = None) -> OutputRows:
        """Return the compared values with their keys, ready to be written in a format such as JSON.

        Changed values come first, ordered by the size of the change. Unchanged values are included only for a
        noisy metric. `top` limits the number of rows, and None gives all.
        """
        rows = self.rows(top)
        keys = self.pairing.labels(rows, self.pairing.keys)
        extra = rows.select(*LAYOUT_COLUMNS) if self.design.has_layouts else self.member_geomeans(rows)
        reserved = (*_LATER_FIELDS, *(LAYOUT_COLUMNS if self.design.has_layouts else ()))
        if self.has_shares:
            extra = rows.select(SHARE) if extra is None else extra.with_columns(rows[SHARE])
            reserved += (SHARE,)
        renaming = self.pairing.renaming(rows) if self.pairing.has_renames else None
        return OutputRows(self.table, self.metric, keys, rows, _ROW_FIELDS, reserved, extra, renaming)

    def member_geomeans(self, rows: pl.DataFrame) -> pl.DataFrame | None:
        """Return the geometric mean of head / base over the members of each group that --by made.

        `rows` is a subset of `self.cells`, in which each row is a group. The result has a row for each of
        them, with the columns `geomean`, over all its members, and `geomean_changed`, over those that
        changed. Unlike the ratio of a group's sums, these give small members equal weight. Return None if the
        rows were not grouped, or if the metric is noisy or has dimensions.
        """
        if self.members is None or self.metric.noisy or self.metric.dims:
            return None

        def groups(pairing: Pairing, pairs: pl.DataFrame) -> pl.DataFrame:
            labels = pairing.labels(pairs, self.pairing.keys)
            return labels.select(pl.struct(pl.all().cast(pl.String)).alias("group"))

        cells = paired_cells(self.members, self.metric, is_comparable=True).filter(state="matched")
        log = pl.when(plain_ratio(self.metric) > 0).then(plain_ratio(self.metric).log())
        figures = (
            cells.select(log=log, differs=differs())
            .hstack(groups(with_groups_as_keys(self.members, self.pairing.keys), cells))
            .group_by("group")
            .agg(
                geomean=pl.col("log").mean().exp(),
                geomean_changed=pl.col("log").filter("differs").mean().exp(),
            )
        )
        wanted = groups(self.pairing, rows)
        return wanted.join(figures, on="group", how="left", nulls_equal=True, maintain_order="left").drop(
            "group"
        )

    def _geomean_margin(self, cells: pl.DataFrame) -> float | None:
        if self.judgement is None:
            return None
        return self.judgement.geomean_margin(cells[CELL].filter(cells["state"] == "matched"))


@cache
def _row_order(is_noisy: bool, lists_untested_by_amount: bool, has_shares: bool) -> tuple[pl.Expr, ...]:
    """Return the keys by which `MetricDiff.rows` sorts."""
    base, head = (pl.col(side).cast(pl.Float64).fill_null(0) for side in ("base", "head"))
    size = pl.col("ratio").log().abs() if is_noisy else (head - base).abs()
    kind = pl.when(pl.col("verdict").is_in(CHANGES)).then(verdict("changed")).otherwise("verdict")
    # A change to or from zero has no ratio, and comes after those that have one.
    order = [kind, pl.col("ratio").is_null(), -size.fill_null(0)]
    if lists_untested_by_amount:
        order[1:] = [pl.col("untested"), *(pl.when(~pl.col("untested")).then(key) for key in order[1:])]
    if has_shares:
        order.insert(1, -pl.col(SHARE))
    return (*order, -(head - base).abs(), pl.int_range(pl.len()))
