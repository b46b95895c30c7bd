"""Decode 32-bit Arm code, in which A32 instructions, Thumb instructions and data are mixed."""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from optstat.code.containers.arm_code import ArmCode, Mode
from optstat.code.containers.elf.arm import R_ARM_ABS32
from optstat.code.containers.image import Image
from optstat.code.decode.instructions import Body, Flow, Instructions, Integers, References
from optstat.code.decode.isa.arm import addresses as arm_addresses
from optstat.code.decode.isa.arm import forms as arm_forms
from optstat.code.decode.isa.arm.addresses import Addresses
from optstat.code.decode.isa.arm.forms import CODE_BITS, THUMB, Forms, Pointing
from optstat.code.decode.isa.arm.pools import CASE_HELPERS, Hints, PoolFinder
from optstat.code.decode.isa.arm.references import ArmReferences, Pointers
from optstat.code.decode.isa.halfwords import split_halfwords
from optstat.code.decode.rules import CONSTANT, JUMP_TABLE, POOL_ENTRY

# These are the add and the mov that set r7 in Thumb, and r11 in A32, from the stack pointer.
_FROM_STACK_POINTER = (
    (THUMB | 0xFF00, THUMB | 0xAF00),
    (THUMB | 0xFFFF, THUMB | 0x466F),
    (THUMB | 0xFFFFF000, 0xE28DB000),
    (THUMB | CODE_BITS, 0xE1A0B00D),
)
_GROWS_STACK = re.compile(r"v?push|subw? sp|str r11, \[sp, #-4\]!")
_LAST_OPERAND = re.compile(r"(\[pc.*|pc, #.*|#\S+)$")


@cache
def _forms(profile: str, thread: int) -> Forms:
    """Return what is known of the instructions so far. Each thread has its own, since it changes in use."""
    return Forms(profile)


