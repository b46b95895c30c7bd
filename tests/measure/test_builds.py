"""Check that `replay` compiles what the build compiled, under any compiler, and leaves the tree alone."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

import optstat
from optstat.measure.compilers.corpus import read_corpus
from optstat.measure.compilers.splitting import expand_response_files, split_words
from optstat.measure.compilers.systems import parse_systems

from binutils import reference_functions
from support import cli, need, script, sh, write

SMALL_OR_BIG = """
#ifdef BIG
int f(int *p) { return p[0] * p[1] + p[2] * p[3] + p[4] * p[5]; }
#else
int f(int *p) { return p[0]; }
#endif
"""


@pytest.fixture(autouse=True)
def compilers():
    need("gcc", "g++", "clang")


def snapshot(folder="tree"):
    paths = [Path(folder), *Path(folder).rglob("*")]
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def database(*commands):
    """Write tree/compile_commands.json. Each command ends with its source."""
    entries = [{"directory": ".", "file": command.split()[-1], "command": command} for command in commands]
    return write("tree/compile_commands.json", json.dumps(entries))


def column(run, name):
    return dict(run.table("module").select("module", name).iter_rows())


def code_bytes(path):
    return sum(function.size for function in reference_functions(Path(path))[None])


def replayed(corpus, *commands, **options):
    systems = {f"s{number}": command for number, command in enumerate(commands)}
    return optstat.replay(corpus, systems, "runs", force=True, **options)


@pytest.mark.parametrize(
    "text", [r'"a\$b" "\`" "\n\\" \n', r"""'a\'b"c'd" '' #x""", 'a\\\nb "c\\\nd" \\\n e', r'-DS="\"a b\""']
)
def test_a_command_is_split_as_the_shell_splits_it(text):
    text = text.replace("#", "x#")
    assert split_words(text, "") == sh(f"printf '%s\\0' {text}").split("\0")[:-1]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_response_file_is_split_as_its_compiler_splits_it(compiler):
    write("inner", "-DE='open")
    write("flags", r"""'-DA=a\b\\c' "-DB=a\b\$" -DC=a\ b -DD=it\'s\' @inner""")
    words = expand_response_files(["@flags"], Path.cwd(), compiler)
    defined = sh(f"{compiler} @flags -E -dM -x c /dev/null").splitlines()
    assert len(words) == 5
    assert all(f"#define {word[2:].replace('=', ' ')}" in defined for word in words)


def test_a_gcc_that_splits_response_files_like_a_shell_is_believed():
    newer = script("bin/gcc-99", r'''eval "set -- $(cat "${1#@}")"; printf '%s\n' "${1#*=}"''')
    write("flags", r"'-DA=a\b'")
    assert expand_response_files(["@flags"], Path.cwd(), str(newer)) == [r"-DA=a\b"]


@pytest.mark.parametrize(
    "command",
    [
        "cat {in} absent | gcc -x c -c - -o {out}",
        "sh -c '(cat {in}; exit 3) | gcc -x c -c - -o {out}'",
        "A=1 bash -c '(cat {in}; kill -SEGV $BASHPID) | cat | gcc -x c -c - -o {out}'",
        "false ; gcc -c {in} -o {out}",
        "(false; cat {in}) | gcc -x c -c - -o {out}",
        "sh -c 'false | gcc -x c -c - -o {out}' - {in} 2>/dev/null",
        "bash -c 'gcc -x c -c <(gcc -E -fabsent {in}) -o {out}'",
        "gcc -E -fabsent {in} && true; gcc -c {in} -o {out}",
    ],
)
def test_any_failing_stage_fails_the_compile(command):
    (run,) = replayed(write("a.c", SMALL_OR_BIG), command)
    assert column(run, "status") == {"a.c": "failed"}


@pytest.mark.parametrize("command", ["./pipe -c {in} -o {out}", "./pipe"])
def test_a_crash_inside_a_script_file_fails_the_compile(command):
    crash = "echo '#pragma clang __debug llvm_fatal_error' | clang -fno-crash-diagnostics -x c -S - -o -"
    script("pipe", f'for out; do :; done; [ "$1" = -c ] || exec gcc "$@"; {crash} | as -o "$out"')
    (run,) = replayed(write("a.c", SMALL_OR_BIG), command)
    assert column(run, "status") == {"a.c": "failed"}


@pytest.mark.parametrize(
    "command",
    [
        "clang -c {in} -o {out}",
        "ulimit -c 0; gcc -c {in} -o {out}",
        "gcc -fabsent {in} || true; gcc -c {in} -o {out}",
    ],
)
def test_a_command_that_only_mentions_an_error_compiles(command):
    (run,) = replayed(write("a.c", '#warning error: no\nvoid f() {\n"a: error: b";\n}'), command)
    assert column(run, "status") == {"a.c": "ok"}


