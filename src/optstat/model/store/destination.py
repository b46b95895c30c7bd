"""Put a Run in its place whole or not at all, and never over something that was not ours to replace."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from optstat.model.catalog import FAILURES
from optstat.model.errors import OptstatError
from optstat.model.scratch import abandoned_folders, temporary_folder
from optstat.model.store.manifest import is_run, read_manifest

# An Origin records what the command that made a Run was asked to do.
# The same request may refresh its own output.
Origin = Mapping[str, object]
_DESTINATION = "destination"  # This link in a temporary folder points to where its owner is writing a Run.


def check_destination(path: Path, origin: Origin | None, *, force: bool) -> None:
    """Raise unless a Run may be written to the folder `path`.

    Writing is allowed if `path` does not exist, or is an empty folder, or `force` is set. It is also allowed
    if `path` holds a Run that was stored with an equal `origin`, other than None. An origin describes the
    command that makes a Run, so this lets a repeated command replace its own output. A Run that holds only
    failures may be replaced by any command.

    Always raise if `path` is read-only, or is or contains the working directory.
    """
    if Path.cwd().is_relative_to(path.resolve()):
        raise OptstatError(f"{path}: a Run cannot replace the working directory; name a new folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise OptstatError(f"{path}: is read-only; choose another place")
    if force or not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if (origin is None or _stored_origin(path) != origin) and not _holds_only_failures(path):
        holds = "a Run that another command made" if is_run(path) else "something that is not a Run"
        raise OptstatError(f"{path}: already holds {holds}; choose another place, or pass --force")


@contextmanager
def staging(path: Path, origin: Origin | None, *, force: bool) -> Iterator[Path]:
    """Yield a temporary folder beside `path`, in which to write a Run before moving it to `path`.

    During the block, no other optstat command can write to `path`. Afterwards the temporary folder is
    deleted, unless the caller has moved it.

    Raise if `path` already has contents. The exceptions are that `force` is set, that `path` holds a Run with
    only failures, or that it holds a Run that was stored with an equal `origin` (a description of the command
    that makes the Run).
    """
    check_destination(path, origin, force=force)
    real = path.resolve()
    created = [folder for folder in real.parents if not folder.exists()]
    folder = _hidden_sibling(real, "partial")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with _signposted(real), _locked(_hidden_sibling(real, "lock"), path):
            _undo_interrupted_write(real)
            check_destination(path, origin, force=force)
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        for unused in created:
            with suppress(OSError):
                unused.rmdir()


def remove_leftovers() -> None:
    """Remove the temporary folders and the half-written Runs that this user's killed commands left behind.

    Nothing that a running command uses is touched. What cannot be removed is left, without an error.
    """
    for folder in abandoned_folders():
        with suppress(OSError, OptstatError):
            path = (folder / _DESTINATION).readlink()
            if (lock := _hidden_sibling(path, "lock")).exists():
                with _locked(lock, path):
                    _undo_interrupted_write(path)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _signposted(path: Path) -> Iterator[None]:
    """Keep a link to `path`, where a Run is being written, in a temporary folder during the block.

    If this process is killed, the link leads `remove_leftovers` to the half-written Run.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # The next command that writes to `path` cleans up in any case.
            (stack.enter_context(temporary_folder()) / _DESTINATION).symlink_to(path)
        yield


def _undo_interrupted_write(path: Path) -> None:
    """Remove the hidden folders that a command left beside `path` when it was killed while storing a Run.

    If that command had moved the earlier Run away and not yet replaced it, the earlier Run is put back.
    """
    old = _hidden_sibling(path, "old")
    if old.exists() and not path.exists():
        old.rename(path)
    for leftover in (_hidden_sibling(path, "partial"), old):
        shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def _locked(lock: Path, path: Path) -> Iterator[None]:
    """Hold the lock file `lock` during the block, or raise if another command is writing the Run at `path`.

    The operating system lifts the lock when its holder dies.
    """
    try:
        stream = lock.open("a")
    except OSError as error:
        raise OptstatError(f"{path}: cannot be written: {error.strerror}") from None
    with stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The lock's last holder may have removed the file just now.
            is_ours = os.path.samestat(os.fstat(stream.fileno()), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise OptstatError(
                f"{path}: another command is writing this Run; wait for it, or choose another place"
            )
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def publish(staged: Path, path: Path) -> list[str]:
    """Move the folder `staged`, which holds a finished Run, to `path`, and return a list of warnings.

    If `path` already holds a Run, that old Run is deleted. If it holds anything else, that is renamed, and a
    warning gives the new name.
    """
    path = path.resolve()
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        staged.replace(path)
        return []
    was_run = _holds_run(path)
    aside = (
        _hidden_sibling(path, "old")
        if was_run
        else path.with_name(f"{path.name}.replaced-{uuid.uuid4().hex[:8]}")
    )
    path.rename(aside)
    try:
        staged.rename(path)
    except OSError:
        aside.rename(path)
        raise
    if was_run:
        shutil.rmtree(aside, ignore_errors=True)
    return [] if was_run else [f"what was in {path} is now in {aside}"]


def check_system_name(name: str) -> None:
    """Raise unless a system's name can also be the name of the folder that holds its Run."""
    if not name or name.startswith(".") or "/" in name or "::" in name or not name.isprintable():
        raise OptstatError(
            f"'{name}' cannot name a system's folder: use printable text without '/', '::' or a leading '.'"
        )


def _holds_run(path: Path) -> bool:
    """Return whether a folder has a manifest that this version of optstat can read."""
    try:
        read_manifest(path)
    except (OptstatError, OSError):
        return False
    return True


def _holds_only_failures(path: Path) -> bool:
    """Return whether `path` holds a Run in which something failed and nothing was measured.

    Return False if no Run is there, or if it cannot be read.
    """
    if not _holds_run(path):
        return False
    from optstat.model.store.parquet import read_frame  # It loads Polars.

    statuses: set[str | None] = set()
    try:
        for table in read_manifest(path)["tables"]:
            rows = read_frame(path / Path(table["frames"][0]["file"]).name)
            if rows.height:
                statuses.update(rows["status"] if "status" in rows.columns else ["ok"])
    except (OptstatError, LookupError, TypeError):
        return False
    return statuses.isdisjoint(("ok", None)) and not statuses.isdisjoint((*FAILURES, "missing"))


def _stored_origin(path: Path) -> object:
    """Return the record of the request that made the Run stored at `path`, from the Run's metadata.

    Return None if no Run is there, or if it has no such record.
    """
    return read_manifest(path)["meta"].get("origin") if _holds_run(path) else None


def _hidden_sibling(path: Path, state: str) -> Path:
    """Return the path `.NAME.STATE` beside `path`, whose own name is NAME."""
    return path.with_name(f".{path.name}.{state}")
