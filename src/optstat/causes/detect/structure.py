"""Causes that the machine code shows by itself: its pieces, its frame, its jumps and its calls."""

import re
from collections.abc import Iterator

from optstat.causes.detect.ledger import Cause, Ledger, in_bytes, quoted
from optstat.causes.detect.loops import own_remarks
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.instructions import Flow
from optstat.code.decode.rules import Trait
from optstat.code.source.disassembly import Instruction
from optstat.model.text.wording import counted, some_of

_CANARY = re.compile(r"[fg]s:\[0x(28|14)\]|stack_chk|security_c")
_FRAME_REGISTER = re.compile(r"(push|pop) [re]bp|leave")
_MOVE = re.compile(r"v?mov|kmov|(ld|st)u?[rp]")
_SLOT = re.compile(r"\[\w+(?:[-+, #]+(?:0x[0-9a-f]+|\d+))?\]")
_STORE = re.compile(r"[vk]?mov\w* (\w+ ptr )?\[|st")
# Of offsets, or of a table without a name: one of function pointers has addresses, and a name.
_TABLE_LOAD = re.compile(r"movsxd .*\*4\]|cdqe|\*[48].*\bdata\b|ldrs?[bhw] \w+, \[x\d+, [wx]\d+")
_SAVED_REGISTERS = re.compile(r"(ld|st)[rp] ((x(19|2\d|30)|d([89]|1[0-5])), )+\[")
_LIBRARY_LOOPS = ("memset", "memcpy", "memmove", "strlen")
_FEWEST_SPILLS, _LOOK_BACK = 2, 6


def clones(ledger: Ledger) -> Iterator[Cause]:
    def whole(code: FunctionCode) -> list[int]:
        return [
            n
            for n, piece in enumerate(code.function.pieces)
            if not re.search(r"\.(cold|part|eh)\b", piece.symbol)
        ]

    for is_now, one, other in ledger.both_ways():
        special = [
            one.function.pieces[n]
            for n in whole(one)
            if re.search("constprop|specialized", one.function.pieces[n].symbol)
        ]
        if extra := special[::-1][: max(len(whole(one)) - max(len(whole(other)), 1), 0)]:
            own = {instruction for piece in extra for instruction in piece.instructions}
            change, names = ledger.charge(own.__contains__), some_of(f"`{piece.symbol}`" for piece in extra)
            has = "now has" if is_now else "no longer has"
            yield Cause(
                "cloning", f"It {has} a copy for constant arguments ({names}): {in_bytes(change)}", change
            )


def optimisation(ledger: Ledger) -> Iterator[Cause]:
    """A wrapper may add flags of its own, so the code must look unoptimised too."""
    for _, one, other in ledger.both_ways():
        if one.unoptimised_in and not other.unoptimised_in and _spill_accesses(one):
            yield Cause(
                "optimisation level",
                f"{one.unoptimised_in} does not optimise, and keeps its variables on the stack",
            )


def frames(ledger: Ledger) -> Iterator[Cause]:
    for is_now, one, other in ledger.both_ways():
        has = "now has" if is_now else "no longer has"
        if (checks := _canary_checks(one)) and not _canary_checks(other):
            change = ledger.charge(checks.__contains__)
            yield Cause(
                "stack protector",
                f"It {has} a stack protector, whose canary and check are {in_bytes(change)}",
                change,
            )
        if _sets_frame(one) and not _sets_frame(other):
            change = ledger.charge(lambda i: i.has(Trait.SETS_FRAME) or _FRAME_REGISTER.fullmatch(i.text))
            yield Cause("frame pointer", f"It {has} a frame pointer", change)


def jump_tables(ledger: Ledger) -> Iterator[Cause]:
    for is_now, one, other in ledger.both_ways():
        jumps = _table_jumps(one, ledger.open(one))
        own, others = (
            sum(i.flow == Flow.INDIRECT_JUMP for i in c.function.instructions) for c in (one, other)
        )
        if jumps and own > others and not _table_jumps(other, other.function.instructions):
            line = f" at line {jumps[0].place[0][2]}" if jumps[0].place and jumps[0].place[0][2] else ""
            yield Cause(
                "jump table",
                f"The switch{line} {'now goes' if is_now else 'no longer goes'} through a jump table",
            )


