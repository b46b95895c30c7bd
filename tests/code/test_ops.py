import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import llvmlite.binding as llvm
import polars as pl
import pytest

import optstat
from optstat.code.tools import cuda_tool
from optstat.model.catalog import OP_METRICS

from support import ROOT, Diff, build, cli, functions, has, lacking, need, report, row, sh, write

ZIG = f"{shlex.quote(sys.executable)} -m ziglang cc"
CORPUS = ROOT / "src/optstat/measure/demo_corpus"
CUDA = """
__device__ __noinline__ float ratio(float a, float b) { return a / b; }
extern "C" __global__ void reduce(const float *in, float *out, int n) {
  __shared__ float parts[32];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = i < n ? ratio(in[i], n) : 0;
  for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = v;
  __syncthreads();
  if (!threadIdx.x) atomicAdd(out, parts[0] + parts[1]);
}
extern "C" __global__ void mix(double *p, int4 *q, int k) {
  double a[48];
  for (int i = 0; i < 48; i++) a[i] = p[i * k];
  for (int j = 0; j < k; j++) { _Pragma("unroll") for (int i = 0; i < 48; i++) a[i] = a[i] * a[(i + 7) % 48] + j; }
  for (int i = 0; i < 48; i++) p[i] = sin(a[i]) > 0 ? a[i] : __popc(__ballot_sync(~0u, k));
  q[k] = q[threadIdx.x];
}
"""
# The same reduction for either vendor, through clang.
REDUCTION = """
#ifndef __OPENCL_VERSION__
#define kernel
#define global
#endif
#ifdef __AMDGCN__
#define THREAD __builtin_amdgcn_workitem_id_x()
#define DOWN(v, d) __builtin_amdgcn_ds_bpermute((THREAD + d) * 4, v)
#else
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define DOWN(v, d) __nvvm_shfl_sync_down_i32(-1, v, d, 31)
#endif
kernel void reduce(global int *in, global int *out) { int v = in[THREAD]; for (int d = 16; d; d /= 2) v += DOWN(v, d); if (!THREAD) *out = v; }
"""
AMD = "clang -target amdgcn-amd-amdhsa -nogpulib -ffreestanding -O2"


def covered(path):
    """Each function's count of instructions, after checking that the rules know them."""
    rows = optstat.read(path).table("function")
    assert rows.select(pl.sum_horizontal(OP_METRICS) == pl.col("inst_count")).to_series().all()
    assert rows["unknown_ops"].sum() <= 0.005 * rows["inst_count"].sum()
    return dict(rows.select("name", "inst_count").rows())


def objdump_counts(path, flags="", padding="nop"):
    sizes = {
        name: int(size, 0) for size, name in re.findall(r"(\w+) FUNC .* (\S+)\n", sh(f"readelf -sW {path}"))
    }
    counts, name, end = Counter(), None, 0
    for line in sh(f"llvm-objdump -dz {flags} {path}").splitlines():
        if (label := re.match(r"(\w+) <(.+)>:", line)) and label[2] in sizes:
            name, end = label[2], int(label[1], 16) + sizes[label[2]]
        elif place := re.match(r" +(\w+):|.*// (\w+):", line):
            counts[name] += int(place[1] or place[2], 16) < end and not re.search(rf"\t({padding})\b", line)
    return dict(counts)


def assembled(lines, compiler="gcc"):
    """Each instruction as a function of its own."""
    source = "".join(
        f".type f{n}, %function\nf{n}: {line}\n.size f{n}, . - f{n}\n" for n, line in enumerate(lines)
    )
    rows = functions(
        build("a.s", (".intel_syntax noprefix\n" if compiler == "gcc" else "") + source, compiler)
    )
    names = [*OP_METRICS, "vector_ops", "call_ops", "branch_ops", "stack_ops", "unknown_ops"]
    return {
        line: " ".join(n.replace("ops_", "").replace("_ops", "") for n in names if rows[f"f{i}"][n])
        for i, line in enumerate(lines)
    }


