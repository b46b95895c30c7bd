"""The dialect for terminals and plain text."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from optstat.model.histogram import CATEGORIES
from optstat.model.text.short_names import shortened
from optstat.report.dialects.blocks import (
    MAX_WIDTH,
    Bar,
    Block,
    Cell,
    CodeDiff,
    Command,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Part,
    Span,
    TextWithDoubts,
    Tone,
    Verdict,
)
from optstat.report.dialects.escaping import printable

_INDENT, _GAP = "  ", "  "
# A grid is split sooner than make its first column, or any other flexible one, narrower than this.
_COMFORTABLE_FIRST_WIDTH, _COMFORTABLE_WIDTH = 28, 12
_NARROWEST_WIDTH = 4
_SHORT_WIDTH = 24  # A column of this width stays whole while the first one is comfortable.
_ROOMY_FIRST_WIDTH = 40  # Spare columns are left out to give the first one this much.
_WORD_OF_LABEL = re.compile(r".+?(?:::|[<(/ ]|$)")
_PIECE_OF_WORD = re.compile(r".+?(?:(?<=[^\W_])_+|$)")
_CONTINUATION = " \\"  # ends each line of a command but the last
_BAR_COLOURS = ("white", "blue", "yellow", "magenta", "cyan", "green", "bright_black")
_STYLES: dict[Tone, str] = {
    "plain": "",
    "good": "green",
    "bad": "red",
    "neutral": "cyan",
    "faint": "dim",
    "strong": "bold",
    "warning": "yellow",
}


def terminal_text(blocks: Sequence[Block], *, width: int = MAX_WIDTH, colour: bool = False) -> str:
    """Return blocks as plain text of at most `width` columns, with ANSI colours if `colour` is set."""
    output = io.StringIO()
    console = Console(
        file=output,
        width=width,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        no_color=False,
    )
    previous: Block | None = None
    doubts_at, starts_part = 0, False
    for block in blocks:
        if isinstance(block, Part):
            doubts_at = output.tell() if block.name == "doubts" else doubts_at
            starts_part = starts_part or block.name in ("details", "next")
            continue
        is_in_answer = isinstance(block, Verdict) and isinstance(previous, Heading | Verdict)
        if previous and (starts_part or isinstance(block, Heading | Verdict)) and not is_in_answer:
            console.line()
        lines = list(_lines(block, console))
        for line in lines:
            line.rstrip()
        console.print(Text("\n").join(lines), soft_wrap=True)
        previous, starts_part = block, False
    return TextWithDoubts.of(output.getvalue(), doubts_at)


def _lines(block: Block, console: Console) -> Iterator[Text]:
    """Yield the lines of one block, fitted to the console's width. A chart has none."""
    match block:
        case Heading(text, level):
            yield from Text(printable(text), "bold underline" if level == 1 else "bold").wrap(
                console, console.width
            )
        case Paragraph(spans, indent):
            margin = _INDENT * indent
            lines = Text().join(map(_text, spans)).wrap(console, console.width - len(margin))
            yield from (Text(margin) + line for line in lines)
        case Verdict(spans, may_wrap=False):
            yield Text().join(map(_text, spans))
        case Verdict(spans, _):
            yield from _lines(Paragraph(spans), console)
        case CodeDiff():
            yield from (Text(_INDENT) + _text(span) for span in block.spans)
        case Command(text):
            yield from map(Text, _continued(printable(text), console.width))
        case Grid():
            yield from _grid_lines(block, console)


def _text(cell: Cell) -> Text:
    """Return a cell as styled text, with its control characters escaped."""
    if isinstance(cell, Bar):
        return _bar(cell)
    span = Span(cell) if isinstance(cell, str) else cell
    return Text.assemble((printable(span.text), _STYLES[span.tone]))


def _bar(bar: Bar) -> Text:
    """Return a stacked bar of instruction counts by category as coloured text, such as `AAMMMMC`.

    Each category is drawn by repeating its first letter, so the bar can be read without colour too.
    """
    ends = [round(bar.width * count / (sum(bar.counts) or 1)) for count in accumulate(bar.counts, initial=0)]
    parts = zip(CATEGORIES, _BAR_COLOURS, pairwise(ends), strict=True)
    return Text.assemble(
        *((name[0].upper() * (end - start), f"reverse {colour}") for name, colour, (start, end) in parts)
    )


def _continued(command: str, width: int) -> Iterator[str]:
    """Yield a shell command in lines that fit the width and end in a backslash, so that it can be pasted.

    Lines break between words. A word that is too long is broken as well, unless it has escapes, or other
    quotes than one pair of single ones.
    """
    line = margin = _INDENT * 2
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", command):
        if line.strip() and cell_len(line + word) + len(_CONTINUATION) > width:
            yield line + "\\"
            line = margin + _INDENT
        while cell_len(line + word) + len(_CONTINUATION) > width and not re.search("""['"\\\\]""", word):
            room = width - 1 - len(line)
            yield line + word[:room] + "\\"
            line, word = "", word[room:]
        while cell_len(line + word) + len(_CONTINUATION) > width and re.fullmatch("'[^']{2,}'", word):
            piece = chop_cells(word[:-2], max(width - 2 - len(line), 3))[0]
            yield f"{line}{piece}'\\"
            line, word = "", "'" + word[len(piece) :]
        line += word + " "
    yield line


