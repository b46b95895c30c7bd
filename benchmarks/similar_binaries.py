"""`diff` and `explain` of two large libraries that differ in one instruction, beside `show` of one."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from show_binary import LIBRARY

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

MOVE_TO_RDI, MOVE_TO_RSI = b"\x48\x89\xc7", b"\x48\x89\xc6"


def measure(scratch: Path) -> Iterator[Figure]:
    if not LIBRARY.exists():
        raise Unavailable("Debian's libllvm14")
    twin = scratch / LIBRARY.name
    function = write_twin(twin)
    show, diff, explain = side_by_side(
        [*OPTSTAT, "show", LIBRARY],
        [*OPTSTAT, "diff", LIBRARY, twin],
        [*OPTSTAT, "explain", LIBRARY, twin, function],
        rounds=3,
    )
    for what, ours, peer, target in (
        ("`diff` of libLLVM-14 and a copy with one other instruction, beside one `show`", diff, show, 1.3),
        ("`explain` of that function, beside the `diff`", explain, diff, 0.5),
    ):
        cost = ratio(ours, peer)
        yield Figure(what, f"{cost:.2f}x ({times(ours, peer)})", f"{target}x or less", cost <= target)


def write_twin(twin: Path) -> str:
    """Copy the library with one move changed, and return the symbol of the function that holds it."""
    data = bytearray(LIBRARY.read_bytes())
    listing = subprocess.check_output(["nm", "-DS", "--defined-only", LIBRARY], text=True).splitlines()
    functions = [fields for fields in map(str.split, listing) if len(fields) == 4 and fields[2] == "T"]
    for address, size, _, symbol in functions[len(functions) // 2 :]:
        start = int(address, 16)  # This library's code is at the same offset in the file as in memory.
        if (place := data.find(MOVE_TO_RDI, start, start + int(size, 16))) > 0:
            data[place : place + len(MOVE_TO_RSI)] = MOVE_TO_RSI
            twin.write_bytes(data)
            return symbol.partition("@")[0]
    raise Unavailable("a function that moves a register to rdi")
