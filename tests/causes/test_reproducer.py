import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import optstat
from optstat.causes.reproducer.own_headers import with_own_headers_only

from support import build, cli, has, need, script, sh, write

SOURCE = """#include "k.h"
int steady(int x) { return x + 1; }
int sum(const int *a, int n) {
  int s = 0;
  for (int i = 0; i < n; i++)
    s += a[i] * K;
  return s;
}
"""
# With -O2, gcc moves the call of the cold function to a piece, such as `guarded.cold`.
SPLIT = """__attribute__((cold)) void fail(int, int);
int work(int);
int guarded(int x) { int y = work(x); if (y < 0) fail(x, y * 77); return work(y) + 1; }
int twin(int) __attribute__((alias("guarded")));
"""
IR = """define i32 @other(i32 %x) {
  %y = mul i32 %x, %x
  ret i32 %y
}
define i32 @f(i32 %x) {
  %a = add i32 %x, 0
  %b = mul i32 %a, 1
  ret i32 %b
}
"""
FILES = {".optstat-reproducer.json", "commands.sh", "k.i", "report.md", "test.sh"}
RUNS = ("runs/a", "runs/b")


def replayed(source, base, head):
    need(base.split()[0], head.split()[0], "readelf")
    optstat.replay(source, {"a": base, "b": head}, "runs")


@pytest.fixture
def runs():
    write("include/k.h", "#define K 7")
    replayed(write("k.c", SOURCE), "gcc -Os -Iinclude", "gcc -O3 -Iinclude")


def reproduce(name, *flags, folder="bug"):
    return cli("explain", *RUNS, name, "--reproducer", folder, "--format=json", *flags)


def refused(result, *phrases):
    assert (result.status, result.out) == (2, ""), result
    assert all(phrase in result.err for phrase in phrases), result.err
    assert not list(Path().glob("*bug*"))


def size(path, *symbols):
    rows = [line.split() for line in sh(f"nm -S --defined-only {path}").splitlines()]
    sizes = {row[3]: int(row[1], 16) for row in rows if len(row) == 4}
    return sum(sizes[symbol] for symbol in symbols)


def sizes(module, *symbols):
    return [size(f"{run}/objects/{module}.o", *symbols) for run in RUNS]


def accepts(folder, name, text):
    """Run the test as C-Vise does: without arguments, in a folder that holds only the variant."""
    variant = write(f"variant/{name}", text)
    done = subprocess.run([Path(folder, "test.sh").absolute()], cwd="variant", capture_output=True)
    assert list(variant.parent.iterdir()) == [variant]
    return done.returncode == 0


