"""Write Runs in the benchmark formats of the Choir compiler.

These are `choir.versus/v2` and its flatter projection, `tiny.profiling.metric/v1`.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from optstat.formats.choir import lines as fields
from optstat.formats.choir import tiny_profiling
from optstat.formats.choir.lines import ChoirLine
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.run import Run
from optstat.model.table import ROW, SAMPLE, Shape, Table
from optstat.model.units import TIME_NS

_SAMPLES = Shape("sample")
_COMPILE_FIELDS = (*fields.SPREADS, *fields.COUNTS)
# The figures of one workload are the count, median, p10 and p90 of each metric.
_Figures = dict[str, tuple[int, Any, Any, Any]]


def choir_text(runs: Sequence[Run]) -> str:
    """Return the Runs as the text of a `choir.versus/v2` file."""
    return "".join(fields.encoded(line) + "\n" for line in _lines(runs))


def projection_text(runs: Sequence[Run]) -> str:
    """Return the benchmark rows of the Runs as the text of a `tiny.profiling.metric/v1` file."""
    rows = (line for line in _lines(runs) if fields.kind_of(line) == "row")
    return "".join(fields.encoded(line) + "\n" for row in rows for line in _projected(row))


def _lines(runs: Sequence[Run]) -> list[ChoirLine]:
    """Return the lines of a Choir benchmark file that holds all the Runs, each line as a dict.

    A Run that was read from a Choir file gives its original lines, and any other Run is converted from its
    tables. If all the Runs came from the same Choir file, the lines keep that file's order.
    """
    native = [
        run.native if run.native is not None and fields.NATIVE_COLUMN in run.native.columns else None
        for run in runs
    ]
    kept = [frame for frame in native if frame is not None]
    if len(kept) == len(runs) and (merged := pl.concat(kept))["line"].is_unique().all():
        return _kept_lines(merged.sort("line"))
    lines: list[ChoirLine] = []
    for run, frame in zip(runs, native, strict=True):
        lines += _from_tables(run) if frame is None else _kept_lines(frame)
    return lines


def _kept_lines(native: pl.DataFrame) -> list[ChoirLine]:
    """Return, in normal form, the lines that a Run kept from its Choir file."""
    return [fields.checked(json.loads(text)) for text in native[fields.NATIVE_COLUMN]]


def _from_tables(run: Run) -> list[ChoirLine]:
    """Convert a Run to the lines of a Choir benchmark file, each line as a dict.

    The first line describes the host and the compiler. Lines for the `benchmark` table follow, and then lines
    for the `pass` table. Raise if the Run has neither table, or has a value that the format cannot hold.
    """
    if not {"benchmark", "pass"} & run.tables.keys():
        raise OptstatError(
            f"{run.name}: Choir's formats hold the tables benchmark and pass, and it has neither"
        )
    meta = meta_of(run)
    host = meta.fields.get("host", "")  # text, or a mapping of facts about the machine
    meta_line = {
        "meta": True,
        "host": str(host.get("name", "") if isinstance(host, dict) else host),
        "detail": "; ".join(filter(None, (meta.command, meta.compiler, meta.detail))),
    }
    lines = [meta_line, *_rows(run), *_traces(run)]
    try:
        return [fields.checked({"schema": fields.SCHEMA, "system": run.name, **line}) for line in lines]
    except OptstatError as error:
        raise OptstatError(f"{run.name}: does not fit Choir's format: {error}") from None


def _rows(run: Run) -> Iterator[ChoirLine]:
    """Yield the lines of a Choir file that report the measurements in the Run's `benchmark` table.

    Each line has one main metric of one benchmark, such as `kernel_ns`. Yield nothing if there is no such
    table.
    """
    table = run.tables.get("benchmark")
    if table is None:
        return
    workloads: list[_Figures] = [{} for _ in range(table.rows.height)]
    for name in dict.fromkeys([*fields.UNITS, *fields.KERNEL_FIELDS, fields.THROUGHPUT]):
        if (metric := run.registry.metrics.get(name)) and name in table.columns and not metric.dims:
            for row, figures in _order_statistics(table, metric):
                workloads[row][name] = figures
    names = table.rows.select(pl.concat_str(table.keys, separator="/", ignore_nulls=True)).to_series()
    for name, note, measured in zip(names, table.info("note"), workloads, strict=True):
        for metric_name in _metrics_with_rows(measured):
            line = {"workload": name, **_row(metric_name, measured)}
            if note:
                line["note"] = str(note)
            yield line


def _metrics_with_rows(measured: _Figures) -> list[str]:
    """Return the names of the metrics in `measured` that each need their own line in a Choir file.

    Normally these are just `kernel_ns` and `compile_ns`, because those two lines carry the other metrics in
    extra fields. If `compile_ns` was not measured, its details, such as the time of each compile phase, are
    returned too. If `kernel_ns` is missing as well, `code_bytes` and `inst_count` are also returned.
    """
    names = [name for name in ("kernel_ns", "compile_ns") if name in measured]
    carried: list[str] = []
    if "compile_ns" not in names:
        carried += _COMPILE_FIELDS
    if not names:
        carried += fields.CODE_FIELDS
    return names + [name for name in carried if name in measured]


def _row(metric: str, measured: _Figures) -> ChoirLine:
    """Return the fields of the Choir row that reports `metric` for one workload.

    `measured` maps each of the workload's metrics to its count, median, p10 and p90. Related metrics are
    added as extra fields, such as the cycles on the `kernel_ns` row.
    """
    count, *spread = measured[metric]
    row: ChoirLine = {
        "metric": metric,
        "unit": fields.UNITS[metric],
        "samples": count,
        "flops": 0,
        "moved_bytes": 0,
    }
    row |= zip(fields.OWN_SPREAD, map(round, spread), strict=True)
    carried = {"kernel_ns": fields.KERNEL_FIELDS, "compile_ns": _COMPILE_FIELDS}.get(metric, (metric,))
    for name in measured.keys() & {*carried, *fields.CODE_FIELDS}:
        row |= zip(fields.SPREADS.get(name, (name,)), map(round, measured[name][1:]), strict=False)
    if metric == "kernel_ns" and fields.THROUGHPUT in measured and measured[fields.THROUGHPUT][1] > 0:
        row[fields.THROUGHPUT] = measured[fields.THROUGHPUT][1]
    return row


def _order_statistics(table: Table, metric: Metric) -> Iterator[tuple[int, tuple[int, Any, Any, Any]]]:
    """Yield (row number, (count, median, p10, p90)) for each row of the table that has the metric.

    Times are converted to ns, and a figure that is unknown is 0. The median of an even number of samples is
    the larger of the middle two, because Choir's format defines it so.
    """
    upper: dict[int, Any] = {}
    if _SAMPLES in table.shapes_of(metric.name):
        samples = table.numbered(_SAMPLES).drop_nulls(metric.name)
        upper = dict(samples.group_by(ROW).agg(pl.col(metric.name).sort().get(pl.len() // 2)).rows())
    scale = TIME_NS.get(metric.unit, 1)
    cells = summarise(table, metric).select(ROW, VALUE, *map(statistic, ("count", "p10", "p90")))
    for row, median, count, low, high in cells.rows():
        yield row, (count or 0, upper.get(row, median) * scale, (low or 0) * scale, (high or 0) * scale)


def _traces(run: Run) -> Iterator[ChoirLine]:
    """Yield a Choir trace line for each sample of each pass in the Run's `pass` table."""
    passes, modules, benchmarks = (run.tables.get(name) for name in ("pass", "module", "benchmark"))
    if passes is None or "pass_ns" not in passes.columns:
        return
    totals = {}
    if modules and "pipeline_ns" in modules.columns:
        totals = {
            (row["module"], row[SAMPLE]): row["pipeline_ns"] for row in _per_sample(modules, "pipeline_ns")
        }
    workloads = (
        dict(zip(benchmarks.info("source"), benchmarks.info("name"), strict=True)) if benchmarks else {}
    )
    rows = sorted(_per_sample(passes, "pass_ns"), key=lambda row: (str(row.get("module")), row[SAMPLE]))
    for place, row in enumerate(rows):
        module = row.get("module")
        yield {
            "event": "compile_trace",
            "workload": workloads.get(module, str(module)) if module else "",
            "sample": row[SAMPLE],
            "total_ns": round(totals.get((module, row[SAMPLE])) or 0),
            "pass_ordinal": row.get("ordinal", place),
            "pass_name": str(row.get("name", "")),
            "modified": bool(row.get("modified")),
            **{
                name: round(row.get(name) or 0)
                for name in ("pass_ns", *fields.OP_FIELDS, *fields.ALLOCATION_FIELDS)
            },
        }


