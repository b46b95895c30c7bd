"""Hold one compile as the build recorded it."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    """An Entry is one source file, with what a compilation database says about how it was compiled."""

    source: Path
    argument: str  # how the command spells the source's path
    directory: Path  # where the compiler runs
    flags: tuple[str, ...] = ()  # without those that name an output
    output: str = ""  # how the command spells the file that it writes; empty if it names none
    compiler: str = ""  # the program that the build called; empty if there is no database

    def path_of(self, name: str) -> Path:
        """Return the absolute path of the file that this compile's command calls `name`."""
        return Path(os.path.abspath(self.directory / name))
