"""Tell which function lies at a place in a program or library, without decoding any instruction."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.image import read_elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import Binding, NoCodeError, Symbol, mapped
from optstat.code.debug.debug_files import SYSTEM_FOLDER, build_id, places_by_build_id
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan, find_spans
from optstat.code.functions.symbol_groups import symbol_groups
from optstat.model.errors import OptstatError

_KEPT_FILES = 256


@dataclass(frozen=True, eq=False)
class Symbols:
    """A Symbols says where the functions of one linked file lie. It is empty if the file cannot be read."""

    # Each row has the offsets in the file at which a span of code starts and ends, in ascending order.
    extents: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    names: tuple[str, ...] = ()  # the function that each of those spans belongs to
    by_symbol: Mapping[str, str] = field(default_factory=dict)  # the function of each alias and piece
    bodies: Mapping[str, tuple[str, int]] = field(default_factory=dict)  # each function's symbol and size
    code_digest: str | None = None  # It is the same for a copy of the file, even a stripped one.

    def functions_at(self, offsets: Iterable[int]) -> list[str | None]:
        """Return the function at each of these offsets in the file, or None where there is no symbol."""
        places = np.fromiter(offsets, np.int64)
        if not self.names:
            return [None] * len(places)
        spans = np.searchsorted(self.extents[:, 0], places, side="right") - 1
        spans[places >= self.extents[spans, 1]] = -1
        return [self.names[span] if span >= 0 else None for span in spans.tolist()]

    def function_of(self, symbol: str) -> str:
        """Return the function that a symbol stands for or is a piece of."""
        bare = symbol.partition("@")[0]
        return self.by_symbol.get(symbol) or self.by_symbol.get(bare) or split_name(bare).function


NO_SYMBOLS = Symbols()


def symbols_of(path: Path, *, is_compared: bool) -> Symbols:
    """Return the functions of the file that is now at `path`.

    If the file `is_compared`, they are named as in the `function` table. Otherwise the plainest alias is
    taken, such as `malloc` for `__libc_malloc`.
    """
    try:
        status = path.stat()
    except OSError:
        return NO_SYMBOLS
    return _read(path, (status.st_ino, status.st_size, status.st_mtime_ns), is_compared)


@lru_cache(_KEPT_FILES)
def _read(path: Path, _version: tuple[int, ...], is_compared: bool) -> Symbols:
    """Read the functions of a file. `_version` tells apart the files that have been at this path."""
    try:
        data = mapped(path)
        file, image = ElfFile(data), read_elf(data)
        if image.form == "stripped":
            image.functions += _functions_in_debug_file(file)
        spans = find_spans(image)
    except (OSError, ValueError, OptstatError, NoCodeError):
        return NO_SYMBOLS
    groups = symbol_groups(spans, is_linked=True)
    code = [header for header in file.sections if header.flags & elf.SHF_EXEC]
    shifts = {header.address: header.offset - header.address for header in code if header.size}
    named = [
        (span, spans[group.leader], group.name if is_compared else _plainest_name(spans[group.leader]))
        for span, group in zip(spans, groups, strict=True)
        if span.symbols
    ]
    named.sort(key=lambda entry: entry[0].address + shifts[entry[0].section.address])
    starts = np.array([span.address + shifts[span.section.address] for span, _, _ in named], np.int64)
    return Symbols(
        np.column_stack([starts, starts + np.array([span.size for span, _, _ in named], np.int64)]),
        tuple(name for _, _, name in named),
        {symbol.name: name for span, _, name in named for symbol in span.symbols},
        {name: (body.symbols[0].name, body.size) for _, body, name in named},
        "".join(xxh3_64_hexdigest(file.contents(header)) for header in code),
    )


def _plainest_name(span: CodeSpan) -> str:
    """Return the name by which a programmer would know the code, among those of all its symbols."""

    def rank(name: str) -> tuple[bool, int, int, str]:
        return "@" in name, len(name) - len(name.lstrip("_")), len(name), name

    return split_name(min((symbol.name for symbol in span.symbols), key=rank).partition("@")[0]).function


def _functions_in_debug_file(file: ElfFile) -> list[Symbol]:
    """Return the function symbols in the debug file that is installed for a stripped file, if any."""
    if not (places := places_by_build_id(build_id(file), [SYSTEM_FOLDER])):
        return []
    with suppress(OSError, ValueError, OptstatError):
        debug = ElfFile(mapped(places[0]))
        table = debug.symbols(debug.find(elf.SHT_SYMTAB))
        return [
            Symbol(
                table.names[index].partition("@@")[0],
                int(table.value[index]),
                int(table.size[index]),
                Binding.LOCAL if table.binding[index] == elf.STB_LOCAL else Binding.GLOBAL,
            )
            for index in np.flatnonzero((table.type == elf.STT_FUNC) & (table.section > 0))
        ]
    return []
