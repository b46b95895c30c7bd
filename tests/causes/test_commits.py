"""`build --bisect` on real repositories."""

import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import optstat
from optstat.measure.commits.lineage import commits_between
from optstat.measure.commits.surroundings import NamedFiles, are_unchanged
from optstat.measure.project.repository import repository_at

from histories import history
from projects import git, snapshot
from support import cli, has, need, sh, write

HOSTILE = "\x1b[2J<script>x</script> [red]|`$(touch pwned)` \udcff"


@pytest.fixture(autouse=True)
def few_compilers(monkeypatch):
    """Leave out the search for compilers on PATH, which takes longer than these builds."""
    need("gcc", "git")
    monkeypatch.setattr("optstat.measure.project.stand_in._compilers_on_path", dict)


def code_of(size, path="a.s"):
    """A tree with a function of `size` bytes, or for None one that does not build."""
    return {path: f".globl f\n.type f,@function\nf: .skip {size or '?'}\n.size f,.-f\n"}


def building():
    return f"echo >> {Path.cwd()}/log; as a.s -o a.o"


def arguments(good, *rules, bad="main", project="p", command=None):
    sides = ["--rev", good, "--rev", bad, "--bisect", "--command", command or building(), "--artifact", "a.o"]
    sides += ["--metric", "code_bytes"]
    return ["build", project, *sides, *(rules or ["--max-total", "code_bytes=5%"])]


def bisected(*given, status=1, **options):
    """Return the object `bisect` of the output, with the number of builds that the log shows."""
    Path("log").write_text("")
    result = cli(*arguments(*given, **options), "--format", "json")
    assert result.status == status, result.err
    found = json.loads(result.out)["bisect"]
    assert found["builds"] == len(Path("log").read_text())
    return found


def verdicts(found):
    return {step["position"]: step["verdict"] for step in found["steps"]}


def test_the_culprit_is_found_and_a_second_search_reuses_the_results():
    ids = history("p", list(map(code_of, [100, 100, 103, None, 104, 120, 120])), {5: HOSTILE})
    before = snapshot()
    found = bisected(ids[0])
    has(found, commit=ids[5], candidates=[], author="Ada Author", outcome="found", builds=5)
    assert verdicts(found) == {0: "good", 6: "bad", 3: "skipped", 4: "good", 5: "bad"}
    has(found["crossing"]["changes"][0], base=104, head=120, share=0.8)
    assert [optstat.read(folder).meta["commit"] for folder in found["crossing"]["runs"]] == ids[4:6]
    assert cli(*shlex.split(found["crossing"]["command"])[1:]).status == 0
    has(bisected(ids[0]), commit=ids[5], builds=0)
    # Another rule judges the same results afresh. The commit that did not build now matters, and is retried.
    found = bisected(ids[0], "--max-value", "code_bytes=103")
    has(found, commit=None, candidates=ids[3:5], outcome="skipped", builds=2)
    assert snapshot() == before

    options = {"command": building(), "artifacts": "a.o", "max_each": {"code_bytes": 10}}
    search = optstat.bisect("p", revisions=[ids[0], "main"], **options)
    assert (search.commit, search.builds, search.gate.passed) == (ids[5], 0, False)
    texts = {name: optstat.render(search, name) for name in ("text", "markdown", "html", "jsonl", "csv")}
    assert all(ids[5][:12] in text and "\x1b" not in text for text in texts.values())
    assert "<script>x" not in texts["html"] + texts["markdown"]
    assert "[red]|`$(touch pwned)` " in texts["text"].splitlines()[0]
    assert f"optstat explain optstat-runs/{ids[4][:12]} optstat-runs/{ids[5][:12]} f" in texts["text"]
    assert [row["commit"] for row in csv.DictReader(texts["csv"].splitlines()) if row["role"]] == [ids[5]]


def test_no_result_is_reused_under_other_conditions(monkeypatch):
    ids = history("p", list(map(code_of, [100, 120])))
    command = f"{building()} {write('extra.s', '').absolute()}"
    has(bisected(ids[0], command=command), commit=ids[1], builds=2)
    has(bisected(ids[0], command=command), builds=0)
    write("extra.s", ".type g,@function\ng: .skip 900\n.size g,.-g\n")
    has(bisected(ids[0], command=command, status=0), commit=None, candidates=[], outcome="passed", builds=2)
    has(bisected(ids[0], command=f"{command} -g", status=0), builds=2)
    monkeypatch.setenv("ASFLAGS", "-g")
    has(bisected(ids[0], command=command, status=0), builds=2)


def test_files_that_a_command_writes_are_not_its_inputs():
    log, source = write("log", "").absolute(), write("my dir/a.c", "1").absolute()
    with NamedFiles().read_by([f"cc '{source}' | tee -a {log}"]) as inputs:
        log.write_text("built")
    log.write_text("built again")
    assert are_unchanged(inputs)
    source.write_text("2")
    assert not are_unchanged(inputs)


