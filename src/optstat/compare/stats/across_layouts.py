"""Reduce samples to one for each layout, and estimate the spread that layout alone gives.

docs/layouts.md describes both.
"""

import numpy as np
import polars as pl
from scipy.special import chdtri, fdtri

from optstat.compare.match.cells import CELL
from optstat.compare.stats.layout_units import unit_of_sample
from optstat.compare.stats.methods import Design
from optstat.compare.stats.on_samples import paired_differences
from optstat.model.estimates import ALPHA
from optstat.model.query.summaries import VALUE
from optstat.model.table import SAMPLE

_FEWEST_REPEATED = 4  # With fewer layouts that were run again, nothing is said of the spread.


def one_for_each_layout(
    base: pl.DataFrame, head: pl.DataFrame, design: Design
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the frames of samples `base` and `head`, with the median of each layout in place of its samples.

    Where samples are pairs, the head's figure is the base's plus the median of the pairs' differences, so
    that a machine's drift still cancels. The samples must already be on the scale on which they are tested.
    """
    if not design.has_layouts:
        return base, head

    def medians(samples: pl.DataFrame, unit: pl.Expr) -> pl.DataFrame:
        return samples.group_by(CELL, "is_log", unit).agg(pl.col(VALUE).median()).sort(CELL, SAMPLE)

    units = _units(design)
    old, new = map(medians, (base, head), units)
    if design.is_paired:
        changes = medians(paired_differences(base, head), units[0]).select(CELL, SAMPLE, change=VALUE)
        shifted = old.join(changes, on=[CELL, SAMPLE]).select(CELL, SAMPLE, pl.col(VALUE) + pl.col("change"))
        new = new.update(shifted, on=[CELL, SAMPLE])
    return old, new


def layout_figures(base: pl.DataFrame, head: pl.DataFrame, design: Design) -> pl.DataFrame:
    """Return a frame with what the samples `base` and `head` show about layout, for each compared value.

    `layouts` counts those of the side that has fewer. `layout_spread` is the relative deviation between links
    of the same code, and is null unless it stands out from the noise. `layout_spread_high` is its 95% upper
    bound. Both need pairs, in which drift cancels, and layouts that were run more than once.
    """
    units = _units(design)
    counts = (
        side.group_by(CELL).agg(layouts=unit.n_unique())
        for side, unit in zip((base, head), units, strict=True)
    )
    figures = pl.concat(counts).group_by(CELL).agg(pl.col("layouts").min().cast(pl.Int64))
    if not all(design.is_relinked):
        figures = figures.with_columns(layouts=pl.lit(1, pl.Int64))
    differences = paired_differences(base, head).filter(
        pl.col("is_log") & design.is_paired & any(design.is_relinked)
    )
    return figures.join(_spreads(differences, units[0], sum(design.is_relinked)), on=CELL, how="left")


def _units(design: Design) -> tuple[pl.Expr, pl.Expr]:
    """Return expressions for the unit of each of the base's and the head's samples. A pair has one unit."""
    old, new = design.layouts
    if design.is_paired:
        old = new = max(old, new, key=lambda runs: sum(map(len, runs)))
    return unit_of_sample(old), unit_of_sample(new)


def _spreads(differences: pl.DataFrame, unit: pl.Expr, relinked_sides: int) -> pl.DataFrame:
    """Return `layout_spread` and its bound for each value, by an analysis of the variance of its log ratios.

    What differs between the rounds of one layout is noise. What the layouts differ by beyond that comes from
    the `relinked_sides`, which are taken to share it equally.
    """
    value, size = pl.col(VALUE), pl.col("size")
    cells = (
        differences.group_by(CELL, unit)
        .agg(size=pl.len().cast(pl.Float64), mean=value.mean(), within=((value - value.mean()) ** 2).sum())
        .filter(size > 1)
        .with_columns(centre=((pl.col("mean") * size).sum() / size.sum()).over(CELL))
        .group_by(CELL)
        .agg(
            freedom=pl.len() - 1.0,
            rest=size.sum() - pl.len(),
            between=(size * (pl.col("mean") - pl.col("centre")) ** 2).sum(),
            within=pl.sum("within"),
            weight=size.sum() - (size**2).sum() / size.sum(),
        )
        .filter(pl.col("freedom") >= _FEWEST_REPEATED - 1)
    )
    freedom, rest = cells["freedom"].to_numpy(), cells["rest"].to_numpy()
    between, within = cells["between"].to_numpy() / freedom, cells["within"].to_numpy() / rest
    repeats = cells["weight"].to_numpy() / freedom * relinked_sides
    stands_out = between > within * fdtri(freedom, rest, 1 - ALPHA)
    variance = np.where(stands_out, (between - within) / repeats, np.nan)
    # This is Williams and Tukey's bound, kept from reaching 0 where the layouts agree by luck.
    excess = np.maximum(between, within) - within * fdtri(freedom, rest, ALPHA)
    most = excess / repeats * freedom / chdtri(freedom, 1 - ALPHA)
    return cells.select(
        CELL,
        layout_spread=pl.Series(np.expm1(np.sqrt(variance)), dtype=pl.Float64).fill_nan(None),
        layout_spread_high=pl.Series(np.expm1(np.sqrt(most)), dtype=pl.Float64),
    )
