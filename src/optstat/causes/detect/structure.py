"""Detect the causes that the machine code shows by itself, in its pieces, frame, jumps and calls."""

import re
from collections.abc import Iterator
from itertools import pairwise

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.loops import remarks_on_function
from optstat.causes.detect.phrases import in_bytes, now_or_no_longer, quoted
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.instructions import Flow
from optstat.code.decode.rules import JUMP_TABLE, Trait
from optstat.code.source.disassembly import Instruction, Piece
from optstat.model.text.wording import counted, some_of

# These patterns match the text of x86, AArch64, Arm and WebAssembly instructions.
_CANARY = re.compile(r"[fg]s:\[0x(28|14)\]|stack_chk|security_c")
_FRAME_REGISTER = re.compile(r"(push|pop) [re]bp|leave")
_MOVE = re.compile(r"v?mov|kmov|v?(ld|st)u?[rp]")
_SLOT = re.compile(r"\[\w+(?:[-+, #]+(?:0x[0-9a-f]+|\d+))?\]")
_STORE = re.compile(r"[vk]?mov\w* (\w+ ptr )?\[|v?st")
# A load from a jump table, which holds offsets or has no name. A named table of addresses does not match,
# since that is an array of function pointers.
_TABLE_LOAD = re.compile(r"movsxd .*\*4\]|cdqe|\*[48].*\bdata\b|ldrs?[bhw] \w+, \[x\d+, [wx]\d+|^br_table")
_ADDS_TO_PC = re.compile(r"add\w* pc, pc, ")  # In A32, the table may be a row of branches.
# AArch64 saves and restores a caller's registers with ordinary stores and loads, which are no spills.
_SAVED_REGISTERS = re.compile(r"(ld|st)[rp] ((x(19|2\d|30)|d([89]|1[0-5])), )+\[")

# These patterns match the symbols of compiler-made pieces.
_SPLIT_OFF_PART = re.compile(r"\.(cold|part|eh)\b")
_SPECIALISED_COPY = re.compile("constprop|specialized")

_CALLS_THAT_REPLACE_LOOPS = {"memset", "memcpy", "memmove", "strlen"}
_FEWEST_SPILLS = 2  # A smaller change in the uses of stack slots is not told.
_LOAD_BEFORE_JUMP = 6  # A jump table is read at most this many instructions before the jump.


