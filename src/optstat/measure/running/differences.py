"""Show where the outputs of two runs of a workload first differ."""

from itertools import zip_longest

import numpy as np

from optstat.measure.running.executions import BLOCK_BYTES, Execution

_BEFORE, _AFTER = 40, 40  # how many bytes of a line are shown around the difference


def first_differing_block(expected: Execution, actual: Execution) -> int:
    """Return the number of the first block of output in which two runs differ, or 0 if they do not."""
    pairs = zip_longest(expected.digests, actual.digests)
    return next((number for number, (old, new) in enumerate(pairs) if old != new), 0)


def first_difference(expected: bytes, actual: bytes, block: int, expected_from: str) -> str:
    """Return words such as `at line 2: '41', where gcc has '42'` for two versions of a block of output.

    `block` is the block's number, and `expected_from` names the side that printed `expected`.
    """
    if expected == actual:  # The difference did not come again when the block was fetched.
        return f"from that of {expected_from}, after {block} MiB that are the same"
    shared = min(len(expected), len(actual))
    differs = np.frombuffer(expected, np.uint8, shared) != np.frombuffer(actual, np.uint8, shared)
    offset = int(differs.argmax()) if differs.any() else shared
    line = expected.count(b"\n", 0, offset) + 1
    place = f"byte {block * BLOCK_BYTES + offset + 1:,}" if block else f"line {line:,}"
    return f"at {place}: {_around(actual, offset)}, where {expected_from} has {_around(expected, offset)}"


def _around(output: bytes, offset: int) -> str:
    """Return the part of a line of `output` that is around the byte at `offset`, in quotes."""
    start = max(output.rfind(b"\n", 0, offset) + 1, offset - _BEFORE)
    line_end = output.find(b"\n", offset, offset + _AFTER)
    end = offset + _AFTER if line_end < 0 else max(line_end, offset + 1)
    text = output[start:end].decode(errors="backslashreplace")
    return repr(text) if text else "nothing more"
