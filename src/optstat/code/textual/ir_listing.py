"""Look up the functions of a file of LLVM IR by their names, in the normal form."""

from optstat.code.containers.marks import BITCODE_MAGICS
from optstat.code.functions.names import split_name
from optstat.code.textual.bitcode import text_of_bitcode
from optstat.code.textual.ir_normal import IrModule, NormalFunction
from optstat.code.textual.ir_syntax import Definition


class IrListing:
    """An IrListing holds the functions of `data`, which is the content of a file of IR as text or bitcode.

    Making one raises OptstatError if the content cannot be read.
    """

    def __init__(self, data: bytes) -> None:
        is_bitcode = data.startswith(BITCODE_MAGICS)
        self._module = IrModule(
            text_of_bitcode(memoryview(data)) if is_bitcode else data.decode("utf-8-sig", "replace")
        )
        self._definitions: dict[str, list[Definition]] = {}
        for definition in self._module.definitions():
            self._definitions.setdefault(split_name(definition.symbol).function, []).append(definition)

    @property
    def names(self) -> list[str]:
        """The names of the functions, in the order of the file. `f.cold.1` counts as a part of `f`."""
        return list(self._definitions)

    def pieces_of(self, name: str) -> dict[str, NormalFunction]:
        """Return the function `name` and its split-off parts, such as `f.cold.1`, sorted by their symbols.

        The result is empty if the file does not define the function.
        """
        definitions = sorted(self._definitions.get(name, ()), key=lambda definition: definition.symbol)
        return {definition.symbol: self._module.normal(definition) for definition in definitions}
