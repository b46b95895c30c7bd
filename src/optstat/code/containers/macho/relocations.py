"""Read the relocations of a Mach-O object, whose addends are stored in the code."""

from collections.abc import Iterator

from optstat.code.containers.image import FIELD_BYTES, Content, Relocation, Section, object_address
from optstat.model.errors import OptstatError

# These are relocation types. The plain ones are branches and PC-relative addresses.
_ARM64_ADDEND = 10
_PLAIN = {"x86-64": {1, 2, 6, 7, 8}, "aarch64": {2}}
_SUBTRACTOR = {"x86-64": 5, "aarch64": 1}


def relocations_of(
    architecture: str,
    entries: list[tuple[int, int]],
    section: Section,
    shifts: list[int],
    shift: int,
    targets: list[str | int],
) -> Iterator[Relocation]:
    """Convert the raw Mach-O relocation entries of `section`, and yield them as Relocations.

    Each of `entries` is an offset in the section and a word of packed bit fields. An entry that only supplies
    an addend or a subtracted label yields nothing. `targets[i]` is the address of symbol i, or its name if it
    is undefined.

    optstat gives the sections new addresses. `shifts[i]` is how far section i was moved, and `shift` is how
    far `section` was moved.
    """
    if architecture not in _PLAIN:
        return
    carried = 0  # On AArch64 an addend has an entry of its own, just before the one that it belongs to.
    for offset, packed in entries:
        number = packed & 0xFFFFFF  # This is the index of a symbol, or the number of a section from 1.
        is_relative = bool(packed >> 24 & 1)
        width = 1 << (packed >> 25 & 3)
        is_symbol = packed >> 27 & 1
        kind = packed >> 28
        if architecture == "aarch64" and kind == _ARM64_ADDEND:
            carried = number - (number >> 23 << 24)
            continue
        if kind == _SUBTRACTOR[architecture]:
            continue  # In a difference of two labels, the other entry names the one that matters.
        if number not in (range(len(targets)) if is_symbol else range(1, len(shifts) + 1)):
            raise OptstatError(f"damaged: a relocation in section '{section.name}' refers to nothing")
        site = section.address + offset
        in_instruction = architecture == "aarch64" and section.content is Content.CODE
        if in_instruction:
            addend = carried
            width = 0
        else:
            addend = section.number_at(offset, width)
        carried = 0
        from_site = is_relative and not in_instruction
        if is_symbol:
            target = targets[number]
            if from_site:
                addend -= FIELD_BYTES
        else:
            # The field holds what it would if the file were loaded at its own addresses.
            target = object_address(number - 1)
            addend += shifts[number - 1] - target
            if from_site:
                addend += site - shift
        external, base = (target, 0) if isinstance(target, str) else (None, target)
        canonical_kind = 0 if kind in _PLAIN[architecture] else kind + 1
        yield Relocation(site, width, canonical_kind, external, base, addend, not is_symbol, from_site)
