"""Give each cell of a metric its verdict. A cell is one pair of rows at one index of the dimensions.

The cells of every metric, exact or noisy, have the same columns:

- those of `paired_cells`: the two row numbers, `state`, `same_code`, the dimensions, `base` and `head`;
- `verdict`, and `untested`, which marks an inconclusive cell that had too few samples for any test;
- those of TEST_COLUMNS, which are null wherever no test was made.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from optstat.compare.match.cells import (
    CELL,
    CELLS_OF_A_METRIC,
    by_cell,
    metric_of_cell,
    paired_cells,
    stacked_samples_by_cell,
)
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.stats.methods import LAYOUT_COLUMNS, METHODS, Design
from optstat.compare.verdicts import verdict, verdict_by_direction
from optstat.model.catalog import FEWEST_CONTROLS, traits_of
from optstat.model.columns import Metric
from optstat.model.query.summaries import statistic, summarise_each
from optstat.model.table import LARGE, PLAIN, ROW, Table

if TYPE_CHECKING:
    from optstat.compare.stats.significance import Judgement

TEST_COLUMNS = pl.Schema(
    {
        CELL: pl.Int64(),  # numbers the cells, so that samples can refer to them
        "method": METHODS,
        "tested_ratio": pl.Float64(),  # the paired estimate, or else the ratio of the medians
        "ratio_low": pl.Float64(),
        "ratio_high": pl.Float64(),
        "p_value": pl.Float64(),
        "direction": pl.Int8(),  # 1 or -1 for a change, 0 for none, null if that is still open
        "undrifted_ratio": pl.Float64(),  # what a gate holds: without the controls' drift or a jump of modes
        "detectable": pl.Float64(),  # the smallest relative change that the test would probably have found
        "samples_needed": pl.Int64(),
        "two_modes": pl.Boolean(),  # whether the samples of either side fall into two distinct clusters
        "has_rare_mode": pl.Boolean(),  # whether outliers are clearly more common on one side
        **LAYOUT_COLUMNS,
    }
)


def exact_cells(pairing: Pairing, metric: Metric, *, is_comparable: bool) -> pl.DataFrame:
    """Compare a metric that has no noise, so that any difference between base and head is a change.

    Return a frame with a row for each pair of values, whose columns include `base`, `head` and `verdict`. If
    `is_comparable` is False, as for units that do not convert, every verdict is `not_compared`.
    """
    base, head = pl.col("base"), pl.col("head")
    outcome = verdict_by_direction(metric, is_same=head == base, is_higher=head > base)
    cells = _with_blank_tests(paired_cells(pairing, metric, is_comparable=is_comparable))
    return cells.with_columns(verdict=_where_matched(outcome), untested=False)


def like_metrics(pairing: Pairing, metrics: Sequence[Metric], design: Design) -> list[list[Metric]]:
    """Divide noisy metrics into batches that `noisy_cells` can compare in one pass.

    The metrics of a batch are stored and tested in the same way, and are few enough to take little memory.
    The first stands for them all, so they must agree in everything that a test or a verdict asks of a metric.
    """
    tables = (pairing.base, pairing.head)

    def kind(metric: Metric) -> Hashable:
        name = metric.name
        stored = (
            tuple((shape, table.frames[shape][name].dtype) for shape in table.shapes_of(name))
            for table in tables
        )
        sampled = (
            name in names for names in (design.one_process, design.one_capture, design.exact_unless_varied)
        )
        return (metric.better, metric.floor, metric.of_build, tuple(metric.dims), *stored, *sampled)

    by_kind: dict[Hashable, list[Metric]] = {}
    for metric in metrics:
        by_kind.setdefault(kind(metric), []).append(metric)
    size = max(LARGE // max(1, *(frame.height for table in tables for frame in table.frames.values())), 1)
    return [like[start : start + size] for like in by_kind.values() for start in range(0, len(like), size)]


def noisy_cells(
    pairing: Pairing, metrics: Sequence[Metric], design: Design, *, is_comparable: bool
) -> list[tuple[pl.DataFrame, "Judgement | None"]]:
    """Compare noisy metrics between base and head with statistical tests, whose settings are `design`.

    `metrics` is a batch of `like_metrics`. They share the steps, whose fixed cost is most of the time for a
    small table, but no metric's result depends on another.

    Return for each a frame and the tests' detailed results, which are None if there was too little data for
    any test. The frame has a row for each pair of values, with columns such as `base`, `head`, `p_value` and
    `verdict`. If `is_comparable` is False, every verdict is `not_compared`.
    """
    summaries = cache(partial(summarise_each, metrics=metrics))

    def cells_of(place: int, metric: Metric) -> pl.DataFrame:
        return paired_cells(
            pairing, metric, is_comparable=is_comparable, summaries=lambda table: summaries(table)[place]
        )

    parts = [cells_of(place, metric) for place, metric in enumerate(metrics)]
    ids = np.concatenate(
        [place * CELLS_OF_A_METRIC + np.arange(part.height) for place, part in enumerate(parts)]
    )
    cells = pl.concat(parts, how="vertical_relaxed", rechunk=True).with_columns(
        pl.Series(CELL, ids), ratio=_matched_ratio(metrics[0])
    )
    judgement = _judgement(pairing, metrics, design, cells.filter(state="matched"), summaries)
    results = _with_verdicts(cells, metrics[0], judgement).select(*TEST_COLUMNS, "verdict", "untested")
    compared, start = [], 0
    for place, part in enumerate(parts):
        is_judged = judgement and place in judgement.sizes
        compared.append((part.hstack(results.slice(start, part.height)), judgement if is_judged else None))
        start += part.height
    return compared


def _with_verdicts(cells: pl.DataFrame, metric: Metric, judgement: "Judgement | None") -> pl.DataFrame:
    """Return the `cells` of noisy metrics like `metric`, with their test results and their verdicts."""
    if judgement is None:
        cells = _with_blank_tests(cells.rename({"ratio": "tested_ratio"}))
    else:
        tests = judgement.cells.rename({"ratio": "tested_ratio"}).select(*TEST_COLUMNS)
        is_judged = metric_of_cell().is_in(list(judgement.sizes))
        cells = cells.join(tests, on=CELL, how="left", maintain_order="left").with_columns(
            tested_ratio=pl.when(is_judged).then("tested_ratio").otherwise("ratio")
        )
    direction = pl.col("direction")
    outcome = (
        pl.when(direction.is_null())
        .then(verdict("inconclusive"))
        .otherwise(verdict_by_direction(metric, is_same=direction == 0, is_higher=direction > 0))
    )
    is_untested = (pl.col("state") == "matched") & pl.col("method").is_null()
    return cells.with_columns(verdict=_where_matched(outcome), untested=is_untested)


def with_ratio(cells: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Return a frame of a metric's compared values, `cells`, with the column `ratio` added.

    The ratio is head / base or, for a noisy metric, the statistical test's estimate of that. It is added only
    on demand, because there may be millions of rows that nobody looks at.
    """
    return cells.with_columns(ratio=pl.col("tested_ratio") if metric.noisy else _matched_ratio(metric))


