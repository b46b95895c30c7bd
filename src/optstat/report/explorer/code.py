"""Give a page's script what is known of one function's change: sentences, source lines and the whole diff."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from optstat.causes.code_diff import DiffLine, side_by_side
from optstat.causes.detect.account import Account
from optstat.causes.detect.aligning import Aligner
from optstat.causes.ir.changes import IrChange
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.instructions import NO_CODE
from optstat.code.functions.readable import with_readable_symbols
from optstat.model.text.short_names import OPERAND_WIDTH, SENTENCE_WIDTH
from optstat.report.dialects.escaping import printable

# This has a name such as `util.h:12` for each path and line of one side.
_LineNames = dict[tuple[str, int] | None, str]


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
    shared = _shared_lines(sides)
    lines = _source_lines(account, sides, shared)
    numbers = {name: number for number, name in enumerate(lines)}

    def instructions(part: list[DiffLine], names: _LineNames) -> list[list[object]]:
        texts = readable([line.text for line in part], OPERAND_WIDTH)
        return [
            [line.label, text, numbers.get(names.get(line.innermost, ""), -1)]
            for line, text in zip(part, texts, strict=True)
        ]

    hunks = side_by_side(
        account.base.function, account.head.function, shows_unnamed=bool(account.unnamed_changes)
    )
    return entry | {
        "lines": list(lines.values()),
        "hunks": [[is_equal, *map(instructions, parts, shared)] for is_equal, *parts in hunks],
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


def _shared_lines(sides: tuple[FunctionCode, FunctionCode]) -> list[_LineNames]:
    """Return the names of the base's and of the head's lines. A line that an edit moved has the head's."""
    files, aligner = _file_names(sides), Aligner(*sides)
    old: _LineNames = {}
    for place, site in aligner.sites(is_head=False).items():
        if place and place[-1][2]:
            _, path, number = place[-1]
            moved = site[-1].line if site and aligner.places[0][place][-1][1:] == (path, number) else number
            old[path, number] = (
                f"{files[path]}:{moved}" if moved > 0 else f"{files[path]}:{number} in the base"
            )
    innermost = {each.place[-1] for each in sides[1].function.instructions if each.place}
    return [old, {(path, number): f"{files[path]}:{number}" for _, path, number in innermost if number}]


def _source_lines(
    account: Account, sides: tuple[FunctionCode, FunctionCode], shared: Sequence[_LineNames]
) -> dict[str, dict[str, Any]]:
    """Return each innermost source line of a function with its text, bytes, instructions and causes."""
    kind_of = {instruction: cause.kind for cause in account.causes for instruction in cause.instructions}
    lines: dict[str, dict[str, Any]] = {}
    changes: dict[str, Counter[str]] = defaultdict(Counter)  # in bytes, for each line and kind of cause
    for side, (code, names) in enumerate(zip(sides, shared, strict=True)):
        for instruction in (each for each in code.function.instructions if each.flow not in NO_CODE):
            if instruction.place and (name := names.get(instruction.place[-1][1:])):
                line = lines.setdefault(
                    name, {"name": printable(name), "texts": [None, None], "bytes": [0, 0], "counts": [0, 0]}
                )
                text = code.sources.line(*instruction.place[-1][1:])
                line["texts"][side] = text and printable(text)
                line["bytes"][side] += instruction.size
                line["counts"][side] += 1
                if kind := kind_of.get(instruction):
                    changes[name][kind] += instruction.size if side else -instruction.size
    for name, line in lines.items():
        by_size = sorted(changes[name].items(), key=lambda pair: -abs(pair[1]))
        line["causes"] = ", ".join(kind for kind, change in by_size if change)
    return lines
