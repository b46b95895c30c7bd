import math
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import optstat
from optstat import Metric, Registry, Run, Table
from optstat.compare.stats.significance import discovery_level
from optstat.model.query.summaries import summary_struct
from optstat.model.table import Shape

from support import Diff, cli, data_file, declare, has, report, row

TIME = Metric("t", type="float", unit="ns", better="lower", noisy=True)


def sampled(name, rows, measurement=None):
    """A Run with a list of samples for each of its rows."""
    names = [f"b{index}" for index in range(len(rows))]
    samples = pl.DataFrame({"name": names, "t": [list(map(float, values)) for values in rows]})
    samples = samples.with_columns(sample=pl.int_ranges(pl.col("t").list.len())).explode("t", "sample")
    table = Table("benchmark", ("name",), pl.DataFrame({"name": names}), {Shape("sample"): samples})
    return Run({"system": name, "measurement": measurement}, Registry([TIME]), {"benchmark": table})


def summarised(name, **fields):
    cell = summary_struct(**{field: pl.lit(value) for field, value in fields.items()})
    rows = pl.DataFrame({"name": ["b0"]})
    table = Table("benchmark", ("name",), rows, {Shape("summary"): rows.with_columns(t=cell)})
    return Run({"system": name}, Registry([TIME]), {"benchmark": table})


def compared(base, head, *, paired=False, **options):
    measurement = "m" if paired else None
    return optstat.diff(sampled("base", base, measurement), sampled("head", head, measurement), **options)


def judged(base, head, **options):
    return compared([base], [head], **options).rows.row(0, named=True)


def test_a_pair_of_short_series_gets_the_t_test_on_logarithms():
    base, head = np.array([100, 103, 98]), np.array([121, 122, 117])
    expected = stats.ttest_rel(np.log(head), np.log(base))
    low, high = np.exp(expected.confidence_interval(1 - 0.05 * 0.9))
    found = judged(base, head, paired=True)
    assert (found["base"], found["head"], found["verdict"]) == (100, 121, "regressed")
    assert found["ratio"] == pytest.approx(stats.gmean(head / base))
    assert (found["ratio_low"], found["ratio_high"]) == pytest.approx((low, high))
    assert found["p_value"] == pytest.approx(expected.pvalue / 0.9)


def test_unpaired_samples_get_yuens_test_and_the_ratio_of_medians():
    generator = np.random.default_rng(1)
    base, head = generator.uniform(95, 105, 25), generator.uniform(100, 120, 40)
    found = judged(base, head)
    expected = stats.ttest_ind(np.log(head), np.log(base), equal_var=False, trim=0.2)
    assert found["p_value"] == pytest.approx(expected.pvalue / 0.9, rel=1e-6, abs=0)
    assert found["ratio"] == pytest.approx(np.median(head) / np.median(base))
    assert found["ratio_low"] < found["ratio"] < found["ratio_high"]


def test_pairing_sees_through_drift_that_hides_a_change_from_unpaired_samples():
    drift = np.linspace(100, 300, 12)
    head = drift * 1.05 * np.random.default_rng(2).normal(1, 0.005, 12)
    assert judged(drift, head, paired=True)["verdict"] == "regressed"
    assert judged(drift, head)["verdict"] == "inconclusive"


def test_only_samples_that_were_not_interleaved_get_a_warning():
    sides = [[10, 11, 12]], [[10, 11, 13]]
    assert "not interleaved" in compared(*sides).warnings[0]
    assert compared(*sides, paired=True).warnings == []


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        ([100] * 3, [100] * 3, "unchanged"),
        ([100] * 2, [101] * 2, "regressed"),
        ([0] * 4, [3] * 4, "regressed"),
        ([115, 114, 115, 115, 115], [78.8] * 5, "improved"),
        ([100, 101, 99, 100, 101, 99, 100, 100, 101, 5000], [111, 110, 109, 110] * 3, "regressed"),
        ([1000, 1001, 999, 1000, 1002], [1010, 1012, 1009, 1011, 1010], "unchanged"),
        ([100, 140, 70, 120], [130, 80, 110, 95], "inconclusive"),
        ([1, 1, 1, 1, 2], [2, 2, 2, 2, 1], "inconclusive"),
        ([-5, -6, -4, -5], [5, 4, 6, 5.5], "regressed"),
        ([100], [200], "inconclusive"),
        ([100], [200, 201, 199], "inconclusive"),
    ],
)
def test_ties_outliers_and_unequal_counts_are_ordinary(base, head, verdict, paired):
    assert judged(base, head, paired=paired)["verdict"] == verdict


