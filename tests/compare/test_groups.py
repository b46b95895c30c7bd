"""Grouping functions and variables by source, directory, namespace, template and module."""

import pytest

import optstat

from support import Diff, cli, report, row, sh, write

MAIN = "int work(volatile int *); int main(int count, char **words) { return work(&count); }\n"
HELP = "static __attribute__((noinline)) int help(volatile int *p) { return %s; }\n"
# The static function grows, and yet the file shrinks, since a global function goes.
UTIL = {
    "old": HELP % "p[1]"
    + "int work(volatile int *p) { return help(p) + 1; }\n"
    + "int gone(volatile int *p) { return p[0] / p[1] % p[2] / p[3] % p[4] / p[5] % p[6] / p[7]; }\n",
    "new": HELP % "p[1] + p[2]" + "int work(volatile int *p) { return help(p) + 1; }\nint added[50] = {1};\n",
}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """A folder with `old` and `new`, each of which has `app`, `plain` without DWARF, and `objects`."""
    root = tmp_path_factory.mktemp("groups")
    for side, util in UTIL.items():
        write(root / side / "main.c", MAIN)
        write(root / side / "lib/util.c", util)
        sh(
            f"env -C {root / side} sh -c 'gcc -g -O2 -c main.c lib/util.c && gcc main.o util.o -o app"
            " && gcc -O2 main.c lib/util.c -o plain && mkdir objects && mv *.o objects'"
        )
    return root


def size_of_util(builds, side):
    return sum(
        int(line.split()[1], 16)
        for line in sh(f"nm -S {builds}/{side}/objects/util.o").splitlines()
        if " t " in line.lower()
    )


def changes(diff, metric="code_bytes"):
    return {next(iter(each["key"].values())): (each["base"], each["head"]) for each in diff.rows(metric)}


@pytest.mark.parametrize(
    ("input", "by", "group"),
    [
        ("app", "source", "lib/util.c"),
        ("objects", "source", "lib/util.c"),
        ("app", "module", "lib/util.c"),
        ("app", "directory", "lib"),
    ],
)
def test_a_group_has_the_functions_that_came_and_went_so_the_groups_add_up(builds, input, by, group):
    sides = (builds / "old" / input, builds / "new" / input)
    diff = Diff(*sides, "--by", by)
    assert changes(diff) == {group: (size_of_util(builds, "old"), size_of_util(builds, "new"))}
    assert (
        diff.summary("code_bytes")["head_total"]
        == optstat.read(sides[1]).table("function")["code_bytes"].sum()
    )
    assert changes(diff, "variable_bytes") == {group: (None, 200)}


def test_rows_without_a_source_are_a_group_and_a_stored_run_has_all_groups(builds):
    assert cli("show", builds / "new/app", "-o", "stored").status == 0
    grouped = optstat.read("stored").select(by="source").table("function")
    assert set(grouped["source"]) == {"main.c", "lib/util.c", "[no source]"}
    assert grouped["code_bytes"].sum() == optstat.read("stored").table("function")["code_bytes"].sum()
    assert set(optstat.read("stored").select(by="directory").table("function")["directory"]) == {
        ".",
        "lib",
        "[no source]",
    }
    assert "[not inlined]" in optstat.read("stored").table("inlined")["name"]


def test_the_geomean_of_a_compile_unit_is_over_all_its_functions():
    for side, work in (("old", "x"), ("new", "x * x / 7")):
        write("m.c", f"int same(int x) {{ return x; }} int grows(int x) {{ return {work}; }}")
        sh(f"gcc -g -c m.c && ld -shared m.o -o {side}.so")
    (grown,) = Diff("old.so", "new.so").rows("code_bytes")
    (unit,) = Diff("old.so", "new.so", "--by", "module").rows("code_bytes")
    assert unit["geomean"] == pytest.approx((grown["head"] / grown["base"]) ** 0.5)


def test_the_gate_and_history_judge_the_groups(builds):
    sides = (builds / "old/app", builds / "new/app")
    rule = ("--max-each", "code_bytes=0")
    assert cli("diff", *sides, *rule).status == 1
    for by in ("directory", "module"):
        assert cli("diff", *sides, "--by", by, *rule).status == 0
        failed = cli("diff", *reversed(sides), "--by", by, "--metric", "inst_count", *rule)
        assert failed.status == 1 and "lib" in failed.out + failed.err
    series = [sides[0]] * 3 + [sides[1]] * 3
    found = cli("history", *series, "--by", "directory", "--metric", "code_bytes", "--format", "json").json[
        "changes"
    ]
    assert [(each["key"], each["after"]) for each in found] == [
        ({"directory": "lib"}, size_of_util(builds, "new"))
    ]


