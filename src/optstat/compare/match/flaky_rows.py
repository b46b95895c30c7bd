"""Handle the rows that failed in only some of the repeated runs that were pooled.

A pool keeps such a row as ok, with the values of its good runs and a mark. As a base it is compared like any
other row, so that a flake exempts nothing. As a head it has failed.
"""

from dataclasses import replace

import polars as pl

from optstat.model.catalog import FAILURES
from optstat.model.columns import Info
from optstat.model.query.outcomes import worst_outcome
from optstat.model.run import Run
from optstat.model.table import ROW, Table
from optstat.model.text.wording import counted, some_of

FLAKY = Info("flaky_status", "How the row failed in some of the pooled runs. Its values are the others'.")


def pooled_outcomes(infos: pl.DataFrame) -> pl.DataFrame:
    """Merge the statuses and other text fields that repeated runs gave, into one row for each table row.

    `infos` has a row for each table row and run, with the table row's number in the column ROW. The worst
    outcome normally wins. But a row that failed in some runs and was ok in others gets the status "ok", and
    its failure goes into the column `flaky_status`.
    """
    names = infos.drop(ROW).columns
    outcomes = infos.group_by(ROW).agg(worst_outcome(names)).sort(ROW)
    if "content_hash" in names:  # Unlike in `worst_outcome`, a run without a hash disagrees with the others.
        agree = infos.group_by(ROW).agg(pl.col("content_hash").n_unique() == 1).sort(ROW)["content_hash"]
        outcomes = outcomes.with_columns(pl.when(agree).then("content_hash"))
    if "status" not in names:
        return outcomes
    once_ok = infos.filter(pl.col("status").fill_null("ok") == "ok")[ROW]
    is_flaky = pl.col("status").is_in(FAILURES) & pl.col(ROW).is_in(once_ok.implode())
    if not outcomes.select(is_flaky.any()).item():
        return outcomes
    earlier = pl.col(FLAKY.name) if FLAKY.name in names else None  # A pool may be pooled again.
    return outcomes.with_columns(
        pl.when(is_flaky).then("status").otherwise(earlier).alias(FLAKY.name),
        status=pl.when(is_flaky).then(pl.lit("ok")).otherwise("status"),
    )


def flaky_warning(table: Table) -> str | None:
    """Return a warning that names the rows which failed in only some of the runs merged into `table`.

    Return None if there are no such rows.
    """
    keys = table.rows.filter(table.info(FLAKY.name).is_not_null()).select(table.keys)
    if not keys.height:
        return None
    names = keys.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()
    return (
        f"{counted(keys.height, 'row')} failed in only some of the runs ({some_of(names)}): "
        "a base is compared on its good runs, and a head has failed"
    )


def with_flaky_rows_failed(run: Run) -> Run:
    """Return the Run with its flaky rows marked as failed, and their values removed.

    A row is flaky if the Run was merged from repeated runs, and the row failed in only some of them.
    """
    tables = dict(run.tables)
    for name, table in run.tables.items():
        if FLAKY.name in table.columns and "status" in table.columns:
            failed = replace(table, rows=table.rows.with_columns(status=pl.coalesce(FLAKY.name, "status")))
            tables[name] = failed.blank_where(pl.col(FLAKY.name).is_not_null(), run.registry.metrics)
    return replace(run, tables=tables) if tables != run.tables else run
