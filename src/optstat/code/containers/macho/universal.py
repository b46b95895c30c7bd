"""Take a universal Mach-O file apart into its slices, one for each architecture (<mach-o/fat.h>)."""

import struct
from collections.abc import Iterator
from itertools import pairwise

from optstat.code.containers.image import part_of, records
from optstat.model.errors import OptstatError

_ENTRY_LAYOUTS = {b"\xca\xfe\xba\xbe": ">IIII4x", b"\xca\xfe\xba\xbf": ">IIQQ8x"}
_HEADER_BYTES = 8
# A Java class file has the same magic number, and then its version in place of the number of slices.
_FIRST_JAVA_VERSION = 45
_CPUS = {7: "i386", 12: "arm", 18: "ppc", 0x0200000C: "arm64_32"}
_CPUS |= {0x01000007: "x86_64", 0x0100000C: "arm64", 0x01000012: "ppc64"}
_VARIANTS = {("x86_64", 8): "h", ("arm64", 2): "e", ("arm", 9): "v7", ("arm", 11): "v7s", ("arm", 12): "v7k"}


def cpu_name(cpu: int, variant: int = 0) -> str:
    """Return the name that Apple's tools have for a type of processor and its variant, such as `arm64e`."""
    name = _CPUS.get(cpu, f"cpu{cpu:#x}")
    return name + _VARIANTS.get((name, variant & 0xFFFFFF), "")


def is_universal(head: bytes | memoryview) -> bool:
    """Return whether a file that starts with these bytes is a universal Mach-O file."""
    count = int.from_bytes(head[4:_HEADER_BYTES], "big")
    return bytes(head[:4]) in _ENTRY_LAYOUTS and 0 < count < _FIRST_JAVA_VERSION


def universal_slices(data: memoryview) -> Iterator[tuple[str, memoryview]]:
    """Yield the architecture of each slice, as `lipo` names it, and its bytes: a binary or an archive."""
    layout, count = _ENTRY_LAYOUTS[bytes(data[:4])], int.from_bytes(data[4:_HEADER_BYTES], "big")
    entries = records(data, layout, _HEADER_BYTES, count, "the list of slices")
    places = sorted([(0, _HEADER_BYTES + count * struct.calcsize(layout)), *(entry[2:] for entry in entries)])
    for (offset, size), (following, _) in pairwise(places):
        if offset + size > following:
            raise OptstatError(f"damaged: the slice at byte {following:,} overlaps what comes before it")
    for cpu, variant, offset, size in entries:
        name = cpu_name(cpu, variant)
        content = part_of(data, offset, size, f"the slice for {name}")
        if is_universal(content):
            raise OptstatError(f"damaged: the slice for {name} is a universal file itself")
        yield name, content
