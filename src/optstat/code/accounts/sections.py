"""Divide a binary's file and its memory among its sections, so that the parts add up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from optstat.code.containers.image import Content, Image
from optstat.code.containers.layout import PADDING, Kind, Layout
from optstat.code.ranges.range_map import RangeMap
from optstat.model.errors import OptstatError

_MOST_BYTES = 1 << 48  # No processor addresses more, and sums of such sizes stay within 64 bits.
_FUNCTION, _DATA = range(2)


@dataclass(frozen=True)
class Accounts:
    """An Accounts holds one file's rows of the section table, as columns, and its row of the module table."""

    sections: dict[str, list[Any]]
    totals: dict[str, int]


def accounts_of(
    image: Image, file: memoryview | None, starts: Sequence[int], sizes: NDArray[np.int64]
) -> Accounts:
    """Return the sizes of an image's sections and its totals, given the address and size of each function.

    `file` has the bytes from which the image was read, or is None if they are not to be hashed. What an
    executable section holds outside functions counts as data where a symbol says that it is data.
    """
    data = np.array(image.data_in_code, np.int64).reshape(-1, 2)
    in_text = RangeMap.of(
        np.append(np.array(starts, np.int64), data[:, 0]),
        np.append(np.array(starts, np.int64) + sizes, data[:, 1]),
        np.repeat([_FUNCTION, _DATA], [len(sizes), len(data)]),
    )
    function_bytes, embedded_bytes = in_text.sizes(2).tolist()

    def size_of(*contents: Content) -> int:
        return sum(section.size for section in image.sections if section.content in contents)

    embedded = in_text.only(_DATA)
    if embedded_bytes:  # A damaged symbol may reach past its section.
        text = [section for section in image.sections if section.content in (Content.CODE, Content.STUBS)]
        ends = [section.address + section.size for section in text]
        embedded_bytes = int(embedded.covered([section.address for section in text], ends).sum())
    text_bytes = size_of(Content.CODE, Content.STUBS) - embedded_bytes
    totals = {
        "text_bytes": text_bytes,
        "data_bytes": size_of(Content.CONSTANT, Content.VARIABLE) + embedded_bytes,
        "unattributed_bytes": text_bytes - function_bytes,
    }
    layout = image.layout
    assert layout is not None  # Only an Image that was not read from a file lacks one.
    sections = _section_columns(layout, embedded)
    if file is not None:
        sections["content_hash"] = _content_hashes(layout, file, sections["name"])
    totals["file_bytes"] = layout.file_size
    if layout.is_mapped:
        totals["loaded_bytes"] = sum(sections["loaded_bytes"])
        totals["bss_bytes"] = sum(region.zeroed_size for region in layout.regions)
    return Accounts(sections, totals | (layout.firmware._asdict() if layout.firmware else {}))


def _section_columns(layout: Layout, embedded: RangeMap) -> dict[str, list[Any]]:
    """Return the columns of the section table, with a row for each name that has any bytes.

    `embedded` has the addresses of the data that lies in executable sections.
    """
    _check_sizes(layout)
    kinds: dict[str, Kind] = {}
    for region in layout.regions:
        kinds.setdefault(region.name, region.kind)
    kinds.setdefault(PADDING, Kind.OTHER)
    row_of = {name: row for row, name in enumerate(kinds)}
    rows = [row_of[region.name] for region in layout.regions]

    def sizes_by_row(
        ranges: list[tuple[int, int]], wholes: Sequence[tuple[int, int]] = ()
    ) -> NDArray[np.int64]:
        start, size = np.array([*ranges, *wholes], np.int64).reshape(-1, 2).T
        return RangeMap.of(start, start + size, rows + [row_of[PADDING]] * len(wholes)).sizes(len(kinds))

    in_file = sizes_by_row([(each.offset, each.file_size) for each in layout.regions])
    in_file[row_of[PADDING]] += layout.file_size - in_file.sum()
    in_memory = sizes_by_row([(each.address, each.loaded_size) for each in layout.regions], layout.segments)
    data = np.zeros(len(kinds), np.int64)
    if len(embedded.starts):
        code = [region for region in layout.regions if region.kind is Kind.CODE]
        ends = [region.address + region.file_size for region in code]
        inside = embedded.covered([region.address for region in code], ends)
        np.add.at(data, np.array([row_of[region.name] for region in code], np.int64), inside)
    has_bytes = (in_file > 0) | (in_memory > 0)
    kept = [
        (name, kind) for (name, kind), keep in zip(kinds.items(), has_bytes.tolist(), strict=True) if keep
    ]
    columns = {
        "name": [name for name, _ in kept],
        "kind": [kind.value for _, kind in kept],
        "file_bytes": in_file[has_bytes].tolist(),
        "embedded_data_bytes": data[has_bytes].tolist(),
    }
    return columns | ({"loaded_bytes": in_memory[has_bytes].tolist()} if layout.is_mapped else {})


def _content_hashes(layout: Layout, file: memoryview, names: Sequence[str]) -> list[str | None]:
    """Return a hash of the file's bytes for each of the named rows of the section table.

    Debug information gets none, since it is large and does not run. Nor does a row with no bytes of its own.
    """
    hashes: defaultdict[str, xxh3_64] = defaultdict(xxh3_64)
    for region in layout.regions:
        if region.file_size and region.kind is not Kind.DEBUG:
            hashes[region.name].update(file[region.offset : region.offset + region.file_size])
    end = max((region.offset + region.file_size for region in layout.regions if region.file_size), default=0)
    if end < layout.file_size:  # An installer or a signed image has its payload after the last section.
        hashes[PADDING].update(file[end : layout.file_size])
    return [hashes[name].hexdigest() if name in hashes else None for name in names]


def _check_sizes(layout: Layout) -> None:
    """Raise if a region lies outside the file, or if a region or a segment is larger than any memory."""
    for region in layout.regions:
        end = region.offset + region.file_size
        if region.file_size and not 0 <= region.offset < end <= layout.file_size:
            raise OptstatError(
                f"truncated or damaged: section '{region.name}' should be at bytes {region.offset:,} to "
                f"{end:,}, but the file has {layout.file_size:,}"
            )
        if not (0 <= region.loaded_size < _MOST_BYTES and 0 <= region.zeroed_size < _MOST_BYTES):
            raise OptstatError(f"damaged: section '{region.name}' is said to be larger than any memory")
    if not all(0 <= segment.size < _MOST_BYTES for segment in layout.segments):
        raise OptstatError("damaged: a segment is said to be larger than any memory")
