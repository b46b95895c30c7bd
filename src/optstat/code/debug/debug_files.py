"""Find the separate debug file of an ELF program or library, and check that it is of the same build.

Only the local disk is searched, in the places where gdb looks.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from optstat.code.containers.detect import container_of
from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import mapped, records
from optstat.model.errors import OptstatError

SYSTEM_FOLDER = Path("/usr/lib/debug")
_SHT_NOTE, _NT_GNU_BUILD_ID = 7, 3


class DebugFile(NamedTuple):
    """A DebugFile is a separate file of debug information. Of a universal one, `data` is the right slice."""

    path: Path
    data: memoryview


def build_id(file: ElfFile) -> str | None:
    """Return the build id that the linker gave to a file, in hexadecimal digits, or None if it gave none."""
    for header in file.sections:
        if header.type == _SHT_NOTE:
            notes, offset, step = file.contents(header), 0, 8 if header.alignment == 8 else 4
            while offset + 12 <= len(notes):
                name_size, size, kind = struct.unpack_from(f"{file.order}III", notes, offset)
                start = -(-(offset + 12 + name_size) // step) * step
                if kind == _NT_GNU_BUILD_ID and bytes(notes[offset + 12 :][:name_size]) == b"GNU\0":
                    return notes[start : start + size].hex() or None
                offset = -(-(start + size) // step) * step
    return None


def linked_name(file: ElfFile, section: str) -> tuple[str, memoryview] | None:
    """Return the file that a section such as `.gnu_debuglink` names, and the bytes after that name."""
    header = next((header for header in file.sections if header.name == section), None)
    data = file.contents(header) if header else file.data[:0]
    name = bytes(data).partition(b"\0")[0]
    return (os.fsdecode(name), data[len(name) + 1 :]) if name else None


def places_by_build_id(identity: str | None, folders: Sequence[Path]) -> list[Path]:
    """Return where a debug file with this build id would be, below each of the folders."""
    if not identity:
        return []
    return [folder / ".build-id" / identity[:2] / f"{identity[2:]}.debug" for folder in folders]


@dataclass
class DebugSearch:
    """A DebugSearch looks for the debug file of the linked file `binary`, which was read from `path`.

    `given` are the files and folders that the user named. Each file that was looked at and not taken is in
    `refused`, with the reason.
    """

    binary: ElfFile
    path: Path | None
    given: Sequence[Path]
    refused: dict[Path, str] = field(default_factory=dict)

    @property
    def can_verify(self) -> bool:
        """Whether the binary has a build id or a checksum by which to recognise its debug file."""
        return bool(self._build_id or self._link)

    def among_given(self) -> Path | None:
        """Return the file that the user named for this binary, or that is in a folder that they named."""
        named = dict.fromkeys(path for path in self.given if not path.is_dir())
        fitting = [path for path in named if self._fits(path)]
        if len(fitting) > 1 and not self.can_verify:
            self.refused |= dict.fromkeys(fitting, "nothing tells it from another that was given")
            return None
        folders = [path for path in self.given if path.is_dir()]
        places = places_by_build_id(self._build_id, folders)
        places += [folder / name for folder in folders for name in self._likely_names()]
        return fitting[0] if fitting else self._first_fitting(places)

    def on_disk(self) -> Path | None:
        """Return the debug file that the binary's own build id or debug link leads to, if it is there."""
        return self._first_fitting(
            [*self._places_by_link(), *places_by_build_id(self._build_id, [SYSTEM_FOLDER])]
        )

    @cached_property
    def _build_id(self) -> str | None:
        return build_id(self.binary)

    @cached_property
    def _link(self) -> tuple[str, int] | None:
        """The name and the CRC-32 of the debug file, from `.gnu_debuglink`."""
        link = linked_name(self.binary, ".gnu_debuglink")
        if link is None or len(link[1]) < 4:
            return None
        ((checksum,),) = records(link[1], f"{self.binary.order}I", len(link[1]) - 4, 1, "the debug link")
        return os.path.basename(link[0]), checksum

    def _likely_names(self) -> list[str]:
        names = [self._link[0]] if self._link else []
        return [*names, f"{self.path.name}.debug", self.path.name] if self.path else names

    def _places_by_link(self) -> Iterator[Path]:
        if self._link and self.path:
            for folder in (self.path.parent, real := self.path.resolve().parent):
                yield from (folder / self._link[0], folder / ".debug" / self._link[0])
            yield SYSTEM_FOLDER / real.relative_to(real.anchor) / self._link[0]

    def _first_fitting(self, places: Sequence[Path]) -> Path | None:
        existing = {os.path.realpath(path): path for path in reversed(places) if os.path.isfile(path)}
        existing.pop(os.path.realpath(self.path) if self.path else "", None)  # A link may have its own name.
        return next((path for path in places if path in existing.values() and self._fits(path)), None)

    def _fits(self, path: Path) -> bool:
        """Return whether a file is the binary's debug file. If it is not, note why."""
        try:
            reason = self._mismatch(mapped(path))
        except OSError as error:
            reason = error.strerror or str(error)
        except OptstatError as error:
            reason = str(error)
        if reason:
            self.refused[path] = reason
        return not reason

    def _mismatch(self, data: memoryview) -> str | None:
        """Return why the file with these bytes is not the binary's debug file, or None if it is."""
        if container_of(data) != "elf":
            return "it is no ELF file"
        candidate = ElfFile(data)
        identity = build_id(candidate)
        if self._build_id and identity:
            if identity != self._build_id:
                return f"it is of another build: its build id is {identity}, not {self._build_id}"
        elif self._link:
            if (checksum := zlib.crc32(data)) != self._link[1]:
                return f"it is of another build: its checksum is {checksum:08x}, not {self._link[1]:08x}"
        elif self._build_id or identity:
            return "it is of another build: only one of the two has a build id"
        elif _loaded_sections(candidate) != _loaded_sections(self.binary):
            return "it is of another build: its sections have other addresses or sizes"
        if not any(each.type == elf.SHT_SYMTAB or "debug_info" in each.name for each in candidate.sections):
            return "it has neither symbols nor debug information"
        return None


def _loaded_sections(file: ElfFile) -> set[tuple[str, int, int]]:
    """Return the name, address and size of each section that is loaded, which stripping leaves alone."""
    loaded = (header for header in file.sections if header.flags & elf.SHF_ALLOC and header.size)
    return {(header.name, header.address, header.size) for header in loaded}
