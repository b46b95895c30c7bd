import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import optstat

from binutils import reference_functions
from support import ROOT, Diff, cli, has, is_running, need, script, sh, wait_until, write

DEMO = ROOT / "src/optstat/measure/demo_corpus"
LEVELS = ["--with", "base=gcc -O1", "--with", "head=gcc -O2"]


@pytest.fixture(autouse=True)
def compilers():
    need("gcc", "clang")


def snapshot(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns)
        for path in [Path(folder), *Path(folder).rglob("*")]
    }


def database(*entries):
    folder = str(Path("tree").absolute())
    return write(
        "tree/compile_commands.json", json.dumps([{"directory": folder, **entry} for entry in entries])
    )


def modules(run):
    return {row["module"]: row for row in optstat.read(run).table("module").to_dicts()}


def test_totals_reconcile_with_readelf_on_the_kept_objects():
    result = cli("replay", DEMO, *LEVELS, "--with", "clang -O2", "-o", "runs", "--format", "json").json
    totals = {
        name: sum(
            f.size
            for path in Path("runs", name, "objects").iterdir()
            for f in reference_functions(path)[None]
        )
        for name in ("base", "head", "clang-O2")
    }
    assert [comparison["head"] for comparison in result["comparisons"]] == ["head", "clang-O2"]
    for comparison in result["comparisons"]:
        summary = comparison["summary"][0]
        assert summary["base_total"] + summary["only_base_total"] == totals["base"]
        assert summary["head_total"] + summary["only_head_total"] == totals[comparison["head"]]
    has(
        Diff("runs/head", "runs/head/objects").summary("code_bytes"),
        regressed=0,
        only_base=0,
        same_value_other_code=0,
    )
    assert Diff("runs").comparison["summary"] == result["comparisons"][0]["summary"]


WRITERS = [
    "-MD -MF deps.d -MT a.o -MP -o a.o",
    "-MMD -MFdeps.d -oa.o",
    "-Wp,-MMD,deps.d,-DUNUSED -save-temps",
    "-save-temps=cwd --coverage -gsplit-dwarf -g -fstack-usage",
    "@outer.rsp",
    "-MJ entry.json --serialize-diagnostics a.dia -Xclang -dependency-file -Xclang deps.d -ftime-trace",
    "-fopt-info-all=remarks.txt -fdump-tree-original=tree.txt -Wa,-adhln=a.lst -aux-info protos.txt",
]


def test_the_users_tree_is_left_byte_identical(monkeypatch):
    write("tree/a.c", "int f(int x) { return x * N; }")
    write("tree/outer.rsp", "@inner.rsp -o a.o")
    write("tree/inner.rsp", "-MD -MF deps.d")
    write("tree/deps.d", "precious")
    path = database(
        *({"file": "a.c", "command": f"cc -DN={n} {flags} -c a.c"} for n, flags in enumerate(WRITERS))
    )
    monkeypatch.setenv("DEPENDENCIES_OUTPUT", "deps.d")
    before = snapshot("tree")
    assert (
        cli("replay", path, "--with", "gcc -O2", "--with", "clang -O2 -save-temps", "-o", "runs").status == 0
    )
    assert snapshot("tree") == before
    for run in Path("runs").iterdir():
        assert [row["status"] for row in modules(run).values()] == ["ok"] * len(WRITERS)


def test_recorded_commands_are_replayed_faithfully():
    write("tree/inc/n.h", "#define N 3")
    write("tree/x/u.c", '#include "n.h"\n_Static_assert(sizeof S == 4, ""); int NAME(void) { return N; }')
    write(
        "tree/y/u.c",
        "#ifndef __OPTIMIZE__\n#error the system's flags come last\n#endif\nint as_cxx(int x) { return x; }",
    )
    path = database(
        {"file": "x/u.c", "command": r'ccache /no/such/cc -I inc -DS="\"a b\"" -DNAME=one -c x/u.c'},
        {"file": "x/u.c", "arguments": ["cc", "-I", "inc", '-DS="a b"', "-DNAME=two", "-c", "x/u.c"]},
        {"file": str(Path("tree/y/u.c").absolute()), "command": "g++ -O0 -c y/u.c"},
        {"file": "gone.c", "command": "cc -c gone.c"},
    )
    base, _ = optstat.replay(path, {"base": "gcc -O1", "head": "ccache clang -O2"}, "runs")
    assert base.table("function").select("module", "name").rows() == [
        ("x/u.c", "one"),
        ("x/u.c#2", "two"),
        ("y/u.c", "_Z6as_cxxi"),
    ]
    assert modules("runs/head")["gone.c"]["status"] == "missing"


