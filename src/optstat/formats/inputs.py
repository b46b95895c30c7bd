"""Hand an input to the reader of its format, and pick the systems to compare among the Runs that it gives."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from optstat.code.reuse import reusing_work
from optstat.formats.known import FORMATS
from optstat.formats.reading.limits import check_size
from optstat.formats.reading.options import ReaderOption, ReadOptions, cost_cpu
from optstat.formats.reading.pipes import STANDARD_INPUT, is_piped, saved, shown_name
from optstat.formats.reading.request import Request, path_text
from optstat.formats.recognising import format_of
from optstat.model.cores import usable_cores
from optstat.model.errors import OptstatError, PathLike, naming_the_file, unknown_name
from optstat.model.meta import meta_of
from optstat.model.progress import report_progress
from optstat.model.run import Run
from optstat.model.text.wording import some_of

_MOST_LISTED_SYSTEMS = 20
_PLAIN_TABLE = "csv"


@dataclass(frozen=True)
class Input:
    """An Input holds the Runs that were read, and a warning for each option that their format cannot use.

    The warnings are about the request and not the data, so a command that stores the Runs keeps them out.
    """

    runs: list[Run]
    option_warnings: list[str]
    again: Callable[[ReadOptions], list[Run]]  # reads the same input with other options, even if it was piped


def read_input(source: PathLike, options: ReadOptions) -> Input:
    """Detect the format of the file or folder `source`, read it, and return its Runs in an Input.

    The Input also has a warning for each of the `options` that the format cannot use. A `source` of the form
    `PATH::NAME` gives only the Run called NAME. Raise if the input holds no result.
    """
    path, system = _split_source(os.fspath(source))
    with naming_the_file(path):
        copy = saved(path) if is_piped(path) else None
    return _input(path, copy, system, options)


def _input(path: Path, copy: Path | None, system: str | None, options: ReadOptions) -> Input:
    """Read the input `path`, or the `copy` of what it gave if it is piped. `system` picks one Run."""
    with naming_the_file(path):
        name, runs = (
            _read_copy(copy, shown_name(path), options) if copy else _read_path(path, options, system)
        )
    format = FORMATS[name].format
    if format.converts_to:
        runs = [_with_conversions_noted(run, format.converts_to) for run in runs]
    if system is not None:
        runs = [pick_system(as_systems(runs), system, path)]
    return Input(
        runs,
        options.warnings_for_unused(format.uses, runs),
        lambda other: _input(path, copy, system, other).runs,
    )


def _read_path(path: Path, options: ReadOptions, picked: str | None) -> tuple[str, list[Run]]:
    """Return the name of an input's format, and its Runs. `picked` is the NAME in `PATH::NAME`, or None."""
    name = format_of(path, options.format)
    reader, request = FORMATS[name], replace(_request(path, name, options), picked=picked)
    check_size(path, path.stat().st_size, reader.format.most_bytes)
    runs: list[Run] = reader.module.read(request)
    if not runs:
        raise OptstatError(f"{path}: holds no result")
    if options.format or not reader.format.is_also_a_table:
        return name, runs
    column = _column_only_in_sheet(replace(request, keys=options.keys), runs[0])
    if column is None:
        return name, runs
    plain, runs = _read_path(path, replace(options, format=_PLAIN_TABLE), picked)
    return plain, with_warnings(runs, [f"read as a plain table and not as {name}, since '{column}' is named"])


def _column_only_in_sheet(request: Request, run: Run) -> str | None:
    """Return a column of a CSV file that the user named and that its own format's Run lacks, or None."""
    from optstat.formats.reading.delimited import Sheet

    if not (request.keys or request.metrics or request.by):
        return None
    sheet = Sheet.open(request.path)
    if key := next(filter(sheet.find, request.keys), None):
        return key
    known = {*run.registry, *(key for table in run.tables.values() for key in table.keys)}
    lacking = (column for column in sheet.header if column not in known)
    return next((column for column in lacking if request.names_metric(column) or column in request.by), None)


def _read_copy(copy: Path, shown: str, options: ReadOptions) -> tuple[str, list[Run]]:
    """Do as `_read_path` for the copy of a piped input, which is called `shown` in place of its path."""

    def renamed(value: Any) -> Any:
        """Return a field of a Run's meta, or a message, with the input's name in place of the copy's."""
        if isinstance(value, list):
            return list(map(renamed, value))
        return value.replace(path_text(copy), shown) if isinstance(value, str) else value

    try:
        name, runs = _read_path(copy, options, None)
    except OptstatError as error:
        raise OptstatError(renamed(error._message), error._excerpt) from None
    # The code is read again from the copy.
    metas = (
        {field: value if field == "code_path" else renamed(value) for field, value in run.meta.items()}
        for run in runs
    )
    return name, [replace(run, meta=meta) for run, meta in zip(runs, metas, strict=True)]


def _with_conversions_noted(run: Run, units: Collection[str]) -> Run:
    """Return the Run with a note in its meta that its metrics in any of these `units` were scaled to them."""
    names = [name for name, metric in run.registry.metrics.items() if metric.unit in units]
    return replace(run, meta=run.meta | {"converted_units": names}) if names else run


