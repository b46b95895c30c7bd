"""Compare two versions of a function of LLVM IR line by line, so that renumbered values make no difference.

The lines are first aligned without their values. The aligned lines then show which value of the head
corresponds to which of the base, and a line has also changed if its values do not correspond.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import count, groupby, islice
from typing import NamedTuple

from optstat.code.textual.ir_normal import REFERENCE, VALUE, NormalFunction, without_labels

_CONTEXT_LINES = 3
_MOST_PAIRS = 10**6  # With more pairs of lines than this, the rare lines are aligned first, to save time.
_MOST_CONTENTS = 6  # lines on the types, constants or metadata that differ, for each side of a hunk


class Hunk(NamedTuple):
    """A Hunk is a run of lines of IR that the base has, and the run that the head has in its place."""

    removed: tuple[str, ...]
    added: tuple[str, ...]

    @property
    def lines(self) -> list[str]:
        """The hunk as lines of a unified diff, each starting with `-` or `+`."""
        return [_marked(mark, line) for mark, side in zip("-+", self, strict=True) for line in side]


class IrDiff(NamedTuple):
    """An IrDiff holds the changes of one function. Both lists are empty if its two versions are the same."""

    hunks: list[Hunk]  # An instruction that only moved is a hunk of its own, with two equal sides.
    lines: list[str]  # a unified diff with context, in which `@@` stands for lines that are left out


class _Line(NamedTuple):
    """A _Line is one line of a function's normal form, with the numbers of the values that it mentions."""

    text: str
    values: tuple[int, ...]

    @property
    def defines(self) -> bool:
        """Whether the line defines its first value, as a label or an instruction with a result does."""
        return self.text.startswith(VALUE)


def ir_diff(base: NormalFunction, head: NormalFunction) -> IrDiff:
    """Return the lines in which two versions of a function differ.

    Values are shown as `%0`, `%1` and so on, and blocks as `%bb0`. A value keeps its number on both sides.
    """
    old, new = _lines(base), _lines(head)
    keys = [[without_labels(line.text) for line in side] for side in (old, new)]
    aligned = list(_aligned(keys[0], keys[1], 0, 0))
    in_base = _corresponding_values((old[0], new[0]), [(old[i], new[j]) for i, j in aligned])
    _pair_moved_values(old, new, in_base)
    same = [(i, j) for i, j in aligned if old[i].values == tuple(map(in_base.get, new[j].values))]
    old_names, new_names = _names(old, new, in_base)

    hunks, marked, old_start, new_start = [], list[str](), 0, 0
    for i, j in [*same, (len(old), len(new))]:
        if i > old_start or j > new_start:
            removed, added = old[old_start:i], new[new_start:j]
            old_contents, new_contents = _differing_contents((base, removed), (head, added))
            hunk = Hunk(
                (*(_shown(line, old_names) for line in removed), *old_contents),
                (*(_shown(line, new_names) for line in added), *new_contents),
            )
            hunks.append(hunk)
            marked += hunk.lines
        if i < len(old):
            marked.append(_marked(" ", _shown(old[i], old_names)))
        old_start, new_start = i + 1, j + 1
    return IrDiff(_with_moves_apart(hunks), _with_little_context(marked) if hunks else [])


def _lines(function: NormalFunction) -> list[_Line]:
    """Split a function's normal form into its lines."""
    values = iter(function.values)
    return [_Line(text, tuple(islice(values, text.count(VALUE)))) for text in function.text.split("\n")]


def _aligned(old: list[str], new: list[str], old_start: int, new_start: int) -> Iterator[tuple[int, int]]:
    """Yield the positions of equal lines in `old` and `new`, in order, counted from the two starts."""
    shorter = min(len(old), len(new))
    front = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    back = next((i for i in range(shorter - front) if old[-1 - i] != new[-1 - i]), shorter - front)
    yield from ((old_start + i, new_start + i) for i in range(front))
    old, new = old[front : len(old) - back], new[front : len(new) - back]
    old_start, new_start = old_start + front, new_start + front
    is_large = len(old) * len(new) > _MOST_PAIRS
    steps = SequenceMatcher(None, old, new, autojunk=is_large).get_opcodes()
    for tag, i, old_end, j, new_end in steps:
        if tag == "equal":
            yield from ((old_start + i + k, new_start + j + k) for k in range(old_end - i))
        elif tag == "replace" and is_large and len(steps) > 1:
            yield from _aligned(old[i:old_end], new[j:new_end], old_start + i, new_start + j)
    yield from ((old_start + len(old) + i, new_start + len(new) + i) for i in range(back))


def _corresponding_values(
    headings: tuple[_Line, _Line], pairs: Sequence[tuple[_Line, _Line]]
) -> dict[int, int]:
    """Return the base's value that corresponds to each value of the head. A value without one is left out.

    `headings` has the two `define` lines, whose parameters correspond if they are equal in number. `pairs`
    has aligned lines of the base and the head. Two other values correspond if such a pair defines them, or
    else if such a pair uses them in the same place.
    """
    in_base: dict[int, int] = {}
    taken: set[int] = set()
    defined = [(old.values[0], new.values[0]) for old, new in pairs if old.defines]
    used = [values for old, new in pairs for values in zip(old.values, new.values, strict=True)]
    if len(headings[0].values) == len(headings[1].values):
        defined += zip(headings[0].values, headings[1].values, strict=True)
    for old_value, new_value in defined + used:
        if new_value not in in_base and old_value not in taken:
            in_base[new_value] = old_value
            taken.add(old_value)
    return in_base