def plain_change() -> pl.Expr:
    """Return an expression for the head's value less the base's, in which a missing value counts as 0."""
    return pl.col("head").cast(pl.Float64).fill_null(0) - pl.col("base").cast(pl.Float64).fill_null(0)


def plain_ratio(metric: Metric) -> pl.Expr:
    """Return an expression for the column `head` divided by the column `base`.

    If the metric declares a `floor`, smaller values are first raised to it. The ratio is null unless both
    values are then positive.
    """
    base, head = (pl.col(side).cast(pl.Float64) for side in ("base", "head"))
    if metric.floor:
        base, head = base.clip(lower_bound=metric.floor), head.clip(lower_bound=metric.floor)
    return pl.when((base > 0) & (head > 0) & (head / base).is_finite()).then(head / base)


def follows_code(table: str, metric: Metric) -> bool:
    """Return whether identical machine code should give the same value of this metric in the named table.

    That is true of code size or run time, but not of a measure of the build, such as compile time.
    """
    return not (traits_of(table).describes_build or metric.of_build)


def _matched_ratio(metric: Metric) -> pl.Expr:
    return pl.when(pl.col("state") == "matched").then(plain_ratio(metric))


def _where_matched(outcome: pl.Expr) -> pl.Expr:
    """Return an expression for a row's verdict: `outcome` if both base and head have a value to compare.

    For any other row, the verdict is its column `state`, which says why not, such as `only_base`.
    """
    return pl.when(pl.col("state") == "matched").then(outcome).otherwise("state")


