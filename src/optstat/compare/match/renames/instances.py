"""Pair the instances of Rust's generics by their type arguments, which legacy symbols leave out."""

import polars as pl

from optstat.compare.match.renames.partners import NO_PARTNER, Partners, beside
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, sharing
from optstat.model.table import ROW, Table

_ARGUMENTS = "type_arguments"


def pair_instances(partners: Partners) -> None:
    """Match anew the functions whose type arguments both sides know, and whose symbols' hashes differ.

    The same name and arguments are a match by name. Two instances for other types are none, even if each is
    the last one left, unless they have the same code.
    """
    if not _are_known(partners):
        return
    frames = []
    for side, table in enumerate(partners.tables):
        rows = partners.usable(side)
        # A closure's number shifts when another is added in front of it.
        arguments = table.info(_ARGUMENTS).cast(pl.String).gather(rows).str.replace_all(r"#\d+", "")
        is_known = arguments.is_not_null().to_numpy()
        frames.append(partners.described(side, rows[is_known]).with_columns(arguments.drop_nulls()))
    matched = beside(partners.pairs(), frames, "name", "code_hash", _ARGUMENTS)
    matched = matched.filter(_differs("name"), _differs(_ARGUMENTS))
    partners.remove(matched)
    partners.pair_equal(frames, None, _ARGUMENTS, "readable")
    partners.pair_equal(frames, None, "place", _ARGUMENTS, "readable")
    old, new = (
        of[matched[row].to_numpy()] for of, row in zip(partners.of, (BASE_ROW, HEAD_ROW), strict=True)
    )
    is_free = pl.Series((old == NO_PARTNER) & (new == NO_PARTNER))
    partners.add(matched.filter(is_free, ~_differs("code_hash")), None)


def without_instances(partners: Partners, frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Return each side's rows but those whose name says less than `pair_instances` has already gone by."""
    if not _are_known(partners):
        return frames
    return [
        frame.filter(table.info(_ARGUMENTS).gather(frame[ROW]).is_null())
        for table, frame in zip(partners.tables, frames, strict=True)
    ]


def advice_on_instances(base: Table, head: Table, unpaired: pl.DataFrame) -> list[str]:
    """Return a warning with the remedy if rows in `unpaired` lack a partner only for want of type arguments.

    `unpaired` has the columns `base_row` and `head_row`.
    """
    if not all("match_name" in table.columns for table in (base, head)):
        return []
    is_legacy = pl.col("name").str.contains(r"h[0-9a-f]{16}E?$")
    old, new = (
        pl.DataFrame(
            [
                table.info(name).gather(unpaired[row]).cast(pl.String)
                for name in ("name", "match_name", _ARGUMENTS)
            ]
        ).filter(is_legacy)
        for table, row in ((base, BASE_ROW), (head, HEAD_ROW))
    )
    if not any(side[_ARGUMENTS].has_nulls() for side in sharing([old, new], "match_name")):
        return []
    return [
        "Rust's legacy symbols do not tell the instances of a generic apart, so some are not gated; "
        "build both sides with -C symbol-mangling-version=v0 or with debug information"
    ]


def _are_known(partners: Partners) -> bool:
    """Return whether both sides were read with debug information that gave type arguments."""
    return all(_ARGUMENTS in table.columns for table in partners.tables)


def _differs(column: str) -> pl.Expr:
    """Return an expression for whether the two rows of a pair differ in a column."""
    return pl.col(f"base_{column}") != pl.col(f"head_{column}")
