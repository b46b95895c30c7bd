"""Tell which samples were taken in the same layout, and so count as one piece of evidence."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.stats.methods import SAMPLES_OF_A_RUN
from optstat.model.table import SAMPLE


def unit_of_sample(layouts: Sequence[Sequence[int]]) -> pl.Expr:
    """Return an expression for the number of the first sample that was taken in the layout of each sample.

    `layouts` has the layout of each sample for each pooled run, as `Meta.layouts` does. Runs share no layout,
    and a sample that is not listed is a unit of its own.
    """
    units: dict[int, int] = {}
    for position, of_samples in enumerate(layouts):
        firsts: dict[int, int] = {}
        for sample, layout in enumerate(of_samples, position * SAMPLES_OF_A_RUN):
            units[sample] = firsts.setdefault(layout, sample)
    return pl.col(SAMPLE).cast(pl.Int64).replace(units)
