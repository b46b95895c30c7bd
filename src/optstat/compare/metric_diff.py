"""One metric of one table, compared: a verdict for each cell, and the summary."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import polars as pl

from optstat.compare.match.cells import CELL, Summaries, by_cell, paired_cells, samples_by_cell, summaries_of
from optstat.compare.match.pairing import OUT_BY_STATUS, Pairing, verdict
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.model.catalog import FEWEST_CONTROLS
from optstat.model.columns import Metric
from optstat.model.numbers import aggregated
from optstat.model.query.summaries import statistic
from optstat.model.table import LARGE, PLAIN

if TYPE_CHECKING:
    from optstat.compare.stats.significance import Judgement

CHANGES = ("improved", "regressed", "changed")
COMPARED = (*CHANGES, "unchanged", "inconclusive")
EVIDENCE = ("ratio_low", "ratio_high", "p_value")
REACH = ("detectable", "samples_needed")
_WIDEST_MARGIN, _MOST_KEPT = 100, 4 * LARGE
_LATEST: "WeakKeyDictionary[MetricDiff, pl.DataFrame]" = WeakKeyDictionary()
_TEST_COLUMNS = pl.Schema(
    {
        **dict.fromkeys((*EVIDENCE, "detectable", "own_ratio"), pl.Float64),
        "samples_needed": pl.Int64,
        "method": pl.String,
        "direction": pl.Int8,
    }
)


@dataclass(frozen=True)
class Design:
    """How noisy metrics are judged. `is_paired` says that equal sample numbers were measured together."""

    is_paired: bool
    min_effect: float
    one_capture: frozenset[str]  # the metrics whose samples are no independent runs


@dataclass(frozen=True, eq=False)
class MetricDiff:
    """Without `kept_cells`, the cells are made again when they are needed."""

    pairing: Pairing
    metric: Metric
    design: Design
    kept_cells: pl.DataFrame | None
    left_out: int = 0  # cells that could not be compared, and so are in no group of a --by
    judgement: "Judgement | None" = None
    members: Pairing | None = None  # where the cells are the groups of a --by, the rows in them

    @classmethod
    def of(
        cls,
        pairing: Pairing,
        metric: Metric,
        design: Design,
        *,
        is_comparable: bool,
        left_out: int,
        members: Pairing | None,
    ) -> "MetricDiff":
        members = members if is_comparable else None
        if metric.noisy:
            summaries = summaries_of(metric)
            cells = paired_cells(pairing, metric, is_comparable=is_comparable, summaries=summaries)
            cells, judgement = _tested(pairing, metric, design, cells, summaries)
            direction = pl.col("direction")
            outcome = verdict_by_direction(metric, is_same=direction == 0, is_higher=direction > 0)
            outcome = pl.when(direction.is_null()).then(verdict("inconclusive")).otherwise(outcome)
            return cls(pairing, metric, design, _with_verdicts(cells, outcome), left_out, judgement, members)
        is_kept = not is_comparable or pairing.pairs.height < _MOST_KEPT
        kept = _exact_cells(pairing, metric, is_comparable) if is_kept else None
        return cls(pairing, metric, design, kept, left_out, None, members)

    @property
    def cells(self) -> pl.DataFrame:
        """What `paired_cells` gives, with a `verdict` for each, and what a test found."""
        return _latest_cells(self) if self.kept_cells is None else self.kept_cells

    def with_cells(self, cells: pl.DataFrame) -> "MetricDiff":
        return replace(self, kept_cells=cells)

    @property
    def table(self) -> str:
        return self.pairing.head.name

    @cached_property
    def summary(self) -> dict[str, Any]:
        """One entry of the output contract's `summary`."""
        telling = self.cells["verdict"].filter(
            self.cells["verdict"] != "unchanged"
        )  # few, and quick to count
        counts: dict[str, int] = dict(
            telling.value_counts().iter_rows(), unchanged=self.cells.height - telling.len()
        )
        is_matched = self.cells["state"] == "matched"
        cells = self.cells.drop(BASE_ROW, HEAD_ROW, "verdict")
        matched, others = cells.drop("state").filter(is_matched), cells.filter(~is_matched)
        base_total, head_total = self._total(matched["base"]), self._total(matched["head"])
        removed, added = (self._total(others.filter(state=f"only_{side}")[side]) for side in ("base", "head"))
        nameless = [self._total(others.filter(state="nameless")[side]) for side in ("base", "head")]
        same_value_other_code = (matched["base"] == matched["head"]) & ~matched["same_code"]
        return {
            "table": self.table,
            "metric": self.metric.name,
            "unit": self.metric.unit or None,
            "better": self.metric.better,
            "estimated": self.metric.estimated,
            "compared": matched.height,
            **{name: counts.get(name, 0) for name in COMPARED},
            "untested": matched["method"].null_count() if self.metric.noisy else 0,
            "base_total": base_total,
            "head_total": head_total,
            "only_base": counts.get("only_base", 0),
            "only_base_total": removed,
            "only_head": counts.get("only_head", 0),
            "only_head_total": added,
            "not_compared": self.left_out + sum(counts.get(name, 0) for name in OUT_BY_STATUS),
            "same_value_other_code": same_value_other_code.sum() if matched["same_code"].count() else None,
            **self.geomeans(matched),
            "nameless_base_total": nameless[0],
            "nameless_head_total": nameless[1],
            "net_change": head_total + added + nameless[1] - base_total - removed - nameless[0]
            if self.is_net
            else None,
        }

    @property
    def is_net(self) -> bool:
        """Whether removed and added rows count: a program that lost a function is smaller."""
        return self.metric.aggregate == "sum" and not self.metric.noisy and self.table != "benchmark"

    @property
    def disagreement(self) -> str | None:
        """A note if the total and the geomean of the same rows point in opposite directions."""
        base, head, geomean = (self.summary[name] for name in ("base_total", "head_total", "geomean"))
        if (
            self.metric.aggregate != "sum"
            or not geomean
            or base <= 0
            or not any(self.summary[c] for c in CHANGES)
        ):
            return None
        total, typical = head / base - 1, geomean - 1
        if total * typical >= 0 or min(abs(total), abs(typical)) < (
            self.design.min_effect if self.metric.noisy else 1e-3
        ):
            return None
        figures = f"the total ({total:+.2%}) and the geomean ({typical:+.2%})"
        return f"{figures} disagree: large rows moved against small ones"

    @property
    def whole_totals(self) -> tuple[Any, Any]:
        """All of each side where the change is the net one. Else what is matched."""
        summary = self.summary
        if self.is_net:
            base, head = (
                sum(summary[f"{part}{side}_total"] for part in ("", "only_", "nameless_"))
                for side in ("base", "head")
            )
            return base, head
        return (summary["base_total"], summary["head_total"]) if summary["compared"] else (None, None)

    def geomeans(self, matched: pl.DataFrame) -> dict[str, Any]:
        """The summary's geomean fields, for some of the matched cells."""
        margin = self.judgement.geomean_margin(matched[CELL]) if self.judgement else None
        return _geomeans(matched, self.metric, margin)

    @property
    def moved(self) -> bool:
        """Whether anything is known to differ."""
        summary = self.summary
        nameless_moved = summary["nameless_base_total"] != summary["nameless_head_total"]
        # A removed row whose value was 0 does not move a metric.
        one_sided = any(
            summary[side] and summary[f"{side}_total"] != 0 for side in ("only_base", "only_head")
        )
        return nameless_moved or one_sided or any(summary[name] for name in CHANGES)

    def rows(self, top: int | None = None, verdicts: tuple[str, ...] | None = None) -> pl.DataFrame:
        """The cells that are rows of the output, largest change first, with `ratio` and EVIDENCE."""
        hidden = ("nameless",) if self.metric.noisy else ("nameless", "unchanged")
        shown = self.cells.filter(
            pl.col("verdict").is_in(verdicts) if verdicts else ~pl.col("verdict").is_in(hidden)
        )
        shown = with_ratio(shown, self.metric).with_columns(
            pl.lit(None, _TEST_COLUMNS[name]).alias(name)
            for name in (*EVIDENCE, *REACH)
            if name not in shown.columns
        )
        base, head = (pl.col(side).cast(pl.Float64).fill_null(0) for side in ("base", "head"))
        size = pl.col("ratio").log().abs() if self.metric.noisy else (head - base).abs()
        kind = pl.when(pl.col("verdict").is_in(CHANGES)).then(verdict("changed")).otherwise("verdict")
        # A change to or from zero is absolute, and comes after those that have a ratio.
        order = [
            kind,
            pl.col("ratio").is_null(),
            -size.fill_null(0),
            -(head - base).abs(),
            pl.int_range(pl.len()),
        ]
        if top is not None and top < shown.height:
            shown = shown.bottom_k(top, by=order)
        return shown.sort(order, nulls_last=True)

    def member_geomeans(self, rows: pl.DataFrame) -> pl.DataFrame | None:
        """For some groups, the geomeans of the rows in each: a ratio of sums hides the small ones."""
        if self.members is None or self.metric.noisy or self.metric.dims:
            return None
        by = self.pairing.keys
        cells = paired_cells(self.members, self.metric, is_comparable=True).filter(state="matched")
        differs = (~pl.col("same_code")).fill_null(pl.col("base") != pl.col("head"))
        log = pl.when(_ratio(self.metric) > 0).then(_ratio(self.metric).log())
        labels = [self.members.labels(cells, by), self.pairing.labels(rows, by)]
        own, wanted = (frame.select(pl.struct(pl.all().cast(pl.String)).alias("group")) for frame in labels)
        figures = (
            cells.select(log=log, differs=differs)
            .hstack(own)
            .group_by("group")
            .agg(
                geomean=pl.col("log").mean().exp(),
                geomean_changed=pl.col("log").filter("differs").mean().exp(),
            )
        )
        return wanted.join(figures, on="group", how="left", nulls_equal=True, maintain_order="left").drop(
            "group"
        )

    def _total(self, values: pl.Series) -> Any:
        if self.metric.aggregate is None:
            return None
        if values.null_count() == values.len():
            return 0
        return (
            values.to_frame("v").select(aggregated(pl.col("v"), self.metric.aggregate, values.dtype)).item()
        )


