"""Write and open the folder of a Run: manifest.json and plain Parquet files, as docs/store.md describes."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from xxhash import xxh3_64

from optstat.model.catalog import traits_of
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.run_data import RunData
from optstat.model.store.destination import Origin, publish, staging
from optstat.model.store.manifest import (
    EVIDENCE,
    MANIFEST,
    OBJECTS,
    RECIPE,
    SEAL,
    is_run,
    read_manifest,
)
from optstat.model.store.parquet import parquet_bytes, read_frame
from optstat.model.store.serialisers import (
    Checksum,
    Manifest,
    StoredTable,
    manifest_from_json,
    manifest_to_json,
)
from optstat.model.table import PLAIN, Shape, Table

# File systems allow names of about 255 bytes, and some room is needed for prefixes and suffixes.
_LONGEST_FOLDER_NAME = 200
_LONGEST_FILE_STEM = 120


def save_runs(
    runs: Sequence[RunData], path: Path, origin: Origin | None = None, *, force: bool = False
) -> list[str]:
    """Store one Run in the folder `path`, or several in subfolders named after them, and return warnings.

    The object files that were kept with the Runs are copied too. `origin` is stored with each Run, and
    records what the command was asked to do. An existing Run with the same origin is replaced; replacing
    anything else needs `force`.
    """
    places = [path] if len(runs) == 1 else [path / _folder_name(run.name) for run in runs]
    names_clash = len(set(places)) < len(places)
    if names_clash or (len(runs) > 1 and is_run(path)):
        cause = "two of them would get the same folder name" if names_clash else "it is a Run itself"
        raise OptstatError(
            f"{path}: cannot hold a folder for each system, since {cause}; "
            "store them one by one, as INPUT::NAME"
        )
    with naming_the_file(path), ExitStack() as stack:
        folders = [stack.enter_context(staging(place, origin, force=force)) for place in places]
        for position, (run, folder) in enumerate(zip(runs, folders, strict=True)):
            if run.objects is not None:
                shutil.copytree(run.objects, folder / OBJECTS, symlinks=True)
                if (evidence := run.objects.with_name(EVIDENCE)).is_dir() and not evidence.is_symlink():
                    shutil.copytree(evidence, folder / EVIDENCE, symlinks=True)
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
    """Write a Run's manifest and tables into an existing folder."""
    checksums: dict[str, Checksum] = {}

    def write(data: memoryview, *words: str) -> str:
        """Write the data to a new Parquet file that is named after the words, and return the file's name."""
        stem = re.sub(r"[^a-z0-9_.-]", "_", ".".join(words).lower()).lstrip(".")[:_LONGEST_FILE_STEM]
        file = f"{stem}.parquet" if f"{stem}.parquet" not in checksums else f"{stem}.{len(checksums)}.parquet"
        # Python writes the file, since Polars would not say that a disk is full.
        (folder / file).write_bytes(data)
        checksums[file] = Checksum(len(data), xxh3_64(data).hexdigest())
        return file

    def write_table(table: Table) -> StoredTable:
        files = {
            shape: write(parquet_bytes(frame, table.columns_of(shape)), table.name, *_suffixes(shape))
            for shape, frame in table.frames.items()
        }
        return StoredTable(table.name, table.keys, files)

    tables = [write_table(table) for table in run.tables.values()]
    native = None if run.native is None else write(parquet_bytes(run.native), "native")
    document = manifest_to_json(Manifest(run.meta, run.registry, tables, native, checksums))
    (folder / MANIFEST).write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def load_run(folder: Path, tables: Collection[str] | None = None) -> RunData:
    """Read the Run that is stored in `folder`. Raise if it is damaged.

    `tables` names the tables to read. The table that says which modules compiled is always read as well. If
    `tables` is None or empty, or names a table that the Run lacks, all the tables are read.
    """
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
            native=read_frame(folder / manifest.native) if manifest.native else None,
            objects=folder / OBJECTS if _inside(folder, OBJECTS).is_dir() else None,
        )
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise OptstatError(f"{folder / MANIFEST}: damaged manifest: {error!r}") from None
    except OptstatError as error:
        raise OptstatError(f"{folder}: damaged Run: {error}") from None


def _folder_name(system: str) -> str:
    """Return a system's name with the characters replaced that are unsafe in the name of a folder."""
    return re.sub(r"[^\w+=@ -]", "_", system)[:_LONGEST_FOLDER_NAME]


def _read_table(folder: Path, stored: StoredTable, metrics: Collection[str]) -> Table:
    """Read the table that the manifest entry `stored` describes from its Parquet files in `folder`.

    `metrics` names the columns that may be held as 32-bit integers to save memory.
    """
    frames = {shape: read_frame(folder / file, metrics) for shape, file in stored.files.items()}
    return Table(stored.name, stored.keys, frames.pop(PLAIN), frames)


def _inside(folder: Path, name: str) -> Path:
    """Return the resolved path of `folder / name`. Raise unless that lies directly in the folder.

    This keeps a name with `..`, or a symbolic link, from leading out of a stored Run.
    """
    path = (folder / name).resolve()
    if path.parent != folder.resolve():
        raise OptstatError(f"'{name}' is outside the Run's folder")
    return path


def _check_file(path: Path, written: Checksum | None) -> None:
    """Raise if a stored file is missing or corrupted.

    `written` holds the size and checksum that the file had when it was saved. The file counts as corrupted if
    its size is the same but its checksum differs. If `written` is None or the size differs, only the file's
    existence is checked: the user may have rewritten the file, and a truncated one fails later, when it is
    read.
    """
    if not path.is_file():
        raise OptstatError(f"{path.name} is missing")
    if written and written.size == path.stat().st_size:
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, xxh3_64).hexdigest() != written.digest:
                raise OptstatError(f"{path.name} is not as it was written: its checksum differs")


def _suffixes(shape: Shape) -> tuple[str, ...]:
    """Return the words to append to a table's name to form the file name of its frame of this `shape`.

    They are the names of the shape's dimensions, followed by "sample" or "summary" for a frame of that kind.
    For example, samples with the dimension `channel` give `("channel", "sample")`.
    """
    return shape.dims if shape.kind == "value" else (*shape.dims, shape.kind)
