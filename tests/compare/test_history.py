import json
import random
import sys

import numpy as np
import pytest
from pytest import approx

from support import ROOT, build, cli, declare, has, report, row, shared, write


@pytest.fixture
def scoring(monkeypatch):
    shared("results/changepoints")
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    return __import__("change_points")


def changes(*arguments):
    return cli("history", *arguments, "--format=json").json["changes"]


def test_the_labelled_series_score_at_least_as_otava_does(scoring):
    series = list(scoring.labelled())
    found = {
        name: scoring.changes(np.array([values], float))["index"].to_list() for name, values, _, _ in series
    }
    assert found["quality_control_5"] == [] and 10 not in found["tigerbeetle"]
    assert (
        sum(scoring.f1(found[name], labels) - scoring.f1(otava, labels) for name, _, labels, otava in series)
        >= 0
    )
    assert [
        change["index"] for change in changes(shared("results/changepoints/otava/tigerbeetle.csv"))
    ] == found["tigerbeetle"]


def test_one_step_among_many_series_with_outliers_and_gaps():
    noise, files = random.Random(3), []
    for index in range(40):
        times = {
            f"b{n}": noise.gauss(100, 2) * (3 if index == n % 40 else 1)
            for n in range(300)
            if (index, n) != (5, 7)
        }
        times |= {"b7": times["b7"] * 1.25} if index >= 23 else {}
        lines = (row(name, "benchmark", t=time / (1000 if index % 2 else 1)) for name, time in times.items())
        files.append(
            report(
                f"{index}.jsonl",
                {"meta": {"commit": f"c{index}"}},
                declare("t", unit="us" if index % 2 else "ns", better="lower", noisy=True),
                *lines,
            )
        )
    (change,) = changes(*files)
    has(
        change,
        table="benchmark",
        key={"name": "b7"},
        metric="t",
        index=23,
        commit="c23",
        verdict="regressed",
        ratio=approx(1.25, rel=0.03),
        before=approx(100, rel=0.02),
    )
    assert "c23" in cli("history", *files).out and "╎" in cli("history", *files).out
    assert "10 comes before 2" in cli("history", *sorted(map(str, files))).err


def test_every_step_of_an_exact_metric_is_listed_across_files_of_other_names():
    files = [
        build(f"v{n}.c", f"int keep(void) {{ return 1; }} long f(void) {{ return {value}; }}")
        for n, value in enumerate((0, 0, 2**40, 0))
    ]
    steps = sorted(
        (c["index"], c["key"]["name"], c["after"] > c["before"])
        for c in changes(*files, "--metric=code_bytes")
    )
    assert steps == [(2, "f", True), (3, "f", False)]


def test_one_table_can_hold_the_whole_series():
    write("h.csv", "commit,name,size\n" + "".join(f"c{n},f,{size}\n" for n, size in enumerate((5, 5, 7))))
    (change,) = changes("h.csv")
    has(change, index=2, commit="c2", before=5, after=7, ratio=1.4)


def test_runs_with_nothing_in_common_are_no_series():
    files = [write(name, json.dumps(row(name, size=1))) for name in "ab"]
    cli("history", *files).refuses("no row was measured twice")
