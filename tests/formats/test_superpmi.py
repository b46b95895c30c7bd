import csv
import io
import json
import math
import re

import pytest

import optstat

from support import Diff, cli, data_file, has, shared, write

HEADER = "Context,Context size,Method full name,Tier name,Base result,Diff result,MinOpts,Has diff,Base instructions,Diff instructions,Base ActualCodeBytes,Diff ActualCodeBytes,Base Novel,Diff Novel"
ROWS = [
    '1,90,"A:f(int,""x"")",Tier1,Success,Success,False,True,0,0,10,12,0.500000,0.500000',
    '4,90,"A:f(int,""x"")",Tier1,Success,Success,False,True,0,0,20,20,1.000000,2.000000',
    '2,90,"B:g",Tier0,Success,Miss,True,False,0,0,500,7,0.000000,0.000000',
]
NAME = 'A:f(int,"x")'


def details(*lines, name="d.csv"):
    return write(name, "\n".join(lines) + "\n")


def expected(file):
    return json.loads(data_file("superpmi/expected.json").read_text())[file]


def status_counts(run):
    statuses = run.table("function")["status"].to_list()
    return {
        f"{word} compiles": statuses.count(status)
        for word, status in (("Successful", "ok"), ("Missing", "missing"), ("Failing", "failed"))
    }


def replay_of_the_base():
    """Write the base side of the sample diff as a replay file of the current layout, and return its path."""
    header, *rows = csv.reader(io.StringIO(data_file("superpmi/diff.csv").read_text(encoding="utf-8")))
    kept = [place for place, name in enumerate(header) if not name.startswith("Diff ") and name != "Has diff"]
    renamed = {"Base result": "Result", "Base instructions": "Instructions"}
    header = [renamed.get(name, name.removeprefix("Base ")) for name in header]
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(
        [row[place] for place in kept] for row in (header, *rows)
    )
    return write("replay.csv", stream.getvalue())


def test_a_replay_has_the_drivers_counts():
    has(expected("diff.csv")["base"]["Overall"], **status_counts(optstat.read(replay_of_the_base())))


def test_a_replay_of_2024_has_the_drivers_counts():
    run = optstat.read(data_file("superpmi/replay_2024.csv"))
    has(expected("replay_2024.csv")["Overall"], **status_counts(run))


@pytest.mark.parametrize(("file", "size"), [("diff.csv", "ActualCodeBytes"), ("diff_2024.csv", "size")])
def test_a_diff_has_the_drivers_figures(file, size):
    path, truth = data_file(f"superpmi/{file}"), expected(file)
    for run in optstat.read_all(path):
        has(truth[run.name]["Overall"], **status_counts(run))
    found, overall = Diff(path), truth["base"]["Overall"]
    sizes = truth["size"]
    has(
        found.summary(size),
        compared=overall["Diffed contexts"],
        improved=sizes["improvements"],
        regressed=sizes["regressions"],
        same_value_other_code=sizes["same"],
    )
    for name, totals in {**truth["metric_totals"], "instructions": truth["throughput"]["Overall"]}.items():
        summary = found.summary(name)
        assert (summary["base_total"], summary["head_total"]) == pytest.approx(
            (totals["base"], totals["diff"]), rel=1e-12, abs=0
        )
    assert found.summary("PerfScore")["geomean"] == pytest.approx(
        overall["Relative PerfScore Geomean"], rel=1e-9
    )
    groups = {
        entry["key"]["MinOpts"]: entry for entry in Diff(path, "--by", "MinOpts", "--metric", size).rows(size)
    }
    scores = {
        entry["key"]["MinOpts"]: entry
        for entry in Diff(path, "--by", "MinOpts", "--metric", "PerfScore").rows("PerfScore")
    }
    for group in ("MinOpts", "FullOpts"):
        assert scores[group]["geomean"] == pytest.approx(
            truth["base"][group]["Relative PerfScore Geomean"], rel=1e-9
        )
        has(
            groups[group],
            base=truth["base"][group]["Diffed code bytes"],
            head=truth["diff"][group]["Diffed code bytes"],
        )


def test_perfscore_in_diffs_is_over_the_contexts_with_diffs():
    path = data_file("superpmi/diff.csv")
    assert Diff(path).summary("PerfScore")["geomean_changed"] == pytest.approx(0.816570, abs=5e-7)
    text = cli("diff", path).out
    assert re.search(r"base +2,000 +1,928 +16 +56\n +diff +2,000 +1,906 +23 +71", text)
    assert "-3.29% overall, -18.3% in diffs" in text
    assert re.search(r"LoopsUnrolled +0 +30", text)
    assert max(map(len, text.splitlines())) <= 100


