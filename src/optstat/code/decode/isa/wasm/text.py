"""Write a WebAssembly instruction as text, with what each index stands for in its place."""

import re
import struct
from functools import cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest

from optstat.code.containers.wasm.encoding import EMPTY_BLOCK, Cursor
from optstat.code.containers.wasm.image import WasmImage
from optstat.code.containers.wasm.sections import Entity, Space
from optstat.code.decode.isa.wasm.lengths import FIRST_CATCH_OF_ALL, HAS_MEMORY
from optstat.code.decode.isa.wasm.opcodes import FIRST_PREFIX, GROUP_SIZE, OPCODES, Immediate, Opcode
from optstat.code.functions.names import stable_name

SPACES = {
    Immediate.FUNCTION: Space.FUNCTION,
    Immediate.GLOBAL: Space.GLOBAL,
    Immediate.TABLE: Space.TABLE,
    Immediate.TAG: Space.TAG,
    Immediate.DATA: Space.DATA,
    Immediate.ELEMENT: Space.ELEMENT,
}
_NO_NAME = "?"
_CATCH_CLAUSES = ("catch", "catch_ref", "catch_all", "catch_all_ref")
_USUAL_TABLE = "__indirect_function_table"  # It is left unsaid, and so is a first table without a name.
_TYPE_REFERENCE = re.compile(r"#(\d+)")
_LONGEST_SIGNATURE = 200  # characters, beyond which a function's type goes by its hash too


class Wording(NamedTuple):
    """A Wording is an instruction's text, with the first name in it and the first entity that has none."""

    text: str
    name: str | None
    nameless: Entity | None


