"""`show` of a large stripped library, beside objdump."""

from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

LIBRARY = Path("/usr/lib/x86_64-linux-gnu/libLLVM-14.so.1")


def measure(scratch: Path) -> Iterator[Figure]:
    if not LIBRARY.exists():
        raise Unavailable("Debian's libllvm14")
    ours, peer = side_by_side([*OPTSTAT, "show", LIBRARY], ["objdump", "-d", LIBRARY], rounds=3)
    speed, gib = ratio(peer, ours), ours.peak_bytes / 2**30
    what = "`show libLLVM-14.so`"
    yield Figure(
        f"{what} beside `objdump -d`", f"{speed:.2f}x faster ({times(ours, peer)})", "2x or more", speed >= 2
    )
    yield Figure(f"{what}, peak memory", f"{gib:.2f} GiB", "under 1.5 GiB", gib < 1.5)
