"""Guess from the shape of the machine code, without remarks, that only one side has optimised a loop."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import now_or_no_longer, quoted, times, went, with_bytes
from optstat.causes.detect.side import LoopBody, Side
from optstat.causes.detect.source_loops import SourceLoop, unclaimed_in
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import Instruction

_UNROLLED_LENGTH = 1.8  # A body that is at least this many times as long as the other side's looks unrolled.
_SAME_LENGTH = 1.4  # Bodies that differ by less are taken to do as many iterations.
_FEWEST_PEELED, _PEELED_SHARE = 3, 0.3  # instructions, and their share of the change in the loop's lines

_Bodies = dict[Side, list[LoopBody]]


class LoopChange(NamedTuple):
    """A LoopChange says what became of a loop. Its `predicate` and `detail` complete "The loop ..."."""

    kind: str
    predicate: str
    detail: str = ""


def has_vectors(instructions: Iterable[Instruction]) -> bool:
    """Return whether code computes on vectors. Moving them does not count, since a struct is copied so."""
    return any(instruction.role is Role.VECTOR_WORK for instruction in instructions)


def touches_vectors(body: LoopBody) -> bool:
    """Return whether a loop computes on vectors or moves them."""
    return any(instruction.role in (Role.VECTOR_WORK, Role.VECTOR_MOVE) for instruction in body.instructions)


def change_of(ledger: Ledger, loop: SourceLoop) -> LoopChange | None:
    """Return what the shape of one loop suggests, of the changes that no remark would tell."""
    bodies = {side: _unclaimed(ledger, loop.innermost(side)) for side in ledger.sides}
    if any(len(bodies[side]) != len(loop.bodies.get(side, ())) for side in ledger.sides):
        return None
    if not ledger.has_remarks:
        everything = {side: unclaimed_in(ledger, loop, side) for side in ledger.sides}
        if change := _vectorised(ledger, bodies) or _unrolled(ledger, bodies, everything):
            return change
    is_remarked = ledger.has_remarks and all(side.code.family.remarks_on_unswitching for side in ledger.sides)
    return (None if is_remarked else _unswitched(ledger, bodies)) or _peeled(ledger, loop, bodies)


def without_places(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause without bytes if, without source lines, one side's loops look optimised."""
    bodies = {
        side: _unclaimed(ledger, (body for body in side.loops if not body.inner)) for side in ledger.sides
    }
    everything = {side: side.instructions for side in ledger.sides}
    if (
        change := _vectorised(ledger, bodies)
        or _unswitched(ledger, bodies)
        or _unrolled(ledger, bodies, everything)
    ):
        yield Cause(change.kind, with_bytes(f"A loop {change.predicate}{change.detail}", None))


def _unclaimed(ledger: Ledger, bodies: Iterable[LoopBody]) -> list[LoopBody]:
    """Return the loops of whose conditional jumps no cause has any."""
    return [body for body in bodies if len(ledger.unclaimed(body.branches)) == len(body.branches)]


def _vectorised(ledger: Ledger, bodies: _Bodies) -> LoopChange | None:
    """Return a change if both sides have loops among `bodies`, and only those of one compute on vectors."""
    counts = {
        side: sum(each.role is Role.VECTOR_WORK for body in bodies[side] for each in body.instructions)
        for side in ledger.sides
    }
    for one, other in ledger.both_ways():
        if counts[one] and not counts[other] and bodies[other]:
            evidence = f" (its vector operations {went(counts[ledger.base], counts[ledger.head])})"
            return LoopChange(
                "vectorisation", f"is probably {now_or_no_longer(one.is_head)} vectorised", evidence
            )
    return None


def _unswitched(ledger: Ledger, bodies: _Bodies) -> LoopChange | None:
    """Return a change if one side has a loop once, and the other has copies with fewer branches."""
    for one, other in ledger.both_ways():
        if _look_unswitched(bodies[one], bodies[other]):
            how = (
                f" (it {'has' if one.is_head else 'had'} {len(bodies[one])} copies, each with fewer branches)"
            )
            return LoopChange("unswitching", f"is probably {now_or_no_longer(one.is_head)} unswitched", how)
    return None


