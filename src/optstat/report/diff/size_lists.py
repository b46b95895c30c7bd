"""The short lists of the files, sections and variables that changed most, each with all kinds of change."""

from collections.abc import Collection, Sequence

import polars as pl

from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import ONE_SIDED
from optstat.model.text.figures import amount
from optstat.report.dialects.blocks import Block, Cell, GridColumn, Heading, Span, omitted, tone_of
from optstat.report.diff.metric_summary import totals_line
from optstat.report.diff.row_grids import labelled_rows
from optstat.report.labels import WORDS, with_direction
from optstat.report.run.sizes import SIZE_TITLES

_PAIR = [BASE_ROW, HEAD_ROW]
_CHANGE = pl.col("head").fill_null(0) - pl.col("base").fill_null(0)
_IS_COUNTED = pl.col("state").is_in(("matched", *ONE_SIDED))


def file_list(diffs: Sequence[MetricDiff], linked: Collection[str], top: int) -> list[Block]:
    """Return a list of the `linked` modules whose sizes in `diffs` changed most, if there are several."""
    is_lone = all(_of_linked(each, linked).height <= 1 for each in diffs)
    return [] if is_lone else _list("Largest changes by file", diffs, linked, top)


def section_list(diffs: Sequence[MetricDiff], linked: Collection[str], top: int) -> list[Block]:
    """Return a list of the sections of the `linked` modules whose sizes in `diffs` changed most."""
    is_named = all("name" in each.pairing.keys for each in diffs)  # --by module would repeat the files.
    return _list("Largest changes by section", diffs, linked, top) if is_named else []


def variable_list(metric_diff: MetricDiff, top: int) -> list[Block]:
    """Return a section on the variables that changed in size or went to another section, or [] if none did.

    The latter keep their size, and yet may add all of it to the file, as from .bss to .data.
    """
    metric, pairing = metric_diff.metric, metric_diff.pairing
    cells = metric_diff.cells.filter(_IS_COUNTED)
    old, new = (
        pl.lit(table.info("section").gather(cells[row]))
        for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    )
    cells = cells.with_columns(
        change=_CHANGE,
        place=pl.when(old != new).then(pl.format("{} → {}", old, new)).otherwise(pl.coalesce(new, old)),
        weight=pl.when(old != new).then(pl.max_horizontal("base", "head")).otherwise(_CHANGE.abs()),
    ).filter(pl.col("weight") > 0)
    if not cells.height or not (totals := metric_diff.whole_totals):
        return []
    blocks: list[Block] = [Heading(with_direction(metric.name, metric)), totals_line(metric_diff, *totals)]
    if not top:
        return blocks
    rows = cells.sort("weight", descending=True, maintain_order=True).head(top)
    columns: list[tuple[GridColumn, Sequence[Cell]]] = []
    if rows["place"].count():
        columns.append((GridColumn("section", "label"), rows["place"].fill_null("").to_list()))
    columns += [
        (GridColumn(side), [amount(value, metric) for value in rows[side]]) for side in ("base", "head")
    ]
    columns += [(GridColumn("change"), _changes(metric_diff, rows["change"])), *_fates(rows)]
    return [*blocks, labelled_rows(metric_diff, rows, columns), *omitted(cells.height - top)]


def _list(title: str, diffs: Sequence[MetricDiff], linked: Collection[str], top: int) -> list[Block]:
    """Return a titled grid of the `top` rows that changed most, with a column for each of a table's `diffs`.

    Only the rows of the `linked` modules count. The list is empty if none of them changed.
    """
    if not top or not diffs:
        return []
    first, names = diffs[0], [each.metric.name for each in diffs]
    changed = _of_linked(first, linked)
    for each in diffs:
        changes = each.cells.select(*_PAIR, _CHANGE.alias(each.metric.name))
        changed = changed.join(changes, on=_PAIR, how="left", nulls_equal=True, maintain_order="left")
    weight = pl.max_horizontal(pl.col(names).abs())
    changed = changed.filter(weight > 0).sort(weight, descending=True, maintain_order=True)
    if not changed.height:
        return []
    rows = changed.head(top)
    columns = [(GridColumn(SIZE_TITLES[name]), _changes(first, rows[name])) for name in names]
    is_one_file = all(
        table.info("module").n_unique() == 1 for table in (first.pairing.base, first.pairing.head)
    )
    grid = labelled_rows(first, rows, [*columns, *_fates(rows)], hidden=("module",) if is_one_file else ())
    return [Heading(title, level=3, is_optional=True), grid, *omitted(changed.height - top)]


def _of_linked(metric_diff: MetricDiff, linked: Collection[str]) -> pl.DataFrame:
    """Return the cells of a metric that belong to the `linked` modules, and count in its total."""
    cells = metric_diff.cells.filter(_IS_COUNTED)
    if "module" not in metric_diff.pairing.keys:
        return cells
    return cells.filter(metric_diff.pairing.labels(cells, ["module"])["module"].is_in(list(linked)))


def _changes(metric_diff: MetricDiff, changes: pl.Series) -> Sequence[Cell]:
    """Return each change of a metric as signed and coloured text."""
    metric = metric_diff.metric
    return [Span(amount(change, metric, signed=True), tone_of(change, metric)) for change in changes]


def _fates(rows: pl.DataFrame) -> list[tuple[GridColumn, Sequence[Cell]]]:
    """Return a column that marks the rows which were added or removed, or no column if none was."""
    words = [WORDS.get(state, "") for state in rows["state"]]
    return [(GridColumn("", "word"), [Span(word, "faint") for word in words])] if any(words) else []
