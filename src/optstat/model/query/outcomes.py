"""Decide the status and the other info fields of a row that was measured several times."""

from collections.abc import Sequence

import polars as pl

from optstat.model.catalog import FAILURES


def worst_outcome(infos: Sequence[str]) -> list[pl.Expr]:
    """Return aggregations that merge the text columns `infos` over repeated measurements of one row.

    There is one expression for each column. `status`, `message` and `command` come from the first measurement
    that failed, or else from the first that was ok. `code_hash` is null if it varied. Any other column takes
    its first value that is not null.
    """
    status = pl.col("status").fill_null("ok")
    rank = pl.when(status.is_in(FAILURES)).then(0).when(status == "ok").then(1).otherwise(2)
    picked = []
    for name in infos:
        known = pl.col(name).drop_nulls()
        if name in ("status", "message", "command") and "status" in infos:
            picked.append(pl.col(name).get(rank.arg_min()))
        elif name == "code_hash":
            picked.append(pl.when(known.n_unique() == 1).then(known.first()))
        else:
            picked.append(known.first())
    return picked
