"""Keep text from an input from acting on a terminal. This module imports nothing heavy."""

import re

# Controls, line separators, and the marks that reorder text.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text with a backslash escape for each character that could move or hide other text."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
