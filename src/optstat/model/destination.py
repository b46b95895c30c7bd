"""Put a Run in its place whole or not at all, and never over something that was not ours to replace."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from optstat.model.errors import OptstatError
from optstat.model.manifest import is_run, read_manifest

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
