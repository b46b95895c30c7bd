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
    """Return the Runs of some files and folders, oldest first, and warnings on their choice and order.

    A lone folder stands for the inputs in it, and a lone file for its systems. `order` is `given`, `name` or
    `time`, or None to keep any order that the user seems to have meant.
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
