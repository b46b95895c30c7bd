"""`diff` of two stored Runs of a million functions beside a bare Polars read and join, and of ten million."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, python, ratio, side_by_side, times

FUNCTIONS, METRICS = 1_000_000, 10
BARE = """
import polars as pl
base, head = (pl.read_parquet(f"{side}/function.parquet") for side in ("base", "head"))
base.join(head, on=["module", "name"], how="full")
"""


def measure(scratch: Path) -> Iterator[Figure]:
    subprocess.run([sys.executable, __file__, str(FUNCTIONS)], cwd=scratch, check=True)
    ours, peer = side_by_side([*OPTSTAT, "diff", "base", "head"], python(BARE), rounds=7, cwd=scratch)
    cost = ratio(ours, peer)
    what = "`diff` of a million functions and ten metrics, beside a Polars read and join"
    yield Figure(what, f"{cost:.2f}x ({times(ours, peer)})", "3x or less", cost <= 3)
    subprocess.run([sys.executable, __file__, str(10 * FUNCTIONS)], cwd=scratch, check=True)
    (huge,) = side_by_side([*OPTSTAT, "diff", "base", "head"], rounds=3, cwd=scratch)
    gib, growth = huge.peak_bytes / 2**30, max(huge.median / ours.median, huge.peak_bytes / ours.peak_bytes)
    yield Figure("the same with ten million, peak memory", f"{gib:.2f} GiB", "under 4 GiB", gib < 4)
    measured = f"{growth:.1f}x ({times(huge, ours)}; {ours.peak_bytes / 2**30:.2f} GiB for a million)"
    yield Figure("ten million beside one, in time or memory", measured, "12x or less", growth <= 12)


def write_runs(count: int) -> None:
    """A fifth of the functions change, 1% are on one side only, 2% share a name, and the order differs."""
    import numpy as np
    import polars as pl

    from optstat import Info, Metric, Registry, Run, Table

    chance = np.random.default_rng(1)
    number = pl.int_range(count)
    names = ["code_bytes", *(f"metric_{index}" for index in range(1, METRICS))]
    base = pl.select(
        module=pl.format("src/part{}/file{}.cpp", number // 5000, number // 50),
        name=pl.when(number % 50 == 0)
        .then(pl.lit("helper"))
        .otherwise(pl.format("_ZN7project6detail{}runEv", number)),
        code_hash=number.hash().cast(pl.String),
        **{name: pl.Series(chance.lognormal(5, 1, count).astype(np.int64) + 1) for name in names},
    )
    is_changed = pl.lit(pl.Series(chance.random(count) < 0.2))
    head = base.with_columns(
        *((pl.col(name) + is_changed * pl.Series(chance.integers(-9, 20, count))).clip(1) for name in names),
        code_hash=pl.when(is_changed).then(pl.col("code_hash") + "x").otherwise("code_hash"),
    )
    registry = Registry([*(Metric(name, unit="bytes", better="lower") for name in names), Info("code_hash")])
    for seed, (side, rows) in enumerate((("base", base), ("head", head))):
        table = Table("function", ("module", "name"), rows.sample(fraction=0.99, shuffle=True, seed=seed))
        Run({"system": side}, registry, {"function": table}).save(side, force=True)


if __name__ == "__main__":
    write_runs(int(sys.argv[1]))
