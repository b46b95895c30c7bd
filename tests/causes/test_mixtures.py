"""`explain --bisect` on real programs. Their results and counts are exact, so nothing here is timed."""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import optstat
from optstat.measure.mixtures.mixer import BASE, Mixer
from optstat.measure.process.processes import Launcher

from projects import commit, git, project, sides_of
from support import cli, has, need, sh, write


def switched(name, macro, with_it, without="0"):
    return (
        f"int {name}(void) {{\n#ifdef {macro}\n  return {with_it};\n#else\n  return {without};\n#endif\n}}\n"
    )


PARTS = [f"part{number}" for number in range(8)]
MAIN = """
#include <stdio.h>
#include <string.h>
int crash(void), damage(void), left(void), right(void), PARTS(void);
extern char marked[] __attribute__((weak));
int main(int count, char **words) {
  if (!strcmp(words[1], "link")) printf("%d\\n", marked != 0);
  if (!strcmp(words[1], "two")) printf("%d\\n", left() + right());
  if (!strcmp(words[1], "crash")) return crash();
  if (!strcmp(words[1], "state")) {
    FILE *state = fopen("state", "r+");
    printf("%c\\n", fgetc(state) + damage());
    if (damage()) rewind(state), fputc('!', state);
  }
  if (!strcmp(words[1], "counts"))
    printf("name,steps\\nhalves,%d\\nthin,%d\\n", 100 + 9 * left() + 11 * right(),
           100 + SUM);
}
""".replace("PARTS", "(void), ".join(PARTS)).replace("SUM", " + ".join(f"{name}()" for name in PARTS))
# The archive has two members called util.o, and the workloads do not start the second program.
FILES = {
    "Makefile": "all: app idle\n"
    "app: main.o libparts.a libcrash.so\n\t$(CC) -o $@ main.o -L. -lparts -lcrash -Wl,-rpath,'$$ORIGIN'\n"
    "libparts.a: a/util.o b/util.o parts.o\n\tar qc $@ a/util.o b/util.o part?.o\n"
    "parts.o:\n\t$(CC) -c part?.c\n"
    "libcrash.so: crash.c\n\t$(CC) -shared -fPIC -o $@ $^\n",
    "main.c": MAIN,
    "idle.c": switched("main", "LEFT", 1),
    "a/util.c": switched("left", "LEFT", 1),
    "b/util.c": switched("damage", "DAMAGE", 1),
    "crash.c": switched("crash", "CRASH", "*(volatile int *)0"),
    "state": "a",
    **{f"{name}.c": switched(name, "THIN", 1) for name in PARTS},
    "part5.c": switched("part5", "THIN", 1) + switched("right", "RIGHT", 1),
}
HEAD = "gcc -DLEFT -DRIGHT -DCRASH -DDAMAGE -DTHIN -fstack-protector-all -Wl,-z,now -Wl,--defsym=marked=1"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need("gcc", "make", "ar")
    folder = tmp_path_factory.mktemp("mixtures")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
        patch.setenv("OPTSTAT_CACHE_DIR", str(folder / "cache"))
        optstat.build(
            project(FILES, folder / "p"),
            {"base": "gcc", "head": HEAD},
            folder / "runs",
            run={name: f"./app {name}" for name in ("two", "crash", "state", "link")},
            bench="./app counts",
            rounds=1,
            layouts=1,
            budget=0.01,
        )
    return folder


@pytest.fixture
def runs(built, monkeypatch):
    monkeypatch.setenv("OPTSTAT_CACHE_DIR", str(built / "cache"))
    return built / "runs" / "base", built / "runs" / "head"


def cause(*arguments):
    return cli("explain", *arguments, "--bisect", "--format=json").json["cause"]


def test_one_of_two_namesakes_in_an_archive_is_named_although_it_damages_its_input(runs):
    found = cause(*runs, "state")
    has(found, modules=["b/util.c"], flags=["-DDAMAGE"], share=1, outcome="found", metric="status")


