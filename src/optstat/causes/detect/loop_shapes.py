"""Guess from the shape of the machine code, without remarks, that only one side has optimised a loop."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.loop_bodies import (
    LoopBody,
    LoopsBySide,
    SourceLine,
    describe_line,
    is_from,
    lines_of_loop,
)
from optstat.causes.detect.phrases import now_or_no_longer, quoted, times, with_bytes
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.rules import Trait

_UNROLLED_LENGTH = 1.8  # A body that is at least this many times as long as the other side's looks unrolled.


def vectorised_or_unrolled(ledger: Ledger, loops: LoopsBySide) -> Iterator[Cause]:
    """Yield a Cause if a loop looks vectorised or unrolled in only one of a function's two versions.

    This is a guess from the machine code of the innermost loops. `ledger` holds the base and head versions,
    and `loops` has the loops of each. Unrolling is checked only if no change in vectorisation is found.
    """
    innermost = {code: _unclaimed_innermost(ledger, code, loops) for code in loops}
    vector_counts = {
        code: sum(instruction.has(Trait.VECTOR) for body in bodies for instruction in body.instructions)
        for code, bodies in innermost.items()
    }
    for is_head, one, other in ledger.both_ways():
        if vector_counts[one] > 1 and not vector_counts[other] and innermost[other]:
            before, after = (vector_counts[code] for code in ledger.sides)
            evidence = f"vector instructions in loops went {before} → {after}"
            yield Cause("vectorisation", f"A loop is {now_or_no_longer(is_head)} vectorised: {evidence}")
            return
    for is_head, one, other in ledger.both_ways():
        # With several loops it is not known which one became which.
        if (
            len(innermost[other]) != 1
            or _look_unswitched(innermost[one], innermost[other])
            or set(one.function.calls) != set(other.function.calls)
        ):
            continue
        when = "now" if is_head else "before"
        if clause := _evidence_of_unrolling(innermost[other][0], innermost[one], one, when):
            yield Cause("unrolling", f"A loop is probably {now_or_no_longer(is_head)} unrolled: {clause}")


def unswitched(ledger: Ledger, loops: LoopsBySide) -> Iterator[Cause]:
    """Yield a Cause for each loop that looks unswitched in only one of a function's two versions.

    Unswitching moves a condition out of a loop, by making a copy of the loop for each outcome. So this looks
    for one loop that corresponds to several copies with fewer branches. `ledger` holds the base and head
    versions, and `loops` has the loops of each.
    """
    by_line = {code: _loops_by_first_test(ledger, code, loops) for code in loops}
    for is_head, one, other in ledger.both_ways():
        for line, copies in by_line[one].items():
            if not _look_unswitched(copies, by_line[other].get(line, [])):
                continue
            change = ledger.claim(partial(is_from, lines=lines_of_loop(line, loops))) if line else None
            subject = f"The loop at {describe_line(line, ledger.head.function)}" if line else "A loop"
            how = f"it {'has' if is_head else 'had'} {len(copies)} copies, each with fewer branches"
            sentence = f"{subject} is probably {now_or_no_longer(is_head)} unswitched ({how})"
            yield Cause("unswitching", with_bytes(sentence, change), change)


def _unclaimed_innermost(ledger: Ledger, code: FunctionCode, loops: LoopsBySide) -> list[LoopBody]:
    """Return the innermost loops of `code` that have no instruction already attributed to a cause."""
    unclaimed = set(ledger.unclaimed(code))
    return [body for body in loops[code] if body.is_innermost and unclaimed.issuperset(body.instructions)]


def _loops_by_first_test(
    ledger: Ledger, code: FunctionCode, loops: LoopsBySide
) -> dict[SourceLine | None, list[LoopBody]]:
    """Group the innermost loops of `code` by the lowest source line that any of their branches comes from.

    Copies of one source loop thus share a group. Loops whose lines are unknown go under None. A loop is left
    out if it has no conditional branch, or if `ledger` has already attributed a part of it to a cause.
    """
    groups: dict[SourceLine | None, list[LoopBody]] = {}
    for body in _unclaimed_innermost(ledger, code, loops):
        if body.branches:
            lines = [branch.place[-1][1:] for branch in body.branches if branch.place and branch.place[-1][2]]
            groups.setdefault(min(lines) if lines and ledger.has_places else None, []).append(body)
    return groups


def _look_unswitched(copies: list[LoopBody], originals: list[LoopBody]) -> bool:
    """Return whether `copies` look like the result of unswitching the loop in `originals`.

    That needs exactly one original and at least two copies. Each copy must have fewer conditional branches
    than the original.
    """
    if len(originals) != 1 or len(copies) < 2:
        return False
    return all(len(copy.branches) < len(originals[0].branches) for copy in copies)


def _evidence_of_unrolling(
    rolled: LoopBody, loops: list[LoopBody], code: FunctionCode, when: str
) -> str | None:
    """Return a clause such as "its body calls `f` 4 times now" if a loop looks unrolled, or else None.

    `rolled` is the loop in the build that did not unroll it. `code` is the same function in the other build,
    and `loops` are the innermost loops of `code`. `when` is the word "now" or "before", for use in the
    clause.

    If `rolled` makes calls, it looks unrolled when `code` makes each of them at least twice as often. If it
    makes none, it looks unrolled when one of `loops` has about twice as many instructions, or more.
    """
    calls_once = _calls_in(rolled)
    if calls_once:
        # A loop that was unrolled completely is no loop any more, so its calls are the function's.
        candidates = [_calls_in(body) for body in loops] or [code.function.calls]
        most = max(candidates, key=lambda calls: sum(calls[callee] for callee in calls_once))
        if any(most[callee] < 2 * count for callee, count in calls_once.items()):
            return None
        first = next(iter(calls_once))
        return f"its body calls {quoted(first)} {times(most[first])} {when}"
    longest = max((len(body.instructions) for body in loops), default=0)
    if longest < _UNROLLED_LENGTH * len(rolled.instructions):
        return None
    return f"its body has {longest} instructions {when}, against {len(rolled.instructions)}"


def _calls_in(body: LoopBody) -> Counter[str]:
    """Return how many calls of each function a loop's body has."""
    return Counter(instruction.callee for instruction in body.instructions if instruction.callee)
