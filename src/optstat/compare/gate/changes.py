"""Check how far a metric worsened, in each row for max-each and in its total for max-total."""

import math
from collections.abc import Sequence
from typing import Literal

import polars as pl

from optstat.compare.gate.ledger import Ledger, Subject, because
from optstat.compare.gate.margins import FAR_BEYOND, capture_drift, with_change, with_margins
from optstat.compare.gate.outcome import Reason
from optstat.compare.gate.rules import Rule
from optstat.compare.gate.run_totals import margin_of_run_totals
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import Method
from optstat.compare.summary import RESHAPED, Weighted, total_of
from optstat.compare.verdicts import CHANGES, LONE
from optstat.compare.weights.shares import SHARE
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import Meta
from optstat.model.text.figures import amount, share
from optstat.model.units import ROUNDING

_IS_MATCHED = pl.col("state") == "matched"
_WELL_COVERED = 0.9  # A weighted total that covers less of the profile gets a warning.
_SIDES: tuple[Literal["base", "head"], ...] = ("base", "head")


def check_each(rule: Rule, metric_diff: MetricDiff, ledger: Ledger) -> pl.DataFrame:
    """Check how much each row worsened from base to head, and record in `ledger` those over the rule's limit.

    Only rows that both sides have are checked. If noise leaves it open whether a row is over the limit, the
    row is recorded as undecided. Return the rows of `metric_diff.cells` that failed.
    """
    metric = metric_diff.metric
    subject, allowed = Subject(rule, metric_diff.pairing, metric), _allowed(rule, metric)
    if not metric.noisy:
        rows = metric_diff.rows(verdicts=("regressed",))
        wide = pl.Int128 if rows["base"].dtype.is_integer() else pl.Float64
        change = pl.col("head").cast(wide) - pl.col("base").cast(wide)
        if metric.floor and rule.unit == "%":
            change = (_raised_base(metric) * (pl.col("ratio") - 1)).fill_null(change)
        failed = rows.filter(_worsening(metric, change) > allowed)
        ledger.add_rows(subject, failed, is_proved=True)
        return failed
    rows = with_change(metric_diff, metric_diff.rows(verdicts=(*CHANGES, "unchanged", "inconclusive")))
    estimate, (_, worst) = _worsening(metric, pl.col("change")), _best_and_worst(metric)
    is_real = (pl.col("verdict") == "regressed") | (
        pl.col("is_captured") & (estimate > FAR_BEYOND * (worst - estimate))
    )
    is_over = is_real & (estimate > allowed)
    ledger.add_rows(subject, rows.filter(is_over), is_proved=True)
    undecided = rows.filter(~is_over, worst.fill_null(math.inf) > allowed)
    undecided = _most_suspect_first(undecided, metric)
    ledger.add_rows(subject, undecided, is_proved=False)
    ledger.set_aside(subject, undecided)
    return rows.filter(is_over)


