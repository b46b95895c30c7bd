"""`show --sizes-only` of Rust's libLLVM, which has over 200,000 symbols, beside nm."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times


def measure(scratch: Path) -> Iterator[Figure]:
    root = (
        shutil.which("rustc") and subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    )
    library = root and next(Path(root).glob("lib/libLLVM.so.*rust*"), None)
    if not library:
        raise Unavailable("a Rust toolchain from rustup")
    symbols = subprocess.check_output(["nm", library]).count(b"\n")
    ours, peer = side_by_side([*OPTSTAT, "show", library, "--sizes-only"], ["nm", "-SC", library], rounds=5)
    cost = ratio(ours, peer)
    what = f"`show --sizes-only` of Rust's libLLVM ({symbols:,} symbols), beside `nm -SC`"
    yield Figure(what, f"{cost:.2f}x ({times(ours, peer)})", "5x or less", cost <= 5)
