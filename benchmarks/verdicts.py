"""How often a verdict is false, and how often a change is found, on recorded and on simulated noise."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import optstat
from optstat.model.table import Shape

from harness import Figure, Unavailable

NOISE = Path(__file__).parents[2] / "shared/toolchains/noise.csv"
TRIALS, BENCHMARKS, ROUNDS, SLOWED = 1000, 20, 30, 4


def measure(scratch: Path) -> Iterator[Figure]:
    if not NOISE.exists():
        raise Unavailable("../shared/toolchains/noise.csv")
    series = np.array(
        [part["cpu_ns"] for part in pl.read_csv(NOISE).sort("index").partition_by("workload")], float
    )
    generator, alarms, found = np.random.default_rng(0), 0, 0
    for _ in range(TRIALS):
        # A pair is two neighbouring rounds of one series, in random order.
        which = generator.integers(0, len(series), (BENCHMARKS, 1))
        starts = generator.integers(0, series.shape[1] - 1, (BENCHMARKS, ROUNDS))
        first = generator.integers(0, 2, starts.shape)
        base, head = series[which, starts + first], series[which, starts + 1 - first]
        alarms += np.isin(verdicts(base, head, "paired"), ("regressed", "improved")).any()
        head[:SLOWED] *= 1.1
        found += (verdicts(base, head, "paired")[:SLOWED] == "regressed").sum()
    what = f"{TRIALS:,} trials of {BENCHMARKS} benchmarks and {ROUNDS} pairs from recorded CPU times"
    yield Figure(
        f"{what}: any false verdict", f"{alarms / TRIALS:.1%}", "6% or less", alarms <= 0.06 * TRIALS
    )
    share = found / (SLOWED * TRIALS)
    yield Figure("the same with four made 10% slower: found", f"{share:.1%}", "75% or more", share >= 0.75)

    for design in ("paired", None):
        found = 0
        for _ in range(100):
            base, head = generator.lognormal(10, 0.02, (2, 1000, 5))
            head[0] *= 1.5
            found += verdicts(base, head, design)[0] == "regressed"
        what = f"one row of 1,000 made 50% slower, 5 samples a side, 2% noise, {design or 'unpaired'}"
        yield Figure(what, f"found in {found} of 100", "found", found >= 95)


def verdicts(base: np.ndarray, head: np.ndarray, measurement: str | None) -> np.ndarray:
    def run_of(values: np.ndarray) -> optstat.Run:
        rows, samples = np.indices(values.shape).reshape(2, -1)
        frame = pl.DataFrame({"name": rows, "sample": samples, "t": values.ravel()})
        table = optstat.Table(
            "benchmark", ("name",), pl.DataFrame({"name": range(len(values))}), {Shape("sample"): frame}
        )
        metric = optstat.Metric("t", type="float", better="lower", noisy=True)
        return optstat.Run({"measurement": measurement}, optstat.Registry([metric]), {"benchmark": table})

    return optstat.diff(run_of(base), run_of(head)).rows.sort("name")["verdict"].to_numpy()
