"""Make temporary folders that a later command can remove if their owner was killed.

The owner holds a lock on its folder. The operating system lifts the lock however the owner ends, so a folder
that can be locked is in nobody's use. Unlike a process id, this also holds between containers.
"""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "optstat-scratch-"
_NAME = re.compile(rf"{_PREFIX}[a-z0-9_]{{8}}")  # as tempfile.mkdtemp makes it


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a new folder in the system's temporary folder, and remove it when the block ends.

    If this process is killed first, the next optstat command removes the folder.
    """
    while True:
        folder = tempfile.mkdtemp(prefix=_PREFIX)
        if (descriptor := claim(folder)) is not None:
            break
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def new_folder_name() -> str:
    """Return a random name under which a folder counts as abandoned whenever nobody holds a lock on it."""
    return f"{_PREFIX}{os.urandom(4).hex()}"


@contextmanager
def temporary_copy(data: bytes | memoryview) -> Iterator[str]:
    """Yield the path of a temporary file that holds `data`, and remove the file when the block ends."""
    with temporary_folder() as folder:
        (folder / "file").write_bytes(data)
        yield str(folder / "file")


def claim(folder: str | Path) -> int | None:
    """Mark a folder as in use, and return the open file descriptor that holds its lock.

    Return None if another command took the folder for abandoned, and removed it before it was locked.
    """
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return None
    with suppress(OSError):  # Where the file system has no locks, no other command can get one either.
        fcntl.flock(descriptor, fcntl.LOCK_SH)  # The workers of a machine share a folder.
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(descriptor), os.stat(folder)):
            return descriptor
    os.close(descriptor)
    return None


def abandoned_folders() -> Iterator[Path]:
    """Yield each of this user's folders from `temporary_folder` whose owner has died without removing it.

    A folder stays locked until the next one is asked for, so the caller can remove it safely.
    """
    try:
        parent = tempfile.gettempdir()
        names = list(filter(_NAME.fullmatch, os.listdir(parent)))
    except OSError:
        return
    for name in names:
        with suppress(OSError):  # The folder is in use, or gone, or not ours.
            descriptor = os.open(Path(parent, name), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(descriptor).st_uid == os.getuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    yield Path(parent, name)
            finally:
                os.close(descriptor)
