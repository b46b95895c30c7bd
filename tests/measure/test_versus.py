import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import optstat

from kernels import spin, spun
from support import ROOT, Diff, cli, has, need, sh, write

GCC = {"a": "gcc -O2"}


def measure(kernels, systems, **options):
    """Each system's benchmark rows by name, and its Run."""
    need(*(command.split()[0] for command in systems.values() if ":" not in command))
    runs = optstat.versus(kernels, systems, "runs", **{"rounds": 2, **options})
    return [({row["name"]: row for row in run.table("benchmark").to_dicts()}, run) for run in runs]


def test_a_kernel_gets_every_metric_or_the_reason_for_its_absence():
    need("llvm-mca", "clang")
    spin("k.c", extra="const uint64_t optstat_flops = 4000, optstat_moved_bytes = 8;")
    results = measure("k.c", {"gcc": "gcc -O2", "clang": "clang -O2", "jit": "llvm:O2"}, rounds=3)
    wanted = """kernel_ns compile_ns compile_ir_ns compile_pass_ns compile_jit_ns compile_alloc_count compile_alloc_bytes
        compile_ir_ops compile_ir_blocks compile_ir_values compile_pass_count code_bytes inst_count flops moved_bytes gflops
        gbytes_per_s mca_rthroughput instructions cycles"""
    for rows, run in results:
        has(
            rows["k"],
            status="ok",
            check=repr(spun(2000)),
            flops=4000,
            kernel_ns_samples=3,
            compile_ns_samples=3,
        )
        for name in wanted.split():
            assert (rows["k"].get(name, 0) > 0) != (name in run.absent), (run.name, name)
        for sample in run.table("benchmark", samples=True).to_dicts():
            assert sample["gflops"] == pytest.approx(4000 / sample["kernel_ns"])
        size = re.search(r"(\d+) FUNC .* optstat_run", sh(f"readelf -sW runs/{run.name}/objects/k.c.o"))[1]
        assert rows["k"]["code_bytes"] == int(size)
    gcc, clang, jit = (run for _, run in results)
    assert "compile_ir_ops" in gcc.absent
    assert jit.absent.keys() <= {"instructions", "cycles", "peak_rss_bytes", "stack_bytes"}
    assert gcc.meta["measurement"] == jit.meta["measurement"]
    assert clang.table("benchmark")["compile_ir_ops"].equals(jit.table("benchmark")["compile_ir_ops"])
    for sample in jit.table("benchmark", samples=True).to_dicts():
        assert sum(sample[f"compile_{phase}_ns"] for phase in ("ir", "pass", "jit")) <= sample["compile_ns"]


def test_far_more_work_is_a_regression_and_the_text_is_a_ranking():
    spin("k.c", steps="STEPS", digest="1")
    systems = ["--with", "long=gcc -O2 -DSTEPS=20000", "--with", "short=gcc -O2 -DSTEPS=1000"]
    text = cli("versus", "k.c", *systems, "--rounds", 8).out
    assert re.search(r"Run time.*\n.*\n +1\. +short +-9\d\.\d%.*1 improved\n +2\. +long +base", text)
    assert max(map(len, text.splitlines())) <= 100
    assert cli("diff", "optstat-runs", "--rank").out == text
    assert Diff("optstat-runs", "--base", "short").verdicts("kernel_ns") == {"k": "regressed"}


def test_a_kernel_is_timed_in_several_layouts_unless_they_are_turned_off():
    log = (
        '__attribute__((constructor)) static void note(void) { FILE *f = fopen("places", "a");'
        ' fprintf(f, "%lu\\n", (unsigned long)note % 4096); fclose(f); }'
    )
    spin("k.c", extra=f"#include <stdio.h>\n{log}")
    for layouts, places in ((5, range(3, 6)), (1, [1])):
        ((_, run),) = measure("k.c", GCC, rounds=6, layouts=layouts)
        assert len(set(Path("places").read_text().split()[-6:])) in places
        assert run.meta.get("layouts") == ([[0, 1, 2, 3, 4, 0]] if layouts > 1 else None)
        assert any("holds for one layout" in warning for warning in run.warnings) == (layouts == 1)


