"""`diff` of Google Benchmark files beside its compare.py, and of lit files beside `json.load`."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import optstat

from harness import OPTSTAT, Figure, Unavailable, python, ratio, side_by_side, times

COMPARE = Path("/usr/share/benchmark/compare.py")
LIT = Path(__file__).parents[2] / "shared/results/lit/stanford-gcc"
WRITE_LIT = """
import json, random, sys
tests = json.load(open(sys.argv[1]))["tests"]
def copy(number):
    test = tests[number % len(tests)]
    metrics = test["metrics"] | {"exec_time": round(random.uniform(0.5, 0.6), 4)}
    return test | {"name": f"{test['name']}{number}", "metrics": metrics}
json.dump({"tests": [copy(number) for number in range(100_000)]}, open(sys.argv[2], "w"), indent=2)
"""


def _entries(name: str, times: np.ndarray) -> Iterator[dict[str, object]]:
    """The repetitions, and the four aggregates that the library writes after them."""
    figures = (times.mean(), np.median(times), times.std(ddof=1), times.std(ddof=1) / times.mean())
    rows = [({"name": name, "run_type": "iteration"}, time) for time in times] + [
        ({"name": f"{name}_{kind}", "run_type": "aggregate", "aggregate_name": kind}, figure)
        for kind, figure in zip(("mean", "median", "stddev", "cv"), figures, strict=True)
    ]
    for fields, time in rows:
        yield fields | {"run_name": name, "real_time": time, "cpu_time": time, "time_unit": "ns"}


def write_pair(folder: Path, count: int, seed: int = 0) -> list[Path]:
    """10 repetitions with 2% noise; every hundredth benchmark is 10% slower in the second file."""
    random = np.random.default_rng(seed)
    usual, paths = 10 ** random.uniform(1, 6, (count, 1)), []
    for side, factor in (("base", 1), ("head", np.where(np.arange(count) % 100, 1, 1.1)[:, None])):
        samples = usual * factor * random.normal(1, 0.02, (count, 10))
        entries = [entry for number, own in enumerate(samples) for entry in _entries(f"BM_{number}", own)]
        paths.append(folder / f"{side}{count}.json")
        paths[-1].write_text(json.dumps({"context": {}, "benchmarks": entries}, indent=2))
    return paths


def measure(scratch: Path) -> Iterator[Figure]:
    if not COMPARE.exists() or not LIT.exists():
        raise Unavailable("libbenchmark-tools, python3-scipy and ../shared/results")
    found = false = 0
    for seed in range(10):
        rows = optstat.diff(*map(optstat.read, write_pair(scratch, 5000, seed)), metrics="real_time").rows
        alarms = rows.filter(rows["verdict"].is_in(["regressed", "improved"]))["name"].to_list()
        planted = sum(int(name[3:]) % 100 == 0 for name in alarms)
        found, false = found + planted, false + len(alarms) - planted
    what = "10 pairs of 5,000 benchmarks, 10 repetitions, 2% noise, 1% made 10% slower"
    yield Figure(f"{what}: found", f"{found / 500:.1%}", "97% or more", found >= 485)
    share = false / (found + false)
    yield Figure("the same: false among the alarms", f"{share:.1%}", "10% or less", share <= 0.1)

    small, large = write_pair(scratch, 1000), write_pair(scratch, 10_000)
    peer_command = ["/usr/bin/python3", COMPARE, "--no-color", "benchmarks", *small]
    ours, more, peer = side_by_side(
        [*OPTSTAT, "diff", *small], [*OPTSTAT, "diff", *large], peer_command, rounds=3
    )
    speed, growth = ratio(peer, ours), ratio(more, ours)
    what = "`diff` of 1,000 Google Benchmark rows of 10 repetitions, beside its compare.py"
    yield Figure(what, f"{speed:.1f}x faster ({times(ours, peer)})", "8x or more", speed >= 8)
    yield Figure(
        "10,000 of them, beside 1,000", f"{growth:.1f}x ({times(more, ours)})", "10x or less", growth <= 10
    )

    for level in ("O1", "O2"):
        side_by_side(python(WRITE_LIT, LIT / f"{level}.run1.json", level), rounds=1, cwd=scratch)
    load = python("import json; both = [json.load(open(name)) for name in ('O1', 'O2')]")
    ours, peer = side_by_side([*OPTSTAT, "diff", "O1", "O2"], load, rounds=5, cwd=scratch)
    what = "`diff` of two lit files of 100,000 tests and 30 metrics, beside `json.load`"
    yield Figure(
        what, f"{ratio(ours, peer):.2f}x ({times(ours, peer)})", "2x or less", ratio(ours, peer) <= 2
    )
