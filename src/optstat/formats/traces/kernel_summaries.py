"""Build the Run of a profile from a table that sums up each kernel's dispatches."""

from collections.abc import Sequence

import polars as pl

from optstat.formats.reading.request import Request
from optstat.model.errors import OptstatError
from optstat.model.query.summaries import summary_struct
from optstat.model.run import Run, standard_run
from optstat.model.table import Shape, Table
from optstat.model.text.wording import counted, some_of

_LONGEST_NAME = 60  # in a warning
_SPREAD = ("median", "deviation", "min", "max")


def summarised_run(request: Request, kernels: pl.DataFrame, warnings: Sequence[str]) -> Run:
    """Return a Run whose `dispatch` table has each kernel's total, its calls and a summary of its durations.

    `kernels` has `name`, `calls` and `total_ns`, and any of `median`, `deviation`, `min` and `max` in ns.
    Rows with one name, as for several sizes of grid, are added up, and then have no median or deviation.
    """
    if not kernels.height:
        raise OptstatError(f"{request.path}: holds no kernel")
    spread = {name: pl.col(name) if name in kernels.columns else pl.lit(None, pl.Float64) for name in _SPREAD}
    added = (
        kernels.with_columns(**spread)
        .group_by("name", maintain_order=True)
        .agg(
            pl.when(pl.col("total_ns").count() > 0).then(pl.col("total_ns").sum()),
            pl.col("calls").sum(),
            pl.col("min").min(),
            pl.col("max").max(),
            pl.when(pl.len() == 1).then(pl.col("median", "deviation").first()),
        )
    )
    calls = pl.col("calls")
    mean = pl.when(calls > 0).then(pl.col("total_ns") / calls)
    durations = summary_struct(count=calls, mean=mean, **{name: pl.col(name) for name in _SPREAD})
    table = Table(
        "dispatch",
        ("name",),
        added.select("name", pl.col("total_ns").round().cast(pl.Int64, strict=False), "calls"),
        {Shape("summary"): added.select("name", duration_ns=durations)},
    )
    repeated = kernels.filter(pl.col("name").is_duplicated())
    if lost := repeated.select(
        pl.sum_horizontal(spread["median"].count(), spread["deviation"].count())
    ).item():
        names = some_of(repeated["name"].str.head(_LONGEST_NAME).unique(maintain_order=True))
        warnings = [
            *warnings,
            f"passed over {counted(lost, 'figure')} of rows that share a name, since medians and deviations "
            f"do not add up: {names}",
        ]
    meta = {"system": request.system, "one_capture": ["duration_ns"], "warnings": list(warnings)}
    return standard_run(meta, [table])
