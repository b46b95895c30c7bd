import shutil
from pathlib import Path

import pytest

import optstat
from optstat.code.functions.names import without_brackets

from support import Diff, build, cli, data_file, declare, has, need, report, row, script, sh, write

SOURCE = """#include "k.h"
static unsigned mix(unsigned x) { x ^= x >> 15; x *= K; x ^= x >> 12; return x * 0x297a2d39; }
unsigned hash(unsigned a, unsigned b) {
  unsigned first = mix(a);
  return first + mix(b + 7);
}
int steady(int x) { return x + 1; }
long hash_all(const long *a, long n) {
  long s = 0;
  for (long i = 0; i < n; i++)
    s = s * 3 + a[i];
  return s;
}"""


@pytest.fixture
def runs():
    """The compiler is a script that logs each time it is run."""
    write("k.h", "#define K 0x2c1b3c6d")
    cc = script("cc", f'echo "$@" >> {Path("log").absolute()}; exec gcc "$@"')
    optstat.replay(
        write("k.c", SOURCE), {"a": f"{cc} -O2 -fno-inline", "b": f"{cc} -O2 -funroll-loops"}, "runs"
    )
    Path("log").unlink()
    return "runs/a", "runs/b"


def explain(*arguments):
    return cli("explain", *arguments, "--format=json").json


def sizes(path):
    return {
        line.split()[3]: int(line.split()[1], 16) for line in sh(f"nm -S --defined-only {path}").splitlines()
    }


def test_the_sentence_has_nms_figures_and_the_evidence_stands_below(runs):
    old, new = (sizes(f"{run}/objects/k.c.o") for run in runs)
    result = cli("explain", *runs, "hash")
    assert result.out.startswith("`mix` is now inlined twice, at lines 4, 5: ")
    assert f"-{old['mix']} for `mix` itself" in result.out and "k.c" in result.err
    (function,) = explain(*runs, "hash")["functions"]
    assert function["calls"] == [{"name": "mix", "base": 2, "head": 0}]
    products = sh("objdump --disassemble=hash runs/b/objects/k.c.o").count("imul")
    assert {"name": "imul", "base": 0, "head": products} in function["mnemonics"]
    assert [r["line"] for r in function["remarks"] if r["done"] and r["kind"] == "inlining"] == [4, 5]
    assert sum(line.startswith("-") and "call mix" in line for line in function["code_diff"]) == 2
    has(explain(*runs, "hash")["metrics"][0], base=old["hash"], head=new["hash"])
    assert explain(*runs, "mix")["sentences"] == [f"`mix` is gone, inlined into `hash`: -{old['mix']} bytes."]
    assert explain(*runs, "stead")["sentences"] == ["Same code on both sides."]


def test_a_name_that_is_unknown_or_ambiguous_lists_the_candidates(runs):
    cli("explain", *runs, "has").refuses("hash, hash_all")
    cli("explain", *runs, "stedy").refuses("steady")
    cli("explain", *runs, "zzz").refuses("hash", "steady")


def test_why_adds_up_to_the_net_change(runs):
    old, new = (sizes(f"{run}/objects/k.c.o") for run in runs)
    causes = {entry["cause"]: entry for entry in Diff(*runs, "--why").comparison["why"]["causes"]}
    assert sum(entry["bytes"] for entry in causes.values()) == sum(new.values()) - sum(old.values())
    assert {"module": "k.c", "name": "mix", "bytes": -old["mix"], "callers": ["hash"]} in causes["inlining"][
        "functions"
    ]
    assert causes["unrolling"]["bytes"] > 0.7 * (new["hash_all"] - old["hash_all"])
    for format in ("markdown", "html"):
        text = cli("diff", *runs, "--why", f"--format={format}").out
        assert "is now unrolled" in text and "call mix" in text


