"""Find the literal pools and jump tables of an Arm function that has no mapping symbols."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from optstat.code.decode.instructions import Flow, signed
from optstat.code.decode.isa.arm.forms import (
    THUMB,
    Facts,
    Forms,
    Pointing,
    is_load_of_pc_from_table,
    pc_lead,
    size_of,
)

_TBB, _TBH = (
    THUMB | 0xF000E8DF,
    THUMB | 0xF010E8DF,
)  # with the table right behind them, and without a register
_ADD_TO_PC = THUMB | 0x4487  # add pc, rN, without its register
# These are the top bits of ldrb and ldrh, with the bytes that each reads.
_IMMEDIATE_LOADS, _INDEXED_LOADS = {0b01111: 1, 0b10001: 2}, {0b0101110: 1, 0b0101101: 2}
_LONGEST_GAP = 12  # Up to this many bytes between two constants are an unused one, or alignment.
_MOST_SWEEPS = 4
_GOES_ON = (Flow.NEXT, Flow.BRANCH)

# gcc's code for Armv6-M calls these to jump through the table behind the call. Each has the bytes of an
# entry, and whether it is signed.
CASE_HELPERS = {
    "__gnu_thumb1_case_uqi": (1, False),
    "__gnu_thumb1_case_sqi": (1, True),
    "__gnu_thumb1_case_uhi": (2, False),
    "__gnu_thumb1_case_shi": (2, True),
    "__gnu_thumb1_case_si": (4, True),
}


class Hints(NamedTuple):
    """A Hints holds what a file's symbols and relocations say about its jump tables."""

    helpers: Mapping[int, tuple[int, bool]]  # An entry of CASE_HELPERS, by its address or that of its call.
    pointers: Mapping[int, int]  # In an object, what the linker will write at an address.


