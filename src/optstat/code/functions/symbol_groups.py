"""Which function each span belongs to, and which source a static came from."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from optstat.code.containers.image import GLOBAL_SCOPE, Binding
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan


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
