"""Read the load commands, sections and symbols of a Mach-O file (<mach-o/loader.h>)."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from optstat.code.containers.image import Content, Section, name_text, part_of, records, string_at
from optstat.code.containers.macho.universal import cpu_name
from optstat.code.containers.marks import MACHO_MAGICS
from optstat.model.errors import OptstatError

MH_OBJECT, MH_DSYM = 1, 10
LC_SYMTAB, LC_FUNCTION_STARTS, LC_DATA_IN_CODE, LC_ENCRYPTION_INFO = 0x2, 0x26, 0x29, 0x2C
_LC_UUID = 0x1B
_ARCHITECTURES = {0x01000007: "x86-64", 0x0100000C: "aarch64"}
_HAS_INSTRUCTIONS = 0x80000400
# These are section types: zeroed memory, the loader's pointers, the linker's stubs, C strings, and pools of
# literals with the size of one literal.
_ZEROFILL, _POINTERS, _STUBS, _CSTRINGS = (1, 12, 18), (6, 7, 16, 20), 8, 2
_LITERAL_SIZES = {3: 4, 4: 8, 14: 16}
_UNWIND_SECTIONS = ("__eh_frame", "__gcc_except_tab", "__unwind_info", "__compact_unwind")
_N_STAB, _N_PRIVATE_EXT, _N_TYPE, _N_SECT, _N_EXT, _N_WEAK_DEF = 0xE0, 0x10, 0x0E, 0x0E, 1, 0x80


class _Shapes(NamedTuple):
    """A _Shapes holds what differs between 32-bit and 64-bit files. Its texts are `struct` formats."""

    header_bytes: int
    segment_command: int
    segment: str
    section: str
    symbol: str


_SHAPES_BY_BITS = {
    32: _Shapes(28, 0x1, "8x16sIIII4xII4x", "16s16sIII4xIII8x", "IBBHI"),
    64: _Shapes(32, 0x19, "8x16sqqqq4xII4x", "16s16sqQI4xIII12x", "IBBHq"),
}


class SegmentHeader(NamedTuple):
    """A SegmentHeader says which bytes of the file the loader maps to which addresses."""

    name: str
    address: int
    memory_size: int
    offset: int
    file_size: int
    protection: int


class SectionHeader(NamedTuple):
    """A SectionHeader holds the fields of one Mach-O section header."""

    name: str
    segment: str
    address: int
    size: int
    offset: int
    relocations_offset: int
    relocation_count: int
    flags: int

    @property
    def full_name(self) -> str:
        """Return a name such as `__TEXT,__const`, since two segments may have sections of one name."""
        return f"{self.segment},{self.name}"

    @property
    def is_zeroed(self) -> bool:
        """Return whether the section is memory that starts as zeros, and is not in the file."""
        return self.flags & 0xFF in _ZEROFILL

    @property
    def is_for_tools(self) -> bool:
        """Return whether the section is read by debuggers or the linker, and is no part of the program."""
        return self.segment in ("__DWARF", "__LD", "__LLVM")

    @property
    def is_unwind_table(self) -> bool:
        """Return whether the section says how to unwind the stack."""
        return self.name in _UNWIND_SECTIONS

    def content(self, *, is_object: bool) -> Content:
        """Return what the section holds. `is_object` says that the file is not yet linked."""
        if self.flags & _HAS_INSTRUCTIONS and not self.is_zeroed:
            is_stubs = self.flags & 0xFF == _STUBS or self.name == "__stub_helper"
            return Content.STUBS if is_stubs and not is_object else Content.CODE
        if self.is_for_tools or self.is_unwind_table:
            return Content.OTHER
        if self.flags & 0xFF in _POINTERS and not is_object:
            return Content.SLOTS
        # Once linked, the constants outside __TEXT hold addresses, which say nothing about the code. Go's
        # lie in a few large pools, and an offset in a pool would say nothing either.
        is_constant = self.segment == "__TEXT" or self.name == ("__const" if is_object else "__rodata")
        return Content.CONSTANT if is_constant else Content.VARIABLE


class Entry(NamedTuple):
    """An Entry is one `nlist` record of the symbol table: a symbol, or a note for debuggers."""

    raw_name: str
    kind: int
    section: int  # Sections count from 1.
    description: int
    value: int

    @property
    def name(self) -> str:
        """Return the name without the underscore that compilers put before it."""
        return self.raw_name.removeprefix("_")

    @property
    def is_defined(self) -> bool:
        """Return whether this is a symbol that lies in a section of the file."""
        return not self.kind & _N_STAB and self.kind & _N_TYPE == _N_SECT

    @property
    def is_common(self) -> bool:
        """Return whether this is a variable of `value` bytes that the linker has yet to find room for."""
        return self.kind & ~_N_PRIVATE_EXT == _N_EXT and self.value > 0

    @property
    def is_external(self) -> bool:
        """Return whether other files can refer to the symbol."""
        return bool(self.kind & _N_EXT)

    @property
    def is_static(self) -> bool:
        """Return whether the symbol was local to its object, and was not just hidden by the linker."""
        return not self.kind & (_N_EXT | _N_PRIVATE_EXT)

    @property
    def is_weak(self) -> bool:
        """Return whether another definition may take this one's place."""
        return bool(self.description & _N_WEAK_DEF)


