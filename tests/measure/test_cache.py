import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import optstat

from support import Diff, cli, exact_tables, is_running, need, script, sh, wait_until, write

OPTSTAT = [sys.executable, "-m", "optstat"]


@pytest.fixture
def systems(monkeypatch):
    """Two systems whose compiler logs each source that it compiles. No spot check adds to the log."""
    monkeypatch.setenv("OPTSTAT_CACHE_SPOT_CHECK", "0")
    (
        write("src/low.h", "#define LOW 3"),
        write("src/mid.h", '#include "low.h"'),
        write("inc/far.h", "#define FAR 5"),
    )
    for number in range(8):
        includes = ["", '#include "low.h"', '#include "mid.h"', '#include "far.h"'][number % 4]
        value = ["1", "LOW", "LOW", "FAR"][number % 4]
        write(f"src/f{number}.c", f"{includes}\nint f{number}(int x) {{ return x * {value} + {number}; }}")
    cc = script(
        "cc",
        f'case "$*" in *\\ -E\\ *) ;; *.c\\ *) echo "$$ $*" >> {Path("log").absolute()};; esac\nexec gcc -Iinc "$@"',
    )
    return {"a": f"{cc} -O0", "b": f"{cc} -O2"}


def compiled():
    """Since the last call, as `-O2 f1.c`."""
    log = Path("log")
    lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(f"{words[1]} {Path(words[-3]).name}" for words in lines)


def command(systems, output="runs"):
    return ["replay", "src", *(f"--with={name}={text}" for name, text in systems.items()), "-o", output]


def test_only_the_head_is_compiled_again_and_no_time_is_reused(systems):
    first = optstat.replay("src", systems, "runs")
    assert len(compiled()) == 16
    base, head = optstat.replay("src", systems | {"b": systems["b"].replace("-O2", "-Os")}, "other")
    assert compiled() == [f"-Os f{n}.c" for n in range(8)]
    assert exact_tables(base) == exact_tables(first[0])
    assert "compile_ns" not in base.registry and "cache" in base.absent["compile_ns"]
    assert head.table("module")["compile_ns"].count() == 8
    assert Diff("other").summary("compile_ns")["compared"] == 0
    for flag, count in (("--rounds=1", 16), ("--rounds=2", 32), ("--no-cache", 16), ("--trace", 32)):
        assert cli(*command(systems), flag).status == 0 and len(compiled()) == count


def test_a_header_recompiles_exactly_the_files_that_include_it(systems):
    del systems["a"]
    optstat.replay("src", systems), compiled()
    write("src/low.h", "#define LOW 1000"), os.utime("src/f0.c")
    (run,) = optstat.replay("src", systems)
    assert compiled() == [f"-O2 f{n}.c" for n in (1, 2, 5, 6)]
    assert exact_tables(run) == exact_tables(optstat.replay("src", systems, "fresh", cache=False)[0])
    compiled(), write("src/low.h", "#define LOW 3"), optstat.replay("src", systems)
    assert compiled() == []
    write("src/far.h", "#define FAR 99"), optstat.replay("src", systems)  # it hides inc/far.h
    assert compiled() == ["-O2 f3.c", "-O2 f7.c"]


def test_another_compiler_or_environment_is_no_hit(systems, monkeypatch):
    optstat.replay("src", systems), compiled()
    write("cc", Path("cc").read_text() + "# rebuilt\n"), optstat.replay("src", systems)
    assert len(compiled()) == 16
    monkeypatch.setenv("CPATH", "inc"), optstat.replay("src", systems)
    assert len(compiled()) == 16


