"""Count false alarms and found slowdowns in Google Benchmark files, under several kinds of noise."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import optstat

from harness import Figure

TRIALS, BENCHMARKS, SLOWED = 200, 20, 2
MOST_ALARMS, FEWEST_FOUND = 0.08, 0.85
SLOWDOWN = 1.3

# Given a generator and the number of repetitions, this returns one process's times around 1, by benchmark.
Process = Callable[[np.random.Generator, int], np.ndarray]


def normal(random: np.random.Generator, count: int) -> np.ndarray:
    return random.normal(1, 0.02, (BENCHMARKS, count))


def heavy_tails(random: np.random.Generator, count: int) -> np.ndarray:
    return np.exp(0.02 * random.standard_t(3, (BENCHMARKS, count)))


def shifted_rows(random: np.random.Generator, count: int) -> np.ndarray:
    return random.normal(1, 0.03, (BENCHMARKS, 1)) * random.normal(1, 0.005, (BENCHMARKS, count))


def shifted_together(random: np.random.Generator, count: int) -> np.ndarray:
    return random.normal(1, 0.03) * random.normal(1, 0.005, (BENCHMARKS, count))


def two_modes(slow_share: float) -> Process:
    def process(random: np.random.Generator, count: int) -> np.ndarray:
        is_slow = random.random((BENCHMARKS, count)) < slow_share
        return np.where(is_slow, 1.3, 1) * random.normal(1, 0.005, (BENCHMARKS, count))

    return process


def ticks(random: np.random.Generator, count: int) -> np.ndarray:
    # The true time lies at its own place between two ticks in each benchmark.
    phase = np.linspace(0, 1, BENCHMARKS, endpoint=False)[:, None]
    return np.floor(10 + phase + random.random((BENCHMARKS, count))) / 10


@dataclass(frozen=True)
class Noise:
    """A kind of noise, with the processes and the repetitions in each process of base and head."""

    name: str
    process: Process
    repetitions: tuple[int, int] = (10, 10)
    processes: tuple[int, int] = (1, 1)
    must_find: bool = False


NOISES = (
    Noise("normal, 2%", normal),
    Noise("heavy tails (t, 3)", heavy_tails),
    Noise("3% between processes, 1 against 1", shifted_rows, must_find=True),
    Noise("3% between processes, 5 against 1", shifted_rows, processes=(5, 1), must_find=True),
    Noise("the same in all rows together, 1 against 1", shifted_together, must_find=True),
    Noise("the same in all rows together, 5 against 1", shifted_together, processes=(5, 1), must_find=True),
    Noise("two modes 30% apart, 5 samples", two_modes(0.5), (5, 5)),
    Noise("two modes 30% apart, 10 samples", two_modes(0.5)),
    Noise("two modes 30% apart, 100 against 5", two_modes(0.5), (100, 5)),
    Noise("the slow mode in 3 samples of 10, 5 samples", two_modes(0.3), (5, 5)),
    Noise("the slow mode in 3 samples of 10, 10 samples", two_modes(0.3)),
    Noise("the slow mode in 3 samples of 10, 100 against 5", two_modes(0.3), (100, 5)),
    Noise("ticks of 10%", ticks),
)


def measure(scratch: Path) -> Iterator[Figure]:
    for seed, noise in enumerate(NOISES):
        alarms, found = rates(noise, scratch, seed)
        target = f"{MOST_ALARMS:.0%} or less" + (f"; {FEWEST_FOUND:.0%} or more" if noise.must_find else "")
        is_met = alarms <= MOST_ALARMS and (found >= FEWEST_FOUND or not noise.must_find)
        what = f"{noise.name}: any false alarm; 30% slowdowns found"
        yield Figure(what, f"{alarms:.1%}; {found:.0%}", target, is_met)


def rates(noise: Noise, folder: Path, seed: int, trials: int = TRIALS) -> tuple[float, float]:
    """Return the share of unchanged comparisons with any alarm, and that of planted slowdowns found."""
    random = np.random.default_rng(seed)
    slowed = np.where(np.arange(BENCHMARKS) < SLOWED, SLOWDOWN, 1)[:, None]
    alarms = found = 0
    for _ in range(trials):
        usual = 10 ** random.uniform(1, 6, (BENCHMARKS, 1))
        base, head = (
            [usual * noise.process(random, repetitions) for _ in range(processes)]
            for repetitions, processes in zip(noise.repetitions, noise.processes, strict=True)
        )
        base_run = _read(base, folder)
        unchanged = _verdicts(base_run, _read(head, folder))
        alarms += bool({"regressed", "improved"} & set(unchanged))
        planted = _verdicts(base_run, _read([times * slowed for times in head], folder))
        found += planted[:SLOWED].count("regressed")
    return alarms / trials, found / (SLOWED * trials)


def _read(processes: list[np.ndarray], folder: Path) -> optstat.Run:
    """Write each process's times as a Google Benchmark file, read it, and return the pool of them."""
    runs = []
    for times in processes:
        entries = [
            {"name": f"BM_{number:02}", "run_type": "iteration", "real_time": time, "time_unit": "ns"}
            for number, repetitions in enumerate(times.tolist())
            for time in repetitions
        ]
        (folder / "times.json").write_text(json.dumps({"context": {}, "benchmarks": entries}))
        runs.append(optstat.read(folder / "times.json"))
    return optstat.pool(runs)


def _verdicts(base: optstat.Run, head: optstat.Run) -> list[str]:
    return optstat.diff(base, head).rows.sort("name")["verdict"].to_list()
