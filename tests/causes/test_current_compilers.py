"""Bisection with a current gcc and clang, whose flags and names of passes are not those of older ones."""

import re
import subprocess

import optstat
from optstat.causes.bisect.pass_search import matching_limits

from support import cli, current_compiler, has, need, write

MAY_OVERLAP = "void f(int *a, int *b, int n) { for (int i = 0; i < n; i++) a[i] += b[i]; }"
INLINED = """static int step(int s, int x) { return s * 3 + x * x / 7; }
int f(const int *a, int n) {
  int s = 0;
  for (int i = 0; i < n; i++) s = step(s, a[i]);
  return s;
}"""


def cause(source, base, head):
    optstat.replay(write("k.c", source), {"base": base, "head": head}, "runs")
    return cli("explain", "runs/base", "runs/head", "f", "--bisect", "--format=json").json["cause"]


def test_a_level_of_gcc_is_split_into_its_flags():
    gcc = current_compiler("gcc")
    has(
        cause(MAY_OVERLAP, f"{gcc} -O2 -Werror", f"{gcc} -O3 -Werror"),
        flags=["-fvect-cost-model=dynamic"],
        level="-O3",
    )


def test_the_flag_and_the_pass_of_clang_are_named():
    clang = current_compiler("clang")
    found = cause(INLINED, f"{clang} -O2 -fno-unroll-loops -Wall", f"{clang} -O2")
    assert found["flags"] == ["-fno-unroll-loops"]
    assert re.fullmatch(r"(?i)loop-?unroll\w* on f", found["pass"])


def test_an_old_and_a_current_clang_are_stopped_in_step():
    need("clang")
    flags = ["-O2", "-c", write("k.c", INLINED), "-mllvm", "-opt-bisect-limit=-1"]
    logs = (
        subprocess.run([clang, *flags], capture_output=True, text=True, check=True).stderr
        for clang in ("clang", current_compiler("clang"))
    )
    old, new = (re.findall(r"running pass \(\d+\) (.*)", log) for log in logs)
    points = matching_limits(old, new)
    assert len(old) + len(new) - len(points) > 0.85 * len(old)  # A shared run raises both limits at once.
    last_old, last_new = (
        max(limit for limit, run in enumerate(runs, 1) if re.fullmatch(r"(?i)inline(rPass)? on \(f\)", run))
        for runs in (old, new)
    )
    assert all((base >= last_old) == (head >= last_new) for base, head in points)