@pytest.mark.parametrize("file", ["k.c", "k.h", "cc"])
def test_what_changed_since_the_run_is_named_and_not_compiled(runs, file):
    write(file, Path(file).read_text() + "\n\n")
    found = explain(*runs, "hash")
    assert "probably now inlined" in found["sentences"][0]
    assert str(Path(file).absolute()) in found["warnings"][0]
    cli("explain", *runs, "hash", "--bisect").refuses("changed or gone", file)
    assert not Path("log").exists()


@pytest.mark.parametrize("how", ["another user", "edited"])
def test_the_commands_of_a_foreign_run_need_trust(runs, how, monkeypatch):
    if how == "edited":
        write("runs/b/recipe.json", Path("runs/b/recipe.json").read_text().replace('"-O2"', '"-O2", "-DX"'))
    else:
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("elsewhere").absolute()))
    for command in (("show", runs[1]), ("diff", *runs), ("diff", *runs, "--why"), ("explain", *runs, "hash")):
        result = cli(*command)
        assert result.status == 0
    assert "--trust" in result.err and "cc -O2" in result.err
    assert cli("explain", *runs, "hash", "--bisect").status == 2
    optstat.explain(*map(optstat.read, runs), "hash")
    assert not Path("log").exists()
    assert explain(*runs, "hash_all", "--bisect", "--trust")["cause"]["flags"] == ["-funroll-loops"]


def test_a_run_that_was_moved_or_stored_again_is_still_your_own(runs):
    optstat.read(runs[0]).save("copy"), shutil.move(runs[1], "moved")
    assert "inlined twice" in explain("copy", "moved", "hash")["sentences"][0]


@pytest.mark.parametrize(
    ("compiler", "words"),
    [
        ("gcc", "probably now inlined"),
        ("gcc -g", "inlined twice"),
        ("clang -g", "inlined twice"),
        ("aarch64-linux-gnu-gcc", "probably now inlined"),
    ],
)
@pytest.mark.parametrize("form", ["-c", "-shared"])
def test_two_binaries_give_what_they_allow(compiler, words, form):
    write("k.h", "#define K 0x2c1b3c6d"), write("k.c", SOURCE)
    sh(f"{compiler} -O2 -fno-inline {form} k.c -o a"), sh(f"{compiler} -O2 {form} k.c -o b")
    found = explain("a", "b", "hash")
    assert words in found["sentences"][0] and found["functions"][0]["remarks"] is None
    cli("explain", "a", "b", "hash", "--bisect").refuses("not made by replay or versus")


def test_neither_addresses_nor_labels_differ_and_registers_only_on_request():
    body = "f: test %REG, %REG; je 1f; call g; 1: add $N, %eax; ret; .size f, .-f"
    for name, before, register, number in (
        ("a", "", "edi", 1),
        ("b", "h: .fill 99, 1, 0x90; ret; .size h, .-h;", "esi", 2),
    ):
        text = body.replace("REG", register).replace("N", str(number))
        write(
            f"{name}.s",
            f".globl f, g; .type f, @function; .type g, @function; {before} {text}; g: ret; .size g, 1\n",
        )
        sh(f"gcc -nostdlib -static -e f {name}.s -o {name}")

    def changed(*flags):
        found = explain("a", "b", "f", *flags)
        assert found["sentences"][0].startswith("No evidence")
        return [line.split()[-3] for line in found["functions"][0]["code_diff"] if line[0] == "+"]

    assert (changed(), changed("--ignore-registers")) == (["test", "add"], ["add"])


def test_a_buffer_on_the_stack_is_no_spill():
    source = "void use(char *); void f(int n) { char b[64]; %s use(b); }"
    (
        build("a.c", source % "b[0] = n;", "gcc -O1"),
        build("b.c", source % "".join(f"b[{n}] = n >> {n};" for n in range(9)), "gcc -O1"),
    )
    assert explain("a.o", "b.o", "f")["sentences"][0].startswith("No evidence")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_goes_by_its_demangled_names(compiler):
    need(compiler)
    source = "namespace n { struct V { int x; int operator()(int y) const { return x * x / y; } };\nint sum(int a) { return V{a}(3); } }"
    optstat.replay(
        write("k.cpp", source), {"a": f"{compiler} -O2 -fno-inline", "b": f"{compiler} -O2"}, "runs"
    )
    for name in ("n::sum(int)", "_ZN1n3sumEi", "sum"):
        assert explain("runs/a", "runs/b", name)["sentences"][0].startswith(
            "`n::V::operator()(int) const` is now inlined"
        )


