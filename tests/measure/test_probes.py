import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import polars as pl
import pytest

import optstat
from optstat.code.containers.detect import read_image
from optstat.code.cost.hot_loop import hot_loop
from optstat.code.cost.mca import CostModel
from optstat.code.textual.ir_counts import ir_size
from optstat.measure.probes import passes
from optstat.measure.probes.pass_logs import gcc_passes

from kernels import spin
from support import Diff, build, compiler_named, current_compiler, has, need, sh, write

ZIG = f"{shlex.quote(sys.executable)} -m ziglang cc"
# Inlining with deletion, a cycle of calls, full unrolling, loop deletion, a switch and vectorisation.
SOURCE = """
static int square(int x) { return x * x; }
int odd(int n); int even(int n) { return n ? odd(n - 1) + square(n) : 1; } int odd(int n) { return n ? even(n - 1) * 3 : 0; }
void scale(float *y, float *x, int n) { for (int i = 0; i < n; i++) y[i] += 2 * x[i] + square(i); }
int fixed(int *v) { int s = 0; for (int i = 0; i < 4; i++) for (int j = 0; j < 3; j++) s += v[i] * v[j]; for (int i = 0; i < s; i++); return s; }
int pick(int k, int a) { switch (k) { case 1: return a; case 2: return even(a); case 7: return a << 2; } return 0; }
"""


def parsed(command):
    sh(f"{command} -o parsed.ll")
    module = llvm.parse_assembly(Path("parsed.ll").read_text())
    return [function for function in module.functions if not function.is_declaration]


def instructions(functions):
    return [i for function in functions for block in function.blocks for i in block.instructions]


def traced(command):
    (run,) = optstat.replay(write("a.c", SOURCE), {"s": command}, "runs", trace=True, force=True)
    return run, run.table("pass"), run.table("module").row(0, named=True)


def test_ir_counts_agree_with_llvm():
    source = """#include <string>
    struct Big { long a[9]; }; struct Pair { double a; int b; };
    Pair f(Big big, int (*g)(int, int), std::string s, ...) { try { s += "x"; } catch (int e) { switch (e) { case 1: g(1, 2); case 5: throw; } } return {}; }"""
    command = f"clang -O0 -S -emit-llvm {write('a.cpp', source)}"
    functions = parsed(command)
    results = sum(str(instruction.type) != "void" for instruction in instructions(functions))
    assert ir_size(Path("parsed.ll").read_text()) == {
        "compile_ir_ops": len(instructions(functions)),
        "compile_ir_blocks": sum(len(list(function.blocks)) for function in functions),
        "compile_ir_values": results + sum(len(list(function.arguments)) for function in functions),
    }


@pytest.mark.parametrize("compiler", ["clang -O2", "clang -O0", f"{ZIG} -O2 -g0", "llvm:O2"], ids=range(4))
def test_a_trace_adds_up(compiler):
    need("clang")
    _, rows, module = traced(compiler)
    assert rows["ordinal"].to_list() == list(range(rows.height))
    assert rows["pass_ns"].min() >= 0
    assert rows["pass_ns"].sum() == pytest.approx(module["pipeline_ns"], rel=0.05)
    counted = rows.drop_nulls(["op_count_before", "op_count_after"])
    assert (counted["op_count_after"] - counted["op_count_before"]).equals(
        counted["op_count_delta"], check_names=False
    )
    assert (rows.filter(modified=0)["op_count_delta"] == 0).all()
    assert rows["op_count_delta"].sum() == module["ir_ops_after"] - module["ir_ops_before"]
    front_end = compiler.replace("llvm:", "clang -")
    assert module["ir_ops_before"] == len(
        instructions(parsed(f"{front_end} -S -emit-llvm -Xclang -disable-llvm-passes a.c -o -"))
    )
    if compiler != "llvm:O2":
        assert module["ir_ops_after"] == len(instructions(parsed(f"{compiler} -S -emit-llvm a.c")))
    if "O2" in compiler:
        vectorised = rows.filter(name="LoopVectorizePass", function="scale")
        assert vectorised["modified"].item() == 1
        assert vectorised["op_count_delta"].item() > 0


