"""Print a report in the chosen output format. This is the one place that picks a dialect by the format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from optstat.model.errors import unknown_name
from optstat.report.dialects.blocks import DEFAULT_TOP, Block, Heading, Paragraph, Part, Span
from optstat.report.dialects.legible import MARKDOWN_LABEL_WIDTH, PAGE_LABEL_WIDTH, legible
from optstat.report.dialects.machine import csv_text, json_document, json_lines
from optstat.report.output_formats import FOR_ANY_RESULT

ALL_ROWS = 10**9
_MOST_WARNINGS = 20


@dataclass(frozen=True)
class OutputOptions:
    """What the user chose about the output. `colour` and `width` apply only to the format `text`."""

    format: str
    top: int | None  # how many rows each list may have, or None for the format's default
    colour: bool
    width: int

    @property
    def is_page(self) -> bool:
        """Whether the output is an HTML page, which has room for charts and for every row."""
        return self.format == "html"


@dataclass(frozen=True, kw_only=True)
class Report:
    """One result in each form that an output format may need. Only the form that is printed gets built."""

    blocks: Callable[[int], list[Block]]
    """Builds the layout for people, given how many rows each list may have."""
    document: Callable[[], dict[str, Any]]
    """Builds the fields of the JSON document."""
    flat_rows: Callable[[], Sequence[pl.DataFrame]]
    """Builds the rows of the CSV output, in which no column is nested."""
    nested_rows: Callable[[], Sequence[pl.DataFrame | dict[str, Any]]] | None = None
    """Builds the objects of the JSON Lines output, where they differ from the flat rows."""
    warnings: Sequence[str] = ()
    """Markdown and HTML show these too, since they are read apart from standard error."""
    folds_sections: bool = False
    """Markdown hides long sections behind their headings, to keep a comment on a pull request short."""
    fits_a_screen: bool = False
    """Unless the user chose a number of rows, a terminal gets only about as many as fit its screen."""


def printed(report: Report, options: OutputOptions) -> str:
    """Return a report as text in the format of the options."""
    default_top = ALL_ROWS if options.is_page else DEFAULT_TOP  # a page shows its rows a few at a time
    top = default_top if options.top is None else options.top

    def blocks_with_warnings(rows: int) -> list[Block]:
        label_width = PAGE_LABEL_WIDTH if options.is_page else MARKDOWN_LABEL_WIDTH
        return legible(_with_warnings(report.blocks(rows), report.warnings), label_width)

    # Rich and Jinja are slow to import, so only the format that needs one loads it.
    match options.format:
        case "text":
            from optstat.report.dialects.screen import text_for_a_screen
            from optstat.report.dialects.terminal import terminal_text

            def text_of(blocks: Sequence[Block]) -> str:
                return terminal_text(legible(blocks), width=options.width, colour=options.colour)

            if report.fits_a_screen and options.top is None:
                return text_for_a_screen(report.blocks, text_of)
            return text_of(report.blocks(top))
        case "markdown":
            from optstat.report.dialects.markdown import markdown_text

            return markdown_text(blocks_with_warnings, top, folds=report.folds_sections)
        case "html":
            from optstat.report.dialects.page import page_text

            return page_text(blocks_with_warnings(top))
        case "json":
            return json_document(report.document())
        case "jsonl":
            return json_lines((report.nested_rows or report.flat_rows)())
        case "csv":
            return csv_text(report.flat_rows())
    raise unknown_name("output format", options.format, FOR_ANY_RESULT)


def _with_warnings(blocks: list[Block], warnings: Sequence[str]) -> list[Block]:
    """Return the blocks with a section of warnings at the start of their doubts, or else at their end."""
    for place, block in enumerate(blocks, 1):
        if isinstance(block, Part) and block.name == "doubts":
            return [*blocks[:place], *_warning_blocks([*warnings, *block.warnings]), *blocks[place:]]
    return blocks + _warning_blocks(warnings)


def _warning_blocks(warnings: Sequence[str]) -> list[Block]:
    """Return the report section "Warnings", or [] if `warnings` is empty.

    A repeated warning is shown once. A long list is cut short, and ends with the number left out.
    """
    distinct = list(dict.fromkeys(warnings))
    if not distinct:
        return []
    blocks: list[Block] = [Heading("Warnings")]
    blocks += [Paragraph([Span(text, "warning")]) for text in distinct[:_MOST_WARNINGS]]
    if len(distinct) > _MOST_WARNINGS:
        blocks.append(Paragraph([f"... and {len(distinct) - _MOST_WARNINGS:,} more"]))
    return blocks
