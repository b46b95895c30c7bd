import json
import random

import pytest
from pytest import approx

import optstat

from support import Diff, build, cli, declare, has, report, row, write

SIZE, TIME = (
    declare("size", unit="bytes", better="lower"),
    declare("t", unit="ns", better="lower", noisy=True),
)


def sizes(base, head, table="function", declared=SIZE):
    for file, values in (("a", base), ("b", head)):
        report(file, declared, *(row(name, table, size=value) for name, value in values.items()))


def times(base, head):
    for file, values in (("a", base), ("b", head)):
        report(file, TIME, *(row(name, "benchmark", t=time) for name, own in values.items() for time in own))


def status(*flags):
    return cli("diff", "a", "b", *flags).status


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("each=size=2%", 0),
        ("each=size=1.9%", 1),
        ("each=size=2", 0),
        ("each=size=1", 1),
        ("total=size=1%", 0),
        ("total=function.size=0", 1),
        ("total=s*=1KiB", 0),
    ],
)
def test_a_limit_may_be_reached(flag, expected):
    sizes({"f": 100, "g": 100}, {"f": 102, "g": 100})
    assert status(f"--max-{flag}") == expected


def test_the_direction_says_what_is_worse():
    sizes({"f": 100}, {"f": 90}, declared=declare("size"))
    cli("diff", "a", "b", "--max-each=size=5%").refuses("no direction")
    assert [status("--max-each=size=5%", f"--declare=size={word}") for word in ("lower", "higher")] == [0, 1]


def test_a_new_function_counts_in_the_total_and_a_removed_benchmark_does_not():
    sizes({"f": 100}, {"f": 100, "new": 50})
    assert (status("--max-total=size=10%"), status("--max-each=size=0")) == (1, 0)
    sizes({"A": 100, "B": 10000}, {"A": 110}, "benchmark")
    assert status("--max-total=size=5%") == 1
    text = cli("diff", "a", "b").out
    assert "+10.0%" in text and "1 removed" in text and "-9" not in text


def test_only_a_significant_change_fails():
    times(
        {"noisy": [100, 60, 140], "once": [100], "flat": [115, 114, 115, 115, 115]},
        {"noisy": [130, 70, 190], "once": [200], "flat": [78.8] * 5},
    )
    diff = Diff("a", "b", "--max-each=t=5%", "--max-total=t=5%")
    assert diff.verdicts("t")["flat"] == "improved"
    assert [finding["key"] for finding in diff.document["gate"]["inconclusive"]] == [
        None,
        {"name": "once"},
        {"name": "noisy"},
    ]
    result = cli("diff", "b", "a", "--max-each=t=30us", "--max-each=t=5%", "--format=json", "--top=0")
    (failure,) = json.loads(result.out)["gate"]["failures"]
    assert result.status == 1
    has(failure, key={"name": "flat"}, rule="--max-each t=5%", base=78.8, head=115)


def test_rows_that_are_each_inconclusive_can_fail_a_total_together():
    noise = random.Random(1)
    times(*({f"b{n}": [noise.gauss(level, 6) for _ in range(4)] for n in range(300)} for level in (100, 104)))
    assert (status("--max-each=t=1000%"), status("--max-total=t=2%"), status("--max-total=t=6%")) == (0, 1, 0)


def test_a_test_that_starts_to_fail_fails_any_gate():
    write("a", json.dumps({"tests": [{"name": "t", "code": "PASS", "metrics": {"exec_time": 1.0}}]}))
    write("b", json.dumps({"tests": [{"name": "t", "code": "FAIL"}]}))
    assert (status(), status("--max-each=exec_time=5%")) == (0, 1)
    assert cli("diff", "a", "b", "--max-total=exec_time=5%").gate_line == "Gate failed: 1 new failure."


