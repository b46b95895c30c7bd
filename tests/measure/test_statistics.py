"""LLVM's statistics over a corpus or a folder, and the order and the sum of untested pass times."""

import gzip
import json
from pathlib import Path

import pytest

import optstat
from optstat.measure.probes.pass_logs import gcc_passes

from support import Diff, build, cli, compiler_named, declare, has, need, report, row, script, write

# This clang counts as one that was built with statistics would: it writes SOURCE.stats beside the object.
COUNTING = r"""
for word; do case $word in *.c) source=$word;; esac; output=$word; done
case "$source $*" in *b.c*-DBREAK*) exit 1;; esac
clang "$@" || exit
case "$*" in *-save-stats=obj*)
  case "$*" in *-O2*) scale=10;; *) scale=1;; esac
  printf '{\n\t"gvn.NumGVNLoad": %d,\n\t"licm.NumHoisted": 1,\n\t"time.pass.GVN.wall": 1.0e-03\n}\n' \
    $(($(wc -l < "$source") * scale)) > "$(dirname "$output")/$(basename "$source" .c).stats";;
esac
"""


@pytest.fixture
def corpus():
    need("clang")
    script("cc", COUNTING)
    write("src/a.c", "int a;\n")
    write("src/b.c", "int b;\nint c;\n")


def counts(diff):
    return {entry["key"]["name"]: (entry["base"], entry["head"]) for entry in diff.rows("count")}


def replayed(*arguments):
    return Diff("src", "-o", "runs", *arguments, command="replay")


def test_counters_are_summed_also_where_the_compiles_are_cached(corpus):
    systems = ("--with", "base=./cc -O1", "--with", "head=./cc -O2")
    replayed(*systems)
    assert counts(replayed(*systems, "--stats")) == {"gvn.NumGVNLoad": (3, 30)}
    assert optstat.read("runs/base").table("statistic").rows() == [
        ("gvn.NumGVNLoad", 3),
        ("licm.NumHoisted", 2),
    ]
    part = replayed("--against", "runs/base", "--with", "head=./cc -O2", "--stats", "--only", "b")
    assert counts(part) == {"gvn.NumGVNLoad": (2, 20)}


def test_a_module_that_fails_on_one_side_is_in_neither_sum(corpus):
    diff = replayed("--with", "base=./cc -O1", "--with", "head=./cc -O2 -DBREAK", "--stats")
    assert counts(diff) == {"gvn.NumGVNLoad": (1, 10)}
    assert "leave out b.c" in diff.warnings


@pytest.mark.parametrize("age", ["", "current "])
def test_a_compiler_without_statistics_is_named(corpus, age):
    clang, gcc = compiler_named(f"{age}clang"), compiler_named(f"{age}gcc")
    diff = replayed("--with", f"base={clang} -O1", "--with", f"head={gcc} -O1", "--stats")
    assert "base: --stats counted nothing: the compiler was built without statistics" in diff.warnings
    assert "head: --stats counted nothing: only clang" in diff.warnings
    cli("diff", "runs", "--table", "statistic").refuses("built without statistics")


def test_a_folder_of_statistics_is_summed():
    def statistics(count):
        return json.dumps({"gvn.NumGVNLoad": count}, indent=1) + "\n"

    write("old/a.stats", statistics(1) + statistics(2))
    write("old/deep/b.json", statistics(4))
    write("old/notes.json", '{"about": 1}')
    write("new/a.stats", "{\n}\n")
    write("new/deep/b.json", statistics(8))
    diff = Diff("old", "new")
    assert counts(diff) == {"gvn.NumGVNLoad": (7, 8)} and not diff.warnings
    Path("new/c.stats.gz").write_bytes(gzip.compress(statistics(16).encode()))
    diff = Diff("old", "new")
    assert counts(diff) == {"gvn.NumGVNLoad": (7, 24)} and "only one side has c.stats.gz" in diff.warnings
    build("old/a.c", "int f(void) { return 1; }")
    run = optstat.read("old")
    assert run.table("statistic").rows() == [("gvn.NumGVNLoad", 3)] and run.table("function").height == 1
    write("new/cut.stats", '{\n"gvn.NumGVNLoad": 1,')
    cli("show", "new").refuses("cut.stats")


def test_a_strict_gate_does_not_pass_sums_over_different_files():
    for file in ("old/a", "old/b", "new/a"):
        write(f"{file}.stats", '{"regalloc.NumSpills": 3}')
    gate = ("--declare", "count=lower", "--max-each", "count=0", "--strict")
    assert cli("diff", "old", "new", *gate).status == 1
    write("new/b.stats", '{"regalloc.NumSpills": 3}')
    assert cli("diff", "old", "new", *gate).status == 0


def test_untested_passes_are_listed_by_their_absolute_change():
    for side, times in {"old": (10, 9000, 0, 500), "new": (400, 7000, 1000, 600)}.items():
        key = {"module": "m", "ordinal": 0, "function": "f"}
        report(
            f"{side}.jsonl",
            declare("pass_ns", unit="ns", better="lower", noisy=True),
            *(row(name, "pass", key=key, pass_ns=time) for name, time in zip("abcd", times, strict=True)),
        )
    assert [entry["key"]["name"] for entry in Diff("old.jsonl", "new.jsonl").rows("pass_ns")] == list("bcad")


@pytest.mark.parametrize(
    ("total", "rest", "pipeline"), [("0.10", [70_000_000], 100_000_000), ("0.02", [], 30_000_000)]
)
def test_the_passes_of_gcc_add_up_to_its_pipeline(total, rest, pipeline):
    passes = gcc_passes(
        f" tree PRE : 0.01 ( 5%) 46k ( 1%)\n expand : 0.02 ( 9%) 1k ( 1%)\n TOTAL : {total} 4753k\n"
    )
    assert passes.rows["pass_ns"].to_list() == [10_000_000, 20_000_000, *rest]
    has(passes.totals, pipeline_ns=pipeline)


@pytest.mark.parametrize("tool", ["opt", "llc"])
def test_the_tools_of_llvm_give_their_counters(tool):
    need(tool)
    write("src/f.ll", "define i32 @f() {\n  ret i32 1\n}\n")
    # With statistics, the tool appends them to this file, after any report of its timers.
    text = '=== timers ===\\n{\\n\\t"gvn.NumGVNLoad": 5\\n}\\n'
    appending = (
        f"""for word; do case $word in -info-output-file=*) printf '{text}' > "${{word#*=}}";; esac; done"""
    )
    script("counting", f'{tool} "$@" || exit\n{appending}')
    counting, release = optstat.replay("src", {"a": "./counting -O2 -stats", "b": f"{tool} -O2"}, stats=True)
    assert counting.table("statistic").rows() == [("gvn.NumGVNLoad", 5)]
    assert "built without statistics" in release.warnings[-1]
