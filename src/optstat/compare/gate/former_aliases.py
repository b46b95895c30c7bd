"""Let a limit on each row hold a symbol that was another's alias, and now has code or data of its own."""

from dataclasses import replace

import polars as pl

from optstat.compare.judged_cells import exact_cells
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.kinds import PAIRED_BY, WAYS
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, module_spellings
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import verdict
from optstat.model.table import Table


def with_former_aliases(metric_diff: MetricDiff) -> MetricDiff:
    """Return the comparison with each added row that was an alias matched with the row that had its name.

    That row of the base then has several partners, so the result serves to judge rows, and has no true total.
    """
    pairing, metric = metric_diff.pairing, metric_diff.metric
    if (
        "aliases" not in pairing.base.columns
        or "name" not in pairing.head.keys
        or metric.noisy
        or metric.dims
    ):
        return metric_diff
    added = metric_diff.cells.filter(state="only_head").select(pairing.pairs.columns)
    if not added.height or not (found := _rows_with_their_names(pairing, added[HEAD_ROW])).height:
        return metric_diff
    pairs = added.drop(BASE_ROW).join(found, on=HEAD_ROW, maintain_order="left").select(added.columns)
    pairs = pairs.with_columns(state=verdict("matched"))
    if pairing.has_renames:
        pairs = pairs.with_columns(pl.lit(None, WAYS).alias(PAIRED_BY))
    others = metric_diff.cells.filter(
        ~metric_diff.cells[HEAD_ROW].is_in(pairs[HEAD_ROW].implode()).fill_null(False)
    )
    matched = exact_cells(replace(pairing, pairs=pairs), metric, is_comparable=True)
    return metric_diff.with_cells(pl.concat([others, matched], how="diagonal_relaxed"))


def _rows_with_their_names(pairing: Pairing, added: pl.Series) -> pl.DataFrame:
    """Return pairs of the head's rows `added` and the one row of the base that had any of their names.

    A static must be in the same module, since other files may use its name for something else.
    """
    old = _names(pairing.base, BASE_ROW, pairing.base.info("aliases").is_not_null().arg_true())
    new = _names(pairing.head, HEAD_ROW, added)
    is_counterpart = pl.lit(False)
    if pairing.counterparts:
        in_base, in_head = pairing.counterparts
        is_counterpart = (pl.col("module") == in_base) & (pl.col("module_head") == in_head)
    stems = (module_spellings(pl.col(module))[1] for module in ("module", "module_head"))
    is_same_module = is_counterpart | next(stems).eq_missing(next(stems))
    is_global = pl.all_horizontal(pl.col("linkage", "linkage_head").is_in(["global", "comdat"]))
    return (
        old.join(new, on="name", suffix="_head")
        .with_columns(is_same_module=is_same_module.fill_null(False))
        .filter("is_same_module" | is_global)
        .filter(pl.col("is_same_module") == pl.col("is_same_module").max().over(HEAD_ROW))
        .select(BASE_ROW, HEAD_ROW)
        .unique()
        .filter(pl.col(HEAD_ROW).is_unique())
    )


def _names(table: Table, row: str, numbers: pl.Series) -> pl.DataFrame:
    """Return a frame of each `name` of some rows, with `module`, `linkage` and their number in `row`."""
    texts = (
        table.info(name).gather(numbers).cast(pl.String) for name in ("name", "aliases", "module", "linkage")
    )
    rows = pl.DataFrame([numbers.alias(row), *texts])
    names = pl.concat_list("name", pl.col("aliases").str.split(" ").fill_null([]))
    return rows.with_columns(name=names).explode("name").drop("aliases")
