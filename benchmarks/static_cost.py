"""How often perf_score ranks two builds of a kernel as the clock does.

The score was developed on the built-in suite. The kernels here are only for judging it: tune nothing on them.
"""

import os
import shutil
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import optstat

from harness import Figure, Unavailable

SYSTEMS = {
    "gcc-O0": "gcc -O0",
    "gcc-O1": "gcc -O1",
    "gcc-O3": "gcc -O3",
    "clang-Os": "clang -Os",
    "clang-O2": "clang -O2",
    "clang-native": "clang -O3 -march=native",
}
CLEAR_DIFFERENCE = 1.2


def measure(scratch: Path) -> Iterator[Figure]:
    if not all(map(shutil.which, ("clang", "llvm-mca"))):
        raise Unavailable("clang and llvm-mca")
    kernels = os.environ.get("KERNELS", Path(__file__).with_name("kernels"))
    runs = optstat.versus(kernels, SYSTEMS, scratch, rounds=9, mcpu="native")
    builds: dict[str, list[dict]] = {}
    for run in runs:
        scores = (
            run.table("function").filter(name="optstat_run").select("module", "perf_score", size="inst_count")
        )
        for row in run.table("benchmark").join(scores, left_on="source", right_on="module").to_dicts():
            builds.setdefault(row["name"], []).append(row | {"system": run.name})
    by_time = (
        sorted(pair, key=lambda row: row["kernel_ns"])
        for rows in builds.values()
        for pair in combinations(rows, 2)
    )
    pairs = [
        (fast, slow) for fast, slow in by_time if slow["kernel_ns"] >= CLEAR_DIFFERENCE * fast["kernel_ns"]
    ]
    optimised = [pair for pair in pairs if all(row["system"] != "gcc-O0" for row in pair)]

    def agreement(chosen: list, metric: str) -> tuple[float, str]:
        right = sum((fast[metric] or 0) < (slow[metric] or 0) for fast, slow in chosen)
        return right / len(chosen), f"{right / len(chosen):.0%} ({right} of {len(chosen)} pairs)"

    share, words = agreement(pairs, "perf_score")
    cpu = runs[0].meta["mca_cpu"]
    what = f"`perf_score` ranks a pair as the clock does: {len(builds)} kernels, 6 systems, {cpu}"
    yield Figure(what, words, "80% or more", share >= 0.8)
    yield Figure("the same without `-O0`", agreement(optimised, "perf_score")[1], "", None)
    yield Figure("`inst_count` in its place", agreement(pairs, "size")[1], "", None)
