"""The order in which `history` takes its inputs."""

from pathlib import Path

import pytest

import optstat

from support import cli, report, row


def made(names: list[str], days: list[int] | None = None) -> list[str]:
    """Write a file for each name, with its position as its value. `days` date them; None leaves them undated."""
    Path("in").mkdir()
    for position, name in enumerate(names):
        meta = {"time": f"2024-01-{days[position]:02}T10:00:00+00:00"} if days else {}
        report(f"in/{name}.jsonl", {"meta": meta}, row("f", size=position))
    return [f"in/{name}.jsonl" for name in names]


def taken(*arguments: str) -> tuple[list[int], str]:
    """Return the values in the order in which `history` took them, and its warnings."""
    result = cli("history", *arguments, "--format=json").json
    steps = sorted(result["changes"], key=lambda step: step["index"])
    assert [step["index"] for step in steps] == list(range(1, len(result["inputs"])))
    return [steps[0]["before"], *(step["after"] for step in steps)], " ".join(result["warnings"])


@pytest.mark.parametrize(
    "names", [["r1", "r2", "r10"], ["v1.2", "v1.9", "v1.10"], ["8-fe3a", "9-ab", "10-0b1c"]]
)
def test_numbered_names_are_taken_by_their_numbers(names: list[str]) -> None:
    """That holds for a folder of files, a folder of Runs, and a wildcard."""
    files = made(names)
    for name, file in zip(names, files, strict=True):
        optstat.read(file).save(f"runs/{name}")
    assert taken("in") == taken("runs") == ([0, 1, 2], "")
    assert [run.name for run in optstat.read_all("runs")] == [optstat.read(file).name for file in files]
    order, warnings = taken(*sorted(files))
    assert order == [0, 1, 2] and "10 comes before 2" in warnings


def test_an_order_that_was_meant_is_kept() -> None:
    """No wildcard gives the first order, and the second is asked for."""
    first, second, tenth = made(["r1", "r2", "r10"])
    assert taken(tenth, second, first) == ([2, 1, 0], "")
    assert taken(first, tenth, second, "--order=given") == ([0, 2, 1], "")
    assert taken(tenth, second)[0] == [2, 1]


def test_names_without_numbers_are_ordered_by_their_times() -> None:
    """The names are those of commits."""
    files = made(["fe3a", "0b1c", "c4d2", "9a9f", "77ab"], [1, 2, 3, 4, 5])
    assert taken("in") == taken(*files) == ([0, 1, 2, 3, 4], "")
    assert taken(*sorted(files))[0] == [0, 1, 2, 3, 4]


def test_an_order_that_cannot_be_told_is_said() -> None:
    """Files that are no part of the series are named too."""
    made(["fe3a", "0b1c", "c4d2"])
    Path("in/README").write_text("Nightly results.\n")
    Path("in/costs.csv").write_text("name,cost\nf,1\n")
    assert "cannot tell the order" in taken("in")[1] and "README, costs.csv" in taken("in")[1]
    cli("history", "in", "--order=time").refuses("no time is recorded")


def test_times_that_contradict_the_order_are_said() -> None:
    """The order stays, since old commits may have been measured later."""
    files = made(["r1", "r2", "r3"], [1, 3, 2])
    for order, warnings in (taken("in"), taken(*files)):
        assert order == [0, 1, 2] and "recorded before" in warnings
    assert taken(*files, "--order=time") == ([0, 2, 1], "")
    runs = list(map(optstat.read, files))
    assert "recorded before" in optstat.history(runs).warnings[0]
    assert not optstat.history(runs, order="given").warnings


@pytest.mark.parametrize(
    "names",
    [
        ["27-01-2026", "30-01-2026", "01-02-2026"],
        ["run_12.30.2025", "run_1.5.2026", "run_01.20.2026"],
        ["27-Jan-2026", "30-Jan-2026", "01-Feb-2026"],
        ["27012026", "01022026_2", "01022026_10"],
        ["11-2025", "12-2025", "01-2026"],
    ],
)
def test_dates_with_the_year_last_are_taken_by_date(names: list[str]) -> None:
    """A wildcard is put in order with a note, and the library only warns."""
    files = made(names)
    assert taken("in") == taken(*files) == ([0, 1, 2], "")
    order, warnings = taken(*sorted(files))
    assert order == [0, 1, 2] and "dates in their names" in warnings
    assert "dates" in optstat.history([optstat.read(file) for file in sorted(files)]).warnings[0]


@pytest.mark.parametrize(
    "names", [["11-01-2026", "12-01-2026", "01-02-2026"], ["27-01-26", "28-01-26", "01-02-26"]]
)
@pytest.mark.parametrize("days", [None, [1, 2, 3]])
def test_dates_that_can_be_read_in_two_orders_need_times(names: list[str], days: list[int] | None) -> None:
    """The day, the month or the year may come first."""
    made(names, days)
    order, warnings = taken("in")
    assert (order, warnings) == ([0, 1, 2], "") if days else "cannot tell the order" in warnings


@pytest.mark.parametrize(
    "names", [["2026-01-27_2030", "2026-02-01_2005"], ["2026-01-09_11-30-00", "2026-02-01_10-30-00"]]
)
def test_a_time_after_a_date_is_no_year(names: list[str]) -> None:
    """Names whose year comes first sort by their numbers."""
    made(names)
    assert taken("in") == ([0, 1], "")
