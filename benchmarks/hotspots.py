"""The hotspots of Lua against `perf report` and `callgrind_annotate`."""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from optstat.measure.layouts.schedule import Layouts
from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Side, Tree
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.profiling import profile_workloads
from optstat.model.run import Run

from harness import Figure, Unavailable

_SCRIPTS = {
    "fib": "local function f(n) if n < 2 then return n end return f(n - 1) + f(n - 2) end print(f(28))",
    "sort": """local t, x = {}, 1
        for i = 1, 30000 do
          x = (x * 1103515245 + 12345) % 2147483648; t[i] = string.format("%x-%d", x, i)
        end
        table.sort(t) print(#table.concat(t))""",
}
_OTHER_PROGRAMS = ("luac.c", "onelua.c", "ltests.c")
# Lua would otherwise seed its hashes and its sorting by the clock.
_FLAGS = ("-O2", "-DLUA_USE_POSIX", "-Dluai_makeseed(L)=0", "-Dl_randomizePivot()=0")
_PERF_RUNS = 40
_LARGEST, _MOST_POINTS = 5, 5


def measure(scratch: Path) -> Iterator[Figure]:
    lua = Path(os.environ.get("CORPUS", ""))
    if not (lua / "lvm.c").exists():
        raise Unavailable("CORPUS, the folder of Lua's sources")
    if not (shutil.which("perf") and shutil.which("valgrind")):
        raise Unavailable("perf and valgrind")
    tree = Tree(scratch / "tree", scratch / "parked", scratch / "spare")
    tree.parked.mkdir()
    sources = [path for path in lua.glob("*.c") if path.name not in _OTHER_PROGRAMS]
    subprocess.run(["gcc", *_FLAGS, *sorted(sources), "-lm", "-o", tree.parked / "lua"], check=True)
    side = Side("gcc", tree, None, artifacts=("lua",))
    for name, text in _SCRIPTS.items():
        (tree.parked / f"{name}.lua").write_text(text)
        command = WorkloadCommand(name, f"./lua {name}.lua")
        with closing(Launcher()) as launcher:
            options = {"valgrind": True, "seconds": 5, "timeout": 60, "progress": lambda *_: None}
            (run,) = profile_workloads([side], [command], Layouts([side], 1, launcher), **options).values()
        with tree.in_place() as root:
            yield _against_perf(run, command, root)
            yield _against_callgrind(run, command, root)


def _against_perf(run: Run, command: WorkloadCommand, root: Path) -> Figure:
    samples = run.table("hotspot", samples=True).drop_nulls("self_ns")
    ours = Counter({name: rows["self_ns"].sum() for (name,), rows in samples.group_by("name")})
    loop = f"for i in $(seq {_PERF_RUNS}); do {command.command}; done"
    _output(f"perf record -q -e cpu-clock -o perf.data sh -c '{loop}'", root)
    report = _output("perf report --stdio -n --comms lua --sort sym", root)
    theirs = Counter[str]()
    for count, mode, symbol in re.findall(r"(?m)^ *[\d.]+% +(\d+) +\[(.)\] ([^\s.@]+)", report):
        theirs["[kernel]" if mode == "k" else _plain(symbol)] += int(count)
    ours = sum((Counter({_plain(name): time}) for name, time in ours.items()), Counter())
    largest = {name for counts in (ours, theirs) for name, _ in counts.most_common(_LARGEST)}
    shares = {name: [100 * counts[name] / counts.total() for counts in (ours, theirs)] for name in largest}
    gap, name = max((abs(first - second), name) for name, (first, second) in shares.items())
    return Figure(
        f"the five largest shares of `self_ns` in Lua's `{command.name}`, against `perf report`",
        f"{gap:.1f} points at most: `{name}` has {shares[name][0]:.1f}% against {shares[name][1]:.1f}%",
        f"within {_MOST_POINTS} points",
        gap <= _MOST_POINTS,
    )


def _against_callgrind(run: Run, command: WorkloadCommand, root: Path) -> Figure:
    rows = run.table("hotspot").filter(binary="lua").drop_nulls("self_instructions")
    ours = {name: count for name, count in rows.select("name", "self_instructions").rows() if name != "[lua]"}
    _output(
        f"valgrind --tool=callgrind --show-below-main=yes --callgrind-out-file=out {command.command}", root
    )
    listing = _output("callgrind_annotate --threshold=100 --auto=no out", root)
    theirs = Counter[str]()
    for count, name in re.findall(r"(?m)^ *([\d,]+) \(.*?%\) +[^:\n]*:([A-Za-z_]\w*).*/lua\]$", listing):
        theirs[name] += int(count.replace(",", ""))
    names = ours.keys() | theirs.keys()
    gaps = {name: abs(ours.get(name, 0) - theirs[name]) for name in names if ours.get(name) != theirs[name]}
    return Figure(
        f"`self_instructions` in Lua's `{command.name}`, against `callgrind_annotate`",
        f"{len(names) - len(gaps)} of {len(names)} functions equal"
        + "".join(f"; `{name}` differs by {gap:,}" for name, gap in sorted(gaps.items())),
        "all equal",
        not gaps,
    )


def _plain(symbol: str) -> str:
    """The two tools may pick different aliases of a function in libc, as in `__GI___libc_malloc`."""
    return re.sub(r"^(_*GI)?_*(libc_)?", "", symbol).replace("memmove", "memcpy")


def _output(command: str, root: Path) -> str:
    variables = {**os.environ, "PWD": str(root)}
    done = subprocess.run(command, shell=True, cwd=root, env=variables, capture_output=True, check=True)
    return done.stdout.decode()