def test_the_documented_rules_of_x86():
    expected = {
        "add rax, [rbx]": "memory",
        "add rax, rbx": "arithmetic",
        "mov rax, rbx": "arithmetic",
        "mov eax, 7": "literal",
        "xor eax, eax": "literal",
        "xor eax, ebx": "arithmetic",
        "lea rax, [rsp+8]": "arithmetic",
        "lea rax, [rip+x]": "literal",
        "mov dword ptr [rsp+4], 1": "memory stack",
        "push rbx": "memory stack",
        "mov eax, [rbp-4]": "memory",
        "mov rbp, rsp; mov eax, [rbp-4]": "arithmetic memory stack",
        "rep stosb": "memory",
        "call [rax]": "control_flow call",
        "jne x": "control_flow branch",
        "rdtsc": "builtin",
        "endbr64": "other",
        "addsd xmm0, xmm1": "arithmetic",
        "cvtsi2sd xmm0, eax": "arithmetic",
        "movaps xmm0, xmm1": "arithmetic",
        "pxor xmm0, xmm0": "literal",
        "pminsd xmm0, xmm1": "arithmetic vector",
        "vaddps ymm0, ymm1, [rdi]": "memory vector",
        "movups [rdi], xmm0": "memory vector",
        "swapgs": "other unknown",
    }
    assert assembled(list(expected)) == expected
    assert "no rule knows 1 instruction, counted as other: swapgs (1)" in cli("ops", "a.o").err


def test_the_documented_rules_of_aarch64():
    expected = {
        "mov x0, #7": "literal",
        "adrp x0, x": "literal",
        "mov x0, x1": "arithmetic",
        "madd x0, x1, x2, x3": "arithmetic",
        "fadd d0, d1, d2": "arithmetic",
        "fadd v0.4s, v1.4s, v2.4s": "arithmetic vector",
        "ldr q0, [x1]": "memory vector",
        "stp x29, x30, [sp, #-16]!": "memory stack",
        "bl x": "control_flow call",
        "cbz x0, .": "control_flow branch",
        "mrs x0, tpidr_el0": "builtin",
    }
    assert assembled(list(expected), "aarch64-linux-gnu-gcc") == expected


@pytest.mark.parametrize(
    ("compiler", "library"), [("gcc", "libc.a"), ("gcc", "libmvec.a"), ("aarch64-linux-gnu-gcc", "libc.a")]
)
def test_the_rules_cover_system_libraries(compiler, library):
    path = Path(sh(f"{compiler} -print-file-name={library}").strip())
    if not path.is_file():
        lacking(library)
    assert len(covered(path)) > 500


@pytest.mark.parametrize(
    "target",
    ["riscv64-linux-musl", "riscv32-linux-musl", "riscv64-linux-musl -mcpu=baseline_rv64+v+zba+zbb+zcb"],
)
def test_riscv_agrees_with_llvm_objdump(target):
    for name in ("image", "script"):
        sh(f"{ZIG} -target {target} -O3 -g0 -c {CORPUS}/{name}.c -o {name}.o")
        assert covered(f"{name}.o") == objdump_counts(f"{name}.o", "--mattr=+m,+a,+f,+d,+c")
    assert (optstat.read("image.o").table("function")["vector_ops"].sum() > 0) == ("+v" in target)


def test_a_riscv_function_keeps_its_hash_when_it_moves():
    body = 'int puts(const char *); int f(int n) { while (n--) puts("%s"); return n; }'
    sources = (body % "a", 'const char *g(void) { return "other"; }' + body % "a", body % "b")
    first, moved, other = (
        functions(build("a.c", text, "clang -O2 -target riscv64-linux-gnu"))["f"]["code_hash"]
        for text in sources
    )
    assert first == moved != other


@pytest.mark.parametrize("gpu", ["gfx90a", "gfx1030"])
def test_amdgpu_agrees_with_llvm_objdump(gpu):
    for source in (CORPUS.parent / "versus/suite/matmul_f64_192.c", write("r.c", REDUCTION)):
        sh(f"{AMD} -mcpu={gpu} -c {source} -o a.o")
        assert covered("a.o") == objdump_counts("a.o", padding="s_nop|s_code_end")


@pytest.mark.parametrize("gpu", ["sm_75", "sm_90", "sm_120"])
def test_sass_agrees_with_nvdisasm(gpu):
    sh(f"nvcc -arch={gpu} -cubin {write('k.cu', CUDA)}")
    sections = re.split(r"\.section\s+\.text\.(\w+)", sh(f"{cuda_tool('nvdisasm')} -c k.cubin"))
    listed = (re.findall(r"/\*[0-9a-f]{4,}\*/\s+(\S+)", text) for text in sections[2::2])
    assert covered("k.cubin") == {
        name: sum(not op.startswith("NOP") for op in ops)
        for name, ops in zip(sections[1::2], listed, strict=True)
    }
    has(functions("k.cubin")["reduce"], ops_subgroup=5)
    assert functions("k.cubin")["reduce"]["ops_builtin"] >= 2


