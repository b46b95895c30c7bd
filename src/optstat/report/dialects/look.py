"""Print a layout in one of the formats for people."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from optstat.report.dialects.blocks import DEFAULT_TOP, Block
from optstat.report.dialects.markdown import markdown_text
from optstat.report.diff.verdict import warning_blocks

_ALL_ROWS = 10**9


@dataclass(frozen=True)
class Look:
    format: str
    top: int | None
    colour: bool
    width: int

    @property
    def is_page(self) -> bool:
        return self.format == "html"

    def printed(
        self, blocks_of: Callable[[int], list[Block]], warnings: Sequence[str] = (), *, folds: bool = False
    ) -> str:
        """`blocks_of` is given the number of rows to list. A page lists all, since it shows few at a time."""
        top = self.top if self.top is not None else _ALL_ROWS if self.is_page else DEFAULT_TOP
        if self.format == "markdown":
            return markdown_text(lambda rows: blocks_of(rows) + warning_blocks(warnings), top, folds=folds)
        if self.is_page:
            from optstat.report.dialects.page import page_text

            return page_text(blocks_of(top) + warning_blocks(warnings))
        from optstat.report.dialects.terminal import terminal_text

        return terminal_text(blocks_of(top), width=self.width, colour=self.colour)
