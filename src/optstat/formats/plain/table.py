"""Read a user's own CSV or TSV table. Columns of text become keys, and columns of numbers become metrics."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from optstat.formats.plain.figures import (
    NOT_FINITE,
    OUTCOMES,
    Figures,
    figures_in,
    has_decimal_commas,
    looks_like_figures,
)
from optstat.formats.plain.sweeps import sweep_in
from optstat.formats.plain.unit_column import UNIT_HEADINGS, with_units_in_cells
from optstat.formats.reading.delimited import RECORD, Sheet, not_finite_warnings
from optstat.formats.reading.headers import looks_like_a_table
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format, starts_as_json
from optstat.formats.reading.options import ReaderOption
from optstat.formats.reading.request import Request
from optstat.formats.reading.unread import advice_on
from optstat.formats.results.repetitions import results_run, unreserved_name
from optstat.model.catalog import STATUSES
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.run import Run
from optstat.model.table import SAMPLE
from optstat.model.text.wording import counted, some_of

# A column with one of these names has that role, and is not judged by its contents.
_SPECIAL = ("name", "system", "commit", "status", "message", "code_hash", SAMPLE)
_FOOTER = r"(?i)^(total|sum|grand total|mean|average|geomean):?$"
_FOOTER_TOLERANCE = 0.02  # a footer may have been rounded
_MOST_NAMED = 8


@dataclass
class _Columns:
    """A _Columns holds the values of a table's columns under their names in the Run, and the role of each."""

    values: dict[str, pl.Series] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    figures: dict[str, Figures] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        """The columns in which all the samples of one row agree."""
        return [name for name in (*self.keys, "system", "commit") if name in self.values]


def _is_a_table(path: Path, head: bytes) -> bool:
    """Return whether a file is a plain CSV or TSV table, going by its extension or else its first lines."""
    if b"\0" in head or starts_as_json(head) or advice_on(head):
        return False
    lines = head.decode(errors="replace").splitlines()
    return path.suffix.lower() in (".csv", ".tsv") or looks_like_a_table(lines)


FORMAT = Format(_is_a_table, IN_PLACE, uses=[ReaderOption.KEYS])


def read(request: Request) -> list[Run]:
    """Read a CSV or TSV table of results, and return it as Runs, with a metric for each column of numbers.

    If the table has a `system` or a `commit` column, rows that differ there go into separate Runs. Otherwise
    there is one Run.
    """
    sheet, cells, warnings = _cells(request.path)
    for key in request.keys:
        if not sheet.find(key):
            raise OptstatError(
                f"{request.path}: --key: {unknown_name('column', key, filter(None, sheet.header))}"
            )
    given_keys = set(filter(None, map(sheet.find, request.keys)))
    special = _special_columns(sheet, cells, given_keys)
    cells = with_units_in_cells(sheet, cells, {*given_keys, *special.values()}, warnings)
    columns = _columns(sheet, cells, special, given_keys)
    if not any(each.values.count() for each in columns.figures.values()) and "status" not in special:
        raise OptstatError("; ".join([f"{request.path}: no column holds numbers", *columns.warnings]))
    cells = cells.head(_drop_footer(columns))
    if request.finds_sweeps:
        _take_sweep_for_keys(columns, cells, request)
    frame, keys = pl.DataFrame(columns.values), columns.keys or ["name"]
    labels = columns.labels if columns.keys else [*keys, *columns.labels]
    if not columns.keys:
        frame = frame.with_columns(name=pl.lit("all"))
    if SAMPLE in frame.columns:
        is_again = frame.select(~pl.struct(*labels, SAMPLE).is_first_distinct()).to_series()
        sheet.refuse_where(cells, is_again, special[SAMPLE], "a new number for this key")
    metrics = [Metric(name, unit=each.unit) for name, each in columns.figures.items()]
    warnings += columns.warnings
    # If most rows repeat a key, they are samples and every metric is noisy. A few repeated rows are more
    # likely a slip, and make noisy only the metrics that differ between them.
    repeats = int(frame.select(labels).is_duplicated().sum())
    unit = sheet.find(*UNIT_HEADINGS)
    is_mixed = unit in keys and frame[unit].n_unique() > 1
    if is_mixed:
        warnings.append(f"'{unit}' is a key, and rows in different units are neither added nor paired")
    metrics = [
        replace(metric, noisy=2 * repeats > frame.height, aggregate=None if is_mixed else metric.aggregate)
        for metric in metrics
    ]
    shared_meta = {
        "warnings": warnings,
        "converted_units": [name for name, each in columns.figures.items() if each.is_scaled] or None,
        "columns_taken": _how_taken(columns, has_samples=repeats > 0),
    }
    return [
        results_run(request, system_rows, keys, metrics, meta | shared_meta)
        for system_rows, meta in _systems(frame)
    ]