def test_directions_are_the_jits():
    registry = optstat.read(replay_of_the_base()).registry
    _, *declared = csv.reader(data_file("superpmi/metrics.csv").read_text().splitlines())
    assert len(declared) == 77
    for name, kind, better in declared:
        assert (registry[name].better, registry[name].type == "float") == (better or None, kind == "double")


def test_a_context_that_one_side_missed_is_in_no_total():
    found = Diff(details(HEADER, *ROWS))
    has(
        found.summary("ActualCodeBytes"),
        base_total=30,
        head_total=32,
        not_compared=1,
        same_value_other_code=1,
    )
    has(found.summary("Novel"), better=None, head_total=2.5, geomean=pytest.approx(math.sqrt(2)))
    assert "instructions" not in {entry["metric"] for entry in found.comparison["summary"]}
    (folded,) = Diff("d.csv", "--by", "name,tier").rows("ActualCodeBytes")
    has(folded, key={"name": NAME, "tier": "Tier1"}, base=30, head=32)


def test_hashes_mean_nothing_between_files():
    found = Diff(f"{details(HEADER, *ROWS)}::base", f"{details(HEADER, *ROWS[:2], name='e.csv')}::base")
    assert found.summary("ActualCodeBytes")["same_value_other_code"] is None


def test_the_layout_of_2023_has_no_names():
    header = "Context,Context size,Base result,Diff result,MinOpts,Has diff,Base size,Diff size,Base instructions,Diff instructions"
    found = Diff(details(header, "7,9,Success,Success,False,True,10,8,100,110"))
    has(found.rows("size")[0], key={"context": 7}, verdict="improved")
    has(found.rows("instructions")[0], verdict="regressed")
    replay = details(
        "Context,Context size,Result,MinOpts,Size,Instructions", "7,9,Success,False,10,0", name="r.csv"
    )
    assert Diff(replay, "d.csv::diff").summary("size")["net_change"] == -2


def test_names_survive_every_format():
    details(HEADER, *ROWS)
    cli("show", "d.csv", "-o", "runs")
    for source in ("d.csv", "runs"):
        assert NAME in cli("diff", source).out
        assert Diff(source).rows("ActualCodeBytes")[0]["key"]["name"] == NAME
        for command in ("diff", "show"):
            line = cli(command, source, "--format", "jsonl").lines[0]
            assert line.get("key", line)["name"] == NAME
            assert (
                next(csv.DictReader(io.StringIO(cli(command, source, "--format", "csv").out)))["name"] == NAME
            )


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same():
    clean = Diff(details(HEADER, *ROWS)).comparison
    stream = io.StringIO()
    csv.writer(stream, delimiter=";").writerows(
        csv.reader([HEADER.replace("Context,", "context,"), ROWS[0], "", *ROWS[1:], "," * 13])
    )
    write("saved.csv", "\ufeffMy run\r\n" + stream.getvalue().replace("True", "TRUE"))
    assert Diff("saved.csv").comparison == clean


def test_a_count_past_32_bits_is_kept():
    assert (
        Diff(details(HEADER, ROWS[0].replace(",12,", f",{2**40},"))).summary("ActualCodeBytes")["head_total"]
        == 2**40
    )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([HEADER.replace("Has diff,", ""), *ROWS], ":1: the column 'Has diff' is missing"),
        ([HEADER.removesuffix(",Diff Novel")], "'Diff Novel' is missing"),
        ([HEADER, ROWS[0], ROWS[2].replace('g"', "g"), ROWS[1]], ":3: a quote is broken"),
        ([HEADER, ROWS[2].replace('g"', "g"), ROWS[2].replace('"B', "B")], ":2: a quote is broken"),
        ([HEADER, ROWS[0].replace('""x""', '"x"')], ":2: a quote is broken"),
        ([HEADER, ROWS[0], ROWS[1][:-12]], ":3: has 13 fields"),
        ([HEADER, ROWS[0].replace(",10,", ",ten,")], ":2: 'Base ActualCodeBytes' is 'ten'"),
        ([HEADER, ROWS[0].replace("0.500000,0", "nan,0")], ":2: 'Base Novel' is 'nan'"),
        ([HEADER, ROWS[2].replace("Miss", "Lost")], ":2: 'Diff result' is 'Lost'"),
        ([HEADER, ROWS[0], ROWS[0]], ":3: this context is on line 2 too"),
        ([HEADER], "holds no context"),
        (
            ["Context,Base size,Diff size,Base instructions,Diff instructions,Context size", "1,2,3,4,5,6"],
            "2022",
        ),
    ],
    ids=range(12),
)
def test_a_damaged_file_is_refused_with_the_place(lines, cause):
    cli("diff", details(*lines)).refuses("d.csv", cause)