def test_a_long_name_loses_its_brackets():
    assert without_brackets("void std::sort<A<int*>>(A<int*>, int (*)(int))") == "std::sort"
    assert without_brackets("bool n::operator<<(A<int> const&) const") == "n::operator<<"


def test_a_kernel_is_explained_by_its_code_and_a_compile_by_its_passes():
    need("clang")
    kernel = (
        "float a[4096]; void optstat_run(void) {\n for (int i = 0; i < 4096; i++) a[i] = a[i] * 0.5f + 1; }"
    )
    write("k/scale.c", kernel), write("k/idle.c", "volatile int v; void optstat_run(void) { v++; }")
    optstat.versus(
        "k",
        {"a": "clang -O2", "b": "clang -O2 -fno-vectorize -fno-slp-vectorize"},
        "runs",
        rounds=2,
        trace=True,
    )
    sides = ("runs/a", "runs/b")
    assert "loop at line 2 is no longer vectorised" in explain(*sides, "scale")["sentences"][0]
    assert explain(*sides, "idle")["sentences"][0].startswith("Same code")
    assert "LoopVectorizePass" in [
        entry["name"] for entry in explain(*sides, "scale", "--metric=compile_ns")["moved"]["passes"]
    ]


def test_a_slower_compile_names_its_passes():
    for file, slow in (("a", 10), ("b", 500)):
        passes = [
            row(name, "pass", key={"module": "m.c"}, pass_ns=time)
            for name, time in (("licm", slow), ("dce", 30), ("gvn", 5 + slow // 100))
        ]
        module = {"table": "module", "key": {"module": "m.c"}, "values": {"compile_ns": slow + 100}}
        report(file, declare("pass_ns", unit="ns", better="lower", aggregate="sum"), module, *passes)
    assert explain("a", "b", "m.c")["sentences"][0].startswith(
        "By pass, pass_ns moved most in licm (+490 ns), gvn (+5 ns)"
    )


def test_a_derived_metric_names_its_rows_and_inputs():
    report(
        "a",
        row("k1", "counter", hit=90, miss=10),
        row("k2", "counter", hit=5, miss=5),
        row("gone", "counter", hit=9, miss=0),
    )
    report("b", row("k1", "counter", hit=90, miss=60), row("k2", "counter", hit=5, miss=5))
    formula = ("-e", "rate=hit/(hit+miss)")
    found = explain("a", "b", "rate", *formula)
    assert found["moved"]["rows"][0]["name"] == "k1" and "miss went 10 → 60" in found["sentences"][1]
    assert "miss went 10 → 60" in explain("a", "b", "k1", "--metric=rate", *formula)["sentences"][0]


def test_a_profile_names_the_kernel_that_moved_most():
    sides = [data_file(f"iree/cpu_mlp_task_{side}.ireeprof") for side in "ab"]
    old, new = (
        dict(optstat.read(side).table("dispatch").select("name", "total_ns").rows()) for side in sides
    )
    moved = explain(*sides, "total_ns")["moved"]["rows"]
    assert {entry["name"]: entry["head"] - entry["base"] for entry in moved} == {
        n: new[n] - old[n] for n in old
    }
    assert explain(*sides, moved[0]["name"])["sentences"][-1].startswith("total_ns went")


def test_a_dead_call_is_no_inlining():
    source = "int puts(const char *); void dbg(int x) { if (x % 7) puts(0); }\nint f(int x) { if (ON) dbg(x); return x; }"
    build("a.c", source, "gcc -O2 -fno-inline -DON=1"), build("b.c", source, "gcc -O2 -fno-inline -DON=0")
    sentences = explain("a.o", "b.o", "f")["sentences"]
    assert sentences[0].startswith("It no longer calls `dbg`: -") and "inlined" not in " ".join(sentences)


def test_a_bisection_refuses_a_source_that_compiles_otherwise_now():
    (
        write("inc/n.h", "#define N 4"),
        write("src/k.c", '#include "n.h"\nvoid g(int); void f(void) { for (int i = 0; i < N; i++) g(i); }'),
    )
    optstat.replay("src", {"a": "gcc -O1 -Iinc", "b": "gcc -O3 -Iinc"}, "runs")
    write("src/n.h", "#define N 5")
    result = cli("explain", "runs/a", "runs/b", "f", "--bisect")
    assert result.status == 2 and "now compiles to" in result.err


@pytest.mark.parametrize(
    ("metric", "of_build", "first"),
    [("front_end_ns", True, "front_end_ns went 100 ns → 300 ns"), ("regex_compile_ns", False, "No evidence")],
)
def test_the_declaration_and_not_the_spelling_says_whether_a_kernels_metric_is_about_its_compile(
    metric, of_build, first
):
    for file, time in (("a", 100), ("b", 300)):
        report(
            file,
            declare(metric, unit="ns", better="lower", of_build=of_build),
            row("k", "benchmark", source="k.c", **{metric: time}),
            row("optstat_run", key={"module": "k.c"}, code_bytes=10),
        )
    explanation = explain("a", "b", "k", f"--metric={metric}")
    assert explanation["sentences"][0].startswith(first)
    assert ("passes" in explanation["moved"]) == of_build


@pytest.mark.parametrize(
    ("metric", "of_build", "first"),
    [("front_end_ns", True, "front_end_ns went 100 → 300"), ("precompiled_bytes", False, "By function")],
)
def test_the_declaration_and_not_the_spelling_says_whether_a_modules_time_or_size_comes_first(
    metric, of_build, first
):
    for file, value in (("a", 100), ("b", 300)):
        report(
            file,
            declare(metric, better="lower", of_build=of_build),
            {"table": "module", "key": {"module": "m.c"}, "values": {"compile_ns": value, metric: value}},
            row("f", key={"module": "m.c"}, code_bytes=value),
        )
    assert explain("a", "b", "m.c", f"--metric={metric}")["sentences"][0].startswith(first)


def test_the_second_member_of_one_name_is_explained_by_its_own_code():
    for side, factor in (("old", 2), ("new", 1001)):
        for folder, body in (("z", f"x * {factor}"), ("a", "x + 1")):
            write(
                f"{folder}/util.c",
                f"static int step(int x) {{ return {body}; }}\nint {folder}(int x) {{ return step(x); }}\n",
            )
            sh(f"gcc -O0 -c {folder}/util.c -o {folder}/util.o")
        sh(f"ar qc {side}.a z/util.o a/util.o")
    assert "imul" in cli("explain", "old.a", "new.a", "util.o#2:step").out


def test_a_program_is_explained_with_its_static_functions_and_a_variable_as_a_value():
    for side, more in (("old", ""), ("new", "x = x * x / 7;")):
        write(
            "p.c",
            f"int table[{10 + len(more)}] = {{1}};\nstatic int inner(int x) {{ {more} return table[x]; }}\n"
            "int main(int n, char **v) { return inner(n); }\n",
        )
        sh(f"mkdir {side} && gcc -O0 -g p.c -o {side}/prog")
    assert "inner" in cli("explain", "old", "new", "prog").out
    result = cli("explain", "old", "new", "table")
    assert "+56" in result.out and "no longer" not in result.err


def test_a_row_with_dimensions_is_explained_by_the_index_that_moved():
    for side, hits in (("a", [1, 2, 5]), ("b", [2, 9, 5])):
        report(f"{side}.jsonl", row("k", hits=hits, waves=4), row("m", hits=hits))
    for name in ("k", "m"):
        sentences = cli("explain", "a.jsonl", "b.jsonl", name, "--format=json").json["sentences"]
        assert sentences[-1].startswith("hits[1] went 2 → 9")
