"""Reasons to doubt a verdict."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.judged_cells import follows_code
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import WITH_CONTROLS, Method
from optstat.compare.verdicts import CHANGES
from optstat.model.text.wording import counted, some_of
from optstat.model.units import TIME_NS


def doubts(diffs: Sequence[MetricDiff], base: str, head: str) -> list[str]:
    noisy = [found for found in diffs if found.metric.noisy]
    warnings = []
    captured = [found for found in noisy if found.metric.name in found.design.one_capture]
    if any(found.judgement for found in captured):
        warnings.append(
            "dispatches in one capture are not independent runs: their number adds no certainty past ten, "
            "and a change under about 7% cannot be told from drift between the captures"
        )
    if any(_is_unpaired(found) for found in noisy if found not in captured):
        warnings.append(
            f"the samples of {base} and {head} were not interleaved, as far as the inputs say: "
            "a machine that drifted between them looks like a change"
        )
    for found in noisy:
        if controls := int((found.cells["method"] == Method.IS_CONTROL).sum()):
            noise = f"{counted(controls, 'row')} of unchanged code measure the noise"
            warnings.append(f"{found.metric.name} has one sample a side: {noise} for the others")
    if apart := [found.metric.name for found in noisy if (found.cells["method"] == Method.RUN_MEDIANS).any()]:
        warnings.append(
            f"{some_of(apart)}: where runs differ by more than their repetitions, a run counts as one sample"
        )
    warnings += [f"{found.metric.name}: {note}" for found in diffs[:1] if (note := found.disagreement)]
    for found in filter(_is_run_time, noisy):
        cells = found.cells.filter(pl.col("verdict").is_in(CHANGES), "same_code")
        if cells.height:
            names = found.pairing.labels(
                cells, ["name" if "name" in found.pairing.keys else found.pairing.keys[0]]
            )
            which = some_of(names.to_series().cast(pl.String).fill_null("-").unique(maintain_order=True))
            warnings.append(
                f"{found.metric.name} moved from {base} to {head} in {counted(cells.height, 'row')} with the "
                f"same code ({which}): layout or noise is the likely cause"
            )
    return warnings


def _is_run_time(found: MetricDiff) -> bool:
    return found.metric.unit in TIME_NS and follows_code(found.table, found.metric)


def _is_unpaired(found: MetricDiff) -> bool:
    methods = found.cells["method"].filter(~found.cells["method"].is_in(WITH_CONTROLS))
    return bool((methods == Method.UNPAIRED if found.design.is_paired else methods.is_not_null()).any())
