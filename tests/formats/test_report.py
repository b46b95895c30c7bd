"""The report protocol, read and written."""

import json
import subprocess
import sys

import numpy as np
import pytest

import optstat

from support import Diff, cli, declare, has, report, row, write

EXAMPLE = [
    {"meta": {"system": "head", "measurement": "7f3a"}},
    declare("spills", unit="count", better="lower", aggregate="sum"),
    declare("run_ns", unit="ns", better="lower", noisy=True),
    declare("tier", info=True),
    row("parse", spills=3, tier="O2", loop_trips=[4, 16]),
    row("saxpy", "benchmark", sample=0, run_ns=41250),
    row("gemm", "counter", dims={"DIMENSION_XCC": 1}, SQ_WAVES=12),
]
SHOWN = [
    {"table": "function", "name": "parse", "tier": "O2", "spills": 3},
    {"table": "function", "name": "parse", "index": 0, "tier": "O2", "loop_trips": 4},
    {"table": "function", "name": "parse", "index": 1, "tier": "O2", "loop_trips": 16},
    {
        "table": "benchmark",
        "name": "saxpy",
        "run_ns": 41250,
        "run_ns_p10": 41250,
        "run_ns_p90": 41250,
        "run_ns_samples": 1,
    },
    {"table": "counter", "name": "gemm", "DIMENSION_XCC": 1, "SQ_WAVES": 12},
]


def shown(path, *flags):
    return cli("show", path, "--format", "jsonl", *flags).lines


def test_every_shape_is_shown_flat():
    assert shown(report("r.jsonl", *EXAMPLE)) == SHOWN
    run = optstat.read("r.jsonl")
    assert (run.name, run.meta["measurement"]) == ("head", "7f3a")
    assert run.registry["loop_trips"] == optstat.Metric(
        "loop_trips", better=None, aggregate="sum", dims={"index": 2}
    )


@pytest.mark.parametrize("saved", ["\ufeff{}", "\n\n{}\n \n", "crlf", "unended", "reversed"])
def test_a_file_as_people_save_it_reads_the_same(saved):
    lines = [json.dumps(line) for line in EXAMPLE]
    forms = {
        "crlf": "\r\n".join([*lines, ""]),
        "unended": "\n".join(lines),
        "reversed": "\n".join(lines[4:] + lines[:4]),
    }
    assert shown(write("r.jsonl", forms.get(saved) or saved.format("\n".join(lines)))) == SHOWN


def test_samples_give_the_usual_median_and_order_statistics():
    path = report("r.jsonl", declare("t", noisy=True), *(row("k", t=value) for value in range(10, 0, -1)))
    has(shown(path)[0], t=5.5, t_p10=2, t_p90=10, t_samples=10)
    assert [(line["sample"], line["t"]) for line in shown(path, "--samples")] == list(
        enumerate(range(10, 0, -1))
    )


def test_several_lines_fill_a_key_and_what_is_not_given_is_null():
    path = report("r.jsonl", row("f", a=1), row("g", a=2.5), row("f", b=0, c=None), row("f", a=1))
    assert [(line["a"], line["b"]) for line in shown(path)] == [(1, 0), (2.5, None)]


def test_a_row_that_is_not_ok_has_no_metrics():
    path = report("r.jsonl", row("f", size=0, t=[1], status="failed"), row("g", size=2, status="ok"))
    assert [(line["name"], line["size"]) for line in shown(path)] == [("f", None), ("g", 2)]


def test_one_file_may_hold_several_systems():
    lines = [{"meta": {"system": "old"}}, row("f", n=1), {"meta": {"system": "new"}}, row("f", n=2)]
    path = report("r.jsonl", *lines)
    assert [run.name for run in optstat.read_all(path)] == ["old", "new"]
    assert shown(f"{path}::new") == [{"table": "function", "name": "f", "n": 2}]
    has(Diff(path).rows("n")[0], base=1, head=2)
    has(Diff(path, "--base", "new").rows("n")[0], base=2, head=1)
    cli("show", f"{path}::newer").refuses("newer", "old, new")
    cli("diff", path, path).refuses("several systems")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"table": "function", "key": {"name": "g"}, "val', "not valid JSON"),
        ("[1, 2]", "JSON object"),
        ("A title", "not valid JSON"),
        ('{"table": "function", "key": {"name": "g"}}', "exactly one of"),
        ('{"key": {"name": "g"}, "values": {}}', '"table"'),
        ('{"table": "function", "key": "g", "values": {}}', '"key" must be an object'),
        ('{"table": "function", "key": {"name": "g"}, "values": {"n": NaN}}', "NaN"),
        ('{"table": "function", "key": {"name": "g"}, "values": {"n": 1e999}}', "too large"),
        ('{"table": "function", "key": {"name": "\\ud800"}, "values": {}}', "surrogate"),
        ('{"table": "function", "key": {"name": "g"}, "sampel": 1, "values": {}}', "sampel"),
        ("[" * 100_000, "nested"),
        (row("g", n={"a": 1}), "must be a number"),
        (row("g", n="three"), "must be a number"),
        (row("g", n=[1]), "dimensions"),
        (row("f", n=2), "but was 1"),
        (row("g", sample=-1, n=2), "whole number"),
        (row("g", status="broken"), "must be one of"),
        (row("g", key={"n": 1}), "both a value and a key"),
        (declare("n", unit="bytes"), "declared twice"),
        (declare("m", better="smaller"), "lower, higher"),
        (declare("table"), "reserved"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_line_is_named_by_its_number(line, cause):
    lines = [declare("n", unit="count"), declare("n", unit="count"), row("f", n=1), line]
    path = write("r.jsonl", "\n".join(text if isinstance(text, str) else json.dumps(text) for text in lines))
    cli("show", path, "-o", "out").refuses("r.jsonl:4:", cause)
    assert [entry.name for entry in path.parent.iterdir()] == ["r.jsonl"]


def test_the_recorder_writes_what_the_reader_reads(monkeypatch):
    monkeypatch.setenv("OPTSTAT_REPORT", "r.jsonl")
    with optstat.Recorder() as recorder:
        recorder.meta(system="head")
        recorder.declare("spills", unit="count", better="lower")
        recorder.declare("run_ns", unit="ns", better="lower", noisy=True)
        recorder.declare("tier", info=True)
        recorder.record(
            "function",
            {"name": "parse"},
            {"spills": np.int32(3), "tier": "O2", "loop_trips": np.array([4, 16])},
        )
        recorder.record("benchmark", {"name": "saxpy"}, {"run_ns": 41250}, sample=0)
        recorder.record("counter", {"name": "gemm"}, {"SQ_WAVES": 12}, dims={"DIMENSION_XCC": 1})
        with pytest.raises(optstat.OptstatError, match="declared twice"):
            recorder.declare("spills", unit="bytes")
        with pytest.raises(optstat.OptstatError, match="NaN"):
            recorder.record("function", {"name": "f"}, {"spills": float("nan")})
    assert shown("r.jsonl") == SHOWN


def test_a_recorder_with_nowhere_to_write_is_light_and_writes_nothing(tmp_path):
    code = "import optstat, sys; optstat.Recorder().record('t', {'k': 1}, {'v': 1}); print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
    assert list(tmp_path.iterdir()) == []
