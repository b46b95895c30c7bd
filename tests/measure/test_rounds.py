import numpy as np
import pytest

from optstat.measure.versus.rounds import FEWEST_ROUNDS, FIRST_LOOK, Plan
from optstat.model.estimates import Samples, paired_shift


def sampled(plan, noise, factor, generator, seconds=1e9, most=200):
    sides = [[], []]
    for _ in plan.unsettled(["k"], lambda _: sides, seconds, most):
        for side, scale in zip(sides, (1, factor), strict=True):
            side.append(scale * generator.lognormal(5, noise))
    return np.log(sides[1]) - np.log(sides[0])


@pytest.mark.parametrize(
    ("noise", "factor", "rounds"), [(0.001, 1, FIRST_LOOK), (0.02, 2, FIRST_LOOK), (0.5, 1, 200)]
)
def test_sampling_ends_when_the_verdict_is_plain(noise, factor, rounds):
    assert len(sampled(Plan(None, 0.02), noise, factor, np.random.default_rng(0))) == rounds


def test_the_budget_ends_sampling_unless_the_rounds_are_given():
    generator = np.random.default_rng(0)
    assert len(sampled(Plan(None, 0.02), 0.5, 1, generator, seconds=-1)) == FEWEST_ROUNDS
    assert len(sampled(Plan(30, 0.02), 0.001, 2, generator, seconds=-1)) == 30


@pytest.mark.parametrize(("factor", "min_effect"), [(1, 0), (1, 0.02), (1.1, 0.02)])
def test_looking_again_and_again_keeps_the_error_rate(factor, min_effect):
    generator, trials = np.random.default_rng(1), 400
    series = [
        sampled(Plan(None, min_effect), 0.08, factor, generator) - np.log(factor) for _ in range(trials)
    ]
    shift = paired_shift(Samples(np.concatenate(series), np.array([len(values) for values in series])))
    assert (shift.p_value < 0.05).mean() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / trials)
