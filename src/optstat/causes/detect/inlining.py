"""Calls that one side makes and the other has inlined."""

import re
from collections.abc import Iterator
from functools import cache

from optstat.causes.detect.ledger import Cause, Ledger, in_bytes, quoted, times
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.functions.names import demangled, split_name, without_brackets
from optstat.code.source.disassembly import Function, Instruction, Place
from optstat.model.text.wording import some_of

_DEEPEST = 8
_COMMON = re.compile("mov|ret|push|pop|nop|jmp|call|leave|endbr|ld|st|b$|bl$")


def inlining_causes(ledger: Ledger) -> Iterator[Cause]:
    """Outermost calls first: what stands inside an inlined function comes and goes with it."""
    find = _by_places if ledger.has_places else _by_calls
    calls = [
        (len(call.place), (call.callee, inlining, calling, is_now))
        for is_now, inlining, calling in ledger.both_ways()
        for call in calling.function.instructions
        if call.callee
    ]
    for question in dict.fromkeys(question for _, question in sorted(calls, key=lambda call: call[0])):
        if cause := find(ledger, *question):
            yield cause


@cache
def is_same_function(name: str, symbol: str) -> bool:
    """Debug information and remarks may give a C++ function by its bare name or its signature."""
    name = split_name(name).function
    return name == symbol or (
        symbol.startswith("_Z")
        and not name.startswith("_Z")
        and _bare(name) == _bare(demangled(symbol) or symbol)
    )


def _bare(signature: str) -> str:
    return without_brackets(signature).rpartition("::")[2]


def _by_places(
    ledger: Ledger, callee: str, inlining: FunctionCode, calling: FunctionCode, is_now: bool
) -> Cause | None:
    """The call stands at some place on one side. On the other, the callee's own code stands there."""
    calls = [call for call in ledger.open(calling) if call.callee == callee and call.place]

    def site_of(instruction: Instruction, sites: set[Place]) -> Place | None:
        place = instruction.place
        inside = (depth for depth in range(1, len(place)) if place[:depth] in sites)
        return next((place[:depth] for depth in inside if is_same_function(place[depth][0], callee)), None)

    def sites_with_body(code: FunctionCode) -> set[Place]:
        return set(filter(None, (site_of(instruction, sites) for instruction in ledger.open(code))))

    def calls_at(code: FunctionCode, site: Place) -> int:
        return sum(call.callee == callee and call.place == site for call in code.function.instructions)

    sites = {call.place for call in calls}
    if calls and inlining.function.calls[callee] < calling.function.calls[callee]:
        # Two calls may have been merged into one, which has the place of either.
        known = {call.place[:depth] for call in calling.function.instructions for depth in range(_DEEPEST)}
        sites |= {
            i.place[:depth]
            for i in ledger.open(inlining)
            for depth in range(1, len(i.place))
            if (depth == 1 or i.place[:depth] in known) and is_same_function(i.place[depth][0], callee)
        }
    fewer = {site for site in sites if calls_at(inlining, site) < calls_at(calling, site)}
    with_body = sites_with_body(inlining)
    sites = (with_body - sites_with_body(calling)) | (with_body & fewer)
    if not sites:
        # A small function can vanish into the code around it.
        is_told = any(_is_at(r.file, r.line, fewer) for r in _remarks_on(callee, inlining))
        return _by_calls(ledger, callee, inlining, calling, is_now) if is_told else None
    change = ledger.charge(lambda i: site_of(i, sites) or (i.callee == callee and i.place in sites))
    lines = sorted({site[0][2] for site in sites})
    gone = sum(calls_at(calling, site) - calls_at(inlining, site) for site in sites)
    is_direct = all(len(site) == 1 for site in sites)
    where = f"{'at' if is_direct else 'under'} line{'s' * (len(lines) > 1)} {some_of(map(str, lines))}"
    count = f" {times(gone)}," if is_direct and gone >= len(sites) and gone > 1 else ""
    partly = "partly " * any(
        calls_at(inlining, site) or _calls_a_part(inlining, site, callee) for site in sites
    )
    done = f"now {partly}inlined{count}" if is_now else f"no longer {partly}inlined"
    sentence = f"{quoted(callee)} is {done} {where}: {in_bytes(change)} here"
    return Cause("inlining", sentence + _own_copy(ledger, callee), change, callee)


def _remarks_on(callee: str, code: FunctionCode) -> list[Remark]:
    """That it was inlined into the function, or into one that was."""
    hosts = {frame[0] for i in code.function.instructions for frame in i.place[1:]}
    return [
        remark
        for remark in code.remarks or ()
        if remark.is_done and remark.callee and is_same_function(remark.callee, callee)
        if remark.function in hosts or is_same_function(remark.function, code.function.name)
    ]


def _is_at(file: str, line: int, sites: set[Place]) -> bool:
    return any(site[-1][1:] == (file, line) for site in sites)


def _calls_a_part(code: FunctionCode, site: Place, callee: str) -> bool:
    """The start of a function may be inlined, and call the rest."""
    return any(
        call.callee == callee and call.place[: len(site)] == site for call in code.function.instructions
    )


def _by_calls(
    ledger: Ledger, callee: str, inlining: FunctionCode, calling: FunctionCode, is_now: bool
) -> Cause | None:
    made, left = calling.function.calls[callee], inlining.function.calls[callee]
    if left >= made or not calling.file.defines(callee):
        return None
    name = quoted(callee)
    if inlining.remarks is not None:
        if not _remarks_on(callee, inlining):
            return None
    elif left and inlining.function.size <= calling.function.size:
        return None  # calls that were merged look the same
    elif not could_hold(inlining, calling.file.function(callee)):
        return None  # so does one that was dead
    probably = "probably " * (inlining.remarks is None)
    before, after = (made, left) if is_now else (left, made)
    sentence = (
        f"{name} is {probably}{'now' if is_now else 'no longer'} inlined: calls went {before} → {after}"
    )
    return Cause("inlining", sentence + _own_copy(ledger, callee), None, callee)


def could_hold(code: FunctionCode, callee: Function) -> bool:
    """Whether a function has most of the telling mnemonics of another, and calls where that has any."""
    own, needed = (
        {i.mnemonic for i in f.instructions if not _COMMON.match(i.mnemonic)} for f in (code.function, callee)
    )
    return 2 * len(own & needed) >= len(needed) and bool(code.function.calls or not callee.calls)


def _own_copy(ledger: Ledger, callee: str) -> str:
    old, new = (
        code.file.function(callee).size if code.file.defines(callee) else 0
        for code in (ledger.base, ledger.head)
    )
    return "" if bool(old) == bool(new) else f", {new - old:+,} for {quoted(callee)} itself"
