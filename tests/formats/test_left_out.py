"""Whatever a reader leaves out is counted in a warning."""

import gzip
import json
from pathlib import Path

import pytest

import optstat
from optstat.formats.choir.lines import SCHEMA
from optstat.formats.iree import container
from optstat.model.errors import OptstatError

from amd_inputs import compute_folder, write_csv
from bundles import bundle, function, item, record
from support import cli, report, row, write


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
        {
            "name": "a",
            "stats": {"data": [1.0, float("nan"), 2.0]},
            "extra_info": {"peak": {"a": [7]}, "os": "x"},
        },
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


def test_iree_counts_records_of_an_unknown_type():
    events = "host-execution-events"
    timed = record(events, item(events, type=2, executable=1, start=10, end=20))
    names = record("executable-functions", function(1, 0, b"a"))
    Path("a.ireeprof").write_bytes(bundle([names, timed, record(events, bytes(152), kind=9)]))
    warns(optstat.read("a.ireeprof"), "passed over 1 record of an unknown type")


LAUNCH = {"Dispatch_Id": 1, "Kernel_Name": "k", "Agent_Id": 0, "Start_Timestamp": 10, "End_Timestamp": 20}


def long_row(name, value, **more):
    return LAUNCH | {"Counter_Name": name, "Counter_Value": value} | more


def test_amd_counts_what_a_later_pass_measured_again():
    write_csv("out/1/counter_collection.csv", [long_row("A", 1), long_row("B", 2), long_row("C", 3)])
    later = {"End_Timestamp": 30}
    write_csv("out/2/counter_collection.csv", [long_row("A", 1, **later), long_row("B", 5, **later)])
    write("out/2/spm_counter_collection.csv", "a,b\n1,2\n"), write("out/2/kernel_stats.csv", "a,b\n1,2\n")
    run = optstat.read("out")
    warns(
        run, "2 values came again from a later pass", "passed over 1 other trace: spm_counter_collection.csv"
    )
    assert run.table("counter").select("A", "B", "C", "duration_ns").row(0) == (1, 2, 3, 10)


def test_amd_counts_the_times_of_later_passes_in_one_file():
    again = {"Start_Timestamp": 50, "End_Timestamp": 70}
    rows = [long_row("A", 1), long_row("A", 2, **again), long_row("B", 2, **again)]
    warns(optstat.read(write_csv("long.csv", rows)), "2 values came again from a later pass")
    wide = LAUNCH | {"A": 1} | {f"{name}_1": time for name, time in again.items()}
    warns(optstat.read(write_csv("wide.csv", [wide]), format="amd-counters"), "1 value came again")


def test_amd_counts_values_and_columns_that_it_cannot_use():
    rows = [long_row("A", 1, Joules=4), long_row("B", "nan", Joules=4), long_row("C", "inf", Joules=4)]
    warns(
        optstat.read(write_csv("long.csv", rows)),
        "passed over 2 values without a finite number",
        "passed over 1 column of numbers: Joules",
    )
    wide = {"Index": 0, "KernelName": "k", "gpu-id": 0, "DurationNs": 9, "": 7, "A[0]": 1, "A": 1, "A_sum": 2}
    warns(
        optstat.read(write_csv("wide.csv", [wide])),
        "passed over 2 columns of numbers: DurationNs, column 5",
        "passed over the _sum of 1 counter",
    )


def test_amd_counts_the_other_files_and_counters_of_a_workload():
    folder = compute_folder("workload", "gfx90a")
    write(folder / "results_pmc_perf_0.csv", "a,b\n1,2\n")
    warns(optstat.read(folder))
    write_csv(folder / "SQ_INST_LEVEL_LDS.csv", [LAUNCH | {"SQ_WAVES": 1, "SQ_CYCLES": 2}])
    write(folder / "roofline.csv", "device,HBMBw\n0,1300\n"), write(folder / "timestamps.csv", "a,b\n1,2\n")
    warns(
        optstat.read(folder),
        "passed over 2 values in SQ_INST_LEVEL_LDS.csv",
        "passed over 1 other trace: roofline.csv",
    )


