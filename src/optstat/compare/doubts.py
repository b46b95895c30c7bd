"""Warnings about what could make the verdicts of a comparison misleading."""

from collections.abc import Iterator, Sequence

import polars as pl

from optstat.compare.judged_cells import follows_code
from optstat.compare.match.typed_names import main_key
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import WITH_CONTROLS, Method
from optstat.compare.verdicts import CHANGES
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of
from optstat.model.units import TIME_NS

_ONE_CAPTURE = "dispatches in one capture are not independent runs, so two captures"
_ONE_PROCESS = "each side's repetitions share one process, so two processes"
_HOW_TO_BE_SURER = (
    "for a firmer answer run each side five times or more, in turns, and diff A1 A2 ... vs B1 B2 ..."
)


def differences_in_method(base: Run, head: Run) -> Iterator[str]:
    """Yield a warning for each column that the two Runs computed by different methods.

    Examples are a metric with two different formulas, and code hashes made by different schemes.
    """
    old, new = meta_of(base), meta_of(head)
    if old.hash_scheme != new.hash_scheme and all("code_hash" in run.registry for run in (base, head)):
        schemes = f"{old.hash_scheme}, {new.hash_scheme}"
        yield f"the hash schemes differ ({schemes}): whether code is the same is unknown"
    old_formulas = old.formulas
    for name, text in new.formulas.items():
        if "".join(old_formulas.get(name, text).split()) != "".join(text.split()):
            yield f"{name} is {old_formulas[name]} in {base.name}, but {text} in {head.name}"
    if old.mca_cpu and new.mca_cpu and old.mca_cpu != new.mca_cpu:
        yield f"llvm-mca modelled {old.mca_cpu} for {base.name} and {new.mca_cpu} for {head.name}"


def doubts(diffs: Sequence[MetricDiff], base: str, head: str) -> Iterator[str]:
    """Yield warnings on how far the verdicts can be trusted. `base` and `head` name the systems."""
    # Most functions of a profile have a few hits, which look like two modes. Reports weigh that noise apart.
    diffs = [metric_diff for metric_diff in diffs if not metric_diff.traits.breakdown]
    noisy = [metric_diff for metric_diff in diffs if metric_diff.metric.noisy]
    yield from _limits_of_the_tests(noisy, base, head)
    if diffs and (note := diffs[0].disagreement):
        yield f"{diffs[0].metric.name}: {note}"
    if partly := next((each for each in diffs if each.partly_counted.height), None):
        functions = counted(partly.partly_counted.height, partly.traits.noun)
        yield f"counts of instructions may miss a change in the undecoded bytes of {functions}"
    for metric_diff in noisy:
        if metric_diff.metric.unit in TIME_NS and follows_code(metric_diff.table, metric_diff.metric):
            yield from _changes_without_cause(metric_diff, base, head)


def _limits_of_the_tests(noisy: Sequence[MetricDiff], base: str, head: str) -> Iterator[str]:
    """Yield warnings about weaknesses in the statistical tests that were used on the `noisy` metrics.

    Examples are too few runs, or samples of the two systems that were not measured in turns. `base` and
    `head` are the systems' names.
    """
    yield from _single_processes(noisy)
    if any(map(_is_unpaired, noisy)):
        yield (
            f"the samples of {base} and {head} were not interleaved, as far as the inputs say: "
            "a machine that drifted between them looks like a change"
        )
    for each in noisy:
        if Method.IS_CONTROL in each.methods:
            controls = int((each.cells["method"] == Method.IS_CONTROL).sum())
            noise = f"{counted(controls, 'row')} of unchanged code measure the noise"
            yield f"{each.metric.name} has one sample a side: {noise} for the others"
    if by_runs := _judged_by(Method.RUN_MEDIANS, noisy):
        yield (
            f"{some_of(by_runs)}: a run counts as one sample, "
            "since the repetitions inside one process say nothing of the next"
        )
    if by_few := _judged_by(Method.FEW_PROCESSES, noisy):
        yield (
            f"{some_of(by_few)}: a run counts as one sample, and a side has fewer than five, so both "
            f"are taken to have the spread that their runs show together; {_HOW_TO_BE_SURER}"
        )
    yield from _two_modes(noisy)
    for each in noisy:
        if not each.cells["has_rare_mode"].any():
            continue
        if (cells := each.cells.filter("has_rare_mode", pl.col("two_modes").ne_missing(True))).height:
            yield (
                f"{each.metric.name}: in {counted(cells.height, 'row')} ({_names(each, cells)}) one side has "
                "far more outliers, as if from a second mode; medians do not show them, so the interval is "
                "widened to hold the change of the mean"
            )


