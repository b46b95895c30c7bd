"""Callgrind and cachegrind files give each function's own cost, or an error."""

import re
from collections import Counter
from pathlib import Path

import pytest

import optstat
from optstat.formats.cpu_profiles.callgrind import instructions_by_function

from support import Diff, cli, need, sh, write

HEADER = "# callgrind format\nversion: 1\ncreator: callgrind-3.19.0\ncmd: ./app\npart: 1\n"
PROGRAM = """
#include <algorithm>
#include <cstdlib>
__attribute__((noinline)) static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
__attribute__((noinline)) long over(int n) { long s = 0; while (n--) s += std::max(n % 7, 3); return s; }
__attribute__((noinline)) long over(double n) { long s = 0; while (n-- > 0) s += rand(); return s; }
int main(int count, char **) { return fib(15 + count) + over(count * 900) + over(count * 500.0) == 0; }
"""


def costs(path, metric="self_instructions"):
    return dict(optstat.read(path).table("hotspot").select("name", metric).rows())


def annotated(command):
    """Return the instructions that one of valgrind's scripts gives each function, over all its files."""
    found = Counter()
    lines = sh(command).partition("file:function")[2]
    for count, name in re.findall(
        r"(?m)^ *([\d,]+) [^A-Za-z/?.]*(?:[\d.]+%\)[^A-Za-z/?.]*)*[^:]*:(.*)$", lines
    ):
        name = re.sub(r"('\d+)?( \[/.*\])?$", "", name)
        found[re.sub(r" \[clone .*|@.*|\.(part|isra|constprop|cold)\b.*", "", name)] += int(
            count.replace(",", "")
        )
    return found


@pytest.mark.parametrize(
    ("tool", "script"),
    [("callgrind", "callgrind_annotate --threshold=100"), ("cachegrind", "cg_annotate --threshold=0")],
)
def test_each_function_has_what_valgrinds_own_script_gives_it(tool, script):
    need("valgrind", "g++", script.split()[0])
    sh(f"g++ -O2 -g {write('app.cc', PROGRAM)} -o app")
    sh(f"valgrind --tool={tool} --{tool}-out-file=plain ./app")
    expected = annotated(f"{script} --auto=no --show=Ir plain")
    found = Counter()
    for name, count in costs("plain").items():
        found[re.sub(r" \[\S+\]$", "", name)] += count
    named = {name: count for name, count in expected.items() if not re.match(r"0x|\?\?\?", name)}
    assert {"fib(int)", "over(int)", "over(double)", "main"} < named.keys()
    assert {name: count for name, count in found.items() if name[0] != "["} == named
    assert found.total() == expected.total()
    if tool == "callgrind":
        options = "--dump-instr=yes --collect-jumps=yes --separate-callers=3 --separate-threads=yes"
        parts = "--combine-dumps=yes --dump-every-bb=100000 --branch-sim=yes"
        sh(f"valgrind --tool=callgrind --callgrind-out-file=mixed {options} {parts} ./app")
        assert costs("mixed") == costs("plain")
    whole = Path("plain").read_bytes()
    for end in (len(whole) // 2, whole.rindex(b"\n", 0, -2) + 1, len(whole) - 4):
        Path("cut").write_bytes(whole[:end])
        cli("show", "cut").refuses("cut", "cut short")


def test_calls_contexts_pieces_and_namesakes():
    body = """
        positions: instr line
        events: Ir Bc
        ob=(1) /bin/app
        fl=(1) a.c
        fn=(1) main
        0x10 3 0x10 1
        cob=(2) /lib/libc.so.6
        cfn=(2) step
        calls=2 0x80 9
        +2 * 1000 50
        fi=(2) inlined.h
        +1\t-1  4
        jcnd=1/2 +4 *
        * *
        fn=(3) main'2'start
        -3 +1 3
        fn=(4) main.cold
        0x90 1 2
        fn=(2)
        0xa0 1 5
        fn=(5) run<for<'a> fn(&'a u8)>'main
        0xb0 1 6
        ob=(2)
        fn=(2)
        0x80 9 1000 50
        fn=(6) 0x0000000000001234
        0x80 0 7
        totals: 1043 51
    """
    path = write("out", HEADER + re.sub(r"(?m)^ +", "", body))
    expected = {
        "step [libc.so.6]": 1000,
        "main": 25,
        "[libc.so.6]": 7,
        "run<for<'a> fn(&'a u8)>": 6,
        "step": 5,
    }
    assert costs(path) == expected
    assert costs(path, "self_Bc")["main"] == 1
    assert {("/bin/app", "main", 23), ("/bin/app", "main.cold", 2), ("/lib/libc.so.6", None, 7)} < set(
        instructions_by_function(path).rows()
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("fn=f\n1 5\ntotals: 6", "out:9: the functions have 5 of the event Ir, but `totals:` says 6"),
        ("fn=(3)\n1 5\ntotals: 5", "out:7: no earlier line gives this number a name"),
        ("fn=f\n1 5 5\ntotals: 5", "out:8: there are more costs than events"),
        ("fn=f\n1 5x\ntotals: 5", "out:8: expected a position and whole numbers"),
        ("fn=f\n1 5\nwhat\ntotals: 5", "out:9: not a line of a callgrind file"),
        ("fn=f\n1 5\ncalls=1 2\ntotals: 5", "out:9: no cost follows this call"),
        ("fn=f\n1 5\ntotals: 5\npart: 2", "is cut short"),
        ("totals: 0", "holds no cost"),
    ],
)
def test_a_damaged_file_is_refused(body, cause):
    cli("show", write("out", f"{HEADER}events: Ir\n{body}\n")).refuses(cause)


def test_what_a_file_lacks_is_a_warning():
    write("out", HEADER.replace("part: 1", "part: 2") + "events: Ir\nsummary: 9\nfn=f\n1 5\ntotals: 5\n")
    missing, partial = optstat.read("out").warnings
    assert "have 5 of the event Ir, but `summary:` says 9" in missing and "only part 2" in partial


def test_only_counted_events_get_a_verdict_from_one_run():
    for name, cost in (("a", 100), ("b", 150)):
        write(name, f"events: Ir Ticks\nfn=f\n1 {cost} {cost}\n")
    diff = Diff("a", "b")
    assert diff.verdicts("self_instructions") == {"f": "regressed"}
    assert diff.verdicts("self_Ticks") == {"f": "inconclusive"}
