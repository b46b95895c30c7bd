"""An option that an input cannot use gives a warning, in every command and in the library."""

import pytest

import optstat

from samples import FORMATS, write_sample
from support import Diff, build, cli, need, report, row, write

# Each option as a flag and as arguments of `read`, and the one format that can use it.
OPTIONS = {
    "--mcpu": ("--mcpu=no-such-cpu", {"mcpu": "no-such-cpu"}, "binary"),
    "--key": ("--key=no-such-column", {"keys": "no-such-column"}, "csv"),
    "--salvage": ("--salvage", {"salvage": True}, "iree"),
}
SOURCE = "int f(int a) { return a * 7; }"


def without_effect(warnings):
    """Return the flags that the warnings call ineffective, in order."""
    return [text.split()[0] for text in warnings if "has no effect on this input" in text]


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_names_the_options_that_it_cannot_use(format):
    need("perf" if format == "perf-data" else "as")
    path = write_sample(format, "input")
    assert without_effect(optstat.read_all(path)[0].warnings) == []
    for flag, (typed, arguments, user) in OPTIONS.items():
        if format != user:
            assert without_effect(optstat.read_all(path, **arguments)[0].warnings) == [flag]
            result = cli("show", path, typed)
            assert result.status == 0 and flag in result.err


def test_the_format_that_can_use_an_option_gives_no_warning():
    need("llvm-mca")
    for command in (
        (build("a.c", SOURCE), "--mcpu=skylake"),
        ("a.o", "--perf-score"),
        (write("t.csv", "name,size,ms\nx,8,1\nx,9,2\n"), "--key=size"),
        (write_sample("iree", "bundle"), "--salvage"),
    ):
        result = cli("show", *command)
        assert result.status == 0 and "no effect" not in result.err


@pytest.mark.parametrize("typed", ["--mcpu=no-such-cpu", "--perf-score", "--key=size", "--salvage"])
def test_every_command_that_takes_the_option_warns(typed):
    for name, spills in (("a", 1), ("b", 2)):
        optstat.read(report(f"{name}.jsonl", row("f", spills=spills))).save(name)
    warning = f"{typed.replace('=', ' ').removesuffix(' size')} has no effect on this input"
    commands = [
        ("show", "a"),
        ("diff", "a", "a"),
        ("diff", "a", "b", "vs", "a", "b"),
        ("explain", "a", "b", "f"),
        ("history", "a", "b"),
        ("derive", "a", "-e", "x=2*spills"),
        ("derive", "a", "-e", "x=2*spills", "--tree=x"),
    ]
    if typed in ("--key=size", "--salvage"):
        commands.append(("metrics", "a"))
    if typed == "--salvage":
        commands.append(("profile", write_sample("rocprof-csv", "trace.csv")))
    for command in commands:
        result = cli(*command, typed)
        assert result.status == 0 and warning in result.err, (command, result.err)
    assert warning in Diff("a", "b", typed).warnings


def test_a_stored_score_is_enough_unless_another_cpu_is_named():
    need("gcc", "llvm-mca")
    assert cli("show", build("a.c", SOURCE), "--mcpu=skylake", "-o", "shown").status == 0
    assert cli("replay", "a.c", "--with=a=gcc -O2", "--mcpu=skylake", "-o", "replayed").status == 0
    for run in ("shown", "replayed/a"):
        for typed in ("--perf-score", "--mcpu=skylake", "--metric=perf_score"):
            assert "no effect" not in Diff(run, run, typed).warnings
        assert "keeps its perf_score for skylake" in Diff(run, run, "--mcpu=znver2").warnings


@pytest.mark.parametrize("command", [("show",), ("derive", "-e", "x=2*spills")])
def test_the_warning_is_not_stored_with_the_run(command):
    result = cli(*command, report("a.jsonl", row("f", spills=1)), "--salvage", "-o", "run")
    assert "--salvage has no effect" in result.err
    assert optstat.read("run").warnings == []


def test_the_library_warns_of_tables_and_groups_that_it_could_not_make():
    path = report("a.jsonl", row("f", spills=1))
    assert optstat.read(path, tables=["function", "*"], by="name").warnings == []
    (table,), (group,) = (
        optstat.read(path, tables="mnemonic").warnings,
        optstat.read(path, by="device").warnings,
    )
    assert "no table mnemonic" in table and "cannot make a key of device" in group
    assert (
        optstat.read(write_sample("iree", "bundle"), by="device").warnings == optstat.read("bundle").warnings
    )


def test_flags_for_reading_are_not_dropped_where_nothing_is_read():
    assert "no effect without an INPUT" in cli("metrics", "--declare=spills=lower").err
    assert "--ast reads no input" in cli("derive", "--ast", "-e", "1+2", "--salvage").err
    assert cli("metrics").err == cli("derive", "--ast", "-e", "1+2").err == ""


def test_from_is_heeded_when_printing_as_iree_does():
    cli("profile", write_sample("iree", "bundle"), "--format=iree-text", "--from=nope").refuses("'nope'")
