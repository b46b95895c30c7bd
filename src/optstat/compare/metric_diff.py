"""One metric of one table, compared: a verdict for each cell, and the summary."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from optstat.compare.cells import paired_cells
from optstat.compare.pairing import OUT_BY_STATUS, Pairing, verdict
from optstat.model.columns import Metric
from optstat.model.numbers import aggregated

CHANGES = ("improved", "regressed", "changed")
COMPARED = (*CHANGES, "unchanged", "inconclusive")
EVIDENCE = ("ratio_low", "ratio_high", "p_value")


@dataclass(frozen=True, eq=False)
class MetricDiff:
    """`cells` is what `paired_cells` gives, with a `verdict` for each."""

    pairing: Pairing
    metric: Metric
    cells: pl.DataFrame
    left_out: int = 0  # cells that could not be compared, and so are in no group of a --by

    @classmethod
    def of(cls, pairing: Pairing, metric: Metric, *, is_comparable: bool, left_out: int) -> "MetricDiff":
        cells = paired_cells(pairing, metric, is_comparable=is_comparable)
        outcome = verdict("inconclusive") if metric.noisy else _exact_verdict(metric)
        is_matched = pl.col("state") == "matched"
        return cls(
            pairing,
            metric,
            cells.with_columns(verdict=pl.when(is_matched).then(outcome).otherwise("state")),
            left_out,
        )

    @property
    def table(self) -> str:
        return self.pairing.head.name

    @cached_property
    def summary(self) -> dict[str, Any]:
        """One entry of the output contract's `summary`."""
        counts: dict[str, int] = dict(self.cells["verdict"].value_counts().iter_rows())
        is_matched = self.cells["state"] == "matched"
        matched, others = self.cells.filter(is_matched), self.cells.filter(~is_matched)
        base_total, head_total = self._total(matched["base"]), self._total(matched["head"])
        removed, added = (self._total(others.filter(state=f"only_{side}")[side]) for side in ("base", "head"))
        nameless = [self._total(others.filter(state="nameless")[side]) for side in ("base", "head")]
        is_summed = self.metric.aggregate == "sum"
        same_value_other_code = (matched["base"] == matched["head"]) & ~matched["same_code"]
        return {
            "table": self.table,
            "metric": self.metric.name,
            "unit": self.metric.unit or None,
            "better": self.metric.better,
            "compared": matched.height,
            **{name: counts.get(name, 0) for name in COMPARED},
            "base_total": base_total,
            "head_total": head_total,
            "only_base": counts.get("only_base", 0),
            "only_base_total": removed,
            "only_head": counts.get("only_head", 0),
            "only_head_total": added,
            "not_compared": self.left_out + sum(counts.get(name, 0) for name in OUT_BY_STATUS),
            "same_value_other_code": same_value_other_code.sum() if matched["same_code"].count() else None,
            **_geomeans(matched, self.metric),
            "nameless_base_total": nameless[0],
            "nameless_head_total": nameless[1],
            "net_change": head_total + added + nameless[1] - base_total - removed - nameless[0]
            if is_summed
            else None,
        }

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
        absent = (pl.lit(None, pl.Float64).alias(name) for name in EVIDENCE if name not in shown.columns)
        shown = shown.with_columns(
            *absent, ratio=pl.when(pl.col("state") == "matched").then(_ratio(self.metric))
        )
        base, head = (pl.col(side).cast(pl.Float64).fill_null(0) for side in ("base", "head"))
        size = pl.col("ratio").log().abs() if self.metric.noisy else (head - base).abs()
        kind = pl.when(pl.col("verdict").is_in(CHANGES)).then(verdict("changed")).otherwise("verdict")
        order = [kind, pl.when(size.is_finite()).then(-size), -(head - base).abs(), pl.int_range(pl.len())]
        if top is not None and top < shown.height:
            shown = shown.bottom_k(top, by=order)
        return shown.sort(order, nulls_last=True)

    def _total(self, values: pl.Series) -> Any:
        if self.metric.aggregate is None:
            return None
        if values.null_count() == values.len():
            return 0
        return (
            values.to_frame("v").select(aggregated(pl.col("v"), self.metric.aggregate, values.dtype)).item()
        )


def _exact_verdict(metric: Metric) -> pl.Expr:
    base, head = pl.col("base"), pl.col("head")
    if metric.better is None:
        return pl.when(head == base).then(verdict("unchanged")).otherwise(verdict("changed"))
    is_better = head < base if metric.better == "lower" else head > base
    return (
        pl.when(head == base)
        .then(verdict("unchanged"))
        .when(is_better)
        .then(verdict("improved"))
        .otherwise(verdict("regressed"))
    )


def _ratio(metric: Metric) -> pl.Expr:
    """head / base, where that has a meaning."""
    base, head = (
        pl.col(side).cast(pl.Float64).clip(lower_bound=metric.floor)
        if metric.floor
        else pl.col(side).cast(pl.Float64)
        for side in ("base", "head")
    )
    return pl.when((base > 0) & (head >= 0) & (head / base).is_finite()).then(head / base)


def _geomeans(matched: pl.DataFrame, metric: Metric) -> dict[str, Any]:
    ratios = matched.select(
        ratio=_ratio(metric), differs=(~pl.col("same_code")).fill_null(pl.col("base") != pl.col("head"))
    )
    usable = ratios.filter(pl.col("ratio") > 0)
    # Most ratios of a large diff are 1, and add nothing to a sum of logarithms.
    logs = usable.filter(pl.col("ratio") != 1).with_columns(pl.col("ratio").log())

    def geomean(values: pl.Series, count: int) -> float | None:
        return math.exp(float(values.sum()) / count) if count else None

    return {
        "geomean": geomean(logs["ratio"], usable.height),
        "geomean_low": None,
        "geomean_high": None,
        "geomean_excluded": ratios.height - usable.height,
        "geomean_changed": geomean(logs.filter("differs")["ratio"], int(usable["differs"].sum())),
    }
