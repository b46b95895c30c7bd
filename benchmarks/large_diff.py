"""`diff` of two stored Runs of a million functions, beside a bare Polars read and join."""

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
    subprocess.run([sys.executable, __file__], cwd=scratch, check=True)
    ours, peer = side_by_side([*OPTSTAT, "diff", "base", "head"], python(BARE), rounds=7, cwd=scratch)
    cost = ratio(ours, peer)
    what = "`diff` of a million functions and ten metrics, beside a Polars read and join"
    yield Figure(what, f"{cost:.2f}x ({times(ours, peer)})", "3x or less", cost <= 3)


def write_runs() -> None:
    """A fifth of the functions change, 1% are on one side only, 2% share a name, and the order differs."""
    import numpy as np
    import polars as pl

    from optstat import Info, Metric, Registry, Run, Table

    chance = np.random.default_rng(1)
    number = pl.int_range(FUNCTIONS)
    names = ["code_bytes", *(f"metric_{index}" for index in range(1, METRICS))]
    base = pl.select(
        module=pl.format("src/part{}/file{}.cpp", number // 5000, number // 50),
        name=pl.when(number % 50 == 0)
        .then(pl.lit("helper"))
        .otherwise(pl.format("_ZN7project6detail{}runEv", number)),
        code_hash=number.hash().cast(pl.String),
        **{name: pl.Series(chance.lognormal(5, 1, FUNCTIONS).astype(np.int64) + 1) for name in names},
    )
    is_changed = pl.lit(pl.Series(chance.random(FUNCTIONS) < 0.2))
    head = base.with_columns(
        *(
            (pl.col(name) + is_changed * pl.Series(chance.integers(-9, 20, FUNCTIONS))).clip(1)
            for name in names
        ),
        code_hash=pl.when(is_changed).then(pl.col("code_hash") + "x").otherwise("code_hash"),
    )
    registry = Registry([*(Metric(name, unit="bytes", better="lower") for name in names), Info("code_hash")])
    for seed, (side, rows) in enumerate((("base", base), ("head", head))):
        table = Table("function", ("module", "name"), rows.sample(fraction=0.99, shuffle=True, seed=seed))
        Run({"system": side}, registry, {"function": table}).save(side)


if __name__ == "__main__":
    write_runs()
