"""Test the cells of a noisy metric on their raw samples. docs/statistics.md describes the methods."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from optstat.compare.match.cells import CELL
from optstat.compare.stats.methods import Method
from optstat.compare.stats.processes import (
    shift_of_few_processes,
)
from optstat.compare.stats.tested_cells import SCHEMA, described, rows_by_metric
from optstat.model.catalog import MIN_EFFECT
from optstat.model.estimates import ALPHA, Floats, Samples, Shift, paired_shift, unpaired_shift
from optstat.model.modes import chance_of_the_flips, chance_of_the_mix, chance_of_the_outliers, has_two_modes
from optstat.model.query.summaries import VALUE
from optstat.model.table import SAMPLE

_FEWEST_WITH_A_TAIL = 10  # fewer samples a side cannot show that outliers became more common


def scaled_samples(
    base: pl.DataFrame, head: pl.DataFrame, floor: float | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the frames of samples `base` and `head`, converted to logarithms where possible.

    Samples below `floor` are first raised to it, unless it is None. The samples of one compared value are
    converted only if all of them, on both sides, are positive. The added column `is_log` says which were.
    """
    sides = [side.with_columns(pl.col(VALUE).clip(lower_bound=floor)) for side in (base, head)]
    linear = pl.concat([side.filter(pl.col(VALUE) <= 0)[CELL] for side in sides])
    is_log = ~pl.col(CELL).is_in(linear.implode())
    value = pl.when(is_log).then(pl.col(VALUE).log()).otherwise(VALUE).alias(VALUE)
    return sides[0].with_columns(value, is_log=is_log), sides[1].with_columns(value, is_log=is_log)


