"""Work out which function each span of code belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from optstat.code.containers.image import GLOBAL_SCOPE, Binding
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan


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
    names = [[split_name(symbol.name) for symbol in span.symbols] for span in spans]
    tags: defaultdict[str, set[str]] = defaultdict(set)
    for name in (name for aliases in names for name in aliases if name.tag):
        tags[name.function].add(name.tag)

    def identity(index: int, alias: int = 0) -> tuple[int, str, str]:
        function, tag, _ = names[index][alias]
        # A tag matters only where it tells two functions of one name apart.
        telling_tag = tag if tag and len(tags[function]) > 1 else ""
        return spans[index].symbols[alias].scope, function, telling_tag

    groups: dict[int, SymbolGroup] = {}
    leaders: dict[tuple[int, str, str], SymbolGroup] = {}
    for index, span in enumerate(spans):
        if not span.symbols:
            place = (
                f"{span.address % 2**64:#x}"
                if is_linked
                else f"{span.section.name}+{span.address - span.section.address:#x}"
            )
            groups[index] = SymbolGroup(index, f"<nameless {place}>", GLOBAL_SCOPE, "nameless")
        elif not names[index][0].piece and not names[index][0].tag:
            groups[index] = _group_led_by(index, span, names[index][0].function)
            for alias in range(len(span.symbols)):
                leaders.setdefault(identity(index, alias), groups[index])
    # Tagged whole functions go first, so that their pieces find them.
    for index in sorted(set(range(len(spans))) - groups.keys(), key=lambda i: (bool(names[i][0].piece), i)):
        scope, function, tag = identity(index)
        group = (
            leaders.get((scope, function, tag))
            or leaders.get((GLOBAL_SCOPE, function, tag))
            or _group_led_by(index, spans[index], function)
        )
        groups[index] = leaders[scope, function, tag] = group
    return [groups[index] for index in range(len(spans))]


def _group_led_by(index: int, span: CodeSpan, name: str) -> SymbolGroup:
    """Return a new SymbolGroup, which stands for the function `name` whose main code is `span`.

    `index` is the position of `span` among the file's spans of code. The function's source file and linkage
    (global, local or comdat) are taken from the first symbol of `span`.
    """
    symbol = span.symbols[0]
    if symbol.comdat:
        linkage = "comdat"
    elif symbol.binding == Binding.LOCAL:
        linkage = "local"
    else:
        linkage = "global"
    return SymbolGroup(index, name, symbol.scope, linkage)
