"""Make the files that the commands of the manual mention, and that are not in examples/."""

import shutil
from pathlib import Path

from amd_inputs import FORMULAS, compute_folder, definitions
from samples import write_sample
from support import cli, data_file, need, script, sh, write

SOURCE = "int parse(int *a, int n) { int s = 0; while (n--) s += a[n]; return s; }\nint image_blend(int *a) { return parse(a, 64); }"


def samples(format, *names):
    for more, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_sample(format, name, more=more)


def binaries():
    for side, level in (("old", "-O1"), ("new", "-O3")):
        sh(f"gcc -g {level} -c src/a.c -o {side}.o && gcc -shared {side}.o -o {side}.so")
        script(f"{side}/cc", 'exec gcc -O1 "$@"'), shutil.copy(f"{side}.so", f"{side}/libfoo.so")
    sh("ar rc libfoo.a old.o")


def for_other_targets():
    """Link the source for each target that the manual names, with clang's own linker."""
    flags = {
        "firmware.elf": "thumbv7em-none-eabi -Dparse=uart_init -Wl,-e,uart_init,-T,firmware.ld",
        "app.wasm": "wasm32 -Wl,--no-entry,--export-all",
        "libfoo.dylib": "arm64-apple-macos11 -shared -fuse-ld=lld -mlinker-version=609",
        "foo.dll": "x86_64-pc-windows-msvc -shared -fuse-ld=lld -Wl,/noentry,/export:parse",
    }
    write(
        "firmware.ld",
        "MEMORY { FLASH : ORIGIN = 0x8000000, LENGTH = 64K  RAM : ORIGIN = 0x20000000, LENGTH = 8K }\n"
        "SECTIONS { .text : { *(.text*) } >FLASH .ARM.exidx : { *(.ARM.exidx*) } >FLASH\n"
        ".stack (NOLOAD) : { . += 64; } >RAM }",
    )
    for side, level in (("old", "-O1"), ("new", "-O3")):
        Path(side).mkdir(exist_ok=True)
        for name, target in flags.items():
            sh(f"clang {level} -nostdlib src/a.c -o {side}/{name} --target={target}")
    shutil.copy("new/firmware.elf", "firmware.elf")


def programs_with_debug_files():
    for side in ("v1", "v2"):
        Path(side).mkdir()
        sh(f"gcc -g -O2 -shared -Wl,--build-id=0x0{side[1]} src/a.c -o {side}/app")
        sh(f"objcopy --only-keep-debug {side}/app {side}/app.debug && strip {side}/app -o {side}/stripped")


def cpu_profiles():
    samples("callgrind", "old.out", "new.out")
    samples("perf-script", *(f"{side}{number}.txt" for side in ("old", "new") for number in (1, 2, 3)))
    write("callgrind.out", "events: Ir\nfn=parse\n1 90\nfn=main\n1 10\n")


def benchmark_project():
    result = r"{\"benchmarks\": [{\"name\": \"BM_parse\", \"real_time\": 5, \"cpu_time\": 5}]}"
    write("bench.c", f'#include <stdio.h>\nint main(void) {{ puts("{result}"); }}')
    write("Makefile", "bench: bench.o\n")
    sh("git init -b main && git add bench.c Makefile && git -c user.name=a -c user.email=a@b commit -m Start")


def interpreter_project():
    write("lua.c", '#include <stdio.h>\nint main(void) { puts("55"); }')
    write("Makefile", "lua: lua.o\n")


def releases():
    """Commit a project whose last commit adds code, with the names that the manual gives to its first."""
    makefile = "lua: lua.o\nchibicc:\n\tcp compiler.sh chibicc\n"
    write(f"{Path.cwd()}-home/kernel.c", SOURCE), sh("git init -b main")
    for number, level in enumerate(("-Os", "-Os", "-O3")):
        write("lua.c", f"{SOURCE * (number == 2)}\nint main(void) {{ return {number} > 5; }}")
        write("Makefile", makefile), script("compiler.sh", f'exec gcc {level} "$@"')
        sh("git add lua.c Makefile compiler.sh && git -c user.name=a -c user.email=a@b commit -m Next")
    sh("git tag v1.0 main~2 && git tag 12a9e75 main~2")


def runs():
    for folder in ("optstat-runs", "runs"):
        cli("replay", "src", "--with=base=gcc -O2", "--with=head=gcc -O3", "-o", folder)


def amd():
    compute_folder("workloads/vcopy/MI200", "gfx90a")
    shutil.copy(compute_folder("other", "gfx942", "long") / "pmc_perf.csv", "counter_collection.csv")
    # The manual names one of AMD's derived counters. Any formula will do for it.
    definitions("counter_defs.yaml", "list", FORMULAS | {"VALUBusy": {("gfx90a",): "WavesPerUnit/WaveLife"}})


