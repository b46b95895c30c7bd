"""Choose the test for each cell of a noisy metric. docs/statistics.md describes the methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from optstat.compare.match.cells import CELL
from optstat.compare.stats.across_layouts import layout_figures, one_for_each_layout
from optstat.compare.stats.methods import SAMPLES_OF_A_RUN, Design, Method
from optstat.compare.stats.on_samples import (
    by_few_processes,
    paired,
    scaled_samples,
    unpaired,
    with_rare_modes,
)
from optstat.compare.stats.on_summaries import against_controls, both_summaries, by_means, by_ranges
from optstat.compare.stats.processes import (
    ENOUGH_PROCESSES,
    Drift,
    drift_of,
    within_one_capture,
)
from optstat.compare.stats.run_effects import run_medians
from optstat.compare.stats.tested_cells import SCHEMA, Measurements, described, rows_by_metric, shift_in
from optstat.model.columns import Metric
from optstat.model.estimates import Shift
from optstat.model.query.summaries import VALUE
from optstat.model.table import SAMPLE

Sides = tuple[pl.DataFrame, pl.DataFrame]  # the samples of base and head


@dataclass(frozen=True)
class Evidence:
    """What the samples of like metrics show."""

    cells: pl.DataFrame  # a row of SCHEMA for each cell that could be tested
    samples: Sides  # with one for each process or layout if that is known
    drifts: dict[int, Drift]  # what was allowed for in cells with one process a side, by the metric's place


def evidence(
    base: Measurements, head: Measurements, metric: Metric, design: Design, controlled: pl.DataFrame
) -> Evidence:
    """Test each value of noisy metrics like `metric` for a change, by the best method its data allow.

    The result has an interval and the method for each value that could be tested. `design` says how the
    samples were taken, such as in pairs. `controlled` lists the values for which a fallback is allowed: if
    they have too few samples, their noise is estimated from the rows whose code did not change.
    """
    samples = scaled_samples(base.samples, head.samples, metric.floor)
    summaries = both_summaries(base, head, metric.floor)
    if design.shares_processes(metric.name):
        processes = _processes(base, head, design.samples_per_process, metric.floor)
        first = _by_process(processes, samples, summaries, is_capture=metric.name in design.one_capture)
    else:
        units = one_for_each_layout(*samples, design)
        first = Evidence(_by_sample(units, summaries, is_paired=design.is_paired), units, {})
    tested = with_rare_modes(first.cells, *samples)
    tested = _stacked(tested, by_ranges(_untested(summaries, tested)))
    tested = _stacked(tested, against_controls(_untested(controlled, tested)))
    # What is left has a single sample on one side. Several runs on the other side still show the spread.
    base, head = (
        Measurements(_untested(side.samples, tested), _untested(side.summaries, tested))
        for side in (base, head)
    )
    if base.summaries.height:
        per_process = 1 if metric.name in design.exact_unless_varied else None
        rest = by_few_processes(*_processes(base, head, (per_process, per_process), metric.floor))
        tested = _stacked(tested, rest)
    if design.has_layouts:
        tested = tested.update(layout_figures(*samples, design), on=CELL)
    return replace(first, cells=tested)


def _by_sample(samples: Sides, summaries: pl.DataFrame, *, is_paired: bool) -> pl.DataFrame:
    """Test values for a change from base to head, where the samples are not declared to share a process.

    Return a frame with a row of test results for each value that has enough samples. `samples` has the base's
    and the head's raw samples, and `is_paired` says that they were measured in pairs. `summaries` has means
    and standard deviations, which are used for values without raw samples.
    """
    tested = paired(*samples) if is_paired else SCHEMA.to_frame()
    old, new = run_medians(*(_untested(side, tested) for side in samples))
    tested = _stacked(tested, unpaired(old, new, method=Method.RUN_MEDIANS))
    old, new = (_untested(side, tested) for side in samples)
    tested = _stacked(tested, unpaired(old, new, method=Method.UNPAIRED))
    return _stacked(tested, by_means(_untested(summaries, tested)))


def _by_process(processes: Sides, samples: Sides, summaries: pl.DataFrame, *, is_capture: bool) -> Evidence:
    """Test values for a change from base to head, where each process measured several repetitions.

    `samples` has the base's and the head's repetitions, and `processes` has their median for each process.
    `summaries` has statistics for values without raw samples. `is_capture` says that the processes are
    profiler runs.

    If either side has several processes, the test is on their medians. With one process a side, it is on the
    repetitions, and its error is widened to allow for differences between processes.
    """
    tested = unpaired(*processes, method=Method.RUN_MEDIANS, fewest=ENOUGH_PROCESSES)
    tested = _stacked(tested, by_few_processes(*(_untested(side, tested) for side in processes)))
    repetitions = unpaired(*samples, method=Method.UNPAIRED)
    tested = _no_surer_than(tested, repetitions)
    single = _untested(_stacked(repetitions, by_means(_untested(summaries, repetitions))), tested)
    if not single.height:
        return Evidence(tested, processes, {})
    if is_capture:
        shift = within_one_capture(shift_in(single), single["samples"].to_numpy())
        single = described(single, shift, Method.ONE_PROCESS)
    single = single.sort(CELL)
    drifts = _drifts(single, summaries, is_capture=is_capture)
    shift, scale = shift_in(single), single["scale"].to_numpy()
    widened = Shift.joined(
        [
            drifts[place].added_to(shift.part(rows), scale[rows])
            for place, rows in rows_by_metric(single).items()
        ]
    )
    return Evidence(_stacked(tested, described(single, widened, Method.ONE_PROCESS)), processes, drifts)


def _drifts(single: pl.DataFrame, summaries: pl.DataFrame, *, is_capture: bool) -> dict[int, Drift]:
    """Estimate each metric's noise between two processes, from the tests on its repetitions in `single`."""
    # A row without any spread is a count in disguise, and would make the processes look steady.
    telling = single.filter("is_log", pl.col("error") > 0).join(summaries, on=CELL).sort(CELL)
    scatter = pl.mean_horizontal(
        pl.col(f"{side}_deviation") / pl.col(f"{side}_mean") for side in ("base", "head")
    )
    shift, scatters = shift_in(telling), telling.select(scatter).to_series().to_numpy()
    parts = dict.fromkeys(rows_by_metric(single), slice(0)) | rows_by_metric(telling)
    return {
        place: drift_of(shift.part(rows), scatters[rows], is_capture=is_capture)
        for place, rows in parts.items()
    }


