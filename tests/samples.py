"""A valid input of every format, of any size: for the tests, the fuzzer and the benchmarks.

Each function is given the number of rows and what to add to their values.
"""

import json
import os
import struct
import subprocess
from pathlib import Path

from bundles import kernels


def _lines(header, count, line):
    return "".join(f"{text}\n" for text in (*header, *map(line, range(count))))


def _times(number, more):
    return [100 + number % 50 + more + jitter for jitter in (0, 1, 2)]


def lit(count, more):
    tests = [
        {"name": f"s :: k{n}", "code": "PASS", "metrics": {"exec_time": 1.5 + more, "size": n + more + 1}}
        for n in range(count)
    ]
    return json.dumps({"tests": tests})


def nvbench(count, more):
    def summaries(n):
        values = {"sample_size": 50, "time/gpu/mean": (n + more + 1) * 1e-3, "time/gpu/stdev/absolute": 1e-5}
        return [
            {"tag": f"nv/cold/{tag}", "data": [{"name": "value", "value": str(v)}]}
            for tag, v in values.items()
        ]

    states = [
        {"name": f"Device=0 N={n}", "device": 0, "is_skipped": False, "summaries": summaries(n)}
        for n in range(count)
    ]
    return json.dumps(
        {"devices": [{"id": 0, "name": "GPU"}], "benchmarks": [{"name": "k", "states": states}]}
    )


def pytest_benchmark(count, more):
    entries = [{"name": f"k{n}", "stats": {"data": _times(n, more)}} for n in range(count)]
    return json.dumps({"machine_info": {}, "benchmarks": entries})


def google_benchmark(count, more):
    entries = [
        {"name": f"k{n}", "real_time": t, "cpu_time": t, "time_unit": "ns", "hits": 2.5}
        for n in range(count)
        for t in _times(n, more)
    ]
    return json.dumps({"context": {}, "benchmarks": entries})


def hyperfine(count, more):
    return json.dumps(
        {
            "results": [
                {"command": f"k{n}", "mean": 1, "user": 1, "times": _times(n, more), "exit_codes": [0] * 3}
                for n in range(count)
            ]
        }
    )


def llvm_stats(count, more):
    return json.dumps({f"pass.k{n}": n + more + 1 for n in range(count)})


def go(count, more):
    return _lines(
        ["goos: linux", "pkg: p"],
        3 * count,
        lambda n: f"Benchmark_k{n // 3}-8 10 {100 + n % 7 + more} ns/op 8 B/op",
    )


def superpmi(count, more):
    header = "Context,Context size,Method full name,Tier name,Result,MinOpts,Instructions,ActualCodeBytes,PerfScore"
    return _lines(
        [header],
        count,
        lambda n: f'{n + 1},90,"A:k{n}(int,int)",Tier1,Success,False,0,{10 + n % 90 + more},0.5',
    )


def choir(count, more):
    fixed = {
        "schema": "choir.versus/v2",
        "system": "s",
        "metric": "kernel_ns",
        "unit": "ns",
        "samples": 9,
        "flops": 2,
        "moved_bytes": 4,
    }
    return _lines(
        [],
        count,
        lambda n: json.dumps(fixed | {"workload": f"k{n}", "median_ns": 9 + more, "p10_ns": 8, "p90_ns": 99}),
    )


def tiny_profiling(count, more):
    fixed = {
        "schema": "tiny.profiling.metric/v1",
        "family": "timing",
        "metric": "kernel_ns",
        "unit": "ns",
        "system": "s",
        "sample_count": 9,
    }
    return _lines(
        [],
        count,
        lambda n: json.dumps(
            fixed | {"workload": f"k{n}", "name": f"s/k{n}/kernel_ns", "median_ns": 9 + more}
        ),
    )


def rocprof_json(count, more):
    records = [
        {
            "dispatch_info": {"kernel_id": n % 50},
            "start_timestamp": n * 99,
            "end_timestamp": n * 99 + 9 + more,
        }
        for n in range(count)
    ]
    symbols = [{"kernel_id": n, "kernel_name": f"k{n}"} for n in range(min(count, 50))]
    return json.dumps(
        {
            "rocprofiler-sdk-tool": [
                {"kernel_symbols": symbols, "buffer_records": {"kernel_dispatch": records}}
            ]
        }
    )


def rocprof_csv(count, more):
    return _lines(
        ["Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp"],
        count,
        lambda n: f"1,k{n % 50},{n * 99},{n * 99 + 9 + more}",
    )


def amd_counters(count, more):
    header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp"
    return _lines([header], 2 * count, lambda n: f"{n // 2},1,k{n // 2 % 50},SQ_C{n % 2},{n + more}.0,10,99")


