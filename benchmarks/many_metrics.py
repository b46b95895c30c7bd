"""`diff` of 200 noisy metrics of 20 rows, beside one noisy metric of 4,000 rows."""

import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import OPTSTAT, Figure, ratio, side_by_side, times

SHAPES = {"wide": (200, 20), "tall": (1, 4000)}  # metrics and rows
SAMPLES = 10
Samples = Iterator[tuple[str, int, dict[str, float]]]  # a row's name, a sample's number, and the values


def measure(scratch: Path) -> Iterator[Figure]:
    for kind, write in KINDS.items():
        write_inputs(scratch, write)
        for output in ("text", "json"):
            commands = (
                [*OPTSTAT, "diff", f"{shape}-base", f"{shape}-head", "--format", output] for shape in SHAPES
            )
            wide, tall = side_by_side(*commands, rounds=5, cwd=scratch)
            cost = ratio(wide, tall)
            what = f"`diff` of 200 noisy metrics of 20 rows, beside one of 4,000 rows: {kind}, as {output}"
            yield Figure(what, f"{cost:.2f}x ({times(wide, tall)})", "2x or less", cost <= 2)


def write_inputs(folder: Path, write: Callable[[str, Samples], str]) -> None:
    for shape, (metrics, rows) in SHAPES.items():
        for side in ("base", "head"):
            (folder / f"{shape}-{side}").write_text(write(side, samples(side, metrics, rows)))


def samples(side: str, metrics: int, rows: int) -> Samples:
    """Yield values with 2% of noise. In the head, one in ten is 10% higher."""
    chance = random.Random(side)
    for row in range(rows):
        for sample in range(SAMPLES):
            values = {
                f"metric_{metric}": chance.gauss(100 + row, 2 + row / 50)
                * (1.1 if side == "head" and (row + metric) % 10 == 0 else 1)
                for metric in range(metrics)
            }
            yield f"case_{row}", sample, values


def protocol(side: str, samples: Samples, **meta: str) -> str:
    lines = [
        {"table": "benchmark", "key": {"name": name}, "sample": sample, "values": values}
        for name, sample, values in samples
    ]
    declarations = [{"declare": name, "better": "lower", "noisy": True} for name in lines[0]["values"]]
    return "".join(
        json.dumps(line) + "\n" for line in [{"meta": {"system": side, **meta}}, *declarations, *lines]
    )


def google_benchmark(side: str, samples: Samples) -> str:
    """Return the text of a result file. Its two times take the place of the first two metrics."""
    entries = []
    for name, sample, values in samples:
        time, *others = values.values()
        counters = {f"counter_{index}": value for index, value in enumerate(others[1:])}
        entries.append(
            {"name": name, "run_name": name, "run_type": "iteration", "repetitions": SAMPLES}
            | {"repetition_index": sample, "iterations": 1000, "time_unit": "ns", "real_time": time}
            | ({"cpu_time": others[0]} if others else {})
            | counters
        )
    return json.dumps({"context": {"executable": side}, "benchmarks": entries})


KINDS: dict[str, Callable[[str, Samples], str]] = {
    "independent samples": protocol,
    "paired samples": partial(protocol, measurement="one"),
    "Google Benchmark": google_benchmark,
}
