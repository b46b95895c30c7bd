"""A layout that is run again counts once, and its spread is told apart from noise and from drift."""

from itertools import count

import numpy as np
import pytest

import optstat
from optstat.measure.layouts.rota import Rota
from optstat.measure.versus.rounds import Plan

from support import Diff, cli, declare, report, row

_FILES = count()
SPREAD, NOISE = 0.023, 0.015  # between Lua's layouts on a recursive function, and between two runs


def rota(rounds, wanted=None):
    return list(map(Rota(wanted).layout_of, range(rounds)))


def times(random, rows, units, *, spread=SPREAD, noise=NOISE):
    """Return the samples of one side, with a row for each benchmark and a column for each round."""
    layouts = random.normal(0, spread, (rows, max(units) + 1))
    return 1e6 * np.exp(layouts[:, units] + random.normal(0, noise, (rows, len(units))))


def written(samples, units, *, measurement="one", metric="t", **meta):
    layouts = {"layouts": [units], "relinked": True} if units else {}
    lines = [
        row(f"b{number:03}", "benchmark", sample=sample, **{metric: value})
        for number, values in enumerate(samples)
        for sample, value in enumerate(values.tolist())
    ]
    header = [{"meta": {"measurement": measurement, **layouts, **meta}}]
    header += [declare("t", unit="ns", better="lower", noisy=True)]
    return report(f"run{next(_FILES)}.jsonl", *header, *lines)


def compared(base, head, units, **meta):
    return optstat.diff(*(optstat.read(written(side, units, **meta)) for side in (base, head))).rows


def coverage(rows, truth=1):
    return ((rows["ratio_low"] <= truth) & (truth <= rows["ratio_high"])).mean()


@pytest.mark.parametrize("wanted", [8, None])
def test_intervals_cover_the_truth_on_a_drifting_machine(wanted):
    random, units = np.random.default_rng(1), rota(32, wanted)
    drift = np.exp(random.normal(0, 0.2, (120, 32)))
    base, head = (times(random, 120, units) * drift for _ in range(2))
    rows = compared(base, 1.1 * head, units)
    assert coverage(rows, 1.1) >= 0.92
    assert (rows["verdict"] == "regressed").mean() >= 0.95
    assert set(rows["layouts"]) == {len(set(units))}
    assert rows["layout_spread"].median() == pytest.approx(SPREAD, rel=0.12)
    assert (rows["layout_spread_high"] >= SPREAD).mean() >= 0.92


def test_without_the_declaration_reused_layouts_are_too_sure():
    random, units = np.random.default_rng(2), rota(48, 6)
    assert coverage(compared(times(random, 100, units), times(random, 100, units), None)) < 0.7


def test_noise_and_drift_are_not_called_layout():
    random, units = np.random.default_rng(3), rota(32, 8)
    drift = np.exp(random.normal(0, 0.1, (100, 8)))[:, units]  # It even keeps step with the layouts.
    base, head = (times(random, 100, units, spread=0, noise=0.05) * drift for _ in range(2))
    assert compared(base, head, units)["layout_spread"].count() <= 10


@pytest.mark.parametrize(
    ("wanted", "base_meta", "head_meta", "layouts"),
    [
        (24, {}, {}, 24),
        (8, {}, {"measurement": "another"}, 8),
        (8, {"relinked": False}, {"relinked": False}, 1),
    ],
    ids=["no repeats", "no pairs", "only the environment"],
)
def test_the_spread_is_absent_where_it_cannot_be_told(wanted, base_meta, head_meta, layouts):
    random, units = np.random.default_rng(4), rota(24, wanted)
    sides = (written(times(random, 1, units, spread=0.2), units, **meta) for meta in (base_meta, head_meta))
    (found,) = Diff(*sides).rows("t")
    assert (found["layouts"], found["layout_spread"], found["layout_spread_high"]) == (layouts, None, None)


@pytest.mark.parametrize("head_measurement", ["{}", "other {}"], ids=["paired", "unpaired"])
def test_pooled_runs_keep_their_layouts_apart(head_measurement):
    random, schedules = np.random.default_rng(5), [rota(30, 3), rota(20, 5)]
    base, head = (
        optstat.pool(
            [
                optstat.read(written(times(random, 100, units), units, measurement=name.format(position)))
                for position, units in enumerate(schedules)
            ]
        )
        for name in ("{}", head_measurement)
    )
    rows = optstat.diff(base, head).rows
    assert set(rows["layouts"]) == {8}
    assert coverage(rows) >= 0.9


