"""Time and peak memory of `show` and `diff` for each format, at a usual size and at ten times that.

The variable FORMATS may name some of the formats.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Timing, python, side_by_side
from samples import FORMATS

ROWS, MOST_GROWTH = 10_000, 12
WRITE = """
import sys, samples
for more, side in enumerate("ab"):
    samples.write_sample(sys.argv[1], side + sys.argv[2], int(sys.argv[2]), more)
"""


def measure(scratch: Path) -> Iterator[Figure]:
    for format in os.environ.get("FORMATS", "").split() or FORMATS:
        (folder := scratch / format).mkdir()
        sizes = (ROWS, 10 * ROWS)
        side_by_side(*(python(WRITE, format, str(size)) for size in sizes), rounds=1, cwd=folder)
        shows = ([*OPTSTAT, "show", f"a{size}"] for size in sizes)
        diffs = ([*OPTSTAT, "diff", f"a{size}", f"b{size}"] for size in sizes)
        timings = side_by_side(*shows, *diffs, rounds=1, cwd=folder)
        pairs = {"show": timings[:2], "diff": timings[2:]}
        growth = max(max(b.median / a.median, b.peak_bytes / a.peak_bytes) for a, b in pairs.values())
        measured = "; ".join(f"{name} {_both(*pair)}" for name, pair in pairs.items())
        what = f"`{format}`, {sizes[0]:,} → {sizes[1]:,} rows"
        yield Figure(
            what, f"{growth:.1f}x at most: {measured}", f"{MOST_GROWTH}x or less", growth <= MOST_GROWTH
        )


def _both(usual: Timing, large: Timing) -> str:
    return (
        f"{usual.median:.1f} → {large.median:.1f} s, {usual.peak_bytes >> 20} → {large.peak_bytes >> 20} MiB"
    )
