"""Describe the addresses of a 32-bit Arm file, where numbers and data lie among addresses and code."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from optstat.code.containers.image import Content, Image, Section
from optstat.code.decode.instructions import InstructionSet, Use
from optstat.code.decode.isa.arm.addresses import Addresses
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.targets import GO_STRINGS, UNKNOWN, Targets

_LEAST_WITH_FOUR_BYTES = 1 << 24  # A smaller word may be a short string and its padding.


class ArmTargets(Targets):
    """An ArmTargets is a Targets that suits firmware, whose memory map is sparse and may start at 0."""

    def __init__(
        self, image: Image, isa: InstructionSet, spans: Sequence[CodeSpan], referenced: Iterable[int]
    ) -> None:
        super().__init__(image, isa, spans, referenced)
        self._addresses = Addresses(image)
        self._has_unended_strings = any(each.name in GO_STRINGS for each in image.variables)
        self._as_constants = {
            section.address: replace(section, content=Content.CONSTANT)
            for section in self.sections
            if section.content is Content.CODE
        }

    def is_constant_in_disguise(self, address: int, owner: CodeSpan) -> bool:
        """Return False, since the decoder reports only the numbers that it takes for addresses."""
        return False

    def _section(self, address: int) -> Section | None:
        """Return the section that holds the address. Outside functions, a code section holds constants."""
        section = super()._section(address)
        if section and section.content is Content.CODE and not self._span(address):
            return self._as_constants[section.address]
        return section

    def _linked_literal(self, section: Section, address: int, use: int, width: int, owner: CodeSpan) -> str:
        """Describe an unnamed constant. The low bytes of a pointer at its start must not pass for text."""
        meaning = super()._linked_literal(section, address, use, width, owner)
        word = int.from_bytes(section.data[address - section.address :][:4], "little")
        if use == Use.ACCESS or not meaning.isalnum() or address % 4 or word < _LEAST_WITH_FOUR_BYTES:
            return meaning
        if not self._addresses.look_like_addresses(np.array([word]))[0]:
            return meaning
        # A word that ends in a printable byte may be a short string and the start of the next.
        is_pointer = word >> 24 < ord(" ") or self._span(word) or self._addresses.starts_data(word)
        return UNKNOWN if is_pointer else meaning

    def _switch_cases(self, table: memoryview, address: int, owner: CodeSpan) -> list[int]:
        """Return the offsets in `owner` that a table of addresses leads to, or [] if it is no jump table.

        Only such tables lie outside their function, as gcc's for Armv6-M do.
        """
        if not self.image.fixed_addresses:
            return []
        entries = table[: len(table) - len(table) % 4]
        offsets = ((entry & ~1) - owner.address for (entry,) in struct.iter_unpack("<I", entries))
        cases = list(takewhile(lambda offset: 0 < offset <= owner.size, offsets))
        return cases if len(cases) > 1 else []

    def _without_addresses(self, data: bytearray) -> bytearray:
        """Take out of `data` each word that is the address of a function, a label or data, and return it."""
        words = np.frombuffer(data, "<u4", len(data) // 4)
        # A table of labels, for a computed goto, points only into one function.
        span = self._span(int(words.min())) if len(words) > 1 and self.image.fixed_addresses else None
        if span and span.address < words.min() and words.max() < span.end and np.ptp(words & 1) == 0:
            words -= span.address
        else:
            words[self._addresses.look_like_addresses(words.astype(np.int64))] = 0
        return data
