"""Find the rows of a compared metric that failed the gate, so that a report can put them first."""

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.compare.match.cells import dimension_column
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import COMPARED, ONE_SIDED, OUT_BY_STATUS
from optstat.model.columns import INTERNAL

FAILS = f"{INTERNAL}fails"


def failing_first(
    comparison: Comparison, metric_diff: MetricDiff, gate: Gate | None, top: int
) -> pl.DataFrame:
    """Return all of a metric's rows that failed the gate, and then others until there are `top` in all.

    They are as `MetricDiff.rows` gives them, and have the column FAILS.
    """
    keys, dims = metric_diff.pairing.keys, list(metric_diff.metric.dims)
    failed = [
        part.frame.filter(head_system=comparison.head, table=metric_diff.table).drop_nulls("key")
        for part in (gate.internal.failures if gate else ())
        if part.metric and part.metric.name == metric_diff.metric.name and part.kind == "max-each"
    ]
    # A rule of a file holds single rows, also where the diff shows groups.
    failed = [frame for frame in failed if frame.height and set(frame["key"].struct.fields) == set(keys)]
    if not failed:
        return metric_diff.rows(top).with_columns(pl.lit(False).alias(FAILS))
    rows = metric_diff.rows(verdicts=(*COMPARED, *ONE_SIDED, *OUT_BY_STATUS))

    def identities(labels: pl.DataFrame, indexes: list[pl.Series]) -> pl.Series:
        columns = (
            column.cast(pl.String).alias(str(place)) for place, column in enumerate([*labels[keys], *indexes])
        )
        return pl.DataFrame(list(columns)).to_struct().struct.json_encode()

    wanted = pl.concat(
        identities(frame["key"].struct.unnest(), [frame["dims"].struct.field(name) for name in dims])
        for frame in failed
    )
    own = identities(metric_diff.pairing.labels(rows, keys), [rows[dimension_column(name)] for name in dims])
    rows = rows.with_columns(own.is_in(wanted.implode()).alias(FAILS))
    return rows.sort(FAILS, descending=True, maintain_order=True).head(max(top, int(rows[FAILS].sum())))
