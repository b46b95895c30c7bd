"""Read the tables that COFF objects and linked PE files share: sections, symbols and strings."""

import struct
from typing import NamedTuple

from optstat.code.containers.image import Binding, Content, name_text, part_of, records, string_at
from optstat.code.containers.layout import Kind, Region

# An Arm64EC object (0xA641) has only AArch64 code. It is the linker that mixes that with x86-64.
# These are storage classes of symbols.
EXTERNAL, STATIC, FILE, _WEAK_EXTERNAL = 2, 3, 103, 105
_FUNCTION_TYPE = 0x20
_WEAK_PREFIX = ".weak."
_ANTI_DEPENDENCY = 4  # This kind of weak external ties an Arm64EC name to a thunk, and defines nothing.
_LAST_SECTION = 0xFEFF  # The 16-bit numbers above this one stand for no section.
_SECTION_LAYOUT = "<8sIIIII4xH2xI"

_EXECUTE, _WRITE, _INITIALISED, _UNINITIALISED = 0x20000000, 0x80000000, 0x60, 0x80
_NOT_LOADED = 0x02000000 | 0x800 | 0x200  # The flags mean discardable, removed, and for the linker only.
# A linker that writes no string table cuts the names of sections to eight letters.
_UNWIND_SECTIONS = (".xdata", ".pdata", ".eh_fram", ".gcc_exc")
_DEBUG_SECTIONS = (".debug", ".zdebug", ".stab", ".gnu_deb")


class SectionHeader(NamedTuple):
    """A SectionHeader holds the fields of one entry of the section table."""

    name: str
    memory_size: int  # This and `address` mean something only in a linked file.
    address: int
    stored_size: int
    offset: int
    relocations_start: int
    relocation_count: int
    flags: int

    @property
    def is_zeroed(self) -> bool:
        """Return whether the section is memory that starts as zeros, and is not in the file."""
        return bool(self.flags & _UNINITIALISED) and not (self.flags & _INITIALISED and self.offset)

    @property
    def is_loaded(self) -> bool:
        """Return whether the section stays in the program's memory."""
        return not self.flags & _NOT_LOADED and not self.name.startswith(_DEBUG_SECTIONS)

    @property
    def content(self) -> Content:
        """Return what the section holds, by its flags and name."""
        if self.flags & _EXECUTE and not self.is_zeroed:
            return Content.CODE
        if not self.is_loaded or self.name.startswith(_UNWIND_SECTIONS):
            return Content.OTHER
        return Content.VARIABLE if self.flags & _WRITE else Content.CONSTANT

    @property
    def kind(self) -> Kind:
        """Return the part of the file's size that the section counts in."""
        if self.content is not Content.OTHER:
            return Kind.CODE if self.content is Content.CODE else Kind.DATA
        if self.name.startswith(_DEBUG_SECTIONS):
            return Kind.DEBUG
        return Kind.UNWIND if self.name.startswith(_UNWIND_SECTIONS) else Kind.OTHER


class Entry(NamedTuple):
    """An Entry is one symbol of a COFF symbol table. That of a source file has the file's name."""

    name: str
    value: int
    section: int  # Sections count from 1, and a symbol in no section has a lower number.
    is_function: bool
    storage: int
    selection: int | None = None  # Only a section's own symbol has this: how the linker treats copies.
    length: int = 0  # For a section's own symbol, this is the section's size.
    is_weak: bool = False

    @property
    def binding(self) -> Binding:
        """Return how widely the symbol is visible."""
        if self.storage != EXTERNAL:
            return Binding.LOCAL
        return Binding.WEAK if self.is_weak else Binding.GLOBAL


class SymbolTable(NamedTuple):
    """A SymbolTable holds a file's symbols by their index, its string table, and where both lie."""

    entries: dict[int, Entry]
    strings: bytes
    regions: list[Region]


def section_headers(
    data: memoryview, start: int, count: int, strings: bytes
) -> tuple[list[SectionHeader], int]:
    """Return the `count` headers of the section table at `start`, and the offset at which the table ends."""
    table = records(data, _SECTION_LAYOUT, start, count, "the section table")
    headers = [SectionHeader(_section_name(name, strings), *fields) for name, *fields in table]
    return headers, start + count * struct.calcsize(_SECTION_LAYOUT)


