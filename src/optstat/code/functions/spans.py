"""Find the spans of code in an Image: one for each address at which a function starts."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate, compress, pairwise
from operator import attrgetter
from typing import Literal, NamedTuple

from optstat.code.containers.image import Content, Image, Section, Symbol
from optstat.code.functions.names import split_name
from optstat.code.ranges.range_map import NO_LABEL, RangeMap
from optstat.model.errors import OptstatError

_address = attrgetter("address")


class CodeSpan(NamedTuple):
    """A CodeSpan is one unbroken stretch of code: a function's main body, or a piece such as `f.cold`."""

    address: int
    size: int
    size_from: Literal["symbol", "unwind", "estimated"]
    section: Section
    symbols: tuple[Symbol, ...]  # The preferred name comes first. Nameless code has none.

    @property
    def end(self) -> int:
        """Return the address just past the span's last byte."""
        return self.address + self.size

    @property
    def code(self) -> memoryview:
        """Return the span's bytes."""
        return self.section.data[self.address - self.section.address : self.end - self.section.address]


def find_spans(image: Image) -> list[CodeSpan]:
    """Return the spans of code in all of the image's code sections, in order of address."""
    functions = sorted(image.functions, key=_address)
    labels = sorted(_labels_of_code(image), key=_address)
    frames = sorted(image.unwind_ranges)
    data_starts = sorted(variable.address for variable in image.variables if variable.size)
    spans = []
    for section in sorted(image.sections, key=_address):
        if section.content is Content.CODE:
            start, end = section.address, section.address + section.size
            spans += _section_spans(
                section,
                _between(functions, start, end),
                _between(labels, start, end),
                dict(frames[bisect_left(frames, (start,)) : bisect_left(frames, (end,))]),
                data_starts[bisect_left(data_starts, start) : bisect_left(data_starts, end)],
            )
    return spans


def _labels_of_code(image: Image) -> list[Symbol]:
    """Return the untyped labels that are not on data, as those of a linker script often are."""
    if not image.data_in_code:
        return image.untyped_labels
    data = RangeMap.of(*zip(*image.data_in_code, strict=True))
    is_code = data.label_at([label.address for label in image.untyped_labels]) == NO_LABEL
    return list(compress(image.untyped_labels, is_code))


def _between(symbols: list[Symbol], start: int, end: int) -> list[Symbol]:
    """Return those of the sorted symbols whose address is at least `start` and less than `end`."""
    return symbols[bisect_left(symbols, start, key=_address) : bisect_left(symbols, end, key=_address)]


def _section_spans(
    section: Section,
    functions: list[Symbol],
    labels: list[Symbol],
    frames: dict[int, int],
    data_starts: list[int],
) -> list[CodeSpan]:
    """Split one code section into spans, one for each address at which a function or a part of one starts.

    `functions` and `labels` are the section's function symbols and untyped symbols. `frames` maps the start
    of each range in the unwind tables to its end, and `data_starts` has the addresses at which data begins
    among the code. A span takes its size from its symbol, or else from an unwind range; failing both, it
    reaches to the next span, the next data or the section's end.
    """
    sized = [symbol for symbol in functions if symbol.size]
    starts = [symbol.address for symbol in sized]
    reach = list(accumulate([symbol.address + symbol.size for symbol in sized], max))

    def is_inside_function(address: int) -> bool:
        before = bisect_right(starts, address)
        return before > 0 and address < reach[before - 1]

    by_address: defaultdict[int, list[Symbol]] = defaultdict(list)
    for symbol in sized:
        by_address[symbol.address].append(symbol)
    # Without a size of its own, a symbol inside a function is a second entry to it and not more code.
    for symbol in [*(symbol for symbol in functions if not symbol.size), *labels]:
        if symbol.address in by_address or not is_inside_function(symbol.address):
            by_address[symbol.address].append(symbol)
    named = sorted(by_address)
    for start, end in frames.items():
        if start not in by_address and end > start and not is_inside_function(start):
            # The frame of a signal trampoline starts a byte before its symbol.
            following = bisect_left(named, start)
            if following == len(named) or named[following] >= end:
                by_address[start] = []

    section_end = section.address + section.size
    spans: list[CodeSpan] = []
    for address, limit in pairwise([*sorted(by_address), section_end]):
        symbols = by_address[address]
        size = symbols[0].size if len(symbols) == 1 else max([symbol.size for symbol in symbols], default=0)
        if not 0 <= size <= section_end - address:
            raise OptstatError(f"damaged: '{symbols[0].name}' reaches past the end of '{section.name}'")
        names = preferred_first(symbols)
        if size:
            spans.append(CodeSpan(address, size, "symbol", section, names))
            continue
        if (next_data := bisect_right(data_starts, address)) < len(data_starts):
            limit = min(limit, data_starts[next_data])
        if frames.get(address, 0) > address:
            spans.append(CodeSpan(address, min(frames[address], limit) - address, "unwind", section, names))
        else:
            spans.append(CodeSpan(address, limit - address, "estimated", section, names))
    return spans


def preferred_first(symbols: list[Symbol]) -> tuple[Symbol, ...]:
    """Sort the symbols that share one address, so that the best name for what lies there comes first.

    Symbols with an empty or repeated name are dropped. The order does not depend on that of the symbol table,
    so that every build picks the same alias.
    """
    if len(symbols) == 1 and symbols[0].name:
        return (symbols[0],)
    named = {symbol.name: symbol for symbol in symbols if symbol.name}
    if len(named) < 2:
        return tuple(named.values())

    def rank(symbol: Symbol) -> tuple[bool, bool, bool, int, str]:
        is_piece = bool(split_name(symbol.name).piece)
        return not symbol.size, is_piece, "@" in symbol.name, symbol.binding, symbol.name

    return tuple(sorted(named.values(), key=rank))