def _grid_lines(grid: Grid, console: Console) -> Iterator[Text]:
    """Yield the lines of a grid. One that is too wide for the console is split into several grids."""
    rows = [[_text(cell) for cell in row] for row in grid.rows]
    if grid.has_header:
        rows.insert(0, [Text.assemble((printable(column.title), "dim")) for column in grid.columns])
    natural = [max((row[index].cell_len for row in rows), default=0) for index in range(len(grid.columns))]
    for number, panel in enumerate(_panels(grid.columns, natural, console.width)):
        if number:
            yield Text()
        columns = [grid.columns[index] for index in panel]
        widths = _fitted(columns, [natural[index] for index in panel], console.width)
        texts = [[row[index] for row in rows] for index in panel]
        for place, column in enumerate(columns):
            if column.kind == "label":
                overflow = None if place else console.width - len(_INDENT)
                texts[place] = _shortened(texts[place], widths[place], overflow)
        for row in map(list, zip(*texts, strict=True)):
            if columns[0].kind == "label" and row[0].cell_len > widths[0]:  # It gets a line of its own.
                yield from (
                    Text(_INDENT) + line for line in row[0].wrap(console, console.width - len(_INDENT))
                )
                row[0] = Text()
            cells = [_cell_lines(*cell, console) for cell in zip(row, columns, widths, strict=True)]
            for depth in range(max(map(len, cells))):
                parts = (
                    lines[depth] if depth < len(lines) else Text(" " * width)
                    for lines, width in zip(cells, widths, strict=True)
                )
                yield Text(_INDENT) + Text(_GAP).join(parts)


def _panels(columns: Sequence[GridColumn], natural: list[int], width: int) -> list[list[int]]:
    """Split the columns of a wide table into groups that each fit `width`, to print one below the other.

    Return a list of column positions for each group. The columns at the left that name the rows are repeated
    in every group. `natural` has the width of each column's longest cell.
    """
    least = list(natural)
    for index, column in enumerate(columns):
        if column.is_flexible:
            least[index] = min(natural[index], _COMFORTABLE_WIDTH if index else _COMFORTABLE_FIRST_WIDTH)
    leading = next((index for index, column in enumerate(columns) if column.kind != "label"), len(columns))
    panels = [list(range(leading))]
    for index in _unspared(columns, natural, width)[leading:]:
        needed = sum(least[shown] + len(_GAP) for shown in (*panels[-1], index))
        # A column without a title only marks the rows, and is not worth a grid of its own.
        is_mark = columns[index].kind == "word" and not columns[index].title
        if needed > width and len(panels[-1]) > leading and not is_mark:
            panels.append(list(range(leading)))
        panels[-1].append(index)
    return panels


def _unspared(columns: Sequence[GridColumn], natural: list[int], width: int) -> list[int]:
    """Return the positions of the columns to print: all, or all but the spare ones if `width` is tight."""
    needed = (
        sum(natural[1:]) + min(natural[0], _ROOMY_FIRST_WIDTH) + len(_GAP) * len(natural) if natural else 0
    )
    return [index for index, column in enumerate(columns) if needed <= width or not column.is_spare]


def _fitted(columns: Sequence[GridColumn], natural: list[int], width: int) -> list[int]:
    """Return a width for each column, so that together they fit `width` if that is possible.

    `natural` has the width of each column's longest cell. Only columns whose text may be cut or wrapped
    shrink, the widest first. The first column may stay twice as wide as the others, since it names the row.
    """
    widths = [
        min(needed, width) if column.is_flexible else needed
        for column, needed in zip(columns, natural, strict=True)
    ]
    for _ in range(sum(widths) + len(_GAP) * len(widths) - width):
        if columns[0].is_flexible and widths[0] > _COMFORTABLE_FIRST_WIDTH and _are_short(columns, widths):
            widths[0] -= 1
            continue
        flexible = [
            index
            for index, column in enumerate(columns)
            if column.is_flexible and widths[index] > _NARROWEST_WIDTH
        ]
        if flexible:
            widths[max(flexible, key=lambda index: widths[index] / (2 if index == 0 else 1))] -= 1
    return widths


def _are_short(columns: Sequence[GridColumn], widths: list[int]) -> bool:
    """Return whether the flexible columns after the first are too short to be worth cutting for its sake."""
    others = zip(columns[1:], widths[1:], strict=True)
    return all(width <= _SHORT_WIDTH for column, width in others if column.is_flexible)


def _shortened(labels: list[Text], width: int, overflow: int | None) -> list[Text]:
    """Return a column's labels cut to `width`, or to `overflow` where that would cost one its own name."""
    texts = shortened([label.plain for label in labels], width, overflow=overflow, length=cell_len)
    return [
        label if text == label.plain else Text.assemble((text, label.spans[0].style if label.spans else ""))
        for label, text in zip(labels, texts, strict=True)
    ]


def _breaks(label: str, width: int) -> list[int]:
    """Return the places at which a label goes on in a new line, between its words where they fit `width`."""
    breaks = [0]
    for word in _WORD_OF_LABEL.finditer(label):
        is_too_long = cell_len(word[0].rstrip()) > width
        for piece in (_PIECE_OF_WORD if is_too_long else _WORD_OF_LABEL).finditer(label, *word.span()):
            if piece.start() > breaks[-1] and cell_len(label[breaks[-1] : piece.end()].rstrip()) > width:
                breaks.append(piece.start())
    return breaks[1:]


def _cell_lines(text: Text, column: GridColumn, width: int, console: Console) -> list[Text]:
    """Return a cell as lines that are padded to the width. A text that is too long wraps."""
    if text.cell_len <= width:
        lines = [text.copy()]
    else:
        parts = text.divide(_breaks(text.plain, width)) if column.kind == "label" else [text]
        lines = [line for part in parts for line in part.wrap(console, width)]
    for line in lines:
        if column.kind != "number":  # a number may keep room for a mark
            line.rstrip()
        line.align("right" if column.kind == "number" else "left", width)
    return lines
