"""A report, laid out once. Each output format for people is a dialect that prints these blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from optstat.model.columns import Metric

Tone = Literal["plain", "good", "bad", "neutral", "faint", "strong", "warning"]
DEFAULT_TOP, MAX_WIDTH = 10, 100


class Span(NamedTuple):
    """Text as it is meant: a dialect escapes it."""

    text: str
    tone: Tone = "plain"


class Bar(NamedTuple):
    """A stacked bar of the seven op categories, about `width` characters wide."""

    counts: tuple[int, ...]
    width: int


Cell = str | Span | Bar


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    spans: Sequence[Cell]
    indent: int = 0


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class CodeDiff:
    """A diff: each line starts with `+`, `-`, `@` or a blank."""

    lines: Sequence[str]

    @property
    def spans(self) -> list[Span]:
        tones: dict[str, Tone] = {"+": "good", "-": "bad", "@": "faint"}
        return [Span(line, tones.get(line[:1], "plain")) for line in self.lines]


@dataclass(frozen=True)
class GridColumn:
    """A `label` may be shortened to fit and `prose` wraps; a `number` or a `word` is always whole."""

    title: str
    kind: Literal["label", "prose", "number", "word"] = "number"


@dataclass(frozen=True)
class Grid:
    columns: Sequence[GridColumn]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Verdict:
    """The answer in one line, before all else."""

    spans: Sequence[Cell]
    tone: Tone


@dataclass(frozen=True)
class Chart:
    """Only a page shows it. `spec` is Vega-Lite, with its data inline."""

    caption: str
    spec: Mapping[str, Any]


Block = Heading | Paragraph | Command | CodeDiff | Grid | Verdict | Chart


def tone_of(change: float | None, metric: Metric) -> Tone:
    """The colour of a change, by the metric's declared direction."""
    if not change:
        return "plain"
    if metric.better is None:
        return "neutral"
    return "good" if (change < 0) == (metric.better == "lower") else "bad"


def omitted(count: int) -> list[Block]:
    return [Paragraph([Span(f"... and {count:,} more (--top N)", "faint")], indent=1)] if count > 0 else []
