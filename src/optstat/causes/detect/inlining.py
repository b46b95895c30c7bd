"""Detect the calls that one side makes and that the other side has inlined.

A *site* is the Place of a call: its line, with the lines of the inlined calls that lead to it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import in_bytes, now_or_no_longer, quoted, times
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.functions.names import demangled, split_name, without_brackets
from optstat.code.source.disassembly import Function, Instruction, Place
from optstat.model.text.wording import some_of

_DEEPEST_INLINING = 8  # the levels that are searched for a call that was merged with another
# Nearly every function has these, so they do not show whose code it is.
_COMMON_MNEMONICS = re.compile("mov|ret|push|pop|nop|jmp|call|leave|endbr|ld|st|b$|bl$|bx$|\\.")


@dataclass(frozen=True)
class _Candidate:
    """A callee that the side `calling` calls, and that the side `inlining` may have inlined."""

    callee: str
    inlining: FunctionCode
    calling: FunctionCode
    is_inlined_in_head: bool


def inlining_causes(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each callee that is inlined in one version of a function and called in the other.

    `ledger` holds the two versions, base and head. If `f` was inlined and brought an inlined `g` with it, the
    bytes of `g` are counted under `f`.
    """
    calls = [
        (len(call.place), _Candidate(call.callee, inlining, calling, is_head))
        for is_head, inlining, calling in ledger.both_ways()
        for call in calling.function.instructions
        if call.callee
    ]
    detect = _by_places if ledger.has_places else _by_call_counts
    for candidate in dict.fromkeys(candidate for _, candidate in sorted(calls, key=lambda call: call[0])):
        if cause := detect(ledger, candidate):
            yield cause


@cache
def is_same_function(name: str, symbol: str) -> bool:
    """Return whether `name` and the linker symbol `symbol` refer to the same function.

    `name` comes from debug information or from a compiler's remark. For a C++ function it need not be
    mangled: `f` and `int f(int)` both match the symbol `_Z1fi`.
    """
    name = split_name(name).function
    return name == symbol or (
        symbol.startswith("_Z")
        and not name.startswith("_Z")
        and _bare_name(name) == _bare_name(demangled(symbol) or symbol)
    )


def says_inlined(remark: Remark, callee: str) -> bool:
    """Return whether a remark says that a call of this function was inlined."""
    return bool(remark.is_done and remark.callee and is_same_function(remark.callee, callee))


def could_hold(code: FunctionCode, callee: Function) -> bool:
    """Guess from the instructions whether the function `code` could contain an inlined copy of `callee`.

    Return True if `code` uses at least half of the mnemonics that `callee` uses, not counting very common
    ones such as `mov`. But return False if `callee` makes calls and `code` makes none.
    """
    present, needed = (
        {i.mnemonic for i in function.instructions if not _COMMON_MNEMONICS.match(i.mnemonic)}
        for function in (code.function, callee)
    )
    return 2 * len(present & needed) >= len(needed) and bool(code.function.calls or not callee.calls)


def _bare_name(signature: str) -> str:
    """Return the name in a C++ signature, without its scope, parameters and template arguments."""
    return without_brackets(signature).rpartition("::")[2]


def _by_places(ledger: Ledger, candidate: _Candidate) -> Cause | None:
    """Use debug information to check whether one build inlined `candidate.callee` and the other calls it.

    If so, return a Cause with the source lines of the calls and the change in bytes. The instructions
    involved are marked as explained in `ledger`. If the only evidence is a compiler's remark, the Cause's
    `bytes` is None. Return None if there is no evidence of inlining.
    """
    callee, inlining, calling = candidate.callee, candidate.inlining, candidate.calling

    def calls_gone(site: Place) -> int:
        return _calls_at(calling, site, callee) - _calls_at(inlining, site, callee)

    sites = _call_sites(ledger, candidate)
    with_fewer_calls = {site for site in sites if calls_gone(site) > 0}
    with_body, with_body_in_other = (
        {site for i in ledger.unclaimed(code) if (site := _inlined_at(i, sites, callee))}
        for code in (inlining, calling)
    )
    inlined = (with_body - with_body_in_other) | (with_body & with_fewer_calls)
    if not inlined:
        # A small function can vanish into the code around it, so that only a remark shows the inlining.
        lines = {site[-1][1:] for site in with_fewer_calls}
        is_remarked = any(
            (remark.file, remark.line) in lines for remark in _inlining_remarks(callee, inlining)
        )
        return _by_call_counts(ledger, candidate) if is_remarked else None
    change = ledger.claim(
        lambda i: _inlined_at(i, inlined, callee) or (i.callee == callee and i.place in inlined)
    )

    is_direct = all(len(site) == 1 for site in inlined)
    numbers = sorted({site[0][2] for site in inlined})
    where = f"{'at' if is_direct else 'under'} {'lines' if len(numbers) > 1 else 'line'}"
    how = "partly inlined" if any(_still_calls(inlining, site, callee) for site in inlined) else "inlined"
    gone = sum(map(calls_gone, inlined))
    if candidate.is_inlined_in_head and is_direct and gone >= len(inlined) and gone > 1:
        how += f" {times(gone)},"
    sentence = (
        f"{quoted(callee)} is {now_or_no_longer(candidate.is_inlined_in_head)} {how} "
        f"{where} {some_of(map(str, numbers))}: {in_bytes(change)} here"
    )
    return Cause("inlining", sentence + _clause_on_own_copy(ledger, callee), change, callee)


