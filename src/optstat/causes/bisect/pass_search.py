"""Find the run of an LLVM pass at which two compiles part, through -opt-bisect-limit."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from optstat.causes.rebuild.recompiling import Build
from optstat.measure.compilers.families import LlvmRoute

_PASS_RUN = re.compile(r"(?m)^BISECT: running pass \(\d+\) (.*)$")
_IN_BACK_END = " on function ("
_PARTED = 0.2  # of the whole change: later passes often widen the gap that an earlier one opened


@dataclass(frozen=True)
class PassRun:
    """`side` is the compile, 0 or 1, in which it did more. `gap` is how far it moved the two apart."""

    name: str
    side: int
    number: int
    gap: float


def limited(build: Build, limit: int) -> Build:
    """With only the first optional passes; -1 runs and lists them all."""
    if build.system.family.llvm_route is LlvmRoute.WORKER_VARIABLES:
        return replace(build, variables={"OPTSTAT_LLVM_LIMIT": str(limit)})
    return replace(build, extra=("-mllvm", f"-opt-bisect-limit={limit}"))


def parting_pass(
    builds: tuple[Build, Build],
    change: float,
    value_of: Callable[[Build], float],
    log_of: Callable[[Build], str],
) -> PassRun | None:
    """None if the two are apart with no optional pass at all.

    One compile alone cannot tell: with few passes its code is unoptimised, and like neither side's.
    So both are stopped at the same point of their pipelines, and the gap between them is followed.
    """
    runs = [_PASS_RUN.findall(log_of(limited(build, -1))) for build in builds]
    points = _in_step(*runs)

    def values(point: tuple[int, int]) -> list[float]:
        return [value_of(limited(build, limit)) for build, limit in zip(builds, point, strict=True)]

    def search(size_of: Callable[[float], float]) -> PassRun | None:
        def have_parted(point: tuple[int, int]) -> bool:
            old, new = values(point)
            return size_of((new - old) / change) >= _PARTED

        if len(points) < 2 or have_parted(points[0]):
            return None
        place = bisect_left(points, True, 1, len(points) - 1, key=have_parted)
        before, after = values(points[place - 1]), values(points[place])
        side = int(abs(after[1] - before[1]) >= abs(after[0] - before[0]))
        number = points[place][side]
        gap = (after[1] - after[0]) - (before[1] - before[0])
        return PassRun(runs[side][number - 1][:200], side, number, gap) if gap else None

    found = search(float)
    # The back end may only turn round a gap that the optimiser opened, as when it aligns the other loop.
    if found and _IN_BACK_END in found.name and (earlier := search(abs)):
        return earlier if abs(earlier.gap) >= _PARTED * abs(change) else found
    return found


def _in_step(base: list[str], head: list[str]) -> list[tuple[int, int]]:
    """Pairs of limits, each with one more run than the last, on both sides where they have it in common."""
    old, new = ([re.sub(r"(?i) on (parallel )?loop.*", "", run) for run in side] for side in (base, head))
    points = [(0, 0)]
    for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            points += zip(range(start + 1, end + 1), range(first + 1, last + 1), strict=True)
        else:
            points += [(n, first) for n in range(start + 1, end + 1)] + [
                (end, n) for n in range(first + 1, last + 1)
            ]
    return points