def test_a_pipeline_without_placeholders_is_refused():
    cli("replay", write("a.c", ""), "--with", "a=gcc -S | as").refuses("need {in} and {out}")


def test_compiles_that_share_a_file_do_not_get_each_others_code():
    sources = [write(f"{name}.c", f"char {name}[{size}] = {{1}};") for name, size in (("a", 3), ("b", 5))]
    (run,) = replayed(sources, "gcc -E {in} -o t.i && sleep 0.3 && gcc -c t.i -o {out}", jobs=2, cache=False)
    assert column(run, "data_bytes") == {"a.c": 3, "b.c": 5}
    assert "ran one at a time; name it {out}.i" in run.warnings[0]
    (run,) = replayed(sources, "gcc -E {in} -o {out}.i 2>log && gcc -c {out}.i -o {out} 2>log", cache=False)
    assert not run.warnings


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-Xassembler -al=a.lst -Xassembler --MD -Xassembler a.d -Wp,-DA,-Werror,-Wall"),
        ("clang", "-ftime-report -mllvm -info-output-file=times -Xclang -opt-record-file -Xclang a.yaml"),
    ],
)
def test_forwarded_flags_neither_write_into_the_tree_nor_fail_on_warnings(compiler, flags):
    write("tree/a.c", "void f(void) { int unused; }")
    corpus = database(f"{compiler} {flags} -c a.c")
    before = snapshot()
    (run,) = replayed(corpus, compiler)
    assert column(run, "status") == {"a.c": "ok"}
    assert snapshot() == before


def test_a_refused_option_of_the_assembler_suggests_the_option_that_drops_it():
    write("tree/a.c", SMALL_OR_BIG)
    (run,) = replayed(database("gcc -Wa,--hash-size=99 -c a.c"), "clang")
    assert run.warnings[-1].endswith("--drop-flag -Wa,--hash-size=99")


def test_relative_paths_start_where_the_user_stands():
    write("tree/a.c", SMALL_OR_BIG)
    write("my inc/big.h", "#define BIG")
    write("flags.rsp", "-DBIG")
    script("new/cc1", f'exec {sh("gcc -print-prog-name=cc1").strip()} -DBIG "$@"')
    script("tools/big", 'exec gcc -DBIG "$@"')
    sh("gcc -DBIG -c tree/a.c -o big.o")
    corpus = database("cc -c a.c")
    before = snapshot()
    runs = replayed(
        corpus,
        "gcc -B new/",
        "gcc '-Imy inc' -include big.h",
        "clang -Xclang -include -Xclang 'my inc/big.h' -fsyntax-only",
        "COMPILER_PATH=new gcc",
        "gcc @flags.rsp {flags} -c {in} -o {out}",
        "cat my*/big.h {in} | gcc -x c -c - -o {out} 2>log",
        "cat {in} | tools/big {flags} -x c -c - -o {out} 2>log",
    )
    sh("clang -DBIG -c tree/a.c -o clang.o")
    sizes = [code_bytes(run.objects / "a.c.o") for run in runs]
    assert sizes == [code_bytes("clang.o" if run.name == "s2" else "big.o") for run in runs]
    assert snapshot() == before


def test_words_that_only_look_like_paths_stay():
    for name in ("native", "c", "a.h"):
        write(name, "")
    flags = ("-march=native", "-x", "c", "-DH=a.h", "-D", "H=a.h", "-include", "stdio.h", "-I=/usr")
    flags += ("-Wl,-Bstatic,-Bsymbolic", "-L", "native=absent", "-F", "warnings")
    assert parse_systems({"a": shlex.join(["gcc", *flags])})[0].flags == flags


def test_include_folders_in_a_recorded_variable_are_searched():
    write("tree/one/n.h", "#include <m.h>")
    write("tree/two/m.h", "char table[7] = {1};")
    write("tree/a.c", "#include <n.h>")
    (run,) = replayed(database("env CPATH=absent:one C_INCLUDE_PATH=two ccache cc -c a.c"), "gcc")
    assert column(run, "data_bytes") == {"a.c": 7}


