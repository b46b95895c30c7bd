"""A user's own table: which columns are keys, which rows are samples, and what its cells mean."""

import pytest

import optstat

from support import Diff, cli, has, write


def shown(text, *flags):
    return cli("show", write("t.csv", text), "--format=jsonl", *flags).lines


def keys_of(text):
    return optstat.read(write("t.csv", text)).tables["benchmark"].keys


def table(header, *rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows), ""])


SIZES = (100, 150, 700, 1000)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (table("N,Triton", *((f"{n:f}", n * 1.37) for n in SIZES)), ("N",)),
        (
            table("M,N,K,ours,theirs", *((n, n, n, n * 1.37, n * 1.1) for n in (128, 256, 384))),
            ("M", "N", "K"),
        ),
        (table("q,cost", *((n, 9.1 * n) for n in (3, 17, 40, 99))), ("q",)),
        (table("lib,q,cost", *((lib, n, 9.1 * n) for lib in "ab" for n in (3, 17))), ("lib", "q")),
        (table("name,time,threads", *(("a", 9.5 / n, n) for n in (1, 2, 4))), ("name", "threads")),
        (table("size,run,time", *((n, run, n + run / 7) for n in SIZES for run in (1, 2))), ("size",)),
        (table("p,time", *((p, 7.3 + p + run) for p in (0.1, 0.5) for run in (1, 2))), ("p",)),
        (
            table("name,sample_size,time", *(("a", n, n / 7) for n in (10, 100, 1000))),
            ("name", "sample_size"),
        ),
        (table("name,max_iter,time", *(("a", n, n / 7) for n in (8, 16, 32))), ("name", "max_iter")),
        (table("name,sparsity,time", *(("a", f"{n}%", n / 7) for n in (10, 50, 99))), ("name", "sparsity")),
        (table(",time", (16, 1.5), (64, 2.5), (256, 9.5)), ("index",)),
    ],
)
def test_the_numbers_of_a_sweep_are_keys(text, keys):
    assert keys_of(text) == keys


@pytest.mark.parametrize(
    "text",
    [
        table("name,time", ("a", 100), ("a", 101), ("a", 102)),
        table("name,run,time", *((name, run, 5.5 + run) for name in "ab" for run in (1, 2, 3))),
        table("name,cycles,instructions", ("a", 10, 7), ("a", 12, 8), ("a", 11, 9)),
        table("name,run,gc,time", *(("a", run, 1 + run // 2, 9.5) for run in range(4))),
        table("name,spills,time", *(("a", count, 9.5 + count) for count in (4, 2, 4, 8))),
        table(
            "name,size,time",
            *((name, size, 1.5 + run) for name, size in (("a", 7), ("b", 9)) for run in (1, 2)),
        ),
        table("name,lexing,parsing", ("a", 1.37, 2.5), ("a", 1.21, 2.4), ("a", 1.29, 2.6)),
    ],
)
def test_rows_that_nothing_chosen_tells_apart_are_samples(text):
    assert keys_of(text) == ("name",)
    result = cli("show", "t.csv")
    assert "rows with equal keys are samples" in " ".join(result.out.split())
    assert not result.err


def test_a_sweep_that_is_slower_at_every_size_fails_a_gate():
    for name, factor, spelling in (("a.csv", 1, "f"), ("b.csv", 0.7, "d")):
        write(name, table("N,ours,theirs", *((format(n, spelling), n * factor, n * 0.9) for n in SIZES)))
    result = cli("diff", "a.csv", "b.csv", "--declare", "ours=higher", "--max-each", "ours=10%")
    assert result.status == 1
    assert result.out.count("columns: key N; metrics ours, theirs") == 1


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (table("name,q,cost", *((name, n, n / 7) for name in "ab" for n in (1, 2, 3))), ()),
        (table("name,q,cost", *(("a", f"{n} ms", n / 7) for n in (1, 10, 100))), ()),
        (table("name,cost,q", ("a", 1.5, 30), ("a", 2.5, 700)), ()),
        (table("name,q,cost", ("a", 17, 1.5), ("a", 3, 2.5), ("a", 41, 3.5)), ()),
        (table("name,q,cost", ("a", 1, 1.5), ("a", 2, 2.5), ("a", 4, 3.5)), ("--key", "name")),
        (table("name,q,cost", ("a", 1, 1.5), ("a", 2, 2.5), *((name, 1, 1) for name in "bcdef")), ()),
    ],
)
def test_a_column_that_could_be_a_key_and_is_not_taken_for_one_is_named(text, flags):
    assert "pass --key 'q'" in cli("show", write("t.csv", text), *flags).err
    assert len(shown(text, "--key", "q")) == text.count("\n") - 1


def test_a_column_that_the_user_calls_a_metric_is_no_key():
    has(shown(table("name,q,cost", ("a", 1, 5), ("a", 2, 6), ("a", 3, 7)), "--declare", "q=lower")[0], q=2)


def test_a_column_of_units_belongs_only_to_the_times():
    headings = "walltime,min_t,ci_low,max_threads,errors,devices,timeouts,time_pct,minSize"
    (row,) = shown(table(f"name,{headings},unit", ("a", *[2] * 9, "ms")))
    assert [row[name] for name in headings.split(",")] == [2e6] * 3 + [2] * 6


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (("1.5 GB/s", "900 MB/s"), [1.5e9, 9e8], "bytes/s"),
        (("2 Mops/s", "3 ops/ms"), [2e6, 3000], "ops/s"),
        (("1.5 TFLOPS", "900 GFLOPS"), [1.5e12, 9e11], "FLOPS"),
        (("1.5 GB/s", "2 GB/s"), [1.5, 2], "GB/s"),
        (("12.5 cycles", "13 cycles"), [12.5, 13], "cycles"),
        (("12.1 ± 0.3", "7+/-1"), [12.1, 7], ""),
        (("12.1 ± 0.3 ms", "7 us ± 2%"), [12.1e6, 7000], "ns"),
    ],
)
def test_figures_in_mixed_units_and_with_spreads_are_figures(cells, values, unit):
    assert [row["x"] for row in shown(table("name,x", *zip("ab", cells, strict=True)))] == values
    assert optstat.read("t.csv").registry.metrics["x"].unit == unit