def _per_sample(table: Table, metric: str) -> list[dict[str, Any]]:
    """Return a dict of column values for each sample (repeated measurement) of each row of the table.

    The key `sample` holds the sample's number. If `metric` is not stored as samples in this table, return
    just one dict for each row, with `sample` set to 0.
    """
    if _SAMPLES not in table.shapes_of(metric):
        return table.rows.with_columns(pl.lit(0).alias(SAMPLE)).to_dicts()
    return table.rows.join(
        table.shaped[_SAMPLES], on=table.keys, nulls_equal=True, maintain_order="left_right"
    ).to_dicts()


def _projected(row: ChoirLine) -> Iterator[ChoirLine]:
    """Convert one row of a Choir file to lines of the format `tiny.profiling.metric/v1`, and yield them.

    A row that reports a time gives a line for that time. A `compile_ns` row also gives one for each compile
    phase and allocation figure that it holds. Any other row gives nothing.
    """

    def line(family: str, metric: str, **figures: int) -> ChoirLine:
        return {
            "schema": tiny_profiling.SCHEMA,
            "family": family,
            "metric": metric,
            "unit": fields.UNITS[metric],
            "workload": row["workload"],
            "system": row["system"],
            "name": f"{row['system']}/{row['workload']}/{metric}",
            "sample_count": row["samples"],
            **figures,
        }

    def timing(metric: str, sources: Sequence[str]) -> ChoirLine:
        return line(
            "timing",
            metric,
            **{field: row[source] for field, source in zip(fields.OWN_SPREAD, sources, strict=True)},
        )

    if row["unit"] == "ns":
        yield timing(row["metric"], fields.OWN_SPREAD)
    if row["metric"] == "compile_ns":
        yield from (timing(phase, fields.SPREADS[phase]) for phase in fields.PHASES if row[phase])
        yield from (line("memory", name, value=row[name]) for name in fields.ALLOCATIONS if row[name])
