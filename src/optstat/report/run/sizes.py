"""Lay out the sizes of a Run's linked files, and choose what `show` says of sections and variables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from optstat.model.catalog import FILE_SIZE, FIRMWARE_SIZES, LOADED_SIZE, traits_of
from optstat.model.meta import meta_of
from optstat.model.query.file_sizes import PARTS, FileSizes, accounts_for_files, file_sizes
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.text.figures import share
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span

SIZE_TITLES = {FILE_SIZE: "file", LOADED_SIZE: "loaded", **FIRMWARE_SIZES}
UNLINKED = "unlinked_file_bytes"  # the field of the objects and archives beside linked files, in JSON
PART_TITLES = dict(zip(PARTS, ("code", "data", "unwind tables", "debug information", "other"), strict=True))


def size_heading(*sides: FileSizes) -> Heading:
    """Return the heading of the sizes of linked files, which counts them unless one is all there is."""
    files = max(side.files for side in sides)
    is_whole = files == 1 and not any(side.unlinked for side in sides)
    return Heading("Size" if is_whole else f"Size of {counted(files, 'linked file')}", stays_open=True)


def unlinked_line(sides: Sequence[FileSizes], figures: Sequence[Cell]) -> list[Block]:
    """Return a line that names the objects and archives beside the linked files before `figures`, if any."""
    names = dict.fromkeys(name for side in sides for name in side.unlinked)
    return (
        [Paragraph([f"not linked, and not counted above: {some_of(names)}; ", *figures], 1)] if names else []
    )


def size_blocks(run: Run) -> list[Block]:
    """Return the section that divides a Run's linked files into code, data and the like, if it has any."""
    if (sizes := file_sizes(run)) is None:
        return []
    rows: list[list[Cell]] = [
        [title, *(cell for name in sizes.parts for cell in _part_cells(sizes, name, part))]
        for part, title in PART_TITLES.items()
    ]
    totals = (cell for name in sizes.parts for cell in (Span(f"{sizes.totals[name]:,}", "strong"), ""))
    rows.append([Span("total", "strong"), *totals])
    titles = (title for name in sizes.parts for title in (SIZE_TITLES[name], "share"))
    blocks: list[Block] = [
        size_heading(sizes),
        Grid([GridColumn("bytes", "word"), *map(GridColumn, titles)], rows),
    ]
    if memories := [
        f"{title} {sizes.totals[n]:,} B" for n, title in FIRMWARE_SIZES.items() if n in sizes.totals
    ]:
        blocks.append(Paragraph([Span("; ".join(memories), "strong")], indent=1))
    return blocks + unlinked_line([sizes], [f"{sum(sizes.unlinked.values()):,} B"])


def _part_cells(sizes: FileSizes, metric: str, part: str) -> list[Cell]:
    """Return the bytes of one part of a size, and their share of the whole."""
    value, whole = sizes.parts[metric][part], sizes.totals[metric]
    return [f"{value:,}", Span(share(value / whole) if value else "", "faint")]


def size_entry(run: Run) -> dict[str, Any] | None:
    """Return the object `size` of a Run in JSON, or None if it has no linked file."""
    if (sizes := file_sizes(run)) is None:
        return None
    entry: dict[str, Any] = {"modules": sizes.modules, **dict.fromkeys(SIZE_TITLES)}
    entry[UNLINKED] = {"total": sum(sizes.unlinked.values())} if sizes.unlinked else None
    for name, total in sizes.totals.items():
        entry[name] = {"total": total} | ({"parts": sizes.parts[name]} if name in sizes.parts else {})
    return entry


def is_overview(run: Run) -> bool:
    """Return whether a Run has functions and all the other tables of binaries, as when none was chosen."""
    functions = table_where(run, lambda traits: traits.holds_functions)
    others = (
        table_where(run, lambda traits: traits.holds_modules),
        table_where(run, lambda traits: traits.holds_sections),
        table_where(run, lambda traits: traits.holds_variables),
    )
    return bool(functions and functions.rows.height) and all(table is not None for table in others)


def in_brief(run: Run) -> tuple[Run, list[Block]]:
    """Return an overview without the sizes that say little, and a line on how to see the tables left out.

    Those of a lone linked file are in `size_blocks`. An object has a section for each inline function, and
    its size on disk says little of the program's. A Run that is no overview is returned as it is.
    """
    if not is_overview(run):
        return run, []
    is_linked, sizes = bool(meta_of(run).linked), file_sizes(run)
    tables, hidden = dict(run.tables), []
    for name, table in run.tables.items():
        traits = traits_of(name)
        metrics = [column for column in table.columns if column in run.registry.metrics]
        standard = [metric for metric in metrics if accounts_for_files(name, metric)]
        if traits.holds_modules and not is_linked:
            tables[name] = table.without(standard)
        elif traits.holds_modules and sizes and len(sizes.modules) == 1:
            tables[name] = table.without(sizes.totals)
        elif standard and standard == metrics and not traits.holds_modules:  # A formula may have added one.
            if not is_linked and table.rows.height:
                hidden.append(f"{counted(table.rows.height, traits.noun)} (--table {name})")
            if not (is_linked and table.rows.height):
                del tables[name]
    line = Paragraph([Span(f"not shown: {', '.join(hidden)}", "faint")], indent=1)
    return replace(run, tables=tables), [line] if hidden else []
