"""Where a series of Runs changed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from optstat.compare.match.cells import dimension_column
from optstat.compare.match.declarations import in_common_units
from optstat.compare.match.row_identity import RowIds
from optstat.compare.output_rows import OutputRows
from optstat.compare.verdicts import verdict_by_direction
from optstat.model.catalog import MIN_EFFECT
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.query.folding import fold, folded_for_comparing
from optstat.model.query.selection import Names, Selection
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.run import Run
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table
from optstat.model.text.wording import counted, some_of

_CHANGE_FIELDS = ("index", "before", "after", "ratio", "verdict", "p_value", "system", "commit")
_FEW_POINTS = 5


@dataclass(frozen=True, eq=False)
class Series:
    """One metric of one table. `points` has ROW (of `labels`), the dimensions, `index` and VALUE."""

    table: str
    keys: tuple[str, ...]
    labels: pl.DataFrame
    metric: Metric
    points: pl.DataFrame
    steps: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def identity(self) -> list[str]:
        return [ROW, *map(dimension_column, self.metric.dims)]

    def output_rows(self, top: int | None = None) -> OutputRows:
        """Return the `top` largest steps, or all of them, as rows of the machine output."""
        steps = self.steps[:top]
        keys = self.labels.select(self.keys)[steps[ROW]]
        return OutputRows(self.table, self.metric, keys, steps, _CHANGE_FIELDS)


@dataclass(frozen=True)
class Timeline:
    """The working results of `history`, which the reports read."""

    inputs: pl.DataFrame  # the `index`, `system` and `commit` of each input
    series: list[Series]


class History:
    """The result of `history`.

    `internal` is for optstat's own modules, and is no part of the public interface.
    """

    def __init__(self, internal: Timeline, warnings: list[str]) -> None:
        self.internal = internal
        self.warnings = warnings

    @cached_property
    def changes(self) -> pl.DataFrame:
        """A frame with a row for each step as in the JSON output, and a column for each key and dimension."""
        return pl.concat(
            [series.output_rows().flat() for series in self.internal.series], how="diagonal_relaxed"
        )

    def __repr__(self) -> str:
        inputs, changes = (
            counted(self.internal.inputs.height, "input"),
            counted(self.changes.height, "change"),
        )
        return f"<History of {inputs}; {changes}>"


def history(
    runs: Sequence[Run],
    *,
    tables: Names = None,
    metrics: Names = None,
    match: str | None = None,
    by: Names = None,
    min_effect: float = MIN_EFFECT,
) -> History:
    """The Runs are in order of time. Of a single Run, its samples are the series."""
    if not runs or not 0 <= min_effect < math.inf:
        raise OptstatError("history needs Runs, and a minimum effect of 0 or more")
    selection = Selection.of(tables, metrics, match, by)
    chosen = selection.resolve(runs)
    runs, declared, warnings = in_common_units(
        [folded_for_comparing(run, selection.group_columns) for run in runs]
    )
    warnings += [f"{some_of(names)}: {text}" for text, names in _shared_warnings(runs).items()]
    series = [
        found
        for table, names in chosen.items()
        for found in _gathered(runs, table, [declared[name] for name in names], selection, warnings)
    ]
    if not any(found.points.n_unique(found.identity) < found.points.height for found in series):
        keys = series[0].keys if series and len(runs) == 1 else ()
        hint = f"; rows are told apart by {', '.join(keys)}, so call the column of the steps `commit`"
        raise OptstatError(
            f"{some_of(run.name for run in runs)}: no row was measured twice, so there is no series"
            + hint * (len(keys) > 1)
        )
    inputs = pl.DataFrame(
        {
            "index": range(len(runs)),
            "system": [run.name for run in runs],
            "commit": [_commit(run) for run in runs],
        },
        {"index": pl.Int64, "system": pl.String, "commit": pl.String},
    )
    if len(runs) == 1:
        numbers = pl.concat(found.points["index"] for found in series).unique().sort().to_frame()
        inputs = numbers.with_columns(system=pl.format("sample {}", "index"), commit=pl.lit(None, pl.String))
    stepped = [replace(found, steps=_steps(found, inputs, min_effect, warnings)) for found in series]
    return History(Timeline(inputs, stepped), warnings)


def _commit(run: Run) -> str | None:
    return str(commit) if (commit := run.meta.get("commit")) else None


def _shared_warnings(runs: Sequence[Run]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for run in runs:
        for text in run.warnings:
            names.setdefault(text, []).append(run.name)
    return names


def _gathered(
    runs: Sequence[Run], name: str, metrics: list[Metric], selection: Selection, warnings: list[str]
) -> Iterator[Series]:
    known, parts, not_ok = RowIds(), {metric.name: list[pl.DataFrame]() for metric in metrics}, 0
    tables: dict[int, Table] = {}
    for index, run in enumerate(runs):
        if (table := run.tables.get(name)) is None:
            continue
        if selection.match is not None:
            table = table.filter(selection.matching(table))
        if "linkage" in table.columns and "name" in (selection.group_columns or table.keys):
            table = table.filter(pl.col("linkage").ne_missing("nameless"))
        not_ok += int((table.rows["status"] != "ok").sum()) if "status" in table.columns else 0
        tables[index] = table
    if selection.by:
        steady = _steady_rows(tables, warnings)
        tables = {n: fold(table, runs[n].registry, selection.group_columns) for n, table in steady.items()}
    for index, table in tables.items():
        ids = known.of(table)
        for metric in (metric for metric in metrics if metric.name in table.columns):
            points = _points(table, metric, index if len(runs) > 1 else None)
            parts[metric.name].append(points.replace_column(0, ids.gather(points[ROW]).alias(ROW)))
    warnings += [f"{counted(not_ok, 'result')} in the table {name} not ok, and left out"] * bool(not_ok)
    for metric in (metric for metric in metrics if parts[metric.name]):
        points = pl.concat(parts[metric.name], how="vertical_relaxed").drop_nulls(VALUE)
        found = Series(name, known.keys, known.labels, metric, points)
        yield replace(found, points=points.sort(*found.identity, "index"))


def _steady_rows(tables: dict[int, Table], warnings: list[str]) -> dict[int, Table]:
    """A row that fails at times, or a benchmark that comes or goes, would look like a step of its group."""
    members = RowIds()
    ids = {index: members.of(table) for index, table in tables.items()}
    failed = [ids[n].filter(table.info("status").fill_null("ok") != "ok") for n, table in tables.items()]
    counts = pl.concat(own.alias(ROW) for own in ids.values()).value_counts()
    is_benchmark = all(table.name == "benchmark" for table in tables.values())
    unsteady = pl.concat([*failed, counts.filter(pl.col("count") < len(tables), is_benchmark)[ROW]]).unique()
    note = f"{counted(unsteady.len(), 'row')} not measured in every input, and so in no group"
    warnings += [note] * bool(unsteady.len())
    return {index: table.filter(~ids[index].is_in(unsteady.implode())) for index, table in tables.items()}


def _points(table: Table, metric: Metric, index: int | None) -> pl.DataFrame:
    shapes, sampled = table.shapes_of(metric.name), Shape("sample", tuple(metric.dims))
    dims = {name: dimension_column(name) for name in metric.dims}
    if index is None and sampled in shapes:
        return table.numbered(sampled, [metric.name]).rename({**dims, SAMPLE: "index", metric.name: VALUE})
    cells = (
        table.numbered(PLAIN, [metric.name]).rename({metric.name: VALUE})
        if shapes == [PLAIN]
        else summarise(table, metric)
    )
    return cells.rename(dims).select(ROW, *dims.values(), pl.lit(index or 0, pl.Int64).alias("index"), VALUE)


def _steps(series: Series, inputs: pl.DataFrame, min_effect: float, warnings: list[str]) -> pl.DataFrame:
    """Largest first."""
    if series.metric.noisy:
        steps = _significant_steps(series, min_effect, warnings)
    else:
        is_same_series = pl.all_horizontal(pl.col(series.identity) == pl.col(series.identity).shift())
        steps = series.points.with_columns(
            before=pl.when(is_same_series).then(pl.col(VALUE).shift()), p_value=pl.lit(None, pl.Float64)
        )
        steps = steps.rename({VALUE: "after"}).filter(pl.col("before") != pl.col("after"))
        if series.table == "benchmark" and 2 * steps.height > series.points.height > _FEW_POINTS:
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
    """The series of one metric are corrected together, as the rows of a diff are."""
    from optstat.compare.stats.change_points import SHORTEST, Candidate, candidates
    from optstat.compare.stats.significance import discovery_level

    values = series.points[VALUE].cast(pl.Float64).to_numpy()
    lengths = (
        series.points.group_by(series.identity, maintain_order=True).len()["len"].cast(pl.Int64).to_numpy()
    )
    starts = lengths.cumsum() - lengths
    found: dict[int, Candidate] = {}
    for length in np.unique(lengths):
        own = starts[lengths == length]
        found |= {
            own[row]: candidate
            for row, candidate in candidates(values[own[:, None] + np.arange(length)]).items()
        }
    short = int((lengths < 2 * SHORTEST).sum())
    warnings += [
        f"{series.metric.name}: {short:,} of {len(lengths):,} series have too few points to judge"
    ] * bool(short)
    chances = {start: candidate.strongest() for start, candidate in found.items()}
    level = discovery_level(np.array(list(chances.values())), len(lengths) - short)
    rows = [
        (int(start + cut), *figures)
        for start, candidate in found.items()
        if chances[start] <= level
        for cut, *figures in candidate.steps(level, min_effect)
    ]
    steps = pl.DataFrame(
        rows, {"place": pl.Int64, **dict.fromkeys(("before", "after", "p_value"), pl.Float64)}, orient="row"
    )
    return series.points.drop(VALUE)[steps["place"]].hstack(steps.drop("place"))
