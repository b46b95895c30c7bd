"""Verdicts count processes and not their repetitions, and bear two modes, ticks and unequal counts."""

import json
import math
from itertools import count

import numpy as np
import pytest
from scipy import stats

import optstat
from optstat.model.estimates import Samples
from optstat.model.modes import chance_of_the_flips, chance_of_the_mix, has_two_modes

from support import Diff, cli, declare, has, report, row, write

_FILES = count()


def process(times):
    """Write a Google Benchmark file with a row of repetitions for each benchmark, and return its path."""
    entries = [
        {"name": f"b{number:02}", "real_time": float(time), "time_unit": "ns"}
        for number, repetitions in enumerate(times)
        for time in repetitions
    ]
    return write(f"run{next(_FILES)}.json", json.dumps({"context": {}, "benchmarks": entries}))


def compared(base, head):
    """Compare two lists of processes."""
    return optstat.diff(
        *(optstat.pool([optstat.read(process(each)) for each in side]) for side in (base, head))
    )


def verdicts(result):
    return result.rows.sort("name")["verdict"].to_list()


def shifted(random, rows=20, between=0.03):
    return 100 * random.normal(1, between, (rows, 1)) * random.normal(1, 0.005, (rows, 10))


@pytest.mark.parametrize(
    ("base", "head", "rows"), [(1, 1, 20), (1, 1, 4), (5, 1, 20), (2, 2, 20), (2, 1, 4), (5, 5, 20)]
)
def test_intervals_cover_the_truth_when_processes_differ(base, head, rows):
    random, covered, found, trials = np.random.default_rng(base + rows), 0, 0, 200 // rows
    truth = np.where(np.arange(rows) == 0, 1.3, 1)
    for _ in range(trials):
        result = compared(
            [shifted(random, rows) for _ in range(base)],
            [shifted(random, rows) * truth[:, None] for _ in range(head)],
        )
        judged = result.rows.sort("name")
        covered += (
            (judged["ratio_low"].to_numpy() <= truth) & (truth <= judged["ratio_high"].to_numpy())
        ).sum()
        found += verdicts(result)[0] == "regressed"
    assert covered >= 0.92 * 200
    assert found >= 0.9 * trials


def test_few_rows_of_one_process_get_a_stated_allowance():
    steady = np.array([100, 100.01, 99.99, 100.02, 99.98])
    result = compared([[steady, steady]], [[steady * 1.05, steady * 1.2]])
    assert verdicts(result) == ["inconclusive", "regressed"]
    margin = stats.norm.ppf(0.975) * 0.03 * math.sqrt(2)
    has(
        result.rows.sort("name").row(1, named=True),
        ratio_low=pytest.approx(1.2 / math.exp(margin), rel=1e-3),
        ratio_high=pytest.approx(1.2 * math.exp(margin), rel=1e-3),
    )
    assert result.rows["samples_needed"].null_count() == 2  # more repetitions would not help
    assert "differ by 4.2% (an assumed allowance); for a firmer answer run each side" in result.warnings[0]


def test_many_steady_rows_show_that_the_processes_agree():
    random = np.random.default_rng(1)
    head = shifted(random, between=0.001)
    head[0] *= 1.05
    result = compared([shifted(random, between=0.001)], [head])
    assert verdicts(result) == ["regressed"] + ["unchanged"] * 19
    assert "learned from the rows" in result.warnings[0]


@pytest.mark.parametrize("base", [1, 3])
def test_a_change_that_moves_every_row_still_shows(base):
    random = np.random.default_rng(2)
    result = compared([shifted(random) for _ in range(base)], [1.4 * shifted(random)])
    assert set(verdicts(result)) == {"regressed"}
    assert 1.1 < result.summary["geomean_low"][0] < 1.4


def test_rows_that_all_changed_differently_are_not_taken_for_noise():
    random = np.random.default_rng(3)
    factors = np.concatenate([np.linspace(0.3, 0.7, 10), np.linspace(1.5, 3, 10)])
    result = compared([shifted(random)], [shifted(random) * factors[:, None]])
    assert verdicts(result) == ["improved"] * 10 + ["regressed"] * 10
    assert "a cap: the rows differ by more" in result.warnings[0]


