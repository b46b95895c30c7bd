"""Known causes, each hidden among flags that have nothing to do with it."""

import math
import random
import re
from pathlib import Path

import pytest

import optstat

from planted import ADD, ALIAS, BRANCH, BUFFER, LEAF, MIX, PRESSURE, SUM, SWITCH
from support import cli, has, need, script, sh, write

NOISE = [
    *("-Wall", "-DNDEBUG", "-DA=1", "-fno-math-errno", "-pipe", "-fno-common", "-Wextra", "-fno-ident"),
    *("-fdata-sections", "-I.", "-funsigned-char", "-fno-asynchronous-unwind-tables", "-std=gnu11", "-DB"),
]
# The compiler and what both sides have, the planted flag, the source, and words of the first sentence.
CAUSES = [
    ("gcc -O2", "-fno-inline", MIX, "`mix` is no longer inlined"),
    ("gcc -O2 -fno-inline", "-finline", MIX, "`mix` is now inlined twice"),
    ("clang -O2", "-fno-inline", MIX, "`mix` is no longer inlined"),
    ("gcc -O3", "-fno-strict-aliasing", ALIAS, "loop at line 3 is no longer vectorised"),
    ("clang -O2", "-fno-strict-aliasing", ALIAS, "loop at line 3 is no longer vectorised"),
    ("gcc -O3 -DRESTRICT=restrict", "-DRESTRICT=", ADD, "loop at line 2 is no longer vectorised"),
    ("clang -O2 -DRESTRICT=restrict -mavx2", "-fno-vectorize", ALIAS, "no longer vectorised"),
    ("gcc -O2", "-funroll-loops", SUM, "loop at line 3 is now unrolled"),
    ("clang -O2", "-fno-unroll-loops", SUM, "loop at line 3 is no longer unrolled"),
    ("gcc -O2", "-funswitch-loops", BRANCH, "is now unswitched"),
    ("gcc -O2 -ffixed-r12 -ffixed-r13 -ffixed-r14", "-ffixed-r15", PRESSURE, "spills more"),
    ("clang -O2", "-m32", PRESSURE, "It spills more (spills went 0 → "),
    ("gcc -O2 -fno-stack-protector", "-fstack-protector-strong", BUFFER, "now has a stack protector"),
    ("clang -O2", "-fstack-protector-all", LEAF, "now has a stack protector"),
    ("gcc -O2", "-fno-omit-frame-pointer", BUFFER, "now has a frame pointer"),
    ("clang -O2", "-fno-omit-frame-pointer", LEAF, "now has a frame pointer"),
    ("gcc -O2", "-fno-jump-tables", SWITCH, "no longer goes through a jump table"),
    ("clang -O2", "-fno-jump-tables", SWITCH, "no longer goes through a jump table"),
]


def explained(source, base, head, *flags):
    need(base.split()[0].removesuffix(":O1").replace("llvm", "clang"))
    optstat.replay(write("k.c", source), {"base": base, "head": head}, "runs", force=True)
    return cli("explain", "runs/base", "runs/head", "f", "--format=json", *flags).json


def size_by(command):
    """Of f, when a printed command is run."""
    output = Path("again.o").absolute()
    sh(f"sh {write('again.sh', f'{command.rpartition(chr(32))[0]} {output}')}")
    return sum(int(line.split()[1], 16) for line in sh(f"nm -S {output}").splitlines() if line.endswith(" f"))


@pytest.mark.parametrize(("base", "flag", "source", "words"), CAUSES, ids=[f"{c[0]} {c[1]}" for c in CAUSES])
def test_a_planted_cause_is_named(base, flag, source, words):
    flags = random.Random(base + flag).sample([*NOISE, flag], len(NOISE) + 1)
    found = explained(source, base, f"{base} {' '.join(flags)}", "--bisect")
    has(found["cause"], flags=[flag], share=1)
    assert words in found["sentences"][0]
    assert 1 <= len(found["sentences"]) <= 3


def test_O3_is_looked_into_and_both_commands_give_what_they_say():
    found = explained(BRANCH, "gcc -O2", "gcc -O3", "--bisect")
    has(found["cause"], flags=["-funswitch-loops"], level="-O3", **{"pass": None})
    without, with_it = found["cause"]["trials"]
    assert "-funswitch-loops" in with_it["command"] and "-funswitch-loops" not in without["command"]
    assert size_by(without["command"]) == without["value"] < with_it["value"] == size_by(with_it["command"])