def test_the_folder_stands_alone_and_its_test_keeps_the_gap(runs):
    old, new = sizes("k.c", "sum")
    answer = reproduce("sum", "--bisect").json
    has(answer["reproducer"], base=old, head=new, least_gap=(new - old + 1) // 2, metric="code_bytes")
    assert set(os.listdir("bug")) == FILES
    report = Path("bug/report.md").read_text()
    facts = [sh("gcc -dumpfullversion").strip(), sh("gcc -dumpmachine").strip(), f"| {old} | {new} |"]
    facts += ["gcc -Os -c k.i -o base.o", "gcc -O3 -c k.i -o head.o", "Bisection", "```diff"]
    assert [fact for fact in facts if fact not in report] == []

    shutil.rmtree("include")
    Path("k.c").unlink()
    moved = Path("bug").rename("it's $moved")
    text = (moved / "k.i").read_text()
    assert accepts(moved, "k.i", text)
    assert accepts(moved, "k.i", text.replace("int steady(int x) { return x + 1; }", ""))
    assert not accepts(moved, "k.i", text + "}")
    assert not accepts(moved, "k.i", text.replace("sum", "summed"))
    assert not accepts(moved, "k.i", text.replace("s += a[i] * 7;", "s = 1;"))
    assert not accepts(moved, "k.i", text.replace("int s = 0;", "int s; a += s;"))
    test = (moved / "test.sh").read_text()
    for least, is_kept in ((new - old, True), (new - old + 1, False)):
        (moved / "test.sh").write_text(
            test.replace(f"least_gap={(new - old + 1) // 2} ", f"least_gap={least} ")
        )
        assert accepts(moved, "k.i", text) == is_kept
    subprocess.run(["./commands.sh"], cwd=moved, check=True)
    assert [size(shutil.copy(moved / name, "."), "sum") for name in ("base.o", "head.o")] == [old, new]


def test_flat_output_names_the_folder(runs):
    lines = cli("explain", *RUNS, "sum", "--reproducer=bug", "--format=csv").out.splitlines()
    assert lines[0].endswith(",reproducer") and lines[1].endswith(",bug")


def test_the_sign_is_kept_and_pieces_and_aliases_count_as_in_the_tables():
    replayed(write("k.c", SPLIT), "gcc -O2", "gcc -Os")
    pieces = re.findall(r"guarded\S*", sh("nm runs/a/objects/k.c.o"))
    old, new = size("runs/a/objects/k.c.o", *pieces), size("runs/b/objects/k.c.o", "guarded")
    assert len(pieces) > 1 and old > new
    for name in ("guarded", "k.c"):
        has(reproduce(name).json["reproducer"], base=old, head=new)
        test = Path("bug/test.sh").read_text()
        assert "OPTSTAT_PYTHON" not in test
    script("swapped/test.sh", test.replace("-O2", "-Ox").replace("-Os", "-O2").replace("-Ox", "-Os"))
    assert accepts("bug", "k.i", SPLIT) and not accepts("swapped", "k.i", SPLIT)


def test_a_function_that_one_side_inlines_away_counts_as_nothing_there():
    source = "int g(int); static int f(int x) { return g(x) + 1; } int h(int x) { return f(x) * 3; }"
    replayed(write("k.c", source), "gcc -O2 -fno-inline", "gcc -O2")
    old = size("runs/a/objects/k.c.o", "f")
    has(reproduce("f").json["reproducer"], base=old, head=None)
    assert f"{old} → absent" in Path("bug/report.md").read_text()
    assert not accepts("bug", "k.i", source.replace("static ", ""))


def test_the_library_keeps_a_metric_that_only_the_compiler_reports():
    source = "void use(int *); void f(void) { int a[40]; use(a); }"
    replayed(write("k.c", source), "gcc -O2", "gcc -O2 -fsanitize=address")
    explanation = optstat.explain(*map(optstat.read, RUNS), "f", metric="stack_bytes", reproducer=Path("bug"))
    assert "Reproducer in bug" in optstat.render(explanation)
    frames = []
    for flag in ("", "-fsanitize=address"):
        sh(f"gcc -O2 {flag} -fstack-usage -c k.c")
        frames.append(Path("k.su").read_text().split()[1])
    assert f"| {frames[0]} | {frames[1]} |" in Path("bug/report.md").read_text()
    assert not accepts("bug", "k.i", "void f(void) {}")


def test_c_vise_shrinks_it_in_a_folder_with_a_blank(runs):
    need("cvise")
    command = reproduce("sum", folder="a bug").json["reproducer"]["reduce"]
    passes = write("passes.json", '{"first": [], "main": [], "last": [{"pass": "lines", "arg": "0"}]}')
    command += f" --n 1 --skip-key-off --pass-group-file {passes.absolute()}"
    subprocess.run(command, shell=True, cwd="a bug", check=True, capture_output=True)
    reduced = Path("a bug/k.i").read_text()
    assert "steady" not in reduced
    old, new = (size(build("reduced.c", reduced, f"gcc {level}"), "sum") for level in ("-Os", "-O3"))
    assert [old, new] == sizes("k.c", "sum")
    result = reproduce("sum", folder="a bug")
    result.refuses("worked on (k.i")
    assert Path("a bug/k.i").read_text() == reduced


def test_llvm_reduce_shrinks_ir():
    need("llvm-reduce")
    replayed(write("k.ll", IR), "opt -passes=verify", "opt -passes=instcombine")
    entry = reproduce("f").json["reproducer"]
    has(entry, metric="inst_count", base=3, head=1, least_gap=1)
    assert "OPTSTAT_PYTHON" not in Path("bug/test.sh").read_text()
    command = f"{entry['reduce']} --delta-passes=functions"
    subprocess.run(command, shell=True, cwd="bug", check=True, capture_output=True)
    reduced = Path("bug/reduced.ll").read_text()
    assert "@other" not in reduced and "add i32 %x, 0" in reduced


def test_only_an_untouched_reproducer_is_replaced(runs):
    notes = write("mine/notes", "mine")
    reproduce("sum", folder="mine").refuses("not a reproducer")
    reproduce("sum", folder=notes).refuses("is no folder")
    reproduce("sum", folder=notes / "below").refuses("cannot be made")
    reproduce("sum", folder=".").refuses("working directory")
    assert os.listdir("mine") == ["notes"] and notes.read_text() == "mine"

    assert reproduce("sum").status == 0
    assert reproduce("k.c").status == 0
    assert "base_function=''" in Path("bug/test.sh").read_text()
    assert set(os.listdir("bug")) == FILES and not list(Path().glob(".bug*"))
    write("bug/reduced.ll", "")
    reproduce("sum").refuses("worked on (reduced.ll)")


def test_what_no_single_compile_shows_is_refused(runs):
    refused(reproduce("k.c", "--metric=compile_ns"), "noise")
    refused(reproduce("sum", "--metric=text_bytes"), "name the module")
    refused(reproduce("code_bytes"), "is a metric")
    refused(reproduce("steady"), f"is {sizes('k.c', 'steady')[0]} on both sides")
    objects = (f"{run}/objects/k.c.o" for run in RUNS)
    refused(cli("explain", *objects, "sum", "--reproducer=bug"), "needs the source and the command")


def test_a_gap_that_macros_make_is_refused():
    write("k.h", "")
    replayed(write("k.c", SOURCE), "gcc -O2 -DK=1", "gcc -O2 -DK=a[i]/n")
    old, new = sizes("k.c", "sum")
    refused(
        reproduce("sum"),
        f"({old} → {new}) does not survive preprocessing",
        f"a's preprocessed text: {old} → {old}",
        f"b's preprocessed text: {new} → {new}",
    )


def test_a_gap_that_an_edit_makes_is_refused():
    need("gcc")
    for run, factor in zip(RUNS, ("1", "a[i] / n"), strict=True):
        name = Path(run).name
        write(f"{name}/k.h", f"#define K {factor}")
        optstat.replay(write(f"{name}/k.c", SOURCE), {name: "gcc -O2"}, "runs")
    refused(reproduce("sum"), "the sources differ between the sides (k.h)")


def test_the_heads_text_serves_if_the_bases_does_not():
    write("k.h", "#define K 7\n#ifndef __clang__\nvoid outer(void) { void nested(void) {} }\n#endif")
    replayed(write("k.c", SOURCE), "gcc -Os", "clang -O3")
    assert reproduce("sum").status == 0
    assert "nested" not in Path("bug/k.i").read_text()


def test_system_headers_stay_includes_if_each_compiler_needs_its_own():
    write("system/own.h", "#ifdef __clang__\n_ExtInt(9) wide;\n#else\nint f(void) { int g(void) {} }\n#endif")
    write("k.h", "#include <own.h>\n#define K (3 + 4)")
    replayed(write("k.c", SOURCE), "gcc -Os -isystem system", "clang -O3 -isystem system")
    answer = reproduce("sum").json
    assert [answer["reproducer"][side] for side in ("base", "head")] == sizes("k.c", "sum")
    assert any("still includes headers" in warning for warning in answer["warnings"])
    text = Path("bug/k.c").read_text()
    assert text.startswith("#include <own.h>\n") and "(3 + 4)" in text and "k.h" not in text


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_own_headers_are_pasted_once_and_system_headers_are_configured_and_named(compiler):
    write("own.h", "#pragma once\n#include <stdlib.h>\nint own;")
    lines = ["#define _GNU_SOURCE", "#include <own.h>", "#include <own.h>", "#include <features.h>"]
    write("k.c", "\n".join([*lines, "#define LATE 1", "int late = LATE;\n"]))
    text = with_own_headers_only(sh(f"{compiler} -I. -E -dI -dD k.c").encode()).decode()
    expected = [
        "#define _GNU_SOURCE",
        "#include <stdlib.h>",
        "int own;",
        "#include <features.h>",
        "int late = 1;",
    ]
    assert [line.strip() for line in text.splitlines()] == expected


def test_odd_names_stay_text_in_a_command_with_placeholders():
    need("gcc")
    odd = "$(touch pwned) `touch pwned` 'x"
    write("k.h", "#define K 7")
    cc = script(f"{odd}/cc", 'exec gcc "$@"')
    systems = {side: f'"{cc}" {level} -c {{in}} -o {{out}}' for side, level in (("a", "-Os"), ("b", "-O3"))}
    optstat.replay(write(f"-{odd}.c", SOURCE.replace("sum", "su$m")).absolute(), systems, "runs")
    entry = reproduce("su$m").json["reproducer"]
    file = entry["files"]["input"]
    assert accepts("bug", file, Path("bug", file).read_text())
    subprocess.run(["./commands.sh"], cwd="bug", check=True)
    assert not list(Path().rglob("pwned"))
    assert "`touch" not in Path("bug/report.md").read_text().partition("```")[0]


def test_a_strangers_commands_need_trust(monkeypatch):
    write("k.h", "#define K 7")
    cc = script("cc", f'echo >> {Path("log").absolute()}; exec gcc "$@"')
    replayed(write("k.c", SOURCE), f"{cc} -Os", f"{cc} -O3")
    Path("log").unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another").absolute()))
    refused(reproduce("sum"), "--trust")
    assert not Path("log").exists()
    assert reproduce("sum", "--trust").status == 0


def test_a_build_with_a_precompiled_header():
    need("clang", "make")
    write("project/k.h", "#define K 7")
    write("project/k.cpp", SOURCE.replace('#include "k.h"', "") + "int main() {}")
    steps = [
        "$(CXX) -x c++-header k.h -o k.h.pch",
        "$(CXX) -include-pch k.h.pch -c k.cpp",
        "$(CXX) k.o -o app",
    ]
    write("project/Makefile", "app:\n" + "".join(f"\t{step}\n" for step in steps))
    optstat.build("project", {"a": "clang -Os", "b": "clang -O3"}, "runs")
    answer = reproduce("sum").json
    assert [answer["reproducer"][side] for side in ("base", "head")] == sizes("k.cpp", "_Z3sumPKii")
    assert not any("differ" in warning for warning in answer["warnings"])
    assert accepts("bug", "k.ii", Path("bug/k.ii").read_text())
    refused_artifact = reproduce("app", folder="other")
    refused_artifact.refuses("takes a function or a source file")
