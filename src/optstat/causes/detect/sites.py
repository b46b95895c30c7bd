"""Name places in the source so that both versions of a function agree on them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from optstat.code.functions.debug_names import is_same_function
from optstat.code.source.disassembly import Function, Place


class Frame(NamedTuple):
    """A Frame is one line of one function of the source, in terms that hold for the base and the head."""

    function: str  # its own name, or "" for the function that is being explained
    file: str  # without its folder, and as the head calls it
    # The line as the head counts. It is 0 if unknown, and negative for a stretch in which the sources differ.
    line: int


# A Site has a Frame for each level of inlining, outermost first. It is empty if nothing is known.
Site = tuple[Frame, ...]
# A Copy is one inlined copy of a function: the Site of the call, and the function's own name.
Copy = tuple[Site, str]


def has_line(site: Site) -> bool:
    """Return whether the innermost line of a Site is known."""
    return bool(site and site[-1].line)


def plain_places(function: Function) -> dict[Place, Place]:
    """Return, for each Place in a function, that Place without the frames that no source has.

    gcc splits a function into `f` and `f.part.0`, and may then inline the part again. Its DWARF then has
    `f` call itself from the line of its declaration. A real recursion has lines before that of its call.
    """
    places = {instruction.place for instruction in function.instructions}
    self_calls = {place: list(_self_calls(place, function.name)) for place in places}
    recursions = {
        place[depth]
        for place, depths in self_calls.items()
        for depth in depths
        if 0 < place[depth + 1][2] < place[depth][2]
    }

    def plain(place: Place) -> Place:
        dropped = [depth for depth in self_calls[place] if place[depth] not in recursions]
        if not dropped:
            return place
        first, *others = (frame for depth, frame in enumerate(place) if depth not in dropped)
        return (("", *first[1:]), *others)

    return {place: plain(place) for place in places}


def _self_calls(place: Place, symbol: str) -> Iterator[int]:
    """Yield the depth of each frame that inlines its own function, in a Place of the function `symbol`."""
    for depth, ((caller, path, _), (callee, callee_path, _)) in enumerate(pairwise(place)):
        if path == callee_path and (callee == caller or (not depth and is_same_function(callee, symbol))):
            yield depth
