"""The blocks that a report for people is laid out in, once for all formats. A dialect prints them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from optstat.model.columns import Metric

if TYPE_CHECKING:
    import polars as pl

    from optstat.compare.metric_diff import MetricDiff
    from optstat.report.charts.drawing import Plane, Tracks
    from optstat.report.explorer.links import Links

Tone = Literal["plain", "good", "bad", "neutral", "faint", "strong", "warning"]
DEFAULT_TOP = 10  # the rows of each list for people, unless --top says otherwise
MAX_WIDTH = 100  # of text, in characters
WIDE_BAR, NARROW_BAR = 60, 20  # the width of a Bar for a whole Run, and for one of its rows


class Span(NamedTuple):
    """A piece of text with the tone that it is shown in. The text is raw, and each dialect escapes it."""

    text: str
    tone: Tone = "plain"
    whole: str = ""  # what `text` is short for, which a page searches and shows under the pointer


class Bar(NamedTuple):
    """A stacked bar of the seven op categories, about `width` characters wide."""

    counts: tuple[int, ...]
    width: int


Cell = str | Span | Bar


@dataclass(frozen=True)
class Heading:
    """The title of a section. Level 1 names a whole Run or comparison, and level 3 is the lowest."""

    text: str
    level: int = 2
    stays_open: bool = False  # Markdown never folds the section, however long it is
    is_optional: bool = False  # A terminal leaves the section out where the report would not fit one screen.


class Part(NamedTuple):
    """The start of one part of a report, after its answer. The report's warnings belong to the doubts.

    `warnings` are those that came up only while the report was laid out.
    """

    name: Literal["cause", "why", "doubts", "compared", "details", "next"]
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Paragraph:
    """A line of text that may wrap. A terminal indents it by `indent` steps."""

    spans: Sequence[Cell]
    indent: int = 0


class Omission(Paragraph):
    """The line that says how many rows a list leaves out, and then how to get them."""


@dataclass(frozen=True)
class Command:
    """A shell command, which is printed so that it can be pasted."""

    text: str


@dataclass(frozen=True)
class CodeDiff:
    """The lines of a unified diff, each of which starts with `+`, `-`, `@` or a blank."""

    lines: Sequence[str]

    @property
    def spans(self) -> list[Span]:
        """Return the diff's lines as coloured text. The colour depends on a leading `+`, `-` or `@`."""
        tones: dict[str, Tone] = {"+": "good", "-": "bad", "@": "faint"}
        return [Span(line, tones.get(line[:1], "plain")) for line in self.lines]


@dataclass(frozen=True)
class GridColumn:
    """A column of a Grid.

    To fit the width, a `label` may be shortened and `prose` wraps. A `number` or a `word` is always whole.
    A terminal leaves out a column that `is_spare` where it would crowd the first one.
    """

    title: str
    kind: Literal["label", "prose", "number", "word"] = "number"
    is_spare: bool = False

    @property
    def is_flexible(self) -> bool:
        """Whether the column may be made narrower than its text."""
        return self.kind in ("label", "prose")


class Listed(NamedTuple):
    """The compared cells that the lines of a Grid or a Chart stand for, so that a page can link to them."""

    metric_diff: "MetricDiff"
    cells: "pl.DataFrame"


@dataclass(frozen=True)
class Grid:
    """A table for people. If no column has a title, it is printed without a header."""

    columns: Sequence[GridColumn]
    rows: Sequence[Sequence[Cell]]
    listed: Listed | None = field(default=None, compare=False)

    @property
    def has_header(self) -> bool:
        """Whether any column has a title."""
        return any(column.title for column in self.columns)


@dataclass(frozen=True)
class Verdict:
    """The answer of a report in one line, which a page shows in a box of the given tone."""

    spans: Sequence[Cell]
    tone: Tone
    may_wrap: bool = True  # if not, plain text keeps it on one line, so that a script can pick it out whole


class Chart(NamedTuple):
    """A chart, which only an HTML page shows."""

    caption: str
    drawing: "Tracks | Plane"
    listed: Listed | None = None


class Explorer(NamedTuple):
    """The data with which a page lets people go through all rows, by the names that its script uses."""

    data: Mapping[str, Any]
    links: "Links"


class TextWithDoubts(str):
    """The text of a report, which knows where its warnings belong if they are printed to another stream."""

    doubts_at = 0

    @classmethod
    def of(cls, text: str, doubts_at: int) -> "TextWithDoubts":
        """Return the text with the position of its doubts."""
        made = cls(text)
        made.doubts_at = doubts_at
        return made


Block = Heading | Part | Paragraph | Command | CodeDiff | Grid | Verdict | Chart | Explorer


def sections_of(blocks: Sequence[Block]) -> list[list[Block]]:
    """Split blocks into sections, each of which starts at a heading, a verdict or a part."""
    sections: list[list[Block]] = []
    for block in blocks:
        if not sections or isinstance(block, Heading | Verdict | Part):
            sections.append([])
        sections[-1].append(block)
    return sections


def optional(blocks: Sequence[Block]) -> list[Block]:
    """Return the blocks as sections that a short report can do without."""
    return [replace(block, is_optional=True) if isinstance(block, Heading) else block for block in blocks]


def tone_of(change: float | None, metric: Metric) -> Tone:
    """Return the tone (colour) in which to show a `change`, the signed difference in a metric's value.

    The tone is `good` for an improvement and `bad` for a regression. It is `neutral` if the metric does not
    say whether lower or higher is better, and `plain` if `change` is 0 or None.
    """
    if not change:
        return "plain"
    if metric.better is None:
        return "neutral"
    return "good" if (change < 0) == (metric.better == "lower") else "bad"


def fewer(top: int) -> int:
    """Return the number of rows for a lesser list: half of `top`, unless more were asked for."""
    return max(top // 2, 1) if 0 < top <= DEFAULT_TOP else top


def omitted(count: int) -> list[Block]:
    """Return a line that says how many rows a list leaves out, or nothing if `count` is 0 or less."""
    return (
        [Omission([Span(f"... and {count:,} more", "faint"), Span(" (--top N)", "faint")], 1)]
        if count > 0
        else []
    )