def test_a_small_shift_of_the_whole_process_is_no_change():
    random = np.random.default_rng(4)
    result = compared([shifted(random, between=0)], [1.05 * shifted(random, between=0)])
    assert set(verdicts(result)) == {"inconclusive"}
    assert result.summary["geomean_low"][0] < 1


def test_several_runs_judge_a_single_value():
    base = [100, 101, 99, 100.5, 99.5]
    result = compared([[[time]] for time in base], [[[120]]])
    expected = stats.ttest_ind(np.log([120]), np.log(base))
    has(result.rows.row(0, named=True), verdict="regressed", p_value=pytest.approx(2 * expected.pvalue))
    assert any("a side has fewer than five" in warning for warning in result.warnings)


def test_a_formula_and_a_stored_run_keep_what_shares_a_process():
    steady = np.array([[100, 100.1, 99.9, 100]])
    for name, times in (("a", steady), ("b", steady * 1.05)):
        optstat.derive(optstat.read(process(times)), {"twice": "2 * real_time"}).save(name)
    assert Diff("a", "b").verdicts("twice") == {"b00": "inconclusive"}


def test_the_protocol_can_say_that_its_samples_share_a_process():
    for meta, verdict in (({}, "regressed"), ({"one_process": ["t"]}, "inconclusive")):
        for name, level in (("a", 1000), ("b", 1050)):
            lines = (row("k", "benchmark", sample=n, t=level + n) for n in range(6))
            report(name, {"meta": meta}, declare("t", noisy=True, better="lower"), *lines)
        assert Diff("a", "b").verdicts("t") == {"k": verdict}


def go_lines(name, times, rest=""):
    return "".join(f"Benchmark{name}-8\t1000\t{time} ns/op{rest}\n" for time in times)


