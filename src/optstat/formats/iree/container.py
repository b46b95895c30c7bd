"""Walk a bundle's records through a window of fixed size, and hand on the items of each family."""

import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

import numpy as np

from optstat.formats.iree.layouts import (
    CHUNK,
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
_CAPTURE_ENDS = 3
_LONGEST_TYPE = max(len(family.content_type) for family in FAMILIES)
_length_at = struct.Struct("<Q").unpack_from


class Items(NamedTuple):
    """For items of varying size, `data` is one whole payload."""

    family: ItemFamily
    data: np.ndarray  # bytes
    base: int  # the offset of `data` in the file
    starts: np.ndarray  # of the items, in `data`
    places: np.ndarray  # of each item's record
    chunks: np.ndarray  # the start and the number of items of each


def at_any_offset(data: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A view in which element i starts at byte i. Indexing a plain void type copies fastest."""
    return np.ndarray((max(len(data) - dtype.itemsize + 1, 0),), dtype, data, strides=(1,))


def gathered(data: np.ndarray, layout: np.dtype, starts: np.ndarray) -> np.ndarray:
    return np.asarray(at_any_offset(data, np.dtype((np.void, layout.itemsize)))[starts].view(layout))


class Container:
    """`dropped` and `warnings` are complete once `items` has been read to its end."""

    def __init__(self, path: Path, stream: BinaryIO, *, salvage: bool) -> None:
        self._path, self._stream, self._salvage = path, stream, salvage
        self._size = os.fstat(stream.fileno()).st_size
        self.dropped = 0
        self.warnings: list[str] = []

    def fail(self, offset: int, cause: str) -> NoReturn:
        raise OptstatError(f"{self._path}: at offset {offset}: {cause}")

    def items(self) -> Iterator[Items]:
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
        """Mapped, which spares a copy; the pages are given back as soon as nothing refers to them."""
        if not size:
            return np.empty(0, np.uint8)
        slack = offset % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(self._stream.fileno(), size + slack, access=mmap.ACCESS_READ, offset=offset - slack)
        return np.frombuffer(pages, np.uint8)[slack:]

    def _file_header(self) -> tuple[int, int]:
        if self._size < FILE_HEADER.itemsize:
            self.fail(self._size, f"the file ends inside its header, which has {FILE_HEADER.itemsize} bytes")
        data = self._read(0, FILE_HEADER.itemsize)
        major, minor, first, flags, promised = data.view(FILE_HEADER)[0].item()
        faults = (
            (0, data[:4].tobytes() != MAGIC, "not an IREE profile bundle: it does not start with IRPF"),
            (4, major != 1, f"the format has version {major}.{minor}, and optstat reads 1.x"),
            (8, not FILE_HEADER.itemsize <= first <= self._size, f"the header cannot have {first:,} bytes"),
            (12, flags, f"unknown flags {flags:#x}"),
            (16, 0 < promised < first, f"the file's length, {promised:,}, is less than its header's"),
            (
                self._size,
                promised > self._size and not self._salvage,
                f"truncated: {promised:,} bytes were written; --salvage reads what is left",
            ),
        )
        for offset, applies, cause in faults:
            if applies:
                self.fail(offset, cause)
        notes = {
            f"the format has minor version {minor}, newer than the known {KNOWN_MINOR}": minor > KNOWN_MINOR,
            "the file is unfinished: it was never closed, so later events may be missing": not promised,
            f"{counted(self._size - promised, 'trailing byte')} after the bundle: not read": 0
            < promised
            < self._size,
        }
        self.warnings += [note for note, applies in notes.items() if applies]
        return first, promised

    def _cut_short(self, offset: int, end: int, promised: int) -> None:
        if not self._salvage or 0 < promised <= self._size:
            advice = "" if promised else "; --salvage reads the records before it"
            self.fail(offset, f"this record runs past the end, at {end}{advice}")
        lost = (
            f"{promised - offset:,} of {promised:,} bytes"
            if promised
            else f"{end - offset:,} bytes, and all that followed,"
        )
        self.warnings.append(f"truncated: salvaged up to offset {offset}; {lost} were lost")

    def _checked(self, data: np.ndarray, base: int, starts: np.ndarray) -> np.ndarray:
        """The headers of some records, whose framing is sound."""
        records = gathered(data, RECORD, starts)
        length, header = records["length"], records["header_length"].astype(np.uint64)
        before_payload = header + records["type_length"] + records["name_length"]
        faults = {
            "the record has unknown flags": records["flags"] != 0,
            "the record's header is shorter than 104 bytes or longer than the record": (
                header < RECORD.itemsize
            )
            | (header > length),
            "the lengths of the record's parts do not add up to its own": (before_payload > length)
            | (length - before_payload != records["payload_length"]),
        }
        if found := [(int(is_bad.argmax()), cause) for cause, is_bad in faults.items() if is_bad.any()]:
            index, cause = min(found, key=lambda fault: fault[0])
            self.fail(base + int(starts[index]), cause)
        for index in np.flatnonzero((records["dropped"] != 0) & (records["record_type"] == CHUNK)).tolist():
            self.dropped += int(records["dropped"][index])
            if self.dropped > U64_MAX:
                self.fail(base + int(starts[index]), "the count of dropped records passes 64 bits")
        for status in records["status"][records["record_type"] == _CAPTURE_ENDS].tolist():
            self.warnings += [f"a capture ended with the failure status {status}"] * bool(status)
        return records

    def _whole_records(self, data: np.ndarray, base: int, starts: np.ndarray) -> Iterator[Items]:
        records = self._checked(data, base, starts)
        lengths, type_starts = records["payload_length"].astype(np.int64), starts + records["header_length"]
        payloads = type_starts + records["type_length"] + records["name_length"]
        type_lengths = np.where(records["record_type"] == CHUNK, records["type_length"], 0)
        for family in FAMILIES:
            rows = np.flatnonzero(type_lengths == len(family.content_type))
            if len(rows):
                texts = gathered(data, np.dtype(f"S{len(family.content_type)}"), type_starts[rows])
                rows = rows[texts == family.content_type]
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

    def _long_record(self, data: np.ndarray, base: int) -> Iterator[Items]:
        """One that does not fit the window, or whose length is too small to be one."""
        (record,) = self._checked(data, base, np.zeros(1, np.int64))
        type_start, length = base + int(record["header_length"]), int(record["payload_length"])
        payload = type_start + int(record["type_length"]) + int(record["name_length"])
        content_type = self._read(type_start, min(int(record["type_length"]), _LONGEST_TYPE + 1)).tobytes()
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
        assert family.item is not None
        counts, rest = np.divmod(lengths, family.item.itemsize)
        if rest.any():
            what, index = family.content_type.decode().rpartition(".")[2], (rest > 0).argmax()
            self.fail(
                int(offsets[index]),
                f"{lengths[index]:,} bytes of {what} are no multiple of {family.item.itemsize}",
            )
        return np.asarray(counts)


def _record_starts(data: np.ndarray) -> tuple[np.ndarray, int]:
    """Of the records that lie wholly in `data`, and where the next one starts."""
    view, size, least = data.data, len(data), RECORD.itemsize
    starts, offset, last = [], 0, size - least
    while offset <= last:
        (length,) = _length_at(view, offset)
        if length < least or length > size - offset:
            break
        starts.append(offset)
        offset += length
    return np.array(starts, np.int64), offset
