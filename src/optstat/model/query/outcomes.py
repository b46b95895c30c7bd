"""The one outcome of a row that was measured several times."""

from collections.abc import Sequence

import polars as pl

from optstat.model.catalog import FAILURES


def worst_outcome(infos: Sequence[str]) -> list[pl.Expr]:
    """Aggregations of info columns. One failure fails the row; code that varied has no hash."""
    status = pl.col("status").fill_null("ok")
    rank = pl.when(status.is_in(FAILURES)).then(0).when(status == "ok").then(1).otherwise(2)
    picked = []
    for name in infos:
        known = pl.col(name).drop_nulls()
        if name in ("status", "message", "command") and "status" in infos:
            picked.append(pl.col(name).get(rank.arg_min()))
        else:
            picked.append(
                pl.when(known.n_unique() == 1).then(known.first()) if name == "code_hash" else known.first()
            )
    return picked
