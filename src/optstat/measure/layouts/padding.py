"""Write ELF objects that hold nothing but unused bytes, to move what is linked after them."""

import random
import struct
from collections.abc import Mapping
from pathlib import Path

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile

PROPERTY_NOTE = ".note.gnu.property"
PAGE_BYTES = 4096
_MOST_BETWEEN = 256  # bytes between two objects
_SHT_STRTAB, _SHT_NOTE = 3, 7
_SHF_GNU_RETAIN = 1 << 21  # It keeps a section from --gc-sections, and needs the OS ABI below.
_OS_ABI_GNU = 3
_X86 = (3, 62)
_TRAP = b"\xcc"
# GNU ld and gold gather each of these kinds of code in a place of its own.
_CODE_SECTIONS = (".text", ".text.hot", ".text.startup")
_FLAGS = {".rodata": 0, ".data": elf.SHF_WRITE, ".bss": elf.SHF_WRITE}


class Padding:
    """A Padding writes objects into `folder` that can be linked into a program like `model`.

    They have its machine and ABI. They ask for no executable stack, and have its notes on protection such as
    CET and BTI, which a linker drops as soon as one object lacks them.
    """

    def __init__(self, model: ElfFile, folder: Path) -> None:
        self._folder = folder
        self._order, self._bits, self._machine = model.order, model.bits, model.machine
        self._identity = bytes(model.data[:7]) + bytes([_OS_ABI_GNU])
        self._abi_flags = struct.unpack_from(f"{model.order}I", model.data, 48 if model.bits == 64 else 36)[0]
        notes = (section for section in model.sections if section.name == PROPERTY_NOTE)
        self._properties = b"".join(model.contents(section) for section in notes)
        self._step = 1 if model.machine in _X86 else 4

    def leading(self, chance: random.Random) -> Path:
        """Return an object that moves all code and data by up to a page. The next call overwrites it."""
        names = (".text.unlikely", *_CODE_SECTIONS, *_FLAGS)
        sizes = {
            name: self._size(chance, _MOST_BETWEEN if name in names[2:4] else PAGE_BYTES) for name in names
        }
        path = self._folder / "padding.o"
        path.write_bytes(self._object(sizes))
        return path

    def between(self, chance: random.Random) -> Path:
        """Return an object with a few bytes of code, to link between two others. It may be linked often."""
        size = self._size(chance, _MOST_BETWEEN)
        path = self._folder / f"padding-{size}.o"
        if not path.exists():
            path.write_bytes(self._object(dict.fromkeys(_CODE_SECTIONS, size)))
        return path

    def _size(self, chance: random.Random, most: int) -> int:
        return chance.randrange(self._step, most + 1, self._step)

    def _object(self, sizes: Mapping[str, int]) -> bytes:
        """Return the bytes of an object that has a section of each of these names and sizes."""
        word = self._bits // 8
        sections = []  # Each is a name, a type, flags, an alignment and the contents.
        for name, size in sizes.items():
            flags = _FLAGS.get(name, elf.SHF_EXEC) | elf.SHF_ALLOC | _SHF_GNU_RETAIN
            fill = _TRAP if flags & elf.SHF_EXEC and self._machine in _X86 else b"\0"
            kind = elf.SHT_NOBITS if name == ".bss" else elf.SHT_PROGBITS
            sections.append((name, kind, flags, self._step, fill * size))
        sections.append((".note.GNU-stack", elf.SHT_PROGBITS, 0, 1, b""))
        if self._properties:
            sections.append((PROPERTY_NOTE, _SHT_NOTE, elf.SHF_ALLOC, word, self._properties))
        names = "\0".join(["", *(name for name, *_ in sections), ".shstrtab", ""]).encode()
        sections.append((".shstrtab", _SHT_STRTAB, 0, 1, names))

        address = "Q" if word == 8 else "I"
        header = struct.Struct(f"{self._order}16sHHI3{address}I6H")
        entry = struct.Struct(f"{self._order}II4{address}II2{address}")
        body, table = b"", bytes(entry.size)
        for name, kind, flags, alignment, contents in sections:
            name_at, offset = names.index(f"\0{name}\0".encode()) + 1, header.size + len(body)
            table += entry.pack(name_at, kind, flags, 0, offset, len(contents), 0, 0, alignment, 0)
            body += contents + bytes(-len(contents) % word)
        identity = (self._identity, elf.ET_REL, self._machine, 1)
        places = (0, 0, header.size + len(body))  # the entry point, the program headers, the section headers
        counts = (header.size, 0, 0, entry.size, len(sections) + 1, len(sections))
        return header.pack(*identity, *places, self._abi_flags, *counts) + body + table
