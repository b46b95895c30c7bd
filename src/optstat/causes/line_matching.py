"""Match the lines of two long listings in time that grows about as their length does.

difflib takes time with the square of the length, or worse where lines repeat. So it only gets short
stretches here. These lie between anchors, which are runs of lines that occur once on each side.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

_WINDOW = 300  # difflib gets at most the square of this many pairs of lines at a time.
# Anchors of these lengths are sought in turn, each in the stretches that the ones before have left.
_ANCHOR_LENGTHS = (16, 6, 3, 1)


class LineMatcher(SequenceMatcher[Hashable]):
    """A LineMatcher is a SequenceMatcher for lines that stays fast however many there are."""

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, old, new, autojunk=False)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        """Return the longest runs of matched lines in order, and last an empty one at the end of both."""
        blocks: list[Match] = []
        for a, b, size in self._matches(range(len(self._old)), range(len(self._new)), _ANCHOR_LENGTHS):
            if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (a, b):
                blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + size)
            elif size:
                blocks.append(Match(a, b, size))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _matches(self, old: range, new: range, anchor_lengths: tuple[int, ...]) -> Iterator[Match]:
        """Yield the matches between a stretch of the old lines and one of the new lines, in order."""
        if len(old) * len(new) <= _WINDOW**2:
            yield from self._by_difflib(old, new)
            return
        head = self._common_length(old, new)
        tail = self._common_length(old[head:][::-1], new[head:][::-1])
        yield Match(old.start, new.start, head)
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        if anchor_lengths:
            a, b = old.start, new.start
            for next_a, next_b in [*self._anchors(old, new, anchor_lengths[0]), (old.stop, new.stop)]:
                yield from self._matches(range(a, next_a), range(b, next_b), anchor_lengths[1:])
                yield Match(next_a, next_b, int(next_a < old.stop))
                a, b = next_a + 1, next_b + 1
        else:
            yield from self._by_windows(old, new)
        yield Match(old.stop, new.stop, tail)

    def _common_length(self, old: range, new: range) -> int:
        """Return how many lines at the start of two stretches are equal."""
        pairs = enumerate(zip(old, new, strict=False))
        return next((at for at, (a, b) in pairs if self._old[a] != self._new[b]), min(len(old), len(new)))

    def _by_difflib(self, old: range, new: range) -> list[Match]:
        """Return difflib's matches between two short stretches."""
        if not old or not new:
            return []
        matcher = SequenceMatcher(
            None, self._old[old.start : old.stop], self._new[new.start : new.stop], autojunk=False
        )
        return [
            Match(old.start + a, new.start + b, size) for a, b, size in matcher.get_matching_blocks()[:-1]
        ]

    def _by_windows(self, old: range, new: range) -> Iterator[Match]:
        """Yield the matches between two stretches without anchors, which are cut into as many equal parts."""
        parts = -(-3 * max(len(old), len(new)) // _WINDOW)
        for part in range(parts):
            a, b = (each[len(each) * part // parts : len(each) * (part + 1) // parts] for each in (old, new))
            yield from self._by_difflib(a, b)

    def _anchors(self, old: range, new: range, length: int) -> list[tuple[int, int]]:
        """Return where the anchors of this length start on each side: the most that are in the same order."""
        in_old, in_new = _unique_runs(self._old, old, length), _unique_runs(self._new, new, length)
        return _longest_rising([(a, in_new[run]) for run, a in in_old.items() if run in in_new])


def _unique_runs(lines: Sequence[Hashable], stretch: range, length: int) -> dict[Hashable, int]:
    """Return the start of each run of `length` lines that occurs just once in a stretch, in order."""
    runs = [tuple(lines[start : start + length]) for start in range(stretch.start, stretch.stop - length + 1)]
    counts = Counter(runs)
    return {run: start for start, run in enumerate(runs, stretch.start) if counts[run] == 1}


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the longest subsequence of pairs whose second numbers rise."""
    lowest_ends: list[int] = []  # For each length, the lowest number that a subsequence of it can end in.
    lengths = []
    for _, number in pairs:
        shorter = bisect_left(lowest_ends, number)
        lowest_ends[shorter : shorter + 1] = [number]
        lengths.append(shorter + 1)
    chosen: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(lowest_ends) - len(chosen):
            chosen.append(pair)
    return chosen[::-1]
