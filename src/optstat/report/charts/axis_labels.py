"""Make the names of rows and systems short enough for the axis or the legend of a chart."""

from collections.abc import Sequence

import polars as pl

from optstat.model.text.wording import numbered
from optstat.report.dialects.escaping import printable
from optstat.report.labels import label_grid, without_parameters

MOST_ROWS = 15  # that one chart names along its axis
_LONGEST_LABEL = 48


def short_labels(names: Sequence[str]) -> list[str]:
    """Return the names with the middle cut out of long ones, and a number added to any that then repeat."""
    half = _LONGEST_LABEL // 2
    return numbered(
        [
            name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[-half:]}"
            for name in map(printable, names)
        ]
    )


def axis_labels(labels: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """Return a short, distinct label for each row, made of its name and the keys in which the rows differ."""
    telling = [key for key in keys if key == "name" or labels[key].n_unique() > 1] or list(keys)
    _, rows = label_grid(without_parameters(labels), telling)
    return pl.Series(short_labels([" ".join(row) for row in rows]), dtype=pl.String)
