"""The readers of benchmark results on invented files. test_results.py has real ones, from third parties."""

import json

import pytest
from pytest import approx

from support import Diff, cli, has, write


def shown(source):
    return {line["name"]: line for line in cli("show", source, "--format=jsonl").lines}


def write_json(name, document):
    return write(name, json.dumps(document))


def test_google_benchmark_pairs_medians_and_keeps_added_rows_out_of_the_geomean():
    def results(name, unit, **times):
        entries = [
            {
                "name": case,
                "run_type": "iteration",
                "real_time": time,
                "cpu_time": time / 2,
                "time_unit": unit,
            }
            for case, repetitions in times.items()
            for time in repetitions
        ]
        return write_json(name, {"context": {}, "benchmarks": entries})

    diff = Diff(
        results("a.json", "us", sort=[4000, 1000, 2000], find=[8000, 8000, 9000]),
        results("b.json", "ms", sort=[4, 5, 3], find=[1, 1, 7], added=[1000]),
    )
    has(diff.summary("real_time"), compared=2, only_head=1, geomean=approx((2 * 1 / 8) ** 0.5))
    medians = {row["key"]["name"]: (row["base"], row["head"]) for row in diff.rows("cpu_time")}
    assert medians == {"sort": (1e6, 2e6), "find": (4e6, 0.5e6), "added": (None, 500e6)}


def test_go_gives_the_median_of_each_unit():
    runs = ((30, 4.5), (10, 1.5), (20, 9.5))
    lines = "".join(f"BenchmarkPack/n=8-4 \t 100\t {ns} ns/op\t {rate} MB/s\t 64 B/op\n" for ns, rate in runs)
    has(
        shown(write("a.txt", f"goos: linux\npkg: example/pack\n{lines}PASS\n"))["BenchmarkPack/n=8-4"],
        **{"ns/op": 20, "ns/op_samples": 3, "MB/s": 4.5, "B/op": 64},
    )


def test_a_go_setting_that_changes_names_the_systems():
    write(
        "a.txt",
        "Unit depth better=higher assume=exact\n"
        "compiler: stable\nBenchmarkWalk 1 80 ns/op 6 depth\nBenchmarkGone 1 1 ns/op\n"
        "compiler: next\nBenchmarkWalk 1 60 ns/op 5 depth\n",
    )
    diff = Diff("a.txt")
    assert "stable" in diff.comparison["base"] and "next" in diff.comparison["head"]
    has(diff.summary("ns/op"), compared=1, geomean=approx(0.75), only_base=1)
    has(diff.rows("depth")[0], base=6, head=5, verdict="regressed")


def test_lit_gives_metrics_only_for_tests_that_passed():
    metrics = {"exec_time": 0.25, "compile_time": 2, "size..text": 640, "hash": "c0de", "flavour": "plain"}
    codes = ("PASS", "FAIL", "NOEXE", "UNSUPPORTED", "TIMEOUT")
    tests = [{"name": code.lower(), "code": code, "metrics": metrics, "output": "ran\n"} for code in codes]
    lines = shown(write_json("lit.json", {"tests": tests}))
    has(
        lines["pass"],
        status="ok",
        exec_time=0.25e9,
        compile_time=2e9,
        code_hash="c0de",
        **{"size..text": 640},
    )
    assert [(line["status"], line["message"], line["exec_time"]) for line in lines.values()][1:] == [
        ("failed", "FAIL", None),
        ("failed", "NOEXE", None),
        ("skipped", "UNSUPPORTED", None),
        ("timeout", "TIMEOUT", None),
    ]
    assert "flavour" in cli("show", "lit.json").err


def test_hyperfine_gives_samples_and_compares_the_commands_of_one_file():
    def result(command, times):
        fields = {"mean": sum(times) / len(times), "user": 0.125, "system": 0.0625, "times": times}
        return {"command": command, **fields, "exit_codes": [0] * len(times)}

    results = [result("./old", [0.5, 0.25, 2.0]), result("./new", [1.5, 1.25, 1.75])]
    path = write_json("h.json", {"results": results})
    has(shown(path)["./old"], time=0.5e9, time_samples=3, time_p90=2e9, user_time=125e6, system_time=62.5e6)
    assert Diff(path, path).summary("time")["compared"] == 2
    for diff in (Diff(path), Diff(f"{path}::./old", f"{path}::./new")):
        has(diff.rows("time")[0], base=0.5e9, head=1.5e9, ratio=3)


