"""Define the library's `read` and `read_all`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from optstat.formats.inputs import as_systems, only_run, pick_system, read_runs, with_warnings
from optstat.formats.reading.options import ReadOptions
from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError, PathLike
from optstat.model.query.redeclaring import redeclared
from optstat.model.query.selection import Names, names_in
from optstat.model.run import Run
from optstat.model.text.wording import some_of


def read_all(
    source: PathLike,
    *,
    format: str | None = None,
    tables: Names = None,
    declare: Mapping[str, str] | None = None,
    mcpu: str | None = None,
    salvage: bool = False,
    by: Names = None,
    keys: Names = None,
    debug_files: PathLike | Sequence[PathLike] = (),
    sizes_only: bool = False,
    jobs: int | None = None,
) -> list[Run]:
    """Read a file or folder, and return a Run for each system in it, in the input's order.

    A system is one of the things to compare, such as a compiler with its flags. A `source` of the form
    `PATH::NAME` reads only the system NAME. `-` is standard input, and a pipe is read to its end.

    `format` names the input's format, which is otherwise detected. `tables` names the tables that are needed,
    so that others may be left out; `["*"]` asks for every table. `declare` sets properties of metrics:
    `{"spills": "lower"}` says that fewer spills are better.

    `mcpu` adds the cost estimate `perf_score` for that CPU, which is one that llvm-mca knows or `"native"`.
    `salvage` reads a truncated IREE profile up to its last whole record. `by` splits the rows of a profile by
    columns such as `device`. `keys` names columns of a plain CSV table that identify its rows.
    `debug_files` names separate debug files, or folders of them, in which each binary finds its own. With
    `"none"` among them, no other debug file is looked for. With `sizes_only`, machine code is neither decoded
    nor hashed. A large input is read by up to `jobs` forked processes, by default one for each core.

    An option that the input cannot use adds a warning to each Run.
    """
    runs = _read_for_library(
        source, format, tables, mcpu, salvage, by, keys, debug_files, declare, sizes_only, jobs
    )
    return redeclared(as_systems(runs), declare or {})


def read(
    source: PathLike,
    *,
    system: str | None = None,
    format: str | None = None,
    tables: Names = None,
    declare: Mapping[str, str] | None = None,
    mcpu: str | None = None,
    salvage: bool = False,
    by: Names = None,
    keys: Names = None,
    debug_files: PathLike | Sequence[PathLike] = (),
    sizes_only: bool = False,
    jobs: int | None = None,
) -> Run:
    """Read the file or folder `source`, and return its measurements as one Run.

    An input may hold several systems to compare, such as two compilers. `system` then names the one to
    return, and leaving it out is an error.

    `format` names the input's format, which is otherwise detected. `tables` names the tables that are needed.
    `declare` sets properties of metrics, as in `{"spills": "lower"}`. `mcpu` adds llvm-mca's cost estimate
    for that CPU. `salvage` accepts a truncated IREE profile. `by` splits the rows of a profile by columns
    such as `device`. `keys` names columns of a plain CSV table that identify its rows. `debug_files` names
    separate debug files of binaries. `sizes_only` decodes no code, and `jobs` limits the cores. `read_all`
    has the details.
    """
    runs = redeclared(
        _read_for_library(
            source, format, tables, mcpu, salvage, by, keys, debug_files, declare, sizes_only, jobs
        ),
        declare or {},
    )
    return only_run(runs, source) if system is None else pick_system(as_systems(runs), system, source)


def _read_for_library(
    source: PathLike,
    format: str | None,
    tables: Names,
    mcpu: str | None,
    salvage: bool,
    by: Names,
    keys: Names,
    debug_files: PathLike | Sequence[PathLike],
    declare: Mapping[str, str] | None,
    sizes_only: bool,
    jobs: int | None,
) -> list[Run]:
    """Read the file or folder `source`, and return its Runs, for the public `read` and `read_all`.

    `format` names the format, or is None to detect it. `tables` names the tables that are needed. `mcpu` is
    the CPU to estimate costs for. `salvage` accepts a truncated IREE profile. `by` names columns to split a
    profile's rows by, and `keys` names columns that identify the rows of a CSV table. `debug_files`
    names separate debug files, and `declare` has the metrics that will be declared.

    An option that the input cannot use, such as a table that it does not have, adds a warning to each Run.
    """
    if jobs is not None and jobs < 1:
        raise OptstatError(f"jobs must be 1 or more, not {jobs}")
    options = ReadOptions(
        format=format,
        tables=names_in(tables),
        declared=list(declare or ()),
        mcpu=mcpu,
        sizes_only=sizes_only,
        jobs=jobs,
        salvage=salvage,
        by=names_in(by),
        keys=names_in(keys),
        debug_files=[Path(debug_files)]
        if isinstance(debug_files, str | os.PathLike)
        else list(map(Path, debug_files)),
    )
    runs = read_runs(source, options)
    keys_read = {key for run in runs for table in run.tables.values() for key in table.keys}
    tables_read = {EVERY_TABLE, *(name for run in runs for name in run.tables)}
    warnings = []
    if missing := [name for name in options.tables if name not in tables_read]:
        warnings.append(f"this input has no table {some_of(missing)}, which `tables` asks for")
    if missing := [column for column in options.by if column not in keys_read]:
        warnings.append(f"`by` cannot make a key of {some_of(missing)} in this input; group with Run.select")
    return with_warnings(runs, warnings)
