"""Read a file in optstat's report protocol, which docs/protocol.md defines."""

from typing import Any

from optstat.formats.protocol.lines import Values, parse_line
from optstat.formats.protocol.tables import ReportTables
from optstat.formats.reading.json_lines import numbered_lines, parse_object
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request, read_text
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry
from optstat.model.run import Run

FORMAT = Format(head_has(rb'^(\xef\xbb\xbf)?\s*\{.*"(values|declare|meta|table)"\s*:'))
# These fields of the meta say what is wrong or lacking, so a later line adds to them and erases nothing.
_GATHERED = ("warnings", "passed_over", "unreadable")


def read(request: Request) -> list[Run]:
    """Read a file in optstat's JSON Lines report format, and return a Run for each system that it names.

    A system is one of the things to compare, such as a compiler. A file that names none gives one Run.
    """
    declared = Registry()
    metas: dict[str | None, dict[str, Any]] = {None: {}}
    lines: list[tuple[int, str | None, Values]] = []
    system: str | None = None
    number = 0
    text = read_text(request.path)
    try:
        for number, source in numbered_lines(text):
            line = parse_line(parse_object(source))
            if isinstance(line, Values):
                lines.append((number, system, line))
            elif isinstance(line, dict):
                system = line.get("system", system)
                metas[system] = _updated(metas.get(system, {}), line)
            else:
                declared.declare(line)

        # Values that come before any system is named belong to the first system. Such meta belongs to all.
        shared = metas.pop(None)
        metas = metas or {request.system: {}}
        gathered = {name: ReportTables(declared) for name in metas}
        first = next(iter(metas))
        for number, system, values in lines:  # noqa: B007 - the error below names it
            gathered[system or first].add(values)
    except OptstatError as error:
        raise OptstatError(f"{request.path}:{number}: {error}") from None
    if not lines:
        raise OptstatError(f'{request.path}: no line has "values"')
    return [
        Run(_updated(shared, metas[name]) | {"system": name}, *tables.build())
        for name, tables in gathered.items()
    ]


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
