"""A Run on disk: manifest.json and plain Parquet files. docs/store.md describes the format."""

import hashlib
import io
import json
import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from xxhash import xxh3_64

from optstat.model.catalog import traits_of
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.run_data import RunData
from optstat.model.store.destination import Origin, publish, staging
from optstat.model.store.manifest import (
    MANIFEST,
    OBJECTS,
    RECIPE,
    SEAL,
    is_run,
    read_manifest,
)
from optstat.model.store.serialisers import (
    Checksum,
    Manifest,
    StoredTable,
    manifest_from_json,
    manifest_to_json,
)
from optstat.model.table import LARGE, PLAIN, Shape, Table

_WIDE_ON_DISK = pl.Decimal(38, 0)


def save_runs(
    runs: Sequence[RunData], path: Path, origin: Origin | None = None, *, force: bool = False
) -> list[str]:
    """Store one Run as `path`, or several as `path`/name, with their objects. Returns warnings."""
    places = [path] if len(runs) == 1 else [path / re.sub(r"[^\w+=@ -]", "_", run.name)[:200] for run in runs]
    if len(set(places)) < len(places) or (len(runs) > 1 and is_run(path)):
        raise OptstatError(
            f"{path}: cannot hold a folder for each system; store them one by one, as INPUT::NAME"
        )
    with naming_the_file(path), ExitStack() as stack:
        folders = [stack.enter_context(staging(place, origin, force=force)) for place in places]
        for position, (run, folder) in enumerate(zip(runs, folders, strict=True)):
            if run.objects is not None:
                shutil.copytree(run.objects, folder / OBJECTS, symlinks=True)
                for file in filter(Path.is_file, (run.objects.with_name(name) for name in (RECIPE, SEAL))):
                    shutil.copy(file, folder, follow_symlinks=False)
            order = {"position": position} if len(runs) > 1 else {}
            write_run(replace(run, meta={**run.meta, **order, "origin": origin}), folder)
        return [
            warning
            for folder, place in zip(folders, places, strict=True)
            for warning in publish(folder, place)
        ]


def write_run(run: RunData, folder: Path) -> None:
    """Write the manifest and the tables into an existing folder."""
    taken: dict[str, Checksum] = {}

    def write(frame: pl.DataFrame, *words: str) -> str:
        stem = re.sub(r"[^a-z0-9_.-]", "_", ".".join(words).lower()).lstrip(".")[:120]
        file = f"{stem}.parquet" if f"{stem}.parquet" not in taken else f"{stem}.{len(taken)}.parquet"
        # Through memory, since Polars would not say that a disk is full.
        _retyped(frame, pl.Int128(), _WIDE_ON_DISK).write_parquet(data := io.BytesIO())
        (folder / file).write_bytes(data.getbuffer())
        taken[file] = Checksum(data.tell(), xxh3_64(data.getbuffer()).hexdigest())
        return file

    def write_table(table: Table) -> StoredTable:
        files = {
            shape: write(_widened(frame, table.columns_of(shape)), table.name, *_suffixes(shape))
            for shape, frame in table.frames.items()
        }
        return StoredTable(table.name, table.keys, files)

    tables = [write_table(table) for table in run.tables.values()]
    native = None if run.native is None else write(run.native, "native")
    document = manifest_to_json(Manifest(run.meta, run.registry, tables, native, taken))
    (folder / MANIFEST).write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def load_run(folder: Path, tables: Collection[str] | None = None) -> RunData:
    """Open a stored Run. If it has all the named `tables`, the others are left unread."""
    document = read_manifest(folder)
    try:
        manifest = manifest_from_json(document)
        chosen = manifest.tables
        if tables and {table.name for table in chosen} >= set(tables):
            # The named tables cannot be compared without knowing which modules failed.
            chosen = [
                table for table in chosen if table.name in tables or traits_of(table.name).holds_modules
            ]
        files = [file for table in chosen for file in table.files.values()]
        for file in [*files, manifest.native] if manifest.native else files:
            _check_file(_inside(folder, file), manifest.checksums.get(file))
        return RunData(
            manifest.meta,
            manifest.registry,
            {table.name: _read_table(folder, table, manifest.registry.metrics) for table in chosen},
            native=_read_frame(folder, manifest.native) if manifest.native else None,
            objects=folder / OBJECTS if _inside(folder, OBJECTS).is_dir() else None,
        )
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise OptstatError(f"{folder / MANIFEST}: damaged manifest: {error!r}") from None
    except OptstatError as error:
        raise OptstatError(f"{folder}: damaged Run: {error}") from None


