"""Fit one name to a width, by writing `…` for the parts of it that say least."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from optstat.model.text.name_parts import NameParts, parts_of
from optstat.model.text.name_syntax import bracketed, follows_a_name, outline

GAP = "…"
Stretch = tuple[int, int]  # the start and the end of some characters of a name
Fits = Callable[[str], bool]

_SHOWN = re.compile(b"\1+")
_FOLDED_QUALIFIERS = re.compile(rf"\){GAP}(?=$| [\[(+→])")
_IS_FILE = re.compile(r"(?!operator).*[./]").match  # as in `libfoo.a(util.o)`
_JOINER = re.compile(r" [+→] ")  # A label may name two functions.
_ITEM_END = re.compile(r", | as | for |,")
# These say what kind of thing it is but not whose, so the function around them belongs to the own name.
_UNNAMED = re.compile(r"\{|'|\$_\d|<lambda_|func\d+$|\d+$|`\d")
# What is brought back first while there is room. Lists inside lists come last, the outer ones first.
_OWNER, _SCOPE, _ARGUMENTS, _QUALIFIERS, _PARAMETERS, _NESTED = range(6)


def names_in(label: str) -> list[str]:
    """Split a label such as `f(int) + g(int)` into two names and what joins them, or else leave it whole."""
    joiner = _JOINER.search(label) and _JOINER.search(outline(label))
    return [label[: joiner.start()], joiner[0], label[joiner.end() :]] if joiner else [label]


def is_compound(parts: NameParts) -> bool:
    """Whether a name has parts to fold. A word, a path or a phrase has none."""
    if parts.separator == ".":
        return bool(parts.arguments)
    has_lists = (parts.arguments or parts.parameters) and not _IS_FILE(parts.own_name)
    return bool(has_lists or parts.role or parts.scopes)


def without_middle(text: str, kept: Sequence[Stretch], fits: Fits) -> str:
    """Return as much of the start and the end of a text as `fits`, and the `kept` stretches between them."""
    view = _View(text, kept)
    # Both ends tell labels apart: the folder or suite, and the file or case.
    for count in range(len(text)):
        place = len(text) - 1 - count // 2 if count % 2 else count // 2
        if not view.show_if([(place, place + 1)], fits):
            break
    return str(view)


def folded(label: str, kept: Sequence[Stretch], fits: Fits) -> str:
    """Return a name with as many of its scopes, arguments and parameters as `fits`, and `…` for the others.

    The own name and the `kept` stretches are always there, so the result may not fit.
    """
    view = _View(label, kept, hides_qualifiers=True)
    offers: list[_Offer] = []
    start = 0
    for place, name in enumerate(names_in(label)):
        if place % 2:
            view.show([(start, start + len(name))])
        else:
            offers += _first_offers(view, start, name, kept)
        start += len(name)
    heapq.heapify(offers)
    is_short = fits(str(view))
    while offers and is_short:
        rank, order, (stretch, *later) = heapq.heappop(offers)
        surface, lists = _surface(label, stretch)
        if view.show_if(surface, fits):
            if later:
                heapq.heappush(offers, (rank, order + 1, later))
            for inner in lists:
                heapq.heappush(offers, _list_offer(label, inner, rank, order))
    return str(view)


# An offer has a rank, an order within the rank, and stretches that are shown one after the other.
_Offer = tuple[int, int, list[Stretch]]


class _View:
    """A _View is a text of which some characters are shown. Each run of hidden ones reads as `…`.

    With `hides_qualifiers`, a hidden `const` after the parameters leaves no such trace.
    """

    def __init__(self, text: str, shown: Sequence[Stretch], *, hides_qualifiers: bool = False) -> None:
        self.text = text
        self._hides_qualifiers = hides_qualifiers
        self._shown = bytearray(len(text))
        self.show(shown)

    def show(self, stretches: Sequence[Stretch]) -> None:
        """Show these stretches too."""
        for start, end in stretches:
            self._shown[start:end] = b"\1" * (end - start)

    def show_if(self, stretches: Sequence[Stretch], fits: Fits) -> bool:
        """Show these stretches too if the text then still fits, and return whether it does."""
        before = self._shown.copy()
        self.show(stretches)
        if fits(str(self)):
            return True
        self._shown = before
        return False

    def __str__(self) -> str:
        runs = [self.text[run.start() : run.end()] for run in _SHOWN.finditer(self._shown)]
        first, last = (GAP * (not end) for end in (self._shown[0], self._shown[-1]))
        text = first + GAP.join(runs) + last if runs else GAP
        return _FOLDED_QUALIFIERS.sub(")", text) if self._hides_qualifiers else text


def _first_offers(view: _View, start: int, name: str, kept: Sequence[Stretch]) -> Iterator[_Offer]:
    """Show what always stays of the `name` at `start` in the view, and yield offers of the rest."""
    parts = parts_of(name)
    end = start + len(name)
    notes = end - len(parts.notes)
    qualifiers = notes - len(parts.qualifiers)
    place = qualifiers - len(parts.parameters + parts.arguments + parts.own_name)
    if not is_compound(parts) or not view.text.startswith(parts.own_name, place):
        view.show([(start, end)])
        return
    view.show([(start, start + len(parts.role)), (notes, end)])
    stays = [(place - len(parts.separator) * bool(parts.scopes), qualifiers)]
    scopes: list[Stretch] = []
    for scope in reversed(parts.scopes):
        stop = place - len(parts.separator)
        place = stop - len(scope)
        scopes.append((place - len(parts.separator) * (len(scopes) + 1 < len(parts.scopes)), stop))
    # A word that is kept would say little without the scope that it is in.
    owner = _owner(parts)
    stays += [
        (first, last)
        for count, (first, last) in enumerate(scopes)
        if count == owner or any(first <= word < last for word, _ in kept)
    ]
    scopes = [scope for scope in scopes if scope not in stays]
    for stretch in stays:
        surface, lists = _surface(view.text, stretch)
        view.show(surface)
        yield from (_list_offer(view.text, inner, _SCOPE, 0) for inner in lists)
    if scopes:
        yield _SCOPE, 0, scopes
    if parts.qualifiers:
        yield _QUALIFIERS, 0, [(qualifiers, notes)]


def _owner(parts: NameParts) -> int | None:
    """Return how many scopes lie between a closure and the function that holds it, or None if it is none."""
    inside_out = [parts.own_name, *reversed(parts.scopes)]
    is_unnamed = [bool(_UNNAMED.match(part)) for part in inside_out]
    if not any(is_unnamed[:2]):
        return None
    named = (
        place - 1
        for place, part in enumerate(inside_out)
        if place and not is_unnamed[place] and not part.startswith("operator()")
    )
    return next(named, None)


def _surface(text: str, stretch: Stretch) -> tuple[list[Stretch], list[Stretch]]:
    """Split a stretch into what lies outside its brackets, with the brackets, and the lists inside them."""
    start, end = stretch
    piece = text[start:end]
    lists = [
        (start + opening + 1, start + closing - 1)
        for opening, closing in bracketed(piece)
        # The words of `{closure#0}` and of MSVC's quotes are a name, and no list.
        if not piece.startswith("<lambda_", opening)
        and closing - opening > len("<T>")
        and (piece[opening] in "<([" or piece.startswith("{lambda(", opening))
    ]
    edges = [start, *(edge for inner in lists for edge in inner), end]
    return list(zip(edges[::2], edges[1::2], strict=True)), lists


def _list_offer(text: str, inner: Stretch, outer_rank: int, order: int) -> _Offer:
    """Return the offer of the items in a pair of brackets, which are part of an offer of `outer_rank`."""
    start, end = inner
    if outer_rank != _SCOPE:
        rank = max(outer_rank + 1, _NESTED) if outer_rank else _ARGUMENTS
    elif not follows_a_name(text, start - 1):  # It is the type of Rust's `<T as Trait>::f`.
        rank = _OWNER
    else:
        rank = _PARAMETERS if text[start - 1] == "(" else _ARGUMENTS
    ends = [start + mark.end() for mark in _ITEM_END.finditer(outline(text[start:end]))]
    return rank, order, list(pairwise([start, *ends, end]))
