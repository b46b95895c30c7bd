"""Estimate how far each cell of a noisy metric moved, from its samples or their summaries.

docs/statistics.md describes the methods.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from optstat.compare.match.cells import CELL
from optstat.compare.stats.controls import by_controls
from optstat.compare.stats.methods import METHODS, Method
from optstat.compare.stats.run_effects import run_medians
from optstat.model.estimates import (
    ALPHA,
    CAPTURE_DRIFT,
    Mean,
    Samples,
    Shift,
    paired_shift,
    shift_of_means,
    unpaired_shift,
)
from optstat.model.query.summaries import VALUE, statistic
from optstat.model.table import SAMPLE

SHIFT_FIELDS = tuple(field.name for field in fields(Shift))
# `low`, `estimate` and `high` are logarithms of ratios, or where values are not all positive, differences.
SCHEMA = pl.Schema(
    {
        CELL: pl.UInt32(),
        "method": METHODS,
        "is_log": pl.Boolean(),
        "samples": pl.Int64(),
        **dict.fromkeys((*SHIFT_FIELDS, "low", "high", "p_value", "least_p"), pl.Float64()),
    }
)


@dataclass(frozen=True)
class Measurements:
    """One side's raw samples of a metric and its summary of each cell, both labelled by CELL."""

    samples: pl.DataFrame
    summaries: pl.DataFrame


def evidence(
    base: Measurements,
    head: Measurements,
    *,
    is_paired: bool,
    is_one_capture: bool,
    floor: float | None,
    controlled: pl.DataFrame,
) -> pl.DataFrame:
    """Return a row of SCHEMA for each cell that can be tested, by the strongest method that its data allow.

    `controlled` has the cells that may be held against those whose code did not change.
    """
    samples = scaled_samples(base, head, floor)
    summaries = _both_summaries(base, head, floor)
    tested = pl.DataFrame(schema=SCHEMA)

    def methods() -> Iterator[pl.DataFrame]:
        if is_paired and not is_one_capture:
            yield _paired(*samples)

        def untested() -> tuple[pl.DataFrame, pl.DataFrame]:
            return samples[0].join(tested, on=CELL, how="anti"), samples[1].join(tested, on=CELL, how="anti")

        yield _unpaired(*run_medians(*untested()), Method.RUN_MEDIANS)
        yield _unpaired(*untested(), Method.ONE_CAPTURE if is_one_capture else Method.UNPAIRED)
        yield _by_means(summaries.join(tested, on=CELL, how="anti"))
        yield _by_ranges(summaries.join(tested, on=CELL, how="anti"))
        yield _by_controls(controlled.join(tested, on=CELL, how="anti"))

    for rows in methods():
        tested = pl.concat([tested, rows], how="diagonal_relaxed")
    return tested