def _read_table(folder: Path, stored: StoredTable, metrics: Collection[str]) -> Table:
    frames = {shape: _read_frame(folder, file, metrics) for shape, file in stored.files.items()}
    return Table(stored.name, stored.keys, frames.pop(PLAIN), frames)


def _inside(folder: Path, name: str) -> Path:
    path = (folder / name).resolve()
    if path.parent != folder.resolve():
        raise OptstatError(f"'{name}' is outside the Run's folder")
    return path


def _check_file(path: Path, written: Checksum | None) -> None:
    """One of another size was cut, which Parquet shows by itself, or written anew on purpose."""
    if not path.is_file():
        raise OptstatError(f"{path.name} is missing")
    if written and written.size == path.stat().st_size:
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, xxh3_64).hexdigest() != written.digest:
                raise OptstatError(f"{path.name} is not as it was written")


def _read_frame(folder: Path, file: str, metrics: Collection[str] = ()) -> pl.DataFrame:
    path = folder / file
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        if scan.select(pl.len()).collect().item() < LARGE:
            frame = scan.collect()
        else:
            frame = pl.DataFrame([_compact(scan, name, name in metrics) for name in scan.collect_schema()])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise OptstatError(f"{file}: {str(error).splitlines()[0]}") from None
    return _retyped(frame, _WIDE_ON_DISK, pl.Int128())


def _compact(scan: pl.LazyFrame, name: str, is_metric: bool) -> pl.Series:
    """In one piece, which is quick to gather from, and in as little memory as its values allow."""
    column = scan.select(pl.selectors.by_name(name)).collect().to_series()
    # Differences must fit as well.
    if is_metric and column.dtype == pl.Int64 and column.is_between(-(2**30), 2**30 - 1).all():
        column = column.cast(pl.Int32)
    elif name == "module" and column.dtype == pl.String:
        column = _sharing_bytes(column)
    return column.rechunk()


def _sharing_bytes(texts: pl.Series) -> pl.Series:
    """Equal texts are kept once. Their hashes are several times quicker to look up than they are."""
    hashes = texts.hash()
    firsts = hashes.arg_unique()
    places = hashes.replace_strict(
        hashes.gather(firsts), pl.int_range(firsts.len(), dtype=pl.UInt32, eager=True)
    )
    shared = texts.gather(firsts).gather(places)
    return shared if shared.equals(texts) else texts


def _widened(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """A reader may save memory with 32 bits; on disk a metric has 64."""
    return frame.cast({name: pl.Int64 for name in columns if frame.schema[name] == pl.Int32})


def _suffixes(shape: Shape) -> tuple[str, ...]:
    return shape.dims if shape.kind == "value" else (*shape.dims, shape.kind)


def _retyped(frame: pl.DataFrame, old: pl.DataType, new: pl.DataType) -> pl.DataFrame:
    def swap(dtype: Any) -> Any:
        if isinstance(dtype, pl.Struct):
            return pl.Struct({field.name: swap(field.dtype) for field in dtype.fields})
        return new if dtype == old else dtype

    return frame.with_columns(
        frame[name].cast(swap(kind)) for name, kind in frame.schema.items() if swap(kind) != kind
    )