def test_failures_become_statuses_and_the_rest_goes_on():
    for name in ("good", "broken", "crash", "hang", "silent"):
        write(
            f"src/{name}.c",
            f"#if defined HEAD && {int(name == 'broken')}\n#error no good\n#endif\nint {name}(void) {{ return 1; }}",
        )
    compiler = script(
        "flaky",
        'case "$*" in *crash.c*) kill -SEGV $$;; *silent.c*) exit 0;; *hang.c*) sleep 600 & echo $! > pid; wait;; esac\n'
        'exec gcc -DHEAD "$@"',
    )
    diff = Diff(
        "src",
        "--with",
        "base=gcc -O2",
        "--with",
        f"head={compiler} -O2",
        "--timeout",
        "5",
        "-o",
        "runs",
        command="replay",
    )
    has(diff.summary("code_bytes"), compared=1, only_base=0, not_compared=4, net_change=0)
    has(diff.summary("text_bytes"), compared=1, not_compared=4)
    rows = modules("runs/head")
    assert {name: row["status"] for name, row in rows.items()} == {
        "good.c": "ok", "broken.c": "failed", "crash.c": "failed", "hang.c": "timeout", "silent.c": "failed",
    }  # fmt: skip
    assert "Segmentation" in rows["crash.c"]["message"]
    assert rows["broken.c"]["compile_ns"] is None
    wait_until(lambda: not is_running(int(Path("pid").read_text())))

    text = cli("diff", "runs").out
    assert "4 new failures" in text
    assert max(map(len, text.splitlines())) <= 100
    printed = re.search(r"(?s)broken\.c: failed.*?\n( +cd .*?[^\\])\n", text)[1]
    for command in (rows["broken.c"]["command"], printed):
        assert "#error no good" in subprocess.run(command, shell=True, capture_output=True, text=True).stderr


def test_stack_bytes_mean_the_same_under_gcc_and_clang():
    source = "void use(char *); int leaf(int x) { return x; } void big() { char b[4000]; use(b); }"
    source += "static __attribute__((noinline)) int pick(int *a, int k) { return *a * k; }"
    write("a.cpp", source + "int open(int n) { use((char *)__builtin_alloca(n)); return pick(&n, 3); }")
    for run in optstat.replay("a.cpp", {"gcc": "gcc -O2", "clang": "clang -O2"}):
        frames = {
            name: (size, kind)
            for name, size, kind in run.table("function")
            .select("demangled", "stack_bytes", "stack_kind")
            .rows()
        }
        assert frames["leaf(int)"] == frames["pick(int*, int)"] == (8, "static")
        assert frames["big()"] == (4016, "static")
        assert frames["open(int)"][1] == "dynamic"


def test_rounds_are_interleaved_and_each_is_a_sample():
    write("a.c", "int f(void) { return 1; }")
    logger = script("logger", 'echo $1 >> order; exec gcc -c "$2" -o "$3"')
    runs = optstat.replay(
        "a.c", {name: f"{logger} {name} {{in}} {{out}}" for name in "ab"}, rounds=24, jobs=1
    )
    order = Path("order").read_text().split()
    assert {"".join(order[at : at + 2]) for at in range(0, 48, 2)} == {"ab", "ba"}
    assert runs[0].meta["measurement"] == runs[1].meta["measurement"]
    assert runs[0].table("module", samples=True)["sample"].to_list() == list(range(24))


def test_one_round_gives_no_timing_verdict():
    diff = Diff(write("a.c", "int f(void) { return 1; }"), *LEVELS, command="replay")
    for metric in ("compile_ns", "compile_cpu_ns", "peak_rss_bytes"):
        assert diff.verdicts(metric) == {"a.c": "inconclusive"}


