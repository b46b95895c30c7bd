"""The error rates and the power of `history` under noise that is not normal."""

import sys
from types import ModuleType

import numpy as np
import pytest
from pytest import approx

from support import ROOT, cli, has, write


@pytest.fixture
def made(monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    """Return the benchmark's module, which makes series and runs `history` on them."""
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    return __import__("change_points")


@pytest.mark.parametrize("length", [20, 80])
@pytest.mark.parametrize(
    ("noise", "arguments", "most"),
    [
        *(("two_modes", [share], 5) for share in (0.05, 0.2, 0.5, 0.9)),
        ("ticks", [], 5),
        ("wandering", [0.7], 10),
    ],
)
def test_few_unchanged_series_get_a_step(
    made: ModuleType, length: int, noise: str, arguments: list[float], most: int
) -> None:
    """The limits hold for each series alone, and for 100 at once."""
    from optstat.compare.series.change_points import find_steps

    series = getattr(made, noise)(np.random.default_rng(length), (100, length), *arguments)
    assert made.changes(series)["name"].n_unique() <= most
    assert sum(len(find_steps([one], 0.02).steps) for one in series) <= most


@pytest.mark.parametrize(("share", "ratio"), [(0.2, 1.05), (0.5, 1.1), (0.5, 0.9), (0.2, 2), (0.8, 1.5)])
def test_a_step_under_two_modes_is_found_once_with_its_size(
    made: ModuleType, share: float, ratio: float
) -> None:
    """The step may be far smaller than the distance between the modes."""
    series = made.two_modes(np.random.default_rng(2), (20, 60), share)
    series[:, 35:] *= ratio
    steps = made.changes(series)
    right = [
        step for step in steps.to_dicts() if step["index"] == 35 and step["ratio"] == approx(ratio, rel=0.02)
    ]
    assert len(right) >= 18 and steps.height <= 22


def test_a_lasting_change_of_the_usual_mode_is_a_step(made: ModuleType) -> None:
    """One point in ten is slow at first, and nine in ten later."""
    random = np.random.default_rng(3)
    steps = made.changes(np.hstack([made.two_modes(random, (1, 40), share) for share in (0.1, 0.9)]))
    has(steps.row(0, named=True), index=approx(40, abs=3), ratio=approx(1.3, rel=0.02))


@pytest.mark.parametrize(
    ("levels", "places"),
    [
        ([100] * 4 + [150] * 4, [4]),
        ([100] * 28 + [150] * 2, [28]),
        ([100] * 10 + [150] * 3 + [100] * 10, [10, 13]),
    ],
)
def test_plain_steps_need_few_points(made: ModuleType, levels: list[int], places: list[int]) -> None:
    """A short series, a fresh regression and one that was repaired are all found."""
    series = np.array([levels]) * np.random.default_rng(4).normal(1, 0.01, len(levels))
    assert sorted(made.changes(series)["index"]) == places


def test_the_user_is_told_of_two_modes(made: ModuleType) -> None:
    """Only the row that has them is named, and not one with a step."""
    random = np.random.default_rng(5)
    rows = {
        "jumpy": made.two_modes(random, (1, 40), 0.3)[0],
        "calm": random.normal(100, 1, 40),
        "stepped": random.normal(100, 1, 40) + 30 * (np.arange(40) > 20),
    }
    lines = (f"c{index},{name},{row[index]}\n" for index in range(40) for name, row in rows.items())
    write("h.csv", "commit,name,t\n" + "".join(lines))
    assert "two modes, about 30% apart, in 1 row (jumpy)" in cli("history", "h.csv", "--declare=t=noisy").err


def test_a_row_that_wobbles_does_not_hide_the_exact_steps_of_others() -> None:
    """`B/op` varies in one benchmark of one file. Another grows by one byte, for one run."""
    for index, size in enumerate((1000, 1000, 1001, 1000, 1000)):
        lines = (
            f"BenchmarkExact 1 5 ns/op {size} B/op\nBenchmarkWobbly 1 5 ns/op {500 + index % 2 + repeat * (index == 1)} B/op\n"
            for repeat in range(3)
        )
        write(f"{index}.txt", "".join(lines))
    files = [f"{index}.txt" for index in range(5)]
    result = cli("history", *files, "--metric=B/op", "--format=json").json
    steps = sorted((step["key"]["name"], step["index"], step["after"]) for step in result["changes"])
    assert steps == [("BenchmarkExact", 2, 1001), ("BenchmarkExact", 3, 1000)]
    assert ["BenchmarkWobbly" in warning for warning in result["warnings"]] == [True]
    assert not cli("history", *files, "--metric=B/op", "--declare=B/op=noisy", "--format=json").json[
        "changes"
    ]
