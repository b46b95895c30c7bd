"""Detect the loops that only one side vectorises, unrolls, unswitches or splits, from the compilers' remarks.

A remark counts only for the loop whose own line it names, and only in a copy of that loop whose code bears
it out: a function that is inlined twice may have its loop vectorised once.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from optstat.causes.detect import loop_shapes
from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.loop_shapes import LoopChange, has_vectors
from optstat.causes.detect.phrases import now_or_no_longer, went, with_bytes
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Site
from optstat.causes.detect.source_loops import SourceLoop, unclaimed_in
from optstat.causes.rebuild.remarks import Remark
from optstat.code.decode.roles import Role
from optstat.code.functions.debug_names import is_same_function

# The kinds of remark, with the verb for each, in the order in which they may claim a loop. Vectorisation is
# first, since the remainder of a vectorised loop is often unrolled too.
_VERBS = {
    "vectorisation": "vectorised",
    "unswitching": "unswitched",
    "unrolling": "unrolled",
    "loop splitting": "split or versioned",
}
# Not every compiler remarks on these, so between two compilers a missing remark proves nothing.
_NOT_ALWAYS_REMARKED = ("unswitching", "loop splitting")
_OTHER_LENGTH = 1.2  # Loops whose lengths are closer than this may differ by their choice of instructions.
_LINES_BEFORE_TEST = 2  # clang names the line of `do` or `for (;;)`, which has no code.


def loop_causes(ledger: Ledger, loops: Sequence[SourceLoop]) -> Iterator[Cause]:
    """Yield a Cause for each of `loops` that the base and the head optimise differently.

    The compilers' remarks are used where both sides have them. Otherwise the difference is guessed from the
    machine code.
    """
    if not ledger.has_places:
        yield from loop_shapes.without_places(ledger)
        return
    tested = {site for loop in loops for site in loop.tests}
    copies = Counter(loop.first[-1] for loop in loops)
    for loop in loops:
        # A loop that came with an inlined call, or that another cause has claimed, is told there.
        if not all(unclaimed_in(ledger, loop, side) for side in ledger.sides):
            continue
        change = _remarked_change(ledger, loop, tested) if ledger.has_remarks else None
        if change := change or loop_shapes.change_of(ledger, loop):
            code = ledger.with_lineless(ledger.under(loop.sites))
            code += ledger.lineless_vectors() if change.kind == "vectorisation" else ()
            where = ledger.describe(loop.first)
            cause = ledger.cause(
                change.kind,
                f"The loop at {where} {change.predicate}{change.detail}",
                code,
                finding=f"the loop at `{ledger.line_of(loop.first)}` {change.predicate}",
                subject=where,
                plural=f"each of the loops at {{}} {change.predicate}",
            )
            if copies[loop.first[-1]] > 1 and (call := ledger.stack_of(loop.first)[0].line):
                sentence = with_bytes(f"{cause.statement}, in a copy under line {call}", cause.bytes)
                cause = replace(cause, sentence=sentence)
            yield cause


def _remarked_change(ledger: Ledger, loop: SourceLoop, tested: set[Site]) -> LoopChange | None:
    """Return what the remarks say differs about a loop, or None. `tested` has the tests of all loops."""
    sites = set(loop.tests)
    *callers, frame = loop.first
    for back in range(1, _LINES_BEFORE_TEST + 1):
        earlier = (*callers, frame._replace(line=frame.line - back))
        if earlier in tested or ledger.under([earlier]):
            break
        sites.add(earlier)
    remarks = {side: _remarks_at(ledger, side, sites, loop.first) for side in ledger.sides}
    is_one_family = ledger.base.code.family == ledger.head.code.family
    for kind in _VERBS:
        if kind in _NOT_ALWAYS_REMARKED and not is_one_family:
            continue
        done = {
            side: Counter(
                each.message
                for each in remarks[side]
                if each.kind == kind and _fits(ledger, loop, side, each)
            )
            for side in ledger.sides
        }
        if kind == "unrolling" and all(_is_vectorised(loop, side, remarks[side]) for side in ledger.sides):
            is_other = done[ledger.base] != done[ledger.head]
            change = _unrolling_of_vectorised(ledger, loop) if is_other else None
        elif all(done.values()):
            change = _difference(ledger, loop, kind, done[ledger.base], done[ledger.head])
        else:
            change = _gain_or_loss(ledger, loop, kind, done)
        if change:
            return change
    return None


def _remarks_at(ledger: Ledger, side: Side, sites: set[Site], near: Site) -> list[Remark]:
    """Return one side's remarks on the lines of `sites`, which lie as `near` does, in this function.

    Some compilers unroll a loop before they inline its function, and so remark on it under that one's name.
    """
    code, found = side.code, []
    for site in sorted(sites):
        known = site if ledger.under([site]) else near
        holder = next(each for each in (side, *ledger.sides) if known in each.under)
        place = holder.place_of(holder.under[known][0])[: len(known)]
        _, path, line = place[-1]
        for remark in code.remarks.at(path, line + site[-1].line - known[-1].line) if code.remarks else ():
            is_early = code.family.unrolls_before_inlining and remark.message.startswith("completely")
            holders = [name for name, _, _ in place[1:]] if is_early else []
            if is_same_function(remark.function, code.function.name) or any(
                is_same_function(name, remark.function) for name in holders
            ):
                found.append(remark)
    return found


def _fits(ledger: Ledger, loop: SourceLoop, side: Side, remark: Remark) -> bool:
    """Return whether a remark tells of an optimisation that this copy of a loop may have had."""
    if not remark.is_done:
        return False
    if remark.kind == "vectorisation":
        roles = (Role.VECTOR_WORK, Role.VECTOR_MOVE)
        return any(instruction.role in roles for instruction in unclaimed_in(ledger, loop, side))
    return remark.kind != "unrolling" or ("completely" in remark.message) != bool(loop.bodies.get(side))


def _is_vectorised(loop: SourceLoop, side: Side, remarks: list[Remark]) -> bool:
    is_remarked = any(remark.kind == "vectorisation" and remark.is_done for remark in remarks)
    return is_remarked and any(map(loop_shapes.touches_vectors, loop.innermost(side)))


def _unrolling_of_vectorised(ledger: Ledger, loop: SourceLoop) -> LoopChange | None:
    """Return how the unrolling of a loop differs that both sides vectorise, if its code shows that.

    It is several loops of machine code, and a remark does not say which it means. So their lengths are told.
    """
    facts = []
    for name, has_vectors_too in (("vector", True), ("scalar", False)):
        before, after = (
            sum(
                len(body.instructions)
                for body in loop.innermost(side)
                if loop_shapes.touches_vectors(body) == has_vectors_too
            )
            for side in ledger.sides
        )
        if max(before, after) > _OTHER_LENGTH * min(before, after):
            facts.append(f"the instructions in its {name} loops {went(before, after)}")
    predicate = "is still vectorised, but unrolled differently"
    return LoopChange("unrolling", predicate, f" ({', '.join(facts)})") if facts else None


def _gain_or_loss(
    ledger: Ledger, loop: SourceLoop, kind: str, done: dict[Side, Counter[str]]
) -> LoopChange | None:
    """Return the change of a loop if just one side has messages in `done`, and the code agrees with that."""
    for one, other in ledger.both_ways():
        if not done[one] or not loop.bodies.get(other):
            continue
        with_it, without = (unclaimed_in(ledger, loop, side) for side in (one, other))
        if kind == "vectorisation":
            is_borne_out = not any(has_vectors(body.instructions) for body in loop.bodies[other])
        else:
            copies = len(loop.bodies.get(one, ()))
            is_borne_out = len(with_it) > len(without) or copies != len(loop.bodies[other])
            is_borne_out |= kind == "unswitching" and copies > 1  # The other may have copies from threading.
        if not is_borne_out:
            continue
        message = next(iter(done[one]))
        verb = "peeled" if all(each.startswith("peeled") for each in done[one]) else _VERBS[kind]
        if one.is_head:  # A message is worth quoting only if it has a figure, such as the vector width.
            detail = message if any(map(str.isdigit, message)) else None
        else:
            detail = _reason_against(ledger, loop, kind) or (
                f"before: {message}" if kind == "unrolling" else None
            )
        return LoopChange(
            kind, f"is {now_or_no_longer(one.is_head)} {verb}", f" ({detail})" if detail else ""
        )
    return None


def _reason_against(ledger: Ledger, loop: SourceLoop, kind: str) -> str | None:
    """Return why the head's compiler did not optimise a loop, if it says so and can mean no other loop."""
    bodies = loop.bodies[ledger.head]
    if len(bodies) != 1 or bodies[0].inner:
        return None
    for sites in ({loop.first}, loop.sites):
        remarks = _remarks_at(ledger, ledger.head, sites, loop.first)
        if reasons := [each.message for each in remarks if each.kind == kind and not each.is_done]:
            return reasons[0]
    return None


