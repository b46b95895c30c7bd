"""`history` on labelled series beside Apache Otava's answers, and its false alarms on pure noise."""

import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

import optstat
from optstat.model.table import Shape

from harness import Figure, Unavailable

DATA = Path(__file__).parents[2] / "shared/results/changepoints"
MARGIN = 5


def changes(series: np.ndarray) -> pl.DataFrame:
    """Return the steps that `history` finds in the rows of a matrix, each of which is one noisy series."""
    count, length = series.shape
    names = pl.Series("name", range(count))
    samples = pl.DataFrame(
        {"name": np.repeat(names, length), "sample": np.tile(range(length), count), "v": series.ravel()}
    )
    table = optstat.Table("benchmark", ("name",), names.to_frame(), {Shape("sample"): samples})
    run = optstat.Run(
        {}, optstat.Registry([optstat.Metric("v", type="float", noisy=True)]), {table.name: table}
    )
    return optstat.history([run]).changes


def f1(found: list[int], annotators: list[list[int]]) -> float:
    """As in van den Burg and Williams (2020): the start counts as a change, and each find counts once."""

    def hits(marked: set[int]) -> int:
        left = {0, *found}
        for mark in sorted(marked):
            left -= {
                min((x for x in left if abs(x - mark) <= MARGIN), key=lambda x: abs(x - mark), default=None)
            }
        return len({0, *found}) - len(left)

    marks = [{0, *own} for own in annotators]
    precision = hits(set().union(*marks)) / len({0, *found})
    recall = statistics.mean(hits(own) / len(own) for own in marks)
    return 2 * precision * recall / (precision + recall)


def labelled() -> Iterator[tuple[str, list[float], list[list[int]], list[int]]]:
    """Each series with its labels, and with what Otava 0.8.0 finds by default."""
    otava = json.loads((DATA / "tcpd/expected.otava.json").read_text())
    for name, labels in json.loads((DATA / "tcpd/expected.annotators.json").read_text()).items():
        values = json.loads((DATA / f"tcpd/{name}.json").read_text())["series"][0]["raw"]
        yield name, values, list(labels.values()), otava[name]
    marked, *_, defaults = json.loads((DATA / "otava/expected.json").read_text()).values()
    yield "tigerbeetle", pl.read_csv(DATA / "otava/tigerbeetle.csv")["value"].to_list(), [marked], defaults


def two_modes(random: np.random.Generator, shape: tuple[int, int], share: float) -> np.ndarray:
    """Return series with 0.5% of noise, in which each point is 30% slower with the chance `share`."""
    return np.where(random.random(shape) < share, 130, 100) * random.normal(1, 0.005, shape)


def wandering(random: np.random.Generator, shape: tuple[int, int], correlation: float) -> np.ndarray:
    """Return series with 3% of noise, in which each point has this `correlation` with the one before it."""
    noise = random.standard_normal(shape)
    for index in range(1, shape[1]):
        noise[:, index] = correlation * noise[:, index - 1] + (1 - correlation**2) ** 0.5 * noise[:, index]
    return 100 * np.exp(0.03 * noise)


def ticks(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return series with 3% of noise from a clock whose tick is 10%, each at its own place between ticks."""
    return 10 * np.round(wandering(random, shape, 0) / 10 + random.random((shape[0], 1)))


def awkward_noises() -> Iterator[Figure]:
    """Yield how many series get a false step under each noise that is not normal, and how many a real one."""
    random = np.random.default_rng(1)
    noises: dict[str, tuple[Callable[[tuple[int, int]], np.ndarray], int]] = {
        "two modes, 5% slow": (lambda shape: two_modes(random, shape, 0.05), 5),
        "two modes, 20% slow": (lambda shape: two_modes(random, shape, 0.2), 5),
        "two modes, 50% slow": (lambda shape: two_modes(random, shape, 0.5), 5),
        "ticks of 10%": (lambda shape: ticks(random, shape), 5),
        "heavy tails (t, 2)": (lambda shape: 100 * np.exp(0.03 * random.standard_t(2, shape)), 5),
        "autocorrelation 0.7": (lambda shape: wandering(random, shape, 0.7), 10),
    }
    for kind, (noise, most) in noises.items():
        unchanged = [noise((100, length)) for length in (20, 60, 200)]
        alone = [sum(bool(changes(one[None]).height) for one in series) for series in unchanged]
        together = [changes(series)["name"].n_unique() for series in unchanged]
        stepped = noise((100, 60))
        stepped[:, 30:] *= 1.2
        hit = changes(stepped).filter((pl.col("index") - 30).abs() <= 2)["name"].n_unique()
        yield Figure(
            f"`history`, {kind}: false steps in 100 series of 20, 60 and 200 points; steps of 20% found",
            "alone {}, {}, {}; at once {}, {}, {}; {}%".format(*alone, *together, hit),
            f"{most} or fewer",
            max(*alone, *together) <= most,
        )


def measure(scratch: Path) -> Iterator[Figure]:
    """Yield the F1 on each labelled series, and the error rates on generated ones. `scratch` is not used."""
    if not DATA.exists():
        raise Unavailable("../shared/results")
    scores = {}
    for name, values, labels, otava in labelled():
        scores[name] = f1(changes(np.array([values], float))["index"].to_list(), labels), f1(otava, labels)
        yield Figure(f"F1 on `{name}`", "{:.3f} against Otava's {:.3f}".format(*scores[name]), "", None)
    ours, theirs = map(statistics.mean, zip(*scores.values(), strict=True))
    yield Figure("mean F1", f"{ours:.3f} against Otava's {theirs:.3f}", "as high", ours >= theirs)
    random = np.random.default_rng(0)
    noises = {
        "normal noise": random.standard_normal,
        "heavy tails (t, 3)": lambda size: random.standard_t(3, size),
    }
    for kind, noise in noises.items():
        for length in (12, 100):
            alarmed = sum(bool(changes(100 * np.exp(0.03 * noise((100, length)))).height) for _ in range(100))
            series = 100 * np.exp(0.03 * noise((1000, length)))
            series[:100, length // 2 :] *= 1.2
            hit = (
                changes(series)
                .filter(pl.col("name") < 100, (pl.col("index") - length // 2).abs() <= 1)["name"]
                .n_unique()
            )
            what = f"100 series of {length} points, 3% {kind}: any false alarm; steps of 20% found"
            yield Figure(what, f"{alarmed}% of trials; {hit}%", "", None)
    yield from awkward_noises()
