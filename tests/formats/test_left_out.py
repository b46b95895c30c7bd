"""Whatever a reader leaves out is counted in a warning."""

import json
from pathlib import Path

import pytest

import optstat
from optstat.formats.choir.lines import SCHEMA
from optstat.formats.iree import container
from optstat.model.errors import OptstatError

from bundles import bundle, function, item, record
from support import report, row, write


def warns(run, *starts):
    """Check that the Run has exactly one warning that starts with each of these texts, and no other."""
    assert len(run.warnings) == len(starts), run.warnings
    for start in starts:
        assert sum(warning.startswith(start) for warning in run.warnings) == 1, run.warnings


def read_json(document, format):
    return optstat.read(write("input.json", json.dumps(document)), format=format)


def test_go_counts_values_that_are_not_finite_or_repeat_a_unit():
    text = "BenchmarkA 1 5 ns/op NaN hits +Inf misses\nBenchmarkB 1 2 us/op 7 ns/op 2000 ns/op\n"
    warns(
        optstat.read(write("go.txt", text)),
        "passed over 2 values without a finite number, from line 1",
        "passed over 1 value whose unit came earlier on the same line, from line 2",
    )


def test_go_counts_each_result_that_other_output_displaced_once():
    lines = [
        "BenchmarkA \t1\t5 ns/op",
        "loadingBenchmarkB \t1\t5 ns/op",
        *("BenchmarkC \t", "  1\t5 ns/op"),
        *("BenchmarkD \tloading", "  1\t5 ns/op"),
        "BenchmarkE 1",
    ]
    run = optstat.read(write("go.txt", "\n".join(lines)))
    warns(run, "passed over 4 lines that other output broke")
    assert run.meta["passed_over"] == [f"line {line} of go.txt" for line in (2, 4, 5, 7)]


def test_go_counts_the_settings_beyond_its_limit():
    text = "".join(f"key{number}: x\n" for number in range(100 + 2)) + "BenchmarkA 1 5 ns/op\n"
    warns(optstat.read(write("go.txt", text)), "passed over 2 settings after the first 100")


def test_lit_counts_the_bad_values_of_a_metric_that_has_good_ones():
    sizes = [1, "many", float("nan"), None]
    tests = [{"name": str(size), "code": "PASS", "metrics": {"size": size}} for size in sizes]
    warns(read_json({"tests": tests}, "lit"), "passed over 2 values without a finite number: size")


def test_llvm_statistics_count_bad_figures_and_skipped_files():
    write("build/a.stats", '{"gvn.NumLoads": 3, "time.gvn.wall": NaN}')
    write("build/b.stats", "3 gvn - Number of loads\n")
    write("build/.cache/c.stats", '{"gvn.NumLoads": 3}')
    Path("build/d.stats").symlink_to("gone")
    run = optstat.read("build", format="llvm-stats")
    warns(run, "passed over 1 figure without", "passed over 1 .stats file", "skipped d.stats")
    assert "b.stats" in run.meta["passed_over"]


def test_pytest_benchmark_counts_what_is_no_finite_time():
    benchmarks = [
        {"name": "a", "stats": {"data": [1.0, float("nan"), 2.0]}, "extra_info": {"peak": 7, "os": "x"}},
        {"name": "b", "stats": {"min": 1.0}},
        {"name": "c", "stats": {"mean": 1.0}, "cprofile": [{"tottime": 1.0}]},
    ]
    warns(
        read_json({"benchmarks": benchmarks}, "pytest-benchmark"),
        "passed over 1 round",
        "1 benchmark without rounds, mean or median: b",
        "passed over 1 number in extra_info: peak",
        "passed over the cProfile figures of 1 benchmark",
    )


def test_nvbench_counts_figures_without_a_number_and_replaced_ones():
    figures = [("nv/cold/time/gpu/mean", "1"), ("hits", "1"), ("hits", "2"), ("mode", "fast")]
    figures.append(("nv/cold/time/gpu/stdev/relative", "inf"))
    summaries = [{"tag": tag, "data": [{"name": "value", "value": value}]} for tag, value in figures]
    document = {"benchmarks": [{"name": "a", "states": [{"name": "Device=0", "summaries": summaries}]}]}
    warns(
        read_json(document, "nvbench"),
        "passed over 1 figure without a finite number: mode",
        "passed over 1 figure whose tag came again in the same state: hits",
    )


def test_the_old_layout_of_nvbench_is_refused_as_such():
    document = {"benchmarks": [{"name": "a", "states": {"Device=0": {"is_skipped": False}}}]}
    with pytest.raises(OptstatError, match=r"NVBench's old layout.*not read.*again with a current NVBench"):
        read_json(document, None)


