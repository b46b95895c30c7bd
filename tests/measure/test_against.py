"""`replay --against`, `--only` and `--keep-evidence`, and what a failed or killed replay leaves behind."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import optstat

from support import Diff, cli, has, need, script, wait_until, write

CALLS = """#include <stddef.h>
#include "k.h"
static inline int twice(int x) { return K * x; }
int odd(int x) { return twice(x) + 1; }
"""
BASE, HEAD = "base=gcc -O1 -fno-inline", "head=gcc -O1"
AGAINST = ("--against", "runs/base", "--with", HEAD, "-o", "runs")


@pytest.fixture(autouse=True)
def project():
    need("gcc")
    write("src/a.c", CALLS)
    write("src/k.h", "#define K 2\n")
    write("src/b.c", "int b(int x) { return x + 1; }\n")


def replay(*arguments, corpus="src"):
    result = cli("replay", corpus, *arguments)
    assert result.status == 0, result.err
    return result


def store_base(system=BASE, *flags):
    replay("--with", system, "-o", "runs", *flags)


def against(*flags, corpus="src"):
    return Diff(corpus, *AGAINST, *flags, command="replay")


def counting_gcc():
    """Make `./cc`, and return a function that counts its compiles that asked for remarks."""
    script("cc", f'echo "$*" >> {Path("log").absolute()}\nexec gcc "$@"')
    return lambda: Path("log").read_text().count("-fsave-optimization-record")


def test_a_stored_base_gives_the_diff_of_one_replay_and_is_left_as_it_was():
    together = Diff("src", "--with", BASE, "--with", HEAD, "--why", command="replay")
    store_base()
    stored = {path: path.read_bytes() for path in Path("runs/base").rglob("*") if path.is_file()}
    apart = against("--why")
    assert apart.rows("code_bytes") == together.rows("code_bytes") != []
    assert apart.comparison["why"] == together.comparison["why"]
    assert "could not" not in apart.warnings and "left out" not in apart.warnings
    assert stored == {path: path.read_bytes() for path in Path("runs/base").rglob("*") if path.is_file()}
    gate = ("--against", "runs/head", "--with", "worse=gcc -O0", "--max-total", "code_bytes=1%")
    for format in ("text", "markdown", "html", "json", "jsonl", "csv"):
        assert cli("replay", "src", *gate, "--format", format).status == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda: write("src/a.c", CALLS + "int more(void) { return 7; }\n"), "a.c (its source differs)"),
        (lambda: write("src/k.h", "#define K 12345\n"), "a.c (k.h differs)"),
        (lambda: Path("src/a.c").unlink(), "a.c (it is no longer in the corpus)"),
        (lambda: Path("src/a.c").rename("src/c.c"), "c.c (base lacks it)"),
    ],
)
def test_a_module_with_other_input_is_left_out_by_name(change, reason):
    store_base("base=gcc -O1")
    change()
    diff = against()
    assert reason in diff.warnings
    has(diff.summary("code_bytes"), compared=1, unchanged=1, only_base=0, only_head=0)
    text = replay(*AGAINST, "--max-total", "code_bytes=0%").out
    assert "No change." not in text and "a.c" in text
    assert cli("replay", "src", *AGAINST, "--max-total", "code_bytes=0%", "--strict").status != 0
    assert set(optstat.read("runs/head").table("module")["status"]) == {"ok"}


def test_a_module_that_broke_by_an_edit_is_named_and_fails_the_gate():
    store_base("base=gcc -O1")
    write("src/k.h", "#error broken\n")
    result = cli("replay", "src", *AGAINST, "--max-total", "code_bytes=0%")
    assert result.status == 1 and "a.c (k.h changed)" in result.err


def test_a_header_that_shadows_or_appears_is_a_difference(monkeypatch):
    Path("src/k.h").rename(write("v1/k.h", ""))
    write("src/c.c", '#if __has_include("new.h")\n#include "new.h"\n#endif\nint c(void) { return 1; }\n')
    monkeypatch.setenv("CPATH", str(Path("v1").absolute()))
    store_base()
    time.sleep(0.02)  # A file's time comes from a coarse clock.
    write("src/new.h", "int fresh(void) { return 2; }\n")
    monkeypatch.setenv("CPATH", str(write("v2/k.h", "#define K 3\n").parent.absolute()))
    warnings = against().warnings
    assert "v2/k.h differs" in warnings and "c.c (new.h differs)" in warnings


def test_another_compiler_and_a_moved_corpus_are_no_difference():
    need("clang")
    store_base("base=clang -O1")
    Path("src").rename("moved")
    diff = against(corpus="moved")
    assert "left out" not in diff.warnings and "could not" not in diff.warnings
    has(diff.summary("text_bytes"), compared=2)
    write("moved/k.h", "#define K 3\n")
    assert "a.c (k.h differs)" in against(corpus="moved").warnings


def test_recorded_macros_are_input_and_other_flags_are_named():
    def database(*flags):
        entries = [
            {"directory": ".", "file": file, "arguments": ["cc", flag, "-c", file]}
            for file, flag in zip(("a.c", "b.c"), flags, strict=True)
        ]
        write("src/compile_commands.json", json.dumps(entries))

    database("-DN=1", "-fPIC")
    store_base()
    database("-DN=2", "-fPIE")
    warnings = against().warnings
    assert "a.c (its recorded macros differ" in warnings and "come from that: b.c" in warnings


def test_what_cannot_be_checked_is_said():
    store_base("base=gcc -O1 -c {in} -o {out}")
    assert "could not check the headers of 2 modules" in against().warnings
    manifest = json.loads(Path("runs/base/manifest.json").read_text())
    del manifest["meta"]["records_edits"]
    write("runs/base/manifest.json", json.dumps(manifest))
    assert "older optstat" in against().warnings


def test_a_base_that_cannot_serve_is_refused_before_any_compile():
    store_base()
    cli("replay", "src", "--with", HEAD, "--against", "nowhere").refuses("nowhere")
    cli("replay", "src", "--with", HEAD, "--against", "src").refuses("not a stored Run")
    cli("replay", "src", "--with", BASE, "--against", "runs/base", "-o", "runs").refuses("would replace it")
    cli("replay", write("other.c", "int x;"), *AGAINST).refuses("another corpus", "a.c", "other.c")
    cli("replay", "src", *AGAINST, "--only", "(").refuses("not a regular expression")
    cli("replay", "src", *AGAINST, "--only", "zzz").refuses("matches no module")
    write("src/b.c", "int b;")
    cli("replay", "src", *AGAINST, "--only", "b").refuses("same source", "b.c")
    Path("runs/base/recipe.json").unlink()
    cli("replay", "src", *AGAINST).refuses("no record of its sources")
    assert os.listdir("runs") == ["base"]


def test_the_commands_of_a_strangers_base_need_trust():
    remark_compiles = counting_gcc()
    store_base("base=./cc -O1 -fno-inline")
    Path("runs/base/recipe.seal").unlink()
    assert "--trust" in against("--why").warnings and remark_compiles() == 0
    assert "--trust" not in against("--why", "--trust").warnings and remark_compiles() == 1


def test_only_calls_no_other_module_or_shared_function_removed():
    need("g++")
    write("cxx/t.h", "template <class T> [[gnu::noinline]] T sq(T x) { return x * x; }\n")
    for name in "ab":
        write(f"cxx/{name}.cpp", f'#include "t.h"\nint {name}(int x) {{ return sq(x) + 1; }}\n')
    replay("--with", "base=gcc -O1", "-o", "runs", corpus="cxx")
    for diff in (against("--only", "^b", corpus="cxx"), Diff("runs/base", "runs/head")):
        has(diff.summary("code_bytes"), compared=2, unchanged=2, only_base=0, only_head=0)
        has(diff.summary("stack_bytes"), compared=2)
        has(diff.summary("text_bytes"), compared=1, only_base=0)
        assert "--only" in diff.warnings and "a.cpp" in diff.warnings
    assert optstat.read("runs/head").table("module")["module"].to_list() == ["b.cpp"]
    assert cli("diff", "runs/base", "runs/head", "--max-total", "code_bytes=0%", "--strict").status != 0


def remarks_on_odd(base="runs/base"):
    explanation = cli("explain", base, "runs/head", "odd", "--format=json").json
    return [remark["message"] for remark in explanation["functions"][0]["remarks"]], explanation["warnings"]


def test_kept_evidence_outlives_the_compiler_the_sources_and_the_cache():
    remark_compiles = counting_gcc()
    systems = ("--with", "base=./cc -O1 -fno-inline", "--with", "head=./cc -O1")
    replay(*systems, "-o", "runs", "--keep-evidence", "--why", "--no-cache")
    assert remark_compiles() == 4 and not os.listdir(os.environ["OPTSTAT_CACHE_DIR"])
    Path("cc").unlink()
    shutil.rmtree("src")
    optstat.read("runs/base").save("copy")
    remarks, warnings = remarks_on_odd("copy")
    assert "twice is inlined" in remarks and warnings == []
    write("runs/head/evidence/a.c.zip", "junk")
    assert "the kept evidence of a.c is not used" in cli("explain", "copy", "runs/head", "odd").err


def test_evidence_is_compiled_for_once():
    remark_compiles = counting_gcc()
    replay("--with", "base=./cc -O1 -fno-inline", "--with", "head=./cc -O1", "-o", "runs", "--why")
    assert remark_compiles() == 2
    assert "twice is inlined" in remarks_on_odd()[0]
    assert cli("diff", "runs", "--why").status == 0 and remark_compiles() == 2


def test_a_cached_compile_brings_its_evidence_into_the_next_run():
    arguments = ("--with", BASE, "--with", HEAD, "-o", "runs", "--why")
    assert "-fsave-optimization-record" in replay(*arguments).err
    assert "-fsave-optimization-record" not in replay(*arguments).err
    write("src/k.h", "#define K 3\n")
    assert "-fsave-optimization-record" in replay(*arguments).err


def test_evidence_is_not_inherited_from_a_compiler_that_gave_the_same_code():
    write("part", "1")
    script("cc", f'read -r _ < {Path("part").absolute()}\nexec gcc "$@"')
    arguments = ("--with", BASE, "--with", "head=./cc -O1", "-o", "runs")
    replay(*arguments, "--why")
    write("part", "2")
    replay(*arguments)
    assert replay(*arguments, "--why").err.count("-fsave-optimization-record") == 1


def test_only_a_run_of_nothing_but_failures_is_replaced_without_force():
    store_base("base=gcc --no-such-flag")
    store_base("base=gcc -Db=1")  # b.c fails, and a.c does not.
    cli("replay", "src", "--with", BASE, "-o", "runs").refuses("--force")


def test_the_next_command_removes_what_a_killed_one_left_and_nothing_else(monkeypatch):
    scratch = Path("tmp").absolute()
    write("tmp/optstat-runs/mine", "")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    script("slow", f'case "$*" in *b.c*) touch {Path("began").absolute()}; sleep 60;; esac\nexec gcc "$@"')
    command = [sys.executable, "-m", "optstat", "replay", "src/b.c", "--with", "x=./slow", "-o", "runs"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(Path("began").exists)
            in_use = {*scratch.iterdir(), *Path("runs").iterdir()}
            assert cli("metrics").status == 0
        finally:
            process.kill()
    assert len(in_use) >= 4 and all(path.exists() for path in in_use)
    assert cli("metrics").status == 0
    assert os.listdir(scratch) == ["optstat-runs"] and os.listdir("runs") == []


def test_a_gate_counts_the_modules_that_only_left_out():
    for name in "ab":
        write(f"two/{name}.c", f"int {name}(void) {{ return 1; }}")
    systems = ("--with", "base=gcc -O1", "--with", "head=gcc -O1")
    result = cli("replay", "two", *systems, "--only", "a", "--max-total", "code_bytes=0")
    assert "Gate passed: 1 row judged, 1 not judged (1 unread)." in result.out
