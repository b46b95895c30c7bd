"""Each byte of a change has a cause, a place or neither, and the sentences follow the bytes."""

import platform
import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import optstat
from optstat.causes.detect.ledger import Cause
from optstat.causes.detect.sentences import sentences_on
from optstat.causes.rebuild.remarks import Remark, Remarks

from support import Diff, cli, compiler_named, need, sh, write

HEADER = """template <class T> inline T scaled(T x, T by) {
  for (int i = 0; i < 3; i++) x = x * by + (x >> 3);
  return x / 7;
}"""
TEMPLATE = """#include "scale.h"
void note(long);
template <class T> __attribute__((noinline)) T walk(const T *a, int n) {
  T sum = 0;
  for (int i = 0; i < n; i++) {
    sum += scaled(a[i], a[0]) % 10;
    if (sum > 99) note(sum / 7);
  }
  return sum;
}
long first(const long *a, int n) { return walk(a, n); }
int second(const int *a, int n) { return walk(a, n); }"""
WALK = "_Z4walkIlET_PKS0_i"


def explain(*arguments):
    return cli("explain", *arguments, "--format=json").json


def bytes_by_line(path, symbol):
    """By objdump and addr2line, for a function that has a section of its own."""
    listing = sh(f"objdump -d -w --section=.text.{symbol} {path}")
    rows = re.findall(r"(?m)^ *([0-9a-f]+):\t([0-9a-f ]+)\t(.*)$", listing)
    code = [
        (at, len(raw.split())) for at, raw, text in rows if "nop" not in text and "xchg   %ax" not in text
    ]
    lines = sh(f"addr2line -s -j .text.{symbol} -e {path} {' '.join(at for at, _ in code)}").splitlines()
    totals = Counter()
    for (_, size), line in zip(code, lines, strict=True):
        totals[line.split()[0]] += size
    return totals


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_parts_add_up_and_lie_where_addr2line_says(compiler):
    need(compiler)
    write("scale.h", HEADER), write("k.cpp", TEMPLATE)
    for side, level in (("a", "-Os"), ("b", "-O2")):
        sh(f"{compiler} {level} -gdwarf-4 -c k.cpp -o {side}.o")
    found = explain("a.o", "b.o", WALK)
    (function,), size = found["functions"], found["metrics"][0]
    change = size["head"] - size["base"]
    assert sum(part["bytes"] for part in function["parts"]) == change
    caused = sum(cause["bytes"] for cause in function["causes"])
    assert caused + function["located_bytes"] + function["unknown_bytes"] == change

    old, new = (bytes_by_line(f"{side}.o", WALK) for side in "ab")
    told = Counter()
    for part in function["parts"]:
        told[f"{part['file']}:{part['line']}"] += part["bytes"]
    for line in ("scale.h:2", "scale.h:3"):
        assert told[line] == new[line] - old[line]
    assert told["scale.h:2"] or told["scale.h:3"]
    inner = next(part for part in function["parts"] if part["file"] == "scale.h")
    assert inner["source"] == HEADER.splitlines()[inner["line"] - 1].strip() and "scaled" in inner["function"]
    assert (inner["stack"][0]["file"], inner["stack"][0]["line"]) == ("k.cpp", 6)


DIVIDE = "int f(int x, int y) {\n  int sum = x + y;\n  return sum / 7 + x % 11;\n}"


def test_a_change_without_a_cause_is_told_by_its_line_and_text():
    optstat.replay(write("k.c", DIVIDE), {"a": "gcc -Os", "b": "gcc -O2"}, "runs")
    first = explain("runs/a", "runs/b", "f")["sentences"][0]
    assert (
        first.startswith("No evidence of a cause") and "k.c:3 (`return sum / 7 + x % 11;`) grew most" in first
    )
    assert re.search(r"located +\+\d+ +k\.c:3 +return sum / 7", cli("explain", "runs/a", "runs/b", "f").out)
    why = Diff("runs/a", "runs/b", "--why").comparison["why"]
    assert why["unexplained_share"] > 0.5 and why["unknown_share"] == 0


def test_without_lines_the_unexplained_is_unknown():
    write("k.c", DIVIDE), sh("gcc -Os -c k.c -o a.o && gcc -O2 -c k.c -o b.o")
    why = optstat.why(optstat.diff(optstat.read("a.o"), optstat.read("b.o")))
    assert why.unknown_share == why.unexplained_share > 0.5