def check_total(rule: Rule, metric_diff: MetricDiff, metas: Sequence[Meta], ledger: Ledger) -> bool:
    """Check how much a metric's total worsened from base to head, and record any excess in `ledger`.

    A total that worsened by more than the rule's limit is recorded as a failure. If noise leaves that open,
    the total and all its rows are recorded as undecided. `metas` are the base's and the head's metadata.
    Return whether the total failed.
    """
    metric = metric_diff.metric
    subject, limit = Subject(rule, metric_diff.pairing, metric), _allowed(rule, metric)
    if metric.aggregate == "geomean":  # It leaves out a rate that fell to zero, which is the worst case.
        left_out = metric_diff.cells.filter(_IS_MATCHED, pl.min_horizontal("base", "head") <= 0)
        ledger.set_aside(subject, left_out.with_columns(reason=because(Reason.UNMEASURED)))
    if metric_diff.weighted:
        reshaped = metric_diff.cells_to_weight().filter(pl.col(RESHAPED), pl.col(SHARE) > 0, _IS_MATCHED)
        ledger.set_aside(subject, reshaped.with_columns(reason=because(Reason.UNMEASURED)))
        return _check_weighted(subject, metric_diff.weighted, ledger)
    if metric_diff.whole_totals is None:
        return False
    base, head = metric_diff.whole_totals
    if metric_diff.sum_misleads:  # No report gives this sum, so the gate says what it holds.
        ledger.warnings.append(
            f"{rule.origin}: holds the sum, {amount(base, metric)} → {amount(head, metric)}, which a few "
            "rows decide, and not the geomean; with --weight PROFILE it holds the weighted change"
        )
    allowed = pl.DataFrame({"base": float(base)}).select(limit).item()
    sign = 1 if metric.better == "lower" else -1
    is_over = sign * (head - base) > allowed
    if not metric.noisy:
        if is_over:
            ledger.add_total(subject, base, head, None)
        return bool(is_over)
    states = ("matched", *LONE) if metric_diff.counts_lone_rows else ("matched",)
    cells = with_change(metric_diff, metric_diff.cells.filter(pl.col("state").is_in(states)))
    worsening = sign * (head - base)
    margin = min(_margin_with_partial_rows(metric_diff, metas), margin_of_run_totals(metric_diff))
    if is_over and (worsening > FAR_BEYOND * margin or _surely_worse_by(metric_diff, cells, base) > allowed):
        ledger.add_total(subject, base, head, None)
        return True
    if is_over or min(worsening + margin, _at_most_worse_by(metric_diff, cells, base, head)) > allowed:
        ledger.add_total(
            subject, base, head, Reason.INCONCLUSIVE if cells["low"].count() else Reason.UNTESTED
        )
        ledger.set_aside(subject, _most_suspect_first(cells, metric))
    return False


def _check_weighted(subject: Subject, weighted: Weighted, ledger: Ledger) -> bool:
    """Check the mean of a metric's ratios by their shares of a profile, and return whether it failed.

    A failure is recorded in `ledger` as a total that went from 1 to that mean. Raise if there is no mean, or
    if the limit is no percentage.
    """
    rule, metric = subject.rule, subject.metric
    if rule.unit != "%" and rule.limit:
        raise OptstatError(f"{rule.origin}: a weighted total has no unit; give the limit in percent")
    reshaped = f"{share(weighted.reshaped)} of the profile is in functions whose calls changed"
    if weighted.ratio is None and weighted.reshaped:
        raise OptstatError(f"{rule.origin}: {reshaped}, so there is no weighted change; time the program")
    if weighted.reshaped:
        ledger.warnings.append(f"{rule.origin}: {reshaped}, which it does not hold")
    if weighted.ratio is None:
        raise OptstatError(f"{rule.origin}: no function that runs in the profile has a value on both sides")
    if weighted.share < _WELL_COVERED:
        ledger.warnings.append(f"{rule.origin}: holds only {share(weighted.share)} of the profile")
    worsening = (weighted.ratio - 1) * (1 if metric.better == "lower" else -1)
    is_over = worsening > rule.limit / 100 * (1 + ROUNDING)
    if is_over:
        ledger.add_total(subject, 1.0, weighted.ratio, None)
    return is_over


def _margin_with_partial_rows(metric_diff: MetricDiff, metas: Sequence[Meta]) -> float:
    """Return the margin of error of the change in a sum over rows of which some are not in all pooled runs.

    Each such row varies widely by itself, even where every run has the same total. So the margin comes from
    the two sides' totals, and not from the tests of the rows. `metas` are the base's and the head's metadata.
    Return infinity if there is no such row, or if the noise of some value is unknown.
    """
    metric = metric_diff.metric
    if not metric_diff.is_net or not any(
        meta.partial_totals(metric_diff.table, metric.name) for meta in metas
    ):
        return math.inf
    cells = metric_diff.cells.filter(pl.col("state").is_in(("matched", *LONE)))
    margins = []
    for side, meta in zip(_SIDES, metas, strict=True):
        values = cells.filter(pl.col(side).is_not_null())
        of_rows = with_margins(metric_diff.pairing, side, metric, values, meta)["margin"]
        if metric.name in metric_diff.design.exact_unless_varied:
            of_rows = of_rows.fill_null(0)
        margins.append(math.inf if of_rows.has_nulls() else _summed(of_rows))
    return math.hypot(*margins)


