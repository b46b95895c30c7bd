"""Keep values by key in a folder of limited size, which any number of commands may share."""

import marshal
import math
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from optstat.model.errors import OptstatError

_DEFAULT_SIZE = "5GiB"
_CHECK_BYTES = 16  # An entry's file starts with a checksum of this size.
_BLOCK_BYTES = 512  # the unit of st_blocks
# This share of the size limit is written between two trims, and a trim goes this far below the limit.
_SLACK = 0.1


def key_of(*facts: object) -> str:
    """Return a key for the store: a hash of the facts, whose `repr` must be the same in every process."""
    return xxh3_128(ascii(facts).encode()).hexdigest()


def cache_folder() -> Path:
    """Return the folder in which optstat keeps what it can make again. It may not exist."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("OPTSTAT_CACHE_DIR") or Path(home, "optstat"))


def size_limit() -> float:
    """Return the number of bytes that each part of the cache, such as the compiles, may take."""
    return _parse_size(os.environ.get("OPTSTAT_CACHE_SIZE") or _DEFAULT_SIZE)


class BlobStore:
    """A BlobStore keeps values of Python's built-in types in the user's cache folder, one a file.

    An entry is whole or absent, and those that were used longest ago are removed first. A failure to write
    raises nothing, and leaves its reason in `fault`.
    """

    def __init__(self) -> None:
        self.folder = cache_folder() / "compiles"
        self.fault: str | None = None
        self._limit = size_limit()
        self._written = 0  # bytes since the last trim

    def get(self, key: str) -> Any:
        """Return the value stored under `key`, or None if it is absent or damaged.

        The entry is marked as recently used, so that it is among the last to be evicted.
        """
        try:
            with open(path := self._path(key), "rb") as stream:
                check, data = stream.read(_CHECK_BYTES), stream.read()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        return marshal.loads(data) if xxh3_128(data).digest() == check else None

    def put(self, key: str, value: Any) -> None:
        """Store a value under a key in one atomic step.

        Now and then, old entries are evicted to stay within the size limit. A failure to write raises
        nothing, and is recorded in `self.fault`.
        """
        data, path, draft = marshal.dumps(value), self._path(key), ""
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path))
            with open(descriptor, "wb") as stream:
                stream.write(xxh3_128(data).digest() + data)
            os.replace(draft, path)
        except OSError as error:
            self.fault = f"{self.folder}: {error.strerror}"
            with suppress(OSError):
                os.unlink(draft)
        self._written += len(data)
        if self._written > self._limit * _SLACK:
            self.trim()

    def drop(self, key: str) -> None:
        """Remove the entry under a key, if there is one."""
        with suppress(OSError):
            os.unlink(self._path(key))

    def trim(self) -> None:
        """Remove the entries that were used longest ago, if writing has taken the store over its limit."""
        if not self._written:
            return
        self._written = 0
        entries = []
        for path in self.folder.glob("??/*"):
            with suppress(OSError):  # Another command may have removed it just now.
                facts = path.stat()
                entries.append((facts.st_mtime_ns, max(facts.st_blocks * _BLOCK_BYTES, facts.st_size), path))
        total = sum(size for _, size, _ in entries)
        if total <= self._limit:
            return
        for _, size, path in sorted(entries):
            if total <= self._limit * (1 - _SLACK):
                break
            total -= size
            with suppress(OSError):
                path.unlink()

    def _path(self, key: str) -> str:
        """Return the path of a key's file, in a subfolder that the key's first two digits name."""
        return f"{self.folder}/{key[:2]}/{key[2:]}"


def _parse_size(text: str) -> float:
    """Return the number of bytes in a size such as 500MB or 5GiB."""
    parts = re.fullmatch(r"(?i)\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(i?)b?\s*", text)
    if not parts:
        raise OptstatError(f"OPTSTAT_CACHE_SIZE={text}: expected a size such as 500MB or 5GiB")
    return float(parts[1]) * math.pow(1024 if parts[3] else 1000, " kmgt".index(parts[2].lower() or " "))
