"""Detect the lines that the two sides compile to other kinds of instruction, or with other registers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import count_and_length, now_or_no_longer
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Site, has_line
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import Instruction

REGISTER_ALLOCATION = "register allocation"
_JUMPS = (Flow.BRANCH, Flow.JUMP)
_Code = Sequence[Instruction]
# A line is claimed whole, so the instructions in question must be this share of it. A macro's line has more.
_LEAST_SHARE = 0.1


def vector_code(ledger: Ledger) -> Iterator[Cause]:
    """Yield Causes for the lines, outside vectorised loops, that compute on vectors on one side only.

    Vectors that are only moved, as when a struct is copied, are no vectorisation.
    """
    for one, other in ledger.both_ways():
        now = now_or_no_longer(one.is_head)
        if sites := _sites_with(ledger, one, other, Role.VECTOR_WORK, lambda own, others: True):
            kind, predicate = "vector instructions", f"{now} computes in vector registers"
            if any(_is_remarked(ledger, one, site) for site in sites):
                kind, predicate = "vectorisation", f"is {now} vectorised"
            yield _cause(
                ledger, kind, sites, predicate, [*_code_at(ledger, sites), *ledger.lineless_vectors()]
            )


def selects(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for the lines that choose by a conditional move on one side, and branch on the other.

    Only the moves and the jumps are claimed, since what they choose between often has another line.
    """
    for one, other in ledger.both_ways():
        if sites := _sites_with(ledger, one, other, Role.SELECT, _branches_more):
            ways = ["a conditional move", "a branch"][:: 1 if one.is_head else -1]
            code = (each for site in sites for each in ledger.at(site))
            choices = [
                each for each in code if each.role is Role.SELECT or (each.flow in _JUMPS and not each.callee)
            ]
            yield _cause(ledger, "if-conversion", sites, f"now has {ways[0]} in place of {ways[1]}", choices)


def register_copies(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the number of moves from one register to another differs."""
    copies = [side.with_role(Role.COPY) for side in ledger.sides]
    qualifier = ledger.qualifier([*copies[0], *copies[1]])
    old, new = map(ledger.unclaimed, copies)
    if (len(new) - len(old)) * ledger.change_in([*old, *new]) > 0:
        statement = f"Copies between registers {count_and_length(old, new)}{qualifier}"
        yield ledger.cause(REGISTER_ALLOCATION, statement, [*old, *new])


def encodings(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if instructions that differ only in registers and stack offsets differ in size.

    Those from the same Site are paired first, and then those that are left.
    """
    pairs: list[tuple[Instruction, Instruction]] = []
    left = [
        [each for each in ledger.unclaimed(side.instructions) if each.flow in (Flow.NEXT, Flow.CALL)]
        for side in ledger.sides
    ]
    for is_by_site in (True, False):
        groups: dict[object, tuple[list[Instruction], list[Instruction]]] = defaultdict(lambda: ([], []))
        for side, instructions in zip(ledger.sides, left, strict=True):
            for each in instructions:
                groups[is_by_site and side.site_of[each], each.shape][side.is_head].append(each)
        pairs += (pair for old, new in groups.values() for pair in zip(old, new, strict=False))
        paired = set(chain(*pairs))
        left = [[each for each in instructions if each not in paired] for instructions in left]
    pairs = [(old, new) for old, new in pairs if old.size != new.size]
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


def _is_remarked(ledger: Ledger, side: Side, site: Site) -> bool:
    """Return whether one side's compiler says that it vectorised straight code at a Site."""
    _, path, line = side.place_of(side.at[site][0])[-1]
    remarks = side.code.remarks.at(path, line) if side.code.remarks and ledger.has_remarks else ()
    return any(remark.kind == "block vectorisation" for remark in remarks)


def _code_at(ledger: Ledger, sites: list[Site]) -> list[Instruction]:
    """Return both sides' unclaimed instructions from some Sites."""
    return ledger.unclaimed(each for site in sites for each in ledger.at(site))


def _cause(ledger: Ledger, kind: str, sites: list[Site], predicate: str, code: _Code) -> Cause:
    """Return a Cause that has `code`, and says `predicate` of the Sites that it is from."""
    sites.sort(key=lambda site: -abs(ledger.change_in(_code_at(ledger, [site]))))
    is_one_line = len({site[-1] for site in sites}) == 1
    return ledger.cause(
        kind,
        f"The code at {ledger.describe_all(sites)} {predicate}",
        code,
        finding=f"`{ledger.line_of(sites[0])}` {predicate}" if is_one_line else None,
    )
