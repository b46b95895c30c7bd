"""Where the parts of a binary lie in its file and in memory, in terms that do not depend on its format."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

HEADERS, PADDING = "[headers]", "[padding]"


class Kind(StrEnum):
    """A Kind says which part of a file's size a region counts in."""

    CODE = auto()
    DATA = auto()
    UNWIND = auto()
    DEBUG = auto()
    OTHER = auto()


class Region(NamedTuple):
    """A Region is a section or a header. It takes room in the file, in memory, or in both."""

    name: str
    kind: Kind
    offset: int
    file_size: int
    address: int = 0  # This is the address that the Image's sections and symbols use.
    loaded_size: int = 0
    zeroed_size: int = 0  # The bytes of memory that start as zeros and are not in the file.


class Segment(NamedTuple):
    """A Segment is a range of addresses that the loader maps."""

    address: int
    size: int


class Firmware(NamedTuple):
    """A Firmware holds the bytes that a program for a bare machine takes in each kind of memory."""

    flash_bytes: int
    ram_bytes: int


@dataclass(frozen=True)
class Layout:
    """A Layout lists the regions of one file.

    Regions of one name are one row of the section table, and where two overlap, the earlier has the bytes.
    Whatever no region covers of the file, or of the segments, is padding.
    """

    file_size: int
    regions: list[Region]
    segments: list[Segment] = field(default_factory=list)
    is_mapped: bool = True  # If not, the format does not say how much memory the file takes once loaded.
    firmware: Firmware | None = None
