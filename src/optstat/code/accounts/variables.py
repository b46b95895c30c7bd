"""List the variables of a binary, each with its size and its section."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from optstat.code.containers.image import GLOBAL_SCOPE, Binding, Content, Image, Symbol
from optstat.code.containers.section_map import section_map
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import preferred_first
from optstat.code.ranges.range_map import NO_LABEL
from optstat.model.text.wording import numbered


class Variable(NamedTuple):
    """A Variable is the data at one address, which one or more symbols name."""

    symbols: tuple[Symbol, ...]  # The preferred name comes first.
    size: int
    size_from: str  # Either symbol or estimated.
    section: str | None


def find_variables(image: Image) -> list[Variable]:
    """Return the image's named variables and constants, in which aliases count once.

    Where the format gives symbols no sizes, a variable reaches to the next symbol or to its section's end.
    """
    if not (image.variables or image.thread_locals or image.commons):
        return []
    by_address = _by_address(image.variables)
    sections = image.sections
    places = section_map(sections)
    following = dict(pairwise(by_address))
    variables = []
    for (address, symbols), place in zip(
        by_address.items(), places.label_at(list(by_address)).tolist(), strict=True
    ):
        section = None if place == NO_LABEL else sections[place]
        size, size_from = max(symbol.size for symbol in symbols), "symbol"
        if not size and image.container != "elf" and section and section.content is not Content.OTHER:
            end = section.address + section.size
            size, size_from = min(following.get(address, end), end) - address, "estimated"
        if size > 0 and (names := preferred_first(symbols)):
            variables.append(Variable(names, size, size_from, names[0].section or (section and section.name)))
    for symbols in [*_by_address(image.thread_locals).values(), *([symbol] for symbol in image.commons)]:
        size = max(symbol.size for symbol in symbols)
        if size > 0 and (names := preferred_first(symbols)):
            variables.append(Variable(names, size, "symbol", names[0].section))
    return variables


def variable_columns(
    image: Image, variables: Sequence[Variable], units: Mapping[int, str]
) -> dict[str, list[Any]]:
    """Return the columns of the variable table, as `Module.variables` holds them.

    `units` has the names that static functions gave to the source files of a linked file, by their indexes in
    `image.sources`.
    """
    leading = [variable.symbols[0] for variable in variables]
    units = _with_units_of_variables(image, leading, units) if image.form != "object" else {}
    return {
        "name": [split_name(symbol.name).function for symbol in leading],
        "unit": [units.get(symbol.scope) for symbol in leading],
        "comdat": [symbol.comdat for symbol in leading],
        "variable_bytes": [variable.size for variable in variables],
        "size_from": [variable.size_from for variable in variables],
        "section": [variable.section for variable in variables],
        # A label without a size, such as __bss_start, only happens to be at a variable's address.
        "aliases": [
            " ".join(each.name for each in variable.symbols[1:] if each.size == variable.symbols[0].size)
            or None
            for variable in variables
        ],
        "linkage": [
            "comdat" if symbol.comdat else "local" if symbol.binding == Binding.LOCAL else "global"
            for symbol in leading
        ],
    }


def _by_address(symbols: Sequence[Symbol]) -> dict[int, list[Symbol]]:
    """Return the symbols at each address, in order of address."""
    grouped = defaultdict(list)
    for symbol in sorted(symbols, key=attrgetter("address")):
        grouped[symbol.address].append(symbol)
    return grouped


def _with_units_of_variables(
    image: Image, symbols: Sequence[Symbol], units: Mapping[int, str]
) -> dict[int, str]:
    """Return `units` with a name for each further source file, whose only statics are among `symbols`.

    Files of one name are numbered by what they define, which does not depend on the order of linking.
    """
    defined = defaultdict(list)
    for symbol in symbols:
        if symbol.scope != GLOBAL_SCOPE and symbol.scope not in units:
            defined[symbol.scope].append((symbol.name, symbol.size))
    scopes = [*units, *sorted(defined, key=lambda scope: sorted(defined[scope]))]
    return dict(zip(scopes, numbered([image.sources[scope] for scope in scopes]), strict=True))
