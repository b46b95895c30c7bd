"""Read the symbols and relocations of a WebAssembly object, as LLVM's tool conventions define them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from optstat.code.containers.image import Binding
from optstat.code.containers.wasm.encoding import Cursor
from optstat.code.containers.wasm.sections import Entity, Space

_VERSION = 2
_SEGMENT_INFO, _COMDAT_INFO, _SYMBOL_TABLE = 5, 7, 8
_SYMBOL_SPACES = (Space.FUNCTION, Space.DATA, Space.GLOBAL, None, Space.TAG, Space.TABLE)  # None: a section.
_COMDAT_SPACES = {0: Space.DATA, 1: Space.FUNCTION}
_WEAK, _LOCAL, _UNDEFINED, _EXPLICIT_NAME, _ABSOLUTE = 0x1, 0x2, 0x10, 0x40, 0x200

# By the type of a relocation that gives the address of data or of a function, these have its field's width.
_DATA_ADDRESSES = {3: 5, 4: 5, 5: 4, 11: 5, 14: 10, 15: 10, 16: 8, 17: 10, 21: 5, 23: 4, 25: 10}
_FUNCTION_POINTERS = {1: 5, 2: 4, 12: 5, 18: 10, 19: 8, 24: 10, 26: 4}
_OFFSETS_FOR_DEBUGGERS = (8, 9, 22)
# The field of such a relocation already holds an index that is valid within the object.
_INDEXES = (0, 6, 7, 10, 13, 20)


class LinkSymbol(NamedTuple):
    """A LinkSymbol is one entry of the symbol table. A variable lies in the data segment `number`."""

    space: Space | None
    name: str  # This is empty if the symbol goes by the name of its import.
    binding: Binding
    is_defined: bool
    number: int  # This is the index of its function, global or the like.
    offset: int = 0
    size: int = 0


class AddressField(NamedTuple):
    """An AddressField is a place in a section that is to hold the address of a symbol, plus an addend."""

    offset: int
    width: int
    symbol: LinkSymbol
    addend: int


@dataclass
class Linking:
    """A Linking holds what the section `linking` says."""

    symbols: list[LinkSymbol] = field(default_factory=list)
    segments: list[str] = field(default_factory=list)  # The name of each data segment.
    comdats: dict[Entity, str] = field(default_factory=dict)


def read_linking(section: Cursor) -> Linking:
    """Return the symbols, the names of the data segments and the COMDAT groups."""
    if (version := section.number()) != _VERSION:
        raise section.unknown("version", version)
    linking = Linking()
    while section.left:
        kind, part = section.byte(), section.part(section.what)
        if kind == _SYMBOL_TABLE:
            linking.symbols += [_symbol(part) for _ in part.items()]
        elif kind == _SEGMENT_INFO:
            for _ in part.items():
                name, _alignment, _flags = part.name(), part.number(), part.number()
                linking.segments.append(name)
        elif kind == _COMDAT_INFO:
            for _ in part.items():
                name, _flags = part.name(), part.number()
                for member, index in [(part.byte(), part.number()) for _ in part.items()]:
                    if member in _COMDAT_SPACES:
                        linking.comdats[_COMDAT_SPACES[member], index] = name
    return linking


def _symbol(table: Cursor) -> LinkSymbol:
    """Read one entry of the symbol table."""
    if (kind := table.byte()) >= len(_SYMBOL_SPACES):
        raise table.unknown("kind of symbol", kind)
    space, flags = _SYMBOL_SPACES[kind], table.number()
    binding = Binding.LOCAL if flags & _LOCAL else Binding.WEAK if flags & _WEAK else Binding.GLOBAL
    is_defined = not flags & _UNDEFINED
    if space is Space.DATA:
        name = table.name()
        place = (table.number(), table.number(), table.number()) if is_defined else (0, 0, 0)
        return LinkSymbol(space, name, binding, is_defined and not flags & _ABSOLUTE, *place)
    index = table.number()
    has_name = space and (is_defined or flags & _EXPLICIT_NAME)
    return LinkSymbol(space, table.name() if has_name else "", binding, is_defined, index)


def read_address_fields(section: Cursor, symbols: list[LinkSymbol]) -> Iterator[AddressField]:
    """Yield the relocations that give addresses, from a `reloc.` section whose target was read already."""
    for _ in section.items():
        kind, offset, index = section.byte(), section.number(), section.number()
        addend = section.signed() if kind in _DATA_ADDRESSES or kind in _OFFSETS_FOR_DEBUGGERS else 0
        if width := _DATA_ADDRESSES.get(kind) or _FUNCTION_POINTERS.get(kind):
            if index >= len(symbols):
                raise section.error(f"refers to symbol {index:,} of {len(symbols):,}")
            yield AddressField(offset, width, symbols[index], addend)
        elif kind not in _INDEXES and kind not in _OFFSETS_FOR_DEBUGGERS:
            raise section.unknown("type of relocation", kind)
