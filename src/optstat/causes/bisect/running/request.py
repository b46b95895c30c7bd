"""Say what a bisection of a running program is to measure, and for how long."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from optstat.causes.bisect.running.finding import STATUS, RunBisection
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.progress import Progress

BUDGET = 300  # seconds, by default


@dataclass(frozen=True)
class Effort:
    """An Effort says how many seconds a bisection may run programs for, and where its progress goes."""

    budget: float = BUDGET
    progress: Progress = lambda *_: None

    def __post_init__(self) -> None:
        if not self.budget > 0:
            raise OptstatError(f"the budget must be above 0, not {self.budget}")


@dataclass(frozen=True)
class Request:
    """A Request names one row of two Runs, and its metric or its failure."""

    table: str
    key: Mapping[str, object]
    metric: Metric | None  # None for a failure
    failure: str | None  # the status of the side that fails
    good_side: int  # 0 for the base or 1 for the head; the base unless that fails
    is_unchanged: bool  # whether the Runs prove that the metric did not change
    min_effect: float
    effort: Effort

    @property
    def name(self) -> str:
        return " ".join(str(part) for part in self.key.values() if part is not None)

    def blank_result(self) -> RunBisection:
        """Return a result without values. It has given up already if the Runs show no change."""
        result = RunBisection(self.metric.name if self.metric else STATUS, math.nan, math.nan)
        result.declared, result.failure, result.is_fixed = self.metric, self.failure, self.good_side == 1
        if self.is_unchanged:
            result.give_up("unchanged", f"the Runs show that {result.metric} did not change")
        return result

    def require_metric_among(self, measurable: Collection[str]) -> None:
        """Raise OptstatError unless the request is for a failure, or for one of these metrics."""
        if self.metric and self.metric.name not in measurable:
            raise OptstatError(
                f"--bisect cannot measure {self.metric.name} of {self.name}; "
                f"by running it, it can measure {', '.join(measurable)}"
            )
