import json

import pytest

import optstat

from support import Diff, cli, data_file, declare, has, report, row, write

SCHEMA = "choir.versus/v2"


def choir_row(workload="k", metric="kernel_ns", system="s", **fields):
    required = {
        "unit": "ns",
        "samples": 5,
        "median_ns": 100,
        "p10_ns": 90,
        "p90_ns": 110,
        "flops": 0,
        "moved_bytes": 0,
    }
    return {"schema": SCHEMA, "system": system, "workload": workload, "metric": metric, **required, **fields}


def benchmarks(source, **options):
    return {entry["name"]: entry for entry in optstat.read(source, **options).table("benchmark").to_dicts()}


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("format", "expected"), [("choir", "sample"), ("tiny-profiling", "projection")])
def test_the_sample_is_written_back_byte_for_byte(format, expected, stored):
    source = data_file("choir/sample.jsonl")
    if stored:
        assert cli("show", source, "-o", "runs").status == 0
    written = cli("show", "runs" if stored else source, "--format", format).out
    assert written.encode() == data_file(f"choir/{expected}.jsonl").read_bytes()


def test_rows_become_summaries_and_unset_fields_are_absent():
    rows = benchmarks(data_file("choir/sample.jsonl"), system="choir")
    has(
        rows["dot_f64_1m"],
        kernel_ns=730127,
        kernel_ns_p10=705702,
        kernel_ns_samples=20,
        compile_ir_ops=None,
    )
    has(rows["edge_zero_phase"], compile_pass_ns=None, compile_ir_ns=23294, instructions=None)
    has(rows["edge_zero_bounds"], compile_jit_ns=98381, compile_jit_ns_p90=None)
    has(rows["edge_zero_total"], compile_ns=None)
    has(rows["edge_each_metric"], compile_ir_ns=4991, code_bytes=656)
    has(rows["edge_u64"], compile_ns=2**53 + 1, compile_ns_p90=2**64 - 1, cycles=2**63)


def test_traces_fill_the_pass_table_and_the_total_is_not_summed():
    run = optstat.read(data_file("choir/sample.jsonl"), system="choir")
    passes = run.table("pass", samples=True).filter(module="compile_arith_1x32", ordinal=0).to_dicts()
    assert [entry["pass_ns"] for entry in passes] == [8003, 5246]
    has(passes[0], name="canonicalize", modified=1, op_count_before=67, op_count_delta=-14, alloc_count=91)
    has(run.table("pass").filter(module="edge_u64").to_dicts()[0], op_count_delta=1 - 2**64, alloc_count=None)
    assert run.table("module", samples=True).filter(module="compile_arith_1x32")["pipeline_ns"].to_list() == [
        84072,
        81730,
    ]


def test_what_is_rebuilt_from_the_tables_has_the_values_of_the_file():
    source = data_file("choir/sample.jsonl")
    lines = [json.loads(text) for text in source.read_text().split("\n")[:-1]]
    expected = [
        line for line in lines if "meta" not in line and not line["workload"].startswith(("edge", "saxpy"))
    ]
    rebuilt = [
        line for line in cli("show", source, "--match", "", "--format", "choir").lines if "meta" not in line
    ]
    assert {line.get("metric", "trace") for line in expected} == {"kernel_ns", "compile_ns", "trace"}
    for line in expected:
        set_fields = {name: value for name, value in line.items() if value}.items()
        assert any(set_fields <= other.items() for other in rebuilt), line


def test_a_file_of_several_systems_is_compared_with_its_first():
    found = Diff(data_file("choir/sample.jsonl"))
    assert [entry["head"] for entry in found.document["comparisons"]] == ["clang-O2", "gcc-O3"]
    assert "clang-O2/lto is left out" in found.warnings
    (dot,) = [entry for entry in found.rows("kernel_ns") if entry["key"]["name"] == "dot_f64_1m"]
    has(dot, base=730127, head=870496, verdict="regressed")


def test_the_writers_take_the_upper_median():
    cases = json.loads(data_file("choir/expected.json").read_text())["order_statistics"]
    samples = [
        row(str(n), "benchmark", sample=s, kernel_ns=v)
        for n, c in enumerate(cases)
        for s, v in enumerate(c["values"])
    ]
    report("r", declare("kernel_ns", unit="ns", noisy=True), *samples)
    expected = [(len(case["values"]), case["median"], case["p10"], case["p90"]) for case in cases]
    for format, count in (("choir", "samples"), ("tiny-profiling", "sample_count")):
        lines = [line for line in cli("show", "r", "--format", format).lines if "metric" in line]
        assert [
            (line[count], line["median_ns"], line["p10_ns"], line["p90_ns"]) for line in lines
        ] == expected


