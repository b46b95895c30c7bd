"""Read a stored Run, or a folder of them such as `replay` writes."""

from pathlib import Path

from optstat.formats.reading.request import Request
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.run import Run, as_run
from optstat.model.store.manifest import MANIFEST, is_run
from optstat.model.store.run_files import load_run


def holds_runs(path: Path) -> bool:
    """Return whether a path is a stored Run, its manifest, or a folder with Runs directly in it."""
    return bool(_run_folders(path))


def read(request: Request) -> list[Run]:
    """Load the Runs that optstat stored at the request's path, in the order in which they were first given.

    Raise if there is none.
    """
    folders = _run_folders(request.path)
    if not folders:
        raise OptstatError(f"{request.path}: not a stored Run: no {MANIFEST} in it or in its folders")
    runs = [as_run(load_run(folder, request.tables)) for folder in folders]
    return sorted(runs, key=lambda run: meta_of(run).position)


def _run_folders(path: Path) -> list[Path]:
    """Return the folder of each Run at a path. Hidden folders are left out, since they are unfinished."""
    if path.name == MANIFEST and path.is_file():
        return [path.parent]
    if is_run(path):
        return [path]
    children = sorted(path.iterdir()) if path.is_dir() else []
    return [child for child in children if not child.name.startswith(".") and is_run(child)]
