"""Name the ways in which two rows of different names may have been paired."""

from enum import Enum, StrEnum, auto

import polars as pl

PAIRED_BY = "paired_by"  # the column of a Pairing that holds a PairedBy; it is null for a match by name
BASE_KEY = "base_key"


class PairedBy(StrEnum):
    """A PairedBy says what two rows have in common in place of a name. The values are those of the output."""

    DEMANGLED = "demangled"
    SIGNATURE = "signature"
    """The names differ only in signature, inline namespace, linkage or serial number."""
    CODE = "code"
    GUESS = "guess"
    """The code and the neighbours are similar, which proves nothing."""
    PATTERN = "pattern"
    """The user said so, with `--pair`."""


class Renames(Enum):
    """A Renames says how far a diff goes to pair what matching by name leaves over."""

    NONE = auto()
    SURE = auto()
    """The two rows of a guess stay a removed and an added one, though both have `paired_by`."""
    ALL = auto()


WAYS: pl.DataType = pl.Enum(PairedBy)
IS_GUESS = pl.col(PAIRED_BY).eq_missing(PairedBy.GUESS)
IS_RENAMED = pl.col(PAIRED_BY).is_not_null()
