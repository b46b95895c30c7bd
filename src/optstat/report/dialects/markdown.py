"""The dialect for pull requests: GitHub's Markdown."""

import re
from collections.abc import Callable, Sequence

from optstat.model.histogram import CATEGORIES
from optstat.report.dialects.blocks import (
    Bar,
    Block,
    Cell,
    CodeDiff,
    Command,
    Grid,
    Heading,
    Omission,
    Paragraph,
    Span,
    Verdict,
    sections_of,
)
from optstat.report.dialects.escaping import printable

MOST_BYTES = 65_000  # a comment on GitHub may have 65,536 characters
_LONGEST_TEXT = 400  # characters of one cell or line; a longer one is cut
_LONGEST_COMMAND = 2000
_MOST_OPEN_BLOCKS = 6  # a section with more is folded
_MOST_ROWS = 2048  # of one table; more would never fit
_MARKUP = re.compile(r"[&<>|`*~$\\]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|:(?=[\w+-]+:)")
_BLOCK_START = re.compile(r"^(\s*\d*)([-+#=.)])(?=[\s#=-]|$)")
_LINKS_BY_ITSELF = re.compile(r"@\w|#\d|GH-\d|://|www\.", re.IGNORECASE)
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def markdown_text(blocks_of: Callable[[int], Sequence[Block]], top: int, *, folds: bool) -> str:
    """Return a report as Markdown that is short enough for a comment on GitHub.

    `blocks_of` lays out the report with a given number of rows in each list. That number starts at `top`, and
    is lowered until the text fits. With `folds`, long sections are hidden behind their headings.
    """
    asked, top = top, min(top, _MOST_ROWS)
    while True:
        blocks = blocks_of(top) if top == asked else list(map(_advising_a_page, blocks_of(top)))
        sections = list(filter(None, (_section(each, folds) for each in sections_of(blocks))))
        sizes = [len(section.encode()) + 2 for section in sections]
        if sum(sizes) <= MOST_BYTES or top <= 1:
            break
        top = max(min(top * MOST_BYTES // sum(sizes), top * 4 // 5), 1)
    kept = len(sections)
    while sum(sizes[:kept]) > MOST_BYTES:
        kept -= 1
    if kept < len(sections):
        sections[kept:] = [f"... and {len(sections) - kept:,} more sections, which do not fit"]
    return "\n\n".join(sections) + "\n"


def _advising_a_page(block: Block) -> Block:
    """Return a block of a report that had to be cut, in which a larger --top would therefore not help."""
    if isinstance(block, Omission):
        return Paragraph([block.spans[0], " (too long for a comment; see --format html)"])
    return block


def _section(blocks: list[Block], folds: bool) -> str:
    """Return one section of a report, a heading and the blocks under it, as Markdown.

    With `folds`, a long section is collapsed into a `<details>` element that shows only the heading.
    """
    head, *body = blocks
    is_long = len(body) > _MOST_OPEN_BLOCKS or any(
        isinstance(block, CodeDiff) or (isinstance(block, Grid) and block.has_header) for block in body
    )
    if folds and is_long and isinstance(head, Heading) and head.level > 1 and not head.stays_open:
        parts = [f"<details><summary>{_escaped(head.text)}</summary>", *map(_block, body), "</details>"]
    else:
        parts = list(map(_block, blocks))
    return "\n\n".join(filter(None, parts))


def _block(block: Block) -> str:
    """Return a block as Markdown. A chart gives no text."""
    match block:
        case Heading(text, level):
            return f"{'#' * (level + 2)} {_escaped(text)}"
        case Paragraph(spans, _) | Verdict(spans, _):
            line = "".join(map(_cell, spans)).strip()
            return _BLOCK_START.sub(lambda match: f"{match[1]}&#{ord(match[2])};", line)
        case Command(text):
            return _fenced("sh", [text], _LONGEST_COMMAND)
        case CodeDiff(code):
            return _fenced("diff", code, _LONGEST_TEXT)
        case Grid(columns, rows):
            lines = [
                [_escaped(column.title) for column in columns],
                ["--:" if column.kind == "number" else ":--" for column in columns],
                *([_cell(cell).strip() for cell in row] for row in rows),
            ]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return ""


def _fenced(language: str, lines: Sequence[str], longest: int) -> str:
    """Return lines as a Markdown code block in `language`, with each line cut to `longest` characters.

    The fence is longer than any run of backticks in the lines, so that no line can end the block early.
    """
    text = "\n".join(printable(line)[:longest] for line in lines)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _cell(cell: Cell) -> str:
    """Return one table cell as Markdown, in bold if its tone is `bad` or `strong`.

    A stacked bar is drawn with the initial of each category, repeated in proportion to its count.
    """
    if isinstance(cell, Bar):
        shares = (round(cell.width * count / (sum(cell.counts) or 1)) for count in cell.counts)
        letters = "".join(name[0].upper() * share for name, share in zip(CATEGORIES, shares, strict=True))
        return f"`{letters}`" if letters else ""
    span = Span(cell) if isinstance(cell, str) else cell
    text = _escaped(span.text)
    return re.sub(r"\S.*\S|\S", r"**\g<0>**", text) if span.tone in ("bad", "strong") else text


def _escaped(text: str) -> str:
    """Return text that Markdown shows as it is, with the middle cut out if it is very long.

    Entities are used since they work inside HTML too, where a backslash would not. Text that GitHub would
    turn into a link or a mention goes into `<code>`, where it notifies nobody.
    """
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}…{text[-_LONGEST_TEXT // 2 :]}"
    plain = _MARKUP.sub(lambda match: _NAMED.get(match[0], f"&#{ord(match[0])};"), printable(text))
    return f"<code>{plain.replace('://', '&#58;//')}</code>" if _LINKS_BY_ITSELF.search(text) else plain