def kernels():
    write("kernels/k.c", "volatile int v; void optstat_run(void) { v++; }")


def gpu():
    write("kernels/k.cu", "__global__ void k(float *x) { x[threadIdx.x] *= 2; }")
    sh("nvcc -arch=sm_90 -cubin kernels/k.cu -o kernel.cubin")


def tables():
    write("times.csv", "system,name,size,ms\na,x,8,1\nb,x,8,2\n")
    write("series.csv", "commit,name,size\nc1,x,1\nc2,x,2\n")


def ir():
    need("opt")
    write("lapi.c", "unsigned lua_settop(unsigned n) { return n / 8; }")
    sh("clang -O2 -Xclang -disable-llvm-passes -emit-llvm -c lapi.c -o lapi.bc")
    sh("llvm-dis lapi.bc -o before.ll && opt -O2 -S lapi.bc -o after.ll")


# What a command mentions, and what makes it.
PROPS = {
    r"\./lua ": interpreter_project,
    r"--rev main --bench": benchmark_project,
    r"--rev v1\.0": releases,
    r"perf stat": lambda: (need("perf"), script("app", "exit 0")),
    r"iree-compile": lambda: need("iree-compile", "iree-benchmark-module"),
    r"\bv[12]/": programs_with_debug_files,
    r"firmware|\.(wasm|dylib|dll)\b": for_other_targets,
    r"mingw32-gcc": lambda: (interpreter_project(), write("Makefile", "lua.exe: lua.o\n\t$(CC) $^ -o $@\n")),
    r"libfoo|\b(old|new)\b": binaries,
    r"\w\.(out|txt)\b": cpu_profiles,
    r"(optstat-runs|runs/\*)(?!.* app )": runs,
    r"\.ll\b": ir,
    r"counter_defs": amd,
    r"versus kernels": kernels,
    r"cubin|nvcc": gpu,
    r"times.csv|series.csv": tables,
    r"now.csv": lambda: (
        write("then.csv", "name,time\nBM_sort/8,5\nSobel<double>,4\n"),
        write("now.csv", "name,time\nSort/quick/8,6\nSobel<double>,4\nSobel<float>,3\n"),
    ),
    r"target/criterion": lambda: samples(
        "criterion", *(f"target/criterion/fib/{baseline}/sample.json" for baseline in ("before", "new"))
    ),
    r"A1|\.json": lambda: samples(
        "google-benchmark",
        "base.json",
        "head.json",
        "A1",
        "A2",
        "B1",
        "B2",
        *(f"{folder}{n}.json" for folder in ("base.", "head.", "nightly/", "results/") for n in range(5)),
    ),
    r"(run|before)\.ireeprof": lambda: samples(
        "iree", *(f"{name}.ireeprof" for name in ("run", "before", "after"))
    ),
    r"before.csv|out/": lambda: samples(
        "amd-counters", "before.csv", "after.csv", "out/counter_collection.csv"
    ),
    r"results.jsonl": lambda: shutil.copy(data_file("choir/sample.jsonl"), "results.jsonl"),
    r"details.csv": lambda: shutil.copy(data_file("superpmi/diff.csv"), "details.csv"),
    r"base/ diff/": lambda: samples("jit-disasm", "base/a.dasm", "diff/a.dasm"),
}


def recorded(files):
    for name, source in files.items():
        shutil.copy(data_file(source), name)


# What a transcript mentions that is not in examples/, and what provides it.
RECORDINGS = {
    r"O1\.run": lambda: recorded(
        {f"O{level}.run{n}.json": f"lit/O{level}.run{n}.json" for level in (1, 2) for n in range(1, 6)}
    ),
    r"ireeprof": lambda: recorded(
        {"before.ireeprof": "iree/cpu_mlp_task_a.ireeprof", "after.ireeprof": "iree/cpu_mlp_task_b.ireeprof"}
    ),
    r"stat\.csv": lambda: recorded({"stat.csv": "perf/stat.csv"}),
    r"firmware|\.(wasm|dylib)\b": for_other_targets,
    r"details\.csv": lambda: recorded({"details.csv": "superpmi/diff.csv"}),
    r"results\.jsonl": lambda: recorded({"results.jsonl": "choir/sample.jsonl"}),
    r"replay kernel": lambda: write(
        "kernel/compile_commands.json",
        f'[{{"directory": "{Path.cwd()}", "file": "src/a.c", "command": "gcc -fconserve-stack -c src/a.c"}}]',
    ),
}
