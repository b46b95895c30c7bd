"""Read the JSON of lit, LLVM's test runner, with the metrics that LLVM's test-suite adds to each test."""

from dataclasses import replace
from typing import Any

import msgspec
import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import (
    number_series,
    results_run,
    scaled,
    time_metric,
    typed_document,
    unreserved_name,
)
from optstat.model.columns import Metric
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of

# Any other code is a failure.
_STATUSES = {
    **dict.fromkeys(("PASS", "FLAKYPASS", "FIXED"), "ok"),
    **dict.fromkeys(("XFAIL", "UNSUPPORTED", "SKIPPED", "EXCLUDED", "NOCHANGE"), "skipped"),
    "TIMEOUT": "timeout",
}
_TIMES = {
    "exec_time": "User time of the test's program.",
    "compile_time": "Of all its sources.",
    "link_time": "Of its program.",
    "elapsed": "Wall time of the whole test, as lit saw it.",
}
# These metrics come first in the registry, so the first one that the file has is the headline.
_FIRST = ("exec_time", "micro_exec_time", "score", "compile_time", "size..text", "size", "link_time")
_OF_THE_BUILD = ("compile_time", "link_time", "compile_maxrss", "link_maxrss")


class _Test(msgspec.Struct, gc=False):
    """A _Test is the result of one test. `code` is its outcome, such as `PASS`."""

    name: str
    code: str
    elapsed: Any = None
    metrics: dict[str, Any] | None = None


class _Document(msgspec.Struct):
    """A _Document holds the part of the file that optstat reads."""

    tests: list[_Test]


FORMAT = Format(head_has(rb'"tests"\s*:\s*\[\s*(\]|\{[^\0]*"code"\s*:\s*")'), converts_to=["ns"])


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each test: its status, code hash and metrics, with times in ns."""
    tests = typed_document(request.path, _Document).tests
    given = [test.metrics or {} for test in tests]
    names = dict.fromkeys(name for shape in dict.fromkeys(map(tuple, given)) for name in shape)
    code = pl.Series([test.code for test in tests], dtype=pl.String).str.to_uppercase()
    status = code.replace_strict(_STATUSES, default="failed", return_dtype=pl.String)
    raw = [
        (unreserved_name(name, ["elapsed"]), [reported.get(name) for reported in given])
        for name in names
        if name != "hash"
    ]
    raw.append(("elapsed", [test.elapsed for test in tests]))
    columns = [number_series(name, values) for name, values in raw]
    texts = [series.name for series in columns[:-1] if not series.count()]
    frame = pl.DataFrame(
        {
            "name": pl.Series([test.name for test in tests], dtype=pl.String),
            "status": status,
            "message": code.set(status == "ok", None),
            "code_hash": pl.Series(
                [reported.get("hash") for reported in given], dtype=pl.String, strict=False
            ),
        }
    ).hstack(
        [series for series in columns if not (series.name.endswith("maxrss") and not (series != 0).any())]
    )
    is_micro = frame["name"].str.contains(".test:", literal=True)
    if "exec_time" in names and is_micro.any():
        time = pl.col("exec_time")
        frame = frame.with_columns(
            exec_time=pl.when(~is_micro).then(time), micro_exec_time=pl.when(is_micro).then(time)
        )
    frame = frame.with_columns(
        scaled(pl.col(name), 1e9).alias(name) for name in _TIMES if name in frame.columns
    )
    numbers = frame.drop("name", "status", "message", "code_hash")
    order = dict.fromkeys([*(name for name in _FIRST if name in numbers.columns), *numbers.columns])
    metrics = [replace(_declaration(numbers[name]), of_build=name in _OF_THE_BUILD) for name in order]
    warnings = [f"passed over metrics that are not numbers: {some_of(texts)}"] if texts else []
    lost = {
        name: count
        for (name, values), series in zip(raw, columns, strict=True)
        if name not in texts and (count := series.null_count() - values.count(None))
    }
    if lost:
        warnings.append(
            f"passed over {counted(sum(lost.values()), 'value')} without a finite number: {some_of(lost)}"
        )
    meta = {
        "hash_scheme": "lit",
        "measured_once": list(_OF_THE_BUILD),
        "warnings": warnings,
    }
    return [results_run(request, frame, ["name"], metrics, meta)]


def _declaration(values: pl.Series) -> Metric:
    """Return the Metric that describes a column of lit's test results, chosen by the column's name.

    A column with an unknown name is taken to vary between runs, unless all its values are whole numbers.
    """
    name = values.name
    if name in _TIMES:
        return time_metric(name, _TIMES[name])
    if name == "micro_exec_time":
        about = "exec_time of a microbenchmark, in a unit that the file does not name."
        return Metric(name, better="lower", aggregate="geomean", noisy=True, description=about)
    if name == "score":
        return Metric(name, better="higher", aggregate="geomean", noisy=True)
    if name == "size" or name.startswith("size."):
        return Metric(name, unit="bytes", better="lower")
    if name.endswith("maxrss"):
        return Metric(name, better="lower", aggregate="max", noisy=True)
    return Metric(name, noisy=not (values == values.round()).all())
