"""Find the brackets of a demangled name, which its operators and expressions only seem to have.

A function here that hides text returns a string of the same length, so a place in it is a place in the name.
"""

import re
from collections.abc import Iterator

HIDDEN = "_"

_OPENER_OF = {">": "<", ")": "(", "]": "[", "}": "{", "'": "`"}
_BRACKET = re.compile(r"[<>()\[\]{}]")
_BRACKET_OR_QUOTE = re.compile(r"[<>()\[\]{}`']")  # MSVC quotes like `this', and nests its quotes.
# In `operator<<int>` the second sign opens the arguments.
_SIGNED_OPERATOR = re.compile(
    r"operator(?<!\woperator)(?:\(\)|\[\]|<=>|<<(?:=|(?=[<(\[>,) ]|$)(?!\(anonymous))|>>=?|[<>]=?(?!\w)|->\*?"
    r'| ?"" ?| (?:new|delete)\b(?: ?\[\])?| co_await\b|[-+*/%^&|~!=,]+)'
)
_NO_BRACKET = re.compile(r"->|<[<=]? |<<= |<=> |'[<>()\[\]{}]'|'(?<= for ')[^'`]*'")


def _hidden(match: re.Match[str]) -> str:
    """Return as many filler characters as the match has."""
    return HIDDEN * len(match[0])


def bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each outermost pair of brackets, with the brackets.

    The signs of `operator<`, `->` and `a < b` are no brackets, and neither is one that lacks its partner.
    """
    return _outermost(_without_signs(text))


def outline(text: str) -> str:
    """Return a name with all hidden that is in brackets, and the signs of operators: `f<___>(____) const`."""
    text = _without_signs(text)
    pieces, done = [], 0
    for start, end in _outermost(text):
        pieces.append(text[done : start + 1] + HIDDEN * (end - start - 2))
        done = end - 1
    return "".join(pieces) + text[done:]


def follows_a_name(text: str, start: int) -> bool:
    """Whether the brackets that open at `start` hold the arguments or parameters of the name before them.

    Those of `(anonymous namespace)`, `&[u8]` and Rust's `<T as Trait>` or `num::<impl Trait for T>` do not.
    """
    if start == 0 or text[start - 1] in " &*,<([":
        return text[:start].endswith(("operator<", "operator<<", "operator*", "operator&", "operator&&"))
    is_scope = text[start] != "<" or text.startswith(("<impl ", "<lambda_", "<unnamed-"), start)
    return not (text[start - 1] == ":" and is_scope)


def _without_signs(text: str) -> str:
    """Return a name with each sign hidden that looks like a bracket or a separator but is none."""
    if "operator" in text:
        text = _SIGNED_OPERATOR.sub(_hidden, text)
    return _NO_BRACKET.sub(_hidden, text)


def _outermost(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each outermost pair of brackets in a name whose signs are hidden."""
    opened: list[str] = []
    start = 0
    for bracket in (_BRACKET_OR_QUOTE if "`" in text else _BRACKET).finditer(text):
        sign = bracket[0]
        opener = _OPENER_OF.get(sign)
        if opener is None:
            if not opened:
                start = bracket.start()
            opened.append(sign)
            continue
        while sign == ")" and len(opened) > 1 and opened[-1] == "<":  # It was a comparison, as in `(a<b)`.
            opened.pop()
        if opened and opened[-1] == opener:
            opened.pop()
            if not opened:
                yield start, bracket.end()
