"""A cached replay must equal a fresh one, whatever has changed since the cache was filled."""

import json
import os
import shutil
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import optstat
from optstat.measure.replay import compile_cache, hit_checks

from support import cli, exact_tables, need, script, sh, write

# This compiler asks its library for a macro, and then becomes gcc. It hides the macro from -###.
DRIVER = """#include <stdlib.h>
#include <unistd.h>
char *choice(void);
int main(int argc, char **argv) {
  char **words = calloc(argc + 2, sizeof *words);
  for (int i = 1; i < argc; i++) words[i] = argv[i];
  words[0] = "gcc", words[argc] = argv[1][1] == '#' ? 0 : choice();
  return execvp("gcc", words);
}"""
SOURCE = """#include "deep/er/est/h.h"
#include <linked.h>
#define OPTIONAL "optional.h"
#if __has_include(OPTIONAL)
#define ASKED 1
#else
#define ASKED 0
#endif
const char *f(void) { return TEXT(HEADER LINKED ASKED VARIABLE WRAPPER MARKER LIBRARY CC1); }
"""
VALUES = (1, 2, 3)


def objects(run):
    return {path.name: path.read_bytes() for path in run.objects.rglob("*.o")}


def replace_link(name, target):
    Path(name).unlink(missing_ok=True)
    Path(name).symlink_to(target)


class Project:
    """A project and a toolchain in the working folder, every part of which leaves a mark in the objects.

    Each method in CHANGES sets one part to one of VALUES. For a part that may be absent, 1 removes it.
    """

    def __init__(self, built):
        self.built = built
        for folder in ("first/deep/er/est", "parts", "bin", "lib", "early"):
            Path(folder).mkdir(parents=True)
        write("text.h", "#define QUOTED(x) #x\n#define TEXT(x) QUOTED(x)")
        (
            write("src/a.c", SOURCE),
            write(
                "src/b.c",
                'asm(".pushsection .data; .incbin \\"blob\\"; .popsection");\nint g() { return 1; }',
            ),
        )
        write("cpath/linked.h", "#define LINKED cpath")
        for value in VALUES:
            write(f"v{value}/linked.h", f"#define LINKED {value}")
        flags = "-g -include text.h -Ifirst -Isecond -idirafter current -Bparts/"
        entries = [
            {"directory": ".", "file": f, "command": f"cc {flags} -c {f}"} for f in ("src/a.c", "src/b.c")
        ]
        write("compile_commands.json", json.dumps(entries))
        shutil.copy(built / "driver", "driver")
        for change in CHANGES:
            getattr(self, change)(1)

    def header(self, value):
        write("second/deep/er/est/h.h", f"#define HEADER {value}")

    def column(self, value):
        write("src/a.c", SOURCE.replace("char *f", f"char *{' ' * value}f"))

    def shadowing_header(self, value):
        self._optional("first/deep/er/est/h.h", value, write, f"#define HEADER first{value}")

    def header_that_is_asked_for(self, value):
        self._optional("src/optional.h", value, write, "")

    def search_path(self, value):
        os.environ["CPATH"] = ("nowhere", "cpath", "v3")[value - 1]

    def link(self, value):
        replace_link("current", f"v{value}")

    def variable(self, value):
        os.environ["MY_TUNING"] = str(value)

    def wrapper(self, value):
        marker = "[ -e marker ] && marked=-DMARKER=1"
        script(
            "cc",
            f'. ./settings; {marker}\nexec ./driver -DVARIABLE=$MY_TUNING -DWRAPPER={value}$SET $marked "$@"',
        )

    def file_that_the_wrapper_reads(self, value):
        write("settings", f"SET={value}")

    def file_that_the_wrapper_looks_for(self, value):
        self._optional("marker", value, write, "")

    def compiler_proper(self, value):
        self._optional("parts/cc1", value, script, f'exec {cc1()} "$@" -DCC1={value}')

    def assembler_on_the_path(self, value):
        self._optional("bin/as", value, script, f'exec /usr/bin/as "$@" --defsym mark={value}')

    def file_that_the_assembler_reads(self, value):
        write("blob", str(value))

    def library(self, value):
        shutil.copy(self.built / f"{value}.so", "lib/libchoice.so")

    def shadowing_library(self, value):
        self._optional(
            "early/libchoice.so",
            value,
            lambda name, made: shutil.copy(made, name),
            self.built / f"{value + 2}.so",
        )

    def _optional(self, name, value, make, content):
        Path(name).unlink(missing_ok=True)
        if value > 1:
            make(name, content)

    def replay(self, **options):
        command = f"LD_LIBRARY_PATH=early:lib PATH=bin:/usr/bin:/bin {Path('cc').absolute()} -O1"
        (run,) = optstat.replay("compile_commands.json", {"a": command}, jobs=2, force=True, **options)
        assert run.warnings == []
        return run

    def compare(self):
        """Replay with the cache and without, and return the number of hits and the objects."""
        cached, fresh = self.replay(output="cached"), self.replay(output="fresh", cache=False)
        assert objects(cached) == objects(fresh), "a stale hit"
        assert exact_tables(cached) == exact_tables(fresh), "a stale hit"
        return cached.meta.get("cached", 0), objects(fresh)


