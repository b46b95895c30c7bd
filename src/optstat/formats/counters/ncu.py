"""Read the `--csv` output of Nsight Compute (`ncu`), NVIDIA's profiler for single GPU kernels.

Its details page has a row for each metric of each launch. Its raw page has a row for each launch and a column
for each metric. Both are first turned into "cells", with one row for each metric of each launch.
"""

import re

import polars as pl

from optstat.formats.counters.launches import LABELS, counter, counter_run
from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.model.columns import check_column_name
from optstat.model.environment import Environment, environment, together
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.run import Run
from optstat.model.table import SAMPLE
from optstat.model.text.wording import counted, some_of
from optstat.model.units import SAFE_DIGITS

_ABOUT_THE_LAUNCH = re.compile(
    r"(?i)id|(process|host|kernel) (id|name|time)|context|stream|(block|grid) size|device|cc|.*\bdomain\b.*|"
)
_PREFIXES = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15}
_NANOSECONDS = {"n": 1, "u": 10**3, "m": 10**6, "": 10**9}
_DURATIONS = ("Duration", "gpu__time_duration.sum")
_MULTIPROCESSORS = ("# SMs", "launch__sm_count", "device__attribute_multiprocessor_count")
_WITH_INSTANCES = r"^([-\d.,]+) \(.*\)$"  # `12 (5; 7)`, from --print-metric-instances
# Metrics in these units depend on timing, so the launches of one capture are not independent runs.
_FOLLOWS_THE_CLOCK = re.compile(r"^ns$|/s$|hz|cycle|%|warp")


FORMAT = Format(head_has(rb'(?i)^\W*ID"?\s*[,;\t].*\bKernel Name\b'), IN_PLACE, converts_to=["ns", "bytes"])


def read(request: Request) -> list[Run]:
    """Return one Run with every numeric metric of every kernel launch, converted to base units."""
    sheet = Sheet.open(request.path, r'^\W*ID"?\s*[,;\t]')
    launch, kernel, device = sheet.need("ID"), sheet.need("Kernel Name"), sheet.find("Device")
    labels = list(filter(None, (launch, kernel, device)))
    if sheet.find("Metric Name"):
        cells, broken = _details_page(sheet, labels)
    else:
        cells, broken = _raw_page(sheet, labels), 0
    if not cells.height:
        raise OptstatError(f"{request.path}: holds no metric of any launch")
    with_instances = cells.filter(pl.col("text").str.contains(_WITH_INSTANCES))["metric"]
    cells = cells.with_columns(pl.col("text").str.replace(_WITH_INSTANCES, "$1"))
    cells = cells.select(
        RECORD,
        pl.col("section", "metric", "unit", "text").str.strip_chars().fill_null(""),
        name=sheet.texts(cells, kernel),
        device=pl.col(device).str.strip_chars() if device else pl.lit(None, pl.String),
        sample=sheet.integers(cells, launch),
        value=sheet.parsed(cells["text"]),
    )
    is_misread = pl.col("value").is_null() & pl.col("text").str.contains(r"^\d+([.,]\d{3})*([.,]\d+)?$")
    if (misread := cells.filter(is_misread)).height:
        record, text = misread.select(RECORD, "text").row(0)
        sheet.fail(record, f"'{text}' is not a number in the notation of the others; export with LC_ALL=C")
    cells = _with_unique_names(_in_base_units(cells))
    is_repeated = ~pl.struct(SAMPLE, "metric").is_first_distinct()
    if (repeated := cells.filter(is_repeated)).height:
        record, name = repeated.select(RECORD, "metric").row(0)
        sheet.fail(record, f"'{name}' is given twice for this launch")
    by_metric = cells.group_by("metric", maintain_order=True).agg(
        pl.col("unit").first(), pl.col("section").first(), pl.col("value").count(), pl.col("text").first()
    )
    metrics = [
        counter(name, unit=unit, description=section, better="lower" if name in _DURATIONS else None)
        for name, unit, section, count, _ in by_metric.rows()
        if count
    ]
    if not metrics:
        raise OptstatError(f"{request.path}: no metric has a number")
    metrics.sort(key=lambda metric: metric.better is None)
    empty = by_metric.filter(value=0)
    is_text = ~pl.col("text").str.contains(r"(?i)^(n/a|no data|nan|)$")
    texts = cells.filter(is_text, pl.col("value").is_null())["metric"].unique(maintain_order=True).to_list()
    warnings = [f"passed over text in {counted(len(texts), 'metric')}: {some_of(texts)}"] if texts else []
    not_numbers = cells.filter(pl.col("text").str.to_lowercase() == "nan")["metric"]
    for what, names in (("the instances of {}", with_instances), ("NaN in {}", not_numbers)):
        if names.len():
            amount = what.format(counted(names.len(), "value"))
            warnings.append(f"passed over {amount}: {some_of(names.unique(maintain_order=True))}")
    if broken:
        warnings.append(f"passed over {counted(broken, 'row')} of a launch without a metric's name or value")
    meta = {
        **gaps_meta(passed_over=[f"broken rows of {request.system}"] if broken else []),
        "one_capture": [metric.name for metric in metrics if _FOLLOWS_THE_CLOCK.search(metric.unit)],
        "absent": dict.fromkeys(empty.filter(~is_text)["metric"], "Nsight Compute gave no value"),
        "environment": _environment(sheet, launch, cells),
        "warnings": warnings,
    }
    if (cells["factor"] != 1).any():
        meta["detail"] = "rounded in scaled units; export with --print-units base for all digits"
    wide = cells.filter(pl.col("metric").is_in([metric.name for metric in metrics])).pivot(
        "metric", index=LABELS, values="value", maintain_order=True
    )
    duration = metrics[0].name if metrics[0].better and metrics[0].unit == "ns" else None
    return [counter_run(request, {(): wide}, metrics, meta, duration)]


