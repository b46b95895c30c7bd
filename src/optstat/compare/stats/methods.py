"""The ways in which a change of a noisy metric can be tested. docs/statistics.md describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import polars as pl

# Pooling numbers the samples of its Nth run from N times this, so that a sample still tells its run.
SAMPLES_OF_A_RUN = 10**9


class Method(StrEnum):
    """The kind of evidence on which one value was judged."""

    PAIRED = "paired"
    """The samples were interleaved, so the differences within each round are tested."""
    UNPAIRED = "unpaired"
    """The samples of the two sides are tested as two independent sets."""
    RUN_MEDIANS = "run medians"
    """Each process counts as one sample, since its repetitions agree more than two processes do."""
    FEW_PROCESSES = "few processes"
    """As RUN_MEDIANS, but a side has so few processes that the two sides share one spread."""
    ONE_PROCESS = "one process"
    """Each side is one process or capture, so the spread between two is learned from the rows, or assumed."""
    MEANS = "means"
    """Each side gives only a count, a mean and a deviation."""
    RANGES = "ranges"
    """Each side gives only a count and two order statistics."""
    NO_SPREAD = "no spread"
    """The samples of each side are all equal, so the row is judged as an exact one."""
    AGAINST_CONTROLS = "against controls"
    """Each side has one sample, which is held against the rows whose code did not change."""
    IS_CONTROL = "is control"
    """The row's code did not change, so it measures the noise and gets no test of its own."""


METHODS: pl.DataType = pl.Enum(Method)
WITH_CONTROLS = (Method.AGAINST_CONTROLS, Method.IS_CONTROL)
# What a test says about layout. `across_layouts.layout_figures` describes them.
LAYOUT_COLUMNS: dict[str, pl.DataType] = {
    "layouts": pl.Int64(),
    "layout_spread": pl.Float64(),
    "layout_spread_high": pl.Float64(),
}


@dataclass(frozen=True)
class Design:
    """How the samples of two Runs were taken, and the smallest relative change that counts."""

    is_paired: bool  # samples with equal numbers were measured together
    min_effect: float
    one_capture: frozenset[str]  # the metrics whose samples are the dispatches of a profiler's capture
    one_process: frozenset[str]  # the metrics whose samples are repetitions inside a process
    samples_per_process: tuple[int | None, int | None]  # of base and head; None for all those of a run
    exact_unless_varied: frozenset[str]  # the metrics that are noisy only in the rows whose samples differ
    # These are the base's and the head's, as Meta describes them.
    layouts: tuple[Sequence[Sequence[int]], Sequence[Sequence[int]]] = ((), ())
    is_relinked: tuple[bool, bool] = (False, False)

    @property
    def has_layouts(self) -> bool:
        """Whether either side declares the layouts in which its samples were taken."""
        return any(map(any, self.layouts))

    def without_layouts(self) -> "Design":
        """Return the design of a metric that layout does not touch, such as compile time."""
        return replace(self, layouts=((), ()), is_relinked=(False, False))

    def shares_processes(self, metric: str) -> bool:
        """Return whether the named metric's samples are repetitions within a process or a profiler run.

        Such samples are not independent of each other.
        """
        return metric in self.one_process or metric in self.one_capture
