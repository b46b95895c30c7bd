"""Read `choir.versus/v2`, the JSON Lines in which the Choir compiler records run times and compile times."""

from dataclasses import replace
from typing import Any

import polars as pl

from optstat.formats.choir import tables
from optstat.formats.choir.decoding import SystemLines, decoded_systems
from optstat.formats.choir.lines import NATIVE_COLUMN
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.model.building import replacement_warnings
from optstat.model.environment import environment
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, some_of

FORMAT = Format(head_has(rb'"schema"\s*:\s*"choir\.versus/'))


def read(request: Request) -> list[Run]:
    """Read a Choir benchmark file, and return a Run for each system, such as a compiler, that it names."""
    return [_run_of(system, lines) for system, lines in decoded_systems(request.path).items()]


def _run_of(system: str, lines: SystemLines) -> Run:
    """Build the Run of one system from its lines of a Choir file.

    The lines themselves are kept in `Run.native`, so that the Run can be written back without loss.
    """
    built = []
    if "row" in lines.frames:
        built.append(tables.benchmark_table(lines.frames["row"]))
    if "trace" in lines.frames:
        built += [tables.pass_table(lines.frames["trace"]), tables.module_table(lines.frames["trace"])]
    meta: dict[str, Any] = {"system": system}
    if lines.meta:
        hosts, details = (
            "; ".join(dict.fromkeys(line[name] for line in lines.meta)) for name in ("host", "detail")
        )
        meta |= {"host": {"name": hosts}, "detail": details, "environment": environment(platform=hosts)}
    meta["warnings"] = [text for table, count in built for text in replacement_warnings(table.name, count)]
    meta["warnings"] += _left_out(lines)
    native = pl.DataFrame({"line": lines.numbers, NATIVE_COLUMN: lines.texts})
    return replace(standard_run(meta, (table for table, _ in built)), native=native)


def _left_out(lines: SystemLines) -> list[str]:
    """Return warnings that count the figures in a system's lines that are in none of its tables."""
    lost = {}
    if "row" in lines.frames:
        lost["at odds with the metric's own row"] = tables.overruled_figures(lines.frames["row"])
    if "trace" in lines.frames:
        lost["of a pass whose sample came again"] = tables.replaced_effects(lines.frames["trace"])
    lost["in fields that the format does not define"] = lines.undefined["row"] + lines.undefined["trace"]
    return [
        f"passed over {counted(names.total(), 'figure')} {why}: {some_of(names)}"
        for why, names in lost.items()
        if names
    ]