class MachOFile:
    """A MachOFile holds the headers of one Mach-O file, and reads its other tables as they are asked for."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._order, bits = MACHO_MAGICS[bytes(data[:4])]
        self._shapes = _SHAPES_BY_BITS[bits]
        self.symbol_bytes = struct.calcsize(self._order + self._shapes.symbol)
        ((cpu, self.type, count, commands_size),) = self.records("4xI4xIII4x", 0, 1, "the Mach-O header")
        self.architecture = _ARCHITECTURES.get(cpu, f"Mach-O {cpu_name(cpu)}")
        self.headers_size = self._shapes.header_bytes + commands_size
        part_of(data, 0, self.headers_size, "the load commands")
        self._commands: dict[int, int] = {}  # This has the offset of a load command of each type.
        self.segments: list[SegmentHeader] = []
        self.sections: list[SectionHeader] = []
        offset = self._shapes.header_bytes
        for _ in range(count):
            ((command, size),) = self.records("II", offset, 1, "a load command")
            if not 8 <= size <= self.headers_size - offset:
                raise OptstatError(f"damaged: the load command at byte {offset:,} has {size:,} bytes")
            self._commands[command] = offset
            if command == self._shapes.segment_command:
                self._read_segment(offset, size)
            offset += size

    def _read_segment(self, offset: int, size: int) -> None:
        """Add the segment whose load command has `size` bytes at `offset`, and its sections."""
        ((name, *fields, count),) = self.records(self._shapes.segment, offset, 1, "a segment")
        segment = SegmentHeader(_fixed_name(name), *fields)
        if segment.file_size:
            part_of(self.data, segment.offset, segment.file_size, f"segment '{segment.name}'")
        self.segments.append(segment)
        own_bytes = struct.calcsize(self._order + self._shapes.segment)
        if own_bytes + count * struct.calcsize(self._order + self._shapes.section) > size:
            raise OptstatError(f"damaged: segment '{segment.name}' has no room for {count:,} sections")
        table = self.records(self._shapes.section, offset + own_bytes, count, "the sections")
        self.sections += (SectionHeader(_fixed_name(a), _fixed_name(b), *rest) for a, b, *rest in table)

    def records(self, layout: str, offset: int, count: int, what: str) -> list[Any]:
        """Return `count` tuples from `offset` on, by a `struct` format that lacks the order of bytes."""
        return records(self.data, self._order + layout, offset, count, what)

    def fields(self, command: int, layout: str) -> tuple[Any, ...] | None:
        """Return the fields after the type and size of a load command, or None if the file has none such."""
        if command not in self._commands:
            return None
        return tuple(self.records(layout, self._commands[command] + 8, 1, "a load command")[0])

    @property
    def uuid(self) -> bytes | None:
        """Return the id that the linker gave the file, which its debug file has too."""
        fields = self.fields(_LC_UUID, "16s")
        return bytes(fields[0]) if fields else None

    def symbols(self) -> list[Entry]:
        """Return every record of the symbol table."""
        start, count, strings_start, strings_size = self.fields(LC_SYMTAB, "4I") or (0, 0, 0, 0)
        strings = bytes(part_of(self.data, strings_start, strings_size, "the string table"))
        table = self.records(self._shapes.symbol, start, count, "the symbol table")
        return [Entry(string_at(strings, name) if name else "", *rest) for name, *rest in table]

    def data_in_code(self) -> Iterator[tuple[int, int]]:
        """Yield the place and the size of each piece of data among the code, such as a jump table.

        The place is an address in an object, and the distance from the header in a linked file.
        """
        start, size = self.fields(LC_DATA_IN_CODE, "II") or (0, 0)
        yield from self.records("IH2x", start, size // 8, "the list of data in code")

    def section(self, header: SectionHeader, address: int) -> Section:
        """Return the Image's Section for the section with this header, placed at `address`."""
        kind = header.flags & 0xFF
        stored = (
            part_of(self.data, header.offset, header.size, f"section '{header.name}'")
            if header.size and not header.is_zeroed
            else self.data[:0]
        )
        is_object = self.type == MH_OBJECT
        entry_size = 1 if kind == _CSTRINGS else _LITERAL_SIZES.get(kind, 0)
        return Section(
            header.name,
            address,
            header.size,
            stored,
            header.content(is_object=is_object),
            entry_size,
            holds_strings=kind == _CSTRINGS,
            has_zero_padding=not is_object,
        )


def _fixed_name(field: bytes) -> str:
    """Return the name in a field that is filled up with zeros."""
    return name_text(field.partition(b"\0")[0])
