"""Decide which row of the base stands for the same thing as which row of the head."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from optstat.compare.match.spellings import LAMBDA
from optstat.model.catalog import HOST, ON_HOST, traits_of
from optstat.model.columns import INTERNAL
from optstat.model.table import LARGE, ROW, Table
from optstat.model.traits import Matching

BASE_ROW, HEAD_ROW = "base_row", "head_row"
_NO_PARTNER = 2**32 - 1
# The info fields that help to recognise a function whose keys have changed.
MATCH_HINTS = ("linkage", "match_name", "aliases", "code_hash", "demangled", "compile_unit")
_EXTENSIONS = (
    r"(?i)(\.(c|cc|cp|cpp|cxx|c\+\+|cu|m|mm|s|i|ii|ll|bc|rs|zig|f|f90))?\.[a-z0-9+]+((#\d+)?\)?(~\d+)?)$"
)


def module_spellings(module: pl.Expr) -> list[pl.Expr]:
    """Return expressions for ever looser forms of a module's name, such as `src/a.c`, `src/a` and `a`."""
    stem = module.cast(pl.String).str.replace(_EXTENSIONS, "${3}")
    return [module.cast(pl.String), stem, stem.str.replace(r"^.*[/(]", "").str.replace(")", "", literal=True)]


def match_rows(base: Table, head: Table, base_usable: pl.Series, head_usable: pl.Series) -> pl.DataFrame:
    """Find the rows of two tables that stand for the same thing, such as the same function.

    Return a frame with a row for each pair, which holds its row numbers in `base_row` and `head_row`. The
    masks `base_usable` and `head_usable` say which rows may be paired. Several rules are tried in turn,
    depending on the kind of table, such as equal names and then equal aliases. Each pairs the remaining rows
    that it identifies uniquely on both sides.
    """
    traits = traits_of(head.name)
    keys = [key for key in head.keys if key in base.keys]
    if not keys:
        return _no_pairs()
    if traits.pairs_lone_modules and "module" in keys[:-1] and all(map(_has_one_module, (base, head))):
        keys.remove("module")
    if traits.matching is Matching.GPU_KERNELS and "name" in keys:
        base, head = _with_hosts_marked(base, head)
    if lone_devices(base, head):
        keys.remove("device")
    spare_keys = _spare_keys(base, head, keys) if traits.matching is Matching.KEYS_AND_INFO else []
    remaining = [
        _candidates(table, [*keys, *spare_keys], usable, base, head)
        for table, usable in ((base, base_usable), (head, head_usable))
    ]
    pairs = [_no_pairs()]
    if traits.matching is Matching.SYMBOLS and keys == ["module", "name"]:
        pairs[0], remaining = _pair_namesakes(remaining)
    if base.keys == head.keys and remaining[0].select(keys).equals(remaining[1].select(keys)):
        return pl.concat([*pairs, pl.DataFrame({BASE_ROW: remaining[0][ROW], HEAD_ROW: remaining[1][ROW]})])

    for rule in _rules(traits.matching, keys, spare_keys):
        paired = pair_unique(*map(rule.identities, remaining))
        pairs.append(paired)
        remaining = [_without(remaining[0], paired[BASE_ROW]), _without(remaining[1], paired[HEAD_ROW])]
        if not all(side.height for side in remaining):
            return pl.concat(pairs)
    if traits.matching is Matching.SYMBOLS and "name" in keys:
        pairs.append(_pair_by_alias(*remaining))
    return pl.concat(pairs)


def _with_hosts_marked(*tables: Table) -> list[Table]:
    """Return the tables with the mark of a host's event on each that has it in any of them.

    A trace only marks an event that has a kernel's name, and the other trace may lack that kernel.
    """
    names = [table.rows["name"].cast(pl.String) for table in tables]
    marked = pl.concat(each.filter(each.str.ends_with(ON_HOST)) for each in names).implode()
    results = []
    for table, name in zip(tables, names, strict=True):
        is_unmarked = table.info("device").cast(pl.String).eq_missing(HOST) & (name + ON_HOST).is_in(marked)
        rows = table.rows.with_columns(name=pl.when(is_unmarked).then(name + ON_HOST).otherwise(name))
        results.append(Table(table.name, table.keys, rows) if is_unmarked.any() else table)
    return results


