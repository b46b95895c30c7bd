"""The verdicts that a compared value can get, and how a metric's direction chooses among them."""

import polars as pl

from optstat.model.columns import Metric

# The verdicts of the output contract, in the order in which rows are listed. The last two are only states
# of a pair of rows, and never reach the output.
VERDICTS = pl.Enum(
    [
        *("new_failure", "regressed", "improved", "changed", "fixed", "only_base", "only_head"),
        *("inconclusive", "not_compared", "unchanged", "matched", "nameless"),
    ]
)
CHANGES = ("improved", "regressed", "changed")
COMPARED = (*CHANGES, "unchanged", "inconclusive")  # both sides have a value
ONE_SIDED = ("only_base", "only_head")
LONE = (*ONE_SIDED, "nameless")  # the states of the rows that are ok and have no partner
OUT_BY_STATUS = ("new_failure", "fixed", "not_compared")  # these rows are in no total

_UP_AND_DOWN = {
    "lower": ("regressed", "improved"),
    "higher": ("improved", "regressed"),
    None: ("changed", "changed"),
}


def verdict(name: str) -> pl.Expr:
    """Return a Polars literal of the enum type of verdicts, for a `name` such as "improved"."""
    return pl.lit(name, VERDICTS)


def verdict_by_direction(metric: Metric, *, is_same: pl.Expr, is_higher: pl.Expr) -> pl.Expr:
    """Return an expression for the verdict on a metric's value in the head against that in the base.

    It is "unchanged" where `is_same` holds. Elsewhere `is_higher` says whether the value rose or fell, and
    the metric's good direction makes that "improved" or "regressed". A metric with no such direction gets
    "changed".
    """
    up, down = _UP_AND_DOWN[metric.better]
    return (
        pl.when(is_same).then(verdict("unchanged")).when(is_higher).then(verdict(up)).otherwise(verdict(down))
    )