class PoolFinder:
    """A PoolFinder reads one function from start to end, and steps over what its code uses as data.

    Positions count from the function's start, which is at `address`. `mode` is THUMB or 0.
    """

    def __init__(self, forms: Forms, code: bytes, address: int, mode: int, hints: Hints) -> None:
        self._forms, self._code, self._address, self._mode = forms, code, address, mode
        self._helpers, self._pointers = hints
        self._labels: set[int] = set()  # Branches and jump tables lead to these.
        self._constants: dict[int, int] = {}  # The start and the end of each thing that is loaded.
        self._pointed_at: set[int] = set()  # These are the targets of adr.

    def data(self) -> list[tuple[int, int]]:
        """Return the start and the end of each piece of data, in order."""
        constants: dict[int, int] = {}
        pointed_at: set[int] = set()
        for _ in range(_MOST_SWEEPS):
            self._labels, self._constants, self._pointed_at = set(), dict(constants), set(pointed_at)
            pieces = list(self._sweep())
            # Data that lies before its user was taken for code. The next sweep knows it from the start.
            settled = self._labels.union(start for start, _ in pieces)
            missed = {start: end for start, end in self._constants.items() if start not in settled}
            if missed.keys() <= constants.keys() and self._pointed_at - settled <= pointed_at:
                break
            constants |= missed
            pointed_at |= self._pointed_at - settled
        return pieces

    def _sweep(self) -> Iterator[tuple[int, int]]:
        """Yield the data that is met in one pass over the function."""
        position, goes_on, follows_data, jump = 0, True, False, ""
        while position < len(self._code):
            if end := self._end_of_data(position, goes_on, follows_data, jump):
                yield position, end
                position, goes_on, follows_data, jump = end, False, True, ""
                continue
            form = self._mode | self._number(position, 4)
            if size_of(form) == 2:
                form &= THUMB | 0xFFFF
            facts = self._forms.facts(form)
            self._note(facts, position)
            start, end = self._table_behind(form, facts, position)
            position += size_of(form)
            follows_data = False
            if facts.flow != Flow.PADDING:
                spelling = self._forms.spelling(form) if facts.flow == Flow.INDIRECT_JUMP else None
                goes_on, jump = facts.flow in _GOES_ON, spelling.name if spelling else ""
            if end > start:
                self._constants[start] = end

    def _note(self, facts: Facts, position: int) -> None:
        """Remember the place in the function that an instruction points at, if any."""
        target = facts.target(self._address + position) - self._address
        if not 0 < target < len(self._code):
            return
        if facts.pointing == Pointing.BRANCH:
            self._labels.add(target)
        elif facts.pointing == Pointing.LOAD:
            self._constants[target] = max(target + max(facts.width, 2), self._constants.get(target, 0))
        elif facts.pointing == Pointing.ADDRESS and facts.flow == Flow.NEXT and target % 2 == 0:
            self._pointed_at.add(target)

    def _end_of_data(self, position: int, goes_on: bool, follows_data: bool, jump: str) -> int | None:
        """Return the end of the data that starts at a position, or None if there is code.

        `goes_on` says that the code before it falls through. If that code ends in an indirect jump, `jump` is
        its mnemonic.
        """
        if position in self._constants:
            return min(self._constants[position], len(self._code))
        if position in self._labels or goes_on:
            return None
        if position in self._pointed_at:
            origin = -self._address if jump in ("ldr", "mov") else position
            if jump and (end := self._table_end(position, 4, True, origin)) > position + 4:
                return end
            # Without a table, only a tail call is followed by a constant. Other jumps lead into code.
            return self._next_known(position) if jump in ("", "bx") else None
        if follows_data:
            for end in range(position + 2, position + _LONGEST_GAP + 1, 2):
                if end in self._labels:
                    break
                if end in self._constants or end in self._pointed_at:
                    return end
        return None

    def _next_known(self, position: int) -> int:
        """Return the next position that anything points at, or else the function's end."""
        known = (self._labels, self._constants, self._pointed_at)
        later = range(position + 2, len(self._code), 2)
        return next((end for end in later if any(end in places for places in known)), len(self._code))

    def _table_behind(self, form: int, facts: Facts, position: int) -> tuple[int, int]:
        """Return the start and the end of the jump table right behind an instruction, or (0, 0)."""
        start = position + pc_lead(form)
        if form & ~0xF0000 in (_TBB, _TBH):
            return start, self._table_end(start, 1 if form & ~0xF0000 == _TBB else 2, False, start)
        if is_load_of_pc_from_table(form):
            return start, self._table_end(start, 4, False, -self._address)
        if form & ~0x78 == _ADD_TO_PC:  # clang's tbb for Armv6-M, after a ldrb or ldrh and a shift.
            load = self._number(max(position - 4, 0), 2)
            if size := _IMMEDIATE_LOADS.get(load >> 11) or _INDEXED_LOADS.get(load >> 9):
                table = position + 2 + -(self._address + position + 2) % 4
                return table, self._table_end(table, size, False, start)
        if facts.flow == Flow.CALL:
            address = self._address + position
            if helper := self._helpers.get(address) or self._helpers.get(facts.target(address)):
                start += -(self._address + start) % helper[0]
                return start, self._table_end(start, *helper, start)
        return 0, 0

    def _table_end(self, start: int, size: int, is_signed: bool, origin: int) -> int:
        """Read the jump table at `start`, note its cases as labels, and return where it ends.

        An entry has `size` bytes, and counts from `origin`: in halfwords if it is short, and else in
        bytes. The table ends at the first case behind it, or at an entry that leads out of the function.
        """
        position, limit = start, len(self._code)
        while position + size <= limit and (position == start or position not in self._labels):
            entry = self._pointers.get(self._address + position, self._number(position, size))
            distance = (signed(entry, 8 * size) if is_signed else entry) * (2 if size < 4 else 1)
            case = (origin + distance) % 2**32 & ~1
            if not 0 < case <= len(self._code) or start <= case < position + size:
                break
            self._labels.add(case)
            limit = min(limit, case) if case > start else limit
            position += size
        return position + position % 2

    def _number(self, position: int, size: int) -> int:
        """Return the unsigned number at a position."""
        return int.from_bytes(self._code[position : position + size], "little")