def test_checked_listings_differ_as_jit_analyze_says():
    found = Diff(shared("superpmi/listings/base"), shared("superpmi/listings/diff"))
    assert (len(found.rows("code_bytes")), found.summary("code_bytes")["net_change"]) == (7, -26)


@pytest.mark.parametrize(
    "score", ["", ", perf score 2.50, (MethodHash=0a0b0c0d)", ", PerfScore 2.50, (MethodHash=0a0b0c0d)"]
)
def test_folders_of_older_checked_listings_are_compared_by_method(score):
    for side, sizes in (
        ("base", {"Grid:Fill()": 90, "Grid:Clear()": 14}),
        ("diff", {"Grid:Clear()": 17, "Grid:Fill()": 70}),
    ):
        listings = (
            f"; Assembly listing for method {name}\n; Total bytes of code {size}, prolog size 3{score} for method {name}\n"
            for name, size in sizes.items()
        )
        write(f"{side}/grid.dasm", "".join(listings))
    diff = Diff("base", "diff")
    sizes = {row["key"]["name"]: (row["base"], row["head"]) for row in diff.rows("code_bytes")}
    assert sizes == {"Grid:Fill()": (90, 70), "Grid:Clear()": (14, 17)}
    has(diff.summary("PrologSize"), base_total=6, net_change=0)
    if score:
        assert optstat.read("base").table("function")["PerfScore"].to_list() == [2.5, 2.5]


def test_a_release_listing_has_sizes_and_ops():
    path = data_file("superpmi/release_net10.dasm")
    rows = optstat.read(path).table("function")
    assert (rows.height, rows["code_bytes"].sum()) == (11, 721)
    assert rows.filter(name="Kernels:Sum(int[]):long", tier="Instrumented Tier0")["context"].to_list() == [
        1,
        2,
    ]
    mnemonics = re.findall(r"(?m)^ +([a-z]\w*)", path.read_text())
    assert (rows["inst_count"].sum(), rows["call_ops"].sum()) == (
        len(mnemonics) - mnemonics.count("align"),
        mnemonics.count("call"),
    )


def test_a_current_checked_listing_and_one_that_is_cut_short():
    closing = "; Total bytes of code 59, prolog size 4, PerfScore 12.50, instruction count 17, allocated bytes for code 60 (MethodHash=1a2b3c4d)"
    write(
        "a.dasm",
        f"; Assembly listing for method A:f(int) (Tier1)\n{closing} for method A:f(int) (Tier1)\n; Assembly listing for method A:g()\n",
    )
    first, second = optstat.read("a.dasm").table("function").to_dicts()
    has(
        first,
        name="A:f(int)",
        tier="Tier1",
        code_bytes=59,
        PrologSize=4,
        PerfScore=12.5,
        InstrCount=17,
        AllocSize=60,
    )
    has(second, name="A:g()", status="failed", code_bytes=None)


def test_the_data_of_a_listing_is_no_instruction():
    body = "       lea      rcx, [(reloc 0x7ff8)]\n       lock     \n       xadd     dword ptr [rcx], eax\nRWD00  \tdd\t00000010h\n       \tdd\t00000020h\n"
    write(
        "a.dasm",
        f"; Assembly listing for method f\n; Emitting BLENDED_CODE for X64 - Unix\n{body}; Total bytes of code 9\n",
    )
    has(
        optstat.read("a.dasm").table("function").row(0, named=True), inst_count=2, ops_literal=1, ops_memory=1
    )


def test_added_text_other_orders_and_spaces_change_no_figure():
    clean = Diff(details(HEADER, *ROWS)).comparison
    rows = [
        [*cells[::-1], remark, ""]
        for cells, remark in zip(csv.reader([HEADER, *ROWS]), ("Remarks", "ok", "", "odd"), strict=True)
    ]
    rows[0] = [f" {name} " for name in rows[0]]
    stream = io.StringIO()
    csv.writer(stream).writerows(rows)
    found = Diff(write("saved.csv", stream.getvalue()))
    assert "Remarks" in found.warnings
    assert sorted(found.comparison["summary"], key=str) == sorted(clean["summary"], key=str)
