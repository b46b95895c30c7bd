"""IR as a result: opt and llc as systems, the diff of a function, its bisection, and grouped hunks."""

import shutil
from pathlib import Path
from typing import Any

import pytest

import optstat

from support import Diff, cli, functions, need, script, sh, write

LOOP = """
define internal i32 @total(i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  call void @use(i32 %i)
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 4
  br i1 %more, label %loop, label %exit
exit:
  ret i32 %n
}
define i32 @caller(i32 %n) {
  %r = call i32 @total(i32 %n)
  ret i32 %r
}
define i32 @eighth(i32 %x) {
  %r = udiv i32 %x, 8
  ret i32 %r
}
declare void @use(i32)
"""


def replay(base: str, head: str, corpus: str = "m.ll") -> Diff:
    """Replay LOOP, or the named corpus, under two commands into the folder `r`, and return the diff."""
    need("opt", "llc", "llvm-dis")
    write("m.ll", LOOP)
    return Diff(corpus, f"--with=base={base}", f"--with=head={head}", "-o", "r", command="replay")


def bisection(name: str, *flags: str) -> Any:
    """Return the JSON object of the bisection of a function between the two Runs in the folder `r`."""
    return cli("explain", "r/base", "r/head", name, "--bisect", *flags, "--format", "json").json["cause"]


def test_opt_takes_bitcode_under_any_name_and_after_a_variable() -> None:
    need("opt")
    sh(f"llvm-as {write('m.ll', LOOP)} -o m.bc")
    Path("tool").symlink_to(str(shutil.which("opt")))
    diff = replay("X=1 opt -S -passes verify", "./tool -passes=instcombine", "m.bc")
    assert diff.summary("inst_count")["same_value_other_code"] >= 1
    assert "LLVM version" in optstat.read("r/head").meta["compiler"]
    lines = cli("explain", "r/base", "r/head", "eighth", "--format", "json").json["functions"][0]["code_diff"]
    assert [line for line in lines if line[0] in "-+"] == [
        "-   %1 = udiv i32 %0, 8",
        "+   %1 = lshr i32 %0, 3",
    ]


def test_llc_makes_objects_and_keeps_options_that_start_with_o() -> None:
    diff = replay("llc -O0", "llc -O2 -optimize-regalloc")
    sh("llc -O2 -filetype=obj m.ll -o m.o")
    assert diff.summary("code_bytes")["improved"]
    assert functions("r/head")["total"]["code_hash"] == functions("m.o")["total"]["code_hash"]
    assert "-optimize-regalloc" in optstat.read("r/head").table("module")["command"][0]
    cli("replay", "m.ll", "--with=a=llc -filetype asm").refuses("leave out -filetype=asm")


def test_bitcode_is_read_by_the_llvm_dis_beside_the_tool() -> None:
    need("opt", "llvm-dis")
    script("own/opt", 'exec opt "$@"')
    script("own/llvm-dis", f'touch {Path.cwd()}/used; exec llvm-dis "$@"')
    diff = replay("opt -O2", "own/opt -O2 {in} -o {out}")
    assert Path("used").exists()
    assert diff.summary("inst_count")["same_value_other_code"] == 0
    assert diff.summary("inst_count")["unchanged"] == 2


def test_bisect_names_the_option_and_the_pass_and_follows_inlining() -> None:
    replay("opt -O2", "opt -O2 -inline-threshold=500 -disable-loop-unrolling")
    cause = bisection("caller")
    assert cause["flags"] == ["-disable-loop-unrolling"]
    assert "unroll" in cause["pass"].lower()
    assert any("made in total" in note for note in cause["notes"])
    assert any(line.startswith("+") and "phi" in line for line in cause["ir_diff"])
    assert bisection("caller", "--metric=inst_count")["flags"] == ["-disable-loop-unrolling"]


def test_bisect_names_the_pass_in_which_two_builds_differ() -> None:
    script("old/opt", "exec opt -passes='function(sroa,dce,adce)' \"$@\"")
    script("new/opt", "exec opt -passes='function(sroa,instcombine,adce)' \"$@\"")
    replay("old/opt", "new/opt")
    assert bisection("eighth")["pass"].lower() in ("instcombinepass on eighth", "instcombine on eighth")


