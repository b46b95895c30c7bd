"""Tell the addresses in a linked Arm file from plain numbers, and see through the linker's veneers."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from optstat.code.containers import arm_fields
from optstat.code.containers.image import Content, Image, Relocation, Section, Symbol
from optstat.code.decode.instructions import Flags, Integers
from optstat.code.ranges.range_map import RangeMap

# GNU ld and lld call their stubs for a far branch, or for one that changes the mode, by these names.
_VENEER = re.compile(r"__(.+)_(?:veneer|from_arm|from_thumb)|__(?:ARM|Thumb)\w*?Thunk_(.+)")
_ALIGNMENT = (
    8  # A linker script's marker, such as the copy of .data in flash, lies this near a section's end.
)
_STRING = re.compile(rb"[\t\n\r -~]+\0")
_THUMB_TO_A32 = b"\x78\x47"  # bx pc
_ADD_TO_IP = (0xE28FC000, 0xE28CC000)  # add ip, pc, #n and add ip, ip, #n
_LOAD_PC_FROM_IP = 0xE5BCF000  # ldr pc, [ip, #n]!
_LONG_STUB = (0xE59FC004, 0xE08CC00F, 0xE59CF000)  # ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]
_THUMB_STUB_END = 0xF8DC44FC  # add ip, pc; ldr.w pc, [ip], after a movw and a movt


class Addresses:
    """An Addresses knows what lies where in one file."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._sections = sorted(image.sections, key=lambda section: section.address)
        self._section_starts = [section.address for section in self._sections]

    def section_at(self, address: int) -> Section | None:
        """Return the section that holds an address, or None."""
        index = bisect_right(self._section_starts, address) - 1
        section = self._sections[index] if index >= 0 else None
        return section if section and address < section.address + section.size else None

    def is_slot(self, address: int) -> bool:
        """Return whether an address lies in the global offset table."""
        return bool((section := self.section_at(address)) and section.content is Content.SLOTS)

    def are_functions(self, numbers: Integers) -> Flags:
        """Return for each number whether it points at a function's start, with or without the Thumb bit."""
        return self._entries.label_at(numbers) >= 0

    def look_like_addresses(self, numbers: Integers) -> Flags:
        """Return for each number whether it is the address of a function or of data.

        In firmware that starts at address 0, most small numbers lie inside the file. Those in the middle of a
        function are ruled out, as are 0 and the rest of the vector table.
        """
        if not self._image.fixed_addresses:
            return np.zeros(len(numbers), bool)
        is_inside = (self._placed.label_at(numbers) >= 0) & (numbers >= 0x100)
        is_data = self._functions.label_at(numbers) < 0
        return np.asarray(is_inside & (is_data | self.are_functions(numbers)))

    def meant(self, addresses: Integers) -> Integers:
        """Return the addresses, with the function itself in place of a pointer to Thumb code or a veneer."""
        plain = np.where(self.are_functions(addresses), addresses & ~1, addresses)
        for row in np.flatnonzero(np.isin(plain, list(self._veneers))).tolist():
            plain[row] = self._veneers[int(plain[row])]
        return plain

    def sections_spanned(self, addresses: Integers, users: Integers) -> Iterator[tuple[int, int, int]]:
        """Yield each function that has both bounds of a section, with that section's start and end.

        `users` has the function of each of the addresses.
        """
        for section in self._sections:
            start, end = section.address, section.address + section.size
            for user in np.intersect1d(users[addresses == start], users[addresses == end]).tolist():
                yield user, start, end

    def may_be_anchor(self, address: int) -> bool:
        """Return whether other constants may be reached from an address, which rules out a string."""
        section, variable = self.section_at(address), self.variable_at(address)
        if section is None or (variable and variable.size == section.size):
            return False
        is_linked = self._image.form != "object"
        return bool(variable) or not (is_linked and _STRING.match(section.data[address - section.address :]))

    def starts_data(self, address: int) -> bool:
        """Return whether a variable starts at an address, or a constant without a name may."""
        variable = self.variable_at(address)
        return variable.address == address if variable else bool(self.are_constants(np.array([address]))[0])

    def are_constants(self, addresses: Integers) -> Flags:
        """Return for each address whether it lies in read-only data, but for an object's mergeable pools."""
        return np.asarray(
            (self._read_only.label_at(addresses) >= 0) & (self._functions.label_at(addresses) < 0)
        )

    def variable_at(self, address: int) -> Symbol | None:
        """Return the variable that holds an address, of those with a name and a size, or None."""
        index = bisect_right(self._variables, address, key=lambda variable: variable.address) - 1
        variable = self._variables[index] if index >= 0 else None
        return variable if variable and address < variable.address + variable.size else None

    @cached_property
    def _variables(self) -> list[Symbol]:
        sized = (each for each in self._image.variables if each.name and each.size)
        return sorted(sized, key=lambda variable: (variable.address, variable.size))

    @cached_property
    def relocations(self) -> dict[int, Relocation]:
        """Return an object's relocations against its own symbols, by their site."""
        return {each.site: each for each in self._image.relocations if each.external is None}

    @cached_property
    def _read_only(self) -> RangeMap:
        return _ranges(
            [
                (section.address, section.address + section.size)
                for section in self._sections
                if section.content in (Content.CONSTANT, Content.CODE)
                and not (section.entry_size or section.holds_strings)
            ]
        )

    @cached_property
    def _placed(self) -> RangeMap:
        """Return the ranges that an address may lie in. Of a heap or a stack, that is only its two ends."""
        holders = {variable.section for variable in self._image.variables if variable.size}
        ranges = []
        for section in self._sections:
            start, end = section.address, section.address + section.size
            is_reserved = not len(section.data) and section.name not in {*holders, ".bss"}
            ranges += [(start, start + 1 if is_reserved else end), (end, end + _ALIGNMENT)]
        return _ranges(ranges)

    @cached_property
    def _entries(self) -> RangeMap:
        return _ranges([(each.address, each.address + 2) for each in self._image.functions])

    @cached_property
    def _functions(self) -> RangeMap:
        return _ranges([(each.address, each.address + each.size) for each in self._image.functions])

    @cached_property
    def _veneers(self) -> dict[int, int]:
        """Return the address of the function that each veneer leads to, by the veneer's address."""
        by_name = {
            symbol.name: symbol.address for symbol in self._image.untyped_labels + self._image.functions
        }
        return {
            function.address: by_name[names[1] or names[2]]
            for function in self._image.functions
            if (names := _VENEER.fullmatch(function.name)) and (names[1] or names[2]) in by_name
        }


