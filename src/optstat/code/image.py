"""One object file or linked binary, in terms that do not depend on its file format."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Literal, NamedTuple

from optstat.model.errors import OptstatError

GLOBAL_SCOPE = -1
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
    """Far enough apart that no addend reaches another section."""
    return (section_index + 1) << 40


def part_of(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    """Bytes that the file promises to have."""
    if offset < 0 or size < 0 or offset + size > len(data):
        raise OptstatError(
            f"truncated or damaged: {what} should be at bytes {offset:,} to {offset + size:,}, "
            f"but the file has {len(data):,}"
        )
    return data[offset : offset + size]


def name_text(raw: bytes | str) -> str:
    return raw if isinstance(raw, str) else raw.decode(errors="backslashreplace")
