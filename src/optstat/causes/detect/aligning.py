"""Match the base's source lines with the head's, which differ after an edit or with other system headers."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from optstat.causes.detect.sites import Frame, Site, plain_places
from optstat.causes.line_matching import LineMatcher
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.functions.debug_names import own_name
from optstat.code.source.disassembly import Place

_Lines = tuple[str, ...]


class _Numbers(NamedTuple):
    """A _Numbers has the shared number of each line of two versions of a file."""

    in_base: dict[int, int]
    in_head: dict[int, int]
    edited: dict[int, tuple[range, range]]  # the base's and the head's lines, by their negative number


class _Anchor(NamedTuple):
    """An _Anchor is a line of the base whose number in the head is known, since both call the same."""

    line: int
    shift: int
    function: str


class Edit(NamedTuple):
    """An Edit is a stretch in which two versions of a source file differ. It has the lines by number."""

    file: str
    removed: dict[int, str]
    added: dict[int, str]


class Aligner:
    """An Aligner turns the Places of two versions of a function into Sites, which both share.

    Where the text of both versions of a file is known, their lines are matched by that. Otherwise a line is
    taken to have moved as far as the nearest call that can be found on both sides.
    """

    def __init__(self, base: FunctionCode, head: FunctionCode) -> None:
        self._codes = base, head
        self.places = plain_places(base.function), plain_places(head.function)
        self._partners = _partner_files(*(set(places.values()) for places in self.places))
        self._anchors = self._anchors_by_file()
        self._numbers = {pair: self._numbers_by_text(*pair) for pair in self._partners.items()}
        self._of_head = {new: numbers.in_head for (_, new), numbers in self._numbers.items() if numbers}

    def sites(self, *, is_head: bool) -> dict[Place, Site]:
        """Return the Site of each Place that one side's instructions have."""
        convert = self._head_frame if is_head else self._base_frame
        return {
            place: tuple(convert(*frame) for frame in plain) for place, plain in self.places[is_head].items()
        }

    def edit_at(self, frame: Frame) -> Edit | None:
        """Return the lines of both sides for a Frame whose line is negative, or None if they are unknown."""
        for paths, numbers in self._numbers.items():
            if numbers and frame.line in numbers.edited and _name_of(paths[1]) == frame.file:
                removed, added = (
                    {line: code.sources.line(path, line) or "" for line in lines}
                    for code, path, lines in zip(self._codes, paths, numbers.edited[frame.line], strict=True)
                )
                return Edit(frame.file, removed, added)
        return None

    def line_in_head(self, file: str, line: int) -> int:
        """Return the head's number for a line of the base's file of this name, unless it was edited."""
        path = next((path for path in self._partners if _name_of(path) == file), file)
        moved = self._base_frame("", path, line).line
        return moved if moved > 0 else line

    def _head_frame(self, function: str, path: str, line: int) -> Frame:
        return Frame(own_name(function), _name_of(path), self._of_head.get(path, {}).get(line, line))

    def _base_frame(self, function: str, path: str, line: int) -> Frame:
        name, partner = own_name(function), self._partners.get(path, path)
        if numbers := self._numbers.get((path, partner)):
            line = numbers.in_base.get(line, line)
        elif line and (anchors := self._anchors.get((path, name)) or self._anchors.get((path, None))):
            nearest = max(bisect_right(anchors, line, key=lambda anchor: anchor.line) - 1, 0)
            line = max(line + anchors[nearest].shift, 1)
        return Frame(name, _name_of(partner), line)

    def _numbers_by_text(self, old_path: str, new_path: str) -> _Numbers | None:
        """Return the shared numbers of the lines of two files, or None if their text cannot give them."""
        base, head = (code.sources for code in self._codes)
        old, new = base.lines(old_path), head.lines(new_path)
        if old is None or new is None:
            return None
        if old == new:
            # A binary that was copied after an edit looks younger than the edit, but its calls have moved.
            shifts = [anchor.shift for anchor in self._anchors.get((old_path, None), ())]
            is_certain = base.is_certain(old_path) and head.is_certain(new_path)
            return _Numbers({}, {}, {}) if is_certain or 2 * shifts.count(0) >= len(shifts) else None
        return _shared_numbers(old, new)

    def _anchors_by_file(self) -> dict[tuple[str, str | None], list[_Anchor]]:
        """Return the anchors of each file of the base in order, under each function's name and under None."""
        old, new = (_landmarks(code, places) for code, places in zip(self._codes, self.places, strict=True))
        found: dict[str, set[_Anchor]] = defaultdict(set)
        for (path, function, landmark), lines in old.items():
            others = new.get((self._partners.get(path, path), function, landmark), ())
            if len(lines) == len(others):
                pairs = zip(sorted(lines), sorted(others), strict=True)
                found[path].update(_Anchor(line, other - line, function) for line, other in pairs)
        anchors: dict[tuple[str, str | None], list[_Anchor]] = defaultdict(list)
        for path, of_file in found.items():
            for anchor in _without_strays(sorted(of_file)):
                anchors[path, anchor.function].append(anchor)
                anchors[path, None].append(anchor)
        return anchors