def test_a_trace_of_a_current_clang_adds_up_and_names_only_functions():
    clang = f"{current_compiler('clang')} -O2 -g"
    _, rows, module = traced(clang)
    assert rows["pass_ns"].sum() == pytest.approx(module["pipeline_ns"], rel=0.05)
    assert rows["op_count_delta"].sum() == module["ir_ops_after"] - module["ir_ops_before"]
    assert rows.filter(pl.col("modified") == 1)["op_count_delta"].null_count() == 0
    assert module["ir_ops_after"] == len(re.findall(r"(?m)^  [^ #\]]", sh(f"{clang} -S -emit-llvm a.c -o -")))
    named = {name for name in rows["function"].drop_nulls() if not name.startswith("llvm.")}
    assert named == {"square", "odd", "even", "scale", "fixed", "pick"}
    assert set(rows["stage"]) == {"frontend", "optimizer", "backend", "other"}
    assert rows.filter(name="LoopVectorizePass", function="scale")["op_count_delta"].item() > 0


def test_dumps_of_single_functions_give_what_dumps_of_the_module_give(monkeypatch):
    need("clang")
    whole = traced("clang -O2")[1].filter(pl.col("modified").is_not_null())
    monkeypatch.setattr(passes, "_MOST_FOR_MODULE_SCOPE", 0)
    rows = traced("clang -O2")[1]
    parts = rows.filter(pl.col("modified").is_not_null())
    assert parts["name"].equals(whole["name"])
    assert (parts["op_count_delta"] == whole["op_count_delta"]).all()
    assert parts["op_count_delta"].null_count() < 0.1 * parts.height
    assert "(unattributed)" not in rows["name"]


def test_in_process_passes_have_their_allocations():
    need("clang")
    _, rows, _ = traced("llvm:O2")
    assert (
        rows.select(pl.min_horizontal(pl.col("alloc_count", "free_count", "alloc_bytes").min())).item() >= 0
    )
    busy = rows.filter(name="LoopVectorizePass")
    assert (
        busy.filter(function="scale")["alloc_count"].item()
        > 10 * busy.filter(function="pick")["alloc_count"].item()
    )


def test_passes_are_compared_by_name_whatever_their_place():
    write("a.c", SOURCE)
    found = Diff(
        "a.c",
        "--with",
        "a=clang -O1",
        "--with",
        "b=clang -O2",
        "--trace",
        "--table",
        "pass",
        command="replay",
    )
    verdicts = found.verdicts("pass_ns")
    assert (verdicts["a.c InstCombinePass"], verdicts["a.c GVNPass"]) == ("inconclusive", "only_head")
    assert Diff("optstat-runs", "--table", "pass", "--by", "stage").summary("pass_ns")["compared"] == 4


@pytest.mark.parametrize("gcc", ["gcc", "current gcc"])
def test_gcc_gives_its_time_report_and_says_what_it_lacks(gcc):
    run, rows, module = traced(f"{compiler_named(gcc)} -O2")
    assert rows["ggc_bytes"].sum() > 0
    assert rows["pass_ns"].sum() <= module["pipeline_ns"] + 10**7 * rows.height
    assert "op_count_delta" in run.absent


@pytest.mark.parametrize("cpu", ["   0.10 ( 10%)   0.02 (  2%)", ""])
def test_rows_that_span_others_are_left_out_of_gccs_report(cpu):
    names = ("phase parsing", "|name lookup", "callgraph ipa passes", "tree PRE", "TOTAL")
    found = gcc_passes("".join(f" {name:35}:{cpu}   0.25 ( 25%)  1326k ( 73%)\n" for name in names))
    (row,) = found.rows.to_dicts()
    has(
        row,
        name="tree PRE",
        pass_ns=250_000_000,
        pass_cpu_ns=120_000_000 if cpu else None,
        ggc_bytes=1326 * 1024,
    )


