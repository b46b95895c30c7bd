"""Split code into instructions of two or four bytes, where the first two say which it is."""

from collections.abc import Callable

import numpy as np

from optstat.code.decode.instructions import Flags, Integers


def split_halfwords(
    starts: Integers, ends: Integers, is_long_at: Callable[[Integers], Flags]
) -> tuple[Integers, Integers, Integers]:
    """Return the offset and the size of each instruction in some runs of code, and the index of its run.

    `is_long_at` says for each of some offsets whether an instruction there would have four bytes.
    The last instruction of a run may reach past the run's end.
    """
    counts = (ends - starts + 1) // 2
    firsts = np.repeat(counts.cumsum() - counts, counts)
    index = np.arange(counts.sum())
    runs = np.repeat(np.arange(len(starts)), counts)
    halves = starts[runs] + 2 * (index - firsts)
    is_long = is_long_at(halves)
    # After a half that cannot start a long instruction one starts, and then one at every second half.
    restarts = np.maximum(firsts, np.maximum.accumulate(np.where(np.roll(is_long, 1), 0, index)))
    is_start = (index - restarts) % 2 == 0
    return halves[is_start], np.where(is_long[is_start], 4, 2), runs[is_start]
