"""Define the Effect of an instruction, and the interface through which an instruction set gives it.

A register goes by the name of the widest register that holds it, so `eax` is `rax`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from optstat.code.decode.roles import Role

FLAGS = "flags"  # The condition codes count as one register.


class Lanes(Enum):
    """A Lanes says what an instruction does with a vector, as far as the instruction alone shows."""

    NONE = auto()
    MOVE = auto()  # It loads or stores a whole vector.
    CONSTANT = auto()  # It fills a register with a constant, which scalar code needs too.
    PACK = auto()  # It inserts, extracts or reorders lanes, which may be mere scalars.
    BITWISE = auto()  # It works on bits, as scalar code also does to change a sign.
    WORK = auto()


class Access(NamedTuple):
    """An Access is a read or a write of `size` bytes at `base + index + offset`, as they were before."""

    base: str | None
    offset: int
    size: int
    is_read: bool
    is_written: bool
    index_register: str | None = None


class Sum(NamedTuple):
    """A Sum sets the register `result` to `source + constant + sign * other`. A None counts as zero."""

    result: str
    source: str | None
    constant: int = 0
    other: str | None = None
    sign: int = 1


class Effect(NamedTuple):
    """An Effect describes one instruction, with no regard to those around it."""

    reads: tuple[str, ...] = ()  # These leave out the registers that only make the address of `access`.
    writes: tuple[str, ...] = ()
    access: Access | None = None
    moved: tuple[str, ...] = ()  # The registers of a plain load or store, in the order of their addresses.
    sum: Sum | None = None  # A push and a load that steps its base have one too.
    role: Role = Role.OTHER  # This is set only if the instruction alone shows it, as for a COPY.
    lanes: Lanes = Lanes.NONE
    is_conditional: bool = False  # If so, it may do nothing at all.
    pops_return_address: bool = False

    @property
    def inputs(self) -> tuple[str, ...]:
        """Return every register that the instruction reads, for a value or for an address."""
        if not self.access:
            return self.reads
        return (*self.reads, *filter(None, (self.access.base, self.access.index_register)))


@dataclass(frozen=True)
class Convention:
    """A Convention says how the functions of one target use its registers."""

    word: int  # The bytes in an address.
    stack_pointer: str
    frame_pointers: frozenset[str]  # A function that has a frame pointer keeps it in one of these.
    preserved: frozenset[str]  # A function must give these back to its caller as they were.
    return_address: str | None  # This is None where a call pushes it.
    kinds: Mapping[str, str]  # For each register's name in an instruction's text, this has its kind.
    # A `va_list` reaches from and to these distances from its pointer to the arguments on the stack.
    argument_list: tuple[int, int] = (0, 1)
    # A variadic function stores the arguments that came in registers above the registers that it saves.
    stores_arguments_on_top: bool = False
    mixes_slots: bool = False  # A compiler may put spill slots above variables, as LLVM does on x86.
    callees_may_pop: bool = False  # A call may take its arguments off the stack.
    # Functions whose names start so do a part of their caller's prologue or epilogue.
    frame_helpers: tuple[str, ...] = ()


class EffectReader(Protocol):
    """An EffectReader tells what the instructions of one target do."""

    convention: Convention

    def effect_of(self, code: bytes, form: int) -> Effect:
        """Return the Effect of the instruction that has these bytes, and this `form` in Instructions."""