def test_warning_flags_of_either_compiler_fail_neither():
    write("tree/a.c", "int f(int x) { int unused; return 0b1; }")
    write("tree/b.cc", "char f(int x) { char c{x}; return c; }")
    corpus = database(
        "cc -Wall -Werror -Werror=unused -pedantic-errors -Wlogical-op -Wno-maybe-uninitialized -Wdocumentation"
        " -Wno-error=unknown-pragmas -Wno-error=c++11-narrowing -fcolor-diagnostics -Wp,-DX -c a.c",
        "c++ -Wno-error=narrowing -Xclang -Wshadow-all -c b.cc",
    )
    for run in replayed(corpus, "gcc", "clang -Wall -Werror"):
        assert column(run, "status") == {"a.c": "ok", "b.cc": "ok"}
        assert "-Wp,-DX" in column(run, "command")["a.c"]


def test_a_refused_flag_suggests_the_option_that_drops_it():
    write("tree/a.c", SMALL_OR_BIG)
    corpus = database("cc -O1 -fconserve-stack -mllvm -inline-threshold=5 -c a.c")
    arguments = ["replay", corpus, "--with", "base=gcc", "--with", "head=clang"]
    lines = [line for line in cli(*arguments).err.splitlines() if "--drop-flag" in line]
    options = [word for line in lines for word in shlex.split(line[line.index("--drop-flag") :])]
    assert set(options) == {"--drop-flag", "-fconserve-stack", "-mllvm -inline-threshold=5"}
    result = cli(*arguments, *options, "--drop-flag", "-fabsent*")
    assert "did not compile" not in result.err
    assert "--drop-flag -fabsent* matches no recorded flag" in result.err
    assert read_corpus([corpus], drop_flags=["-fcon*", "-inline-*"]).workloads[0].flags == ("-O1",)


@pytest.mark.parametrize("tool", ["cmake", "meson"])
@pytest.mark.parametrize("recorded_with", ["gcc", "clang"])
def test_a_project_with_a_precompiled_header_replays_under_both_compilers(tool, recorded_with, monkeypatch):
    need(tool, "ninja")
    monkeypatch.setenv("CC", recorded_with)
    write("tree/pch/all.h", "#include <stddef.h>\nstruct once { int x; };\n#define N 3")
    write("tree/a.c", "char table[N] = {1};\nsize_t f(struct once *p) { return p->x; }")
    if tool == "cmake":
        write(
            "tree/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(a a.c)\n"
            "target_precompile_headers(a PRIVATE pch/all.h)\ntarget_compile_options(a PRIVATE -O2 -Werror)",
        )
        sh(
            "cmake -S tree -B tree/build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=1 -DCMAKE_C_COMPILER_WORKS=1"
        )
    else:
        write("tree/meson.build", "project('p', 'c')\nstatic_library('a', 'a.c', c_pch: 'pch/all.h')")
        sh("meson setup tree/build tree -Dwerror=true -Doptimization=2")
    sh("ninja -C tree/build")
    # The precompiled header is now out of date, so a compile that reads it gives the wrong size.
    write("tree/pch/all.h", Path("tree/pch/all.h").read_text().replace("N 3", "N 16"))
    before = snapshot()
    for run in replayed("tree/build", "gcc", "gcc -Os", "clang", "clang -O0"):
        assert column(run, "data_bytes") == {"a.c": 16}
    assert snapshot() == before


def test_a_database_of_headers_alone_is_refused():
    write("tree/a.h", "")
    cli("replay", database("cc -c a.h"), "--with", "gcc").refuses("only precompiles headers")


MODULES = {
    "low.cpp": "export module low;\nexport inline int twice(int x) { return x * FACTOR; }",
    "mid.cpp": "// import absent;\nexport module mid;\nexport import low;\nexport int g(int);",
    "impl.cpp": "module mid;\nint g(int x) { return twice(x) + 1; }",
    "use.cpp": "import mid;\nint use(int x) { return twice(x) + twice(g(x)); }",
}


@pytest.mark.parametrize("mapper", ["", "-fmodule-mapper=map"])
def test_modules_are_built_for_each_system_outside_the_tree(mapper):
    for name, text in MODULES.items():
        write(f"tree/{name}", text)
    write("tree/map", "$root .\nlow low.gcm\nmid mid.gcm\n" if mapper else "")
    commands = [f"g++ -fmodules-ts {mapper} -c {name}" for name in MODULES]
    commands[0] = commands[0].replace("-c ", "-DFACTOR=2 -c ")
    corpus = database(*commands)
    subprocess.run(" && ".join(commands), shell=True, cwd="tree", check=True)
    before = snapshot()
    runs = replayed(corpus, "g++", "g++ -O2 -fno-exceptions", "clang++ -O2")
    for run in runs:
        assert set(column(run, "status").values()) == {"ok"}, column(run, "message")
    assert code_bytes("runs/s0/objects/use.cpp.o") == code_bytes("tree/use.o")
    subprocess.run(column(runs[2], "command")["use.cpp"], shell=True, check=True)
    if mapper:
        explained = cli("explain", "runs/s0", "runs/s1", "use", "--bisect")
        assert explained.status == 0
        assert "warning" not in explained.err
        assert "-O2" in explained.out
    assert snapshot() == before


