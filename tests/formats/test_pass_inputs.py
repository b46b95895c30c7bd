import json

import pytest

import optstat

from support import Diff, build, cli, data_file, has, write

SOURCE = "int triangle(int n) { int s = 0; for (int i = 0; i < n; i++) s += i * i ^ n; return s; }"


def event(name, start, length, detail=None, thread=1):
    return {
        "ph": "X",
        "tid": thread,
        "ts": start,
        "dur": length,
        "name": name,
        "args": {"detail": detail or ""},
    }


def test_self_time_leaves_out_the_events_inside():
    events = [
        event("RunPass", 12, 5, "Greedy Register Allocator"),
        event("OptFunction", 10, 20, "f"),
        event("CodeGenPasses", 10, 20),
        event("Frontend", 30, 60),
        event("ExecuteCompiler", 0, 100),
        event("Total RunPass", 0, 5, thread=2),
    ]
    write("a.json", json.dumps({"traceEvents": events}))
    assert optstat.read("a.json").table("pass").select("name", "function", "stage", "pass_ns").rows() == [
        ("Greedy Register Allocator", "f", "backend", 5000),
        ("OptFunction", "f", "backend", 15000),
        ("CodeGenPasses", None, "backend", 0),
        ("Frontend", None, "frontend", 60000),
        ("ExecuteCompiler", None, "other", 20000),
    ]


def test_a_real_trace_adds_up_and_two_are_compared_by_pass():
    for name, level in (("a", 1), ("b", 2)):
        build(f"{name}.c", SOURCE, f"clang -O{level} -ftime-trace -ftime-trace-granularity=0")
    with open("b.json") as stream:
        (whole,) = [e["dur"] for e in json.load(stream)["traceEvents"] if e["name"] == "ExecuteCompiler"]
    passes = optstat.read("b.json").table("pass")
    assert passes["pass_ns"].sum() == whole * 1000
    assert passes["pass_ns"].min() >= 0
    for name in ("InstCombinePass", "LICMPass", "Greedy Register Allocator"):
        assert set(passes.filter(name=name)["function"]) == {"triangle"}
    assert set(passes.filter(name="GlobalOptPass")["function"]) == {None}
    verdicts = Diff("a.json", "b.json").verdicts("pass_ns")
    assert (verdicts["b InstCombinePass"], verdicts["b GVNPass"]) == ("inconclusive", "only_head")


def test_an_mlir_tree_gives_self_times_and_says_that_they_overlap():
    source = data_file("mlir/timing_tree.json")
    entries = {entry["name"]: entry for entry in reversed(json.loads(source.read_text()))}
    inliner = entries["InlinerPass"]
    inside = sum(child["wall"]["duration"] for child in inliner["passes"] if child)
    run = optstat.read(source)
    passes = run.table("pass")
    assert passes.filter(name="InlinerPass")["pass_ns"][0] == round(
        (inliner["wall"]["duration"] - inside) * 1e9
    )
    assert passes["pass_ns"].min() >= 0
    assert not passes["name"].str.contains("^(Rest|Total)$|' Pipeline").any()
    has(run.table("module").to_dicts()[0], pipeline_ns=1_729_400_000)
    assert "the compile took 1.73 s" in run.warnings[0]


def test_an_mlir_list_is_read_without_its_pipelines():
    run = optstat.read(data_file("mlir/timing_list.json"))
    has(run.table("pass").to_dicts()[0], name="ConfigureTargetExecutableVariantsPass", pass_ns=733_300_000)
    assert "no nesting" in run.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"traceEvents": [{"ph": "X", "name": "a", "ts": 0}]}', "event 1"),
        (
            json.dumps({"traceEvents": [event("Frontend", 0, 10), event("b", 0, 7), event("c", 4, 6)]}),
            "overlap",
        ),
        ('{"traceEvents": []}', "no complete event"),
        ('{"traceEvents": [\n{"ph"', ":2: not valid JSON"),
        ('[{"wall": {"duration": "x"}, "name": "P"}]', "'P'"),
        ("[" + '{"wall": {"duration": 1}, "name": "P", "passes": [' * 250 + "]}" * 250 + "]", "nested"),
        ("... Execution time report ...", "--mlir-output-format=json"),
    ],
    ids=range(7),
)
def test_a_damaged_file_is_refused(text, cause):
    cli("show", write("t.json", text)).refuses("t.json", cause)
