"""Run the benchmarks, or those that are named, and print the table that docs/benchmarks.md holds."""

import compileall
import os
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

# The tests' generators of inputs and of a cluster serve here too.
sys.path.append(tests := str(Path(__file__).parents[1] / "tests"))
os.environ["PYTHONPATH"] = tests
# As after any installation, even where PYTHONDONTWRITEBYTECODE is set.
compileall.compile_dir(Path(optstat.__file__).parent, quiet=1)
print("| benchmark | measured | target | |\n| --- | --- | --- | --- |")
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OPTSTAT_CACHE_DIR"] = f"{scratch}/cache"
        try:
            for figure in import_module(name).measure(Path(scratch)):
                print(
                    f"| {figure.what} | {figure.measured} | {figure.target} | {OUTCOMES[figure.is_met]} |",
                    flush=True,
                )
        except Unavailable as lacking:
            print(f"| {name} | not run: needs {lacking} | | |")
