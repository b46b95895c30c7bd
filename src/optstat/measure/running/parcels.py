"""Pack built trees and layouts for a cluster's workers, which run them at another path.

A worker cannot use the path at which the sides were built: on this machine it belongs to optstat, and on
another it may hold anything. Yet that path is in RPATHs, scripts and symbolic links. So it is replaced, in
every file, by one of the same length, which moves nothing in a binary.
"""

import io
import os
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from optstat.model.errors import OptstatError


@dataclass(frozen=True)
class Relocation:
    """A Relocation replaces the path `old` by `new`, which has as many bytes."""

    old: bytes
    new: bytes

    @classmethod
    def into(cls, folder: Path, place: Path) -> "Relocation":
        """Return the Relocation of `place` to a path below `folder`.

        The end of the path is kept, since a linker lets other strings share the end of a string.
        """
        old, start = os.fsencode(place), os.fsencode(folder) + b"/_"
        if len(old) < len(start):
            raise OptstatError(
                f"--cluster cannot move a build whose path is as short as {place}; "
                "give OPTSTAT_CACHE_DIR a longer one"
            )
        return cls(old, start + old[len(start) :])

    @property
    def place(self) -> Path:
        return Path(os.fsdecode(self.new))

    def applied_to(self, data: bytes) -> bytes:
        return data.replace(self.old, self.new)


def pack(members: Mapping[str, Path], parcel: Path, relocation: Relocation) -> None:
    """Write the files and folders in `members` to the archive `parcel`, each under its name, relocated."""
    with tarfile.open(parcel, "w") as archive:
        waiting = list(members.items())
        while waiting:
            name, path = waiting.pop()
            entry = archive.gettarinfo(path, name)
            if entry is None:  # a socket
                continue
            if entry.isfile():
                archive.addfile(entry, io.BytesIO(relocation.applied_to(path.read_bytes())))
                continue
            if entry.issym():
                entry.linkname = os.fsdecode(relocation.applied_to(os.fsencode(entry.linkname)))
            archive.addfile(entry)
            if entry.isdir():
                waiting += [(f"{name}/{child.name}", child) for child in path.iterdir()]


def unpack(parcel: Path, folder: Path) -> None:
    """Extract an archive that `pack` made into `folder`, with its modes, times and links as they were."""
    with tarfile.open(parcel) as archive:
        # Whoever can send a parcel to a worker can send it code, so Python's filter would protect nothing.
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall(folder)
