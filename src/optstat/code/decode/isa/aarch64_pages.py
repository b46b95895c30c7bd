"""Find the addresses that AArch64 code builds in two steps: adrp for the page, then an offset within it."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from optstat.code.containers.image import Image
from optstat.code.decode.instructions import Body, Flow, Instructions, Integers, References, Use, signed

_Number = TypeVar("_Number", int, Integers)
_ADR_BITS = 0x60FFFFE0  # These bits of an adr or adrp hold the distance.
_OFFSET_BITS = 0x3FFC00  # These bits of an add, a load or a store hold the offset within the page.
_FIRST_SAVED_REGISTER = 19  # A call preserves the registers from this one on.
_LOOK_AHEAD = 4  # This many instructions are searched for a use of an address as a table.
# An adrp gets this in place of a target, since the instruction that adds the offset names the real one.
_PAGE_ONLY = 0


def page_target(word: int, address: int) -> int | None:
    """Return the page that the instruction `word` at `address` loads, or None if it is no adrp."""
    if word & 0x1F000000 != 0x10000000:
        return None
    distance = adr_distance(word)
    if word >> 31:
        return (address & ~0xFFF) + (distance << 12)
    # For Cortex-A53 erratum 843419, linkers turn an adrp at the end of a page into an adr.
    is_patched = address & 0xFF8 == 0xFF8 and (address + distance) & 0xFFF == 0
    return address + distance if is_patched else None


def page_references(image: Image, body: Body, instructions: Instructions, branches: References) -> References:
    """Return a table of the addresses that AArch64 code computes with `adr` and `adrp`.

    Each `adr` gets a row with the address that it computes. Each `adrp` gets a row with the placeholder
    address 0, because it computes only a page. In a linked file, each add, load or store that adds an offset
    to such a page also gets a row, with the complete address. `branches` has the code's jumps, which are
    followed to get from an `adrp` to those instructions.
    """
    adrs = instructions.take(instructions.form & 0x1F000000 == 0x10000000)
    address = body.address_at(adrs.offset)
    is_page = np.array(
        [
            page_target(word, at) is not None
            for word, at in zip(adrs.form.tolist(), address.tolist(), strict=True)
        ],
        bool,
    )
    near, pages = adrs.offset[~is_page], adrs.offset[is_page]
    target = (address + adr_distance(adrs.form))[~is_page]
    parts = [
        References.of(near, field=near, mask=_ADR_BITS, target=target, use=Use.ADDRESS, is_relative=True),
        References.of(
            pages,
            field=pages,
            mask=_ADR_BITS | 1 << 31,
            target=np.full_like(pages, _PAGE_ONLY),
            use=Use.ADDRESS,
            is_relative=False,
        ),
    ]
    if image.form != "object":  # In an object, relocations name both halves.
        jumps = dict(zip(branches.instruction.tolist(), branches.target.tolist(), strict=True))
        completed: list[tuple[int, int, Use, int]] = []
        for span in np.unique(body.span_at(pages)).tolist():
            if image.container != "elf" and not body.spans[span].symbols:
                continue  # Nameless code is not hashed, and a stripped program may have megabytes of it.
            first, last = np.searchsorted(instructions.offset, [body.starts[span], body.ends[span]])
            shift = int(body.addresses[span] - body.starts[span])
            completed += _follow_pages(image, instructions.take(slice(first, last)), shift, jumps)
        at, target, use, width = np.array(completed, np.int64).reshape(-1, 4).T
        parts.append(
            References.of(
                at, field=at, mask=_OFFSET_BITS, target=target, use=use, width=width, is_relative=False
            )
        )
    return References.concat(parts)


def adr_distance(word: _Number) -> _Number:
    """Return the signed immediate of an adr, which counts bytes, or of an adrp, which counts pages."""
    return signed((word >> 29 & 3) | (word >> 3 & 0x1FFFFC), 21)


def _follow_pages(
    image: Image, function: Instructions, shift: int, jumps: dict[int, int]
) -> Iterator[tuple[int, int, Use, int]]:
    """Find the instructions of an AArch64 function that add an offset to a page address from `adrp`.

    An example is the `ldr` in `adrp x0, page; ldr w1, [x0, #8]`. For each one, yield (its offset in the code,
    the complete address, how that address is used, the number of bytes accessed). The number of bytes is 0
    for an `add`.

    An instruction's address is its offset plus `shift`. `jumps` maps the offset of each branch to the address
    that it jumps to.
    """
    offsets, words, flows = function.offset.tolist(), function.form.tolist(), function.flow.tolist()
    index_at = {offset + shift: index for index, offset in enumerate(offsets)}
    unvisited = dict.fromkeys(reversed(range(len(offsets))))
    # Cases of a switch and landing pads have no direct branch to them: they start from the last jump or call.
    at_indirect_jump: dict[int, int] | None = None
    at_call: dict[int, int] = {}
    pending: list[tuple[int, dict[int, int]]] = []
    while unvisited:
        if not pending:
            pending.append(
                (next(reversed(unvisited)), dict(at_call if at_indirect_jump is None else at_indirect_jump))
            )
        index, pages = pending.pop()
        while index in unvisited:
            del unvisited[index]
            word, offset, flow = words[index], offsets[index], flows[index]
            if (page := pages.get(word >> 5 & 31)) is not None and (access := _added_offset(word)):
                distance, width = access
                use = (
                    Use.ACCESS
                    if width
                    else _use_of_address(image, page + distance, word & 31, words[index + 1 :])
                )
                yield offset, page + distance, use, width
            _track(pages, word, offset + shift)
            if flow in (Flow.BRANCH, Flow.JUMP) and jumps.get(offset) in index_at:
                pending.append((index_at[jumps[offset]], dict(pages)))
            elif flow == Flow.CALL:
                pages = {place: page for place, page in pages.items() if place >= _FIRST_SAVED_REGISTER}
                at_call = at_call | pages
            elif flow == Flow.INDIRECT_JUMP:
                at_indirect_jump = pages | (at_indirect_jump or {})
            if flow in (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.STOP):
                break
            index += 1


def _added_offset(word: int) -> tuple[int, int] | None:
    """Return the offset that an instruction adds to its base register, and the number of bytes it accesses.

    The result is None unless `word` is `add x, x, #offset`, or a load or store with an unsigned offset.
    """
    if word & 0xFFC00000 == 0x91000000:
        return word >> 10 & 0xFFF, 0
    if word & 0x3B000000 == 0x39000000:
        scale = 4 if word & 0x04800000 == 0x04800000 else word >> 30
        return (word >> 10 & 0xFFF) << scale, 1 << scale
    return None


def _use_of_address(image: Image, target: int, register: int, following: list[int]) -> Use:
    """Return how AArch64 code uses the address `target`, which it has just put in `register`.

    `following` has the instructions that come next, as 32-bit words. Return `Use.TABLE` if one of them loads
    or stores at `register` plus an index. Return `Use.BOUND` if one compares `register` with another
    register. Otherwise return `Use.ADDRESS`.

    Only the next few instructions are searched. If `target` is the end of a variable in `image`, the search
    for a comparison goes on until `register` is overwritten.
    """
    for distance, word in enumerate(following if target in image.variable_ends else following[:_LOOK_AHEAD]):
        sources = (word >> 5 & 31, word >> 16 & 31)
        if word & 0x3B200C00 == 0x38200800 and sources[0] == register and distance < _LOOK_AHEAD:
            return Use.TABLE  # It is a load or store with a register offset.
        if word & 0xFFE0FC1F == 0xEB00001F and register in sources:
            return Use.BOUND  # cmp
        if register in written_registers(word):
            break
    return Use.ADDRESS


def _track(pages: dict[int, int], word: int, address: int) -> None:
    """Update `pages` in place for the effect of the AArch64 instruction `word` at `address`.

    `pages` maps each register or stack slot that holds the result of an `adrp` to that page's address. Keys
    under 32 are register numbers, and the others stand for stack slots.
    """
    register = word & 31
    source = None
    is_on_stack = word >> 5 & 31 in (29, 31)
    slot = 32 + (word >> 5 & 0x1FFFF)
    if word & 0xFFC00000 == 0xF9000000 and is_on_stack:  # str
        pages.pop(slot, None)
        if register in pages:
            pages[slot] = pages[register]
    elif word & 0xFFC00000 == 0xF9400000 and is_on_stack:  # ldr
        source = pages.get(slot)
    elif word & 0xFFE0FFE0 == 0xAA0003E0:  # mov
        source = pages.get(word >> 16 & 31)
    else:
        source = page_target(word, address)
    for written in written_registers(word):
        pages.pop(written, None)
    if source is not None:
        pages[register] = source


def written_registers(word: int) -> tuple[int, ...]:
    """Return the numbers of the general registers that an instruction sets, judged by its encoding group."""
    first = word & 31
    if (
        word & 0x1C000000 == 0x10000000 or word & 0xFFF00000 == 0xD5300000
    ):  # Arithmetic with an immediate; mrs.
        return (first,)
    if word & 0x0E000000 == 0x0A000000:  # Arithmetic on registers. A ccmp has flags in place of a result.
        return () if word & 0x1FE00000 == 0x1A400000 else (first,)
    if word & 0x0E000000 == 0x08000000:  # Loads and stores of general registers.
        if word & 0x3A000000 == 0x28000000:
            return (first, word >> 10 & 31) if word & 0x400000 else ()
        is_prefetch = word & 0xFEC00000 == 0xF8800000
        is_load = word & 0x3B000000 == 0x18000000 or word & (0xC00000 if word & 0x20000000 else 0x400000)
        return (first,) if is_load and not is_prefetch else ()
    is_from_float = word & 0x5F20FC00 == 0x1E200000 and word >> 16 & 7 not in (2, 3, 7)
    is_from_vector = word & 0xBFE0EC00 == 0x0E002C00  # smov, umov
    return (first,) if is_from_float or is_from_vector else ()
