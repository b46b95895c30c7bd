"""Make the names in a report's blocks legible, once for all reports and all formats for people."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from optstat.code.functions.readable import with_readable_symbols
from optstat.model.text.short_names import shortened
from optstat.report.dialects.blocks import (
    Bar,
    Block,
    Cell,
    Chart,
    CodeDiff,
    Grid,
    Heading,
    Paragraph,
    Span,
    Verdict,
)

# A terminal fits labels to the room that it has. These are the widths for the formats that have no edge.
MARKDOWN_LABEL_WIDTH, PAGE_LABEL_WIDTH = 120, 240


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
            return replace(block, caption=with_readable_symbols([caption])[0])
        case Grid(columns, rows) if rows:

            def labels(texts: Sequence[str]) -> list[str]:
                """Return the texts of one column of labels."""
                names = with_readable_symbols(texts, None)
                return shortened(names, label_width, overflow=label_width) if label_width else names

            cells = [
                _rewritten(of_column, labels if column.kind == "label" else with_readable_symbols)
                if column.kind != "number"
                else of_column
                for column, of_column in zip(columns, zip(*rows, strict=True), strict=True)
            ]
            return replace(block, rows=list(zip(*cells, strict=True)))
    return block


def _rewritten(cells: Sequence[Cell], rewrite: Callable[[Sequence[str]], list[str]]) -> list[Cell]:
    """Return cells whose texts have passed through `rewrite` together. Each keeps its tone."""
    texts = iter(rewrite([c.text if isinstance(c, Span) else c for c in cells if not isinstance(c, Bar)]))
    return [
        cell
        if isinstance(cell, Bar)
        else Span(next(texts), cell.tone)
        if isinstance(cell, Span)
        else next(texts)
        for cell in cells
    ]
