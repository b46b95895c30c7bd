"""Pair the inlined copies of functions on one side with the calls that the other side has in their place."""

from collections import defaultdict
from dataclasses import dataclass, field

from optstat.causes.detect.ledger import Ledger
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Copy, Site, has_line
from optstat.causes.rebuild.remarks import Remark
from optstat.code.decode.instructions import Flow
from optstat.code.functions.debug_names import is_same_function, own_name, qualified_name
from optstat.code.functions.names import demangled
from optstat.code.source.disassembly import Instruction


@dataclass
class Inlining:
    """An Inlining gathers the Sites at which the side `inlining` has the code of a callee."""

    callee: str
    inlining: Side
    calling: Side
    sites: list[Site] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)  # of both sides, and claimed
    is_partial: bool = False
    is_countable: bool = (
        True  # Several calls from one Site may be of several places in the source, or of one.
    )


def says_inlined(remark: Remark, callee: str) -> bool:
    """Return whether a remark says that a call of this function was inlined."""
    return bool(remark.is_done and remark.callee and is_same_function(remark.callee, callee))


class InliningSearch:
    """An InliningSearch looks for the calls of both sides' inlined copies, outermost first."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._found: dict[tuple[str, bool], Inlining] = {}
        self._calls: dict[Side, dict[Copy, list[Instruction]]] = {}
        self._calls_by_name: dict[Side, dict[str, list[Instruction]]] = {}
        for side in ledger.sides:
            self._calls[side], self._calls_by_name[side] = defaultdict(list), defaultdict(list)
            for call in side.calls:
                self._calls[side][side.site_of[call], own_name(call.callee or "")].append(call)
                self._calls_by_name[side][own_name(call.callee or "")].append(call)

    def inlinings(self) -> list[Inlining]:
        """Return what was found, and claim its instructions."""
        by_depth: dict[int, list[tuple[Copy, Side, Side]]] = defaultdict(list)
        for inlining, calling in self._ledger.both_ways():
            for copy in inlining.copies:
                if copy[1] in self._calls_by_name[calling]:
                    by_depth[len(copy[0])].append((copy, inlining, calling))
        for _, candidates in sorted(by_depth.items()):
            for look in (self._look_at_site, self._look_inside, self._look_for_merged_call):
                for copy, inlining, calling in candidates:
                    if self._ledger.unclaimed(inlining.copies[copy]):
                        look(copy, inlining, calling)
        for inlining, calling in self._ledger.both_ways():
            self._look_at_remarks(inlining, calling)
        for found in self._found.values():
            self._add_merged_tails(found)
        return list(self._found.values())

    def _look_at_site(self, copy: Copy, inlining: Side, calling: Side) -> None:
        """Note an inlined copy if the other side calls its function from the same Site."""
        calls = self._calls_of(inlining.symbol_of(copy), self._calls[calling].get(copy, []))
        if calls and (copy not in calling.copies or len(calls) > len(self._calls[inlining].get(copy, ()))):
            self._note(copy, calls, inlining, calling)

    def _look_inside(self, copy: Copy, inlining: Side, calling: Side) -> None:
        """Note an inlined copy if the other side inlines only its start, and calls the rest from there."""
        symbol = inlining.symbol_of(copy)
        made, left = (
            self._calls_of(symbol, side.copies.get(copy, []), exactly=True) for side in (calling, inlining)
        )
        is_recursion = any((calling.site_of[call], copy[1]) in inlining.copies for call in made)
        if len(made) > len(left) and not is_recursion:
            self._note(copy, made, inlining, calling)

    def _look_for_merged_call(self, copy: Copy, inlining: Side, calling: Side) -> None:
        """Note an inlined copy of which the other side has no trace, if that has merged its calls.

        gcc gives a merged call the Site of one of its originals, and clang gives it no line.
        """
        if copy in calling.copies or copy in self._calls[calling] or any(frame.line < 0 for frame in copy[0]):
            return
        if any(each.flow == Flow.CALL and not each.callee for each in calling.at.get(copy[0], ())):
            return  # The call there goes through a pointer.
        symbol = inlining.symbol_of(copy)
        made, left = (
            [
                call
                for call in self._calls_by_name[side].get(copy[1], ())
                if is_same_function(symbol, call.callee or "")
            ]
            for side in (calling, inlining)
        )
        if len(made) <= len(left):
            return
        lineless = [call for call in made if _could_stand_for(calling.site_of[call], copy[0])]
        if lineless or (made[0].callee, inlining.is_head) in self._found:
            self._note(copy, lineless, inlining, calling, made[0].callee)

    def _look_at_remarks(self, inlining: Side, calling: Side) -> None:
        """Note the calls whose inlining only a remark shows, since they left no code of their own."""
        remarks, whole = inlining.code.remarks, own_name(inlining.code.function.name)
        for copy, calls in self._calls[calling].items():
            site, callee = copy[0], calls[0].callee or ""
            if not (remarks and site and self._ledger.unclaimed(calls)) or copy in self._calls[inlining]:
                continue
            _, path, line = calling.place_of(calls[0])[-1]
            callers = {whole, *(frame.function for frame in site)}
            if any(
                says_inlined(each, callee) and own_name(each.function) in callers
                for each in remarks.at(path, line)
            ):
                self._note(copy, calls, inlining, calling)

    def _add_merged_tails(self, found: Inlining) -> None:
        """Claim the calls without a line that only an inlined callee can have brought."""
        inlining, calling = found.inlining, found.calling
        lineless = [
            call for call in self._ledger.unclaimed(inlining.calls) if not has_line(inlining.site_of[call])
        ]
        brought = calling.code.file.function(found.callee).calls if lineless else ()
        for call in lineless:
            if call.callee in brought and call.callee not in calling.code.function.calls:
                found.instructions += self._ledger.claim(inlining.lead_up(call))

    def _calls_of(
        self, symbol: str, instructions: list[Instruction], *, exactly: bool = False
    ) -> list[Instruction]:
        """Return the unclaimed calls, among `instructions`, of the function that DWARF calls `symbol`.

        Unless `exactly`, any instance of the same template will do, since compilers mangle those differently.
        """
        return [
            call
            for call in self._ledger.unclaimed(each for each in instructions if each.callee)
            if is_same_function(symbol, call.callee or "")
            or (
                not exactly
                and demangled(symbol)
                and qualified_name(symbol) == qualified_name(call.callee or "")
            )
        ]

    def _note(
        self, copy: Copy, calls: list[Instruction], inlining: Side, calling: Side, callee: str | None = None
    ) -> None:
        """Claim an inlined copy on both sides, and the `calls` that it replaces with their arguments."""
        ledger, site = self._ledger, copy[0]
        callee = callee or calls[0].callee or ""
        found = self._found.setdefault((callee, inlining.is_head), Inlining(callee, inlining, calling))
        body = [each for side in ledger.sides for each in side.copies.get(copy, ())]
        remaining = [
            each
            for each in (*inlining.copies.get(copy, ()), *self._calls[inlining].get(copy, ()))
            if each.callee == callee
        ]
        found.is_partial |= bool(remaining)
        arguments = [each for call in calls for each in calling.lead_up(call)]
        code = [*body, *arguments, *remaining, *ledger.set_up_of(site, {*calls, *remaining}, calling)]
        found.sites.append(site)
        found.is_countable &= sum(calling.site_of[call] == site for call in calls) <= 1
        found.instructions += ledger.claim(ledger.with_lineless(code))


def _could_stand_for(merged: Site, site: Site) -> bool:
    """Return whether a call at `merged` has no line, and lies in a function that holds `site`."""
    return not merged or (not merged[-1].line and merged[:-1] == site[: len(merged) - 1])
