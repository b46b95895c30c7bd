"""A function as lines that llvm-mca reads, with what is needed to find its loops and their strides."""

import re
from typing import NamedTuple

from optstat.code.decode.instructions import Flow

LABEL = ".Ltarget"  # stands for the target of every branch and call


class RegisterStep(NamedTuple):
    """A register is set to another, or to itself, plus a constant."""

    register: str
    source: str
    amount: int


class Access(NamedTuple):
    registers: tuple[tuple[str, int], ...]  # those of the address, each with its scale
    displacement: int
    size: int
    element: int | None  # None for a vector that is only moved, whose lanes the instruction does not tell
    is_store: bool


class AssemblyLine(NamedTuple):
    address: int
    text: str
    flow: Flow
    target: int | None = None  # of a jump
    step: RegisterStep | None = None
    access: Access | None = None  # unless it is to the stack
    lanes: tuple[int, int] | None = None  # for vector arithmetic, the bytes of a lane and of the vector
    tested: tuple[str, ...] = ()  # the registers that set the flags
    work: tuple[str, ...] = ()  # the kinds of arithmetic in it that vectorising leaves as they are


def float_work(mnemonic: str) -> tuple[str, ...]:
    """Of a floating-point instruction; the same for its scalar, vector and fused forms."""
    if re.search("m(add|sub|l[as])", mnemonic):
        return "add", "mul"
    return tuple(kind.replace("sub", "add") for kind in re.findall("add|sub|mul|div|sqrt", mnemonic))
