"""Build a Run from a row for each repetition of each benchmark, whatever tool ran them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl

from optstat.formats.reading.json_lines import parse_document
from optstat.formats.reading.request import Request
from optstat.model.catalog import STANDARD
from optstat.model.columns import Info, Metric, check_column_name
from optstat.model.errors import OptstatError
from optstat.model.numbers import integer_series
from optstat.model.query.outcomes import worst_outcome
from optstat.model.query.summaries import summary_struct
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import SAMPLE, Shape, Table
from optstat.model.units import SAFE_DIGITS

Document = TypeVar("Document")
# The statistics that tools write map to these fields of a summary.
SUMMARY_FIELDS = {"mean": "mean", "median": "median", "stddev": "deviation", "min": "min", "max": "max"}
RESERVED = ("name", "table", SAMPLE, "status", "message", "code_hash")


def typed_document(path: Path, kind: type[Document]) -> Document:
    """Read a JSON file as an instance of the msgspec type `kind`, and raise if it does not fit that type."""
    try:
        try:
            return msgspec.json.decode(path.read_bytes(), type=kind, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            # The slower parser takes NaN, which these tools write, and names the line of a fault.
            return msgspec.convert(parse_document(path), kind, strict=False)
    except msgspec.ValidationError as error:
        raise OptstatError(f"{path}: {error}") from None


def number_series(name: str, values: list[Any]) -> pl.Series:
    """Return JSON values as a Series of numbers, which are integers if all the values are.

    A value that is neither a finite number nor the text of one becomes null.
    """
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int}:
        numbers = pl.Series(name, values, pl.Int64, strict=False)
        if not numbers.has_nulls() or numbers.null_count() == values.count(None):
            return numbers
        return integer_series(
            name, [value if value is not None and abs(value) < 10**37 else None for value in values]
        )
    if kinds != {float}:
        values = [str(value).strip() if type(value) in (int, float, str) else None for value in values]
    numbers = pl.Series(name, values).cast(pl.Float64, strict=False)
    return numbers if numbers.is_finite().all() else numbers.set(~numbers.is_finite().fill_null(True), None)


def scaled(values: pl.Expr, factor: pl.Expr | float) -> pl.Expr:
    """Return `values` times `factor` as floats, rounded so that the multiplication adds no stray digits.

    A product that overflows is null.
    """
    product = values.cast(pl.Float64) * factor
    return (
        pl.when(pl.lit(1) * factor == 1)
        .then(product)
        .when(product.is_finite())
        .then(product.round_sig_figs(SAFE_DIGITS))
    )


def time_metric(name: str, description: str = "") -> Metric:
    """Return a Metric called `name` for a time in ns that varies between runs, where lower is better."""
    return Metric(name, type="float", unit="ns", better="lower", noisy=True, description=description)


def unreserved_name(name: str, taken: Collection[str] = ()) -> str:
    """Return the column name for a user's metric: `name`, with `_` added if it is reserved or in `taken`."""
    renamed = f"{name}_" if name in (*RESERVED, *taken) else name
    check_column_name(renamed)
    return renamed


