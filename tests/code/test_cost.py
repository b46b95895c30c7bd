import re
import subprocess

import pytest

import optstat

from support import Diff, build, cli, need, write

SAXPY = (
    "void f(float *restrict y, float *restrict x, long n) { for (long i = 0; i < n; i++) y[i] += 3 * x[i]; }"
)
ARM = "clang -target aarch64-linux-gnu"


def costs(path, cpu="skylake"):
    need("llvm-mca")
    return {row["name"]: row for row in optstat.read(path, mcpu=cpu).table("function").to_dicts()}


def assembly(**bodies):
    text = "".join(
        f".type {name}, @function\n{name}:\n{body}\nret\n.size {name}, . - {name}\n"
        for name, body in bodies.items()
    )
    return build("a.s", text, "gcc")


def test_a_loop_weighs_a_hundred_times_its_block_at_each_depth():
    body = "imulq %rax, %rax\ndecq %rcx\njne 1b"
    found = costs(
        assembly(
            flat="imulq %rax, %rax",
            once=f"1: {body}",
            twice=f"2: movq %rsi, %rcx\n1: {body}\ndecq %rdx\njne 2b",
        )
    )
    mca = subprocess.run(
        ["llvm-mca", "-mcpu=skylake"], input=f"1: {body}\n", capture_output=True, text=True
    ).stdout
    cycles, throughput = (
        float(re.search(rf"{name}: +(\S+)", mca)[1]) for name in ("Total Cycles", "RThroughput")
    )
    assert found["once"]["perf_score"] == pytest.approx(cycles, rel=0.05)  # llvm-mca runs 100 iterations too
    assert found["twice"]["perf_score"] == pytest.approx(100 * cycles, rel=0.05)
    assert found["flat"]["perf_score"] < 5
    assert (found["once"]["mca_rthroughput"], found["flat"]["mca_rthroughput"]) == (throughput, None)


@pytest.mark.parametrize(
    ("compiler", "cpu", "stride"),
    [
        ("gcc -O1", "skylake", 1),
        ("gcc -O3", "skylake", 4),
        ("gcc -O3 -mavx2", "skylake", 8),
        ("gcc -O2 -funroll-loops -fno-tree-vectorize", "skylake", 8),
        (
            "clang -O2 -mavx2 -mllvm -force-vector-interleave=2 -fno-unroll-loops -mllvm -force-vector-width=8",
            "skylake",
            16,
        ),
        (f"{ARM} -O1", "cortex-a72", 1),
        (f"{ARM} -O2", "cortex-a72", 8),
        ("aarch64-linux-gnu-gcc -O3", "cortex-a72", 4),
    ],
)
def test_an_unrolled_or_vectorised_loop_is_charged_for_each_element(compiler, cpu, stride):
    found = costs(build("a.c", SAXPY, compiler), cpu)["f"]
    assert found["loop_stride"] == stride
    scalar = costs(build("b.c", SAXPY, re.sub(r"-O\d.*", "-O1", compiler)), cpu)["f"]
    assert stride == 1 or "unroll-loops -fno" in compiler or found["perf_score"] < 0.7 * scalar["perf_score"]


def test_a_tail_call_is_no_loop():
    found = costs(build("a.c", "void g(int); void f(int x) { g(x + 1); }", f"{ARM} -O2"), "cortex-a72")["f"]
    assert found["perf_score"] < 10


def test_what_llvm_mca_drops_is_reported_and_costs_only_its_own_function():
    path = assembly(before="addq %rax, %rbx", lacking="vaddps %zmm0, %zmm1, %zmm2", after="subq %rax, %rbx")
    found = costs(path, "btver2")
    assert [name for name, row in found.items() if row["perf_score"] is None] == ["lacking"]
    assert "llvm-mca dropped 1 instruction for btver2 (vaddps)" in cli("show", path, "--mcpu", "btver2").err
    cli("show", path, "--mcpu", "pentium9").refuses("pentium9", "--mcpu")


def test_it_is_measured_on_request_and_the_cpu_is_recorded():
    need("llvm-mca")
    write("a.c", SAXPY)
    systems = ["--with", "a=gcc -O1", "--with", "b=gcc -O3"]
    assert Diff("a.c", *systems, "--metric", "perf_score", command="replay").verdicts("perf_score") == {
        "a.c f": "improved"
    }
    assert optstat.read("optstat-runs/a").meta["mca_cpu"]
    path = build("a.c", SAXPY)
    assert "perf_score" not in optstat.read(path).registry
    runs = (optstat.read(path, mcpu=cpu) for cpu in ("skylake", "znver2"))
    assert "modelled skylake" in optstat.diff(*runs).warnings[0]


def test_a_second_loop_is_not_taken_for_the_remainder_of_a_vectorised_one():
    divide = "for (int i = 0; i < n; i++) b[i] /= i + 1;"
    found = costs(
        build(
            "a.c",
            f"void one(long *b, int n) {{ {divide} }} void two(int *a, long *b, int n) {{ for (int i = 0; i < n; i++) a[i] += 3; {divide} }}",
            "gcc -O3",
        )
    )
    assert found["two"]["perf_score"] > found["one"]["perf_score"]


def test_a_call_that_never_returns_makes_no_loop_and_one_in_a_loop_counts():
    found = costs(
        assembly(
            straight="testl %edi, %edi\nje 3f\n1: testl %esi, %esi\nje 2f\nret\n2: call fail\n3: incl %eax\njmp 1b",
            rotated="jmp 2f\n1: call work\n2: decl %ebx\njne 1b",
            sometimes="1: testl %edi, %edi\nje 2f\ncall work\n2: decl %ebx\njne 1b",
        )
    )
    assert found["straight"]["perf_score"] < 20
    assert found["rotated"]["perf_score"] > 500 > found["sometimes"]["perf_score"] > 250


def test_a_step_of_the_source_is_no_unrolling_and_lanes_follow_the_scalar_code():
    source = """long step(long n, long s) { for (long i = 0; i < n; i += 8) s = s * s + i; return s; }
    void flip(char *restrict a, char *restrict b, long n) { for (long i = 0; i < n; i++) a[i] = b[i] ^ 1; }"""
    found = costs(build("a.c", source, "gcc -O3"))
    assert (found["step"]["loop_stride"], found["flip"]["loop_stride"]) == (1, 16)
