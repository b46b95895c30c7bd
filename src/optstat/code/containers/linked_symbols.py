"""Sort the symbols of a linked Mach-O or PE file, which have no types, into functions and variables."""

import re
from collections.abc import Sequence

from optstat.code.containers.image import Content, Image, Symbol
from optstat.code.containers.section_map import section_map
from optstat.code.ranges.range_map import NO_LABEL

# These name no function or variable, and must not take the place of one that shares their address.
_NAMELESS = re.compile(
    r"""
    # GNU ld's and Go's marks at the ends of sections
    _*(?:(?:data|bss|tls|crt_x.|IAT)_(?:start|end)__|rt_psrelocs_\w+|RUNTIME_PSEUDO_RELOC_LIST\w+|end__)
    | runtime\.(?:e?(?:text|rodata|types|(?:noptr)?(?:data|bss)|pclntab|symtab|covctrs)|end)
    # the constants that compilers name after their contents, and their own labels
    | \?\?_C@.* | _*(?:real|[xyz]mm)@.* | \.L.* | \$SG.* | \$LN.*
    # the tables of imports
    | _*imp_.* | _*(?:NULL_)?IMPORT_DESCRIPTOR.* | \x7f.*
    """,
    re.VERBOSE,
)
_DATA_IN_TEXT = re.compile(r"_*[CD]TOR_LIST__|go[.:]buildid")


def add_symbols(image: Image, symbols: Sequence[Symbol]) -> None:
    """Add each symbol to the image's functions if it lies in code, and to its variables if it lies in data.

    A symbol without a name only says that something starts at its address.
    """
    symbols = sorted(symbols, key=lambda symbol: symbol.address)
    places = section_map(image.sections).label_at([symbol.address for symbol in symbols]).tolist()
    in_text = {symbol.address for symbol in symbols if _DATA_IN_TEXT.fullmatch(symbol.name)}
    for index, (symbol, place) in enumerate(zip(symbols, places, strict=True)):
        if place == NO_LABEL:
            continue
        section = image.sections[place]
        end = section.address + section.size
        is_named = not _NAMELESS.fullmatch(symbol.name)
        if section.content in (Content.CONSTANT, Content.VARIABLE):
            image.variables.append(symbol if is_named else symbol._replace(name=""))
        elif section.content is not Content.CODE or not is_named:
            continue
        elif symbol.address not in in_text:
            fits = symbol.address + symbol.size <= end
            image.functions.append(symbol if fits else symbol._replace(size=0))
        elif symbol.name:
            later = (symbols[at].address for at in range(index, len(symbols)))
            end = min(next((address for address in later if address > symbol.address), end), end)
            image.variables.append(symbol._replace(size=end - symbol.address))
            image.data_in_code.append((symbol.address, end))
