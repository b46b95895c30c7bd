"""Choose the test for each cell of a noisy metric. docs/statistics.md describes the methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from optstat.compare.match.cells import CELL
from optstat.compare.stats.methods import SAMPLES_OF_A_RUN, Design, Method
from optstat.compare.stats.on_samples import by_few_processes, paired, scaled_samples, unpaired
from optstat.compare.stats.on_summaries import against_controls, both_summaries, by_means, by_ranges
from optstat.compare.stats.processes import (
    ENOUGH_PROCESSES,
    Drift,
    drift_of,
    within_one_capture,
)
from optstat.compare.stats.run_effects import run_medians
from optstat.compare.stats.tested_cells import SCHEMA, Measurements, described, shift_in
from optstat.model.columns import Metric
from optstat.model.query.summaries import VALUE
from optstat.model.table import SAMPLE

Sides = tuple[pl.DataFrame, pl.DataFrame]  # the samples of base and head


@dataclass(frozen=True)
class Evidence:
    """What the samples of one metric show."""

    cells: pl.DataFrame  # a row of SCHEMA for each cell that could be tested
    samples: Sides  # with one for each process if that is known
    drift: Drift | None  # what was allowed for in the cells that have one process a side


def evidence(
    base: Measurements, head: Measurements, metric: Metric, design: Design, controlled: pl.DataFrame
) -> Evidence:
    """Test each cell of a noisy metric that can be tested, by the strongest method that its data allow.

    `controlled` has the cells that may be held against those whose code did not change.
    """
    samples = scaled_samples(base.samples, head.samples, metric.floor)
    summaries = both_summaries(base, head, metric.floor)
    if design.shares_processes(metric.name):
        processes = _processes(base, head, design.samples_per_process, metric.floor)
        first = _by_process(processes, samples, summaries, is_capture=metric.name in design.one_capture)
    else:
        first = Evidence(_by_sample(samples, summaries, is_paired=design.is_paired), samples, None)
    tested = _stacked(first.cells, by_ranges(_untested(summaries, first.cells)))
    tested = _stacked(tested, against_controls(_untested(controlled, tested)))
    # What is left has a single sample on one side. Several runs on the other side still show the spread.
    base, head = (
        Measurements(_untested(side.samples, tested), _untested(side.summaries, tested))
        for side in (base, head)
    )
    per_process = 1 if metric.name in design.exact_unless_varied else None
    rest = by_few_processes(*_processes(base, head, (per_process, per_process), metric.floor))
    return replace(first, cells=_stacked(tested, rest))


def _by_sample(samples: Sides, summaries: pl.DataFrame, *, is_paired: bool) -> pl.DataFrame:
    """Return the tests of the cells that have repeated samples, each of which is an independent run."""
    tested = paired(*samples) if is_paired else SCHEMA.to_frame()
    old, new = run_medians(*(_untested(side, tested) for side in samples))
    tested = _stacked(tested, unpaired(old, new, method=Method.RUN_MEDIANS))
    old, new = (_untested(side, tested) for side in samples)
    tested = _stacked(tested, unpaired(old, new, method=Method.UNPAIRED))
    return _stacked(tested, by_means(_untested(summaries, tested)))


def _by_process(processes: Sides, samples: Sides, summaries: pl.DataFrame, *, is_capture: bool) -> Evidence:
    """Return the tests of cells whose `samples` are repetitions inside processes, or inside captures.

    `processes` has one value for each process. Their spread is used where either side shows it.
    """
    tested = unpaired(*processes, method=Method.RUN_MEDIANS, fewest=ENOUGH_PROCESSES)
    tested = _stacked(tested, by_few_processes(*(_untested(side, tested) for side in processes)))
    repetitions = unpaired(*samples, method=Method.UNPAIRED)
    tested = _no_surer_than(tested, repetitions)
    single = _untested(_stacked(repetitions, by_means(_untested(summaries, repetitions))), tested)
    if not single.height:
        return Evidence(tested, processes, None)
    if is_capture:
        shift = within_one_capture(shift_in(single), single["samples"].to_numpy())
        single = described(single, shift, Method.ONE_PROCESS)
    # A row without any spread is a count in disguise, and would make the processes look steady.
    telling = single.filter("is_log", pl.col("error") > 0).join(summaries, on=CELL).sort(CELL)
    scatter = pl.mean_horizontal(
        pl.col(f"{side}_deviation") / pl.col(f"{side}_mean") for side in ("base", "head")
    )
    drift = drift_of(shift_in(telling), telling.select(scatter).to_series().to_numpy(), is_capture=is_capture)
    widened = drift.added_to(shift_in(single), single["scale"].to_numpy())
    return Evidence(_stacked(tested, described(single, widened, Method.ONE_PROCESS)), processes, drift)


def _processes(
    base: Measurements, head: Measurements, samples_per_process: Sequence[int | None], floor: float | None
) -> Sides:
    """Return the samples of base and head as `scaled_samples` does, but with one for each process.

    `samples_per_process` has an entry for each side, which is None if each of its runs is one process.
    """
    old, new = map(_process_values, (base, head), samples_per_process)
    return scaled_samples(old, new, floor)


def _untested(frame: pl.DataFrame, tested: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of a frame whose CELL has no row in `tested`."""
    return frame.join(tested, on=CELL, how="anti")


def _stacked(*tests: pl.DataFrame) -> pl.DataFrame:
    """Return the results of several tests as one frame with all the columns of SCHEMA."""
    return pl.concat([SCHEMA.to_frame(), *tests], how="diagonal_relaxed")


def _process_values(side: Measurements, samples_per_process: int | None) -> pl.DataFrame:
    """Return CELL, `sample` and VALUE with one median for each process that measured a cell.

    A pooled run is one process, or one for every `samples_per_process` samples. So is a cell that has only a
    summary or a single value.
    """
    within_run = pl.col(SAMPLE) % SAMPLES_OF_A_RUN
    first_of_process = pl.col(SAMPLE) - within_run % (samples_per_process or SAMPLES_OF_A_RUN)
    medians = side.samples.group_by(CELL, first_of_process).agg(pl.col(VALUE).median())
    others = side.summaries.join(medians, on=CELL, how="anti")
    others = others.select(CELL, pl.lit(0, pl.Int64).alias(SAMPLE), pl.col(VALUE).cast(pl.Float64))
    return pl.concat([medians, others], how="vertical_relaxed").sort(CELL, SAMPLE)


def _no_surer_than(processes: pl.DataFrame, repetitions: pl.DataFrame) -> pl.DataFrame:
    """Return the tests of the processes with no smaller errors than the tests of all their repetitions have.

    The medians of a few processes may agree by luck, although the repetitions scatter or have two modes.
    """
    within = repetitions.select(CELL, least_error="error", least_p_value="p_value", has_modes="two_modes")
    cells = processes.join(within, on=CELL, how="left", maintain_order="left").with_columns(
        error=pl.max_horizontal("error", "least_error"), two_modes=pl.col("two_modes") | pl.col("has_modes")
    )
    shift = shift_in(cells).no_surer_than(cells["least_p_value"].fill_null(0).to_numpy())
    return described(cells, shift, Method.RUN_MEDIANS).with_columns(cells["method"])
