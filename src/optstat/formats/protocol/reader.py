"""Read a file in optstat's report protocol, which docs/protocol.md defines."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from optstat.formats.protocol.blocks import Block, Blocks, UsualValues, add_line
from optstat.formats.protocol.lines import VECTOR_DIMENSION, Line, Values, parse_line
from optstat.formats.protocol.tables import ReportTables
from optstat.formats.reading.json_lines import numbered_lines, parse_object
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request, read_text
from optstat.model.catalog import STATUSES
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry
from optstat.model.run import Run

FORMAT = Format(head_has(rb'^(\xef\xbb\xbf)?\s*\{.*"(values|declare|meta|table)"\s*:'))
# These fields of the meta say what is wrong or lacking, so a later line adds to them and erases nothing.
_GATHERED = ("warnings", "passed_over", "unreadable")
_USUAL_STATUSES = (None, *STATUSES)
_VALUES = (UsualValues, Values)
_Metas = dict[str | None, dict[str, Any]]
_decode_usual = msgspec.json.Decoder(UsualValues).decode


def read(request: Request) -> list[Run]:
    """Read a file in optstat's JSON Lines report format, and return a Run for each system that it names.

    A system is one of the things to compare, such as a compiler. A file that names none gives one Run.
    """
    declared, metas, blocks = _sorted_lines(request.path)
    if not blocks:
        raise OptstatError(f'{request.path}: no line has "values"')
    # Values that come before any system is named belong to the first system. Such meta belongs to all.
    shared = metas.pop(None)
    metas = metas or {request.system: {}}
    by_system: dict[str | None, list[Block]] = {name: [] for name in metas}
    for system, own in blocks.items():
        by_system[system or next(iter(metas))] += own.values()
    gathered = {name: ReportTables(declared, own) for name, own in by_system.items()}
    if faults := [fault for tables in gathered.values() for fault in tables.faults.values()]:
        place, message = min(faults)
        raise OptstatError(f"{request.path}:{place.line}: {message}")
    return [
        Run(_updated(shared, metas[name]) | {"system": name}, *tables.build())
        for name, tables in gathered.items()
    ]


def _sorted_lines(path: Path) -> tuple[Registry, _Metas, dict[str | None, Blocks]]:
    """Return a file's declarations, the meta of each system, and the Blocks of each system.

    Raise for the first line that is invalid by itself. The system is None until a line names one.
    """
    declared = Registry()
    metas: _Metas = {None: {}}
    blocks: dict[str | None, Blocks] = defaultdict(dict)
    system: str | None = None
    number = 0
    lines = numbered_lines(read_text(path))
    try:
        for number, text in lines:
            line: UsualValues | Line
            try:
                line = _decode_usual(text)
                if line.values.get("status") not in _USUAL_STATUSES or (
                    VECTOR_DIMENSION in line.dims and list in map(type, line.values.values())
                ):
                    line = parse_line(parse_object(text))
            except msgspec.DecodeError:
                line = parse_line(parse_object(text))
            if isinstance(line, _VALUES):
                if add_line(blocks[system], number, line):
                    parse_line(parse_object(text))  # checks the new names, for all lines of the Block
            elif isinstance(line, dict):
                system = line.get("system", system)
                metas[system] = _updated(metas.get(system, {}), line)
            else:
                declared.declare(line)
    except OptstatError as error:
        raise OptstatError(f"{path}:{number}: {error}") from None
    return declared, metas, blocks


def _updated(meta: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Return `meta` with the fields of a `later` line, which replace its own except for warnings and gaps."""
    merged = meta | later
    for name in _GATHERED:
        old, new = meta.get(name), later.get(name)
        if isinstance(old, list) and isinstance(new, list):
            merged[name] = [*old, *(item for item in new if item not in old)]
        elif isinstance(old, dict) and isinstance(new, dict):
            merged[name] = old | new
    return merged