def nvbench(name, gpus):
    """Write one measured and two skipped states for each of `gpus`, which maps its name to a time in seconds."""

    def summary(tag, hint, value):
        return {"tag": f"nv/cold/{tag}", "hint": hint, "data": [{"name": "value", "value": str(value)}]}

    states = []
    for index, seconds in enumerate(gpus.values()):
        summaries = [
            summary("sample_size", "sample_size", 40),
            summary("time/gpu/mean", "duration", seconds),
            summary("time/gpu/stdev/relative", "percentage", 0.01),
            summary("bw/global/bytes_per_second", "byte_rate", 1000 / seconds),
        ]
        states.append({"name": f"Device={index} N=8", "device": index, "summaries": summaries})
        for size, reason in ((16, "Too large."), (32, "Unexpected error: out of memory")):
            states.append(
                {
                    "name": f"Device={index} N={size}",
                    "device": index,
                    "is_skipped": True,
                    "skip_reason": reason,
                }
            )
    devices = [{"id": index, "name": gpu} for index, gpu in enumerate(gpus)]
    return write_json(name, {"devices": devices, "benchmarks": [{"name": "fill", "states": states}]})


def test_nvbench_gives_summaries_and_tells_skipped_from_failed():
    lines = shown(nvbench("n.json", {"Small": 0.002}))
    time = "nv/cold/time/gpu/mean"
    has(
        lines["fill N=8"],
        device="Small",
        **{time: 2e6, f"{time}_samples": 40, "nv/cold/bw/global/bytes_per_second": 500_000},
    )
    has(lines["fill N=16"], status="skipped", message="Too large.", **{time: None})
    has(lines["fill N=32"], status="failed")


def test_nvbench_pairs_gpus_by_name_whatever_their_indexes():
    diff = Diff(
        nvbench("a.json", {"Small": 0.002, "Big": 0.001}), nvbench("b.json", {"Big": 0.001, "Small": 0.004})
    )
    rows = [row for row in diff.rows("nv/cold/time/gpu/mean") if row["ratio"]]
    assert {row["key"]["device"]: (row["ratio"], row["verdict"]) for row in rows} == {
        "Small": (2, "regressed"),
        "Big": (1, "inconclusive"),  # one process a side cannot show that a time is within 2%
    }
    has(diff.summary("nv/cold/bw/global/bytes_per_second"), better="higher", geomean=approx(0.5**0.5))


@pytest.mark.parametrize(
    ("data", "median", "count"), [({}, 3e6, 25), ({"data": [0.001, 0.009, 0.002]}, 2e6, 3)]
)
def test_pytest_benchmark_gives_its_samples_or_else_its_summary(data, median, count):
    stats = {
        "min": 0.001,
        "max": 0.009,
        "mean": 0.004,
        "median": 0.003,
        "stddev": 0.001,
        "rounds": 25,
        **data,
    }
    benchmark = {"name": "test_load", "fullname": "test_io.py::test_load", "group": "io", "stats": stats}
    path = write_json("p.json", {"machine_info": {}, "benchmarks": [benchmark]})
    has(shown(path)["test_io.py::test_load"], time=median, time_samples=count, group="io")
    assert ("has no samples" in cli("show", path, "--samples").err) == (not data)


def test_llvm_statistics_are_compared_and_those_that_vanish_are_listed():
    diff = Diff(
        write_json("a.json", {"fold.NumFolded": 40, "fold.NumKept": 7, "sink.NumSunk": 3}),
        write_json("b.json", {"fold.NumFolded": 50, "fold.NumKept": 7, "hoist.NumHoisted": 2}),
    )
    has(diff.summary("count"), compared=2, changed=1, only_base=1, only_head=1)
    counts = {row["key"]["name"]: (row["base"], row["head"]) for row in diff.rows("count")}
    has(counts, **{"fold.NumFolded": (40, 50), "sink.NumSunk": (3, None), "hoist.NumHoisted": (None, 2)})


def test_llvm_statistics_add_up_repeats_and_give_timers_in_ns():
    lines = shown(write("s.json", '{"a.N": 2, "a.N": 3, "time.pass.licm.wall": 1.5e-03}'))
    assert (lines["a.N"]["count"], lines["time.pass.licm.wall"]["time"]) == (5, 1.5e6)
