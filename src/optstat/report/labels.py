"""The words, colours and label columns with which all reports for people name their rows and systems."""

from collections.abc import Mapping, Sequence

import polars as pl

from optstat.code.functions.readable import told_apart, with_readable_symbols
from optstat.model.catalog import NOUNS_BY_KEY, NOUNS_BY_SOLE_KEY, metric_traits_of, traits_of
from optstat.model.columns import Aggregation, Metric
from optstat.model.histogram import CATEGORIES
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.text.short_names import shortened
from optstat.model.traits import TableTraits
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Command,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Tone,
)

# The colour of each verdict that is a change.
TONES: dict[str, Tone] = {"regressed": "bad", "improved": "good", "changed": "neutral"}
# What people read for the verdicts of rows that lack a value on one side.
WORDS = {
    "only_base": "removed",
    "only_head": "added",
    "not_compared": "not compared",
    "new_failure": "new failure",
    "fixed": "fixed",
}
OP_LEGEND = "  ".join(f"{category[0].upper()} {category}" for category in CATEGORIES)

_MESSAGE_LINES = 3
_LONGEST_MESSAGE_LINE = 300


def noun_for(table: str, keys: Sequence[str]) -> str:
    """Return the word for one row of a table, such as `function`, for use in headings and counts.

    `keys` are the table's key columns, which grouping with `--by` may have changed. Rows that are grouped by
    `module` are called `module`, for example, and groups with no better word are called `group`.
    """
    if len(keys) == 1 and keys[0] in NOUNS_BY_SOLE_KEY:
        return NOUNS_BY_SOLE_KEY[keys[0]]
    for key in keys:
        if key in NOUNS_BY_KEY:
            return NOUNS_BY_KEY[key]
    noun = traits_of(table).noun
    fits_any_row = noun == TableTraits.noun
    return noun if "name" in keys or fits_any_row else "group"


def shown_aggregation(metric: Metric) -> Aggregation | None:
    """Return how a report for people totals a metric: as it declares, but by geomean if its sum misleads."""
    is_misleading = metric.aggregate == "sum" and metric_traits_of(metric.name).sum_misleads
    return "geomean" if is_misleading else metric.aggregate


def metric_title(table: str, metric: Metric, listed: Sequence[Metric]) -> str:
    """Return a metric's name, as `TABLE.METRIC` if more than one of the `listed` metrics has that name."""
    is_shared = sum(other.name == metric.name for other in listed) > 1
    return f"{table}.{metric.name}" if is_shared else metric.name


def with_direction(title: str, metric: Metric) -> str:
    """Return a title followed by a note such as `(lower is better)`, if the metric has a direction."""
    return f"{title} ({metric.better} is better)" if metric.better else title


def label_grid(labels: pl.DataFrame, keys: Sequence[str]) -> tuple[list[GridColumn], list[list[str]]]:
    """Return the column headers and the rows of text that identify the rows of `labels` in a report's grid.

    `keys` names the columns of `labels` to show, such as `module` and `name`. The column `name` is moved to
    the front. If `labels` has a column `demangled`, names are shown demangled and told apart.
    """
    if "name" in keys and "demangled" in labels.columns:
        symbols = labels["name"].cast(pl.String).fill_null("-")
        names = labels["demangled"].cast(pl.String).fill_null(symbols)
        if not names.equals(symbols):
            names = pl.Series(told_apart(symbols, names), dtype=pl.String)
        labels = labels.with_columns(name=names)
    ordered = sorted(keys, key=lambda key: key != "name")
    cells = labels.select(pl.col(ordered).cast(pl.String).fill_null("-")).rows()
    return [GridColumn(key, "label") for key in ordered], [list(row) for row in cells]


def joined_labels(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """Return each row of a `label_grid` as one text of about `width`. The name is shortened by itself."""
    names = with_readable_symbols([row[0] if row else "" for row in rows], None)
    rests = [" ".join(row[1:]) for row in rows]
    rests = shortened(rests, max(width // 3, width - max(map(len, names), default=0)))
    room = width - max(map(len, rests), default=0)
    return [f"{name} {rest}".rstrip() for name, rest in zip(shortened(names, room), rests, strict=True)]


def labelled_grid(
    labels: pl.DataFrame, keys: Sequence[str], figures: Sequence[tuple[GridColumn, Sequence[Cell]]]
) -> Grid:
    """Return a grid with a line for each row of `labels`, which starts with the row's values for `keys`.

    Each item of `figures` adds one further column, given as its header and a cell for each row.
    """
    columns, names = label_grid(labels, keys)
    rows = zip(names, *(cells for _, cells in figures), strict=True)
    return Grid([*columns, *(column for column, _ in figures)], [[*name, *cells] for name, *cells in rows])


def status_blocks(
    key: Mapping[str, object], status: str, tone: Tone, message: str | None, command: str | None
) -> list[Block]:
    """Return the report lines for a table row whose measurement failed, such as a compile that timed out.

    The first line has the values of `key`, which name the row, and the `status` in the colour `tone`. The
    first lines of the error `message` and the `command` that failed follow, unless they are None.
    """
    name = " ".join(str(value) for value in key.values() if value is not None)
    blocks: list[Block] = [Paragraph([Span(name, "strong"), ": ", Span(status, tone)], indent=1)]
    lines = [line[:_LONGEST_MESSAGE_LINE] for line in (message or "").split("\n") if line.strip()]
    blocks += [Paragraph([Span(line, "faint")], indent=2) for line in lines[:_MESSAGE_LINES]]
    if command:
        blocks.append(Command(command))
    return blocks


def absence_blocks(runs: Sequence[Run], shown: Sequence[str] | None = None) -> list[Block]:
    """Return the report section "Not measured", which says which metrics the Runs lack and why.

    `shown` names the metrics that the report shows. If it is given, a metric is listed only if it is in
    `shown` or if every Run lacks it. Return [] if there is nothing to list.
    """
    systems_by_cause: dict[tuple[str, str], list[str]] = {}
    for run in runs:
        for metric, reason in run.absent.items():
            if shown is None or metric in shown or all(metric in other.absent for other in runs):
                systems_by_cause.setdefault((metric, reason), []).append(run.name)
    metrics_by_line: dict[tuple[str, str], list[str]] = {}
    for (metric, reason), systems in systems_by_cause.items():
        where = "" if len(systems) == len(runs) else f" for {', '.join(systems)}"
        metrics_by_line.setdefault((where, reason), []).append(metric)
    lines = [
        Paragraph([f"{', '.join(metrics)}{where}: ", Span(reason, "faint")], indent=1)
        for (where, reason), metrics in metrics_by_line.items()
    ]
    return [Heading("Not measured"), *lines] if lines else []


def description_of(run: Run, *, with_time: bool = False) -> str:
    """Return one line with the command, the compiler and any further detail that a Run's metadata records.

    With `with_time`, the line ends with the time at which the Run was made. It is empty if nothing is
    recorded.
    """
    meta = meta_of(run)
    facts = [meta.command, meta.compiler, meta.detail]
    if with_time:
        facts.append(meta.time)
    return "; ".join(fact for fact in facts if fact is not None)
