"""Build the `hotspot` table from the costs that a profile gives each symbol."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.code.functions.names import demangled, split_name, with_clones_as_suffixes
from optstat.formats.reading.request import Request
from optstat.model.catalog import STANDARD
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.numbers import narrowed
from optstat.model.query.breakdowns import CALLEES, callees_text
from optstat.model.run import Run, standard_run
from optstat.model.table import Table

_SYMBOL_VERSION = re.compile(r"@@?[A-Z][A-Za-z]*_[\w.]+$")
# A call is recorded if it makes up one in so many of all calls, or if its callee has this part of the cost.
_RAREST_CALL, _LEAST_COST = 100_000, 0.001
_KERNEL = r"^\[(guest\.)?kernel\.|(^|/)vmlinux[^/]*$"


def standard_metric(name: str) -> Metric:
    """Return the catalog's declaration of the metric with this name."""
    return STANDARD.metrics[name]


def event_metric(event: str, description: str, *, noisy: bool, unit: str = "count") -> Metric:
    """Return a Metric for an event that the catalog lacks. For `branch-misses` it is `self_branch_misses`."""
    name = "self_" + re.sub(r"[\W_]+", "_", event).strip("_")
    if name in STANDARD:  # Sampled instructions, for one, must not pass for counted ones.
        name += "_event"
    return Metric(name, unit=unit, better="lower", noisy=noisy, description=description)


def hotspot_run(
    request: Request, costs: pl.DataFrame, metrics: Sequence[Metric], meta: Mapping[str, Any]
) -> Run:
    """Return a Run whose `hotspot` table has a row for each function, the costliest first.

    `costs` has the columns `object` (a binary's path) and `function` (a symbol), each null where it is not
    known, and a column for each of the `metrics`. A function's pieces are summed. Costs without a symbol make
    one row for each binary, such as `[libc.so.6]`.
    """
    if not costs.height:
        raise OptstatError(f"{request.path}: holds no cost of any function")
    names = [metric.name for metric in metrics]
    path = pl.col("object")
    binary = pl.when(path.str.contains(_KERNEL)).then(pl.lit("[kernel]")).otherwise(_file_name(path))
    functions = {symbol: _function_of(symbol) for symbol in costs["function"].drop_nulls().unique()}
    function = pl.col("function").replace_strict(functions, default=None, return_dtype=pl.String)
    rows = (
        costs.with_columns(binary=binary)
        .with_columns(name=_or_binary(function))
        .with_columns(binary=pl.col("binary").fill_null(_only(pl.col("binary")).over("name")))
        .group_by("name", "binary")
        .agg(pl.col(names).sum())
    )
    rows = _told_apart(rows).sort(names[0], "name", descending=[True, False])
    infos = [name for name in ("binary", "demangled") if rows[name].count()]
    rows = rows.select("name", *(narrowed(rows[name]) for name in names), *infos)
    typed = [
        replace(metric, type="float") if rows[metric.name].dtype.is_float() else metric for metric in metrics
    ]
    return standard_run({"system": request.system, **meta}, [Table("hotspot", ("name",), rows)], typed)


def with_callees(run: Run, calls: pl.DataFrame) -> Run:
    """Return a Run of `hotspot_run` with the field `callees`, by which a diff finds what was inlined.

    `calls` has the symbols `caller` and `callee`, and a `count`. Rare calls of cheap functions are left
    out. The Run is returned as it is if none remain.
    """
    symbols = pl.concat([calls["caller"], calls["callee"]]).unique()
    functions = {symbol: _function_of(symbol) for symbol in symbols}
    (table,) = run.tables.values()
    count, cost = pl.col("count"), pl.col(next(iter(run.registry.metrics))).cast(pl.Float64)
    costly = table.rows.filter(cost >= _LEAST_COST * cost.sum())["name"]
    matters = (count * _RAREST_CALL >= count.sum()) | pl.col("callee").is_in(costly.implode())
    edges = (
        calls.with_columns(pl.col("caller", "callee").replace(functions))
        .group_by("caller", "callee")
        .agg(count.cast(pl.Int128).sum())
        .filter(matters, pl.col("caller") != pl.col("callee"))
        .sort("count", "callee", descending=[True, False])
    )
    if not edges.height:
        return run
    texts = {
        caller: callees_text(dict(made.select("callee", "count").rows()))
        for (caller,), made in edges.group_by("caller")
    }
    callees = pl.col("name").replace_strict(texts, default=None, return_dtype=pl.String).alias(CALLEES)
    table = replace(table, rows=table.rows.with_columns(callees))
    return standard_run(run.meta, [table], run.registry.metrics.values())


def named_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the hotspot table's `name` and `demangled` to rows that differ in `binary` or `function`."""
    return _told_apart(rows.with_columns(name=_or_binary(pl.col("function"))))


def _or_binary(function: pl.Expr) -> pl.Expr:
    """Return a function's name or, where that is null, the name of its binary in brackets."""
    return function.fill_null(_in_brackets(pl.col("binary").fill_null("unknown")))


def _told_apart(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the column `demangled` to rows, and add the binary to a `name` that several of them have."""
    readable = pl.Series("demangled", list(map(demangled, rows["name"])), pl.String)
    return rows.with_columns(readable).with_columns(pl.col("name", "demangled") + _qualifier())


def _function_of(symbol: str) -> str:
    """Return the name of the function that a symbol is a piece of, without the version of a library."""
    return split_name(with_clones_as_suffixes(_SYMBOL_VERSION.sub("", symbol))).function


def _qualifier() -> pl.Expr:
    """Return the text that keeps a row's name apart from the same name in another binary, as ` [libc.so.6]`.

    It is empty for a program's function among those of libraries, and for a library's beside those of the
    loader and the kernel. The costs do not decide, so two profiles give one function the same name.
    """
    binary = pl.col("binary").fill_null("[unknown]")
    rank = binary.str.contains(r"\.(so|dylib|dll)\b").cast(pl.Int8) + 2 * binary.str.contains(r"^(ld[-.]|\[)")
    is_first = rank == rank.min().over("name")
    keeps_name = is_first & (is_first.sum().over("name") == 1)
    return pl.when(keeps_name).then(pl.lit("")).otherwise(" " + _in_brackets(binary))


def _file_name(path: pl.Expr) -> pl.Expr:
    return path.str.strip_suffix(" (deleted)").str.replace(r"^.*/([^/])", "$1")


def _in_brackets(text: pl.Expr) -> pl.Expr:
    return "[" + text.str.strip_chars("[]") + "]"


def _only(texts: pl.Expr) -> pl.Expr:
    """Return the one text that a column has besides nulls, or null if it has several."""
    return pl.when(texts.drop_nulls().n_unique() == 1).then(texts.drop_nulls().first())