def lone_devices(base: Table, head: Table) -> tuple[str, str] | None:
    """Return the base's and the head's device if each table has just one in its keys, and the two differ.

    Their rows are then paired as if it were the same device.
    """
    if "device" not in base.keys or "device" not in head.keys or len(set(base.keys) & set(head.keys)) < 2:
        return None
    old, new = (
        table.rows["device"].drop_nulls().cast(pl.String).unique().to_list() for table in (base, head)
    )
    return (old[0], new[0]) if len(old) == len(new) == 1 and old != new else None


def _no_pairs() -> pl.DataFrame:
    return pl.DataFrame(schema={BASE_ROW: pl.UInt32, HEAD_ROW: pl.UInt32})


def _pair_namesakes(sides: list[pl.DataFrame]) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Pair the symbols that share their name within one module, and return the pairs and all other rows.

    The `~2` that tells their keys apart follows the order of linking, so it is no identity. Their source or
    their code decides. Those that are left are paired in their order, if both sides have equally many.
    """
    module = pl.col("module").cast(pl.String)
    repeats = pl.concat(side.filter(module.str.contains("~", literal=True)).select("name") for side in sides)
    if not repeats.height:
        return _no_pairs(), sides
    family = pl.concat_str(module.str.replace(r"~\d+$", ""), "name", separator="\n").alias("family")
    named = [
        side.join(repeats, on="name", how="semi", maintain_order="left").with_columns(family)
        for side in sides
    ]
    members = left = sharing(named, "family")
    pairs = []
    unit, code = _hint("compile_unit"), _hint("code_hash")
    clues = ([unit, code], [unit, pl.len().over("family", unit)], [code], [pl.len().over("family")])
    for clue in clues:
        clued = [side.select(ROW, "family", *clue).drop_nulls() for side in left]
        rank = pl.int_range(pl.len()).over(clued[0].drop(ROW).columns)
        pairs.append(pair_unique(*(side.with_columns(rank=rank) for side in clued)))
        left = [_without(side, pairs[-1][row]) for side, row in zip(left, (BASE_ROW, HEAD_ROW), strict=True)]
    return pl.concat(pairs), [_without(side, taken[ROW]) for side, taken in zip(sides, members, strict=True)]


def _has_one_module(table: Table) -> bool:
    return table.rows["module"].n_unique() == 1


def _spare_keys(base: Table, head: Table, shared_keys: list[str]) -> list[str]:
    """Return the names of the columns that both tables have, but that are a key in only one of them.

    `shared_keys` names the keys of both, and the column `module` is never returned. For example, Go benchmark
    results have `package` as a key only if they cover several packages.
    """
    in_both = set(base.rows.columns) & set(head.rows.columns)
    return sorted(in_both.intersection([*base.keys, *head.keys]).difference([*shared_keys, "module"]))


class _Rule:
    """One way to recognise a row: by the values of `identity`, among the rows for which `where` holds."""

    def __init__(self, *identity: pl.Expr, where: pl.Expr | None = None) -> None:
        self._identity = [part.alias(f"{INTERNAL}{index}") for index, part in enumerate(identity)]
        self._where = where

    def identities(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return a frame of the values by which this matching rule recognises each of the `rows`.

        The frame keeps the column of row numbers (ROW). Rows that fail the rule's condition are left out.
        """
        identities = rows.select(ROW, *self._identity)
        return identities if self._where is None else identities.filter(rows.select(self._where).to_series())


