"""Read a column of a plain table as numbers, with the unit that its cells name."""

import re
from typing import NamedTuple

import polars as pl

from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.formats.results.repetitions import scaled
from optstat.model.catalog import STATUSES
from optstat.model.numbers import narrowed
from optstat.model.units import PREFIXES, SIZE_BYTES, WRITTEN_TIME_NS

NOTHING = r"(?i)^(|-+|n/?a|#n/a|[-+]?nan|null|none|[-+]?inf)$"
NOT_FINITE = r"(?i)^[-+]?(nan|inf)$"  # These are results, whereas the other words say that there is none.
OUTCOMES = {
    **{status: status for status in STATUSES},
    **dict.fromkeys(("pass", "passed", "success"), "ok"),
    **dict.fromkeys(("fail", "failure", "error", "crash"), "failed"),
    "skip": "skipped",
}
_SIZES = SIZE_BYTES | {"KB": 10**3, "TB": 10**12, "TiB": 2**40}
_UNIT = r"[A-Za-zµ\u03bc%/]*"
_AMOUNT = rf"^([-+]?[\d.][\d.,'\s]*?(?:[eE][-+]?\d+)?)\s*({_UNIT})$"
# In `12.1 ± 0.3 ms` the unit is that of both numbers, and in `12.1 ms ± 2%` it is not.
_SPREAD = r"\s*(?:±|\+/?-)\s*[\d.,]+(?:[eE][-+]?\d+)?\s*"
_DECIMAL_COMMA = r"^[-+]?(\d+,(\d{1,2}|\d{4,})|\d{1,3}(\.\d{3})+,\d+)(\D|$)"
_VERSION = r"^\d+(\.\d{1,2}){2,}$"
# Such texts as `~12`, `1.5k`, `12 (3%)`, `1m30s` and `0:01.23` are more likely measured than chosen.
_LIKE_A_FIGURE = (
    r"^([<>~≈$€]\s*\d|[-+]?\d+[.,]\d+([^.\d]|$)|[\d,]+\s+[^\d\s]|\d+[hm]\s?\d|\d+:\d\d[\d:.]*$|\d+[kMG]$)"
)


class Figures(NamedTuple):
    """A Figures is a column of numbers with its unit, which is empty if the cells name none."""

    values: pl.Series
    unit: str
    is_scaled: bool = False  # some cell had another unit, as `2 ms` has for ns
    spreads: int = 0  # how many cells had a spread, as in `12.1 ± 0.3`


def common_scale(units: list[str]) -> tuple[str, dict[str, float]] | None:
    """Return the one unit for figures in these `units`, and the factor from each. None means there is none.

    Times become ns and sizes bytes. A rate stays as it is, unless it is mixed with others of its kind.
    """
    scales = {unit: _in_base_unit(unit) for unit in units}
    bases = {base for base, _ in scales.values()}
    if len(units) == 1 and not bases <= {"ns", "bytes"}:
        return units[0], {units[0]: 1}
    return (bases.pop(), {unit: factor for unit, (_, factor) in scales.items()}) if len(bases) == 1 else None


def _in_base_unit(unit: str) -> tuple[str, float]:
    """Return the base unit of a unit such as `ms`, `GB/s` or `Mops/s`, and the factor to it."""
    above, slash, below = unit.partition("/")
    if above in WRITTEN_TIME_NS:
        base, factor = "ns", WRITTEN_TIME_NS[above]
    elif above in _SIZES:
        base, factor = "bytes", _SIZES[above]
    elif above[:1] in PREFIXES and (slash or above[1:].lower() in ("flops", "hz", "bps")):
        base, factor = above[1:].strip(), PREFIXES[above[0]]
    else:
        base, factor = above, 1
    if below in WRITTEN_TIME_NS:
        return f"{base}/s", factor * 1e9 / WRITTEN_TIME_NS[below]
    return base + slash + below, factor


def has_decimal_commas(cells: pl.DataFrame) -> bool:
    """Return whether any of the columns shows that the table writes 1.5 as `1,5`."""
    return any(column.str.contains(_DECIMAL_COMMA).any() for column in cells)


def looks_like_figures(texts: pl.Series) -> bool:
    """Return whether most cells of a column of text seem to be measurements."""
    return 2 * int(texts.str.contains(_LIKE_A_FIGURE).sum()) > texts.count()


def figures_in(sheet: Sheet, cells: pl.DataFrame, name: str, with_decimal_commas: bool) -> Figures | None:
    """Parse the column `name` of `cells`, and return its numbers and their unit, or None if it holds text.

    Raise if most of the cells are numbers and some are not.
    """
    texts = cells[name].set(cells[name].str.contains(NOTHING).fill_null(False), None)
    whole = texts.cast(pl.Int128, strict=False)
    if whole.count() == texts.count() and not texts.str.contains(r"\d{38}").any():
        return Figures(narrowed(whole), "")
    if spreads := int(texts.str.contains(_SPREAD).sum()):
        texts = texts.str.replace(rf"(\d){_SPREAD}([A-Za-zµ\u03bc/]+)$", "${1} ${2}")
        texts = texts.str.replace(rf"{_SPREAD}{_UNIT}$", "")
    parts = texts.str.extract_groups(_AMOUNT).struct.unnest()
    suffixes = parts["2"].replace("", None)
    unit, factors = _unit_of(texts, suffixes)
    fits = parts["1"].is_not_null() & (suffixes.is_not_null() if unit else suffixes.is_null())
    is_bad = texts.is_not_null() & ~fits
    # A word such as `timeout` among numbers does not make the column one of text. Versions such as 1.2.3 do.
    outcomes = int(texts.str.to_lowercase().is_in(OUTCOMES.keys()).sum()) if fits.any() else 0
    if 2 * (int(fits.sum()) + outcomes) < texts.count() or texts.str.contains(_VERSION).all():
        return None
    sheet.refuse_where(
        cells, is_bad, name, f"a number like the others; if it is a label, pass --key '{name}'"
    )
    amounts = parts["1"].alias(name)
    if with_decimal_commas and amounts.str.contains(r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$").all():
        amounts = amounts.str.replace_all(".", "", literal=True).str.replace(",", ".")
    values = sheet.numbers(cells.select(RECORD, amounts), [name]).to_series()
    is_scaled = any(factor != 1 for factor in factors.values())
    if is_scaled:
        by_cell = suffixes.replace_strict(factors, default=None, return_dtype=pl.Float64)
        values = pl.select(scaled(pl.lit(values), pl.lit(by_cell))).to_series()
    return Figures(values.alias(name), unit, is_scaled, spreads)


def _unit_of(texts: pl.Series, suffixes: pl.Series) -> tuple[str, dict[str, float]]:
    """Return the unit that the `suffixes` of a column's cells stand for, or "", and the factor from each."""
    written = suffixes.drop_nulls().unique().to_list()
    unit, factors = common_scale(written) or ("", {})
    # 2x and `8 threads` are more likely labels than 1.5x and `8.5 cycles` are.
    is_measured = texts.str.contains(r"\d[.,]\d+(x|\s+\D)").any()
    if len(written) > 1 or is_measured or re.fullmatch(r"ns|bytes|%|.*/.+", unit):
        return unit, {name: float(factor) for name, factor in factors.items()}
    return "", {}