def _call_sites(ledger: Ledger, candidate: _Candidate) -> set[Place]:
    """Return the source locations of the calls to `candidate.callee`, to be checked for inlining.

    `candidate.calling` is the version of a function that makes the calls, and `candidate.inlining` is the
    version that may have inlined them. Calls that `ledger` marks as already explained are skipped.

    A compiler can merge two calls into one, which hides a location. So if `candidate.inlining` makes fewer
    calls, the locations at which it has inlined the callee are returned too.
    """
    callee, inlining, calling = candidate.callee, candidate.inlining, candidate.calling
    sites = {call.place for call in ledger.unclaimed(calling) if call.callee == callee and call.place}
    if sites and inlining.function.calls[callee] < calling.function.calls[callee]:
        # Two calls may have been merged into one, which has the site of either. The other side shows both.
        known = {i.place[:depth] for i in calling.function.instructions for depth in range(_DEEPEST_INLINING)}
        sites |= {
            i.place[:depth]
            for i in ledger.unclaimed(inlining)
            for depth in range(1, len(i.place))
            if (depth == 1 or i.place[:depth] in known) and is_same_function(i.place[depth][0], callee)
        }
    return sites


def _inlined_at(instruction: Instruction, sites: set[Place], callee: str) -> Place | None:
    """Return the call site from which `instruction` came, if it is part of an inlined copy of `callee`.

    Only the source locations in `sites` are considered. Return None if `instruction` does not come from a
    call of `callee` that was inlined at one of them.
    """
    place = instruction.place
    for depth in range(1, len(place)):
        if place[:depth] in sites and is_same_function(place[depth][0], callee):
            return place[:depth]
    return None


def _calls_at(code: FunctionCode, site: Place, callee: str) -> int:
    """Return how many calls of `callee` a function makes at exactly this site."""
    return sum(call.callee == callee and call.place == site for call in code.function.instructions)


def _still_calls(code: FunctionCode, site: Place, callee: str) -> bool:
    """Return whether `code` has a real call to `callee` that comes from the source location `site`.

    A call from code that was inlined at `site` counts too. This detects partial inlining, where a compiler
    inlines the start of `callee` and calls the rest.
    """
    return any(
        call.callee == callee and call.place[: len(site)] == site for call in code.function.instructions
    )


def _inlining_remarks(callee: str, code: FunctionCode) -> list[Remark]:
    """Return the compiler's remarks which say that `callee` was inlined into the function `code`.

    Indirect inlining counts: if `g` was inlined into `code`, a remark that `callee` was inlined into `g` is
    returned too.
    """
    inlined = {function for i in code.function.instructions for function, _, _ in i.place[1:]}
    return [
        remark
        for remark in code.remarks or ()
        if says_inlined(remark, callee)
        and (remark.function in inlined or is_same_function(remark.function, code.function.name))
    ]


def _by_call_counts(ledger: Ledger, candidate: _Candidate) -> Cause | None:
    """Check by counting calls whether one build inlined `candidate.callee`, without debug information.

    Return a Cause if `candidate.inlining` calls it fewer times than `candidate.calling` does, and there is
    evidence of inlining. The evidence is a remark from the compiler. If remarks are not available, it is that
    the callee's instructions seem to appear in the caller. Otherwise return None. The Cause's `bytes` is
    None.
    """
    callee, inlining, calling = candidate.callee, candidate.inlining, candidate.calling
    made, left = calling.function.calls[callee], inlining.function.calls[callee]
    if left >= made or not calling.file.defines(callee):
        return None
    if inlining.remarks is not None:
        if not _inlining_remarks(callee, inlining):
            return None
    elif left and inlining.function.size <= calling.function.size:
        return None  # The calls may only have been merged.
    elif not could_hold(inlining, calling.file.function(callee)):
        return None  # The call may have been dead code.
    probably = "probably " if inlining.remarks is None else ""
    before, after = (made, left) if candidate.is_inlined_in_head else (left, made)
    sentence = (
        f"{quoted(callee)} is {probably}{now_or_no_longer(candidate.is_inlined_in_head)} inlined: "
        f"calls went {before} → {after}"
    )
    return Cause("inlining", sentence + _clause_on_own_copy(ledger, callee), None, callee)


def _clause_on_own_copy(ledger: Ledger, callee: str) -> str:
    """Return a clause such as ", -48 for `f` itself" if the standalone copy of `callee` came or went.

    The number is the change in bytes from the base to the head. The result is "" if both builds define the
    function, or neither does.
    """
    old, new = (code.file.function(callee).size if code.file.defines(callee) else 0 for code in ledger.sides)
    return "" if bool(old) == bool(new) else f", {new - old:+,} for {quoted(callee)} itself"
