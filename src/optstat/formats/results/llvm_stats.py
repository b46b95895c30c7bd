"""Read LLVM's statistics, which count what its passes did, from `-stats-json` or clang's `-save-stats`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from optstat.formats.reading.folder_listing import listing_of, skipped_warnings, unreadable_by_name
from optstat.formats.reading.json_lines import parse_text
from optstat.formats.reading.marks import Format
from optstat.formats.reading.request import Request, path_text, read_text
from optstat.formats.results.repetitions import number_series, results_run, scaled
from optstat.formats.results.statistics_files import START, statistics_files
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta, meta_of
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of

TABLE = "statistic"
# Statistics count different things, and timers nest, so neither has a total.
COUNT = Metric(
    "count", unit="count", aggregate=None, description="LLVM leaves out a statistic that stayed 0."
)
_TIME = Metric(
    "time", unit="ns", better="lower", aggregate=None, noisy=True, of_build=True, description="Of a timer."
)
TIMER = r"^time\..*\.(wall|user|sys)$"
WITHOUT_STATISTICS = (
    "the compiler was built without statistics, as release builds of LLVM are; "
    "build it with -DLLVM_FORCE_ENABLE_STATS=ON or with assertions"
)
# clang counts these, which say nothing of its passes, even where it was built without statistics.
_ALWAYS_COUNTED = ("file-search.", "source-manager.", "time.")
_BETWEEN_OBJECTS = re.compile(r"(?<=\n\})\s*(?=\{)")


FORMAT = Format(
    lambda path, head: any(statistics_files(path)) if path.is_dir() else re.match(START, head),
    converts_to=["ns"],
)


def read(request: Request) -> list[Run]:
    """Return one Run whose `statistic` table has a `count` for each statistic and a `time` for each timer.

    For a folder, the figures of all its files of statistics are summed.
    """
    if not request.path.is_dir():
        return [_summed_run(request, [request.path])]
    files = list(statistics_files(request.path))
    if not files:
        raise OptstatError(f"{request.path}: holds no file of LLVM's statistics")
    return [_with_skipped_files(_folder_run(request, files), request.path, files)]


def _with_skipped_files(run: Run, folder: Path, files: Sequence[Path]) -> Run:
    """Return the Run of the `files` below a folder, with notes on what else there may hold statistics."""
    listing = listing_of(folder)
    # Hidden folders, such as caches, are no part of the input.
    hidden = re.compile(r"(^|/)\.[^/]*/")
    unreadable = {
        name: why for name, why in unreadable_by_name(listing, folder).items() if not hidden.search(name)
    }
    names = (path_text(path.relative_to(folder).as_posix()) for path in sorted({*listing.files} - {*files}))
    others = [name for name in names if name.endswith((".stats", ".stats.gz")) and not hidden.search(name)]
    warnings = [*run.warnings, *skipped_warnings(unreadable)]
    if others:
        warnings.append(f"passed over {counted(len(others), '.stats file')} without JSON: {some_of(others)}")
    gaps = gaps_meta(unreadable=unreadable, passed_over=others)
    return replace(run, meta=run.meta | gaps | ({"warnings": warnings} if warnings else {}))


def with_statistics_of_folder(run: Run, request: Request) -> Run:
    """Return a Run of the code in the folder `request.path`, plus the sums of the `*.stats` files there.

    clang's `-save-stats=obj` leaves those beside the objects. If they cannot be read, the Run gets a warning.
    """
    try:
        if not (files := list(statistics_files(request.path, [".stats"]))):
            return run
        sums = _folder_run(request, files)
    except OptstatError as error:
        return replace(run, meta=run.meta | {"warnings": [*run.warnings, f"no statistics: {error}"]})
    meta = run.meta | {"summed_over": meta_of(sums).summed_over, "warnings": run.warnings + sums.warnings}
    return Run(
        meta, Registry([*run.registry.values(), *sums.registry.values()]), {**run.tables, **sums.tables}
    )


def _folder_run(request: Request, files: Sequence[Path]) -> Run:
    """Return a Run with the sums of the statistics in `files`, which lie below the folder `request.path`."""
    run = _summed_run(request, files)
    names = [path_text(file.relative_to(request.path).as_posix()) for file in files]
    return replace(run, meta=run.meta | {"summed_over": names})


def figures_in(content: str, path: Path) -> list[tuple[str, int | float]]:
    """Return the name and the value of each statistic and timer in `content`, the JSON that LLVM wrote.

    A name comes several times if two of LLVM's source files define it, or if several compiles appended to the
    file. Raise OptstatError that names the file `path` if the content is anything else.
    """
    figures: list[tuple[str, int | float]] = []
    for text in _BETWEEN_OBJECTS.split(content):
        pairs = parse_text(text, path, object_pairs_hook=tuple)
        if not isinstance(pairs, tuple):
            raise OptstatError(f"{path}: expected an object of statistics")
        for name, value in pairs:
            if type(value) not in (int, float):
                raise OptstatError(f'{path}: "{name}" is not a number')
        figures += pairs
    return figures


def are_from_build_with_statistics(names: Iterable[str]) -> bool:
    """Return whether any of the named counters is one that only an LLVM built with statistics writes."""
    return any(not name.startswith(_ALWAYS_COUNTED) for name in names)


def _summed_run(request: Request, files: Sequence[Path]) -> Run:
    """Return a Run with the sum of each statistic and of each timer over some files that LLVM wrote."""
    sums: dict[str, int | float] = {}
    for file in files:
        for name, value in figures_in(read_text(file), file):
            sums[name] = sums.get(name, 0) + value
    if not sums:
        raise OptstatError(f"{request.path}: holds no result; perhaps {WITHOUT_STATISTICS}")
    names = pl.Series("name", list(sums), pl.String)
    values = list(zip(sums.values(), names.str.contains(TIMER), strict=True))
    counts = number_series("count", [None if is_timer else value for value, is_timer in values])
    times = number_series("time", [value if is_timer else None for value, is_timer in values])
    rows = pl.DataFrame([names, counts, times]).with_columns(time=scaled(pl.col("time"), 1e9))
    warnings = []
    if not are_from_build_with_statistics(sums):
        warnings.append(f"no pass counted anything, so it seems that {WITHOUT_STATISTICS}")
    if (lost := rows.filter(pl.col("count").is_null(), pl.col("time").is_null())["name"]).len():
        warnings.append(
            f"passed over {counted(lost.len(), 'figure')} without a finite number: {some_of(lost)}"
        )
    meta = {"warnings": warnings or None}
    return results_run(request, rows, ["name"], (COUNT, _TIME), meta, table=TABLE)
