"""Compare two disassemblies line by line, in a way that ignores addresses and the numbers of labels."""

import re
from typing import NamedTuple

from optstat.causes.line_matching import LineMatcher
from optstat.code.decode.instructions import Flow
from optstat.code.decode.rules import JUMP_TABLE, POOL_ENTRY
from optstat.code.source.disassembly import Function, Instruction, Place

_CONTEXT_LINES = 3
# The loads show what a pool holds, and the entries of a jump table are distances, like those of branches.
_NOT_SHOWN = (POOL_ENTRY, JUMP_TABLE)


class DiffLine(NamedTuple):
    """A DiffLine is one line of a diff of machine code."""

    mark: str  # `+` for the head's, `-` for the base's, a blank for both, and `@` for a gap between hunks
    label: str  # such as `.L2` if a jump leads here, or else empty
    text: str
    instruction: Instruction | None = None

    @property
    def place(self) -> Place:
        """The place of the instruction in the source, which is empty if that is unknown."""
        return self.instruction.place if self.instruction else ()

    @property
    def line(self) -> int:
        """The line in the function's own source, or 0 if that is unknown."""
        return self.place[0][2] if self.place else 0

    @property
    def innermost(self) -> tuple[str, int] | None:
        """The file's path and the line inside any inlined calls, or None if they are unknown."""
        return self.place[-1][1:] if self.place else None


GAP = DiffLine("@", "", "")


def code_diff(
    base: Function, head: Function, *, ignore_registers: bool, shows_unnamed: bool = False
) -> list[DiffLine]:
    """Return the instructions in which two versions of a function differ, with a few lines of context.

    With `ignore_registers`, all registers of one kind count as the same. With `shows_unnamed`, the address
    or index of a thing without a name is shown and compared too.
    """
    (old_keys, old), (new_keys, new) = (
        _lines(function, ignore_registers, shows_unnamed) for function in (base, head)
    )
    matcher = LineMatcher(old_keys, new_keys)
    lines: list[DiffLine] = []
    for hunk in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        _, old_start, _, new_start, _ = hunk[0]
        if lines or old_start or new_start:
            lines.append(GAP)
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                lines += new[new_start:new_end]
            else:
                lines += (line._replace(mark="-") for line in old[old_start:old_end])
                lines += (line._replace(mark="+") for line in new[new_start:new_end])
    return lines


def side_by_side(
    base: Function, head: Function, *, shows_unnamed: bool
) -> list[tuple[bool, list[DiffLine], list[DiffLine]]]:
    """Return all of two versions of a function in stretches: whether each is equal, and each side's lines."""
    (old_keys, old), (new_keys, new) = (_lines(function, False, shows_unnamed) for function in (base, head))
    return [
        (tag == "equal", old[old_start:old_end], new[new_start:new_end])
        for tag, old_start, old_end, new_start, new_end in LineMatcher(old_keys, new_keys).get_opcodes()
    ]


def _lines(
    function: Function, ignore_registers: bool, shows_unnamed: bool
) -> tuple[list[str], list[DiffLine]]:
    """Return two parallel lists for a function's disassembly: the texts to diff, and the lines to show.

    Padding is left out of both. The texts to diff have no jump labels, so that renumbered labels make no
    difference. With `ignore_registers`, both lists have each register replaced by its kind, such as `r32`.
    """
    shown = [instruction for instruction in function.instructions if instruction.mnemonic not in _NOT_SHOWN]
    targets = sorted({instruction.target for instruction in shown if instruction.target is not None})
    labels = {address: f".L{number}" for number, address in enumerate(targets, 1)}
    keys, lines = [], []
    for piece in function.pieces:
        if piece is not function.pieces[0]:
            keys.append(re.sub(r"\.\d+", "", piece.symbol))
            lines.append(DiffLine(" ", "", f"{piece.symbol}:"))
        label = ""
        for instruction in piece.instructions:
            label = labels.get(instruction.address, label)  # A label on padding goes to the next real line.
            if instruction.flow != Flow.PADDING and instruction.mnemonic not in _NOT_SHOWN:
                keys.append(instruction.text_without_registers if ignore_registers else instruction.text)
                if shows_unnamed and instruction.unnamed is not None:
                    keys[-1] += f" ({instruction.unnamed:#x})"
                text = keys[-1].replace("{}", labels.get(instruction.target or 0, ".L"))
                lines.append(DiffLine(" ", label, text, instruction))
                label = ""
    return keys, lines
