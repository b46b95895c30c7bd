"""Read the details CSV of SuperPMI, the tool that replays recorded compilations through the .NET JIT.

Each row is one "context": the recording of one method's compilation. The file of a replay holds one system.
The file of a diff holds two builds of the JIT, the "sides" `base` and `diff`.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NoReturn

import polars as pl

from optstat.formats.dotnet import superpmi_columns as columns
from optstat.formats.dotnet.superpmi_columns import Layout
from optstat.formats.reading.headers import HeaderLine, marked_header, separator_of
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.paths import scannable
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import some_of

_HEADER_MARK = r"context size|minopts"
_STATUSES = {"success": "ok", "miss": "missing", "error": "failed", "unknown": "failed"}
_TRUTHS = ("true", "false")
_MOST_TITLE_LINES = 20
_LONGEST_LINE = 1 << 20
_SAMPLED_ROWS = 100  # the first rows, which decide the type of each column


@dataclass(frozen=True)
class _File:
    """A _File describes a details file whose header has been read.

    `header_line` counts from 1, and `types` has the type of each column in order.
    """

    path: Path
    header_line: int
    separator: str
    header: list[str]
    layout: Layout
    types: list[type[pl.DataType]]

    @property
    def choices(self) -> dict[int, tuple[str, ...]]:
        """Return the allowed values of each column that has a fixed set of them, by the column's index.

        These are the columns of `true` or `false`, and the columns with the outcome of a compilation, such as
        `success`.
        """
        flags = (self.layout.shared.get(name) for name in (columns.MIN_OPTS, columns.HAS_DIFF))
        results = {side[columns.RESULT]: tuple(_STATUSES) for side in self.layout.sides.values()}
        return results | {place: _TRUTHS for place in flags if place is not None}


FORMAT = Format(head_has(rb'(?i)(^|[,;\t])\W{0,4}Context size[ "]*([,;\t]|\r?$)'), IN_PLACE, reads_gzip=False)


def read(request: Request) -> list[Run]:
    """Read a details CSV file of SuperPMI, the .NET JIT's replay tool, and return a Run for each JIT in it.

    A file that compares two JITs gives the Runs `base` and `diff`, and any other gives one Run. The
    `function` table has a row for each recorded compilation of a method.
    """
    file = _opened(request.path)
    frame = _frame_of(file)
    shared = {name: frame.to_series(place) for name, place in file.layout.shared.items()}
    labels = pl.DataFrame({"context": shared[columns.CONTEXT]})
    if columns.NAME in shared:
        labels = labels.with_columns(
            name=shared[columns.NAME].str.strip_chars().replace("", None),
            tier=shared[columns.TIER].str.strip_chars().replace("", None),
        )
    keys = tuple(labels.columns)
    labels = labels.with_columns(
        MinOpts=pl.when(shared[columns.MIN_OPTS] == "true")
        .then(pl.lit("MinOpts"))
        .otherwise(pl.lit("FullOpts"))
    )
    hashes, scheme = _hashes(shared)
    measured = _measured_metrics(frame, file.layout)

    remarks = [name for place in file.layout.remarks if (name := file.header[place].strip())]
    warnings = []
    if remarks:
        warnings.append(f"passed over columns of text that SuperPMI does not write: {some_of(remarks)}")
    runs = []
    for position, (side, places) in enumerate(file.layout.sides.items()):
        status = frame.to_series(places[columns.RESULT]).replace_strict(_STATUSES).alias("status")
        is_ok = status == "ok"
        values = {name: _masked(is_ok, frame.to_series(places[name])) for name in measured}
        if columns.CONTEXT_SIZE in shared:
            values["context_size"] = _masked(is_ok, shared[columns.CONTEXT_SIZE])
        infos = {
            "status": status,
            **{name: _masked(is_ok, series) for name, series in hashes[position].items()},
        }
        for name in measured:
            if name in labels.columns or name in infos:
                raise OptstatError(f"{request.path}: '{name}' cannot name a column of numbers; rename it")
        rows = labels.hstack(pl.DataFrame(infos | values))
        metrics = [
            columns.declaration(name, is_float=series.dtype.is_float()) for name, series in values.items()
        ]
        registry = Registry([*metrics, *(info for info in columns.INFOS if info.name in rows.columns)])
        meta = {
            "system": side or request.system,
            "position": position,
            "hash_scheme": scheme,
            "warnings": warnings,
        }
        runs.append(Run(meta, registry, {"function": Table("function", keys, rows)}))
    return runs


def _masked(is_ok: pl.Series, values: pl.Series) -> pl.Series:
    """Return the values, with null wherever `is_ok` is false.

    SuperPMI writes numbers even for a compilation that failed, and those must not count as measurements.
    """
    return pl.select(pl.when(is_ok).then(values)).to_series()


def _hashes(shared: dict[str, pl.Series]) -> tuple[list[dict[str, pl.Series]], str | None]:
    """Make up code hashes for the two JITs that a SuperPMI file compares.

    The file has no real hashes. It only says whether the two JITs gave different code for each method, in one
    of the columns in `shared`. The made-up hashes differ for exactly those methods.

    Return a list with one `{"code_hash": column}` for each JIT, and a name for the hashing scheme. The name
    is derived from the file's contents, so that these hashes are never compared with another file's. Return
    `([{}], None)` if the file is about a single JIT.
    """
    if columns.HAS_DIFF not in shared:
        return [{}], None
    base = shared[columns.CONTEXT].cast(pl.String)
    head = pl.select(pl.when(shared[columns.HAS_DIFF] == "true").then(base + "'").otherwise(base)).to_series()
    digest = pl.DataFrame(shared).hash_rows().to_numpy().sum()
    return [{"code_hash": base}, {"code_hash": head}], f"superpmi-{digest:016x}"


def _measured_metrics(frame: pl.DataFrame, layout: Layout) -> list[str]:
    """Return the names of the metrics that a SuperPMI file really measured, with code size first.

    `frame` has the file's rows, and `layout` says which column holds which metric. SuperPMI writes zeros for
    what it did not measure. `size` is always kept. `instructions` is kept unless it is all zeros. The
    remaining metrics are kept or dropped together: they are dropped if all their values are zero.
    """
    names = [name for name in next(iter(layout.sides.values())) if name != columns.RESULT]

    def is_filled(name: str) -> bool:
        return any((frame.to_series(places[name]) != 0).any() for places in layout.sides.values())

    are_reported = any(is_filled(name) for name in names if name not in ("size", "instructions"))

    def is_measured(name: str) -> bool:
        if name == "instructions":
            return is_filled(name)
        return are_reported or name == "size"

    kept = [name for name in names if is_measured(name)]
    return [name for name in dict.fromkeys([*columns.HEADLINES, *kept]) if name in kept]


def _records(path: Path, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line that is not blank, after the first `skipped` lines.

    This is slow, so it serves only to read the start of a file and to find a fault.
    """
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        for number, line in enumerate(stream, 1):
            if number > skipped and line.strip(f"{separator} \r\n"):
                try:
                    yield number, next(csv.reader([line], delimiter=separator, strict=True))
                except csv.Error as error:
                    raise OptstatError(f"{path}:{number}: a quote is broken: {error}") from None


