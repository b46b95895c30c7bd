"""Read a user's own CSV or TSV table. Columns of text become keys, and columns of numbers become metrics."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.formats.reading.headers import looks_like_a_table
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format, starts_as_json
from optstat.formats.reading.options import ReaderOption
from optstat.formats.reading.request import Request
from optstat.formats.reading.unread import advice_on
from optstat.formats.results.repetitions import results_run, scaled, unreserved_name
from optstat.model.catalog import STATUSES
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.numbers import narrowed
from optstat.model.run import Run
from optstat.model.table import SAMPLE
from optstat.model.units import SIZE_BYTES, TIME_NS

# A column with one of these names has that role, and is not judged by its contents.
_SPECIAL = ("name", "system", "commit", "status", "message", "code_hash", SAMPLE)
_NOTHING = r"(?i)^(|-+|n/?a|#n/a|[-+]?nan|null|none|[-+]?inf)$"
_OUTCOMES = {
    **{status: status for status in STATUSES},
    **dict.fromkeys(("pass", "passed", "success"), "ok"),
    **dict.fromkeys(("fail", "failure", "error", "crash"), "failed"),
    "skip": "skipped",
}
_SECONDS = {"\u03bcs": 10**3, "nsec": 1, "usec": 10**3, "msec": 10**6, "sec": 10**9, "min": 60 * 10**9}
_UNITS = {"ns": TIME_NS | _SECONDS, "bytes": SIZE_BYTES | {"KB": 10**3}}
_UNIT_COLUMNS = ("unit", "time_unit", "units")
_OTHER_UNIT = r"%|x|\w+/s"
_AMOUNT = r"^([-+]?[\d.][\d.,'\s]*?(?:[eE][-+]?\d+)?)\s*([A-Za-zµ\u03bc%/]*)$"
_HAS_THE_UNIT = r"(?i)time|value|result|mean|avg|average|median|min|max|dev|err|duration|latency|elapsed"
_DECIMAL_COMMA = r"^[-+]?(\d+,(\d{1,2}|\d{4,})|\d{1,3}(\.\d{3})+,\d+)(\D|$)"
_FOOTER = r"(?i)^(total|sum|grand total|mean|average|geomean):?$"
_FOOTER_TOLERANCE = 0.02  # a footer may have been rounded


class _Numbers(NamedTuple):
    """A _Numbers is a column of numbers with its unit, which is empty if the cells name none."""

    values: pl.Series
    unit: str
    is_scaled: bool = False  # some cell had another unit, as `2 ms` has for ns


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
    sheet = Sheet.open(request.path)
    cells = sheet.cells()
    if not cells.height:
        raise OptstatError(f"{request.path}: has a header, and no row")
    cells = cells.with_columns(pl.exclude(RECORD).str.strip_chars().replace("", None))
    for key in request.keys:
        if not sheet.find(key):
            raise OptstatError(
                f"{request.path}: --key: {unknown_name('column', key, filter(None, sheet.header))}"
            )
    given_keys = set(map(sheet.find, request.keys))
    special = _special_columns(sheet, cells, given_keys)
    columns: dict[str, pl.Series] = {}
    keys: list[str] = []
    metrics: list[Metric] = []
    converted: list[str] = []
    cells = _with_units_in_cells(sheet, cells, {*given_keys, *special.values()})
    unlabelled = cells.drop(RECORD, *filter(None, given_keys), *special.values(), strict=False)
    has_decimal_commas = any(column.str.contains(_DECIMAL_COMMA).any() for column in unlabelled)
    for name in cells.drop(RECORD).columns:
        if name in special.values():
            role = next(role for role in special if special[role] == name)
            columns[role] = _special_values(sheet, cells, name, role)
            if role == "name":
                keys.append(role)
        elif name in given_keys or (numbers := _numbers(sheet, cells, name, has_decimal_commas)) is None:
            keys.append(unreserved_name(name, _SPECIAL))
            columns[keys[-1]] = cells[name]
        elif not _is_row_counter(numbers.values):
            metrics.append(Metric(unreserved_name(name, _SPECIAL), unit=numbers.unit))
            columns[metrics[-1].name] = numbers.values
            if numbers.is_scaled:
                converted.append(metrics[-1].name)
    if not any(columns[metric.name].count() for metric in metrics) and "status" not in columns:
        raise OptstatError(f"{request.path}: no column holds numbers")
    frame = pl.DataFrame(columns)
    if not keys:
        frame = frame.with_columns(name=pl.lit("all"))
        keys = ["name"]
    labels = [name for name in (*keys, "system", "commit") if name in frame.columns]
    if SAMPLE in frame.columns:
        is_again = frame.select(~pl.struct(*labels, SAMPLE).is_first_distinct()).to_series()
        sheet.refuse_where(cells, is_again, special[SAMPLE], "a new number for this key")
    frame, warnings = _without_footer(frame, keys, metrics)
    # If most rows repeat a key, they are samples and every metric is noisy. A few repeated rows are more
    # likely a slip, and make noisy only the metrics that differ between them.
    is_sampled = 2 * frame.select(labels).is_duplicated().sum() > frame.height
    unit = sheet.find(*_UNIT_COLUMNS)
    is_mixed = unit in keys and frame[unit].n_unique() > 1
    if is_mixed:
        warnings.append(f"'{unit}' is a key, and rows in different units are neither added nor paired")
    metrics = [
        replace(metric, noisy=is_sampled, aggregate=None if is_mixed else metric.aggregate)
        for metric in metrics
    ]
    shared_meta = {"warnings": warnings, "converted_units": converted or None}
    return [
        results_run(request, system_rows, keys, metrics, meta | shared_meta)
        for system_rows, meta in _systems(frame)
    ]


def _special_columns(sheet: Sheet, cells: pl.DataFrame, given_keys: set[str | None]) -> dict[str, str]:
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


def _without_footer(
    frame: pl.DataFrame, keys: list[str], metrics: list[Metric]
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
        last = frame[metric.name][-1]
        column = pl.col(metric.name).cast(pl.Float64)
        figures = rows.select(total=column.sum(), mean=column.mean(), geomean=column.log().mean().exp()).row(
            0
        )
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
            cells, ~words.is_in(_OUTCOMES.keys()), name, f"one of {', '.join(STATUSES)} (or pass --key)"
        )
        return words.replace_strict(_OUTCOMES)
    return sheet.texts(cells, name) if role in ("name", "system") else cells[name]


def _with_units_in_cells(sheet: Sheet, cells: pl.DataFrame, labels: set[str | None]) -> pl.DataFrame:
    """Return `cells` with its `unit` column merged into the numbers, so that `12` and `ms` become `12 ms`.

    If there are several columns of numbers, only those with names such as `time` or `mean` get the unit. The
    columns named in `labels` never do. `cells` is returned unchanged unless it has a column of units that are
    all times or all sizes.
    """
    unit = sheet.find(*_UNIT_COLUMNS)
    if (
        unit is None
        or unit in labels
        or not any(cells[unit].is_in(scales.keys()).all() for scales in _UNITS.values())
    ):
        return cells
    numeric = [
        column
        for column in cells.drop(RECORD).columns
        if column not in labels and sheet.parsed(cells[column]).count()
    ]
    owners = numeric if len(numeric) == 1 else [name for name in numeric if re.search(_HAS_THE_UNIT, name)]
    with_unit = (
        pl.when(~pl.col(name).str.contains(_NOTHING)).then(
            pl.concat_str(name, unit, separator=" ", ignore_nulls=True)
        )
        for name in owners
    )
    return cells.with_columns(with_unit).drop(unit) if owners else cells


def _numbers(sheet: Sheet, cells: pl.DataFrame, name: str, has_decimal_commas: bool) -> _Numbers | None:
    """Parse the column `name` of `cells`, and return its numbers and their unit, or None if it holds text.

    Times are converted to ns and sizes to bytes. `has_decimal_commas` says that the table writes 1.5 as
    `1,5`. Raise if most of the cells are numbers and some are not.
    """
    texts = cells[name].set(cells[name].str.contains(_NOTHING).fill_null(False), None)
    whole = texts.cast(pl.Int128, strict=False)
    if whole.count() == texts.count() and not texts.str.contains(r"\d{38}").any():
        return _Numbers(narrowed(whole), "")
    parts = texts.str.extract_groups(_AMOUNT).struct.unnest()
    suffixes = parts["2"].replace("", None)
    unit = next(
        (base for base, scales in _UNITS.items() if suffixes.count() and suffixes.is_in(scales.keys()).all()),
        "",
    )
    written = suffixes.drop_nulls().unique()
    if written.len() == 1 and re.fullmatch(_OTHER_UNIT, written[0]):
        # 2x and 4x are more likely labels than 1.5x is.
        unit = written[0] if written[0] != "x" or texts.str.contains("[.,]").any() else ""
    fits = parts["1"].is_not_null() & (suffixes.is_not_null() if unit else suffixes.is_null())
    is_bad = texts.is_not_null() & ~fits
    # A word such as `timeout` among numbers does not make the column one of text. Versions such as 1.2.3 do.
    outcomes = int(texts.str.to_lowercase().is_in(_OUTCOMES.keys()).sum()) if fits.any() else 0
    if 2 * (int(fits.sum()) + outcomes) < texts.count() or texts.str.contains(r"^\d+(\.\d{1,2}){2,}$").all():
        return None
    sheet.refuse_where(
        cells, is_bad, name, f"a number like the others; if it is a label, pass --key '{name}'"
    )
    amounts = parts["1"].alias(name)
    if has_decimal_commas and amounts.str.contains(r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$").all():
        amounts = amounts.str.replace_all(".", "", literal=True).str.replace(",", ".")
    values = sheet.numbers(cells.select(RECORD, amounts), [name]).to_series()
    if unit not in _UNITS:
        return _Numbers(values.alias(name), unit)
    factors = suffixes.replace_strict(_UNITS[unit], default=None)
    values = pl.select(scaled(pl.lit(values), pl.lit(factors))).to_series()
    return _Numbers(values.alias(name), unit, is_scaled=bool((factors != 1).any()))


def _is_row_counter(values: pl.Series) -> bool:
    """Return whether a column is only a row counter: it is called `index`, and rises by 1 in each row."""
    return values.name.lower() == "index" and values.dtype.is_integer() and bool((values.diff() == 1).all())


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