def _ranges(pairs: list[tuple[int, int]]) -> RangeMap:
    """Return the map of some ranges, of which each has its start and its end."""
    return RangeMap.of(*np.array(sorted(set(pairs)), np.int64).reshape(-1, 2).T)


def stub_slot(code: bytes, address: int) -> int | None:
    """Return the slot that the PLT stub with these 16 bytes jumps through, or None if it is no stub."""
    if code.startswith(_THUMB_TO_A32):
        code, address = code[4:], address + 4
    words: tuple[int, ...] = struct.unpack("<4I", code.ljust(16, b"\0"))
    if words[:3] == _LONG_STUB:
        return address + 12 + words[3] & 0xFFFFFFFF
    if words[2] == _THUMB_STUB_END:
        low, high = (arm_fields.THUMB_MOVE.read(word) & 0xFFFF for word in words[:2])
        return address + 12 + (high << 16 | low) & 0xFFFFFFFF
    slot = address + 8
    for word in words:
        if word & ~0xFFF == _LOAD_PC_FROM_IP:
            return slot + (word & 0xFFF) & 0xFFFFFFFF
        if word & ~0xFFF not in _ADD_TO_IP:
            break
        byte, rotation = word & 0xFF, word >> 7 & 30
        slot += byte >> rotation | byte << 32 - rotation
    return None
