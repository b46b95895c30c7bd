"""Match the symbols of a binary with the definitions in its DWARF."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from optstat.code.containers.image import Image, Symbol
from optstat.code.debug import libdw
from optstat.code.debug.binaries import Binary
from optstat.code.debug.definitions import Definition, Definitions
from optstat.code.debug.dwarf_sections import DwarfSections
from optstat.code.debug.findings import Findings, Origin, Wanted
from optstat.code.debug.inlined import DescribedPiece, inlined_shares
from optstat.code.debug.libdw import Entry
from optstat.code.debug.opening import opened_dwarf
from optstat.code.functions.names import demangled, is_legacy_rust
from optstat.model.query.debug_search import NO_SOURCES
from optstat.model.text.wording import counted, some_of

_THREAD_SECTIONS = (".tdata", ".tbss")


def look_up_in_dwarf(
    binary: Binary,
    code: Sequence[Wanted],
    variables: Sequence[Wanted],
    *,
    with_inlined: bool,
) -> Findings:
    """Return what the DWARF of a binary, or of its debug file, says of this code and these variables."""
    with opened_dwarf(binary) as (dwarf, sections):
        if dwarf is None:  # The debug file has only symbols.
            return Findings([Origin()] * len(code), [Origin()] * len(variables))
        definitions = Definitions(dwarf, with_inlined_calls=with_inlined)
        lookup = _Lookup(binary.image, sections, definitions, code)
        functions = [lookup.function(piece) for piece in code]
        origins = [lookup.origin_of_code(*pair) for pair in zip(code, functions, strict=True)]
        described = [
            DescribedPiece(index, sections.address_of(piece.address), piece.size, function.place)
            for index, (piece, function) in enumerate(zip(code, functions, strict=True))
            if function
        ]
        return Findings(
            origins,
            list(map(lookup.origin_of_variable, variables)),
            definitions.compile_directories(),
            inlined_shares(definitions, described) if with_inlined else [],
            [
                index
                for index, function in enumerate(functions)
                if with_inlined and (function or lookup.inlines_nothing(code[index]))
            ],
            _warnings(binary, lookup, origins),
        )


def _warnings(binary: Binary, lookup: "_Lookup", origins: Sequence[Origin]) -> list[str]:
    """Return a warning if code lacks a source that the debug information was meant to give it."""
    if missing := len(lookup.definitions.missing_split_units):
        cause = f"the .dwo file of {counted(missing, 'unit')} is missing or of another build"
        if binary.path and (package := Path(f"{binary.path}.dwp")).is_file():
            cause += f", and {package} is not read"
        return [f"{cause}, so its functions have the source of their first line, and its variables have none"]
    without = [piece for piece, origin in zip(lookup.code, origins, strict=True) if not origin.file]
    if without and lookup.definitions.functions and len(without) == len(origins):
        return [f"{NO_SOURCES}: the debug information describes none of its functions"]
    if lost := [piece.symbols[0].name for piece in without if piece.symbols and lookup.is_lost(piece)]:
        names = some_of(demangled(name) or name for name in lost)
        return [
            f"the debug information seems damaged: it has {counted(len(lost), 'function')} at a wrong "
            f"address or in no file, and so without a source: {names}"
        ]
    return []


@dataclass
class _Lookup:
    """A _Lookup finds definitions by address, and takes the name as a witness where the address is in doubt.

    A linker leaves the definitions of what it discards at address 0, where firmware has live code. It also
    folds equal functions and constants, whose definitions then share one address.
    """

    image: Image
    sections: DwarfSections
    definitions: Definitions
    code: Sequence[Wanted]

    def function(self, piece: Wanted) -> Entry | None:
        """Return the definition of the function that a piece of code belongs to, if DWARF has one."""
        address = self.sections.address_of(piece.address)
        candidates = self.definitions.functions.get(address, [])
        if not candidates and self.image.architecture == "arm":  # Bit 0 means Thumb.
            candidates = self.definitions.functions.get(address | 1, [])
        return self._chosen(candidates, piece, is_in_doubt=self._may_be_discarded(address))

    def origin_of_code(self, piece: Wanted, function: Entry | None) -> Origin:
        """Return where a piece comes from. Code without a definition, such as assembly, has only lines."""
        address = self.sections.address_of(piece.address)
        if function:
            lacks_arguments = piece.symbols and is_legacy_rust(piece.symbols[0].name)
            return Origin(
                self.definitions.outermost_file(function, address),
                self.definitions.unit_of(function),
                self.definitions.type_arguments_of(function) if lacks_arguments else None,
            )
        if (top := self._unit_at(address)) is None:
            return Origin()
        # The first row at an address opens the function, and any others are of calls inlined into it.
        return Origin(
            next(iter(self.definitions.files_at(top, address)), None), self.definitions.unit_of(top)
        )

    def inlines_nothing(self, piece: Wanted) -> bool:
        """Return whether a piece without a definition is in a unit that would list any inlined call.

        With -gline-tables-only, clang defines only the functions that have one.
        """
        top = self._unit_at(self.sections.address_of(piece.address))
        return top is not None and top.unit not in self._incomplete_units

    def is_lost(self, piece: Wanted) -> bool:
        """Return whether DWARF defines a piece that it gives no source, which no compiler's output does."""
        if function := self.function(piece):
            return not self.definitions.is_artificial(function)
        return any(symbol.name in self._misplaced for symbol in piece.symbols)

    def origin_of_variable(self, variable: Wanted) -> Origin:
        """Return where a variable comes from."""
        symbol = variable.symbols[0]
        if symbol in self._without_address:
            entry = self._chosen(self._by_name.get(_plain(symbol.name), []), variable, is_in_doubt=False)
        else:
            address = self.sections.address_of(variable.address)
            candidates = self.definitions.variables.get(address, [])
            entry = self._chosen(candidates, variable, is_in_doubt=self._may_be_discarded(address))
        return Origin(self.definitions.file_of(entry), self.definitions.unit_of(entry)) if entry else Origin()

    def _may_be_discarded(self, address: int) -> bool:
        return address == 0 and self.image.form != "object"

    def _chosen(self, candidates: list[Definition], wanted: Wanted, *, is_in_doubt: bool) -> Entry | None:
        """Return the one of several definitions that the symbols mean, or None if that cannot be told."""
        if len(candidates) < 2 and not is_in_doubt:
            return candidates[0].entry if candidates else None
        named = [(self.definitions.name_of(each.entry) or "", each) for each in candidates]
        for symbol in wanted.symbols:
            if fitting := [each for name, each in named if _is_named(symbol.name, name)]:
                return self._agreed(fitting, wanted.size)
        if is_in_doubt and wanted.symbols:
            return None
        return self._agreed([each for each in candidates if each.size in (0, wanted.size)], wanted.size)

    def _agreed(self, candidates: list[Definition], size: int) -> Entry | None:
        """Return a definition if those of this size, or all if none has it, agree on their file."""
        entries = [each.entry for each in [each for each in candidates if each.size == size] or candidates]
        files = {file and file.resolved for file in map(self.definitions.file_of, entries)}
        return entries[0] if len(files) == 1 else None

    def _unit_at(self, address: int) -> Entry | None:
        """Return the top entry of the unit whose code includes an address."""
        ranges = self._unit_ranges
        before = bisect_right(ranges, address, key=lambda each: each[0]) - 1
        return ranges[before][2] if before >= 0 and address < ranges[before][1] else None

    @cached_property
    def _incomplete_units(self) -> set[int]:
        return {top.unit for top in self.definitions.missing_split_units}

    @cached_property
    def _misplaced(self) -> set[str | None]:
        """The names of the functions that are defined where none starts, and that were not discarded."""
        starts = {self.sections.address_of(piece.address) for piece in self.code}
        # For discarded code a linker writes 0, an offset from that, or one of the highest addresses.
        lowest, highest = max(min(starts), 2), (1 << self.sections.bits) - 3
        return {
            self.definitions.name_of(each.entry)
            for address, group in self.definitions.functions.items()
            if lowest <= address <= highest and starts.isdisjoint((address, address & ~1))
            for each in group
        }

    @cached_property
    def _unit_ranges(self) -> list[tuple[int, int, Entry]]:
        """The start, end and unit of each range of code that the linker kept, in order."""
        size_at = {self.sections.address_of(piece.address): piece.size for piece in self.code}
        ends = {start + size for start, size in size_at.items()}
        ranges = [(*each, top) for top in self.definitions.units for each in libdw.ranges_of(top)]
        at_zero = [each for each in ranges if each[0] == 0 and 0 in size_at and each[1] in ends]
        # A range from 0 is live only if nothing else could be, and then ends where a function ends.
        live = [each for each in ranges if each[0] > 1] + (at_zero if len(at_zero) == 1 else [])
        # GNU ld points the discarded copies of a function at the one that it keeps, which is the first.
        by_start = {each[0]: each for each in reversed(live)}
        return [by_start[start] for start in sorted(by_start)]

    @cached_property
    def _without_address(self) -> set[Symbol]:
        """The variables that have an address in each thread, or none until they are linked."""
        in_threads = (
            each for each in self.image.variables if (each.section or "").startswith(_THREAD_SECTIONS)
        )
        return {*self.image.thread_locals, *self.image.commons, *in_threads}

    @cached_property
    def _by_name(self) -> dict[str, list[Definition]]:
        """The definitions of the variables that have no fixed address, by name."""
        entries = list(self.definitions.thread_locals)
        if self.image.commons:
            entries += (each.entry for group in self.definitions.variables.values() for each in group)
        by_name = defaultdict(list)
        for entry in entries:
            by_name[self.definitions.name_of(entry) or ""].append(Definition(entry, 0))
        return by_name


def _plain(symbol: str) -> str:
    """Return a symbol's name without the suffixes that compilers add, as in `count.0` and `f.part.1`."""
    return symbol.partition(".")[0]


def _is_named(symbol: str, name: str) -> bool:
    """Return whether a definition of this name may be that of the symbol.

    gcc gives only the plain name of a static C++ function, which its symbol spells after its length.
    """
    if name in (symbol, _plain(symbol)):
        return True
    return symbol.startswith("_Z") and f"{len(name)}{name}" in symbol
