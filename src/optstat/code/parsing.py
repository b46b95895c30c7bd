"""Take a binary apart into its functions, without measuring them."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.code.containers.image import Image
from optstat.code.debug.binaries import Binary, read_binary
from optstat.code.decode.instructions import InstructionSet
from optstat.code.decode.isa.by_architecture import instruction_set
from optstat.code.functions.spans import CodeSpan, find_spans
from optstat.code.functions.symbol_groups import SymbolGroup, symbol_groups
from optstat.code.reuse import memory
from optstat.code.tools import ToolError
from optstat.code.unlisted_functions import add_unlisted_functions


@dataclass(frozen=True)
class Parsed:
    """A Parsed is a binary with its spans of code, the function that each belongs to, and its decoder.

    Without a decoder, `why_undecoded` says what is missing. `debug_files` are those that the user named.
    """

    binary: Binary
    debug_files: tuple[Path, ...]
    isa: InstructionSet | None
    why_undecoded: str | None
    spans: list[CodeSpan]
    groups: list[SymbolGroup]


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Turn off Python's cycle collector for the duration.

    Symbols and spans form no cycles, yet scanning them again and again takes a fifth of the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_cycle_collection()
def parsed(data: memoryview, path: Path | None = None, debug_files: Sequence[Path] = ()) -> Parsed:
    """Parse the object or linked file whose bytes are `data`. Raise NoCodeError if it holds no code.

    Its separate debug file is looked for only if its `path` is given, and among `debug_files`.
    """
    earlier = memory().parsed
    for known in earlier:
        is_same_file = path and known.binary.path and path.absolute() == known.binary.path.absolute()
        if is_same_file and known.debug_files == tuple(debug_files) and _is_whole_file(data, known.binary):
            return known
    binary = read_binary(data, path, debug_files)
    image, isa, why_undecoded = binary.image, None, None
    try:
        if (isa := instruction_set(image, data)) is None:
            why_undecoded = f"no decoder for {image.architecture}"
    except ToolError as error:
        why_undecoded = str(error)
    add_unlisted_functions(image, isa)
    image.relocations.sort(key=lambda relocation: relocation.site)
    if earlier and have_same_symbols(earlier[-1].binary.image, image):
        spans, groups = _moved_to(image, earlier[-1]), earlier[-1].groups
    else:
        spans = find_spans(image)
        groups = symbol_groups(spans, image.form != "object")
    result = Parsed(binary, tuple(debug_files), isa, why_undecoded, spans, groups)
    if image.form != "object":
        earlier[:] = [*earlier[-1:], result]
    return result


def have_same_symbols(old: Image, new: Image) -> bool:
    """Return whether two linked ELF files differ in nothing but the contents of their sections."""

    def outline(image: Image) -> Image:
        sections = [replace(section, data=memoryview(b"")) for section in image.sections]
        return replace(image, sections=sections, layout=None, warnings=[])

    is_plain = new.container == "elf" and new.form != "object" and not old.arm and not new.arm
    return is_plain and outline(old) == outline(new)


def _is_whole_file(data: memoryview, binary: Binary) -> bool:
    """Return whether `data` and a binary's bytes are both all of its file, and no member of an archive."""
    return binary.path is not None and len(data) == len(binary.data) == binary.path.stat().st_size


def _moved_to(image: Image, twin: Parsed) -> list[CodeSpan]:
    """Return the spans of a file with the same symbols as `image`, set to hold the code of `image`."""
    sections = dict(zip(map(id, twin.binary.image.sections), image.sections, strict=True))
    return [
        CodeSpan(address, size, size_from, sections[id(section)], symbols)
        for address, size, size_from, section, symbols in twin.spans
    ]
