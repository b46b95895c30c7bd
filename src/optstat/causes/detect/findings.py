"""Group what the functions of a whole diff say of the same source line or callee, for `--why`."""

from collections.abc import Iterator, Sequence

import polars as pl

from optstat.causes.detect.account import Account
from optstat.causes.detect.parts import by_line
from optstat.causes.detect.phrases import quoted_template

UNEXPLAINED = "unexplained"  # stands in place of a cause for the bytes that have none
_SCHEMA = pl.Schema({"cause": str, "finding": str, "bytes": int, "function": int})


def shared_findings(accounts: Sequence[Account]) -> pl.DataFrame:
    """Return each `finding` with its `cause`, its `bytes` and its number of `functions`, largest first.

    A callee that was inlined away counts among the functions of its inlining, so the bytes are the net cost.
    """
    entries = [(*entry, number) for number, account in enumerate(accounts) for entry in _findings_in(account)]
    return (
        pl.DataFrame(entries, _SCHEMA, orient="row")
        .group_by("cause", "finding")
        .agg(pl.col("bytes").sum(), functions=pl.col("function").n_unique().cast(pl.Int64))
        .filter(pl.col("bytes") != 0)
        .sort(-pl.col("bytes").abs(), "finding")
    )


def _findings_in(account: Account) -> Iterator[tuple[str, str, int]]:
    """Yield the kind of cause, the words and the bytes of each finding in one function."""
    heir = account.heir_of_rest()
    for cause in account.causes:
        if cause.finding:
            yield cause.kind, cause.finding, account.unexplained if cause is heir else cause.bytes or 0
    if account.only_in:
        yield (
            UNEXPLAINED,
            f"{quoted_template(account.row.name)} is only in {account.only_in}",
            account.row.change,
        )
        return
    for line, change in by_line(account.located):
        yield UNEXPLAINED, f"`{line}` has other code, without evidence of a cause", change
