"""Pair the rows of two tables, and say of each row that stays out of the totals why it does."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from optstat.compare.match.given_pairs import given_pairs, without_paired
from optstat.compare.match.renames.finding import with_renames
from optstat.compare.match.renames.kinds import BASE_KEY, IS_GUESS, IS_RENAMED, PAIRED_BY, Renames
from optstat.compare.match.renames.partners import Partners
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, is_among, match_rows, module_spellings
from optstat.compare.verdicts import verdict
from optstat.model.catalog import FAILURES, traits_of
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.table import Table
from optstat.model.traits import Matching


@dataclass(frozen=True)
class Pairing:
    """Two tables, and a list of pairs in which every row of either appears once.

    `pairs` has BASE_ROW and HEAD_ROW, of which one is null for a row without a partner. Its `state` is
    `matched`, or else the verdict that the pair gets without a look at its values. Its `same_code` is null
    where that is unknown. If any two rows were paired other than by name, it has `paired_by` too.

    `counterparts` names the base's and the head's module, if each side is one file.
    """

    base: Table
    head: Table
    pairs: pl.DataFrame
    counterparts: tuple[str, str] | None = None

    @property
    def keys(self) -> list[str]:
        """The names of the keys of both tables, the head's first."""
        return list(dict.fromkeys([*self.head.keys, *self.base.keys]))

    @cached_property
    def is_aligned(self) -> bool:
        """Whether both tables have the same rows in the same order, and `pairs` lists them in that order.

        The tables' columns can then be used as they are, without reordering.
        """
        places = pl.int_range(self.pairs.height, dtype=pl.UInt32, eager=True)
        heights = {self.base.rows.height, self.head.rows.height, self.pairs.height}
        return len(heights) == 1 and all(self.pairs[row].equals(places) for row in (BASE_ROW, HEAD_ROW))

    def labels(self, pairs: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """Return a frame of the key or text columns `names`, with a row for each of the given row pairs.

        `pairs` has the columns of `self.pairs`. A value comes from the head's row or, if it has none, from
        the base's.
        """
        sides = ((self.head, HEAD_ROW), (self.base, BASE_ROW))
        columns = []
        for name in names:
            given = [(table.rows[name], row) for table, row in sides if name in table.rows.columns]
            if given:
                dtype = given[0][0].dtype if given[0][0].dtype == given[-1][0].dtype else pl.String
                gathered = (column.gather(pairs[row]).cast(dtype) for column, row in given)
                first = next(gathered)
                columns.append(first.fill_null(next(gathered, first)) if first.has_nulls() else first)
            else:
                columns.append(pl.repeat(None, pairs.height, dtype=pl.String, eager=True).alias(name))
        return pl.DataFrame(columns)

    @property
    def has_renames(self) -> bool:
        """Whether `pairs` has the column `paired_by`."""
        return PAIRED_BY in self.pairs.columns

    @cached_property
    def guesses(self) -> int:
        """The number of pairs that are only guessed."""
        return self.pairs.filter(IS_GUESS, state="matched").height if self.has_renames else 0

    def renaming(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Return a frame of the struct `base_key` and the text `paired_by`, for some rows of `self.pairs`.

        Both are null for a row that was matched by name, or that has no partner.
        """
        way = pairs[PAIRED_BY] if self.has_renames else pl.lit(None)
        is_renamed = IS_RENAMED & pl.all_horizontal(pl.col(BASE_ROW, HEAD_ROW).is_not_null())
        keys = self.base.rows.select(self.base.keys)[pairs[BASE_ROW]].to_struct(BASE_KEY)
        rows = pairs.select(BASE_ROW, HEAD_ROW).with_columns(keys, way.cast(pl.String).alias(PAIRED_BY))
        return rows.select(pl.when(is_renamed).then(name) for name in (BASE_KEY, PAIRED_BY))

    def keeping(self, in_base: pl.Series, in_head: pl.Series) -> "Pairing":
        """Return a pairing of only those pairs whose base row or head row is selected.

        `in_base` and `in_head` hold a boolean for each row of the base's and of the head's table.
        """
        selected = in_base.gather(self.pairs[BASE_ROW]) | in_head.gather(self.pairs[HEAD_ROW])
        return replace(self, pairs=self.pairs.filter(selected))


def pair_tables(base_run: Run, head_run: Run, name: str, renames: Renames = Renames.NONE) -> Pairing:
    """Pair each row of the named table in the base Run with the row for the same thing in the head Run.

    Rows of a module (a compiled file) that failed in either Run are marked as not compared, rather than as
    added or removed. `renames` says whether rows of different names are paired.
    """
    base, head = base_run.tables[name], head_run.tables[name]
    unbuilt = [
        in_failed_module(table, base_run) | in_failed_module(table, head_run) for table in (base, head)
    ]
    schemes_agree = meta_of(base_run).hash_scheme == meta_of(head_run).hash_scheme
    old, new = _lone_module(base_run), _lone_module(head_run)
    counterparts = None if old is None or new is None else (old, new)
    return pair_rows(
        base,
        head,
        schemes_agree,
        (unbuilt[0], unbuilt[1]),
        renames=renames,
        counterparts=counterparts,
        given=given_pairs((base_run, head_run), name, [~mask for mask in unbuilt]),
    )


def _lone_module(run: Run) -> str | None:
    """Return the name of a Run's only module (compiled file), or None if it has several or none."""
    modules = table_where(run, lambda traits: traits.holds_modules)
    if modules is None or modules.rows.height != 1 or "module" not in modules.keys:
        return None
    return str(modules.rows["module"][0])


def pair_rows(
    base: Table,
    head: Table,
    schemes_agree: bool,
    unbuilt: tuple[pl.Series, pl.Series] | None = None,
    *,
    renames: Renames = Renames.NONE,
    counterparts: tuple[str, str] | None = None,
    given: pl.DataFrame | None = None,
) -> Pairing:
    """Pair the rows of two tables that stand for the same thing, and note whether their code is the same.

    `schemes_agree` says that both sides hashed their code by the same method; otherwise it stays unknown
    whether the code is the same. `unbuilt` holds a mask for the base's rows and one for the head's, true
    where the row's file failed to compile on either side. Such rows are marked as not compared, rather than
    as added or removed. `renames` says whether symbols of different names are paired. The two modules in
    `counterparts` count as one. `given` has the pairs that the user asked for, which come before all others.
    """
    tables = (base, head)
    unbuilt = unbuilt or (_nowhere(base), _nowhere(head))
    nameless = [_has_linkage(table, "nameless") for table in tables]
    # Another module may hold the other side's copy of a COMDAT function.
    usable = [
        ~is_nameless & (~is_unbuilt | _has_linkage(table, "comdat"))
        for table, is_nameless, is_unbuilt in zip(tables, nameless, unbuilt, strict=True)
    ]
    if given is not None:
        usable = without_paired(usable, given)
    alike = _with_module_renamed(base, *counterparts) if counterparts else base
    matched = match_rows(alike, head, *usable)
    if renames is not Renames.NONE and _are_symbols(base, head):
        matched = with_renames(Partners((alike, head), usable, matched, schemes_agree))
    if given is not None:
        matched = pl.concat([matched, given], how="diagonal")
    parts = [matched.with_columns(state=verdict("matched"))]
    if renames is Renames.SURE and PAIRED_BY in matched.columns:
        guesses = matched.filter(IS_GUESS)
        parts = [
            parts[0].filter(~IS_GUESS),
            guesses.drop(HEAD_ROW).with_columns(state=verdict("only_base")),
            guesses.drop(BASE_ROW).with_columns(state=verdict("only_head")),
        ]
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
    if "same_code" in pairs.columns:  # A renamed callee changes the hash, but not the code.
        same_code = (
            pl.when(pl.col("same_code") & (pl.col("state") == "matched")).then(True).otherwise(same_code)
        )
    return Pairing(
        base, head, _with_statuses(pairs.with_columns(same_code=same_code), base, head), counterparts
    )


def _are_symbols(base: Table, head: Table) -> bool:
    """Return whether the rows of both tables are symbols that no key but name and module tells apart."""
    is_keyed_so = all({"name"} <= set(table.keys) <= {"module", "name"} for table in (base, head))
    return is_keyed_so and traits_of(head.name).matching is Matching.SYMBOLS


def _with_module_renamed(table: Table, old: str, new: str) -> Table:
    """Return a table's rows with the module `old` called `new`, also in `old(util.c)` and `old~2`."""
    if old == new or "module" not in table.keys or table.rows.schema["module"] != pl.String:
        return table
    module = pl.col("module")
    rest = module.str.strip_prefix(old)
    is_old = module.str.starts_with(old) & rest.str.contains(r"^(\(.*\))?(~\d+)?$")
    renamed = pl.when(is_old).then(pl.lit(new) + rest).otherwise(module)
    return Table(table.name, table.keys, table.rows.with_columns(module=renamed))


def _with_statuses(pairs: pl.DataFrame, base: Table, head: Table) -> pl.DataFrame:
    """Return the row pairs with their column `state` updated from the `status` of the rows in both tables.

    It becomes `new_failure` if only the head's row failed, `fixed` if the base's failed and the head's is ok,
    and `not_compared` in any other case in which a row is not ok.
    """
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


def in_failed_module(table: Table, run: Run) -> pl.Series:
    """Return for each row of a table whether it belongs to a module that is not ok in the Run."""
    modules = table_where(run, lambda traits: traits.holds_modules)
    if modules is None or traits_of(table.name).holds_modules:
        return _nowhere(table)
    if "module" not in table.keys or "module" not in modules.keys:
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
    """Return a mask that is false for every row of the table."""
    return pl.repeat(False, table.rows.height, eager=True)


def with_lone_modules_paired(pairing: Pairing) -> Pairing:
    """Return the pairing with the base's only compiled file matched to the head's, whatever their names.

    This applies only to the table of modules (compiled files), and only if each side has exactly one row. Any
    other pairing is returned unchanged.
    """
    traits = traits_of(pairing.head.name)
    is_lone_pair = pairing.pairs.height == 2 and set(pairing.pairs["state"]) == {"only_base", "only_head"}
    if not (traits.holds_modules and traits.pairs_lone_modules and is_lone_pair):
        return pairing
    pair = pairing.pairs.head(1).with_columns(
        pl.col(BASE_ROW, HEAD_ROW).fill_null(0), state=verdict("matched")
    )
    return replace(pairing, pairs=pair)
