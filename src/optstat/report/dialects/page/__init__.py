"""The dialect for HTML: one page that holds its own style, script and data, and needs no network."""

import base64
import hashlib
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from optstat import __version__
from optstat.model.histogram import CATEGORIES
from optstat.model.text.figures import ABSENT
from optstat.report.dialects.blocks import Bar, Block, Cell, Chart, Explorer, Grid, Heading, Part, Span
from optstat.report.dialects.escaping import printable

_FOLDER = Path(__file__).parent
# The files of the script share one scope, and the last one starts the page.
_SCRIPTS = "elements address grids figures data items treemap listing samples code details explorer main"
_ROWS_AT_A_TIME = 25
_LONGEST_UNBROKEN = 32  # A column of labels that are no longer than this does not wrap.


def page_text(blocks: Sequence[Block]) -> str:
    """Return blocks as a whole HTML page, whose title is the first top-level heading."""
    explorer = next((block for block in blocks if isinstance(block, Explorer)), None)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "printable": printable,
        "plain_cell": _plain_cell,
        "plain_rows": partial(_plain_rows, explorer=explorer),
        "addresses": partial(_chart_addresses, explorer=explorer),
        "column_classes": _column_classes,
        "as_data": _as_data,
        "percent": lambda share: f"{100 * share:.2f}%",
        "kind": lambda thing: type(thing).__name__,
    }
    script = "".join(
        (_FOLDER / "script" / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS.split()
    )
    return environment.get_template("page.html").render(
        title=next(
            (each.text for each in blocks if isinstance(each, Heading) and each.level == 1), "optstat"
        ),
        parts=_by_part([block for block in blocks if block is not explorer]),
        data={
            "page": {"categories": CATEGORIES, "rowsAtATime": _ROWS_AT_A_TIME},
            **(explorer.data if explorer else {}),
        },
        explores=explorer is not None,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )


def _by_part(blocks: Sequence[Block]) -> dict[str, list[Block]]:
    """Return the blocks of each part of a report by its name. Those before any Part are its `answer`."""
    parts: dict[str, list[Block]] = {"answer": []}
    current = parts["answer"]
    for block in blocks:
        if isinstance(block, Part):
            current = parts.setdefault(block.name, [])
        else:
            current.append(block)
    return parts


def _grid_addresses(grid: Grid, explorer: Explorer | None) -> Sequence[str | None]:
    """Return the address in the explorer of each row of a grid, or None for a line that names no such row."""
    first, titles = grid.columns[0], [column.title for column in grid.columns]
    if explorer and grid.listed:
        return explorer.links.to_cells(grid.listed)
    if not explorer or first.kind != "label" or first.title in ("metric", "cause", "system"):
        return [None] * len(grid.rows)
    metrics = [_whole_text(row[titles.index("metric")]) if "metric" in titles else "" for row in grid.rows]
    return explorer.links.to_labels(
        [_whole_text(row[0]) for row in grid.rows], ["" if each == ABSENT else each for each in metrics]
    )


def _chart_addresses(chart: Chart, explorer: Explorer | None) -> Sequence[str | None]:
    """Return the address in the explorer of each row of a chart, or [] if it shows no compared rows."""
    return explorer.links.to_cells(chart.listed) if explorer and chart.listed else []


def _whole_text(cell: Cell) -> str:
    """Return the text of a cell as it was before any shortening."""
    return printable(cell.whole or cell.text if isinstance(cell, Span) else str(cell))


def _plain_cell(cell: Cell, address: str | None = None) -> Any:
    """Convert a table cell to plain JSON data for the page's template and script.

    Unstyled text becomes a string, a stacked bar becomes `{"bar": counts}`, and any other text becomes
    `[text, tone, whole, address]`, less what it lacks at the end.
    """
    if isinstance(cell, Bar):
        return {"bar": cell.counts}
    text, tone, whole = cell if isinstance(cell, Span) else Span(cell)
    if whole or address:
        return [printable(text), tone, printable(whole), *([address] if address else ())]
    return printable(text) if tone == "plain" else [printable(text), tone]


def _plain_rows(grid: Grid, explorer: Explorer | None) -> list[list[Any]]:
    """Convert the cells of a grid as `_plain_cell` does. A name leads to its row in the explorer."""
    return [
        [_plain_cell(first, address), *map(_plain_cell, rest)]
        for (first, *rest), address in zip(grid.rows, _grid_addresses(grid, explorer), strict=True)
    ]


def _column_classes(grid: Grid) -> list[str]:
    """Return the CSS classes of each column, so that long names do not squeeze the short labels by them."""

    def is_short(place: int) -> bool:
        return all(len(_whole_text(row[place])) <= _LONGEST_UNBROKEN for row in grid.rows)

    return [
        "label short" if column.kind == "label" and is_short(place) else column.kind
        for place, column in enumerate(grid.columns)
    ]


def _as_data(value: object) -> Markup:
    """Return a value as JSON that cannot end the element that it is in."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return Markup(text.replace("<", "\\u003c"))