def test_an_importer_fails_with_the_error_of_its_module():
    write("tree/low.cpp", MODULES["low.cpp"])
    write("tree/use.cpp", "import low;\nint use(int x) { return twice(x); }")
    (run,) = replayed("tree", "g++ -std=c++20")
    assert "FACTOR" in column(run, "message")["use.cpp"]
    assert not Path("gcm.cache").exists()


HOT_LOOP = """
int f(int n) { int s = 0; for (int i = 0; i < n; i++) s += i % 7 ? i : s / 3; return s; }
int main(int n, char **v) { volatile int s = 0; for (int i = 0; i < 999; i++) s += f(n * 500); return 0; }
"""


@pytest.mark.parametrize(("folder", "output"), [("", "o/a.c.o"), ("=data", "../tree/o/b.o"), ("=data", None)])
def test_gcc_finds_the_profile_of_the_recorded_object(folder, output):
    write("tree/a.c", HOT_LOOP)
    Path("tree/o").mkdir()
    output = output or os.path.abspath("tree/o/c.o")
    command = f"gcc -O2 -fprofile-use{folder} -o {output} -c a.c"
    training = f"{command.replace('-use', '-generate')} && gcc -fprofile-generate {output} && ./a.out"
    subprocess.run(f"{training} && {command}", shell=True, cwd="tree", check=True)
    corpus = database(command)
    before = snapshot()
    plain, profiled = replayed(corpus, "gcc -fno-profile-use", "gcc")
    assert code_bytes("runs/s1/objects/a.c.o") == code_bytes(Path("tree", output))
    assert code_bytes("runs/s0/objects/a.c.o") != code_bytes(Path("tree", output))
    assert (
        plain.warnings
        == profiled.warnings
        == ["not cached, since the compile uses a profile or modules: a.c"]
    )
    if not folder:
        assert "other code" not in cli("explain", "runs/s0", "runs/s1", "main").err
    assert snapshot() == before


def test_a_profile_that_is_missing_or_does_not_fit_is_named():
    write("a.c", HOT_LOOP)
    write("b.c", SMALL_OR_BIG)
    sh("gcc -O2 -fprofile-generate -c a.c && gcc -fprofile-generate a.o && ./a.out")
    write("a.c", HOT_LOOP.replace("return s;", "while (s > n) s /= n; return s;"))
    (run,) = replayed(["a.c", "b.c"], "gcc -O2 -fprofile-use")
    assert sorted(warning[:24] for warning in run.warnings[:-1]) == [
        "a.c: the profile does no",
        "b.c: gcc found no profil",
    ]


def test_a_profile_that_gcc_uses_is_not_called_left_out():
    write("a.c", HOT_LOOP)
    sh("gcc -O2 -fprofile-generate -c a.c && gcc -fprofile-generate a.o && ./a.out")
    sh("gcc -O2 -fprofile-use -c a.c")
    (run,) = replayed(["a.c"], "gcc -O2 -fprofile-use")
    assert code_bytes(run.objects / "a.c.o") == code_bytes("a.o")
    assert not any("left out" in warning for warning in run.warnings)


def test_a_header_that_changes_during_the_replay_is_named():
    write("tree/a.c", '#include "n.h"\nint f(void) { return N; }')
    write("tree/b.c", SMALL_OR_BIG)
    write("tree/n.h", "#define N 1")
    editor = script("cc", 'gcc "$@" || exit\ncase "$*" in *a.c*) echo "#define N 2" >tree/n.h;; esac')
    for run in replayed("tree", str(editor), "gcc"):
        (warning,) = [warning for warning in run.warnings if "during the replay" in warning]
        assert warning.startswith("tree/n.h changed")
        assert "a.c" in warning
        assert "b.c" not in warning


def test_a_gate_does_not_vouch_for_a_source_that_changed_during_the_replay():
    write("tree/a.c", "int f(void) { return 1; }")
    editor = script(
        "cc", 'gcc "$@" || exit\ncase "$*" in *a.c*) echo "int f(void) { return 2; }" >tree/a.c;; esac'
    )
    result = optstat.gate(
        optstat.diff(*replayed("tree", str(editor), "gcc")), max_each={"code_bytes": 0}, strict=True
    )
    assert (result.passed, result.unjudged) == (False, 1)
