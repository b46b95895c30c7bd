"""`build --bisect` on histories of 64 commits, of which two do not build and one is a planted regression."""

import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import optstat

from harness import Figure
from histories import history

COMMITS, BROKEN, TRIALS = 64, 2, 10
MAKEFILE = "CFLAGS = -O2\napp: main.o work.o notes.o\n\t$(CC) $^ -o $@\n"
MAIN = '#include <stdio.h>\nunsigned work(void);\nint main(void) { printf("%u\\n", work()); }\n'
# The first loop gives the answer. The second does the planted share of its work again, and keeps nothing.
WORK = """
static __attribute__((noinline)) unsigned steps(unsigned count) {{
  unsigned state = 1;
  while (count--) state = (state ^ state >> 7) * 2654435761u + count;
  return state;
}}
volatile unsigned count = 8000000, extra = {extra}, unused;
unsigned work(void) {{ unused = steps(count / 100 * extra); return steps(count); }}
"""
GROWTH = "void pad(volatile int *p) { " + "".join(f"p[{n}] = p[{n + 1}] * {n}; " for n in range(12)) + "}\n"


def planted(folder: Path, chance: random.Random, *, is_slower: bool) -> tuple[list[str], int]:
    """Make a history, and return its commits and the culprit's position.

    The broken commits are anywhere but at the culprit and its parent, where no search could name it.
    """
    culprit = chance.randrange(1, COMMITS)
    broken = chance.sample([n for n in range(1, COMMITS - 1) if n not in (culprit - 1, culprit)], BROKEN)
    trees = [
        {
            "Makefile": MAKEFILE,
            "main.c": MAIN,
            "work.c": WORK.format(extra=15 if is_slower and n >= culprit else 0)
            + GROWTH * (not is_slower and n >= culprit),
            "notes.c": f"int version(void) {{ return {1000 + n}; }}\n"
            + "#error unfinished\n" * (n in broken),
        }
        for n in range(COMMITS)
    ]
    return history(folder, trees), culprit


def measure(scratch: Path) -> Iterator[Figure]:
    chance = random.Random(1)
    kinds = {
        "size": {"max_total": {"code_bytes": "2%"}},
        "time": {"max_each": {"run_cpu_ns": "5%"}, "run": {"app": "./app"}, "budget": 20},
    }
    for kind, options in kinds.items():
        right, wrong, builds, seconds = 0, 0, [], []
        for trial in range(TRIALS):
            project, log = scratch / f"{kind}{trial}", scratch / f"{kind}{trial}.log"
            ids, culprit = planted(project, chance, is_slower=kind == "time")
            started, command = time.monotonic(), f"echo >> {log}; make"
            found = optstat.bisect(
                project, None, f"{project}-runs", revisions=[ids[0], "main"], command=command, **options
            )
            right += found.commit == ids[culprit]
            wrong += found.commit not in (None, ids[culprit])
            builds.append(len(log.read_text()))
            seconds.append(time.monotonic() - started)
        measured = (
            f"{right} of {TRIALS} found, {wrong} wrong, in {min(builds)} to {max(builds)} builds "
            f"and a median of {statistics.median(seconds):.0f} s"
        )
        what = f"`build --bisect` over {COMMITS} commits, of which {BROKEN} do not build:"
        if kind == "size":
            is_met = right == TRIALS and max(builds) <= 10
            yield Figure(f"{what} a larger function", measured, "all, in 10 builds or fewer", is_met)
        else:
            yield Figure(f"{what} 15% more work", measured, "9 or more", right >= 9)
