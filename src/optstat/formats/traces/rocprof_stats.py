"""Read the kernel summary of AMD's profilers: `rocprof --stats`, `rocprofv3 --stats` and `rocpd summary`."""

import polars as pl

from optstat.formats.reading.delimited import Sheet
from optstat.formats.reading.marks import Format, has_header, header_with
from optstat.formats.reading.request import Request
from optstat.formats.reading.totals import without_total
from optstat.formats.traces.kernel_summaries import summarised_run
from optstat.model.run import Run

_HEADER = header_with("Name", "Calls", r"TotalDurationNs|Duration \(nsec\)")
FORMAT = Format(has_header(_HEADER), is_also_a_table=True)
_DERIVED = r"average.*|percent.*|sqr.*"
_SPELLINGS = {
    "min": ("MinNs", "Min (nsec)"),
    "max": ("MaxNs", "Max (nsec)"),
    "deviation": ("StdDev", "Std_Dev"),
}


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each kernel."""
    sheet = Sheet.open(request.path, _HEADER)
    name, calls = sheet.need("Name"), sheet.need("Calls")
    times = {field: column for field, spellings in _SPELLINGS.items() if (column := sheet.find(*spellings))}
    times["total_ns"] = sheet.need("TotalDurationNs", "Duration (nsec)")
    cells, warnings = without_total(sheet, sheet.cells([name, calls, *times.values()]), name)
    kernels = sheet.numbers(cells, list(times.values())).select(
        name=sheet.texts(cells, name),
        calls=sheet.integers(cells, calls),
        **{field: pl.col(column) for field, column in times.items()},
    )
    warnings += sheet.about_other_columns([name, calls, *times.values()], _DERIVED)
    return [summarised_run(request, kernels, warnings + sheet.warnings)]