BEFORE = """void open_it(int), close_it(int), log_it(int, int);
static inline int twice(int x) { return x * x + 77; }
void f(int x) {
  open_it(twice(x));
  close_it(x / 9);
}"""
AFTER = "// One\n// two\n" + BEFORE.replace("  close_it(x", "  log_it(x % 7, x / 5);\n  close_it(x")
ADDED = "__attribute__((noinline)) int added(int x) { return x / 3; }\nint g(int x) { return added(x); }"


def test_an_edit_of_several_lines_is_given_from_its_first_to_its_last():
    longer = BEFORE.replace("  close_it(x", "  log_it(x % 7, 1);\n  log_it(x / 5, 2);\n  close_it(x")
    for side, text in (("a", BEFORE), ("b", longer)):
        write(f"{side}/k.c", text), sh(f"gcc -O1 -g -c {side}/k.c -o {side}.o")
    assert explain("a.o", "b.o", "f")["sentences"][0].startswith("The source differs at line 5, up to line 6")


def test_the_edited_lines_are_quoted_even_if_they_change_no_size():
    for side, text in (
        ("a", BEFORE),
        ("b", BEFORE.replace("/ 9", "/ 11")),
    ):
        write(f"{side}/k.c", text), sh(f"gcc -Os -g -c {side}/k.c -o {side}.o")
    (edit,) = explain("a.o", "b.o", "f")["functions"][0]["edits"]
    assert (edit["removed"], edit["added"]) == tuple(
        [{"line": 5, "source": f"close_it(x / {divisor});"}] for divisor in (9, 11)
    )
    out = cli("explain", "a.o", "b.o", "f").out
    assert "  - k.c:5  close_it(x / 9);\n" in out and "  + k.c:5  close_it(x / 11);\n" in out


def test_a_shortened_diff_keeps_the_code_of_an_edit_far_down():
    calls = "".join(f"  use(a * {number} + b);\n" for number in range(3, 90))
    text = f"void use(int);\nint f(int a, int b, int **p) {{\n{calls}  /* edit */\n  return a;\n}}"
    is_x86 = platform.machine() == "x86_64"
    other_registers = "-ffixed-rbx -ffixed-rbp" if is_x86 else "-ffixed-x19 -ffixed-x20"
    loop = "for (; p; p = (int **)*p) a ^= 77;"
    for side, source, flags in (
        ("a", text, ""),
        ("b", text.replace("/* edit */", loop), other_registers),
    ):
        need("gcc"), write(f"{side}/k.c", source), sh(f"gcc -O1 -g {flags} -c {side}/k.c -o {side}.o")
    whole = explain("a.o", "b.o", "f")["functions"][0]["code_diff"]
    edited = [line for line in whole if line.startswith("+") and line.endswith("; line 90")]
    assert edited and whole.index(edited[0]) > 80
    *shown, last = cli("explain", "a.o", "b.o", "f").out.partition("\nCode\n")[2].splitlines()
    assert len(shown) <= 80 and {f"  {line}" for line in edited} <= set(shown)
    left_out = sum(line != "@@" for line in whole) - sum(line != "  @@" for line in shown)
    assert last == f"  ... and {left_out} more (--top N)"


def test_an_edit_in_an_inlined_function_names_it_and_its_line():
    helper = "static inline int part(int x) {\n  x = x / 3;\n  /* edit */\n  return x;\n}\n"
    for side, edit in (("a", ""), ("b", "x = x % 77 * x;")):
        write(f"{side}/k.c", helper.replace("/* edit */", edit) + "int f(int x) { return part(x) + 1; }")
        sh(f"gcc -O1 -g -c {side}/k.c -o {side}.o")
    out = cli("explain", "a.o", "b.o", "f").out
    assert out.startswith("The source differs at line 3, in the inlined `part`: +")
    assert re.search(r"(?m)^  \+ .*; line 6 → k.c:3$", out)
    cli("explain", "a.o", "b.o", "part").refuses("inlined everywhere has no row")


def test_remarks_do_not_differ_for_a_moved_line_or_for_an_inlining_that_happened_anyway():
    text = "int part(int);\nint whole(int x) {\n  return x + 1;\n}\n"
    for side, above in (("a", ""), ("b", "// One\n// two\n")):
        (
            write(f"{side}/k.c", above + text.replace("x + 1", "x + 1" if side == "a" else "x + 2")),
            sh(f"gcc -O1 -g -c {side}/k.c -o {side}.o"),
        )
    (account,) = optstat.explain(optstat.read("a.o"), optstat.read("b.o"), "whole").internal.accounts
    loop, inlined = (
        Remark("whole", "unrolling", True, "k.c", 2, "unrolled"),
        Remark("whole", "inlining", True, "k.c", 2, "in", "part"),
    )
    refused, new = inlined._replace(is_done=False, line=4), loop._replace(line=6, function="")
    base = replace(account.base, remarks=Remarks([loop, inlined]))
    head = replace(account.head, remarks=Remarks([loop._replace(line=4), refused, loop._replace(line=6)]))
    assert replace(account, base=base, head=head).differing_remarks() == [(1, new)]


