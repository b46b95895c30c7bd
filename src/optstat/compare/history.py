"""The entry point of `optstat history`, and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import polars as pl

from optstat.compare.environments import changes_of_environment
from optstat.compare.match.declarations import exact_by_nature, in_common_units
from optstat.compare.match.embedded_data import as_the_oldest_counts
from optstat.compare.series.gathering import Series, gathered_series
from optstat.compare.series.ordering import doubts_on_order, ordering
from optstat.compare.series.steps import steps_of
from optstat.model.catalog import MIN_EFFECT
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.query.folding import folded_for_comparing
from optstat.model.query.groups import with_groups
from optstat.model.query.selection import Names, Selection
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of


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
        """A frame with a row for each lasting change that was found in a metric of a table row.

        The columns are the fields of the JSON output, except that each key and dimension has its own column.
        """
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
    order: Literal["given", "name", "time"] | None = None,
) -> History:
    """Find the points at which each row's metrics changed, over Runs that are given oldest first.

    If there is only one Run, its samples are taken as the series. `tables` and `metrics` limit what is
    examined, `match` is a regular expression that selects rows by name, and `by` names columns by which rows
    are grouped first. `min_effect` is the smallest relative difference in a noisy metric that counts as a
    change. `order` takes the Runs as given, or sorts them by name or recorded time. With None they are taken
    as given, with a warning if their names or times contradict that.
    """
    if not runs or not 0 <= min_effect < math.inf:
        raise OptstatError("history needs Runs, and a minimum effect of 0 or more")
    selection = Selection.of(tables, metrics, match, by)
    chosen = selection.resolve(runs)
    systems = [run.name for run in runs]
    warnings = doubts_on_order(runs, systems) if order is None else []
    runs = [
        runs[position] for position in ordering(runs, systems, order or "given", is_listing=False).positions
    ]
    runs = with_groups(as_the_oldest_counts(runs, warnings), selection.group_columns, chosen)
    varied = _exact_unless_varied(runs)
    runs, declared, disagreements = in_common_units(
        [_with_noisy(folded_for_comparing(run, selection.group_columns), varied) for run in runs]
    )
    warnings += disagreements
    warnings += [f"{some_of(names)}: {text}" for text, names in _shared_warnings(runs).items()]
    series = [
        each
        for table, names in chosen.items()
        for each in gathered_series(runs, table, [declared[name] for name in names], selection, warnings)
    ]
    if not any(each.points.n_unique(each.identity) < each.points.height for each in series):
        message = f"{some_of(run.name for run in runs)}: no row was measured twice, so there is no series"
        if len(runs) == 1 and series and len(series[0].keys) > 1:
            keys = ", ".join(series[0].keys)
            message += f"; rows are told apart by {keys}, so call the column of the steps `commit`"
        raise OptstatError(message)
    inputs = pl.DataFrame(
        {
            "index": range(len(runs)),
            "system": [run.name for run in runs],
            "commit": [meta_of(run).commit for run in runs],
        },
        {"index": pl.Int64, "system": pl.String, "commit": pl.String},
    )
    if len(runs) == 1:
        numbers = pl.concat(each.points["index"] for each in series).unique().sort().to_frame()
        inputs = numbers.with_columns(system=pl.format("sample {}", "index"), commit=pl.lit(None, pl.String))
    stepped = [
        replace(
            each,
            steps=steps_of(each, inputs, min_effect, warnings, is_exact_by_nature=each.metric.name in varied),
        )
        for each in series
    ]
    warnings += changes_of_environment(
        runs,
        {each.metric.name for each in series} - varied,
        (index for each in stepped for index in each.steps["index"]),
    )
    return History(Timeline(inputs, stepped), warnings)


def _exact_unless_varied(runs: Sequence[Run]) -> set[str]:
    """Return the names of the normally exact metrics whose repeated samples differed in at least one Run.

    A metric is left out if any Run has it as a truly noisy measurement, such as a time.
    """
    noisy_by_nature = {name for run in runs for name in run.registry.metrics.keys() - exact_by_nature(run)}
    return {name for run in runs for name in meta_of(run).exact_unless_varied} - noisy_by_nature


def _with_noisy(run: Run, names: set[str]) -> Run:
    """Return the Run with the metrics in `names` declared as noisy."""
    changed = {
        name: replace(metric, noisy=True) for name, metric in run.registry.metrics.items() if name in names
    }
    return replace(run, registry=Registry({**run.registry, **changed}.values())) if changed else run


def _shared_warnings(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Return a dictionary that maps each warning's text to the names of the Runs that have that warning."""
    names: dict[str, list[str]] = {}
    for run in runs:
        for text in run.warnings:
            names.setdefault(text, []).append(run.name)
    return names