def scaled_samples(
    base: Measurements, head: Measurements, floor: float | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the samples of base and head, as logarithms in the cells where all of them are positive.

    The column `is_log` marks those cells. Values are first raised to the floor.
    """
    sides = [side.samples.with_columns(pl.col(VALUE).clip(lower_bound=floor)) for side in (base, head)]
    linear = pl.concat([side.filter(pl.col(VALUE) <= 0)[CELL] for side in sides])
    is_log = ~pl.col(CELL).is_in(linear.implode())
    value = pl.when(is_log).then(pl.col(VALUE).log()).otherwise(VALUE).alias(VALUE)
    return sides[0].with_columns(value, is_log=is_log), sides[1].with_columns(value, is_log=is_log)


def paired_differences(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Return head less base, as VALUE, for each sample number that both sides have of a cell."""
    pairs = head.join(base.select(CELL, SAMPLE, subtrahend=VALUE), on=[CELL, SAMPLE])
    return pairs.with_columns(pl.col(VALUE) - pl.col("subtrahend")).drop("subtrahend")


def _repeated(samples: pl.DataFrame) -> pl.DataFrame:
    """Return the samples of the cells that have more than one."""
    return samples.filter(pl.len().over(CELL) > 1)


def _end_to_end(samples: pl.DataFrame) -> tuple[pl.DataFrame, Samples]:
    """Return a row for each cell with its number of samples, and the samples as arrays in that order."""
    ordered = samples.sort(CELL)
    cells = ordered.group_by(CELL, maintain_order=True).agg(pl.col("is_log").first(), samples=pl.len())
    return cells, Samples(ordered[VALUE].to_numpy(), cells["samples"].cast(pl.Int64).to_numpy())


def _described(cells: pl.DataFrame, shift: Shift, method: Method) -> pl.DataFrame:
    """Return rows of SCHEMA that give each cell its shift, with the interval and the p-value."""
    margin = shift.margin()
    columns = asdict(shift) | {"low": shift.estimate - margin, "high": shift.estimate + margin}
    figures = pl.DataFrame(columns | {"p_value": shift.p_value})
    return cells.select(CELL, "is_log", "samples", method=pl.lit(method, METHODS)).hstack(figures)


def _paired(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Test the paired differences of the cells in which most samples of the smaller side have a partner."""
    sizes = pl.concat([side.group_by(CELL).len("size") for side in (base, head)]).group_by(CELL).min()
    pairs = (
        paired_differences(base, head).join(sizes, on=CELL).filter(2 * pl.len().over(CELL) > pl.col("size"))
    )
    cells, differences = _end_to_end(_repeated(pairs))
    return _described(cells, paired_shift(differences), Method.PAIRED) if cells.height else pl.DataFrame()


def _unpaired(base: pl.DataFrame, head: pl.DataFrame, method: Method) -> pl.DataFrame:
    """Test the two sides as independent samples, in the cells where each has at least two."""
    base, head = _repeated(base), _repeated(head)
    cells, old = _end_to_end(base.join(head, on=CELL, how="semi"))
    _, new = _end_to_end(head.join(base, on=CELL, how="semi"))
    if not cells.height:
        return pl.DataFrame()
    fewer = pl.Series("samples", np.minimum(old.counts, new.counts))
    shift = unpaired_shift(old, new)
    if method is Method.ONE_CAPTURE:
        scale = np.where(cells["is_log"].to_numpy(), 1, np.abs(old.sums(old.values)) / old.counts)
        shift = shift.within_one_capture(fewer.to_numpy(), CAPTURE_DRIFT * scale)
    return _described(cells.with_columns(fewer), shift, method)


def _both_summaries(base: Measurements, head: Measurements, floor: float | None) -> pl.DataFrame:
    """Return both sides' summaries, in columns such as `base_p10`, for cells with repeated samples."""

    def named(side: Measurements, name: str) -> pl.DataFrame:
        levels = ("median", "mean", "p10", "p90", "min", "max")
        return side.summaries.filter(pl.col(statistic("count")) > 1).select(
            CELL,
            pl.col(statistic("count")).cast(pl.Int64).alias(f"{name}_count"),
            pl.col(statistic("deviation")).cast(pl.Float64).alias(f"{name}_deviation"),
            *(
                pl.col(statistic(f)).cast(pl.Float64).clip(lower_bound=floor).alias(f"{name}_{f}")
                for f in levels
            ),
        )

    both = named(base, "base").join(named(head, "head"), on=CELL)
    return both.with_columns(samples=pl.min_horizontal("base_count", "head_count"))


def _by_means(summaries: pl.DataFrame) -> pl.DataFrame:
    """Apply Welch's test to the cells for which both sides give a mean and a deviation."""
    cells = summaries.drop_nulls(["base_mean", "base_deviation", "head_mean", "head_deviation"])
    cells = cells.with_columns(is_log=pl.min_horizontal("base_mean", "head_mean") > 0)

    def mean_of(side: str) -> Mean:
        mean, deviation, count = (pl.col(f"{side}_{name}") for name in ("mean", "deviation", "count"))
        parts = cells.select(
            value=pl.when("is_log").then(mean.log()).otherwise(mean),
            variance=pl.when("is_log").then(deviation / mean).otherwise(deviation) ** 2 / count,
            freedom=count - 1.0,
        )
        return Mean(*(part.to_numpy() for part in parts))

    return _described(cells, shift_of_means(mean_of("base"), mean_of("head")), Method.MEANS)


def _by_controls(cells: pl.DataFrame) -> pl.DataFrame:
    """Test single samples against the controls. The controls themselves get an interval and no p-value."""
    usable, shift = by_controls(cells)
    described = _described(usable.with_columns(is_log=True, samples=1), shift, Method.AGAINST_CONTROLS)
    return described.with_columns(
        method=pl.when(usable["same_code"]).then(pl.lit(Method.IS_CONTROL, METHODS)).otherwise("method"),
        p_value=pl.when(~usable["same_code"]).then("p_value"),
    )


def _by_ranges(summaries: pl.DataFrame) -> pl.DataFrame:
    """Test the cells that give only two order statistics a side, which prove a change only if the ranges do
    not meet.
    """
    for side in ("base", "head"):
        has_deciles = pl.col(f"{side}_p10").is_not_null() & pl.col(f"{side}_p90").is_not_null()
        count = pl.col(f"{side}_count")
        summaries = summaries.with_columns(
            pl.when(has_deciles).then(f"{side}_p10").otherwise(f"{side}_min").alias(f"{side}_low"),
            pl.when(has_deciles).then(f"{side}_p90").otherwise(f"{side}_max").alias(f"{side}_high"),
            # How many samples may lie beyond either end of the range.
            pl.when(has_deciles).then(count // 10).otherwise(0).alias(f"{side}_beyond"),
        )
    ends = ["base_low", "base_high", "head_low", "head_high"]
    are_ordered = (
        pl.coalesce(f"{side}_median", f"{side}_low").is_between(f"{side}_low", f"{side}_high")
        for side in ("base", "head")
    )
    cells = summaries.filter(*are_ordered).with_columns(is_log=pl.min_horizontal(ends) > 0)
    if not cells.height:
        return pl.DataFrame()
    cells = cells.with_columns(pl.when("is_log").then(pl.col(n).log()).otherwise(n).alias(n) for n in ends)
    low, high = pl.col("head_low") - pl.col("base_high"), pl.col("head_high") - pl.col("base_low")
    chance = _chance_of_a_gap(
        *(cells[f"{s}_{n}"].to_numpy() for n in ("count", "beyond") for s in ("base", "head"))
    )
    p_value = pl.when((low > 0) | (high < 0)).then("least_p")
    # With three samples a side, even a gap proves nothing.
    telling = cells.with_columns(least_p=pl.Series(chance)).filter(pl.col("least_p") <= ALPHA)
    return telling.select(
        CELL,
        "is_log",
        "samples",
        "least_p",
        method=pl.lit(Method.RANGES, METHODS),
        low=low,
        high=high,
        p_value=p_value,
    )


def _chance_of_a_gap(base: Any, head: Any, base_beyond: Any, head_beyond: Any) -> Any:
    """Return the probability that two sides from one distribution would give ranges that do not meet.

    `base` and `head` count the samples. The `beyond` arguments count those outside each end of a side's
    range.
    """
    from scipy.stats import hypergeom

    # A larger count only makes a gap less likely, and would take long to sum.
    shrink = np.maximum(np.maximum(base, head) // 1000, 1)
    base, head = np.maximum(base // shrink, 2), np.maximum(head // shrink, 2)
    base_beyond, head_beyond = -(-base_beyond // shrink), -(-head_beyond // shrink)
    below = base - base_beyond
    return np.minimum(2 * hypergeom.sf(below - 1, base + head, base, below + head_beyond), 1)
