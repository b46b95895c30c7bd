"""Find the loops of the source behind the loops in both sides' machine code."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from optstat.causes.detect.ledger import Ledger
from optstat.causes.detect.side import LoopBody, Side
from optstat.causes.detect.sites import Site
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import Instruction

# A compiler gives these the line of whatever is near, which may lie outside the loop.
_STRAYING = (Role.COPY, Role.SPILL, Role.RELOAD, Role.SAVE)
_HOLDING_SHARE = 0.75  # of a loop's instructions, which the inlined function that has the loop must hold


@dataclass(eq=False)
class SourceLoop:
    """A SourceLoop is one loop of the source, in one inlined copy of its function if it has several.

    `first` is its first line that branches, which in a `for` or a `while` is the line of that word. `sites`
    has all its lines, `tests` those of its own conditional jumps, and `bodies` its machine code on each side.
    """

    first: Site
    sites: set[Site] = field(default_factory=set)
    tests: set[Site] = field(default_factory=set)
    bodies: dict[Side, list[LoopBody]] = field(default_factory=dict)

    def innermost(self, side: Side) -> list[LoopBody]:
        """Return one side's copies of the loop that have no loop inside them."""
        return [body for body in self.bodies.get(side, ()) if not body.inner]


def source_loops(ledger: Ledger) -> list[SourceLoop]:
    """Return the loops that either side has machine code for, those with the fewest lines first.

    A Site is among the `tests` of one loop only, the smallest, since an outer loop also has the jump that
    skips an inner one.
    """
    loops: dict[Site, SourceLoop] = {}
    for side in ledger.sides:
        sites_in: dict[LoopBody, set[Site]] = {}
        for body in sorted(side.loops, key=_height):
            sites_in[body] = set(_sites_of(body, side)).union(*(sites_in[inner] for inner in body.inner))
            tests = {site for branch in body.branches if (site := side.site_of[branch]) and site[-1].line}
            if first := _first_line(tests, list(_sites_of(body, side))):
                loop = loops.setdefault(first, SourceLoop(first))
                loop.sites |= {site[: len(first)] for site in sites_in[body] if _is_beside(site, first)}
                loop.tests |= tests
                loop.bodies.setdefault(side, []).append(body)
    _join_misplaced(loops)
    ordered = sorted(loops.values(), key=lambda loop: (-len(loop.first), len(loop.sites), loop.first))
    taken: set[Site] = set(loops)
    for loop in ordered:
        loop.tests = (loop.tests - taken) | {loop.first}
        taken |= loop.tests
    return ordered


def _join_misplaced(loops: dict[Site, SourceLoop]) -> None:
    """Join each loop with the one whose body holds all its lines, if the machine code has them side by side.

    The test of a vectorised or unrolled copy of a loop may have a line of the body, and not that of `for`.
    """
    holders = {site: loop for loop in loops.values() if _is_flat(loop) for site in loop.sites - {loop.first}}
    for first, loop in list(loops.items()):
        holder = holders.get(first)
        is_beside = holder and _is_flat(loop) and loop.sites < holder.sites
        if holder and is_beside and holder.first in loops and loop.bodies.keys() <= holder.bodies.keys():
            holder.tests |= loop.tests
            for side, bodies in loops.pop(first).bodies.items():
                holder.bodies[side] += bodies


def _is_flat(loop: SourceLoop) -> bool:
    """Return whether no copy of a loop has a loop inside it."""
    return not any(body.inner for bodies in loop.bodies.values() for body in bodies)


def unclaimed_in(ledger: Ledger, loop: SourceLoop, side: Side) -> list[Instruction]:
    """Return one side's unclaimed instructions from a loop's lines, also those outside its body."""
    return ledger.unclaimed(each for site in loop.sites for each in side.under.get(site, ()))


def _height(body: LoopBody) -> int:
    return 1 + max(map(_height, body.inner), default=0)


def _sites_of(body: LoopBody, side: Side) -> Iterator[Site]:
    """Yield the Site of each instruction that shows which lines a loop has."""
    for instruction in body.instructions:
        if instruction.role not in _STRAYING and instruction.flow != Flow.JUMP and side.site_of[instruction]:
            yield side.site_of[instruction]


def _first_line(tests: set[Site], sites: list[Site]) -> Site | None:
    """Return the first of the lines of a loop's `tests`, in the function that has the loop.

    That function is the most deeply inlined one that holds all the tests and most of the loop's `sites`.
    """
    if not tests:
        return None
    counts, some = Counter(sites), next(iter(tests))
    for depth in range(min(map(len, tests)), 0, -1):
        if all(_is_inside(test, some[:depth]) for test in tests):
            held = sum(count for site, count in counts.items() if _is_inside(site, some[:depth]))
            if depth == 1 or held >= _HOLDING_SHARE * len(sites):
                lines = [test[:depth] for test in tests if test[depth - 1].line]
                return min(lines, key=lambda site: (abs(site[-1].line), site), default=None)
    return None


def _is_inside(site: Site, line: Site) -> bool:
    """Return whether `site` lies in the same copy of the same function as `line`, or in a call from there."""
    depth = len(line) - 1
    return len(site) > depth and site[:depth] == line[:depth] and site[depth].function == line[depth].function


def _is_beside(site: Site, line: Site) -> bool:
    """Return whether `site` has a known line in the same copy of the same function as `line`."""
    return _is_inside(site, line) and bool(site[len(line) - 1].line)
