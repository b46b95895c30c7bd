"""Read the JSON that JMH writes with `-rf json`. Each iteration is a sample, and each fork a process."""

import math
from typing import Any

import msgspec

from optstat.formats.harnesses.jmh_scores import Benchmark, Score, jmh_run
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import typed_document
from optstat.model.environment import environment, together
from optstat.model.run import Run

FORMAT = Format(head_has(rb'\A\W*\[\s*\{[^\0]*"(primaryMetric|jmhVersion)"\s*:'), converts_to=["ns"])


class _Result(msgspec.Struct, rename="camel"):
    """A _Result is one figure. JMH writes what is no number as text, such as `NaN` and `+INF`."""

    score: float | str | None
    score_unit: str
    raw_data: list[list[float | str]] = []
    raw_data_histogram: list[list[list[tuple[float, int]]]] = []  # each time, with how often it was seen


class _Entry(msgspec.Struct, rename="camel"):
    """An _Entry holds the parts of one benchmark that optstat reads."""

    benchmark: str
    mode: str
    primary_metric: _Result
    threads: int = 1
    params: dict[str, Any] = {}
    secondary_metrics: dict[str, _Result] = {}
    vm_name: str | None = None
    vm_version: str | None = None


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark, mode, number of threads and set of parameters."""
    entries = typed_document(request.path, list[_Entry])
    benchmarks = [
        Benchmark(
            entry.benchmark,
            entry.mode,
            entry.threads,
            {name: str(value) for name, value in entry.params.items()},
            _scores(entry),
        )
        for entry in entries
    ]
    machines = together({f"{entry.vm_name or ''} {entry.vm_version or ''}" for entry in entries})
    return [jmh_run(request, benchmarks, {"environment": environment(runtime=machines) or None})]


def _scores(entry: _Entry) -> list[Score]:
    """Return the primary score of a benchmark, and then its secondary ones."""
    primary = entry.primary_metric
    scores = [_score(label, result) for label, result in ((None, primary), *entry.secondary_metrics.items())]
    # The mode `sample` weights each iteration by its calls, so its score does not follow from the samples.
    if entry.mode == "sample":
        scores.insert(1, Score("call_mean", primary.score_unit, {"mean": _number(primary.score)}))
    return scores


def _score(label: str | None, result: _Result) -> Score:
    """Return a result as a Score, with its iterations as samples if the score is their mean."""
    score = _number(result.score)
    forks = result.raw_data or [
        [sum(time * count for time, count in times) / calls for times in fork if (calls := _calls(times))]
        for fork in result.raw_data_histogram
    ]
    values = [value for fork in forks for value in map(_number, fork) if value is not None]
    # A secondary score may instead be a sum, a maximum or a percentile over all the iterations.
    if label is not None and not math.isclose(sum(values), (score or 0) * len(values), rel_tol=1e-6):
        forks = []
    return Score(label, result.score_unit, {"mean": score}, forks)


def _number(value: float | str | None) -> float | None:
    """Return a JSON value as a finite number, or None if it is none."""
    try:
        number = float("nan" if value is None else value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _calls(times: list[tuple[float, int]]) -> int:
    """Return how many calls one iteration of the mode `sample` timed."""
    return sum(count for _, count in times)