def _judged_by(method: Method, diffs: Sequence[MetricDiff]) -> list[str]:
    """Return the names of the metrics in `diffs` that had at least one value tested by `method`."""
    return [each.metric.name for each in diffs if method in each.methods]


def _single_processes(noisy: Sequence[MetricDiff]) -> Iterator[str]:
    """Yield warnings for the metrics that were measured in only one process, or profiler run, on each side.

    Such data cannot show the noise between processes, so each warning says how much noise was allowed for.
    """
    spreads: dict[tuple[str, str], dict[str, float]] = {}
    for each in noisy:
        if drift := each.drift:
            reason = _ONE_CAPTURE if each.metric.name in each.design.one_capture else _ONE_PROCESS
            source = "learned from the rows" if drift.is_learned else "an assumed allowance"
            if drift.is_capped:
                source = "a cap: the rows differ by more, which is taken as real but may be a busy machine"
            spreads.setdefault((reason, source), {})[each.metric.name] = drift.total
    for (reason, source), by_metric in spreads.items():
        extremes = min(by_metric.values()), max(by_metric.values())
        figure = " to ".join(dict.fromkeys(map(_as_percent, extremes)))
        yield f"{some_of(by_metric)}: {reason} are taken to differ by {figure} ({source}); {_HOW_TO_BE_SURER}"


def _as_percent(share: float) -> str:
    """Format a fraction as a percentage, such as "4.2%" for 0.042. Below 0.001, return "under 0.1%"."""
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _two_modes(noisy: Sequence[MetricDiff]) -> Iterator[str]:
    """Yield warnings that name the rows whose samples form two clusters, such as a fast and a slow one.

    Metrics for which the same rows would be named share one warning.
    """
    metrics_by_rows: dict[str, list[str]] = {}
    for each in noisy:
        if each.cells["two_modes"].any():
            cells = each.cells.filter("two_modes")
            rows = f"{counted(cells.height, 'row')} ({_names(each, cells)})"
            metrics_by_rows.setdefault(rows, []).append(each.metric.name)
    for rows, metrics in metrics_by_rows.items():
        yield (
            f"{some_of(metrics)}: the samples of {rows} have two modes, or lie on two ticks of a coarse "
            "clock: their medians can jump between the two or hide a change, "
            "so a small change needs more samples"
        )


def _names(metric_diff: MetricDiff, cells: pl.DataFrame) -> str:
    """Return the names of the first few table rows in `cells`, joined into text for a message.

    `cells` is a subset of `metric_diff.cells`.
    """
    keys = metric_diff.pairing.keys
    names = metric_diff.pairing.labels(cells, [main_key(keys)]).to_series()
    return some_of(names.cast(pl.String).fill_null("-").unique(maintain_order=True))


def _changes_without_cause(run_time: MetricDiff, base: str, head: str) -> Iterator[str]:
    """Yield a warning if a run time changed in rows whose machine code is the same in base and head.

    `base` and `head` are the systems' names, for the message.
    """
    if not run_time.cells["same_code"].any():
        return
    cells = run_time.cells.filter(pl.col("verdict").is_in(CHANGES), "same_code")
    if cells.height:
        yield (
            f"{run_time.metric.name} moved from {base} to {head} in {counted(cells.height, 'row')} with the "
            f"same code ({_names(run_time, cells)}): layout or noise is the likely cause"
        )


def _is_unpaired(metric_diff: MetricDiff) -> bool:
    """Return whether to warn that the base's and the head's samples of a metric were not measured in turns.

    Return True if any value was tested on such unpaired samples. Values with only one process or one sample
    on each side do not count, since they have their own warnings. Nor do values whose samples never vary.
    """
    if metric_diff.design.is_paired:
        return Method.UNPAIRED in metric_diff.methods
    # A single process a side has a warning of its own, and samples without spread need none.
    return not metric_diff.methods <= {*WITH_CONTROLS, Method.ONE_PROCESS, Method.NO_SPREAD}
