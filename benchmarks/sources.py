"""`show --by source` of a library with much DWARF, beside llvm-dwarfdump."""

import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import optstat

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

LIBRARY = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
FEWEST_DEBUG_BYTES = 10_000_000


def measure(scratch: Path) -> Iterator[Figure]:
    if not shutil.which("llvm-dwarfdump"):
        raise Unavailable("llvm-dwarfdump")
    sections = optstat.read(LIBRARY).table("section") if LIBRARY.exists() else None
    debug_bytes = 0 if sections is None else sections.filter(kind="debug")["file_bytes"].sum()
    if debug_bytes < FEWEST_DEBUG_BYTES:
        raise Unavailable("a Python whose library has its debug information, as pyenv builds it")
    ours, inlined, peer = side_by_side(
        [*OPTSTAT, "show", LIBRARY, "--by", "source"],
        [*OPTSTAT, "show", LIBRARY, "--table", "inlined"],
        ["llvm-dwarfdump", "--debug-info", LIBRARY],
        rounds=3,
    )
    subject = f"{LIBRARY.name} ({debug_bytes / 1e6:.0f} MB of DWARF) beside `llvm-dwarfdump --debug-info`"
    for flags, timing, target in (("--by source", ours, "faster"), ("--table inlined", inlined, "")):
        speed = ratio(peer, timing)
        measured = f"{speed:.2f}x as fast ({times(timing, peer)})"
        yield Figure(f"`show {flags}` of {subject}", measured, target, speed > 1 if target else None)
