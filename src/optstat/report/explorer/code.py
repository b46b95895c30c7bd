"""Give a page's script what is known of one function's change: sentences, source lines and the whole diff."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from optstat.causes.code_diff import DiffLine, side_by_side
from optstat.causes.detect.account import Account
from optstat.causes.ir.changes import IrChange
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.functions.readable import with_readable_symbols
from optstat.model.text.short_names import SENTENCE_WIDTH
from optstat.report.dialects.escaping import printable

_SYMBOL_WIDTH = 60  # of an operand
_Line = tuple[str, int]  # the name of a source file, and a line in it


def readable(texts: list[str], width: int = SENTENCE_WIDTH) -> list[str]:
    """Return texts with demangled symbols and without control characters."""
    return list(map(printable, with_readable_symbols(texts, width)))


def function_entry(account: Account) -> dict[str, Any]:
    """Return the details of a function of machine code.

    `hunks` has each stretch of the diff as a flag that says whether it is equal, the base's instructions and
    the head's. An instruction is its label, its text and its place in `lines`, or -1.
    """
    entry: dict[str, Any] = {"sentences": readable(account.sentences())}
    if not account.base or not account.head:
        return entry
    sides = (account.base, account.head)
    files = _file_names(sides)
    lines = _source_lines(account, sides, files)
    numbers = {line: number for number, line in enumerate(lines)}

    def number_of(line: DiffLine) -> int:
        return numbers.get((files[line.innermost[0]], line.innermost[1]), -1) if line.innermost else -1

    def instructions(part: list[DiffLine]) -> list[list[object]]:
        texts = readable([line.text for line in part], _SYMBOL_WIDTH)
        return [[line.label, text, number_of(line)] for line, text in zip(part, texts, strict=True)]

    hunks = side_by_side(
        account.base.function, account.head.function, shows_unnamed=bool(account.unnamed_changes)
    )
    return entry | {
        "lines": list(lines.values()),
        "hunks": [[is_equal, instructions(old), instructions(new)] for is_equal, old, new in hunks],
    }


def ir_entry(change: IrChange, base: str, head: str) -> dict[str, Any]:
    """Return the like of `function_entry` for a function of LLVM IR, whose diff has only its changes."""
    hunks: list[list[object]] = []
    for is_equal, group in groupby(
        change.diff.lines if change.diff else (), lambda line: line[:1] not in "+-"
    ):
        lines = list(group)
        old, new = (
            [["", "…" if line[:1] == "@" else printable(line[1:]), -1] for line in lines if line[:1] != other]
            for other in "+-"
        )
        hunks.append([is_equal, old, new])
    return {"sentences": readable([change.sentence(base, head)]), **({"hunks": hunks} if hunks else {})}


def _file_names(sides: tuple[FunctionCode, FunctionCode]) -> dict[str, str]:
    """Return the name of each innermost source file by its path, such as `util.h` or `a/util.h`.

    Two revisions are built in two folders, so a name has only the directories that tell namesakes apart.
    """
    paths = [{each.place[-1][1] for each in code.function.instructions if each.place} for code in sides]

    def ending(path: str, depth: int) -> str:
        return "/".join(PurePosixPath(path).parts[-depth:])

    def name_of(path: str) -> str:
        namesakes = [{each for each in own if ending(each, 1) == ending(path, 1)} for own in paths]
        for depth in range(1, len(PurePosixPath(path).parts)):
            if all(len({ending(each, depth) for each in own}) == len(own) for own in namesakes):
                return ending(path, depth)
        return path

    return {path: name_of(path) for path in paths[0] | paths[1]}


def _source_lines(
    account: Account, sides: tuple[FunctionCode, FunctionCode], files: Mapping[str, str]
) -> dict[_Line, dict[str, Any]]:
    """Return each innermost source line of a function with its text, bytes, instructions and causes."""
    lines: dict[_Line, dict[str, Any]] = {}
    for side, code in enumerate(sides):
        for instruction in code.function.instructions:
            if instruction.place and instruction.place[-1][2]:
                _, path, number = instruction.place[-1]
                line = lines.setdefault(
                    (files[path], number),
                    {
                        "name": printable(f"{files[path]}:{number}"),
                        "texts": [None, None],
                        "bytes": [0, 0],
                        "counts": [0, 0],
                    },
                )
                text = code.sources.line(path, number)
                line["texts"][side] = text and printable(text)
                line["bytes"][side] += instruction.size
                line["counts"][side] += 1
    causes = defaultdict(list)
    for part in account.parts:
        if part.stack and part.cause:
            causes[part.stack[-1].file, part.stack[-1].line].append(part.cause.kind)
    for key, line in lines.items():
        line["causes"] = ", ".join(dict.fromkeys(causes[key]))
    return lines
