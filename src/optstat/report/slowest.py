"""Find where the time of a table went, for the charts and lists of its slowest rows."""

import polars as pl

from optstat.model.columns import Metric
from optstat.model.query.folding import fold
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.run import Run
from optstat.model.table import ROW


def times_by_name(run: Run, table_name: str, metric_name: str) -> tuple[pl.DataFrame, Metric] | None:
    """Return the value of a metric for each distinct `name` in a table, and the metric's declaration.

    The frame has two columns, the name and the value. Rows that share a name, such as all runs of one pass,
    are aggregated into one. The result is None if the Run lacks the table or the metric, or the table has no
    key `name`.
    """
    table, metric = run.tables.get(table_name), run.registry.metrics.get(metric_name)
    if table is None or metric is None or "name" not in table.keys or metric.name not in table.columns:
        return None
    folded = fold(table, run.registry, ["name"])
    times = summarise(folded, metric)
    names = folded.rows["name"].cast(pl.String).fill_null("-").gather(times[ROW])
    return times.select(names, VALUE), metric
