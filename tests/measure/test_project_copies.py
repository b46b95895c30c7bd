"""The private copies of a project: what is in them, when they are reused, and how long they are kept."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from optstat import OptstatError

from projects import MAKE_PROJECT, built, commit, git, modules, printed, project, sides_of, snapshot
from support import is_running, sh, wait_until, write


def reused(side):
    return [compiled.workload.module for compiled in side.compiles if compiled.is_cached]


def test_revisions_submodules_and_uncommitted_work(monkeypatch):
    project({"value.h": "#define VALUE 1\n"}, "inner")
    commit("first", "inner")
    project({f"src/{name}": text for name, text in MAKE_PROJECT.items()})
    write("p/src/lib/value.h", '#include "../../sub/value.h"\n')
    git("init -q")
    git("submodule -q add ../inner sub")
    commit("v1")
    write("p/sub/value.h", "#define VALUE 2\n")
    commit("second", "p/sub")
    commit("v2")
    git("worktree add -q --detach ../linked")
    write("p/sub/value.h", '#include "untracked.h"\n')
    write("p/sub/untracked.h", "#define VALUE 3\n")
    monkeypatch.setenv("GIT_INDEX_FILE", str(Path("p/.git/index").absolute()))  # as in a hook
    before = snapshot()
    command = "git describe --tags --dirty >version && make"
    sides = built("p/src", ["v2"], command=command) + built("linked/src", ["v1", "HEAD"], command=command)
    assert [printed(side) for side in sides] == ["2", "3", "1", "2"]
    versions = [(side.tree.parked / "version").read_text().strip() for side in sides]
    assert versions == ["v2", "v2-dirty", "v1", "v2"]
    assert {tuple(modules(side)) for side in sides} == {("lib/part.c", "main.c")}
    with pytest.raises(OptstatError, match=r"--rev v3: .* has no such commit"):
        built("p/src", ["v3"])
    assert snapshot() == before


@pytest.mark.parametrize("is_repository", [False, True])
def test_products_of_the_users_own_builds_are_left_out(is_repository, monkeypatch):
    project()
    if is_repository:
        commit("v1")
    sh("make -C p CFLAGS=-DVALUE=8")
    project(
        {"build/CMakeCache.txt": "", "build/x.h": "", "runs/a/manifest.json": "{}", "runs/a/t.parquet": ""}
    )
    write("p/cache/compiles/00/entry", "")
    monkeypatch.setenv("OPTSTAT_CACHE_DIR", "p/cache")
    command = "test ! -e build && test ! -e runs/a && test ! -e cache/builds -a ! -e cache/compiles && test ! -e libpart.a && make"
    (side,) = built(one="gcc", command=command)
    assert (printed(side), modules(side)) == ("1", ["lib/part.c", "main.c"])


def test_an_ignored_file_that_the_build_needs_is_named():
    project({**MAKE_PROJECT, ".gitignore": "value.h\n"})
    commit("v1")
    with pytest.raises(OptstatError, match=r"lib/value\.h was not copied: git ignores it"):
        built(one="gcc")


def test_links_lead_into_the_copy():
    project()
    write("outside/data", "kept")
    links = {
        "whole": Path("p/lib").absolute(),
        "round": "../p/lib",
        "up": "..",
        "far": "../outside",
        "here": ".",
    }
    for name, target in links.items():
        Path("p", name).symlink_to(target)
    before = snapshot()
    command = "touch whole/a round/b here/c; touch up/p/d; grep -q kept far/data && make"
    (side,) = built(one="gcc", command=command)
    assert snapshot() == before
    assert all((side.tree.parked / name).exists() for name in ("lib/a", "lib/b", "c"))


def test_only_compiles_whose_inputs_are_unchanged_are_reused():
    project()
    assert reused(built(one="gcc")[0]) == []
    write("p/report.html", "")
    (side,) = built(one="gcc")
    assert (reused(side), printed(side)) == (["lib/part.c", "main.c"], "1")
    assert [(compiled.figures, *compiled.frames) for compiled in side.compiles] == [
        ({}, "part"),
        ({}, "main"),
    ]
    # A workload has damaged the tree, and a header has changed without a change of its size or time.
    (side.tree.parked / "main.o").write_text("damaged")
    times = os.stat("p/lib/value.h")
    write("p/lib/value.h", MAKE_PROJECT["lib/value.h"].replace("1", "2"))
    os.utime("p/lib/value.h", ns=(times.st_atime_ns, times.st_mtime_ns))
    (side,) = built(one="gcc")
    assert (reused(side), printed(side)) == (["main.c"], "2")
    assert reused(built(one="gcc", uses_cache=False)[0]) == []


def test_changes_beyond_the_sources_reach_the_program(monkeypatch):
    project(
        {
            **MAKE_PROJECT,
            "lib/value.h": "#include <far.h>\n#include <made.h>\n#define VALUE FAR + MADE + FLAG\n",
        }
    )
    far, made, flag = (Path(name).absolute() for name in ("far/far.h", "made", "flag"))
    for path, text in ((far, "#define FAR 100"), (made, "#define MADE 10"), (flag, "1")):
        write(path, text)
    command = f'cp {made} made.h && make CFLAGS="-I. -I{far.parent} -DFLAG=$(cat {flag})"'
    for path, text, value, kept in (
        (flag, "1", "111", []),
        (made, "#define MADE 20", "121", ["main.c"]),
        (flag, "2", "122", []),
        (far, "#define FAR 200", "222", []),
        ("p/far.h", "#define FAR 300", "322", []),
    ):
        write(path, text)
        (side,) = built(one="gcc", command=command)
        assert (printed(side), reused(side)) == (value, kept)
    monkeypatch.setenv("ANYTHING", "1")
    assert reused(built(one="gcc", command=command)[0]) == []


@pytest.mark.parametrize(
    "header", ['#include "made.h"', '#if __has_include("new.h")\n#include "new.h"\n#endif\n#include <made.h>']
)
def test_a_header_that_the_build_newly_generates_is_seen(header):
    default = "#ifndef VALUE\n#define VALUE 1\n#endif\n"
    project({**MAKE_PROJECT, "lib/value.h": header, "inc/made.h": default, "options.json": "[]"})
    name = "new.h" if "new.h" in header else "made.h"
    command = (
        f"touch $$.tmp; grep -q on options.json && echo '#define VALUE 2' >lib/{name}; make CFLAGS=-Iinc"
    )
    assert printed(built(one="gcc", command=command)[0]) == "1"
    write("p/options.json", '["on"]')
    assert printed(built(one="gcc", command=command)[0]) == "2"
    assert reused(built(one="gcc", command=command)[0]) == ["lib/part.c", "main.c"]


def test_the_sides_used_longest_ago_are_evicted(monkeypatch):
    project({**MAKE_PROJECT, "data": os.urandom(500_000).hex()})
    monkeypatch.setenv("OPTSTAT_CACHE_SIZE", "3MB")
    sides = [built(**{name: "gcc"})[0] for name in ("a", "b", "c")]
    assert [side.tree.parked.exists() for side in sides] == [False, True, True]


def test_a_second_command_is_refused():
    project()
    with sides_of(one="gcc") as (side,):
        with pytest.raises(OptstatError, match="another command is building or running this project"):
            built(one="gcc")
        assert printed(side) == "1"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_process_and_is_recovered(how):
    project()
    commit("v1")
    before, pid = snapshot(), Path("pid").absolute()
    command = f"make main.o; setsid sh -c 'echo $$ >{pid}; exec sleep 100' & wait"
    code = f"import signal; signal.signal(2, signal.default_int_handler); import projects; projects.built(one='gcc', command={command!r})"
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    variables = {**os.environ, "PYTHONPATH": path}
    with subprocess.Popen([sys.executable, "-c", code], env=variables, stderr=subprocess.DEVNULL) as child:
        wait_until(lambda: pid.exists() and pid.read_text())
        child.send_signal(how)
    wait_until(lambda: not is_running(int(pid.read_text())))
    assert (printed(built(one="gcc")[0]), snapshot()) == ("1", before)
