"""Whether traces and allocation counts add up, beside figures from other runs and from valgrind's DHAT."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import optstat

from harness import Figure, Unavailable

TRIALS = 15
SYSTEMS = {"gcc": "gcc -O2", "clang": "clang -O2", "jit": "llvm:O2"}
EMPTY_RUN = "\nvoid optstat_run(void) {}\n"


def measure(scratch: Path) -> Iterator[Figure]:
    if not all(map(shutil.which, ("clang", "valgrind"))):
        raise Unavailable("clang and valgrind")
    source = scratch / "image.c"
    corpus = Path(optstat.__file__).parent / "measure/demo_corpus"
    shutil.copy(corpus / "tilekit.h", scratch)
    source.write_text((corpus / "image.c").read_text() + EMPTY_RUN)

    traced = {name: SYSTEMS[name] for name in ("clang", "jit")}
    trials = [optstat.replay(source, traced, scratch / "traces", trace=True, jobs=1) for _ in range(TRIALS)]
    for runs in zip(*trials, strict=True):
        rows = pl.concat(
            run.table("module").hstack(run.table("pass").select("pass_ns", "op_count_delta").sum())
            for run in runs
        )
        command = f"`{SYSTEMS[runs[0].name]}`"
        for whole, words in (
            ("pipeline_ns", "the traced pipeline"),
            ("compile_pass_ns", "an untraced pipeline"),
        ):
            if whole in rows.columns:
                error = statistics.median(rows["pass_ns"] / rows[whole]) - 1
                yield Figure(
                    f"{command}: self times beside {words}", f"{error:+.1%}", "within 5%", abs(error) <= 0.05
                )
        deltas, change = rows.select("op_count_delta", pl.col("ir_ops_after") - pl.col("ir_ops_before")).row(
            0
        )
        yield Figure(
            f"{command}: op-count deltas beside the module's change",
            f"{deltas:+} against {change:+}",
            "equal",
            deltas == change,
        )

    for run in optstat.versus(source, SYSTEMS, scratch / "allocations", rounds=1):
        ours = run.table("benchmark").select("compile_alloc_count", "compile_alloc_bytes").row(0)
        theirs = (
            in_process_dhat(source)
            if run.name == "jit"
            else dhat([*SYSTEMS[run.name].split(), "-c", source], scratch)
        )
        errors = [mine / other - 1 for mine, other in zip(ours, theirs, strict=True)]
        measured = "{:+.2%} calls, {:+.2%} bytes".format(*errors)
        yield Figure(
            f"`{SYSTEMS[run.name]}`: allocations beside DHAT",
            measured,
            "within 1%",
            max(map(abs, errors)) <= 0.01,
        )


def dhat(command: list, folder: Path) -> tuple[int, int]:
    tool = ["valgrind", "-q", "--tool=dhat", "--trace-children=yes", "--dhat-out-file=dhat.%p"]
    subprocess.run([*tool, *command], cwd=folder, check=True, env={**os.environ, "PYTHONHASHSEED": "0"})
    points = []
    for file in folder.glob("dhat.*"):
        points += json.loads(file.read_text())["pps"]
        file.unlink()
    return sum(point["tbk"] for point in points), sum(point["tb"] for point in points)


def in_process_dhat(source: Path) -> tuple[int, int]:
    """The worker with its measured compile, less the worker without it."""
    front_end = ["clang", "-O2", "-Xclang", "-disable-llvm-passes", "-c", "-emit-llvm", source, "-o", "in.bc"]
    subprocess.run(front_end, cwd=source.parent, check=True)
    script = """
import sys
from optstat.measure.workers import llvm as worker
code = open("in.bc", "rb").read()
machine = worker._machine_for(code, 2)
for source in (worker._WARM_UP.encode(), code)[: int(sys.argv[1])]:
    worker._compiled(source, 2, machine)
"""
    without, whole = (dhat([sys.executable, "-c", script, count], source.parent) for count in "12")
    return whole[0] - without[0], whole[1] - without[1]
