"""Entries on disk that any number of commands may share: each is whole or absent, and the oldest go first."""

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

_DEFAULT_SIZE, _CHECK_BYTES = "5GiB", 16
_SLACK = 0.1  # of the limit: how much is written between two trims, and freed by one


def key_of(*facts: object) -> str:
    return xxh3_128(ascii(facts).encode()).hexdigest()


class Cache:
    """Values are made of Python's built-in types. `fault` is why something could not be stored."""

    def __init__(self) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.folder = Path(os.environ.get("OPTSTAT_CACHE_DIR") or Path(home, "optstat"), "compiles")
        self.fault: str | None = None
        self._limit, self._written = _limit(os.environ.get("OPTSTAT_CACHE_SIZE") or _DEFAULT_SIZE), 0

    def get(self, key: str) -> Any:
        """None also for a damaged entry."""
        try:
            with open(path := self._path(key), "rb") as stream:
                check, data = stream.read(_CHECK_BYTES), stream.read()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        return marshal.loads(data) if xxh3_128(data).digest() == check else None

    def put(self, key: str, value: Any) -> None:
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
        with suppress(OSError):
            os.unlink(self._path(key))

    def trim(self) -> None:
        if not self._written:
            return
        self._written, entries = 0, []
        for path in self.folder.glob("??/*"):
            with suppress(OSError):  # another command was first
                facts = path.stat()
                entries.append((facts.st_mtime_ns, max(facts.st_blocks * 512, facts.st_size), path))
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries) if total > self._limit else ():
            if total > self._limit * (1 - _SLACK):
                total -= size
                with suppress(OSError):
                    path.unlink()

    def _path(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key[2:]}"


def _limit(text: str) -> float:
    parts = re.fullmatch(r"(?i)\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(i?)b?\s*", text)
    if not parts:
        raise OptstatError(f"OPTSTAT_CACHE_SIZE={text}: expected a size such as 500MB or 5GiB")
    return float(parts[1]) * math.pow(1024 if parts[3] else 1000, " kmgt".index(parts[2].lower() or " "))
