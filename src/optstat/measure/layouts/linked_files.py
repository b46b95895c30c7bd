"""Find the programs and shared libraries in a tree, and tell which of them one link gave."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.model.errors import OptstatError

_BUILD_ID = ".note.gnu.build-id"  # It is a hash that also covers the symbols.
# Linking with or without symbols, and stripping, add or remove only sections with such names.
_OF_SYMBOLS = (".symtab", ".strtab", ".shstrtab", ".debug", ".zdebug", ".gnu_debug", ".gdb_index")


@dataclass(frozen=True)
class LinkedFile:
    """A LinkedFile tells a program or shared library from others, whatever its name and its symbols."""

    code: int  # a hash of its instructions
    loaded: int  # a hash of all that is loaded into memory
    others: frozenset[tuple[str, int]]  # the name and hash of each other section, and of any appended bytes
    is_program: bool

    @classmethod
    def at(cls, path: Path) -> "LinkedFile | None":
        """Describe the file at `path`, or return None if it is no ELF program or shared library."""
        try:
            with path.open("rb") as stream:
                if stream.read(4) != b"\x7fELF":
                    return None
            file = ElfFile(memoryview(path.read_bytes()))
            return _described(file) if file.type in (elf.ET_EXEC, elf.ET_DYN) else None
        except (OSError, OptstatError):
            return None

    def can_replace(self, other: "LinkedFile") -> bool:
        """Return whether `other` is this file, or a copy of it that was at most stripped."""
        return self.loaded == other.loaded and self.others >= other.others


def linked_files(root: Path) -> dict[str, LinkedFile]:
    """Return the ELF programs and shared libraries below `root` by relative path, without symbolic links."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in names):
            mode = path.lstat().st_mode
            may_be_linked = stat.S_ISREG(mode) and (mode & stat.S_IXUSR or ".so" in path.suffixes)
            if may_be_linked and (file := LinkedFile.at(path)):
                found[str(path.relative_to(root))] = file
    return found


def _described(file: ElfFile) -> LinkedFile:
    code, loaded, others = xxh3_64(), xxh3_64(), set()
    for section in file.sections:
        contents = file.contents(section)
        if section.flags & elf.SHF_EXEC:
            code.update(contents)
        if not section.flags & elf.SHF_ALLOC:
            if not section.name.startswith(_OF_SYMBOLS):
                others.add((section.name, xxh3_64(contents).intdigest()))
        elif section.name != _BUILD_ID:
            loaded.update(f"{section.name} {section.address} {section.size}".encode())
            # strip renumbers the sections that the dynamic symbols refer to.
            loaded.update(b"" if section.type == elf.SHT_DYNSYM else contents)
    stored = (section for section in file.sections if section.type != elf.SHT_NOBITS)
    end = max(file.section_table_end, *(section.offset + section.size for section in stored))
    if appended := bytes(file.data[end:]).strip(b"\0"):
        others.add(("", xxh3_64(appended).intdigest()))
    is_program = file.type == elf.ET_EXEC or any(section.name == ".interp" for section in file.sections)
    return LinkedFile(code.intdigest(), loaded.intdigest(), frozenset(others), is_program)
