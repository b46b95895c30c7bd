"""Verdicts on this machine's own noise: one compiler against itself, and against 10% more work."""

from collections.abc import Iterator
from pathlib import Path

import optstat

from harness import Figure

TRIALS = 20
BUDGET = 20
KERNEL = """
static float x[STEPS], y[STEPS];
void optstat_setup(void) { for (int i = 0; i < STEPS; i++) x[i] = i % 7; }
void optstat_run(void) {
  for (int pass = 0; pass < PASSES; pass++) {
    for (int i = 0; i < STEPS; i++) y[i] = 0.5f * y[i] + x[i];
    __asm__ volatile("" : : "r"(y) : "memory");
  }
}
"""


def measure(scratch: Path) -> Iterator[Figure]:
    (scratch / "k.c").write_text(KERNEL)
    passes = {"base": 100, "same": 100, "more": 110}
    systems = {name: f"gcc -O2 -DSTEPS=2048 -DPASSES={count}" for name, count in passes.items()}

    def trial(head: str) -> dict:
        pair = {name: systems[name] for name in ("base", head)}
        runs = optstat.versus(scratch / "k.c", pair, scratch / "runs", budget=BUDGET)
        return optstat.diff(*runs, metrics="kernel_ns").rows.row(0, named=True)

    false = sum(trial("same")["verdict"] in ("regressed", "improved") for _ in range(TRIALS))
    yield Figure(
        "`versus` of gcc against itself: a false verdict", f"{false} of {TRIALS}", "2 or fewer", false <= 2
    )
    rows = [trial("more") for _ in range(TRIALS)]
    right = sum(
        row["verdict"] == "regressed" and row["ratio_low"] <= 1.1 <= row["ratio_high"] for row in rows
    )
    what = "the same with 10% more work: regressed, and the interval covers 1.10"
    yield Figure(what, f"{right} of {TRIALS}", "17 or more", right >= 17)
