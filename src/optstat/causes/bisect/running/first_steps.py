"""Start a bisection of a running program by seeing its change, or its failure, again."""

import math
from collections.abc import Callable

from optstat.causes.bisect.running.finding import RunBisection
from optstat.causes.bisect.running.narrowing import Change, change_between
from optstat.causes.bisect.running.request import Request
from optstat.causes.bisect.running.sampling import Sampler, Variant
from optstat.model.text.figures import interval, percent

_MISSED = 0.001  # the accepted chance that a failure which comes only now and then is not seen
_FAILURES_TO_SEE, _FEWEST_TRIES, _MOST_TRIES = 3, 2, 40
_JITTERS = 4  # A count that varies must change by this many times as much.


def fresh_change(
    request: Request, sampler: Sampler[Variant], sides: tuple[Variant, Variant], result: RunBisection
) -> float | None:
    """Measure the two sides into `result`, and return the head's value less the base's if that is real.

    This also settles how `sampler` measures: failures and steady counts need no layouts or statistics.
    """
    sampler.task, min_effect = "measuring the two sides", request.min_effect
    if request.metric is None:
        sampler.is_steady, sampler.varies_layout = True, False
    elif not request.metric.noisy:
        min_effect = _JITTERS * sampler.try_steadiness(*sides)
    change = change_between(sampler, *sides, 0 if sampler.is_steady else min_effect)
    result.base, result.head = change.base, change.head
    if change.verdict == "real":
        return change.amount
    result.give_up(change.verdict, _why_no_change(result, change, min_effect))
    return None


def tries_to_fail(is_wrong: Callable[[], bool]) -> int:
    """Return how often to run a variant before it counts as right, going by runs of the side that fails."""
    outcomes: list[bool] = []
    while sum(outcomes) < _FAILURES_TO_SEE and len(outcomes) < _MOST_TRIES:
        outcomes.append(is_wrong())
    if all(outcomes) or not any(outcomes):
        return _FEWEST_TRIES
    rate = sum(outcomes) / (len(outcomes) + 1)
    return min(math.ceil(math.log(_MISSED) / math.log(1 - rate)), _MOST_TRIES)


def _why_no_change(result: RunBisection, change: Change, min_effect: float) -> str:
    """Return a clause on a change that is not proved."""
    if result.failure:
        return f"the status {result.failure} did not come again"
    if change.verdict == "unchanged" or not change.base:
        same = f"within {100 * min_effect:.2g}%" if change.amount and change.base else "about the same"
        return f"measured afresh, {result.metric} is {same} on the two sides"
    ratio, margin = 1 + change.amount / change.base, abs(change.margin / change.base)
    return (
        f"measured afresh, the change of {percent(ratio)} ({interval(ratio - margin, ratio + margin)}) "
        "is not proved beyond noise and the minimum effect; a larger --budget may tell"
    )
