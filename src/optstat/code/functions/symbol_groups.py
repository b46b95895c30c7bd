"""Which function each span belongs to, and which source a static came from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optstat.code.analysis import Analysis
from optstat.code.containers.image import GLOBAL_SCOPE, Binding, Image
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan
from optstat.model.text.wording import numbered


class SymbolGroup(NamedTuple):
    leader: int  # the index of one span, the same for all pieces of a function
    name: str
    scope: int
    linkage: str


def families(spans: Sequence[CodeSpan], is_linked: bool) -> list[SymbolGroup]:
    """A piece joins the function of its name in its own source, or else the global one."""
    names = [[split_name(symbol.name) for symbol in span.symbols] for span in spans]
    tags: defaultdict[str, set[str]] = defaultdict(set)
    for name in (name for aliases in names for name in aliases if name.tag):
        tags[name.function].add(name.tag)

    def identity(index: int, alias: int = 0) -> tuple[int, str, str]:
        function, tag, _ = names[index][alias]
        return spans[index].symbols[alias].scope, function, tag if tag and len(tags[function]) > 1 else ""

    found: dict[int, SymbolGroup] = {}
    leaders: dict[tuple[int, str, str], SymbolGroup] = {}
    for index, span in enumerate(spans):
        if not span.symbols:
            place = (
                f"{span.address % 2**64:#x}"
                if is_linked
                else f"{span.section.name}+{span.address - span.section.address:#x}"
            )
            found[index] = SymbolGroup(index, f"<nameless {place}>", GLOBAL_SCOPE, "nameless")
        elif not names[index][0].piece and not names[index][0].tag:
            found[index] = _family(index, span, names[index][0].function)
            for alias in range(len(span.symbols)):
                leaders.setdefault(identity(index, alias), found[index])
    # Tagged whole functions go first, so that their pieces find them.
    for index in sorted(set(range(len(spans))) - found.keys(), key=lambda i: (bool(names[i][0].piece), i)):
        own = identity(index)
        family = (
            leaders.get(own) or leaders.get((GLOBAL_SCOPE, *own[1:])) or _family(index, spans[index], own[1])
        )
        found[index] = leaders[own] = family
    return [found[index] for index in range(len(spans))]


def _family(index: int, span: CodeSpan, name: str) -> SymbolGroup:
    symbol = span.symbols[0]
    linkage = "comdat" if symbol.comdat else "local" if symbol.binding == Binding.LOCAL else "global"
    return SymbolGroup(index, name, symbol.scope, linkage)


def source_names(image: Image, analysis: Analysis, members: Sequence[SymbolGroup]) -> dict[int, str]:
    """A name for each source of a linked file that has statics, the same whatever the order of linking."""
    scopes = sorted({family.scope for family in members} - {GLOBAL_SCOPE})
    repeats = Counter(image.sources[scope] for scope in scopes)
    marks: dict[int, tuple[set[str], set[str]]] = {
        s: (set(), set()) for s in scopes if repeats[image.sources[s]] > 1
    }
    if marks:
        # Two sources of one name are told apart by the global functions that use their statics.
        starts = np.array([span.address for span in analysis.spans], np.int64)
        is_marked = np.array([family.scope in marks for family in members])
        for family in members:
            if family.scope in marks:
                marks[family.scope][1].add(family.name)
        for sources, targets in analysis.calls:
            caller, callee = (np.searchsorted(starts, side, side="right") - 1 for side in (sources, targets))
            hits = is_marked[callee] & (starts[callee] == targets)
            for user, used in zip(caller[hits].tolist(), callee[hits].tolist(), strict=True):
                if members[user].scope == GLOBAL_SCOPE:
                    marks[members[used].scope][0].add(members[user].name)
        scopes.sort(key=lambda scope: [sorted(names) for names in marks.get(scope, ())])
    return dict(zip(scopes, numbered([image.sources[scope] for scope in scopes]), strict=True))
