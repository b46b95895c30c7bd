"""`show` of a million lines of the report protocol and of Choir, beside a loop of `json.loads`."""

import json
import random
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from harness import OPTSTAT, Figure, python, ratio, side_by_side, times

LINES = 1_000_000
LOOP = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
PHASES = ("compile_ir", "compile_pass", "compile_jit")
Lines = Iterator[dict[str, Any]]


def varied_report() -> Lines:
    """Four tables, with samples, dimensions, lists, text, several lines to a key, and late declarations."""
    number = random.Random(0).randrange
    yield {"meta": {"system": "head", "measurement": "7f3a"}}
    yield {"declare": "run_ns", "unit": "ns", "better": "lower", "noisy": True}
    for step in count():
        module = f"src/unit{step // 40}.c"
        function = {"table": "function", "key": {"module": module, "name": f"parse_item_{step}"}}
        trips = [number(64) for _ in range(number(5))]
        yield function | {"values": {"spills": number(9), "tier": f"O{number(3)}", "loop_trips": trips}}
        yield function | {"values": {"pressure": number(999) / 10, "inlined": number(5) or None}}
        for sample in range(3):
            key = {"name": f"kernel{step // 4}"}
            values = {"run_ns": 40_000 + number(2000), "status": "ok" if step % 1000 else "timeout"}
            yield {"table": "benchmark", "key": key, "sample": step % 4 * 3 + sample, "values": values}
        for core in range(2):
            place = {"key": {"name": "gemm", "dispatch": step // 4}, "dims": {"XCC": step % 4, "SE": core}}
            yield {"table": "counter", **place, "values": {"SQ_WAVES": number(99), "SQ_INSTS": number(10**9)}}
        if step % 40 == 0:
            yield {"declare": "spills", "unit": "count", "better": "lower"}
            yield {"table": "module", "key": {"module": module}, "values": {"globals": number(50)}}


def sparse_report() -> Lines:
    """One line for each function, with only those of 24 counters that are not 0, so few lines are alike."""
    chance = random.Random(0)
    names = [f"pass{number // 3}.num_changed{number % 3}" for number in range(24)]
    for step in count():
        values = {name: chance.randrange(1, 500) for name in names if chance.random() < 0.25}
        key = {"module": f"src/unit{step // 40}.c", "name": f"parse_item_{step}"}
        yield {"table": "function", "key": key, "values": values}


def plain_report() -> Lines:
    """One short line for each function."""
    yield {"declare": "t", "unit": "ns", "better": "lower", "noisy": True}
    for step in count():
        values = {"t": step + 1, "spills": step, "trips": [1, 2]}
        yield {"table": "function", "key": {"name": f"k{step}"}, "values": values}


def varied_choir() -> Lines:
    """Three systems with rows of several metrics, notes and traces, and every field that Choir writes."""
    number = random.Random(0).randrange
    spreads = [(f"{phase}_ns", f"{phase}_p10_ns", f"{phase}_p90_ns") for phase in PHASES]
    spreads += [
        (name, f"{name}_p10", f"{name}_p90") for name in ("compile_alloc_count", "compile_alloc_bytes")
    ]
    of_kernel = ("flops", "moved_bytes", "instructions", "cycles", "code_bytes", "inst_count")
    counts = ("compile_ir_ops", "compile_ir_blocks", "compile_ir_values", "compile_pass_count")
    zeros = dict.fromkeys((*of_kernel, *(name for spread in spreads for name in spread), *counts), 0)

    def spread_of(names: tuple[str, ...]) -> dict[str, int]:
        median = 1000 + number(10**7)
        return dict(zip(names, (median, median - number(999), median + number(999)), strict=True))

    def row(metric: str, unit: str, samples: int) -> dict[str, Any]:
        own = spread_of(("median_ns", "p10_ns", "p90_ns"))
        return {"metric": metric, "unit": unit, "samples": samples, **own, **zeros}

    for step in count():
        for system in ("choir", "clang-O2", "gcc-O3"):
            head = {"schema": "choir.versus/v2", "system": system}
            if step == 0:
                yield head | {"meta": True, "host": "x86_64-linux", "detail": "default pipeline"}
            head["workload"] = f"saxpy_f32_{step}"
            kernel = row("kernel_ns", "ns", 20) | {name: number(10**6) for name in of_kernel}
            extra = {"mca_rthroughput": number(999) / 4} if step % 3 else {"note": "not vectorised"}
            yield head | kernel | extra
            compiled = row("compile_ns", "ns", 5)
            if system == "choir":
                compiled |= {name: figure for spread in spreads for name, figure in spread_of(spread).items()}
                compiled |= {name: number(500) for name in counts}
            yield head | compiled
            if system == "choir" and step % 9 == 0:
                yield head | row("compile_jit_ns", "ns", 5)
                yield head | row("code_bytes", "bytes", 1)
                for sample in range(3):
                    trace = head | {"event": "compile_trace", "sample": sample, "total_ns": number(10**6)}
                    for ordinal, name in enumerate(("cse", "dce", "licm", "inline", "dce", "lower")):
                        ops = {
                            "op_count_before": 90,
                            "op_count_after": 90 - ordinal,
                            "op_count_delta": -ordinal,
                        }
                        timed = {"pass_ordinal": ordinal, "pass_name": name, "pass_ns": number(10**5)}
                        yield trace | timed | {"modified": ordinal > 0} | ops


def plain_choir() -> Lines:
    """One row for each workload, with only the fields that are required."""
    head = {"schema": "choir.versus/v2", "system": "s", "metric": "kernel_ns", "unit": "ns", "samples": 9}
    figures = {"flops": 2, "moved_bytes": 4, "median_ns": 9, "p10_ns": 8, "p90_ns": 99}
    return (head | figures | {"workload": f"k{step}"} for step in count())


INPUTS = {
    "the report protocol, varied": varied_report,
    "the report protocol, other counters on each line": sparse_report,
    "the report protocol, a key on each line": plain_report,
    "Choir, varied": varied_choir,
    "Choir, a workload on each line": plain_choir,
}


def write(path: Path, lines: Lines, length: int = LINES) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in islice(lines, length))


def measure(scratch: Path) -> Iterator[Figure]:
    path = scratch / "lines.jsonl"
    for name, lines in INPUTS.items():
        write(path, lines())
        ours, loop = side_by_side([*OPTSTAT, "show", path], python(LOOP, path), rounds=3)
        what = f"`show` of a million lines of {name}, beside a `json.loads` loop"
        cost = ratio(ours, loop)
        yield Figure(what, f"{cost:.1f}x ({times(ours, loop)})", "3x or less", cost <= 3)
