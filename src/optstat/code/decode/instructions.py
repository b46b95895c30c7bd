"""Decoded code as columns of arrays, and the interface through which every instruction set fills them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Protocol, Self, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from optstat.code.containers.image import Image
from optstat.code.decode.rules import Rules
from optstat.code.functions.spans import CodeSpan

Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
_Number = TypeVar("_Number", int, Integers)


class Flow(IntEnum):
    """A Flow says where control goes after an instruction, or that the bytes are no real instruction."""

    NEXT = 0  # It goes on to the next instruction.
    PADDING = 1  # It is a no-op.
    UNDECODED = 2  # The bytes are no instruction.
    CALL = 3
    BRANCH = 4  # It is a conditional jump.
    JUMP = 5
    INDIRECT_JUMP = 6
    STOP = 7  # It is a return or a trap.
    FILLER = 8  # It is a trap that assemblers also put between functions.
    DATA = 9  # The bytes are a part of a literal pool or of a jump table.


NO_CODE = (Flow.PADDING, Flow.DATA)  # These have the source line of whatever precedes them.


class Use(IntEnum):
    """A Use says what an instruction does with an address."""

    BRANCH = 0  # It jumps there, or calls it.
    ACCESS = 1  # It reads or writes `width` bytes there.
    ADDRESS = 2  # It only takes the address.
    TABLE = 3  # It indexes from the address, which may therefore lie a little before the table.
    BOUND = 4  # It compares with the address, which may therefore be the end of an array.
    THREAD_LOCAL = 5  # The target is an offset from the thread pointer.


def signed(value: _Number, bits: int) -> _Number:
    """Return the low `bits` bits of a number, or of each in an array, read as two's complement."""
    sign = 1 << bits - 1
    result: _Number = (value & 2 * sign - 1 ^ sign) - sign
    return result


class Body:
    """A Body holds the bytes of some spans end to end, so that they can be decoded together.

    An *offset* is a position in `code`. `starts` and `ends` have the offsets of each span.
    """

    def __init__(self, spans: Sequence[CodeSpan]) -> None:
        self.spans = spans
        self.code = b"".join([span.code for span in spans])
        # The zeros at the end make it safe to read past the last field.
        self.bytes = np.frombuffer(self.code + bytes(16), np.uint8)
        self.addresses = np.array([span.address for span in spans], np.int64)
        self.sizes = np.array([span.size for span in spans], np.int64)
        self.ends = self.sizes.cumsum()
        self.starts = self.ends - self.sizes
        self.is_named = np.array([bool(span.symbols) for span in spans], bool)

    def span_at(self, offsets: Integers) -> Integers:
        """Return the index of the span that holds each offset."""
        return np.searchsorted(self.ends, offsets, side="right")

    def address_at(self, offsets: Integers) -> Integers:
        """Return the address in the Image of the byte at each offset."""
        shifts: Integers = self.addresses - self.starts
        return offsets + shifts[self.span_at(offsets)]

    def int32_at(self, offsets: Integers) -> Integers:
        """Return the signed little-endian 32-bit number that starts at each offset."""
        unaligned = np.ndarray((len(self.bytes) - 3,), "<i4", self.bytes, strides=(1,))
        return unaligned[offsets].astype(np.int64)

    def uint64_at(self, offsets: Integers) -> NDArray[np.uint64]:
        """Return the unsigned little-endian 64-bit number that starts at each offset."""
        return np.ndarray((len(self.bytes) - 7,), "<u8", self.bytes, strides=(1,))[offsets]


