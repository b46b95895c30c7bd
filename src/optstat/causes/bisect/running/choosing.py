"""Decide whether `--bisect` has to run a row's program, and for which metric."""

from collections.abc import Sequence

from optstat.causes.bisect.running.finding import RunBisection
from optstat.causes.bisect.running.request import Effort, Request
from optstat.causes.lookup import PairedRow
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.run_code import RunCode
from optstat.causes.value_changes import Move
from optstat.compare.comparison import Comparison
from optstat.model.catalog import CODE_SIZE, FAILURES, FUNCTION_METRICS, STANDARD, metric_traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.meta import meta_of


def bisect_by_running(
    comparison: Comparison,
    row: PairedRow,
    metrics: Sequence[Move],
    metric: str | None,
    runs: tuple[RunCode, RunCode],
    consent: Consent,
    effort: Effort,
) -> RunBisection | None:
    """Find what makes a workload or a kernel slower, faster or wrong, or return None if `row` is neither.

    None is also returned where a kernel's machine code is to be bisected: if `metric` is of that, or if its
    size changed and no metric is named. `metrics` has the row's values in the Runs.
    """
    is_program = any(meta_of(run.run).artifacts for run in runs) and _is_measured(row)
    is_kernel = (
        not is_program and row.traits.holds_workloads and row.module and all(run.recipe for run in runs)
    )
    if not (is_program or is_kernel):
        return None
    if metric in FUNCTION_METRICS:
        if is_program:
            raise OptstatError(
                f"--bisect: {_name_of(row)} is a workload and has no {metric}; name a function or a module"
            )
        if row.state in ("new_failure", "fixed"):
            raise OptstatError(
                f"--bisect: {_name_of(row)} fails on one side, so it has no {metric} there; "
                "leave out --metric to bisect the failure"
            )
        return None
    if row.state in ("new_failure", "fixed"):
        request = _request_on_failure(comparison, row, effort)
    elif row.state != "matched":
        raise OptstatError(
            f"--bisect needs a side on which {_name_of(row)} works, and the other to have it too"
        )
    elif is_kernel and not metric and any(move.label == CODE_SIZE and move.change for move in metrics):
        return None
    else:
        declared = _metric_named(comparison, metric) if metric else _headline(row, metrics)
        is_unchanged = any(
            move.metric.name == declared.name and move.verdict == "unchanged" for move in metrics
        )
        request = Request(
            row.table, row.key, declared, None, 0, is_unchanged, comparison.internal.min_effect, effort
        )
    # Running needs the statistics and most of `measure`, which no other explanation should wait for.
    from optstat.causes.bisect.running.kernel import bisect_kernel
    from optstat.causes.bisect.running.program import bisect_program

    if is_kernel:
        return bisect_kernel(request, runs, row.module or "", consent)
    return bisect_program(request, runs, consent)


def hint_on_time(row: PairedRow, metrics: Sequence[Move]) -> list[str]:
    """Return a sentence for a bisection of a kernel's size, if the kernel's time may have changed too.

    The other sentences are then about time, and flags that only add bytes could be taken for its cause.
    """
    times = [
        move for move in metrics if metric_traits_of(move.label).times_a_kernel and row.traits.holds_workloads
    ]
    return [
        f"Its size was bisected, and not its time: for the cause of that, add --metric {move.label}."
        for move in times
        if move.verdict != "unchanged"
    ]


def _is_measured(row: PairedRow) -> bool:
    """Return whether a row of a project's Run comes from running it, and not from building it."""
    traits = row.traits
    is_of_code = (
        traits.holds_functions or traits.holds_sections or traits.holds_variables or traits.has_sources
    )
    return not (is_of_code or traits.holds_modules or traits.holds_passes or traits.breakdown)


def _request_on_failure(comparison: Comparison, row: PairedRow, effort: Effort) -> Request:
    """Return the Request for a row that fails on one side. Raise OptstatError if it was only skipped."""
    failures = (
        each for each in comparison.internal.failures if (each.table, each.key) == (row.table, row.key)
    )
    status = next((each.status for each in failures if each.status in FAILURES), None)
    if status is None:
        raise OptstatError(f"--bisect: {_name_of(row)} was not run on both sides")
    return Request(row.table, row.key, None, status, int(row.state == "fixed"), False, 0, effort)


def _metric_named(comparison: Comparison, name: str) -> Metric:
    """Return a metric of the head, or else a standard one: instructions may not have been counted yet."""
    known = {**STANDARD.metrics, **comparison.internal.runs[1].registry.metrics}
    if name not in known:
        raise unknown_name("metric", name, known)
    return known[name]


def _headline(row: PairedRow, metrics: Sequence[Move]) -> Metric:
    """Return the first of a row's measured metrics that really changed, or else its first."""
    measured = [move for move in metrics if move.metric.noisy and not move.metric.of_build] or list(metrics)
    if not measured:
        raise OptstatError(f"--bisect: nothing was measured of {_name_of(row)}")
    times = [move for move in measured if move.metric.unit == measured[0].metric.unit]
    is_settled = measured[0].verdict == "unchanged"
    return next((move for move in times if is_settled and move.is_real), measured[0]).metric


def _name_of(row: PairedRow) -> str:
    return " ".join(str(part) for part in row.key.values() if part is not None)
