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
    Paragraph,
    Span,
    Verdict,
)
from optstat.report.dialects.escaping import printable

MOST_BYTES = 65_000  # a comment on GitHub may have 65,536 characters
_LONGEST_TEXT, _MOST_OPEN_BLOCKS, _MOST_ROWS = 400, 6, 2048
_MARKUP = re.compile(r"[&<>|`*~$\\]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|:(?=[\w+-]+:)")
_BLOCK_START = re.compile(r"^(\s*\d*)([-+#=.)])(?=[\s#=-]|$)")
_LINKS_BY_ITSELF = re.compile(r"@\w|#\d|GH-\d|://|www\.", re.IGNORECASE)
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def markdown_text(blocks_of: Callable[[int], Sequence[Block]], top: int, *, folds: bool) -> str:
    """With as many of the `top` rows of each table as fit. The layout counts those that it leaves out."""
    top = min(top, _MOST_ROWS)
    while True:
        sections = [_section(blocks, folds) for blocks in _sections(blocks_of(top))]
        sizes = [len(section.encode()) + 2 for section in sections]
        if sum(sizes) <= MOST_BYTES or top <= 1:
            break
        top = max(min(top * MOST_BYTES // sum(sizes), top * 4 // 5), 1)
    kept = len(sections)
    while sum(sizes[:kept]) > MOST_BYTES:
        kept -= 1
    rest = [f"... and {len(sections) - kept:,} more sections, which do not fit"] * (kept < len(sections))
    return "\n\n".join(sections[:kept] + rest) + "\n"


def _sections(blocks: Sequence[Block]) -> list[list[Block]]:
    sections: list[list[Block]] = []
    for block in blocks:
        if not sections or isinstance(block, Heading | Verdict):
            sections.append([])
        sections[-1].append(block)
    return sections


def _section(blocks: list[Block], folds: bool) -> str:
    head, *body = blocks
    has_table = any(
        isinstance(b, CodeDiff) or (isinstance(b, Grid) and any(c.title for c in b.columns)) for b in body
    )
    if (
        folds
        and isinstance(head, Heading)
        and head.level > 1
        and (has_table or len(body) > _MOST_OPEN_BLOCKS)
    ):
        parts = [f"<details><summary>{_escaped(head.text)}</summary>", *map(_block, body), "</details>"]
    else:
        parts = list(map(_block, blocks))
    return "\n\n".join(filter(None, parts))


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * (level + 2)} {_escaped(text)}"
        case Paragraph(spans, _) | Verdict(spans, _):
            line = "".join(map(_cell, spans)).strip()
            return _BLOCK_START.sub(lambda found: f"{found[1]}&#{ord(found[2])};", line)
        case Command(text):
            return _fenced("sh", [text], 5 * _LONGEST_TEXT)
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
    text = "\n".join(printable(line)[:longest] for line in lines)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Bar):
        shares = (round(cell.width * count / (sum(cell.counts) or 1)) for count in cell.counts)
        letters = "".join(name[0].upper() * share for name, share in zip(CATEGORIES, shares, strict=True))
        return f"`{letters}`" if letters else ""
    span = Span(cell) if isinstance(cell, str) else cell
    text = _escaped(span.text)
    return re.sub(r"\S.*\S|\S", r"**\g<0>**", text) if span.tone in ("bad", "strong") else text


def _escaped(text: str) -> str:
    """Entities hold inside HTML too, where a backslash would not. In <code>, GitHub pings nobody."""
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}…{text[-_LONGEST_TEXT // 2 :]}"
    plain = _MARKUP.sub(lambda found: _NAMED.get(found[0], f"&#{ord(found[0])};"), printable(text))
    return f"<code>{plain.replace('://', '&#58;//')}</code>" if _LINKS_BY_ITSELF.search(text) else plain