def _raised_base(metric: Metric) -> pl.Expr:
    """Return an expression for the column `base` as a float, raised to the metric's floor if it has one."""
    return pl.col("base").cast(pl.Float64).clip(lower_bound=metric.floor)


def _allowed(rule: Rule, metric: Metric) -> pl.Expr:
    """Return an expression for the largest worsening that the rule allows, in the metric's unit.

    A limit in percent is taken of the value in the column `base`.
    """
    if rule.unit == "%":
        return _raised_base(metric).abs() * rule.limit / 100 * (1 + ROUNDING)
    return pl.lit(rule.amount_in(metric) * (1 + ROUNDING))


def _worsening(metric: Metric, change: pl.Expr) -> pl.Expr:
    """Return an expression for a change of the metric, with its sign turned so that positive means worse."""
    return change.cast(pl.Float64) * (1 if metric.better == "lower" else -1)


def _best_and_worst(metric: Metric) -> tuple[pl.Expr, pl.Expr]:
    """Return expressions for the least and the most by which a noisy value may have worsened.

    They read the columns `low` and `high`, which bound head minus base. In the results, positive means worse,
    whichever direction is good for the metric.
    """
    low, high = pl.col("low"), pl.col("high")
    return (low, high) if metric.better == "lower" else (-high, -low)