def test_a_flag_that_was_dropped_and_two_that_need_each_other():
    found = explained(SUM, "gcc -O2 -funroll-loops -Wall", "gcc -O2 -pipe", "--bisect")["cause"]
    has(found, flags=["-funroll-loops"], removed=["-funroll-loops"])
    source = "int f(int x) {\n#if defined(P) && defined(Q)\nx = x * x / 7;\n#endif\nreturn x; }"
    found = explained(source, "gcc -O2", f"gcc -O2 -DP {' '.join(NOISE)} -DQ", "--bisect")["cause"]
    has(found, flags=["-DP", "-DQ"], share=1)


@pytest.mark.parametrize("place", [0, 21, 63])
def test_one_cause_among_n_flags_takes_about_2_log_n_compiles(place):
    log = Path("log").absolute()
    counting = script("cc", f'echo "$@" >> {log}; exec gcc "$@"')
    flags = [f"-DN{n}" for n in range(64)]
    flags[place] = "-funroll-loops"
    optstat.replay(
        write("k.c", SUM), {"a": f"{counting} -O2", "b": f"{counting} -O2 {' '.join(flags)}"}, "runs"
    )
    log.unlink()
    assert cli("explain", "runs/a", "runs/b", "f", "--bisect", "--format=json").json["cause"]["flags"] == [
        flags[place]
    ]
    assert sum("k.c" in line for line in log.read_text().splitlines()) <= 2 * math.log2(64)


@pytest.mark.parametrize(
    ("base", "head", "source", "expected"),
    [
        ("clang -O2 -fno-unroll-loops", "clang -O2", SUM, "Unroll"),
        ("clang -O2 -fno-vectorize -fno-unroll-loops", "clang -O2 -fno-unroll-loops", ALIAS, "LoopVectorize"),
        ("clang -O2", "clang -O3", BRANCH, "Unswitch"),
        ("llvm:O1", "llvm:O2", ALIAS, "(?i)vectorize"),
    ],
)
def test_the_llvm_pass_is_named(base, head, source, expected):
    assert re.search(expected, explained(source, base, head, "--bisect")["cause"]["pass"])


def test_O3_is_looked_into_under_Werror():
    assert explained(BRANCH, "gcc -O2 -Werror", "gcc -O3 -Werror", "--bisect")["cause"]["flags"] == [
        "-funswitch-loops"
    ]


def test_from_O0_the_pass_is_one_that_goes_the_way_of_the_change():
    found = explained(
        SUM.replace("s * 3 +", "s +").replace("long *", "int *"), "clang -O0", "clang -O2", "--bisect"
    )
    assert "LoopVectorize" in found["cause"]["pass"] and found["sentences"][0].startswith(
        "base does not optimise"
    )


ZERO = "void f(int *a, int n) {\n for (int i = 0; i < n; i++) a[i] = 0; }"
POINTERS = "extern int (*t[])(int);\nint f(int i) { return t[i](1); }"
RESTRICT = "void f(float *R a, float *R b) {\n for (int i = 0; i < 1024; i++) a[i] += b[i]; }"


@pytest.mark.parametrize(
    ("source", "base", "head", "first", "never"),
    [
        (
            ALIAS,
            "aarch64-linux-gnu-gcc -O2",
            "aarch64-linux-gnu-gcc -O3",
            "line 3 is now vectorised",
            "spills",
        ),
        (BRANCH, "aarch64-linux-gnu-gcc -O2", "aarch64-linux-gnu-gcc -O3", "is now unswitched", "spills"),
        (
            SWITCH,
            "aarch64-linux-gnu-gcc -O2 -fno-jump-tables",
            "aarch64-linux-gnu-gcc -O2",
            "jump table",
            "spills",
        ),
        (SWITCH, "gcc -O2 -fno-pie -fno-jump-tables", "gcc -O2 -fno-pie", "jump table", "spills"),
        (SWITCH, "gcc -O0", "gcc -O2", "base does not optimise", "jump table"),
        (POINTERS, "gcc -O1", "clang -O2", "now makes a tail call at line 2", "switch"),
        (ZERO, "gcc -O1", "gcc -O2", "now calls `memset`", "split"),
        (ZERO, "gcc -O3", "clang -O2", "", "split"),
        (
            RESTRICT,
            "clang -O2 -DR=restrict",
            "clang -O2 -DR=",
            "vectorised, but now has a scalar copy",
            "remark",
        ),
        (RESTRICT, "gcc -O3 -DR=restrict", "gcc -O3 -DR=", "possible aliasing", "remark"),
    ],
    ids=range(10),
)
def test_what_only_looks_like_a_cause_is_not_told(source, base, head, first, never):
    sentences = explained(source, base, head)["sentences"]
    assert first in sentences[0] and never not in " ".join(sentences)
