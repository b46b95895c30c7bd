"""One object file or linked binary, in terms that do not depend on its file format."""

import struct
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, Literal, NamedTuple

from optstat.model.errors import OptstatError

GLOBAL_SCOPE = -1
_OBJECT_SPACING = 1 << 40  # far enough apart that no addend reaches another section
LTO_REASON = "an LTO object holds no machine code; link it, or add -fno-lto (not the code that ships)"


class NoCodeError(Exception):
    """A valid file that holds nothing to measure. The message says why."""


class Content(Enum):
    CODE = auto()
    STUBS = auto()  # the linker's jumps to imported functions
    SLOTS = auto()  # the global offset table
    CONSTANT = auto()
    VARIABLE = auto()
    OTHER = auto()


class Binding(IntEnum):
    """In the order in which a name is preferred among aliases."""

    GLOBAL = 0
    WEAK = 1
    LOCAL = 2
    INDIRECT = 3  # an ifunc: the code belongs to its resolver


@dataclass(frozen=True)
class Section:
    name: str
    address: int
    size: int
    data: memoryview  # empty for zeroed memory
    content: Content
    entry_size: int = 0  # of a pool of literals, or of one character in a pool of strings
    holds_strings: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.size < _OBJECT_SPACING:
            raise OptstatError(f"damaged: section '{self.name}' is said to have {self.size:,} bytes")

    def number_at(self, offset: int, width: int) -> int:
        if not 0 <= offset <= len(self.data) - width:
            raise OptstatError(f"damaged: a relocation lies outside section '{self.name}'")
        return int.from_bytes(self.data[offset : offset + width], "little", signed=True)


class Symbol(NamedTuple):
    name: str  # empty for a label that the compiler made up
    address: int
    size: int  # 0 where the file does not say
    binding: Binding
    scope: int = GLOBAL_SCOPE  # for a static, the index of its source in Image.sources
    comdat: str | None = None  # copies with the same signature are one definition


class Relocation(NamedTuple):
    site: int
    width: int  # bytes at the site that hold the addend rather than code
    kind: int  # 0 for a plain branch or PC-relative address, which may also appear unrelocated
    external: str | None  # the symbol, if the file does not define it
    base: int
    addend: int
    base_is_section: bool  # then only base + addend tells what is meant
    from_site: bool  # the field holds target - site, so the addend includes a distance


class Frame(NamedTuple):
    """A function's stack frame, as its compiler reported it."""

    size: int
    kind: str
    has_return_address: bool  # gcc counts the address that a call pushes; clang does not


@dataclass
class Image:
    """Sections of an unlinked object have no addresses, so they get them from `object_address`."""

    container: Literal["elf", "macho", "coff"]
    architecture: str
    form: Literal["object", "linked", "stripped"]
    sections: list[Section]
    functions: list[Symbol] = field(default_factory=list)
    variables: list[Symbol] = field(default_factory=list)
    untyped_labels: list[Symbol] = field(default_factory=list)  # global, in code, not said to be functions
    relocations: list[Relocation] = field(default_factory=list)
    data_in_code: list[tuple[int, int]] = field(default_factory=list)
    unwind_ranges: list[tuple[int, int]] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    slots: dict[int, str | int] = field(
        default_factory=dict
    )  # what the loader writes: a symbol or an address
    thread_locals: list[Symbol] = field(default_factory=list)  # at their offsets from the thread pointer
    fixed_addresses: bool = False  # linked without position independence

    @cached_property
    def variable_ends(self) -> frozenset[int]:
        return frozenset(variable.address + variable.size for variable in self.variables if variable.size)


def object_address(section_index: int) -> int:
    return (section_index + 1) * _OBJECT_SPACING


def part_of(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    """Bytes that the file promises to have."""
    if offset < 0 or size < 0 or offset + size > len(data):
        raise OptstatError(
            f"truncated or damaged: {what} should be at bytes {offset:,} to {offset + size:,}, "
            f"but the file has {len(data):,}"
        )
    return data[offset : offset + size]


def records(data: memoryview, layout: str, offset: int, count: int, what: str) -> list[Any]:
    return list(struct.iter_unpack(layout, part_of(data, offset, count * struct.calcsize(layout), what)))


def string_at(table: bytes, offset: int) -> str:
    end = table.find(0, offset)
    if end < 0:
        raise OptstatError("damaged: a name lies outside its string table")
    return name_text(table[offset:end])


def name_text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")
