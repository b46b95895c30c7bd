"""Build the Run of a profile from its dispatches, whatever recorded them.

A dispatch is one launch of a kernel.
"""

from collections.abc import Sequence

import polars as pl

from optstat.formats.reading.request import Request
from optstat.model.catalog import LIST_SEPARATOR, PLACES
from optstat.model.environment import Environment
from optstat.model.meta import gaps_meta
from optstat.model.numbers import aggregated, narrowed
from optstat.model.run import Run, standard_run
from optstat.model.table import SAMPLE, Shape, Table
from optstat.model.text.wording import counted

_TOTAL_OF_DURATION = {"duration_ns": "total_ns", "duration_ticks": "total_ticks"}


def extra_keys(request: Request, available: Sequence[str]) -> list[str]:
    """Return the column names in `available`, such as `device` or `queue`, that are also in `request.by`.

    The caller splits each kernel's results by these columns, for example into one row for each device.
    """
    return [name for name in available if name in request.by]


def elapsed(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """Return `end - start`, or null where the timestamps were not written or run backwards."""
    return pl.when(start > 0, end >= start).then(end - start)


def dispatch_run(
    request: Request,
    events: pl.DataFrame,
    warnings: Sequence[str],
    *,
    totals: pl.DataFrame | None = None,
    others: Sequence[Table] = (),
    recorded_on: Environment | None = None,
    lost: Sequence[str] = (),
) -> Run:
    """Return a Run whose `dispatch` table has a row for each kernel and a sample for each timed dispatch.

    `events` has a row for each dispatch, in order. Its columns are `name`, optionally `device`, `queue` and
    `category`, and `duration_ns` or `duration_ticks`, which are null where the time is not valid.

    A kernel's total time is the sum of its durations. If `totals` is given, its `total_ns` or `total_ticks`
    column is summed instead. `warnings` and the tables in `others` are added to the Run. `recorded_on`
    describes the machine, and is None or empty if the input does not.

    `lost` names the kinds of dispatches that the capture had or should have had, and that `events` lacks.
    """
    places = [name for name in PLACES if name in events.columns and events[name].count()]
    keys = ["name", *extra_keys(request, places)]
    durations = [name for name in _TOTAL_OF_DURATION if name in events.columns and events[name].count()]
    is_valid = pl.any_horizontal(pl.col(durations).is_not_null()) if durations else pl.col("name").is_null()
    rows = events.group_by(keys, maintain_order=True).agg(
        *(pl.col(name).unique().sort().str.join(LIST_SEPARATOR) for name in places if name not in keys),
        calls=pl.len().cast(pl.Int64),
        invalid_calls=(~is_valid).sum().cast(pl.Int64),
    )
    if durations:
        addends = (
            events.rename({name: _TOTAL_OF_DURATION[name] for name in durations})
            if totals is None
            else totals
        )
        total_names = [_TOTAL_OF_DURATION[name] for name in durations]
        sums = [aggregated(pl.col(total), "sum", pl.Int64()).alias(total) for total in total_names]
        summed = addends.group_by(keys).agg(sums)
        rows = rows.join(
            pl.DataFrame(list(map(narrowed, summed))),
            on=keys,
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
    invalid = int(rows["invalid_calls"].sum())
    notes = []
    if invalid:
        notes.append(
            f"{counted(invalid, 'dispatch')} without a valid time: counted in calls, but not in any time"
        )

    samples = events.filter(is_valid).select(
        *keys, pl.int_range(pl.len(), dtype=pl.Int64).over(keys).alias(SAMPLE), *durations
    )
    table = Table(
        "dispatch",
        tuple(keys),
        rows if invalid else rows.drop("invalid_calls"),
        {Shape("sample"): samples} if durations else {},
    )
    meta: dict[str, object] = {
        "system": request.system,
        "one_capture": durations,
        "warnings": [*warnings, *notes],
    }
    lost = [*lost, "dispatches without a valid time"] if invalid else lost
    meta |= gaps_meta(passed_over=(f"{what} in {request.system}" for what in lost))
    return standard_run(meta | ({"environment": recorded_on} if recorded_on else {}), [table, *others])
