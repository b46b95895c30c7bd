"""Find where the instructions of WebAssembly code start, without a Python loop over them.

Every byte is read as if an instruction started there, which gives the place of the next one. The real
instructions are then those on the chain that leads on from the start of each function.
"""

from collections.abc import Callable

import numpy as np

from optstat.code.containers.wasm.encoding import (
    ABSTRACT_HEAP_TYPES,
    EMPTY_BLOCK,
    LONGEST_NUMBER,
    PLAIN_VALUE_TYPES,
    REFERENCE_PREFIXES,
)
from optstat.code.decode.instructions import Bytes, Flags, Integers
from optstat.code.decode.isa.wasm.opcodes import (
    FIRST_PREFIX,
    GROUP_SIZE,
    LAST_PREFIX,
    NUMBER_COUNT,
    OPCODES,
    UNASSIGNED,
    Immediate,
)

HAS_MEMORY = 0x40  # With this bit in its alignment, an access says which memory it is to.
FIRST_CATCH_OF_ALL = 2  # The kinds of catch clause from this one on have no tag.
_CATCH_KINDS = 4
_LARGEST_ALIGNMENT = 4  # Proposals give other meanings to higher bits, and let further immediates follow.
_LONGEST_LIST = 127  # of catch clauses or value types in one instruction
_FIXED_BYTES = {
    Immediate.BYTE: 1,
    Immediate.F32: 4,
    Immediate.F64: 8,
    Immediate.V128: 16,
    Immediate.LANES: 16,
}
_TOO_LARGE = 1 << 35
_STRIDE_DOUBLINGS = 5

_SHAPES = sorted({opcode.immediates for opcode in OPCODES.values()})
# By the number of an opcode, this has the index of its immediates in _SHAPES, or one past the last.
_SHAPE_OF = np.full(NUMBER_COUNT, len(_SHAPES), np.uint8)
_SHAPE_OF[list(OPCODES)] = [_SHAPES.index(opcode.immediates) for opcode in OPCODES.values()]


