"""Tell Cargo's final files from its intermediate ones, and name them alike in every build."""

import os
import re
from pathlib import Path

_HASH = re.compile(r"-[0-9a-f]{16}(?=$|[./])")


def without_hashes(path: str) -> str:
    """Return a path without the hashes that Cargo puts in names, which change with a crate's version."""
    return _HASH.sub("", path)


def is_intermediate(path: Path) -> bool:
    """Return whether a file lies where Cargo keeps dependencies, build scripts and what those make."""
    return any(folder.name in ("deps", "build") and _is_of_cargo(folder) for folder in path.parents) or (
        path.parent.name == "examples" and _is_of_cargo(path.parent) and _HASH.search(path.name) is not None
    )


def is_test_program(path: Path) -> bool:
    """Return whether a linked file is a test or a benchmark of Cargo's, which has no place but `deps`."""
    return path.parent.name == "deps" and _is_of_cargo(path.parent) and not path.suffix


def with_steady_name(path: Path) -> Path:
    """Give a file of Cargo's a second name without its hash, and return that.

    Return `path` if it is not Cargo's, has no hash, or if another file has that name already.
    """
    steady = Path(without_hashes(str(path)))
    if not is_intermediate(path) or (steady.exists() and not steady.samefile(path)):
        return path
    if not steady.exists():
        steady.parent.mkdir(parents=True, exist_ok=True)
        os.link(path, steady)
    return steady


def _is_of_cargo(folder: Path) -> bool:
    """Return whether a folder lies directly in one of Cargo's output folders, such as target/release."""
    return any((folder.parent / mark).exists() for mark in (".fingerprint", ".cargo-lock"))
