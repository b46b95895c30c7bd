"""Detect the calls that one side makes and that the other side has inlined."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import (
    now_or_no_longer,
    quoted,
    quoted_template,
    times,
    with_bytes,
)
from optstat.causes.detect.side import Side
from optstat.causes.detect.sites import Copy, Site
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.roles import Role
from optstat.code.decode.rules import CATEGORY_BITS
from optstat.code.functions.debug_names import is_same_function, own_name, qualified_name
from optstat.code.functions.names import demangled
from optstat.code.source.disassembly import Function, Instruction
from optstat.model.histogram import CATEGORIES
from optstat.model.text.wording import some_of

INLINING = "inlining"
_EXCESS, _FEWEST_EXCESS_BYTES = 1.5, 128  # A copy that is larger by this has brought other changes with it.


@dataclass
class _Inlining:
    """An _Inlining gathers the Sites at which the side `inlining` has the code of a callee."""

    callee: str
    inlining: Side
    calling: Side
    sites: list[Site] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)  # of both sides, and claimed
    is_partial: bool = False


def inlining_causes(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for each callee that is inlined in one version of a function and called in the other.

    If `f` was inlined and brought an inlined `g` with it, the bytes of `g` are counted under `f`.
    """
    if not ledger.has_places:
        for inlining, calling in ledger.both_ways():
            for callee in calling.code.function.calls:
                if cause := _by_call_counts(ledger, _Inlining(callee, inlining, calling)):
                    yield cause
        return
    for found in _Search(ledger).inlinings():
        ledger.release(found.instructions)  # They were claimed so that no deeper call would get them.
        yield _cause_of(ledger, found)


def inlining_finding(callee: str, *, is_in_head: bool, is_sure: bool = True) -> str:
    """Return the words for a callee's inlining that all its callers, and its own copy, have in common."""
    return (
        f"{quoted_template(callee)} is {'' if is_sure else 'probably '}{now_or_no_longer(is_in_head)} inlined"
    )


def says_inlined(remark: Remark, callee: str) -> bool:
    """Return whether a remark says that a call of this function was inlined."""
    return bool(remark.is_done and remark.callee and is_same_function(remark.callee, callee))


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


class _Search:
    """A _Search goes through the inlined copies of both sides, outermost first, and looks for their calls."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._found: dict[tuple[str, bool], _Inlining] = {}
        self._calls: dict[Side, dict[Copy, list[Instruction]]] = {}
        self._calls_by_name: dict[Side, dict[str, list[Instruction]]] = {}
        for side in ledger.sides:
            self._calls[side], self._calls_by_name[side] = defaultdict(list), defaultdict(list)
            for call in side.calls:
                self._calls[side][side.site_of[call], own_name(call.callee or "")].append(call)
                self._calls_by_name[side][own_name(call.callee or "")].append(call)

    def inlinings(self) -> list[_Inlining]:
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
        found = self._found.setdefault((callee, inlining.is_head), _Inlining(callee, inlining, calling))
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
        found.instructions += ledger.claim(ledger.with_lineless(code))


def _could_stand_for(merged: Site, site: Site) -> bool:
    """Return whether a call at `merged` has no line, and lies in a function that holds `site`."""
    return not merged or (not merged[-1].line and merged[:-1] == site[: len(merged) - 1])


def _cause_of(ledger: Ledger, found: _Inlining) -> Cause:
    """Return the Cause for the inlinings of one callee."""
    is_head = found.inlining.is_head
    is_direct = all(len(site) == 1 for site in found.sites)
    lines = sorted({line for site in found.sites if (line := ledger.stack_of(site)[0].line)})
    numbers = f"{'lines' if len(lines) > 1 else 'line'} {some_of(map(str, lines))}"
    where = f" {'at' if is_direct else 'under'} {numbers}"
    how = "partly inlined" if found.is_partial else "inlined"
    if is_head and is_direct and len(found.sites) > 1:
        how += f" {times(len(found.sites))},"
    now = now_or_no_longer(is_head)
    cause = ledger.cause(
        INLINING,
        f"{quoted(found.callee)} is {now} {how}{where if lines else ''}",
        found.instructions,
        finding=inlining_finding(found.callee, is_in_head=is_head),
        subject=quoted_template(found.callee),
        plural=f"it {now} inlines {{}}",
    )
    clauses = _clause_on_own_copy(ledger, found.callee) + _clause_on_excess(found, cause.bytes or 0)
    return replace(cause, sentence=f"{cause.sentence} here{clauses}", statement="")


def _clause_on_excess(found: _Inlining, change: int) -> str:
    """Return a clause if the inlined copies are much larger than the function by itself, or else ""."""
    own = found.calling.code.file.function(found.callee).size
    if not own or abs(change) < max(_EXCESS * own * len(found.sites), _FEWEST_EXCESS_BYTES):
        return ""
    return f"; as a function it has only {own:,} bytes, so the code inside it changed too"


def _by_call_counts(ledger: Ledger, candidate: _Inlining) -> Cause | None:
    """Return a Cause without bytes if one side calls a function less often, and seems to hold its code.

    This is for code without debug information.
    """
    callee, inlining, calling = candidate.callee, candidate.inlining.code, candidate.calling.code
    made, left = calling.function.calls[callee], inlining.function.calls[callee]
    if left >= made or not calling.file.defines(callee):
        return None
    is_absorbed = not inlining.file.defines(callee) and inlining.function.size > calling.function.size
    if inlining.remarks is not None:
        if not any(says_inlined(remark, callee) for remark in inlining.remarks.on(inlining.function.name)):
            return None
    elif left and inlining.function.size <= calling.function.size:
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
