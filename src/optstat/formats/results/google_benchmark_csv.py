"""Read the CSV of Google Benchmark, whose rows are the entries of its JSON with fewer fields."""

import polars as pl

from optstat.formats.reading.delimited import Sheet
from optstat.formats.reading.marks import Format, has_header, header_with
from optstat.formats.reading.request import Request
from optstat.formats.results.google_benchmark import run_of_entries
from optstat.model.run import Run
from optstat.model.units import TIME_NS

_TEXTS = ("name", "time_unit", "label", "error_occurred", "error_message")
_NUMBERS = ("iterations", "real_time", "cpu_time", "bytes_per_second", "items_per_second")
_HEADER = header_with("name", *_NUMBERS[:3], "time_unit", "error_occurred")
FORMAT = Format(has_header(_HEADER), is_also_a_table=True)


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark, as from the same benchmarks' JSON."""
    sheet = Sheet.open(request.path, _HEADER)
    cells = sheet.cells(is_ragged=True)  # The row of a benchmark that failed ends before the counters.
    texts = {name: sheet.need(name) for name in _TEXTS}
    others = [name for name in sheet.header if name and name not in texts.values()]
    remarks = [
        name for name in others if name.lower() not in _NUMBERS and not sheet.parsed(cells[name]).count()
    ]
    numeric = [name for name in others if name not in remarks]
    name, unit, failed = pl.col("name"), pl.col("time_unit"), pl.col("error_occurred").str.to_lowercase()
    entries = cells.select(
        **{field: pl.col(column).str.strip_chars().replace("", None) for field, column in texts.items()}
    )
    # A fitted complexity has its order in place of a unit, and a percentage has none.
    is_timed = entries.select(failed.fill_null("").eq("") & ~name.str.contains("_(BigO|RMS|cv)$")).to_series()
    is_known = entries["time_unit"].is_in(TIME_NS.keys()).fill_null(False)
    sheet.refuse_where(cells, is_timed & ~is_known, texts["time_unit"], "a unit of time")
    # A coefficient of variation is not read, and is NaN for a counter that stayed 0.
    is_read = ~entries["name"].str.ends_with("_cv").fill_null(False)
    figures = cells.with_columns(
        pl.when(is_read).then(each) for each in numeric if each.lower() != "iterations"
    )
    entries = entries.with_columns(
        *sheet.numbers(figures, numeric).rename(
            lambda each: each.lower() if each.lower() in _NUMBERS else each
        ),
        *(cells[name].str.strip_chars().replace("", None) for name in remarks),  # Their values get counted.
        name=sheet.texts(cells, texts["name"]),
        time_unit=pl.when(is_known).then(unit),
        error_occurred=failed == "true",
        skipped=failed == "false",
    )
    # In the versions that write `_cv`, the iterations of an aggregate are the repetitions that it sums up.
    if "iterations" in entries.columns and entries["name"].str.ends_with("_cv").any():
        entries = entries.with_columns(repetitions="iterations")
    warnings = sheet.about_other_columns(sheet.header) + sheet.warnings
    return [run_of_entries(request, entries.to_dicts(), {}, warnings)]