def test_a_flag_of_the_link_is_named_without_a_file(runs):
    has(cause(*runs, "link"), modules=None, flags=["-Wl,--defsym=marked=1"], of_link=True)


def test_two_files_that_each_make_it_fail_are_both_named(runs):
    has(cause(*runs, "two"), modules=["a/util.c", "part5.c"], flags=["-DLEFT", "-DRIGHT"])


def test_a_crash_of_the_base_is_traced_to_what_mends_it_in_a_shared_library(runs):
    explanation = optstat.explain(*map(optstat.read, reversed(runs)), "crash", bisect=True)
    assert explanation.sentences[0] == "The status failed goes away with dropping -DCRASH in crash.c."
    assert explanation.sentences[1] == "Under head: killed by signal 11 (Segmentation fault)."
    assert "crash.c,found,status" in optstat.render(explanation, "csv")


def test_a_workload_has_no_machine_code_to_bisect(runs):
    cli("explain", *runs, "two", "--bisect", "--metric=code_bytes").refuses("two is a workload")


def test_a_row_of_a_benchmark_program_is_divided_among_its_files(runs):
    found = cause(*runs, "halves")
    has(found, modules=["part5.c", "a/util.c"], base=100, head=120, share=1)
    assert found["module_shares"] == pytest.approx({"part5.c": 11 / 20, "a/util.c": 9 / 20})
    assert found["module_intervals"]["part5.c"] == pytest.approx([11 / 20, 11 / 20])
    assert sorted(found["flags"]) == ["-DLEFT", "-DRIGHT"]
    assert "these files matter only together" not in found["notes"]


def test_a_change_that_is_spread_thin_names_nothing(runs):
    found = cause(*runs, "thin")
    has(found, modules=None, flags=None, share=None, outcome="spread")
    assert "spread thin" in found["notes"][0]


def test_the_commands_of_a_strangers_run_need_trust(runs, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "other")
    result = cli("explain", *runs, "two", "--bisect")
    assert result.status == 2 and "--trust" in result.err
    assert all(command in result.err for command in ("./app two", "-lparts", "-DLEFT"))


def test_what_cannot_be_bisected_is_refused(runs):
    cli("explain", *runs, "two", "--bisect", "--budget=0").refuses("budget must be above 0")
    cli("explain", *runs, "halves", "--bisect", "--metric=stesp").refuses("steps")
    older = shutil.copytree(runs[0], "older")
    recipe = json.loads(Path(older, "recipe.json").read_text())
    for side, complaint in (({}, "run optstat build again"), ({"name": 1}, "damaged")):
        write("older/recipe.json", json.dumps(recipe | {"side": side}))
        cli("explain", older, runs[1], "two", "--bisect").refuses(complaint)


def test_revisions_with_a_new_file_are_mixed_and_built_again_once_the_cache_is_gone():
    need("gcc", "git")
    main = '#include <stdio.h>\nint f(void), g(void);\nint main(void) { printf("name,steps\\nrow,%d\\n", f() + g()); }'
    project({"main.c": main, "f.c": "int f(void) { return 10; }", "g.c": "int g(void) { return 0; }"})
    commit("old")
    project({"f.c": "int new(void); int f(void) { return new(); }", "new.c": "int new(void) { return 20; }"})
    project({"g.c": "int g(void) { volatile int zero = 0; return zero; }"})
    options = {
        "command": "TOKEN=$(echo terces | rev) cc *.c -o app",
        "rounds": 1,
        "layouts": 1,
        "budget": 0.01,
    }
    optstat.build("p", revisions=["old"], bench="./app", **options)
    assert "secret" not in Path("optstat-runs/old/recipe.json").read_text()
    shutil.rmtree(os.environ["OPTSTAT_CACHE_DIR"])
    found = cause("optstat-runs/old", "optstat-runs/worktree", "row")
    has(found, modules=["f.c", "new.c"], flags=None, share=1)
    assert {"the source of f.c differs", "new.c is not linked in old"} <= set(found["notes"])
    shutil.rmtree(os.environ["OPTSTAT_CACHE_DIR"])
    git("checkout g.c")
    result = cli("explain", "optstat-runs/old", "optstat-runs/worktree", "row", "--bisect")
    assert result.status == 2 and "gave other objects for g.c" in result.err


