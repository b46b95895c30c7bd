import csv
import json
import re
import statistics

import pytest
from pytest import approx

import optstat

from support import Diff, cli, data_file, has, shared, write


def data(name):
    return shared(f"results/{name}")


def shown(source, *flags):
    return {line["name"]: line for line in cli("show", source, *flags, "--format=jsonl").lines}


def gbench(name, *entries):
    rows = [
        {"name": n, "iterations": 1, "real_time": t, "cpu_time": t, "time_unit": "ns", **rest}
        for n, t, rest in ((*e, {})[:3] for e in entries)
    ]
    return write(name, json.dumps({"context": {}, "benchmarks": rows}))


def test_cxxgraph_has_the_peers_medians_and_the_right_geomean():
    diff = Diff(data("gbench/cxxgraph/base.json"), data("gbench/cxxgraph/BenchmarkResults_0.4.0.json"))
    has(diff.summary("real_time"), compared=19, only_head=129, geomean=approx(1 - 0.6916, abs=5e-5))
    peer = {
        entry["name"]: entry["measurements"]
        for entry in json.loads(data("gbench/cxxgraph/expected.releases.json").read_text())
    }
    rows = [row for row in diff.rows("real_time") if row["ratio"]]
    assert [row["ratio"] - 1 for row in rows] == approx(
        [peer[row["key"]["name"] + "_median"][0]["time"] for row in rows]
    )


def test_complexity_rows_are_no_benchmarks():
    diff = Diff(data("gbench/cxxgraph/bellmanford.json"), data("gbench/cxxgraph/bellmanford_optimized.json"))
    peer = json.loads(data("gbench/cxxgraph/expected.bellmanford.json").read_text())
    expected = {entry["name"]: entry["measurements"][0]["time"] for entry in peer if "/" in entry["name"]}
    assert {row["key"]["name"]: row["ratio"] - 1 for row in diff.rows("real_time")} == approx(expected)


@pytest.mark.parametrize(
    ("base", "head", "compared"), [("1_run1", "1_run2", 14), ("3_run0", "3_run1", 4), ("5_run0", "5_run1", 1)]
)
def test_googles_own_fixtures(base, head, compared):
    assert (
        Diff(*(data(f"gbench/upstream-tests/test{side}.json") for side in (base, head))).summary("real_time")[
            "compared"
        ]
        == compared
    )


def test_a_percentage_is_no_time():
    diff = Diff(*(data(f"gbench/upstream-tests/test4_run{side}.json") for side in (0, 1)))
    assert not diff.comparison["rows"] and "without repetitions, mean or median: whocares" in diff.warnings


@pytest.mark.parametrize("is_old", [False, True])
def test_aggregates_stand_in_only_for_missing_repetitions(is_old):
    def aggregate(name, value):
        new = {"run_name": "A", "run_type": "aggregate", "aggregate_name": name, "repetitions": 3}
        return f"A_{name}", value, {} if is_old else new

    aggregates = [
        aggregate(*pair)
        for pair in (("mean", 30), ("median", 20), ("stddev", 26), ("cv", 0.9), ("BigO", None), ("RMS", None))
    ]
    has(
        shown(gbench("a.json", ("A", 10), ("A", 20), ("A", 60), *aggregates))["A"],
        real_time=20,
        real_time_samples=3,
        real_time_p90=60,
    )
    (alone,) = shown(gbench("b.json", *aggregates)).values()
    has(alone, name="A", real_time=20, real_time_p90=None, real_time_samples=None if is_old else 3)


def test_counters_units_and_failures():
    gbench(
        "a.json",
        ("A", 1000, {"bytes_per_second": 8.0, "hits": float("nan"), "code_size": 4.0}),
        ("E", 5),
        ("S", 5),
    )
    gbench(
        "b.json",
        ("A", 2, {"time_unit": "us", "bytes_per_second": 4.0, "code_size": 5.0}),
        ("E", 0, {"error_occurred": True, "error_message": "no file"}),
        ("S", 0, {"skipped": True, "skip_message": "no AVX"}),
    )
    diff = Diff("a.json", "b.json")
    has(diff.summary("real_time"), compared=1, geomean=2, not_compared=2)
    has(diff.summary("bytes_per_second"), better="higher", geomean=0.5)
    assert diff.verdicts("real_time") == {"A": "inconclusive", "E": "new_failure", "S": "not_compared"}
    assert diff.verdicts("code_size")["A"] == "changed"


