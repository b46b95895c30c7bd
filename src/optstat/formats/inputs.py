"""List the input formats, recognise an input by its content, and hand it to its reader."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import polars as pl

from optstat.code.containers.detect import container_of
from optstat.code.textual.detect import LANGUAGES, language_of
from optstat.formats.cpu_profiles.recognising import is_callgrind, is_folded, is_perf_script
from optstat.formats.reading.headers import looks_like_a_table
from optstat.formats.reading.limits import IN_MEMORY, IN_PLACE, STREAMED, check_size
from optstat.formats.reading.options import ReaderOption, ReadOptions, cost_cpu
from optstat.formats.reading.request import GZIP, Request, inflated
from optstat.formats.results.statistics_files import START, statistics_files
from optstat.formats.stored import holds_runs
from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError, PathLike, naming_the_file, unknown_name
from optstat.model.meta import meta_of
from optstat.model.query.redeclaring import redeclared
from optstat.model.query.selection import Names, names_in
from optstat.model.run import Run
from optstat.model.text.wording import some_of

_HEAD_BYTES = 1 << 16  # A format is recognised from this much of the start of a file.
_MOST_LISTED_SYSTEMS = 20
# This matches the output of `perf stat`: as JSON, as CSV under its header, or as a line of CSV alone.
_PERF_LINE = (
    rb'\{.*"counter-value"\s*:|\A\W*# started on .*\s*^.*\d([,;\t|:]).*\1.*\1'
    rb"|(?:[\d>])([,;\t|:])[A-Za-z]{0,9}\2[A-Za-z].{0,200}\2\d+\2\d{1,3}[.,]\d\d(?:\2|\r?$)"
)

# A Recogniser is given an input's path and first bytes, and returns a true value if it knows the format.
# A folder has no bytes.
Recogniser = Callable[[Path, bytes], object]


@dataclass(frozen=True)
class Format:
    """A Format says how to recognise one kind of input, which module reads it, and what that reader can do.

    `module` is below `optstat.formats` and has `read(request) -> list[Run]`. It is imported only for an input
    that needs it. `most_bytes` limits the size of the file. The reader is given only the options that it
    `uses`, and the user is warned of any other. `converts_to` has the units, such as `ns`, to which the
    reader scales the format's own.
    """

    module: str
    recognises: Recogniser
    most_bytes: int = IN_MEMORY
    uses: Collection[ReaderOption] = ()
    reads_gzip: bool = True
    converts_to: Collection[str] = ()


def _head_has(pattern: bytes) -> Recogniser:
    """Return a function that tests whether the regular expression `pattern` occurs in a file's first bytes.

    In the pattern, `^` matches at the start of any line.
    """
    return lambda _, head: re.search(pattern, head, re.MULTILINE)


def _is_written_in(language: str) -> Recogniser:
    """Return a Recogniser of files that hold code as text in a language such as `llvm-ir`."""
    return lambda path, head: language_of(head, path.name) == language


def _holds_jit_listings(path: Path, head: bytes) -> bool:
    """Return whether an input is an assembly listing of the .NET JIT, or a folder that has any."""
    if path.is_dir():
        return any(path.rglob("*.dasm"))
    return not container_of(head) and b"; Assembly listing for method " in head


def _holds_amd_counters(path: Path, head: bytes) -> bool:
    """Return whether an input is a CSV file of AMD's GPU counters, or a folder that has one."""
    if path.is_dir():
        return (path / "pmc_perf.csv").is_file() or any(path.rglob("*counter_collection.csv"))
    marks = rb"\bcounter_name\b|\bgpu[-_]id\b"
    header = rb"(?im)^(?=.*\bkernel_?name\b)(?=.*\b(dispatch_id|index)\b).*(%s)" % marks
    return not container_of(head) and bool(re.search(header, head))


def _holds_code(path: Path, head: bytes) -> bool:
    """Return whether an input is a binary or a folder.

    Return False for a folder that holds LLVM's statistics and no code.
    """
    if not path.is_dir():
        return bool(container_of(head)) and not language_of(head, path.name)
    if not any(statistics_files(path)):
        return True
    from optstat.formats.code_files import code_files_in  # It loads NumPy.

    return any(code_files_in(path))