def test_allocation_totals_agree_with_dhat(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")  # as for valgrind below: loading a locale allocates
    need("valgrind")
    spin("k.c")
    (run,) = optstat.versus("k.c", {"a": "gcc -O1"}, "runs", rounds=1)
    sh(
        f"valgrind -q --tool=dhat --trace-children=yes --dhat-out-file=dhat.%p gcc -O1 -c {Path('k.c').resolve()}"
    )
    points = [point for file in Path().glob("dhat.*") for point in json.loads(file.read_text())["pps"]]
    row = run.table("benchmark").row(0, named=True)
    assert row["compile_alloc_count"] == pytest.approx(sum(point["tbk"] for point in points), rel=0.01)
    assert row["compile_alloc_bytes"] == pytest.approx(sum(point["tb"] for point in points), rel=0.01)


def test_a_static_compiler_has_no_allocation_counts():
    spin("k.c")
    (run,) = optstat.versus("k.c", {"zig": f"{ZIG} -O2"}, "runs", rounds=1, timeout=300)
    assert run.table("benchmark")["status"].item() == "ok"
    assert "compile_alloc_count" not in run.registry
    assert "static" in run.absent["compile_alloc_count"]


def test_valgrind_counts_one_call_exactly():
    need("valgrind")
    write(
        "k.c",
        '__asm__(".globl optstat_run; .type optstat_run, @function; optstat_run: .rept 1234; nop; .endr; ret; .size optstat_run, . - optstat_run");',
    )
    (run,) = optstat.versus("k.c", {"a": "gcc"}, "runs", rounds=1, valgrind=True)
    assert run.table("benchmark")["kernel_instructions"].item() == 1235


def test_valgrind_counts_a_compile_the_same_each_time():
    need("valgrind")
    write("a.c", "int f(int x) { return x * 3; }")
    runs = optstat.replay("a.c", {"a": "gcc -O0", "b": "gcc -O0", "c": "gcc -O2"}, "runs", valgrind=True)
    same, again, optimising = (run.table("module")["compile_instructions"].item() for run in runs)
    assert 10**6 < same == again < optimising


def test_the_hot_loop_is_the_one_that_takes_the_time():
    need("llvm-mca")
    write(
        "k.c",
        """volatile double v = 3; volatile int n = 20000, few = 3;
        void optstat_run(void) {
          for (int i = few; i; i--) v = v * 2 + v * 3 + v * 4;
          double x = v;
          for (int i = n; i; i--) x = 7 / x;
          v = x < 1e9 ? x : 3;
        }""",
    )
    (run,) = optstat.versus("k.c", {"a": "gcc -O1"}, "runs", rounds=1)
    assembly = sh("gcc -O1 -S k.c -o -")
    (loop,) = [
        body
        for _, body in re.findall(r"(?ms)^(\.L\d+):\n((?:\t[^\n]*\n)*?\t\S+\s[^\n]*\1\n)", assembly)
        if "div" in body
    ]
    mca = ["llvm-mca", f"-mcpu={run.meta['mca_cpu']}"]  # not `native`: an old LLVM does not know a new CPU
    report = subprocess.run(mca, input=loop, capture_output=True, text=True).stdout
    expected = float(re.search(r"Block RThroughput: (\S+)", report)[1])
    assert run.table("benchmark")["mca_rthroughput"].item() == pytest.approx(expected, abs=0.051)


def test_an_aarch64_loop_is_found_and_modelled():
    need("llvm-mca")
    build(
        "a.c",
        "long f(long *v, long n) { long s = 0; for (long i = 0; i < n; i++) s += v[i] * v[i]; return s; }",
        "aarch64-linux-gnu-gcc -O1",
    )
    image = read_image(memoryview(Path("a.o").read_bytes()))
    place = int(re.search(r"(\w+):.*\bmadd\b", sh("aarch64-linux-gnu-objdump -d a.o"))[1], 16)
    loop = hot_loop(image, [image.functions[0].address + place])
    assert [line.split()[0] for line in loop] == ["ldr", "madd", "cmp", "b.ne"]
    assert CostModel("cortex-a72").costs("aarch64", [loop])[loop].throughput >= 1
