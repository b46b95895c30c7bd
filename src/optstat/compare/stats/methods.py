"""The ways in which a change of a noisy metric can be tested. docs/statistics.md describes them."""

from dataclasses import dataclass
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
    """Pooled runs differ by more than their repetitions do, so each run counts as one sample."""
    ONE_CAPTURE = "one capture"
    """The samples of each side come from one capture, so an allowance is made for drift between the two."""
    MEANS = "means"
    """Each side gives only a count, a mean and a deviation."""
    RANGES = "ranges"
    """Each side gives only a count and two order statistics."""
    AGAINST_CONTROLS = "against controls"
    """Each side has one sample, which is held against the rows whose code did not change."""
    IS_CONTROL = "is control"
    """The row's code did not change, so it measures the noise and gets no test of its own."""


METHODS: pl.DataType = pl.Enum(Method)
WITH_CONTROLS = (Method.AGAINST_CONTROLS, Method.IS_CONTROL)


@dataclass(frozen=True)
class Design:
    """How the samples of two Runs were taken, and the smallest relative change that counts."""

    is_paired: bool  # samples with equal numbers were measured together
    min_effect: float
    one_capture: frozenset[str]  # the metrics whose samples are not independent runs
