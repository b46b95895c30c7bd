"""Detect changes in the shape of the control flow: jump tables, repeated code, selects and jumps."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import now_or_no_longer, went, with_bytes
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Site, has_line
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import Instruction

BLOCK_LAYOUT = "block layout"
_PLAIN = (Flow.NEXT, Flow.JUMP)


def jump_tables(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each switch that only one side compiles to a jump through a table."""
    switches = {side: _switches(side) for side in ledger.sides}
    for one, other in ledger.both_ways():
        counts = [sum(each.flow == Flow.INDIRECT_JUMP for each in side.instructions) for side in (one, other)]
        if counts[1] and counts[0] <= counts[1]:
            continue
        goes = f"{now_or_no_longer(one.is_head)} goes through a jump table"
        if not ledger.has_places:
            if switches[one] and not switches[other]:
                yield Cause("jump table", with_bytes(f"The switch {goes}", None))
            continue
        for site, dispatch in switches[one].items():
            if (
                site in other.at
                and site not in switches[other]
                and ledger.unclaimed(dispatch)
                and has_line(site)
            ):
                yield ledger.cause(
                    "jump table",
                    f"The switch at {ledger.describe(site)} {goes}",
                    ledger.with_lineless([*ledger.at(site), *dispatch, *_folded_cases(site, one, other)]),
                    finding=f"the switch at `{ledger.line_of(site)}` {goes}",
                )
    tables = [
        each for side in ledger.sides for each in side.with_role(Role.TABLE_JUMP) if each.flow == Flow.DATA
    ]
    if ledger.has_places and ledger.change_in(ledger.unclaimed(tables)):
        yield ledger.cause("jump table", "The jump tables among its code have another size", tables)


def _switches(side: Side) -> dict[Site, list[Instruction]]:
    """Return the code of each jump through a table, by the Site of its switch, or by () if that is unknown.

    clang gives most of that code no line. The test before it then has it, if that is in the same function.
    """
    found: dict[Site, list[Instruction]] = defaultdict(list)
    test: Site = ()
    waiting: list[Instruction] = []
    for each in side.instructions:
        if each.role is not Role.TABLE_JUMP:
            test = side.site_of[each] if each.flow == Flow.BRANCH else test
        elif each.flow == Flow.NEXT:
            waiting.append(each)
        else:
            own = side.site_of[each]
            sites = [own, *(side.site_of[other] for other in reversed(waiting)), test]
            beside = (site for site in sites if has_line(site) and (not own or _is_beside(site, own)))
            found[next(beside, ())] += [*waiting, each]
            waiting = []
    return found


def _is_beside(site: Site, other: Site) -> bool:
    """Return whether two Sites lie in the same copy of one function."""
    return site[:-1] == other[:-1] and site[-1].function == other[-1].function


def _folded_cases(switch: Site, jumping: Side, other: Side) -> list[Instruction]:
    """Return the code of a switch's cases if the other side looks their values up, and so does not branch."""
    if sum(each.flow == Flow.BRANCH for each in other.at[switch]) > 1:  # One tests the range.
        return []
    lone = (site for site in jumping.at if site and _is_beside(site, switch) and site not in other.under)
    cases = [jumping.at[site] for site in lone if site[-1].line > switch[-1].line or not site[-1].line]
    return [
        each for code in cases if all(one.flow in _PLAIN and not one.callee for one in code) for each in code
    ]


def block_layout(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the jumps that join the blocks differ in number, or any jumps differ in length.

    Of the conditional jumps only as many are claimed as both sides have, since the others are new tests.
    """
    jumps, branches = (
        [
            [each for each in side.instructions if each.flow == flow and not each.callee]
            for side in ledger.sides
        ]
        for flow in (Flow.JUMP, Flow.BRANCH)
    )
    qualifier = ledger.qualifier(chain(*jumps, *branches))
    jumps, branches = ([ledger.unclaimed(of_side) for of_side in found] for found in (jumps, branches))
    shared = [
        _evenly(sorted(found, key=lambda each: each.size), min(map(len, branches))) for found in branches
    ]
    if not ledger.change_in(code := list(chain(*jumps, *shared))):
        return
    shortest = min(each.size for each in code)
    long = [
        sum(each.size > shortest for each in chain(*of_side)) for of_side in zip(jumps, branches, strict=True)
    ]
    counts = {"unconditional jumps": list(map(len, jumps)), "jumps of the long form": long}
    details = ", ".join(f"{name} {went(old, new)}" for name, (old, new) in counts.items() if old != new)
    statement = (
        f"Its blocks lie differently ({details}{qualifier})" if details else "Its jumps have other lengths"
    )
    yield ledger.cause(BLOCK_LAYOUT, statement, code)


def _evenly(instructions: list[Instruction], count: int) -> list[Instruction]:
    """Return `count` of the instructions, taken at even steps."""
    return [instructions[(2 * step + 1) * len(instructions) // (2 * count)] for step in range(count)]