def test_a_kernel_that_fails_only_in_another_layout_is_timed_as_first_linked():
    guard = '__attribute__((constructor)) static void guard(void) { if (getenv("OPTSTAT_PADDING")) abort(); }'
    spin("k.c", extra=f"#include <stdlib.h>\n{guard}")
    ((rows, run),) = measure("k.c", GCC, rounds=3)
    has(rows["k"], status="ok", kernel_ns_samples=3)
    assert run.meta["relinked"] is False
    assert any("k failed in another layout" in warning for warning in run.warnings)


def test_bad_kernels_leave_the_others_measured_and_no_process_behind():
    spin("k/good.c")
    bodies = {
        "syntax": "this is no C",
        "unnamed": "void run(void) {}",
        "unlinked": "void elsewhere(void); void optstat_run(void) { elsewhere(); }",
        "crash": "void optstat_run(void) { *(volatile int *)0 = 1; }",
        "exits": "void optstat_run(void) { exit(0); }",
        "hang": 'void optstat_run(void) { if (!fork()) { setsid(); FILE *f = fopen("child", "w"); fprintf(f, "%d", getpid()); fclose(f); } for (;;) puts("x"); }',
        "noisy": 'void optstat_run(void) { for (int i = 0; i < 20000; i++) puts("chatter"), fputs("more chatter", stderr); }',
        "later": "void optstat_run(void) { static int calls; if (++calls > 3) abort(); }",
        "narrow": "const int optstat_flops = 5; void optstat_run(void) {}",
        "real": "const double optstat_flops = 5; void optstat_run(void) {}",
        "has_main": "void optstat_run(void) {} int main(void) { return 3; }",
    }
    for name, body in bodies.items():
        write(f"k/{name}.c", "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n" + body)
    ((rows, run),) = measure("k", GCC, timeout=4)
    assert {name: row["status"] for name, row in rows.items() if row["status"] != "failed"} == {
        "good": "ok",
        "noisy": "ok",
        "has_main": "ok",
        "hang": "timeout",
    }
    causes = {
        "syntax": "error",
        "unnamed": "no optstat_run",
        "unlinked": "elsewhere",
        "crash": "signal 11",
        "exits": "ended the process",
        "later": "signal 6",
        "narrow": "uint64_t",
        "real": "uint64_t",
    }
    for name, cause in causes.items():
        assert cause in rows[name]["message"]
        has(rows[name], kernel_ns=None, code_bytes=None, compile_ns=None)
    assert rows["good"]["kernel_ns"] > 0
    assert "9 kernels of 12 not ok" in run.warnings[0]
    state = Path(f"/proc/{Path('child').read_text()}/stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"


def test_a_wrong_result_is_a_failure_and_is_never_ranked():
    spin("k/off.c", digest="1000 + ERROR")
    spin("k/close.c", digest="1e9 + ERROR")
    systems = ["--with", "a=gcc -O2 -DERROR=0", "--with", "b=gcc -O2 -DERROR=1", "--rounds", "2"]
    found = Diff("k", *systems, command="versus")
    assert found.verdicts("kernel_ns")["off"] == "new_failure"
    has(found.summary("kernel_ns"), compared=1, not_compared=1)
    has(found.comparison["failures"][0], status="wrong_result", system="b", key={"name": "off"})
    text = cli("diff", "optstat-runs", "--rank").out
    assert "geomean of 1 benchmark that all measured" in text
    assert (
        Diff("optstat-runs", "--table", "function").summary("code_bytes")["compared"] == 3
    )  # those of close.c
    assert "gave 1001.0, and a has 1000.0" in text
    assert not Diff("k/off.c", *systems, "--tolerance", "0.01", "-o", "lax", command="versus").comparison[
        "failures"
    ]


def test_each_language_goes_to_the_systems_that_take_it():
    write(
        "k/sum.c",
        "static long s; void optstat_run(void) { s += 42; } double optstat_check(void) { return s; }",
    )
    write(
        "k/sum.rs",
        """static mut S: i64 = 0;
        #[no_mangle] pub unsafe extern "C" fn optstat_run() { S += std::hint::black_box(vec![40, 2]).iter().sum::<i64>(); }
        #[no_mangle] pub unsafe extern "C" fn optstat_check() -> f64 { S as f64 }""",
    )
    write(
        "k/text.cpp",
        """#include <string>
        static std::string s;
        extern "C" void optstat_run() { s = std::string(40, 'x') + "y"; }
        extern "C" double optstat_check() { return s.size(); }""",
    )
    write(
        "k/ir.ll",
        "define void @optstat_run() {\n  ret void\n}\ndefine double @optstat_check() {\n  ret double 7.0\n}\n",
    )
    results = measure("k", {"gcc": "gcc -O2", "rust": "rustc -O", "jit": "llvm:O1"}, rounds=1)
    assert [{name: row["check"] or row["status"] for name, row in rows.items()} for rows, _ in results] == [
        {"ir": "skipped", "sum": "42.0", "text": "41.0"},
        {"ir": "skipped", "sum": "42.0", "text": "skipped"},
        {"ir": "7.0", "sum": "42.0", "text": "41.0"},
    ]
    assert 0 < results[2][0]["ir"]["kernel_ns"] < 1000  # far below the clock's step, so it was batched


def test_templates_and_lto_are_linked_and_run():
    spin("k.c")
    (plain, _), (lto, run) = measure(
        "k.c", {"t": "gcc -O1 -fno-pic -c {in} -o {out}", "lto": "gcc -O2 -flto"}, rounds=1
    )
    assert plain["k"]["check"] == lto["k"]["check"] == repr(spun(2000))
    assert "LTO" in run.absent["code_bytes"]


def test_a_kernel_with_threads_says_so_unless_it_is_timed_by_the_wall():
    write(
        "k.c",
        """#include <pthread.h>
        static void *work(void *p) { for (volatile int i = 0; i < 2000000; i++); return p; }
        void optstat_run(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }""",
    )
    ((by_thread, run),) = measure("k.c", GCC)
    assert "--clock wall" in run.warnings[0]
    ((by_wall, run),) = measure("k.c", GCC, clock="wall")
    assert not run.warnings
    assert by_wall["k"]["kernel_ns"] > 2 * by_thread["k"]["kernel_ns"]


def test_every_member_of_the_suite_gives_its_reference_result():
    ((rows, _),) = measure([], GCC, rounds=1)
    assert {row["status"] for row in rows.values()} == {"ok"}
    work = {name: (row["flops"], row["moved_bytes"]) for name, row in rows.items() if row["kernel_ns"]}
    n = 2**20
    assert work == {
        "saxpy_f32_1m": (2 * n, 12 * n),
        "dot_f64_1m": (2 * n, 16 * n),
        "sum_i64_1m": (0, 8 * n),
        "matmul_f64_192": (2 * 192**3, 24 * 192**2),
        "polybench_gemm_f64_128": (3 * 128**3 + 128**2, 32 * 128**2),
        "stencil3_f64_1m": (5 * n, 16 * n),
        "clampsum_i64_1m": (0, 8 * n),
    }
    shapes = ("arith_1x32", "arith_8x128", "foldcse_4x64", "control_4x32", "calls_8x32")
    assert rows.keys() - work.keys() == {f"compile_{shape}" for shape in shapes}
    subprocess.run(rows["compile_calls_8x32"]["command"], shell=True, check=True)


def test_the_suite_catches_a_first_system_that_miscompiles():
    command = (
        """sh -c 'sed "s/sum += /sum -= /; s/x = x \\* /x = x + /" "$0" | gcc -xc -c - -o "$1"' {in} {out}"""
    )
    ((rows, _),) = measure([], {"broken": command}, rounds=1)
    wrong = {
        name.split("_f64")[0].split("_i64")[0]
        for name, row in rows.items()
        if row["status"] == "wrong_result"
    }
    assert wrong == {
        "dot",
        "sum",
        "clampsum",
        "matmul",
        "compile_arith_1x32",
        "compile_arith_8x128",
        "compile_control_4x32",
    }


def test_the_example_jit_works():
    need("clang")
    spin("k.c", extra="const uint64_t optstat_flops = 9;")
    _, (rows, _) = measure("k.c", {**GCC, "jit": f"python:{ROOT / 'examples/mcjit.py'}"}, rounds=1)
    has(rows["k"], status="ok", check=repr(spun(2000)), flops=9)
    assert (
        min(rows["k"][name] for name in ("kernel_ns", "compile_jit_ns", "code_bytes", "compile_alloc_count"))
        > 0
    )


def test_a_jit_may_give_python_functions_decline_a_source_or_fail():
    write(
        "jit.py",
        """import types
def compile_kernel(source):
    text = source.read_text()
    if not text:
        raise NotImplementedError("nothing to do")
    code = compile(text, source.name, "eval")
    return types.SimpleNamespace(optstat_run=lambda: eval(code), optstat_check=lambda: eval(code))
""",
    )
    kernels = [
        write(name, text)
        for name, text in {"a.expr": "6 * 7", "b.expr": "", "c.expr": "1 / 0", "d.expr": "("}.items()
    ]
    ((rows, run),) = measure(kernels, {"py": "python:jit.py"})
    has(rows["a"], status="ok", check="42.0", kernel_ns_samples=2)
    has(rows["b"], status="skipped", message="nothing to do")
    assert "ZeroDivisionError" in rows["c"]["message"]
    assert "SyntaxError" in rows["d"]["message"]
    assert "object_code" in run.absent["code_bytes"]


def test_a_measurement_prints_as_choir():
    spin("k.c")
    lines = cli(
        "versus",
        "k.c",
        "--with",
        "a=gcc -O1",
        "--with",
        "b=llvm:O2",
        "--rounds",
        4,
        "--trace",
        "--format",
        "choir",
    ).lines
    samples = optstat.read("optstat-runs/b").table("benchmark", samples=True)
    rows = {line["metric"]: line for line in lines if line["system"] == "b" and "metric" in line}
    assert rows["kernel_ns"]["median_ns"] == round(sorted(samples["kernel_ns"])[2])
    assert rows["compile_ns"]["compile_pass_ns"] == sorted(samples["compile_pass_ns"])[2]
    assert {line["workload"] for line in lines if "event" in line} == {"k"}
    write("c.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    assert Diff("c.jsonl").summary("kernel_ns")["compared"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["k.c"], "name the systems"),
        (["missing.c", "--with", "gcc"], "missing.c"),
        (["k.c", "--with", "llvm:Os"], "llvm:O3"),
        (["k.c", "--with", "python:nowhere.py"], "nowhere.py"),
        (["k.c", "--with", "gcc", "--budget", "0"], "above 0"),
        (["k.c", "--with", "gcc", "--tolerance", "-1"], "tolerance"),
    ],
)
def test_bad_usage_writes_nothing(arguments, cause):
    spin("k.c")
    cli("versus", *arguments).refuses(cause)
    assert not Path("optstat-runs").exists()