def test_a_rule_that_holds_nothing_is_an_error():
    sizes({"f": 1}, {"f": 1})
    cli("diff", "a", "b", "--max-each=sise=1%").refuses("no metric 'sise'")
    cli("diff", "a", "b", "--max-each=size=1%", "--match=zzz").refuses("matches no row")
    for limit in ("size", "size=-1%", "size=few", "size=5ms"):
        cli("diff", "a", "b", f"--max-each={limit}").refuses(limit)
    sizes({"f": 1}, {"g": 1})
    cli("diff", "a", "b", "--max-total=size=1%").refuses("no key in common")


@pytest.mark.parametrize(
    ("file", "header"), [("optstat.toml", "gate"), ("pyproject.toml", "tool.optstat.gate")]
)
def test_rules_by_name_come_from_the_project(file, header):
    sizes({"parse": 100, "parse_slow": 100, "emit": 100}, {"parse": 101, "parse_slow": 150, "emit": 200})
    write(
        file,
        f'[[{header}]]\nmatch = "^parse"\nexcept = "slow"\nmax-each = {{ size = "5%" }}\nmax-total.size = 1\n',
    )
    assert status() == 0
    write(file, f'[[{header}]]\nmatch = "^parse"\nmax-each = {{ size = "5%" }}\n')
    assert (status(), status("--no-config")) == (1, 0)
    for text, cause in (
        ('match = "zzz"\nmax-each.size = 1', "matches no row"),
        ("max_each.size = 1", "no setting 'max_each'"),
        ('match = "("\nmax-each.size = 1', "regular expression"),
        ("=", "not valid TOML"),
    ):
        write(file, f"[[{header}]]\n{text}\n")
        cli("diff", "a", "b").refuses(file, cause)


def test_replay_and_derived_metrics_are_gated_too():
    build("f.c", "int f(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }")
    replay = (
        "replay",
        "f.c",
        "--with=small=gcc -Os",
        "--with=fast=gcc -O3",
        "-e",
        "kib=code_bytes/1024",
        "--declare=kib=lower",
    )
    assert [cli(*replay, f"--max-each=kib={limit}").status for limit in ("10%", "10")] == [1, 0]
    comparison = optstat.diff(*optstat.read_all("optstat-runs"))
    assert not optstat.gate(comparison, max_total={"code_bytes": "10%"}).passed


def test_changes_through_zero_are_absolute_and_come_last():
    sizes({"up": 0, "gone": 1, "sign": -5, "plain": 100}, {"up": 0.001, "gone": 0, "sign": 5, "plain": 100.5})
    for flags in ((), ("--declare=size=noisy",)):
        diff = Diff("a", "b", *flags)
        assert [entry["ratio"] for entry in diff.rows("size")] == [approx(1.005), None, None, None]
        has(diff.summary("size"), geomean=approx(1.005), geomean_excluded=3)
        assert Diff("a", "b", "--top=1", *flags).rows("size")[0]["key"] == {"name": "plain"}
    assert status("--max-each=size=50%", "--match=up") == 1


def test_a_total_and_a_geomean_that_disagree_say_so():
    sizes(
        {"big": 10**6, **{f"f{n}": 100 for n in range(10)}},
        {"big": 990_000, **{f"f{n}": 110 for n in range(10)}},
    )
    note = "the total (-0.99%) and the geomean (+8.95%) disagree"
    assert note in cli("diff", "a", "b").out and note in Diff("a", "b").warnings


def test_repeated_runs_are_pooled_whatever_their_units_and_failures():
    base = [
        write(f"a{n}.csv", f"name,t\nA,{time} ns\nB,5 ns\n")
        for n, time in enumerate((115, 114, 115, 115, 115))
    ]
    head = [
        write(f"b{n}.csv", f"name,t,status\nB,5 ns,{'fail' if n == 3 else 'ok'}\nA,0.0788 us,ok\n")
        for n in range(5)
    ]
    diff = Diff(*base, "vs", *head, "--declare=t=lower")
    assert diff.verdicts("t") == {"A": "improved", "B": "new_failure"}
    has(diff.rows("t")[1], ratio=approx(78.8 / 115), p_value=approx(0, abs=1e-4))
    cli("diff", base[0], base[0], "vs", *head).refuses("named twice")
    cli("diff", *base, "vs").refuses("both sides")


