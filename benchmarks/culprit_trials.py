"""Culprits that `explain --bisect` names in a program of 25 files: with one planted, and with none."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import optstat

from harness import Figure

TRIALS = 10
STAGES = 22
BASE = "gcc -O2 -fno-strict-aliasing"
# These flags change the code of most files, and the time of none.
HARMLESS = "-fcf-protection=full -fno-omit-frame-pointer -fstack-protector-strong -fno-plt"
STAGE = """
unsigned stage{n}(unsigned x) {{
  for (int i = 0; i < 500000; i++) x = (x ^ x >> {shift}) * {factor}u + i;
  return x;
}}
"""
# Each store of a float makes a round trip through memory with -ffloat-store, and no other file has any.
FILTER = """
unsigned filter(unsigned x) {
  double level = x & 255;
  for (int i = 0; i < 1500000; i++) { double half = level * 0.5; level = half + (i & 7); }
  return x + (unsigned)level;
}
"""
# With -fstrict-aliasing, the store through the other pointer is taken not to change the count.
PUNNED = """
__attribute__((noipa)) static int store(int *count, short *low) { *count = 1; *low = 2; return *count; }
unsigned punned(unsigned x) { int count; return x + store(&count, (short *)&count); }
"""
MAKEFILE = """
app: main.o libstages.a
\t$(CC) -o $@ $^
libstages.a: $(patsubst %.c,%.o,$(wildcard src/*.c))
\t$(AR) rcs $@ $^
"""


def planted_project(folder: Path) -> Path:
    (folder / "src").mkdir(parents=True)
    sources = {f"stage{n}": STAGE.format(n=n, shift=5 + n, factor=2654435761 + 2 * n) for n in range(STAGES)}
    sources |= {"filter": FILTER, "punned": PUNNED}
    for name, text in sources.items():
        (folder / "src" / f"{name}.c").write_text(text)
    declared = "".join(f"unsigned {name}(unsigned);\n" for name in sources)
    calls = "".join(f"  x = {name}(x);\n" for name in sources)
    body = f'int main(void) {{\n  unsigned x = 1;\n{calls}  printf("%u\\n", x);\n}}\n'
    (folder / "main.c").write_text(f"#include <stdio.h>\n{declared}{body}")
    (folder / "Makefile").write_text(MAKEFILE)
    return folder


def measure(scratch: Path) -> Iterator[Figure]:
    project = planted_project(scratch / "planted")

    def trials(flags: str) -> tuple[list[dict], str]:
        causes, seconds = [], []
        for _ in range(TRIALS):
            # So few rounds leave the verdict open, and so the bisection has to judge for itself.
            systems = {"base": BASE, "head": f"{BASE} {flags}"}
            options = {"run": {"app": "./app"}, "rounds": 3, "budget": 1, "force": True}
            runs = optstat.build(project, systems, scratch / "runs", **options)
            started = time.monotonic()
            explanation = optstat.explain(*runs, "app", bisect=True)
            seconds.append(time.monotonic() - started)
            causes.append(json.loads(optstat.render(explanation, "json"))["cause"])
        return causes, f"{sorted(seconds)[TRIALS // 2]:.0f} s each"

    planted = {
        "a flag that slows one file of 25": ("-ffloat-store", "src/filter.c"),
        "a flag that miscompiles one file of 25": ("-fstrict-aliasing", "src/punned.c"),
    }
    for what, (flag, module) in planted.items():
        causes, taken = trials(f"{HARMLESS} {flag}")
        right = sum((cause["modules"], cause["flags"]) == ([module], [flag]) for cause in causes)
        wrong = sum(
            cause["modules"] not in (None, [module]) or cause["flags"] not in (None, [flag])
            for cause in causes
        )
        measured = f"{right} of {TRIALS} ({wrong} wrong; {taken})"
        yield Figure(f"`explain --bisect` names {what}, and the file", measured, "all", right == TRIALS)
    causes, taken = trials(HARMLESS)
    clear = sum(not (cause["modules"] or cause["flags"] or cause["pass"]) for cause in causes)
    measured = sum(cause["samples"] > 0 for cause in causes)
    what = "the same with only harmless flags names no culprit"
    yield Figure(what, f"{clear} of {TRIALS} ({measured} measured afresh; {taken})", "all", clear == TRIALS)
