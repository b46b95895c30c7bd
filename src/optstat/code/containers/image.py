"""One object file or linked binary, in terms that do not depend on its file format."""

import mmap
import os
import struct
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from optstat.code.containers.arm_code import ArmCode
from optstat.code.containers.layout import Layout
from optstat.model.errors import OptstatError

GLOBAL_SCOPE = -1
_OBJECT_SPACING = 1 << 40  # Sections are put so far apart that no addend reaches another one.
FIELD_BYTES = 4  # This is the usual width of a PC-relative field, whose distance is measured from its end.
LTO_REASON = "an LTO object holds no machine code; link it, or add -fno-lto (not the code that ships)"


class NoCodeError(Exception):
    """A NoCodeError says that a file is valid but holds nothing to measure. The message says why."""


class Content(Enum):
    """A Content says what a section holds."""

    CODE = auto()
    STUBS = auto()  # The linker's jumps to imported functions.
    SLOTS = auto()  # The global offset table, whose slots the loader fills with addresses.
    CONSTANT = auto()
    VARIABLE = auto()
    OTHER = auto()


class Binding(IntEnum):
    """A Binding says how widely a symbol is visible. Among aliases, the name with the lowest is preferred."""

    GLOBAL = 0
    WEAK = 1
    LOCAL = 2
    INDIRECT = 3  # The symbol is an ifunc, so the code at its address belongs to its resolver.


@dataclass(frozen=True)
class Section:
    """A Section is one named range of a file's addresses, with its bytes."""

    name: str
    address: int
    size: int
    data: memoryview  # This is empty for zeroed memory.
    content: Content
    entry_size: int = 0  # The bytes of one entry in a pool of literals, or of a character in one of strings.
    holds_strings: bool = False
    has_zero_padding: bool = False  # If so, the linker may have put zeros between functions.

    def __post_init__(self) -> None:
        if not 0 <= self.size < _OBJECT_SPACING:
            raise OptstatError(f"damaged: section '{self.name}' is said to have {self.size:,} bytes")

    def number_at(self, offset: int, width: int) -> int:
        """Return the signed little-endian number of `width` bytes at an offset in the section."""
        if not 0 <= offset <= len(self.data) - width:
            raise OptstatError(f"damaged: a relocation lies outside section '{self.name}'")
        return int.from_bytes(self.data[offset : offset + width], "little", signed=True)


class Symbol(NamedTuple):
    """A Symbol is a name for the address of a function, a variable or a label."""

    name: str  # This is empty for a label that the compiler made up.
    address: int
    size: int  # This is 0 where the file does not say.
    binding: Binding
    scope: int = GLOBAL_SCOPE  # For a static, this is the index of its source file in Image.sources.
    # Copies with the same signature are one definition, of which the linker keeps one.
    comdat: str | None = None
    section: str | None = None  # This names a variable's section, where its address alone may not tell.


class Relocation(NamedTuple):
    """A Relocation is a field that the linker must fill in with the address of a symbol plus an addend."""

    site: int  # The address of the field that the linker fills in.
    width: int  # The number of bytes at the site that hold the addend rather than code.
    kind: int  # This is 0 for a plain branch or PC-relative address, which may also appear unrelocated.
    external: str | None  # The symbol's name, if the file does not define it.
    base: int  # The symbol's address, if the file defines it.
    addend: int
    base_is_section: bool  # If so, only base + addend tells what is meant.
    from_site: bool  # If so, the field holds target - site, and the addend includes a distance.

    def target(self, distance: int = FIELD_BYTES) -> int:
        """Return the address that the relocation points at: its symbol's address plus its addend.

        For a PC-relative relocation, `distance` is added as well. It is the number of bytes from the patched
        field to the place that the processor measures from, which is usually the end of the field.
        """
        return self.base + self.addend + (distance if self.from_site else 0)