def _pair_moved_values(old: list[_Line], new: list[_Line], in_base: dict[int, int]) -> None:
    """Add to `in_base` each value of the head that an equal instruction defines elsewhere in the base.

    `old` and `new` are the lines of the two sides, and `in_base` maps values of the head to those of the
    base. Only values that are not yet mapped are paired.
    """
    taken = set(in_base.values())
    free: dict[tuple[str, tuple[int | None, ...]], list[int]] = {}
    for line in old:
        if line.defines and not line.text.endswith(":") and line.values[0] not in taken:
            free.setdefault((without_labels(line.text), line.values[1:]), []).append(line.values[0])
    for line in new:
        if line.defines and line.values[0] not in in_base:
            operands = tuple(map(in_base.get, line.values[1:]))
            if equal := free.get((without_labels(line.text), operands)):
                in_base[line.values[0]] = equal.pop(0)


def _names(old: list[_Line], new: list[_Line], in_base: dict[int, int]) -> tuple[dict[int, str], ...]:
    """Return a name for each value of the base's lines `old`, and one for each of the head's lines `new`.

    `in_base` maps values of the head to those of the base whose names they share.
    """
    numbers = {"%": count(), "%bb": count()}
    sides: tuple[dict[int, str], dict[int, str]] = ({}, {})
    for names, lines in zip(sides, (old, new), strict=True):
        if lines is new:
            names |= {value: sides[0][other] for value, other in in_base.items()}
        blocks = {line.values[0] for line in lines if line.text == f"{VALUE}:"}
        definitions = [*lines[0].values, *(line.values[0] for line in lines if line.defines)]
        for value in (*definitions, *(value for line in lines for value in line.values)):
            if value not in names:
                prefix = "%bb" if value in blocks else "%"
                names[value] = f"{prefix}{next(numbers[prefix])}"
    return sides


def _shown(line: _Line, names: dict[int, str]) -> str:
    """Return a line of the normal form as people read it, with `names` for its values."""
    values = iter(line.values)
    text = re.sub(VALUE, lambda _: names[next(values)], REFERENCE.sub(r"\1", line.text))
    return text[1:] if line.text == f"{VALUE}:" else text


def _marked(mark: str, line: str) -> str:
    """Return a line of IR as a line of a diff that starts with `mark`. Instructions are indented."""
    is_outer = line.endswith(":") or line.startswith("define ")
    return f"{mark} {'' if is_outer else '  '}{line}"


def _differing_contents(*sides: tuple[NormalFunction, list[_Line]]) -> tuple[list[str], list[str]]:
    """Return comments for each side of a hunk on the things that have one label, but differ in content.

    An example is a table `@primes` that has other numbers in the head. `sides` has the function and the
    hunk's lines, first of the base and then of the head. Both lists are empty if there is no such thing.
    """
    old, new = (
        {
            digest: function.references[digest]
            for line in lines
            for _, digest in REFERENCE.findall(line.text)
            if digest in function.references
        }
        for function, lines in sides
    )
    only_old, only_new = ([a[digest] for digest in a if digest not in b] for a, b in ((old, new), (new, old)))
    labels = {each.label for each in only_old} & {each.label for each in only_new}
    before, after = (
        dict.fromkeys(text for each in side if each.label in labels for text in each.contents)
        for side in (only_old, only_new)
    )
    return (
        [f"; {text}" for text in before if text not in after][:_MOST_CONTENTS],
        [f"; {text}" for text in after if text not in before][:_MOST_CONTENTS],
    )


def _with_moves_apart(hunks: list[Hunk]) -> list[Hunk]:
    """Take each instruction with a result that only moved out of the hunks, and give it a hunk of its own."""
    added = {line for hunk in hunks for line in hunk.added}
    moved = {line for hunk in hunks for line in hunk.removed if line.startswith("%") and line in added}
    rest = (Hunk(*(tuple(line for line in side if line not in moved) for side in hunk)) for hunk in hunks)
    return [*filter(any, rest), *(Hunk((line,), (line,)) for line in sorted(moved))]


def _with_little_context(lines: list[str]) -> list[str]:
    """Shorten the long runs of unchanged lines in a unified diff, and put `@@` where lines are left out."""
    runs = [list(run) for _, run in groupby(lines, lambda line: line[0] == " ")]
    kept: list[str] = []
    for index, run in enumerate(runs):
        before = run[:_CONTEXT_LINES] if index else []
        after = run[-_CONTEXT_LINES:] if index < len(runs) - 1 else []
        if run[0][0] != " " or len(run) <= len(before) + len(after):
            kept += run
        else:
            kept += [*before, "@@", *after] if after else before
    return kept
