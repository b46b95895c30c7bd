"""Put a reproducer in its folder whole or not at all, and never over anything that someone has worked on."""

import json
import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.store.destination import staging
from optstat.model.text.wording import some_of

# This file has the digest of each of the others, and so shows whether they are still as optstat wrote them.
_MANIFEST = ".optstat-reproducer.json"


def check_folder(folder: Path) -> None:
    """Raise OptstatError unless `folder` is new, empty, or holds a reproducer that nobody has touched."""
    with naming_the_file(folder):
        if folder.exists() and Path.cwd().is_relative_to(folder.resolve()):
            raise OptstatError(
                f"{folder}: a reproducer cannot replace the working directory; name a new folder"
            )
        if not os.path.lexists(folder):
            parent = next(parent for parent in folder.absolute().parents if os.path.lexists(parent))
            if not (parent.is_dir() and os.access(parent, os.W_OK)):
                raise OptstatError(f"{folder}: cannot be made in {parent}; choose another place")
        elif not folder.is_dir():
            raise OptstatError(f"{folder}: exists, and is no folder; choose another place")
        elif problem := _reason_to_keep(folder):
            raise OptstatError(f"{folder}: {problem}; choose another place, or remove it")


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make `folder` hold the `files`, with the scripts executable. Raise as `check_folder` does."""
    digests = {name: sha256(content).hexdigest() for name, content in files.items()}
    files = {**files, _MANIFEST: json.dumps({"sha256": digests}).encode()}
    with naming_the_file(folder), staging(folder, None, force=True) as staged:
        new, old, real = staged / "new", staged / "old", folder.resolve()
        new.mkdir()
        for name, content in files.items():
            (new / name).touch(0o777 if name.endswith(".sh") else 0o666)
            (new / name).write_bytes(content)
        check_folder(folder)  # A reduction may have begun since the first check.
        if all((real / name).is_file() and (real / name).read_bytes() == files[name] for name in files):
            return  # A reducer that has not yet written anything keeps its working directory.
        try:
            if real.exists():
                real.rename(old)
            new.rename(real)
        finally:
            if new.exists() and old.exists():
                old.rename(real)


def _reason_to_keep(folder: Path) -> str | None:
    """Return why an existing folder must not be replaced, or None if nothing would be lost."""
    entries = {entry.name: entry for entry in folder.iterdir()}
    if not entries:
        return None
    try:
        digests = dict(json.loads(entries.pop(_MANIFEST).read_bytes())["sha256"])
    except (LookupError, OSError, TypeError, ValueError):
        return "already holds something that is not a reproducer"
    touched = sorted(
        name
        for name, entry in entries.items()
        if name not in digests
        or not entry.is_file()
        or sha256(entry.read_bytes()).hexdigest() != digests[name]
    )
    return f"holds a reproducer that has been worked on ({some_of(touched)})" if touched else None
