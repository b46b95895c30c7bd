"""Group both sides of a pairing for --by, leaving out on each side what the other cannot be compared on."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from optstat.compare.match.cells import paired_cells
from optstat.compare.match.pairing import Pairing, pair_rows
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, is_among
from optstat.compare.verdicts import OUT_BY_STATUS, verdict
from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.query.folding import fold
from optstat.model.query.groups import group_labels
from optstat.model.registry import Registry
from optstat.model.table import Table


def regroup(
    pairing: Pairing, metrics: Sequence[Metric], by: Sequence[str], *, are_rounds: bool
) -> tuple[Pairing, dict[str, int]]:
    """Group the rows of the base's and the head's table by the columns `by`, aggregating the `metrics`.

    Return the pairing of the two sides' groups, and a count by metric name of the values that were left out.
    A value is left out if it cannot be compared, as when its row failed on one side. `are_rounds` says that
    the n-th samples of all rows were measured together, and so can be aggregated into the group's n-th
    sample.
    """
    if set(by) == set(pairing.base.keys) == set(pairing.head.keys):
        return pairing, {}
    if not traits_of(pairing.head.name).rows_are_parts:
        pairing = _without_lone_rows(pairing, by)
    tables = {BASE_ROW: pairing.base, HEAD_ROW: pairing.head}
    left_out = {}
    for metric in metrics:
        if all(metric.name in table.columns for table in tables.values()):
            excluded = paired_cells(pairing, metric, is_comparable=True).filter(
                pl.col("state").is_in(OUT_BY_STATUS)
            )
            left_out[metric.name] = excluded.height
            tables = {
                row: table.blank_where(_mask_of(table, excluded[row]), [metric.name])
                for row, table in tables.items()
            }

    # Nameless code belongs in a module's total, but a group of one nameless range would be matched.
    dropped = (*OUT_BY_STATUS, "nameless") if "name" in by else OUT_BY_STATUS
    counted = pairing.pairs.filter(~pl.col("state").is_in(dropped))
    base, head = (
        fold(table.filter(_mask_of(table, counted[row])), Registry(metrics), by, are_rounds=are_rounds)
        for row, table in tables.items()
    )
    schemes_agree = pairing.pairs["same_code"].count() > 0
    return pair_rows(base, head, schemes_agree, counterparts=pairing.counterparts), left_out


def with_groups_as_keys(members: Pairing, by: Sequence[str]) -> Pairing:
    """Return a pairing of the same rows, in which the columns `by` name the group that each row is in.

    They differ for `module` in a linked file, where the group is the compile unit and not the key.
    """
    base, head = (
        replace(table, rows=table.rows.with_columns(group_labels(table, own).get_columns()))
        for table in (members.base, members.head)
        for own in [[column for column in by if column in table.rows.columns]]
    )
    return replace(members, base=base, head=head)


def _without_lone_rows(pairing: Pairing, by: Sequence[str]) -> Pairing:
    """Return the pairing with added and removed rows marked `not_compared`, to keep them out of group totals.

    The groups are those of the columns `by`. A removed benchmark would otherwise make its group look faster.
    Rows are not marked in a group that has no matched row at all.
    """
    state, group = pl.col("state"), pairing.labels(pairing.pairs, list(by)).to_struct()
    is_lone = state.is_in(["only_base", "only_head"]) & (state == "matched").any().over(pl.lit(group))
    return replace(
        pairing,
        pairs=pairing.pairs.with_columns(
            state=pl.when(~is_lone).then(state).otherwise(verdict("not_compared"))
        ),
    )


def _mask_of(table: Table, rows: pl.Series) -> pl.Series:
    """Return for each row of the table whether its number is among `rows`."""
    return is_among(pl.int_range(table.rows.height, dtype=pl.UInt32, eager=True), rows.drop_nulls())
