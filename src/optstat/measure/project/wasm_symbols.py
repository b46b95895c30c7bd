"""Give the functions of a linked WebAssembly module the symbols that they have in their objects.

wasm-ld writes C++ names demangled, so by those alone no function could be traced to its object.
"""

from collections import defaultdict
from dataclasses import replace

from optstat.code.containers.image import Image
from optstat.code.functions.names import demangled, split_name
from optstat.code.functions.spans import find_spans
from optstat.code.module import Module


class MangledNames:
    """A MangledNames knows the symbols of some WebAssembly objects by their demangled names and sizes."""

    def __init__(self) -> None:
        self._symbols: defaultdict[tuple[str, int], set[str]] = defaultdict(set)

    def add(self, image: Image) -> None:
        """Note the functions of an object, if it is WebAssembly."""
        for span in find_spans(image) if image.container == "wasm" else ():
            if span.symbols and (readable := demangled(span.symbols[0].name)):
                self._symbols[_key(readable, span.size)].add(span.symbols[0].name)

    def restored(self, module: Module) -> Module:
        """Return a linked module in which each function that just one symbol fits has that symbol."""
        if not self._symbols:
            return module
        symbols, names = list(module.pieces["symbol"]), list(module.pieces["name"])
        for index, size in enumerate(module.pieces["code_bytes"]):
            if len(fitting := self._symbols.get(_key(symbols[index] or "", size), set())) == 1:
                (symbols[index],) = fitting
                names[index] = split_name(symbols[index]).function
        return replace(module, pieces=module.pieces | {"symbol": symbols, "name": names})


def _key(readable: str, size: int) -> tuple[str, int]:
    """Return what a function is looked up by. Versions of the demangler differ in blanks, as in `> >`."""
    return readable.replace(" ", ""), size