def test_a_significant_change_must_also_pass_the_minimum_effect():
    base, head = [1000, 1001, 999, 1000, 1002], [1030, 1032, 1029, 1031, 1030]
    assert judged(base, head)["verdict"] == "regressed"
    assert judged(base, head, min_effect=0.05)["verdict"] == "unchanged"


def test_one_sample_a_side_shows_the_change_as_untested():
    for name, value in (("a", 100), ("b", 150)):
        report(name, declare("t", noisy=True, better="lower"), row("k", "benchmark", t=value))
    found = Diff("a", "b")
    has(found.rows("t")[0], ratio=1.5, ratio_low=None, p_value=None, verdict="inconclusive")
    has(found.summary("t"), untested=1, inconclusive=1, geomean=1.5, geomean_low=None)
    assert "1 untested" in cli("diff", "a", "b").out


def test_the_samples_needed_do_find_the_change():
    generator = np.random.default_rng(3)

    def rows(count, factor):
        return factor * generator.lognormal(5, 0.1, (1000, count))

    def found_alone(count, factor):
        """Each row as if it were the only one."""
        return (compared(rows(count, 1), rows(count, factor), min_effect=0).rows["p_value"] < 0.05).mean()

    open_rows = [judged(*rows(16, 1)[:2], min_effect=0.05) for _ in range(50)]
    needed, detectable = (
        np.median([r[name] for r in open_rows if r[name]]) for name in ("samples_needed", "detectable")
    )
    assert 0.65 < found_alone(int(needed), 1.05) < 0.92
    assert 0.65 < found_alone(16, 1 + detectable) < 0.92


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=30))
def test_discoveries_are_those_of_benjamini_and_hochberg(p_values):
    found = np.array(p_values) <= discovery_level(np.array(p_values), len(p_values))
    adjusted = stats.false_discovery_control(p_values)
    assert (found == (adjusted <= 0.05))[abs(adjusted - 0.05) > 1e-12].all()


@pytest.mark.parametrize("paired", [False, True])
def test_one_slow_row_among_a_thousand_is_found(paired):
    base, head = np.random.default_rng(4).lognormal(10, 0.02, (2, 1000, 5))
    head[123] *= 1.5
    rows = compared(base, head, paired=paired).rows
    changes = rows.filter(pl.col("verdict").is_in(["regressed", "improved"]))["name"]
    assert changes[0] == "b123"
    assert len(changes) <= 2  # a false discovery rate of 5% allows a stray one


def test_real_noise_raises_few_false_alarms_and_hides_few_changes():
    noise = pl.read_csv(data_file("timings/noise.csv"))
    series = np.array([part["cpu_ns"] for part in noise.sort("index").partition_by("workload")], float)
    generator, alarms, found, trials = np.random.default_rng(5), 0, 0, 60
    for _ in range(trials):
        starts = generator.integers(0, series.shape[1] - 1, (20, 30))
        which, first = np.arange(20)[:, None] % 2, generator.integers(0, 2, (20, 30))
        base, head = series[which, starts + first], series[which, starts + 1 - first]
        alarms += (
            compared(base, head, paired=True).summary.select(pl.col("improved") + pl.col("regressed")).item()
            > 0
        )
        head[:4] *= 1.1
        rows = compared(base, head, paired=True).rows
        found += rows.filter(pl.col("name").is_in(["b0", "b1", "b2", "b3"]), verdict="regressed").height
    assert alarms <= 0.1 * trials
    assert found >= 0.75 * 4 * trials