@pytest.mark.parametrize(
    ("value", "text"), [(0.125, "0.13"), (1.005, "1.01"), (2.675, "2.68"), (0.004, "0.00"), (12, "12.00")]
)
def test_throughput_is_rounded_half_up(value, text):
    report("r", row("k", "benchmark", kernel_ns=5, mca_rthroughput=value))
    assert cli("show", "r", "--format", "choir").out.endswith(f'"mca_rthroughput":{text}}}\n')


def test_a_line_separator_inside_a_name_stays_in_its_line():
    write("c", json.dumps(choir_row("a\u2028b"), ensure_ascii=False) + "\r\n")
    assert list(benchmarks("c")) == ["a\u2028b"]
    assert '"workload":"a\u2028b"' in cli("show", "c", "--format", "choir").out


def test_of_a_repeated_row_the_last_counts_with_a_warning():
    report("c", choir_row(), choir_row(median_ns=105))
    assert benchmarks("c")["k"]["kernel_ns"] == 105
    assert "1 figure" in cli("show", "c").err
    assert len(cli("show", "c", "--format", "tiny-profiling").lines) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(choir_row(metric="kernal_ns")), "did you mean 'kernel_ns'"),
        (json.dumps(choir_row(unit="bytes")), 'is ns, not "bytes"'),
        (json.dumps(choir_row())[:-9], "not valid JSON"),
        (json.dumps(choir_row(median_ns=-1)), '"median_ns" must be a whole number'),
        (json.dumps(choir_row(cycles=2**64)), '"cycles" must be a whole number'),
        (json.dumps(choir_row(note=None)), '"note" must be text'),
        (json.dumps(choir_row(schema="choir.versus/v3")), "choir.versus/v3"),
        (json.dumps({"schema": SCHEMA, "system": "s", "meta": True}), '"host" is missing'),
    ],
)
def test_a_bad_line_is_named(line, cause):
    write("c", json.dumps(choir_row()) + "\n\n" + line)
    cli("show", "c").refuses("c:3:", cause)


def test_a_run_without_benchmarks_has_no_choir_form():
    report("r", row("f", code_bytes=1))
    cli("show", "r", "--format", "choir").refuses("benchmark and pass")


def test_the_projection_reads_back_as_the_timings_of_its_source():
    source, projection = (
        benchmarks(data_file(f"choir/{n}.jsonl"), system="choir") for n in ("sample", "projection")
    )
    for name in ("saxpy_f32_1m", "compile_calls_8x32", "edge_zero_bounds", "edge_zero_total", "edge_u64"):
        figures = {
            f: value for f, value in projection[name].items() if "_ns" in f or f.endswith(("count", "bytes"))
        }
        has(source[name], **figures)


def test_other_producers_of_tiny_profiling_are_read():
    def line(name, metric="duration_ns", family="timing", unit="ns", **fields):
        return {
            "schema": "tiny.profiling.metric/v1",
            "family": family,
            "metric": metric,
            "unit": unit,
            "name": name,
            **fields,
        }

    def pages(phase, value):
        return line(
            "gpalloc.stats.pages",
            "gpalloc.stats.pages",
            "memory",
            "count",
            workload_name="churn",
            phase=phase,
            value=value,
        )

    report(
        "t",
        {"event": "run_start"},
        line("sort", median_ns=2, sample_ns=[1, 2, 3], alloc_count=7, alloc_bytes=None),
        line("sort", median_ns=11, sample_ns=[10, 11]),
        pages("warm", 4),
        pages("cold", 9),
        line("copy", "floor_ns", floor=50, measured=80),
    )
    rows = benchmarks("t")
    has(rows["sort"], duration_ns=3, duration_ns_samples=5, alloc_count=7)
    assert [rows[f"churn/phase={phase}"]["gpalloc.stats.pages"] for phase in ("warm", "cold")] == [4, 9]
    has(rows["copy"], floor_ns=50, floor_ns_measured=80)
    assert "passed over 1 line" in cli("show", "t").err
    report("bad", line("sort", median_ns="2"))
    cli("show", "bad").refuses("bad:1:", '"median_ns" must be a number')


def test_a_pass_that_runs_more_often_in_some_traces_is_summed_in_each():
    def trace(sample, ordinal):
        fields = {
            "sample": sample,
            "total_ns": 999,
            "pass_ordinal": ordinal,
            "pass_name": "cse",
            "pass_ns": 100 + sample,
            "modified": False,
        }
        return {"schema": SCHEMA, "event": "compile_trace", "system": "s", "workload": "k", **fields}

    report("c", *(trace(sample, 0) for sample in range(5)), trace(1, 1), trace(3, 1))
    assert cli("show", "c", "--table", "pass", "--by", "name", "--format", "jsonl").lines[0]["pass_ns"] == 104


def test_a_first_system_without_rows_is_not_the_base():
    meta = {"schema": SCHEMA, "system": "empty", "meta": True, "host": "", "detail": ""}
    found = Diff(report("c", meta, choir_row(system="a"), choir_row(system="b")))
    has(found.comparison, base="a", head="b")
    assert "empty has no results" in found.warnings