def test_killing_optstat_kills_the_kernel():
    write(
        "k.c",
        '#include <stdio.h>\n#include <unistd.h>\nvoid optstat_run(void) { FILE *f = fopen("new", "w"); fprintf(f, "%d", getpid()); fclose(f); rename("new", "pid"); for (;;) pause(); }',
    )

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with subprocess.Popen([sys.executable, "-m", "optstat", "versus", "k.c", "--with", "gcc"]) as process:
        wait_until(Path("pid").exists)
        process.terminate()
    wait_until(lambda: not Path("/proc", Path("pid").read_text()).exists())
    assert not Path("optstat-runs").exists()


def test_what_only_the_set_up_calls_is_not_the_kernels_code():
    write(
        "k.c",
        """int v[9]; __attribute__((noinline)) static void fill(int k) { for (int i = 0; i < 9; i++) v[i] = i * k; }
        __attribute__((noinline)) void both(void) { v[1]++; }
        void optstat_setup(void) { fill(v[0]); both(); } void optstat_run(void) { both(); v[2]++; }""",
    )
    for rows, run in measure("k.c", {"a": "gcc -O1", "b": "gcc -O1 -ffunction-sections"}, rounds=1):
        sizes = dict(run.table("function").select("name", "code_bytes").rows())
        assert rows["k"]["code_bytes"] == sizes["optstat_run"] + sizes["both"]


def test_a_kernel_with_a_pool_of_threads_is_not_pinned():
    body = f"if (!cpus_seen) cpus_seen = omp_get_num_procs(); if (cpus_seen != {len(os.sched_getaffinity(0))}) abort();"
    write(
        "k.c",
        f"#include <omp.h>\n#include <stdlib.h>\nint cpus_seen; void optstat_run(void) {{\n#pragma omp parallel num_threads(2)\n{{ {body} }} }}",
    )
    ((rows, _),) = measure("k.c", {"a": "gcc -O2 -fopenmp"}, rounds=1)
    assert rows["k"]["status"] == "ok"


def test_a_first_system_that_fails_everything_is_not_ranked():
    systems = ["--with", "bad=gcc -fnonsense", "--with", "a=gcc -O2", "--with", "b=gcc -O1"]
    result = cli("versus", spin("k.c"), *systems, "--rounds", 1)
    assert "Ranking against a" in result.out
    assert not re.search(r"\d\. +bad", result.out)