def _processes(
    base: Measurements, head: Measurements, samples_per_process: Sequence[int | None], floor: float | None
) -> Sides:
    """Reduce the base's and the head's samples to one median for each process, and return the two frames.

    Medians below `floor` are raised to it, unless it is None. A value's medians become logarithms if they are
    all positive. `samples_per_process` says for each side how many consecutive samples one process took,
    where None means all the samples of a run.
    """
    old, new = map(_process_values, (base, head), samples_per_process)
    return scaled_samples(old, new, floor)


def _untested(frame: pl.DataFrame, tested: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `frame` that have no test result in `tested` yet.

    The two frames are matched on the column CELL, the id of a compared value.
    """
    return frame.join(tested, on=CELL, how="anti") if frame.height and tested.height else frame


def _stacked(*tests: pl.DataFrame) -> pl.DataFrame:
    """Concatenate frames of test results. Any standard result column that a frame lacks is null."""
    filled = [frame for frame in tests if frame.height]
    if len(filled) == 1 and filled[0].schema == SCHEMA:
        return filled[0]
    return pl.concat([SCHEMA.to_frame(), *filled], how="diagonal_relaxed") if filled else SCHEMA.to_frame()


def _process_values(side: Measurements, samples_per_process: int | None) -> pl.DataFrame:
    """Return a frame with the median of the samples that each process took of each compared value.

    Its columns are the value's id (CELL), a `sample` number for the process, and the median (VALUE).
    `samples_per_process` is how many consecutive samples one process took, where None means all the samples
    of a run. A value without raw samples counts as one process.
    """
    within_run = pl.col(SAMPLE) % SAMPLES_OF_A_RUN
    first_of_process = pl.col(SAMPLE) - within_run % (samples_per_process or SAMPLES_OF_A_RUN)
    medians = side.samples.group_by(CELL, first_of_process).agg(pl.col(VALUE).median())
    others = side.summaries.join(medians, on=CELL, how="anti")
    others = others.select(CELL, pl.lit(0, pl.Int64).alias(SAMPLE), pl.col(VALUE).cast(pl.Float64))
    return pl.concat([medians, others], how="vertical_relaxed").sort(CELL, SAMPLE)


def _no_surer_than(processes: pl.DataFrame, repetitions: pl.DataFrame) -> pl.DataFrame:
    """Weaken the test results in `processes` so that none is more certain than its match in `repetitions`.

    Both frames have a row for each compared value. `processes` comes from testing one median for each
    process, and `repetitions` from testing all the raw samples. Standard errors are raised where needed, and
    intervals and p-values follow. This is because the medians of a few processes may agree by luck.
    """
    if not processes.height:
        return processes
    within = repetitions.select(CELL, least_error="error", least_p_value="p_value", has_modes="two_modes")
    cells = processes.join(within, on=CELL, how="left", maintain_order="left").with_columns(
        error=pl.max_horizontal("error", "least_error"), two_modes=pl.col("two_modes") | pl.col("has_modes")
    )
    shift = shift_in(cells).no_surer_than(cells["least_p_value"].fill_null(0).to_numpy())
    return described(cells, shift, Method.RUN_MEDIANS).with_columns(cells["method"])
