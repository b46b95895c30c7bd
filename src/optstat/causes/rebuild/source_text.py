"""Read the source files that debug information names, if they still hold the text that was compiled."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.flags import ASSEMBLY_SUFFIXES, SOURCE_SUFFIXES

_MOST_BYTES = 32 << 20
# A binary may name any file as its source, and a report must not quote a key or a password.
_QUOTED_SUFFIXES = {
    *SOURCE_SUFFIXES,
    *ASSEMBLY_SUFFIXES,
    *(".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".cuh", ".rs", ".go", ".zig", ".f90"),
}


@dataclass(eq=False)
class SourceText:
    """A SourceText gives the lines of the sources of one binary or object.

    `recorded` has the digest of each file that a Run's compiles read. Any other file is taken only if it has
    not been touched since `built`, the time in nanoseconds at which the binary was written.
    """

    recorded: Mapping[str, str | None] = field(default_factory=dict)
    built: int = 0
    digests: Digests = field(default_factory=Digests)
    _lines: dict[str, tuple[str, ...] | None] = field(default_factory=dict)

    def lines(self, path: str) -> tuple[str, ...] | None:
        """Return the lines of a file without their indentation, or None if its text is not known."""
        if path not in self._lines:
            try:
                self._lines[path] = self._read(Path(path))
            except (OSError, ValueError):
                self._lines[path] = None
        return self._lines[path]

    def line(self, path: str, number: int) -> str | None:
        """Return one line of a file, counted from 1, or None if it is not known."""
        lines = self.lines(path) or ()
        return lines[number - 1] if 0 < number <= len(lines) else None

    def is_certain(self, path: str) -> bool:
        """Return whether the text of a file is vouched for by a digest, and not just by its age."""
        return os.path.realpath(path) in self._recorded_by_real_path and self.lines(path) is not None

    @cached_property
    def _recorded_by_real_path(self) -> dict[str, str | None]:
        return {os.path.realpath(path): digest for path, digest in self.recorded.items()}

    def _read(self, path: Path) -> tuple[str, ...] | None:
        real = path.resolve()
        if not path.is_absolute() or not real.is_file() or real.stat().st_size > _MOST_BYTES:
            return None
        if str(real) in self._recorded_by_real_path:
            is_unchanged = self.digests.of(str(real)) == self._recorded_by_real_path[str(real)]
        else:
            is_source = real.suffix in _QUOTED_SUFFIXES or "c++" in real.parts
            is_unchanged = is_source and real.stat().st_ctime_ns <= self.built
        if not is_unchanged:
            return None
        return tuple(" ".join(line.split()) for line in real.read_text(errors="replace").split("\n"))
