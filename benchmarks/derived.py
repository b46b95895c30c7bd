"""`derive` on a real dump beside Polars' start, and on 100,000 dispatches beside reading their CSV."""

from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, python, ratio, side_by_side, times

DATA = Path(__file__).parents[2] / "shared/counters/data"
DISPATCHES, KERNELS, COUNTERS, FORMULAS = 100_000, 200, 10, 50
WRITE = f"""
import sys, numpy as np, polars as pl
rows = pl.read_csv(sys.argv[1]).head(1)
dispatch = np.repeat(np.arange({DISPATCHES}), {COUNTERS})
rows[np.zeros(len(dispatch), int)].with_columns(
    Correlation_Id=dispatch, Dispatch_Id=dispatch, Start_Timestamp=10**15 + dispatch * 9000,
    End_Timestamp=10**15 + dispatch * 9000 + 2000 + dispatch % 977,
    Kernel_Name=pl.format("void k{{}}<float>(float*, float const*, int)", pl.Series(dispatch % {KERNELS})),
    Counter_Name=pl.format("SQ_C{{}}", pl.int_range(pl.len()) % {COUNTERS}),
    Counter_Value=np.random.default_rng(0).integers(1, 10**7, len(dispatch)).astype(float),
).write_csv("dump.csv", float_precision=6, quote_style="non_numeric")
"""


def measure(scratch: Path) -> Iterator[Figure]:
    if not DATA.exists():
        raise Unavailable("../shared/counters")
    command = [
        *OPTSTAT,
        "derive",
        DATA / "compute/mi300x_long",
        "--defs",
        DATA / "defs/counter_defs_2025.yaml",
    ]
    ours, peer = side_by_side([*command, "--estimate"], python("import polars"), rounds=11)
    what = "`derive` of all gfx942 formulas on a real MI300X dump, beside `import polars`"
    yield Figure(
        what, f"{ratio(ours, peer):.2f}x ({times(ours, peer)})", "5x or less", ratio(ours, peer) <= 5
    )

    side_by_side(python(WRITE, DATA / "rocprofv3/docs_2025/counter_collection.csv"), rounds=1, cwd=scratch)
    sums = [f"reduce(SQ_C{number},sum)" for number in range(COUNTERS)]
    pairs = [(a, b) for a in sums for b in sums if a != b][:FORMULAS]
    flags = [word for n, (a, b) in enumerate(pairs) for word in ("-e", f"f{n}={n + 1}*{a}/({a}+{b})")]
    ours, peer = side_by_side(
        [*OPTSTAT, "derive", "dump.csv", *flags, "--format", "jsonl"],
        python("import polars; polars.read_csv('dump.csv')"),
        rounds=11,
        cwd=scratch,
    )
    what = f"`derive` of {FORMULAS} formulas on {DISPATCHES:,} dispatches, beside Polars' read of that CSV"
    yield Figure(
        what, f"{ratio(ours, peer):.2f}x ({times(ours, peer)})", "3x or less", ratio(ours, peer) <= 3
    )
