"""Hold Comparisons against limits."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.rules import Rule, names_metric, rules_in, rules_of
from optstat.compare.judged_cells import with_ratio
from optstat.compare.match.cells import dimension_column
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import Method
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.query.selection import Selection
from optstat.model.text.wording import counted
from optstat.model.units import ROUNDING, SIZE_BYTES, TIME_NS


@dataclass(frozen=True)
class Finding:
    """A row or a total that is over a limit, or a row that newly failed.

    `kind` is `max-total`, `max-each` or `new_failure`. A total has no `key`.
    """

    kind: str
    rule: str | None
    base_system: str
    head_system: str
    table: str
    key: dict[str, Any] | None
    dims: dict[str, int] = field(default_factory=dict)
    metric: str | None = None
    base: float | None = None
    head: float | None = None
    ratio: float | None = None
    status: str | None = None


@dataclass(frozen=True)
class Gate:
    """The result of `gate`.

    `failures` are the findings that fail it. `inconclusive` has the gated rows and totals that could be over
    their limit, as far as is known.
    """

    failures: list[Finding]
    inconclusive: list[Finding]
    warnings: list[str]

    @property
    def passed(self) -> bool:
        """Whether nothing failed the gate."""
        return not self.failures


def gate(
    comparisons: Comparison | Sequence[Comparison],
    *,
    max_total: Mapping[str, str | float] | None = None,
    max_each: Mapping[str, str | float] | None = None,
    config: str | os.PathLike[str] | None = None,
) -> Gate:
    """Hold one or more Comparisons against limits, and return what exceeded them.

    The limits are given by metric, as in `{"code_bytes": "2%"}`. `config` names a file of further rules.
    """
    rules = rules_of({"max-total": max_total, "max-each": max_each}) + (
        rules_in(Path(config)) if config else []
    )
    if not rules:
        raise OptstatError("a gate needs a limit: max_total, max_each or config")
    return held_against([comparisons] if isinstance(comparisons, Comparison) else comparisons, rules)


def held_against(comparisons: Sequence[Comparison], rules: Sequence[Rule]) -> Gate:
    """Apply every rule to every comparison, and return the findings. A new failure always fails the gate."""
    result = Gate([], [], [])
    for comparison in comparisons:
        systems = comparison.base, comparison.head
        broken = [
            Finding("new_failure", None, *systems, failure.table, failure.key, status=failure.status)
            for failure in comparison.internal.failures
            if failure.verdict == "new_failure"
        ]
        result.failures.extend(broken)
        for rule in rules:
            diffs = [
                part
                for metric_diff in _named(rule, comparison)
                if _can_be_held(rule, part := _matching(rule, metric_diff))
            ]
            if not diffs and not broken:
                raise OptstatError(f"{rule.origin}: matches no row that both sides measured")
            for metric_diff in diffs:
                check = _check_total if rule.scope == "max-total" else _check_each
                for is_proved, facts in check(rule, metric_diff, _bound(rule, metric_diff.metric)):
                    finding = Finding(
                        rule.scope,
                        rule.origin,
                        *systems,
                        metric_diff.table,
                        metric=metric_diff.metric.name,
                        **facts,
                    )
                    (result.failures if is_proved else result.inconclusive).append(finding)
                if lost := _lost_rows(rule, metric_diff):
                    result.warnings.append(
                        f"{rule.origin}: {counted(lost, 'row')} of {metric_diff.metric.name} "
                        "on one side only: not gated"
                    )
                if (
                    metric_diff.metric.noisy
                    and rule.unit == "%"
                    and rule.limit / 100 < metric_diff.design.min_effect
                ):
                    result.warnings.append(f"{rule.origin}: a row that moves under --min-effect is unchanged")
    if result.inconclusive:
        result.warnings.append(f"inconclusive for the gate: {counted(len(result.inconclusive), 'value')}")
    return result


def _holds_net_total(rule: Rule, metric_diff: MetricDiff) -> bool:
    """Return whether the rule bounds a total in which removed and added rows count."""
    return rule.scope == "max-total" and metric_diff.is_net


def _can_be_held(rule: Rule, metric_diff: MetricDiff) -> bool:
    """Return whether a metric has anything for the rule to bound."""
    return bool(
        metric_diff.summary.compared
        or (_holds_net_total(rule, metric_diff) and metric_diff.summary.count(*ONE_SIDED))
    )


def _lost_rows(rule: Rule, metric_diff: MetricDiff) -> int:
    """Return how many rows escape a rule because only one side has a value for them.

    A function may well be gone, but a benchmark that is gone could hide anything.
    """
    lost = (
        metric_diff.left_out
        + metric_diff.cells.filter(pl.col("base").is_not_null(), verdict="not_compared").height
    )
    if metric_diff.traits.rows_may_vanish or _holds_net_total(rule, metric_diff):
        return lost
    return lost + metric_diff.summary.only_base + (metric_diff.summary.only_head if metric_diff.is_net else 0)


def _named(rule: Rule, comparison: Comparison) -> list[MetricDiff]:
    """Return the compared metrics that a rule names. Raise if there is none that the rule could bound."""
    named = [
        each for each in comparison.internal.diffs if names_metric(rule.metric, each.table, each.metric.name)
    ]
    named = [
        each for each in named if rule.metric in (each.metric.name, f"{each.table}.{each.metric.name}")
    ] or named
    if not named:
        known = (metric_diff.metric.name for metric_diff in comparison.internal.diffs)
        raise OptstatError(f"{rule.origin}: {unknown_name('metric', rule.metric, known)}")
    if not (directed := [metric_diff for metric_diff in named if metric_diff.metric.better]):
        name = named[0].metric.name
        raise OptstatError(f"{rule.origin}: {name} has no direction; say which, as in --declare {name}=lower")
    summed = [
        metric_diff for metric_diff in directed if metric_diff.metric.aggregate or rule.scope == "max-each"
    ]
    if not summed:
        name = directed[0].metric.name
        raise OptstatError(f"{rule.origin}: {name} has no total; use max-each, or --declare {name}=sum")
    return summed


def _matching(rule: Rule, metric_diff: MetricDiff) -> MetricDiff:
    """Return a metric's comparison narrowed to the rows that the rule's `match` and `exclude` select."""

    def hits(pattern: str) -> pl.Series:
        try:
            selection, pairing = Selection.of(None, None, pattern, None), metric_diff.pairing
        except OptstatError as error:
            raise OptstatError(f"{rule.origin}: {str(error).removeprefix('--match ')}") from None
        sides = ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
        old, new = (
            selection.matching(table).gather(metric_diff.cells[row]).fill_null(False) for table, row in sides
        )
        return old | new

    keep = [
        *map(hits, filter(None, [rule.match])),
        *(~hits(pattern) for pattern in filter(None, [rule.exclude])),
    ]
    return metric_diff.with_cells(metric_diff.cells.filter(*keep)) if keep else metric_diff


def _bound(rule: Rule, metric: Metric) -> pl.Expr:
    """Return an expression for how far the value in the column `base` may worsen, in the metric's unit."""
    if rule.unit == "%":
        return pl.col("base").cast(pl.Float64).clip(lower_bound=metric.floor).abs() * rule.limit / 100
    for scales in (TIME_NS, SIZE_BYTES):
        if rule.unit in scales and metric.unit in scales:
            return pl.lit(rule.limit * scales[rule.unit] / scales[metric.unit])
    if rule.unit:
        raise OptstatError(
            f"{rule.origin}: {metric.name} is in {metric.unit or 'no known unit'}, and not in {rule.unit}"
        )
    return pl.lit(rule.limit)


