"""Load the table of WebAssembly's opcodes, in which each has a number, a mnemonic and immediates."""

import tomllib
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FIRST_PREFIX, LAST_PREFIX = 0xFB, 0xFE
# The opcodes of one byte, and those behind each prefix, have this many numbers each.
GROUP_SIZE = 512
NUMBER_COUNT = GROUP_SIZE * (LAST_PREFIX - FIRST_PREFIX + 2)
UNASSIGNED = GROUP_SIZE - 1  # No opcode has this number.
PROLOGUE = GROUP_SIZE - 2  # This stands for the declaration of a function's locals.


class Immediate(StrEnum):
    """An Immediate is a kind of operand that is encoded in an instruction."""

    NUMBER = auto()  # It is a label, a local, a field or a count.
    INTEGER = auto()
    F32 = auto()
    F64 = auto()
    V128 = auto()
    BYTE = auto()
    LANES = auto()
    MEMORY = auto()
    ACCESS = auto()  # It is an alignment, perhaps a memory, and an offset.
    LABELS = auto()
    # The following are indexes into the module's lists, or may hold such indexes.
    FUNCTION = auto()
    GLOBAL = auto()
    TABLE = auto()
    TAG = auto()
    DATA = auto()
    ELEMENT = auto()
    TYPE = auto()
    HEAP = auto()
    NULLABLE_HEAP = auto()
    BLOCK = auto()
    VALUES = auto()  # It is a list of value types.
    CATCHES = auto()


class Opcode(NamedTuple):
    """An Opcode is one kind of instruction."""

    mnemonic: str
    immediates: tuple[Immediate, ...]


def _load() -> dict[int, Opcode]:
    """Return the opcodes of `opcodes.toml` by their numbers."""
    opcodes = {}
    for prefix, runs in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        group = 0 if prefix == "none" else int(prefix, 16) - FIRST_PREFIX + 1
        for first, entries in runs.items():
            for number, entry in enumerate(entries.split(), group * GROUP_SIZE + int(first, 16)):
                mnemonic, *kinds = entry.replace(":", ",").split(",")
                if mnemonic != "-":
                    opcodes[number] = Opcode(mnemonic, tuple(map(Immediate, kinds)))
    return opcodes


OPCODES = _load()


def having(*immediates: Immediate) -> NDArray[np.bool_]:
    """Return for the number of each opcode whether it has any of these immediates."""
    has = np.zeros(NUMBER_COUNT, np.bool_)
    has[[number for number, opcode in OPCODES.items() if set(opcode.immediates) & set(immediates)]] = True
    return has
