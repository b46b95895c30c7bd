"""The bits of A32 and Thumb instructions that hold an address, from the Arm Architecture Reference Manual.

A *word* is an instruction as the manual writes it. That of a 32-bit Thumb instruction has the first halfword
in its upper half, so its halves are the other way round in the file.
"""

from typing import NamedTuple


def swap_halves(word: int) -> int:
    """Turn the word of a 32-bit Thumb instruction into the number that the file holds, or back."""
    return word >> 16 | (word & 0xFFFF) << 16


class Field(NamedTuple):
    """A Field is a number that is scattered over an instruction."""

    pieces: tuple[
        tuple[int, int, int], ...
    ]  # Each has its lowest bit, its bits, and its place in the number.
    is_signed: bool = True
    size: int = 4  # The bytes of the instruction.
    is_thumb: bool = True
    inverted: int = 0  # These bits of the word are stored inverted if the number is not negative.

    @property
    def mask(self) -> int:
        """Return the field's bits in the instruction as the file holds it."""
        return self._other_order(sum((1 << bits) - 1 << low for low, bits, _ in self.pieces))

    def read(self, stored: int) -> int:
        """Return the field's value, given the instruction as the file holds it."""
        word = self._other_order(stored)
        top_low, top_bits, top_place = self.pieces[-1]
        is_negative = self.is_signed and word >> top_low + top_bits - 1 & 1
        word ^= 0 if is_negative else self.inverted
        value = sum((word >> low & (1 << bits) - 1) << place for low, bits, place in self.pieces)
        return value - (1 << top_place + top_bits) if is_negative else value

    def _other_order(self, word: int) -> int:
        return swap_halves(word) if self.is_thumb and self.size == 4 else word


WHOLE_WORD = Field(((0, 32, 0),), is_thumb=False)
LOW_31_BITS = Field(((0, 31, 0),), is_thumb=False)
A32_BRANCH = Field(((0, 24, 2),), is_thumb=False)
A32_MOVE = Field(((0, 12, 0), (16, 4, 12)), is_thumb=False)  # movw, movt
THUMB_BRANCH = Field(((0, 11, 1), (16, 10, 12), (11, 1, 22), (13, 1, 23), (26, 1, 24)), inverted=0x2800)
THUMB_CONDITIONAL_BRANCH = Field(((0, 11, 1), (16, 6, 12), (13, 1, 18), (11, 1, 19), (26, 1, 20)))
THUMB_MOVE = Field(((0, 8, 0), (12, 3, 8), (26, 1, 11), (16, 4, 12)))  # movw, movt
NARROW_BRANCH = Field(((0, 11, 1),), size=2)
NARROW_CONDITIONAL_BRANCH = Field(((0, 8, 1),), size=2)
NARROW_ZERO_TEST = Field(((3, 5, 1), (9, 1, 6)), is_signed=False, size=2)  # cbz, cbnz
NARROW_BYTE = Field(((0, 8, 0),), is_signed=False, size=2)  # movs, adds
