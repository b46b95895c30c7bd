"""Lay out a Run for people, as `optstat show` prints it: the largest rows and the totals of each table."""

from dataclasses import dataclass, replace

import polars as pl

from optstat.model.catalog import OP_METRICS, STANDARD, metric_traits_of, traits_of
from optstat.model.columns import Metric
from optstat.model.histogram import CATEGORIES
from optstat.model.meta import meta_of
from optstat.model.numbers import aggregated
from optstat.model.query.file_sizes import DIVIDED_SIZES
from optstat.model.query.flat_views import MEAN_SUFFIX, flat_frames, metrics_of, sample_frames
from optstat.model.query.summaries import SPREAD_SUFFIXES
from optstat.model.run import Run
from optstat.model.table import SAMPLE, Table
from optstat.model.text.figures import amount
from optstat.model.text.wording import counted
from optstat.report.charts.overview import with_run_charts
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    fewer,
    omitted,
)
from optstat.report.labels import (
    absence_blocks,
    description_of,
    label_grid,
    noun_for,
    shown_aggregation,
    status_blocks,
)
from optstat.report.run.hottest import hottest_blocks
from optstat.report.run.sizes import in_brief, is_overview, size_blocks
from optstat.report.shared_keys import columns_taken_lines, shared_keys_line, telling_keys

_MOST_METRIC_COLUMNS = 5  # of an input's own metrics; where there are more, each may get a line instead
_MOST_INFO_COLUMNS = 3  # of an input's own info fields
_MOST_TRANSPOSED_ROWS = 30
_SPREAD_COLUMNS = [GridColumn("p10"), GridColumn("p90"), GridColumn("n")]
_TOTAL = Span("total", "strong")


@dataclass(frozen=True)
class _View:
    """The metrics of a table that share their dimensions, with their values in one flat frame."""

    table: Table
    frame: pl.DataFrame
    index: list[str]  # the columns beyond the keys that tell rows apart: dimensions, and the sample
    metrics: list[Metric]

    def first_rows(self, top: int) -> pl.DataFrame:
        """Return the `top` rows of this view's frame to show, normally those with the largest first metric.

        If each row is a single sample or an element of an array, the rows are not sorted, since their order
        matters. A section is as large as the greater of its sizes, so that zeroed data is not last.
        """
        sizes = [metric.name for metric in self.metrics if metric.name in DIVIDED_SIZES]
        if traits_of(self.table.name).holds_sections and sizes and not self.index:
            greater = pl.max_horizontal(sizes)
            return self.frame.sort(greater, descending=True, nulls_last=True, maintain_order=True).head(top)
        return self.frame.head(top) if self.index else largest(self.frame, self.metrics, top)


def run_blocks(run: Run, top: int, *, samples: bool, is_page: bool) -> list[Block]:
    """Lay out a Run for people, with at most `top` rows of each table.

    With `samples`, every single measurement is listed in place of the medians. `is_page` says that the output
    is an HTML page, which also gets charts.
    """
    blocks: list[Block] = [Heading(run.name, level=1)]
    if description := description_of(run, with_time=True):
        blocks.append(Paragraph([Span(description, "faint")]))
    blocks += columns_taken_lines(run)
    for table in run.tables.values():
        blocks += _coverage_line(table)
    blocks += size_blocks(run)
    is_whole = is_overview(run)
    run, not_shown = (run, []) if is_page else in_brief(run)
    for table in run.tables.values():
        traits = traits_of(table.name)
        is_aside = is_whole and (traits.holds_sections or traits.holds_variables)
        if not samples and (hottest := hottest_blocks(run, table, top)):
            blocks += hottest + _not_ok_blocks(table, top)
            continue
        count = counted(table.rows.height, noun_for(table.name, table.keys))
        blocks.append(Heading(f"{table.name}: {count}"))
        blocks += shared_keys_line(table)
        means = meta_of(run).printed_means
        frames = sample_frames(table, run.registry) if samples else flat_frames(table, run.registry, means)
        for dims, frame in frames.items():
            present = set(frame.columns)
            metrics = [metric for metric in metrics_of(table, run.registry) if metric.name in present]
            index = [*dims, SAMPLE] if samples else list(dims)
            view = _View(table, frame, index, metrics)
            blocks += _view_blocks(view, fewer(top) if is_aside else top, is_page=is_page)
        blocks += _not_ok_blocks(table, top)
    blocks += not_shown + absence_blocks([run])
    return with_run_charts(run, blocks) if is_page else blocks


def largest(frame: pl.DataFrame, metrics: list[Metric], top: int) -> pl.DataFrame:
    """Return the `top` rows of a frame with the largest values, in descending order.

    The rows are sorted by the first of `metrics` that is a column of the frame. If none is, they stay
    unsorted.
    """
    headline = next((metric.name for metric in metrics if metric.name in frame.columns), None)
    if headline:
        frame = frame.sort(headline, descending=True, nulls_last=True, maintain_order=True)
    return frame.head(top)