@pytest.mark.parametrize("drift", [1, 1.2])
def test_rows_of_unchanged_code_measure_the_noise_of_single_runs(drift):
    noise = random.Random(2)

    def lit(file, factor, changed):
        tests = [
            {
                "name": f"t{n}",
                "code": "PASS",
                "metrics": {
                    "exec_time": factor * noise.gauss(changed.get(n, 1), 0.03),
                    "hash": f"{n}{file * (n < 10)}",
                },
            }
            for n in range(200)
        ]
        write(file, json.dumps({"tests": tests}))

    lit("a", 1, {}), lit("b", drift, {0: 1.4, 1: 0.6, 50: 1.4})
    verdicts = Diff("a", "b").verdicts("exec_time")
    assert {name: verdict for name, verdict in verdicts.items() if verdict != "inconclusive"} == {
        "t0": "regressed",
        "t1": "improved",
    }


def test_a_skipped_test_that_now_fails_is_a_new_failure_and_a_lost_one_is_told():
    write("a", "name,t,status\nA,1,ok\nB,,skipped\nC,1,ok\n"), write("b", "name,t,status\nA,1,ok\nB,,fail\n")
    result = cli("diff", "a", "b", "--max-each=t=1%", "--declare=t=lower")
    assert result.status == 1 and "1 row of t on one side only: not gated" in result.err


def test_rules_are_never_passed_over_in_silence(monkeypatch):
    sizes({"f": 100}, {"f": 200})
    write("pyproject.toml", "[[gate]]\nmax-each.size = 1\n")
    cli("diff", "a", "b").refuses("[[tool.optstat.gate]]")
    write("optstat.toml", "[[gate]]\nmax-each.function.size = 1\n")
    cli("diff", "a", "b").refuses("in quotes")
    write("optstat.toml", "[tool.other]\nx = 1\n[[gate]]\nmax-each.size = 1\n")
    monkeypatch.chdir(write("below/x", "").parent)
    assert cli("diff", "../a", "../b").status == 1


def test_runs_that_differ_by_more_than_their_repetitions_count_once():
    noise = random.Random(3)

    def run(file, slower):
        levels = {f"b{n}": noise.gauss(100, 4) * (slower if n == 0 else 1) for n in range(40)}
        lines = (row(n, "benchmark", t=noise.gauss(at, 0.3)) for n, at in levels.items() for _ in range(10))
        return report(file, TIME, *lines)

    diff = Diff(*(run(f"a{n}", 1) for n in range(4)), "vs", *(run(f"b{n}", 2) for n in range(4)))
    assert {name for name, verdict in diff.verdicts("t").items() if verdict in ("improved", "regressed")} == {
        "b0"
    }
    assert "a run counts as one sample" in diff.warnings


def test_the_drift_of_unchanged_code_does_not_count_against_a_limit():
    noise = random.Random(4)
    for file, drift in (("a", 1), ("b", 1.2)):
        factors = [drift * noise.gauss(1.04 if (n, file) == (0, "b") else 1, 0.001) for n in range(50)]
        write(
            file,
            "name,t,code_hash\n"
            + "".join(f"t{n},{t},h{n}{file * (n == 0)}\n" for n, t in enumerate(factors)),
        )
    assert [status("--declare=t=lower,noisy", f"--max-each=t={limit}%") for limit in (3, 5)] == [1, 0]


def test_a_page_for_samples_against_a_summary():
    write("a", json.dumps({"results": [{"command": "x", "mean": 2, "times": [1, 2, 3]}]}))
    write("b", json.dumps({"results": [{"command": "x", "mean": 4, "median": 4, "stddev": 1}]}))
    assert "+100" in cli("diff", "a", "b", "--format=html").out