def _worsening(metric_diff: MetricDiff, change: pl.Expr) -> pl.Expr:
    """Return an expression for a change, with its sign turned so that positive means worse."""
    return change.cast(pl.Float64) * (1 if metric_diff.metric.better == "lower" else -1)


def _check_each(rule: Rule, metric_diff: MetricDiff, bound: pl.Expr) -> Iterator[tuple[bool, dict[str, Any]]]:
    """Yield each row that is or could be over the bound: whether that is proved, and its fields for a
    Finding.
    """
    rows, bound = metric_diff.rows(verdicts=("regressed", "inconclusive")), bound * (1 + ROUNDING)
    base = pl.col("base").cast(pl.Float64).clip(lower_bound=metric_diff.metric.floor)
    wide = pl.Int128 if rows["base"].dtype.is_integer() else pl.Float64
    change = pl.col("head").cast(wide) - pl.col("base").cast(wide)
    if metric_diff.metric.noisy or (metric_diff.metric.floor and rule.unit == "%"):
        ratio = pl.col("undrifted_ratio" if metric_diff.metric.noisy else "ratio")
        change = (base * (ratio - 1)).fill_null(change)  # the ratio may be a paired estimate
    worst = base * (pl.col("ratio_high" if metric_diff.metric.better == "lower" else "ratio_low") - 1)
    is_regressed = pl.col("verdict") == "regressed"
    rows = rows.filter(
        _worsening(metric_diff, pl.when(is_regressed).then(change).otherwise(worst)).fill_null(math.inf)
        > bound
    )
    keys = metric_diff.pairing.labels(rows, metric_diff.pairing.keys).to_dicts()
    for key, row in zip(keys, rows.iter_rows(named=True), strict=True):
        dims = {name: row[dimension_column(name)] for name in metric_diff.metric.dims}
        yield (
            row["verdict"] == "regressed",
            {"key": key, "dims": dims, **{each: row[each] for each in ("base", "head", "ratio")}},
        )


