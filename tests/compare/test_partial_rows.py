"""Rows that only some of the pooled runs have."""

import json
from pathlib import Path

import pytest

import optstat

from support import Diff, cli, declare, report, row, write

SIZE = declare("size", unit="bytes", better="lower")
TIME = declare("t", unit="ns", better="lower", noisy=True)


def captures(side: str, kernels: list[str], time: float) -> list[str]:
    """Write a capture for each of the `kernels`, in which it takes `time` µs and `add` takes 500 µs."""
    for run, kernel in enumerate(kernels):
        launches = [(kernel, time * (1 + run / 1000) / 10), ("add", 50)] * 10
        events = [
            {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 10**4 * (n + 1), "dur": each}
            for n, (name, each) in enumerate(launches)
        ]
        write(f"{side}{run}.json", json.dumps({"traceEvents": events}))
    return [f"{side}{run}.json" for run in range(len(kernels))]


def verdict(*arguments: str) -> str:
    """Run `optstat diff`, and return the gate's verdict."""
    return cli("diff", *arguments).gate_line


@pytest.mark.parametrize("variants", ["ababa", "abcabc", "abcde"])
def test_a_pooled_total_is_that_of_the_single_runs(variants: str) -> None:
    """Every capture takes 5.5 ms, whichever variant of the kernel it uses."""
    tuned, plain = captures("k", list(variants), 5000), captures("p", ["mm"] * 5, 5000)
    assert optstat.pool([optstat.read(file) for file in tuned]).table("dispatch")[
        "calls"
    ].sum() == pytest.approx(20)
    result = Diff(*plain, "vs", *tuned)
    assert abs(result.summary("total_ns")["net_change"]) < 10_000
    assert "only some of the runs have" in result.warnings
    rule = ("--max-total=total_ns=5%", "--strict")
    assert verdict(*plain, "vs", *tuned, *rule, "--max-value=total_ns=6ms") == "Gate passed."
    assert verdict(*tuned, "vs", *captures("r", list(variants[::-1]), 5000), *rule) == "Gate passed."
    assert "over the limit" in verdict(*plain, "vs", *tuned, "--max-value=total_ns=5ms")
    for slower in (captures("w", ["mm"] * 5, 9000), captures("s", list(variants), 6000)):
        assert verdict(*tuned, "vs", *slower, *rule) == "Gate failed: 1 value over the limit."


def test_a_kernel_that_runs_now_and_then_leaves_the_total_open() -> None:
    """One capture of five against three of five is no proof."""
    base, head = captures("a", ["x"] + ["add"] * 4, 0.1), captures("b", ["add"] * 5, 0.1)
    for file in (base[0], *head[:3]):
        Path(captures("one", ["x"], 500)[0]).replace(file)
    assert "inconclusive" in verdict(*base, "vs", *head, "--max-total=total_ns=5%")


def test_exact_parts_add_up_too() -> None:
    """Each build has 110 bytes, in a function whose name varies."""
    for run, name in enumerate("ghg"):
        report(f"a{run}", SIZE, row("f", size=10), row(name, size=100))
    pooled = ("a0", "a1", "a2", "vs", "b")
    for size, answer in ((100, "Gate passed."), (102, "Gate failed: 1 value over the limit.")):
        report("b", SIZE, row("f", size=10), row("g", size=size))
        assert Diff(*pooled).summary("size")["net_change"] == pytest.approx(size - 100)
        assert verdict(*pooled, "--max-total=size=1%") == answer
    assert verdict("b", "vs", "a0", "a1", "a2", "--max-value=size=110", "--strict") == "Gate passed."


@pytest.mark.parametrize("gap", [[], [row("y", "benchmark", status="skipped")], [row("y", "benchmark", n=1)]])
@pytest.mark.parametrize("rule", ["--max-each=t=10%", "--max-total=t=10%", "--max-value=t=250"])
def test_a_benchmark_that_a_head_run_lacks_can_only_fail(gap: list[dict], rule: str) -> None:
    """It is absent, skipped or without the metric in one run of six."""
    base, head = ([f"{side}{run}" for run in range(6)] for side in "ab")
    for run in range(6):
        report(base[run], TIME, *(row(name, "benchmark", t=100 + run / 10) for name in "xy"))
    passed = "Gate passed: 1 row judged, 1 not judged (1 skipped)."
    for time, answer in ((200, "Gate failed: 1 value over the limit."), (100, passed)):
        for run in range(6):
            rest = [row("y", "benchmark", t=time + run / 10)] if run else gap
            report(head[run], TIME, row("x", "benchmark", t=100 + run / 10), *rest)
        assert verdict(*base, "vs", *head, rule) == answer
    assert cli("diff", *base, "vs", *head, rule, "--strict").status == 1
    assert "1 row (y)" in Diff(*base, "vs", *head).warnings
    assert verdict(*head, "vs", *base, rule, "--strict") == "Gate passed."
