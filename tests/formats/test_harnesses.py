"""The harnesses of Java, .NET, Rust and Python, and the CSV forms of others."""

import csv
import gzip
import json
import re
import statistics
from pathlib import Path

import pytest
from pytest import approx

import optstat
from optstat.model.table import Shape

from samples import TEXTS
from support import Diff, cli, data_file, has, shared, write


def shown(path, *flags):
    return cli("show", path, "--format=jsonl", *flags).lines


def by_name(path):
    return {row["name"]: row for row in shown(path)}


def records(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def document(path):
    return json.loads(Path(path).read_text(encoding="utf-8-sig"))


def summaries(path, metric):
    (table,) = optstat.read(path).tables.values()
    return table.shaped[Shape("summary")][metric].to_list()


def test_the_jmh_pair_loses_a_fifth_and_fails_a_gate():
    paths = [shared(f"results/jmh/adopt_{vm}_multiply.csv") for vm in ("hotspot", "openj9")]
    old, new = ({(r["Param: dim"], r["Param: lib"]): float(r["Score"]) for r in records(p)} for p in paths)
    ratios = {key: new[key] / old[key] for key in old}
    result = Diff(*paths)
    has(result.summary("Score"), compared=28, better="higher", unit="ops/s")
    assert result.summary("Score")["geomean"] == approx(statistics.geometric_mean(ratios.values()))
    assert round(100 * result.summary("Score")["geomean"] - 100, 1) == -22.8
    for row in result.rows("Score"):
        key = (row["key"]["dim"], row["key"]["lib"])
        has(row, base=approx(old[key] / 60), ratio=approx(ratios[key]))
    for rule in ("--max-each", "--max-total"):
        assert cli("diff", *paths, rule, "Score=10%").status == 1


def test_jmhs_json_gives_each_iteration():
    path = shared("results/jmh/jmh-result.json")
    rows = {(row["dim"], row["lib"]): row for row in shown(path)}
    assert len(rows) == len(document(path)) == 28
    for entry in document(path):
        (values,) = entry["primaryMetric"]["rawData"]
        has(
            rows[tuple(entry["params"].values())],
            Score=approx(statistics.median(values) / 60),
            Score_samples=3,
            Score_mean=approx(entry["primaryMetric"]["score"] / 60),
        )


def jmh_entry(mode, unit, score, secondary=None, **raw):
    primary = {"score": score, "scoreUnit": unit, **raw}
    return {"benchmark": "b", "mode": mode, "primaryMetric": primary, "secondaryMetrics": secondary or {}}


def test_jmh_keeps_throughputs_and_times_apart_and_gives_each_secondary_score_as_printed():
    secondary = {
        "·gc.count": {"score": 6.0, "scoreUnit": "counts", "rawData": [[1.0, 2.0, 3.0]]},
        "gc.alloc.rate.norm": {"score": 8.0, "scoreUnit": "B/op", "rawData": [[7.0, 8.0, 9.0]]},
        "stack": {"score": "NaN", "scoreUnit": "---"},
    }
    entries = [
        jmh_entry("thrpt", "ops/ms", 2.0, secondary, rawData=[[1.0, 2.0, 3.0]]),
        jmh_entry("sample", "us/op", 2.5, rawDataHistogram=[[[[1.0, 3], [5.0, 1]], [[3.0, 4]]]]),
        jmh_entry("ss", "min/op", 0.5, rawData=[]),
        jmh_entry("avgt", "ns/op", "NaN"),
    ]
    path = write("j", json.dumps(entries))
    throughput, sampled, single, lost = shown(path)
    has(throughput, Score=2000, **{"gc.count": 6, "gc.alloc.rate.norm_samples": 3})
    has(sampled, time=2500, time_samples=2, call_mean=2500)
    has(single, time=30e9)
    has(lost, status="missing")
    metrics = optstat.read(path).registry.metrics
    assert (metrics["Score"].better, metrics["time"].better) == ("higher", "lower")
    assert "left out 2 scores without a figure: stack, Score" in cli("show", path).err
    assert "a gate needs a rule for each" in cli("show", path).err
    assert Diff(write("one", json.dumps(entries[:1])), path).summary("Score")["compared"] == 1


def test_every_score_in_jmhs_own_table_is_a_figure_of_show():
    rows = {(row["mode"], row["n"]): row for row in shown(data_file("jmh/sort.json"))}
    factors = {"ops/us": 1e6, "us/op": 1e3, "ms": 1e6}
    lines = data_file("jmh/sort.txt").read_text().replace("≈", "").splitlines()[1:]
    assert len(lines) == 54
    for line in lines:
        name, n, mode, *figures, unit = line.split()
        score = figures[-3] if "±" in figures else figures[-1]
        primary = {"thrpt": "Score", "sample": "call_mean"}.get(mode, "time")
        metric, row = name.partition(":")[2] or primary, rows[mode, n]
        figure = row.get(f"{metric}_mean", row[metric])
        assert figure / factors.get(unit, 1) == approx(float(score), abs=0.00051), line


def test_people_see_the_mean_that_the_harness_prints_and_a_metric_of_that_name_stays():
    path = write("j", json.dumps([jmh_entry("avgt", "us/op", 4.0, rawData=[[1.0, 2.0, 9.0]])]))
    assert re.search(r" mean\n.* 2\.00 µs .* 4\.00 µs\n", cli("show", path).out)
    derived = optstat.derive(optstat.read(path), {"time_mean": "time * 3"})
    assert derived.table("benchmark")["time_mean"].to_list() == [6000]


def test_a_key_may_be_named_as_a_mean():
    assert cli("show", write("k.csv", "name,delay_mean,delay\na,x,11.2\na,y,23.1\n")).out.count("23.1") == 1


def test_the_methods_of_a_group_keep_their_own_scores():
    figures = {"get·p0.99": 10.0, "b·p0.99": 500.0, "put·p0.99": 900.0}
    secondary = {label: {"score": score, "scoreUnit": "ns/op"} for label, score in figures.items()}
    (group,) = shown(write("j", json.dumps([jmh_entry("sample", "ns/op", 1.0, secondary)])))
    has(group, **{"get:p0.99": 10, "p0.99": 500, "put:p0.99": 900})


def test_the_iterations_of_one_fork_count_as_one():
    def run(name, *forks):
        raw = [[level + step / 100 for step in range(20)] for level in forks]
        return write(name, json.dumps([jmh_entry("avgt", "ns/op", 1.0, rawData=raw)]))

    wide = Diff(run("a", 100, 130), run("b", 110, 140)).rows("time")[0]["verdict"]
    steady = Diff(run("c", *range(100, 106)), run("d", *range(110, 116))).rows("time")[0]["verdict"]
    assert (wide, steady) == ("inconclusive", "regressed")
    assert optstat.read("a").meta["samples_per_process"] == 20


def test_jmhs_csv_in_german_gives_the_deviation_behind_its_error():
    header = '"Benchmark";"Mode";"Threads";"Samples";"Score";"Score Error (99,9%)";"Unit";"Param: name"\r\n'
    # For 1, 2 and 3 the deviation is 1, and t(0.9995, 2) is 31.599.
    rows = f'"b";"avgt";1;3;2,000000;{31.599 / 3**0.5:f};"us/op";7\r\n'.replace(".", ",")
    write("j", header + rows + '"b:gc.time";"avgt";1;3;4,000000;NaN;"ms";7\r\n')
    has(shown("j")[0], name="b", name_="7", time=2000, **{"gc.time": 4e6})
    has(summaries("j", "time")[0], count=3, deviation=approx(1000, rel=1e-4))


@pytest.mark.parametrize("file", ["benchmarkdotnet.json", "memory.json"])
def test_benchmarkdotnets_json_gives_the_samples_of_its_statistics(file):
    path = shared(f"results/benchmarkdotnet/{file}")
    rows = by_name(path)
    for entry in document(path)["Benchmarks"]:
        figures = entry["Statistics"]
        has(
            rows.pop(entry["FullName"]),
            time=approx(figures["Median"]),
            time_samples=figures["N"],
            time_mean=approx(figures["Mean"]),
        )
    assert not rows
    if file == "memory.json":
        assert [row["BytesAllocatedPerOperation"] for row in shown(path)] == [368, 184]


def test_benchmarkdotnet_keeps_jobs_launches_and_failures_apart():
    def entry(job, *launches):
        stages = [("Workload", "Result", 0), ("Workload", "Warmup", 900), ("Overhead", "Result", 900)]
        measurements = [
            {"IterationMode": mode, "IterationStage": stage, "LaunchIndex": launch, "Operations": 10}
            | {"Nanoseconds": 10 * time + extra}
            for launch, times in enumerate(launches, 1)
            for time in times
            for mode, stage, extra in stages
        ]
        figures = {"Statistics": {"N": 1} if launches else None, "Measurements": measurements}
        return {"FullName": "T.M(n: 1)", "DisplayInfo": f"T.M: {job} [n=a: 1]", **figures}

    entries = [entry("Job-ABCDEF(Runtime=.NET 8.0)", [1, 2], [3, 4, 5]), entry("Dry(LaunchCount=1)")]
    write("b", json.dumps({"HostEnvironmentInfo": {"RuntimeVersion": ".NET 9"}, "Benchmarks": entries}))
    good, bad = shown("b")
    has(good, job="Runtime=.NET 8.0", time=3, time_samples=5)
    has(bad, job="Dry(LaunchCount=1)", status="failed")
    assert optstat.read("b").meta["samples_per_process"] == 3


def test_benchmarkdotnets_csv_gives_each_mean_and_allocation():
    path = shared("results/benchmarkdotnet/EvaluationBenchmarks-report.csv")
    rows = {(row["name"], row["Runtime"]): row for row in shown(path)}
    assert len(rows) == len(records(path)) == 20
    for record in records(path):
        mean, allocated = (float(record[name].split()[0].replace(",", "")) for name in ("Mean", "Allocated"))
        has(rows[record["Method"], record["Runtime"]], Mean=approx(mean), Allocated=allocated)
    # The first row has an error of 3.21 and a deviation of 2.85, and t(0.9995, 13) / sqrt(14) is 1.128.
    has(summaries(path, "Mean")[0], count=14, deviation=2.85)


def test_benchmarkdotnets_csv_compares_across_runtimes_with_its_own_units():
    header = "Method;Job;Runtime;WarmupCount;N;Mean;Error;StdDev;Ratio;Allocated;Mine\n"
    for name, runtime, mean in (("a", ".NET 8.0", "1,000.0 μs"), ("b", ".NET 9.0", "2.000 ms")):
        rows = f"M;J;{runtime};1;10;{mean};1.13 μs;1.00 μs;1.00;1.5 KB;x\nM;J;{runtime};1;20;NA;NA;NA;?;-;y\n"
        write(name, header + rows)
    good, bad = shown("a")
    has(good, N="10", Mean=1e6, Allocated=1536)
    has(bad, status="failed")
    result = Diff("a", "b")
    has(result.rows("Mean")[0], ratio=approx(2), verdict="regressed")
    assert ".NET 9.0" in result.warnings
    write("both", Path("a").read_text() + Path("b").read_text().partition("\n")[2].replace(";J;", ";J 9.0;"))
    write("both", Path("both").read_text().replace(";J;", ";J 8.0;"))
    has(Diff("both", "--pair", "8.0=9.0").rows("Mean")[0], paired_by="pattern")
    assert "left out 1 column, which --from csv reads: Mine" in result.warnings


def test_criterions_files_give_the_time_of_one_iteration():
    folder = shared("results/criterion")
    median = document(folder / "estimates.json")["median"]["point_estimate"]
    for path in (folder, folder / "sample.json"):
        has(by_name(path)["fib 20"], time=approx(median), time_samples=100)
    counts, times = document(folder / "old-sample.json")
    median = statistics.median(time / count for count, time in zip(counts, times, strict=True))
    has(shown(folder / "old-sample.json")[0], time=approx(median))
    has(by_name(folder / "old-raw.csv")["Fibonacci/Iterative"], time=approx(median), time_samples=100)


def test_criterions_folder_gives_the_latest_results_or_a_named_baseline():
    for baseline, time in (("new", 30), ("base", 30), ("before", 10)):
        for name in ("sort/new/10", "fib"):
            batches = {"iters": [1, 2, 3, 4] * 5, "times": [time * n + 0.1 for n in (1, 2, 3, 4)] * 5}
            write(f"c/{name}/{baseline}/sample.json", json.dumps(batches))
            write(f"c/{name}/{baseline}/benchmark.json", json.dumps({"full_id": name}))
    assert {name: round(row["time"]) for name, row in by_name("c").items()} == {"fib": 30, "sort/new/10": 30}
    assert "not the saved before; name one as c::before" in cli("show", "c").err
    assert Diff("c::before", "c").verdicts("time") == {"fib": "regressed", "sort/new/10": "regressed"}
    cli("show", "c::after").refuses("no baseline 'after'")
    write("c/fib/new/sample.json", '{"iters": [0], "times": [1]}')
    cli("show", "c").refuses("c/fib/new/sample.json", "above 0")


@pytest.mark.parametrize("file", ["2", "3", "fraction"])
def test_cargo_bench_gives_each_median_and_rate(file):
    path = shared(f"results/cargo-bench/bench_output_{file}.txt")
    rows = by_name(path)
    for words in (line.split() for line in path.read_text().splitlines() if "bench:" in line):
        row = rows.pop(words[1])
        assert row["time"] == float(words[4].replace(",", ""))
        assert row.get("MB/s") == (int(words[-2]) if words[-1] == "MB/s" else None)
    assert not rows


def test_cargo_bench_keeps_targets_and_failures_apart_and_counts_the_rest():
    write(
        "out",
        "     Running benches/a.rs (target/release/deps/a-0123456789abcdef)\nrunning 4 tests\n"
        "test unit ... ignored\ntest boom ... FAILED\ntest sum  ... hello\nbench:  1,200.5 ns/iter (+/- 3)\n"
        "test result: FAILED. 0 passed; 1 failed; 1 ignored; 1 measured\n"
        "     Running benches/b.rs (target/release/deps/b-0123456789abcdef)\n"
        "test sum ... bench:  7 ns/iter (+/- 1) = 8 MB/s\ntest cut ... bench:  12",
    )
    rows = {(row["name"], row["target"]): row.get("time") or row["status"] for row in shown("out")}
    assert rows == {("boom", "a"): "failed", ("sum", "a"): 1200.5, ("sum", "b"): 7}
    said = cli("show", "out").err
    assert "1 ignored test" in said
    assert "1 test without a readable result, from line 10" in said


def test_repeated_runs_of_cargo_bench_are_samples_even_if_one_is_cut_short():
    run = "test a ... bench: 5 ns/iter (+/- 1)\ntest b ... bench: 7 ns/iter (+/- 1)\n"
    rows = by_name(write("out", run * 3 + run.splitlines()[0]))
    assert {name: row["time_samples"] for name, row in rows.items()} == {"a": 4, "b": 3}


@pytest.mark.parametrize("version", ["36", "37"])
def test_pyperf_gives_the_values_and_not_the_warmups(version):
    path = shared(f"results/pyperf/mult_list_py{version}.json")
    Path("packed").write_bytes(gzip.compress(path.read_bytes()))
    rows = by_name("packed")
    for entry in document(path)["benchmarks"]:
        values = [value * 1e9 for run in entry["runs"] for value in run.get("values", ())]
        has(rows.pop(entry["metadata"]["name"]), time=approx(statistics.median(values)), time_samples=60)
    assert not rows
    assert optstat.read(path).meta["samples_per_process"] == 3


def test_pyperf_takes_the_name_and_the_unit_from_the_file():
    shared_facts = {"name": "m", "unit": "byte"}
    write("p", json.dumps({"benchmarks": [{"runs": [{}, {"values": [10, 30]}]}], "metadata": shared_facts}))
    has(shown("p")[0], name="m", memory=20)
    write("p", json.dumps({"benchmarks": [{"runs": [{"samples": [1]}]}], "version": 5}))
    cli("show", "p").refuses("layout 5", "pyperf convert")


def test_tritons_sizes_are_keys():
    path = shared("results/triton/softmax-performance.csv")
    expected = {str(int(float(row["N"]))): float(row["TritonGPU"]) for row in records(path)}
    assert {row["N"]: row["TritonGPU"] for row in shown(path)} == expected


def test_google_benchmarks_csv_has_samples_aggregates_and_failures():
    write(
        "g",
        "Running ./g\nLoad Average: 1.79, 1.58, 2.14\n"
        "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,error_occurred,"
        'error_message,"n"\n"a",9,1,1,us,,5,"x, y",,,4\n"a",9,3,3,us,,5,,,,4\n"a_mean",2,2,2,us,,5,,,,4\n'
        '"a_stddev",2,1.4,1.4,us,,0,,,,0\n"b_mean",5,7,7,ns,,,,,,\n"b_stddev",5,1,1,ns,,,,,,\n"b_cv",5,0.1,0.1,,,,,,,\n'
        '"b_BigO",,0.8,0.8,N,,,,,,\n"b_RMS",,0.02,0.02,,,,,,,\n"bad",,,,,,,,true,"no, way"\n"off",,,,,,,,false,"later"\n',
    )
    rows = by_name("g")
    assert list(rows) == ["a", "bad", "off", "b"]
    has(rows["a"], real_time=2000, real_time_samples=2, items_per_second=5, n=4)
    has(rows["b"], real_time=7, real_time_samples=5)
    has(rows["bad"], status="failed", message="no, way")
    has(rows["off"], status="skipped")


def test_hyperfines_csv_is_in_seconds_and_compares_its_commands():
    write(
        "h", "command,mean,stddev,median,user,system,min,max\na,1.5,0.1,1,0.5,0.25,1,2\nb,3,0.1,3,1,1,2,4\n"
    )
    has(by_name("h")["a"], time=1e9, user_time=5e8, system_time=2.5e8)
    has(Diff("h").rows("time")[0], ratio=3)


def test_hyperfines_memory_is_absent_where_an_earlier_command_took_as_much():
    sizes = {"big": [200, 200], "true": [200, 200], "bigger": [200, 300]}
    results = [{"command": name, "times": [1, 1], "memory_usage_byte": each} for name, each in sizes.items()]
    write("h", json.dumps({"results": results}))
    assert [row.get("memory_usage_byte") for row in shown("h")] == [200, None, 300]
    assert "absent for 3 runs" in cli("show", "h").err


@pytest.mark.parametrize("flags", [("--metric", "median"), ("--declare", "mean=lower"), ("--from", "csv")])
def test_a_command_that_names_a_column_of_the_plain_table_still_gets_it(flags):
    write("h", "command,mean,stddev,median,user,system,min,max\na,1.5,0.1,1.25,0.5,0.25,1,2\n")
    has(shown("h", *flags)[0], command="a", median=1.25)
    assert ("read as a plain table" in cli("show", "h", *flags).err) == (flags[0] != "--from")


@pytest.mark.parametrize(
    ("file", "total", "calls"),
    [
        ("nsys-stats/decode_cuda_gpu_kern_sum.csv", "Total Time (ns)", "Instances"),
        ("nsys-stats/sam_cuda_gpu_kern_sum.csv", "Total Time (ns)", "Instances"),
        ("rocprof-stats/results.stats.csv", "TotalDurationNs", "Calls"),
    ],
)
def test_a_summary_of_kernels_is_a_profile(file, total, calls):
    path = shared(f"results/{file}")
    rows = {row["name"]: row for row in cli("profile", path, "--format=jsonl").lines}
    whole = sum(int(record[total]) for record in records(path))
    for record in records(path):
        time, count = int(record[total]), int(record[calls])
        row = rows.pop(record["Name"])
        has(row, total_ns=time, calls=count, mean_ns=approx(time / count), share=approx(time / whole))
        assert row["median_ns"] == (float(record["Med (ns)"]) if "Med (ns)" in record else None)
    assert not rows


def test_nsys_stats_on_standard_output_gives_the_kernels_in_any_unit():
    write(
        "n",
        "Processing [r.sqlite] with [cuda_api_sum.py]...\nTime (%),Total Time (us),Num Calls,Name\n100,9,1,cudaFree\n\n"
        "Processing [r.sqlite] with [cuda_gpu_kern_gb_sum.py]...\n"
        "Time (%),Total Time (us),Instances,Med (us),GridXYZ,Name\n60,1.5,3,0.5,1 1 1,k\n40,1,1,1,2 1 1,k\n\n"
        "Processing [r.sqlite] with [cuda_gpu_mem_time_sum.py]...\nTime (%),Total Time (us),Count,Operation\n1,2,3,x\n",
    )
    result = cli("profile", "n", "--format=jsonl")
    (row,) = result.lines
    has(row, name="k", total_ns=2500, calls=4, mean_ns=625, median_ns=None)
    assert "left out 4 lines of other reports" in result.err


def test_a_folder_of_rocpd_convert_is_read_and_its_other_traces_are_named():
    header = "Guid,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp"
    write("r/a_kernel_trace.csv", f"{header}\ng,Agent 2,1,k,100,130\n")
    write("r/b_kernel_trace.csv", f"{header}\ng,Agent 2,1,k,100,112\n")
    write("r/a_memory_copy_trace.csv", "Guid,Kind\ng,MEMORY_COPY\n")
    result = cli("profile", "r", "--format=jsonl")
    has(result.lines[0], name="k", total_ns=42, calls=2)
    assert "passed over 1 other trace: a_memory_copy_trace.csv" in result.err
    write(
        "c/o_counter_collection_trace.csv",
        f"{header},Counter_Name,Counter_Value\ng,Agent 2,1,k,10,30,SQ_WAVES,16\n",
    )
    has(shown("c")[0], SQ_WAVES=16, duration_ns=20)


CSV_FORMATS = [name for name in TEXTS if name.endswith(("-csv", "-stats")) and name != "llvm-stats"]


@pytest.mark.parametrize("format", CSV_FORMATS)
def test_a_csv_as_a_spreadsheet_saves_it_gives_the_same_rows(format):
    header, *rows = csv.reader(TEXTS[format](3, 0).splitlines())
    header = [name.upper() if name not in ("N", "Param: n", "Allocated") else name for name in header]
    lines = ["\ufeffMy results", *(";".join(row) for row in (header, rows[0], [""] * len(header), *rows[1:]))]
    write(
        "saved", re.sub(r"(?<=\d)\.(?=\d+(;|\r|$| ns))", ",", "\r\n".join(lines), flags=re.MULTILINE) + "\r\n"
    )
    clean = shown(write("clean", TEXTS[format](3, 0)))
    assert clean
    assert shown("saved") == clean


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"SQLite format 3\0....CREATE TABLE rocpd_metadata", "rocpd convert"),
        (b"Benchmark      Time      CPU   Iterations\nBM_a  1.0 ns  1.0 ns  9 a=1, b=2\n", "--benchmark_out"),
        (b"benchmark name       samples    iterations    estimated\nfib, 20   100  1  2 ms\n", "Catch2"),
        (b"fib   time:   [1.0 ns 1.1 ns 1.2 ns]\n", "target/criterion"),
        (b'[\n  {"a": 1, "b": 2},\n  {"a": 3, "b": 4}\n]\n', "JSON of a kind that is not read"),
        (b'// notes\n[\n  {"a": 1, "b": 2},\n  {"a": 3, "b": 4}\n]\n', "JSON of a kind that is not read"),
    ],
)
def test_a_known_file_that_is_not_read_is_named_even_if_it_is_called_csv(content, advice):
    Path("x.csv").write_bytes(content)
    cli("show", "x.csv").refuses("x.csv", advice)


def test_a_cargo_benchmark_that_prints_ok_keeps_its_result():
    write(
        "out",
        "test a ... ok\nbench: 5 ns/iter (+/- 1)\ntest b ... bench: 7 ns/iter (+/- 1)\nok\ntest c ... ok\n",
    )
    assert {name: row["time"] for name, row in by_name("out").items()} == {"a": 5, "b": 7}