def _request(path: Path, format: str, options: ReadOptions) -> Request:
    """Return the Request that tells the reader of `format` to read `path` with the given options.

    Options that this reader does not support are left at their defaults.
    """
    uses = FORMATS[format].format.uses
    cpu = cost_cpu(options.mcpu, options.perf_score, options.metrics)
    if cpu and options.sizes_only:
        raise OptstatError("--sizes-only decodes nothing, so it cannot give a perf_score")
    return Request(
        path,
        format,
        tables=options.tables,
        metrics=[*options.metrics, *options.declared],
        by=options.by,
        finds_sweeps=options.finds_sweeps,
        sizes_only=options.sizes_only and ReaderOption.SIZES_ONLY in uses,
        focus=options.focus,
        jobs=options.jobs or usable_cores(),
        mcpu=cpu if ReaderOption.COST in uses else None,
        salvage=options.salvage and ReaderOption.SALVAGE in uses,
        keys=options.keys if ReaderOption.KEYS in uses else (),
        debug_files=options.debug_files if ReaderOption.DEBUG_FILES in uses else (),
    )


def read_runs(source: PathLike, options: ReadOptions) -> list[Run]:
    """Return the Runs of a file or folder, each with a warning for any option that the format cannot use."""
    loaded = read_input(source, options)
    return with_warnings(loaded.runs, loaded.option_warnings)


def read_systems(sources: Sequence[PathLike], options: ReadOptions) -> list[Run]:
    """Read the files or folders in `sources`, and return a Run for each system that is to be compared.

    A single source may hold any number of systems. With several sources, each must hold exactly one, or an
    error is raised.
    """
    if sum(os.fspath(source).partition("::")[0] == STANDARD_INPUT for source in sources) > 1:
        raise OptstatError("- is standard input, which can be read only once; use <(COMMAND) for the others")
    if len(sources) == 1:
        return as_systems(read_runs(sources[0], options))
    runs = []
    with reusing_work():
        for done, source in enumerate(sources):
            report_progress("reading", done, len(sources))
            runs.append(only_run(read_runs(source, options), source))
    return runs


def with_warnings(runs: Iterable[Run], warnings: Sequence[str]) -> list[Run]:
    """Return the Runs with the warnings added to those that each has."""
    if not warnings:
        return list(runs)
    return [replace(run, meta=run.meta | {"warnings": [*run.warnings, *warnings]}) for run in runs]


def as_systems(runs: list[Run]) -> list[Run]:
    """Split a Run whose rows are alternatives to each other into one Run for each row.

    For example, a hyperfine file is read as one Run with a row for each command, and this returns a Run for
    each command. The split happens only if `runs` is a single Run with `rows_are_systems` set in its
    metadata, and with one table keyed by `name`. Otherwise return `runs` unchanged.
    """
    run = runs[0]
    if len(runs) > 1 or not meta_of(run).rows_are_systems or len(run.tables) != 1:
        return runs
    (table,) = run.tables.values()
    if table.keys != ("name",):
        return runs

    def run_of_row(name: str) -> Run:
        # Every system's row gets the same name, so that a diff pairs them.
        row = table.filter(pl.col("name") == name).with_frames(
            lambda _, frame: frame.with_columns(name=pl.lit("command"))
        )
        meta = run.meta | {"system": name, "rows_are_systems": False}
        return replace(run, meta=meta, tables={row.name: row})

    return list(map(run_of_row, table.rows["name"]))


def only_run(runs: Sequence[Run], source: object) -> Run:
    """Return the one Run that was read from `source`. If there are several, raise and say how to pick one."""
    if len(runs) > 1:
        names = some_of((run.name for run in runs), _MOST_LISTED_SYSTEMS)
        raise OptstatError(
            f"{source}: holds several systems ({names}); pick one, as in {source}::{runs[0].name}"
        )
    return runs[0]


def pick_system(runs: Sequence[Run], name: str, source: object) -> Run:
    """Return the Run of the named system. If there is none, raise an error that starts with `source`."""
    for run in runs:
        if run.name == name:
            return run
    raise OptstatError(f"{source}: {unknown_name('system', name, (run.name for run in runs))}")


def _split_source(source: str) -> tuple[Path, str | None]:
    """Split an input of the form `PATH::NAME`, and return the path and the name.

    The split is at the first `::` that follows an existing path, since either part may itself contain `::`.
    If `source` itself exists as a path, or has no such `::`, the path is all of `source` and the name is
    None.
    """
    if not source:
        raise OptstatError("the name of an input is empty")
    if not os.path.exists(source):
        for separator in re.finditer("::", source):
            path = source[: separator.start()]
            if path == STANDARD_INPUT or os.path.exists(path):
                return Path(path), source[separator.end() :]
    # Path would take the dot off `./-`, which names a file.
    return Path(source).absolute() if source == f"./{STANDARD_INPUT}" else Path(source), None