def _environment(sheet: Sheet, launch: str, cells: pl.DataFrame) -> Environment:
    """Return what the file says of the host and the GPUs. `launch` is the column of the launches' numbers."""
    columns = {role: column for role in ("Host Name", "CC") if (column := sheet.find(role))}
    rows = sheet.cells([launch, *columns.values()], is_ragged=True)
    rows = rows.filter(pl.col(launch).str.contains(r"^\s*\d+\s*$"))
    about = {role: rows[column].drop_nulls().unique().to_list() for role, column in columns.items()}
    counts = cells.filter(pl.col("metric").is_in(_MULTIPROCESSORS))["value"].drop_nulls()
    return environment(
        host=together(about.get("Host Name", ())),
        gpu=together(cells.filter(metric="device__attribute_display_name")["text"].unique()),
        gpu_arch=together(f"sm_{version.strip().replace('.', '')}" for version in about.get("CC", ())),
        gpu_units=together(f"{count:.0f}" for count in counts.unique()),
    )


def _details_page(sheet: Sheet, labels: list[str]) -> tuple[pl.DataFrame, int]:
    """Read an Nsight Compute CSV file written with `--page details`, which has a line for each metric value.

    Return a frame with one row for each metric of each kernel launch. Its columns are the row's number in the
    file, the `labels` columns that identify the launch, `section` (the report's heading), `metric` (the
    name), `unit`, and `text` (the value, not yet parsed). Also return how many rows of a launch are cut
    short, or have a value and no metric.
    """
    roles = {
        "section": "Section Name",
        "metric": "Metric Name",
        "unit": "Metric Unit",
        "text": "Metric Value",
    }
    columns = {role: sheet.need(name) for role, name in roles.items()}
    chart = sheet.find("Body Item Label")
    cells = _without_log(sheet.cells([*labels, *columns.values(), chart or ""], is_ragged=True), labels)
    if cells.height and cells[columns["unit"]][-1] is None and cells[columns["section"]][-1] is None:
        sheet.fail(cells[RECORD][-1], "fields are missing; is the file cut short?")
    # A row without a metric holds Nsight Compute's advice, under a section, or the program's own output.
    has = {role: pl.col(name).str.strip_chars().fill_null("") != "" for role, name in columns.items()}
    is_cut = pl.col(columns["unit"]).is_null() & pl.col(columns["text"]).is_null()
    is_broken = pl.when(has["metric"]).then(is_cut).otherwise(has["text"] | (is_cut & ~has["section"]))
    is_of_a_launch = pl.col(labels[0]).str.contains(r"^\s*\d+\s*$") & cells[labels[1]].is_not_null()
    broken = cells.filter(is_of_a_launch, is_broken).height
    cells = cells.filter(pl.col(columns["metric"]).str.strip_chars() != "")
    if chart:
        cells = _with_charts_named(cells, chart, columns["metric"], [*labels, *columns.values()])
    return cells.select(RECORD, *labels, **columns), broken


def _with_charts_named(cells: pl.DataFrame, chart: str, metric: str, fields: list[str]) -> pl.DataFrame:
    """Return `cells` with the chart's name put before each short metric name, as in `Pipes: FMA`.

    Nsight Compute uses the same short name for different things in different charts. `chart` and `metric`
    name the columns that hold the chart's name and the metric's name. A name is left alone if it contains
    `__` or its row has no chart. Afterwards, a row is dropped if it equals an earlier row in all the columns
    named in `fields`.
    """
    is_label = (pl.col(chart).str.strip_chars() != "") & ~pl.col(metric).str.contains("__")
    named = pl.when(is_label).then(pl.col(chart) + ": " + pl.col(metric)).otherwise(metric)
    return cells.with_columns(named.alias(metric)).unique(fields, keep="first", maintain_order=True)


