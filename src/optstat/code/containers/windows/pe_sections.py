"""Prepare the sections of a PE file for hashing: mark the linker's tables, and take the addresses out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from optstat.code.containers.image import Content, Image, Section
from optstat.code.containers.section_map import section_map
from optstat.code.ranges.range_map import NO_LABEL

# Microsoft's incremental linker starts the code with a jump to each function, through which all calls go.
_INCREMENTAL_JUMPS = re.compile(rb"\xcc{5}(?:\xe9....){4,}+", re.DOTALL)
_JUMP_BYTES = 5
# These read an entry of a jump table: `mov ecx, [rdx+rax*4+table]`, and `jmp [eax*4+table]`.
_TABLE_READS = {
    "x86-64": re.compile(rb"\x8b[\x84\x8c\x94\x9c\xa4\xac\xb4\xbc][\x80-\xbf](?=(....))", re.DOTALL),
    "i386": re.compile(rb"\xff\x24[\x85\x8d\x95\x9d\xad\xb5\xbd](?=(....))", re.DOTALL),
}
_FARTHEST_TABLE = 1 << 20  # A function's table and its cases lie this close to the code that reads it.
_INDEX_READ_WITHIN = 32  # A table of bytes that picks the entry is read this shortly before the entry.


def carved(sections: Sequence[Section], start: int, end: int, content: Content) -> list[Section]:
    """Return the sections, with the addresses from `start` to `end` cut out as a section of this content."""
    parts = []
    for section in sections:
        low, high = start - section.address, end - section.address
        if not 0 <= low < high <= section.size:
            parts.append(section)
            continue
        pieces = ((0, low, section.content), (low, high, content), (high, section.size, section.content))
        parts += (
            replace(
                section,
                address=section.address + first,
                size=last - first,
                data=section.data[first:last],
                content=held,
            )
            for first, last, held in pieces
            if last > first
        )
    return parts


def clear_pointers(image: Image, pointers: Sequence[int], width: int) -> None:
    """Set to zero the pointers of `width` bytes at these addresses, in the sections of constants.

    Those that lead into code may be the entries of jump tables, so they are kept in `cleared_pointers`.
    """
    addresses = np.array(pointers, np.int64)
    code = section_map([section for section in image.sections if section.content is Content.CODE])
    for index, section in enumerate(image.sections):
        places = addresses - section.address
        places = places[(places >= 0) & (places <= len(section.data) - width)]
        if section.content is not Content.CONSTANT or not len(places):
            continue
        data = np.array(section.data, np.uint8)
        fields = places[:, None] + np.arange(width)
        targets = data[fields].view(f"<u{width}").ravel().astype(np.int64)
        kept = code.label_at(targets) != NO_LABEL
        sites = places[kept] + section.address
        image.cleared_pointers.update(zip(sites.tolist(), targets[kept].tolist(), strict=True))
        data[fields] = 0
        image.sections[index] = replace(section, data=data.data)


def mark_incremental_jumps(image: Image) -> None:
    """Make stubs of the jumps of an incremental link. Each is its own slot, which holds its target."""
    for section in list(image.sections):
        if section.content is Content.CODE and (jumps := _INCREMENTAL_JUMPS.match(section.data)):
            for end in range(2 * _JUMP_BYTES, jumps.end() + 1, _JUMP_BYTES):
                after = section.address + end
                image.slots[after - _JUMP_BYTES] = after + section.number_at(end - 4, 4)
            image.sections = carved(
                image.sections, section.address, section.address + jumps.end(), Content.STUBS
            )


def mark_jump_tables(image: Image) -> None:
    """Mark as data the jump tables that Microsoft's x86 compilers put after a function's code.

    The entries become distances from their table, so that they stay the same when the function moves.
    """
    origin = image.base if image.architecture == "x86-64" else 0  # This is what the entries count from.
    for index, section in enumerate(image.sections):
        if section.content is not Content.CODE or image.architecture not in _TABLE_READS:
            continue
        shift = section.address - origin
        if tables := list(_jump_tables(section.data, _TABLE_READS[image.architecture], shift)):
            data = bytearray(section.data)
            for start, count, end in tables:
                np.frombuffer(data, "<u4", count, start)[:] -= np.uint32(start + shift)
                image.data_in_code.append((section.address + start, section.address + end))
            image.sections[index] = replace(section, data=memoryview(data))


def _jump_tables(code: memoryview, read: re.Pattern[bytes], shift: int) -> Iterator[tuple[int, int, int]]:
    """Yield the offset of each jump table in `code`, the number of its entries, and the offset of its end.

    `read` matches the code that reads a table. An offset plus `shift` is the number that stands for that
    place in an instruction or an entry. A table's end takes in any table of indexes that follows it.
    """
    readers = {}
    for found in read.finditer(code):
        table = int.from_bytes(found[1], "little") - shift
        if found.end() < table < min(found.end() + _FARTHEST_TABLE, len(code)):
            readers[table] = found.start()
    starts = sorted(readers)
    for start, limit in zip(starts, [*starts[1:], len(code)], strict=False):
        words = np.frombuffer(code, "<u4", min(limit - start, _FARTHEST_TABLE) // 4, start)
        cases = words.astype(np.int64) - shift
        count = _leading((cases >= max(start - _FARTHEST_TABLE, 0)) & (cases < start))
        end = start + 4 * count
        before = bytes(code[max(readers[start] - _INDEX_READ_WITHIN, 0) : readers[start]])
        if (end + shift).to_bytes(8, "little", signed=True)[:4] in before:
            end += _leading(np.frombuffer(code[end:limit], np.uint8) < min(count, 0xCC))
        if count > 1:
            yield start, count, end


def _leading(flags: np.ndarray) -> int:
    """Return how many of the flags are set before the first that is not."""
    return int(np.append(flags, False).argmin())
