"""Write the fixed inputs of the golden tests into the working directory."""

import json
import shutil
from pathlib import Path

from bundles import kernels
from support import declare, report, row, sh, write

CODE = Path(__file__).with_name("code")
JITTER = (0, 3, -2, 1, -1, 2, -3, 1, 0, -1)


def jittered(level, spread=1):
    return [level + level * spread * step // 1000 for step in JITTER]


def objects():
    shutil.copytree(CODE, "code")
    for side, flag in (("base", ""), ("head", "-DHEAD")):
        Path(side).mkdir()
        for stem in ("parser", "kernel"):
            sh(f"gcc {flag} -fcf-protection=none -c code/{stem}.c -o {side}/{stem}.o")


def google_benchmark(name, **times):
    entries = [
        {"name": benchmark, "real_time": time, "cpu_time": time - 10, "time_unit": "ns"}
        for benchmark, samples in times.items()
        for time in samples
    ]
    write(name, json.dumps({"context": {}, "benchmarks": entries}))


def benchmarks():
    steady = {"hash": jittered(9000), "copy": jittered(4000, 40)}
    google_benchmark("base.json", sort=jittered(20000), find=jittered(5000), gone=jittered(1000), **steady)
    google_benchmark("base2.json", sort=jittered(20100), find=jittered(4990), gone=jittered(1000), **steady)
    google_benchmark("head.json", sort=jittered(23000), find=jittered(4000), new=jittered(2000), **steady)
    google_benchmark("head2.json", sort=jittered(23100), find=jittered(4010), new=jittered(2000), **steady)


def series():
    for day, step in enumerate(JITTER):
        google_benchmark(
            f"day{day}.json", sort=[(20000 if day < 6 else 26000) + 20 * step], find=[5000 + step]
        )


def lit():
    """One sample a side, so that the tests whose hash stays the same measure the noise."""
    for name, is_head in (("base.lit", False), ("head.lit", True)):
        tests = [
            {
                "name": f"suite :: t{number}.test",
                "code": "FAIL" if is_head and number == 8 else "PASS",
                "metrics": {
                    "exec_time": 1 + is_head * (0.6 if number == 0 else step / 1000),
                    "compile_time": 2 + is_head * (1.2 if number == 0 else step / 500),
                    "size": 1000 + 100 * (is_head and number == 0),
                    "hash": "new" if is_head and number == 0 else f"h{number}",
                },
            }
            for number, step in enumerate(JITTER)
        ]
        write(name, json.dumps({"tests": tests}))


def protocol():
    for name, more in (("base", 0), ("head", 1)):
        report(
            f"{name}.jsonl",
            {"meta": {"system": name, "measurement": "m"}},
            declare("spills", unit="count", better="lower"),
            declare("run_ns", unit="ns", better="lower", noisy=True),
            row("parse", spills=4 + 3 * more, reloads=8, trips=[4, 16 + more], tier="O2"),
            row("emit", spills=2, reloads=5 - more, trips=[1, 2], tier="O1"),
            row("only_" + name, spills=1 + 4 * more, reloads=1, tier="O1"),
            row(
                "broken",
                **({"status": "failed", "message": "ran out of registers"} if more else {"spills": 9}),
            ),
            *(
                row("saxpy", "benchmark", sample=number, run_ns=time)
                for number, time in enumerate(jittered(40000 + 4000 * more, 1 + more))
            ),
        )


def counters():
    for name, more in (("base", 0), ("head", 1)):
        lines = [
            f"{3 * kernel + launch},1,{kernel_name},SQ_C{counter},{100 * (counter + 1) + launch + 30 * more * kernel},10,99"
            for kernel, kernel_name in enumerate(("gemm", "reduce"))
            for launch in range(3)
            for counter in range(6)
        ]
        header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp"
        write(f"{name}_counters.csv", "\n".join([header, *lines]))


def profiles():
    kernels("base.ireeprof", {"matmul": jittered(90000), "softmax": jittered(8000)})
    kernels("head.ireeprof", {"matmul": jittered(60000), "softmax": jittered(8000), "pad": jittered(1000)})


def passes():
    for name, seconds in (("base", 0.5), ("head", 0.75)):
        timings = [("Inliner", seconds), ("CSE", 0.25)]
        entries = [{"wall": {"duration": time}, "name": title, "passes": [{}]} for title, time in timings]
        write(f"{name}_timing.json", json.dumps(entries))
