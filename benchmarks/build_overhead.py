"""`build` of Lua: its stand-in beside a bare make, and its timing of a workload beside hyperfine's."""

import json
import os
import shutil
import statistics
import subprocess
import timeit
from collections.abc import Iterator
from pathlib import Path

import optstat
from optstat.measure.compilers.identity import identify_all
from optstat.measure.compilers.systems import parse_systems
from optstat.measure.process.pool import Pool
from optstat.measure.project.building import built_sides

from harness import OPTSTAT, Figure, Timing, Unavailable, ratio, side_by_side, times
from lua_project import lua_project

ROUNDS = 7
TURNS, RUNS = 15, 20


def build_one_side(project: Path) -> None:
    """Copy and build one side from nothing, and stop before its code is read."""
    with Pool(1) as pool:
        systems = identify_all(pool, parse_systems({"gcc": "gcc -O2"}))
    options = {"command": None, "artifacts": (), "train": None, "jobs": os.cpu_count(), "uses_cache": False}
    with built_sides(project, systems, (), progress=lambda *_: None, **options) as (side,):
        assert side.status == "ok" and not any(compiled.is_cached for compiled in side.compiles)


def measure(scratch: Path) -> Iterator[Figure]:
    project, bare = lua_project(scratch), scratch / "bare"
    shutil.copytree(project, bare)
    make = ["make", "-B", "-C", bare, f"-j{os.cpu_count()}", "CC=gcc"]
    whole = [*OPTSTAT, "build", project, "--with=gcc=gcc -O2", "--no-cache"]
    built, measured, peer = (Timing([], 0) for _ in range(3))
    for _ in range(ROUNDS):
        built.seconds.append(timeit.timeit(lambda: build_one_side(project), number=1))
        for timing, turn in zip(
            (peer, measured), side_by_side(make, whole, rounds=1, cwd=scratch), strict=True
        ):
            timing.seconds.extend(turn.seconds)
    overhead = ratio(built, peer)
    what = "copying Lua and building it through the stand-in, beside a bare `make`"
    yield Figure(what, f"{overhead:.2f}x ({times(built, peer)})", "1.2x or less", overhead <= 1.2)
    what = "the whole `build` of one side, with its start, tables and report"
    yield Figure(what, f"{ratio(measured, peer):.2f}x ({times(measured, peer)})", "", None)
    yield timing_beside_hyperfine(project, bare, scratch)


def timing_beside_hyperfine(project: Path, bare: Path, scratch: Path) -> Figure:
    if not shutil.which("hyperfine"):
        raise Unavailable("hyperfine")
    # The workload runs for 50 ms by its own clock, so that a machine that drifts gives both tools the same.
    workload = "./lua -e 'repeat for i = 1, 1000 do end until os.clock() > 0.05'"
    export, pairs = scratch / "hyperfine.json", []
    for _ in range(TURNS):
        options = {"run": {"spin": workload}, "layouts": 1, "rounds": RUNS, "budget": 1}
        (run,) = optstat.build(project, {"gcc": "gcc -O2"}, scratch / "runs", **options)
        hyperfine = ["hyperfine", "-N", "-w1", f"-r{RUNS}", "--export-json", export, workload]
        subprocess.run(hyperfine, cwd=bare, check=True, capture_output=True)
        (theirs,) = json.loads(export.read_text())["results"]
        ours = run.table("benchmark", samples=True)
        wall, cpu = ours["run_wall_ns"].median() / 1e9, ours["run_cpu_ns"].mean() / 1e9
        pairs.append((wall / theirs["median"], cpu / (theirs["user"] + theirs["system"])))
    wall, cpu = (statistics.median(ratios) - 1 for ratios in zip(*pairs, strict=True))
    what = "a workload of 50 ms, beside hyperfine"
    return Figure(what, f"wall {wall:+.1%}, CPU {cpu:+.1%}", "within 2%", max(abs(wall), abs(cpu)) <= 0.02)
