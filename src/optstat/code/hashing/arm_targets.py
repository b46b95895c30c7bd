"""Describe the addresses of a 32-bit Arm file, where numbers and data lie among addresses and code."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from optstat.code.containers.image import Content, Image, Section
from optstat.code.decode.instructions import InstructionSet
from optstat.code.decode.isa.arm.addresses import Addresses
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.targets import Targets


class ArmTargets(Targets):
    """An ArmTargets is a Targets that suits firmware, whose memory map is sparse and may start at 0."""

    def __init__(
        self, image: Image, isa: InstructionSet, spans: Sequence[CodeSpan], referenced: Iterable[int]
    ) -> None:
        super().__init__(image, isa, spans, referenced)
        self._addresses = Addresses(image)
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