def _with_blank_tests(cells: pl.DataFrame) -> pl.DataFrame:
    """Return `cells` with any missing columns of statistical test results, such as `p_value`, as nulls."""
    missing = (name for name in TEST_COLUMNS if name not in cells.columns)
    return cells.with_columns(pl.lit(None, TEST_COLUMNS[name]).alias(name) for name in missing)


def _judgement(
    pairing: Pairing,
    metrics: Sequence[Metric],
    design: Design,
    matched: pl.DataFrame,
    summaries: Callable[[Table], list[pl.DataFrame]],
) -> "Judgement | None":
    """Test statistically whether like noisy metrics changed between base and head, for each row of `matched`.

    `matched` holds the values that both sides have, and `design` the test's settings. `summaries` gives a
    table's statistics of each metric.

    A metric is left out if there is nothing to gauge its noise by: no repeated samples on either side, and
    too few rows of unchanged code. Return None if that leaves none.
    """
    metric, place, same_code = metrics[0], metric_of_cell(), pl.col("same_code")
    sides = ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    has_controls = ((same_code.sum() >= FEWEST_CONTROLS) & ~same_code.all()).over(place)
    controlled = matched.filter(has_controls & follows_code(pairing.head.name, metric))
    may_be_repeated = any(table.shapes_of(metric.name) != [PLAIN] for table, _ in sides)
    if not matched.height or not (controlled.height or may_be_repeated):
        return None
    # The stacked summaries and samples number their rows as if the table were repeated for each metric.
    matched = matched.with_columns(
        (pl.col(row) + place * table.rows.height).cast(pl.UInt32) for table, row in sides
    )
    figures = [by_cell(_stacked(summaries(table), table), metric, matched, row) for table, row in sides]
    if not (may_be_repeated and metric.name in design.exact_unless_varied):
        gauges = [controlled, *(side.filter(pl.col(statistic("count")) > 1) for side in figures)]
        gauged = pl.concat(frame.select(place) for frame in gauges).to_series().unique()
        matched, *figures = (frame.filter(place.is_in(gauged.implode())) for frame in (matched, *figures))
    if not matched.height:
        return None
    # SciPy is slow to import, and a single round needs none of it.
    from optstat.compare.stats.significance import judge
    from optstat.compare.stats.tested_cells import Measurements

    base, head = (
        Measurements(stacked_samples_by_cell(table, metrics, matched, row), side_figures)
        for (table, row), side_figures in zip(sides, figures, strict=True)
    )
    return judge(matched, base, head, metric, design, controlled=controlled)


def _stacked(summaries: Sequence[pl.DataFrame], table: Table) -> pl.DataFrame:
    """Concatenate a table's summaries of several metrics, and number the rows as `stacked_samples` does."""
    firsts = np.repeat(np.arange(len(summaries)) * table.rows.height, [frame.height for frame in summaries])
    stacked = pl.concat(summaries, how="vertical_relaxed", rechunk=True)
    return stacked.with_columns(pl.col(ROW) + pl.Series(firsts, dtype=pl.UInt32))
