"""Read the tables of an ELF file in place, with NumPy."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from optstat.code.containers.elf.crel import compact_relocations
from optstat.code.containers.image import part_of, string_at
from optstat.model.errors import OptstatError

Records = NDArray[np.void]

ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL, SHT_DYNSYM = 0, 1, 2, 4, 8, 9, 11
SHT_GROUP, SHT_SYMTAB_SHNDX, SHT_VERDEF, SHT_VERSYM = 17, 18, 0x6FFFFFFD, 0x6FFFFFFF
SHT_CREL, SHT_UNWIND = 0x40000014, 0x70000001  # The second is .ARM.exidx, or on x86-64 .eh_frame.
RELOCATION_TYPES = (SHT_REL, SHT_RELA, SHT_CREL)
SHF_WRITE, SHF_ALLOC, SHF_EXEC, SHF_MERGE, SHF_STRINGS, SHF_TLS = 1, 2, 4, 0x10, 0x20, 0x400
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE, STT_TLS, STT_IFUNC = 0, 1, 2, 3, 4, 6, 10
STB_LOCAL, STB_WEAK = 0, 2
_SHN_LORESERVE, _SHN_COMMON, _SHN_XINDEX = 0xFF00, 0xFFF2, 0xFFFF
_PF_EXEC, _PF_WRITE = 1, 2
_GRP_COMDAT, _VERSYM_HIDDEN = 1, 0x8000

_EM_CUDA = 190

# Each field has a name and a NumPy type. The type A is as wide as an address, and S is the same but signed.
_LAYOUTS = {
    "header": "ident:V16 type:u2 machine:u2 version:u4 entry:A phoff:A shoff:A flags:u4 ehsize:u2 "
    "phentsize:u2 phnum:u2 shentsize:u2 shnum:u2 shstrndx:u2",
    "section": "name:u4 type:u4 flags:A addr:A offset:A size:A link:u4 info:u4 align:A entsize:A",
    "segment32": "type:u4 offset:A vaddr:A paddr:A filesz:A memsz:A flags:u4 align:A",
    "segment64": "type:u4 flags:u4 offset:A vaddr:A paddr:A filesz:A memsz:A align:A",
    "symbol32": "name:u4 value:A size:A info:u1 other:u1 shndx:u2",
    "symbol64": "name:u4 info:u1 other:u1 shndx:u2 value:A size:A",
    "rel": "offset:A info:A",
    "rela": "offset:A info:A addend:S",
    "verdef": "version:u2 flags:u2 index:u2 count:u2 hash:u4 aux:u4 next:u4",
    "word": "value:u4",
    "half": "value:u2",
}


@cache
def _dtype(layout: str, bits: int, order: str) -> np.dtype[np.void]:
    """Return the NumPy record type for the ELF structure named `layout`, such as "header" or "rela".

    `bits` is the file's word size, 32 or 64. `order` is its byte order, "<" or ">".
    """
    # 64-bit addresses are signed here, so that differences and Python's integers agree with NumPy's.
    wide = {"A": "i8" if bits == 64 else "u4", "S": f"i{bits // 8}"}
    fields = (field.split(":") for field in _LAYOUTS[layout].split())
    return np.dtype([(name, order + wide.get(code, code)) for name, code in fields])


class SectionHeader(NamedTuple):
    """A SectionHeader is one entry of an ELF file's section table, with its name looked up."""

    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def is_zeroed_per_thread(self) -> bool:
        """Return whether this is `.tbss`, whose addresses in a linked file belong to the next section."""
        return self.type == SHT_NOBITS and bool(self.flags & SHF_TLS)


@dataclass(frozen=True)
class SegmentHeader:
    """A SegmentHeader is one entry of a linked ELF file's table of segments."""

    type: int
    flags: int
    offset: int
    address: int
    stored_address: int  # In firmware, this is where the bytes lie before they are copied to `address`.
    file_size: int
    memory_size: int

    def holds(self, offset: int, size: int) -> bool:
        """Return whether the segment includes these bytes of the file."""
        return self.offset <= offset and offset + size <= self.offset + self.file_size


@dataclass(frozen=True)
class SymbolTable:
    """A SymbolTable holds ELF symbols as columns, with an entry for each symbol."""

    names: list[str]
    value: NDArray[np.int64]
    size: NDArray[np.int64]
    type: NDArray[np.uint8]
    binding: NDArray[np.uint8]
    visibility: NDArray[np.uint8]
    section: NDArray[np.int64]  # This is 0 for a symbol in no section.
    is_common: NDArray[np.bool_]  # The linker has yet to find room for the variable.
    is_astray: NDArray[np.bool_]  # The symbol's section does not exist, so it counts as in none.


@dataclass(frozen=True)
class RelocationTable:
    """A RelocationTable holds ELF relocations as columns. `symbol` is an index into a SymbolTable."""

    offset: NDArray[np.int64]
    symbol: NDArray[np.int64]
    type: NDArray[np.int64]
    addend: NDArray[np.int64] | None  # This is None where the addends are stored at the sites.