def test_time_and_memory_are_the_compilers_own():
    sh(f"gcc -c {write('a.c', 'int f(void) { return 1; }')}")
    ballast = b"x" * (400 << 20)
    hog = f"""{sys.executable} -c 'import shutil, sys, time; b = b"x" * (200 << 20); time.sleep(1); shutil.copy("a.o", sys.argv[2])'"""
    runs = optstat.replay("a.c", {"hog": f"{hog} {{in}} {{out}}", "small": "gcc -O0"})
    big, small = (run.table("module").row(0, named=True) for run in runs)
    assert small["peak_rss_bytes"] < 200 << 20 < big["peak_rss_bytes"] < len(ballast)
    assert big["compile_ns"] >= big["compile_cpu_ns"] + 0.9e9


def test_templates_pipes_and_llvm_ir():
    need("llc", "opt")
    write("my ir/a b.ll", "define i32 @f(i32 %x) {\n  %y = add i32 %x, 0\n  ret i32 %y\n}\n")
    systems = {
        "llc": "llc -filetype=obj {in} -o {out}",
        "piped": "opt -O2 {in} | llc -filetype=obj -o '{out}'",
        "clang": "clang -O2",
    }
    for run in optstat.replay("my ir", systems):
        assert run.table("function").select("module", "name", "inst_count").rows() == [("a b.ll", "f", 2)]


def test_lto_objects_are_skipped_and_in_no_total():
    diff = Diff(DEMO, "--with", "base=gcc -O2", "--with", "lto=gcc -O2 -flto", command="replay")
    has(diff.summary("code_bytes"), compared=0, only_base=0, net_change=0)
    assert "-fno-lto" in diff.warnings


def test_the_example_wrapper_gets_its_own_metric_diffed_and_coloured(monkeypatch):
    wrapper = f"{sys.executable} {os.path.relpath(ROOT / 'examples/count_calls.py')}"
    write(
        "tree/a.c",
        "int g(int); static int h(int x) { return g(x) + 1; } int f(int x) { return h(x) + h(2 * x); }",
    )
    path = database({"file": "a.c", "command": "cc -c a.c"})
    diff = Diff(
        path,
        "--with",
        f"base={wrapper} gcc -O0",
        "--with",
        f"head={wrapper} gcc -O2",
        "--rounds",
        "2",
        command="replay",
    )
    has(
        diff.summary("call_sites"),
        better="lower",
        base_total=2,
        head_total=2,
        only_base_total=1,
        net_change=-1,
    )
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert re.search(r"call_sites.*\n  net \x1b\[32m-1", cli("diff", "optstat-runs").out)


def test_a_bad_report_line_is_counted_and_the_rest_is_kept():
    lines = [
        '{"declare": "phase_ns", "noisy": true}',
        "oops",
        '{"table": "module", "values": {"phase_ns": 5, "passes": 2, "text_bytes": 1}}',
    ]
    write("lines", "\n".join([*lines, ""]))
    compiler = script("reporting", 'cat lines >> "$OPTSTAT_REPORT"; exec gcc -c "$1" -o "$2"')
    (run,) = optstat.replay(
        write("a.c", "int f(void) { return 1; }"), {"x": f"{compiler} {{in}} {{out}}"}, rounds=3
    )
    has(
        run.table("module").row(0, named=True),
        module="a.c",
        passes=2,
        phase_ns=5,
        phase_ns_samples=3,
        text_bytes=11,
    )
    assert re.search("left out 3 lines.*a.c, line 2.*measures text_bytes itself", " ".join(run.warnings))