def _exact_cells(pairing: Pairing, metric: Metric, is_comparable: bool) -> pl.DataFrame:
    base, head = pl.col("base"), pl.col("head")
    outcome = verdict_by_direction(metric, is_same=head == base, is_higher=head > base)
    return _with_verdicts(paired_cells(pairing, metric, is_comparable=is_comparable), outcome)


def _latest_cells(found: MetricDiff) -> pl.DataFrame:
    """A report asks several times in a row about one metric."""
    if (cells := _LATEST.get(found)) is None:
        _LATEST.clear()
        cells = _LATEST[found] = _exact_cells(found.pairing, found.metric, True)
    return cells


def _with_verdicts(cells: pl.DataFrame, outcome: pl.Expr) -> pl.DataFrame:
    return cells.with_columns(verdict=pl.when(pl.col("state") == "matched").then(outcome).otherwise("state"))


def marks_of(metric: Metric) -> list[pl.Expr]:
    """What each row of machine output adds."""
    return [pl.lit(True).alias("estimated")] * metric.estimated


def follows_code(table: str, metric: Metric) -> bool:
    """Whether equal code should give an equal value. It says nothing of what building it took."""
    return table not in ("module", "pass") and not re.search("compile|link|build|peak_rss", metric.name)


def _tested(
    pairing: Pairing, metric: Metric, design: Design, cells: pl.DataFrame, summaries: Summaries
) -> tuple[pl.DataFrame, "Judgement | None"]:
    """The cells with `ratio` and _TEST_COLUMNS."""
    cells = with_ratio(cells, metric).with_row_index(CELL)
    matched = cells.filter(state="matched")
    tables = ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    follows = follows_code(pairing.head.name, metric)
    has_controls = (
        follows and matched["same_code"].sum() >= FEWEST_CONTROLS and not matched["same_code"].all()
    )
    are_repeated = all(table.shapes_of(metric.name) != [PLAIN] for table, _ in tables)
    is_testable = matched.height and (has_controls or are_repeated)
    figures = []
    for table, row in tables if is_testable else ():
        own = by_cell(summaries(table), metric, matched, row)
        if not (has_controls or (own[statistic("count")] > 1).any()):
            break
        figures.append(own)
    if len(figures) < len(tables):
        return cells.with_columns(
            pl.lit(None, kind).alias(name) for name, kind in _TEST_COLUMNS.items()
        ), None
    # SciPy is slow to import, and a single round needs none.
    from optstat.compare.stats.evidence import Measurements
    from optstat.compare.stats.significance import judge

    base, head = (
        Measurements(samples_by_cell(table, metric, matched, row), own)
        for (table, row), own in zip(tables, figures, strict=True)
    )
    judgement = judge(
        matched,
        base,
        head,
        is_paired=design.is_paired,
        is_one_capture=metric.name in design.one_capture,
        follows_code=has_controls,
        min_effect=design.min_effect,
        floor=metric.floor,
    )
    found = judgement.cells.select(CELL, "ratio", *_TEST_COLUMNS)
    return cells.drop("ratio").join(found, on=CELL, how="left", maintain_order="left"), judgement


