"""Walk the records of an IREE profile bundle through a window of fixed size, and yield their items.

A bundle is a file header and then records. A record of the type "chunk" has a content type, which names a
family of items, and a payload that holds items of that family.
"""

import mmap
import os
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

import numpy as np

from optstat.formats.iree.layouts import (
    CHUNK,
    DESCRIPTIONS,
    FAMILIES,
    FILE_HEADER,
    KNOWN_MINOR,
    MAGIC,
    RECORD,
    U64_MAX,
    ItemFamily,
)
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted

WINDOW_BYTES = 1 << 22
_CAPTURE_BEGINS, _CAPTURE_ENDS = 1, 3  # These and CHUNK are the known types of record.
_LONGEST_TYPE = 200  # more than any known content type has; a longer one is cut
_KNOWN_TYPES = DESCRIPTIONS | {family.content_type for family in FAMILIES}
_length_at = struct.Struct("<Q").unpack_from


class Items(NamedTuple):
    """An Items is a batch of items of one family, as places in the file's bytes.

    For a family whose items vary in size, `data` is one whole payload and the other arrays are empty.
    """

    family: ItemFamily
    data: np.ndarray  # a stretch of the file's bytes
    base: int  # the offset of `data` in the file
    starts: np.ndarray  # the offset of each item in `data`
    places: np.ndarray  # for each item, the device and queue that its record names
    chunks: np.ndarray  # for each chunk, its offset in `data` and its number of items


