"""Shorten a report until it fits about one screen of a terminal."""

from collections.abc import Callable, Sequence

from optstat.model.text.wording import some_of
from optstat.report.dialects.blocks import DEFAULT_TOP, Block, Heading, Paragraph, Part, Span, sections_of

SCREEN_LINES = 50
_FEWER_ROWS, _FEWEST_ROWS = 5, 3
_NOTE_LINES, _MOST_NAMED = 3, 4


def text_for_a_screen(
    blocks_of: Callable[[int], list[Block]], text_of: Callable[[Sequence[Block]], str]
) -> str:
    """Return a report's text with shorter lists, and without its last optional sections, as needed.

    `blocks_of` lays the report out with so many rows in each list. What is not optional stays, even if the
    text is then still too long.
    """
    if (text := text_of(blocks_of(DEFAULT_TOP))).count("\n") <= SCREEN_LINES:
        return text
    for top in (_FEWER_ROWS, _FEWEST_ROWS):
        sections = sections_of(blocks_of(top))
        heights = [text_of(section).count("\n") + isinstance(section[0], Heading) for section in sections]
        dropped: dict[int, str] = {}
        for place, (first, *_) in reversed(list(enumerate(sections))):
            if (
                sum(heights) + _NOTE_LINES * bool(dropped) > SCREEN_LINES
                and isinstance(first, Heading)
                and first.is_optional
            ):
                dropped[place], heights[place] = first.text, 0
        if sum(heights) + _NOTE_LINES * bool(dropped) <= SCREEN_LINES:
            break
    kept = [block for place, section in enumerate(sections) if place not in dropped for block in section]
    if dropped:
        end = kept.index(Part("next")) if Part("next") in kept else len(kept)
        note = f"Not shown (--top {DEFAULT_TOP}): {some_of(reversed(dropped.values()), _MOST_NAMED)}"
        kept[end:end] = [Part("details"), Paragraph([Span(note, "faint")])]
    return text_of(kept)