def verdict_by_direction(metric: Metric, *, is_same: pl.Expr, is_higher: pl.Expr) -> pl.Expr:
    up, down = {"lower": ("regressed", "improved"), "higher": ("improved", "regressed")}.get(
        metric.better or "", ("changed", "changed")
    )
    return (
        pl.when(is_same).then(verdict("unchanged")).when(is_higher).then(verdict(up)).otherwise(verdict(down))
    )


def with_ratio(cells: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """An exact metric gets its ratios only where they are needed: it may have millions of cells."""
    if "ratio" in cells.columns:
        return cells
    return cells.with_columns(ratio=pl.when(pl.col("state") == "matched").then(_ratio(metric)))


def _ratio(metric: Metric) -> pl.Expr:
    """head / base, where that has a meaning."""
    base, head = (
        pl.col(side).cast(pl.Float64).clip(lower_bound=metric.floor)
        if metric.floor
        else pl.col(side).cast(pl.Float64)
        for side in ("base", "head")
    )
    return pl.when((base > 0) & (head > 0) & (head / base).is_finite()).then(head / base)


def _geomeans(matched: pl.DataFrame, metric: Metric, margin: float | None) -> dict[str, Any]:
    base, head = pl.col("base"), pl.col("head")
    matched = matched.with_columns(differs=(~pl.col("same_code")).fill_null(base != head))
    # Most ratios of a large diff are 1, and add nothing to a sum of logarithms.
    is_moved = pl.lit(True) if metric.noisy else base != head
    logs = matched.filter(is_moved).select(
        "differs", ratio=pl.col("ratio") if metric.noisy else _ratio(metric)
    )
    logs = logs.filter(pl.col("ratio") > 0).with_columns(pl.col("ratio").log())
    is_one = ~is_moved & ((base > 0) | bool(metric.floor))
    ones, differing_ones = matched.select(all=is_one.sum(), differing=(is_one & pl.col("differs")).sum()).row(
        0
    )
    usable, usable_differing = logs.height + ones, int(logs["differs"].sum()) + differing_ones

    def geomean(values: pl.Series, count: int) -> float | None:
        return math.exp(float(values.sum()) / count) if count else None

    overall = geomean(logs["ratio"], usable)
    # Two samples can give a margin too wide for a float.
    factor = math.exp(margin) if margin is not None and margin < _WIDEST_MARGIN else None
    return {
        "geomean": overall,
        "geomean_low": overall / factor if overall and factor else None,
        "geomean_high": overall * factor if overall and factor else None,
        "geomean_excluded": matched.height - usable,
        "geomean_changed": geomean(logs.filter("differs")["ratio"], usable_differing),
    }
