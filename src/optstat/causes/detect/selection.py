"""Detect the lines that the two sides compile to other kinds of instruction, or with other registers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import now_or_no_longer, went
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Site, has_line
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import Instruction

REGISTER_ALLOCATION = "register allocation"
_Code = Sequence[Instruction]
# A line is claimed whole, so the instructions in question must be this share of it. A macro's line has more.
_LEAST_SHARE = 0.1


def vector_code(ledger: Ledger) -> Iterator[Cause]:
    """Yield Causes for the lines, outside vectorised loops, that use vectors on one side only.

    Vectors that are only moved, as when a struct is copied, are no vectorisation.
    """
    for one, other in ledger.both_ways():
        now = now_or_no_longer(one.is_head)
        if sites := _sites_with(ledger, one, other, Role.VECTOR_WORK, lambda own, others: True):
            is_remarked = any(_is_remarked(ledger, one, site) for site in sites)
            predicate = (
                f"is {now} vectorised"
                if is_remarked
                else f"{'now computes' if one.is_head else 'no longer computes'} in vector registers"
            )
            yield _cause(ledger, "vectorisation" if is_remarked else "vector instructions", sites, predicate)
        if sites := _sites_with(ledger, one, other, Role.VECTOR_MOVE, _moves_in_pieces):
            yield _cause(ledger, "vector instructions", sites, f"{now} moves its data in vector registers")


def selects(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for the lines that choose by a conditional move on one side, and branch on the other."""
    for one, other in ledger.both_ways():
        if sites := _sites_with(ledger, one, other, Role.SELECT, _branches_more):
            ways = ["a conditional move", "a branch"][:: 1 if one.is_head else -1]
            yield _cause(ledger, "if-conversion", sites, f"now has {ways[0]} in place of {ways[1]}")


def register_copies(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the number of moves from one register to another differs."""
    copies = [side.with_role(Role.COPY) for side in ledger.sides]
    qualifier = ledger.qualifier([*copies[0], *copies[1]])
    old, new = map(ledger.unclaimed, copies)
    if (len(new) - len(old)) * ledger.change_in([*old, *new]) > 0:
        statement = f"Copies between registers {went(len(old), len(new))}{qualifier}"
        yield ledger.cause(REGISTER_ALLOCATION, statement, [*old, *new])


def encodings(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if instructions that differ only in registers and stack offsets differ in size.

    Two are taken for the same only if they come from the same Site.
    """
    groups: dict[tuple[Site, str], tuple[list[Instruction], list[Instruction]]] = defaultdict(
        lambda: ([], [])
    )
    for side in ledger.sides:
        for each in ledger.unclaimed(side.instructions):
            if each.flow == Flow.NEXT:
                groups[side.site_of[each] if ledger.has_places else (), each.shape][side.is_head].append(each)
    pairs = [
        (old, new)
        for group in groups.values()
        for old, new in zip(*group, strict=False)
        if old.size != new.size
    ]
    if change := ledger.change_in(code := [each for pair in pairs for each in pair]):
        length = "longer" if change > 0 else "shorter"
        statement = f"The same instructions are {length}, with other registers or stack offsets"
        yield ledger.cause(REGISTER_ALLOCATION, statement, code)


def _sites_with(
    ledger: Ledger, one: Side, other: Side, role: Role, is_alternative: Callable[[_Code, _Code], bool]
) -> list[Site]:
    """Return the Sites at which only `one` has instructions with a role, and `other` has other code.

    `is_alternative` is given the code of both at such a Site, and says whether the other's does the same job.
    """
    sites = []
    for site in dict.fromkeys(one.site_of[each] for each in ledger.unclaimed(one.with_role(role))):
        own, others = (ledger.unclaimed(side.at.get(site, ())) for side in (one, other))
        is_absent = not any(each.role is role for each in other.under.get(site, ()))
        is_prominent = sum(each.role is role for each in own) >= _LEAST_SHARE * max(len(own), len(others))
        if has_line(site) and others and is_absent and is_prominent and is_alternative(own, others):
            sites.append(site)
    return sites


def _branches_more(own: _Code, others: _Code) -> bool:
    return sum(each.flow == Flow.BRANCH for each in others) > sum(each.flow == Flow.BRANCH for each in own)


def _moves_in_pieces(own: _Code, others: _Code) -> bool:
    """Return whether the other side makes no more calls and tests, and so must move the data in pieces."""
    flows = [
        sorted(each.flow for each in code if each.flow not in (Flow.NEXT, Flow.JUMP))
        for code in (own, others)
    ]
    return flows[0] == flows[1]


def _is_remarked(ledger: Ledger, side: Side, site: Site) -> bool:
    """Return whether one side's compiler says that it vectorised straight code at a Site."""
    _, path, line = side.place_of(side.at[site][0])[-1]
    remarks = side.code.remarks.at(path, line) if side.code.remarks and ledger.has_remarks else ()
    return any(remark.kind == "block vectorisation" for remark in remarks)


def _cause(ledger: Ledger, kind: str, sites: list[Site], predicate: str) -> Cause:
    """Return a Cause that has all the code of some Sites, and says `predicate` of it."""
    sites.sort(key=lambda site: -abs(ledger.change_in(ledger.unclaimed(ledger.at(site)))))
    is_one_line = len({site[-1] for site in sites}) == 1
    return ledger.cause(
        kind,
        f"The code at {ledger.describe_all(sites)} {predicate}",
        (each for site in sites for each in ledger.at(site)),
        finding=f"`{ledger.line_of(sites[0])}` {predicate}" if is_one_line else None,
    )