class Arm:
    """Arm is the InstructionSet for the A32 and Thumb code of one file. forms.py explains its `form`."""

    def __init__(self, image: Image, code: ArmCode) -> None:
        self._image = image
        self._forms = _forms(code.profile, threading.get_ident())
        self.rules = self._forms.rules
        self.addresses = Addresses(image)
        stretches = np.array([(-1, Mode.UNKNOWN, False), *code.stretches], np.int64)
        self._stretch_starts, self._modes, self._is_marked = stretches.T
        self._latest: tuple[Body, Instructions] | None = None

    def can_hash(self, image: Image) -> bool:
        """Return True: the addresses in any Arm file can be found."""
        return True

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Return a row for each instruction in `runs`, and rows of `Flow.DATA` for the rest of `body`."""
        parts = np.array(list(self._parts(body, runs)), np.int64).reshape(-1, 3)
        a32, thumb, unknown = (parts[parts[:, 2] == mode, :2].T for mode in Mode)
        code = _in_order(
            self._decode_a32(body, *a32),
            self._decode_thumb(body, *thumb),
            self._rows(*_words(*unknown), Flow.UNDECODED, self.rules.nothing),
        )
        self._mark_frames(code)
        instructions = _in_order(code, self._data(body, code, parts[:, 0], parts[:, 1]))
        self._latest = body, instructions
        return instructions

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        """Return the addresses that branches, literal pools, jump tables, adr, movw and movt hold."""
        return ArmReferences(image, self.addresses, self._forms, body, instructions).all()

    def relocation_distances(self, body: Body, instructions: Instructions, sites: Integers) -> Integers:
        """Return the bytes from each of these offsets to the program counter that is added to its number."""
        anchors = ArmReferences(self._image, self.addresses, self._forms, body, instructions).anchors()
        places = zip(sites.tolist(), body.address_at(sites).tolist(), strict=True)
        return np.array([anchors.get(site, address) - address for site, address in places], np.int64)

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """Return the address of the global offset table entry that a PLT stub jumps through, or None."""
        return arm_addresses.stub_slot(code, address)

    def text_of(self, code: bytes, address: int) -> str:
        """Return the text of a row of the function that was decoded last, which knows its mode and condition.

        A load from the function's pool shows the constant, as in `ldr r0, =0x1234`.
        """
        assert self._latest
        body, instructions = self._latest
        shift = int(body.addresses[0])
        row = int(np.searchsorted(instructions.offset, address - shift))
        if instructions.flow[row] == Flow.DATA:
            return f".word {int.from_bytes(code, 'little'):#x}"
        form = int(instructions.form[row])
        spelling, facts = self._forms.spelling(form), self._forms.facts(form)
        assert spelling
        name, condition, suffix, operands = spelling
        target = facts.target(address)
        if facts.pointing == Pointing.ADDRESS:
            name, suffix = "adr", ""
        if facts.pointing == Pointing.LOAD and shift <= target < shift + len(body.code):
            constant = int.from_bytes(body.code[target - shift :][: facts.width], "little")
            operands = _LAST_OPERAND.sub(f"={constant:#x}", operands)
        elif facts.pointing != Pointing.NOTHING:
            operands = _LAST_OPERAND.sub(f"{target:#x}", operands)
        return f"{name}{condition}{suffix} {operands}".strip()

    def _parts(self, body: Body, runs: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
        """Yield the start, the end and the Mode of each part of the runs that is code in one mode."""
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        shifts = body.address_at(starts) - starts
        firsts = np.searchsorted(self._stretch_starts, starts + shifts, side="right") - 1
        lasts = np.searchsorted(self._stretch_starts, ends + shifts)
        for start, end, shift, first, last in np.column_stack([starts, ends, shifts, firsts, lasts]).tolist():
            bounds = [start, *(self._stretch_starts[first + 1 : last] - shift).tolist(), end]
            for stretch, low, high in zip(range(first, last), bounds, bounds[1:], strict=False):
                mode, position = int(self._modes[stretch]), low
                if not self._is_marked[stretch] and mode != Mode.UNKNOWN:
                    bit = THUMB if mode == Mode.THUMB else 0
                    finder = PoolFinder(self._forms, body.code[low:high], low + shift, bit, self._hints)
                    for data_start, data_end in finder.data():
                        yield position, low + data_start, mode
                        position = low + data_end
                yield position, high, mode

    @cached_property
    def _hints(self) -> Hints:
        """Return what the file says about its jump tables."""
        names = [(function.address, function.name) for function in self._image.functions]
        names += [(relocation.site, relocation.external or "") for relocation in self._image.relocations]
        return Hints(
            {address: CASE_HELPERS[name] for address, name in names if name in CASE_HELPERS},
            {each.site: each.target() for each in self._image.relocations if each.kind == R_ARM_ABS32},
        )

    def _decode_a32(self, body: Body, starts: Integers, ends: Integers) -> Instructions:
        """Decode runs of A32 code."""
        offset, length = _words(starts, ends)
        return self._instructions(offset, length, length < 4, body.int32_at(offset) & CODE_BITS)

    def _decode_thumb(self, body: Body, starts: Integers, ends: Integers) -> Instructions:
        """Decode runs of Thumb code. The first halfword gives the size even of an unknown instruction."""
        offset, size, run = split_halfwords(
            starts, ends, lambda halves: body.bytes[halves + 1] >= arm_forms.FIRST_LONG_HALFWORD >> 8
        )
        form = body.int32_at(offset) & (1 << 8 * size) - 1 | THUMB
        its = np.flatnonzero((form & 0xFF00 == 0xBF00) & (form & 15 != 0))
        # The low byte of an IT is shifted left after each instruction, but for its top three bits.
        state = form[its] & 0xFF
        for ahead in range(1, 5):
            rows = np.minimum(its + ahead, len(form) - 1)
            applies = (state & 15 != 0) & (rows == its + ahead) & (run[rows] == run[its]) & (state < 0xF0)
            plain = form[rows[applies]] & (THUMB | CODE_BITS)
            form[rows[applies]] = (
                plain | arm_forms.IN_IT_BLOCK | state[applies] >> 4 << arm_forms.CONDITION_SHIFT
            )
            state = state & 0xE0 | state << 1 & 0x1F
        length = np.minimum(size, ends[run] - offset)
        return self._instructions(offset, length, length < size, form)

    def _instructions(
        self, offset: Integers, length: Integers, is_cut: np.ndarray, form: Integers
    ) -> Instructions:
        """Return the rows of some instructions, of which those with `is_cut` lack their last bytes."""
        facts = self._forms.table(form)
        flow = np.where(is_cut, Flow.UNDECODED, facts[:, 0]).astype(np.uint8)
        return Instructions(offset, length.astype(np.uint8), flow, form, facts[:, 1])

    def _rows(self, offset: Integers, length: Integers, flow: Flow, op: int) -> Instructions:
        """Return rows for bytes that are no instruction."""
        flows = np.full(len(offset), flow, np.uint8)
        return Instructions(
            offset, length.astype(np.uint8), flows, np.zeros_like(offset), np.full_like(offset, op)
        )

    def _mark_frames(self, code: Instructions) -> None:
        """Give the trait SETS_FRAME to what sets the frame pointer in a prologue.

        Anywhere else, the same instruction only takes the address of a buffer.
        """
        for row in np.flatnonzero(arm_forms.matching(code.form[1:], _FROM_STACK_POINTER)).tolist():
            before, setter = (self._forms.spelling(int(form)) for form in code.form[row : row + 2])
            if before and setter and _GROWS_STACK.match(f"{before.name} {before.operands}"):
                code.op[row + 1] = self.rules.op(setter.name, "fp, sp")

    def _data(self, body: Body, code: Instructions, starts: Integers, ends: Integers) -> Instructions:
        """Return a row for each aligned word, or part of one, that lies outside the given ranges of code."""
        edges = np.unique(np.concatenate([starts, ends, body.starts, body.ends]))
        gaps = np.flatnonzero(~np.isin(edges[:-1], starts[ends > starts]))
        lows, highs = edges[gaps], edges[gaps + 1]
        aligned = np.minimum(lows + -body.address_at(lows) % 4, highs)
        offset, length = _words(np.ravel([lows, aligned], "F"), np.ravel([aligned, highs], "F"))
        data = self._rows(offset, length, Flow.DATA, self.rules.data(CONSTANT))

        pointers = Pointers(self._forms, body, code)
        loads = pointers.pointing == Pointing.LOAD
        loaded = np.concatenate([pointers.target[loads], pointers.target[loads & (pointers.width == 8)] + 4])
        is_loaded = np.isin(body.address_at(offset), loaded)
        data.op[self._follows_switch(body, code, pointers, offset)] = self.rules.data(JUMP_TABLE)
        data.op[is_loaded] = self.rules.data(POOL_ENTRY)
        return data

    def _follows_switch(
        self, body: Body, code: Instructions, pointers: Pointers, data: Integers
    ) -> np.ndarray:
        """Return for each of these offsets of data whether the code before it jumps through a table."""
        real = code.take(code.flow != Flow.PADDING)
        if not len(real.offset):
            return np.zeros(len(data), bool)
        helpers = list(self._hints.helpers)
        is_switch = (real.flow == Flow.INDIRECT_JUMP) | np.isin(body.address_at(real.offset), helpers)
        is_switch |= np.isin(real.offset, pointers.code.offset[np.isin(pointers.target, helpers)])
        # In A32 the jump may be conditional, and the branch to the default case stands before the table.
        is_switch[1:] |= arm_forms.is_load_of_pc_from_table(real.form[:-1])
        before = np.maximum(np.searchsorted(real.offset, data) - 1, 0)
        return np.asarray(is_switch[before] & (body.span_at(real.offset[before]) == body.span_at(data)))


def _words(starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Cut ranges into pieces of four bytes, and return the offset and the length of each."""
    counts = (ends - starts + 3) // 4
    offset = np.repeat(starts - 4 * (counts.cumsum() - counts), counts) + 4 * np.arange(counts.sum())
    return offset, np.minimum(np.repeat(ends, counts) - offset, 4)


def _in_order(*parts: Instructions) -> Instructions:
    """Return the rows of all the parts, sorted by offset."""
    rows = Instructions.concat(parts)
    return rows.take(np.argsort(rows.offset, kind="stable"))
