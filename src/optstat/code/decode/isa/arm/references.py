"""Find the addresses in Arm code: those of branches, of literal pools, and of movw and movt."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from optstat.code.containers.elf.arm import ADDRESS_RELOCATIONS
from optstat.code.containers.image import Image
from optstat.code.decode.instructions import Body, Flags, Flow, Instructions, Integers, References, Use
from optstat.code.decode.isa.arm.addresses import Addresses
from optstat.code.decode.isa.arm.anchors import constants_behind
from optstat.code.decode.isa.arm.forms import CODE_BITS, THUMB, Forms, Pointing, matching
from optstat.code.decode.isa.arm.uses import Act, acts_on
from optstat.code.decode.isa.arm.values import Anchored, FunctionValues, Value
from optstat.code.decode.rules import JUMP_TABLE

# Each instruction has the bits of a form that identify it, and their value.
_MOVT = ((THUMB | 0x8000FBF0, THUMB | 0xF2C0), (THUMB | 0x0FF00000, 0x03400000))
_ADDS_PC = (
    (THUMB | 0xFF78, THUMB | 0x4478),  # add rN, pc
    (THUMB | 0x0FFF0FF0, 0x008F0000),  # add rN, pc, rM
    (THUMB | 0x0FF00FFF, 0x0080000F),  # add rN, rM, pc
    (THUMB | 0x0FAF0FF0, 0x078F0000),  # a load or a store at [pc, rM]
    (THUMB | 0x0FAF0F90, 0x018F0090),  # the same of a halfword
)
# A linker turns bl into blx and back, to suit the mode of the callee or of its veneer.
_THUMB_LINK_BITS, _A32_LINK_BITS = 0x10000000, 0xF1000000
_NOWHERE = -1  # This target has no name.


class Pointers:
    """A Pointers holds, for the instructions that name an address relative to their own, what they name."""

    def __init__(self, forms: Forms, body: Body, instructions: Instructions) -> None:
        code = instructions.take(~np.isin(instructions.flow, (Flow.DATA, Flow.UNDECODED)))
        facts = forms.table(code.form)
        is_pointing = facts[:, 2] != Pointing.NOTHING
        self.code = code.take(is_pointing)
        _, _, self.pointing, distance, is_aligned, self.width, self.mask = facts[is_pointing].T
        self.target = (body.address_at(self.code.offset) & ~(3 * is_aligned)) + distance


class ArmReferences:
    """An ArmReferences works out the addresses in the instructions and pools of one Body."""

    def __init__(
        self, image: Image, addresses: Addresses, forms: Forms, body: Body, instructions: Instructions
    ) -> None:
        self._image, self._addresses, self._forms = image, addresses, forms
        self._body, self._instructions = body, instructions
        self._pointers = Pointers(forms, body, instructions)

    def all(self) -> References:
        """Return every address that the code holds. In an object, relocations give all but the relative."""
        if self._image.form == "object":
            return References.concat([self._direct(), self._behind_anchors(*self._relocated())])
        anchored = References.concat([self._anchored(), self._self_relative_words()])
        absolute = References.concat([self._absolute_pairs(), self._absolute_words()])
        absolute.target[self._are_bounds(absolute)] = _NOWHERE
        made = References.concat([anchored, absolute.take(~np.isin(absolute.field, anchored.field))])
        return References.concat([self._direct(), made, self._behind_anchors(made.field, made.target)])

    def anchors(self) -> dict[int, int]:
        """Return, by the offset of each field that is added to the program counter, that counter's value."""
        return {
            field: anchored.anchor
            for function in self._functions_with(_ADDS_PC)
            for anchored in function.added_to_pc()
            for field, _ in anchored.value.fields
        }

    def _direct(self) -> References:
        """Return the targets of branches, of loads from a pool, and of adr."""
        pointers = self._pointers
        at, form, target = pointers.code.offset, pointers.code.form, pointers.target
        is_branch = pointers.pointing == Pointing.BRANCH
        use = np.select(
            [is_branch, pointers.pointing == Pointing.LOAD], [Use.BRANCH, Use.ACCESS], Use.ADDRESS
        )
        mask = pointers.mask
        if self._image.form != "object":
            is_call = is_branch & (pointers.code.flow == Flow.CALL)
            link_bits = np.where(form & THUMB, _THUMB_LINK_BITS, np.where(form >> 29 == 7, _A32_LINK_BITS, 0))
            mask = mask | np.where(is_call, link_bits, 0)
            target = np.where(use == Use.ACCESS, target, self._addresses.meant(target))
        return References.of(
            at, field=at, mask=mask, target=target, use=use, width=pointers.width, is_relative=True
        )

    def _are_bounds(self, absolute: References) -> Flags:
        """Return for each address whether it is meant as the bound of a section.

        Start-up code takes both ends of `.data` and `.bss`, and does not mean the variables that lie there.
        Other code may have the same two addresses, since the first variable of `.bss` lies at the end of
        `.data`. It accesses them, and does not compare a pointer with that end.
        """
        users = self._body.span_at(absolute.instruction)
        spanned = list(self._addresses.sections_spanned(absolute.target, users))
        start_up = set()
        for user, start, end in spanned:
            function = self._function(user)
            means_data = self._addresses.starts_data(end) or Act.ACCESS in acts_on(function, start)
            if not means_data or Act.COMPARE in acts_on(function, end):
                start_up.add(user)
        are_bounds = np.zeros(len(users), bool)
        for user, start, end in spanned:
            if user in start_up:
                are_bounds |= (users == user) & np.isin(absolute.target, (start, end))
        return are_bounds

    def _relocated(self) -> tuple[Integers, Integers]:
        """Return the offset of each relocated field in an object's code, and the address of its symbol."""
        at, relocations = self._instructions.offset, self._addresses.relocations
        at = at[np.isin(self._body.address_at(at), list(relocations))]
        return at, np.array([relocations[site].base for site in self._body.address_at(at).tolist()], np.int64)

    def _behind_anchors(self, fields: Integers, targets: Integers) -> References:
        """Return the constants that the code reaches from the address of another one.

        The fields at the offsets `fields` hold the addresses `targets`. The rows have no mask, since the
        linker does not change these distances.
        """
        is_constant = self._addresses.are_constants(targets)
        fields, targets = fields[is_constant], targets[is_constant]
        fields = fields[np.array(list(map(self._addresses.may_be_anchor, targets.tolist())), bool)]
        anchor_fields = set(fields.tolist())
        rows: list[tuple[int, int, Use]] = []
        for span in np.unique(self._body.span_at(fields)).tolist():
            function = self._function(span)
            loads: dict[int, list[int]] = {}
            for origin, made in function.origins():
                field = made.value.fields[0][0]
                if field in anchor_fields and (anchor := self._address_made(field, made)) is not None:
                    loads.setdefault(anchor, []).append(origin)
            for anchor, origins in loads.items():
                rows += constants_behind(self._image, self._addresses, function, origins, anchor)
        at, target, use = np.array(list(dict.fromkeys(rows)), np.int64).reshape(-1, 3).T
        return References.of(at, field=at, mask=0, target=target, use=use, is_relative=False)

    def _address_made(self, field: int, made: Anchored) -> int | None:
        """Return the address that a number stands for, or None if it is only a distance so far."""
        if self._image.form != "object":
            return made.target & CODE_BITS if made.anchor or self._image.fixed_addresses else None
        relocation = self._addresses.relocations[int(self._body.address_at(np.array([field]))[0])]
        is_complete = relocation.from_site == bool(made.anchor) and relocation.kind in ADDRESS_RELOCATIONS
        return relocation.target(made.anchor - relocation.site) if is_complete else None

    def _anchored(self) -> References:
        """Return the addresses that position-independent code makes by adding a number to another address."""
        found: list[tuple[Anchored, Use]] = []
        for function in self._functions_with(_ADDS_PC):
            from_pc = list(function.added_to_pc())
            entries = []
            if any(self._addresses.is_slot(each.target) for each in from_pc):
                entries = [
                    each
                    for each in function.table_entries()
                    if self._addresses.is_slot(each.anchor) and self._addresses.is_slot(each.target)
                ]
            tables = {each.anchor for each in entries}
            for each in from_pc:
                is_read = self._addresses.is_slot(each.target) and each.target not in tables
                found.append((each, Use.ACCESS if is_read else Use.ADDRESS))
            found += ((each, Use.ACCESS) for each in entries)
        return self._of_values((each.value, each.target & CODE_BITS, use) for each, use in found)

    def _self_relative_words(self) -> References:
        """Return the words that hold the distance from themselves to a function, as libgcc's division has.

        The code both loads such a word and takes its address.
        """
        pointers = self._pointers
        loads = pointers.pointing == Pointing.LOAD
        loads &= np.isin(pointers.target, pointers.target[pointers.pointing == Pointing.ADDRESS])
        address, load = pointers.target[loads], pointers.code.offset[loads]
        at = load + address - self._body.address_at(load)
        is_own = (at >= 0) & (self._body.span_at(at) == self._body.span_at(load))
        at, target = at[is_own], address[is_own] + self._body.int32_at(at[is_own])
        is_function = self._addresses.are_functions(target)
        at, target = at[is_function], self._addresses.meant(target[is_function])
        return References.of(at, field=at, mask=CODE_BITS, target=target, use=Use.ADDRESS, is_relative=False)

    def _absolute_pairs(self) -> References:
        """Return the addresses that a movw and a movt make."""
        functions = self._functions_with(_MOVT) if self._image.fixed_addresses else ()
        values = [value for function in functions for value in function.pairs()]
        is_address = self._addresses.look_like_addresses(np.array([each.number for each in values], np.int64))
        return self._of_values(
            (values[row], values[row].number, Use.ADDRESS) for row in np.flatnonzero(is_address)
        )

    def _absolute_words(self) -> References:
        """Return the addresses in literal pools and jump tables."""
        body, instructions = self._body, self._instructions
        words = instructions.take((instructions.flow == Flow.DATA) & (instructions.length == 4))
        at = words.offset
        number = body.int32_at(at) & CODE_BITS
        owner = body.span_at(at)
        position = (number & ~1) - body.addresses[owner]
        is_case = (position > 0) & (position <= body.sizes[owner]) & self._image.fixed_addresses
        is_address = self._addresses.look_like_addresses(number) | is_case
        # A case that cannot happen leads to the function's very end, which must not name the next one.
        is_table = is_case & (words.op == self._forms.rules.data(JUMP_TABLE))
        target = np.where(is_table, (number & ~1) - 1, self._addresses.meant(number))
        at, target = at[is_address], target[is_address]
        return References.of(at, field=at, mask=CODE_BITS, target=target, use=Use.ADDRESS, is_relative=False)

    def _of_values(self, found: Iterable[tuple[Value, int, Use]]) -> References:
        """Return a row for each field of some numbers, given each with the address it means and its use."""
        rows = {
            field: (field, mask, target, use) for value, target, use in found for field, mask in value.fields
        }
        at, mask, target, use = np.array(list(rows.values()), np.int64).reshape(-1, 4).T
        width: Integers = np.where(use == Use.ACCESS, 4, 0)
        return References.of(
            at,
            field=at,
            mask=mask,
            target=self._addresses.meant(target),
            use=use,
            width=width,
            is_relative=False,
        )

    def _functions_with(self, patterns: Iterable[tuple[int, int]]) -> Iterator[FunctionValues]:
        """Yield each function that has one of these instructions."""
        body, instructions = self._body, self._instructions
        matches = matching(instructions.form, patterns)
        for span in np.unique(body.span_at(instructions.offset[matches])).tolist():
            yield self._function(span)

    def _function(self, span: int) -> FunctionValues:
        """Return the function with this index in the Body."""
        body, instructions = self._body, self._instructions
        rows = slice(*np.searchsorted(instructions.offset, [body.starts[span], body.ends[span]]))
        shift = int(body.addresses[span] - body.starts[span])
        return FunctionValues(self._forms, body, instructions.take(rows), shift, self._jumps)

    @cached_property
    def _jumps(self) -> dict[int, int]:
        """Return the address that each branch leads to, by its offset. Armv6-M uses bl as a far jump."""
        is_branch = self._pointers.pointing == Pointing.BRANCH
        columns = (self._pointers.code.offset[is_branch].tolist(), self._pointers.target[is_branch].tolist())
        return dict(zip(*columns, strict=True))
