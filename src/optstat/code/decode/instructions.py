"""Decoded code as columns. Every instruction set fills the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from optstat.code.containers.image import Image
from optstat.code.decode.rules import Rules
from optstat.code.functions.spans import CodeSpan

Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]


class Flow(IntEnum):
    NEXT = 0
    PADDING = 1
    UNDECODED = 2
    CALL = 3
    BRANCH = 4  # conditional
    JUMP = 5
    INDIRECT_JUMP = 6
    STOP = 7  # a return or a trap
    FILLER = 8  # a trap that assemblers also put between functions


class Use(IntEnum):
    """What an instruction does with an address."""

    BRANCH = 0
    ACCESS = 1  # reads or writes `width` bytes there
    ADDRESS = 2
    TABLE = 3  # indexes from it, so it may lie a little before the table
    BOUND = 4  # compares with it, so it may be the end of an array
    THREAD_LOCAL = 5  # the target is an offset from the thread pointer


class Body:
    """The bytes of some spans, end to end. An *offset* is a position in `code`."""

    def __init__(self, spans: Sequence[CodeSpan]) -> None:
        self.spans = spans
        self.code = b"".join(span.code for span in spans)
        self.bytes = np.frombuffer(self.code + bytes(16), np.uint8)  # so that a read past a field is safe
        self.addresses = np.array([span.address for span in spans], np.int64)
        self.sizes = np.array([span.size for span in spans], np.int64)
        self.ends = self.sizes.cumsum()
        self.starts = self.ends - self.sizes

    def span_at(self, offsets: Integers) -> Integers:
        return np.searchsorted(self.ends, offsets, side="right")

    def address_at(self, offsets: Integers) -> Integers:
        shifts: Integers = self.addresses - self.starts
        return offsets + shifts[self.span_at(offsets)]

    def int32_at(self, offsets: Integers) -> Integers:
        unaligned = np.ndarray((len(self.bytes) - 3,), "<i4", self.bytes, strides=(1,))
        return unaligned[offsets].astype(np.int64)

    def uint64_at(self, offsets: Integers) -> NDArray[np.uint64]:
        return np.ndarray((len(self.bytes) - 7,), "<u8", self.bytes, strides=(1,))[offsets]


@dataclass(frozen=True)
class Columns:
    """Arrays of one length, as the fields of a dataclass."""

    def take(self, rows: Integers | Flags | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )


@dataclass(frozen=True)
class Instructions(Columns):
    offset: Integers
    length: Bytes
    flow: Bytes
    form: Integers  # means something only to the instruction set
    op: np.ndarray  # as the instruction set's Rules number it


@dataclass(frozen=True)
class References(Columns):
    """Addresses that are encoded in instructions. `mask` has the bits at `field` that encode one."""

    instruction: Integers  # its offset
    field: Integers
    mask: Integers
    target: Integers
    use: Integers
    width: Integers
    is_relative: Flags  # stays the same for a target inside the function, wherever that is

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
        def column(values: Integers | int) -> Integers:
            return np.broadcast_to(np.asarray(values, np.int64), instruction.shape)

        relative = np.full(len(instruction), is_relative)
        return cls(instruction, field, column(mask), target, column(use), column(width), relative)

    @classmethod
    def none(cls) -> Self:
        nothing = np.zeros(0, np.int64)
        return cls.of(nothing, field=nothing, mask=0, target=nothing, use=0, is_relative=True)


class RelocatedOnly:
    """For an instruction set whose addresses are known only from an object's relocations."""

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        return References.none()

    def stub_slot(self, code: bytes, address: int) -> int | None:
        return None

    def can_hash(self, image: Image) -> bool:
        return image.form == "object"


class InstructionSet(Protocol):
    rules: Rules

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Every byte of the runs of offsets, as an instruction or as UNDECODED."""

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        """Without regard to relocations: the caller drops those that one overrides."""

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """The slot that a linker's stub jumps through."""

    def can_hash(self, image: Image) -> bool:
        """Whether every address in the code can be told from a constant."""
