"""Every row of two tables, paired or not, with the reason if it stays out of the totals."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, is_among, match_rows, module_spellings
from optstat.compare.verdicts import verdict
from optstat.model.catalog import FAILURES
from optstat.model.run import Run
from optstat.model.table import Table


@dataclass(frozen=True)
class Pairing:
    """`pairs` has BASE_ROW and HEAD_ROW (null for none), `state`, and `same_code` (null where unknown)."""

    base: Table
    head: Table
    pairs: pl.DataFrame

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys([*self.head.keys, *self.base.keys]))

    @cached_property
    def is_aligned(self) -> bool:
        """Whether each row is paired with the one at its own place, so that no column needs copying."""
        places = pl.int_range(self.pairs.height, dtype=pl.UInt32, eager=True)
        heights = {self.base.rows.height, self.head.rows.height, self.pairs.height}
        return len(heights) == 1 and all(self.pairs[row].equals(places) for row in (BASE_ROW, HEAD_ROW))

    def labels(self, pairs: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """Key or info columns for some pairs, as the head has them where it has the row."""
        columns = []
        for name in names:
            sides = [
                t.info(name).gather(pairs[row]) for t, row in ((self.head, HEAD_ROW), (self.base, BASE_ROW))
            ]
            present = [
                side for side, t in zip(sides, (self.head, self.base), strict=True) if name in t.rows.columns
            ]
            if len({side.dtype for side in present}) > 1:
                present = [side.cast(pl.String) for side in present]
            columns.append(present[0].fill_null(present[-1]) if present else sides[0])
        return pl.DataFrame(columns)

    def keeping(self, in_base: pl.Series, in_head: pl.Series) -> "Pairing":
        """The pairs of which either row is selected."""
        selected = in_base.gather(self.pairs[BASE_ROW]) | in_head.gather(self.pairs[HEAD_ROW])
        return replace(self, pairs=self.pairs.filter(selected))


def pair_tables(base_run: Run, head_run: Run, name: str) -> Pairing:
    base, head = base_run.tables[name], head_run.tables[name]
    unbuilt = [_module_failed(table, base_run) | _module_failed(table, head_run) for table in (base, head)]
    schemes_agree = base_run.meta.get("hash_scheme") == head_run.meta.get("hash_scheme")
    return pair_rows(base, head, schemes_agree, (unbuilt[0], unbuilt[1]))


def pair_rows(
    base: Table, head: Table, schemes_agree: bool, unbuilt: tuple[pl.Series, pl.Series] | None = None
) -> Pairing:
    """`unbuilt` marks the rows of each side whose module did not compile on the other."""
    tables = (base, head)
    unbuilt = unbuilt or (_nowhere(base), _nowhere(head))
    nameless = [_has_linkage(table, "nameless") for table in tables]
    # Another module may hold the other side's copy of a COMDAT function.
    usable = [
        ~n & (~u | _has_linkage(t, "comdat")) for t, n, u in zip(tables, nameless, unbuilt, strict=True)
    ]
    matched = match_rows(base, head, *usable)
    parts = [matched.with_columns(state=verdict("matched"))]
    for side, (column, only) in enumerate(((BASE_ROW, "only_base"), (HEAD_ROW, "only_head"))):
        rows = pl.int_range(tables[side].rows.height, dtype=pl.UInt32, eager=True)
        rows = rows.filter(~is_among(rows, matched[column])).alias(column)
        state = (
            pl.when(unbuilt[side].gather(rows))
            .then(verdict("not_compared"))
            .when(nameless[side].gather(rows))
            .then(verdict("nameless"))
            .otherwise(verdict(only))
        )
        parts.append(rows.to_frame().with_columns(state=state))
    pairs = pl.concat(parts, how="diagonal", rechunk=True)

    same_code: pl.Expr | pl.Series = pl.lit(None, pl.Boolean)
    if schemes_agree and all("code_hash" in table.columns for table in tables):
        same_code = base.rows["code_hash"].gather(pairs[BASE_ROW]) == head.rows["code_hash"].gather(
            pairs[HEAD_ROW]
        )
    return Pairing(base, head, _with_statuses(pairs.with_columns(same_code=same_code), base, head))


def _with_statuses(pairs: pl.DataFrame, base: Table, head: Table) -> pl.DataFrame:
    if "status" not in base.columns and "status" not in head.columns:
        return pairs
    old, new = (
        pl.lit(t.info("status").fill_null("ok").gather(pairs[row]))
        for t, row in ((base, BASE_ROW), (head, HEAD_ROW))
    )
    state = (
        pl.when(~old.fill_null("ok").is_in(FAILURES) & new.is_in(FAILURES))
        .then(verdict("new_failure"))
        .when((new == "ok") & old.is_in(FAILURES))
        .then(verdict("fixed"))
        .when((old != "ok") | (new != "ok"))
        .then(verdict("not_compared"))
        .otherwise("state")
    )
    return pairs.with_columns(state=state)


def _module_failed(table: Table, run: Run) -> pl.Series:
    """Which rows of a table belong to a module that is not ok in a Run."""
    modules = run.tables.get("module")
    if (
        table.name == "module"
        or "module" not in table.keys
        or modules is None
        or "module" not in modules.keys
    ):
        return _nowhere(table)
    statuses = pl.DataFrame(
        {"module": modules.rows["module"], "failed": modules.info("status").fill_null("ok") != "ok"}
    )
    if not statuses["failed"].any():
        return _nowhere(table)
    # The closest spelling that names a module decides.
    answers = []
    for spelling in module_spellings(pl.col("module").cast(pl.String).str.replace(r"~\d+$", "")):
        known = statuses.group_by(spelling).agg(pl.col("failed").any())
        answers.append(spelling.replace_strict(known["module"], known["failed"], default=None))
    return table.rows.select(pl.coalesce(*answers, False)).to_series()


def _has_linkage(table: Table, linkage: str) -> pl.Series:
    has_it = "linkage" in table.columns and table.rows.schema.get("linkage") == pl.String
    return table.rows["linkage"].eq_missing(linkage) if has_it else _nowhere(table)


def _nowhere(table: Table) -> pl.Series:
    return pl.repeat(False, table.rows.height, eager=True)
