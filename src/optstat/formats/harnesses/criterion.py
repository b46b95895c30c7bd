"""Read what Criterion, a harness for Rust, keeps in `target/criterion`, or one `sample.json` from there.

Each benchmark has a folder, with the latest results in `new` and a folder for each saved baseline beside it.
"""

import re
from pathlib import Path

import msgspec
import polars as pl

from optstat.formats.harnesses.processes import Figure, run_of_figures
from optstat.formats.reading.folder_listing import listing_of, skipped_warnings, unreadable_by_name
from optstat.formats.reading.marks import Format
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import time_metric, typed_document
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.meta import gaps_meta
from optstat.model.run import Run
from optstat.model.text.wording import some_of

_SAMPLES, _LATEST = "sample.json", "new"
_COPY_OF_LATEST = "base"  # Criterion saves each run under this name, unless it is given another.
_TIME = time_metric("time", "Time of one iteration.")
_NAMED_LISTS = rb'\A\W*\{[^{]*"iters"\s*:\s*\['
_PAIR_OF_LISTS = rb"\A\W*\[\s*\[\s*\d+\.0\s*,[\d.,\s]*\]\s*,\s*\[\s*\d[\d.,eE+\s]*(\]\s*\]\s*)?\Z"


class _Batches(msgspec.Struct):
    """A _Batches has the number of iterations in each batch, and the batch's time in ns."""

    iters: list[float]
    times: list[float]


class _Identity(msgspec.Struct):
    """An _Identity holds the name that Criterion prints for a benchmark."""

    full_id: str


def _is_criterions(path: Path, head: bytes) -> bool:
    """Return whether an input is a file of Criterion's samples, or a folder with such a file below it."""
    if path.is_dir():
        return any(file.parent.name == _LATEST or _identity_file(file) for file in path.rglob(_SAMPLES))
    return bool(re.search(_NAMED_LISTS + b"|" + _PAIR_OF_LISTS, head))


FORMAT = Format(_is_criterions)


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark, of the latest results or the baseline `DIR::NAME`."""
    root = request.path
    files, meta = _baseline(request) if root.is_dir() else ([root], {})
    labels = pl.DataFrame({"name": [_name(file, root) for file in files]}, {"name": pl.String})
    figures = [Figure(row, _TIME, [_times(file)]) for row, file in enumerate(files)]
    return [run_of_figures(request, labels, figures, meta)]


def _baseline(request: Request) -> tuple[list[Path], dict[str, object]]:
    """Return the files of samples of the chosen baseline, and meta that says what else the folder has."""
    root, listing = request.path, listing_of(request.path)
    by_baseline: dict[str, list[Path]] = {}
    for file in listing.files:
        if file.name == _SAMPLES:
            by_baseline.setdefault(file.parent.name, []).append(file)
    chosen = request.picked or (next(iter(by_baseline)) if len(by_baseline) == 1 else _LATEST)
    if chosen not in by_baseline:
        raise OptstatError(f"{root}: {unknown_name('baseline', chosen, by_baseline)}")
    files = by_baseline.pop(chosen)
    unreadable = unreadable_by_name(listing, root)
    warnings = skipped_warnings(unreadable)
    meta: dict[str, object] = {"warnings": warnings, **gaps_meta(unreadable=unreadable)}
    if request.picked:
        return files, meta | {"system": chosen}
    if set(map(Path.read_bytes, by_baseline.get(_COPY_OF_LATEST, ()))) <= set(map(Path.read_bytes, files)):
        by_baseline.pop(_COPY_OF_LATEST, None)
    if by_baseline:
        warnings.append(
            f"read the latest results, and not the saved {some_of(by_baseline)}; "
            f"name one as {request.system}::{next(iter(by_baseline))}"
        )
    return files, meta


def _identity_file(samples: Path) -> Path | None:
    """Return the file that names the benchmark of a file of samples, or None if there is none."""
    file = samples.with_name("benchmark.json")
    return file if samples.name == _SAMPLES and file.is_file() else None


def _name(samples: Path, root: Path) -> str:
    """Return the name of a benchmark: Criterion's own, or else that of its folder below `root`."""
    if file := _identity_file(samples):
        return typed_document(file, _Identity).full_id
    return "/".join(samples.relative_to(root).parts[:-2]) or "benchmark"


def _times(samples: Path) -> list[float]:
    """Return the time of one iteration in each batch. Old versions write the two lists without names."""
    document: _Batches | tuple[list[float], list[float]] = typed_document(
        samples,
        _Batches | tuple[list[float], list[float]],  # type: ignore[arg-type]
    )
    counts, times = (document.iters, document.times) if isinstance(document, _Batches) else document
    if not counts or len(counts) != len(times) or min(counts) <= 0:
        raise OptstatError(f"{samples}: needs a time for each batch, and a count of iterations above 0")
    return [time / count for count, time in zip(counts, times, strict=True)]