def folds(folder: str, line: str) -> None:
    """Write three modules of 50 functions, each of which has `line` twice, with its own width and constant."""
    for module in range(3):
        bodies = []
        for number in range(50):
            width, shift = ("i32", "i64")[number % 2], number % 5 + 1
            steps = (line.format(t=width, v=value, n=shift, power=2**shift) for value in ("%x", "%y"))
            bodies.append(
                f"define {width} @f{module}_{number}({width} %x, {width} %y) {{\n"
                + "".join(f"  %r{index} = {step}\n" for index, step in enumerate(steps))
                + f"  %s = add {width} %r0, %r1\n  ret {width} %s\n}}\n"
            )
        write(f"{folder}/{module}.ll", "".join(bodies))


def test_300_instances_of_one_fold_are_one_finding() -> None:
    folds("old", "udiv {t} {v}, {power}")
    folds("new", "lshr {t} {v}, {n}")
    write(
        "old/x.ll",
        "define i8 @x(i8 %a) {\n %b = add i8 %a, 1\n ret i8 %b\n}\ndefine void @y() {\n ret void\n}",
    )
    write("new/x.ll", "define i8 @x(i8 %a) {\n %b = add nsw i8 %a, 1\n ret i8 %b\n}")
    why = Diff("old", "new", "--why").comparison["why"]
    assert [(each["title"], each["count"]) for each in why["findings"]] == [
        ("udiv → lshr", 300),
        ("add: +nsw", 1),
    ]
    assert len(why["findings"][0]["functions"]) == 150
    assert {"module": "x.ll", "name": "y", "state": "only_base"} in why["functions"]
    assert sum(line["count"] for line in cli("diff", "old", "new", "--why", "--format=jsonl").lines) == 301
    assert "--why groups" in cli("diff", "old", "new").out


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_findings_are_shown_to_people(format: str) -> None:
    write("a.ll", LOOP)
    write("b.ll", LOOP.replace("udiv i32 %x, 8", "lshr i32 %x, 3"))
    out = cli("diff", "a.ll", "b.ll", "--why", "--format", format).out
    assert "1 \N{MULTIPLICATION SIGN} udiv → lshr" in out
    assert "lshr i32 %1, 3" in out


def test_a_file_that_changed_since_it_was_read_is_not_shown() -> None:
    base = optstat.read(write("a.ll", LOOP))
    head = optstat.read(write("b.ll", LOOP.replace("udiv", "sdiv")))
    write("b.ll", LOOP.replace("udiv", "urem"))
    explanation = optstat.explain(base, head, "eighth")
    assert "can no longer be read" in explanation.sentences[0]
    assert "changed since" in explanation.warnings[0]


def test_a_change_in_one_copy_of_an_inline_function_is_seen_and_counted_once() -> None:
    inline = "define linkonce_odr i32 @f(i32 %x) {\n  %r = udiv i32 %x, 8\n  ret i32 %r\n}\n"
    for name in ("old/a.ll", "old/b.ll", "new/a.ll"):
        write(name, inline)
    write("new/b.ll", inline.replace("udiv", "sdiv"))
    diff = Diff("old", "new", "--why")
    assert diff.comparison["why"]["functions"] == [{"module": "b.ll", "name": "f", "state": "changed"}]
    assert functions("new")["f"]["inst_count"] == 2
    assert (
        "In its copy in b.ll, the IR differs in 1 place: udiv → sdiv."
        in cli("explain", "old", "new", "f").out
    )


def test_an_instruction_that_moved_is_one_finding() -> None:
    moved = "  %next = add i32 %i, 1\n"
    write("a.ll", LOOP.replace("  call void @use", "  call void @use(i32 0)\n  call void @use"))
    write("b.ll", LOOP.replace(moved, "").replace("  call", moved + "  call void @use(i32 0)\n  call", 1))
    assert (
        optstat.why(optstat.diff(optstat.read("a.ll"), optstat.read("b.ll"))).causes["cause"][0]
        == "moved add"
    )
