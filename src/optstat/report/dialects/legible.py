"""Make the names in a report's blocks legible, once for all reports and all formats for people."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from optstat.code.functions.readable import with_readable_symbols
from optstat.model.text.short_names import shortened
from optstat.report.dialects.blocks import (
    Bar,
    Block,
    Cell,
    Chart,
    CodeDiff,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Verdict,
)

# A terminal fits labels to the room that it has. These are the widths for the formats that have no edge.
MARKDOWN_LABEL_WIDTH, PAGE_LABEL_WIDTH = 120, 100
_MOST_SHORTENED = 2500  # rows of one grid. Only a page has more, and it wraps those.


def legible(blocks: Sequence[Block], label_width: int | None = None) -> list[Block]:
    """Return blocks with no mangled symbol in them, and with the labels of grids shortened to `label_width`.

    A command stays as it is, so that it can be pasted.
    """
    return [_legible(block, label_width) for block in blocks]


def _legible(block: Block, label_width: int | None) -> Block:
    """Return one block with readable names."""
    match block:
        case Heading(text):
            return replace(block, text=with_readable_symbols([text])[0])
        case Paragraph(spans) | Verdict(spans):
            return replace(block, spans=_rewritten(spans, with_readable_symbols))
        case CodeDiff(lines):
            return CodeDiff(with_readable_symbols(lines))
        case Chart(caption):
            return block._replace(caption=with_readable_symbols([caption])[0])
        case Grid(columns, rows) if rows:
            cells = [
                _column(of_column, column, label_width)
                for column, of_column in zip(columns, zip(*rows, strict=True), strict=True)
            ]
            return replace(block, rows=list(zip(*cells, strict=True)))
    return block


def _column(cells: Sequence[Cell], column: GridColumn, label_width: int | None) -> Sequence[Cell]:
    """Return the cells of one column of a grid with readable names."""
    if column.kind != "label":
        return cells if column.kind == "number" else _rewritten(cells, with_readable_symbols)
    whole = _rewritten(cells, partial(with_readable_symbols, width=None))
    if label_width:
        spans = [Span(cell) if isinstance(cell, str) else cell for cell in whole[:_MOST_SHORTENED]]
        texts = [span.text if isinstance(span, Span) else "" for span in spans]
        for place, short in enumerate(shortened(texts, label_width, overflow=label_width)):
            if isinstance(span := spans[place], Span) and short != span.text:
                whole[place] = Span(short, span.tone, span.text)
    return whole


def _rewritten(cells: Sequence[Cell], rewrite: Callable[[Sequence[str]], list[str]]) -> list[Cell]:
    """Return cells whose texts have passed through `rewrite` together. Each keeps its tone."""
    texts = iter(rewrite([c.text if isinstance(c, Span) else c for c in cells if not isinstance(c, Bar)]))
    return [
        cell
        if isinstance(cell, Bar)
        else cell._replace(text=next(texts))
        if isinstance(cell, Span)
        else next(texts)
        for cell in cells
    ]