def at_any_offset(data: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return a view of the bytes in which element i is the value of type `dtype` that starts at byte i."""
    return np.ndarray((max(len(data) - dtype.itemsize + 1, 0),), dtype, data, strides=(1,))


def gathered(data: np.ndarray, layout: np.dtype, starts: np.ndarray) -> np.ndarray:
    """Return a copy of the structures of type `layout` that start at the byte offsets `starts` in `data`.

    They are indexed as a plain void type, because NumPy copies that fastest.
    """
    return np.asarray(at_any_offset(data, np.dtype((np.void, layout.itemsize)))[starts].view(layout))


class Container:
    """A Container reads and checks the records of one open bundle.

    With `salvage`, a truncated file is read as far as it is whole. `dropped` counts the records that the
    driver lost, and `unread` the chunks that may hold measurements of another kind, by their content type.
    `unknown_records` counts those of a type that the format did not have. These and `warnings` are
    complete once `items` has been read to its end.
    """

    def __init__(self, path: Path, stream: BinaryIO, *, salvage: bool) -> None:
        self._path = path
        self._stream = stream
        self._salvage = salvage
        self._size = os.fstat(stream.fileno()).st_size
        self.dropped = 0
        self.unread = Counter[bytes]()
        self.unknown_records = 0
        self.was_cut_short = False
        self.warnings: list[str] = []

    def fail(self, offset: int, cause: str) -> NoReturn:
        """Raise an error that names the file, the byte offset and the cause."""
        raise OptstatError(f"{self._path}: at offset {offset}: {cause}")

    def items(self) -> Iterator[Items]:
        """Yield the events, clock samples and function names in the profile, in batches of one kind each.

        Data of unknown kinds is skipped, and counted in `unread`. Raise if the file is damaged.
        """
        offset, promised = self._file_header()
        # Once glibc has seen a large block freed, it keeps smaller ones instead of faulting them in anew.
        np.empty(min(6 * WINDOW_BYTES, self._size), np.uint8)
        end = min(promised or self._size, self._size)
        while offset < end:
            data = self._read(offset, min(WINDOW_BYTES, end - offset))
            starts, following = _record_starts(data)
            if len(starts):
                yield from self._whole_records(data, offset, starts)
            else:
                following = _length_at(data.data)[0] if len(data) >= RECORD.itemsize else U64_MAX
                if following > end - offset:
                    self._cut_short(offset, end, promised)
                    return
                yield from self._long_record(data, offset)
            offset += following
        if promised > end:
            self._cut_short(end, end, promised)

    def _read(self, offset: int, size: int) -> np.ndarray:
        """Return `size` bytes of the file, starting at byte `offset`, as a read-only array.

        The array is memory-mapped and not copied. The mapping is released once nothing refers to the array.
        """
        if not size:
            return np.empty(0, np.uint8)
        slack = offset % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(self._stream.fileno(), size + slack, access=mmap.ACCESS_READ, offset=offset - slack)
        return np.frombuffer(pages, np.uint8)[slack:]

    def _file_header(self) -> tuple[int, int]:
        """Check the file's header, and return the first record's offset and the file's stated length.

        That length is 0 if the writer never closed the file.
        """
        if self._size < FILE_HEADER.itemsize:
            self.fail(self._size, f"the file ends inside its header, which has {FILE_HEADER.itemsize} bytes")
        data = self._read(0, FILE_HEADER.itemsize)
        major, minor, first, flags, promised = data.view(FILE_HEADER)[0].item()
        # Each error names the offset of the field that is wrong.
        if data[:4].tobytes() != MAGIC:
            self.fail(0, "not an IREE profile bundle: it does not start with IRPF")
        if major != 1:
            self.fail(4, f"the format has version {major}.{minor}, and optstat reads 1.x")
        if not FILE_HEADER.itemsize <= first <= self._size:
            self.fail(8, f"the header cannot have {first:,} bytes")
        if flags:
            self.fail(12, f"unknown flags {flags:#x}")
        if 0 < promised < first:
            self.fail(16, f"the file's length, {promised:,}, is less than its header's")
        if promised > self._size and not self._salvage:
            self.fail(self._size, f"truncated: {promised:,} bytes were written; --salvage reads what is left")
        if minor > KNOWN_MINOR:
            self.warnings.append(f"the format has minor version {minor}, newer than the known {KNOWN_MINOR}")
        if not promised:
            self.warnings.append(
                "the file is unfinished: it was never closed, so later events may be missing"
            )
        elif promised < self._size:
            self.warnings.append(
                f"{counted(self._size - promised, 'trailing byte')} after the bundle: not read"
            )
        return first, promised

    def _cut_short(self, offset: int, end: int, promised: int) -> None:
        """Raise or warn because the record at byte `offset` runs past byte `end`, where the file's data ends.

        `promised` is the file's length according to its header, or 0 if the header states none. If the user
        gave --salvage, and `promised` is either 0 or larger than the real length, just add a warning.
        Otherwise raise.
        """
        if not self._salvage or 0 < promised <= self._size:
            advice = "" if promised else "; --salvage reads the records before it"
            self.fail(offset, f"this record runs past the end, at {end}{advice}")
        if promised:
            lost = f"{promised - offset:,} of {promised:,} bytes"
        else:
            lost = f"{end - offset:,} bytes, and all that followed,"
        self.was_cut_short = True
        self.warnings.append(f"truncated: salvaged up to offset {offset}; {lost} were lost")

    def _checked(self, data: np.ndarray, base: int, starts: np.ndarray) -> np.ndarray:
        """Return the headers of the records at the offsets `starts` in `data`, and raise if one is malformed.

        `data` is a part of the file that begins at byte `base`. As side effects, the records that the
        profiler dropped and those of unknown types are counted, and each capture that failed gets a warning.
        """
        records = gathered(data, RECORD, starts)
        length = records["length"]
        header = records["header_length"].astype(np.uint64)
        before_payload = header + records["type_length"] + records["name_length"]
        has_bad_header = (header < RECORD.itemsize) | (header > length)
        has_bad_parts = (before_payload > length) | (length - before_payload != records["payload_length"])
        faults = {
            "the record has unknown flags": records["flags"] != 0,
            "the record's header is shorter than 104 bytes or longer than the record": has_bad_header,
            "the lengths of the record's parts do not add up to its own": has_bad_parts,
        }
        if first_faults := [
            (int(is_bad.argmax()), cause) for cause, is_bad in faults.items() if is_bad.any()
        ]:
            index, cause = min(first_faults, key=lambda fault: fault[0])
            self.fail(base + int(starts[index]), cause)
        for index in np.flatnonzero((records["dropped"] != 0) & (records["record_type"] == CHUNK)).tolist():
            self.dropped += int(records["dropped"][index])
            if self.dropped > U64_MAX:
                self.fail(base + int(starts[index]), "the count of dropped records passes 64 bits")
        self.unknown_records += int(
            np.count_nonzero(
                (records["record_type"] < _CAPTURE_BEGINS) | (records["record_type"] > _CAPTURE_ENDS)
            )
        )
        for status in records["status"][records["record_type"] == _CAPTURE_ENDS].tolist():
            if status:
                self.warnings.append(f"a capture ended with the failure status {status}")
        return records

    def _whole_records(self, data: np.ndarray, base: int, starts: np.ndarray) -> Iterator[Items]:
        """Yield the items in the records at the offsets `starts` in `data`, in batches of one kind each.

        `data` is a part of the file that begins at byte `base`, and must contain each of these records in
        full.
        """
        records = self._checked(data, base, starts)
        lengths = records["payload_length"].astype(np.int64)
        type_starts = starts + records["header_length"]
        payloads = type_starts + records["type_length"] + records["name_length"]
        type_lengths = np.where(records["record_type"] == CHUNK, records["type_length"], 0)
        is_unread = (records["record_type"] == CHUNK) & (lengths > 0)
        for family in FAMILIES:
            rows = np.flatnonzero(type_lengths == len(family.content_type))
            if len(rows):
                texts = gathered(data, np.dtype(f"S{len(family.content_type)}"), type_starts[rows])
                rows = rows[texts == family.content_type]
            is_unread[rows] = False
            if family.item is None:
                for start, length in zip(payloads[rows].tolist(), lengths[rows].tolist(), strict=True):
                    yield Items(
                        family, data[start : start + length], base + start, rows[:0], rows[:0], rows[:0]
                    )
            elif len(rows):
                size = family.item.itemsize
                counts = self._counts(family, lengths[rows], base + starts[rows])
                firsts = payloads[rows] - size * (counts.cumsum() - counts)
                item_starts = np.repeat(firsts, counts) + np.arange(0, size * counts.sum(), size)
                if len(item_starts):
                    yield Items(
                        family,
                        data,
                        base,
                        item_starts,
                        np.repeat(records["place"][rows], counts),
                        np.column_stack([payloads[rows], counts]),
                    )

        self._count_unread(data, type_starts[is_unread], type_lengths[is_unread].clip(max=_LONGEST_TYPE))

    def _count_unread(self, data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
        """Count skipped chunks in `unread`, given where in `data` their content types are, and how long."""
        for length in set(lengths.tolist()):
            chosen = starts[lengths == length]
            texts = gathered(data, np.dtype(f"S{length}"), chosen).tolist() if length else [b""] * len(chosen)
            self.unread.update({text: n for text, n in Counter(texts).items() if text not in _KNOWN_TYPES})

    def _long_record(self, data: np.ndarray, base: int) -> Iterator[Items]:
        """Yield, in batches, the items of one record that is too large to be read in one piece.

        The record begins at byte `base` of the file, and `data` holds its first bytes. Raise if its header is
        malformed.
        """
        (record,) = self._checked(data, base, np.zeros(1, np.int64))
        type_start = base + int(record["header_length"])
        length = int(record["payload_length"])
        payload = type_start + int(record["type_length"]) + int(record["name_length"])
        content_type = self._read(type_start, min(int(record["type_length"]), _LONGEST_TYPE)).tobytes()
        if record["record_type"] == CHUNK and length and content_type not in _KNOWN_TYPES:
            self.unread[content_type] += 1
        for family in FAMILIES:
            if family.content_type != content_type or record["record_type"] != CHUNK:
                continue
            if family.item is None:
                whole = self._read(payload, length)
                yield Items(family, whole, payload, whole[:0], whole[:0], whole[:0])
                continue
            size = family.item.itemsize
            self._counts(family, np.array([length]), np.array([base]))
            step = WINDOW_BYTES // size * size
            for start in range(payload, payload + length, step):
                part = self._read(start, min(step, payload + length - start))
                starts = np.arange(0, len(part), size)
                yield Items(
                    family,
                    part,
                    start,
                    starts,
                    np.full(len(starts), record["place"]),
                    np.array([[0, len(starts)]]),
                )

    def _counts(self, family: ItemFamily, lengths: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return how many items of the kind `family` each record holds, given their payload `lengths`.

        Raise if a length is not a multiple of the item's size. The error names the record's position in the
        file, which is taken from `offsets`.
        """
        assert family.item is not None
        counts, rest = np.divmod(lengths, family.item.itemsize)
        if rest.any():
            what = family.content_type.decode().rpartition(".")[2]
            index = (rest > 0).argmax()
            self.fail(
                int(offsets[index]),
                f"{lengths[index]:,} bytes of {what} are no multiple of {family.item.itemsize}, "
                "the size of one item",
            )
        return np.asarray(counts)


def _record_starts(data: np.ndarray) -> tuple[np.ndarray, int]:
    """Find the complete records in `data`, a piece of an IREE profile that begins with a record.

    Return an array with the byte offset of each record in `data`, and the offset just past the last complete
    one.
    """
    view = data.data
    size = len(data)
    least = RECORD.itemsize
    last = size - least
    starts = []
    offset = 0
    while offset <= last:
        (length,) = _length_at(view, offset)
        if length < least or length > size - offset:
            break
        starts.append(offset)
        offset += length
    return np.array(starts, np.int64), offset
