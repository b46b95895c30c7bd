"""`perf script`'s text, perf.data and folded stacks give each function its own samples."""

import os
from pathlib import Path

import pytest

import optstat
from optstat.formats import inputs

from samples import write_sample
from support import Diff, cli, need, shared, write

STACKS = """# captured on: today
Web Content 2  7/9 [001]  1.000100:     300 cpu-clock:pppH:
\t    1740 inner+0x2 (inlined)
\t    1740 middle+0x2 (inlined)
\t    1740 (anonymous namespace)::A::operator()+0x12 (/my bin/app (deleted))
\t    1120 main+0x40 (/my bin/app (deleted))

dd 7 1.000200: 50 cpu-clock:pppH:
\t    1800 inner+0x2 (inlined)
\t    1800 step+0x2 (inlined)
\t    1120 main+0x40 (/bin/app)

dd 7 1.000300: 20 cpu-clock:pppH:
\t    1900 step.cold+0x2 (/bin/app)
\t    1120 inner+0x40 (inlined)
\t    1120 main+0x40 (/bin/app)

dd 7 1.000400: 9 cpu-clock:pppH:
\t    7f00 [unknown] (/lib/libc.so.6)

dd 7 1.000500: 8 cpu-clock:pppH:
\tffffffff81000000 [unknown] ([kernel.kallsyms])

dd 7 1.000600: 7 cpu-clock:pppH:

dd 7 1.000650: PERF_RECORD_LOST lost 12
Failed to open /x, continuing without symbols
dd 7 1.000700: 6 cpu-clock:pppH:
\t       0 [unknown] ([unknown])

dd 7 1.000800: 5 cpu-clock:pppH:
\t    2000 add(int, char (*)(int)) (/bin/app)

"""


def costs(path):
    table = optstat.read(path).table("hotspot").drop("binary", "demangled", strict=False)
    metrics = [name for name in table.columns[1:] if name in optstat.read(path).registry]
    return {
        metric: {name: cost for name, cost in table.select("name", metric).rows() if cost}
        for metric in metrics
    }


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_sample_goes_to_the_function_that_holds_its_address(line_end):
    Path("out").write_bytes(STACKS.replace("\n", line_end).encode().replace(b"Web", b"W\xe9b"))
    assert costs("out") == {
        "self_ns": {
            "(anonymous namespace)::A::operator()": 300,
            "step": 70,
            "[unknown]": 13,
            "[libc.so.6]": 9,
            "[kernel]": 8,
            "add(int, char (*)(int))": 5,
        }
    }
    lost, other = optstat.read("out").warnings
    assert "lost 12 events" in lost and "1 line of other text, from line 27" in other


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["1.000000: 40 cycles:ppp:"], {"self_cycles": 40}),
        (["1.000000: 40 cpu_core/cycles/P:", "1.000000: 2 cpu_atom/cycles/P:"], {"self_cycles": 42}),
        (["1.000000: cpu-clock:"] * 2, {"self_samples": 2}),
        (["cycles:"], {"self_samples": 1}),
        (["cycles:", "branch-misses:"], {"self_cycles_samples": 1, "self_branch_misses_samples": 1}),
        (["1.000000: 4 cycles:u:", "1.000000: 5 cycles:k:"], {"self_cycles_u": 4, "self_cycles_k": 5}),
        (["1.000000: 4 cpu-clock:", "1.000000: 5 task-clock:"], {"self_ns": 4, "self_task_clock": 5}),
        (["1.000000000: 4 instructions:u:"], {"self_instructions_event": 4}),
    ],
)
def test_only_a_clock_with_periods_gives_time(headers, expected):
    write("out", "".join(f"     app 4711 {header}      401000 f+0x1 (/bin/app)\n" for header in headers))
    assert costs("out") == {metric: {"f": cost} for metric, cost in expected.items()}
    assert all(metric.noisy for metric in optstat.read("out").registry.metrics.values())


def test_a_real_file_of_an_old_perf():
    path = shared("results/perf-script/simple-with-header.linux-perf.txt")
    stacks = path.read_text().split("1001001 cpu-clock: \n")[1:]
    innermost = [stack.split()[1] for stack in stacks]
    assert costs(path) == {"self_ns": {name: 1001001 * innermost.count(name) for name in innermost}}


def test_a_symbol_that_is_cut_short_is_no_function():
    write("out", STACKS[: STACKS.rindex("(int, char")])
    assert "add" not in costs("out")["self_ns"]
    assert "cut short" in optstat.read("out").warnings[-1]


def test_perf_data_is_read_through_perf(monkeypatch):
    need("perf")
    path = write_sample("perf-data", "perf.data")
    assert costs(path) == {"self_ns": {"k0": 1000, "k1": 1001, "k2": 1002}}
    os.truncate(path, 150)
    cli("show", path).refuses("perf.data", "cannot print its samples")
    monkeypatch.setenv("PATH", "")
    cli("show", path).refuses("perf.data", "install linux-perf")


def test_folded_stacks():
    stacks = "app;main;f 3\napp;f;f.cold 4\n\napp;f;in_[i];ner_[i] 5\napp;sum<[u8; 4]> 6\napp;read_[k] 7\n"
    write("out", stacks + "a;libc.so.1`write+0x1f 8\na;0x7f00 9\nrun (a.py:3) 1\n")
    expected = {"f": 12, "sum<[u8; 4]>": 6, "read": 7, "write": 8, "[unknown]": 9, "run (a.py:3)": 1}
    assert costs("out") == {"self_count": expected}
    cli("show", write("two", "a;b 1 2\na;c 3 4\n")).refuses("two numbers")
    cli("show", write("cut", "a;b 1\na;c")).refuses("cut:2: expected a stack")


@pytest.mark.parametrize(
    "table", ["name;time\nk 1;5\n", "name;run 1\n7;8\n", "t,n\n1.000000: 4 cycles: 40 f (/a),2\n"]
)
def test_a_table_stays_a_table(table):
    assert inputs.format_of(write("out", table), None) == "csv"


@pytest.mark.parametrize("format", ["perf-script", "folded"])
def test_one_profile_a_side_gives_no_verdict_and_passes_no_gate(format):
    write_sample(format, "a")
    write_sample(format, "b", more=5000)
    (summary,) = Diff("a", "b").comparison["summary"]
    assert summary["untested"] == summary["compared"] == 3
    for rule in ("--max-total", "--max-each"):
        assert cli("diff", "b", "a", rule, f"{summary['metric']}=5%", "--strict").status == 1
        cli("diff", "a", "b", rule, f"{summary['metric']}=5%").refuses("too few profiles")
    for number in range(5):
        write_sample(format, f"a{number}", more=1000 + number)
        write_sample(format, f"b{number}", more=5000 + number)
    sides = [[f"{side}{number}" for number in range(5)] for side in "ab"]
    for (base, head), status in ((sides, 1), (sides[::-1], 0)):
        assert cli("diff", *base, "vs", *head, f"--max-total={summary['metric']}=5%").status == status
