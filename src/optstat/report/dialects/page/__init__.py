"""The dialect for HTML: one page that holds its own style, script and charts, and needs no network."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import vl_convert
from markupsafe import Markup

from optstat import __version__
from optstat.model.histogram import CATEGORIES
from optstat.report.dialects.blocks import Bar, Block, Cell, Chart, Grid, Heading, Span
from optstat.report.dialects.escaping import printable

_ROWS_AT_A_TIME = 25
_LONGEST_UNBROKEN = 32  # A column of labels that are no longer than this does not wrap.
# Colours are the page's variables, so that one drawing serves light and dark.
_INK = {"labelColor": "var(--faint)", "titleColor": "var(--faint)", "labelFontSize": 12, "titleFontSize": 12}
_THEME = {
    "background": None,
    "font": "sans-serif",
    "view": {"stroke": None},
    "axis": _INK
    | dict.fromkeys(("gridColor", "domainColor", "tickColor"), "var(--line)")
    | {"labelLimit": 330},
    "legend": _INK | {"orient": "top", "title": None, "labelLimit": 330},
    "text": {"color": "var(--ink)", "fontSize": 12},
}


def page_text(blocks: Sequence[Block]) -> str:
    """Return blocks as a whole HTML page, whose title is the first top-level heading."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {
        "printable": printable,
        "plain_cell": _plain_cell,
        "plain_rows": _plain_rows,
        "column_classes": _column_classes,
        "drawn": _drawn,
    }
    return environment.get_template("page.html").render(
        title=next(
            (block.text for block in blocks if isinstance(block, Heading) and block.level == 1), "optstat"
        ),
        blocks=[(type(block).__name__, block) for block in blocks],
        categories=CATEGORIES,
        rows_at_a_time=_ROWS_AT_A_TIME,
        version=__version__,
    )


def _plain_cell(cell: Cell) -> Any:
    """Convert a table cell to plain JSON data for the HTML page's template and JavaScript.

    Unstyled text becomes a string, styled text becomes `[text, tone]`, and a stacked bar becomes
    `{"bar": counts}`. A shortened name becomes `[text, tone, whole]`.
    """
    if isinstance(cell, Bar):
        return {"bar": cell.counts}
    text, tone, whole = cell if isinstance(cell, Span) else Span(cell)
    if whole:
        return [printable(text), tone, printable(whole)]
    return printable(text) if tone == "plain" else [printable(text), tone]


def _plain_rows(rows: Sequence[Sequence[Cell]]) -> list[list[Any]]:
    """Convert each cell of a table's rows to plain JSON data for the HTML page's template and JavaScript."""
    return [list(map(_plain_cell, row)) for row in rows]


def _column_classes(grid: Grid) -> list[str]:
    """Return the CSS classes of each column, so that long names do not squeeze the short labels by them."""

    def is_short(place: int) -> bool:
        cells = (row[place] for row in grid.rows)
        texts = (cell.text if isinstance(cell, Span) else str(cell) for cell in cells)
        return all(len(text) <= _LONGEST_UNBROKEN for text in texts)

    return [
        "label short" if column.kind == "label" and place and is_short(place) else column.kind
        for place, column in enumerate(grid.columns)
    ]


def _drawn(chart: Chart) -> Markup:
    """Return a chart as inline SVG. It is safe markup, since Vega escapes the text that it draws."""
    svg = vl_convert.vegalite_to_svg({**chart.spec, "config": _THEME}, allowed_base_urls=[])
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg, count=2))
