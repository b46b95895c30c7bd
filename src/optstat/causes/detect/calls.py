"""Detect the calls that only one side makes, or makes in another way."""

from collections import defaultdict
from collections.abc import Iterator

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.library import LIBRARY_CALL, call_and_substitute, is_idiom
from optstat.causes.detect.phrases import now_or_no_longer, quoted, quoted_template
from optstat.causes.detect.sites import has_line
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.functions.debug_names import own_name, qualified_name
from optstat.code.functions.names import demangled
from optstat.code.source.disassembly import Instruction

OTHER_CALLS = "calls"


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
            code = ledger.unclaimed(each for call in made for each in call_and_substitute(call, one, other))
            # More than the call takes is a sign that the other side does the callee's work itself.
            is_replaced = ledger.change_in(code) * (1 if one.is_head else -1) < 0
            instead = (
                f", {'in place of' if one.is_head else 'but has'} code of its own" if is_replaced else ""
            )
            yield ledger.cause(
                LIBRARY_CALL if is_idiom(callee) else OTHER_CALLS,
                f"It {calls_now} {quoted(callee)}{where}{instead}",
                code,
                finding=f"{quoted_template(callee)} is {now_or_no_longer(one.is_head)} called",
                subject=quoted_template(callee),
                plural=f"it {calls_now} {{}}",
            )