def test_an_inline_function_is_blamed_on_the_file_whose_copy_is_linked_and_lto_is_refused():
    need("g++")
    inline = f"inline {switched('shared', 'WRONG', '*(volatile int *)0')}"
    files = {
        "a.cc": f"{inline}int idle() {{ return shared(); }}",
        "b.cc": f"{inline}int main() {{ shared(); }}",
    }
    systems = {"base": "gcc", "head": "gcc -DWRONG", "lto": "gcc -DWRONG -flto"}
    options = {"command": "c++ a.cc b.cc -o app", "rounds": 1, "layouts": 1, "budget": 0.01}
    optstat.build(project(files), systems, "runs", run={"it": "./app"}, **options)
    found = cause("runs/base", "runs/head", "it")
    has(found, modules=["a.cc"], flags=["-DWRONG"])
    assert "other files use the copy in a.cc of 1 inline function" in found["notes"][0]
    cli("explain", "runs/base", "runs/lto", "it", "--bisect").refuses("LTO")


def test_layouts_move_the_code_and_keep_the_order_of_constructors_and_of_weak_definitions():
    files = {
        f"{name}.c": f'#include <stdio.h>\n__attribute__((constructor)) static void start(void) {{ puts("{name}"); }}'
        for name in "ab"
    }
    files |= {f"{name}.c": f"__attribute__((weak)) int pick(void) {{ return '{name}'; }}" for name in "cd"}
    files["main.c"] = (
        '#include <stdio.h>\nint pick(void);\nint main(void) { printf("%c %d %p", pick(), SIDE, main); }'
    )
    options = {"command": "cc -no-pie *.c -o app", "base": "gcc -DSIDE=0", "head": "gcc -DSIDE=1"}
    with sides_of(project(files), **options) as sides, closing(Launcher()) as launcher:
        mixer, printed = Mixer(sides, launcher), []
        assert mixer.differing == ["main.c"]
        for _ in range(8):
            with mixer.linked(mixer.mixture(BASE, ["main.c"]), varies_layout=True) as layout:
                printed.append(sh(str(layout.files["app"])).split())
    assert {tuple(words[:-1]) for words in printed} == {("a", "b", "c", "1")}
    assert len({words[-1] for words in printed}) > 4


# Where types are taken not to overlap, the second store does not change the count.
PUNNED = """
__attribute__((noinline)) int store(int *count, short *low) { *count = 1; *low = 2; return *count; }
static int count, *volatile to_count = &count, result;
static short *volatile to_low = (short *)&count;
void optstat_run(void) { result = store(to_count, to_low); }
double optstat_check(void) { return result; }
"""


def test_a_wrong_kernel_is_traced_to_a_flag_inside_a_level_or_to_a_pass():
    need("gcc", "clang")
    systems = {"O1": "gcc -O1", "O2": "gcc -O2", "clang": "clang -O2"}
    systems["guarded"] = "gcc -O1 -fstack-protector-all"
    optstat.versus(write("punned.c", PUNNED), systems, "runs", rounds=1, layouts=1)
    has(cause("runs/O1", "runs/O2", "punned"), flags=["-fstrict-aliasing"], level="-O2", modules=None)
    found = cause("runs/O1", "runs/clang", "punned")
    assert found["flags"] is None and "store" in found["pass"]
    assert [trial["value"] for trial in found["trials"]] == [0, 1]
    # Without --metric, a kernel that works is bisected by its size, as in the first release.
    of_size = cli("explain", "runs/O1", "runs/guarded", "punned", "--bisect", "--format=json").json
    has(of_size["cause"], metric="code_bytes", flags=["-fstack-protector-all"])
    assert "--metric kernel_ns" in of_size["sentences"][0]
    refused = cli("explain", "runs/O1", "runs/O2", "punned", "--bisect", "--metric=code_bytes")
    refused.refuses("leave out --metric")
