"""Give a function the same name in two profiles that spell it differently."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache

import polars as pl

from optstat.compare.match.spellings import (
    BINARY_IN_NAME,
    bare,
    readable,
    signature,
    without_lambdas,
    without_parameters,
)
from optstat.model.registry import Registry
from optstat.model.table import Shape, Table

Spelling = Callable[[str], str]


def with_same_spelling(
    base: Table, head: Table, base_registry: Registry, head_registry: Registry
) -> tuple[Table, Table]:
    """Return two breakdowns in which the functions that only their spelling kept apart have the head's name.

    One side may have mangled names and the other demangled ones, with or without parameters, and Rust's
    hashes and the names of lambdas differ between builds.
    Rows that the other side cannot tell apart are summed, as overloads and the
    instances of a generic function may be.
    """
    old, new = (table.rows["name"].drop_nulls().unique(maintain_order=True) for table in (base, head))
    lone = old.filter(~old.is_in(new.implode())).to_list(), new.filter(~new.is_in(old.implode())).to_list()
    names = _common_names(*lone) if all(lone) else {}
    if not names:
        return base, head
    return _renamed(base, names, base_registry), _renamed(head, names, head_registry)


def _common_names(base: list[str], head: list[str]) -> dict[str, str]:
    """Return the head's name for each of the `base` and `head` names that has a counterpart in the other."""

    @cache
    def parts(name: str) -> tuple[str, str]:
        function = BINARY_IN_NAME.sub("", name)
        return readable(function), name[len(function) :]

    def grouped(names: Iterable[str], spell: Spelling) -> dict[tuple[str, str], list[str]]:
        groups = defaultdict(list)
        for name in names:
            if name not in common:
                text, binary = parts(name)
                groups[spell(text) if "(" in text or "<" in text else text.replace(" ", ""), binary].append(
                    name
                )
        return groups

    common: dict[str, str] = {}
    for spell in (signature, without_lambdas, without_parameters, bare):
        old, new = grouped(base, spell), grouped(head, spell)
        for key in old.keys() & new.keys():
            members = [*new[key], *old[key]]
            # Only what a profile left out is ignored, so that `f(long)` never stands for `f(int)`.
            if spell is without_lambdas or any(signature(parts(name)[0]) == key[0] for name in members):
                common |= dict.fromkeys(members, members[0])
    return common


def _renamed(table: Table, names: Mapping[str, str], registry: Registry) -> Table:
    """Return `table` with its functions renamed, and with the sum of the rows that then have the same name.

    Summaries cannot be summed, so a row that has one keeps its name unless it alone gets the new one.
    """
    own = table.rows["name"].unique()
    uses = dict(own.replace(names).value_counts().rows())
    summarised = {
        name for shape, frame in table.shaped.items() if shape.kind == "summary" for name in frame["name"]
    }
    names = {old: new for old, new in names.items() if old not in summarised or uses[new] == 1}

    def renamed(shape: Shape, frame: pl.DataFrame) -> pl.DataFrame:
        frame, index = frame.with_columns(pl.col("name").replace(names)), [*table.keys, *shape.index]
        if not frame.select(index).is_duplicated().any():
            return frame
        values = (
            pl.when(pl.col(name).count() > 0).then(pl.col(name).sum())
            if name in registry.metrics
            else pl.col(name).first()
            for name in frame.columns
            if name not in index
        )
        return frame.group_by(index, maintain_order=True).agg(values).select(frame.columns)

    return table.with_frames(renamed)