def symbol_table(
    data: memoryview,
    start: int,
    count: int,
    architecture: str,
    *,
    is_big: bool = False,
    is_linked: bool = False,
) -> SymbolTable:
    """Read the `count` records at `start` and the strings after them. A `start` of 0 means no table.

    `is_big` selects the wider records of /bigobj. On i386, a name loses its leading underscore.
    """
    if not start:
        return SymbolTable({}, b"", [])
    layout = "<8sIiHBB" if is_big else "<8sIHHBB"
    width = struct.calcsize(layout)
    strings_start = start + count * width
    ((strings_size,),) = records(data, "<I", strings_start, 1, "the end of the symbol table")
    strings = bytes(part_of(data, strings_start, strings_size, "the string table"))
    table = records(data, layout, start, count, "the symbol table")

    entries = {}
    defaults = {}  # By the index of each weak external, this has that of the symbol which it falls back on.
    index = 0
    while index < count:
        raw, value, section, kind, storage, extra_records = table[index]
        name = _symbol_name(raw, strings)
        entry = Entry(
            name.removeprefix("_") if architecture == "i386" else name,
            value,
            -1 if section > _LAST_SECTION and not is_big else section,
            kind == _FUNCTION_TYPE,
            storage,
        )
        if extra_records:
            extra = bytes(part_of(data, start + (index + 1) * width, extra_records * width, "a symbol"))
            first_word = int.from_bytes(extra[:4], "little")
            if storage == FILE:
                entry = entry._replace(name=_symbol_name(extra, strings))
            elif storage == _WEAK_EXTERNAL and extra[4] != _ANTI_DEPENDENCY:
                defaults[index] = first_word
            elif storage == STATIC and not entry.is_function:
                entry = entry._replace(selection=extra[14], length=first_word)
        entries[index] = entry
        index += 1 + extra_records
    if is_linked:
        _name_weak_definitions(entries, architecture)
    else:
        _define_weak_externals(entries, defaults)
    regions = [
        Region("[symbols]", Kind.OTHER, start, count * width),
        Region("[symbol names]", Kind.OTHER, strings_start, strings_size),
    ]
    return SymbolTable(entries, strings, regions)


def _define_weak_externals(entries: dict[int, Entry], defaults: dict[int, int]) -> None:
    """Give each weak external the place of the symbol that it falls back on, where the file defines that.

    A compiler makes up that symbol, and names it after an unrelated neighbour (`.weak.f.default.g`), so it
    takes the weak external's name.
    """
    for index, default_index in defaults.items():
        default = entries.get(default_index)
        if default and default.section > 0:
            weak = entries[index]
            entries[index] = weak._replace(
                value=default.value,
                section=default.section,
                is_function=weak.is_function or default.is_function,
                storage=EXTERNAL,
                is_weak=True,
            )
            if default.name.startswith(_WEAK_PREFIX):
                entries[default_index] = entries[index]


def _name_weak_definitions(entries: dict[int, Entry], architecture: str) -> None:
    """Give each symbol `.weak.f.g` of a linked file the name `f`, or no name if another `f` won over it.

    Only the name can tell: GNU ld leaves a weak external the index that it had in its object, and lld drops
    it. Among weak definitions, the linker takes the first.
    """
    defined = {index: entry for index, entry in entries.items() if entry.section > 0}
    taken = {entry.name for entry in defined.values() if entry.storage == EXTERNAL}
    weak = [index for index, entry in defined.items() if entry.name.startswith(_WEAK_PREFIX)]
    for index in sorted(weak, key=lambda index: (entries[index].section, entries[index].value)):
        name = entries[index].name.removeprefix(_WEAK_PREFIX).partition(".")[0]
        name = name.removeprefix("_") if architecture == "i386" else name
        entries[index] = entries[index]._replace(name="" if name in taken else name, is_weak=True)
        taken.add(name)


def _symbol_name(raw: bytes, strings: bytes) -> str:
    """Return the name in a symbol's field, where four zeros mean that an offset in `strings` follows."""
    if raw.startswith(bytes(4)):
        offset = int.from_bytes(raw[4:8], "little")
        return string_at(strings, offset) if offset else ""
    return name_text(raw.rstrip(b"\0"))


def _section_name(raw: bytes, strings: bytes) -> str:
    """Return a section's name from its header's field, where `/123` means an offset in the string table."""
    name = raw.rstrip(b"\0")
    if name.startswith(b"/") and name[1:].isdigit() and strings:
        return string_at(strings, int(name[1:]))
    return name_text(name) or "[unnamed]"
