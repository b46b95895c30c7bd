"""Loops that one side vectorises, unrolls or unswitches, and the other does not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from optstat.causes.detect.inlining import is_same_function
from optstat.causes.detect.ledger import Cause, Ledger, in_bytes, quoted, times
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.cost.assembly import AssemblyLine
from optstat.code.cost.loops import Loop, control_flow
from optstat.code.decode.instructions import Flow
from optstat.code.decode.rules import Trait
from optstat.code.source.disassembly import Function, Instruction

SourceLine = tuple[str, int]
# In the order in which they claim a loop: the rest of a vectorised one is often unrolled too.
_DONE = {
    "vectorisation": "vectorised",
    "unswitching": "unswitched",
    "unrolling": "unrolled",
    "loop splitting": "split or versioned",
    "block vectorisation": "vectorised",
}
_ONLY_GCC_TELLS = ("unswitching", "loop splitting")
_UNROLLED = 1.8  # a body that is this many times as long


@dataclass(frozen=True)
class LoopBody:
    """The instructions of a loop in the machine code, with those of the loops inside it."""

    instructions: list[Instruction]
    is_innermost: bool

    @property
    def branches(self) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.flow == Flow.BRANCH]


def loop_causes(ledger: Ledger) -> Iterator[Cause]:
    bodies = {code: list(_bodies(code.function)) for code in (ledger.base, ledger.head)}
    if ledger.has_remarks:
        yield from _by_remarks(ledger, bodies)
    else:
        yield from _by_shape(ledger, bodies)
    if {ledger.base.family, ledger.head.family} != {"gcc"}:  # only gcc remarks on it
        yield from _unswitched(ledger, bodies)


def own_remarks(code: FunctionCode) -> list[Remark]:
    """clang unrolls a loop wholly before it inlines the function around it."""
    name = code.function.name
    inlined = {frame[0] for instruction in code.function.instructions for frame in instruction.place[1:]}
    return [
        remark
        for remark in code.remarks or ()
        if is_same_function(remark.function, name)
        or (
            code.family == "clang"
            and remark.message.startswith("completely unrolled")
            and remark.function in inlined
        )
    ]


def _bodies(function: Function) -> Iterator[LoopBody]:
    for piece in (piece for piece in function.pieces if piece.instructions):
        by_address = {instruction.address: instruction for instruction in piece.instructions}
        blocks, whole = control_flow(
            [
                AssemblyLine(i.address, "", i.flow, i.target if i.flow != Flow.CALL else None)
                for i in piece.instructions
            ]
        )
        waiting: list[Loop] = list(whole.inner)
        while waiting:
            waiting += (loop := waiting.pop()).inner
            own = (by_address[line.address] for n in sorted(loop.blocks) for line in blocks[n])
            yield LoopBody(
                [instruction for instruction in own if instruction.flow != Flow.PADDING], not loop.inner
            )


def _by_remarks(ledger: Ledger, bodies: dict[FunctionCode, list[LoopBody]]) -> Iterator[Cause]:
    told = {code: own_remarks(code) for code in bodies}
    for kind, verb in _DONE.items():
        if kind in _ONLY_GCC_TELLS and ledger.base.family != ledger.head.family:
            continue
        old, new = (_messages(told[code], kind, is_done=True) for code in (ledger.base, ledger.head))
        for line in sorted(old.keys() | new.keys()):
            is_in_both = line in old and line in new
            is_alike = is_in_both and (
                set(old[line]) == set(new[line]) or ledger.base.family != ledger.head.family
            )
            copy = _scalar_copy(line, bodies, ledger) if is_alike and kind == "vectorisation" else None
            lines = {line} if kind == "block vectorisation" else _extent(line, bodies)
            # A loop that came with an inlined call, or that another cause has, is told there.
            is_open = all(any(_is_on(i, lines) for i in ledger.open(code)) for code in bodies)
            if (
                (is_alike and not copy)
                or (ledger.has_places and not is_open)
                or (is_in_both and kind == "block vectorisation")
            ):
                continue
            change = ledger.charge(lambda i: _is_on(i, lines)) if ledger.has_places else None  # noqa: B023
            what = f"The {'code' if kind == 'block vectorisation' else 'loop'} at {_named(line, ledger)}"
            if copy:
                sentence = (
                    f"{what} is still vectorised, but {copy} a scalar copy, as for pointers that may alias"
                )
            elif is_in_both:
                gained, lost = (
                    [text for text in a[line] if text not in b[line]] for a, b in ((new, old), (old, new))
                )
                told_apart = [f"{when}: {own[0]}" for when, own in (("now", gained), ("before", lost)) if own]
                sentence = f"{what} is {verb} differently ({'; '.join(told_apart)})"
            elif line in new:
                sentence = f"{what} is now {verb}" + f" ({new[line][0]})" * any(
                    map(str.isdigit, new[line][0])
                )
            else:
                missed = _messages(told[ledger.head], kind, is_done=False)
                why = next((missed[own][0] for own in sorted(lines, key=line.__ne__) if own in missed), None)
                sentence = f"{what} is no longer {verb}" + f" ({why})" * bool(why)
            yield Cause(
                kind.removeprefix("block "),
                sentence + (f": {in_bytes(change)}" if change is not None else ""),
                change,
            )


def _messages(remarks: Sequence[Remark], kind: str, *, is_done: bool) -> dict[SourceLine, list[str]]:
    found: dict[SourceLine, dict[str, None]] = {}
    for remark in remarks:
        if (remark.kind, remark.is_done) == (kind, is_done):
            found.setdefault((remark.file, remark.line), {})[remark.message] = None
    return {line: list(messages) for line, messages in found.items()}


def _scalar_copy(line: SourceLine, bodies: dict[FunctionCode, list[LoopBody]], ledger: Ledger) -> str | None:
    """clang does not say that it checks pointers at run time."""
    old, new = (
        any(
            body.is_innermost
            and any(_is_on(branch, {line}) for branch in body.branches)
            and not any(instruction.has(Trait.VECTOR) for instruction in body.instructions)
            for body in bodies[code]
        )
        for code in (ledger.base, ledger.head)
    )
    return None if old == new else "now has" if new else "no longer has"


def _is_on(instruction: Instruction, lines: set[SourceLine]) -> bool:
    return any(frame[1:] in lines for frame in instruction.place)


def _extent(line: SourceLine, bodies: dict[FunctionCode, list[LoopBody]]) -> set[SourceLine]:
    """The lines of the smallest loop on either side that tests something on this one."""
    lines = {line}
    for own in bodies.values():
        tests = [
            (body, branch)
            for body in own
            for branch in body.branches
            if branch.place and branch.place[-1][1:] == line
        ]
        if tests:
            body, branch = min(tests, key=lambda pair: len(pair[0].instructions))
            depth = len(branch.place) - 1
            inside = (
                i.place
                for i in body.instructions
                if len(i.place) > depth and i.place[:depth] == branch.place[:depth]
            )
            lines |= {
                place[depth][1:]
                for place in inside
                if place[depth][0] == branch.place[depth][0] and place[depth][2]
            }
    return lines


def _named(line: SourceLine, ledger: Ledger) -> str:
    files = Counter(i.place[0][1] for i in ledger.head.function.instructions if i.place)
    return f"line {line[1]}" + f" of {line[0]}" * (line[0] != max(files, key=files.__getitem__, default=""))


def _by_shape(ledger: Ledger, bodies: dict[FunctionCode, list[LoopBody]]) -> Iterator[Cause]:
    """Without remarks, from the loops of the machine code alone."""
    inner = {
        code: [b for b in own if b.is_innermost and set(b.instructions) <= set(ledger.open(code))]
        for code, own in bodies.items()
    }
    vectors = {
        code: sum(i.has(Trait.VECTOR) for body in own for i in body.instructions)
        for code, own in inner.items()
    }
    for is_now, one, other in ledger.both_ways():
        now = "now" if is_now else "no longer"
        if vectors[one] > 1 and not vectors[other] and inner[other]:
            counts = f"{vectors[ledger.base]} → {vectors[ledger.head]}"
            yield Cause(
                "vectorisation", f"A loop is {now} vectorised: vector instructions in loops went {counts}"
            )
            return
    for is_now, one, other in ledger.both_ways():
        now = "now" if is_now else "no longer"
        if (
            len(inner[other]) == 1
            and not _are_unswitched(inner[one], inner[other])
            and set(one.function.calls) == set(other.function.calls)
            and (evidence := _repeated(inner[other][0], inner[one], one, "now" if is_now else "before"))
        ):
            yield Cause("unrolling", f"A loop is probably {now} unrolled: {evidence}")


def _are_unswitched(copies: list[LoopBody], single: list[LoopBody]) -> bool:
    return len(single) == 1 < len(copies) and max(len(c.branches) for c in copies) < len(single[0].branches)


def _repeated(rolled: LoopBody, loops: list[LoopBody], code: FunctionCode, when: str) -> str | None:
    """Each call of the loop must come several times over, or else its body must be far longer."""
    once = Counter(i.callee for i in rolled.instructions if i.callee)
    if once:
        counts = [Counter(i.callee for i in body.instructions if i.callee) for body in loops] or [
            code.function.calls
        ]
        most = max(counts, key=lambda own: sum(own[name] for name in once))
        name = next(iter(once))
        is_repeated = all(most[callee] >= 2 * count for callee, count in once.items())
        return f"its body calls {quoted(name)} {times(most[name])} {when}" if is_repeated else None
    longest = max((len(body.instructions) for body in loops), default=0)
    is_longer = longest >= _UNROLLED * len(rolled.instructions)
    return (
        f"its body has {longest} instructions {when}, against {len(rolled.instructions)}"
        if is_longer
        else None
    )


def _unswitched(ledger: Ledger, bodies: dict[FunctionCode, list[LoopBody]]) -> Iterator[Cause]:
    def by_first_test(code: FunctionCode) -> dict[SourceLine | None, list[LoopBody]]:
        copies: dict[SourceLine | None, list[LoopBody]] = {}
        still_open = set(ledger.open(code))
        for body in bodies[code]:
            if body.is_innermost and body.branches and set(body.instructions) <= still_open:
                first = min(
                    (b.place[-1][1:] for b in body.branches if b.place and b.place[-1][2]), default=None
                )
                copies.setdefault(first if ledger.has_places else None, []).append(body)
        return copies

    loops = {code: by_first_test(code) for code in bodies}
    for is_now, one, other in ledger.both_ways():
        for line, copies in loops[one].items():
            if _are_unswitched(copies, loops[other].get(line, [])):
                lines = _extent(line, bodies) if line else set()
                change = ledger.charge(lambda i: _is_on(i, lines)) if line else None  # noqa: B023
                what = f"The loop at {_named(line, ledger)}" if line else "A loop"
                how = f"it {'has' if is_now else 'had'} {len(copies)} copies, each with fewer branches"
                sentence = f"{what} is probably {'now' if is_now else 'no longer'} unswitched ({how})"
                yield Cause(
                    "unswitching", sentence + (f": {in_bytes(change)}" if change is not None else ""), change
                )