def benchstat_medians(name):
    """From benchstat's CSV: (unit, name) to both sides."""
    medians, unit = {}, None
    for row in csv.reader(data(name).read_text().splitlines()):
        if len(row) > 3 and row[2] == "CI":
            unit = row[1]
        elif len(row) > 3 and row[0] not in ("", "geomean"):
            ours, factor = {"B/s": ("MB/s", 1e-6)}.get(
                unit, (unit.replace("sec/", "ns/"), 1e9 if "sec/" in unit else 1)
            )
            medians[ours, f"Benchmark{row[0]}"] = [float(row[1]) * factor, float(row[3]) * factor]
    return medians


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ("old.txt", "new.txt", "expected.csvOldNew.stdout"),
        ("crc-old.txt", "crc-new.txt", "expected.crcIgnore.csv"),
        *(
            (
                f"bent/20200101T213604.Base.{kind}",
                f"bent/20200101T213604.Tip.{kind}",
                f"bent/expected.{kind}.csv",
            )
            for kind in ("benchsize", "build", "stdout")
        ),
    ],
)
def test_go_has_benchstats_medians(base, head, expected):
    rows = Diff(data(f"go/{base}"), data(f"go/{head}")).comparison["rows"]
    peer = benchstat_medians(f"go/{expected}")
    assert len(rows) == len(peer)
    for row in rows:
        assert [row["base"], row["head"]] == approx(peer[row["metric"], row["key"]["name"]])
    if "benchsize" in base:
        assert len(rows) == 204 and {row["verdict"] for row in rows} == {"improved", "regressed"}


def test_go_settings_name_systems():
    has(Diff(data("go/issue19634.txt")).rows("ns/op")[0], ratio=approx(78.8 / 115), verdict="improved")
    has(Diff(data("go/issue19565.txt")).summary("ns/op"), compared=1, geomean=1, only_base=1, only_head=1)
    has(Diff(data("go/smallSample.txt")).summary("ns/op"), inconclusive=1)
    assert Diff(data("go/units.txt")).verdicts("text-bytes")["BenchmarkSize"] == "regressed"
    zero = Diff(data("go/zero.txt"))
    has(zero.summary("y"), changed=2, geomean=None, geomean_excluded=2)
    assert zero.summary("b-bytes")["regressed"] == 2


def test_go_failures_units_and_faults():
    write("a.txt", "BenchmarkA-8 1 1000 ns/op\nBenchmarkB-8 1 5 ns/op\nBenchmarkC-8 1 5 ns/op\n")
    write(
        "b.txt",
        "\ufeffUnit us/op better=lower\r\nBenchmarkA-8 1 2 us/op\r\n--- FAIL: BenchmarkB\r\n    b_test.go:7: bad\r\nBenchmarkC-8 \tpanic: nil map\r\n",
    )
    diff = Diff("a.txt", "b.txt")
    assert diff.summary("ns/op")["geomean"] == 2
    assert [(f["key"]["name"], f["verdict"]) for f in diff.comparison["failures"]] == [
        ("BenchmarkB-8", "new_failure"),
        ("BenchmarkC-8", "new_failure"),
    ]
    cli("show", write("c.txt", "BenchmarkA 1 2 ns/op\nBenchmarkA 1 2")).refuses("c.txt:2", "no unit")
    cli("show", write("d.txt", "BenchmarkA 1 2 ns/op\nBenchmarkA 1 2,5 ns/op")).refuses(
        "d.txt:2", "'2,5' is not a number"
    )


def test_lit_runs_pool_to_the_peers_medians_and_one_build_is_one_sample():
    sides = [[data_file(f"lit/{level}.run{run}.json") for run in range(1, 6)] for level in ("O1", "O2")]
    diff = Diff(*sides[0], "vs", *sides[1])
    peer = dict(
        re.findall(r"(test-suite :: \S+) .* (-?[\d.]+)%", data_file("lit/expected.exec_time.txt").read_text())
    )
    assert {row["key"]["name"]: f"{100 * row['ratio'] - 100:.1f}" for row in diff.rows("exec_time")} == peer
    has(diff.summary("compile_time"), untested=11)
    has(diff.summary("size..text"), improved=1, regressed=10, base_total=10328)


def test_lit_failures_have_no_metrics():
    has(
        shown(data("lit/lnt-tests/fake-results-fail-exec.json"))["test-suite :: baz"],
        status="failed",
        exec_time=None,
    )
    has(
        shown(data("lit/lnt-tests/fake-results-fail-compile.json"))["test-suite :: bar"],
        status="failed",
        message="NOEXE",
    )
    has(shown(data("lit/lnt-tests/fake-results.json"))["test-suite :: foo"], exec_time=1.4e9, code_hash="xyz")


def test_a_lit_microbenchmark_has_a_time_without_a_unit():
    write(
        "micro.json",
        json.dumps(
            {"tests": [{"name": "s :: m.test:BM_a", "code": "PASS", "metrics": {"exec_time": 250.0}}]}
        ),
    )
    assert shown("micro.json")["s :: m.test:BM_a"]["micro_exec_time"] == 250