CHANGES = [name for name in vars(Project) if not name.startswith("_") and name not in ("replay", "compare")]


@cache
def cc1():
    return sh("gcc -print-prog-name=cc1").strip()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need("gcc")
    folder = tmp_path_factory.mktemp("built")
    for value in range(1, 6):
        source = write(folder / "choice.c", f'char *choice(void) {{ return "-DLIBRARY={value}"; }}')
        sh(f"gcc -shared -fPIC {source} -Wl,-soname,libchoice.so -o {folder}/{value}.so")
    sh(f"gcc {write(folder / 'driver.c', DRIVER)} {folder}/1.so -o {folder}/driver")
    return folder


@pytest.fixture
def unchecked(monkeypatch):
    """Turn the spot check off, and restore the variables that a Project sets."""
    for name in ("OPTSTAT_CACHE_SPOT_CHECK", "CPATH", "MY_TUNING"):
        monkeypatch.setenv(name, "0")


def run_machine(built, home):
    """Make seeded random changes between replays, and count the hits and the misses.

    Set OPTSTAT_TEST_EXAMPLES for a longer search.
    """
    seen = Counter()

    @seed(15)
    class Edits(RuleBasedStateMachine):
        @initialize()
        def start(self):
            os.chdir(tempfile.mkdtemp(dir=home))
            self.project = Project(built)
            self.project.replay(output="cached")

        @rule(change=st.sampled_from(CHANGES), value=st.sampled_from(VALUES))
        def change_and_replay(self, change, value):
            getattr(self.project, change)(value)
            hits, _ = self.project.compare()
            seen.update(hits=hits, misses=2 - hits)

    examples = int(os.environ.get("OPTSTAT_TEST_EXAMPLES", "4"))
    limits = settings(max_examples=examples, stateful_step_count=10, phases=[Phase.generate])
    run_state_machine_as_test(Edits, settings=limits)
    return seen


def test_after_random_changes_the_cache_gives_what_a_fresh_replay_gives(built, unchecked, tmp_path):
    seen = run_machine(built, tmp_path)
    print(seen)
    assert min(seen["hits"], seen["misses"]) >= 5, seen


def test_the_random_changes_expose_a_cache_that_misses_some(built, unchecked, tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache.CompileCache, "_content_key", lambda _, command, *__: f"ff{command}")
    monkeypatch.setattr(hit_checks, "_preprocessor_doubt", lambda *_: None)
    with pytest.raises(AssertionError, match="a stale hit"):
        run_machine(built, tmp_path)


def test_each_change_alone_shows_in_the_objects_and_is_no_stale_hit(built, unchecked):
    project = Project(built)
    _, first = project.compare()
    for change in CHANGES:
        getattr(project, change)(2)
        # Objects that differ from the only ones in the cache are not stale.
        assert objects(project.replay(output="cached")) != first, change
        getattr(project, change)(1)
        assert objects(project.replay(output="cached")) == first, change
    assert project.replay(output="cached").meta["cached"] == 2


def replayed(command, corpus="a.c"):
    return optstat.replay(corpus, {"a": str(command)}, force=True)[0]


def hidden_choice(flag):
    """Build a compiler that takes a flag from a file by a system call of its own, which no library sees."""
    reader = """#include <sys/syscall.h>\n#include <unistd.h>\nchar *choice(void) {
      static char flag[99]; read(syscall(SYS_openat, -100, "flag", 0), flag, 98); return flag; }"""
    write("flag", flag)
    sh(f"gcc {write('driver.c', DRIVER + chr(10) + reader)} -o hiding")
    return Path("hiding").absolute()


def test_the_spot_check_drops_a_systems_entries_and_compiles_them_again(monkeypatch):
    for number in range(4):
        write(f"src/f{number}.c", f"int f{number}(int x) {{ return x * N; }}")
    systems = {"a": "gcc -DN=1", "b": str(hidden_choice("-DN=1"))}
    optstat.replay("src", systems), write("flag", "-DN=777")
    fresh = optstat.replay("src", systems, "fresh", cache=False)[1]
    monkeypatch.setenv("OPTSTAT_CACHE_SPOT_CHECK", "0")
    assert objects(optstat.replay("src", systems)[1]) != objects(fresh)
    monkeypatch.delenv("OPTSTAT_CACHE_SPOT_CHECK")
    base, head = optstat.replay("src", systems)
    assert (base.meta["cached"], base.warnings, head.meta.get("cached")) == (4, [], None)
    assert objects(head) == objects(fresh) and "entries were dropped" in head.warnings[0]
    head = optstat.replay("src", systems)[1]
    assert (head.meta["cached"], head.warnings, objects(head)) == (4, [], objects(fresh))
    monkeypatch.setenv("OPTSTAT_CACHE_SPOT_CHECK", "never")
    cli("replay", "src", "--with=c=gcc").refuses("OPTSTAT_CACHE_SPOT_CHECK=never")