@pytest.mark.parametrize("base", ["plain", "app"])
def test_without_debug_information_sources_are_refused_and_a_linked_module_stays_whole(builds, base):
    sides = (builds / "old" / base, builds / "new/plain")
    cli("diff", *sides, "--by", "directory").refuses(
        "plain: cannot be grouped by directory", "-g", "--debug-file"
    )
    cli("show", sides[1], "--table", "inlined").refuses("made from DWARF", "-g")
    diff = Diff(*sides, "--by", "module")
    ((name, (before, after)),) = changes(diff).items()
    assert (name, after - before) == ("plain", size_of_util(builds, "new") - size_of_util(builds, "old"))
    assert "--by module lacks the debug information to divide plain" in diff.warnings


def test_in_a_folder_of_programs_each_unit_names_its_program(builds):
    sh(f"mkdir both && cp {builds}/new/app {builds}/new/plain both")
    run = optstat.read("both")
    assert set(run.select(by="module").table("function")["module"]) == {
        "app(main.c)",
        "app(lib/util.c)",
        "app([no source])",
        "plain",
    }
    assert {"app", "app(util.c)"} <= set(run.table("function")["module"])


def test_replay_names_sources_the_same_on_both_sides(builds):
    systems = ("--with", "a=gcc -g -O2", "--with", "b=gcc -g -O0")
    diff = Diff(builds / "new/lib", *systems, "--by", "source", "-o", "runs", command="replay")
    ((name, (before, _)),) = changes(diff).items()
    assert name.endswith("util.c") and before == size_of_util(builds, "new")
    assert changes(Diff("runs/a", "runs/b", "--by", "source")) == changes(diff)


def test_namespaces_and_templates_come_from_the_names():
    write(
        "a.cpp",
        """
        namespace lib { inline namespace v1 {
          template <class T> struct Box { static T twice(T x) { return x + x; } };
          template struct Box<int>; template struct Box<double>;
          namespace detail { int one() { return 1; } }
        } }
        extern "C" int plain() { return 2; }
        """,
    )
    sh("g++ -O1 -c a.cpp")
    sizes = {line.split(maxsplit=3)[3]: int(line.split()[1], 16) for line in sh("nm -SC a.o").splitlines()}
    twice = sum(size for name, size in sizes.items() if "twice" in name)
    one = sizes["lib::v1::detail::one()"]

    def groups(by):
        return {
            line[by]: line["code_bytes"] for line in cli("show", "a.o", "--by", by, "--format", "jsonl").lines
        }

    assert groups("namespace") == {"lib": twice + one, "[global]": sizes["plain"]}
    assert groups("template") == {"lib::Box::twice": twice, "lib::detail::one": one, "plain": sizes["plain"]}


def test_a_column_of_the_users_own_is_not_replaced():
    report("r.jsonl", row("a::f", spills=1, namespace="mine"), row("b::g", spills=2, namespace="mine"))
    assert optstat.read("r.jsonl").select(by="namespace").table("function").rows() == [("mine", 3)]


def test_a_table_with_sources_of_its_own_is_grouped_though_the_functions_have_none():
    report("r.jsonl", row("f", spills=1), *(row(name, "benchmark", laps=2, source="k.c") for name in "ab"))
    grouped = optstat.read("r.jsonl").select(by="source")
    assert (list(grouped.tables), grouped.table("benchmark").rows()) == (["benchmark"], [("k.c", 4)])


def test_match_finds_a_function_by_each_of_its_whole_aliases():
    aliases = "".join(f'int {name}(int) __attribute__((alias("real")));' for name in ("also", "third"))
    write("k.c", f"int real(int x) {{ return x + 1; }} {aliases} int other(void) {{ return 0; }}")
    sh("gcc -c k.c")
    run = optstat.read("k.o")
    for pattern, count in (("^real$", 1), ("^also$", 1), ("^third$", 1), ("real third", 0)):
        assert run.select(match=pattern).table("function").height == count
