"""Define what a bisection of a running program finds, and put it into words."""

from dataclasses import dataclass, field
from typing import Literal

from optstat.causes.bisect.bisection import Bisection
from optstat.model.columns import Metric
from optstat.model.text.wording import some_of

Outcome = Literal["found", "unchanged", "inconclusive", "spread", "elsewhere"]
STATUS = "status"  # what is bisected in place of a metric, where one side fails
_MOST_NAMED = 6


@dataclass
class RunBisection(Bisection):
    """A RunBisection is the result of `--bisect` on what a workload or a kernel does when it runs.

    Its values are fresh ones, and NaN if none were taken. Those of a failure are 1 for wrong and 0 for right.
    """

    declared: Metric | None = None  # the metric, or None for a failure
    failure: str | None = None  # the status of the side that fails
    is_fixed: bool = False  # whether that side is the base
    outcome: Outcome = "inconclusive"
    reason: str = ""  # why nothing is named, as a clause
    modules: list[str] | None = None  # the sources whose objects make the change
    module_shares: dict[str, float] = field(default_factory=dict)  # what is lost without each, where known
    module_margins: dict[str, float] = field(default_factory=dict)  # of those shares, at 95%
    is_of_link: bool = False  # whether the flags act on the link, and on no object
    margin: float = 0  # of `share`, at 95%
    runs: int = 0

    def give_up(self, outcome: Outcome, reason: str) -> None:
        """Record that nothing is named, and why."""
        self.outcome, self.reason = outcome, reason

    @property
    def shown_flags(self) -> str:
        """The flags for people, such as `-fa, dropping -fb (inside -O3)`."""
        return self.listed_flags + (f" (inside {self.level})" if self.level else "")

    @property
    def sentence(self) -> str:
        """The finding in one sentence."""
        if self.outcome != "found":
            return f"No culprit: {self.reason}."
        causes = [self.shown_flags] if self.flags else []
        if self.modules:
            causes.append(some_of(self.modules, _MOST_NAMED))
        causes += ["the link"] * self.is_of_link
        cause = " in ".join(causes) or f"the pass {self.pass_run}"
        if self.failure:
            return f"The status {self.failure} {'goes away with' if self.is_fixed else 'comes from'} {cause}."
        assert self.share is not None
        share = share_in_words(self.share, self.margin)
        return f"The change in {self.metric} comes from {cause}: that reproduces {share}."


def share_in_words(share: float, margin: float) -> str:
    """Return a share of a change, with its interval unless it is exact, as in `98% of it (91% to 105%)`."""
    bounds = share_interval(share, margin)
    return f"{share:.0%} of it ({bounds})" if bounds else f"{share:.0%} of it"


def share_interval(share: float, margin: float) -> str | None:
    """Return the bounds of a share, as in `91% to 105%`, or None if it is exact."""
    return f"{share - margin:.0%} to {share + margin:.0%}" if margin >= 0.005 else None
