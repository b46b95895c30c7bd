"""Put a Run in its place whole or not at all, and never over something that was not ours to replace."""

import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.run import Run
from optstat.model.store import OBJECTS, is_run, read_manifest, write_run

# What the command that makes a Run was asked to do. The same request may refresh its own output.
Origin = Mapping[str, object]


def check_destination(path: Path, origin: Origin | None, *, force: bool) -> None:
    """Fail unless a Run may be written to `path`."""
    if Path.cwd().is_relative_to(path.resolve()):
        raise OptstatError(f"{path}: a Run cannot replace the working directory; name a new folder")
    if force or not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if origin is None or _stored_origin(path) != origin:
        holds = "a Run that another command made" if is_run(path) else "something that is not a Run"
        raise OptstatError(f"{path}: already holds {holds}; choose another place, or pass --force")


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, gone afterwards unless `publish` took it."""
    parent = path.resolve().parent
    created = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    folder = _hidden_sibling(path.resolve(), "partial")
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        for unused in created:
            with suppress(OSError):
                unused.rmdir()


def publish(staged: Path, path: Path) -> list[str]:
    """Rename a finished folder into place. What was there and is no Run is moved aside, with a warning."""
    path = path.resolve()
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        staged.replace(path)
        return []
    was_run = _holds_run(path)
    aside = _hidden_sibling(path, "old") if was_run else path.with_name(f"{path.name}.replaced-{_token()}")
    path.rename(aside)
    try:
        staged.rename(path)
    except OSError:
        aside.rename(path)
        raise
    if was_run:
        shutil.rmtree(aside)
    return [] if was_run else [f"what was in {path} is now in {aside}"]


def save_runs(
    runs: Sequence[Run], path: Path, origin: Origin | None = None, *, force: bool = False
) -> list[str]:
    """Store one Run as `path`, or several as `path`/name, with their objects. Returns warnings."""
    places = [path] if len(runs) == 1 else [path / re.sub(r"[^\w+=@ -]", "_", run.name)[:200] for run in runs]
    if len(set(places)) < len(places) or (len(runs) > 1 and is_run(path)):
        raise OptstatError(
            f"{path}: cannot hold a folder for each system; store them one by one, as INPUT::NAME"
        )
    with naming_the_file(path), ExitStack() as stack:
        for place in places:
            check_destination(place, origin, force=force)
        folders = [stack.enter_context(staging(place)) for place in places]
        for position, (run, folder) in enumerate(zip(runs, folders, strict=True)):
            if run.objects is not None:
                shutil.copytree(run.objects, folder / OBJECTS, symlinks=True)
            order = {"position": position} if len(runs) > 1 else {}
            write_run(replace(run, meta={**run.meta, **order, "origin": origin}), folder)
        return [
            warning
            for folder, place in zip(folders, places, strict=True)
            for warning in publish(folder, place)
        ]


def check_system_name(name: str) -> None:
    """A system's name is also the name of its folder."""
    if not name or name.startswith(".") or "/" in name or "::" in name or not name.isprintable():
        raise OptstatError(f"'{name}' cannot name a system's folder: no '/', '::' or leading '.', please")


def _holds_run(path: Path) -> bool:
    try:
        read_manifest(path)
    except (OptstatError, OSError):
        return False
    return True


def _stored_origin(path: Path) -> object:
    return read_manifest(path)["meta"].get("origin") if _holds_run(path) else None


def _hidden_sibling(path: Path, state: str) -> Path:
    return path.with_name(f".{path.name}.{state}-{_token()}")


def _token() -> str:
    return uuid.uuid4().hex[:8]
