"""`history` on labelled series beside Apache Otava's answers, and its false alarms on pure noise."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import optstat
from optstat.model.table import Shape

from harness import Figure, Unavailable

DATA = Path(__file__).parents[2] / "shared/results/changepoints"
MARGIN = 5


def changes(series: np.ndarray) -> pl.DataFrame:
    """Of the rows of a matrix."""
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


def measure(scratch: Path) -> Iterator[Figure]:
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
