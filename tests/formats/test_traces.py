import csv
import gzip
import json
from collections import Counter
from pathlib import Path

import pytest

from support import Diff, build, cli, has, shared, write

HEADER = '"Agent_Id","Kernel_Name","Start_Timestamp","End_Timestamp","Grid_Size_X"'


def event(name, start, length, category="cpu_op", thread=1, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 1,
        "tid": thread,
        "ts": start,
        "dur": length,
        "args": args,
    }


def kernels(*arguments):
    return {
        line.get("name") or line["category"]: line
        for line in cli("profile", *arguments, "--format", "jsonl").lines
    }


def totals(*arguments):
    return {name: line["total_ns"] for name, line in kernels(*arguments).items()}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pytorch_trace_gives_self_times_and_counts_nothing_twice(pack):
    start = 1_700_000_000_000.125
    events = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "python"}},
        event("aten::linear", start, 100),
        event("aten::addmm", start, 100),
        event("cudaLaunchKernel", start + 60.1, 39.9, "cuda_runtime"),
        {"ph": "s", "id": 1, "name": "ac2g", "pid": 1, "tid": 1, "ts": start},
        event("step", start, 900, "gpu_user_annotation", 7),
        event("gemm", start + 100, 500.5, "kernel", 7, device=0),
        event("relu", start + 590, 5, "kernel", 7, device=0),
        event("PyTorch Profiler (0)", start, 5000, "Trace", "PyTorch Profiler"),
    ]
    Path("t").write_bytes(pack(json.dumps({"schemaVersion": 1, "traceEvents": events}).encode()))
    assert totals("t") == {
        "gemm": 500500,
        "aten::addmm": 60100,
        "cudaLaunchKernel": 39900,
        "relu": 5000,
        "aten::linear": 0,
    }
    assert totals("t", "--by", "category") == {"kernel": 505500, "cpu_op": 60100, "cuda_runtime": 39900}
    assert "left out 2 events of a kind that only spans others" in cli("profile", "t").err


def test_begin_and_end_events_in_an_array_that_was_never_closed():
    marks = [("B", "outer", 0), ("B", "inner", 2), ("E", None, 5), ("E", None, 10), ("B", "cut", 11)]
    write(
        "t.json",
        "[\n"
        + "".join(json.dumps({"ph": ph, "name": name, "ts": ts, "tid": 1}) + ",\n" for ph, name, ts in marks),
    )
    assert totals("t.json") == {"outer": 7000, "inner": 3000}
    assert "1 event without a beginning or an end" in cli("profile", "t.json").err


def test_children_that_overlap_leave_no_negative_time():
    write("t.json", json.dumps([event("a", 0, 10), event("b", 0, 7), event("c", 4, 5)]))
    assert totals("t.json") == {"b": 7000, "c": 5000, "a": 1000}
    assert "1 event began inside another and outlasted it" in cli("profile", "t.json").err


def test_times_since_the_epoch_nest_to_the_nanosecond():
    write(
        "t.json",
        '[{"ph":"X","name":"Frontend","ts":1700000000000000.123,"dur":10},{"ph":"X","name":"Total loss","ts":1700000000000000.126,"dur":9.9}]',
    )
    assert totals("t.json") == {"Total loss": 9900, "Frontend": 100}


def test_a_trace_of_clang_is_a_profile_too():
    build("a.c", "int f(int x) { return x * x; }", "clang -O2 -ftime-trace -ftime-trace-granularity=0")
    (whole,) = [
        e["dur"]
        for e in json.loads(Path("a.json").read_text())["traceEvents"]
        if e["name"] == "ExecuteCompiler"
    ]
    assert sum(totals("a.json").values()) == 1000 * whole
    assert kernels("a.json")["InstCombinePass"]["calls"] > 1


@pytest.mark.parametrize("file", ["docs_2025/kernel_trace.csv", "llm_decode/decode_kernel_trace.csv"])
def test_a_rocprofv3_csv_adds_up(file):
    path, expected = shared(f"counters/data/rocprofv3/{file}"), Counter()
    for row in csv.DictReader(path.read_text().splitlines()):
        expected[row["Kernel_Name"]] += int(row["End_Timestamp"]) - int(row["Start_Timestamp"])
    assert totals(path) == expected
    has(Diff(path, path).summary("duration_ns"), compared=len(expected), improved=0, regressed=0)