def paired_differences(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Return a frame of the differences head minus base between paired samples.

    Two samples are a pair if they have the same sample number and belong to the same compared value. The
    difference replaces the sample in the column VALUE. Samples without a partner are dropped.
    """
    pairs = head.join(base.select(CELL, SAMPLE, subtrahend=VALUE), on=[CELL, SAMPLE])
    return pairs.with_columns(pl.col(VALUE) - pl.col("subtrahend")).drop("subtrahend")


def paired(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Run a paired test for a change in each compared value, and return a frame with a row for each test.

    `base` and `head` have a row for each sample, and samples with the same number form a pair. A value is
    tested only if it has at least two pairs, and they include more than half the samples of the side that has
    fewer.
    """
    sizes = pl.concat([side.group_by(CELL).len("size") for side in (base, head)]).group_by(CELL).min()
    pairs = (
        paired_differences(base, head).join(sizes, on=CELL).filter(2 * pl.len().over(CELL) > pl.col("size"))
    )
    pairs = _with_at_least(2, pairs)
    if not pairs.height:
        return SCHEMA.to_frame()
    cells, old, new = _side_by_side(base.join(pairs, on=[CELL, SAMPLE], how="semi"), head)
    _, differences = _end_to_end(pairs)
    # One outlier among few pairs weakens the sign test much more than it does Fisher's.
    flips, mix = chance_of_the_flips(differences), _chance_of_the_mix(cells, old, new)
    chance = np.where(mix > 0, np.minimum(flips, mix), flips)
    shift = paired_shift(differences).no_surer_than(chance)
    return described(_with_two_modes(cells, old, new), shift, Method.PAIRED)


def unpaired(base: pl.DataFrame, head: pl.DataFrame, *, method: Method, fewest: int = 2) -> pl.DataFrame:
    """Run an unpaired test for a change in each compared value, and return a frame with a row for each test.

    `base` and `head` have a row for each sample. A value is tested only if each side has at least `fewest`
    samples of it. `method` only labels the results.
    """
    if not (base.height and head.height):
        return SCHEMA.to_frame()
    cells, old, new = _side_by_side(_with_at_least(fewest, base), _with_at_least(fewest, head))
    if not cells.height:
        return SCHEMA.to_frame()
    cells = _with_two_modes(cells, old, new)
    shift = unpaired_shift(old, new, untrimmed=cells["two_modes"].to_numpy())
    return described(cells, shift.no_surer_than(_chance_of_the_mix(cells, old, new)), method)


def by_few_processes(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Test each compared value for a change, where only a few processes measured it.

    `base` and `head` have one sample for each process. Return a frame with a row of test results for each
    value that both sides measured, with at least three processes between them.
    """
    if not (base.height and head.height):
        return SCHEMA.to_frame()
    enough = _with_at_least(3, pl.concat([base.select(CELL), head.select(CELL)]))
    cells, old, new = _side_by_side(base.join(enough, on=CELL, how="semi"), head)
    if not cells.height:
        return SCHEMA.to_frame()
    shift = Shift.joined([shift_of_few_processes(*each) for each in _each_metric(cells, old, new)])
    return described(cells, shift, Method.FEW_PROCESSES)


def _with_at_least(count: int, samples: pl.DataFrame) -> pl.DataFrame:
    """Return the `samples` of only those compared values that have at least `count` samples."""
    return samples.filter(pl.len().over(CELL) >= count)


def _end_to_end(samples: pl.DataFrame) -> tuple[pl.DataFrame, Samples]:
    """Convert a frame of samples to arrays, grouped by the compared value that they belong to.

    Return a frame with a row for each value, and the samples in the same order. The frame has the value's id
    (CELL), the count `samples`, and `is_log`, which says that the samples are logarithms. Its `scale` is the
    size of a 100% change: 1 for logarithms or all zeros, and otherwise the mean absolute sample.
    """
    ordered = samples.sort(CELL, maintain_order=True)
    cells = ordered.group_by(CELL, maintain_order=True).agg(
        pl.col("is_log").first(), samples=pl.len(), scale=pl.col(VALUE).abs().mean()
    )
    is_relative = pl.col("is_log") | (pl.col("scale") == 0)
    cells = cells.with_columns(scale=pl.when(is_relative).then(1.0).otherwise("scale"))
    return cells, Samples(ordered[VALUE].to_numpy(), cells["samples"].cast(pl.Int64).to_numpy())


def _side_by_side(base: pl.DataFrame, head: pl.DataFrame) -> tuple[pl.DataFrame, Samples, Samples]:
    """Convert two frames of samples to aligned arrays, for the compared values that both frames have.

    Return a frame with a row for each such value, then the base's samples and the head's in that order. The
    frame's column `samples` is the smaller of the two sides' counts.
    """
    cells, old = _end_to_end(base.join(head, on=CELL, how="semi"))
    _, new = _end_to_end(head.join(base, on=CELL, how="semi"))
    return cells.with_columns(samples=pl.Series(np.minimum(old.counts, new.counts))), old, new


def _each_metric(
    cells: pl.DataFrame, base: Samples, head: Samples
) -> Iterator[tuple[Samples, Samples, Floats]]:
    """Divide what `_side_by_side` returns into each metric's base samples, head samples and scales."""
    parts, scale = list(rows_by_metric(cells).values()), cells["scale"].to_numpy()
    return zip(base.split(parts), head.split(parts), (scale[part] for part in parts), strict=True)


def _chance_of_the_mix(cells: pl.DataFrame, base: Samples, head: Samples) -> Floats:
    """Return `chance_of_the_mix` for each row of `cells`. A row learns only from those of its metric."""
    return np.concatenate([chance_of_the_mix(old, new) for old, new, _ in _each_metric(cells, base, head)])


def _with_two_modes(cells: pl.DataFrame, base: Samples, head: Samples) -> pl.DataFrame:
    """Add the column `two_modes`, which is true where the base's or the head's samples form two clusters.

    `base` and `head` hold the samples for each row of `cells`, in the same order.
    """
    # The search keeps a running sum, in which a metric of huge values would drown the next one.
    two_modes = [
        has_two_modes(old, MIN_EFFECT * scale) | has_two_modes(new, MIN_EFFECT * scale)
        for old, new, scale in _each_metric(cells, base, head)
    ]
    return cells.with_columns(two_modes=pl.Series(np.concatenate(two_modes)))


def with_rare_modes(tested: pl.DataFrame, base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Return the test results `tested`, with a wider interval wherever one side has clearly more outliers.

    Such a row is marked in `has_rare_mode`, and its interval is stretched to hold the difference of the
    plain means. So a slowdown in one sample of ten is never called unchanged. `base` and `head` hold the raw
    samples, as logarithms where they are all positive.
    """
    cells, old, new = _side_by_side(*(_with_at_least(_FEWEST_WITH_A_TAIL, side) for side in (base, head)))
    if not cells.height:
        return tested
    differ = chance_of_the_outliers(old, new, MIN_EFFECT * cells["scale"].to_numpy()) <= ALPHA
    means = new.sums(new.values) / new.counts - old.sums(old.values) / old.counts
    rare = cells.select(CELL, "is_log", of_means=pl.Series(means)).filter(differ)
    return (
        tested.join(rare, on=[CELL, "is_log"], how="left", maintain_order="left")
        .with_columns(
            low=pl.min_horizontal("low", "of_means"),
            high=pl.max_horizontal("high", "of_means"),
            has_rare_mode=pl.col("of_means").is_not_null(),
        )
        .drop("of_means")
    )
