"""Read BenchmarkDotNet's `*-report.csv`, which has the settings and a summary of each benchmark."""

import re

import numpy as np
import polars as pl

from optstat.formats.harnesses.intervals import error_per_deviation
from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.formats.reading.marks import Format, has_header, header_with
from optstat.formats.reading.request import Request
from optstat.formats.reading.totals import without_total
from optstat.formats.results.repetitions import (
    results_run,
    scaled,
    summary_frame,
    time_metric,
    unreserved_name,
    with_namesakes_numbered,
)
from optstat.model.columns import Metric
from optstat.model.environment import environment, together
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of
from optstat.model.units import WRITTEN_TIME_NS

_HEADER = header_with("Method", "Job", "Mean", "Error")
FORMAT = Format(has_header(_HEADER), converts_to=["ns"], is_also_a_table=True)
_FACTORS = WRITTEN_TIME_NS | {"m": 60 * 10**9, "h": 3600 * 10**9, "": 1}
_FACTORS |= {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30}
_STATISTICS = {"mean": "mean", "stddev": "deviation", "median": "median", "min": "min", "max": "max"}
# These columns only describe the times further, or hold them against a baseline.
_DERIVED = r"(?i)error|stderr|q[13]|p\d+|op/s|skewness|kurtosis|mvalue|iterations"
_DERIVED += r"|.*(ratio|scaled)(sd)?|rank|baseline"
_SIZES = r"(?i)allocated.*|code size|native memory leak"
_COUNTS = r"(?i)gen ?[012].*|exceptions|lock contentions|completed work items|.*/op"
_LAST_SETTING = "WarmupCount"  # The settings of the job come in a fixed order, and the parameters after them.
_ABSENT = ("", "NA", "?")
_MOST_ITERATIONS = 100  # BenchmarkDotNet takes no more unless it is told to.


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each method, set of parameters and job."""
    sheet = Sheet.open(request.path, _HEADER)
    cells, warnings = without_total(sheet, sheet.cells(), sheet.need("Method"))
    cells = cells.with_columns(pl.exclude(RECORD).str.strip_chars())
    # An exporter may move the units into the header, as in `Mean [ns]`.
    columns = {re.sub(r" \[.*\]$", "", name): name for name in sheet.header if name}
    means = [name for bare, name in columns.items() if bare.lower() == "mean"]
    mean = means[0] if means else sheet.need("Mean")
    first_figure = sheet.header.index(mean)
    labels, runtime = _labels(sheet, cells, list(filter(None, sheet.header[:first_figure])))
    measured = {bare: name for bare, name in columns.items() if sheet.header.index(name) >= first_figure}
    times = {bare.lower(): name for bare, name in measured.items() if bare.lower() in (*_STATISTICS, "error")}
    amounts, roundings = _amounts(sheet, cells, list(times.values()))
    statistics = {field: amounts[times[name]] for name, field in _STATISTICS.items() if name in times}
    if iterations := sheet.find("Iterations"):
        statistics["count"] = sheet.numbers(cells, [iterations]).to_series()
    elif {"error", "stddev"} <= times.keys():
        error, deviation = times["error"], times["stddev"]
        least_deviation = (amounts[deviation] - roundings[deviation]).clip(lower_bound=0)
        statistics["count"] = _fewest_iterations((amounts[error] + roundings[error]) / least_deviation)
    rows = labels.with_columns(
        status=pl.when(amounts[mean].is_null()).then(pl.lit("failed")).otherwise(pl.lit("ok"))
    )
    metrics, unknown = [time_metric("Mean", "Time of one operation.")], []
    for bare, name in measured.items():
        is_size = bool(re.fullmatch(_SIZES, bare))
        if is_size or re.fullmatch(_COUNTS, bare):
            metrics.append(Metric(bare, unit="bytes" if is_size else "", better="lower", noisy=not is_size))
            rows = rows.with_columns(_amounts(sheet, cells, [name])[0].to_series().alias(bare))
        elif bare.lower() not in times and not re.fullmatch(_DERIVED, bare):
            unknown.append(name)
    warnings += sheet.about_other_columns(sheet.header) + sheet.warnings
    if unknown:
        warnings.append(
            f"left out {counted(len(unknown), 'column')}, which --from csv reads: {some_of(unknown)}"
        )
    meta = {"warnings": warnings, "environment": environment(runtime=runtime) or None}
    summaries = summary_frame(labels, {"Mean": statistics})
    return [
        results_run(request, rows, labels.columns, metrics, meta, summaries=summaries, share_a_process=True)
    ]


def _labels(sheet: Sheet, cells: pl.DataFrame, names: list[str]) -> tuple[pl.DataFrame, str]:
    """Return the keys among the columns `names`, which stand before the figures, and the runtimes' names.

    A setting that all rows share is no key, so that two files compare across a change of runtime.
    """
    method, job = sheet.need("Method"), sheet.find("Job")
    last = (sheet.find(_LAST_SETTING) or names[-1]) if names else None
    settings = names[names.index(job) : names.index(last) + 1] if job in names and last in names else []
    varying = [name for name in settings if cells[name].n_unique() > 1]
    if len(varying) > 1 and job in varying and cells[job].str.contains(r"^Job-[A-Z]{6}$").any():
        varying.remove(job)  # Such an id may change from run to run.
    others = [name for name in names if name != method and (name not in settings or name in varying)]
    labels = cells.select(name=sheet.texts(cells, method), **{unreserved_name(name): name for name in others})
    labels = with_namesakes_numbered(labels, labels.columns)
    runtime = sheet.find("Runtime")
    return labels, together(cells[runtime].unique()) if runtime else ""


def _amounts(sheet: Sheet, cells: pl.DataFrame, names: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return columns such as `5,763.5 ns` in ns or bytes, and the most by which rounding moved each value."""
    numbers, factors = {}, {}
    for name in names:
        texts = cells[name].replace("-", "0").replace(_ABSENT, None)
        numbers[name] = texts.str.replace(r"\s*\pL+$", "")
        in_header = re.search(r"\[(.*)\]$", name)
        units = texts.str.extract(r"(\pL+)$").fill_null(in_header[1] if in_header else "")
        is_time = re.match(r"(?i)mean", name)
        is_bad = ~units.is_in(_FACTORS.keys()) | ((units == "") & bool(is_time))
        sheet.refuse_where(cells, is_bad & texts.is_not_null(), name, "a number with a unit such as ns or KB")
        factors[name] = pl.lit(units.replace_strict(_FACTORS, default=None, return_dtype=pl.Float64))
    values = sheet.numbers(cells.select(RECORD, **numbers), names)
    decimals = {name: numbers[name].str.extract(r"[.,](\d+)$").str.len_chars().fill_null(0) for name in names}
    return (
        values.select(scaled(pl.col(name), factors[name]).alias(name) for name in names),
        pl.select((0.5 * factors[name] / 10.0 ** pl.lit(decimals[name])).alias(name) for name in names),
    )


def _fewest_iterations(ratios: pl.Series) -> pl.Series:
    """Return the fewest iterations whose error is no more than these multiples of their deviation.

    The file does not give the count, but the error that it prints follows from the count and the deviation.
    """
    counts = np.arange(2.0, _MOST_ITERATIONS + 1)
    places = np.searchsorted(-error_per_deviation(counts), -ratios.fill_null(np.inf).to_numpy())
    fewest = pl.Series(counts[np.minimum(places, len(counts) - 1)])
    return fewest.set(ratios.is_null(), None)
