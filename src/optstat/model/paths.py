"""Hand a file to Polars, whatever its name."""

import os
from pathlib import Path


def scannable(path: Path) -> Path | bytes:
    """Return `path` if Polars can open it, or else the file's contents. Polars takes only paths in UTF-8."""
    return path if os.fsencode(path).decode(errors="ignore") == os.fspath(path) else path.read_bytes()
