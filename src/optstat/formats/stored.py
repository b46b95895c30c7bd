"""Read a stored Run, or a folder of them such as `replay` writes."""

import os
from pathlib import Path

from optstat.formats.reading.marks import Format
from optstat.formats.reading.request import Request
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.run import Run, as_run
from optstat.model.store.manifest import MANIFEST, is_run
from optstat.model.store.run_files import load_run
from optstat.model.text.wording import natural_key


def holds_runs(path: Path) -> bool:
    """Return whether `path` is a stored Run's folder, its `manifest.json`, or the parent of such a folder."""
    return bool(run_folders(path))


FORMAT = Format(lambda path, _: holds_runs(path), is_one_measurement=True)


def read(request: Request) -> list[Run]:
    """Load and return the Runs that optstat stored at `request.path`, and raise if there is none.

    The Runs come in the order that they had in the command that stored them, or else by the names of
    their folders, with 2 before 10.
    """
    folders = run_folders(request.path)
    if not folders:
        raise OptstatError(f"{request.path}: not a stored Run: no {MANIFEST} in it or in its folders")
    runs = [as_run(load_run(folder, request.tables)) for folder in folders]
    return sorted(runs, key=lambda run: meta_of(run).position)


def run_folders(path: Path) -> list[Path]:
    """Return the folders of the Runs that are stored at `path`, or an empty list if there is none.

    `path` may be a Run's folder, its `manifest.json`, or a folder with Runs directly in it. Subfolders whose
    names start with a dot are skipped, because they hold Runs that are not completely written.
    """
    if path.name == MANIFEST and path.is_file():
        return [path.parent]
    if is_run(path):
        return [path]
    if not path.is_dir():
        return []
    with os.scandir(path) as entries:
        folders = (entry.name for entry in entries if not entry.is_file(follow_symlinks=False))
        names = [name for name in folders if not name.startswith(".")]
    return [path / name for name in sorted(names, key=natural_key) if is_run(path / name)]
