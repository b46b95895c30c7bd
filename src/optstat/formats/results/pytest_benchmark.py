"""pytest-benchmark's `--benchmark-json` and saved runs."""

from typing import Any

import msgspec
import polars as pl

from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import results_run, time_metric, typed_document
from optstat.formats.results.seconds import Seconds, timed
from optstat.model.run import Run
from optstat.model.text.wording import numbered


class _Stats(Seconds, kw_only=True):
    rounds: int | None = None
    data: tuple[float, ...] = ()


class _Benchmark(msgspec.Struct):
    name: str
    stats: _Stats
    fullname: str | None = None
    group: Any = None


class _Document(msgspec.Struct):
    benchmarks: list[_Benchmark]
    commit_info: dict[str, Any] = {}
    datetime: str | None = None


def read(request: Request) -> list[Run]:
    document = typed_document(request.path, _Document)
    stats = [benchmark.stats for benchmark in document.benchmarks]
    rows = pl.DataFrame(
        {
            "name": numbered([benchmark.fullname or benchmark.name for benchmark in document.benchmarks]),
            "group": [None if b.group is None else str(b.group) for b in document.benchmarks],
        },
        {"name": pl.String, "group": pl.String},
    )
    repetitions, summaries = timed(
        rows, [own.data for own in stats], [own.rounds for own in stats], {"time": stats}
    )
    commit = document.commit_info.get("id")
    meta = {"time": document.datetime, "commit": None if commit in (None, "unversioned") else str(commit)}
    return [
        results_run(
            request, repetitions, ["name"], [time_metric("time", "Of one call.")], meta, summaries=summaries
        )
    ]