def test_perf_stat_counts_derived_lines_and_takes_no_other_event_for_a_total():
    lines = [f"{time}.000000000,5,,cycles,100,100.00,," for time in (1, 2)]
    lines += ["2.000000000,,,,,,0.25,stalled cycles per insn", "summary,10,,cycles,200,100.00,,"]
    lines.append("48,,page-faults,100,100.00,,")
    run = optstat.read(write("stat.csv", "\n".join(lines) + "\n"))
    warns(run, "passed over 1 line of figures", "each sample is one interval")
    assert run.table("counter").select("cycles", "cycles_samples", "page-faults").rows() == [(5, 2, 48)]


# Each has a last column of numbers that its tool does not write.
TABLES = {
    "nsys-stats": "Time (%),Total Time (ns),Instances,Avg (ns),Name,Joules\n100,8,2,4,k,3\n",
    "rocprof-stats": "Name,Calls,TotalDurationNs,AverageNs,Percentage,Joules\nk,2,8,4,100,3\n",
    "rocprof-csv": "Kernel_Name,Start_Timestamp,End_Timestamp,Grid_Size_X,Thread_Id,Joules\nk,1,2,64,7,3\n",
    "jmh-csv": "Benchmark,Mode,Threads,Samples,Score,Score Error (99.9%),Unit,Joules\nb,avgt,1,1,2,NaN,ns/op,3\n",
    "criterion-csv": "group,function,value,sample_time_nanos,iteration_count,Joules\ng,f,20,8,2,3\n",
    "hyperfine-csv": "command,mean,stddev,user,system,parameter_n,Joules\nls,1,0,1,0,20,3\n",
}


@pytest.mark.parametrize("format", TABLES)
def test_a_tools_table_counts_a_column_of_other_numbers(format):
    def lost(text):
        return [each for each in optstat.read(write("a", text), format=format).warnings if "passed" in each]

    assert lost(TABLES[format]) == ["passed over 1 column of numbers: Joules"]
    assert lost(TABLES[format].replace(",3\n", ",a remark\n")) == []
    header, line = TABLES[format].replace("Joules", "ProcessID").splitlines()
    assert lost(f",{header}\n0,{line}\n") == []


def test_kernel_summaries_count_the_medians_that_do_not_add_up():
    text = "Total Time (ns),Instances,Med (ns),StdDev (ns),Name\n8,2,4,1,k\n9,3,3,nan,k\n1,1,1,0,other\n"
    warns(
        optstat.read(write("nsys.csv", text)),
        "passed over 3 figures of rows that share a name",
        "passed over 1 value without a finite number: StdDev (ns)",
    )


def test_a_trace_counts_entries_without_a_kind_and_samples():
    events = [{"ph": "X", "name": "a", "ts": 1, "dur": 2}, {"name": "b", "ts": 1, "dur": 2}, {}]
    events[0]["tdur"] = 1
    run = read_json({"traceEvents": events, "samples": [{"ts": 1}, {"ts": 2}]}, None)
    warns(run, 'left out 1 event without "ph"', 'left out 2 events in "samples"', "left out the CPU time")


def test_callgrind_counts_jumps():
    text = "events: Ir\nfn=f\n1 9\njump=3 5\n1\njcnd=1/2 7\n1\n"
    warns(optstat.read(write("callgrind.out", text)), "passed over the counts of 2 jumps")


def test_hyperfine_counts_bad_times_and_memory_that_some_runs_lack():
    results = [
        {"command": "a", "times": [1, float("nan"), 2], "memory_usage_byte": [5, 5, 5]},
        {"command": "b", "times": [1]},
    ]
    warns(
        read_json({"results": results}, None), "passed over 1 run without", "passed over 3 figures of memory"
    )


def test_google_benchmark_counts_bad_and_repeated_aggregates():
    entry = {"name": "a_mean", "run_name": "a", "run_type": "aggregate", "aggregate_name": "mean"}
    entries = [entry | {"real_time": 1, "hits": float("inf")}, entry | {"real_time": 2}]
    warns(read_json({"benchmarks": entries}, None), "left out 1 value without", "left out 1 aggregate whose")


def test_cargo_bench_counts_results_without_a_name():
    result = "bench: 5 ns/iter (+/- 1)\n"
    run = optstat.read(write("cargo.txt", f"{result}test a ... {result}noise: test b ... {result}"))
    warns(run, "left out 2 results without a test's name, from line 1")
    assert run.meta["passed_over"] == [f"line {line} of cargo.txt" for line in (1, 3)]