def ncu(count, more):
    header = '"ID","Process ID","Kernel Name","Device","CC","Section Name","Metric Name","Metric Unit","Metric Value"'
    return _lines(
        [header],
        count,
        lambda n: f'"{n}","1","k{n % 50}","0","9.0","Speed","Duration","usecond","1,00{more % 10}.5"',
    )


def perf_stat(count, more):
    return _lines([], 2 * count, lambda n: f"{n // 2 + 1}.000000001,{n + more},,event{n % 2},10,100.00,,")


def time_trace(count, more):
    events = [
        {"ph": "X", "pid": 1, "tid": 1, "name": f"k{n % 50}", "ts": n * 99, "dur": 9 + more}
        for n in range(count)
    ]
    return json.dumps({"traceEvents": events})


def mlir_timing(count, more):
    return json.dumps(
        [{"wall": {"duration": 0.5 + more}, "name": f"k{n}", "passes": [{}]} for n in range(count)]
    )


def jit_disasm(count, more):
    body = "; Emitting BLENDED_CODE for X64 - Unix\n       mov      eax, 1\n       ret\n"
    return _lines(
        [],
        count,
        lambda n: f"; Assembly listing for method A:k{n}() (Tier1)\n{body}; Total bytes of code {6 + more}",
    )


def ptx(count, more):
    body = "add.s32 %r1, %r1, 1;\n" * (1 + more)
    return _lines(
        [".version 8.0", ".target sm_90"],
        count,
        lambda n: f".visible .entry k{n}(.param .u64 p)\n{{\n{body}ret;\n}}",
    )


def llvm_ir(count, more):
    body = "".join(f"  %v{n} = add i32 %x, {n}\n" for n in range(1 + more))
    return _lines([], count, lambda n: f"define i32 @k{n}(i32 %x) {{\n{body}  ret i32 %v0\n}}")


def vyre(count, more):
    body = {
        "ops": [{"kind": {"BinOpKind": "Add"}}, *[{"kind": "LoadGlobal"}] * (1 + more)],
        "child_bodies": [],
    }
    return json.dumps([{"id": f"k{n}", "body": body} for n in range(count)])


def report(count, more):
    declared = json.dumps({"declare": "t", "unit": "ns", "better": "lower", "noisy": True})
    return _lines(
        [declared],
        count,
        lambda n: json.dumps(
            {
                "table": "function",
                "key": {"name": f"k{n}"},
                "values": {"t": n + 1, "spills": n + more, "trips": [1, 2]},
            }
        ),
    )


def callgrind(count, more):
    costs = _lines(["events: Ir", "ob=app"], count, lambda n: f"fn=({n}) k{n}\n7 {n + more + 1}")
    return f"# callgrind format\n{costs}totals: {sum(range(more + 1, more + 1 + count))}\n"


def perf_script(count, more):
    sample = "app 7 1.000000: {} cpu-clock:\n\t401000 k{}+0x4 (/bin/app)\n\t402000 main+0x8 (/bin/app)\n"
    return _lines([], count, lambda n: sample.format(1000 + n + more, n))


def folded(count, more):
    return _lines([], count, lambda n: f"main;k{n} {n + more + 1}")


def csv(count, more):
    return _lines(["name,time,size"], count, lambda n: f"k{n},{n + more + 1}.5 us,{n}")


def jmh(count, more):
    def entry(n):
        times = _times(n, more)
        score = {"score": times[1], "scoreUnit": "us/op", "rawData": [times, times]}
        return {"benchmark": f"k{n}", "mode": "avgt", "params": {"n": "1"}, "primaryMetric": score}

    return json.dumps(list(map(entry, range(count))))


def jmh_csv(count, more):
    header = '"Benchmark","Mode","Threads","Samples","Score","Score Error (99.9%)","Unit","Param: n"'
    return _lines([header], count, lambda n: f'"k{n}","thrpt",1,5,{n + more + 1}.500000,0.100000,"ops/s",10')


def benchmarkdotnet(count, more):
    entries = [
        {
            "FullName": f"k{n}",
            "Statistics": {"OriginalValues": _times(n, more)},
            "Memory": {"BytesAllocatedPerOperation": 8},
        }
        for n in range(count)
    ]
    return json.dumps({"HostEnvironmentInfo": {}, "Benchmarks": entries})


def benchmarkdotnet_csv(count, more):
    header = "Method,Job,Runtime,WarmupCount,N,Mean,Error,StdDev,Allocated"
    return _lines(
        [header], count, lambda n: f"k{n},Dry,.NET 9.0,1,10,{n + more + 1}.5 ns,0.21 ns,0.19 ns,8 B"
    )


def criterion(count, more):
    iterations = [n + 1.0 for n in range(count)]
    return json.dumps({"iters": iterations, "times": [n * (100 + n % 3 + more) for n in iterations]})


