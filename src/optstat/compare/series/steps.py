"""Find the steps in the series of one metric."""

import numpy as np
import polars as pl

from optstat.compare.series.gathering import Series
from optstat.compare.verdicts import verdict_by_direction
from optstat.model.catalog import traits_of
from optstat.model.query.summaries import VALUE

_FEW_POINTS = 5


def steps_of(series: Series, inputs: pl.DataFrame, min_effect: float, warnings: list[str]) -> pl.DataFrame:
    """Return the steps of a Series, the largest first, each with `before`, `after`, `ratio` and `verdict`.

    Every change of an exact metric is a step. One of a noisy metric must be significant and at least
    `min_effect`. `inputs` gives the `system` and `commit` of each `index`.
    """
    if series.metric.noisy:
        steps = _significant_steps(series, min_effect, warnings)
    else:
        is_same_series = pl.all_horizontal(pl.col(series.identity) == pl.col(series.identity).shift())
        steps = series.points.with_columns(
            before=pl.when(is_same_series).then(pl.col(VALUE).shift()), p_value=pl.lit(None, pl.Float64)
        )
        steps = steps.rename({VALUE: "after"}).filter(pl.col("before") != pl.col("after"))
        if traits_of(series.table).may_hide_noise and 2 * steps.height > series.points.height > _FEW_POINTS:
            name = series.metric.name
            warnings.append(f"{name} is taken as exact; if it is measured, pass --declare {name}=noisy")
    before, after = (
        pl.col(side).cast(pl.Float64).clip(lower_bound=series.metric.floor) for side in ("before", "after")
    )
    outcome = verdict_by_direction(
        series.metric, is_same=pl.lit(False), is_higher=pl.col("after") > pl.col("before")
    )
    steps = steps.join(inputs, on="index").with_columns(
        ratio=pl.when(before > 0, after > 0).then(after / before),
        verdict=outcome.cast(pl.String),
    )
    size = pl.col("ratio").log().abs() if series.metric.noisy else (after - before).abs()
    return steps.sort(pl.col("ratio").is_null(), -size, "index", *series.identity, nulls_last=True)


def _significant_steps(series: Series, min_effect: float, warnings: list[str]) -> pl.DataFrame:
    """Return the place, `before`, `after` and `p_value` of each real step in a noisy metric.

    The series of all rows are corrected together for false discoveries, as the rows of a diff are.
    """
    from optstat.compare.series.change_points import SHORTEST, Candidate, candidates
    from optstat.compare.stats.significance import discovery_level

    values = series.points[VALUE].cast(pl.Float64).to_numpy()
    lengths = (
        series.points.group_by(series.identity, maintain_order=True).len()["len"].cast(pl.Int64).to_numpy()
    )
    starts = lengths.cumsum() - lengths
    by_start: dict[int, Candidate] = {}
    for length in np.unique(lengths):
        group = starts[lengths == length]
        by_start |= {
            group[row]: candidate
            for row, candidate in candidates(values[group[:, None] + np.arange(length)]).items()
        }
    short = int((lengths < 2 * SHORTEST).sum())
    if short:
        warnings.append(
            f"{series.metric.name}: {short:,} of {len(lengths):,} series have too few points to judge"
        )
    chances = {start: candidate.strongest() for start, candidate in by_start.items()}
    level = discovery_level(np.array(list(chances.values())), len(lengths) - short)
    rows = [
        (int(start + cut), *figures)
        for start, candidate in by_start.items()
        if chances[start] <= level
        for cut, *figures in candidate.steps(level, min_effect)
    ]
    steps = pl.DataFrame(
        rows, {"place": pl.Int64, **dict.fromkeys(("before", "after", "p_value"), pl.Float64)}, orient="row"
    )
    return series.points.drop(VALUE)[steps["place"]].hstack(steps.drop("place"))
