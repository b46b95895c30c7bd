"""`show` of a large stripped library and of a large program, beside objdump."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, peak_bytes_in_all, ratio, side_by_side, times

LIBRARY = Path("/usr/lib/x86_64-linux-gnu/libLLVM-14.so.1")


def measure(scratch: Path) -> Iterator[Figure]:
    if not LIBRARY.exists():
        raise Unavailable("Debian's libllvm14")
    compiler = Path(subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip())
    for name, path, target in (("libLLVM-14.so", LIBRARY, 4), ("cc1", compiler, 3)):
        ours, peer = side_by_side([*OPTSTAT, "show", path], ["objdump", "-d", path], rounds=3)
        speed = ratio(peer, ours)
        measured = f"{speed:.2f}x faster ({times(ours, peer)})"
        yield Figure(f"`show {name}` beside `objdump -d`", measured, f"{target}x or more", speed >= target)
    gib = peak_bytes_in_all([*OPTSTAT, "show", LIBRARY]) / 2**30
    yield Figure(
        "`show libLLVM-14.so`, peak memory of all processes", f"{gib:.2f} GiB", "under 1.5 GiB", gib < 1.5
    )