def _name_of(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name


def _partner_files(base: set[Place], head: set[Place]) -> dict[str, str]:
    """Return the head's path for each of the base's source files.

    That is the file with the same path, or else the only one with the same name, or else the only one that
    holds a function which was in that file, if the base had no such file.
    """
    old, new = (
        {(own_name(name), path) for place in side for name, path, _ in place} for side in (base, head)
    )
    old_paths, new_paths = ({path for _, path in side} for side in (old, new))
    old_names = set(map(_name_of, old_paths))
    partners = {}
    for path in old_paths:
        functions = {function for function, holder in old if holder == path}
        for candidates in (
            new_paths & {path},
            {other for other in new_paths if _name_of(other) == _name_of(path)},
            {other for function, other in new if function in functions and _name_of(other) not in old_names},
        ):
            if len(candidates) == 1:
                partners[path] = candidates.pop()
                break
    return partners


def _landmarks(code: FunctionCode, places: Mapping[Place, Place]) -> dict[tuple[str, str, str], set[int]]:
    """Return the lines from which each function is called or inlined, by file, caller and callee.

    The function's first line with code counts too, under its distance from the last. A compiler need not
    leave code on the same first line, but will hardly move both ends alike.
    """
    lines: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    instructions = code.function.instructions
    calls = {(instruction.place, instruction.callee) for instruction in instructions}
    own = sorted({place[0][1:] for place in places.values() if place and place[0][2]})
    if own and own[0][0] == own[-1][0]:
        lines[own[0][0], "", f"{own[-1][1] - own[0][1]} lines"].add(own[0][1])
    for place, callee in calls:
        plain = places[place]
        for (name, path, line), called in zip(
            plain, [*(frame[0] for frame in plain[1:]), callee], strict=False
        ):
            if called and line:
                lines[path, own_name(name), own_name(called)].add(line)
    return lines


def _without_strays(anchors: list[_Anchor]) -> list[_Anchor]:
    """Return the anchors of a file without those whose two neighbours agree with each other, and not with it.

    A compiler may give a merged call the line of either of its originals.
    """
    shifts = [None, *(anchor.shift for anchor in anchors), None]
    return [
        anchor
        for before, anchor, after in zip(shifts, anchors, shifts[2:], strict=False)
        if before is None or before != after or anchor.shift == before
    ]


@lru_cache(64)  # The functions of one diff share their headers.
def _shared_numbers(old: _Lines, new: _Lines) -> _Numbers:
    """Return the head's number for each line that two versions of a file share.

    The lines of each stretch that differs get one negative number, on both sides.
    """
    in_base, in_head, edited = numbers = _Numbers({}, {}, {})
    for tag, old_start, old_end, new_start, new_end in LineMatcher(old, new).get_opcodes():
        old_lines, new_lines = range(old_start + 1, old_end + 1), range(new_start + 1, new_end + 1)
        if tag == "equal":
            in_base.update(zip(old_lines, new_lines, strict=True))
        else:
            shared = -new_start - 1
            in_base.update(dict.fromkeys(old_lines, shared))
            in_head.update(dict.fromkeys(new_lines, shared))
            edited[shared] = old_lines, new_lines
    return numbers
