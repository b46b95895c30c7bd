"""Divide a function's change in size among the places in the source, so that the parts add up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from optstat.causes.detect.ledger import Cause, Ledger, SourceLine
from optstat.causes.detect.sites import Site

_DEEPER_SHARE = 0.6  # A change is placed inside an inlined call if one line there has this much of it.


class Part(NamedTuple):
    """A Part is the code that one cause, or none, accounts for at one place in the source."""

    stack: Sequence[SourceLine]  # a line for each level of inlining, outermost first; empty if none is known
    cause: Cause | None
    base: int  # its bytes on each side
    head: int

    @property
    def bytes(self) -> int:
        """The change in size."""
        return self.head - self.base


def parts_of(ledger: Ledger, causes: Iterable[Cause]) -> list[Part]:
    """Return the Parts of a function whose size differs, largest change first.

    Code that has no line of its own is placed at the call that it was inlined by, if that has one.
    """
    cause_of = {instruction: cause for cause in causes for instruction in cause.instructions}
    sizes: dict[tuple[Site, Cause | None], list[int]] = defaultdict(lambda: [0, 0])
    for side in ledger.sides:
        for instruction, site in side.site_of.items():
            known = site if ledger.has_places else ()
            while known and not known[-1].line:
                known = known[:-1]
            sizes[known, cause_of.get(instruction)][side.is_head] += instruction.size
    parts = [
        Part(ledger.stack_of(site) if site else (), cause, old, new)
        for (site, cause), (old, new) in sizes.items()
        if old != new
    ]
    return sorted(parts, key=lambda part: -abs(part.bytes))


def by_line(parts: Iterable[Part]) -> list[tuple[SourceLine, int]]:
    """Return each innermost line of `parts` with its change in bytes, over all the calls that inline it."""
    totals: Counter[tuple[str, int]] = Counter()
    lines: dict[tuple[str, int], SourceLine] = {}
    for part in parts:
        if part.stack:
            line = part.stack[-1]
            totals[line.file, line.line] += part.bytes
            lines.setdefault((line.file, line.line), line)
    changed = [(lines[key], change) for key, change in totals.items() if change]
    return sorted(changed, key=lambda pair: -abs(pair[1]))


def heaviest_place(parts: Sequence[Part], sign: int) -> tuple[SourceLine, int] | None:
    """Return the line that has most of a change in the direction of `sign`, with its bytes, or None.

    A line has the bytes of the calls that were inlined there, unless most of those are from one line too.
    """
    found, depth = None, 0
    while True:
        totals: Counter[tuple[str, int]] = Counter()
        for part in parts:
            if len(part.stack) > depth:
                totals[part.stack[depth].file, part.stack[depth].line] += sign * part.bytes
        key, most = next(iter(totals.most_common(1)), (None, 0))
        if most <= 0 or (found and most < _DEEPER_SHARE * abs(found[1])):
            return found
        parts = [
            part
            for part in parts
            if len(part.stack) > depth and (part.stack[depth].file, part.stack[depth].line) == key
        ]
        found, depth = (parts[0].stack[depth], sign * most), depth + 1
