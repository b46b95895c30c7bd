"""Read the `--export-csv` output of hyperfine, which has a summary of each command's times in seconds."""

import polars as pl

from optstat.formats.reading.delimited import Sheet
from optstat.formats.reading.marks import Format, has_header, header_with
from optstat.formats.reading.request import Request
from optstat.formats.reading.totals import without_total
from optstat.formats.results.hyperfine import METRICS
from optstat.formats.results.repetitions import SUMMARY_FIELDS, results_run, scaled, summary_frame
from optstat.model.run import Run
from optstat.model.text.wording import numbered

_HEADER = header_with("command", "mean", "stddev", "user", "system")
FORMAT = Format(has_header(_HEADER), converts_to=["ns"], is_also_a_table=True)
_NO_COUNT = (
    "hyperfine's CSV does not say how many runs it sums up, so alone it tests no change; use --export-json"
)


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each command."""
    sheet = Sheet.open(request.path, _HEADER)
    columns = {name: column for name in (*SUMMARY_FIELDS, "user", "system") if (column := sheet.find(name))}
    columns |= {name: sheet.need(name) for name in ("mean", "user", "system")}
    cells, warnings = without_total(sheet, sheet.cells(), sheet.need("command"))
    seconds = sheet.numbers(cells, list(columns.values()))
    in_ns = seconds.select(scaled(pl.col(column), 1e9).alias(name) for name, column in columns.items())
    commands = numbered(sheet.texts(cells, sheet.need("command")).to_list())
    rows = pl.DataFrame({"name": commands}, {"name": pl.String})
    statistics = {
        "time": {field: in_ns[name] for name, field in SUMMARY_FIELDS.items() if name in columns},
        "user_time": {"mean": in_ns["user"]},
        "system_time": {"mean": in_ns["system"]},
    }
    warnings += sheet.about_other_columns(columns.values(), r"command|parameter_.*")
    meta = {"rows_are_systems": True, "warnings": [_NO_COUNT, *warnings, *sheet.warnings]}
    return [results_run(request, rows, ["name"], METRICS, meta, summaries=summary_frame(rows, statistics))]
