"""The commands and the Python of the manual run, and print what it shows.

The commands of `sh` blocks show how a command is spelled, and run on small files of the names that they use.
Those of `console` blocks run on the files in examples/, and their output is compared; see transcripts.py.
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from amd_inputs import FORMULAS, compute_folder, definitions
from samples import write_sample
from support import ROOT, Result, cli, data_file, need, script, sh, write
from transcripts import VARIES, Transcript, transcripts

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
SOURCE = "int parse(int *a, int n) { int s = 0; while (n--) s += a[n]; return s; }\nint image_blend(int *a) { return parse(a, 64); }"


def blocks(page, language):
    return re.findall(rf"(?ms)^```(?:{language})\n(.*?)^```", page.read_text())


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.match(r"(optstat|dask) (?!diff BASE)", line)]


def arguments(line):
    """Return the arguments that a shell would give to optstat."""
    expanding = 'optstat() { printf "%s\\0" "$@"; }; ' + re.sub(r" > \S+", "", line)
    return subprocess.run(["bash", "-c", expanding], capture_output=True, text=True).stdout.split("\0")[:-1]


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
        "SECTIONS { .text 0x8000000 : { *(.text*) } .stack 0x20000000 (NOLOAD) : { . += 64; } }",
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


def punning_project():
    write(
        "app.c",
        '#include <stdio.h>\nint pun(int *, float *);\nint main(void) { int i; printf("%d", pun(&i, (void *)&i)); }',
    )
    write("punned.c", "int pun(int *i, float *f) { *i = 1; *f = 0; return *i; }")
    write("Makefile", "app: app.o punned.o\n")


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
    r"--run app=": punning_project,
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
    r"ireeprof": lambda: samples("iree", *(f"{name}.ireeprof" for name in ("run", "before", "after"))),
    r"before.csv|out/": lambda: samples(
        "amd-counters", "before.csv", "after.csv", "out/counter_collection.csv"
    ),
    r"results.jsonl": lambda: shutil.copy(data_file("choir/sample.jsonl"), "results.jsonl"),
    r"details.csv": lambda: shutil.copy(data_file("superpmi/diff.csv"), "details.csv"),
    r"base/ diff/": lambda: samples("jit-disasm", "base/a.dasm", "diff/a.dasm"),
}


@pytest.fixture(autouse=True)
def project():
    need("gcc", "clang")
    write("src/a.c", SOURCE)
    for folder in (".", "build"):
        write(
            f"{folder}/compile_commands.json",
            f'[{{"directory": "{Path.cwd()}", "file": "src/a.c", "command": "cc -c src/a.c"}}]',
        )


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_run(page):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    made = set()
    with ExitStack() as stack:
        for line in commands(page):
            line = line.replace("8786", port).replace("/opt/rocm/share/rocprofiler-sdk/", "")
            line = line.replace("$HOME", f"{Path.cwd()}-home")
            if line.startswith("dask"):
                process = stack.enter_context(
                    subprocess.Popen(
                        [sys.executable, "-m", *shlex.split(line)[:-1]], stderr=subprocess.DEVNULL
                    )
                )
                stack.callback(process.terminate)
                continue
            for pattern, make in PROPS.items():
                if pattern not in made and re.search(pattern, line):
                    made.add(pattern), make()
            words = arguments(line)
            if words[0] in ("replay", "versus", "build"):
                shutil.rmtree("optstat-runs", ignore_errors=True)  # each example stands alone
            if words[:2] == ["versus", "--with"]:  # test_versus.py runs the whole suite
                kernels(), words.insert(1, "kernels")
            if words[0] == "build" or words[-2:] == ["app", "--bisect"]:  # Timing would take a minute.
                words.append("--budget=1")
            result = cli(*words, *["--rounds=2"] * (words[0] == "versus"))
            assert result.status in ((0, 1) if "--max-" in line else (0,)) and result.out, (line, result.err)


def is_about_the_tutorial(transcript):
    return bool(re.search(r"\./blur |optstat-runs/(main|[0-9a-f]{12})", transcript.command))


def own_transcripts(page):
    """Return the page's Transcripts, but for those that need the Runs of the tutorial."""
    return [each for each in transcripts(page.read_text()) if not is_about_the_tutorial(each)]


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
    r"replay kernel": lambda: write(
        "kernel/compile_commands.json",
        f'[{{"directory": "{Path.cwd()}", "file": "src/a.c", "command": "gcc -fconserve-stack -c src/a.c"}}]',
    ),
}


