"""The cache must see, or else refuse, the unusual ways in which a compiler can learn something."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

import optstat

from support import need, script, sh, write

# This compiler runs a piece of C that may choose another flag, and then becomes gcc.
DRIVER = """#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
  char **words = calloc(argc + 2, sizeof *words), *flag = "-DN=3";
  for (int i = 1; i < argc; i++) words[i] = argv[i];
  CHOICE;
  words[0] = "gcc", words[argc] = flag;
  return execvp("gcc", words);
}"""
LIBRARY = """echo 'char flag[] = "-DN={}";' | gcc -shared -xc - -o sub/p.so"""
STATIC = "echo 'int main() {{ return {}; }}' | gcc -static -xc - -o helper"


@pytest.fixture(autouse=True)
def source(monkeypatch):
    need("gcc")
    monkeypatch.setenv("OPTSTAT_CACHE_SPOT_CHECK", "0")
    write("a.c", "int f(int x) { return x * N; }")
    Path("sub").mkdir()


def shell(command):
    sh(f"sh {write('step.sh', command)}")


def build_driver(choice, flags=""):
    sh(f"gcc {flags} {write('driver.c', DRIVER.replace('CHOICE', choice))} -o cc")


def replayed(**options):
    """Replay with ./cc as a template, of which optstat asks nothing, and return the Run and its object."""
    (run,) = optstat.replay("a.c", {"a": "./cc -c {in} -o {out}"}, force=True, **options)
    (path,) = run.objects.rglob("*.o")
    return run, path.read_bytes()


def check_change(before, after, reason=None):
    """Check that the shell command `after` shows in a replay, which is cached unless there is a `reason`."""
    shell(before)
    (_, first), (run, _) = replayed(), replayed()
    if reason:
        assert "cached" not in run.meta and reason in run.warnings[0]
    else:
        assert (run.meta["cached"], run.warnings) == (1, [])
    shell(after)
    assert first != replayed()[1] == replayed(cache=False)[1]


@pytest.mark.parametrize(
    ("choice", "before", "after", "reason"),
    [
        ('if (dlopen("./sub/p.so", RTLD_NOW)) flag = "-DN=777"', "", LIBRARY.format(0), None),
        (
            'chdir("sub"); flag = dlsym(dlopen("./p.so", RTLD_NOW), "flag"); chdir("..")',
            LIBRARY.format(3),
            LIBRARY.format(777),
            None,
        ),
        ('if (realpath("marker", 0)) flag = "-DN=777"', "", "touch marker", None),
        ('glob_t names; if (!glob("sub/*", 0, 0, &names)) flag = "-DN=777"', "", "touch sub/x", "glob()"),
        (
            'int end; if (!fork()) execl("./helper", "", NULL); wait(&end); if (end) flag = "-DN=777"',
            STATIC.format(0),
            STATIC.format(1),
            "helper cannot be watched",
        ),
    ],
)
def test_a_compiler_that_asks_through_the_c_library(choice, before, after, reason):
    build_driver(choice)
    check_change(before, after, reason)


@pytest.mark.parametrize(
    ("choice", "before", "after"),
    [
        ("n=$(readlink level)", "ln -s 3 level", "ln -sfn 777 level"),
        ("n=3; [ x -nt y ] && n=777", "touch -d 2020-01-01 x; touch -d 2021-01-01 y", "touch x"),
    ],
)
def test_a_wrapper_that_asks_for_more_than_contents(choice, before, after):
    script("cc", f'{choice}\nexec gcc -DN=$n "$@"')
    check_change(before, after)


def test_a_wrapper_that_runs_date_is_not_cached():
    script("cc", 'exec gcc -DN=$(date +%s) "$@"')
    assert "date or time" in replayed()[0].warnings[0]


def test_a_program_with_the_mark_of_go_is_not_cached():
    note = r".pushsection .note.go.buildid, \"a\", @note; .long 4, 4, 4; .ascii \"Go\\0\\0abcd\"; .popsection"
    build_driver(f'asm("{note}")')
    assert "a Go program" in replayed()[0].warnings[0]


def test_a_compiler_with_address_sanitizer_is_cached_even_if_it_says_nothing():
    build_driver("close(2)", "-fsanitize=address")
    replayed()
    assert replayed()[0].meta["cached"] == 1


def test_the_loaders_report_does_not_land_in_a_wrappers_file():
    need("bash")
    lines = "exec 3>$TMPDIR/size; (echo 1 >&3); exec 3>&-", 'gcc -DN=$(wc -l <$TMPDIR/size) "$@"'
    write("cc", "\n".join(("#!/bin/bash", *lines))).chmod(0o755)
    run, code = replayed()
    assert "3>&1" in run.warnings[0] and code == replayed(cache=False)[1]


def test_a_temporary_folder_that_cannot_be_preloaded_from_is_named(monkeypatch):
    build_driver(""), Path("a b").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("a b"))
    assert "TMPDIR" in replayed()[0].warnings[0]


def test_another_terminal_and_optstats_own_imports_cost_no_hits(monkeypatch):
    monkeypatch.delenv("_RJEM_MALLOC_CONF", raising=False)
    code = """import optstat, os
for window in "12":
    os.environ.update(KITTY_WINDOW_ID=window, ATUIN_HISTORY_ID=window, GPG_TTY=window)
    print(optstat.replay("a.c", {"a": "gcc -DN=1"}, window)[0].meta.get("cached"))"""
    assert sh(f"{sys.executable} {write('twice.py', code)}").split() == ["None", "1"]