def _cells(path: Path) -> tuple[Sheet, pl.DataFrame, list[str]]:
    """Return a table's Sheet, its cells without surrounding spaces, and warnings of what is not among them.

    pandas and R write the names or the numbers of the rows under an empty heading. The names are kept.
    """
    sheet, commented_rows = Sheet.open(path).without_comments()
    warnings = (
        [f"passed over {counted(commented_rows, 'row')} commented out with #"] if commented_rows else []
    )
    first_named = next((place for place, name in enumerate(sheet.header) if name), 0)
    unnamed = {place: f"column {place + 1}" for place, name in enumerate(sheet.header) if not name}
    sheet = sheet.with_headings(unnamed)
    cells = sheet.cells().with_columns(pl.exclude(RECORD).str.strip_chars().replace("", None))
    if not cells.height:
        raise OptstatError(f"{path}: has a header, and no row")
    for place, name in unnamed.items():
        numbers = cells[name].cast(pl.Float64, strict=False)
        is_text = numbers.count() < cells[name].count()
        # Numbers with gaps are what is left of a counter after filtering, unless nothing else names the rows.
        is_alone = not _counts_rows(numbers) and sheet.parsed(cells[sheet.header[first_named]]).count()
        if place < first_named and cells[name].count() and (is_text or is_alone):
            heading = "name" if is_text else "index"
            if not sheet.find(heading):
                sheet, cells = sheet.with_headings({place: heading}), cells.rename({name: heading})
            continue
        is_row_numbers = (
            place < first_named and (numbers == numbers.round()).all() and numbers.is_unique().all()
        )
        if cells[name].count() and not is_row_numbers:
            warnings.append(f"passed over {name}, which has no heading")
        cells = cells.drop(name)
    return sheet, cells, warnings


def _columns(sheet: Sheet, cells: pl.DataFrame, special: dict[str, str], given_keys: set[str]) -> _Columns:
    """Parse the columns. Those of text and the `given_keys` become keys, and those of numbers figures."""
    columns, not_finite = _Columns(), Counter[str]()
    roles = {heading: role for role, heading in special.items()}
    with_decimal_commas = has_decimal_commas(cells.drop(RECORD, *given_keys, *roles, strict=False))
    for heading in cells.drop(RECORD).columns:
        if role := roles.get(heading):
            columns.values[role] = _special_values(sheet, cells, heading, role)
            columns.keys += [role] if role == "name" else []
            continue
        name = unreserved_name(heading, _SPECIAL)
        figures = None if heading in given_keys else figures_in(sheet, cells, heading, with_decimal_commas)
        if figures is None:
            columns.keys.append(name)
            columns.values[name] = cells[heading]
            if heading not in given_keys and looks_like_figures(cells[heading]):
                columns.warnings.append(
                    f"'{heading}' is a key, since {cells[heading].drop_nulls()[0]!r:.40} cannot be read as a "
                    f"number with a unit; if it is a label, say so with --key '{heading}'"
                )
        elif heading.lower() != "index" or not _counts_rows(figures.values):
            columns.figures[name], columns.values[name] = figures, figures.values
            not_finite[heading] = int(cells[heading].str.contains(NOT_FINITE).sum())
            if figures.spreads:
                columns.warnings.append(
                    f"left out {counted(figures.spreads, 'spread')} after ± in '{heading}'"
                )
    columns.warnings += not_finite_warnings(not_finite)
    return columns


def _take_sweep_for_keys(columns: _Columns, cells: pl.DataFrame, request: Request) -> None:
    """Make keys of the columns of numbers that were swept over, and warn of those that may have been.

    No column becomes a key if the user named the keys, nor does one that the user named as a metric.
    """
    labels = pl.DataFrame({name: columns.values[name] for name in columns.labels})
    if not columns.figures or (labels.width and labels.is_unique().all()):
        return
    numbers = pl.DataFrame({name: columns.values[name] for name in columns.figures})
    measured = [name for name in columns.figures if request.names_metric(name)]
    timed = [name for name, each in columns.figures.items() if each.unit not in ("", "bytes", "%")]
    sweep = sweep_in(labels, numbers, measured, timed, may_choose=not request.keys)
    for name in sweep.keys:
        figures, written = columns.figures.pop(name), cells[name if name in cells else name.removesuffix("_")]
        # 256 and 256.000000 are one size, whichever way a file writes it.
        plain = columns.values[name].cast(pl.String).str.strip_suffix(".0")
        columns.values[name] = written if figures.unit else plain
    columns.keys = [name for name in columns.values if name in (*columns.keys, *sweep.keys)]
    if sweep.doubtful:
        columns.warnings.append(
            f"rows that differ in {some_of(map(repr, sweep.doubtful))} were taken for samples of one row; "
            f"if that was chosen and not measured, pass --key {sweep.doubtful[0]!r}"
        )


