"""The search for the few items that make a change, on a simulated machine with noise, layouts and drift."""

import random
from contextlib import contextmanager

import pytest

from optstat.causes.bisect.running.first_steps import tries_to_fail
from optstat.causes.bisect.running.narrowing import MOST_OF_IT, Search, change_between
from optstat.causes.bisect.running.sampling import OutOfTimeError, Sampler, UnusableError

FILES = list(range(32))
SIDES = frozenset(), frozenset(FILES)


class Machine:
    """A link and a run take 50 ms each. Layouts deviate by 2.3% and runs by 3%, and one run in 20 is far off."""

    def __init__(self, slowdown, seed=0, budget=300):
        self.slowdown, self.chance, self.now = slowdown, random.Random(seed), 0.0
        self.sampler = Sampler(self.prepared, budget, lambda *_: None, lambda: self.now)
        self.sampler.chance = self.chance

    @contextmanager
    def prepared(self, files, _):
        self.now += 0.05
        layout = self.chance.gauss(0, 0.023)

        def run():
            self.now += 0.05
            noise = self.chance.gauss(0, 0.03) + (self.chance.random() < 0.05) * self.chance.random()
            drift = 1.2 if self.now // 20 % 2 else 1
            return (1 + self.slowdown(files)) * (1 + layout + noise) * drift

        yield run

    def culprits(self):
        change = change_between(self.sampler, *SIDES, 0.02)
        assert change.verdict == "real"
        return Search(self.sampler, SIDES, change.amount, frozenset).culprits(FILES)


@pytest.mark.parametrize(
    ("slowdown", "parts", "share"),
    [
        (lambda files: 0.15 * (7 in files), {7: 1}, 1),
        (lambda files: -0.15 * (20 in files), {20: 1}, 1),
        (lambda files: 0.2 * ({3, 25} <= files), {3: 1, 25: 1}, 1),
        (lambda files: 0.15 * len({3, 4} & files), {3: 0.5, 4: 0.5}, 1),
        (lambda files: 0.2 * bool({3, 25} & files), {3: 1}, 1),
        (lambda files: 0.3 * (12 in files) + 0.2 * len(files) / 32, {12: 0.61}, 0.61),
        (lambda files: 0.3 * (5 in files) - 0.1 * (6 in files), {5: 1.5}, 1.5),
    ],
    ids=["slower", "faster", "only together", "a half each", "either", "and a thin rest", "partly undone"],
)
def test_the_files_that_make_a_change_are_named_with_their_shares(slowdown, parts, share):
    found = Machine(slowdown).culprits()
    assert {group[0]: part for group, part in found.parts} == pytest.approx(parts, abs=0.2)
    assert abs(found.share - share) <= 1.5 * found.margin < 0.25
    for (group, part), margin in zip(found.parts, found.part_margins, strict=True):
        assert abs(part - parts[group[0]]) <= 1.5 * margin < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_change_that_is_spread_thin_has_no_cause(seed):
    found = Machine(lambda files: 0.3 * len(files) / 32, seed).culprits()
    assert found is None or found.share < MOST_OF_IT


@pytest.mark.parametrize("slowdown", [0, 0.01])
def test_layouts_noise_and_less_than_the_minimum_effect_are_no_change(slowdown):
    machines = (Machine(lambda files: slowdown * bool(files), seed, budget=40) for seed in range(10))
    assert "real" not in {change_between(each.sampler, *SIDES, 0.02).verdict for each in machines}


def test_a_file_that_only_seemed_slow_is_not_confirmed():
    def slowdown(files):
        is_confirming = machine.sampler.task == "confirming"
        return 0.3 * (files == SIDES[1] or (7 in files and not is_confirming))

    machine = Machine(slowdown)
    claim = machine.sampler.claim

    def confirming(*arguments):
        machine.sampler.task = "confirming"
        return claim(*arguments)

    machine.sampler.claim = confirming
    assert Search(machine.sampler, SIDES, 0.3, frozenset).culprits(FILES) is None


def test_files_that_do_not_work_apart_are_named_together():
    def slowdown(files):
        if len({2, 29} & files) == 1:
            raise UnusableError("it crashed")
        return 0.3 * (2 in files)

    assert [sorted(group) for group, _ in Machine(slowdown).culprits().parts] == [[2, 29]]


def test_the_budget_ends_a_search():
    machine = Machine(lambda files: 0.5 * (7 in files), budget=4)
    with pytest.raises(OutOfTimeError):
        Search(machine.sampler, SIDES, 0.5, frozenset).culprits(FILES)
    assert 3 < machine.now < 5


def test_a_failure_that_comes_now_and_then_is_tried_for_until_it_would_have_come():
    outcomes = iter([False, False, False, True] * 3)
    assert (1 - 1 / 4) ** tries_to_fail(lambda: next(outcomes)) < 0.001
    assert tries_to_fail(lambda: True) == 2