def _opened(path: Path) -> _File:
    """Read the start of a CSV file written by SuperPMI's `-details` option, and return a description of it.

    The description has the header, the separator, and the meaning and type of each column. Raise if the
    header is not valid.
    """
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = [stream.readline(_LONGEST_LINE) for _ in range(_MOST_TITLE_LINES)]
        if stream.newlines == "\r":
            raise OptstatError(f"{path}: its lines end with a carriage return alone; save it with line feeds")
    skipped, separator = marked_header(lines, _HEADER_MARK) or HeaderLine(0, separator_of(lines[0]))
    records = _records(path, separator, skipped)
    number, header = next(records, (1, []))
    sampled = [row for _, row in islice(records, _SAMPLED_ROWS) if len(row) == len(header)]
    is_text = [
        all(not re.search(r"\d", row[place]) for row in sampled) and bool(sampled)
        for place in range(len(header))
    ]
    try:
        layout = columns.layout_of(header, is_text)
    except OptstatError as error:
        raise OptstatError(f"{path}:{number}: {error}") from None

    types: list[type[pl.DataType]] = [pl.String] * len(header)
    for name in layout.shared.keys() & {columns.CONTEXT, columns.CONTEXT_SIZE}:
        types[layout.shared[name]] = pl.Int64
    for name in next(iter(layout.sides.values())).keys() - {columns.RESULT}:
        places = [side[name] for side in layout.sides.values()]
        metric = columns.declaration(
            name, is_float=any("." in row[place] for row in sampled for place in places)
        )
        for place in places:
            types[place] = _type_of(metric)
    return _File(path, number, separator, header, layout, types)