def _coverage_line(table: Table) -> list[Block]:
    """Return a line that says what share of the code's bytes belongs to known functions.

    The list is empty unless the table records both the size of the code and the bytes outside any function.
    """
    coverage = traits_of(table.name).coverage
    if coverage is None or not {coverage.whole, coverage.unattributed} <= set(table.rows.columns):
        return []
    whole, rest = int(table.rows[coverage.whole].sum()), int(table.rows[coverage.unattributed].sum())
    if not whole:
        return []
    share = f"{whole - rest:,} of {whole:,} bytes of text ({1 - rest / whole:.1%})"
    return [Paragraph([f"{share} are attributed to functions"])]


def _view_blocks(view: _View, top: int, *, is_page: bool) -> list[Block]:
    """Lay out some metrics of a table (a view) as a grid of at most `top` rows, one column per metric.

    A view with very many metrics may be transposed, so that each metric gets a line. Instruction counts by
    category are summed up in one line above the grid. `is_page` says that the output is HTML, where the
    totals go above the grid rather than below it.
    """
    blocks: list[Block] = []
    if set(OP_METRICS) < {metric.name for metric in view.metrics}:
        counts = zip(CATEGORIES, (view.frame[name].sum() for name in OP_METRICS), strict=True)
        mix = " ".join(f"{category}={count:,}" for category, count in counts)
        blocks.append(Paragraph([Span(f"{mix} (see optstat ops)", "faint")], indent=1))
        others = [metric for metric in view.metrics if not metric_traits_of(metric.name).is_in_op_mix]
        view = replace(view, metrics=others)
    is_wide = sum(metric.name not in STANDARD for metric in view.metrics) > _MOST_METRIC_COLUMNS
    if top and is_wide and (traits_of(view.table.name).has_many_metrics or view.frame.height == 1):
        return blocks + _transposed(view, min(top, _MOST_TRANSPOSED_ROWS))
    if view.frame.height:
        blocks += _page_rows(view, top) if is_page else _text_rows(view, top)
    return blocks


def _text_rows(view: _View, top: int) -> list[Block]:
    """Return a grid for text output that shows `top` rows of `view`, which is some metrics of one table.

    Below these rows, a line counts the rows left out, and a last line gives each metric's total over all
    rows.
    """
    grid, totals = _grid_and_totals(view, top)
    rows = list(grid.rows)
    if top and view.frame.height > top:
        more = Span(f"... {view.frame.height - top:,} more", "faint")
        rows.append([more, *[""] * (len(grid.columns) - 1)])
    if totals is not None:
        rows.append([_TOTAL, *(totals.get(place, "") for place in range(1, len(grid.columns)))])
    return [Grid(grid.columns, rows)]


def _page_rows(view: _View, top: int) -> list[Block]:
    """Lay out `view`, some metrics of one table, for HTML: a line of totals, then a grid of `top` rows.

    The totals cover all rows. They stay outside the grid so that they do not move when the reader sorts it.
    """
    grid, totals = _grid_and_totals(view, top)
    blocks: list[Block] = []
    if totals is not None:
        texts = (f"{grid.columns[place].title} {total.text}" for place, total in totals.items())
        blocks.append(Paragraph([_TOTAL, f": {'; '.join(texts)}"]))
    return [*blocks, grid, *omitted(view.frame.height - top)]


def _grid_and_totals(view: _View, top: int) -> tuple[Grid, dict[int, Span] | None]:
    """Return a grid of `top` rows of `view`, which is some metrics of one table, and the metrics' totals.

    The totals cover all rows, and are keyed by the position of the metric's column in the grid. None is
    returned in place of the totals if the rows are single samples, if the grid shows the only row, or if no
    metric can be totalled.
    """
    table, frame = view.table, view.frame
    metrics = [
        metric
        for metric in view.metrics
        if len(view.metrics) == 1
        or not metric_traits_of(metric.name).is_hidden_when_zero
        or frame[metric.name].sum()
    ]
    shown = replace(view, metrics=metrics).first_rows(top)
    info_fields = [
        name
        for name in frame.columns
        if name in table.columns and frame.schema[name] == pl.String
        if name not in STANDARD or name in traits_of(table.name).shown_info
    ]
    columns, labels = label_grid(
        shown, [*telling_keys(table.keys, table), *view.index, *info_fields[:_MOST_INFO_COLUMNS]]
    )
    rows: list[list[Cell]] = [list(names) for names in labels]
    totals: dict[int, Span] = {}
    for metric in metrics:
        if total := _total_of(frame, metric):
            totals[len(columns)] = total
        columns.append(GridColumn(metric.name))
        for row, value in zip(rows, shown[metric.name], strict=True):
            row.append(amount(value, metric))
        if _has_deciles(frame, metric.name):
            columns += _SPREAD_COLUMNS
            spreads = shown.select(metric.name + suffix for suffix in SPREAD_SUFFIXES.values()).rows()
            for row, (low, high, count) in zip(rows, spreads, strict=True):
                row += _spread_cells(metric, low, high, str(count or "-"))
        if (mean := metric.name + MEAN_SUFFIX) in frame.columns and mean not in (*table.keys, *table.columns):
            columns.append(GridColumn("mean"))
            for row, value in zip(rows, shown[mean], strict=True):
                row.append(Span(amount(value, metric), "faint"))
    is_lone_row = frame.height == 1 and top > 0
    has_totals = any(metric.aggregate for metric in metrics) and SAMPLE not in view.index and not is_lone_row
    return Grid(columns, rows), totals if has_totals else None