class ElfFile:
    """An ElfFile gives access to the tables of an ELF file, each checked against the file's length."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        identity = part_of(data, 0, 16, "the ELF header")
        if identity[4] not in (1, 2) or identity[5] not in (1, 2):
            raise OptstatError("damaged: the ELF header names no valid word size or byte order")
        self.bits = 32 * identity[4]
        self.order = "<" if identity[5] == 1 else ">"
        header = self._records(data, "header", 0, 1, "the ELF header")[0]
        self.type = int(header["type"])
        self.machine = int(header["machine"])
        # A cubin calls itself an executable, yet its sections have no addresses.
        if self.machine == _EM_CUDA:
            self.type = ET_REL
        self.segments = self._segment_headers(header)
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        listed = self._section_headers(header)
        self.has_section_table = bool(listed)
        self.sections = listed or _sections_for(self.loads)
        self.section_table_end = int(header["shoff"]) + len(listed) * int(header["shentsize"])
        # These are the offset and size of the ELF header, and of the tables of segments and of sections.
        self.header_ranges = [
            (0, header.dtype.itemsize),
            (int(header["phoff"]), len(self.segments) * self._size_of(f"segment{self.bits}")),
            (int(header["shoff"]), len(listed) * self._size_of("section")),
        ]
        self.symbols = cache(self._symbols)

    def contents(self, section: SectionHeader) -> memoryview:
        """Return the bytes of a section. A section of zeroed memory has none."""
        if section.type == SHT_NOBITS:
            return self.data[:0]
        return part_of(self.data, section.offset, section.size, f"section '{section.name}'")

    def section(self, index: int) -> SectionHeader:
        """Return the header of the section with this index, or raise if the file has no such section."""
        if not 0 <= index < len(self.sections):
            raise OptstatError(f"damaged: refers to section {index}, but has {len(self.sections)}")
        return self.sections[index]

    def find(self, section_type: int) -> SectionHeader | None:
        """Return the header of the first section of this type, or None if there is none."""
        return next((section for section in self.sections if section.type == section_type), None)

    def _symbols(self, section: SectionHeader | None) -> SymbolTable:
        """Return the symbols in a symbol table's section, or an empty table for None."""
        layout = f"symbol{self.bits}"
        entries = self._table(section, layout) if section else self._records(self.data, layout, 0, 0, "")
        strings = bytes(self.contents(self.section(section.link))) if section else b""
        index = entries["shndx"].astype(np.int64)
        is_extended = index == _SHN_XINDEX
        index[index >= _SHN_LORESERVE] = 0
        if is_extended.any() and (extension := self.find(SHT_SYMTAB_SHNDX)):
            wide = self._records(self.contents(extension), "word", 0, len(entries), "the section indexes")
            index[is_extended] = wide["value"][is_extended]
        # BOLT and objcopy renumber the sections, and may leave an old number in the dynamic symbols.
        is_astray = index >= len(self.sections)
        index[is_astray] = 0
        names = _strings(strings, entries["name"].tolist())
        if section and section.type == SHT_DYNSYM:
            self._add_old_versions(names, strings)
        info = entries["info"]
        value, size = entries["value"].astype(np.int64), entries["size"].astype(np.int64)
        visibility, is_common = entries["other"] & 3, entries["shndx"] == _SHN_COMMON
        return SymbolTable(names, value, size, info & 15, info >> 4, visibility, index, is_common, is_astray)

    def relocations(self, section: SectionHeader, symbol_count: int) -> RelocationTable:
        """Return the relocations in a section, and raise if one names a symbol beyond `symbol_count`."""
        if section.type == SHT_CREL:
            rows, has_addends = compact_relocations(self.contents(section), self.bits, section.name)
            offset, symbol, kind, addend = np.array(rows, np.int64).reshape(-1, 4).T
            table = RelocationTable(offset, symbol, kind, addend if has_addends else None)
        else:
            entries = self._table(section, "rela" if section.type == SHT_RELA else "rel")
            info, shift = entries["info"].astype(np.int64), 32 if self.bits == 64 else 8
            addends = entries["addend"].astype(np.int64) if section.type == SHT_RELA else None
            offset = entries["offset"].astype(np.int64)
            table = RelocationTable(offset, info >> shift, info & (2**shift - 1), addends)
        if ((table.symbol < 0) | (table.symbol >= max(symbol_count, 1))).any():
            raise OptstatError(f"damaged: section '{section.name}' refers to a symbol that does not exist")
        return table

    def comdat_signatures(self, symbols: SymbolTable) -> dict[int, str]:
        """Return the signature of the COMDAT group of each section that is in one, by section index.

        The linker keeps only one of the groups that have the same signature.
        """
        signatures: dict[int, str] = {}
        for group in self.sections:
            if group.type == SHT_GROUP and group.info < len(symbols.names):
                words = self._table(group, "word")["value"].tolist()
                signature = symbols.names[group.info] or self.sections[symbols.section[group.info]].name
                if words and words[0] & _GRP_COMDAT:
                    signatures |= dict.fromkeys(words[1:], signature)
        return signatures

    def _add_old_versions(self, names: list[str], strings: bytes) -> None:
        """Append `@VERSION` to the name of each dynamic symbol that is not the default version.

        For example, an old `memcpy` becomes `memcpy@GLIBC_2.2.5`. `names` has the names of the dynamic
        symbols in order, and is changed in place. `strings` is the string table that holds the names of the
        versions.
        """
        definitions, uses = self.find(SHT_VERDEF), self.find(SHT_VERSYM)
        if not definitions or not uses:
            return
        data = self.contents(definitions)
        offset = 0
        versions = {}
        while True:
            entry = self._records(data, "verdef", offset, 1, "a symbol version")[0]
            name = self._records(data, "word", offset + int(entry["aux"]), 1, "a symbol version")
            versions[int(entry["index"])] = _strings(strings, name["value"].tolist())[0]
            if not entry["next"]:
                break
            offset += int(entry["next"])
        used = self._table(uses, "half")["value"][: len(names)]
        for symbol in np.flatnonzero(used & _VERSYM_HIDDEN):
            names[symbol] += "@" + versions.get(int(used[symbol]) - _VERSYM_HIDDEN, "")

    def _segment_headers(self, header: np.void) -> list[SegmentHeader]:
        """Return the header of every segment, given the ELF header."""
        offset, count = int(header["phoff"]), int(header["phnum"])
        if not offset or not count:
            return []
        entries = self._records(self.data, f"segment{self.bits}", offset, count, "the table of segments")
        fields = entries[["type", "flags", "offset", "vaddr", "paddr", "filesz", "memsz"]]
        return [SegmentHeader(*row) for row in fields.tolist()]

    def _size_of(self, layout: str) -> int:
        """Return the bytes of the ELF structure named `layout`."""
        return _dtype(layout, self.bits, self.order).itemsize

    def _section_headers(self, header: np.void) -> list[SectionHeader]:
        """Return the header of every section, given the ELF header."""
        offset = int(header["shoff"])
        if not offset and not self.loads:
            raise OptstatError("damaged: an ELF file with neither sections nor segments")
        if not offset:
            return []
        first = self._records(self.data, "section", offset, 1, "the section table")[0]
        count = int(header["shnum"]) or int(first["size"])
        names_index = int(first["link"] if header["shstrndx"] == _SHN_XINDEX else header["shstrndx"])
        entries = self._records(self.data, "section", offset, count, "the section table")
        if names_index >= count:
            raise OptstatError(f"damaged: section names are said to be in section {names_index} of {count}")
        table = entries[names_index]
        strings = bytes(part_of(self.data, int(table["offset"]), int(table["size"]), "the section names"))
        names = _strings(strings, entries["name"].tolist())
        return [SectionHeader(name, *row[1:]) for name, row in zip(names, entries.tolist(), strict=True)]

    def _table(self, section: SectionHeader, layout: str) -> Records:
        """Return a section's contents as an array of the ELF structure named `layout`, such as "rela"."""
        data = self.contents(section)
        count = len(data) // self._size_of(layout)
        return self._records(data, layout, 0, count, f"section '{section.name}'")

    def _records(self, data: memoryview, layout: str, offset: int, count: int, what: str) -> Records:
        """Return an array of `count` ELF structures, read from `offset` in `data`.

        `layout` names the structure, such as "header" or "rela". If `data` is too short, raise an error whose
        message calls the missing part `what`.
        """
        dtype = _dtype(layout, self.bits, self.order)
        return np.frombuffer(part_of(data, offset, count * dtype.itemsize, what), dtype)


def _sections_for(loads: list[SegmentHeader]) -> list[SectionHeader]:
    """Return sections that stand for the loaded segments, in a file whose table of sections was removed."""
    sections = [SectionHeader("", SHT_NULL, 0, 0, 0, 0, 0, 0, 0, 0)]
    for number, load in enumerate(loads):
        flags = SHF_ALLOC | SHF_EXEC * bool(load.flags & _PF_EXEC) | SHF_WRITE * bool(load.flags & _PF_WRITE)
        parts = (
            (SHT_PROGBITS, load.address, load.file_size),
            (SHT_NOBITS, load.address + load.file_size, load.memory_size - load.file_size),
        )
        sections += (
            SectionHeader(f"[segment {number}]", kind, flags, address, load.offset, size, 0, 0, 1, 0)
            for kind, address, size in parts
            if size > 0
        )
    return sections


def _strings(table: bytes, offsets: list[int]) -> list[str]:
    """Return the name at each of these offsets in a string table."""
    if table.isascii() and max(offsets, default=0) <= table.rfind(0):  # Then it can be decoded in one go.
        text = table.decode()
        return [text[offset : text.index("\0", offset)] for offset in offsets]
    return [string_at(table, offset) for offset in offsets]