def _type_of(metric: Metric) -> type[pl.DataType]:
    """Return the Polars type in which to read a metric.

    Most of the JIT's counters have 32 bits, which halves the memory that a large file takes.
    """
    if metric.type == "float":
        return pl.Float64
    return pl.Int64 if metric.name in ("instructions", "BytesAllocated") else pl.Int32


def _frame_of(file: _File) -> pl.DataFrame:
    """Return all the rows of a SuperPMI file as a frame, or raise an error that names the first bad line.

    Columns are named by their index. Those that take only a few words, such as `true` and `false`, are
    converted to lower case.
    """
    frame = _parsed(file, file.types)
    if frame is None:
        frame = _parsed(file, [pl.Int64 if kind == pl.Int32 else kind for kind in file.types])
    if frame is None:
        _raise_first_fault(file)
    if frame.to_series(file.layout.shared[columns.CONTEXT]).has_nulls():
        frame = frame.filter(pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != ""))
    frame = frame.with_columns(pl.nth(*file.choices).str.strip_chars().str.to_lowercase())
    texts = [place for name, place in file.layout.shared.items() if name in (columns.NAME, columns.TIER)]
    texts += file.layout.remarks
    is_sound = (
        frame.height
        and not any(series.has_nulls() for place, series in enumerate(frame) if place not in texts)
        and all(frame.to_series(place).is_in(allowed).all() for place, allowed in file.choices.items())
        and all(series.is_finite().all() for series in frame if series.dtype.is_float())
        and not any(frame.to_series(place).str.contains("\n", literal=True).any() for place in texts)
        and frame.to_series(file.layout.shared[columns.CONTEXT]).n_unique() == frame.height
    )
    if not is_sound:
        _raise_first_fault(file)
    return frame


def _parsed(file: _File, types: list[type[pl.DataType]]) -> pl.DataFrame | None:
    """Read the rows of the file with the given column types, or return None if they do not parse."""
    schema = pl.Schema({str(place): kind for place, kind in enumerate(types)})
    try:
        return pl.scan_csv(
            scannable(file.path),
            separator=file.separator,
            has_header=False,
            skip_lines=file.header_line,
            schema=schema,
            glob=False,
        ).collect(engine="streaming")
    except pl.exceptions.PolarsError:
        return None


def _raise_first_fault(file: _File) -> NoReturn:
    """Search a file that is known to be bad line by line, and raise an error for its first fault."""
    seen: dict[str, int] = {}
    for number, row in _records(file.path, file.separator, file.header_line):
        if len(row) != len(file.header):
            hint = "; is a quote broken, or the file cut short?"
            raise OptstatError(
                f"{file.path}:{number}: has {len(row)} fields and the header {len(file.header)}{hint}"
            )
        if (first := seen.setdefault(row[file.layout.shared[columns.CONTEXT]], number)) != number:
            raise OptstatError(f"{file.path}:{number}: this context is on line {first} too")
        if cause := _fault_in(file, row):
            raise OptstatError(f"{file.path}:{number}: {cause}")
    if not seen:
        raise OptstatError(f"{file.path}: holds no context: there is no row below the header")
    raise OptstatError(f"{file.path}: cannot be read as CSV; is a quote broken?")


def _fault_in(file: _File, row: list[str]) -> str | None:
    """Return what is wrong with the first bad cell of a row, or None if every cell is sound."""
    choices = file.choices
    for place, (name, kind, text) in enumerate(zip(file.header, file.types, row, strict=True)):
        if place in choices and text.strip().lower() not in choices[place]:
            return f"'{name}' is {text!r:.60}, and not one of {', '.join(map(str.title, choices[place]))}"
        if kind == pl.String and re.search("[\udc80-\udcff]", text):
            return "not UTF-8 text"
        pattern = r" *-?\d+\.?\d*([eE][-+]?\d\d?)?" if kind == pl.Float64 else r" *-?\d{1,18}"
        if kind != pl.String and not re.fullmatch(pattern, text):
            expected = "a number" if kind == pl.Float64 else "a whole number"
            return f"'{name}' is {text!r:.60}, and not {expected}"
    return None
