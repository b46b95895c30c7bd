"""Detect the calls that go through a pointer on one side, and to a known function on the other."""

from collections import defaultdict
from collections.abc import Iterator

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import now_or_no_longer, quoted_template
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Frame, Site, has_line
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.functions.debug_names import own_name
from optstat.code.source.disassembly import Instruction

# A copy with fewer instructions may be an accessor on the same line, which the other side has folded away.
_FEWEST_INLINED = 4
_RETPOLINES = ("__x86_indirect_thunk", "__llvm_retpoline", "__llvm_external_retpoline")


def devirtualised_calls(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each line whose call through a pointer only one side resolves, in all its copies.

    A side that keeps the call too compares the pointer with the function that it expects.
    """
    for one, other in ledger.both_ways():
        known = _known_callees(one, other)
        groups: dict[tuple[Frame, str, bool], list[Site]] = defaultdict(list)
        for site in sorted(known, key=len):
            if has_line(site) and ledger.unclaimed(_indirect_calls(other, site)):
                is_guessed = len(_indirect_calls(one, site)) >= len(_indirect_calls(other, site))
                callee = "" if known[site].startswith(_RETPOLINES) else quoted_template(known[site])
                groups[site[-1], callee, is_guessed].append(site)
        for (_, callee, is_guessed), sites in groups.items():
            now = now_or_no_longer(one.is_head)
            kind, what = "branch protection", f"{now} goes through a retpoline"
            if callee:
                kind = "devirtualisation"
                what = f"probably {now} {'tests for' if is_guessed else 'goes straight to'} {callee}"
            is_inline = one.is_head and any((site, own_name(known[site])) in one.copies for site in sites)
            inline = ", and has its code inline" if is_inline else ""
            yield ledger.cause(
                kind,
                f"The call through a pointer at {ledger.describe(sites[0])} {what}{inline}",
                ledger.with_lineless(each for site in sites for each in _code_of(ledger, site, one, other)),
                finding=f"the call through a pointer at `{ledger.line_of(sites[0])}` {what}",
            )


def _known_callees(one: Side, other: Side) -> dict[Site, str]:
    """Return, by Site, a function that `one` calls or inlines there, and `other` does not."""
    called = {(other.site_of[call], own_name(call.callee or "")) for call in other.calls}
    known = {
        one.site_of[call]: call.callee
        for call in one.calls
        if call.callee
        and (copy := (one.site_of[call], own_name(call.callee))) not in called
        and copy not in other.copies
        and len(_indirect_calls(one, copy[0])) < len(_indirect_calls(other, copy[0]))
    }
    for copy, instructions in one.copies.items():
        if copy not in other.copies and copy not in called and len(instructions) >= _FEWEST_INLINED:
            known[copy[0]] = one.symbol_of(copy)
    return known


def _indirect_calls(side: Side, site: Site) -> list[Instruction]:
    """Return the calls through a pointer, also tail calls, that one side makes from a Site."""
    flows = (Flow.CALL, Flow.INDIRECT_JUMP)
    return [
        each
        for each in side.at.get(site, ())
        if each.flow in flows and not each.callee and each.role is not Role.TABLE_JUMP
    ]


def _code_of(ledger: Ledger, site: Site, one: Side, other: Side) -> Iterator[Instruction]:
    """Yield both sides' own code of a Site, and that of the functions that only `one` has inlined there."""
    yield from ledger.at(site)
    for each in one.under[site]:
        deeper = one.site_of[each][len(site) :]
        if deeper and (site, deeper[0].function) not in other.copies:
            yield each
