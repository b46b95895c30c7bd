"""Machine code that an outside disassembler decoded, as is done for GPUs."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from optstat.code.containers.image import Content, Image, Section
from optstat.code.decode.instructions import Body, Flow, Instructions, RelocatedOnly
from optstat.code.decode.rules import NOT_COUNTED, Rules

# A ListedInstruction has an address, a length in bytes, a mnemonic and the operands.
ListedInstruction = tuple[int, int, str, str]


class Listed(RelocatedOnly):
    """A Listed is an InstructionSet that looks instructions up in a disassembler's listing of one file.

    Bytes that the listing passes over count as undecoded.
    """

    def __init__(self, rules: Rules, lines: Sequence[ListedInstruction]) -> None:
        self.rules = rules
        self.texts = {address: f"{mnemonic} {operands}".strip() for address, _, mnemonic, operands in lines}
        rows = sorted(
            (address, length, rules.op(mnemonic, operands)) for address, length, mnemonic, operands in lines
        )
        self.addresses, self.lengths, self.ops = np.array(rows, np.int64).reshape(-1, 3).T

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Return a table with a row for each instruction in `body`, taken from a disassembler's listing.

        `runs` lists the parts to include, as (start, end) offsets in `body`.
        """
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        addresses = body.address_at(starts)
        first, last = np.searchsorted(self.addresses, [addresses, addresses + ends - starts])
        counts = last - first
        rows = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        offset = self.addresses[rows] + np.repeat(starts - addresses, counts)
        op = self.ops[rows]
        # As a CALL, an instruction may go on or not, so no data is guessed at after it.
        flow = np.where(np.array(self.rules.kinds)[op] == NOT_COUNTED, Flow.PADDING, Flow.CALL)
        return Instructions(offset, self.lengths[rows].astype(np.uint8), flow.astype(np.uint8), op, op)

    def text_of(self, code: bytes, address: int) -> str:
        """Return the listing's line for the instruction at this address."""
        return self.texts[address]


def by_section(image: Image, heading: re.Pattern[str], listing: str) -> Iterator[tuple[Section, str]]:
    """Yield each code section of the image that the listing has, with the text of its part of the listing.

    `heading` matches the line that starts a section, and captures the section's name.
    """
    parts = heading.split(listing)
    waiting = [section for section in image.sections if section.content is Content.CODE]
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        if section := next((section for section in waiting if section.name == name), None):
            waiting.remove(section)
            yield section, text
