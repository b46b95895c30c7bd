"""The parts that charts are drawn from.

Each place is a share of the chart's width or height, and all text is left to the browser. So a chart fits any
screen and any font.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from optstat.report.dialects.blocks import Tone

Shape = Literal["bar", "span", "ring", "dot", "point"]  # A point is a large dot, for an estimate.
_MARGIN = 0.03  # of an axis, at each end, so that no mark is cut off
_MOST_TICKS = 4  # that fit side by side on a phone


class Mark(NamedTuple):
    """A Mark is a shape at `x`, or one that reaches from `x` to `end`. `y` is 0 at the top."""

    shape: Shape
    x: float
    y: float = 0.5
    end: float = 0
    tone: Tone = "faint"
    text: str = ""


class Tick(NamedTuple):
    """A Tick is a labelled place on an axis."""

    place: float
    text: str


class Track(NamedTuple):
    """A Track is one row of a chart: a label, its marks, and its figure in words."""

    label: str
    marks: Sequence[Mark]
    figure: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Tracks:
    """A Tracks is a chart with a row for each thing, and one horizontal axis."""

    rows: Sequence[Track]
    ticks: Sequence[Tick] = ()


@dataclass(frozen=True)
class Plane:
    """A Plane is a chart with two axes. `lines` are (x, y, x, y), and `key` explains the marks."""

    marks: Sequence[Mark]
    lines: Sequence[tuple[float, float, float, float]]
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    x_title: str
    y_title: str
    key: str = ""


@dataclass(frozen=True)
class Axis:
    """An Axis maps the values from `low` to `high` to places."""

    low: float
    high: float

    def place(self, value: float) -> float:
        """Return where a value lies, from 0 to 1. One that is out of range lies at an end."""
        share = (
            (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2 or 1) if self.high > self.low else 0.5
        )
        return _MARGIN + (1 - 2 * _MARGIN) * min(max(share, 0), 1)

    def ticks(self, text_of: Callable[[float], str], least_step: float = 0) -> list[Tick]:
        """Return a few round values in the range, each written by `text_of`."""
        rough = max(self.high / _MOST_TICKS - self.low / _MOST_TICKS, least_step)
        if rough <= 1e-12 * max(abs(self.low), abs(self.high), 1e-280):
            return [Tick(self.place(self.low), text_of(self.low))]
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * (1 - 1e-9))
        values = (step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [Tick(self.place(value), text_of(value)) for value in values]
