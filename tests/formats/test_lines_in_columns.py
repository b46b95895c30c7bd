"""The readers of JSON lines work in columns, and must give what reading line by line would give."""

import json
import re

import pytest

import optstat

from support import cli, declare, report, row, script, write

CHOIR_ROW = {"schema": "choir.versus/v2", "system": "s", "workload": "k", "metric": "kernel_ns", "unit": "ns"}
CHOIR_ROW |= {"samples": 5, "median_ns": 100, "p10_ns": 90, "p90_ns": 110, "flops": 0, "moved_bytes": 0}
WIDE = [2**53 + 1, 2**63 - 1, 2**63, -(2**63) - 1, 2**64 + 1, 10**38 - 1]


def functions(*lines):
    return optstat.read(report("r.jsonl", *lines)).tables["function"]


def replayed(*lines):
    report("lines", *lines)
    compiler = script("reporting", 'cat lines >> "$OPTSTAT_REPORT"; exec gcc -c "$1" -o "$2"')
    (run,) = optstat.replay(write("a.c", "int f(void) { return 1; }"), {"x": f"{compiler} {{in}} {{out}}"})
    return run


@pytest.mark.parametrize("number", WIDE)
def test_a_wide_integer_among_usual_lines_stays_exact(number):
    table = functions(row("f", n=1, items=[1]), row("g", n=number, items=[None, number]), row("h", n=True))
    assert table.rows["n"].to_list() == [1, number, 1]
    assert table.shaped[optstat.Shape("value", ("index",))].rows() == [("f", 0, 1), ("g", 1, number)]


def test_lines_with_other_columns_keep_the_order_of_the_file():
    table = functions(row("f", c=None, b=1), row("g", a=2, c=3.5), row("f", a=4), row("h"), row("g", a=2.0))
    assert table.rows.columns == ["name", "b", "a", "c"]
    assert table.rows.rows() == [("f", 1, 4, None), ("g", None, 2, 3.5), ("h", None, None, None)]
    assert table.rows["a"].dtype.is_integer()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([row("f", a=1), row("g", a=1, **{"*": 2})], ":2: '*' is reserved"),
        ([row("f", a=1), row("g") | {"values": {"a": "x", "name": None}}], ':2: "name" is both a key and'),
        ([row("f", a=1), row("f", a=2), row("g", a="x")], ':2: "a" of {"name": "f"} is 2 here, but was 1'),
        ([row("f", a=1, b=1), row("f", b=2, a=2)], ':2: "b" of {"name": "f"} is 2 here'),
        ([row("f", a=2**53 + 1), row("f", a=2.0**53)], "is 9007199254740992.0 here"),
        ([row("f", dims={"X": 1}, a=1), row("f", dims={"X": 1}, a=2)], ':2: "a" of {"name": "f"} is 2'),
        ([row("f", dims={"index": 0}, a=1), row("g", dims={"index": 0}, a=[1])], ':2: "a" is a list'),
    ],
)
def test_the_first_fault_of_a_file_is_the_one_named(lines, message):
    with pytest.raises(optstat.OptstatError, match=re.escape(message)):
        functions(*lines)


def test_a_compilers_faulty_line_counts_up_to_its_fault():
    run = replayed(
        declare("t", noisy=True),
        row("f", "own", a=1, t=5),
        row("f", "own", b=2, a=9, c=3, t=6),
        row("f", "own", c=4, t=7),
    )
    (own,) = run.table("own").to_dicts()
    assert [own[name] for name in ("a", "b", "c", "t", "t_samples")] == [1, 2, 4, 6, 2]
    assert re.search('left out 1 line.*a.c, line 3: "a"', " ".join(run.warnings))


def test_a_compilers_table_whose_only_line_is_faulty_is_left_out():
    run = replayed(row("f", "own") | {"values": {"name": 1}})
    assert "own" not in run.tables
    assert re.search('left out 1 line.*"name" is both a key and a value', " ".join(run.warnings))


def test_choir_writes_a_whole_throughput_back_exactly():
    source = write("c.jsonl", json.dumps(CHOIR_ROW | {"mca_rthroughput": 2**53 + 1}))
    assert '"mca_rthroughput":9007199254740993.00' in cli("show", source, "--format", "choir").out


def test_choir_joins_the_batches_of_a_long_file():
    cycles = [*range(1, 5000), 2**64 - 1]
    lines = [CHOIR_ROW | {"workload": f"k{number}", "cycles": number} for number in cycles]
    lines.append(lines[0] | {"cycles": 7})
    run = optstat.read(report("c.jsonl", *lines))
    assert run.tables["benchmark"].rows["cycles"].to_list() == [7, *cycles[1:]]
    assert run.warnings == [
        "1 figure of the table benchmark came again with another value: the last one counts"
    ]


def test_a_fault_far_into_a_file_has_its_line_number():
    lines = "".join(f"{json.dumps(row(f'f{number}', a=1))}\n\n" for number in range(3000))
    with pytest.raises(optstat.OptstatError, match=":6001: not valid JSON"):
        optstat.read(write("r.jsonl", lines + "{"))


def test_a_key_has_the_type_that_the_first_line_of_each_row_gives():
    assert functions(row(1, a=1), row("1", b=2)).rows.rows() == [(1, 1, 2)]
    assert functions(row(1, a=1), row("2", a=2)).rows.rows() == [("1", 1), ("2", 2)]
