"""Which commits `build --bisect` tries, and what it concludes from simulated times."""

import pytest

import optstat
from optstat.causes.commits.stepping import Verdict, bounds, next_position

from simulated_commits import simulated_search

GOOD, BAD, SKIPPED = Verdict.GOOD, Verdict.BAD, Verdict.SKIPPED


def most_builds(verdicts, broken):
    """Try every verdict at every step, which covers every place of the culprit and of the broken commits."""
    if (position := next_position(verdicts)) is None:
        good, bad = bounds(verdicts)
        assert all(verdicts[between] is SKIPPED for between in range(good + 1, bad))
        return len(verdicts)
    assert position not in verdicts
    answers = (GOOD, BAD, SKIPPED) if broken else (GOOD, BAD)
    return max(most_builds(verdicts | {position: each}, broken - (each is SKIPPED)) for each in answers)


@pytest.mark.parametrize(("last", "broken", "builds"), [(63, 2, 10), (64, 2, 10), (64, 0, 8), (1, 2, 2)])
def test_a_broken_commit_costs_only_its_own_build(last, broken, builds):
    assert most_builds({0: GOOD, last: BAD}, broken) == builds


@pytest.mark.parametrize("culprit", [100, 900])
def test_a_long_stretch_of_broken_commits_is_not_walked_through(culprit):
    verdicts = {0: GOOD, 1024: BAD}
    while (position := next_position(verdicts)) is not None:
        verdicts[position] = SKIPPED if 400 < position < 620 else BAD if position >= culprit else GOOD
    assert bounds(verdicts) == (culprit - 1, culprit)
    assert len(verdicts) < 20


def slower_from(culprit, count=16):
    return [1150 if position >= culprit else 1000 for position in range(count)]


def test_a_step_that_noise_leaves_open_gets_more_rounds():
    found = simulated_search(slower_from(3, 4), scope="max-total", noise=0.12, budget=2000)
    assert found.culprit == 3
    assert max(found.rounds[1], found.rounds[2]) > 12
    assert all(step.is_sure for step in found.search.steps)


def test_a_limit_that_the_ends_barely_break_does_not_make_bad_commits_good():
    assert simulated_search(slower_from(3, 8), "14%", seed=1).culprit == 3


@pytest.mark.parametrize("flukes", [{4: 1.15}, {6: 1 / 1.15}])
def test_a_misjudged_step_is_found_out_by_the_confirmation(flukes):
    found = simulated_search(slower_from(6, 8), flukes=flukes)
    assert found.culprit == 6
    assert found.rounds[next(iter(flukes))] >= 24


def test_ends_that_differ_by_chance_give_no_culprit():
    found = simulated_search([1000] * 4, flukes={3: 1.15})
    assert (found.culprit, found.search.outcome, found.candidates) == (None, "unconfirmed", [1, 2, 3])


def test_a_creep_is_told_as_such():
    found = simulated_search([1000 * 1.003**position for position in range(64)], budget=36)
    # 1.003 to the power of 17 is the first above 1.05.
    assert (found.culprit, found.search.outcome) == (None, "gradual")
    assert 17 in found.candidates
    assert len(found.candidates) < 32
    assert abs(found.search.internal.crossing.changes[0].share) < 0.2
    assert "creeps" in optstat.render(found.search)


def test_a_parent_at_the_limit_is_not_passed_off_as_good():
    found = simulated_search([1000, 1050, 1300], budget=12)
    assert found.culprit == 2
    assert "open whether its parent was just over the limit" in optstat.render(found.search)
