"""Check that two links of a program have the same instructions, wherever those lie."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from optstat.code.analysis import address_bits, analyse, ops_of
from optstat.code.containers.elf.image import read_elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import Content, Image, Symbol
from optstat.code.decode.instructions import InstructionSet
from optstat.code.decode.isa.by_architecture import instruction_set
from optstat.code.functions.spans import find_spans
from optstat.code.tools import ToolError
from optstat.measure.layouts.padding import PROPERTY_NOTE

_Key = tuple[str, int]  # a function's name and size, which static functions may share


class Original:
    """An Original is a linked ELF file with its symbols, against which other links are checked."""

    def __init__(self, path: Path) -> None:
        self.file = ElfFile(memoryview(path.read_bytes()))
        self._image = read_elf(self.file.data)
        self._functions = _functions(self._image)

    def difference(self, path: Path, rivals: Collection[str]) -> str | None:
        """Return why the linked file at `path` is not another layout of this one, or None if it is.

        Each function must have the same size and instructions, and some must have moved. `rivals` are the
        symbols of which the linker may have chosen another definition, so their operands must also mean the
        same. Where optstat cannot read an instruction set's addresses, only names and sizes are compared.
        """
        file = ElfFile(memoryview(path.read_bytes()))
        image = read_elf(file.data)
        functions = _functions(image)
        if _properties(file) != _properties(self.file):
            return "its notes on protection changed"
        old, new = (Counter({key: len(each[key]) for key in each}) for each in (self._functions, functions))
        changed = [name for name, _ in (old - new) + (new - old)]
        if not changed and self._isa:
            # A linker also fills in numbers that look like no address, such as thread-local offsets.
            suspects = self._with_other_bytes(image, functions)
            changed = [name for name in suspects if name in rivals]
            if suspects and not changed:
                old_ops, new_ops = (ops_of(each, self._isa, suspects) for each in (self._image, image))
                changed = [name for name, _ in Counter(old_ops) - Counter(new_ops)]
        if not changed and self._isa and any(name in rivals for name, _ in functions):
            changed = [name for name, _ in self._hashes - _hashes(image, self._isa) if name in rivals]
        if changed:
            return f"the code of {min(changed)} changed"
        old_places, new_places = (
            {(s.name, s.address) for s in each.functions} for each in (self._image, image)
        )
        return "no function moved" if old_places == new_places else None

    @cached_property
    def _isa(self) -> InstructionSet | None:
        """The decoder of this file's instructions, or None if there is none that finds their addresses."""
        try:
            isa = instruction_set(self._image, self.file.data)
        except ToolError:
            return None
        return isa if isa and isa.can_hash(self._image) else None

    @cached_property
    def _hashes(self) -> Counter[tuple[str, int | None]]:
        assert self._isa
        return _hashes(self._image, self._isa)

    @cached_property
    def _fixed_bits(self) -> list[tuple[_Key, NDArray[np.uint8], NDArray[np.uint8]]]:
        """For each function: its key, its bytes, and a mask of the bits in them that hold no address."""
        assert self._isa
        masks, fixed = address_bits(self._image, self._isa), []
        for symbol in chain.from_iterable(self._functions.values()):
            key = (symbol.name, symbol.size)
            code, mask = _code(self._image, symbol), masks.get(symbol.address)
            if mask is not None and len(mask) >= len(code):
                fixed.append((key, code, ~mask[: len(code)]))
        return fixed

    def _with_other_bytes(self, image: Image, functions: dict[_Key, list[Symbol]]) -> list[str]:
        """Return the names of this file's functions that none of `image` equals, addresses apart.

        `functions` are those of `image`, and have the same keys as this file's.
        """
        return [
            key[0]
            for key, code, mask in self._fixed_bits
            if all(((code ^ _code(image, other)) & mask).any() for other in functions[key])
        ]


def _functions(image: Image) -> dict[_Key, list[Symbol]]:
    """Return the functions of a linked file that have a size, by their names and sizes."""
    functions: dict[_Key, list[Symbol]] = {}
    for symbol in image.functions:
        if symbol.size:
            functions.setdefault((symbol.name, symbol.size), []).append(symbol)
    return functions


def _code(image: Image, function: Symbol) -> NDArray[np.uint8]:
    """Return the bytes of a function, or none if it lies outside the sections of code."""
    for section in image.sections:
        start = function.address - section.address
        if section.content is Content.CODE and 0 <= start <= section.size - function.size:
            return np.frombuffer(section.data, np.uint8, function.size, start)
    return np.empty(0, np.uint8)


def _hashes(image: Image, isa: InstructionSet) -> Counter[tuple[str, int | None]]:
    """Return the name and the `code_hash` of each function that has a size."""
    analysis = analyse(image, isa, find_spans(image))
    return Counter(
        (symbol.name, digest)
        for span, digest in zip(analysis.spans, analysis.hashes, strict=True)
        for symbol in span.symbols
        if symbol.size
    )


def _properties(file: ElfFile) -> list[bytes]:
    return [bytes(file.contents(section)) for section in file.sections if section.name == PROPERTY_NOTE]