def test_a_benchmark_that_is_gone_or_fails_is_no_gain_for_its_group():
    for file, rows in (
        ("a", "x,s,100,ok y,s,100,ok z,s,100,ok"),
        ("b", "x,s,140,ok y,s,140,ok"),
        ("c", "x,s,140,ok y,s,,fail"),
    ):
        write(file, "\n".join(["name,suite,size,status", *rows.split(), ""]))
    flags = ("--declare=benchmark.size=lower", "--by=suite")
    has(
        Diff("a", "b", *flags).summary("size"),
        base_total=200,
        head_total=280,
        not_compared=1,
        net_change=None,
    )
    assert status(*flags, "--max-total=size=5%") == 1
    changes = cli("history", "a", "b", "c", "b", *flags, "--format=json").json["changes"]
    assert [(change["index"], change["before"], change["after"]) for change in changes] == [(1, 100, 140)]


@pytest.mark.parametrize("narrowing", ["--metric=inst_count", "--table=module"])
@pytest.mark.parametrize("metric", ["function.code_bytes", "code_*"])
def test_a_rule_holds_whatever_is_printed(narrowing, metric):
    write("f.c", "int f(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }")
    optstat.replay("f.c", {"a": "gcc -Os", "b": "gcc -O3"}, ".")
    assert status(narrowing, f"--max-total={metric}=1%") == 1


def test_flags_that_would_do_nothing_are_refused():
    sizes({"f": 1}, {"f": 2})
    cli("diff", "a", "b", "--config=x.toml", "--no-config").refuses("exclude each other")
    cli("diff", "a", "b", "--const=n=1").refuses("are for formulas")


def one_sample_a_side(name, metric, slowdown, **declared):
    """Write ten rows whose code stays the same and one, `walk`, whose code changes with its time."""
    steady = [row(f"k{n}", "benchmark", code_hash="same", **{metric: 1000 + n * slowdown}) for n in range(10)]
    walk = row("walk", "benchmark", code_hash=name, **{metric: 1000 * (1 + slowdown)})
    return report(name, declare(metric, unit="ns", better="lower", noisy=True, **declared), walk, *steady)


@pytest.mark.parametrize("metric", ["walk_ns", "linked_list_walk_ns", "tree_build_ns", "compile_regex_ns"])
def test_the_spelling_of_a_metric_does_not_decide_its_verdict(metric):
    sides = one_sample_a_side("a", metric, 0), one_sample_a_side("b", metric, 0.6)
    assert Diff(*sides).verdicts(metric)["walk"] == "regressed"
    assert cli("diff", *sides, "--max-each", f"{metric}=5%").status == 1


def test_equal_code_is_no_control_for_a_metric_that_is_declared_to_describe_the_build():
    declared = [one_sample_a_side(name, "t", more, of_build=True) for name, more in (("a", 0), ("b", 0.6))]
    plain = one_sample_a_side("c", "t", 0), one_sample_a_side("d", "t", 0.6)
    for diff in (Diff(*declared), Diff(*plain, "--declare", "t=build"), Diff(plain[0], declared[1])):
        has(diff.summary("t"), regressed=0, untested=11)


@pytest.mark.parametrize("table", ["section", "function", "module", "memory"])
def test_the_gate_holds_the_net_total_that_is_printed(table):
    size = declare("size", unit="bytes", better="lower")
    base = report("base", size, row("text", table, size=100), row("rodata", table, size=0))
    head = report("head", size, row("text", table, size=100), row("extra", table, size=900))
    result = cli("diff", base, head, "--max-total", "size=2%")
    assert "net +900 B (+900.0%)" in result.out and result.status == 1
    assert "not gated" not in result.err
    assert cli("diff", base, head, "--max-total", "size=900").status == 0
    assert cli("diff", head, base, "--max-total", "size=0").status == 0
