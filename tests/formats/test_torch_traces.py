"""What real profilers do to a Chrome trace: shared names, lost times, addresses, and clang's headers."""

import json
from pathlib import Path

import pytest

from support import Diff, cli, current_compiler, has, sh, write

NOW = 1_700_000_000_000_000


def span(name, start, length, category="kernel"):
    thread = 7 if category == "kernel" else 500
    return {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread, "ts": start, "dur": length}


def trace(name, *events):
    return write(name, json.dumps({"traceEvents": events}))


def kernels(*arguments):
    return {line["name"]: line for line in cli("profile", *arguments, "--format", "jsonl").lines}


def test_a_launch_and_its_kernel_are_two_rows_under_one_name():
    trace(
        "t",
        span("fused", NOW, 48, "cpu_op"),
        span("fused", NOW + 60, 1.76),
        span("op", NOW + 99, 3, "cpu_op"),
    )
    totals = {name: row["total_ns"] for name, row in kernels("t").items()}
    assert totals == {"fused [host]": 48_000, "fused": 1760, "op": 3000}
    trace("u", span("fused", NOW, 48, "cpu_op"))
    assert {(row["base"], row["head"]) for row in Diff("t", "u").rows("total_ns")} == {
        (48_000, 48_000),
        (1760, None),
        (3000, None),
    }


@pytest.mark.parametrize(("start", "length"), [(0, 0), (0, NOW), (NOW + 500, -NOW)])
def test_a_lost_timestamp_is_a_call_without_a_time(start, length):
    trace("t", span("gemm", NOW, 100), span("gemm", start, length), span("gemm", NOW + 200, 102))
    has(kernels("t")["gemm"], calls=3, invalid_calls=1, total_ns=202_000, median_ns=101_000)
    assert cli("profile", "t").err == (
        "warning: 1 dispatch without a valid time: counted in calls, but not in any time\n"
    )


def test_zero_is_a_time_on_a_clock_that_starts_with_the_trace():
    trace("t", span("gemm", 0, 5), span("gemm", 900_000, 5), span("fill", 900_010, 0))
    assert {name: row["total_ns"] for name, row in kernels("t").items()} == {"gemm": 10_000, "fill": 0}


def test_a_kernel_that_covers_later_ones_is_named_and_one_that_only_overlaps_is_not():
    trace("t", span("wait", NOW, 900), span("a", NOW + 10, 5), span("b", NOW + 14, 5))
    (warning,) = cli("profile", "t").err.splitlines()
    assert "1 dispatch lasted past the end of a later one" in warning
    assert warning.endswith(": wait")


def test_the_addresses_of_objects_do_not_stop_a_match():
    for name, address in (("a", 0x7F10), ("b", 0x7F20)):
        methods = (f"<built-in method view of Tensor object at {address + n:#x}>" for n in range(3))
        trace(name, *(span(text, NOW + 9 * n, 2, "python_function") for n, text in enumerate(methods)))
    has(kernels("a")["<built-in method view of Tensor object>"], calls=3, total_ns=6000)
    has(Diff("a", "b").summary("total_ns"), compared=1, only_base=0, only_head=0)


def test_each_kind_of_event_that_is_left_out_is_counted():
    others = [{"ph": phase, "name": "x", "ts": NOW} for phase in "iCbeMsf"]
    trace("t", span("k", NOW, 1), span("k", NOW + 5, 121, "cuda_profiler_range"), *others)
    has(kernels("t")["k"], calls=1)
    said = cli("profile", "t").err
    for phrase in (
        "2 events without a duration",
        "1 event of the asynchronous",
        "1 event of the range profiler",
    ):
        assert f"left out {phrase}" in said


def test_a_header_that_crosses_other_events_gives_way_to_them():
    edge = {"pid": 0, "tid": 500, "cat": "Source", "id": 0, "name": "Source"}
    firm = [("Parse", 10, 20), ("Parse", 80, 30), ("Frontend", 5, 195)]
    trace(
        "t.json",
        *(edge | {"ph": phase, "ts": time} for phase, time in (("b", 25), ("e", 90))),
        *(span(*figures, category="") for figures in firm),
    )
    totals = {name: row["total_ns"] for name, row in kernels("t.json").items()}
    assert totals == {"Parse": 50_000, "Source": (80 - 30) * 1000, "Frontend": 95_000}
    assert not cli("profile", "t.json").err


def test_the_headers_of_a_current_clang_are_read_and_the_times_still_add_up():
    write("a.cpp", "#include <vector>\n#include <string>\nint f(std::vector<int> &v) { return v.size(); }")
    sh(f"{current_compiler('clang++')} -c -ftime-trace -ftime-trace-granularity=0 a.cpp")
    events = json.loads(Path("a.json").read_text())["traceEvents"]
    (whole,) = (event["dur"] for event in events if event["name"] == "ExecuteCompiler")
    rows = kernels("a.json")
    assert rows["Source"]["calls"] == sum(event["ph"] == "b" for event in events) > 50
    assert sum(row["total_ns"] for row in rows.values()) == 1000 * whole
