"""Compare one function of two large binaries without decoding all the others."""

import os
from dataclasses import replace

import polars as pl

from optstat.causes.lookup import PairedRow, find_row
from optstat.code.containers.detect import container_of
from optstat.compare.comparison import Comparison, diff
from optstat.compare.match.renames.serials import HAS_SERIAL
from optstat.formats.inputs import read_input
from optstat.formats.reading.options import ReadOptions, cost_cpu
from optstat.model.errors import OptstatError

LEAST_BYTES = 4 << 20  # A smaller file is decoded whole in less time than a second attempt would cost.


def comparison_of_one(base: str, head: str, name: str, options: ReadOptions) -> Comparison | None:
    """Return a Comparison that says the same of the function `name` as the whole one would, or else None.

    Of the other functions it knows only the sizes. None is returned for small files and other kinds of input,
    and wherever the code of other functions could change which row is meant, or what it is paired with.
    """
    wants_more = options.format or options.tables or options.keys or options.salvage or options.sizes_only
    if wants_more or cost_cpu(options.mcpu, options.perf_score, options.metrics):
        return None
    if not (_is_large_elf_file(base) and _is_large_elf_file(head)):
        return None
    try:
        runs = [read_input(source, replace(options, focus=name)).runs[0] for source in (base, head)]
        comparison = diff(*runs, renames=False)
        row = find_row(comparison, name)
    except OptstatError:  # The whole comparison knows better what to say.
        return None
    compared = {name, *(each.metric.name for each in comparison.internal.diffs)}
    return comparison if row and _is_settled(row) and compared.issuperset(options.metrics) else None


def _is_large_elf_file(source: str) -> bool:
    """Return whether an input is a regular ELF file that is worth not decoding."""
    if not (os.path.isfile(source) and os.access(source, os.R_OK)) or os.path.getsize(source) < LEAST_BYTES:
        return False
    with open(source, "rb") as stream:
        return container_of(stream.read(4)) == "elf"


def _is_settled(row: PairedRow) -> bool:
    """Return whether a row is a decoded function whose name alone says what its partner is."""
    if not row.traits.holds_functions or row.state != "matched" or row.same_code is None:
        return False
    for table, place in zip((row.pairing.base, row.pairing.head), row.places, strict=True):
        assert place is not None
        own = {column: table.info(column)[place] for column in ("name", "demangled", "module", "linkage")}
        spelling = pl.DataFrame({"readable": [own["demangled"] or own["name"]], "linkage": [own["linkage"]]})
        if (
            spelling.select(HAS_SERIAL).item()
            or table.info("match_name")[place] is not None
            or (table.info("name") == own["name"]).sum() > 1
            # Source files of one name are numbered by who calls their functions.
            or f"{own['module'].partition('#')[0]}#2" in table.info("module")
        ):
            return False
    return True
