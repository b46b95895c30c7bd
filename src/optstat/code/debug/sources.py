"""Give each piece of code and each variable of a binary the source file that its debug information names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from optstat.code.accounts.variables import Variable
from optstat.code.debug.binaries import Binary
from optstat.code.debug.findings import DamagedDebugError, Findings, Origin, Share, Wanted
from optstat.code.debug.paths import SourceFile, source_names
from optstat.code.functions.spans import CodeSpan
from optstat.code.tools import ToolError
from optstat.model.errors import OptstatError
from optstat.model.query.debug_search import NO_SOURCES

Columns = dict[str, list[Any]]
_NOT_INLINED = "[not inlined]"


@dataclass(frozen=True)
class Sources:
    """A Sources holds the columns that debug information adds to the pieces and the variables of a Module.

    `inlined` has a row for each piece and function that was inlined into it, if that was asked for.
    """

    pieces: Columns = field(default_factory=dict)
    variables: Columns = field(default_factory=dict)
    inlined: Columns = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def sources_of(
    binary: Binary,
    spans: Sequence[CodeSpan],
    pieces: Columns,
    variables: Sequence[Variable],
    *,
    with_inlined: bool,
) -> Sources:
    """Return the sources of a binary's variables and of its spans of code, whose columns are `pieces`.

    Debug information that cannot be read gives a warning, and no sources.
    """
    if not (binary.debug_file or binary.has_own_dwarf):
        return Sources()
    # Most inputs have no debug information, and need not wait for these.
    from optstat.code.debug.dwarf_lookup import look_up_in_dwarf
    from optstat.code.debug.pdb_lookup import look_up_in_pdb

    sizes = pieces["code_bytes"]
    code = [Wanted(span.address, size, span.symbols) for span, size in zip(spans, sizes, strict=True)]
    stored = [Wanted(each.symbols[0].address, each.size, each.symbols) for each in variables]
    try:
        if binary.debug_file and binary.has_pdb:
            found = look_up_in_pdb(binary.data, binary.debug_file, code, len(stored))
        else:
            found = look_up_in_dwarf(binary, code, stored, with_inlined=with_inlined)
    except (DamagedDebugError, OptstatError) as error:
        place = f" in {binary.debug_file}" if binary.debug_file else ""
        return Sources(warnings=[f"{NO_SOURCES}, since the debug information{place} is damaged: {error}"])
    except (ToolError, OSError) as error:
        return Sources(warnings=[f"{NO_SOURCES}: {error}"])
    names = _names_of_files(found)

    def columns(origins: Sequence[Origin]) -> Columns:
        is_linked = binary.image.form != "object"  # An object is its own compile unit.
        units = {"compile_unit": [names[origin.unit] for origin in origins]} if is_linked else {}
        return {"source": [names[origin.file] for origin in origins], **units}

    inlined = _inlined_columns(found, pieces, names) if with_inlined and found.described else {}
    code_columns = columns(found.code) | {"type_arguments": [each.type_arguments for each in found.code]}
    return Sources(code_columns, columns(found.variables), inlined, found.warnings)


def _names_of_files(found: Findings) -> dict[SourceFile | None, str | None]:
    """Return the name of each file that was found."""
    files = {
        file for origin in (*found.code, *found.variables) for file in (origin.file, origin.unit) if file
    }
    inlined = {share.file for share in found.inlined if share.file}
    return {None: None} | source_names(files, found.directories, further=inlined)


def _inlined_columns(found: Findings, pieces: Columns, names: dict[SourceFile | None, str | None]) -> Columns:
    """Return a row for each share of an inlined function, and one for the rest of each described piece."""
    rest = {piece: pieces["code_bytes"][piece] for piece in found.described}
    for share in found.inlined:
        rest[share.piece] -= share.size
    shares = [*found.inlined, *(Share(piece, _NOT_INLINED, None, size, 0) for piece, size in rest.items())]
    return {
        "leader": [pieces["leader"][share.piece] for share in shares],
        "name": [share.name for share in shares],
        "source": [names[share.file] for share in shares],
        "code_bytes": [share.size for share in shares],
        "inlined_calls": [share.calls for share in shares],
    }