def test_the_preprocessor_finds_a_header_that_the_log_could_not_foresee(unchecked):
    write("a.c", "int f(int x) { return x * N; }"), write("1.h", "#define N 1"), write("2.h", "#define N 777")
    compiler = hidden_choice("--include=1.h")
    before = objects(replayed(compiler))
    write("flag", "--include=2.h")
    run = replayed(compiler)
    assert objects(run) != before and "the preprocessor reads" in run.warnings[0]


def test_random_stamps_in_an_object_raise_no_alarm():
    write("a.c", "int f(int x) { return x + 1; }")
    _, run = (replayed("gcc -O2 -flto -ffat-lto-objects") for _ in range(2))
    assert (run.meta["cached"], run.warnings) == (1, [])


@pytest.mark.parametrize(
    ("source", "command", "reason"),
    [
        ("#define J(a, b) a##b\nchar *s = J(__DA, TE__);", "gcc", "date or time"),
        ("char *s = __TIME__;", "clang", "date or time"),
        ("", "gcc -fprofile-use -w", "a profile or modules"),
        ("", "./static", "static cannot be watched"),
        ("", "./cleaning", "gcc cannot be watched"),
        ("", "./refusing", "refusing cannot be watched"),
    ],
)
def test_what_cannot_be_shown_to_be_the_same_is_not_cached_and_says_why(source, command, reason):
    need("gcc", "clang")
    for name in ("f", "g"):
        write(f"src/{name}.c", f"{source}\nint {name}(void) {{ return 1; }}")
    if command == "./static":
        sh(f"gcc -static {write('driver.c', DRIVER + 'char *choice(void) { return 0; }')} -o static")
    script("refusing", '[ -z "$LD_PRELOAD" ] || { echo "unset LD_PRELOAD"; exit 1; }; exec gcc "$@"')
    script("cleaning", 'exec env -i PATH=/usr/bin gcc "$@"')
    _, run = (replayed(command, "src") for _ in range(2))
    (warning,) = (text for text in run.warnings if text.startswith("not cached"))
    assert reason in warning and "f.c, g.c" in warning
    assert "cached" not in run.meta and run.table("function").height == 2


@pytest.mark.parametrize(
    ("command", "before", "after"),
    [
        ("clang -fsanitize=address -fsanitize-ignorelist=file", "", "fun:f"),
        ("clang --config ./file", "-O0", "-O2"),
        ("clang @file -c {in} -o {out}", "-O0", "-O2"),
        (
            "clang -O1 -Xclang -disable-llvm-passes -S -emit-llvm {in} -o - | opt @file | llc -filetype=obj -o {out}",
            "-O0",
            "-O2",
        ),
    ],
)
def test_a_file_that_only_the_compiler_knows_of_is_part_of_the_key(command, before, after, unchecked):
    need("clang", "opt", "llc")
    write("a.c", "int f(int *p) { return *p + 1; }"), write("file", before)
    first = objects(replayed(command))
    assert replayed(command).meta["cached"] == 1
    write("file", after)
    assert objects(replayed(command)) != first


def test_a_rebuilt_plugin_is_no_hit(unchecked):
    need("gcc")
    write("a.c", "int f(void) { return 1; }")
    counts = []
    for value in (1, 1, 2):
        text = f"int plugin_is_GPL_compatible, value = {value}; int plugin_init() {{ return 0; }}"
        sh(f"gcc -shared -fPIC {write('plugin.c', text)} -o plugin.so")
        counts.append(replayed("gcc -Wp,-fplugin=./plugin.so").meta.get("cached"))
    assert counts == [None, 1, None]


@pytest.mark.parametrize(("directory", "start"), [("build", ""), (".", "cd build;")])
def test_a_working_folder_that_is_a_link_counts_as_what_it_points_to(directory, start, unchecked):
    source = write("a.c", "int f(int x) { return x * N; }").absolute()
    write(
        "compile_commands.json", json.dumps([{"directory": directory, "file": str(source), "command": "cc"}])
    )
    cc, results = script("cc", f'{start} exec gcc @flags "$@"'), []
    for name, value in (("one", 1), ("two", 777)):
        write(f"{name}/flags", f"-DN={value}"), replace_link("build", name)
        results.append(objects(replayed(f"{cc} -c {{in}} -o {{out}}", "compile_commands.json")))
    assert results[0] != results[1]