def test_a_column_that_may_need_the_unit_too_is_named():
    write("t.csv", table("name,mean,steady,errors,unit", ("a", 2, 1.5, 3, "ms")))
    assert "the unit of mean, and not of steady;" in cli("show", "t.csv").err


@pytest.mark.parametrize("separator", [" ", ","])
def test_rates_compare_where_only_one_side_mixes_units(separator):
    header = "name,rate" + ",unit" * (separator == ",")
    for name, rates in (("a.csv", ("10 MB/s", "900 MB/s")), ("b.csv", ("5 MB/s", "1.8 GB/s"))):
        write(name, table(header, *zip("xy", (rate.replace(" ", separator) for rate in rates), strict=True)))
    assert sorted(row["ratio"] for row in Diff("a.csv", "b.csv").rows("rate")) == [0.5, 2]


def test_a_column_of_mixed_rates_is_converted():
    rows = shown(table("name,size,bandwidth,unit", ("a", 8, 1.5, "GB/s"), ("b", 8, 900, "MB/s")))
    assert [(row["size"], row["bandwidth"]) for row in rows] == [(8, 1.5e9), (8, 9e8)]


@pytest.mark.parametrize(
    "cells", [("~12", "~13"), ("1m30s", "2m5s"), ("1.5 GB/s", "3 ms"), ("12 (3%)", "9 (1%)")]
)
def test_figures_that_cannot_be_read_are_no_key_in_silence(cells):
    write("t.csv", table("name,x,size", *zip("ab", cells, (1, 2), strict=True)))
    assert f"'x' is a key, since '{cells[0]}' cannot be read" in cli("show", "t.csv").err
    assert not cli("show", "t.csv", "--key", "x").err


@pytest.mark.parametrize(
    "text",
    [
        "# gcc 12, two cores\n#\nname,time\na,1\n# now, the slow one\nb,2\n",
        "".join(f"# line {n}, of many\n" for n in range(60)) + "name,time\na,1\n# c,3\nb,2\n#end",
        ",time\na,1\nb,2\n",
        '"","name","time"\n"1","a",1\n"2","b",2\n',
        ",name,time\n3,a,1\n9,b,2\n",
    ],
)
def test_comments_and_unnamed_columns_give_the_clean_result(text):
    assert shown(text) == shown("name,time\na,1\nb,2\n")


def test_a_hash_may_start_the_header_or_a_name():
    assert [row["name"] for row in shown("#,name,time\n1,a,5\n2,b,6\n")] == ["a", "b"]
    assert [row["name"] for row in shown("name,time\n#1,5\n# of calls,6\n")] == ["#1", "# of calls"]
    assert shown("# made by numpy\n# name,time\na,5\n")[0]["time"] == 5


@pytest.mark.parametrize("first", ["name", "", "lib"])
def test_headings_may_be_numbers(first):
    has(shown(f"{first},1,2,4\na,1.5,2.5,3.5\n")[0], **{first or "name": "a", "1": 1.5, "4": 3.5})


def test_rows_without_a_header_are_refused():
    cli("show", write("t.csv", "parse,1,2\nemit,3,4\n")).refuses("no header")


def test_keys_that_never_vary_are_shown_once_and_stay_in_machine_output():
    for name, time in (("a.csv", 1), ("b.csv", 2)):
        write(name, table("test,host,os,time", *((test, "box", "linux", time) for test in "xyz")))
    for command in (("show", "a.csv"), ("diff", "a.csv", "b.csv")):
        text = cli(*command).out
        assert "in every row: host box, os linux" in text
        assert text.count("box") == 1
    assert Diff("a.csv", "b.csv").rows("time")[0]["key"] == {"test": "x", "host": "box", "os": "linux"}


def test_a_row_of_totals_does_not_hide_a_sweep():
    rows = [(lib, n, n / 8) for lib in "ab" for n in (24, 56)]
    assert keys_of(table("lib,q,cost", *rows, ("Total", 160, 20))) == ("lib", "q")