def spills(ledger: Ledger) -> Iterator[Cause]:
    sides = (ledger.base, ledger.head)
    accesses = [_spill_accesses(code) for code in sides]
    old, new = (own.intersection(ledger.open(code)) for own, code in zip(accesses, sides, strict=True))
    whole = list(map(len, accesses))
    moves = {instruction for instruction in old | new if _MOVE.match(instruction.mnemonic)}
    if ledger.base.family == ledger.head.family == "clang":
        before, after = (sum(remark.spills for remark in own_remarks(code)) for code in sides)
        if before != after:
            change, more = ledger.charge(moves.__contains__), after - before
            count = counted(abs(more), "new spill") if more > 0 else f"{counted(-more, 'spill')} fewer"
            yield Cause("spills", f"{count} ({before} → {after})", change)
            return
    more = len(new) - len(old)
    if abs(more) >= _FEWEST_SPILLS and more * (whole[1] - whole[0]) > 0:
        change = ledger.charge(moves.__contains__)
        evidence = f"uses of stack slots went {whole[0]} → {whole[1]}"
        sentence = f"It probably spills {'more' if more > 0 else 'less'}: {evidence}"
        yield Cause("spills", sentence, change)


def padding(ledger: Ledger) -> Iterator[Cause]:
    if change := ledger.charge(lambda instruction: instruction.flow == Flow.PADDING):
        yield Cause("alignment", f"Padding for alignment changed by {in_bytes(change)}", change)


def other_calls(ledger: Ledger, told: set[str | None]) -> Iterator[Cause]:
    """Such as memset for a loop. Those that an inlined function makes are no news."""
    for is_now, one, other in ledger.both_ways():
        callees = dict.fromkeys(i.callee for i in ledger.open(one) if i.callee and i.callee not in told)
        if names := [callee for callee in callees if callee not in other.function.calls]:
            kind = "library call" if set(names) <= set(_LIBRARY_LOOPS) else "calls"
            yield Cause(kind, f"It {'now' if is_now else 'no longer'} calls {some_of(map(quoted, names))}")


def _canary_checks(code: FunctionCode) -> set[Instruction]:
    """Each use of the canary, with the instruction that stores or tests it."""
    instructions = code.function.instructions
    if not any("stack_chk" in name or "security_check" in name for name in code.function.calls):
        return set()
    uses = [place for place, instruction in enumerate(instructions) if _CANARY.search(instruction.text)]
    return {i for place in uses for i in instructions[place : place + 1 + (not instructions[place].callee)]}


def _sets_frame(code: FunctionCode) -> bool:
    """rbp is also an ordinary register, and may be given the address of a buffer after the frame is made."""
    instructions = code.function.instructions
    for place, instruction in enumerate(instructions):
        if instruction.has(Trait.SETS_FRAME):
            last = next(
                (i for i in reversed(instructions[:place]) if re.match(r"push|sub [re]sp", i.text)), None
            )
            return last is None or bool(re.fullmatch(r"push [re]bp", last.text))
    return False


def _spill_accesses(code: FunctionCode) -> set[Instruction]:
    """Of slots that are both written and read, unlike arguments and most buffers."""
    is_framed, slots = _sets_frame(code), dict[str, list[Instruction]]()
    for instruction in code.function.instructions:
        if _is_stack_access(instruction, is_framed) and (slot := _SLOT.search(instruction.text)):
            slots.setdefault(slot[0], []).append(instruction)
    used = (own for own in slots.values() if len({bool(_STORE.match(i.text)) for i in own}) > 1)
    return {i for own in used if not all(_SAVED_REGISTERS.match(i.text) for i in own) for i in own}


def _is_stack_access(instruction: Instruction, is_framed: bool) -> bool:
    is_on_stack = instruction.has(Trait.STACK) or (is_framed and instruction.has(Trait.FRAME))
    return is_on_stack and "[" in instruction.text and not re.match("push|pop|lea", instruction.mnemonic)


def _table_jumps(code: FunctionCode, among: list[Instruction]) -> list[Instruction]:
    instructions, wanted = code.function.instructions, set(among)
    return [
        instruction
        for place, instruction in enumerate(instructions)
        if instruction.flow == Flow.INDIRECT_JUMP
        and instruction in wanted
        and any(_TABLE_LOAD.search(i.text) for i in instructions[max(place - _LOOK_BACK, 0) : place + 1])
    ]