def _peeled(ledger: Ledger, loop: SourceLoop, bodies: _Bodies) -> LoopChange | None:
    """Return a change if a loop's size changes mostly by the copies of its body that lie outside it."""
    lengths = [sum(len(body.instructions) for body in of_side) for of_side in bodies.values()]
    if not min(lengths) or max(lengths) > _SAME_LENGTH * min(lengths):  # An unrolled loop has a remainder.
        return None
    copies = []
    for side in ledger.sides:
        inside = {each for body in bodies[side] for each in body.instructions}
        # The line of `for` has the loop's set-up too, which is no copy.
        kinds = {(side.site_of[each], each.mnemonic) for each in inside if each.role is Role.OTHER}
        outside = (
            each
            for each in unclaimed_in(ledger, loop, side)
            if each not in inside and each.role is Role.OTHER
        )
        of_body = (each for each in outside if side.site_of[each] != loop.first)
        copies.append([each for each in of_body if (side.site_of[each], each.mnemonic) in kinds])
    old, new = copies
    whole = ledger.change_in(ledger.unclaimed(ledger.under(loop.sites)))
    if (
        abs(len(new) - len(old)) < _FEWEST_PEELED
        or not whole
        or ledger.change_in(old + new) / whole < _PEELED_SHARE
    ):
        return None
    predicate = f"probably has {'more' if len(new) > len(old) else 'less'} of an iteration peeled off"
    return LoopChange(
        "peeling", predicate, f" (copies of its instructions outside it {went(len(old), len(new))})"
    )


def _look_unswitched(copies: list[LoopBody], originals: list[LoopBody]) -> bool:
    if len(originals) != 1 or len(copies) < 2:
        return False
    return all(0 < len(copy.branches) < len(originals[0].branches) for copy in copies)


def _unrolled(
    ledger: Ledger, bodies: _Bodies, everything: dict[Side, list[Instruction]]
) -> LoopChange | None:
    """Return a change if one side has a single loop, and the other repeats its body.

    `everything` has each side's code that may have come from the loop.
    """
    for one, other in ledger.both_ways():
        callees = [set(_calls_in(everything[side])) for side in (one, other)]
        # With several loops it is not known which one became which.
        if (
            len(bodies[other]) != 1
            or _look_unswitched(bodies[one], bodies[other])
            or callees[0] != callees[1]
        ):
            continue
        when = "now" if one.is_head else "before"
        clause = _evidence_of_unrolling(bodies[other][0], bodies[one], everything[one], when)
        straight, rolled = len(everything[one]), len(everything[other])
        if ledger.has_places and not (clause or bodies[one]) and straight >= _UNROLLED_LENGTH * rolled:
            clause = f"{straight} instructions without a loop {when}, against {rolled}"
        if clause:
            return LoopChange(
                "unrolling", f"is probably {now_or_no_longer(one.is_head)} unrolled", f" ({clause})"
            )
    return None


def _evidence_of_unrolling(
    rolled: LoopBody, loops: list[LoopBody], code: list[Instruction], when: str
) -> str | None:
    """Return a clause such as "its body calls `f` 4 times now" if a loop looks unrolled, or else None.

    `rolled` is the loop in the build that did not unroll it. `code` is what came of it in the other build,
    and `loops` are the innermost loops in that. `when` is the word "now" or "before".

    If `rolled` makes calls, it looks unrolled when `code` makes each of them at least twice as often. If it
    makes none, it looks unrolled when one of `loops` has about twice as many instructions, or more.
    """
    calls_once = _calls_in(rolled.instructions)
    if calls_once:
        # A loop that was unrolled completely is no loop any more.
        candidates = [_calls_in(body.instructions) for body in loops] or [_calls_in(code)]
        most = max(candidates, key=lambda calls: sum(calls[callee] for callee in calls_once))
        if any(most[callee] < 2 * count for callee, count in calls_once.items()):
            return None
        first = next(iter(calls_once))
        return f"its body calls {quoted(first)} {times(most[first])} {when}"
    longest = max((len(body.instructions) for body in loops), default=0)
    if longest < _UNROLLED_LENGTH * len(rolled.instructions):
        return None
    return f"its body has {longest} instructions {when}, against {len(rolled.instructions)}"


def _calls_in(instructions: Iterable[Instruction]) -> Counter[str]:
    """Return how many calls of each function some code has."""
    return Counter(instruction.callee for instruction in instructions if instruction.callee)
