"""Detect the calls that only one side makes: those of the C library in place of other code, and the rest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import now_or_no_longer, quoted, quoted_template
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Site, has_line
from optstat.causes.detect.source_loops import SourceLoop, unclaimed_in
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.functions.debug_names import own_name, qualified_name
from optstat.code.functions.names import demangled
from optstat.code.source.disassembly import Instruction

LIBRARY_CALL, OTHER_CALLS = "library call", "calls"
# A compiler may write a call of these where the source has a loop or an assignment, and the reverse.
_IDIOMS = {"memset", "memcpy", "memmove", "memcmp", "bcmp", "memchr", "strlen", "wcslen", "bzero"}
_ARM_IDIOMS = "__aeabi_mem"


def library_calls(ledger: Ledger, loops: Sequence[SourceLoop]) -> Iterator[Cause]:
    """Yield a Cause for each line that only one side compiles to a call such as `memcpy`."""
    loop_at: dict[Site, SourceLoop] = {}
    for around in reversed(loops):
        loop_at.update(dict.fromkeys(around.sites, around))
    for one, other in ledger.both_ways():
        for call in one.calls:
            site, callee = one.site_of[call], call.callee or ""
            if not _is_idiom(callee) or not has_line(site) or not ledger.unclaimed([call]):
                continue
            if any(each.callee for each in other.at.get(site, ())):
                continue
            is_now, line = f"is {now_or_no_longer(one.is_head)}", ledger.line_of(site)
            if loop := _replaced_loop(ledger, site, loop_at, one, other):
                where, line = ledger.describe(loop.first), ledger.line_of(loop.first)
                statement = f"It now calls `{callee}` in place of the loop at {where}"
                if not one.is_head:  # The source may have the call, which the compiler then made a loop of.
                    statement = f"It no longer calls `{callee}` at {where}, but has a loop there"
                code = ledger.with_lineless(ledger.under({site, *loop.sites}))
            elif ledger.unclaimed(other.at.get(site, ())) and not _has_merged_call(other, callee):
                instead = "in place of" if one.is_head else "but has"
                calls = f"{now_or_no_longer(one.is_head)} calls `{callee}`, {instead} code of its own"
                statement, code = (
                    f"At {ledger.describe(site)} it {calls}",
                    _call_and_substitute(call, one, other),
                )
            else:
                continue
            yield ledger.cause(LIBRARY_CALL, statement, code, finding=f"`{line}` {is_now} a `{callee}`")


def other_overloads(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each function that only the head calls, if only the base calls an overload of it."""
    old, new = (side.code.function.calls.keys() for side in ledger.sides)
    lost = {qualified_name(callee): callee for callee in sorted(old - new)}
    for after in sorted(new - old):
        if (before := lost.get(qualified_name(after))) and _differ_in_parameters(before, after):
            code: list[Instruction] = []
            for side, callee in zip(ledger.sides, (before, after), strict=True):
                for call in ledger.unclaimed(each for each in side.calls if each.callee == callee):
                    code += side.run_up(call)
            what = f"calls `{demangled(after)}` in place of `{demangled(before)}`"
            yield ledger.cause(OTHER_CALLS, f"It now {what}", code, finding=f"the code now {what}")


def _differ_in_parameters(old: str, new: str) -> bool:
    """Return whether two symbols are overloads of one plain function, such as `operator delete`."""
    names = [demangled(old), demangled(new)]
    is_plain = all(name and "<" not in name for name in names)
    return is_plain and names[0] != names[1]


def tail_calls(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for the calls that one side makes as jumps, since nothing follows them."""
    for one, other in ledger.both_ways():
        jumps = {
            (one.site_of[each], each.callee): each
            for each in ledger.unclaimed(one.instructions)
            if (each.callee and each.flow != Flow.CALL)
            or (each.flow == Flow.INDIRECT_JUMP and each.role is Role.OTHER)
        }
        for each in one.instructions:
            if each.flow == Flow.CALL:
                jumps.pop((one.site_of[each], each.callee), None)
        calls = [
            each
            for each in ledger.unclaimed(other.instructions)
            if each.flow == Flow.CALL
            and has_line(other.site_of[each])
            and (other.site_of[each], each.callee) in jumps
        ]
        if calls:
            where = ledger.describe_all(other.site_of[call] for call in calls)
            code = [*calls, *(jumps[other.site_of[call], call.callee] for call in calls)]
            yield ledger.cause(
                "tail call", f"It {now_or_no_longer(one.is_head)} makes a tail call at {where}", code
            )


def other_calls(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each function that one side calls, and that the other neither calls nor inlines."""
    for one, other in ledger.both_ways():
        elsewhere = {own_name(callee) for callee in other.code.function.calls} | {
            name for _, name in other.copies
        }
        calls: dict[str, list[Instruction]] = defaultdict(list)
        for call in ledger.unclaimed(one.calls):
            if call.callee and own_name(call.callee) not in elsewhere:
                calls[call.callee].append(call)
        calls_now = f"{now_or_no_longer(one.is_head)} calls"
        for callee, made in calls.items():
            sites = {one.site_of[call] for call in made}
            where = f", at {ledger.describe(min(sites))}" if len(sites) == 1 and has_line(min(sites)) else ""
            code = ledger.unclaimed(each for call in made for each in _call_and_substitute(call, one, other))
            # More than the call takes is a sign that the other side does the callee's work itself.
            is_replaced = ledger.change_in(code) * (1 if one.is_head else -1) < 0
            instead = (
                f", {'in place of' if one.is_head else 'but has'} code of its own" if is_replaced else ""
            )
            yield ledger.cause(
                LIBRARY_CALL if _is_idiom(callee) else OTHER_CALLS,
                f"It {calls_now} {quoted(callee)}{where}{instead}",
                code,
                finding=f"{quoted_template(callee)} is {now_or_no_longer(one.is_head)} called",
                subject=quoted_template(callee),
                plural=f"it {calls_now} {{}}",
            )


def _call_and_substitute(call: Instruction, calling: Side, other: Side) -> list[Instruction]:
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


def _is_idiom(callee: str) -> bool:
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
