"""`diff --weight` gives each function its share of a profile, and no report sums `perf_score`."""

import re

import pytest
from pytest import approx

import optstat

from support import Diff, cli, declare, has, report, row, write

# name: (module, base score, head score)
SCORES = {
    "hot": ("a.c", 10, 15),
    "warm": ("a.c", 100, 80),
    "idle": ("b.c", 1_000_000, 10),
    "inlined": ("b.c", 5, None),
    "same": ("b.c", 7, 7),
}
STACKS = "main;hot 40\nmain;hot.cold 10\nmain;warm 20\nmain;inlined 10\nmain;same 10\nmain;memcpy 10\n"
WEIGHTED = (0.5 * 1.5 + 0.2 * 0.8 + 0.1 * 1) / 0.8


@pytest.fixture(autouse=True)
def sides():
    for side, path in enumerate(("base", "head")):
        rows = (
            row(name, key={"module": module}, perf_score=scores[side])
            for name, (module, *scores) in SCORES.items()
            if scores[side]
        )
        report(path, declare("perf_score", better="lower"), *rows)
    write("profile", STACKS)


def test_a_ratio_counts_by_its_functions_share():
    diff = Diff("base", "head", "--weight=profile")
    has(diff.summary("perf_score"), weighted_ratio=approx(WEIGHTED), weighted_share=approx(0.8))
    rows = [(entry["key"]["name"], entry["share"]) for entry in diff.rows("perf_score")]
    assert rows == [("hot", 0.5), ("warm", 0.2), ("idle", 0), ("inlined", 0.1)]
    weight = diff.comparison["weight"]
    has(weight, matched_share=0.9, changed_share=approx(0.8), unmatched=[{"name": "memcpy", "share": 0.1}])
    assert [entry["key"]["name"] for entry in weight["changed"]] == ["hot", "warm", "inlined"]
    result = optstat.diff(optstat.read("base"), optstat.read("head"), weight=optstat.read("profile"))
    assert result.summary["weighted_ratio"].to_list() == [approx(WEIGHTED)]
    assert result.rows["share"].to_list() == [0.5, 0.2, 0, 0.1]


def test_machine_output_only_gains_fields():
    plain, weighted = Diff("base", "head"), Diff("base", "head", "--weight=profile")
    has(plain.summary("perf_score"), base_total=1_000_117, head_total=112)
    has(weighted.summary("perf_score"), **plain.summary("perf_score"))
    assert "weight" not in plain.comparison and "share" not in plain.rows("perf_score")[0]


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_people_get_a_mean_of_ratios_and_never_the_sum(format):
    def printed(*arguments):
        result = cli(*arguments, f"--format={format}")
        assert result.status == 0 and "1,000,12" not in result.out and "1,000,117" not in result.out
        return result.out

    assert f"{(1.5 * 0.8 * 1e-5) ** 0.25 - 1:+.1%}" in printed("diff", "base", "head")
    assert "all together" not in printed("explain", "base", "head", "perf_score")
    assert "geomean" in printed("show", "base")
    weighted = printed("diff", "base", "head", "--weight=profile")
    assert (
        re.search(r"weighted\D+26\.[23]%", weighted)
        and "10.0% matches no compared function: memcpy" in weighted
    )


def test_a_ranking_gives_each_systems_weighted_change():
    printed = cli("diff", "base", "head", "--rank", "--weight=profile").out
    assert re.search(r"head +80.0% +10.0% +\+26\.[23]%", printed)


def test_groups_have_the_shares_of_their_members():
    diff = Diff("base", "head", "--weight=profile", "--by=module")
    assert {entry["key"]["module"]: entry["share"] for entry in diff.rows("perf_score")} == approx(
        {"a.c": 0.7, "b.c": 0.2}
    )
    has(diff.summary("perf_score"), weighted_ratio=approx(WEIGHTED))


def test_the_gate_holds_the_total_that_is_printed():
    def gated(limit, *more):
        return cli("diff", "base", "head", f"--max-total=perf_score={limit}", *more)

    unweighted = gated("1%")
    assert unweighted.status == 0 and "holds the sum, 1,000,122 → 112" in unweighted.err
    assert [gated(limit, "--weight=profile").status for limit in ("26%", "27%")] == [1, 0]
    assert "holds only 80.0% of the profile" in gated("27%", "--weight=profile").err
    assert gated("27%", "--weight=profile", "--strict").status == 1  # `inlined` ran, and has no ratio
    gated("5", "--weight=profile").refuses("in percent")
    gated("5%", "--weight", write("gone", "main;inlined 1\n")).refuses("no function that runs")
    write("rules.toml", '[[gate]]\nmax-total = { perf_score = "26%" }\n')
    assert cli("diff", "base", "head", "--weight=profile", "--match=warm", "--config=rules.toml").status == 1


def test_a_score_that_moved_severalfold_is_pointed_out():
    printed = cli("diff", "base", "head", "--weight", write("far", "main;idle 1\nmain;hot 1\n")).out
    assert "1 function moved over 4x" in printed and "+50.0%" in printed


