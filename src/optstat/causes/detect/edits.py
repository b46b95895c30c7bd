"""Detect the code of the lines in which the two sides' sources differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from optstat.causes.detect.aligning import Edit
from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import quoted_template
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Copy, Frame, Site
from optstat.code.functions.debug_names import is_same_function
from optstat.code.source.disassembly import Instruction

SOURCE_CHANGE = "source change"


def source_edits(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each stretch of lines that was added, removed or changed, and whose code differs.

    A function that both sides inline there is not claimed, since the edit need not be why that differs.
    """
    code: dict[Frame, list[Instruction]] = defaultdict(list)
    sites: dict[Frame, dict[Site, None]] = defaultdict(dict)
    lines: dict[Frame, set[int]] = defaultdict(set)  # of the head
    for one, other in ledger.both_ways():
        for site, instructions in one.at.items():
            for depth, frame in enumerate(site, 1):
                if frame.line < 0 and not (
                    depth < len(site) and _is_shared((site[:depth], site[depth].function), one, other)
                ):
                    code[frame] += instructions
                    sites[frame][site[:depth]] = None
                    if one is ledger.head:
                        lines[frame].update(one.place_of(each)[depth - 1][2] for each in instructions)
                    break
    for frame, of_frame in sites.items():
        site = next(iter(of_frame))
        # The code of an inlined function is often given the line of its call, and the reverse.
        if ledger.is_borne_out(code[frame], [*code[frame], *ledger.under(each[:-1] for each in of_frame)]):
            line = ledger.line_of(site)
            where = ledger.describe(site) + ("" if site in ledger.head.under else " in the base")
            if len(lines[frame]) > 1:
                where += f", up to line {max(lines[frame])}"
            if line.function:
                where += f", in the inlined {quoted_template(line.function)}"
            yield ledger.cause(
                SOURCE_CHANGE,
                f"The source differs at {where}",
                code[frame],
                finding=f"the source differs at `{line}`",
                subject=str(line),
                plural="the source differs at {}",
            )


def edits_of(ledger: Ledger, causes: Sequence[Cause]) -> list[Edit]:
    """Return the edits that one of the `causes` names, and then the others in the function's own lines.

    An edit that changes no size, such as that of a constant, is no cause, and may still change the time.
    """
    claimed = {each for cause in causes if cause.kind == SOURCE_CHANGE for each in cause.instructions}
    is_cause: dict[Frame, bool] = {}
    for side in ledger.sides:
        for site, instructions in side.at.items():
            is_claimed = not claimed.isdisjoint(instructions)
            for frame in site if is_claimed else site[:1]:
                if frame.line < 0:
                    whole = frame._replace(function="")  # One edit may span several functions.
                    is_cause[whole] = is_cause.get(whole, False) or is_claimed
    frames = sorted(is_cause, key=lambda frame: (not is_cause[frame], frame.file, -frame.line))
    return list(filter(None, map(ledger.aligner.edit_at, frames)))


def _is_shared(copy: Copy, one: Side, other: Side) -> bool:
    """Return whether both sides have an inlined copy, and it is of one function and not of two overloads."""
    if copy not in other.copies:
        return False
    old, new = one.symbol_of(copy), other.symbol_of(copy)
    return is_same_function(old, new) or is_same_function(new, old)