def _rules(matching: Matching, keys: list[str], spare_keys: list[str]) -> Iterator[_Rule]:
    """Yield the rules for pairing the base's rows with the head's, in the order in which to try them.

    `matching` is the table's strategy, and `keys` names the key columns of both sides. `spare_keys` names
    columns that are a key on one side only, which break ties as a last resort.
    """
    others = [pl.col(key) for key in keys if key != "module"]
    by_symbol = matching is Matching.SYMBOLS and "name" in keys
    modules = module_spellings(pl.col("module")) if "module" in keys else []
    if others and (by_symbol or not modules):
        yield _Rule(*others)
    if by_symbol and modules:
        # One side may know a function's source, as in `app(util.c)`, and the other only its binary.
        yield _Rule(*others, modules[0].str.replace(r"\(.*\)(~\d+)?$", ""))
    for module in modules:
        yield _Rule(*others, module)
    if matching is Matching.GPU_KERNELS and "name" in keys:
        # Some of AMD's tools keep the suffix of the kernel's descriptor.
        bare = pl.col("name").cast(pl.String).str.replace(r"( \[clone \.kd\]|\.kd)$", "")
        yield _Rule(bare, *(pl.col(key) for key in keys if key != "name"))
    if by_symbol:
        # A linked file does not say which source a global function came from.
        yield _Rule(*others, where=_hint("linkage").is_in(["global", "comdat"]))
        yield from _rust_rules(keys, modules)
        # Each compiler has its own name for a lambda, and so for the templates that it is passed to.
        yield _Rule(
            _hint("demangled").str.replace_all(LAMBDA, "lambda"),
            *(pl.col(key) for key in keys if key not in ("module", "name")),
            where=_hint("demangled").str.contains(LAMBDA).fill_null(False),
        )
    if spare_keys:
        yield _Rule(*map(pl.col, [*keys, *spare_keys]))


def _rust_rules(keys: list[str], modules: list[pl.Expr]) -> Iterator[_Rule]:
    """Yield the rules that pair Rust functions by their names without the hash suffix, which builds change.

    `keys` names the table's key columns. `modules` holds ever looser spellings of the name of the function's
    file, which tell functions of equal name apart.
    """
    unhashed = [_hint("match_name"), *(pl.col(key) for key in keys if key not in ("module", "name"))]
    is_rust = _hint("match_name").is_not_null()
    yield _Rule(*unhashed, where=is_rust)
    for module in modules[1:]:
        yield _Rule(*unhashed, module, where=is_rust)
    # Instances of one generic function differ only in the hash of the name, so equal code pairs them.
    same_code = [*unhashed, _hint("code_hash")]
    yield _Rule(
        *same_code, pl.int_range(pl.len()).over(same_code), where=is_rust & same_code[-1].is_not_null()
    )
    yield _Rule(*unhashed, where=is_rust)


def _hint(name: str) -> pl.Expr:
    """Return an expression for the internal copy of a column that helps to pair rows, such as `aliases`."""
    return pl.col(INTERNAL + name)


def _candidates(table: Table, keys: list[str], usable: pl.Series, base: Table, head: Table) -> pl.DataFrame:
    """Return a frame of what is needed to pair those rows of `table` for which `usable` is true.

    Its columns are the row number (ROW), the `keys`, and further clues such as aliases and the code hash.
    `table` is either `base` or `head`. A key whose type differs between those two is cast to text, so that
    they can be compared.
    """
    differs = [key for key in keys if base.rows.schema[key] != head.rows.schema[key]]
    hints = (table.info(name).cast(pl.String).alias(INTERNAL + name) for name in MATCH_HINTS)
    rows = table.rows.with_row_index(ROW).select(ROW, *keys, *hints).cast(dict.fromkeys(differs, pl.String))
    return rows if usable.all() else rows.filter(usable)