def test_ptx_has_an_instruction_for_each_line_of_one():
    sh(f"nvcc -lineinfo -ptx {write('k.cu', CUDA)}")
    lines = re.findall(
        r"(?m)^\s+(?:\{\s*)?(?:@\S+ )?[a-z][\w.]*[\s;]",
        re.sub(r"(?s)call\.uni.*?;", "call.uni;", Path("k.ptx").read_text()),
    )
    assert sum(covered("k.ptx").values()) == len(lines)
    has(functions("k.ptx")["reduce"], ops_subgroup=5, ops_builtin=3, call_ops=1)


@pytest.mark.parametrize(
    "compiler",
    [
        f"{AMD} -mcpu=gfx90a -S -emit-llvm",
        f"{AMD} -mcpu=gfx90a -c",
        f"{AMD} -mcpu=gfx1030 -c -x cl",
        *(
            f"clang -target nvptx64 -march=sm_75 -Xclang -target-feature -Xclang +ptx63 -O2 -S {flag}"
            for flag in ("", "-emit-llvm")
        ),
    ],
    ids=["amd-ir", "amdgpu-function", "amdgpu-kernel", "ptx", "nvidia-ir"],
)
def test_a_reduction_has_subgroup_and_builtin_ops_in_every_form(compiler):
    sh(f"{compiler} {write('r.c', REDUCTION)} -o form")
    has(functions("form")["reduce"], ops_subgroup=5, ops_builtin=1, unknown_ops=0)


@pytest.mark.parametrize("flags", ["-O0 -S", "-O3 -g -S", "-O2 -c"])
def test_ir_agrees_with_llvm(flags):
    source = """#include <map>
    #include <string>
    int f(std::map<std::string, int> &m, float *v, int n) {
      for (int i = 0; i < n; i++) v[i] *= 2;
      try { return m.at("a;{"); } catch (int e) { switch (e) { case 1: return 4; case 5: throw; } } return 0; }"""
    sh(f"clang {flags} -emit-llvm {write('a.cpp', source)} -o a.ir")
    code = Path("a.ir").read_bytes()
    module = llvm.parse_bitcode(code) if "-c" in flags else llvm.parse_assembly(code.decode())
    expected = {
        function.name: sum(len(list(block.instructions)) for block in function.blocks)
        for function in module.functions
        if not function.is_declaration and function.linkage != llvm.Linkage.available_externally
    }
    assert covered("a.ir") == expected


def test_ir_as_people_write_it():
    text = """; a comment with define void @no() {
define { i32, i32 } @"odd name"(ptr %p) { entry: ret { i32, i32 } zeroinitializer }
define internal <4 x float> @g(<4 x float> %v) {
\tstart:
\t\t%slot = alloca i32 ; on the stack
\t\tstore i32 1, ptr %slot
    %r = tail call <4 x float> @llvm.fma.v4f32(<4 x float> %v,
           <4 x float> %v, <4 x float> %v)
    switch i32 0, label %end [ i32 1, label %end
       i32 2, label %end ]
end:
ret <4 x float> %r
}""".replace("\n", "\r\n")
    rows = functions(write("a.ll", text))
    has(rows["odd name"], inst_count=1, ops_control_flow=1)
    has(
        rows["g"],
        inst_count=5,
        ops_memory=2,
        ops_arithmetic=1,
        vector_ops=1,
        stack_ops=1,
        branch_ops=1,
        linkage="local",
    )
    cli("ops", write("cut.ll", text[:-5])).refuses("cut.ll: line 3", "no end")
    Path("cut.bc").write_bytes(b"BC\xc0\xde" + bytes(40))
    cli("ops", "cut.bc").refuses("cut.bc", "bitcode")


def test_without_the_vendors_tool_there_are_sizes_and_a_remedy(monkeypatch):
    sh(f"{AMD} -mcpu=gfx90a -c {write('r.c', REDUCTION)} -o a.o")
    Path("a.o").write_bytes(
        (code := Path("a.o").read_bytes())[:48] + b"\xfe" + code[49:]
    )  # a GPU of the future
    assert functions("a.o")["reduce"]["code_bytes"] > 0
    assert "inst_count" not in functions("a.o")["reduce"]
    cli("ops", "a.o").refuses("new enough")