@pytest.mark.parametrize("shared_noise", [0, 0.05])
def test_the_interval_of_the_geomean_covers_the_truth_also_when_rows_move_together(shared_noise):
    generator, covered, margins = np.random.default_rng(6), 0, []
    for _ in range(40):
        base, head = generator.lognormal(5, 0.03, (2, 12, 10)) * generator.lognormal(
            0, shared_noise, (2, 1, 10)
        )
        summary = compared(base, head * 1.1, paired=True).summary.row(0, named=True)
        margins.append(math.log(summary["geomean_high"] / summary["geomean"]))
        covered += summary["geomean_low"] <= 1.1 <= summary["geomean_high"]
    assert covered >= 35
    error = math.sqrt(2 * (0.03**2 / 120 + shared_noise**2 / 10))
    assert 1.8 * error < np.median(margins) < 3 * error


def test_a_mean_and_a_deviation_get_welchs_test():
    sides = (
        summarised("a", count=10, mean=100.0, deviation=2.0),
        summarised("b", count=20, mean=110.0, deviation=5.5),
    )
    expected = stats.ttest_ind_from_stats(math.log(100), 0.02, 10, math.log(110), 0.05, 20, equal_var=False)
    found = optstat.diff(*sides).rows.row(0, named=True)
    assert found["p_value"] == pytest.approx(expected.pvalue, rel=1e-6, abs=0)
    has(found, verdict="regressed", ratio=1.1)


def test_deciles_prove_a_change_only_when_they_do_not_overlap():
    def against(median, count=5):
        base = summarised("a", count=count, median=100, p10=90, p90=110)
        head = summarised("b", count=count, median=median, p10=median - 10, p90=median + 10)
        return optstat.diff(base, head).rows.row(0, named=True)

    has(against(115), verdict="inconclusive", p_value=None)
    apart = against(130)
    assert apart["verdict"] == "regressed"
    assert apart["p_value"] == pytest.approx(2 / math.comb(10, 5))
    assert (apart["ratio_low"], apart["ratio_high"]) == pytest.approx((120 / 110, 140 / 90))
    assert against(130, count=2)["verdict"] == "inconclusive"
    assert against(130, count=2**32 - 1)["verdict"] == "regressed"


def test_a_bare_median_is_untested():
    result = optstat.diff(summarised("a", count=50, median=100), summarised("b", count=50, median=200))
    has(result.summary.row(0, named=True), untested=1, regressed=0)


def test_time_that_moves_under_the_same_code_is_put_down_to_layout():
    for name, factor, other_hash in (("a", 1, "x"), ("b", 2, "y")):
        report(
            name,
            declare("run_ns", unit="ns", noisy=True, better="lower"),
            *(
                row(k, "benchmark", sample=s, run_ns=factor * (100 + s))
                for k in ("same", "other")
                for s in range(5)
            ),
            row("same", "benchmark", code_hash="h"),
            row("other", "benchmark", code_hash=other_hash),
        )
    assert "in 1 row with the same code (same): layout or noise" in Diff("a", "b").warnings


@pytest.mark.parametrize(
    ("given", "verdict"), [("5%", "unchanged"), ("0.05", "unchanged"), ("0", "regressed")]
)
def test_the_minimum_effect_is_a_percentage_or_a_fraction(given, verdict):
    sampled("a", [[1000, 1001, 999]]).save("a")
    sampled("b", [[1030, 1031, 1029]]).save("b")
    assert Diff("a", "b", "--min-effect", given).verdicts("t") == {"b0": verdict}
    cli("diff", "a", "b", "--min-effect", "5").refuses("such as 5%")


def test_text_gives_the_interval_and_what_could_have_been_seen():
    result = compared([[100, 140, 70, 120]], [[130, 80, 110, 95]], paired=True)
    found, text = result.rows.row(0, named=True), optstat.render(result)
    assert f"{found['ratio_low'] - 1:+.1%} to {found['ratio_high'] - 1:+.1%}" in text
    assert (
        f"under {found['detectable']:.1%} could not be seen; about {found['samples_needed']:,} samples"
        in text
    )


values = st.lists(st.one_of(st.integers(-3, 3), st.floats(1e-6, 1e12)), min_size=1, max_size=12)


