"""The sizes of files, sections and variables in the Runs that optstat compiles or builds itself."""

import os
import re
import shlex
import textwrap
from pathlib import Path

import optstat

from projects import commit, project
from support import ROOT, Diff, cli, need, sh, write

PROJECT = {
    "Makefile": "CFLAGS = -g -O2\napp: main.o\n\t$(CC) -o $@ $^ -Wl,-rpath,$(CURDIR)\n",
    "main.c": "char table[65536] = {0};\nint main(int count, char **words) { return table[count]; }\n",
}


def size_step():
    """Return the arguments of the manual's workflow that gates size, as the shell splits them."""
    workflows = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/gate.md").read_text())
    (workflow,) = [each for each in workflows if "file_bytes" in each]
    script = textwrap.dedent(re.search(r"(?s)run: \|\n(.*)", workflow)[1]).replace("\\\n", "")
    program, *arguments, redirection, target = shlex.split(script)
    assert (program, redirection, target) == ("optstat", ">>", "$GITHUB_STEP_SUMMARY")
    return arguments, int(re.search(r"fetch-depth: (\d+)", workflow)[1])


def test_the_workflow_of_the_manual_gates_the_size_of_a_pull_request(monkeypatch):
    need("make", "gcc")
    arguments, depth = size_step()
    root = project(PROJECT).absolute()
    commit("first")
    results = []
    for name, text in (("README", "Only words."), ("main.c", PROJECT["main.c"].replace("{0}", "{1}"))):
        write(root / name, text)
        commit(name, root)
        checkout = root.with_name(f"checkout-{name}")
        sh(f"git clone -q --depth {depth} {root.as_uri()} {checkout}")
        with monkeypatch.context() as patch:
            patch.chdir(checkout)
            results.append(cli(*arguments))
    same, grown = results
    # The debug information and the run path both hold the folder of the build.
    assert same.status == 0 and same.out.startswith("Gate passed.\n\nFile unchanged, loaded unchanged."), same
    assert grown.status == 1 and "1 value over the limit" in grown.out and ".bss → .data" in grown.out
    # The rows of the compiles have no size, and leave no gap in a budget.
    runs = root.with_name("checkout-README") / "optstat-runs"
    assert cli("diff", runs, "--max-value", "file_bytes=1MiB", "--strict").gate_line == "Gate passed."


def test_a_replay_has_the_tables_from_the_cache_too_and_keeps_shared_variables():
    need("g++")
    for name in ("a", "b"):
        write(f"src/{name}.cpp", f"inline int shared[8] = {{1}};\nint *{name}() {{ return shared; }}\n")
    for folder in ("fresh", "cached"):
        assert cli("replay", "src", "--with", "gcc=g++ -O1", "-o", folder).status == 0
    fresh, cached = (optstat.read(f"{folder}/gcc") for folder in ("fresh", "cached"))
    assert cached.meta["cached"] == 2
    for table in ("section", "variable"):
        assert fresh.table(table).equals(cached.table(table))
    objects = Path("fresh/gcc/objects").glob("*.o")
    assert fresh.table("section")["file_bytes"].sum() == sum(map(os.path.getsize, objects))
    # The whole Run lists the variable under a.cpp alone.
    assert cli("replay", "src", "--with", "gcc=g++ -O1", "--only", "b.cpp", "-o", "part").status == 0
    summary = Diff("fresh/gcc", "part/gcc", "--table", "variable").summary("variable_bytes")
    assert (summary["compared"], summary["only_head"], summary["net_change"]) == (1, 0, 0)
