"""Detect the calls that one side makes and that the other side has inlined."""

from collections.abc import Iterator
from dataclasses import replace

from optstat.causes.detect.inlining_search import Inlining, InliningSearch, says_inlined
from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import (
    now_or_no_longer,
    quoted,
    quoted_template,
    times,
    with_bytes,
)
from optstat.causes.detect.sites import has_line
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.roles import Role
from optstat.code.decode.rules import CATEGORY_BITS
from optstat.code.functions.debug_names import is_same_function, own_name
from optstat.code.source.disassembly import Function, Instruction
from optstat.model.histogram import CATEGORIES
from optstat.model.text.wording import some_of

INLINING = "inlining"
_EXCESS, _FEWEST_EXCESS_BYTES = 1.5, 128  # A copy that is larger by this has brought other changes with it.


def inlining_causes(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each callee that is inlined in one version of a function and called in the other.

    If `f` was inlined and brought an inlined `g` with it, the bytes of `g` are counted under `f`.
    """
    if not ledger.has_places:
        for inlining, calling in ledger.both_ways():
            for callee in calling.code.function.calls:
                if cause := _by_call_counts(ledger, Inlining(callee, inlining, calling)):
                    yield cause
        return
    for found in InliningSearch(ledger).inlinings():
        ledger.release(found.instructions)  # They were claimed so that no deeper call would get them.
        yield _cause_of(ledger, found)


def inlining_finding(callee: str, *, is_in_head: bool, is_sure: bool = True) -> str:
    """Return the words for a callee's inlining that all its callers, and its own copy, have in common."""
    return (
        f"{quoted_template(callee)} is {'' if is_sure else 'probably '}{now_or_no_longer(is_in_head)} inlined"
    )


def could_hold(code: FunctionCode, callee: Function) -> bool:
    """Guess from the instructions whether the function `code` could contain an inlined copy of `callee`.

    It must have at least half of the callee's kinds of arithmetic, and make calls if the callee does.
    """
    present, needed = (
        {each.mnemonic for each in function.instructions if _is_telling(each)}
        for function in (code.function, callee)
    )
    return 2 * len(present & needed) >= len(needed) and bool(code.function.calls or not callee.calls)


def _is_telling(instruction: Instruction) -> bool:
    """Return whether an instruction shows whose code it is, as moves, frames and jumps do not."""
    is_arithmetic = instruction.traits & CATEGORY_BITS == CATEGORIES.index("arithmetic")
    return is_arithmetic and instruction.role in (Role.OTHER, Role.SELECT, Role.VECTOR_WORK)


def _cause_of(ledger: Ledger, found: Inlining) -> Cause:
    """Return the Cause for the inlinings of one callee."""
    is_head = found.inlining.is_head
    how = "partly inlined" if found.is_partial else "inlined"
    now = now_or_no_longer(is_head)
    cause = ledger.cause(
        INLINING,
        f"{quoted(found.callee)} is {now} {how}{_clause_on_sites(ledger, found)}",
        found.instructions,
        finding=inlining_finding(found.callee, is_in_head=is_head),
        subject=quoted_template(found.callee),
        plural=f"it {now} inlines {{}}",
    )
    clauses = _clause_on_own_copy(ledger, found.callee) + _clause_on_excess(found, cause.bytes or 0)
    return replace(cause, sentence=f"{cause.sentence} here{clauses}", statement="")


def _clause_on_sites(ledger: Ledger, found: Inlining) -> str:
    """Return the words that follow "inlined", on how often and where, such as " twice, at lines 4, 5"."""
    sites = list(dict.fromkeys(found.sites))
    is_direct = all(len(site) == 1 for site in sites)
    lines = sorted({line for site in sites if (line := ledger.stack_of(site)[0].line)})
    numbers = f"{'lines' if len(lines) > 1 else 'line'} {some_of(map(str, lines))}"
    where = f" {'at' if is_direct else 'under'} {numbers}" if lines else ""
    if not is_direct and len({site[-1] for site in sites}) == 1 and has_line(sites[0]):
        where = f" at {ledger.describe(sites[0])},{where}".rstrip(",")
    name, calling = own_name(found.callee), found.calling
    kept = [
        copy
        for copy in calling.copies
        if copy[1] == name
        and copy[0] not in sites
        and is_same_function(calling.symbol_of(copy), found.callee)
    ]
    if not found.is_countable:
        return f" in some of its places,{where}".rstrip(",") if kept else where
    if kept:
        count = (
            f"{len(sites)} more"
            if found.inlining.is_head
            else f"{len(sites)} of its {len(sites) + len(kept)}"
        )
        return f" in {count} {'place' if count == '1 more' else 'places'},{where}".rstrip(",")
    return f" {times(len(sites))},{where}".rstrip(",") if found.inlining.is_head and len(sites) > 1 else where


def _clause_on_excess(found: Inlining, change: int) -> str:
    """Return a clause if the inlined copies are much larger than the function by itself, or else ""."""
    own = found.calling.code.file.function(found.callee).size
    if (
        not own
        or not found.is_countable
        or abs(change) < max(_EXCESS * own * len(found.sites), _FEWEST_EXCESS_BYTES)
    ):
        return ""
    return f"; as a function it has only {own:,} bytes, so the code inside it changed too"


def _by_call_counts(ledger: Ledger, candidate: Inlining) -> Cause | None:
    """Return a Cause without bytes if one side calls a function less often, and seems to hold its code.

    This is for code without debug information.
    """
    callee, inlining, calling = candidate.callee, candidate.inlining.code, candidate.calling.code
    made, left = calling.function.calls[callee], inlining.function.calls[callee]
    if left >= made:
        return None
    has_grown = inlining.function.size > calling.function.size
    # A function that the whole program has lost may have been inlined from another module, as under LTO.
    is_absorbed = has_grown and not left and calling.is_in_run(callee) and not inlining.is_in_run(callee)
    if not is_absorbed and not calling.file.defines(callee):
        return None
    if inlining.remarks is not None:
        if not any(says_inlined(remark, callee) for remark in inlining.remarks.on(inlining.function.name)):
            return None
    elif left and not has_grown:
        return None  # The calls may only have been merged.
    elif not is_absorbed and not could_hold(inlining, calling.file.function(callee)):
        return None  # The call may have been dead code.
    is_head, is_sure = candidate.inlining.is_head, inlining.remarks is not None
    before, after = (made, left) if is_head else (left, made)
    sentence = (
        f"{quoted(callee)} is {'' if is_sure else 'probably '}{now_or_no_longer(is_head)} inlined: "
        f"calls went {before} → {after}{_clause_on_own_copy(ledger, callee)}"
    )
    finding = inlining_finding(callee, is_in_head=is_head, is_sure=is_sure)
    return Cause(INLINING, with_bytes(sentence, None), None, finding)


def _clause_on_own_copy(ledger: Ledger, callee: str) -> str:
    """Return a clause such as ", -48 for `f` itself" if the standalone copy of `callee` came or went.

    The number is the change in bytes from the base to the head. The result is "" if both builds define the
    function, or neither does.
    """
    files = [side.code.file for side in ledger.sides]
    if files[0].defines(callee) == files[1].defines(callee):
        return ""
    old, new = (file.function(callee).size for file in files)
    return f", {new - old:+,} for {quoted(callee)} itself"
