"""Say what an address means in words that do not depend on where anything was placed."""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile

import numpy as np
from xxhash import xxh3_64_hexdigest

from optstat.code.containers.image import Content, Image, Relocation, Section, Symbol
from optstat.code.decode.instructions import InstructionSet, Use
from optstat.code.functions.names import stable_name
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.jump_tables import JumpTables
from optstat.code.hashing.variables import Variables

UNKNOWN = "?"
# clang's tables of strings hold distances, which change with the layout.
_TABLE_OF_DISTANCES = "reltable."
# Tables of pointers are followed this deep, which reaches the strings in a table of strings.
_POINTER_DEPTH = 1
# Flags and sizes are often multiples of this, and addresses hardly ever.
_ROUND_NUMBER = 1 << 16
GO_STRINGS = ("go.string.*", "go:string.*")
_TEXT = re.compile(rb"[\a-\r\x1b -~\x80-\xf4]*(?=\0)")


class Targets:
    """A Targets describes the addresses of one Image in text that stays the same when things move.

    A description is a name with an offset (`table+8`), an offset in the function itself (`.+16`), the hash of
    constant data, or UNKNOWN. `referenced` holds every address that code refers to: each starts a piece of
    nameless data.

    In the methods, `owner` is the span that makes the reference, `use` is a Use, and `depth` is the number of
    pointers in data that were followed to get to the address.
    """

    def __init__(
        self, image: Image, isa: InstructionSet, spans: Sequence[CodeSpan], referenced: Iterable[int]
    ) -> None:
        self.image = image
        self.isa = isa
        self.spans = spans
        self.span_starts = [span.address for span in spans]
        # Zeroed thread-local sections take no room, so in a linked file they overlap what follows them.
        placed = (
            section
            for section in image.sections
            if section.size and (image.form == "object" or section.name != ".tbss")
        )
        self.sections = sorted(placed, key=lambda section: section.address)
        self.section_starts = [section.address for section in self.sections]
        self.relocations = sorted(image.relocations, key=lambda relocation: relocation.site)
        self.sites = [relocation.site for relocation in self.relocations]
        pointed_at = (
            relocation.base + relocation.addend
            for relocation in self.relocations
            if relocation.base_is_section and not relocation.from_site
        )
        labels = sorted({variable.address for variable in image.variables})
        self.boundaries = sorted({*referenced, *pointed_at, *labels})
        # A linked Mach-O or PE file does not say where a constant ends, so it names only a constant's start.
        self._lacks_sizes = image.form != "object" and image.container in ("macho", "pe")
        self.variables = Variables(self._sized(image.variables, labels))
        by_name = sorted(image.variables if self._lacks_sizes else (), reverse=True)
        self._starts = {variable.address: variable for variable in by_name if variable.name}
        # Go's strings lie end to end without a terminator, so the text at an address is that of many.
        self._has_unended_strings = any(each.name in GO_STRINGS for each in self._starts.values())
        self._jump_tables = JumpTables(image, self._span)
        self.thread_locals = Variables(image.thread_locals)
        self.stable_name = cache(stable_name)
        self._variable_digest = cache(self._digest)

    def of_relocation(
        self, relocation: Relocation, distance: int, use: int, owner: CodeSpan, depth: int = 0
    ) -> str:
        """Describe what a relocation points at, in text such as `table+8` that has no address in it.

        `owner` is the function that refers to the target, and `use` is a `Use` that says how, such as by a
        jump. `distance` matters only for a PC-relative relocation: it is the number of bytes from the patched
        field to the address that the CPU counts from. `depth` is 0 for a reference from code, and one more
        for each pointer in data that was followed.
        """
        addend = relocation.addend + distance if relocation.from_site else relocation.addend
        if relocation.external is not None:
            meaning = f"{self.stable_name(relocation.external)}+{addend}"
        elif relocation.base_is_section or not addend:
            meaning = self.of_address(relocation.base + addend, use, 0, owner, depth)
        else:
            meaning = f"{self.of_address(relocation.base, Use.ADDRESS, 0, owner, depth)}+{addend}"
        return f"{meaning}@{relocation.kind}" if relocation.kind else meaning

    def of_address(self, address: int, use: int, width: int, owner: CodeSpan, depth: int = 0) -> str:
        """Describe what lies at `address`, in text that stays the same when code or data is moved.

        `owner` is the function that refers to the address. `use` is a `Use` that says how, such as by a jump,
        and `width` is the number of bytes accessed. `depth` is 0 for a reference from code, and one more for
        each pointer in data that was followed.

        Return a name and an offset (`table+8`), an offset in `owner` (`.+16`), or a hash of constant data.
        Return "?" if the target cannot be identified.
        """
        if use == Use.THREAD_LOCAL:
            variable = self.thread_locals.around(address)
            return self._in_variable(variable, address) if variable else UNKNOWN
        section = self._section(address)
        if section and section.content is Content.STUBS:
            stub = bytes(section.data[address - section.address :][:16])
            return self._through_slot(self.isa.stub_slot(stub, address), owner)
        if section and section.content is Content.SLOTS and use == Use.ACCESS:
            return f"[{self._through_slot(address, owner)}]"
        if section and self._lacks_sizes and (cases := self._cases_apart(section, address, use, owner)):
            return f"cases[{', '.join(cases)}]"
        if section and section.content is Content.OTHER and self.image.container == "coff":
            # The tables for exceptions have few labels, so the nearest one is often another function's.
            label = self.variables.around(address)
            return self._in_variable(label, address) if label and label.address == address else UNKNOWN
        if section and section.content is Content.CODE and (name := self._in_code(address, owner, depth)):
            return name
        is_object = self.image.form == "object"
        if variable := self.variables.around(address):
            if not is_object and use != Use.ACCESS and self.variables.is_on_a_seam(variable, address, use):
                return UNKNOWN
            return self._in_variable(variable, address) + self._variable_value(variable, depth)
        if section and section.content is Content.CONSTANT:
            if is_object:
                return self._literal(section, address, owner, depth)
            literal = self._linked_literal(section, address, use, width, owner)
            if variable := self._starts.get(address):
                return self._in_variable(variable, address) + (f"={literal}" if literal.isalnum() else "")
            return literal
        # With no name in sight, an address just outside an array still belongs to it.
        variable = self.variables.near(address) if is_object else None
        return self._in_variable(variable, address) if variable else UNKNOWN

    def of_bound(self, address: int, also_referenced: Iterable[int], owner: CodeSpan) -> str:
        """Describe an address that the function `owner` compares a pointer with, in text such as `table+64`.

        Such an address may be both the end of an array `a` and the start of the next variable `b`.
        `also_referenced` has the addresses that `owner` uses. If one of them lies in `a`, return `a+SIZE`. In
        every other case, describe whatever lies at the address, here `b+0`.
        """
        array = self.variables.around(address - 1)
        ends_here = array and array.address + array.size == address
        if array and ends_here and any(array.address <= other < address for other in also_referenced):
            return self._in_variable(array, address)
        return self.of_address(address, Use.ADDRESS, 0, owner)

    def is_constant_in_disguise(self, address: int, owner: CodeSpan) -> bool:
        """Return whether an immediate operand that looks like an address is probably a plain number.

        `address` is the operand's value, and `owner` is the span of code that has it. The question arises
        only in a file linked at fixed addresses. There the value is taken for a number if it is very round,
        points into the middle of another function, or points into a section that holds neither code nor data.
        """
        section = self._section(address) if self.image.fixed_addresses else None
        if section and address % _ROUND_NUMBER == 0:
            return True
        if section and section.content is Content.CODE and not owner.address <= address <= owner.end:
            span = self._span(address)
            return span is None or span.address != address
        return section is not None and section.content is Content.OTHER and not self.variables.near(address)

    def is_string(self, address: int) -> bool:
        """Return whether the address lies in a pool of strings, or has text of several characters."""
        section = self._section(address)
        text = _TEXT.match(section.data, address - section.address) if section else None
        is_text = text is not None and len(text[0]) > 1 and text[0].isascii()
        return is_text or bool(section and section.holds_strings)

    def _cases_apart(self, section: Section, address: int, use: int, owner: CodeSpan) -> list[str]:
        """Return the cases of the jump table of `owner` at this address of a linked Mach-O or PE file.

        Return [] if there is none, or if it lies in `owner`, among whose bytes it is hashed.
        """
        if (
            use in (Use.BRANCH, Use.ACCESS)
            or section.content not in (Content.CODE, Content.CONSTANT)
            or owner.address <= address < owner.end
        ):
            return []
        return self._jump_tables.cases(section, address, self._next_boundary(section, address), owner)

    def _in_code(self, address: int, owner: CodeSpan, depth: int) -> str | None:
        """Describe an address in a code section by the function that holds it.

        Return `.+OFFSET` if that is the function `owner`, `NAME+OFFSET` if it is another function, and "?" if
        it is code without a name. Return None if no function holds the address.

        The address just past the end of `owner` counts as inside `owner` if no other function starts there.
        It also does if `depth` is above 0, which means that the address was read from data such as a jump
        table.
        """
        span = self._span(address)
        # A case that cannot happen jumps to the very end of its function.
        if owner.address <= address < owner.end or (address == owner.end and (depth or span is None)):
            return f".+{address - owner.address}"
        if span and span.symbols:
            return f"{self.stable_name(span.symbols[0].name)}+{address - span.address}"
        return UNKNOWN if span else None

    def _through_slot(self, slot: int | None, owner: CodeSpan) -> str:
        """Describe what the entry of the global offset table at the address `slot` points at, as in `puts+0`.

        The result is "?" if `slot` is None or the file does not tell. `owner` is the span of code that uses
        the entry; a target inside it is given as an offset from its start.
        """
        section = None if slot is None else self._section(slot)
        if slot is None or section is None:
            return UNKNOWN
        stored = int.from_bytes(section.data[slot - section.address :][:8], "little", signed=True)
        meaning = self.image.slots.get(slot) or stored
        if isinstance(meaning, str):
            return f"{self.stable_name(meaning)}+0"
        target = self._section(meaning)
        is_plain = target is not None and target.content not in (Content.STUBS, Content.SLOTS, Content.OTHER)
        return self.of_address(meaning, Use.ADDRESS, 0, owner) if is_plain else UNKNOWN

    def _in_variable(self, variable: Symbol, address: int) -> str:
        """Describe an address as the variable's name plus an offset, such as `table+8`.

        Parts of the name that vary between builds, such as a number added by the compiler, are left out.
        """
        return f"{self.stable_name(variable.name)}+{address - variable.address}"

    def _variable_value(self, variable: Symbol, depth: int) -> str:
        """Return `=HASH` with a hash of a read-only variable's contents, or "" if it is not to be hashed.

        Return "" if the variable is writable, or if it is a table of distances that the linker filled in.
        `depth` is the number of pointers in data that were followed to reach the variable. To limit the
        recursion, also return "" if `depth` is above 1.
        """
        if variable.name.startswith(_TABLE_OF_DISTANCES) and self.image.form != "object":
            return ""
        section = self._section(variable.address)
        if (
            section is None
            or section.content not in (Content.CONSTANT, Content.CODE)
            or depth > _POINTER_DEPTH
        ):
            return ""
        return "=" + self._variable_digest(variable.address, variable.address + variable.size, None, depth)

    def _literal(self, section: Section, address: int, owner: CodeSpan, depth: int) -> str:
        """Return a hash of the unnamed constant, such as a string, at `address` in an unlinked object.

        If `section` is a pool of strings or of fixed-size entries, one string or entry is hashed. In any
        other section the bytes up to the next known constant are hashed, and a pointer into the function
        `owner` is hashed as an offset in `owner`.

        `depth` is the number of pointers in data that were followed to get here. To limit the recursion,
        return "?" if `depth` is above 1 and `section` is not a pool.
        """
        rest = section.data[address - section.address :]
        if section.holds_strings:
            character_size = max(section.entry_size, 1)
            string = re.match(rb"(?s)(?:.{%d})*?\0{%d}" % (character_size, character_size), rest)
            return xxh3_64_hexdigest(string[0] if string else rest)
        if section.entry_size:
            return xxh3_64_hexdigest(rest[: section.entry_size])
        if depth > _POINTER_DEPTH:
            return UNKNOWN
        return self._digest(address, self._next_boundary(section, address), owner.address, depth)

    def _linked_literal(self, section: Section, address: int, use: int, width: int, owner: CodeSpan) -> str:
        """Describe the unnamed constant at `address` in a linked file by its contents.

        If `use` is `Use.ACCESS`, the code reads the constant directly, so return a hash of the `width` bytes
        there. For a jump table of the function `owner`, return the offsets that it jumps to, as in `cases[16,
        40]`. For a string, return a hash of the string. For anything else return "?", because its length is
        unknown.
        """
        rest = section.data[address - section.address :]
        if use == Use.ACCESS:
            return xxh3_64_hexdigest(self._without_addresses(bytearray(rest[:width])))
        cases = self._switch_cases(rest[: self._next_boundary(section, address) - address], address, owner)
        if cases or use == Use.TABLE:
            return f"cases{cases}" if cases else UNKNOWN
        text = None if self._has_unended_strings else _TEXT.match(rest)
        is_text = text and text[0] and "\ufffd" not in text[0].decode(errors="replace")
        return xxh3_64_hexdigest(text[0]) if text and is_text else UNKNOWN

    def _switch_cases(self, table: memoryview, address: int, owner: CodeSpan) -> list[int]:
        """Read `table` as a jump table of the function `owner`, and return the offsets that it jumps to.

        `table` has the bytes at `address`. The offsets count from the start of `owner`. Reading stops at the
        first entry that points outside `owner`. Return [] if fewer than two entries come before that.
        """
        # Entries are distances from the table. Without position independence they may be addresses.
        forms = [("<i", 4, address)]
        if self.image.fixed_addresses:
            forms.append(("<q", 8, 0))
        for layout, size, origin in forms:
            if (
                len(table) < 2 * size
                or not 0 < origin + struct.unpack_from(layout, table)[0] - owner.address <= owner.size
            ):
                continue  # Most constants are text.
            entries = struct.iter_unpack(layout, table[: len(table) - len(table) % size])
            offsets = (origin + entry - owner.address for (entry,) in entries)
            cases = list(takewhile(lambda offset: 0 < offset <= owner.size, offsets))
            if len(cases) > 1:
                return cases
        return []

    def _digest(self, start: int, end: int, owner_address: int | None, depth: int) -> str:
        """Return a hash of the constant data from `start` to `end` that does not depend on addresses.

        Each pointer in the data is replaced by a description of its target. `owner_address` is the start of
        the function that uses the data, if any; pointers into that function count as offsets in it. `depth`
        is the number of pointers that were followed to get here, and limits the recursion.
        """
        section = self._section(start)
        assert section is not None
        owner = None if owner_address is None else self._span(owner_address)
        if owner is None:
            owner = CodeSpan(-1, 0, "symbol", section, ())  # No address lies in this span.
        data = self._without_addresses(
            bytearray(section.data[start - section.address : end - section.address])
        )
        pointers = []
        for relocation in self.relocations[bisect_left(self.sites, start) : bisect_left(self.sites, end)]:
            place = relocation.site - start
            data[place : place + relocation.width] = bytes(relocation.width)
            pointers.append(
                f"{place}:{self.of_relocation(relocation, -place, Use.ADDRESS, owner, depth + 1)}"
            )
        return xxh3_64_hexdigest(data.rstrip(b"\0") + " ".join(pointers).encode())

    def _without_addresses(self, data: bytearray) -> bytearray:
        """Set to zero each word of `data` that could be an address in the file, and return `data`.

        `data` is changed in place. If the file is position-independent or not yet linked, its constants hold
        no final addresses, so `data` is returned unchanged.
        """
        if self.image.fixed_addresses:
            size = 4 if self.image.architecture == "i386" else 8
            words = np.frombuffer(data, f"<i{size}", len(data) // size)
            last = self.sections[-1]
            words[(words >= self.section_starts[0]) & (words <= last.address + last.size)] = 0
        return data

    def _next_boundary(self, section: Section, address: int) -> int:
        """Return the next address that is labelled or referred to, or else the section's end."""
        following = bisect_right(self.boundaries, address)
        return min([section.address + section.size, *self.boundaries[following : following + 1]])

    def _sized(self, variables: Iterable[Symbol], labels: list[int]) -> Iterable[Symbol]:
        """Yield the variables that have a name and a size, guessing missing sizes where possible.

        A variable without a size is taken to reach to the next address in the sorted list `labels`, or else
        to the end of its section. In a linked file it is skipped, unless it is writable and the format has no
        sizes at all. In a COFF object, most constants have no label, so a constant also ends at the next
        address that is referred to by its section and offset.
        """
        for variable in variables:
            if variable.name and variable.size:
                yield variable
            elif (
                variable.name
                and (self.image.form == "object" or self._lacks_sizes)
                and (section := self._section(variable.address))
                and not (self._lacks_sizes and section.content is Content.CONSTANT)
            ):
                has_unlabelled = self.image.container == "coff" and section.content is Content.CONSTANT
                ends = self.boundaries if has_unlabelled else labels
                following = bisect_right(ends, variable.address)
                end = min([section.address + section.size, *ends[following : following + 1]])
                yield variable._replace(size=end - variable.address)

    def _section(self, address: int) -> Section | None:
        """Return the section that holds the address, or None."""
        index = bisect_right(self.section_starts, address) - 1
        section = self.sections[index] if index >= 0 else None
        return section if section and address < section.address + section.size else None

    def _span(self, address: int) -> CodeSpan | None:
        """Return the span of code that holds the address, or None."""
        index = bisect_right(self.span_starts, address) - 1
        return self.spans[index] if index >= 0 and address < self.spans[index].end else None