def _raw_page(sheet: Sheet, labels: list[str]) -> pl.DataFrame:
    """Read an Nsight Compute CSV file written with `--page raw`, which has a column for each metric.

    Return a frame with one row for each metric of each kernel launch. Its columns are the launch's row number
    in the file, the `labels` columns that identify the launch, `metric` (the name), `unit`, `text` (the
    value, not yet parsed), and `section`, which is empty because such a file has no headings.
    """
    names = [name for name in sheet.header if not _ABOUT_THE_LAUNCH.fullmatch(name)]
    cells = sheet.cells([*labels, *names])
    units = dict.fromkeys(names, "")
    if cells.height and not (cells[labels[0]][0] or "").strip():
        units = cells.select(names).row(0, named=True)
        cells = cells.slice(1)
    elif cells.height and cells[RECORD][0] == 0:
        # If no metric had a unit, their line would be an empty row 0, which `Sheet.cells` leaves out.
        sheet.fail(cells[RECORD][0], "expected the line of units below the header")
    long = _without_log(cells, labels).unpivot(
        names, index=[RECORD, *labels], variable_name="metric", value_name="text"
    )
    return long.with_columns(
        section=pl.lit(""), unit=pl.col("metric").replace_strict(units, return_dtype=pl.String)
    )


def _without_log(cells: pl.DataFrame, labels: list[str]) -> pl.DataFrame:
    """Return `cells` without the rows that are log messages of Nsight Compute and not data.

    Such a row starts with `==` in the column that `labels[0]` names.
    """
    return cells.filter(~pl.col(labels[0]).fill_null("").str.starts_with("=="))


def _in_base_units(cells: pl.DataFrame) -> pl.DataFrame:
    """Return `cells` with its `value` and `unit` columns converted to bytes, ns and other standard units.

    For example, 2 `Kbyte` becomes 2000 `bytes`. A new column `factor` holds the multiplier, here 1000.
    """
    scales = pl.DataFrame(
        [(unit, *_base_unit(unit)) for unit in cells["unit"].unique()],
        {"unit": pl.String, "base": pl.String, "factor": pl.Float64},
        orient="row",
    )
    scaled = (pl.col("value") * pl.col("factor")).round_sig_figs(SAFE_DIGITS)
    value = pl.when(pl.col("factor") == 1).then("value").otherwise(scaled)
    return cells.join(scales, on="unit", maintain_order="left").with_columns(
        unit="base", value=pl.when(value.is_finite()).then(value)
    )


def _base_unit(unit: str) -> tuple[str, float]:
    """Return the base unit of one of Nsight Compute's units, and the factor that converts to it.

    For example, `Gbyte/s` gives `bytes/s` and 1e9. Prefixes are decimal. Old versions write `usecond` and
    `cycle/nsecond`.
    """

    def plain(word: str, time: str) -> tuple[str, float]:
        """Return the unit `word` without its prefix, and the factor that converts to that unit.

        For example, `Kbyte` gives `bytes` and 1000. A unit of time is converted to `time`, which is `ns` or
        `s`. An unknown unit is kept, with the factor 1.
        """
        if parts := re.fullmatch(r"([num]?)s(?:econd)?", word):
            return time, _NANOSECONDS[parts[1]] / _NANOSECONDS[time[:-1]]
        if parts := re.fullmatch(r"([KMGTP]?)(byte|[hH]z|bit)", word):
            return "bytes" if parts[2] == "byte" else parts[2].lower(), _PREFIXES[parts[1]]
        return word, 1

    above, slash, below = unit.partition("/")
    numerator, numerator_factor = plain(above, "ns")
    denominator, denominator_factor = plain(below, "s")
    base = numerator + slash + denominator
    return "hz" if base == "cycle/s" else base, numerator_factor / denominator_factor


def _with_unique_names(cells: pl.DataFrame) -> pl.DataFrame:
    """Return `cells` with the `metric` column changed so that different metrics have different names.

    Nsight Compute may use one name in several sections of its report, or with several units. The first use
    keeps the name. A use in another section becomes `section: name`, and a use with another unit becomes
    `name (unit)`.
    """
    metric, section = pl.col("metric"), pl.col("section")
    has_value = pl.col("value").is_not_null()
    # A cell without a value has no unit either.
    unit = (
        pl.when(has_value)
        .then("unit")
        .otherwise(pl.col("unit").filter(has_value).first().over(section, metric))
    )
    cells = cells.with_columns(unit=unit.fill_null(""))
    is_taken = (section != section.first().over(metric)) | metric.is_in([*LABELS, "table"])
    is_taken |= (section == "Memory Workload Analysis") & (metric == "Memory Throughput")
    cells = cells.with_columns(metric=pl.when(is_taken).then(section + ": " + metric).otherwise(metric))
    is_taken = pl.col("unit") != pl.col("unit").first().over(metric)
    cells = cells.with_columns(
        metric=pl.when(is_taken).then(metric + " (" + pl.col("unit") + ")").otherwise(metric)
    )
    for name in cells["metric"].unique():
        check_column_name(name)
    return cells