class Frame(NamedTuple):
    """A Frame is a function's stack frame, as its compiler reported it."""

    size: int
    kind: str  # Either static, or dynamic where `size` is only the fixed part.
    has_return_address: bool  # gcc counts the address that a call pushes, and clang does not.


@dataclass
class Image:
    """An Image holds the sections, symbols and relocations of one object or linked file.

    The sections of an unlinked object have no addresses, so they get them from `object_address`.
    """

    container: Literal["elf", "macho", "coff", "pe", "wasm"]
    architecture: str
    form: Literal["object", "linked", "stripped"]
    sections: list[Section]
    functions: list[Symbol] = field(default_factory=list)
    variables: list[Symbol] = field(default_factory=list)
    # These are the global symbols in code that are not said to be functions.
    untyped_labels: list[Symbol] = field(default_factory=list)
    relocations: list[Relocation] = field(default_factory=list)
    data_in_code: list[tuple[int, int]] = field(default_factory=list)  # Each is a start and an end address.
    unwind_ranges: list[tuple[int, int]] = field(default_factory=list)  # Each is a start and an end address.
    sources: list[str] = field(default_factory=list)  # The names of the source files.
    # For the address of each slot, this has what the loader writes there: a symbol or an address.
    slots: dict[int, str | int] = field(default_factory=dict)
    # By its address, this has each pointer into code that was set to zero in a section of constants.
    cleared_pointers: dict[int, int] = field(default_factory=dict)
    # The address of a thread-local variable is its offset from the thread pointer.
    thread_locals: list[Symbol] = field(default_factory=list)
    fixed_addresses: bool = False  # If so, the file was linked without position independence.
    commons: list[Symbol] = field(default_factory=list)  # Variables that the linker has yet to find room for.
    lost_functions: list[str] = field(default_factory=list)  # The names of those whose code was not found.
    layout: Layout | None = None
    arm: ArmCode | None = None  # This is set for the 32-bit Arm code that can be decoded.
    base: int = 0  # The address at which a linked Mach-O or PE file's header is loaded.
    debug_file: Path | None = None  # The PDB that gave the symbols.
    has_unlisted_functions: bool = False  # If so, not even the start of every function is known.
    warnings: list[str] = field(default_factory=list)  # What was odd about the file, and what that costs.

    @cached_property
    def variable_ends(self) -> frozenset[int]:
        """Return the address just past the end of each variable that has a size."""
        return frozenset(variable.address + variable.size for variable in self.variables if variable.size)


def object_address(section_index: int) -> int:
    """Return the made-up address at which the section with this index of an unlinked object starts."""
    return (section_index + 1) * _OBJECT_SPACING


def mapped(path: Path) -> memoryview:
    """Return the bytes of a file without reading them yet, since most of a large one is never needed."""
    with path.open("rb") as stream:
        is_empty = not os.fstat(stream.fileno()).st_size
        return memoryview(b"" if is_empty else mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


def part_of(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    """Return `size` bytes from `offset`, or raise an error that names `what` if the file is too short."""
    if offset < 0 or size < 0 or offset + size > len(data):
        raise OptstatError(
            f"truncated or damaged: {what} should be at bytes {offset:,} to {offset + size:,}, "
            f"but the file has {len(data):,}"
        )
    return data[offset : offset + size]


def records(data: memoryview, layout: str, offset: int, count: int, what: str) -> list[Any]:
    """Return `count` tuples, unpacked from `offset` on by the `struct` format `layout`.

    If the file is too short, raise an error that names `what`.
    """
    return list(struct.iter_unpack(layout, part_of(data, offset, count * struct.calcsize(layout), what)))


def string_at(table: bytes, offset: int) -> str:
    """Return the null-terminated name that starts at an offset in a string table."""
    end = table.find(0, offset)
    if end < 0:
        raise OptstatError("damaged: a name lies outside its string table")
    return name_text(table[offset:end])


def name_text(raw: bytes) -> str:
    """Decode a name as UTF-8, with backslash escapes for any bytes that are not valid."""
    return raw.decode(errors="backslashreplace")
