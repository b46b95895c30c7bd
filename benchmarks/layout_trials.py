"""Verdicts of `build` on Lua: when only the order of its objects changes, and with 10% more work."""

import json
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

import optstat

from harness import Figure
from lua_project import FIB, lua_project, makefile

TRIALS = 20
BUDGET = 15
SYSTEM = {"gcc": "gcc -O2"}
# As the program ends, this works until the CPU time has grown by PERCENT. So the truth is known.
PLANTED = """
#include <time.h>
static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}
__attribute__((destructor)) void planted(void) {
  double end = cpu_seconds() * (1 + PERCENT / 100.0);
  while (cpu_seconds() < end)
    for (volatile int step = 0; step < 20000; step++) {}
}
"""


def first_function(runs: list[optstat.Run]) -> str | None:
    (comparison,) = json.loads(optstat.render(optstat.diff(*runs), "json"))["comparisons"]
    parts = (comparison["workloads"][0]["attribution"] or {}).get("parts")
    return parts[0]["name"] if parts else None


def measure(scratch: Path) -> Iterator[Figure]:
    project = lua_project(scratch)
    (project / "planted.c").write_text(f"#define PERCENT 0\n{PLANTED}")
    objects = sorted(f"{source.stem}.o" for source in project.glob("*.c"))
    (project / "Makefile").write_text(makefile(objects))
    for command in ("init -q", "add .", "-c user.name=b -c user.email=b@example.org commit -qm base"):
        subprocess.run(["git", "-C", project, *command.split()], check=True)

    def trial(layouts: int | None = None) -> tuple[dict, list[optstat.Run]]:
        options = {"revisions": ["HEAD"], "run": {"fib": FIB}, "budget": BUDGET, "layouts": layouts}
        runs = optstat.build(project, SYSTEM, scratch / "runs", **options)
        return optstat.diff(*runs, metrics="run_cpu_ns").rows.row(0, named=True), runs

    orders, verdicts = random.Random(1), {None: [], 1: []}
    for _ in range(TRIALS):
        (project / "Makefile").write_text(makefile(orders.sample(objects, len(objects))))
        for layouts, seen in verdicts.items():
            seen.append(trial(layouts)[0]["verdict"])
    false = {layouts: seen.count("regressed") + seen.count("improved") for layouts, seen in verdicts.items()}
    measured = {
        layouts: f"{false[layouts]} of {TRIALS} ({seen.count('unchanged')} unchanged, the rest inconclusive)"
        for layouts, seen in verdicts.items()
    }
    what = "`build` of Lua with its objects in another order: a false verdict"
    yield Figure(what, measured[None], "2 or fewer", false[None] <= 2)
    yield Figure("the same with `--layouts 1`", measured[1], "", None)

    (project / "Makefile").write_text(makefile(objects))
    (project / "planted.c").write_text(f"#define PERCENT 10\n{PLANTED}")
    found = covered = right = 0
    for _ in range(TRIALS):
        row, runs = trial()
        is_found = row["verdict"] == "regressed"
        covers = is_found and row["ratio_low"] <= 1.1 <= row["ratio_high"]
        is_first = first_function(runs) == "planted"
        found, covered, right = found + is_found, covered + covers, right + (covers and is_first)
    what = "a function adds 10%: regressed, the interval covers 1.10, and the function is named first"
    measured_planted = f"{right} of {TRIALS} ({found} regressed, {covered} covered)"
    yield Figure(what, measured_planted, "17 or more", right >= 17)