def test_hyperfines_commands_are_rows_beside_a_file_and_rivals_within_one():
    path = data("hyperfine/3em/results.json")
    medians = {
        result["command"]: result["median"] * 1e9 for result in json.loads(path.read_text())["results"]
    }
    assert {name: line["time"] for name, line in shown(path).items()} == approx(medians)
    assert Diff(path, path).summary("time")["compared"] == 5
    two = data("hyperfine/bencher/two.json")
    for diff in (Diff(two), Diff(f"{two}::sleep 0.1", f"{two}::sleep 0.2")):
        has(diff.rows("time")[0], verdict="regressed", ratio=approx(0.20866151872 / 0.10652535172))


def test_a_hyperfine_command_that_fails_once_has_no_time():
    write(
        "bad.json",
        json.dumps({"results": [{"command": "x", "mean": 0.1, "times": [0.1, 0.1], "exit_codes": [0, 3]}]}),
    )
    has(shown("bad.json")["x"], status="failed", time=None, message="exit status 3 in 1 of 2 runs")


def test_nvbench_passes_a_gate_also_with_its_gpus_under_other_indexes():
    document = json.loads(data("nvbench/test_cmp.json").read_text())
    for device in document["devices"]:
        device["id"] = 1 - device["id"]
    for state in (state for benchmark in document["benchmarks"] for state in benchmark["states"]):
        state["device"] = 1 - state["device"]
        state["name"] = f"Device={state['device']}{state['name'][8:]}"
    diffs = [
        Diff(data("nvbench/test_ref.json"), head, "--max-each=*=5%")
        for head in (data("nvbench/test_cmp.json"), write("moved.json", json.dumps(document)))
    ]
    assert diffs[0].comparison["rows"] == diffs[1].comparison["rows"]
    has(diffs[1].summary("nv/cold/time/gpu/mean"), unchanged=88, not_compared=38, only_base=0)
    has(diffs[1].rows("nv/cold/time/gpu/mean")[0], verdict="not_compared")
    assert diffs[1].document["gate"]["passed"]


@pytest.mark.parametrize("folder", ["cachew", "upstream-tests"])
def test_pytest_benchmark_keeps_its_summaries(folder):
    files = sorted(data(f"pytest-benchmark/{folder}").glob("*.json"))
    rows = Diff(*files).rows("time")
    for side, file in zip(("base", "head"), files, strict=True):
        medians = {
            b["fullname"]: b["stats"]["median"] * 1e9 for b in json.loads(file.read_text())["benchmarks"]
        }
        assert {row["key"]["name"]: row[side] for row in rows if row[side]} == approx(medians)
    assert "has no samples" in cli("show", files[0], "--samples").err


def test_pytest_benchmark_prefers_samples_to_the_summary():
    write(
        "raw.json",
        json.dumps(
            {
                "machine_info": {},
                "benchmarks": [{"name": "t", "stats": {"median": 9, "data": [1e-6, 3e-6, 2e-6]}}],
            }
        ),
    )
    has(shown("raw.json")["t"], time=2000, time_samples=3)


def test_llvm_statistics_that_vanish_are_listed():
    diff = Diff(data("llvm-stats/before.json"), data("llvm-stats/after.json"))
    has(diff.summary("count"), compared=480, changed=112, only_base=2)
    assert [row["base"] for row in diff.rows("count") if row["verdict"] == "only_base"] == [306, 9]


TABLE = "system,name,size,ms\nold,a,8,1.5\nold,a,8,2.5\nold,a,16,n/a\nnew,a,8,1250.5\n"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: (
            "\ufeffResults of 2026, final,,\r\n,,,\r\n"
            + text.replace("\n", "\r\n\r\n").replace("system,name", "System,NAME")
        ),
        lambda text: "Results\n" + text.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        lambda text: text.replace(",", "\t").replace("\n", "\r"),
        lambda text: text.replace(",", ", "),
        lambda text: "".join(f"{number or ''},{line}\n" for number, line in enumerate(text.splitlines())),
    ],
)
def test_a_plain_table_as_people_save_it(saved):
    write("t.txt", saved(TABLE))
    lines = cli("show", "t.txt", "--key=size", "--format=jsonl").lines
    assert [(line["system"], line["name"], line["size"], line["ms"]) for line in lines] == [
        ("old", "a", "8", 2),
        ("old", "a", "16", None),
        ("new", "a", "8", 1250.5),
    ]


