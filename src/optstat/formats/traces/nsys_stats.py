"""Read the kernel summary of Nsight Systems: `nsys stats --report cuda_gpu_kern_sum --format csv`."""

import re

import polars as pl

from optstat.formats.reading.delimited import Sheet
from optstat.formats.reading.marks import Format, has_header, header_with
from optstat.formats.reading.request import Request
from optstat.formats.reading.totals import without_total
from optstat.formats.results.repetitions import scaled
from optstat.formats.traces.kernel_summaries import summarised_run
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted
from optstat.model.units import WRITTEN_TIME_NS

_HEADER = header_with("Total Time", "Instances", "Name|Operation")
FORMAT = Format(has_header(_HEADER), is_also_a_table=True)
_THOUSANDS = r"[,.\s](\d{3})\b"
_NEXT_REPORT = r"(?m)^(Processing \[|SKIPPED: |Time ?\(%\).*Total)"
_UNNEEDED = r"time ?\(%\)|(avg|average)\b.*|(grid|block)xyz|device.*"
_STATISTICS = {"total time": "total_ns", "med": "median", "median": "median", "stddev": "deviation"}
_STATISTICS |= {"min": "min", "minimum": "min", "max": "max", "maximum": "max"}


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each kernel. Other reports in the same file are counted and left out."""
    whole = Sheet.open(request.path, _HEADER)
    sheet, others = whole.without_other_tables(_NEXT_REPORT)
    name, calls = sheet.need("Name", "Operation"), sheet.need("Instances")
    times = {}
    for column in sheet.header:
        # Old versions name the unit only for the total, or not at all, and always write ns.
        title, unit = re.sub(r"\s*\((.*)\)$", r"\n\1", column).lower().partition("\n")[::2]
        if title in _STATISTICS:
            if (unit or "ns") not in WRITTEN_TIME_NS:
                raise OptstatError(f"{request.path}:{sheet.header_line}: '{column}' has an unknown unit")
            times[column] = (_STATISTICS[title], WRITTEN_TIME_NS[unit or "ns"])
    if "total_ns" not in (field for field, _ in times.values()):
        sheet.need("Total Time (ns)")
    cells, warnings = without_total(sheet, sheet.cells([name, calls, *times]), name)
    kernels = sheet.numbers(cells, list(times)).select(
        name=sheet.texts(cells, name),
        calls=sheet.integers(cells.with_columns(pl.col(calls).str.replace_all(_THOUSANDS, "${1}")), calls),
        **{field: scaled(pl.col(column), factor) for column, (field, factor) in times.items()},
    )
    warnings += [f"left out {counted(others, 'line')} of other reports and text"] if others else []
    warnings += sheet.about_other_columns([name, calls, *times], _UNNEEDED)
    return [summarised_run(request, kernels, warnings + sheet.warnings)]
