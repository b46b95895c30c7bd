"""Find the steps in the series of one metric."""

import numpy as np
import polars as pl

from optstat.compare.series.gathering import VARIES, Series
from optstat.compare.verdicts import verdict_by_direction
from optstat.model.catalog import traits_of
from optstat.model.query.summaries import VALUE
from optstat.model.table import ROW
from optstat.model.text.wording import counted, some_of

_FEW_POINTS = 5


def steps_of(
    series: Series, inputs: pl.DataFrame, min_effect: float, warnings: list[str], *, is_exact_by_nature: bool
) -> pl.DataFrame:
    """Find the lasting changes in a metric's history, and return a frame with a row for each, largest first.

    Its columns include `before`, `after`, `ratio` and `verdict`. It also gets `system` and `commit` from
    `inputs`, which has those for each position (`index`) in the history.

    For an exact metric, every change counts. For a noisy one, a change must be statistically significant and
    at least the fraction `min_effect`. With `is_exact_by_nature`, a noisy metric is treated as exact in the
    table rows whose repeated samples never differ. Any doubts are appended to `warnings`.
    """
    points = series.points.drop(VARIES)
    if not series.metric.noisy:
        steps = _every_change(points, series.identity)
        if traits_of(series.table).may_hide_noise and 2 * steps.height > points.height > _FEW_POINTS:
            name = series.metric.name
            warnings.append(f"{name} is taken as exact; if it is measured, pass --declare {name}=noisy")
    elif is_exact_by_nature:
        is_noisy = series.points.select(pl.col(VARIES).any().over(series.identity)).to_series()
        if rows := points.filter(is_noisy)[ROW].unique(maintain_order=True).to_list():
            warnings.append(
                f"{series.metric.name} varies between the samples of {_named_rows(series, rows)}: "
                "taken as noisy there, and as exact in any other row"
            )
        exact = _every_change(points.filter(~is_noisy), series.identity)
        noisy = _significant_steps(series, points.filter(is_noisy), min_effect, warnings)
        steps = pl.concat([exact, noisy], how="diagonal_relaxed") if noisy.height else exact
    else:
        steps = _significant_steps(series, points, min_effect, warnings)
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


def _every_change(points: pl.DataFrame, identity: list[str]) -> pl.DataFrame:
    """Return a frame of the `points` whose value differs from the previous point of the same series.

    The columns named in `identity` say which series a point belongs to, and `points` must be sorted by series
    and then by time. The result has the two values in `before` and `after`, and a null `p_value`.
    """
    is_same_series = pl.all_horizontal(pl.col(identity) == pl.col(identity).shift())
    steps = points.with_columns(
        before=pl.when(is_same_series).then(pl.col(VALUE).shift()), p_value=pl.lit(None, pl.Float64)
    )
    return steps.rename({VALUE: "after"}).filter(pl.col("before") != pl.col("after"))


def _significant_steps(
    series: Series, points: pl.DataFrame, min_effect: float, warnings: list[str]
) -> pl.DataFrame:
    """Return a frame with a row for each statistically significant change of level in a noisy metric.

    `points` is the part of `series.points` to search. Each result row identifies the first point after the
    change, and has the levels `before` and `after` and the `p_value`. A change must be at least the fraction
    `min_effect`. Notes on series that are too short, or that jump between two typical values, are appended to
    `warnings`.
    """
    from optstat.compare.series.change_points import SHORTEST, find_steps

    values = points[VALUE].cast(pl.Float64).to_numpy()
    lengths = points.group_by(series.identity, maintain_order=True).len()["len"].cast(pl.Int64).to_numpy()
    is_long = lengths >= 2 * SHORTEST
    starts = (lengths.cumsum() - lengths)[is_long].tolist()
    if short := int((~is_long).sum()):
        warnings.append(
            f"{series.metric.name}: {short:,} of {len(lengths):,} series have too few points to judge"
        )
    findings = find_steps(
        [values[start : start + length] for start, length in zip(starts, lengths[is_long], strict=True)],
        min_effect,
    )
    # Modes that are closer than the least change of interest cannot be mistaken for one.
    modes = {
        points[ROW][starts[number]]: ratio
        for number, ratio in findings.modes.items()
        if ratio is None or ratio > 1 + min_effect
    }
    if modes:
        warnings.append(_two_modes_warning(series, modes))
    rows = [
        (starts[number] + place, *figures)
        for number, steps in findings.steps.items()
        for place, *figures in steps
    ]
    steps = pl.DataFrame(
        rows, {"place": pl.Int64, **dict.fromkeys(("before", "after", "p_value"), pl.Float64)}, orient="row"
    )
    return points.drop(VALUE)[steps["place"]].hstack(steps.drop("place"))


def _two_modes_warning(series: Series, modes: dict[int, float | None]) -> str:
    """Return a warning that a metric jumps between two typical values (modes) in some table rows.

    The keys of `modes` are those rows' positions in `series.labels`. Each value is the higher mode divided by
    the lower, or None if the row's values are not all positive.
    """
    ratios = [ratio for ratio in modes.values() if ratio]
    apart = f", about {np.median(ratios) - 1:.0%} apart," if ratios else ""
    return (
        f"{series.metric.name} jumps between two modes{apart} in {_named_rows(series, list(modes))}: "
        "a short stay in one mode is not taken as a step"
    )


def _named_rows(series: Series, rows: list[int]) -> str:
    """Return text such as "2 rows (parse, sort)", which counts the `rows` and names the first few.

    `rows` are positions in `series.labels`.
    """
    keys = series.labels.select(series.keys)[rows]
    names = some_of(" ".join(str(part) for part in key if part is not None) for key in keys.rows())
    return f"{counted(len(rows), 'row')} ({names})"
