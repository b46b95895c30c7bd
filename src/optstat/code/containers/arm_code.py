"""What a 32-bit Arm file says about its code: where it is A32 or Thumb, and which processor it is for."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class Mode(IntEnum):
    """A Mode is one of the two encodings of 32-bit Arm code, or says that the file does not tell which."""

    A32 = 0
    THUMB = 1
    UNKNOWN = 2


class Stretch(NamedTuple):
    """A Stretch is code in one mode. It reaches from `start` to the next Stretch."""

    start: int
    mode: Mode
    is_marked: bool  # If so, mapping symbols say which of its bytes are data.


@dataclass(frozen=True)
class ArmCode:
    """An ArmCode holds what a decoder must know about an Arm file beside its bytes."""

    stretches: list[Stretch]  # They are sorted, and one starts wherever a code section does.
    profile: str  # This is `M` for a microcontroller, `A`, `R` or `S` for the rest, and empty if not stated.