def test_bad_usage_is_refused_before_anything_is_written(tmp_path):
    write("a.c", "int f(void) { return 1; }")
    write("bad.json", '[{"directory": ".", "file": "a.c"}]')
    write("torn.json", '[\n{"directory": ')
    Path("empty").mkdir()
    before = snapshot(tmp_path)
    cli("replay", "a.c", "--with", "a=gcc", "--with", "b=no-such-cc -O2").refuses("no-such-cc", "not found")
    cli("replay", "a.c").refuses("--with")
    cli("replay", "a.c", "--with", "a=gcc", "--with", "a=clang").refuses("two systems")
    cli("replay", "a.c", "--with", "../a=gcc").refuses("../a")
    cli("replay", "a.c", "--with", "a=gcc -c {in}").refuses("{out}")
    cli("replay", "a.c", "--with", "a=gcc '-O2").refuses("quotation")
    cli("replay", "b.c", *LEVELS).refuses("b.c", "No such file")
    cli("replay", "empty", *LEVELS).refuses("empty", "no sources")
    cli("replay", "bad.json", *LEVELS).refuses("bad.json: entry 1", "command")
    cli("replay", "torn.json", *LEVELS).refuses("torn.json:2", "not valid JSON")
    assert snapshot(tmp_path) == before


def test_other_flags_under_the_same_name_need_force():
    write("a.c", "int f(void) { return 1; }")
    assert [cli("replay", "a.c", *LEVELS).status for _ in range(2)] == [0, 0]
    cli("replay", "a.c", "--with", "head=gcc -O3").refuses("optstat-runs/head", "--force")
    assert cli("replay", "a.c", "--with", "head=gcc -O3", "--force").status == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_output(ending):
    write("a.c", "")
    hang = script("hang", "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600")
    with subprocess.Popen(
        [sys.executable, "-m", "optstat", "replay", "a.c", "--with", f"a={hang} {{in}} {{out}}"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as process:
        wait_until(Path("pid").exists)
        process.send_signal(ending)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + ending
    assert not is_running(int(Path("pid").read_text()))
    assert not Path("optstat-runs").exists()


def test_llvm_in_process_compiles_for_the_target_of_the_ir():
    body = "define i32 @twice(i32 %x) {\n  %y = add i32 %x, %x\n  ret i32 %y\n}\n"
    write("arm.ll", f'target triple = "aarch64-unknown-linux-gnu"\n{body}')
    write("broken.ll", body.replace("%y\n", "%z\n"))
    (run,) = optstat.replay(["arm.ll", "broken.ll"], {"jit": "llvm:O2"}, "runs")
    assert run.meta["architectures"] == ["aarch64"]
    has(run.table("function").row(0, named=True), name="twice", code_bytes=8, inst_count=2)
    assert "undefined value '%z'" in run.table("module").filter(status="failed")["message"].item()


@pytest.mark.parametrize("fields", [None, {}, {"of_build": True}], ids=["undeclared", "declared", "of_build"])
def test_a_reported_compile_time_leaves_the_catalogs_declaration_in_place(fields):
    lines = [{"table": "module", "values": {"compile_ns": 5, "spills": 2}}]
    if fields is not None:
        lines.append({"declare": "compile_ns", "unit": "ns", "better": "lower", "noisy": True, **fields})
    write("lines", "".join(f"{json.dumps(line)}\n" for line in lines))
    compiler = script("reporting", 'cat lines >> "$OPTSTAT_REPORT"; exec gcc -c "$1" -o "$2"')
    optstat.replay(write("a.c", "int f(void) { return 1; }"), {"x": f"{compiler} {{in}} {{out}}"}, "runs")
    run = optstat.read("runs/x")
    assert run.warnings == ["optstat measures compile_ns itself: the reported values were left out"]
    assert run.registry["compile_ns"].of_build
    row = run.table("module").row(0, named=True)
    assert row["spills"] == 2 and row["compile_ns"] > 100_000


def test_a_compile_time_from_a_report_file_compares_with_a_measured_one():
    (measured,) = optstat.replay(write("a.c", "int f(void) { return 1; }"), {"x": "gcc -O2"})
    lines = [
        {"declare": "compile_ns", "unit": "ns", "better": "lower", "noisy": True},
        {"table": "module", "key": {"module": "a.c"}, "values": {"compile_ns": 5}},
    ]
    write("own.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))
    diff = Diff("own.jsonl", f"optstat-runs/{measured.name}")
    has(diff.summary("compile_ns"), compared=1, base_total=5)
    assert "declared" not in diff.warnings