@dataclass(frozen=True)
class Columns:
    """A Columns is a table that is held as a dataclass whose fields are arrays of one length."""

    def take(self, rows: Integers | Flags | slice) -> Self:
        """Return a table of the same class with only the rows that the indexes, flags or slice select."""
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Return one table that has the rows of all the parts, in their order."""
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )


@dataclass(frozen=True)
class Instructions(Columns):
    """An Instructions is a table with a row for each instruction of a Body, in order of offset."""

    offset: Integers
    length: np.ndarray  # Mostly bytes; an instruction of WebAssembly may be longer than 255.
    flow: Bytes
    form: Integers  # Only the instruction set knows what this means.
    op: np.ndarray  # The number that the instruction set's Rules gave the instruction.


@dataclass(frozen=True)
class References(Columns):
    """A References is a table with a row for each address that is encoded in an instruction."""

    instruction: Integers  # The offset of the instruction.
    field: Integers  # The offset of the four bytes that hold the address.
    mask: Integers  # The bits of those bytes that encode the address.
    target: Integers
    use: Integers  # A Use.
    width: Integers  # The number of bytes that are accessed at the target.
    is_relative: Flags  # If so, the bits for a target inside the function stay when the function moves.

    @classmethod
    def of(
        cls,
        instruction: Integers,
        *,
        field: Integers,
        mask: Integers | int,
        target: Integers,
        use: Integers | int,
        width: Integers | int = 0,
        is_relative: bool,
    ) -> Self:
        """Build a table of references from its columns, with a row for each entry of `instruction`.

        Each argument is the column of the same name. Where one is a single value and not an array, every row
        gets that value.
        """

        def column(values: Integers | int) -> Integers:
            return np.broadcast_to(np.asarray(values, np.int64), instruction.shape)

        relative = np.full(len(instruction), is_relative)
        return cls(instruction, field, column(mask), target, column(use), column(width), relative)

    @classmethod
    def none(cls) -> Self:
        """Return a table with no references."""
        nothing = np.zeros(0, np.int64)
        return cls.of(nothing, field=nothing, mask=0, target=nothing, use=0, is_relative=True)


class RelocatedOnly:
    """RelocatedOnly is the base of an instruction set whose addresses are known only from relocations."""

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        """Return an empty table: this decoder does not extract the addresses that instructions encode.

        For its architectures, addresses are taken only from the file's relocations.
        """
        return References.none()

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """Return None always: this decoder does not work out where a linker's (PLT) stub jumps to."""
        return None

    def can_hash(self, image: Image) -> bool:
        """Return whether the image's code can be hashed in a way that ignores addresses.

        That is so only for an unlinked object. This decoder finds addresses by their relocations, which a
        linked file has lost.
        """
        return image.form == "object"


class InstructionSet(Protocol):
    """An InstructionSet decodes the machine code of one architecture. `rules` gives each op its category."""

    rules: Rules

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Decode the code in `body`, and return a table with a row for each instruction.

        Only `runs` are decoded, which are (start, end) ranges of offsets in the body. Bytes that are no valid
        instruction get either a row marked `Flow.UNDECODED`, or no row.
        """

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        """Return a table of the addresses that `instructions` encode, such as the targets of jumps.

        The addresses are read from the bytes in `body` as they stand. So the caller must drop the rows for
        any bytes that a relocation will overwrite.
        """

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """Return the address of the global offset table entry that a PLT stub jumps through.

        `code` has the bytes at `address`. Return None if those bytes are not a PLT stub.
        """

    def can_hash(self, image: Image) -> bool:
        """Return whether the image's code can be hashed in a way that ignores where things were placed.

        For that, the decoder must be able to tell every address in an instruction from a plain number.
        """

    def text_of(self, code: bytes, address: int) -> str:
        """Return the assembly text, for people, of the instruction that has these bytes and this address."""


@runtime_checkable
class WithPools(Protocol):
    """A WithPools is an InstructionSet whose functions hold data as a rule, in literal pools.

    Its `decode` finds that data by itself, and gives it rows of `Flow.DATA`.
    """

    def relocation_distances(self, body: Body, instructions: Instructions, sites: Integers) -> Integers:
        """Return the bytes from each relocated offset to the place that the processor measures from."""
