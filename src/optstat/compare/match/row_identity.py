"""Which row of the base is which row of the head."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import INTERNAL
from optstat.model.table import LARGE, PLAIN, ROW, Table

BASE_ROW, HEAD_ROW = "base_row", "head_row"
_NONE = 2**32 - 1
_HINTS = ("linkage", "match_name", "aliases", "code_hash")
_EXTENSIONS = (
    r"(?i)(\.(c|cc|cp|cpp|cxx|c\+\+|cu|m|mm|s|i|ii|ll|bc|rs|zig|f|f90))?\.[a-z0-9+]+((#\d+)?\)?(~\d+)?)$"
)


def module_spellings(module: pl.Expr) -> list[pl.Expr]:
    """Ever looser forms of a module's name: `src/a.c`, `src/a` and `a`."""
    stem = module.cast(pl.String).str.replace(_EXTENSIONS, "${3}")
    return [module.cast(pl.String), stem, stem.str.replace(r"^.*[/(]", "").str.replace(")", "", literal=True)]


def match_rows(base: Table, head: Table, base_usable: pl.Series, head_usable: pl.Series) -> pl.DataFrame:
    """BASE_ROW and HEAD_ROW of each pair. Each rule pairs the rows that it tells apart on both sides."""
    keys = [key for key in head.keys if key in base.keys]
    if not keys:
        return pl.DataFrame(schema={BASE_ROW: pl.UInt32, HEAD_ROW: pl.UInt32})
    if (
        head.name == "pass"
        and "module" in keys[:-1]
        and all(t.rows["module"].n_unique() == 1 for t in (base, head))
    ):
        keys.remove("module")  # two single traces are each other's counterpart, whatever they are called
    # A file with one Go package has it as text, and one with several as a key.
    spare = sorted({*base.keys, *head.keys}.difference(keys) & {*base.rows.columns} & {*head.rows.columns})
    spare = [name for name in spare if name != "module" and head.name == "benchmark"]
    left = [
        _candidates(table, [*keys, *spare], usable, base, head)
        for table, usable in ((base, base_usable), (head, head_usable))
    ]
    if base.keys == head.keys and left[0].select(keys).equals(left[1].select(keys)):
        return pl.DataFrame({BASE_ROW: left[0][ROW], HEAD_ROW: left[1][ROW]})

    pairs = [pl.DataFrame(schema={BASE_ROW: pl.UInt32, HEAD_ROW: pl.UInt32})]
    for rule in (*_rules(head.name, keys), *[_Rule(*map(pl.col, [*keys, *spare]))] * bool(spare)):
        pairs.append(
            _pair_unique(*(side.select(ROW, *rule.identity).filter(rule.applies(side)) for side in left))
        )
        left = [
            _without(side, pairs[-1][name]) for side, name in zip(left, (BASE_ROW, HEAD_ROW), strict=True)
        ]
        if not left[0].height or not left[1].height:
            return pl.concat(pairs)
    if head.name == "function" and "name" in keys:
        pairs.append(_pair_by_alias(*left))
    return pl.concat(pairs)


class RowIds:
    """Follows the rows of one table through many Runs. `labels` has each id's keys, as last spelled."""

    def __init__(self) -> None:
        self.labels, self.keys = pl.DataFrame(), tuple[str, ...]()
        self._last: tuple[pl.DataFrame, pl.Series] | None = None

    def of(self, table: Table) -> pl.Series:
        """The id of each row."""
        if self._last and self._last[0].equals(table.rows.select(table.keys)):
            return self._last[1]
        own = table.rows.select(
            *table.keys, *(n for n in (*_HINTS, "demangled") if n in table.columns_of(PLAIN))
        )
        ids = pl.repeat(None, own.height, dtype=pl.UInt32, eager=True)
        if table.name == "module" and self.labels.height == own.height == 1:
            ids = ids.fill_null(0)  # single files are each other's counterpart, whatever they are called
        elif self.labels.height and set(self.keys) & set(table.keys):
            known = Table(table.name, self.keys, self.labels)
            pairs = match_rows(
                known, table, *(pl.repeat(True, t.rows.height, eager=True) for t in (known, table))
            )
            ids = ids.scatter(pairs[HEAD_ROW], pairs[BASE_ROW])
        fresh = (ids.is_null().cum_sum().cast(pl.Int64) + self.labels.height - 1).cast(
            pl.UInt32, strict=False
        )
        ids = ids.fill_null(fresh)
        frames = [self.labels.with_row_index(ROW)] * bool(self.labels.width) + [
            own.with_columns(ids.alias(ROW))
        ]
        self.labels = pl.concat(frames, how="diagonal_relaxed").unique(ROW, keep="last").sort(ROW).drop(ROW)
        self.keys, self._last = (
            tuple(dict.fromkeys([*self.keys, *table.keys])),
            (table.rows.select(table.keys), ids),
        )
        return ids


class _Rule:
    def __init__(self, *identity: pl.Expr, where: pl.Expr | None = None) -> None:
        self.identity = [part.alias(f"{INTERNAL}{index}") for index, part in enumerate(identity)]
        self.where = where

    def applies(self, rows: pl.DataFrame) -> pl.Series | bool:
        return True if self.where is None else rows.select(self.where).to_series()