def test_a_killed_search_goes_on():
    ids = history("p", [code_of(size) | {"size": str(size)} for size in (100, 101, 102, 120, 121)])
    command = f'{building()}; if grep -q 120 size && mkdir {Path.cwd()}/once; then kill -9 "$(cat {Path.cwd()}/pid)"; sleep 9; fi'
    Path("log").write_text("")
    line = shlex.join([sys.executable, "-m", "optstat", *arguments(ids[0], command=command)])
    assert subprocess.run(["sh", "-c", f"echo $$ > pid; exec {line}"], capture_output=True).returncode == -9
    assert len(Path("log").read_text()) == 4
    again = subprocess.run(["sh", "-c", line], capture_output=True, text=True)
    assert f"fails the gate: {ids[3][:12]}" in again.stdout
    assert len(Path("log").read_text()) == 5


def test_a_merge_in_a_subfolder_leads_inside_it():
    trees = [code_of(size, "sub/a.s") for size in (100, 104, 108, 100, 108)]
    trees[4:4] = [{"elsewhere": ""}, trees[0]]
    ids = history("p", trees, parents={3: [0], 6: [5, 2]})
    found = bisected(ids[0], project="p/sub")
    has(found, commit=ids[6])
    assert verdicts(found) == {0: "good", 4: "bad", 2: "skipped", 3: "good"}
    has(found["crossing"], is_merge=True, branches=[[ids[0], ids[2]]])
    inside = cli(*arguments(ids[0], bad=ids[2], project="p/sub")).out
    assert f"fails the gate: {ids[2][:12]} change 2 (Ada Author)" in inside
    assert "makes 50.0% of the change between the ends. That alone would pass" in " ".join(inside.split())


def test_an_end_that_is_broken_or_over_budget():
    ids = history("p", list(map(code_of, [100, None, None])))
    has(bisected(ids[0]), commit=ids[1])
    has(bisected(ids[0], "--max-value", "code_bytes=50", bad=ids[1]), commit=ids[1])
    refused = cli(*arguments(ids[1]))
    assert (refused.status, refused.out) == (2, "")
    assert f"{ids[1][:12]} did not build" in refused.err
    ids = history("q", list(map(code_of, [100, 120])))
    found = bisected(ids[0], "--max-value", "code_bytes=50", "-o", "runs", project="q")
    has(found, commit=None, outcome="fails_at_good")


def test_a_workload_that_fails_or_prints_something_else_is_stepped_round():
    def reporting(count, ending=""):
        line = json.dumps({"table": "benchmark", "key": {"name": "b"}, "values": {"steps": count}})
        return code_of(1) | {"bench": f"echo '{line}' >> $OPTSTAT_REPORT", "check": f"echo 55{ending}"}

    trees = [
        reporting(10),
        reporting(20),
        reporting(10, "0"),
        reporting(10, "; kill -SEGV $$"),
        code_of(None),
        reporting(20),
    ]
    ids = history("p", trees)
    running = ["--bench", "sh bench", "--run", "check=sh check", "--rounds", "1", "--layouts", "1"]
    found = bisected(
        ids[0], *running, "--budget", "0.01", "--declare", "steps=lower", "--max-each", "steps=0"
    )
    has(found, commit=ids[1])
    reasons = {step["position"]: step["reason"] for step in found["steps"] if step["verdict"] == "skipped"}
    assert reasons.keys() == {2, 3, 4}
    assert "check prints or ends otherwise" in reasons[2]
    assert "check: failed" in reasons[3]


def test_the_line_follows_first_parents_unless_the_good_end_is_on_a_branch():
    ids = history("p", [code_of(size) for size in range(1, 7)], parents={3: [0], 4: [3, 2]})
    repository = repository_at(Path("p"))
    assert [commit.id for commit in commits_between(repository, ids[0], "main")] == [ids[0], *ids[3:]]
    assert [commit.id for commit in commits_between(repository, ids[1], "main")] == [*ids[1:3], *ids[4:]]


def test_ends_that_cannot_be_searched_are_refused():
    ids = history("p", [code_of(size) for size in range(1, 6)], parents={2: [0]})
    cli(*arguments("main", bad=ids[0])).refuses("give the older revision first")
    cli(*arguments(ids[1])).refuses("is no ancestor of main", f"--rev {ids[0][:12]}")
    cli(*arguments(ids[4])).refuses("are the same commit")
    cli(*arguments(ids[0], "--no-config")).refuses("needs a rule")
    cli("build", "p", "--rev", ids[0], "--bisect", "--max-total", "code_bytes=0").refuses("two revisions")
    git(f"tag old {ids[0]}")
    sh(f"git clone -q --depth 1 file://{Path.cwd()}/p q")
    git("fetch -q --depth 1 origin tag old", "q")
    cli(*arguments("old", project="q")).refuses("shallow", "--unshallow")
    assert not Path("optstat-runs").exists()
