"""Loops and diffs of functions that are far too long for work that grows with the square of their length."""

import random
from itertools import pairwise

import pytest

from optstat.causes.line_matching import LineMatcher
from optstat.code.cost.assembly import AssemblyLine
from optstat.code.cost.loops import control_flow
from optstat.code.decode.instructions import Flow


def loops_of(steps):
    """Return the tree of loops of a function that has a flow and a target for each instruction."""
    return control_flow([AssemblyLine(at, "", flow, target) for at, (flow, target) in enumerate(steps)])[1]


def test_each_of_many_loops_is_found():
    steps = [step for n in range(5000) for step in ((Flow.CALL, None), (Flow.BRANCH, 2 * n + 1))]
    assert [loop.blocks for loop in loops_of([*steps, (Flow.STOP, None)]).inner] == [
        {2 * n + 1} for n in range(5000)
    ]


def test_an_interpreter_with_a_jump_in_every_case_is_one_loop():
    steps = [(Flow.INDIRECT_JUMP, None), *[(Flow.NEXT, None), (Flow.INDIRECT_JUMP, None)] * 5000]
    (loop,) = loops_of(steps).inner
    assert (loop.header, loop.blocks, loop.inner) == (1, set(range(1, 5001)), [])


def matched(old, new):
    """Return how many lines are matched, having checked that they are equal and in order."""
    blocks = LineMatcher(old, new).get_matching_blocks()
    assert all(old[a : a + size] == new[b : b + size] for a, b, size in blocks)
    assert all(x.a + x.size <= y.a and x.b + x.size <= y.b for x, y in pairwise(blocks))
    assert blocks[-1] == (len(old), len(new), 0)
    return sum(block.size for block in blocks)


@pytest.mark.parametrize("kinds", [8, 1000])
def test_a_long_diff_keeps_every_line_that_was_not_edited(kinds):
    chance = random.Random(kinds)
    old = [chance.randrange(kinds) for _ in range(10_000)]
    kept = [line for line in old if chance.random() > 0.02]
    new = [each for line in kept for each in ([line, "new"] if chance.random() < 0.02 else [line])]
    assert 0.995 * len(kept) <= matched(old, new) <= len(kept)


def test_lines_that_only_repeat_are_matched_too():
    assert matched(["a", "b"] * 1000, ["a", "c"] * 1000) == 1000
    assert matched(["a"] * 5000, ["b", *["a"] * 5000]) == 5000