def _is_a_table(path: Path, head: bytes) -> bool:
    """Return whether a file is a plain CSV or TSV table, going by its extension or else its first lines."""
    if b"\0" in head or any(re.search(pattern, head) for pattern in _HINTS):
        return False
    lines = head.decode(errors="replace").splitlines()
    return path.suffix.lower() in (".csv", ".tsv") or looks_like_a_table(lines)


# The keys are the names that --from takes. The first format that recognises an input reads it.
FORMATS = {
    "run": Format("stored", lambda path, _: holds_runs(path)),
    "iree": Format(
        "iree.run",
        lambda path, head: head.startswith(b"IRPF") or path.suffix == ".ireeprof",
        STREAMED,
        uses=[ReaderOption.SALVAGE],
        reads_gzip=False,
    ),
    "perf-data": Format(
        "cpu_profiles.perf_data",
        lambda _, head: head.startswith((b"PERFILE2", b"2ELIFREP")),
        IN_PLACE,
        reads_gzip=False,
    ),
    "amd-counters": Format("counters.amd", _holds_amd_counters, IN_PLACE),
    "jit-disasm": Format("dotnet.jit_disasm", _holds_jit_listings),
    "binary": Format(
        "code_files",
        _holds_code,
        IN_PLACE,
        uses=[ReaderOption.COST, ReaderOption.DEBUG_FILES],
        reads_gzip=False,
    ),
    "callgrind": Format("cpu_profiles.callgrind", lambda _, head: is_callgrind(head)),
    "lit": Format(
        "results.lit", _head_has(rb'"tests"\s*:\s*\[\s*(\]|\{[^\0]*"code"\s*:\s*")'), converts_to=["ns"]
    ),
    "nvbench": Format(
        "results.nvbench",
        _head_has(rb'"(sm_version|is_skipped|type_config_index)"\s*:|"tag"\s*:\s*"nv/'),
        converts_to=["ns"],
    ),
    "pytest-benchmark": Format(
        "results.pytest_benchmark",
        _head_has(rb'"machine_info"\s*:|"benchmarks"\s*:\s*\[[^\0]*"stats"\s*:\s*\{'),
        converts_to=["ns"],
    ),
    "google-benchmark": Format("results.google_benchmark", _head_has(rb'"benchmarks"\s*:\s*\[\s*[\]{]')),
    "hyperfine": Format(
        "results.hyperfine", _head_has(rb'"results"\s*:\s*\[\s*\{[^\0]*"command"\s*:'), converts_to=["ns"]
    ),
    "llvm-stats": Format(
        "results.llvm_stats", lambda path, head: path.is_dir() or re.match(START, head), converts_to=["ns"]
    ),
    "go": Format(
        "results.go",
        _head_has(rb"^\W*(Benchmark\S*\s+\d+\s+[-+.\d]\S*[ \t]+\S|(FAIL|SKIP): Benchmark|goos: )"),
    ),
    "superpmi": Format(
        "dotnet.superpmi",
        _head_has(rb'(?i)(^|[,;\t])\W{0,4}Context size[ "]*([,;\t]|\r?$)'),
        IN_PLACE,
        reads_gzip=False,
    ),
    "choir": Format("choir.reader", _head_has(rb'"schema"\s*:\s*"choir\.versus/')),
    "tiny-profiling": Format(
        "choir.tiny_profiling",
        _head_has(rb'"schema"\s*:\s*"tiny\.profiling\.metric/|"event"\s*:\s*"run_start"'),
    ),
    "rocprof-json": Format("traces.rocprof_trace", _head_has(rb'\A\W*"rocprofiler-sdk-tool"')),
    "rocprof-csv": Format(
        "traces.rocprof_trace",
        _head_has(rb"(?i)^(?!.*counter_name)(?=.*\bkernel_name\b).*\b(start|end)_timestamp"),
        IN_PLACE,
    ),
    "ncu": Format(
        "counters.ncu",
        _head_has(rb'(?i)^\W*ID"?\s*[,;\t].*\bKernel Name\b'),
        IN_PLACE,
        converts_to=["ns", "bytes"],
    ),
    "perf-stat": Format("counters.perf_stat", _head_has(_PERF_LINE), converts_to=["ns"]),
    "time-trace": Format(
        "traces.time_trace", _head_has(rb'"traceEvents"\s*:|\A\W*\[\s*\{[^\0]*"ph"\s*:\s*"')
    ),
    "mlir-timing": Format(
        "traces.mlir_timing", _head_has(rb'\A\W*\[\s*\{[^\0]*"wall"\s*:\s*\{\s*"(duration|percentage)"')
    ),
    **{name: Format("code_files", _is_written_in(name), reads_gzip=False) for name in LANGUAGES},
    "report": Format(
        "protocol.reader", _head_has(rb'^(\xef\xbb\xbf)?\s*\{.*"(values|declare|meta|table)"\s*:')
    ),
    "perf-script": Format("cpu_profiles.perf_script", lambda _, head: is_perf_script(head)),
    "csv": Format("results.plain_table", _is_a_table, IN_PLACE, uses=[ReaderOption.KEYS]),
    "folded": Format("cpu_profiles.folded", lambda _, head: is_folded(head)),
}
# These patterns recognise files that optstat does not read. Each has the advice that the error gives.
_HINTS = {
    rb"\A\s*[\[{][\[{\s]{500}": "it is nested too deeply",
    rb'\A\W*\[\s*\{[^\0]*"directory"': "a compilation database is compiled with `optstat replay`",
    rb"Performance counter stats for": "perf stat is read as CSV or JSON; add -x, or -j",
    rb"(?m)^# Samples: .* of events? '": "perf's report is not read; give perf.data, or `perf script`'s text",
    rb"(?i)\bagent_type\b|\bgpu_arch\b": "it describes the GPU; give the counter file beside it",
    rb"\ANVR\0": "Nsight Compute is read as CSV; export it with `ncu --import FILE --csv --page raw`",
    rb"(?i)\bKernel Name\b.*\bInvocations\b.*\bMetric Name\b": (
        "Nsight Compute is read with a row for each launch; leave out --print-summary"
    ),
    rb"(?m)^==PROF==": "Nsight Compute is read as CSV, with a row for each launch; add --csv",
    rb"Execution time report": "MLIR's timing is read as JSON; add --mlir-output-format=json",
    rb"\A(\xff\xfe|\xfe\xff)": "it is UTF-16 text; save it as UTF-8",
    rb"(?m)^\s*#\s*include\b": "source files are compiled with `optstat replay`",
}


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
) -> list[Run]:
    """Read a file or folder, and return a Run for each system in it, in the input's order.

    A system is one of the things to compare, such as a compiler with its flags. A `source` of the form
    `PATH::NAME` reads only the system NAME.

    `format` names the input's format, which is otherwise detected. `tables` names the tables that are needed,
    so that others may be left out; `["*"]` asks for every table. `declare` sets properties of metrics:
    `{"spills": "lower"}` says that fewer spills are better.

    `mcpu` adds the cost estimate `perf_score` for that CPU, which is one that llvm-mca knows or `"native"`.
    `salvage` reads a truncated IREE profile up to its last whole record. `by` splits the rows of a profile by
    columns such as `device`. `keys` names columns of a plain CSV table that identify its rows.
    `debug_files` names separate debug files, or folders of them, in which each binary finds its own. With
    `"none"` among them, no other debug file is looked for.

    An option that the input cannot use adds a warning to each Run.
    """
    runs = _read_for_library(source, format, tables, mcpu, salvage, by, keys, debug_files)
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
) -> Run:
    """Read the file or folder `source`, and return its measurements as one Run.

    An input may hold several systems to compare, such as two compilers. `system` then names the one to
    return, and leaving it out is an error.

    `format` names the input's format, which is otherwise detected. `tables` names the tables that are needed.
    `declare` sets properties of metrics, as in `{"spills": "lower"}`. `mcpu` adds llvm-mca's cost estimate
    for that CPU. `salvage` accepts a truncated IREE profile. `by` splits the rows of a profile by columns
    such as `device`. `keys` names columns of a plain CSV table that identify its rows. `debug_files` names
    separate debug files of binaries. `read_all` has the details.
    """
    runs = redeclared(
        _read_for_library(source, format, tables, mcpu, salvage, by, keys, debug_files), declare or {}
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
) -> list[Run]:
    """Read the file or folder `source`, and return its Runs, for the public `read` and `read_all`.

    `format` names the format, or is None to detect it. `tables` names the tables that are needed. `mcpu` is
    the CPU to estimate costs for. `salvage` accepts a truncated IREE profile. `by` names columns to split a
    profile's rows by, and `keys` names columns that identify the rows of a CSV table. `debug_files`
    names separate debug files.

    An option that the input cannot use, such as a table that it does not have, adds a warning to each Run.
    """
    options = ReadOptions(
        format=format,
        tables=names_in(tables),
        mcpu=mcpu,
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


@dataclass(frozen=True)
class Input:
    """An Input holds the Runs that were read, and a warning for each option that their format cannot use.

    The warnings are about the request and not the data, so a command that stores the Runs keeps them out.
    """

    runs: list[Run]
    option_warnings: list[str]


def read_input(source: PathLike, options: ReadOptions) -> Input:
    """Detect the format of the file or folder `source`, read it, and return its Runs in an Input.

    The Input also has a warning for each of the `options` that the format cannot use. A `source` of the form
    `PATH::NAME` gives only the Run called NAME. Raise if the input holds no result.
    """
    path, system = _split_source(os.fspath(source))
    with naming_the_file(path):
        name = format_of(path, options.format)
        format = FORMATS[name]
        check_size(path, path.stat().st_size, format.most_bytes)
        reader = import_module(f"optstat.formats.{format.module}")
        runs: list[Run] = reader.read(_request(path, name, options))
    if not runs:
        raise OptstatError(f"{path}: holds no result")
    if format.converts_to:
        runs = [_with_conversions_noted(run, format.converts_to) for run in runs]
    if system is not None:
        runs = [pick_system(as_systems(runs), system, path)]
    return Input(runs, options.warnings_for_unused(format.uses, runs))


def _with_conversions_noted(run: Run, units: Collection[str]) -> Run:
    """Return the Run with a note in its meta that its metrics in any of these `units` were scaled to them."""
    names = [name for name, metric in run.registry.metrics.items() if metric.unit in units]
    return replace(run, meta=run.meta | {"converted_units": names}) if names else run


def _request(path: Path, format: str, options: ReadOptions) -> Request:
    """Return the Request that tells the reader of `format` to read `path` with the given options.

    Options that this reader does not support are left at their defaults.
    """
    uses = FORMATS[format].uses
    cpu = cost_cpu(options.mcpu, options.perf_score, options.metrics)
    return Request(
        path,
        format,
        tables=options.tables,
        by=options.by,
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
    if len(sources) == 1:
        return as_systems(read_runs(sources[0], options))
    return [only_run(read_runs(source, options), source) for source in sources]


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
            if os.path.exists(source[: separator.start()]):
                return Path(source[: separator.start()]), source[separator.end() :]
    return Path(source), None


def format_of(path: Path, given: str | None) -> str:
    """Return the name of an input's format: the one `given` by --from, or else the one that it looks like."""
    head = _first_bytes(path)
    if given is not None:
        if given.lower() not in FORMATS:
            raise unknown_name("input format", given, FORMATS)
        return given.lower()
    is_gzipped = head.startswith(GZIP)
    if is_gzipped:
        head = next(inflated(path), b"")[:_HEAD_BYTES]
    for name, format in FORMATS.items():
        if format.recognises(path, head):
            if is_gzipped and not format.reads_gzip:
                raise OptstatError(f"{path}: this format is not read from gzip; unpack it first")
            return name
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, head)), None)
    raise OptstatError(
        f"{path}: unrecognised input; {hint or 'optstat reads these formats: ' + ', '.join(FORMATS)}"
    )


def _first_bytes(path: Path) -> bytes:
    """Return the start of a file, or no bytes for a folder. Raise for an empty file, a pipe or a device."""
    if path.is_dir():
        return b""
    if path.exists() and not path.is_file():
        raise OptstatError(f"{path}: not a regular file; save it to one first")
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) < _HEAD_BYTES and not head.strip():
        raise OptstatError(f"{path}: the file is empty")
    return head
