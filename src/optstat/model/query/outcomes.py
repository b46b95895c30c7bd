"""Decide the status and the other info fields of a row that was measured several times."""

from collections.abc import Sequence

import polars as pl

from optstat.model.catalog import FAILURES


def worst_outcome(infos: Sequence[str]) -> list[pl.Expr]:
    """Return Polars aggregations that merge several measurements of one thing, so that a failure shows.

    There is one aggregation for each text column named in `infos`. `status`, `message` and `command` are
    taken from the first measurement that failed or, if none failed, from the first that was ok. A hash
    becomes null if the measurements disagree on it. Any other column takes its first non-null value.
    """
    status = pl.col("status").fill_null("ok")
    rank = pl.when(status.is_in(FAILURES)).then(0).when(status == "ok").then(1).otherwise(2)
    picked = []
    for name in infos:
        known = pl.col(name).drop_nulls()
        if name in ("status", "message", "command") and "status" in infos:
            picked.append(pl.col(name).get(rank.arg_min()))
        elif name in ("code_hash", "content_hash"):
            picked.append(pl.when(known.n_unique() == 1).then(known.first()))
        else:
            picked.append(known.first())
    return picked
