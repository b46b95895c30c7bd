"""Notice when pooled runs differ by more than the repetitions inside one run do.

The repetitions of one process share its layout and its moment, so they may agree more than two runs would.
"""

import polars as pl
from scipy.special import bdtrc, fdtrc

from optstat.compare.match.cells import CELL
from optstat.compare.stats.methods import SAMPLES_OF_A_RUN
from optstat.compare.stats.tested_cells import rows_by_metric
from optstat.model.query.summaries import VALUE
from optstat.model.table import SAMPLE

_IN_ONE_CELL, _IN_ALL_CELLS = 0.1, 0.01


def run_medians(base: pl.DataFrame, head: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return one median for each run, for the values whose runs differ more than their repetitions explain.

    `base` and `head` each hold the samples of several merged runs, and a frame of medians is returned for
    each. An F-test picks the values. If far more of a metric's values show such a difference than chance
    would give, all its tested values are picked. Both frames are empty if a side has only one run.
    """
    if not all((side[SAMPLE] >= SAMPLES_OF_A_RUN).any() for side in (base, head)):
        return base.clear(), head.clear()
    value, size = pl.col(VALUE), pl.col("size")
    old, new = (
        side.group_by(CELL, "is_log", pl.col(SAMPLE) // SAMPLES_OF_A_RUN)
        .agg(value.median(), size=pl.len(), mean=value.mean(), within=((value - value.mean()) ** 2).sum())
        .filter(pl.len().over(CELL) > 1)
        .with_columns(centre=((pl.col("mean") * size).sum() / size.sum()).over(CELL))
        for side in (base, head)
    )
    both = pl.concat([old.join(new, on=CELL, how="semi"), new.join(old, on=CELL, how="semi")])
    cells = both.group_by(CELL).agg(
        runs=pl.len() - 2.0,
        rest=size.sum() - pl.len(),
        between=(size * (pl.col("mean") - pl.col("centre")) ** 2).sum(),
        within=pl.sum("within"),
    )
    cells = cells.filter(pl.col("rest") > 0, pl.col("between") > 0).sort(CELL)
    ratios = cells["between"] * cells["rest"] / (cells["within"] * cells["runs"])
    differ = fdtrc(cells["runs"].to_numpy(), cells["rest"].to_numpy(), ratios.to_numpy()) < _IN_ONE_CELL
    for rows in rows_by_metric(cells).values():
        # Where many cells of a metric show it, the others have only hidden it by chance.
        own = differ[rows]
        if own.any() and bdtrc(own.sum() - 1, len(own), _IN_ONE_CELL) < _IN_ALL_CELLS:
            differ[rows] = True
    chosen = cells.filter(differ)
    return old.join(chosen, on=CELL, how="semi"), new.join(chosen, on=CELL, how="semi")