def test_what_cannot_be_watched_is_said_once_and_kept_only_for_resuming(systems):
    template = {"t": f"env -u LD_PRELOAD {systems['b']} -c {{in}} -o {{out}}"}
    for _ in range(2):
        (warning,) = optstat.replay("src", template)[0].warnings
        assert len(compiled()) == 8 and "not cached, since" in warning and "cc cannot be watched" in warning

    def interrupt(_, done, total):
        if done == total:
            raise KeyboardInterrupt

    for header, again in (("3", 0), ("4", 8)):
        with pytest.raises(KeyboardInterrupt):
            optstat.replay("src", template, progress=interrupt)
        compiled(), write("src/low.h", f"#define LOW {header}"), optstat.replay("src", template)
        assert len(compiled()) == again


def test_a_program_on_ir_is_cached():
    need("llc")
    write("a.ll", "define i32 @f(i32 %x) {\n  ret i32 %x\n}\n")
    counts = [
        optstat.replay("a.ll", {"a": "llc -filetype=obj {in} -o {out}"})[0].meta.get("cached")
        for _ in range(2)
    ]
    assert counts == [None, 1]


def test_a_source_that_changes_during_its_compile_is_not_kept():
    write("a.c", "int f(int x) { return x; }")
    cc = script(
        "cc",
        'gcc "$@" || exit; case "$*" in *a.c*) [ -e done ] || echo "int g() { return 1; }" >> a.c; touch done;; esac',
    )
    assert [optstat.replay("a.c", {"a": f"{cc} -O2"})[0].table("function").height for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("directive", [".incbin", ".INCLUDE"])
def test_a_file_that_the_assembler_reads_is_never_stale(directive):
    write("blob.h", rf"""asm(".text\n.type g,@function\ng:\n{directive} \"blob\"\n.size g,.-g");""")
    write("src/a.c", '#include "../blob.h"')
    write("src/b.c", "struct { int include; } s; int f(void) { return s.include; }")
    for count, cached in ((1, None), (3, 1), (3, 2)):
        write("blob", "nop\n" * count)
        (run,) = optstat.replay("src", {"a": "gcc -O2"})
        sizes = dict(run.table("function").select("name", "code_bytes").rows())
        assert (sizes["g"], run.meta.get("cached")) == (count * (4 if directive == ".incbin" else 1), cached)


def test_a_files_time_is_never_stale():
    write("a.c", "const char *f(void) { return __TIMESTAMP__; }")
    assert [optstat.replay("a.c", {"a": "gcc -O2"})[0].meta.get("cached") for _ in range(2)] == [None, None]


def test_reported_counts_are_reused_and_reported_times_are_not():
    write("lines", '{"declare": "t", "noisy": true}\n{"table": "module", "values": {"t": 5, "n": 2}}\n')
    cc = script("cc", 'cat lines >> "${OPTSTAT_REPORT:-/dev/null}"; exec gcc "$@"')
    write("a.c", "int f(int x) { return x; }")
    rows = [optstat.replay("a.c", {"a": str(cc)})[0].table("module").row(0, named=True) for _ in range(2)]
    assert [(row["n"], row.get("t")) for row in rows] == [(2, 5), (2, None)]


def test_damaged_entries_and_a_cache_that_cannot_be_written_cost_only_time(systems, monkeypatch):
    expected = list(map(exact_tables, optstat.replay("src", systems)))
    for path in Path(os.environ["OPTSTAT_CACHE_DIR"]).glob("*/*/*"):
        path.write_bytes(path.read_bytes()[:-3])
    assert list(map(exact_tables, optstat.replay("src", systems))) == expected
    monkeypatch.setenv("OPTSTAT_CACHE_DIR", "cc")
    assert "the cache could not be written" in optstat.replay("src", systems)[0].warnings[0]


def test_the_cache_keeps_its_limit_under_concurrent_commands(systems, monkeypatch):
    monkeypatch.setenv("OPTSTAT_CACHE_SIZE", "100KiB")
    started = [
        subprocess.Popen([*OPTSTAT, *command(systems, f"r{n}")], stdout=subprocess.DEVNULL) for n in range(3)
    ]
    assert [process.wait() for process in started] == [0, 0, 0]
    assert (
        0
        < sum(path.stat().st_blocks * 512 for path in Path(os.environ["OPTSTAT_CACHE_DIR"]).glob("*/*/*"))
        <= 100 << 10
    )
    assert len({str(exact_tables(optstat.read(f"r{n}/b"))) for n in range(3)}) == 1
    monkeypatch.setenv("OPTSTAT_CACHE_SIZE", "much")
    cli(*command(systems)).refuses("OPTSTAT_CACHE_SIZE=much")


@pytest.mark.parametrize("seed", range(5))
def test_after_sigkill_nothing_partial_shows_and_the_same_command_goes_on(systems, seed):
    expected = list(map(exact_tables, optstat.replay("src", systems, "whole", cache=False)))
    compiled()
    point, log = random.Random(seed).randint(3, 15), Path("log")
    with subprocess.Popen([*OPTSTAT, *command(systems), "-j2"], stdout=subprocess.DEVNULL) as process:
        if seed:
            wait_until(lambda: log.exists() and log.read_text().count("\n") >= point)
        else:  # while the Runs are being written
            wait_until(
                lambda: process.poll() is not None or Path("runs/.a.partial/recipe.json").exists(), pause=0
            )
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(is_running(line.split()[0]) for line in log.read_text().splitlines()))
    for name, tables in zip(systems, expected, strict=True):
        assert not Path("runs", name).exists() or exact_tables(optstat.read(f"runs/{name}")) == tables
    before = len(compiled())
    assert cli(*command(systems)).status == 0
    assert before + len(compiled()) <= 16 + 2  # those two may have been running
    assert list(map(exact_tables, optstat.read_all("runs"))) == expected
    assert sorted(os.listdir("runs")) == ["a", "b"]