@pytest.mark.parametrize(
    ("runs", "between", "verdict"),
    [
        (1, "", "inconclusive"),
        (6, "PASS\nok  \tdemo\t1.2s\n", "regressed"),
        (6, go_lines("Other", [5]), "regressed"),
    ],
)
def test_runs_that_were_appended_to_one_go_file_are_processes(runs, between, verdict):
    for name, level in (("a.txt", 1000), ("b.txt", 1050)):
        blocks = (go_lines("Sum", level + run + np.arange(18 // runs)) for run in range(runs))
        write(name, between.join(blocks))
    assert Diff("a.txt", "b.txt").verdicts("ns/op")["BenchmarkSum-8"] == verdict
    assert optstat.read("a.txt").meta["samples_per_process"] == 18 // runs


@pytest.mark.parametrize("is_pooled", [False, True])
def test_one_wobbly_row_leaves_the_others_exact(is_pooled):
    def results(steady, same, wobbly):
        sizes = {"Steady": steady, "Same": same, "Wobbly": wobbly}
        return "".join(go_lines(name, [100], f"\t{size} B/op") for name, size in sizes.items())

    runs = [results(64, 8, wobbly) for wobbly in (5000, 5001, 5000, 5000)]
    base = [write(f"base{n}.txt", text) for n, text in enumerate(runs if is_pooled else ["".join(runs)])]
    write("head.txt", results(65, 8, 50000))
    assert Diff(*base, "vs", "head.txt").verdicts("B/op") == {
        "BenchmarkSteady-8": "regressed",
        "BenchmarkSame-8": "unchanged",
        "BenchmarkWobbly-8": "regressed",
    }


def test_a_single_time_is_not_exact_because_the_other_side_ties():
    write("a.txt", go_lines("Sum", [100] * 4))
    write("b.txt", go_lines("Sum", [101]))
    has(Diff("a.txt", "b.txt").summary("ns/op"), untested=1, regressed=0)


def modes(slow, total=10):
    return [(130 if n < slow else 100) + n / 10 for n in range(total)]


def independent(base, head, *, paired=False):
    """Compare one row of samples that are each a run of their own."""
    for name, times in (("a", base), ("b", head)):
        lines = (row("k", "benchmark", sample=n, t=time) for n, time in enumerate(times))
        meta = {"measurement": "m"} if paired else {}
        report(name, {"meta": meta}, declare("t", noisy=True, better="lower"), *lines)
    return Diff("a", "b")


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("base", "head"), [(modes(3), modes(7)), (modes(0, 5), modes(3, 5)), (modes(1, 5), modes(4, 5))]
)
def test_another_draw_of_two_modes_is_no_change(base, head, paired):
    (found,) = independent(base, head, paired=paired).rows("t")
    assert (found["verdict"], found["ratio_low"] < 1) == ("inconclusive", True)


def test_five_slow_samples_say_little_against_a_hundred_of_both_modes():
    base = [(130 if n % 2 else 100) + n / 100 for n in range(99)]
    found = independent(base, modes(5, 5))
    assert found.verdicts("t") == {"k": "inconclusive"}
    assert "the samples of 1 row (k) have two modes" in found.warnings


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("base", "head"), [(modes(2, 20), modes(18, 20)), (modes(5), [3 * time for time in modes(5)])]
)
def test_a_real_change_shows_through_two_modes(base, head, paired):
    assert independent(base, head, paired=paired).verdicts("t") == {"k": "regressed"}


def test_a_limit_is_not_held_against_a_median_that_jumped_between_modes():
    def times(slow):
        return [(130 if n < slow else 100) + n / 1000 for n in range(400)]

    # The mean rises by a fifth of the 30% between the modes, and the median by all of it.
    assert independent(times(160), times(240)).verdicts("t") == {"k": "regressed"}
    assert [cli("diff", "a", "b", "--max-each", f"t={limit}").status for limit in ("3%", "10%")] == [1, 0]


def one_row(values):
    return Samples(np.array(values, float), np.array([len(values)]))


@pytest.mark.parametrize(("base", "head"), [(3, 7), (0, 8), (1, 10), (4, 9)])
def test_the_chance_of_a_mix_is_fishers(base, head):
    expected = stats.fisher_exact([[base, 10 - base], [head, 10 - head]], alternative="less").pvalue
    assert chance_of_the_mix(one_row(modes(base)), one_row(modes(head)))[0] == pytest.approx(2 * expected)


def test_the_chance_of_flips_is_the_sign_tests():
    differences = [30, 30.1, 29.9, 30.2, 29.8, 30, 0.1, -0.1, -30]
    assert chance_of_the_flips(one_row(differences))[0] == pytest.approx(stats.binomtest(1, 7).pvalue)


@pytest.mark.parametrize("size", [5, 10, 100])
def test_normal_samples_rarely_seem_to_have_two_modes(size):
    values = np.random.default_rng(size).normal(0, 1, 1000 * size)
    assert has_two_modes(Samples(values, np.full(1000, size)), np.zeros(1000)).mean() < 0.01


@pytest.mark.parametrize("counts", [(5, 5), (10, 10), (100, 5)])
def test_ticks_raise_few_alarms(counts):
    random = np.random.default_rng(5)
    phase = random.random((400, 1))
    base, head = (10 * np.floor(10 + phase + random.random((400, size))) for size in counts)
    assert sum(verdict in ("regressed", "improved") for verdict in verdicts(compared([base], [head]))) <= 2


def test_other_rows_give_away_a_mode_that_one_row_hides():
    base, head = [modes(0, 5)] * 2, [modes(5, 5), [3 * time for time in modes(0, 5)]]
    assert verdicts(compared([base], [head])) == ["regressed", "regressed"]
    with_others = compared([base + [modes(1, 5)] * 18], [head + [modes(4, 5)] * 18])
    assert verdicts(with_others) == ["inconclusive", "regressed", *["inconclusive"] * 18]


def with_slow_runs(slow, total=300):
    return [(500 if n % 100 < slow else 100) + n % 7 / 10 for n in range(total)]


def test_a_new_slow_mode_is_a_regression_although_the_median_stays():
    (found,) = independent(with_slow_runs(0), with_slow_runs(40)).rows("t")
    has(found, verdict="regressed", ratio=pytest.approx(5**0.4, rel=0.01))
    assert cli("diff", "a", "b", "--max-each", "t=10%").status == 1


@pytest.mark.parametrize("paired", [False, True])
def test_a_rare_slow_mode_is_never_called_unchanged(paired):
    found = independent(with_slow_runs(0), with_slow_runs(10), paired=paired)
    has(found.rows("t")[0], verdict="inconclusive", ratio_high=pytest.approx(5**0.1, rel=0.01))
    assert "one side has far more outliers" in found.warnings
    assert cli("diff", "a", "b", "--max-each", "t=10%", "--strict").status == 1
    assert independent(with_slow_runs(10), with_slow_runs(10), paired=paired).verdicts("t") == {
        "k": "unchanged"
    }