def test_replay_gives_what_ptxas_says_of_each_kernel():
    need("nvcc")
    write("k.cu", CUDA)
    runs = optstat.replay(
        "k.cu", {"free": "nvcc -arch=sm_80", "tight": "nvcc -arch=sm_80 -maxrregcount=32"}, "runs"
    )
    free, tight = (run.table("function").filter(name="mix").row(0, named=True) for run in runs)
    log = sh("nvcc -arch=sm_80 -maxrregcount=32 -cubin -Xptxas -v k.cu -o own.cubin 2>&1")
    figures = re.search(
        r"for mix\n +(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads\n.*Used (\d+)",
        log,
    )
    assert [
        tight[name] for name in ("stack_bytes", "spill_store_bytes", "spill_load_bytes", "registers")
    ] == [*map(int, figures.groups())]
    assert tight["spill_store_bytes"] > free["spill_store_bytes"] == free["shared_bytes"] == 0
    assert tight["stack_ops"] > free["stack_ops"]
    has(functions("own.cubin")["mix"], registers=tight["registers"], inst_count=tight["inst_count"])
    assert runs[0].table("function").filter(name="reduce")["shared_bytes"].item() == 128
    assert sorted(path.name for path in Path().iterdir()) == ["k.cu", "own.cubin", "runs"]
    assert "inside host code" in cli("show", "runs/free/objects/k.cu.o").err


def test_mnemonics_are_counted_on_request_and_kept_with_a_run():
    path = build(
        "a.c",
        "int f(int *v, int n) { int s = 0; while (n--) s += v[n] * n; return s; } int g(int x) { return x * x; }",
    )
    listed = Counter(re.findall(r"(?m)^ +\w+:\t(\w+)", sh(f"objdump -d -Mintel --no-show-raw-insn {path}")))
    assert {line["table"] for line in cli("show", path, "-o", "run", "--format", "jsonl").lines} == {
        "function",
        "module",
        "section",
    }
    for source in (path, "run"):
        counts = {
            line["mnemonic"]: line["inst_count"]
            for line in cli("ops", source, "--by", "mnemonic", "--format", "jsonl").lines
        }
        has(counts, imul=listed["imul"], ret=listed["ret"])
        assert sum(counts.values()) == sum(covered(path).values())
    compared = {entry["table"] for entry in Diff("run", "run").comparison["summary"]}
    assert compared == {"function", "module", "section", "variable"}
    other = build("b.c", "int g(int x) { return x + 1; }")
    assert (
        Diff(path, other, "--table", "mnemonic", "--by", "mnemonic").verdicts("inst_count")["imul"]
        == "only_base"
    )


def test_a_diff_shows_how_the_mix_moved():
    source = "void f(float *restrict y, float *x) { for (int i = 0; i < 1024; i++) y[i] += x[i]; }"
    scalar, vector = build("a.c", source, "gcc -O1"), build("b.c", source, "gcc -O3")
    count = functions(vector)["f"]["vector_ops"]
    assert count > 0
    assert re.search(rf"Op mix\n(.*\n)* +vector_ops +0 +{count} +\+{count} ", cli("diff", scalar, vector).out)


def test_ops_rolls_up_modules_and_refuses_an_input_without_code():
    for name in "ab":
        build(f"lib/{name}.c", f"int {name}(int *p) {{ return *p + 1; }} int {name}2(void) {{ return 7; }}")
    (document,) = cli("ops", "lib", "--format", "json").json["runs"]
    assert (
        document["corpus"]["total"]
        == sum(m["total"] for m in document["modules"])
        == sum(covered("lib").values())
    )
    assert [entry["module"] for entry in document["modules"]] == ["a.o", "b.o"]
    assert re.search(r"a2 +a\.o +2 +L{10}C{10}", cli("ops", "lib").out)
    cli("ops", report("r", row("f", spills=1))).refuses("no op counts")


def test_ir_on_one_line_and_intrinsics_that_do_not_compute():
    calls = " ".join(
        f"%{n} = call i32 @llvm.{name}()"
        for n, name in enumerate(("x86.rdtsc", "amdgcn.s.waitcnt", "amdgcn.ldexp.f32", "novel"))
    )
    text = f"define i32 @f(i32 %a) prefix {{ i32, i32 }} {{ i32 1, i32 2 }} {{ {calls} %b = select i1 true,\n i32 1,\n i32 2  ret i32 %b }}"
    has(
        functions(write("a.ll", text))["f"],
        inst_count=6,
        ops_builtin=1,
        ops_other=2,
        ops_arithmetic=2,
        unknown_ops=1,
    )


def test_shared_memory_is_the_kernels_own_or_absent():
    write("k.cu", CUDA)
    sh("nvcc -arch=sm_90 -cubin k.cu")
    assert functions("k.cubin")["reduce"]["shared_bytes"] == 128
    (run,) = optstat.replay("k.cu", {"rdc": "nvcc -arch=sm_80 -rdc=true"}, "runs")
    assert run.table("function").filter(name="reduce").row(0, named=True).get("shared_bytes") in (None, 128)