@pytest.fixture
def checkout(monkeypatch):
    """Stand where a reader does: beside examples/, with this Python first on the PATH."""
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def result_of(command):
    """Run a transcript's command."""
    for pattern, provide in RECORDINGS.items():
        if re.search(pattern, command):
            provide()
    if folder := re.fullmatch(r"cd (\S+)", command):
        os.chdir(os.path.expanduser(folder[1]))
        return Result(0, "", "", b"")
    if not command.startswith("optstat "):
        if "/" not in (program := command.split()[0]):
            need(program)
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr, b"")
    words = arguments(command)
    # A busy machine would fit fewer rounds into the budget, and an idle one more than the verdicts need.
    result = cli(*words, *["--rounds=10"] * (words[0] == "versus" or "--run" in words))
    assert result.out, (command, result.err)
    return result


def check(transcript, result):
    """Assert that a result is as the manual says, and return whether its output could be compared."""
    fails_the_gate = bool(re.search(r"(?m)^Gate failed", result.out))
    assert result.status == fails_the_gate, (transcript.command, result.err)
    if not transcript.can_be_compared():
        return False
    assert transcript.is_excerpt_of(result.out, result.err), "\n".join(
        [f"$ {transcript.command}", *transcript.shown, "But it prints:", result.err + result.out]
    )
    return True


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and own_transcripts(page)], ids=lambda page: page.name
)
def test_the_output_is_as_shown(page, checkout):
    compared = [check(each, result_of(each.command)) for each in own_transcripts(page)]
    if not all(compared):
        pytest.skip(
            "the commands ran, but the manual shows the output of Debian's gcc 12 and LLVM 14 on x86-64"
        )


def test_the_tutorial_finds_the_commit_and_the_flag(checkout):
    """Follow the tutorial. Other pages quote its commands or go on from its Runs, and are checked with it."""
    need("git", "make")
    steps = transcripts(TUTORIAL.read_text())
    quotations = (each for page in PAGES if page != TUTORIAL for each in transcripts(page.read_text()))
    results = {}
    for each in [*steps, *filter(is_about_the_tutorial, quotations)]:
        if each.command not in results:
            results[each.command] = result_of(each.command)
        assert check(each, results[each.command])
    printed = "".join(result.out for result in results.values())
    assert re.search(r"First commit that fails the gate: \w+ Harden the build", printed)
    assert "comes from -ftrapv in filter.c" in printed


REPORT = "a → b\nfib regressed (+4.2%) at 9cdd90f.\n\n  name     base  head\n  fib   1.20 ms   7 s\n"


@pytest.mark.parametrize(
    ("comment", "shown", "fits"),
    [
        ("", REPORT, True),
        ("", "a → b\n...\n  fib   1.20 ms   7 s", True),
        ("", "...\nfib regressed ...\n  name     base  head\n...", True),
        ("", "a → b", False),
        ("", "a → b\n\n...", False),
        ("", "...\n  fib   1.21 ms   7 s", False),
        ("", "...\nregressed ...", False),
        ("", "...\n  name     base  head\n...\nfib regressed ...", False),
        ("", "warning: noisy", True),
        ("", "warning: quiet", False),
        (VARIES, "a → b\nfib regressed (-1,000%)\nat 9cdd90f.\n...\n fib 980 µs 3.1 ms", True),
        (VARIES, "a → b\nfib improved (+4.2%) ...", False),
        (VARIES, "a → b\nfib regressed (+4.2%) at 8cdd90f.\n...", False),
        (VARIES, "...\n  fib   1.20 ms", False),
    ],
)
def test_only_a_true_excerpt_passes(comment, shown, fits):
    transcript = Transcript("optstat", comment, tuple(shown.splitlines()))
    assert transcript.is_excerpt_of(REPORT, "warning: noisy\n") == fits


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_stands_in_a_block_that_is_not_run(page):
    fenced = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
    unrun = [text for language, text in fenced if language in ("", "text")]
    assert not re.findall(r"(?m)^(?:\$ )?optstat .*", "".join(unrun))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_runs(page):
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(blocks(page, "python"))], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_reference_of_commands_is_current():
    assert sh(f"{sys.executable} {ROOT}/docs/make_commands.py") == (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert target.exists() and (
            not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
        ), (file, anchor)