def _total_of(frame: pl.DataFrame, metric: Metric) -> Span | None:
    """Return a metric's total over the rows of a frame as text, such as `1,024` for a sum or `max 64`.

    The metric declares how it is totalled. Return None if it declares no way, or if the total is null.
    """
    if (how := shown_aggregation(metric)) is None:
        return None
    total = frame.select(aggregated(pl.col(metric.name), how, frame.schema[metric.name])).item()
    if total is None:
        return None
    kind = "" if how == "sum" else f"{how} "
    return Span(kind + amount(total, metric), "strong")


def _has_deciles(frame: pl.DataFrame, metric: str) -> bool:
    """Return whether some row of `frame` has both several samples of `metric` and a 10th percentile of it."""
    if f"{metric}_p10" not in frame.columns:
        return False
    return bool(((frame[f"{metric}_samples"] > 1) & frame[f"{metric}_p10"].is_not_null()).any())


def _spread_cells(metric: Metric, p10: float | None, p90: float | None, count: str) -> list[Cell]:
    """Return three faint cells that show how the samples of one measured value scatter.

    They hold the 10th percentile `p10`, the 90th percentile `p90`, and `count`, the number of samples.
    """
    return [Span(text, "faint") for text in (amount(p10, metric), amount(p90, metric), count)]


def _transposed(view: _View, top: int) -> list[Block]:
    """Lay out `view`, which is some metrics of one table, with a line for each metric.

    Each of the first `top` table rows becomes a column, titled #1, #2 and so on. A legend above the grid says
    which row each number stands for.
    """
    shown = view.first_rows(top)
    label_columns, labels = label_grid(shown, [*telling_keys(view.table.keys, view.table), *view.index])
    numbers = [f"#{number}" for number in range(1, shown.height + 1)]
    legend = Grid(
        [GridColumn("", "word"), *label_columns],
        [[number, *names] for number, names in zip(numbers, labels, strict=True)],
    )
    values = shown.to_dict(as_series=False)
    has_spread = shown.height == 1 and any(
        (values.get(f"{metric.name}_samples", [0])[0] or 0) > 1 for metric in view.metrics
    )
    columns = [GridColumn("metric", "label"), *map(GridColumn, numbers)]
    if has_spread:
        columns += _SPREAD_COLUMNS
    rows: list[list[Cell]] = []
    for metric in view.metrics:
        row: list[Cell] = [metric.name]
        row += [amount(value, metric, with_unit=True) for value in values[metric.name]]
        if has_spread:
            low, high, count = (values.get(metric.name + end, [None])[0] for end in SPREAD_SUFFIXES.values())
            row += _spread_cells(metric, low, high, str(count or ""))
        rows.append(row)
    blank_line = Paragraph([""])
    blocks: list[Block] = [blank_line] if view.index else []
    return [*blocks, legend, *omitted(view.frame.height - top), blank_line, Grid(columns, rows)]


def _not_ok_blocks(table: Table, top: int) -> list[Block]:
    """Return a report section on the first `top` rows of a table whose status is not `ok`, such as `timeout`.

    Each row is shown with its status, its error message and its command. Return [] if all rows are ok.
    """
    failed = table.rows.filter(table.info("status") != "ok")
    if not failed.height:
        return []
    count = counted(failed.height, noun_for(table.name, table.keys))
    blocks: list[Block] = [Heading(f"Not ok: {count}", level=3)]
    for row in failed.head(top).iter_rows(named=True):
        key = {name: row[name] for name in table.keys}
        message, command = (
            text if isinstance(text := row.get(name), str) else None for name in ("message", "command")
        )
        blocks += status_blocks(key, row["status"], "warning", message, command)
    return blocks + omitted(failed.height - top)
