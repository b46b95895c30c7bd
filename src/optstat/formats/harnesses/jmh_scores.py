"""Build a Run from the scores of JMH, Java's harness for microbenchmarks, whichever file they came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import polars as pl

from optstat.formats.harnesses.processes import Figure, run_of_figures
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import time_metric, unreserved_name
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of
from optstat.model.units import WRITTEN_TIME_NS

_NANOSECONDS = WRITTEN_TIME_NS | {"hr": 3600 * 10**9, "day": 86400 * 10**9}
_SCORE = "Score"
# A file may mix the modes, and one metric cannot be better both higher and lower.
_SCORE_BY_UNIT = {"ops/s": _SCORE, "ns": "time"}
_KEYS = ("name", "mode", "threads")


@dataclass(slots=True)
class Score:
    """A Score is one figure of a benchmark in JMH's `unit`. Only a secondary one has a `label`."""

    label: str | None
    unit: str
    summary: Mapping[str, Any]  # Its `mean` is what JMH prints.
    forks: Sequence[Sequence[Any]] = ()


@dataclass(slots=True)
class Benchmark:
    """A Benchmark is one method in one mode, with one number of threads and one value of each parameter."""

    name: str
    mode: str
    threads: int
    params: Mapping[str, str | None]
    scores: list[Score]


def jmh_run(request: Request, benchmarks: Sequence[Benchmark], meta: Mapping[str, Any]) -> Run:
    """Return a Run with a row for each benchmark, in which times are ns and throughputs are per second."""
    params = dict.fromkeys(name for benchmark in benchmarks for name in benchmark.params)
    keys = {unreserved_name(name, _KEYS): name for name in params}
    labels = pl.DataFrame(
        {
            **{key: [getattr(benchmark, key) for benchmark in benchmarks] for key in _KEYS},
            **{
                key: pl.Series([each.params.get(name) for each in benchmarks], dtype=pl.String)
                for key, name in keys.items()
            },
        }
    )
    scores = [
        (row, replace(score, label=_plain_label(score.label, benchmark.name)) if score.label else score)
        for row, benchmark in enumerate(benchmarks)
        for score in benchmark.scores
    ]
    known = [(row, score) for row, score in scores if score.summary["mean"] is not None]
    units: dict[str | None, set[str]] = {}
    for row, score in known:
        units.setdefault(score.label, set()).add(unit := _declared(score.unit)[0].unit)
        if score.label is None and unit not in _SCORE_BY_UNIT:
            raise OptstatError(f"{request.path}: {benchmarks[row].name} has the unknown unit '{score.unit}'")

    @cache
    def metric_of(label: str | None, unit: str) -> Metric:
        """Return the Metric of a score. A label that comes in several units has a Metric for each."""
        metric, is_mixed = _declared(unit)[0], len(units[label]) > 1
        if label is None:
            return replace(metric, name=_SCORE_BY_UNIT[metric.unit])
        name = f"{label} ({metric.unit})" if is_mixed else label
        return replace(metric, name=unreserved_name(name, [*labels.columns, *_SCORE_BY_UNIT.values()]))

    figures = [
        Figure(row, metric_of(score.label, score.unit), score.forks, score.summary, _declared(score.unit)[1])
        for row, score in sorted(known, key=lambda entry: entry[1].label is not None)
    ]
    scored = {row for row, score in known if score.label is None}
    labels = labels.with_columns(
        status=pl.Series(
            ["ok" if row in scored else "missing" for row in range(labels.height)], dtype=pl.String
        )
    )
    blank = [score.label or _SCORE for _, score in scores if score.summary["mean"] is None]
    warnings = list(meta.get("warnings", ()))
    if blank:
        warnings.append(
            f"left out {counted(len(blank), 'score')} without a figure: {some_of(dict.fromkeys(blank))}"
        )
    if len(units.get(None, ())) > 1:
        warnings.append(
            "the throughputs are in Score and the other modes in time, so a gate needs a rule for each"
        )
    return run_of_figures(request, labels, figures, {**meta, "warnings": warnings})


def _plain_label(label: str, benchmark: str) -> str:
    """Return a secondary score's label as current versions of JMH write it.

    Old ones put a middle dot before it, and before that the method: the benchmark's own, or one of its group.
    """
    method, _, rest = label.rpartition("·")
    return (rest if method in ("", benchmark.rpartition(".")[2]) else f"{method}:{rest}") or label


@cache
def _declared(unit: str) -> tuple[Metric, float]:
    """Return a Metric that fits one of JMH's units, and the factor that turns a value into its unit."""
    above, _, below = unit.partition("/")
    if above in _NANOSECONDS and below in ("op", ""):
        return time_metric(_SCORE), _NANOSECONDS[above]
    figure = Metric(_SCORE, type="float", unit=unit, aggregate="geomean", noisy=True)
    if above == "ops" and below in _NANOSECONDS:
        return replace(figure, unit="ops/s", better="higher"), 1e9 / _NANOSECONDS[below]
    return replace(figure, better="lower", aggregate="sum") if below == "op" else figure, 1