def test_criterion_names_a_base_that_is_no_copy_of_the_latest_run():
    for baseline in ("new", "base"):
        write(f"c/fib/{baseline}/sample.json", '{"iters": [1], "times": [1]}')
    warns(optstat.read("c"))
    write("c/fib/base/sample.json", '{"iters": [1], "times": [2]}'), Path("c/gone").symlink_to("nowhere")
    warns(optstat.read("c"), "read the latest results, and not the saved base", "skipped gone")


def test_benchmarkdotnet_counts_empty_iterations_and_bare_collections():
    stage = {"IterationMode": "Workload", "IterationStage": "Result", "Nanoseconds": 4}
    benchmark = {
        "FullName": "a",
        "Statistics": {"Mean": 2},
        "Memory": {"Gen0Collections": 3, "Gen1Collections": 0},
    }
    benchmark["Measurements"] = [stage | {"Operations": count} for count in (2, 0)]
    run = read_json({"Benchmarks": [benchmark]}, "benchmarkdotnet")
    warns(run, "left out 1 count of collections", "left out 1 sample without a finite number")


def test_tiny_profiling_counts_numbers_in_other_fields():
    line = {
        "schema": "tiny.profiling.metric/v1",
        "family": "timing",
        "metric": "t",
        "unit": "ns",
        "name": "a",
    }
    path = report("tiny.jsonl", line | {"median_ns": 5, "p99_ns": 9, "warmup": 3, "subject_ns": 4})
    warns(optstat.read(path), "passed over 1 figure in other fields: subject_ns")


def test_a_plain_table_counts_values_that_are_not_finite_and_figures_without_a_heading():
    run = optstat.read(write("a.csv", ",name,time\n0.5,a,inf\n0.7,b,NaN\n0.9,c,n/a\n0.2,d,4\n"))
    warns(run, "passed over 2 values without a finite number: time", "passed over column 1")
    assert cli("show", write("b.csv", ",name,time\n3,a,1\n7,b,2\n")).err == ""


def test_a_column_of_units_hides_no_value_that_is_not_finite():
    text = "name,value,unit\na,nan,ms\nb,inf,ms\nc,3,ms\nd,4,ms\n"
    warns(optstat.read(write("a.csv", text)), "passed over 2 values without a finite number: value")


def test_a_folder_of_traces_names_a_packed_one():
    text = "Kernel_Name,Start_Timestamp,End_Timestamp\nk,1,2\n"
    (
        write("out/1_kernel_trace.csv", text),
        Path("out/2_kernel_trace.csv.gz").write_bytes(gzip.compress(text.encode())),
    )
    warns(optstat.read("out"), "passed over 1 other trace: 2_kernel_trace.csv.gz")


def test_cargo_bench_counts_the_results_of_criterion_among_its_own():
    lines = ["test a ... bench: 5 ns/iter (+/- 1)", "fib 20    time:   [18.101 µs 18.203 µs 18.310 µs]"]
    lines.append("    change: time:   [-1.2% -0.5% +0.3%] (p = 0.21 > 0.05)")
    warns(optstat.read(write("cargo.txt", "\n".join(lines))), "left out 1 result of Criterion")


def test_google_benchmarks_csv_loses_nothing_by_a_coefficient_that_is_no_number():
    header = "name,iterations,real_time,cpu_time,time_unit,label,error_occurred,error_message,misses\n"
    warns(
        optstat.read(write("a.csv", header + "a,1,5,5,ns,,,,0\na,1,6,6,ns,,,,0\na_cv,2,0.1,0.1,,,,,-nan\n"))
    )


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("Name,Calls,TotalDurationNs", "{},{n},{n}0"),
        ("Total Time (ns),Instances,Name", "{n}0,{n},{}"),
        ("command,mean,stddev,user,system", "{},{n},{n},{n},{n}"),
        ("Method,Job,WarmupCount,Mean,Error", "{},Dry,{n},{n} ns,1 ns"),
    ],
)
def test_a_spreadsheets_total_is_no_row_of_a_tools_table(header, line):
    def read(last):
        lines = [line.format(name, n=n) for name, n in (("a", 1), ("b", 2), ("Sum", last))]
        run = optstat.read(write("a.csv", "\n".join([header, *lines, ""])))
        return next(iter(run.tables.values())).rows["name"].to_list(), " ".join(run.warnings)

    names, warnings = read(1 + 2)
    assert names == ["a", "b"] and "passed over the row 'Sum'" in warnings
    assert read(4)[0] == ["a", "b", "Sum"]