def test_units_and_statuses_in_a_plain_table():
    write("a.csv", "name,time,unit,status\nA,1000,ns,pass\nB,7,ms,PASS\n")
    write("b.csv", "name,time,status\nA,2 us,ok\nB,0 us,FAIL\n")
    diff = Diff("a.csv", "b.csv")
    has(diff.summary("time"), compared=1, geomean=2, unit="ns")
    assert diff.verdicts("time")["B"] == "new_failure"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,t\na,1\nb,2\nc,3x\n", "t.csv:4: 't' is '3x'"),
        ("name;t\na;1,500\n", "t.csv:2: 't' is '1,500'"),
        ("name,t,t\na,1,2\n", "two columns are named 't'"),
        ("name,t\na,1\nb,2,3\n", "t.csv:3: has 3 fields"),
        ("name,t\n", "no row"),
        ("a,1\nb,2\n", "no header"),
        ("name,kind\na,b\n", "no column holds numbers"),
        ('{"benchmarks": [{"name": "a", "real_time": 1, "time_unit": "h"}]}', 'unknown "time_unit"'),
        ('{"tests": [{"name": 3, "code": "PASS"}]}', "$.tests[0].name"),
        ('{"tests": [{"name": "a", "code": "PASS"},\n', "t.csv:2: not valid JSON"),
        ('{"tests": [{"code": "PASS", "x": ' + "[" * 10**6, "nested too deeply"),
        ('{"tests": []}', "holds no result"),
    ],
    ids=range(12),
)
def test_a_bad_file_names_its_fault(text, cause):
    cli("show", write("t.csv", text)).refuses(cause)


def test_the_library_reads_and_pools():
    runs = [optstat.read(write(f"{n}.csv", f"name,t\na,{time}\n")) for n, time in enumerate((3, 9, 4))]
    has(optstat.pool(runs).table("benchmark").row(0, named=True), t=statistics.median((3, 9, 4)), t_samples=3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,mean,stddev,unit\na,2,1,usec\nb,1,1,ms\n", {"mean": 2000, "stddev": 1000}),
        ("name;t;bytes\na;1,5;1.200\nb;2,25;950\n", {"t": 1.5, "bytes": 1200}),
        ("name;t;u\na;1,5;1,500\nb;2,25;2,000\n", {"t": 1.5, "u": 1.5}),
        (
            "name,t,rate,gain\na,1.5 \u03bcs,3 GB/s,1.5x\nb,2 min,4 GB/s,2x\n",
            {"t": 1500, "rate": 3, "gain": 1.5},
        ),
        ("name;t\na;1\u00a0200,5\nb;-nan\n", {"t": 1200.5}),
        ("name,user,system\na,0.5,0.25\nb,0.5,0.125\n", {"system_": 0.25}),
    ],
)
def test_numbers_as_people_write_them(text, expected):
    has(shown(write("t.csv", text))["a"], **expected)


def test_a_footer_is_no_benchmark_if_it_sums_up_the_others():
    result = cli("show", write("t.csv", "name,t\na,1\nb,4\nTotal,5\nGeomean,2\n"), "--format=jsonl")
    assert [line["name"] for line in result.lines] == ["a", "b"] and "'Total'" in result.err
    assert "sum" in shown(write("u.csv", "name,t\na,1\nb,4\nsum,9\n"))
    cli("show", write("v.csv", "name,t,n\na,timeout,1\nb,timeout,1\nc,3,1\n")).refuses("v.csv:2", "timeout")


def test_a_row_pasted_twice_leaves_sizes_exact_and_mixed_units_have_no_total():
    write("a.csv", "name,size\na,1\na,1\nb,2\nc,3\nd,4\n"), write("b.csv", "name,size\nb,3\n")
    assert Diff("a.csv", "b.csv").verdicts("size")["b"] == "changed"
    write("c.csv", "name,value,unit\na,1,ms\nb,2,MB\n")
    assert Diff("c.csv", "c.csv").summary("value")["base_total"] is None


@pytest.mark.parametrize(
    "ending",
    ["FAIL\tx/b [build failed]\nFAIL\n", "panic: nil map\n\nx/b.BenchmarkA(0xc0)\nFAIL\tx/b\t0.1s\n"],
)
def test_a_go_package_that_breaks_is_a_new_failure(ending):
    first = "pkg: x/a\nBenchmarkA-8 1 5 ns/op\nok  \tx/a\t1s\n"
    (
        write("a.txt", first + first.replace("x/a", "x/b").replace("5 ns", "9 ns")),
        write("b.txt", first + ending),
    )
    diff = Diff("a.txt", "b.txt")
    has(diff.summary("ns/op"), compared=1, geomean=1)
    assert [(f["key"]["name"], f["verdict"]) for f in diff.comparison["failures"]] == [
        ("go test x/b", "new_failure")
    ]