def test_mlir_timing_counts_unknown_cpu_times_and_later_totals():
    def timer(name, wall, user, *passes):
        return {"wall": {"duration": wall}, "user": {"duration": user}, "name": name, "passes": passes}

    timers = [timer("Inliner", 2, 1, timer("CSE", 1, 3)), timer("Total", 2, 3), timer("Total", 4, 4)]
    warns(read_json(timers, None), "1 pass without pass_cpu_ns", "passed over 1 later Total")


def test_ncu_counts_instances_nans_and_broken_rows():
    lines = [
        "ID,Kernel Name,Section Name,Metric Name,Metric Unit,Metric Value,Rule Name",
        *("0,k,S,a,inst,12 (5; 7),", "0,k,S,b,inst,nan,", "0,k,S,,,,advice", "0,k,S,,inst,3,"),
        *("1,k", "1,k,S,a", "the program's output", "1,k,S,b,inst,1,"),
    ]
    run = optstat.read(write("ncu.csv", "\n".join(lines) + "\n"))
    warns(run, "passed over the instances of 1 value", "passed over NaN in 1 value", "passed over 3 rows")
    assert run.meta["passed_over"] == ["broken rows of ncu.csv"]


def test_choir_counts_overruled_replaced_and_undefined_figures():
    common = {"schema": SCHEMA, "system": "s", "workload": "w"}
    line = common | {"samples": 1, "p10_ns": 0, "p90_ns": 0, "flops": 0, "moved_bytes": 0}
    trace = common | {"event": "compile_trace", "pass_name": "cse", "pass_ordinal": 0, "sample": 0}
    trace |= {"total_ns": 2, "pass_ns": 1}
    path = report(
        "choir.jsonl",
        line | {"metric": "code_bytes", "unit": "bytes", "median_ns": 8, "code_bytes": 8},
        line | {"metric": "kernel_ns", "unit": "ns", "median_ns": 5, "code_bytes": 9, "joules": 3},
        trace | {"modified": True},
        trace | {"modified": False},
    )
    warns(
        optstat.read(path), *(f"passed over 1 figure {why}" for why in ("at odds", "of a pass", "in fields"))
    )


def test_tiny_profiling_counts_a_second_figure_on_a_line():
    line = {"schema": "tiny.profiling.metric/v1", "family": "timing", "metric": "t", "unit": "ns"}
    path = report(
        "tiny.jsonl",
        line | {"name": "a", "median_ns": 5, "value": 5},
        line | {"name": "b", "median_ns": 5, "value": 6},
        line | {"name": "c", "value": 5, "floor": 4},
    )
    warns(optstat.read(path), 'passed over 2 figures in "value" or "floor"')


def test_jit_listings_without_a_start_or_a_known_target_are_counted():
    body = "; Emitting BLENDED_CODE for generic RISCV64\n       ret\n; Total bytes of code 4\n"
    run = optstat.read(write("a.dasm", f"{body}; Assembly listing for method A:f()\n{body}"))
    warns(run, "passed over 1 listing without", "the instructions of 1 listing are not counted")
    assert run.meta["passed_over"] == ["unnamed listings in a.dasm"]


def test_perf_script_counts_stacks_without_a_sample_and_unused_periods():
    stack = "\t1740 step+0x12 (/bin/app)\n\t1120 main+0x40 (/bin/app)\n\n"
    text = f"{stack}app 1 1.000000: 250 cycles:\n{stack}{stack}app 1 2.000000: cycles:\n{stack}"
    run = optstat.read(write("perf.txt", text))
    warns(run, "passed over 2 stacks without a sample, from line 1", "passed over the periods of 1 sample")
    assert run.meta["passed_over"]


@pytest.mark.parametrize("window", [256, container.WINDOW_BYTES])
def test_iree_counts_other_chunks_second_names_and_untimed_operations(window, monkeypatch):
    monkeypatch.setattr(container, "WINDOW_BYTES", window)
    events = "host-execution-events"
    records = [
        record("devices", bytes(200)),
        *[record("counter-samples", bytes(200))] * 2,
        record("executable-functions", function(1, 0, b"a") + function(1, 0, b"b")),
        record(events, item(events, type=2, executable=1, start=10, end=20)),
        record(events, item(events, type=4, start=20, end=10)),
    ]
    Path("a.ireeprof").write_bytes(bundle(records))
    warns(
        optstat.read("a.ireeprof"),
        "passed over 2 chunks of other data: counter-samples",
        "the ids of 1 kernel came again",
        "1 queue operation without a valid time",
    )


def test_a_later_meta_line_erases_no_warning_and_no_gap():
    metas = [{"warnings": [name], "passed_over": [name]} for name in "abc"]
    metas[1]["system"] = "head"
    run = optstat.read(report("report.jsonl", *({"meta": meta} for meta in metas), row("f", size=1)))
    assert run.warnings == run.meta["passed_over"] == list("abc")