def _difference(
    ledger: Ledger, loop: SourceLoop, kind: str, old: Counter[str], new: Counter[str]
) -> LoopChange | None:
    """Return how a loop differs although both sides applied the optimisation `kind` to it, or None.

    `old` and `new` count the messages on it, which can be compared only within one family of compilers.
    """
    verb = _VERBS[kind]
    # The remarks are on all inlined copies of the loop, so this one must show the difference too.
    before, after = (
        sum(len(body.instructions) for body in loop.bodies.get(side, ())) for side in ledger.sides
    )
    is_reshaped = before != after or ledger.change_in(ledger.unclaimed(ledger.under(loop.sites)))
    if is_reshaped and ledger.base.code.family == ledger.head.code.family:
        if set(old) != set(new):
            gained = [f"now: {message}" for message in new if message not in old]
            lost = [f"before: {message}" for message in old if message not in new]
            return LoopChange(kind, f"is {verb} differently", f" ({'; '.join(gained[:1] + lost[:1])})")
        is_far_apart = max(before, after) >= _OTHER_LENGTH * min(before, after)
        if is_far_apart and (new.total() - old.total()) * (after - before) > 0:
            counts = f" (the instructions in its machine loops {went(before, after)})"
            return LoopChange(kind, f"is {verb} {'more' if after > before else 'less'}", counts)
    if kind == "vectorisation":
        # clang does not remark that it checks pointers at run time, so the code must show it.
        had_copy, has_copy = (
            any(not loop_shapes.touches_vectors(body) for body in loop.innermost(side))
            for side in ledger.sides
        )
        if had_copy != has_copy:
            predicate = f"is still vectorised, but {now_or_no_longer(has_copy)} has a scalar copy"
            return LoopChange(kind, predicate, ", as for a remainder or for pointers that may alias")
    return None
