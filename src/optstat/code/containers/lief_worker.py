"""Read the loader's tables of linked files with LIEF, as a process that `loader_tables` starts.

Each request on standard input is a pickle of a format's name, a file's bytes and one number. Each answer is a
pickle of the tables. Whatever LIEF cannot read ends the process.
"""

import pickle
import signal
import sys
from uuid import UUID

import lief

from optstat.code.containers.image import name_text
from optstat.code.containers.loader_tables import MachOTables, PdbReference, PeTables, UnwindEntry

_MOST_SECONDS = 120
_ARM64_FRAGMENT = lief.PE.RuntimeFunctionAArch64.PACKED_FLAGS.PACKED_FRAGMENT
_ARM64_END_OF_OWN_CODES = 0xE5  # The unwind codes after this one are those of the fragment's function.
_POINTER_RELOCATIONS = (lief.PE.RelocationEntry.BASE_TYPES.HIGHLOW, lief.PE.RelocationEntry.BASE_TYPES.DIR64)


def main() -> None:
    """Answer requests until standard input ends."""
    lief.logging.disable()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        container, data, number = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)  # The signal ends the process, even inside LIEF.
        tables = macho_tables(data, number) if container == "macho" else pe_tables(data, number)
        pickle.dump(tables, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def macho_tables(data: bytes, base: int) -> MachOTables:
    """Return the tables of the linked Mach-O file whose header is loaded at `base`."""
    config = lief.MachO.ParserConfig.deep
    config.parse_dyld_rebases = False  # Only chained fixups keep a pointer's value anywhere but in its place.
    slices = lief.MachO.parse(data, config)
    if slices is None or (binary := slices.at(0)) is None:
        raise ValueError("LIEF cannot parse the file")
    slots: dict[int, str | int] = {
        each.address: each.target
        for each in binary.relocations
        if isinstance(each, lief.MachO.RelocationFixup)
    }
    slots |= {
        each.address: _text(each.symbol.name).removeprefix("_") for each in binary.bindings if each.symbol
    }
    exports = [
        (_text(symbol.name).removeprefix("_"), base + export.address)
        for symbol in binary.exported_symbols
        if (export := symbol.export_info) and export.kind == export.KIND.REGULAR and not export.alias
    ]
    starts = binary.function_starts.functions if binary.function_starts else []
    return MachOTables([base + start for start in starts], exports, slots)


def pe_tables(data: bytes, pointer_bytes: int) -> PeTables:
    """Return the tables of a PE file, whose addresses take `pointer_bytes` each."""
    config = lief.PE.ParserConfig()
    config.parse_exceptions, config.parse_rsrc, config.parse_signature = True, False, False
    if (binary := lief.PE.parse(data, config)) is None:
        raise ValueError("LIEF cannot parse the file")
    tables = PeTables()
    libraries: list[tuple[int, lief.PE.Import | lief.PE.DelayImport]] = [
        *((library.import_address_table_rva, library) for library in binary.imports),
        *((library.iat, library) for library in binary.delay_imports),
    ]
    for first_slot, library in libraries:
        prefix = _text(library.name).lower()
        names = (f"{prefix}#{e.ordinal}" if e.is_ordinal else _text(e.name) for e in library.entries)
        tables.imports.append({first_slot + at * pointer_bytes: name for at, name in enumerate(names)})
    if exported := binary.get_export():
        tables.exports = [(_text(e.name), e.address) for e in exported.entries if not e.is_forwarded]
    tables.unwind_entries = [entry for each in binary.exceptions if (entry := _unwind_entry(each))]
    tables.pointers = [
        each.address
        for block in binary.relocations
        for each in block.entries
        if each.type in _POINTER_RELOCATIONS
    ]
    if pdb := binary.codeview_pdb:
        tables.pdb = PdbReference(_text(pdb.filename), UUID(pdb.guid).bytes_le, pdb.age)
    tables.is_hybrid = bool(binary.load_configuration and binary.load_configuration.chpe_metadata_pointer)
    return tables


def _unwind_entry(entry: lief.PE.ExceptionInfo) -> UnwindEntry | None:
    """Return the range of code that an entry of .pdata describes, or None for an unknown processor."""
    if isinstance(entry, lief.PE.RuntimeFunctionX64):
        parent = entry.unwind_info and entry.unwind_info.chained
        return UnwindEntry(entry.rva_start, entry.rva_end, parent.rva_start if parent else None)
    if not isinstance(entry, lief.PE.RuntimeFunctionAArch64):
        return None
    # A fragment does not say whose it is, but Microsoft's compiler puts it right after the part before it.
    is_fragment = entry.flag == _ARM64_FRAGMENT or (
        isinstance(entry, lief.PE.unwind_aarch64.UnpackedFunction)
        and _is_arm64_fragment(bytes(entry.unwind_code))
    )
    return UnwindEntry(entry.rva_start, entry.rva_end, entry.rva_start - 1 if is_fragment else None)


def _is_arm64_fragment(codes: bytes) -> bool:
    """Return whether the unwind codes of a prologue go on into those of another part of the function."""
    at = 0
    while at < len(codes) and codes[at] not in (0xE4, _ARM64_END_OF_OWN_CODES):
        at += 2 if 0xC0 <= codes[at] < 0xE0 else {0xE0: 4, 0xE2: 2, 0xE7: 3}.get(codes[at], 1)
    return at < len(codes) and codes[at] == _ARM64_END_OF_OWN_CODES


def _text(name: str | bytes) -> str:
    """Return a name from LIEF as text. It gives bytes where they are not valid UTF-8."""
    return name if isinstance(name, str) else name_text(name)


if __name__ == "__main__":
    main()
