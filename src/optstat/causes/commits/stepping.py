"""Choose which commit of a line to try next, from the verdicts on those that were tried."""

from collections.abc import Mapping
from enum import StrEnum
from itertools import pairwise

_FEWEST_IN_A_STRETCH = 3  # So many skipped commits in the open range suggest a whole stretch of them.


class Verdict(StrEnum):
    """A Verdict says which end of the search a commit is like. The values are those of the JSON output."""

    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


def bounds(verdicts: Mapping[int, Verdict]) -> tuple[int, int]:
    """Return the positions of the first bad commit, and of the last good one before it, good one first."""
    bad = min(position for position, verdict in verdicts.items() if verdict is Verdict.BAD)
    goods = (position for position, verdict in verdicts.items() if verdict is Verdict.GOOD)
    return max(position for position in goods if position < bad), bad


def next_position(verdicts: Mapping[int, Verdict]) -> int | None:
    """Return the position of the commit to try next, or None if none is left between the bounds.

    It is the median of the untried commits, so a skipped one costs its own build and no further step. Beside
    a stretch of skipped ones, that would walk through them all. The longest untried run is halved then.
    """
    good, bad = bounds(verdicts)
    untried = [position for position in range(good + 1, bad) if position not in verdicts]
    if not untried:
        return None
    skipped = sorted(position for position in verdicts if good < position < bad)
    if len(skipped) < _FEWEST_IN_A_STRETCH:
        return untried[len(untried) // 2]
    start, end = max(pairwise([good, *skipped, bad]), key=lambda run: run[1] - run[0])
    return (start + end) // 2