def test_a_measure_of_the_build_has_no_layouts():
    random, units = np.random.default_rng(6), rota(20, 2)
    base, head = (times(random, 1, units, spread=0) for _ in range(2))
    assert compared(base, head, units, metric="compile_ns").equals(
        compared(base, head, None, metric="compile_ns")
    )


def test_people_see_the_spread_beside_the_change():
    units = rota(40, 4)
    layouts = np.exp([-0.03, -0.01, 0.01, 0.03])[units]  # Their deviation is 0.0258, or 0.0183 for each side.
    base, head = np.full((1, 40), 1e6), 2e6 * layouts[None, :]
    shown = cli("diff", written(base, units), written(head, units)).out
    assert "judged across 4 links a side; layout alone moves t by ±1.8% in b000" in shown
    assert any("+100" in line and "±1.8%" in line for line in shown.splitlines())


def test_an_inconclusive_row_is_told_what_would_help():
    for units, advice in ((rota(40, 4), "raise --layouts"), (list(range(40)), "times the rounds (--budget")):
        base, head = np.full((1, 40), 1e6), 1e6 * np.array([[0.7, 1.4] * 20])
        assert advice in " ".join(cli("diff", written(base, units), written(head, units)).out.split())


def test_a_gate_does_not_fail_on_what_the_layouts_leave_open():
    units = rota(90, 3)
    base = times(np.random.default_rng(7), 1, units, spread=0, noise=0.001)
    head = base * np.array([0.97, 1.08, 1.1])[units]
    for declared, status in ((units, 0), (None, 1)):
        assert (
            cli("diff", written(base, declared), written(head, declared), "--max-each", "t=3%").status
            == status
        )


def test_a_history_has_no_step_where_only_the_layouts_differ():
    random, units = np.random.default_rng(8), rota(12)
    runs = [optstat.read(written(times(random, 5, units) * (1 + 0.2 * (n >= 8)), units)) for n in range(16)]
    assert optstat.history(runs, order="given").changes["index"].to_list() == [8] * 5


@pytest.mark.parametrize("layouts", ["all", [[0, "1"]], [[10**30, 0]], [None], [[True, True]]])
def test_layouts_of_the_wrong_type_count_as_absent(layouts):
    samples = np.array([[1.0, 2.0, 3.0]])
    assert "layouts" not in Diff(*(written(samples, None, layouts=layouts) for _ in range(2))).rows("t")[0]


def measured(random, effect, wanted=None, **sizes):
    """Return both sides' samples of one benchmark, as many as the stopping rule takes of at most 300."""
    units = rota(300, wanted)
    base, head = times(random, 1, units, **sizes)[0], effect * times(random, 1, units, **sizes)[0]
    taken = []
    for number, _ in Plan(None, 0.02).unsettled(
        ["work"], lambda _: [base[taken], head[taken]], 1e9, 300, lambda _: units[: len(taken)]
    ):
        taken.append(number)
    return base[taken], head[taken]


def judged(trials):
    """Return the diff of trials that are each a benchmark, as `measured` gives them."""
    return compared(*zip(*trials, strict=True), rota(300))


def test_the_stopping_rule_and_the_diff_keep_their_error_rates():
    random = np.random.default_rng(9)
    same = [measured(random, 1) for _ in range(40)]
    rows = judged(same)
    assert (rows["verdict"] == "unchanged").mean() >= 0.9
    assert ((rows["p_value"] <= 0.05) & ((rows["ratio"] - 1).abs() >= 0.02)).sum() <= 2
    assert np.median([len(base) for base, _ in same]) <= 120

    rows = judged([measured(random, 1.1) for _ in range(60)])
    assert (rows["verdict"] == "regressed").all()
    assert coverage(rows, 1.1) >= 0.87


def test_rounds_stop_once_more_runs_of_the_same_layouts_cannot_help():
    base, _ = measured(np.random.default_rng(10), 1, wanted=4, spread=0.1, noise=0.005)
    assert len(base) == 10
