"""Find the run of an LLVM pass after which two compiles differ, by stopping them with -opt-bisect-limit."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

from optstat.causes.bisect.pass_names import run_keys
from optstat.causes.line_matching import LineMatcher
from optstat.causes.rebuild.recompiling import Build
from optstat.measure.compilers.families import LlvmRoute

_PASS_RUN = re.compile(r"(?m)^BISECT: running pass \(\d+\) (.*)$")
_IN_BACK_END = " on function ("  # Only the back end's passes are announced in this way.
_NO_LIMIT = -1
LONGEST_NAME = 200  # of the run of a pass, in a report
# The two compiles have parted once they differ by this share of the whole change. It is small, since later
# passes often widen the gap that an earlier one opened.
_PARTED_SHARE = 0.2


@dataclass(frozen=True)
class PassRun:
    """A PassRun is the run of one pass, on one function or loop, at which two compiles part."""

    name: str  # as LLVM announces it
    is_in_head: bool  # whether it changed the head's code more than the base's
    number: int  # its place in that side's compile, counted from 1
    gap: float  # how much it added to the head's value less the base's


def with_pass_limit(build: Build, limit: int) -> Build:
    """Return a Build that runs only its first `limit` optional passes. With -1 it runs and lists them all."""
    if build.system.family.llvm_route is LlvmRoute.WORKER_VARIABLES:
        return replace(build, variables={"OPTSTAT_LLVM_LIMIT": str(limit)})
    if build.system.family.llvm_route is LlvmRoute.TOOL_FLAGS:
        return replace(build, extra_flags=(f"-opt-bisect-limit={limit}",))
    return replace(build, extra_flags=("-mllvm", f"-opt-bisect-limit={limit}"))


def pass_runs(build: Build, log_of: Callable[[Build], str]) -> list[str]:
    """Return the runs of optional passes in a Build's compile, in order, as LLVM announces them.

    `log_of` runs a compile and returns its standard error.
    """
    return _PASS_RUN.findall(log_of(with_pass_limit(build, _NO_LIMIT)))


def parting_pass(
    builds: tuple[Build, Build],
    change: float,
    value_of: Callable[[Build], float],
    log_of: Callable[[Build], str],
) -> PassRun | None:
    """Find the LLVM pass after which a metric starts to differ between the two compiles in `builds`.

    This is a binary search, which stops both compiles early with -opt-bisect-limit. `change` is the metric's
    value for the second compile minus that for the first, with all passes run. `value_of` runs a compile and
    returns the metric. `log_of` runs a compile and returns its standard error.

    Return None if no optional pass causes the difference, as when it is there even with all of them off.
    """
    runs = [pass_runs(build, log_of) for build in builds]
    points = matching_limits(*runs)

    def values_at(point: tuple[int, int]) -> list[float]:
        return [value_of(with_pass_limit(build, limit)) for build, limit in zip(builds, point, strict=True)]

    def search(*, in_either_direction: bool) -> PassRun | None:
        def have_parted(point: tuple[int, int]) -> bool:
            old, new = values_at(point)
            share = (new - old) / change
            return (abs(share) if in_either_direction else share) >= _PARTED_SHARE

        if len(points) < 2 or have_parted(points[0]):
            return None
        place = bisect_left(points, True, 1, len(points) - 1, key=have_parted)
        (old_before, new_before), (old_after, new_after) = (
            values_at(points[place - 1]),
            values_at(points[place]),
        )
        gap = (new_after - old_after) - (new_before - old_before)
        if not gap:
            return None
        is_in_head = abs(new_after - new_before) >= abs(old_after - old_before)
        side = 1 if is_in_head else 0
        number = points[place][side]
        return PassRun(runs[side][number - 1][:LONGEST_NAME], is_in_head, number, gap)

    run = search(in_either_direction=False)
    # The back end may only reverse a gap that the optimiser opened, as when it aligns the other side's loop.
    if run and _IN_BACK_END in run.name:
        earlier = search(in_either_direction=True)
        if earlier and abs(earlier.gap) >= _PARTED_SHARE * abs(change):
            return earlier
    return run


def matching_limits(base: list[str], head: list[str]) -> list[tuple[int, int]]:
    """Return the pairs of -opt-bisect-limit values that stop two compiles at corresponding points.

    `base` and `head` list the passes that each compile runs, in order. From one pair to the next, a shared
    pass raises both limits, and any other pass raises only its own compile's limit. For example, `["a", "b"]`
    and `["a", "x", "b"]` give `[(0, 0), (1, 1), (1, 2), (2, 3)]`.
    """
    old, new = run_keys(base), run_keys(head)
    points = [(0, 0)]
    for tag, old_start, old_end, new_start, new_end in LineMatcher(old, new).get_opcodes():
        old_limits, new_limits = range(old_start + 1, old_end + 1), range(new_start + 1, new_end + 1)
        if tag == "equal":
            points += zip(old_limits, new_limits, strict=True)
        else:
            points += [(limit, new_start) for limit in old_limits]
            points += [(old_end, limit) for limit in new_limits]
    return points
