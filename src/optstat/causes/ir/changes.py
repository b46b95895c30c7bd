"""Read the IR of a comparison's functions from the two Runs, and find what changed in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from optstat.causes.ir.findings import Finding, findings_of
from optstat.causes.ir.ir_diff import IrDiff, ir_diff
from optstat.causes.rebuild.run_code import RunCode
from optstat.code.functions.names import split_name
from optstat.code.tables import code_hash_of
from optstat.code.textual.ir_copies import hash_of_copies
from optstat.code.textual.ir_listing import IrListing
from optstat.code.textual.ir_normal import NormalFunction, joined
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted

_KEPT_MODULES = 32  # The functions are taken module by module, and a whole corpus may not fit in memory.
_MOST_TOLD = 3  # findings that the sentence on one function names


@dataclass(frozen=True)
class IrChange:
    """An IrChange says how the IR of one function differs between the base and the head."""

    module: str
    name: str
    state: str  # "changed", "same", "only_base" or "only_head"
    diff: IrDiff | None = None  # None unless the function changed and the IR of both sides could be read

    def sentence(self, base: str, head: str) -> str:
        """Return a sentence on the change. `base` and `head` are the names of the two Runs."""
        if self.state == "same":
            return "Same IR on both sides, apart from names, numbering and debug information."
        if self.state != "changed":
            return f"The function is only in {base if self.state == 'only_base' else head}."
        if self.diff is None:
            return "The IR differs, but it can no longer be read."
        findings = findings_in([self])
        titles = Counter[str]()
        for finding in findings:
            titles[finding.title] += finding.count
        told = [f"{title} ({n} times)" if n > 1 else title for title, n in titles.most_common(_MOST_TOLD)]
        more = "; and more" if len(titles) > _MOST_TOLD else ""
        return f"The IR differs in {counted(titles.total(), 'place')}: {'; '.join(told)}{more}."


def findings_in(changes: Iterable[IrChange]) -> list[Finding]:
    """Return the changes that were made to some functions, with equal ones grouped, the commonest first."""
    return findings_of(
        ((change.module, change.name), hunk)
        for change in changes
        if change.diff
        for hunk in change.diff.hunks
    )


def differing_pairs(pairing: Pairing) -> pl.DataFrame:
    """Return the rows of `pairing.pairs` for the functions whose code differs, or that only one side has."""
    is_changed = (pl.col("state") == "matched") & ~pl.col("same_code")
    return pairing.pairs.filter(is_changed | pl.col("state").is_in(["only_base", "only_head"]))


def ir_changes(pairing: Pairing, pairs: pl.DataFrame, sides: Sequence[RunCode]) -> list[IrChange]:
    """Return what changed in each function in `pairs`, sorted by module and name.

    `pairing` matches the functions of two Runs of IR, and `pairs` has some rows of `pairing.pairs`. `sides`
    gives access to the files of the base and the head, and gets a warning for each that cannot be read.

    A function gets one IrChange. Only an inline function whose copies differ among the modules gets one for
    each module in which its copy changed.
    """
    old_rows, new_rows = (
        pl.DataFrame([table.info(name).gather(pairs[row]) for name in _Row._fields]).rows()
        for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    )
    readers = [_Reader(side) for side in sides]
    changes = []
    rows = [(_Row(*old), _Row(*new)) for old, new in zip(old_rows, new_rows, strict=True)]
    for old, new in sorted(rows, key=lambda pair: _place(*pair)):
        if old.name is None or new.name is None:
            changes.append(IrChange(*_place(old, new), "only_head" if old.name is None else "only_base"))
        elif old.code_hash == new.code_hash:
            changes.append(IrChange(*_place(old, new), "same"))
        else:
            changes += _changes_of_copies(readers, old, new) or [IrChange(*_place(old, new), "changed")]
    return sorted(changes, key=lambda change: (change.module, change.name))


class _Row(NamedTuple):
    """A _Row has some columns of a function's row in one Run. All are None if that Run lacks the function."""

    module: str
    name: str
    code_hash: str
    copies: str | None


class _Reader:
    """A _Reader reads functions from the files of one Run of IR, and warns in `side` of those it cannot."""

    def __init__(self, side: RunCode) -> None:
        self._side = side
        self._listings = lru_cache(_KEPT_MODULES)(self._listing)

    def pieces(self, module: str, name: str) -> dict[str, NormalFunction]:
        """Return a function and its split-off parts by symbol, or {} if it is missing or cannot be read."""
        listing = self._listings(module)
        return listing.pieces_of(name) if listing else {}

    def checked(self, row: _Row) -> NormalFunction | None:
        """Return the function of a row. Return None if it cannot be read, or no longer has the row's hash."""
        if self._listings(row.module) is None:
            return None
        pieces = self.pieces(row.module, row.name)
        copies = [self.pieces(module, row.name) for module in (row.copies or "").splitlines()]

        def hash_of(symbol: str) -> int:
            return hash_of_copies(
                [each[symbol].hash for each in copies if symbol in each] or [pieces[symbol].hash]
            )

        # Without their main body, the pieces of a function each have a row of their own.
        for symbols in (list(pieces), *([symbol] for symbol in pieces)):
            if (
                code_hash_of((split_name(symbol).piece, hash_of(symbol)) for symbol in symbols)
                == row.code_hash
            ):
                return joined([pieces[symbol] for symbol in symbols])
        self._side.warnings.append(
            f"{self._side.run.name}: the file with {row.name} changed since the Run was made"
        )
        return None

    def _listing(self, module: str) -> IrListing | None:
        """Return the functions of a module, or None if its file is gone or cannot be read."""
        path = self._side.stored_file(module)
        try:
            return IrListing(path.read_bytes()) if path else None
        except (OptstatError, OSError) as error:
            self._side.warnings.append(f"{path}: {error}")
            return None


def _changes_of_copies(readers: Sequence[_Reader], old: _Row, new: _Row) -> list[IrChange]:
    """Return an IrChange for each module in which a function differs, or [] if its IR cannot be read.

    `old` and `new` are its rows in the base and the head, and `readers` has a reader for each of the two.
    """
    base, head = readers[0].checked(old), readers[1].checked(new)
    if base is None or head is None:
        return []
    if not old.copies and not new.copies:
        return [IrChange(new.module, new.name, "changed", ir_diff(base, head))]
    changes = []
    for module in sorted(
        {module for row in (old, new) for module in (row.copies or row.module).splitlines()}
    ):
        before, after = readers[0].pieces(module, old.name), readers[1].pieces(module, new.name)
        if before and after:
            diff = ir_diff(joined(list(before.values())), joined(list(after.values())))
            changes += [IrChange(module, new.name, "changed", diff)] if diff.hunks else []
        elif before or after:
            changes.append(IrChange(module, new.name, "only_base" if before else "only_head"))
    return changes


def _place(old: _Row, new: _Row) -> tuple[str, str]:
    """Return a function's module and name in the head's row `new`, or in `old` if the head lacks it."""
    return new.module or old.module, new.name or old.name
