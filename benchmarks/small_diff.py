"""`diff` of two small files, which is mostly start-up, beside importing the libraries that it rests on."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from optstat.cli.demo import CORPUS

from harness import OPTSTAT, Figure, python, ratio, side_by_side, times


def measure(scratch: Path) -> Iterator[Figure]:
    for side, level in enumerate(("-O2", "-O3")):
        subprocess.run(["gcc", level, "-c", CORPUS / "script.c", "-o", f"{side}.o"], cwd=scratch, check=True)
        rows = (f"f{row},{100 + row * (7 + side)},{row % 5}\n" for row in range(30))
        (scratch / f"{side}.csv").write_text("name,code_bytes,spills\n" + "".join(rows))
    peer, *timings = side_by_side(
        python("import polars, numpy"),
        [*OPTSTAT, "diff", "0.o", "1.o"],
        [*OPTSTAT, "diff", "0.csv", "1.csv"],
        rounds=15,
        cwd=scratch,
    )
    for kind, ours in zip(("objects", "tables"), timings, strict=True):
        cost = ratio(ours, peer)
        what = f"`diff` of two small {kind}, beside `import polars, numpy`"
        yield Figure(what, f"{cost:.2f}x ({times(ours, peer)})", "1.8x or less", cost <= 1.8)
