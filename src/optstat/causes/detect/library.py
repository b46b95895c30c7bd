"""Detect the functions of the C library that one side calls, where the other has code of its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import now_or_no_longer
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Site, has_line
from optstat.causes.detect.source_loops import SourceLoop, unclaimed_in
from optstat.code.decode.instructions import Flow
from optstat.code.source.disassembly import Instruction

LIBRARY_CALL = "library call"
# A compiler may write a call of these where the source has a loop or an assignment, and the reverse.
_IDIOMS = {"memset", "memcpy", "memmove", "memcmp", "bcmp", "memchr", "strlen", "wcslen", "bzero"}
_ARM_IDIOMS = "__aeabi_mem"
# A compiler may do the usual case of these itself, and keep the call for one that sets errno.
_WITH_FALLBACK = {
    name + suffix for name in ("fmod", "remainder", "drem", "sqrt") for suffix in ("", "f", "l")
}


def expanded_calls(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each call such as `fmod` that both sides make, but one only after trying itself."""
    for one, other in ledger.both_ways():
        for call in ledger.unclaimed(each for each in one.calls if each.callee in _WITH_FALLBACK):
            site = one.site_of[call]
            own, others = one.at[site], other.at.get(site, [])
            branches = [sum(each.flow == Flow.BRANCH for each in code) for code in (own, others)]
            is_guarded = branches[0] > branches[1] and len(own) > len(others)
            if has_line(site) and is_guarded and any(each.callee == call.callee for each in others):
                does = f"{now_or_no_longer(one.is_head)} does the work of `{call.callee}` itself"
                statement = f"At {ledger.describe(site)} it probably {does}, with the call as a fallback"
                finding = f"`{ledger.line_of(site)}` probably {does}"
                if ledger.unclaimed([call]):
                    yield ledger.cause(LIBRARY_CALL, statement, ledger.at(site), finding=finding)


def library_calls(ledger: Ledger, loops: Sequence[SourceLoop]) -> Iterator[Cause]:
    """Yield a Cause for each line that only one side compiles to a call such as `memcpy`."""
    loop_at: dict[Site, SourceLoop] = {}
    for around in reversed(loops):
        loop_at.update(dict.fromkeys(around.sites, around))
    for one, other in ledger.both_ways():
        by_site: dict[tuple[Site, str], list[Instruction]] = defaultdict(list)
        for call in one.calls:
            if call.callee and is_idiom(call.callee) and has_line(one.site_of[call]):
                by_site[one.site_of[call], call.callee].append(call)
        for (site, callee), calls in by_site.items():
            if not ledger.unclaimed(calls) or any(each.callee for each in other.at.get(site, ())):
                continue
            now, line = now_or_no_longer(one.is_head), ledger.line_of(site)
            if loop := _replaced_loop(ledger, site, loop_at, one, other):
                where, line = ledger.describe(loop.first), ledger.line_of(loop.first)
                statement = f"It now calls `{callee}` in place of the loop at {where}"
                if not one.is_head:  # The source may have the call, which the compiler then made a loop of.
                    statement = (
                        f"It no longer calls `{callee}` at {where}, but has code of its own, with a loop"
                    )
                code = ledger.with_lineless(ledger.under({site, *loop.sites}))
            elif ledger.unclaimed(other.at.get(site, ())) and not _has_merged_call(other, callee):
                instead = "in place of" if one.is_head else "but has"
                statement = f"At {ledger.describe(site)} it {now} calls `{callee}`, {instead} code of its own"
                code = [each for call in calls for each in call_and_substitute(call, one, other)]
            else:
                continue
            yield ledger.cause(LIBRARY_CALL, statement, code, finding=f"`{line}` is {now} a `{callee}`")


def call_and_substitute(call: Instruction, calling: Side, other: Side) -> list[Instruction]:
    """Return a call with the code for its arguments, and what the other side has in its place.

    That is all of the call's line if the line does nothing else. A line that also branches, as a macro's
    may, gives up only the kinds of instruction that the calling side lacks there.
    """
    site = calling.site_of[call]
    if not has_line(site):
        return calling.lead_up(call)
    own, others = calling.at[site], other.at.get(site, [])
    if all(each.flow in (Flow.NEXT, Flow.JUMP) or each.callee == call.callee for each in own):
        return [*own, *others]
    present = {each.mnemonic for each in own}
    return [
        *calling.lead_up(call),
        *(each for each in others if each.flow == Flow.NEXT and each.mnemonic not in present),
    ]


def is_idiom(callee: str) -> bool:
    return callee in _IDIOMS or callee.startswith(_ARM_IDIOMS)


def _has_merged_call(side: Side, callee: str) -> bool:
    """Return whether a side has a call of `callee` without a line, which may serve for any line."""
    return not all(has_line(side.site_of[call]) for call in side.calls if call.callee == callee)


def _replaced_loop(
    ledger: Ledger, site: Site, loop_at: dict[Site, SourceLoop], calling: Side, looping: Side
) -> SourceLoop | None:
    """Return the innermost loop around a call's Site, if only the side that does not call has it."""
    for depth in range(len(site), 0, -1):
        if loop := loop_at.get(site[:depth]):
            is_replaced = not loop.bodies.get(calling) and loop.innermost(looping)
            return loop if is_replaced and unclaimed_in(ledger, loop, looping) else None
    return None
