"""Make the Run of a profile from its dispatches, whatever recorded them."""

from collections.abc import Sequence

import polars as pl

from optstat.formats.reading.request import Request
from optstat.model.catalog import LIST_SEPARATOR, PLACES
from optstat.model.numbers import aggregated, narrowed
from optstat.model.run import Run, standard_run
from optstat.model.table import SAMPLE, Shape, Table
from optstat.model.text.wording import counted

_TOTALS = {"duration_ns": "total_ns", "duration_ticks": "total_ticks"}


def extra_keys(request: Request, available: Sequence[str]) -> list[str]:
    """A kernel is one row wherever it ran, unless the command groups by such a place."""
    return [name for name in available if name in request.by]


def elapsed(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """Null for timestamps that were not written, or run backwards."""
    return pl.when(start > 0, end >= start).then(end - start)


def dispatch_run(
    request: Request,
    events: pl.DataFrame,
    warnings: Sequence[str],
    *,
    totals: pl.DataFrame | None = None,
    others: Sequence[Table] = (),
) -> Run:
    """`events` has, in order, `name`, any of PLACES, and durations that are null where they are not valid.

    `totals` has totals for the same labels, where the format has its own way to add up.
    """
    places = [name for name in PLACES if name in events.columns and events[name].count()]
    keys = ["name", *extra_keys(request, places)]
    durations = [name for name in _TOTALS if name in events.columns and events[name].count()]
    is_valid = pl.any_horizontal(pl.col(durations).is_not_null()) if durations else pl.col("name").is_null()
    rows = events.group_by(keys, maintain_order=True).agg(
        *(pl.col(name).unique().sort().str.join(LIST_SEPARATOR) for name in places if name not in keys),
        calls=pl.len().cast(pl.Int64),
        invalid_calls=(~is_valid).sum().cast(pl.Int64),
    )
    if durations:
        parts = events.rename({name: _TOTALS[name] for name in durations}) if totals is None else totals
        sums = (
            aggregated(pl.col(total), "sum", pl.Int64()).alias(total)
            for total in map(_TOTALS.__getitem__, durations)
        )
        added = parts.group_by(keys).agg(sums)
        rows = rows.join(
            pl.DataFrame(list(map(narrowed, added))),
            on=keys,
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
    invalid = int(rows["invalid_calls"].sum())
    notes = [f"{counted(invalid, 'dispatch')} without a valid time: in calls, and in no time"] * bool(invalid)

    samples = events.filter(is_valid).select(
        *keys, pl.int_range(pl.len(), dtype=pl.Int64).over(keys).alias(SAMPLE), *durations
    )
    table = Table(
        "dispatch",
        tuple(keys),
        rows if invalid else rows.drop("invalid_calls"),
        {Shape("sample"): samples} if durations else {},
    )
    meta = {"system": request.system, "one_capture": durations, "warnings": [*warnings, *notes]}
    return standard_run(meta, [table, *others])
