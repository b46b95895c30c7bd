"""Read the table that JMH writes with `-rf csv` or `-rf scsv`, which has a summary of each score."""

import polars as pl

from optstat.formats.harnesses.intervals import error_per_deviation
from optstat.formats.harnesses.jmh_scores import Benchmark, Score, jmh_run
from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.formats.reading.marks import Format, has_header, header_with
from optstat.formats.reading.request import Request
from optstat.model.run import Run

_HEADER = header_with("Benchmark", "Mode", "Threads", "Samples", "Score")
FORMAT = Format(has_header(_HEADER), is_also_a_table=True)
_PARAMETER = "param: "


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark, mode, number of threads and set of parameters."""
    sheet = Sheet.open(request.path, _HEADER)
    name, mode, threads, samples, score, unit = map(
        sheet.need, ("Benchmark", "Mode", "Threads", "Samples", "Score", "Unit")
    )
    error = sheet.need("Score Error (99.9%)", "Score Error (99,9%)")
    params = [column for column in sheet.header if column.lower().startswith(_PARAMETER)]
    cells = sheet.cells()
    warnings = sheet.about_other_columns([name, mode, threads, samples, score, error, unit, *params])
    # JMH writes NaN for the error of too few samples, and `jmh_run` counts the scores that are missing.
    warnings += sheet.warnings
    counts, figures = sheet.integers(cells, samples), sheet.numbers(cells, [score, error])
    deviations = figures[error] / pl.Series(error_per_deviation(counts.cast(pl.Float64).to_numpy()))
    # A secondary score follows its benchmark, as `NAME:LABEL`.
    parts = sheet.texts(cells, name).str.splitn(":", 2).struct.unnest()
    rows = zip(
        parts.rows(),
        zip(sheet.texts(cells, mode).str.to_lowercase(), sheet.integers(cells, threads), strict=True),
        cells.select(
            RECORD, *(pl.col(column).str.strip_chars().replace("", None) for column in params)
        ).rows(),
        zip(sheet.texts(cells, unit), counts, figures[score], deviations, strict=True),
        strict=True,
    )
    benchmarks: list[Benchmark] = []
    latest: dict[tuple[object, ...], Benchmark] = {}
    for (method, label), setting, (_, *values), (written_unit, count, mean, deviation) in rows:
        identity = (method, *setting, *values)
        if label is None or identity not in latest:
            named = {column[len(_PARAMETER) :]: value for column, value in zip(params, values, strict=True)}
            benchmarks.append(Benchmark(method, *setting, named, []))
            latest[identity] = benchmarks[-1]
        # Six decimals round a very small score to 0, which no time or throughput is.
        summary = {"count": count, "mean": mean if mean or label else None, "deviation": deviation}
        latest[identity].scores.append(Score(label, written_unit, summary))
    return [jmh_run(request, benchmarks, {"warnings": warnings})]