class Scanner:
    """A Scanner steps over the fields of some code, at many places at once.

    Each method takes the offsets at which fields start, and returns those at which they end. A field that is
    malformed, unknown or cut off ends at `nowhere`, and so does any field that starts there.
    """

    def __init__(self, code: bytes) -> None:
        self.nowhere = len(code) + 1
        self.bytes = np.frombuffer(code + bytes(LONGEST_NUMBER), np.uint8)
        is_last = self.bytes[: self.nowhere + 1] < 0x80
        # A number ends after its first byte below 0x80, so those of a list have consecutive ends here.
        self._number_ends = np.minimum(np.flatnonzero(is_last) + 1, self.nowhere)
        self._next_end = is_last.cumsum(dtype=np.int32) - is_last

    def instructions(self) -> tuple[Integers, Integers]:
        """Return the opcode's number and the end of the instruction that would start at each byte."""
        numbers = self.bytes[: self.nowhere - 1].astype(np.int64)
        ends = np.arange(1, self.nowhere)
        prefixed = np.flatnonzero((numbers >= FIRST_PREFIX) & (numbers <= LAST_PREFIX))
        group, member = numbers[prefixed] - FIRST_PREFIX + 1, numbers_at(self.bytes, prefixed + 1)
        numbers[prefixed] = np.where(member < GROUP_SIZE, group * GROUP_SIZE + member, UNASSIGNED)
        ends[prefixed] = self.number(prefixed + 1)
        shapes = _SHAPE_OF[numbers]
        ends[shapes == len(_SHAPES)] = self.nowhere
        for index, immediates in enumerate(_SHAPES):
            if immediates and len(starts := np.flatnonzero(shapes == index)):
                at = ends[starts]
                for immediate in immediates:
                    at = self._immediate(immediate, at)
                ends[starts] = at
        return numbers, ends

    def number(self, at: Integers) -> Integers:
        """Step over a number in LEB128."""
        ends = self._number_ends[self._next_end[at]]
        return self._only(ends - at <= LONGEST_NUMBER, ends)

    def _only(self, is_valid: Flags, ends: Integers) -> Integers:
        return np.where(is_valid, ends, self.nowhere)

    def _fixed(self, at: Integers, size: int) -> Integers:
        return np.minimum(at + size, self.nowhere)

    def _immediate(self, immediate: Immediate, at: Integers) -> Integers:
        """Step over an immediate of the given kind."""
        match immediate:
            case Immediate.ACCESS:
                flags = numbers_at(self.bytes, at)
                at = self.number(self._only(flags & ~HAS_MEMORY <= _LARGEST_ALIGNMENT, at))
                return self.number(np.where(flags & HAS_MEMORY, self.number(at), at))
            case Immediate.LABELS:  # The count leaves out the default label.
                last = self._next_end[at] + numbers_at(self.bytes, at) + 1
                return np.asarray(self._number_ends.take(last, mode="clip"))
            case Immediate.HEAP | Immediate.NULLABLE_HEAP:
                return self._heap_type(at)
            case Immediate.BLOCK:
                ends = np.where(self._is_index(at), self.number(at), self._value_type(at))
                return np.where(self.bytes[at] == EMPTY_BLOCK, at + 1, ends)
            case Immediate.VALUES:
                return self._list(at, self._value_type)
            case Immediate.CATCHES:
                return self._list(at, self._catch)
        return self._fixed(at, _FIXED_BYTES[immediate]) if immediate in _FIXED_BYTES else self.number(at)

    def _is_index(self, at: Integers) -> Flags:
        """Return whether the type at each offset is an index. Any other is a negative number of one byte."""
        is_index: Flags = self.bytes[at] & 0xC0 != 0x40
        return is_index

    def _heap_type(self, at: Integers) -> Integers:
        is_known = self._is_index(at) | np.isin(self.bytes[at], list(ABSTRACT_HEAP_TYPES))
        return self._only(is_known, self.number(at))

    def _value_type(self, at: Integers) -> Integers:
        first, rest = self.bytes[at], self._fixed(at, 1)
        plain = self._only(np.isin(first, list(PLAIN_VALUE_TYPES)), rest)
        return np.where(np.isin(first, list(REFERENCE_PREFIXES)), self._heap_type(rest), plain)

    def _catch(self, at: Integers) -> Integers:
        kind, rest = self.bytes[at], self._fixed(at, 1)
        label = np.where(kind < FIRST_CATCH_OF_ALL, self.number(rest), rest)
        return self._only(kind < _CATCH_KINDS, self.number(label))

    def _list(self, at: Integers, item: Callable[[Integers], Integers]) -> Integers:
        """Step over a count, and over that many fields with `item`."""
        left = numbers_at(self.bytes, at)
        at = self._only(left <= _LONGEST_LIST, self.number(at))
        rows = np.arange(len(at))
        while len(rows := rows[(left[rows] > 0) & (at[rows] < self.nowhere)]):
            at[rows] = item(at[rows])
            left[rows] -= 1
        return at


def numbers_at(code: Bytes, at: Integers) -> Integers:
    """Return the unsigned number in LEB128 at each offset. One of over five bytes counts as too large."""
    values = code[at].astype(np.int64)
    rows = np.flatnonzero(values >= 0x80)
    values &= 0x7F
    for byte in range(1, 5):
        more = code[at[rows] + byte].astype(np.int64)
        values[rows] |= (more & 0x7F) << 7 * byte
        rows = rows[more >= 0x80]
    values[rows] = _TOO_LARGE
    return values


def chain(following: Integers) -> Integers:
    """Return the offsets that are reached from offset 0, where `following[i]` comes after offset i.

    Each must lead forward, and at most to `len(following)`, which ends the chain. Python follows only every
    32nd link, and NumPy fills in those between.
    """
    end = len(following)
    step = far = np.append(following, end)
    for _ in range(_STRIDE_DOUBLINGS):
        far = far[far]
    marks, at = [], 0
    while at < end:
        marks.append(at)
        at = far.item(at)
    links = [np.array(marks, np.int64)]
    for _ in range((1 << _STRIDE_DOUBLINGS) - 1):
        links.append(step[links[-1]])
    reached = np.stack(links, axis=1).ravel()
    return reached[: np.searchsorted(reached, end)]