def pair_unique(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Pair the rows of two frames whose values are equal, and occur only once in each frame.

    Each frame has a column of row numbers (ROW), and all its other columns are compared. The result has a row
    for each pair, with the two numbers in `base_row` and `head_row`. Hashes find the pairs, which is quicker
    than a join on long names, and the values are then checked to rule out collisions.
    """
    labels = [side.drop(ROW) for side in (base, head)]
    (old, old_rows), (new, new_rows) = map(_unique_hashes, labels)
    places = np.minimum(np.searchsorted(old, new), max(len(old) - 1, 0))
    is_found = old[places] == new if len(old) else np.zeros(len(new), bool)
    partners = np.full(head.height, _NO_PARTNER, np.uint32)
    partners[new_rows[is_found]] = old_rows[places[is_found]]
    del old, new, old_rows, new_rows, places
    in_head = np.flatnonzero(partners != _NO_PARTNER).astype(np.uint32)
    pairs = [_no_pairs()]
    for batch in np.split(in_head, range(LARGE, len(in_head), LARGE)):
        is_equal = (
            a.gather(partners[batch]).eq_missing(b.gather(batch)) for a, b in zip(*labels, strict=True)
        )
        candidates = {BASE_ROW: base[ROW].gather(partners[batch]), HEAD_ROW: head[ROW].gather(batch)}
        pairs.append(pl.DataFrame(candidates).filter(*is_equal))
    return pl.concat(pairs)


def _unique_hashes(labels: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Hash each row, and return the sorted hashes that occur once, and the row number of each."""
    unsorted = labels.hash_rows()
    rows = unsorted.arg_sort().to_numpy()
    hashes, is_first = np.sort(unsorted.to_numpy()), np.ones(len(rows) + 1, bool)
    is_first[1:-1] = hashes[1:] != hashes[:-1]
    is_alone = is_first[:-1] & is_first[1:]
    return hashes[is_alone], rows[is_alone]


def _pair_by_alias(base: pl.DataFrame, head: pl.DataFrame) -> pl.DataFrame:
    """Pair the symbols of base and head that have a name or an alias in common. The module breaks ties.

    The result has a row for each pair, with the symbols' row numbers in `base_row` and `head_row`. No
    symbol is in more than one pair.
    """
    if not any(side[INTERNAL + "aliases"].count() for side in (base, head)):
        return _no_pairs()
    aliases = _hint("aliases").fill_null("").str.split(" ")
    names = [
        side.with_columns(name=pl.concat_list(pl.col("name").cast(pl.String), aliases))
        .explode("name")
        .filter(pl.col("name") != "")
        for side in (base, head)
    ]
    names, name = sharing(names, "name"), pl.col("name")
    modules = module_spellings(pl.col("module")) if "module" in base.columns else []
    rules = [
        _Rule(name, where=_hint("linkage").is_in(["global", "comdat"])),
        _Rule(name),
        *(_Rule(name, module) for module in modules),
    ]
    pairs = pl.concat(pair_unique(*map(rule.identities, names)).sort(BASE_ROW, HEAD_ROW) for rule in rules)
    return pairs.unique(BASE_ROW, keep="first", maintain_order=True).unique(
        HEAD_ROW, keep="first", maintain_order=True
    )


def _without(rows: pl.DataFrame, taken: pl.Series) -> pl.DataFrame:
    """Return the frame `rows` without those whose row number, in the column ROW, is listed in `taken`."""
    return rows.filter(~is_among(rows[ROW], taken)) if taken.len() else rows


def is_among(rows: pl.Series, taken: pl.Series) -> pl.Series:
    """Return for each row number in `rows` whether it is in `taken`, more quickly than `is_in` would."""
    return pl.Series(np.isin(rows.to_numpy(), taken.to_numpy(), kind="table"))


def sharing(frames: list[pl.DataFrame], column: str) -> list[pl.DataFrame]:
    """Return each side's rows that have a value in `column` which the other side has too."""
    return [own.filter(own[column].is_in(other[column].implode())) for own, other in (frames, frames[::-1])]
