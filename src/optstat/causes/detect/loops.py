"""Detect the loops that only one side vectorises, unrolls, unswitches or splits, mostly from remarks."""

from collections.abc import Iterator, Sequence
from functools import partial

from optstat.causes.detect import loop_shapes
from optstat.causes.detect.inlining import is_same_function
from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.loop_bodies import (
    LoopsBySide,
    SourceLine,
    describe_line,
    is_from,
    lines_of_loop,
    loops_of,
)
from optstat.causes.detect.phrases import now_or_no_longer, with_bytes
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.rules import Trait

# The kinds of remark, with the verb for each, in the order in which they may claim a loop. Vectorisation is
# first, since the remainder of a vectorised loop is often unrolled too.
_VERBS = {
    "vectorisation": "vectorised",
    "unswitching": "unswitched",
    "unrolling": "unrolled",
    "loop splitting": "split or versioned",
    "block vectorisation": "vectorised",
}
# Not every compiler remarks on these, so between two compilers a missing remark proves nothing.
_NOT_ALWAYS_REMARKED = ("unswitching", "loop splitting")


def loop_causes(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each loop that the base and the head optimise differently, as by vectorising it.

    The compilers' optimisation remarks are used where both sides have them. Otherwise the difference is
    guessed from the machine code.
    """
    loops = {code: list(loops_of(code.function)) for code in ledger.sides}
    if ledger.has_remarks:
        remarks = remarks_on_function(ledger.base), remarks_on_function(ledger.head)
        for kind in _VERBS:
            if kind not in _NOT_ALWAYS_REMARKED or ledger.base.family == ledger.head.family:
                yield from _remarked_causes(ledger, loops, kind, *remarks)
    else:
        yield from loop_shapes.vectorised_or_unrolled(ledger, loops)
    if not all(code.family.remarks_on_unswitching for code in ledger.sides):
        yield from loop_shapes.unswitched(ledger, loops)


def remarks_on_function(code: FunctionCode) -> list[Remark]:
    """Return the compiler's optimisation remarks that are about the function `code`.

    They are picked from `code.remarks`, which covers the whole module. Some compilers unroll a loop before
    they inline its function, and so report the unrolling under that function's name. For such a compiler,
    "completely unrolled" remarks on the functions inlined into `code` are returned too.
    """
    inlined = {function for i in code.function.instructions for function, _, _ in i.place[1:]}
    return [
        remark
        for remark in code.remarks or ()
        if is_same_function(remark.function, code.function.name)
        or (
            code.family.unrolls_before_inlining
            and remark.message.startswith("completely unrolled")
            and remark.function in inlined
        )
    ]


def _remarked_causes(
    ledger: Ledger, loops: LoopsBySide, kind: str, in_base: Sequence[Remark], in_head: Sequence[Remark]
) -> Iterator[Cause]:
    """Yield a Cause for each loop or block where the optimisation `kind` differs between base and head.

    `kind` is a name such as "unrolling". The differences are found by comparing `in_base` and `in_head`, the
    compiler's remarks on the function in each build. `loops` has each build's loops.

    If there is debug information, the instructions of each Cause are marked as explained in `ledger`. A loop
    is then skipped unless both builds still have unexplained instructions from it.
    """
    is_block = kind == "block vectorisation"
    old, new = (_messages_by_line(remarks, kind, is_done=True) for remarks in (in_base, in_head))
    missed = _messages_by_line(in_head, kind, is_done=False)
    for line in sorted(old.keys() | new.keys()):
        lines = {line} if is_block else lines_of_loop(line, loops)
        # A loop that came with an inlined call, or that another cause has claimed, is told there.
        is_unclaimed = all(any(is_from(i, lines) for i in ledger.unclaimed(code)) for code in ledger.sides)
        if ledger.has_places and not is_unclaimed:
            continue
        predicate: str | None
        if line not in old:
            detail = new[line][0]  # It is worth quoting only if it has a figure, such as the vector width.
            predicate = f"is now {_VERBS[kind]}" + (f" ({detail})" if any(map(str.isdigit, detail)) else "")
        elif line not in new:
            # The reason is best taken from the loop's own line, and else from any line inside the loop.
            reason = next((missed[each][0] for each in (line, *sorted(lines)) if each in missed), None)
            predicate = f"is no longer {_VERBS[kind]}" + (f" ({reason})" if reason else "")
        else:
            predicate = None if is_block else _difference(ledger, loops, kind, line, old[line], new[line])
        if predicate:
            change = ledger.claim(partial(is_from, lines=lines)) if ledger.has_places else None
            subject = f"The {'code' if is_block else 'loop'} at {describe_line(line, ledger.head.function)}"
            yield Cause(kind.removeprefix("block "), with_bytes(f"{subject} {predicate}", change), change)


def _difference(
    ledger: Ledger, loops: LoopsBySide, kind: str, line: SourceLine, old: list[str], new: list[str]
) -> str | None:
    """Say how the loop at `line` differs, given that both builds applied the optimisation `kind` to it.

    Return text that completes "The loop ...", such as "is unrolled differently (...)". Return None if no
    difference is found.

    `old` and `new` are the compiler's messages about the loop in the base and the head. A difference in them
    counts only if the compilers are of one family, such as gcc. For vectorisation, it also counts if only one
    build keeps a scalar copy of the loop.
    """
    if set(old) != set(new) and ledger.base.family == ledger.head.family:
        gained = [f"now: {message}" for message in new if message not in old]
        lost = [f"before: {message}" for message in old if message not in new]
        return f"is {_VERBS[kind]} differently ({'; '.join(gained[:1] + lost[:1])})"
    if kind == "vectorisation":
        # clang does not remark that it checks pointers at run time, so the code must show it.
        had_copy, has_copy = (_has_scalar_copy(code, line, loops) for code in ledger.sides)
        if had_copy != has_copy:
            has = f"{now_or_no_longer(has_copy)} has"
            return f"is still vectorised, but {has} a scalar copy, as for pointers that may alias"
    return None


def _messages_by_line(remarks: Sequence[Remark], kind: str, *, is_done: bool) -> dict[SourceLine, list[str]]:
    """Return the distinct messages of the compiler's remarks on the optimisation `kind`, by source line.

    `is_done` chooses the remarks that say it was applied (True), or those that say why it was not (False).
    """
    messages: dict[SourceLine, list[str]] = {}
    for remark in remarks:
        if (remark.kind, remark.is_done) == (kind, is_done):
            messages.setdefault((remark.file, remark.line), []).append(remark.message)
    return {line: list(dict.fromkeys(texts)) for line, texts in messages.items()}


def _has_scalar_copy(code: FunctionCode, line: SourceLine, loops: LoopsBySide) -> bool:
    """Return whether the function `code` has a copy of the loop at `line` without vector instructions.

    `loops[code]` has the loops in the function's machine code. Only innermost loops are considered.
    """
    return any(
        body.is_innermost
        and any(is_from(branch, {line}) for branch in body.branches)
        and not any(instruction.has(Trait.VECTOR) for instruction in body.instructions)
        for body in loops[code]
    )
