"""Run the benchmarks, or those that are named, and write their figures to results.md."""

import compileall
import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import optstat

from harness import Unavailable

BENCHMARKS = (
    "show_binary",
    "similar_binaries",
    "sizes_only",
    "many_objects",
    "small_diff",
    "many_metrics",
    "json_lines",
    "replay_overhead",
    "large_corpus",
    "large_diff",
    "superpmi",
    "iree_profile",
    "derived",
    "nsight",
    "static_cost",
    "verdicts",
    "noises",
    "result_files",
    "change_points",
    "large_page",
    "suite",
    "traces",
    "timing_trials",
    "build_overhead",
    "layout_trials",
    "culprit_trials",
    "commit_trials",
    "hotspots",
    "readers",
    "renames",
    "sources",
    "webassembly",
    "explanations",
    "spills",
    "long_functions",
)
OUTCOMES = {True: "met", False: "**missed**", None: ""}
RESULTS = Path(__file__).with_name("results.md")
OPENING = """# All results

`make bench` writes this file, and `make bench ONLY=NAME` one section of it. The machine and the methods are
in [docs/benchmarks.md](../docs/benchmarks.md).
"""
HEADER = "| benchmark | measured | target | |\n| --- | --- | --- | --- |\n"


def table_of(name: str) -> str:
    """Run a benchmark, and return the table of its figures, which are printed as they come."""
    table = HEADER
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OPTSTAT_CACHE_DIR"] = f"{scratch}/cache"
        for figure in import_module(name).measure(Path(scratch)):
            table += (
                row
                := f"| {figure.what} | {figure.measured} | {figure.target} | {OUTCOMES[figure.is_met]} |\n"
            )
            print(row, end="", flush=True)
    return table


def store(name: str, table: str) -> None:
    """Put a benchmark's table in the file of results, and keep those of the others."""
    tables = dict(re.findall(r"(?m)^## (\w+)\n\n((?:\|.*\n)+)", RESULTS.read_text())) | {name: table}
    sections = (f"\n## {each}\n\n{tables[each]}" for each in BENCHMARKS if each in tables)
    RESULTS.write_text(OPENING + "".join(sections))


# The tests' generators of inputs and of a cluster serve here too.
sys.path.append(tests := str(Path(__file__).parents[1] / "tests"))
os.environ["PYTHONPATH"] = tests
# As after any installation, even where PYTHONDONTWRITEBYTECODE is set.
compileall.compile_dir(Path(optstat.__file__).parent, quiet=1)
for name in sys.argv[1:] or BENCHMARKS:
    try:
        store(name, table_of(name))
    except Unavailable as lacking:
        print(f"{name} was not run, since it needs {lacking}; its last figures are kept")
