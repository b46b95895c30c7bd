"""Hold the disassembly of a function: its pieces, and their instructions with what is known of each."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.decode.rules import Trait
from optstat.code.functions.spans import CodeSpan
from optstat.code.source.spelling import AS_IT_IS, Spelling

# A Place says where in the source an instruction came from. It has a function, the whole path of its file
# and a line for each level of inlining, outermost first.
Place = tuple[tuple[str, str, int], ...]


class Reference(NamedTuple):
    """A Reference is what an instruction refers to outside its piece: a name in its text, and an offset."""

    name: str
    offset: int = 0
    is_nameless: bool = False  # If so, it is constant data for which `name` was made up.


@dataclass(eq=False)
class Instruction:
    """An Instruction is one line of a function's disassembly, with what is known about it.

    `text` has `{}` where the label of `target` goes, which is an address inside the same piece. `callee` is
    set for a direct call or a tail call. `traits` is the instruction's kind, as Rules gives it.
    `unnamed` is an address or an index in it that the file has no name for, which `code_hash` leaves out.
    `role` says what it is for. It is set once the instruction's function has been asked for.
    """

    address: int
    size: int
    mnemonic: str
    text: str
    flow: Flow
    traits: int
    target: int | None = None
    callee: str | None = None
    unnamed: int | None = None
    place: Place = ()
    role: Role = Role.OTHER
    form: int = 0  # Only the instruction set knows what this means.
    reference: Reference | None = None
    long_text: str | None = None  # The text of the long form that a compressed instruction stands for.
    spelling: Spelling = AS_IT_IS
    stack_register: str | None = None  # The stack or frame pointer, if it has an offset from that.

    @cached_property
    def text_without_registers(self) -> str:
        """Return the text with each register replaced by its kind: `add eax, esi` gives `add r32, r32`."""
        return self.spelling.without_registers(self.text, self.reference.name if self.reference else "")

    @cached_property
    def shape(self) -> str:
        """Return a text that is the same for instructions that differ only in registers or stack offsets."""
        name = self.reference.name if self.reference else ""
        return self.spelling.shape(self.long_text or self.text, name, self.stack_register)

    def has(self, trait: Trait) -> bool:
        """Return whether the instruction has this trait, or any of several that are joined by `|`."""
        return bool(self.traits & trait)


@dataclass(eq=False)
class Piece:
    """A Piece holds the instructions of one span: a function's main body, or a part such as `f.cold`."""

    span: CodeSpan
    instructions: list[Instruction]

    @property
    def symbol(self) -> str:
        """Return the full name of the symbol at the start of this piece of code, such as `f` or `f.cold`.

        Where several symbols share the address, it is the one that reports use.
        """
        return self.span.symbols[0].name


@dataclass(eq=False)
class Function:
    """A Function is the disassembly of one function. It has no pieces if the function is absent."""

    name: str
    pieces: list[Piece] = field(default_factory=list)

    @cached_property
    def instructions(self) -> list[Instruction]:
        """Return the instructions of all the pieces, one piece after another."""
        return [instruction for piece in self.pieces for instruction in piece.instructions]

    @cached_property
    def calls(self) -> Counter[str]:
        """Return the number of direct calls and tail calls that the code has to each callee."""
        return Counter(instruction.callee for instruction in self.instructions if instruction.callee)

    @property
    def size(self) -> int:
        """Return the number of bytes in all the function's instructions."""
        return sum(instruction.size for instruction in self.instructions)

    @property
    def has_frame_pointer(self) -> bool:
        """Return whether the function sets up a frame pointer."""
        return any(instruction.role is Role.FRAME_POINTER for instruction in self.instructions)

    @property
    def has_places(self) -> bool:
        """Return whether the source line of any instruction is known."""
        return any(instruction.place for instruction in self.instructions)
