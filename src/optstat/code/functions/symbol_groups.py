"""Work out which function each span of code belongs to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from optstat.code.containers.image import GLOBAL_SCOPE, Binding
from optstat.code.functions.names import SplitName, split_name
from optstat.code.functions.spans import CodeSpan

_LINKAGES = dict.fromkeys(Binding, "global") | {Binding.LOCAL: "local"}


class SymbolGroup(NamedTuple):
    """A SymbolGroup identifies one function, to which its main body and its compiler-made pieces belong."""

    leader: int  # The index of one span, the same for all pieces of the function.
    name: str
    scope: int  # As in Symbol.
    linkage: str  # One of global, local, comdat and nameless.


def symbol_groups(spans: Sequence[CodeSpan], is_linked: bool) -> list[SymbolGroup]:
    """Return the function that each span belongs to, in the order of the spans.

    A split-off part such as `f.cold` belongs to the `f` of its own source file, or else to the global `f`. A
    span without a symbol is a function by itself. It is named after its address if the file `is_linked`, and
    otherwise after its section and offset.
    """
    groups: dict[int, SymbolGroup] = {}
    suffixed: dict[int, SplitName] = {}  # the preferred name of each span in which it has a tag or a piece
    for index, span in enumerate(spans):
        if not span.symbols:
            groups[index] = SymbolGroup(index, _nameless(span, is_linked), GLOBAL_SCOPE, "nameless")
        elif "." in (name := span.symbols[0].name) and (split := split_name(name)).function != name:
            suffixed[index] = split
        else:
            groups[index] = _group_led_by(index, span, name)
    if suffixed:
        _add_suffixed(groups, spans, suffixed)
    return [groups[index] for index in range(len(spans))]


def _nameless(span: CodeSpan, is_linked: bool) -> str:
    """Return the name that stands for a span without a symbol."""
    if is_linked:
        return f"<nameless {span.address % 2**64:#x}>"
    return f"<nameless {span.section.name}+{span.address - span.section.address:#x}>"


def _add_suffixed(
    groups: dict[int, SymbolGroup], spans: Sequence[CodeSpan], suffixed: Mapping[int, SplitName]
) -> None:
    """Add the function of each span that has a `suffixed` name to `groups`, which has those of the others."""
    tags: defaultdict[str, set[str]] = defaultdict(set)
    aliases = [split_name(alias.name) for span in spans for alias in span.symbols[1:]]
    for name in (*suffixed.values(), *aliases):
        if name.tag:
            tags[name.function].add(name.tag)

    def identity(scope: int, name: SplitName) -> tuple[int, str, str]:
        # A tag matters only where it tells two functions of one name apart.
        return scope, name.function, name.tag if name.tag and len(tags[name.function]) > 1 else ""

    leaders: dict[tuple[int, str, str], SymbolGroup] = {}
    for index, group in groups.items():
        if symbols := spans[index].symbols:
            leaders.setdefault((group.scope, group.name, ""), group)
            for alias in symbols[1:]:
                leaders.setdefault(identity(alias.scope, split_name(alias.name)), group)
    # Tagged whole functions go first, so that their pieces find them.
    for index in sorted(suffixed, key=lambda index: bool(suffixed[index].piece)):
        _, function, tag = own = identity(spans[index].symbols[0].scope, suffixed[index])
        groups[index] = leaders[own] = (
            leaders.get(own)
            or leaders.get((GLOBAL_SCOPE, function, tag))
            or _group_led_by(index, spans[index], function)
        )


def _group_led_by(index: int, span: CodeSpan, name: str) -> SymbolGroup:
    """Return a new SymbolGroup, which stands for the function `name` whose main code is `span`.

    `index` is the position of `span` among the file's spans of code. The function's source file and linkage
    (global, local or comdat) are taken from the first symbol of `span`.
    """
    symbol = span.symbols[0]
    return SymbolGroup(index, name, symbol.scope, "comdat" if symbol.comdat else _LINKAGES[symbol.binding])