class Writer:
    """A Writer gives the text of the instructions in one image.

    With `for_hash`, the text has all that an instruction means and nothing that renumbering changes.
    Otherwise it is for people, who get no alignments, and the numbers of nameless globals and tables.
    """

    def __init__(self, image: WasmImage, *, for_hash: bool) -> None:
        self._image = image
        self._for_hash = for_hash
        self._index_at = {address: index for index, address in enumerate(image.function_addresses)}
        self._name: str | None = None
        self._nameless: Entity | None = None
        self.type = cache(self._type)
        self._shape = cache(self._shape_of)

    def instruction(self, code: bytes, address: str | None = None) -> Wording:
        """Return the text of a valid instruction. `address` replaces its constant or its offset."""
        cursor = Cursor(code, "an instruction")
        mnemonic, immediates = _opcode(cursor)
        self._name = self._nameless = None
        operands = [self._immediate(immediate, cursor, address) for immediate in immediates]
        if mnemonic.endswith(".copy") and any(operands):  # Without both, the direction would be lost.
            operands = [operand or "0" for operand in operands]
        return Wording(" ".join(filter(None, [mnemonic, *operands])), self._name, self._nameless)

    def prologue(self, code: bytes, address: int) -> str:
        """Return the signature of the function at `address`, and the locals that `code` declares."""
        declared = Cursor(code, "a function").locals(self.type)
        signature = f"func {self.type(self._image.function_types[self._index_at[address]])}"
        return f"{signature}; locals {declared}" if declared else signature

    def name(self, space: Space, index: int) -> str:
        """Return the name of a function, a global or the like. A nameless function has its signature."""
        if name := self._image.names.get((space, index)):
            name = stable_name(name) if self._for_hash else name
            self._name = self._name or name
            return name
        self._nameless = self._nameless or (space, index)
        if space is Space.FUNCTION and index < len(self._image.function_types):
            return f"{_NO_NAME} {self.type(self._image.function_types[index])}"
        return _NO_NAME if self._for_hash else str(index)

    def _type(self, index: int) -> str:
        """Return a function's signature, or the name of a struct or array type."""
        if index >= len(self._image.types):
            return _NO_NAME
        text = self._image.types[index]
        if text.startswith("(") and len(text) <= _LONGEST_SIGNATURE:
            return _TYPE_REFERENCE.sub(lambda reference: self._shape(int(reference[1])), text)
        return self._shape(index)

    def _shape_of(self, index: int) -> str:
        """Return a type's name, or else its kind and a hash of its fields, as in `struct_9f3a07c1`."""
        if index >= len(self._image.types):
            return _NO_NAME
        text = self._image.types[index]
        if text.startswith("("):
            kind = "func"
        elif name := self._image.names.get((Space.TYPE, index)):
            return name
        else:
            kind = text.partition(" ")[0]
        return f"{kind}_{xxh3_64_hexdigest(_TYPE_REFERENCE.sub('', text).encode())[:8]}"

    def _immediate(self, immediate: Immediate, cursor: Cursor, address: str | None) -> str:
        """Read one immediate, and return its text, which is empty for what goes without saying."""
        match immediate:
            case Immediate.NUMBER:
                return str(cursor.number())
            case Immediate.INTEGER:
                value = cursor.signed()
                return address or str(value)
            case Immediate.ACCESS:
                return self._access(cursor, address)
            case Immediate.MEMORY:
                return f"memory={cursor.number()}".removesuffix("memory=0")
            case Immediate.TABLE:
                index = cursor.number()
                name = self._image.names.get((Space.TABLE, index), "" if index else _USUAL_TABLE)
                return "" if name == _USUAL_TABLE else self.name(Space.TABLE, index)
            case Immediate.TYPE:
                return self.type(cursor.number())
            case Immediate.HEAP:
                return cursor.heap_type(self.type)
            case Immediate.NULLABLE_HEAP:
                return f"null {cursor.heap_type(self.type)}"
            case Immediate.BLOCK:
                if cursor.peek() == EMPTY_BLOCK:
                    cursor.byte()
                    return ""
                is_index = cursor.peek() & 0xC0 != 0x40
                return self.type(cursor.number()) if is_index else f"-> {cursor.value_type(self.type)}"
            case Immediate.VALUES:
                return cursor.value_types(self.type)
            case Immediate.CATCHES:
                return " ".join([self._catch(cursor) for _ in cursor.items()])
            case Immediate.LABELS:
                return " ".join([str(cursor.number()) for _ in range(cursor.number() + 1)])
            case Immediate.BYTE:
                return str(cursor.byte())
            case Immediate.LANES:
                return " ".join(map(str, cursor.take(16)))
            case Immediate.V128:
                return "i32x4 " + " ".join(map(hex, struct.unpack("<4I", cursor.take(16))))
            case Immediate.F32:
                return str(np.frombuffer(cursor.take(4), "<f4")[0])
            case Immediate.F64:
                return str(np.frombuffer(cursor.take(8), "<f8")[0])
        return self.name(SPACES[immediate], cursor.number())

    def _access(self, cursor: Cursor, address: str | None) -> str:
        """Read the immediates of a load or a store."""
        alignment, memory, offset = _access(cursor)
        parts = [f"memory={memory}"] if memory else []
        if address or offset:
            parts.append(f"offset={address or offset}")
        if self._for_hash:
            parts.append(f"align={alignment}")
        return " ".join(parts)

    def _catch(self, cursor: Cursor) -> str:
        """Read one clause of a `try_table`."""
        kind = cursor.byte()
        tag = [self.name(Space.TAG, cursor.number())] if kind < FIRST_CATCH_OF_ALL else []
        return f"({' '.join([_CATCH_CLAUSES[kind], *tag, str(cursor.number())])})"


def address_in(code: bytes) -> int:
    """Return the number in an instruction that is an integer constant, or the offset in a load or a store."""
    cursor = Cursor(code, "an instruction")
    return cursor.signed() if Immediate.INTEGER in _opcode(cursor).immediates else _access(cursor)[2]


def _opcode(cursor: Cursor) -> Opcode:
    """Read the opcode of a valid instruction."""
    if (number := cursor.byte()) >= FIRST_PREFIX:
        number = (number - FIRST_PREFIX + 1) * GROUP_SIZE + cursor.number()
    return OPCODES[number]


def _access(cursor: Cursor) -> tuple[int, int, int]:
    """Read the immediates of a load or a store, and return its alignment, its memory and its offset."""
    flags = cursor.number()
    return 1 << flags % HAS_MEMORY, cursor.number() if flags & HAS_MEMORY else 0, cursor.number()
