"""Find the jump tables that AArch64 code reads, whose entries mean nothing without that code.

A switch is `adr base, label; ldrb entry, [table, index]; add base, base, entry, lsl #2; br base`, with
entries of one, two or four bytes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from optstat.code.decode.isa.aarch64_pages import adr_distance, page_target, written_registers

_LOOK_BACK = 12  # The instructions that belong together lie within this many of each other.
_HIGHER = 8  # This is the condition of `b.hi`.


class Switch(NamedTuple):
    """A Switch says how to read one jump table. An entry leads to `base + (entry << shift)`."""

    base: int
    shift: int
    entry_type: str  # This is a NumPy type.
    length: int | None  # The number of entries, or None if the code does not check the index.

    def targets(self, table: memoryview) -> Iterator[int]:
        """Yield the address that each entry leads to. Without a length, zeros at the end are padding."""
        whole = len(table) // np.dtype(self.entry_type).itemsize
        entries = np.frombuffer(table, self.entry_type, min(whole, self.length or whole))
        for entry in entries if self.length else np.trim_zeros(entries, "b"):
            yield self.base + (int(entry) << self.shift)


def switches_of(code: memoryview, address: int) -> dict[int, Switch]:
    """Return the switches of the function that has this code and this address, by their table's address."""
    array = np.frombuffer(code, "<u4", len(code) // 4)
    jumps = np.flatnonzero(array & 0xFFFFFC1F == 0xD61F0000).tolist()  # br
    words = array.tolist() if jumps else []
    switches: dict[int, Switch] = {}
    for table, switch in filter(None, (_switch_at(words, jump, address) for jump in jumps)):
        # Copies of one switch share a table, and not all of them need to check the index.
        if table not in switches or (switch.length or 0) > (switches[table].length or 0):
            switches[table] = switch
    return switches


def _switch_at(words: list[int], jump: int, address: int) -> tuple[int, Switch] | None:
    """Return the address of the table and the Switch that end in the `br` at index `jump`, if any do."""
    add = _setter(words, jump, words[jump] >> 5 & 31)
    if add is None or words[add] & 0xFFC00000 != 0x8B000000:
        return None
    adr, load = (_setter(words, add, words[add] >> low & 31) for low in (5, 16))
    if adr is None or load is None:
        return None
    if words[adr] & 0x9F000000 != 0x10000000 or words[load] & 0x3F200C00 != 0x38200800:
        return None
    is_extended = words[add] >> 21 & 1
    is_signed = words[load] >> 23 & 1 or (is_extended and words[add] >> 15 & 1)
    switch = Switch(
        address + 4 * adr + adr_distance(words[adr]),
        words[add] >> 10 & 7,
        f"<{'i' if is_signed else 'u'}{1 << (words[load] >> 30)}",
        _checked_count(words, load),
    )
    table = _address_in(words, load, words[load] >> 5 & 31, address)
    return None if table is None else (table, switch)


def _before(index: int) -> range:
    """Return the indexes of the few instructions before this one, nearest first."""
    return range(index - 1, max(index - 1 - _LOOK_BACK, -1), -1)


def _setter(words: list[int], index: int, register: int) -> int | None:
    """Return the index of the last instruction that sets a register shortly before `index`, or None."""
    return next((at for at in _before(index) if register in written_registers(words[at])), None)


def _address_in(words: list[int], index: int, register: int, address: int) -> int | None:
    """Return the last address that `adr`, or `adrp` and `add`, put in a register before `index`, or None.

    The search passes over other paths, since the address of a table is often taken once, before a loop.
    """
    is_same_path = True
    for at in reversed(range(index)):
        word = words[at]
        if word & 0x9F00001F == 0x10000000 | register:
            return address + 4 * at + adr_distance(word)
        if word & 0xFFC0001F == 0x91000000 | register:
            adrp = _setter(words, at, word >> 5 & 31)
            if adrp is not None and (page := page_target(words[adrp], address + 4 * adrp)) is not None:
                return page + (word >> 10 & 0xFFF)
        if is_same_path and register in written_registers(word):
            return None
        is_same_path = is_same_path and not _ends_path(word)
    return None


def _checked_count(words: list[int], load: int) -> int | None:
    """Return the number of entries that `cmp index, #last; b.hi` allows just before `load`, or None."""
    branch = next((at for at in _before(load) if words[at] >> 24 == 0x54 or _ends_path(words[at])), None)
    if branch is None or words[branch] & 0xFF00001F != 0x54000000 | _HIGHER:
        return None
    index = words[load] >> 16 & 31
    indexes = {index}
    if (move := _setter(words, load, index)) is not None and words[move] & 0x7FE0FFE0 == 0x2A0003E0:
        indexes.add(words[move] >> 16 & 31)
    compare = next((words[at] for at in _before(branch) if words[at] & 0x7FC0001F == 0x7100001F), None)
    return (compare >> 10 & 0xFFF) + 1 if compare and compare >> 5 & 31 in indexes else None


def _ends_path(word: int) -> bool:
    """Return whether an instruction is a `b`, a `br` or a `ret`."""
    return word >> 26 == 5 or word & 0xFFBFFC1F == 0xD61F0000