@pytest.mark.parametrize("most_bytes", [900, 2500])
def test_a_full_disk_stops_the_command_and_is_no_failed_compile(systems, most_bytes):
    need("prlimit")
    systems = {"a": "gcc -O2 -Iinc"}
    done = subprocess.run(
        ["prlimit", f"--fsize={most_bytes}", *OPTSTAT, *command(systems)], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "File " in done.stderr
    assert not Path("runs").exists()
    assert optstat.replay("src", systems, "runs")[0].table("function").height == 8


def size_of_f(corpus, command):
    return optstat.replay(corpus, {"a": command}, force=True)[0].table("function")["code_bytes"].item()


@pytest.mark.parametrize(
    ("start", "flags", "before", "edit"),
    [
        (
            '#include "p.h"',
            "",
            "echo '#include \"n.h\"' > src/p.h; echo '#define N 1' > src/n.h; gcc -O2 src/p.h",
            "echo '#define N 777' > src/n.h; gcc -O2 src/p.h",
        ),
        (
            '#include "lib/u.h"',
            "-Iinc",
            "echo '#include \"n.h\"' > src/lib/u.h; echo '#define N 1' > inc/n.h",
            "echo '#define N 777' > src/lib/n.h",
        ),
        ('#if __has_include("n.h")\n#define N 777\n#else\n#define N 1\n#endif', "", "true", "touch src/n.h"),
        (
            "",
            "-specs my.specs",
            "printf '*cpp:\\n+ -DN=1\\n' > my.specs",
            "printf '*cpp:\\n+ -DN=777\\n' > my.specs",
        ),
        ("", "", "echo -DN=1 > opts", "echo -DN=777 > opts"),
    ],
    ids=["precompiled", "beside its includer", "asked for", "named by a flag", "read by a wrapper"],
)
def test_an_edit_that_no_listed_header_shows_is_no_hit(start, flags, before, edit):
    (
        write("src/a.c", f"{start}\nint f(int x) {{ return x * N; }}"),
        write("src/lib/x", ""),
        write("inc/x", ""),
        write("opts", ""),
    )
    write(
        "compile_commands.json",
        json.dumps([{"directory": ".", "file": "src/a.c", "command": f"cc {flags} -c src/a.c"}]),
    )
    cc = script("cc", 'exec gcc @opts "$@"')
    sh(before)
    first = size_of_f("compile_commands.json", f"{cc} -O2")
    assert optstat.replay("compile_commands.json", {"a": f"{cc} -O2"})[0].meta["cached"] == 1
    sh(edit)
    assert size_of_f("compile_commands.json", f"{cc} -O2") > first


def test_a_compiler_that_changes_midway_is_told(systems):
    (run,) = optstat.replay("src", {"a": systems["a"]}, jobs=1, progress=lambda *_: os.utime("cc"))
    assert "cc changed while it was measured" in run.warnings[0]


def test_a_program_in_a_pipeline_that_changes_is_not_resumed(systems):
    def interrupt(*_):
        raise KeyboardInterrupt

    template = {"t": "true && ./cc -O2 -c {in} -o {out}"}
    with pytest.raises(KeyboardInterrupt):
        optstat.replay("src", template, progress=interrupt)
    compiled(), write("cc", Path("cc").read_text() + "# fixed\n"), optstat.replay("src", template)
    assert len(compiled()) == 8


def test_a_gate_on_a_time_gets_fresh_ones(systems):
    assert [cli(*command(systems), "--max-total=peak_rss_bytes=50%").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_quoted_line_of_source_is_no_full_disk(compiler):
    (run,) = optstat.replay(write("a.c", 'int x = "write: File too large" +;'), {"a": compiler})
    assert run.table("module")["status"].to_list() == ["failed"]


def test_an_edit_to_optstats_own_code_is_no_hit(monkeypatch):
    package = Path(shutil.copytree(Path(optstat.__file__).parent, "checkout/optstat"))
    monkeypatch.setenv("PYTHONPATH", str(package.parent.absolute()))
    write("src/a.c", "int f(int x) { return x; }")

    def is_cached_after_editing(file):
        with open(package / file, "a") as stream:
            stream.write("\n")
        subprocess.run([*OPTSTAT, *command({"a": "gcc -O2"})], check=True, capture_output=True)
        return "cached" in optstat.read("runs/a").meta

    assert [is_cached_after_editing("cli/replay.py") for _ in range(2)] == [False, True]
    rules = next(package.glob("code/**/*.toml")).relative_to(package)
    for file in ("code/module.py", rules, "measure/compilers/flags.py", "measure/runtime/harness.c"):
        assert not is_cached_after_editing(file), file


def test_a_reported_compile_time_never_comes_from_the_cache():
    write("lines", '{"table": "module", "values": {"compile_ns": 5, "n": 2}}\n')
    cc = script("cc", 'cat lines >> "${OPTSTAT_REPORT:-/dev/null}"; exec gcc "$@"')
    write("a.c", "int f(int x) { return x; }")
    _, (run,) = (optstat.replay("a.c", {"a": str(cc)}) for _ in range(2))
    assert (run.meta["cached"], run.table("module")["n"].item()) == (1, 2)
    assert "compile_ns" not in run.registry and "cache" in run.absent["compile_ns"]


def test_a_replay_from_another_folder_or_under_hyperfine_finds_the_entries(monkeypatch):
    write("src/a.c", "int f(int x) { return x + 1; }")
    entry = f'{{"directory": "{Path("src").absolute()}", "file": "a.c", "command": "cc -c a.c"}}'
    write("src/compile_commands.json", f"[{entry}]")
    corpus, output = Path("src").absolute(), Path("runs").absolute()
    optstat.replay(corpus, {"a": "gcc -O2 -g"}, output)
    monkeypatch.chdir("/")
    monkeypatch.setenv("PWD", "/")
    monkeypatch.setenv("HYPERFINE_RANDOMIZED_ENVIRONMENT_OFFSET", "XXX")
    (run,) = optstat.replay(corpus, {"a": "gcc -O2 -g"}, output)
    assert run.meta["cached"] == 1