def _check_total(
    rule: Rule, metric_diff: MetricDiff, bound: pl.Expr
) -> Iterator[tuple[bool, dict[str, Any]]]:
    """Yield the total if it is over the bound: whether that is proved, and its fields for a Finding."""
    if metric_diff.whole_totals is None:
        return
    base, head = metric_diff.whole_totals

    def is_over(total: float) -> bool:
        figures = pl.DataFrame({"base": float(base), "change": float(total - base)})
        return bool(figures.select(_worsening(metric_diff, pl.col("change")) > bound * (1 + ROUNDING)).item())

    if is_over(head):
        is_proved = (
            not metric_diff.metric.noisy
            or _is_significant(metric_diff, head - base)
            or is_over(_proved_total(metric_diff))
        )
        yield is_proved, {"key": None, "base": base, "head": head, "ratio": head / base if base > 0 else None}


def _proved_total(metric_diff: MetricDiff) -> float:
    """Return the head's total as it would be if every row without a significant change had kept its base
    value.
    """
    undrifted = pl.when(pl.col("method") == Method.AGAINST_CONTROLS).then(
        pl.col("base") * pl.col("undrifted_ratio")
    )
    head = pl.when(pl.col("verdict").is_in(CHANGES)).then(undrifted.otherwise("head")).otherwise("base")
    return float(metric_diff.with_cells(metric_diff.cells.with_columns(head=head)).summary.head_total or 0)


def _is_significant(metric_diff: MetricDiff, change: float) -> bool:
    """Return whether a change of the total is beyond noise, as it can be even if each row is inconclusive."""
    summary, cells = (
        metric_diff.summary,
        with_ratio(metric_diff.cells.filter(state="matched"), metric_diff.metric),
    )
    if (
        summary.geomean is None
        or summary.geomean_high is None
        or cells["ratio_low"].has_nulls()
        or metric_diff.metric.aggregate in ("min", "max")
    ):
        return False
    together = abs(summary.base_total or 0) * (summary.geomean_high / summary.geomean - 1)
    side = "ratio_low" if change > 0 else "ratio_high"
    apart = math.sqrt(float(((cells["base"] * (cells["ratio"] - cells[side])) ** 2).sum()))
    share = {"sum": 1, "mean": 1 / cells.height}.get(metric_diff.metric.aggregate or "", 0)
    return bool(abs(change) > max(together, apart * share))
