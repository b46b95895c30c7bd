"""Read Criterion's `raw.csv`, or several joined. A row has the time of a whole batch of iterations."""

import polars as pl

from optstat.formats.reading.delimited import Sheet
from optstat.formats.reading.marks import Format, has_header, header_with
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import results_run, time_metric
from optstat.model.columns import Metric
from optstat.model.run import Run

_HEADER = header_with("group", "function", "sample_(measured_value|time_nanos)", "iteration_count")
_DESCRIPTIONS = r"group|function|value|throughput_\w+|unit"
FORMAT = Format(has_header(_HEADER), is_also_a_table=True)


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark, and a sample for each batch."""
    sheet = Sheet.open(request.path, _HEADER)
    measured, count = sheet.need("sample_measured_value", "sample_time_nanos"), sheet.need("iteration_count")
    group, unit = sheet.need("group"), sheet.find("unit")
    cells = sheet.cells()
    cells = cells.filter(pl.col(count).ne_missing(count))  # Joined files repeat the header.
    counts = sheet.integers(cells, count)
    sheet.refuse_where(cells, counts <= 0, count, "a count above 0")
    parts = (pl.col(name).str.strip_chars() for name in map(sheet.find, ("function", "value")) if name)
    rows = cells.select(
        name=pl.concat_str(
            sheet.texts(cells, group),
            *(part.replace("", None) for part in parts),
            separator="/",
            ignore_nulls=True,
        ),
        unit=sheet.texts(cells, unit).str.replace("(?i)^ns$", "ns") if unit else pl.lit("ns"),
        value=sheet.numbers(cells, [measured]).to_series() / counts,
    )
    # A plugin may measure something other than time, such as cycles.
    metrics = {
        name: time_metric("time", "Time of one iteration.")
        if name == "ns"
        else Metric(f"{name}/iter", unit=name, better="lower", noisy=True)
        for name in rows["unit"].unique(maintain_order=True)
    }
    samples = rows.select(
        "name", **{metric.name: pl.when(unit=name).then("value") for name, metric in metrics.items()}
    )
    meta = {"warnings": sheet.about_other_columns([measured, count], _DESCRIPTIONS) + sheet.warnings}
    return [results_run(request, samples, ["name"], list(metrics.values()), meta, share_a_process=True)]
