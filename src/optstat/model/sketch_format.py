"""Define what a `code_sketch` holds, and the MinHash with which it sums up a set of features."""

import numpy as np
from numpy.typing import NDArray

BINS = 48
# A `code_sketch` is this record in hexadecimal. Each of its two sets of features is kept as a MinHash with
# one permutation: a feature falls into one bin, a bin keeps a byte of its least feature, and 0 is empty.
RECORD = np.dtype(
    [
        ("id", "<u4"),  # what stands for the function in the `code_references` of others
        ("body", "<u8"),  # like `code_hash`, but without the names that the code refers to; 0 if unknown
        ("mnemonics", "u1", BINS),  # the pairs of consecutive mnemonics
        ("whole_instructions", "u1", BINS),  # whole instructions with their registers and numbers
    ]
)
_EMPTY = np.uint32(2**32 - 1)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return a hash of each number, in which each of the high 32 bits depends on all of the number's."""
    hashes = values * _GOLDEN_RATIO
    hashes ^= hashes >> np.uint64(29)
    hashes *= _GOLDEN_RATIO
    return hashes


def least_features(owners: np.ndarray, features: NDArray[np.uint64], count: int, bins: int) -> np.ndarray:
    """Return a matrix with the least hash of a feature in each bin, for each of `count` sets of features.

    `owners` has the number of each feature's set.
    """
    hashes = (scrambled(features) >> np.uint64(32)).astype(np.uint32)
    least = np.full(count * bins, _EMPTY)
    np.minimum.at(least, owners * bins + ((hashes >> 16) * bins >> 16), hashes)
    return least.reshape(count, bins)


def shortened(least: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Return the low bits of each entry of `least_features` as `dtype`, with 0 for just the empty bins."""
    return np.asarray(np.maximum(least.astype(dtype), 1) * (least != _EMPTY))