def criterion_csv(count, more):
    header = "group,function,value,sample_measured_value,unit,iteration_count"
    return _lines([header], count, lambda n: f"k{n // 100},,,{(n + 1) * (100 + n % 3 + more)}.0,ns,{n + 1}")


def cargo_bench(count, more):
    return _lines(
        [f"running {count} tests"], count, lambda n: f"test k{n} ... bench: {n + more + 1:,} ns/iter (+/- 1)"
    )


def pyperf(count, more):
    entries = [
        {"metadata": {"name": f"k{n}"}, "runs": [{"values": _times(n, more)}] * 2} for n in range(count)
    ]
    return json.dumps({"benchmarks": entries, "version": "1.0"})


def google_benchmark_csv(count, more):
    header = "name,iterations,real_time,cpu_time,time_unit,label,error_occurred,error_message"
    return _lines([header], 3 * count, lambda n: f'"k{n // 3}",10,{100 + n % 3 + more}.5,99.5,ns,,,')


def hyperfine_csv(count, more):
    header = "command,mean,stddev,median,user,system,min,max"
    return _lines([header], count, lambda n: f"k{n},{more + 1}.5,0.1,{more + 1}.5,0.5,0.25,1.25,9.5")


def nsys_stats(count, more):
    header = "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name"
    return _lines(
        [header], count, lambda n: f"0.1,{100 + 10 * more},10,{10 + more}.0,{10 + more}.0,9,99,1.5,k{n}"
    )


def rocprof_stats(count, more):
    header = '"Name","Calls","TotalDurationNs","AverageNs","Percentage"'
    return _lines([header], count, lambda n: f'"k{n}",10,{100 + 10 * more},{10 + more},0.1')


def _binary(path, count, more):
    body = "addl $1, %eax; " * (1 + more)
    text = _lines(
        [],
        count,
        lambda n: f".globl k{n}; .type k{n}, @function; k{n}: {body}call puts; ret; .size k{n}, .-k{n}",
    )
    subprocess.run(["as", "-o", path], input=text.encode(), check=True)


def _run(path, count, more):
    import optstat

    optstat.read(write_sample("report", f"{path}.jsonl", count, more)).save(path)


def _iree(path, count, more):
    kernels(path, {f"k{n}": [9 + more] * max(count // 50, 3) for n in range(min(count, 50))})


def _perf_data(path, count, more):
    """Write the file by hand, since a machine may forbid `perf record`. Its samples are in a library."""
    library = os.path.abspath(f"{path}.so")
    text = _lines([], count, lambda n: f".type k{n}, @function; k{n}: .skip 16; .size k{n}, 16")
    subprocess.run(["as", "-o", f"{library}.o"], input=text.encode(), check=True)
    subprocess.run(["ld", "-shared", "-Ttext=0x1000", f"{library}.o", "-o", library], check=True)
    ip_tid_time_period, user, pid, start = 0x107, 2, 7, 0x400000
    attribute = struct.pack("<IIQQQ", 1, 64, 0, 1000, ip_tid_time_period).ljust(64 + 16, b"\0")
    mapping = struct.pack("<IIQQQ1024s", pid, pid, start, 16 * count, 0x1000, os.fsencode(library))
    records = struct.pack("<IHH", 1, user, 8 + len(mapping)) + mapping
    for n in range(count):
        records += struct.pack("<IHHQIIQQ", 9, user, 40, start + 16 * n, pid, pid, n + 1, 1000 + n + more)
    header = struct.pack("<8s8Q32x", b"PERFILE2", 104, 80, 104, 80, 184, len(records), 0, 0)
    Path(path).write_bytes(header + attribute + records)


TEXTS = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(
            lit,
            nvbench,
            pytest_benchmark,
            google_benchmark,
            hyperfine,
            llvm_stats,
            go,
            superpmi,
            choir,
            tiny_profiling,
        ),
        *(
            rocprof_json,
            rocprof_csv,
            amd_counters,
            ncu,
            perf_stat,
            time_trace,
            mlir_timing,
            jit_disasm,
            ptx,
            llvm_ir,
        ),
        *(vyre, report, csv, callgrind, perf_script, folded),
        *(jmh, jmh_csv, benchmarkdotnet, benchmarkdotnet_csv, criterion, criterion_csv, cargo_bench, pyperf),
        *(google_benchmark_csv, hyperfine_csv, nsys_stats, rocprof_stats),
    )
}
FILES = {"binary": _binary, "run": _run, "iree": _iree, "perf-data": _perf_data}
FORMATS = sorted(TEXTS | FILES)


def write_sample(format, path, count=3, more=0):
    if format in FILES:
        FILES[format](path, count, more)
    else:
        Path(path).write_text(TEXTS[format](count, more))
    return Path(path)
