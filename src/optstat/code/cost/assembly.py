"""A function as lines that llvm-mca reads, with what is needed to find its loops and their strides."""

import re
from typing import NamedTuple

from optstat.code.decode.instructions import Flow

LABEL = ".Ltarget"  # This label stands for the target of every branch and call.


class RegisterStep(NamedTuple):
    """A RegisterStep says that an instruction sets `register` to `source` plus the constant `amount`."""

    register: str
    source: str
    amount: int


class Access(NamedTuple):
    """An Access describes the memory that an instruction reads or writes."""

    registers: tuple[tuple[str, int], ...]  # The registers of the address, each with its scale.
    displacement: int
    size: int  # The number of bytes that are accessed.
    element: int | None  # The bytes of one element, or None for a vector that is only moved.
    is_store: bool


class AssemblyLine(NamedTuple):
    """An AssemblyLine is one instruction as llvm-mca reads it, with the facts that loops are analysed by."""

    address: int
    text: str
    flow: Flow
    target: int | None = None  # The address that a jump leads to.
    step: RegisterStep | None = None
    access: Access | None = None  # An access to the stack is left out.
    lanes: tuple[int, int] | None = None  # For vector arithmetic, the bytes of a lane and of the vector.
    tested: tuple[str, ...] = ()  # The registers whose values set the flags.
    work: tuple[str, ...] = ()  # The kinds of arithmetic in it that vectorising leaves as they are.


INTEGER_DIVISION = ("integer division",)  # This is the `work` of an instruction that divides integers.


def float_work(mnemonic: str) -> tuple[str, ...]:
    """Return the kinds of arithmetic (add, mul, div, sqrt) that a floating-point mnemonic does.

    The scalar and vector forms give the same kinds, a fused form gives both of its parts, and sub counts as
    add.
    """
    if re.search("m(add|sub|l[as])", mnemonic):
        return "add", "mul"
    return tuple(kind.replace("sub", "add") for kind in re.findall("add|sub|mul|div|sqrt", mnemonic))
