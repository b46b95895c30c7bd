"""The difference of two disassemblies, in which neither addresses nor the numbers of labels count."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from optstat.code.decode.instructions import Flow
from optstat.code.source.disassembly import Function

_CONTEXT = 3
_MOST_PAIRS = 10**8  # past this, difflib may pass over lines that are very common
_X86 = {
    r"r(?:[a-d]x|[sd]i|bp|[89]|1[0-5])": "r64",
    r"e(?:[a-d]x|[sd]i|bp)|r\d+d": "r32",
    r"[a-d]x|[sd]i|bp|r\d+w": "r16",
    r"[a-d][lh]|[sd]il|bpl|r\d+[bl]": "r8",
}
_NUMBERED = r"\b([xyz]mm|[xwvqdshbzpkatf]|U?[RP]|f[ast])\d+\b"


class DiffLine(NamedTuple):
    """`mark` is `+`, `-`, a blank, or `@` between hunks. `line` is the source line, or 0."""

    mark: str
    label: str
    text: str
    line: int = 0


def code_diff(base: Function, head: Function, *, ignore_registers: bool) -> list[DiffLine]:
    (old_keys, old), (new_keys, new) = (_lines(function, ignore_registers) for function in (base, head))
    matcher = SequenceMatcher(None, old_keys, new_keys, autojunk=len(old) * len(new) > _MOST_PAIRS)
    lines: list[DiffLine] = []
    for hunk in matcher.get_grouped_opcodes(_CONTEXT):
        lines += [DiffLine("@", "", "")] * bool(lines or hunk[0][1] or hunk[0][3])
        for tag, start, end, first, last in hunk:
            if tag != "equal":
                lines += (line._replace(mark="-") for line in old[start:end])
            lines += (line._replace(mark=" " if tag == "equal" else "+") for line in new[first:last])
    return lines


def _lines(function: Function, ignore_registers: bool) -> tuple[list[str], list[DiffLine]]:
    """What is compared of each line, and the line."""
    targets = sorted(
        {instruction.target for instruction in function.instructions if instruction.target is not None}
    )
    labels = {address: f".L{number}" for number, address in enumerate(targets, 1)}
    keys, lines = [], []
    for piece in function.pieces:
        if piece is not function.pieces[0]:
            keys.append(re.sub(r"\.\d+", "", piece.symbol))
            lines.append(DiffLine(" ", "", f"{piece.symbol}:"))
        label = ""
        for instruction in piece.instructions:
            label = labels.get(instruction.address, label)
            if instruction.flow != Flow.PADDING:
                keys.append(_blurred(instruction.text) if ignore_registers else instruction.text)
                text = keys[-1].replace("{}", labels.get(instruction.target or 0, ".L"))
                lines.append(DiffLine(" ", label, text, instruction.place[0][2] if instruction.place else 0))
                label = ""
    return keys, lines


def _blurred(text: str) -> str:
    mnemonic, blank, operands = text.partition(" ")
    operands = re.sub(_NUMBERED, r"\1", operands)
    either = "|".join(f"({pattern})" for pattern in _X86)
    return (
        mnemonic
        + blank
        + re.sub(rf"\b(?:{either})\b", lambda found: [*_X86.values()][(found.lastindex or 1) - 1], operands)
    )
