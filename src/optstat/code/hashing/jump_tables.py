"""Read the jump tables of a linked Mach-O or PE file, which have no symbols and no sizes."""

import struct
from collections.abc import Callable, Iterator
from itertools import takewhile

from optstat.code.containers.image import Content, Image, Section
from optstat.code.decode.isa.aarch64_switches import Switch, switches_of
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan


class JumpTables:
    """A JumpTables reads the tables of one Image. `span_at` gives the span that holds an address, if any."""

    def __init__(self, image: Image, span_at: Callable[[int], CodeSpan | None]) -> None:
        self._image = image
        self._span_at = span_at
        self._pointer = "<I" if image.architecture == "i386" else "<Q"
        self._switches: dict[int, dict[int, Switch]] = {}  # By the address of a function.

    def cases(self, section: Section, start: int, end: int, owner: CodeSpan) -> list[str]:
        """Return the places in `owner` that the table at `start` leads to, or [] if no such table is there.

        `end` is the next address at which something is known to start. A place is an offset, as in `16`, or
        `cold+4` in a cold part.
        """
        rest = section.data[start - section.address :]
        table = rest[: end - start]
        if switch := self._switch(start, owner):
            return self._leading_places(switch.targets(table if switch.length is None else rest), owner)
        if section.content is Content.CODE:  # A table there may have been taken for pieces of nameless code.
            table = rest
        for targets in (
            (start + distance for distance in _entries("<i", table)),
            self._pointers(table, start),
        ):
            if len(places := self._leading_places(targets, owner)) > 1:
                return places
        return []

    def _switch(self, table: int, owner: CodeSpan) -> Switch | None:
        """Return how the AArch64 code of `owner` reads the table at this address, or None if it does not."""
        if self._image.architecture != "aarch64":
            return None
        if owner.address not in self._switches:
            self._switches[owner.address] = switches_of(owner.code, owner.address)
        return self._switches[owner.address].get(table)

    def _pointers(self, table: memoryview, start: int) -> Iterator[int]:
        """Yield the entries of a table of addresses that lies at `start`."""
        width = struct.calcsize(self._pointer)
        for index, stored in enumerate(_entries(self._pointer, table)):
            yield self._image.cleared_pointers.get(start + index * width, stored)

    def _leading_places(self, targets: Iterator[int], owner: CodeSpan) -> list[str]:
        """Describe each target up to the first that lies outside the function of `owner`."""
        return list(takewhile(bool, (self._place(target, owner) for target in targets)))

    def _place(self, target: int, owner: CodeSpan) -> str:
        """Describe an address in `owner` or in a part split off from it. Return "" for any other address."""
        # A case that cannot happen jumps to the very end of its function.
        if owner.address < target <= owner.end:
            return str(target - owner.address)
        span = self._span_at(target)
        if span and span.symbols and owner.symbols:
            function, _, piece = split_name(span.symbols[0].name)
            if ".cold" in piece and function == split_name(owner.symbols[0].name).function:
                return f"cold+{target - span.address}"
        return ""


def _entries(layout: str, table: memoryview) -> Iterator[int]:
    """Yield each whole number of the `struct` format `layout` in the table."""
    whole = table[: len(table) - len(table) % struct.calcsize(layout)]
    return (entry for (entry,) in struct.iter_unpack(layout, whole))