def clones(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the compiler cloned a function more often in one build than in the other.

    Only clones for constant arguments count, such as `f.constprop.0`. `ledger` holds the function's base and
    head versions, and the extra clones' instructions are marked as explained there.
    """
    for is_head, one, other in ledger.both_ways():
        copies = _whole_copies(one)
        surplus = max(len(copies) - max(len(_whole_copies(other)), 1), 0)
        specialised = [piece for piece in reversed(copies) if _SPECIALISED_COPY.search(piece.symbol)]
        if extra := specialised[:surplus]:
            instructions = {instruction for piece in extra for instruction in piece.instructions}
            change = ledger.claim(instructions.__contains__)
            names = some_of(f"`{piece.symbol}`" for piece in extra)
            sentence = f"It {now_or_no_longer(is_head)} has a copy for constant arguments ({names})"
            yield Cause("cloning", f"{sentence}: {in_bytes(change)}", change)


def optimisation_level(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if a function was compiled without optimisation (-O0) in only one of two builds.

    The flags alone are not trusted, because a wrapper around the compiler may add others. So the function in
    that build must also keep variables on the stack, as unoptimised code does.
    """
    for _, one, other in ledger.both_ways():
        if one.unoptimised_in and not other.unoptimised_in and _spill_accesses(one):
            yield Cause(
                "optimisation level",
                f"{one.unoptimised_in} does not optimise, and keeps its variables on the stack",
            )


def frames(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for a stack protector, and one for a frame pointer, if only one side has it."""
    for is_head, one, other in ledger.both_ways():
        has = f"{now_or_no_longer(is_head)} has"
        if (checks := _canary_checks(one)) and not _canary_checks(other):
            change = ledger.claim(checks.__contains__)
            yield Cause(
                "stack protector",
                f"It {has} a stack protector, whose canary and check are {in_bytes(change)}",
                change,
            )
        if _has_frame_pointer(one) and not _has_frame_pointer(other):
            change = ledger.claim(lambda i: i.has(Trait.SETS_FRAME) or _FRAME_REGISTER.fullmatch(i.text))
            yield Cause("frame pointer", f"It {has} a frame pointer", change)


def jump_tables(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if only one side compiles a switch to a jump table."""
    for is_head, one, other in ledger.both_ways():
        unclaimed = set(ledger.unclaimed(one))
        jumps = [jump for jump in _table_jumps(one) if jump in unclaimed]
        if jumps and _count_indirect_jumps(one) > _count_indirect_jumps(other) and not _table_jumps(other):
            line = jumps[0].place[0][2] if jumps[0].place else 0
            switch = f"The switch at line {line}" if line else "The switch"
            yield Cause("jump table", f"{switch} {now_or_no_longer(is_head)} goes through a jump table")


def spills(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the function spills more registers in one build than in the other.

    The counts in the compilers' remarks are used if both report spills and the counts differ. Otherwise the
    difference is guessed from the number of accesses to stack slots.
    """
    all_old, all_new = (_spill_accesses(code) for code in ledger.sides)
    old = all_old.intersection(ledger.unclaimed(ledger.base))
    new = all_new.intersection(ledger.unclaimed(ledger.head))
    moves = {instruction for instruction in old | new if _MOVE.match(instruction.mnemonic)}
    if all(code.family.remarks_on_spills for code in ledger.sides):
        before, after = (sum(remark.spills for remark in remarks_on_function(code)) for code in ledger.sides)
        if more := after - before:
            count = counted(more, "new spill") if more > 0 else f"{counted(-more, 'spill')} fewer"
            yield Cause("spills", f"{count} ({before} → {after})", ledger.claim(moves.__contains__))
            return
    more = len(new) - len(old)
    # The sentence gives the counts of the whole function, so those must have moved the same way.
    if abs(more) >= _FEWEST_SPILLS and more * (len(all_new) - len(all_old)) > 0:
        evidence = f"uses of stack slots went {len(all_old)} → {len(all_new)}"
        sentence = f"It probably spills {'more' if more > 0 else 'less'}: {evidence}"
        yield Cause("spills", sentence, ledger.claim(moves.__contains__))


def padding(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the two sides have different amounts of padding for alignment."""
    if change := ledger.claim(lambda instruction: instruction.flow == Flow.PADDING):
        yield Cause("alignment", f"Padding for alignment changed by {in_bytes(change)}", change)


def literal_pools(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the constants and addresses that lie among the code differ in size."""
    if change := ledger.claim(lambda i: i.flow == Flow.DATA and i.mnemonic != JUMP_TABLE):
        yield Cause("literal pool", f"Its literal pool changed by {in_bytes(change)}", change)


def other_calls(ledger: Ledger, inlined: set[str]) -> Iterator[Cause]:
    """Yield a Cause for the functions that only the head calls, and one for those that only the base calls.

    An example is a call of memset that replaces a loop. Calls that are already explained are ignored: those
    of the functions named in `inlined`, and those that `ledger` has attributed to another cause.
    """
    for is_head, one, other in ledger.both_ways():
        callees = dict.fromkeys(
            i.callee for i in ledger.unclaimed(one) if i.callee and i.callee not in inlined
        )
        if names := [callee for callee in callees if callee not in other.function.calls]:
            kind = "library call" if set(names) <= _CALLS_THAT_REPLACE_LOOPS else "calls"
            yield Cause(kind, f"It {now_or_no_longer(is_head)} calls {some_of(map(quoted, names))}")


def _whole_copies(code: FunctionCode) -> list[Piece]:
    """Return the complete copies of the function, such as `f` and its clone `f.constprop.0`.

    Parts that the compiler split off, such as `f.cold`, are left out.
    """
    return [piece for piece in code.function.pieces if not _SPLIT_OFF_PART.search(piece.symbol)]


def _canary_checks(code: FunctionCode) -> set[Instruction]:
    """Return the function's instructions that implement a stack protector, or an empty set if it has none.

    These are the call that reports a smashed stack, each instruction that reads the canary value, and the
    instruction after each such read.
    """
    if not any("stack_chk" in name or "security_check" in name for name in code.function.calls):
        return set()
    instructions = code.function.instructions
    checks: set[Instruction] = set()
    for position, instruction in enumerate(instructions):
        if _CANARY.search(instruction.text):
            checks.update([instruction] if instruction.callee else instructions[position : position + 2])
    return checks


def _has_frame_pointer(code: FunctionCode) -> bool:
    """Return whether a function sets up a frame pointer.

    On x86 it must be set straight after `push rbp`, since rbp may also just get the address of a buffer.
    """
    instructions = code.function.instructions
    for position, instruction in enumerate(instructions):
        if instruction.has(Trait.SETS_FRAME):
            earlier = reversed(instructions[:position])
            last_growth = next((i for i in earlier if re.match(r"push(?!\S* \{)|sub [re]sp", i.text)), None)
            return last_growth is None or bool(re.fullmatch(r"push [re]bp", last_growth.text))
    return False


def _spill_accesses(code: FunctionCode) -> set[Instruction]:
    """Return the instructions that use a stack slot which the function both writes and reads.

    Such a slot probably holds a spilled register. Arguments and most buffers are only read or only written.
    """
    has_frame_pointer = _has_frame_pointer(code)
    by_slot: dict[str, list[Instruction]] = {}
    for instruction in code.function.instructions:
        if _is_stack_access(instruction, has_frame_pointer) and (slot := _SLOT.search(instruction.text)):
            by_slot.setdefault(slot[0], []).append(instruction)
    accesses: set[Instruction] = set()
    for uses in by_slot.values():
        stores = [use for use in uses if _STORE.match(use.text)]
        if 0 < len(stores) < len(uses) and not all(_SAVED_REGISTERS.match(use.text) for use in uses):
            accesses.update(uses)
    return accesses


def _is_stack_access(instruction: Instruction, has_frame_pointer: bool) -> bool:
    """Return whether an instruction reads or writes the stack through an address, and not by push or pop."""
    is_on_stack = instruction.has(Trait.STACK) or (has_frame_pointer and instruction.has(Trait.FRAME))
    return is_on_stack and "[" in instruction.text and not re.match("push|pop|lea", instruction.mnemonic)


def _count_indirect_jumps(code: FunctionCode) -> int:
    """Return the number of the function's jumps whose target is computed."""
    jumps = (
        instruction for instruction in code.function.instructions if instruction.flow == Flow.INDIRECT_JUMP
    )
    return len({*jumps, *_table_jumps(code)})


def _table_jumps(code: FunctionCode) -> list[Instruction]:
    """Return the indirect jumps of a function that come shortly after a load from a jump table.

    In Arm code the table lies among the instructions, and the jump is the one before it.
    """
    instructions = code.function.instructions
    before_tables = [
        instruction
        for instruction, following in pairwise(i for i in instructions if i.flow != Flow.PADDING)
        if (following.mnemonic == JUMP_TABLE and instruction.flow != Flow.DATA)
        or _ADDS_TO_PC.match(instruction.text)
    ]
    return before_tables + [
        instruction
        for position, instruction in enumerate(instructions)
        if instruction.flow == Flow.INDIRECT_JUMP
        and any(
            _TABLE_LOAD.search(i.text)
            for i in instructions[max(position - _LOAD_BEFORE_JUMP, 0) : position + 1]
        )
    ]
