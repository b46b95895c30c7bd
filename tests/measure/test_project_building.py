"""Building a project's sides through the stand-in."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from optstat import OptstatError
from optstat.measure.compilers.systems import parse_systems
from optstat.measure.project.building import side_names

from projects import MAKE_PROJECT, built, commit, modules, printed, project, sides_of, snapshot
from support import need, script, write

WHO = (
    '#include <stdio.h>\nint main(void) {\n#ifdef __clang__\nputs("clang");\n#else\nputs("gcc");\n#endif\n}\n'
)
CXX_MAIN = '#include <cstdio>\nextern "C" int part();\nint main() { int *p = new int(part()); std::printf("%d\\n", *p); }\n'


def test_each_system_is_applied_last_and_recorded():
    need("clang")
    project({**MAKE_PROJECT, "Makefile": "CFLAGS = -g -UVALUE -DVALUE=5\n" + MAKE_PROJECT["Makefile"]})
    before = snapshot()
    one, two = built(one="gcc -O2 -UVALUE -DVALUE=7", two="clang -O2")
    assert (printed(one), printed(two), snapshot()) == ("7", "5", before)
    for side in (one, two):
        assert (side.artifacts, modules(side), side.warnings) == (("app",), ["lib/part.c", "main.c"], ())
        part = side.compiles[0]
        assert part.workload.flags == ("-g", "-UVALUE", "-DVALUE=5")
        assert str(one.tree.place / "lib/value.h") in part.inputs
        assert set(part.frames) == {"part"}
        assert part.figures["peak_rss_bytes"] > 5e6
        assert min(part.figures["compile_ns"], part.figures["compile_cpu_ns"]) > 1e6
        assert bytes(one.tree.place) in (side.tree.parked / "app").read_bytes()
        (link,) = side.links
        with side.tree.in_place():
            link.output.unlink()
            subprocess.run(link.argv, cwd=link.directory, env={**os.environ, **link.variables}, check=True)
    assert printed(one) == "7"


def test_equal_systems_give_equal_programs_even_with_debug_information():
    project({"a b.c": WHO})
    one, two = built(one="gcc -g", two="gcc -g", command='$CC "$PWD/a b.c" -o app')
    assert (one.tree.parked / "app").read_bytes() == (two.tree.parked / "app").read_bytes()


def test_calls_with_several_sources_response_files_and_moved_outputs():
    project({**MAKE_PROJECT, "main.cc": CXX_MAIN, "words": "'-DVALUE=2 + 1' lib/part.c\n"})
    command = (
        "cc @words main.c -o new && mv new app && cc -MMD -c main.c lib/part.c && grep -q value.h part.d"
        " && g++ main.cc part.o -o cxx && rm *.o && echo 'int main(){}' >t.c && cc t.c -o t && rm t t.c"
    )
    with sides_of(one="gcc -std=c11", command=command) as (side,):
        assert (printed(side), printed(side, "cxx"), side.artifacts) == ("3", "1", ("app", "cxx"))
        assert modules(side) == ["lib/part.c", "lib/part.c#2", "main.c", "main.c#2", "main.cc"]
        assert (side.compiles[-1].system.words, side.compiles[-1].system.flags) == (("g++",), ())
        with side.tree.in_place():
            assert all((c.workload.directory / c.workload.output).is_file() for c in side.compiles)
            for link in side.links:
                link.output.unlink()
                subprocess.run(link.argv, cwd=link.directory, check=True)
        assert (printed(side), side.warnings) == ("3", ())


def test_a_wrapper_does_not_recurse_and_may_write_a_report():
    need("ccache", "clang++")
    project({"who.c": WHO, "main.cc": CXX_MAIN, "part.c": "int part(void) { int class = 4; return class; }"})
    wrapper = script("mine", '[ -z "$OPTSTAT_REPORT" ] || echo mine >"$OPTSTAT_REPORT"\nexec gcc "$@"')
    command = "gcc who.c -o app && $CC -c part.c && $CXX main.cc part.o -o cxx"
    sides = built(wrapped=str(wrapper), cached="ccache clang++", command=command)
    assert [(printed(side), printed(side, "cxx")) for side in sides] == [("gcc", "4"), ("clang", "4")]
    assert [compiled.report for compiled in sides[0].compiles] == [b"mine\n"] * 3


def test_a_build_cannot_swap_the_systems_compiler_and_no_variable_is_kept(monkeypatch):
    project()
    script("p/own/gcc", "exit 1")
    monkeypatch.setenv("TOKEN", "not-for-the-disk")
    (side,) = built(one="gcc", command='PATH="$PWD/own:$PATH"; $CC main.c lib/part.c -o app')
    assert printed(side) == "1"
    kept = snapshot(os.environ["OPTSTAT_CACHE_DIR"]).values()
    assert not any(b"not-for-the-disk" in content for _, content in kept if content)


def test_warnings_of_another_compiler_are_dropped_and_a_failure_can_be_repeated():
    need("clang")
    project({"a.c": "int main(void) { int unused; }\n"})
    command = "mkdir out && cc -Wall -Werror -Wlogical-op -Wshadow-all -fno-tree-pre a.c -o out/app"
    good, bad = built(good="gcc", bad="clang", command=command)
    assert (good.status, bad.status) == ("ok", "failed")
    assert "unknown argument: '-fno-tree-pre'" in bad.message
    assert "the compiler refuses -fno-tree-pre" in bad.message
    for _ in range(2):
        again = subprocess.run(bad.message.rpartition("to repeat it: ")[2], shell=True, capture_output=True)
        assert (again.returncode, b"unknown argument: '-fno-tree-pre'" in again.stderr) == (1, True)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"command": "echo the reason; false"}, "(?s)no side could be built.*the reason.*to repeat it"),
        ({"command": "{gcc} main.c lib/part.c"}, "compiled nothing through optstat's stand-in"),
        (
            {"command": "cp main.c t.c && cc -c t.c && rm t.? && {gcc} main.c lib/part.c && echo done"},
            "(?s)compiled nothing through optstat's stand-in.*its log ends:.*done",
        ),
        ({"command": "cc -c main.c"}, "left no program or library"),
        ({"command": "cd {cwd}/p && make"}, "(?s)no side.*in the project and not in its copy"),
        (
            {"command": "cc {cwd}/p/main.c lib/part.c"},
            "compiled .*main.c, in the project and not in its copy",
        ),
        ({"command": "cc main.c lib/part.c -o {cwd}/app"}, "outside its copy"),
        ({"artifacts": ["bin/*"]}, r"--artifact bin/\*: matches no file in the build of one; it made app"),
        ({"artifacts": ["/bin/sh"]}, "expected a glob relative to the project"),
        ({"revisions": ["main"]}, "p: is not in a git repository"),
        ({"root": "p/lib"}, "has no Makefile"),
        ({"root": "nowhere"}, "nowhere: No such file"),
        ({"one": "gcc -c {in} -o {out}"}, "a build needs a C or C.. compiler"),
        ({"one": "gcc -fprofile-use"}, "there is no profile to use"),
        ({"train": "./app"}, "no system needs a profile"),
        ({"one": "gcc -fprofile-use", "train": "true"}, "(?s)no side.*wrote no profile"),
    ],
)
def test_bad_input_gets_one_error_and_leaves_the_project(options, error):
    project()
    before = snapshot()
    if "command" in options:
        options = {"command": options["command"].format(gcc=shutil.which("gcc"), cwd=Path.cwd())}
    with pytest.raises(OptstatError, match=error):
        built(**{"one": "gcc", **options})
    assert snapshot() == before


def test_objects_that_went_past_the_stand_in_are_named():
    project()
    gcc = shutil.which("gcc")
    command = f"{gcc} -c lib/part.c && ar rc libp.a part.o && cc main.c -L. -lp -o app"
    (side,) = built(one="gcc", command=f"{command} && strip app -o small && {gcc} main.c part.o -g -o other")
    (warning,) = side.warnings
    assert warning.endswith("did not make: libp.a(part.o), other")
    assert side.artifacts == ("app", "other")


def test_a_static_library_counts_only_if_its_code_is_nowhere_else():
    project({"a.c": "int a(void) { return 1; }", "b.c": "int b(void) { return 2; }"})
    command = "cc -c a.c b.c && ar rc liba.a a.o && ar rc libb.a b.o && cc -shared -fPIC a.c -o liba.so.1 && ln -s liba.so.1 liba.so"
    assert built(one="gcc", command=command)[0].artifacts == ("liba.so", "libb.a")
    assert built(one="gcc", command=command, artifacts=["liba*"])[0].artifacts == ("liba.a", "liba.so")


def test_a_build_folder_beside_the_project_is_the_sides_own():
    project()
    command = "mkdir ../out && cc main.c lib/part.c -o ../out/app"
    for _ in range(2):
        sides = built(one="gcc", two="gcc -DVALUE=2", command=command)
        assert [(side.artifacts, printed(side, "_up/out/app")) for side in sides] == [
            (("_up/out/app",), value) for value in "12"
        ]


def test_side_names():
    one, two = parse_systems({"one": "gcc", "two": "gcc"})
    assert side_names([one, two], []) == ["one", "two"]
    assert side_names([one], ["origin/main"]) == ["origin-main", "worktree"]
    assert side_names([], ["v1", "HEAD~1"]) == ["v1", "HEAD~1"]
    for systems, revisions in (([], []), ([one, two], ["v1"]), ([], ["a/b", "a-b"]), ([], ["worktree"])):
        with pytest.raises(OptstatError):
            side_names(systems, revisions)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lto_and_training(compiler):
    need(compiler, "ld.lld", "llvm-profdata")
    part = "int rare(int x) { return x * 3; }\nint part(void) { return 1; }\n"
    project({**MAKE_PROJECT, "lib/part.c": part})
    linker = " -fuse-ld=lld" * (compiler == "clang")
    systems = {"lto": f"{compiler} -O2 -flto{linker}", "pgo": f"{compiler} -O2 -fprofile-use"}
    lto, pgo = built(train="./app", **systems)
    assert (printed(lto), printed(pgo), lto.warnings, pgo.warnings) == ("1", "1", (), ())
    assert b"\0rare\0" not in (lto.tree.parked / "app").read_bytes()
    # Only the profile can tell that `rare` never runs.
    assert b".text.unlikely" in (pgo.tree.parked / "lib/part.o").read_bytes()
    assert [compiled.caveat for compiled in pgo.compiles] == [None, None]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_module_that_training_did_not_reach_says_so(compiler):
    need(compiler, "llvm-profdata")
    project({"a.c": WHO, "b.c": "int b(void) { return 1; }", "data.c": "int data = 1;"})
    command = "cc a.c data.c -o a && cc -shared -fPIC b.c -o b.so"
    (side,) = built(pgo=f"{compiler} -O2 -fprofile-use", train="./a", command=command)
    assert [bool(compiled.caveat) for compiled in side.compiles] == [False, True, False]


@pytest.mark.parametrize(
    ("tool", "file", "text"),
    [
        (
            "cmake",
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_library(part lib/part.c)\n"
            "add_executable(app main.c)\ntarget_link_libraries(app part)\n",
        ),
        (
            "meson",
            "meson.build",
            "project('p', 'c')\nassert(not meson.get_compiler('c').has_argument('-Wnonsense'))\n"
            "executable('app', 'main.c', link_with: static_library('part', 'lib/part.c'))\n",
        ),
    ],
    ids=["cmake", "meson"],
)
def test_default_commands(tool, file, text):
    need(tool, "ninja", "clang")
    (project({**MAKE_PROJECT, file: text}) / "Makefile").unlink()
    (side,) = built(one="clang -DVALUE=9")
    assert (printed(side, "build/app"), side.artifacts, side.warnings) == ("9", ("build/app",), ())
    assert modules(side) == ["lib/part.c", "main.c"]
    assert "-O3" in side.compiles[0].workload.flags


def test_a_project_with_only_a_configure_script():
    (project() / "Makefile").rename("p/Makefile.in")
    script("p/configure", "cp Makefile.in Makefile")
    assert printed(built(one="gcc -DVALUE=9")[0]) == "9"


def test_cargo_at_two_revisions(monkeypatch):
    need("cargo")
    monkeypatch.setenv("CARGO_TARGET_DIR", str(Path("p/target").absolute()))
    manifest = '[package]\nname = "app"\nversion = "{}.0.0"\nedition = "2021"\n'
    main = 'fn main() { println!("{}", env!("CARGO_PKG_VERSION")); }'
    project({"Cargo.toml": manifest.format(1), "src/main.rs": main, "build.rs": "fn main() {}"})
    commit("v1")
    write("p/Cargo.toml", manifest.format(2))
    before = snapshot()
    sides = built(revisions=["v1"])
    assert [printed(side, "target/release/app") for side in sides] == ["1.0.0", "2.0.0"]
    assert [(side.artifacts, side.warnings) for side in sides] == [(("target/release/app",), ())] * 2
    assert snapshot() == before


def test_a_link_that_is_too_long_for_a_command_line():
    name = "a " * 100 + "z.o"
    project({**MAKE_PROJECT, "empty.c": "", "objects": f"'{name}'\n" * 700})
    (side,) = built(one="gcc", command=f"cc -c empty.c -o '{name}' && cc @objects main.c lib/part.c -o app")
    assert (printed(side), side.links[0].argv.count(name)) == ("1", 700)
