"""Read the inputs of `optstat history` as a series of Runs."""

from collections.abc import Sequence
from pathlib import Path

from optstat.compare.series.ordering import Ordering, doubts_on_order, ordering
from optstat.formats.folders import inputs_in
from optstat.formats.inputs import read_systems
from optstat.formats.reading.options import ReadOptions
from optstat.formats.reading.request import path_text
from optstat.model.run import Run


def read_series(
    sources: Sequence[str], options: ReadOptions, order: str | None
) -> tuple[list[Run], list[str]]:
    """Read the inputs of a history, and return their Runs, oldest first, and a list of warnings.

    `sources` are paths. If there is just one and it is a folder, the inputs in that folder are read. A single
    file gives one Run for each system that it holds.

    `order` is "given" to keep the order, or "name" or "time" to sort by that. With None, the given order is
    kept unless it seems accidental, as that of a shell wildcard is.
    """
    listed, warnings = (
        inputs_in(Path(sources[0]), options.format) if len(sources) == 1 and sources[0] else ([], [])
    )
    runs = read_systems(listed or sources, options)
    if len(listed or sources) > 1:
        names = [path_text(path.name) for path in listed] or list(map(path_text, sources))
        chosen = ordering(runs, names, order, is_listing=bool(listed))
    elif order is None:  # A file lists its systems in the order that its author chose.
        chosen = Ordering(list(range(len(runs))), doubts_on_order(runs, [run.name for run in runs]))
    else:
        chosen = ordering(runs, [run.name for run in runs], order, is_listing=False)
    return [runs[position] for position in chosen.positions], warnings + chosen.warnings
