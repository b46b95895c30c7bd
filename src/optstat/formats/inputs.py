"""Recognise an input by its content and hand it to its reader."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from optstat.code.containers.detect import container_of
from optstat.code.textual.detect import LANGUAGES, language_of
from optstat.formats.reading.headers import looks_like_a_table
from optstat.formats.reading.limits import IN_MEMORY, IN_PLACE, STREAMED, check_size
from optstat.formats.reading.request import GZIP, Request, inflated
from optstat.formats.stored import holds_runs
from optstat.model.errors import OptstatError, naming_the_file, unknown_name
from optstat.model.query.redeclaring import redeclared
from optstat.model.query.selection import Names, names_in
from optstat.model.run import Run
from optstat.model.text.wording import some_of

_HEAD_BYTES = 1 << 16
_PERF_LINE = (
    rb'\{.*"counter-value"\s*:|\A\W*# started on .*\s*^.*\d([,;\t|:]).*\1.*\1'
    rb"|(?:[\d>])([,;\t|:])[A-Za-z]{0,9}\2[A-Za-z].{0,200}\2\d+\2\d{1,3}[.,]\d\d(?:\2|\r?$)"
)
_READ_IN_PLACE = ("iree.run", "code_files", "dotnet.superpmi")


@dataclass(frozen=True)
class Format:
    """`module` has `read(request) -> list[Run]`, and is imported only for an input that needs it."""

    module: str
    recognises: Callable[[Path, bytes], object]
    most_bytes: int = IN_MEMORY


def _head_has(pattern: bytes) -> Callable[[Path, bytes], object]:
    return lambda _, head: re.search(pattern, head, re.MULTILINE)


def _is_in(language: str) -> Callable[[Path, bytes], object]:
    return lambda path, head: language_of(head, path.name) == language


def _holds_listings(path: Path, head: bytes) -> bool:
    return (
        any(path.rglob("*.dasm"))
        if path.is_dir()
        else not container_of(head) and b"; Assembly listing for method " in head
    )


def _holds_amd_counters(path: Path, head: bytes) -> bool:
    if path.is_dir():
        return (path / "pmc_perf.csv").is_file() or any(path.rglob("*counter_collection.csv"))
    marks = rb"\bcounter_name\b|\bgpu[-_]id\b"
    header = rb"(?im)^(?=.*\bkernel_?name\b)(?=.*\b(dispatch_id|index)\b).*(%s)" % marks
    return not container_of(head) and bool(re.search(header, head))


def _is_a_table(path: Path, head: bytes) -> bool:
    if b"\0" in head or any(re.search(pattern, head) for pattern in _HINTS):
        return False
    lines = head.decode(errors="replace").splitlines()
    return path.suffix.lower() in (".csv", ".tsv") or looks_like_a_table(lines)


# The first that recognises an input reads it.
FORMATS = {
    "run": Format("stored", lambda path, _: holds_runs(path)),
    "iree": Format(
        "iree.run", lambda path, head: head.startswith(b"IRPF") or path.suffix == ".ireeprof", STREAMED
    ),
    "amd-counters": Format("counters.amd", _holds_amd_counters, IN_PLACE),
    "jit-disasm": Format("dotnet.jit_disasm", _holds_listings),
    "binary": Format(
        "code_files",
        lambda path, head: path.is_dir() or (container_of(head) and not language_of(head, path.name)),
        IN_PLACE,
    ),
    "lit": Format("results.lit", _head_has(rb'"tests"\s*:\s*\[\s*(\]|\{[^\0]*"code"\s*:\s*")')),
    "nvbench": Format(
        "results.nvbench", _head_has(rb'"(sm_version|is_skipped|type_config_index)"\s*:|"tag"\s*:\s*"nv/')
    ),
    "pytest-benchmark": Format(
        "results.pytest_benchmark",
        _head_has(rb'"machine_info"\s*:|"benchmarks"\s*:\s*\[[^\0]*"stats"\s*:\s*\{'),
    ),
    "google-benchmark": Format("results.google_benchmark", _head_has(rb'"benchmarks"\s*:\s*\[\s*[\]{]')),
    "hyperfine": Format("results.hyperfine", _head_has(rb'"results"\s*:\s*\[\s*\{[^\0]*"command"\s*:')),
    "llvm-stats": Format("results.llvm_stats", _head_has(rb'\A\W*\{\s*"[^".]+\.[^"]+"\s*:\s*\d')),
    "go": Format(
        "results.go",
        _head_has(rb"^\W*(Benchmark\S*\s+\d+\s+[-+.\d]\S*[ \t]+\S|(FAIL|SKIP): Benchmark|goos: )"),
    ),
    "superpmi": Format(
        "dotnet.superpmi", _head_has(rb'(?i)(^|[,;\t])\W{0,4}Context size[ "]*([,;\t]|\r?$)'), IN_PLACE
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
    "ncu": Format("counters.ncu", _head_has(rb'(?i)^\W*ID"?\s*[,;\t].*\bKernel Name\b'), IN_PLACE),
    "perf-stat": Format("counters.perf_stat", _head_has(_PERF_LINE)),
    "time-trace": Format(
        "traces.time_trace", _head_has(rb'"traceEvents"\s*:|\A\W*\[\s*\{[^\0]*"ph"\s*:\s*"')
    ),
    "mlir-timing": Format(
        "traces.mlir_timing", _head_has(rb'\A\W*\[\s*\{[^\0]*"wall"\s*:\s*\{\s*"(duration|percentage)"')
    ),
    **{name: Format("code_files", _is_in(name)) for name in LANGUAGES},
    "report": Format(
        "protocol.reader", _head_has(rb'^(\xef\xbb\xbf)?\s*\{.*"(values|declare|meta|table)"\s*:')
    ),
    "csv": Format("results.plain_table", _is_a_table, IN_PLACE),
}
_HINTS = {
    rb"\A\s*[\[{][\[{\s]{500}": "it is nested too deeply",
    rb'\A\W*\[\s*\{[^\0]*"directory"': "a compilation database is compiled with `optstat replay`",
    rb"Performance counter stats for": "perf stat is read as CSV or JSON; add -x, or -j",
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
    source: str | os.PathLike[str],
    *,
    format: str | None = None,
    tables: Names = None,
    declare: Mapping[str, str] | None = None,
    mcpu: str | None = None,
    salvage: bool = False,
    by: Names = None,
    keys: Names = None,
) -> list[Run]:
    """Every system in a file or folder, in its order. `PATH::NAME` picks one.

    `format` overrides recognition. With `tables`, a reader may leave out the others; `["*"]` asks for
    every table. `mcpu`, a CPU that llvm-mca knows or `"native"`, asks for `perf_score`. `salvage` reads
    a truncated capture as far as it is whole. A profile makes keys of the columns in `by`, such as `device`,
    and a plain table of those in `keys`. `declare` says what the input does not, as `{"spills": "lower"}`.
    """
    runs = read_runs(source, format, tables=tables, mcpu=mcpu, salvage=salvage, by=by, keys=keys)
    return redeclared(as_systems(runs), declare or {})


def read(
    source: str | os.PathLike[str],
    *,
    system: str | None = None,
    format: str | None = None,
    tables: Names = None,
    declare: Mapping[str, str] | None = None,
    mcpu: str | None = None,
    salvage: bool = False,
    by: Names = None,
    keys: Names = None,
) -> Run:
    """One Run. An input that holds several systems needs `system`. The rest is as in `read_all`."""
    runs = read_runs(source, format, tables=tables, mcpu=mcpu, salvage=salvage, by=by, keys=keys)
    runs = redeclared(runs, declare or {})
    if system is not None:
        return pick_system(as_systems(runs), system, source)
    if len(runs) > 1:
        names = some_of((run.name for run in runs), 20)
        raise OptstatError(
            f"{source}: holds several systems ({names}); pick one, as in {source}::{runs[0].name}"
        )
    return runs[0]


def read_runs(source: str | os.PathLike[str], format: str | None = None, **wishes: Any) -> list[Run]:
    """As the input has them. `wishes` are the fields of a Request."""
    path, system = _split_source(os.fspath(source))
    wishes |= {name: names_in(wishes[name]) for name in ("tables", "by", "keys") if name in wishes}
    with naming_the_file(path):
        known = _format_of(path, format)
        check_size(path, path.stat().st_size, FORMATS[known].most_bytes)
        reader = import_module(f"optstat.formats.{FORMATS[known].module}")
        runs: list[Run] = reader.read(Request(path, format=known, **wishes))
    if not runs:
        raise OptstatError(f"{path}: holds no result")
    return runs if system is None else [pick_system(as_systems(runs), system, path)]


def as_systems(runs: list[Run]) -> list[Run]:
    """hyperfine's commands are rows beside another file, and each other's rivals on their own."""
    table = runs[0].tables.get("benchmark")
    if len(runs) > 1 or not runs[0].meta.get("rows_are_systems") or not table or table.keys != ("name",):
        return runs

    def alone(name: str) -> Run:
        own = table.filter(pl.col("name") == name).with_frames(
            lambda _, f: f.with_columns(name=pl.lit("command"))
        )
        meta = runs[0].meta | {"system": name, "rows_are_systems": False}
        return replace(runs[0], meta=meta, tables={own.name: own})

    return list(map(alone, table.rows["name"]))


def pick_system(runs: list[Run], name: str, source: object) -> Run:
    for run in runs:
        if run.name == name:
            return run
    raise OptstatError(f"{source}: {unknown_name('system', name, (run.name for run in runs))}")


def _split_source(source: str) -> tuple[Path, str | None]:
    """A system's name may itself hold `::`, and so may a path."""
    if not source:
        raise OptstatError("the name of an input is empty")
    if not os.path.exists(source):
        for separator in re.finditer("::", source):
            if os.path.exists(source[: separator.start()]):
                return Path(source[: separator.start()]), source[separator.end() :]
    return Path(source), None


def _format_of(path: Path, name: str | None) -> str:
    head = b""
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise OptstatError(f"{path}: not a regular file; save it to one first")
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
        if len(head) < _HEAD_BYTES and not head.strip():
            raise OptstatError(f"{path}: the file is empty")
    if name is not None:
        if name.lower() not in FORMATS:
            raise unknown_name("input format", name, FORMATS)
        return name.lower()
    is_packed = head.startswith(GZIP)
    head = next(inflated(path), b"")[:_HEAD_BYTES] if is_packed else head
    for known, candidate in FORMATS.items():
        if candidate.recognises(path, head):
            if is_packed and candidate.module in _READ_IN_PLACE:
                raise OptstatError(f"{path}: this format is not read from gzip; unpack it first")
            return known
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, head)), None)
    raise OptstatError(
        f"{path}: unrecognised input; {hint or 'optstat reads these formats: ' + ', '.join(FORMATS)}"
    )