def test_an_edit_is_a_cause_and_the_lines_that_it_moved_are_none():
    for side, text in (("a", f"{BEFORE}\nint g(int x) {{ return x; }}"), ("b", f"{AFTER}\n{ADDED}")):
        write(f"{side}/k.c", text), sh(f"gcc -O1 -g -c {side}/k.c -o {side}.o")
    found = explain("a.o", "b.o", "f")
    assert found["sentences"][0].startswith("The source differs at line 7: +")
    assert {part["line"] for part in found["functions"][0]["parts"] if abs(part["bytes"]) > 8} == {7}
    assert explain("a.o", "b.o", "added")["sentences"][0].startswith("`added` is new in the source")


def test_lines_are_matched_by_their_calls_when_the_bases_source_is_gone():
    for side, text in (("a", BEFORE), ("b", AFTER)):
        write("k.c", text), sh(f"gcc -O1 -g -c k.c -o {side}.o")
    parts = [part for part in explain("a.o", "b.o", "f")["functions"][0]["parts"] if not part["cause"]]
    # The code of `open_it` is the same, and that of `close_it` has moved from line 5 to line 8.
    assert {part["line"]: bool(part["base_bytes"]) for part in parts} == {8: True}


def test_text_is_quoted_only_from_a_source_that_has_not_changed():
    write("key.pem", "one\ntwo\nsecret\n"), write("k.c", DIVIDE), write("l.c", f'#line 1 "key.pem"\n{DIVIDE}')
    for name in "kl":
        sh(f"gcc -g -Os -c {name}.c -o {name}a.o && gcc -g -O2 -c {name}.c -o {name}b.o")
    assert "x % 11" in cli("explain", "ka.o", "kb.o", "f").out
    sh("touch -d '1 minute ago' ka.o kb.o")
    assert "k.c:3" in (text := cli("explain", "ka.o", "kb.o", "f").out) and "x % 11" not in text
    assert "key.pem:3" in (text := cli("explain", "la.o", "lb.o", "f").out) and "secret" not in text


COPIES = "static inline void copy(char *restrict to, const char *from, long n) {\n" + "\n".join(
    [
        "  for (long i = 0; i < n; i++) to[i] = from[i];\n}",
        *(f"void f{n}(char *restrict a, const char *b, long n) {{ copy(a, b + {n}, n); }}" for n in range(3)),
    ]
)


@pytest.mark.parametrize("compiler", ["clang", "current clang"])
def test_one_line_in_many_functions_is_one_finding(compiler):
    cc = compiler_named(compiler)
    base, head = optstat.replay(
        write("k.c", COPIES), {"a": f"{cc} -O2 -fno-builtin", "b": f"{cc} -O2"}, "runs"
    )
    why = optstat.why(optstat.diff(base, head))
    cause, finding, size, functions = why.findings.row(0)
    net = head.table("function")["code_bytes"].sum() - base.table("function")["code_bytes"].sum()
    assert (cause, finding, functions) == (
        "library call",
        "`k.c:2` is now a `memcpy`",
        3,
    ) and size / net > 0.8
    assert (
        f"`k.c:2` is now a `memcpy`, in 3 functions: {size:+,} B"
        in cli("diff", "runs/a", "runs/b", "--why").out
    )


@given(st.lists(st.integers(-900, 900).filter(bool), max_size=6), st.integers(-900, 900))
def test_the_first_sentence_has_the_sign_of_the_change_and_the_others_come_by_size(sizes, unexplained):
    causes = [Cause("kind", f"Cause {n}: {size:+} bytes", size) for n, size in enumerate(sizes)]
    change = sum(sizes) + unexplained
    first, *others = sentences_on(causes, [], change, unexplained)
    if change:
        leading = int(re.search(r"([-+][\d,]+) byte", first)[1].replace(",", ""))
        assert leading * change > 0
        assert leading == change or (first.startswith("Cause") and 4 * abs(leading) >= abs(change))
    later = [abs(int(text.split()[2])) for text in others if text.startswith("Cause")]
    assert len(others) <= 2 and (first.startswith("No ") or later == sorted(later, reverse=True))