def test_each_workload_counts_the_same_and_samples_by_their_mean():
    costs = {("long", "hot"): [0, 0, 900], ("long", "warm"): [100] * 3, ("short", "warm"): [1] * 3}
    samples = (
        row(name, "hotspot", key={"workload": workload}, sample=number, self_ns=cost)
        for (workload, name), values in costs.items()
        for number, cost in enumerate(values)
    )
    optstat.read(report("built", *samples)).save("stored")
    rows = Diff("base", "head", "--weight=stored").rows("perf_score")
    assert [(entry["key"]["name"], entry["share"]) for entry in rows[:2]] == [("warm", 0.625), ("hot", 0.375)]


def test_what_can_give_no_weights_is_refused():
    cli("diff", "base", "head", "--weight", write("other", "a;b 1\n")).refuses(
        "other", "none of its functions (b)"
    )
    cli("diff", "base", "head", "--weight", write("zero", "a;hot 0\n")).refuses("zero", "above 0")
    cli("diff", "base", "head", "--weight=base").refuses("base: is no profile")
    cli("diff", "profile", "profile", "--weight=profile").refuses("this diff compares none")
    with pytest.raises(optstat.OptstatError, match="Run of a profile"):
        optstat.diff(optstat.read("base"), optstat.read("head"), weight="profile")


SYMBOLS = [
    *("_Z4overi", "_Z4overd", "_ZN12_GLOBAL__N_11AclEl", "_Z4tsumIiET_RSt6vectorIS0_SaIS0_EEi"),
    *("_ZZ4mainENKUliE0_clEi", "_ZlsRSoRK1K", "_ZN1r3fib17h0123456789abcdefE", "plain"),
    "_ZN43_$LT$r..P$u20$as$u20$core..fmt..Display$GT$3fmt17h0123456789abcdefE",
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("over(int) [clone .isra.0] [clone .cold]", [0]),
        ("_Z4overd.part.0", [1]),
        ("over", [0, 1]),
        ("over(long)", []),
        ("(anonymous namespace)::A::operator()", [2]),
        ("int tsum<int>(std::vector<int, std::allocator<int> >&, int)", [3]),
        ("tsum<int>", [3]),
        ("tsum", [3]),
        ("tsum<long>", []),
        ("main::{lambda(int)#2}::operator()(int) const", [4]),
        ("main::{lambda(int)#1}::operator()(int) const", []),
        ("operator<<(std::basic_ostream<char, std::char_traits<char> >&, K const&)", [5]),
        ("_ZN1r3fib17hffffffffffffffffE.llvm.123", [6]),
        ("r::fib::hffffffffffffffff", [6]),
        ("alias@@LIB_1.2", [7]),
        ("<r::P as core::fmt::Display>::fmt", [8]),
        ("<r::Q as core::fmt::Display>::fmt", []),
        ("fmt", []),
    ],
)
def test_a_profilers_spelling_finds_the_symbol(name, expected):
    for path, size in (("old", 1), ("new", 2)):
        lines = [row(symbol, code_bytes=size) for symbol in ("main", *SYMBOLS)]
        lines[8]["values"]["aliases"] = "alias"
        report(path, *lines)
    diff = Diff("old", "new", "--weight", write("named", f"start;main 1\nmain;{name} 1\n"))
    shares = {entry["key"]["name"]: entry["share"] for entry in diff.rows("code_bytes") if entry["share"]}
    assert shares == {"main": 0.5} | {SYMBOLS[place]: 0.5 / len(expected) for place in expected}
    assert ("a guess" in diff.warnings) == (len(expected) > 1)


def test_a_namesake_in_another_binary_is_not_the_compared_function():
    write("two", "events: Ir\nob=app\nfn=hot\n1 7\nob=libmine.so\nfn=hot\n1 2\nfn=warm\n1 1\n")
    diff = Diff("base", "head", "--weight=two")
    assert diff.rows("perf_score")[0]["share"] == 0.2
    assert diff.comparison["weight"]["unmatched"] == [{"name": "hot", "share": 0.7}]


def test_a_score_that_took_in_its_callees_is_not_weighted():
    for path, score, calls in (("old", 10, 3), ("new", 1000, 2)):
        steady = row("steady", perf_score=100 + calls, call_ops=1)
        report(
            path, declare("perf_score", better="lower"), row("host", perf_score=score, call_ops=calls), steady
        )
    little, much = write("little", "a;host 5\na;steady 95\n"), write("much", "a;host 50\na;steady 50\n")
    summary = Diff("old", "new", "--weight", little).summary("perf_score")
    has(summary, weighted_ratio=approx(102 / 103), weighted_share=approx(0.95), reshaped_share=approx(0.05))
    gate = "diff", "old", "new", "--max-total=perf_score=1%", "--weight"
    assert (cli(*gate, little).status, cli(*gate, little, "--strict").status) == (0, 1)
    assert Diff("old", "new", "--weight", much).summary("perf_score")["weighted_ratio"] is None
    assert "not weighted: 50.0% of the profile" in cli("diff", "old", "new", "--weight", much).out
    assert ": not weighted; " in cli("diff", "old", "new", "--weight", much, "--format=markdown").out
    cli(*gate, much).refuses("calls changed")