def _rules(table: str, keys: list[str]) -> Iterator[_Rule]:
    others = [pl.col(key) for key in keys if key != "module"]
    is_function = table == "function" and "name" in keys
    modules = module_spellings(pl.col("module")) if "module" in keys else []
    if others and (is_function or not modules):
        yield _Rule(*others)
    for module in modules:
        yield _Rule(*others, module)
    if (
        traits_of(table).samples_are_calls and "name" in keys
    ):  # some of AMD's tools keep the suffix of the kernel's descriptor
        bare = pl.col("name").cast(pl.String).str.replace(r"( \[clone \.kd\]|\.kd)$", "")
        yield _Rule(bare, *(pl.col(key) for key in keys if key != "name"))
    if not is_function:
        return
    # A linked file does not say which source a global function came from.
    yield _Rule(*others, where=_hint("linkage").is_in(["global", "comdat"]))
    unhashed = [_hint("match_name"), *(pl.col(key) for key in keys if key not in ("module", "name"))]
    is_rust = _hint("match_name").is_not_null()
    yield _Rule(*unhashed, where=is_rust)
    for module in modules[1:]:
        yield _Rule(*unhashed, module, where=is_rust)
    # Instances of one generic function differ only in the hash of the name; equal code pairs them.
    same_code = [*unhashed, _hint("code_hash")]
    yield _Rule(
        *same_code, pl.int_range(pl.len()).over(same_code), where=is_rust & same_code[-1].is_not_null()
    )
    yield _Rule(*unhashed, where=is_rust)


def _hint(name: str) -> pl.Expr:
    return pl.col(INTERNAL + name)


def _candidates(table: Table, keys: list[str], usable: pl.Series, base: Table, head: Table) -> pl.DataFrame:
    differs = [key for key in keys if base.rows.schema[key] != head.rows.schema[key]]
    hints = (table.info(name).cast(pl.String).alias(INTERNAL + name) for name in _HINTS)
    rows = table.rows.with_row_index(ROW).select(ROW, *keys, *hints).cast(dict.fromkeys(differs, pl.String))
    return rows if usable.all() else rows.filter(usable)


def _pair_unique(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Pairs of rows whose other columns are equal, and unique on each side.

    Sorting hashes is much faster and smaller than a join on long names, which are still compared afterwards.
    """
    labels = [side.drop(ROW) for side in (base, head)]
    (old, old_rows), (new, new_rows) = map(_unique_hashes, labels)
    places = np.minimum(np.searchsorted(old, new), max(len(old) - 1, 0))
    is_found = old[places] == new if len(old) else np.zeros(len(new), bool)
    partners = np.full(head.height, _NONE, np.uint32)
    partners[new_rows[is_found]] = old_rows[places[is_found]]
    del old, new, old_rows, new_rows, places
    in_head = np.flatnonzero(partners != _NONE).astype(np.uint32)
    pairs = [pl.DataFrame(schema={BASE_ROW: pl.UInt32, HEAD_ROW: pl.UInt32})]
    for some in np.split(in_head, range(LARGE, len(in_head), LARGE)):
        is_equal = (a.gather(partners[some]).eq_missing(b.gather(some)) for a, b in zip(*labels, strict=True))
        found = {BASE_ROW: base[ROW].gather(partners[some]), HEAD_ROW: head[ROW].gather(some)}
        pairs.append(pl.DataFrame(found).filter(*is_equal))
    return pl.concat(pairs)


def _unique_hashes(labels: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """In order, those that only one row has; and these rows."""
    unsorted = labels.hash_rows()
    rows = unsorted.arg_sort().to_numpy()
    hashes, is_first = np.sort(unsorted.to_numpy()), np.ones(len(rows) + 1, bool)
    is_first[1:-1] = hashes[1:] != hashes[:-1]
    is_alone = is_first[:-1] & is_first[1:]
    return hashes[is_alone], rows[is_alone]


def _pair_by_alias(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """One side may know a function by a name that is only an alias on the other."""
    aliases = _hint("aliases").fill_null("").str.split(" ")
    names = [
        side.filter(_hint("linkage").is_in(["global", "comdat"]))
        .select(ROW, name=pl.concat_list(pl.col("name").cast(pl.String), aliases))
        .explode("name")
        .filter(pl.col("name") != "")
        for side in (base, head)
    ]
    pairs = _pair_unique(*names).unique().sort(BASE_ROW, HEAD_ROW)
    return pairs.unique(BASE_ROW, keep="first", maintain_order=True).unique(
        HEAD_ROW, keep="first", maintain_order=True
    )


def _without(rows: pl.DataFrame, taken: pl.Series) -> pl.DataFrame:
    return rows.filter(~is_among(rows[ROW], taken)) if taken.len() else rows


def is_among(rows: pl.Series, taken: pl.Series) -> pl.Series:
    """`rows.is_in(taken)` for row numbers, without hashing."""
    return pl.Series(np.isin(rows.to_numpy(), taken.to_numpy(), kind="table"))
