"""Parse the text of a formula into its syntax tree."""

import math
import re
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedCharacters, UnexpectedToken, v_args
from lark.exceptions import VisitError

from optstat.formulas.tree import (
    AMD_DIMENSIONS,
    Accumulate,
    Binary,
    FormulaError,
    Node,
    Number,
    Pick,
    Reduce,
    Reference,
    Select,
    Source,
    TextRange,
    Word,
)
from optstat.model.errors import suggestion

MOST_CHARACTERS = 20_000
MOST_NESTING = 100
_MOST_EXACT_DIGITS = 37  # A whole number with more digits would not fit the store, and becomes a float.
_MOST_QUOTED_CHARACTERS = 30
MODES = ("NONE", "LOW_RES", "HIGH_RES")
# A message calls the grammar's tokens by these words.
_WORDS = {"NUMBER": "a number", "NAME": "a name", "PLUS": "an operator", "OPEN": "'('", "CLOSE": "')'"}
_WORDS |= {"COMMA": "','", "LSQB": "'['", "RSQB": "']'", "EQUAL": "'='", "$END": "the end"}


def parse(source: Source) -> Node:
    """Return the syntax tree of a formula. Raise a FormulaError if it is malformed or exceeds a limit."""
    text = source.text.rstrip()
    if len(text) > MOST_CHARACTERS:
        cause = f"too long: a formula may have {MOST_CHARACTERS:,} characters"
        raise source.error("limit", cause, (MOST_CHARACTERS, len(text)))
    try:
        parser = _parser().parse_interactive(text)
        depth = 0
        for token in parser.iter_parse():
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1
            if depth > MOST_NESTING:
                raise source.error(
                    "limit", f"nested too deeply: at most {MOST_NESTING} brackets", _span(token)
                )
            if token.type == "QUOTED" and source.dialect == "amd":
                raise source.error("lexical", "AMD's dialect has no backquoted names", _span(token))
        tree: Node = _TreeBuilder(source).transform(parser.feed_eof())  # type: ignore[no-untyped-call]
    except UnexpectedCharacters as error:
        raise _bad_character(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise _bad_token(source, text, error.token, parser.accepts()) from None  # type: ignore[no-untyped-call]
    except VisitError as error:
        raise error.orig_exc from None
    return tree


@cache
def _parser() -> Lark:
    """Return the parser for grammar.lark, which is built on first use."""
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", lexer="basic")


def _span(token: Token) -> TextRange:
    """Return the start and the end of a token in the formula's text."""
    return token.start_pos or 0, token.end_pos or 0


def _bad_character(source: Source, place: int) -> FormulaError:
    """Return the error for the character at the position `place`, which starts no token."""
    character = source.text[place]
    # AMD's lexer has tokens for these characters and its grammar has no rule, so they are syntax errors.
    kind = "syntax" if character in ":|\n" else "lexical"
    hint = "; a formula is one line" if character == "\n" else ""
    if source.dialect != "amd" and character != "\n":
        hint = "; a name with such a character is written in `backquotes`"
    return source.error(kind, f"{kind} error: unexpected character {character!r}{hint}", (place, place + 1))


def _bad_token(source: Source, text: str, token: Token, accepted: set[str]) -> FormulaError:
    """Return the syntax error for a token that may not stand at its place in the formula `text`.

    `accepted` names the types of token that would have been allowed. For common mistakes, the message has a
    hint.
    """
    is_end = token.type == "$END"
    span = (len(text), len(text) + 1) if is_end else _span(token)
    wanted = [word for name, word in _WORDS.items() if name in accepted]
    actual = "the end" if is_end else repr(str(token)[:_MOST_QUOTED_CHARACTERS])
    cause = f"expected {' or '.join(wanted)}, not {actual}"
    before = text[: span[0]].rstrip()
    if token == "(" and re.search(r"\w$", before):
        cause += "; the functions are reduce, select and accumulate, as in reduce(X,sum)"
    elif token == "[" and re.search(r"\w$", before):
        cause += "; one unit is taken with select(X,[DIMENSION_INSTANCE=[0]])"
    elif token == "," and re.search(r"\[[0-9:,]+$", before):
        cause += "; a list of indexes has no blanks"
    elif token.type in ("NAME", "NUMBER") and source.dialect != "amd":
        cause += "; a name with a dot or a blank is written in `backquotes`"
    return source.error("syntax", f"syntax error: {cause}", span)


@v_args(inline=True)
class _TreeBuilder(Transformer_NonRecursive[Token, Any]):
    """A _TreeBuilder turns Lark's parse tree into nodes. Each public method handles the rule of its name."""

    def __init__(self, source: Source) -> None:
        super().__init__(visit_tokens=False)
        self._source = source

    def name(self, token: Token) -> Word:
        """Return a name as a Word, without any backquotes."""
        return Word(token.strip("`"), _span(token))

    def number(self, token: Token) -> Node:
        """Return the syntax tree node for a number literal. Raise if the number is too large for a float.

        A literal of only digits becomes an int, unless it is extremely long. Any other becomes a float.
        """
        if not math.isfinite(value := float(token)):
            raise self._source.error("limit", "this number is too large", _span(token))
        return Number(
            _span(token), int(token) if token.isdigit() and len(token) <= _MOST_EXACT_DIGITS else value
        )

    def reference(self, name: Word) -> Node:
        """Return the node for a name that stands as an operand."""
        return Reference(name.span, name.text)

    def group(self, start: Token, inner: Node, end: Token) -> Node:
        """Return the node for the bracketed expression `(inner)`, which is `inner` itself.

        Its range in the formula's text is widened to include the brackets `start` and `end`, unless it is a
        number or a name.
        """
        is_leaf = isinstance(inner, Number | Reference)
        return inner if is_leaf else replace(inner, span=(_span(start)[0], _span(end)[1]))

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        """Return the node for `left operator right`."""
        return Binary((left.span[0], right.span[1]), Word(str(operator), _span(operator)), left, right)

    def negation(self, minus: Token, operand: Node) -> Node:
        """Return the node for `-X`, built as `0-X`. Raise in AMD's dialect, which has no unary minus."""
        if self._source.dialect == "amd":
            raise self._source.error(
                "syntax", "syntax error: AMD's dialect has no minus sign; write 0-X", _span(minus)
            )
        return self.binary(Number(_span(minus), 0), minus, operand)

    def reduce(self, start: Token, operand: Node, operation: Token, *rest: Any) -> Node:
        """Return the syntax tree node for a call `reduce(operand,operation,[DIMENSION,...])`.

        `start` is the call's first token. `rest` holds the names of the dimensions, if any, followed by the
        token of the closing bracket.
        """
        *names, end = rest
        span = (_span(start)[0], _span(end)[1])
        dimensions = tuple(map(self._dimension, names))
        return Reduce(span, operand, self.name(operation), dimensions)

    def select(self, start: Token, operand: Node, *rest: Any) -> Node:
        """Return the node for a call `select(operand,[DIMENSION=[indexes],...])`.

        `rest` holds a Pick for each `DIMENSION=[indexes]`, and then the closing bracket. If a dimension is
        given twice, the first counts.
        """
        *written, end = rest
        first = {pick.dimension.text: pick for pick in reversed(written)}
        picks = tuple(pick for pick in written if first[pick.dimension.text] is pick)
        return Select((_span(start)[0], _span(end)[1]), operand, picks)

    def pick(self, dimension: Word, indexes: Token) -> Pick:
        """Parse one `DIMENSION=[indexes]` of a `select` call into a Pick. Raise if it is malformed.

        `indexes` is a list of numbers and inclusive ranges, such as `0,2:4`.
        """
        ranges = []
        for item in indexes.split(","):
            ends = re.fullmatch(r"0*([0-9]{1,9})(?::0*([0-9]{1,9}))?", item)
            if not ends and "." not in item and "e" not in item.lower():
                raise self._source.error("index_out_of_range", "this index is out of range", _span(indexes))
            if not ends or int(ends[1]) > int(ends[2] or ends[1]):
                cause = "syntax error: an index is a whole number, and a range runs upwards"
                raise self._source.error("syntax", cause, _span(indexes))
            ranges.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        is_bracketed = "[" in self._source.text[dimension.span[1] : _span(indexes)[0]]
        written = Word(f"[{indexes}]" if is_bracketed else str(indexes), _span(indexes))
        return Pick(self._dimension(dimension), tuple(ranges), written)

    def accumulate(self, start: Token, counter: Word, mode: Token, end: Token) -> Node:
        """Return the node for `accumulate(counter,mode)`. The mode must be NONE, LOW_RES or HIGH_RES."""
        if mode not in MODES:
            cause = f"no mode '{mode}' of accumulate; there are: {', '.join(MODES)}"
            raise self._source.error("bad_accumulate_mode", cause, _span(mode))
        return Accumulate((_span(start)[0], _span(end)[1]), counter, str(mode))

    def _dimension(self, name: Word) -> Word:
        """Return a dimension's name unchanged. In AMD's dialect, raise unless it is one that AMD defines.

        Formulas in optstat's own dialect may also name the input's dimensions, so they are checked later.
        """
        if self._source.dialect == "amd" and name.text not in AMD_DIMENSIONS:
            raise unknown_dimension(self._source, name, ())
        return name


def unknown_dimension(source: Source, name: Word, table_dimensions: tuple[str, ...]) -> FormulaError:
    """Return the error which says that the formula `source` uses an unknown dimension, `name`.

    The message suggests a similar valid name, or lists all the valid names. These are `table_dimensions` and
    the dimensions of AMD's GPUs.
    """
    prefixed = f"DIMENSION_{name.text.upper()}"
    known = [*table_dimensions, *AMD_DIMENSIONS[1:]]
    hint = (
        suggestion(prefixed if prefixed in known else name.text, known) or f"; there are: {', '.join(known)}"
    )
    return source.error("unknown_dimension", f"unknown dimension '{name.text}'{hint}", name.span)
