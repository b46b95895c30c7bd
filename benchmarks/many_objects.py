"""`show` of a folder of 20,000 small objects, beside the first release."""

import subprocess
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from harness import FIRST_RELEASE, OPTSTAT, Figure, first_release, ratio, side_by_side, times

OBJECTS, IN_A_FOLDER, MOST_BYTES = 20_000, 200, 8 << 10


def measure(scratch: Path) -> Iterator[Figure]:
    """The objects are the small members of the system's C and C++ libraries, over and over."""
    (members := scratch / "members").mkdir()
    for library in ("libc.a", "libstdc++.a", "libgcc.a"):
        path = subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True).strip()
        subprocess.run(["ar", "x", path], cwd=members, check=True)
    small = [path for path in sorted(members.iterdir()) if path.stat().st_size <= MOST_BYTES]
    for number, path in enumerate(islice(cycle(small), OBJECTS)):
        (folder := scratch / "objects" / str(number // IN_A_FOLDER)).mkdir(parents=True, exist_ok=True)
        (folder / path.name).write_bytes(path.read_bytes())
    commands = ([*optstat, "show", "objects"] for optstat in (OPTSTAT, first_release(scratch)))
    ours, peer = side_by_side(*commands, rounds=1, cwd=scratch)
    speed = ratio(peer, ours)
    what = f"`show` of a folder of {OBJECTS:,} small objects, beside {FIRST_RELEASE}"
    yield Figure(what, f"{speed:.2f}x faster ({times(ours, peer)})", "3x or more", speed >= 3)
