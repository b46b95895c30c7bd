"""The built-in suite under two compilers and a JIT, with the default budget."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, side_by_side


def measure(scratch: Path) -> Iterator[Figure]:
    if not shutil.which("clang"):
        raise Unavailable("clang")
    command = [*OPTSTAT, "versus", "--with=gcc=gcc -O2", "--with=clang=clang -O2", "--with=jit=llvm:O2"]
    (timing,) = side_by_side(command, rounds=1, cwd=scratch)
    what = "`versus` of the built-in suite under gcc, clang and `llvm:O2`"
    yield Figure(what, f"{timing.median:.0f} s", "under 120 s", timing.median < 120)
