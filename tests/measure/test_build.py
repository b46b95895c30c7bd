"""`optstat build` as a whole: its tables, its evidence for `explain`, and its failures."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import optstat
from optstat.compare.match.partial_runs import lost_artifacts
from optstat.model.run import standard_run

from projects import commit, project
from support import Diff, cli, need, write

SUM = "int {name}(int *a, int n) {{ int s = 0; while (n--) s += a[n]; return s; }}\n"
HELPER = "static __attribute__((noinline)) int helper(volatile int *p) {{ {body} }}\n"
FILES = {
    "Makefile": "app: main.o lib/sum.o\n\t$(CC) -o $@ $^\n",
    "main.c": HELPER.format(body="return *p;")
    + "int sum(int *, int); int data[64]; int main(void) { return sum(data, 64) + helper(data); }\n",
    "lib/sum.c": HELPER.format(body="volatile int room[40]; room[*p] = 1; return room[1] + *p * *p;")
    + SUM.format(name="sum")
    + "int other(int *p) { return helper(p) + 1; }\n",
}
LEVELS = ("--with=O1=gcc -O1", "--with=O3=gcc -O3")


@pytest.fixture(autouse=True)
def tools():
    need("gcc", "make", "nm")


def sizes_by_nm(path):
    lines = subprocess.check_output(["nm", "-S", path], text=True)
    return sorted((name, int(size, 16)) for size, name in re.findall(r"(?m)^\w+ (\w+) [Tt] (\S+)$", lines))


def test_linked_functions_are_traced_to_their_sources_and_compiles_add_no_bytes():
    (run,) = optstat.build(project(FILES), {"O1": "gcc -O1"})
    functions = run.table("function").filter(size_from="symbol")
    assert sorted(functions.select("name", "code_bytes").rows()) == sizes_by_nm("optstat-runs/O1/objects/app")
    frames = {
        (module, name): size for module, name, size in functions["module", "name", "stack_bytes"].rows()
    }
    assert {("main.c", "main"), ("lib/sum.c", "sum"), ("app", "_start")} <= frames.keys()
    assert frames["main.c", "helper"] < frames["lib/sum.c", "helper"]
    assert frames["app", "_start"] is None
    modules = run.table("module")
    assert modules.drop_nulls("text_bytes")["module"].to_list() == ["app"]
    assert modules.drop_nulls("compile_ns")["module"].sort().to_list() == ["lib/sum.c", "main.c"]
    assert modules.filter(modules["link_cpu_ns"] > 1e6)["module"].to_list() == ["app"]
    (again,) = optstat.build("p", {"O1": "gcc -O1"})
    assert "compile_ns" not in again.registry
    assert "2 of 2 compiles" in again.absent["compile_ns"]


@pytest.mark.parametrize(
    ("flags", "module"),
    [
        ((), "lib/sum.c"),
        (("--command=make && $CC -shared lib/sum.o -o libsum.so", "--artifact=*.so", "--artifact=app"), None),
        (("--command=make && ar rc libsum.a lib/sum.o", "--artifact=*.a"), "libsum.a(lib/sum.c)"),
        (("--command=make && ar rcT libsum.a lib/sum.o", "--artifact=*.a"), "libsum.a(lib/sum.c)"),
    ],
)
def test_why_and_explain_have_the_compilers_remarks(flags, module):
    project(FILES)
    result = cli("build", "p", *LEVELS, *flags, "--why", "--metric=code_bytes")
    assert re.search(r"vectorisation +\+", result.out), result
    assert "not used" not in result.err
    if module:
        explained = cli("explain", "optstat-runs/O1", "optstat-runs/O3", "sum", "--format=json").json
        assert explained["key"] == {"module": module, "name": "sum"}
        assert "loop at line 2 is now vectorised (loop vectorized" in explained["sentences"][0]


def test_code_from_lto_is_explained_from_the_program_and_never_from_a_fat_object():
    project(FILES)
    systems = {"plain": "gcc -O1", "lto": "gcc -O3 -flto -ffat-lto-objects"}
    base, head = optstat.build("p", systems)
    assert "sum" not in head.table("function")["name"]
    assert not list(Path("optstat-runs/lto/objects").rglob("*.o"))
    assert "sum" in optstat.explain(base, head, "main").sentences[0]
    with pytest.raises(optstat.OptstatError, match="as under LTO"):
        optstat.explain(base, head, "main", bisect=True)


def test_functions_from_lto_match_those_of_the_same_artifact():
    command = "cc -shared -fPIC lib/sum.c -o one.so && cc -shared -fPIC -g lib/sum.c -o two.so"
    optstat.build(project(FILES), {"plain": "gcc -O1", "lto": "gcc -O3 -flto"}, command=command)
    rows = Diff("optstat-runs/plain", "optstat-runs/lto", "--metric=code_bytes").comparison["rows"]
    verdicts = {row["key"]["module"]: row["verdict"] for row in rows if row["key"]["name"] == "sum"}
    assert verdicts == {"one.so": "regressed", "two.so": "regressed"}


def test_the_part_of_a_library_that_no_program_uses_is_named():
    project({**FILES, "more.c": SUM.format(name="more")})
    command = "cc -c more.c lib/sum.c && ar rc libs.a more.o sum.o && cc main.c libs.a -o app"
    (run,) = optstat.build("p", {"O1": "gcc -O1"}, command=command)
    advice = "--artifact can name libs.a, beside app"
    assert f"the code of more.c is in no program, and is not compared; {advice}" in run.warnings
    sizes = {"file_bytes": "1%", "loaded_bytes": "1%"}
    assert optstat.gate(optstat.diff(run, run), max_total=sizes, strict=True).passed
    assert optstat.gate(optstat.diff(run, run), max_total={"code_bytes": "1%"}).passed
    assert not optstat.gate(optstat.diff(run, run), max_total={"code_bytes": "1%"}, strict=True).passed


def test_a_workload_that_prints_the_time_is_timed_until_the_rule_stops_it():
    runs = optstat.build(
        project(FILES),
        {"a": "gcc", "b": "gcc"},
        run={"clock": "date +%N"},
        layouts=1,
        min_effect=1000,
        budget=5,
    )
    for run in runs:
        (row,) = run.table("benchmark").to_dicts()
        assert row["status"] == "ok"
        assert 3 <= row["run_cpu_ns_samples"] < 100
    assert any("its output varies" in warning for warning in runs[0].warnings)


def test_a_side_that_does_not_build_is_a_failure_and_removes_no_function():
    commit("good", project(FILES))
    write("p/lib/sum.c", "int sum(void) { return oops; }")
    arguments = ("p", "--rev=good", "--run=app=true", "--rounds=2")
    result = cli("build", *arguments, "--max-total=code_bytes=1%")
    assert result.status == 1
    assert "oops" in result.err
    diff = Diff("optstat-runs/good", "optstat-runs/worktree")
    failed = {
        " ".join(row["key"].values()) for row in diff.comparison["rows"] if row["verdict"] == "new_failure"
    }
    assert failed >= {"app", "main.c"}
    assert not [row for row in diff.comparison["rows"] if row["verdict"] == "only_base"]
    backwards = cli("diff", "optstat-runs/worktree", "optstat-runs/good", "--max-total=code_bytes=1%")
    backwards.refuses("the base worktree did not build")


def test_a_program_that_comes_or_goes_hides_no_growth():
    commit("one", project(FILES))
    write(
        "p/Makefile", "all: app tool\n" + FILES["Makefile"] + "tool: main.c lib/sum.o\n\t$(CC) -g -o $@ $^\n"
    )
    write("p/lib/sum.c", FILES["lib/sum.c"].replace("+ 1;", "+ helper(p + 1) * helper(p + 2);"))
    grown = cli("build", "p", "--rev=one", "--max-each=code_bytes=1%", "--format=json")
    assert [failure["key"] for failure in json.loads(grown.out)["gate"]["failures"]] == [
        {"module": "app(lib/sum.c)", "name": "other"}
    ]
    backwards = ("diff", "optstat-runs/worktree", "optstat-runs/one")
    assert "one lacks tool, which worktree built" in cli(*backwards).err
    for metric in ("code_bytes", "text_bytes"):
        cli(*backwards, f"--max-total={metric}=1%").refuses("cannot be applied, since one lacks tool")


def test_a_new_version_in_an_artifacts_name_loses_nothing():
    def run(*artifacts):
        return standard_run({"artifacts": list(artifacts)}, [])

    assert lost_artifacts(run("app-1.9", "t1", "t2", "a"), run("app-1.10.1", "t1", "b")) == ["t2", "a"]


def test_a_gate_does_not_vouch_for_code_that_the_system_did_not_compile():
    command = f"--command={shutil.which('gcc')} -c lib/sum.c && cc main.c sum.o -o app"
    result = cli(
        "build", project(FILES), *LEVELS, command, "--max-total=code_bytes=50%", "--strict", "--format=json"
    )
    assert (result.status, json.loads(result.out)["gate"]["reasons"]["unread"]) == (1, 1)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (("--rounds=3",), "--rounds says how to run workloads"),
        (("--run=a=true", "--run=a=false"), "two workloads have this name"),
        (("--run=a=",), "--run a: the command is empty"),
        (("--artifact=Makefile",), "Makefile: is no program"),
    ],
)
def test_bad_flags_are_refused(flags, phrase):
    project(FILES)
    cli("build", "p", LEVELS[0], *flags).refuses(phrase)
    assert not list(Path().glob("optstat-runs/*"))