def with_namesakes_numbered(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Return the rows with a number after each `name` whose `keys` an earlier row has, as in `sort#2`."""
    repeat = pl.int_range(1, pl.len() + 1).over(keys)
    return rows.with_columns(
        name=pl.when(repeat > 1).then(pl.format("{}#{}", "name", repeat)).otherwise("name")
    )


def summary_frame(keys: pl.DataFrame, metrics: Mapping[str, Mapping[str, pl.Series]]) -> pl.DataFrame:
    """Return the frame `keys` with one more column for each metric, holding its summary statistics.

    `metrics[metric][statistic]` is a Series with a value for each row of `keys`, where a statistic is
    `count`, `mean`, `median` and so on. Each new cell is a struct of those statistics. It is null if the row
    has neither a median nor a mean.
    """
    cells = {}
    for name, fields in metrics.items():
        centres = [pl.lit(fields[field]).is_not_null() for field in ("median", "mean") if field in fields]
        typed = {
            field: pl.lit(values).cast(pl.Int64 if field == "count" else pl.Float64, strict=False)
            for field, values in fields.items()
        }
        cells[name] = pl.when(pl.any_horizontal(centres)).then(summary_struct(**typed))
    return keys.with_columns(**cells)


def results_run(
    request: Request,
    repetitions: pl.DataFrame,
    keys: Sequence[str],
    metrics: Sequence[Metric],
    meta: Mapping[str, Any],
    *,
    summaries: pl.DataFrame | None = None,
    table: str = "benchmark",
    vouched_exact: Collection[str] = (),
    share_a_process: bool = False,
) -> Run:
    """Return a Run with one table, named `table`, from a frame with a row for each repetition of a benchmark.

    `repetitions` has the `keys` columns that identify a benchmark, any text columns, and columns for the
    `metrics`. Rows with equal keys become samples of one table row. `summaries` has statistics, such as the
    mean, where the tool gave no single repetitions. `meta` is the Run's metadata. Empty columns are left out.

    A metric that is declared free of noise but varies between repetitions is marked as noisy, unless its name
    is in `vouched_exact`. `share_a_process` declares that a benchmark's repetitions ran inside one process,
    or as many at a time as the field `samples_per_process` of `meta` says.
    """
    if not repetitions.height:
        raise OptstatError(f"{request.path}: holds no result")
    numbers = [metric.name for metric in metrics if metric.name in repetitions.columns]
    texts = [name for name in repetitions.columns if name not in (*keys, *numbers, SAMPLE)]
    is_repeated = repetitions.n_unique(keys) < repetitions.height
    rows = repetitions.drop(SAMPLE, strict=False)
    shaped = {}
    if is_repeated:
        rows = repetitions.group_by(keys, maintain_order=True).agg(worst_outcome(texts))
        number = pl.col(SAMPLE) if SAMPLE in repetitions.columns else pl.int_range(pl.len()).over(keys)
        shaped[Shape("sample")] = repetitions.select(
            *keys, number.alias(SAMPLE), *map(repetitions.get_column, numbers)
        )
    if summaries is not None and summaries.height:
        shaped[Shape("summary")] = summaries
    built = Table(table, tuple(keys), rows, shaped)
    if (is_bad := built.info("status") != "ok").any():
        built = built.blank_where(is_bad, [metric.name for metric in metrics])
    empty = {name for frame in built.frames.values() for name in frame.columns} - {
        column.name for frame in built.frames.values() for column in frame if column.count()
    }
    # A file in which everything failed keeps its headline, so that a gate on it sees the failures.
    if metrics and is_bad.any():
        empty.discard(metrics[0].name)
    built = built.without(empty)
    columns: list[Metric | Info] = []
    varied = []
    for metric in metrics:
        if metric.name not in built.columns:
            continue
        values = repetitions.get_column(metric.name, default=pl.Series([0.0]))
        may_vary = is_repeated and not metric.noisy and metric.name not in vouched_exact
        varies = may_vary and _varies(repetitions, keys, metric.name)
        if varies:
            varied.append(metric.name)
        columns.append(
            replace(
                metric, type="float" if values.dtype.is_float() else "integer", noisy=metric.noisy or varies
            )
        )
    columns += [
        standard if isinstance(standard := STANDARD.get(name), Info) else Info(name)
        for name in texts
        if name in built.columns
    ]
    noisy = [metric.name for metric in metrics if metric.noisy and metric.name in built.columns]
    meta = {**meta, "one_process": noisy if share_a_process else None, "exact_unless_varied": varied or None}
    known = {name: value for name, value in meta.items() if value is not None}
    return Run({"system": request.system, **known}, Registry(columns), {table: built})


def _varies(repetitions: pl.DataFrame, keys: Sequence[str], name: str) -> bool:
    """Return whether the column `name` has different values in two repetitions with the same keys."""
    return repetitions.drop_nulls(name).n_unique([*keys, name]) > repetitions.drop_nulls(name).n_unique(keys)
