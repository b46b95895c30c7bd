"""Detect the code that one side repeats and the other shares, as after tail duplication or merging."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import quoted, quoted_template, went
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Copy, Site, has_line
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import Instruction

DUPLICATION = "duplication"
_FEWEST_INLINED = 12  # instructions; those of a smaller copy may only have lost their lines on the other side
_FEWEST_REPEATED = 3  # instructions, by which the two sides must differ


def repeated_inlining(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each function that both sides inline, where one has no code for some of the calls."""
    counts = {side: Counter(map(side.symbol_of, side.copies)) for side in ledger.sides}
    for one, other in ledger.both_ways():
        lone: dict[str, list[Copy]] = defaultdict(list)
        for copy, code in one.copies.items():
            site = copy[0]
            is_parent_shared = len(site) == 1 or (site[:-1], site[-1].function) in other.copies
            if (
                is_parent_shared
                and copy not in other.copies
                and len(ledger.unclaimed(code)) >= _FEWEST_INLINED
            ):
                lone[one.symbol_of(copy)].append(copy)
        for symbol, copies in lone.items():
            code = [each for copy in copies for each in one.copies[copy]]
            is_fewer = 0 < counts[other][symbol] <= counts[one][symbol] - len(copies)
            if is_fewer and ledger.is_borne_out(code, ledger.under(site[:-1] or site for site, _ in copies)):
                before, after = counts[ledger.base][symbol], counts[ledger.head][symbol]
                yield ledger.cause(
                    DUPLICATION,
                    f"Its inlined copies of {quoted(symbol)} {went(before, after)}, {_reason(one.is_head)}",
                    code,
                    finding=f"{quoted_template(symbol)} has {_more(one.is_head)} inlined copies",
                )


def repeated_calls(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each function that both sides call, but from another number of places.

    Calls through a pointer count as those of one function, and so do computed jumps.
    """
    calls = [_transfers(side) for side in ledger.sides]
    for name in sorted(calls[0].keys() & calls[1].keys()):
        qualifier = ledger.qualifier([*calls[0][name], *calls[1][name]])
        old, new = (ledger.unclaimed(of_side[name]) for of_side in calls)
        code = [
            each
            for side, found in zip(ledger.sides, (old, new), strict=True)
            for call in found
            for each in side.lead_up(call)
        ]
        if old and new and (len(new) - len(old)) * ledger.change_in(ledger.unclaimed(code)) > 0:
            more, reason = _more(len(new) > len(old)), _reason(len(new) > len(old))
            yield ledger.cause(
                DUPLICATION,
                f"Its {name} {went(len(old), len(new))}{qualifier}, {reason}",
                code,
                finding=f"{name} are in {more} places",
                subject=name,
                plural=f"its {{}} are now in {more} places, {reason}",
            )


def repeated_code(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for the lines whose instructions the head repeats more often, and one for the reverse."""
    old, new = (_repeats(ledger, side) for side in ledger.sides)
    by_sign: dict[bool, list[tuple[int, Site, list[Instruction]]]] = defaultdict(list)
    for site in {**old, **new}:
        code = [*old.get(site, ()), *new.get(site, ())]
        change = ledger.change_in(code)
        is_on_both = all(site in side.at for side in ledger.sides)
        # The line as a whole must have changed so, or it has only come to use one kind of instruction more.
        if is_on_both and ledger.is_borne_out(code, ledger.at(site)):
            by_sign[change > 0].append((abs(change), site, code))
    for is_more, found in by_sign.items():
        code = [each for _, _, of_site in found for each in of_site]
        count = abs(sum(1 if each in ledger.head.site_of else -1 for each in code))
        if count >= _FEWEST_REPEATED:
            where = ledger.describe_all(site for _, site, _ in sorted(found, key=lambda each: -each[0]))
            how = "is probably copied onto more paths" if is_more else "is probably shared by more paths"
            statement = f"The code of {where} {how} ({count} {_more(is_more)} instructions are repeats)"
            yield ledger.cause(DUPLICATION, statement, code)


def _reason(is_more: bool) -> str:
    return f"probably as {_more(is_more)} paths have their own"


def _more(is_more: bool) -> str:
    return "more" if is_more else "fewer"


def _transfers(side: Side) -> dict[str, list[Instruction]]:
    """Return a side's calls and computed jumps, under the words for each group, as "calls of `f`"."""
    found: dict[str, list[Instruction]] = defaultdict(list)
    for each in side.instructions:
        if each.callee:
            found[f"calls of {quoted(each.callee)}"].append(each)
        elif each.flow == Flow.CALL:
            found["calls through a pointer"].append(each)
        elif each.flow == Flow.INDIRECT_JUMP and each.role is not Role.TABLE_JUMP:
            found["computed jumps"].append(each)
    return found


def _repeats(ledger: Ledger, side: Side) -> dict[Site, list[Instruction]]:
    """Return, by Site, the unclaimed instructions that an earlier block has too, with the same neighbour."""
    first_seen: dict[object, int] = {}
    repeats: dict[Instruction, None] = {}
    for number, block in enumerate(side.blocks):
        code = [
            each for each in ledger.unclaimed(block) if each.role is not Role.COPY and each.flow != Flow.JUMP
        ]
        for pair in pairwise(code):
            # A copy of a test may branch on the opposite condition.
            key = tuple((side.site_of[each], each.flow == Flow.BRANCH or each.shape) for each in pair)
            if first_seen.setdefault(key, number) != number:
                repeats.update(dict.fromkeys(pair))
    by_site: dict[Site, list[Instruction]] = defaultdict(list)
    for each in repeats:
        if has_line(side.site_of[each]):
            by_site[side.site_of[each]].append(each)
    return by_site
