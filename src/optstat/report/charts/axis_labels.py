"""Make the names of rows and systems short enough for the axis or the legend of a chart."""

from collections.abc import Sequence

import polars as pl

from optstat.model.text.short_names import shortened
from optstat.model.text.wording import numbered
from optstat.report.dialects.escaping import printable
from optstat.report.labels import joined_labels, label_grid

MOST_ROWS = 15  # that one chart names along its axis
_LONGEST_LABEL = 48


def short_labels(names: Sequence[str]) -> list[str]:
    """Return a short, distinct label for each name.

    Equal names get a number to tell them apart.
    """
    return numbered(shortened([printable(name) for name in names], _LONGEST_LABEL))


def axis_labels(labels: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """Return a short, distinct text for each row of the frame `labels`, to write along a chart's axis.

    `keys` are the columns that identify a row, such as `name` and `module`. The text joins the row's values
    in these columns. A column other than `name` is left out if it has the same value in every row.
    """
    telling = [key for key in keys if key == "name" or labels[key].n_unique() > 1] or list(keys)
    _, rows = label_grid(labels, telling)
    return pl.Series(
        numbered(joined_labels([list(map(printable, row)) for row in rows], _LONGEST_LABEL)), dtype=pl.String
    )
