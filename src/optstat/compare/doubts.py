"""Warnings about what could make the verdicts of a comparison misleading."""

from collections.abc import Iterator, Sequence

import polars as pl

from optstat.compare.judged_cells import follows_code
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import WITH_CONTROLS, Method
from optstat.compare.verdicts import CHANGES
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of
from optstat.model.units import TIME_NS


def differences_in_method(base: Run, head: Run) -> Iterator[str]:
    """Yield a warning for each way in which two Runs computed the same column differently."""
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
    noisy = [metric_diff for metric_diff in diffs if metric_diff.metric.noisy]
    yield from _limits_of_the_tests(noisy, base, head)
    if diffs and (note := diffs[0].disagreement):
        yield f"{diffs[0].metric.name}: {note}"
    for metric_diff in noisy:
        if metric_diff.metric.unit in TIME_NS and follows_code(metric_diff.table, metric_diff.metric):
            yield from _changes_without_cause(metric_diff, base, head)


def _limits_of_the_tests(noisy: Sequence[MetricDiff], base: str, head: str) -> Iterator[str]:
    """Yield a warning for each test that was used and is weaker than one on interleaved samples."""
    captured = [each for each in noisy if each.metric.name in each.design.one_capture]
    if any(each.judgement for each in captured):
        yield (
            "dispatches in one capture are not independent runs: their number adds no certainty past ten, "
            "and a change under about 7% cannot be told from drift between the captures"
        )
    if any(_is_unpaired(each) for each in noisy if each not in captured):
        yield (
            f"the samples of {base} and {head} were not interleaved, as far as the inputs say: "
            "a machine that drifted between them looks like a change"
        )
    for each in noisy:
        if controls := int((each.cells["method"] == Method.IS_CONTROL).sum()):
            noise = f"{counted(controls, 'row')} of unchanged code measure the noise"
            yield f"{each.metric.name} has one sample a side: {noise} for the others"
    if by_runs := [each.metric.name for each in noisy if (each.cells["method"] == Method.RUN_MEDIANS).any()]:
        yield (
            f"{some_of(by_runs)}: where runs differ by more than their repetitions, "
            "a run counts as one sample"
        )


def _changes_without_cause(run_time: MetricDiff, base: str, head: str) -> Iterator[str]:
    """Yield a warning if a run time changed in rows whose code is the same on both sides."""
    cells = run_time.cells.filter(pl.col("verdict").is_in(CHANGES), "same_code")
    if cells.height:
        keys = run_time.pairing.keys
        names = run_time.pairing.labels(cells, ["name" if "name" in keys else keys[0]]).to_series()
        which = some_of(names.cast(pl.String).fill_null("-").unique(maintain_order=True))
        yield (
            f"{run_time.metric.name} moved from {base} to {head} in {counted(cells.height, 'row')} with the "
            f"same code ({which}): layout or noise is the likely cause"
        )


def _is_unpaired(metric_diff: MetricDiff) -> bool:
    """Return whether any cell was tested on samples that were not taken in pairs."""
    methods = metric_diff.cells["method"].drop_nulls()
    if metric_diff.design.is_paired:
        return bool((methods == Method.UNPAIRED).any())
    return not methods.is_in(WITH_CONTROLS).all()