@given(st.lists(st.tuples(values, values), min_size=1, max_size=4), st.booleans())
def test_any_samples_give_a_consistent_answer(pairs, paired):
    base, head = zip(*pairs, strict=True)
    result = compared(base, head, paired=paired)
    for found in result.rows.to_dicts():
        assert found["p_value"] is None or 0 <= found["p_value"] <= 1
        if found["ratio_low"] is not None and found["ratio_high"] is not None:
            assert found["ratio_low"] <= found["ratio"] <= found["ratio_high"]
    assert "nan" not in optstat.render(result) + optstat.render(result, rank=True)
    assert set(compared(base, base, paired=paired).rows["verdict"]) <= {"unchanged", "inconclusive"}


def test_a_ranking_orders_systems_by_the_rows_that_all_of_them_measured():
    steady = np.array([100, 101, 99, 100])
    base = sampled("plain", [steady, steady], "m")
    heads = sampled("slow", [steady * 2, steady / 100], "m"), sampled("quick", [steady / 2], "m")
    text = optstat.render([optstat.diff(base, head) for head in heads], rank=True)
    assert "geomean of 1 benchmark that all measured" in text
    places = [line.split()[:3] for line in text.splitlines() if line.strip()[1:2] == "."]
    assert places == [["1.", "quick", "-50.0%"], ["2.", "plain", "base"], ["3.", "slow", "+100.0%"]]


def test_medians_that_move_against_the_test_give_no_verdict():
    found = judged([100] * 11 + [50] * 9, [97] * 11 + [200] * 9)
    assert found["p_value"] < 0.05
    has(found, verdict="inconclusive", ratio=0.97)


def test_a_few_pairs_do_not_outweigh_the_other_samples():
    for name, samples in (
        ("a", {n: 100 + n % 3 for n in range(20)}),
        ("b", {n: (100 if n < 20 else 200) + n % 3 for n in range(18, 38)}),
    ):
        lines = (row("k", "benchmark", sample=number, t=value) for number, value in samples.items())
        report(name, {"meta": {"measurement": "m"}}, declare("t", noisy=True, better="lower"), *lines)
    found = Diff("a", "b")
    assert found.verdicts("t") == {"k": "regressed"}
    assert "not interleaved" in found.warnings


def test_samples_under_the_floor_do_not_differ():
    for name, value in (("a", 1), ("b", 2)):
        report(
            name,
            declare("t", noisy=True, better="lower", floor=10),
            *(row("k", sample=n, t=value) for n in range(3)),
        )
    assert Diff("a", "b").verdicts("t") == {"k": "unchanged"}


def test_ranges_that_cannot_prove_anything_have_no_interval():
    for count, p10 in ((3, 199), (20, 250)):
        sides = (
            summarised("a", count=count, median=100, p10=99, p90=101),
            summarised("b", count=count, median=200, p10=p10, p90=201),
        )
        has(
            optstat.diff(*sides).rows.row(0, named=True),
            verdict="inconclusive",
            ratio_low=None,
            detectable=None,
        )


def test_groups_are_judged_on_the_rounds_that_their_rows_share():
    for name, factor in (("a", 2), ("b", 3)):
        lines = [
            row(k, sample=n, t=factor * (100 + n))
            for k, count in (("p", 10), ("q", 15))
            for n in range(count)
        ]
        report(
            name,
            {"meta": {"measurement": "m"}},
            declare("t", noisy=True, better="lower"),
            *lines,
            row("p", kind="x"),
            row("q", kind="x"),
        )
    has(Diff("a", "b", "--by", "kind").rows("t")[0], base=2 * 209, head=3 * 209, verdict="regressed")


def test_a_ranking_has_one_unit_and_counts_what_its_geomean_leaves_out():
    for name, unit, p, q in (("a", "ms", 2, 5), ("b", "ms", 3, 0), ("c", "ns", 4 * 10**6, 10**6)):
        report(name, declare("v", unit=unit, better="lower"), row("p", v=p), row("q", v=q))
    text = cli("diff", "a", "b", "c", "--rank").out
    assert "geomean of 1 function; 1 left out" in text
    assert re.search(r"p +2,000,000 +3,000,000 +\+50.0% +4,000,000 +\+100.0%", text)