def _most_suspect_first(cells: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Sort a frame of undecided values so that the largest relative worsening comes first.

    `cells` needs the columns `base`, `change` (head minus base) and `low` (that change's lower bound). The
    added column `reason` is "untested" where `low` is null, and otherwise "inconclusive".
    """
    is_tested = pl.col("low").is_not_null()
    reason = pl.when(is_tested).then(because(Reason.INCONCLUSIVE)).otherwise(because(Reason.UNTESTED))
    share = (
        _worsening(metric, pl.col("change")) / pl.col("base").cast(pl.Float64).fill_null(0).abs()
    ).fill_nan(0)
    return cells.with_columns(reason=reason).sort(share, descending=True, maintain_order=True)


def _surely_worse_by(metric_diff: MetricDiff, cells: pl.DataFrame, base: float) -> float:
    """Return how much a noisy metric's total worsened, counting only the changes that noise cannot explain.

    There are two estimates, and the worse is returned. The first counts only the rows that changed
    significantly, or were added or removed. The second counts all tested rows, and is used only if their
    joint change exceeds their joint noise.

    `cells` has the rows of the total, with the intervals that `with_change` adds. `base` is the base's total.
    The result is in the metric's unit, and negative for an improvement.
    """
    metric = metric_diff.metric
    sign = 1 if metric.better == "lower" else -1
    old, change = pl.col("base").cast(pl.Float64), pl.col("change")
    estimate, (best, worst) = _worsening(metric, change), _best_and_worst(metric)
    # A row without a significant change keeps its base value. An added row counts with the value that is
    # least against it, and a removed one is gone.
    is_far = pl.col("is_captured") & (change.abs() > FAR_BEYOND * (worst - estimate))
    measured = pl.when(pl.col("method") == Method.AGAINST_CONTROLS).then(old + change).otherwise("head")
    proved = (
        pl.when(_IS_MATCHED & (pl.col("verdict").is_in(CHANGES) | is_far))
        .then(measured)
        .when(_IS_MATCHED)
        .then(old)
        .when(pl.col("base").is_null())
        .then(sign * best)
    )
    by_rows = sign * (_total(cells.select(proved).to_series(), metric) - base)
    tested = cells.filter(pl.col("low").is_not_null())
    if metric.aggregate in ("min", "max") or not tested.height:
        return float(by_rows)
    kept = pl.when(pl.col("low").is_not_null() | pl.col("head").is_null()).then("head").otherwise(old)
    together = sign * (_total(cells.select(kept).to_series(), metric) - base)
    margin = margin_of_total(metric_diff, tested, cells.height, estimate - best)
    if tested["is_captured"].any():
        margin *= FAR_BEYOND
    return float(max(by_rows, together) if together > margin else by_rows)


def _at_most_worse_by(metric_diff: MetricDiff, cells: pl.DataFrame, base: float, head: float) -> float:
    """Return the most by which a noisy metric's total may have worsened, given its confidence interval.

    `base` and `head` are the measured totals. `cells` has the rows of the total, with the intervals that
    `with_change` adds. Return infinity if a row that could worsen the total has no interval.
    """
    metric = metric_diff.metric
    sign = 1 if metric.better == "lower" else -1
    # However noisy a removed cost was, it is gone.
    is_gone = pl.col("head").is_null() & pl.lit(metric.better == "lower" and metric.aggregate != "min")
    needed = cells.filter(~(is_gone & pl.col("low").is_null()))
    if needed["low"].has_nulls():
        return math.inf
    _, worst = _best_and_worst(metric)
    if metric.aggregate in ("min", "max"):
        ends = needed.filter(pl.col("head").is_not_null()).select(pl.col("base").fill_null(0) + sign * worst)
        return float(sign * (_total(ends.to_series(), metric) - base))
    reach = worst - _worsening(metric, pl.col("change"))
    unsure_gain = _summed(cells.filter(is_gone, pl.col("low").is_null())["base"])
    return float(
        sign * (head - base) + unsure_gain + margin_of_total(metric_diff, needed, cells.height, reach)
    )


def margin_of_total(metric_diff: MetricDiff, cells: pl.DataFrame, count: int, reach: pl.Expr) -> float:
    """Return the margin of error of the change in a noisy metric's total, in the metric's unit.

    The total is a sum, mean or geometric mean over `count` rows. `cells` has those of them that have a
    confidence interval. `reach` is an expression for one row's margin: the distance from its estimated change
    to the end of its interval, in the direction that the caller asks about.
    """
    metric = metric_diff.metric
    cells = cells.with_columns(reach=reach)
    captured, sampled = cells.filter("is_captured"), cells.filter(~pl.col("is_captured"))
    matched = sampled.filter(_IS_MATCHED, pl.col("ratio_low") > 0)
    # Rows that were measured together move together, which only the interval of their geomean shows.
    geomeans = metric_diff.geomeans(matched)
    if geomeans.overall and geomeans.high:
        size = abs(_total(matched["base"], metric))
        together = size * (geomeans.high / geomeans.overall - 1)
    else:
        together = _summed(matched["reach"]) / (1 if metric.aggregate == "sum" else count)
    if metric.aggregate == "geomean":
        return float(together)
    independent = math.sqrt(_summed(sampled.filter(_IS_MATCHED)["reach"] ** 2))
    margin = max(together, independent / (1 if metric.aggregate == "sum" else count))
    margin += _summed(sampled.filter(~_IS_MATCHED)["reach"])
    if captured.height:  # The kernels of a capture drift together, and scatter each by itself.
        drift = captured.select(capture_drift(pl.col("base").cast(pl.Float64).sum())).item()
        of_captures = math.hypot(drift, math.sqrt(_summed(captured["scatter"] ** 2)))
        margin += of_captures / (1 if metric.aggregate == "sum" else count)
    return float(margin)


def _total(values: pl.Series, metric: Metric) -> float:
    """Return the total of the values by the metric's aggregation, such as a sum or a mean.

    Return 0 if there are no values, or if the metric declares no aggregation.
    """
    return float(total_of(values, metric) or 0)


def _summed(values: pl.Series) -> float:
    """Return the sum of a column as a float."""
    return float(values.sum())
