"""Pair the rows that the user says are counterparts, as `--pair 'Sobel<double>=Sobel<float>'` does.

Each side's Run carries its patterns in its meta, so that they also hold wherever the gate compares again.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from optstat.compare.match.renames.kinds import PAIRED_BY, WAYS, PairedBy
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, is_among, pair_unique
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.query.selection import check_pattern
from optstat.model.run import Run
from optstat.model.table import ROW, Table

_GAP = "\0"  # stands in a name for the part in which the two sides differ
_BACKREFERENCE = r"(?<!\\)\\([1-9])"


def with_patterns(base: Run, head: Run, pairs: Mapping[str, str]) -> tuple[Run, Run]:
    """Return the two Runs, each with its side of the `pairs` of regular expressions in its meta.

    If they are the same Run, each side keeps only its own family of rows. Raise if a pattern matches nothing.
    """
    if not pairs:
        return base, head
    patterns = [list(pairs), [_with_groups_of(old, new) for old, new in pairs.items()]]
    for run, own in zip((base, head), patterns, strict=True):
        for pattern in own:
            check_pattern("--pair", pattern)
            if not any(_longest_match(table, [pattern]).max() for table in run.tables.values()):
                raise OptstatError(f"--pair: nothing in {run.name} matches '{pattern}'")
    if base is head:
        base, head = (
            _family(base, own, other, f"{base.name} [{', '.join(texts)}]")
            for own, other, texts in zip(patterns, patterns[::-1], (pairs, pairs.values()), strict=True)
        )
    old, new = (
        replace(run, meta=run.meta | {"pair_patterns": own})
        for run, own in zip((base, head), patterns, strict=True)
    )
    return old, new


def given_pairs(runs: Sequence[Run], name: str, usable: Sequence[pl.Series]) -> pl.DataFrame | None:
    """Return the pairs that the Runs' patterns make in the named table, or None if they make none.

    Two rows are a pair if their keys are the same but for what the patterns match, and their groups are
    equal. `usable` has a mask for each side, of the rows that may be paired.
    """
    tables = [run.tables[name] for run in runs]
    keys = [key for key in tables[1].keys if key in tables[0].keys]
    found = []
    for patterns in zip(*(meta_of(run).pair_patterns for run in runs), strict=False) if keys else ():
        for sides in zip(*map(_identities, tables, (keys, keys), patterns), strict=True):
            found.append(
                pair_unique(
                    *(side.filter(mask.gather(side[ROW])) for side, mask in zip(sides, usable, strict=True))
                )
            )
            usable = without_paired(usable, found[-1])
    pairs = pl.concat(found) if found else pl.DataFrame()
    return pairs.with_columns(pl.lit(PairedBy.PATTERN.value, WAYS).alias(PAIRED_BY)) if pairs.height else None


def without_paired(usable: Sequence[pl.Series], pairs: pl.DataFrame) -> list[pl.Series]:
    """Return the base's and the head's mask of rows, with those in `pairs` set to false."""
    return [
        mask & ~is_among(pl.int_range(mask.len(), dtype=pl.UInt32, eager=True), pairs[row])
        for mask, row in zip(usable, (BASE_ROW, HEAD_ROW), strict=True)
    ]


def _with_groups_of(old: str, new: str) -> str:
    """Return the pattern `new` with each backreference replaced by that group of the pattern `old`."""
    groups = re.findall(r"(?<!\\)\((?!\?)(?:\\.|[^()\\])*\)", old)
    numbers = list(map(int, re.findall(_BACKREFERENCE, new)))
    if numbers and numbers != list(range(1, len(groups) + 1)):
        raise OptstatError(f"--pair: '{new}' must name each group of '{old}' once, in their order")
    return re.sub(_BACKREFERENCE, lambda number: groups[int(number[1]) - 1], new)


def _spellings(table: Table, keys: Sequence[str]) -> Iterator[tuple[str, pl.Series]]:
    """Yield each key with its texts, in the order in which a pattern is tried: the names come first."""
    if "name" in keys and "demangled" in table.columns:
        yield "name", table.info("demangled").cast(pl.String)
    for key in sorted(keys, key=lambda key: key != "name"):
        yield key, table.rows[key].cast(pl.String)


def _identities(table: Table, keys: Sequence[str], pattern: str) -> Iterator[pl.DataFrame]:
    """Yield the rows that a pattern matches, under ever looser identities.

    In the first, the key that it matches first has a gap and its groups. In the next, every key has a gap.
    The last lacks the module, since two binaries seldom have one name.
    """
    rows = table.rows.select(pl.col(keys).cast(pl.String)).with_row_index(ROW)
    is_left, parts = pl.repeat(True, rows.height, eager=True), []
    for key, texts in _spellings(table, keys):
        is_hit = is_left & texts.str.contains(pattern).fill_null(False)
        groups = texts.str.extract_groups(f"({pattern})").struct.unnest()
        captured = (column.fill_null("") for column in groups.get_columns()[1:])
        identity = pl.concat_str(texts.str.replace_all(pattern, _GAP), *captured, separator=_GAP)
        parts.append(rows.with_columns(identity.alias(key)).filter(is_hit))
        is_left &= ~is_hit
    matched = pl.concat(parts)
    yield matched
    gapped = (pl.col(key) for key in keys)
    yield matched.with_columns(
        pl.when(key.str.contains(_GAP)).then(key).otherwise(key.str.replace_all(pattern, _GAP))
        for key in gapped
    )
    if "module" in keys[:-1]:
        yield matched.drop("module")


def _longest_match(table: Table, patterns: Sequence[str]) -> pl.Series:
    """Return for each row 1 more than the length of the longest text that a pattern matches, or else 0."""
    lengths = (
        texts.str.extract(pattern, 0).str.len_chars() + 1
        for _, texts in _spellings(table, table.keys)
        for pattern in patterns
    )
    return pl.select(pl.max_horizontal(*map(pl.lit, lengths)).fill_null(0)).to_series()


def _family(run: Run, own: Sequence[str], others: Sequence[str], name: str) -> Run:
    """Return the rows of a Run that its `own` patterns match better than the `others` do, under a new name.

    So `sort=sort_fast` leaves `sort_fast` out of the family of `sort`.
    """
    families = (
        table.filter(_longest_match(table, own) > _longest_match(table, others))
        for table in run.tables.values()
    )
    tables = {table.name: table for table in families if table.rows.height}
    if not tables:
        raise OptstatError(f"--pair: whatever '{own[0]}' matches in {run.name}, '{others[0]}' matches too")
    return replace(run, meta=run.meta | {"system": name}, tables=tables)