def _how_taken(columns: _Columns, *, has_samples: bool) -> str:
    """Return a sentence that says which columns became keys and which metrics."""
    metrics = [f"{name} ({each.unit})" if each.unit else name for name, each in columns.figures.items()]
    roles = (("key", columns.keys), ("metric", metrics))
    clauses = [
        f"{noun}{'s' * (len(names) > 1)} {some_of(names, _MOST_NAMED)}" for noun, names in roles if names
    ]
    if has_samples:
        clauses.append("rows with equal keys are samples" if columns.keys else "all rows are samples")
    return "; ".join(clauses)


def _special_columns(sheet: Sheet, cells: pl.DataFrame, given_keys: set[str]) -> dict[str, str]:
    """Find the table's columns that have a reserved name, such as `name`, `system` or `status`.

    Return a dict from the reserved name to the column's spelling in the header. A column in `given_keys`,
    which the user chose to identify rows, is left out unless it is `name`. The column `system` is left out if
    it holds numbers and there is also a column `user`, because it is then a CPU time.
    """
    special = {}
    for role in _SPECIAL:
        column = sheet.find(role)
        if not column or (column in given_keys and role != "name"):
            continue
        # In hyperfine's CSV, `system` is the time that was spent in the kernel.
        if role == "system" and sheet.find("user") and cells[column].cast(pl.Float64, strict=False).count():
            continue
        special[role] = column
    return special


def _drop_footer(columns: _Columns) -> int:
    """Take any final rows of totals or means out of the columns, and return how many rows are left."""
    frame = pl.DataFrame(columns.values)
    if columns.keys:
        frame, warnings = _without_footer(frame, columns.keys, list(columns.figures))
        columns.warnings += warnings
        columns.values = frame.to_dict()
    return frame.height


def _without_footer(
    frame: pl.DataFrame, keys: list[str], metrics: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Return the frame without any final rows of totals or means, and a warning for each row dropped.

    A row is dropped only if its first `keys` column has a label such as `total` or `mean`, and its value of
    one of the `metrics` really is the sum or a mean of the rows above. Keeping it would count those rows
    twice.
    """
    label = frame[keys[0]][-1]
    if frame.height < 3 or not metrics or not re.match(_FOOTER, label or ""):
        return frame, []
    rows = frame[:-1].filter(~pl.col(keys[0]).str.contains(_FOOTER).fill_null(False))
    for metric in metrics:
        last = frame[metric][-1]
        column = pl.col(metric).cast(pl.Float64)
        summaries = rows.select(total=column.sum(), mean=column.mean(), geomean=column.log().mean().exp())
        figures = summaries.row(0)
        if last and any(math.isclose(last, figure or 0, rel_tol=_FOOTER_TOLERANCE) for figure in figures):
            rest, warnings = _without_footer(frame[:-1], keys, metrics)
            return rest, [*warnings, f"passed over the row '{label}', which sums up the others"]
    return frame, []


def _special_values(sheet: Sheet, cells: pl.DataFrame, name: str, role: str) -> pl.Series:
    """Return the column `name` of `cells`, parsed as its `role` requires, and raise if a cell does not fit.

    The role `sample` gives integers, and `status` gives standard words such as `ok`. The roles `name` and
    `system` give text that must not be empty. For any other role the column is returned unchanged.
    """
    if role == SAMPLE:
        return sheet.integers(cells, name)
    if role == "status":
        words = cells[name].fill_null("ok").str.to_lowercase()
        sheet.refuse_where(
            cells, ~words.is_in(OUTCOMES.keys()), name, f"one of {', '.join(STATUSES)} (or pass --key)"
        )
        return words.replace_strict(OUTCOMES)
    return sheet.texts(cells, name) if role in ("name", "system") else cells[name]


def _counts_rows(values: pl.Series) -> bool:
    """Return whether a column is only a row counter, which rises by 1 in each row."""
    return not values.has_nulls() and bool((values.diff() == 1).all())


def _systems(frame: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, dict[str, Any]]]:
    """Split the rows by their `system` and `commit` columns, and yield (rows, Run metadata) for each part.

    The metadata's `system` is the part's name. The commit is included in that name if it is needed to tell
    the parts apart. A frame with neither column is yielded whole.
    """
    facts = [name for name in ("system", "commit") if name in frame.columns]
    groups = frame.group_by(facts, maintain_order=True) if facts else [((), frame)]
    parts = [(dict(zip(facts, values, strict=True)), rows.drop(facts)) for values, rows in groups]
    are_unique = len({meta.get("system") for meta, _ in parts}) == len(parts)
    for meta, rows in parts:
        named = meta.get("system") if are_unique else " ".join(filter(None, meta.values()))
        yield rows, meta | {"system": named, "hash_scheme": "table" if "code_hash" in rows.columns else None}