def test_rocprofv3s_json_adds_up():
    path, expected = shared("counters/data/rocprofv3/json_no_counters/908_results.json.gz"), Counter()
    (process,) = json.loads(gzip.decompress(path.read_bytes()))["rocprofiler-sdk-tool"]
    names = {symbol["kernel_id"]: symbol["formatted_kernel_name"] for symbol in process["kernel_symbols"]}
    for record in process["buffer_records"]["kernel_dispatch"]:
        expected[names[record["dispatch_info"]["kernel_id"]]] += (
            record["end_timestamp"] - record["start_timestamp"]
        )
    assert totals(path) == expected


# The kernel, the agent, the start and the end of each dispatch.
DISPATCHES = [("pad(int, int)", 1, 500, 530), ("mix", 2, 100, 350), ("pad(int, int)", 2, 400, 412)]


def rocprofv3_csv():
    rows = "".join(f'"Agent {agent}","{name}",{start},{end},64\n' for name, agent, start, end in DISPATCHES)
    return f"{HEADER}\n{rows}"


def rocprofv3_json():
    ids = {"mix": 8, "pad(int, int)": 5}
    records = [
        {
            "start_timestamp": start,
            "end_timestamp": end,
            "dispatch_info": {"kernel_id": ids[name], "agent_id": {"handle": 40 + agent}},
        }
        for name, agent, start, end in DISPATCHES
    ]
    process = {
        "agents": [{"id": {"handle": 40 + agent}, "logical_node_id": agent} for agent in (1, 2)],
        "kernel_symbols": [
            {"kernel_id": number, "kernel_name": f"_Z{number}.kd", "formatted_kernel_name": name}
            for name, number in ids.items()
        ],
        "buffer_records": {"kernel_dispatch": records},
    }
    return json.dumps({"rocprofiler-sdk-tool": [process]})


@pytest.mark.parametrize("trace", [rocprofv3_csv, rocprofv3_json])
def test_an_invented_rocprofv3_trace_adds_up_by_kernel_and_by_device(trace):
    write("t", trace())
    assert totals("t") == {"mix": 250, "pad(int, int)": 30 + 12}
    has(kernels("t")["pad(int, int)"], calls=2, mean_ns=21)
    devices = cli("profile", "t", "--by=device", "--format=jsonl").lines
    assert {line["device"]: line["total_ns"] for line in devices} == {"Agent 1": 30, "Agent 2": 250 + 12}


def test_a_csv_as_a_spreadsheet_saves_it_with_a_dispatch_that_has_no_time():
    write(
        "k.csv",
        '\ufeffMy trace\r\nagent_id;KERNEL_NAME;Start_Timestamp;End_Timestamp;\r\n1;"f(a; b)"; 10;25;\r\n;;;\r\n1;"f(a; b)";0;0;\r\n',
    )
    has(kernels("k.csv")["f(a; b)"], total_ns=15, calls=2, invalid_calls=1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f'{HEADER}\n1,"f",1,2,3\n1,"f,1,2,3\n'.encode(), ":3: a quote is broken"),
        (
            f'{HEADER}\n\n1,"f",1.5E+15,2,3\n'.encode(),
            ":3: 'Start_Timestamp' is '1.5E+15', and not a whole number",
        ),
        (f'{HEADER}\n1,"f",100,2'.encode(), ":2: has 4 fields and the header 5"),
        (b"Kernel_Name,Start_Timestamp\nf,1\n", "'End_Timestamp' is missing"),
        (HEADER.encode(), "no kernel dispatch"),
        (b'[{"ph":"B","name":"a","ts":-8e15},{"ph":"E","ts":8e15}]', "event 1"),
        (
            b'{"rocprofiler-sdk-tool": [{"kernel_symbols": [], "buffer_records": {"kernel_dispatch": [{}]}}]}',
            "process 0",
        ),
        (gzip.compress(b'{"traceEvents": []}')[:-6], "damaged gzip"),
        (gzip.compress(b'{"traceEvents": [' + b" " * 2**25), "inflates"),
        (gzip.compress(b"IRPF" + bytes(40)), "unpack it"),
    ],
    ids=range(10),
)
def test_a_damaged_trace_is_refused(data, cause):
    Path("t").write_bytes(data)
    cli("profile", "t").refuses(cause)
