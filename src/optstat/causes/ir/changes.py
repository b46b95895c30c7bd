"""Read the IR of a comparison's functions from the two Runs, and find what changed in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from optstat.causes.ir.findings import Finding, findings_of
from optstat.causes.ir.ir_diff import IrDiff, ir_diff
from optstat.causes.rebuild.run_code import RunCode
from optstat.code.functions.names import split_name
from optstat.code.tables import code_hash_of
from optstat.code.textual.ir_listing import IrListing
from optstat.code.textual.ir_normal import NormalFunction, joined
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted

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
    """Return an IrChange for each function in `pairs`, sorted by module and name.

    `pairing` matches the functions of two Runs of IR, and `pairs` has some rows of `pairing.pairs`. `sides`
    gives access to the files of the base and the head, and gets a warning for each that cannot be read.
    """

    @lru_cache(maxsize=4)  # The functions are taken module by module, and a corpus may not fit in memory.
    def listing(side: RunCode, module: str) -> IrListing | None:
        path = side.stored_file(module)
        return _listing(path, side.warnings) if path else None

    def function(side: RunCode, module: str, name: str, code_hash: str) -> NormalFunction | None:
        if (code := listing(side, module)) is None:
            return None
        pieces = code.pieces_of(name)
        # Without their main body, the pieces of a function each have a row of their own.
        for chosen in (pieces, *({symbol: piece} for symbol, piece in pieces.items())):
            if (
                code_hash_of((split_name(symbol).piece, each.hash) for symbol, each in chosen.items())
                == code_hash
            ):
                return joined(list(chosen.values()))
        side.warnings.append(f"{side.run.name}: the file with {name} changed since the Run was made")
        return None

    old_rows, new_rows = (
        pl.DataFrame([table.info(name).gather(pairs[row]) for name in ("module", "name", "code_hash")]).rows()
        for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    )
    changes = []
    for old, new in sorted(zip(old_rows, new_rows, strict=True), key=lambda rows: _place(*rows)):
        if old[1] is None or new[1] is None:
            changes.append(IrChange(*_place(old, new), "only_head" if old[1] is None else "only_base"))
        elif old[2] == new[2]:
            changes.append(IrChange(*_place(old, new), "same"))
        else:
            base, head = function(sides[0], *old), function(sides[1], *new)
            diff = ir_diff(base, head) if base and head else None
            changes.append(IrChange(*_place(old, new), "changed", diff))
    return changes


def _place(old: Sequence[str | None], new: Sequence[str | None]) -> tuple[str, str]:
    """Return a function's module and name in the head, or in the base if the head lacks the function.

    `old` and `new` start with the module and the name on each side, which are None where it is missing.
    """
    return str(new[0] or old[0]), str(new[1] or old[1])


def _listing(path: Path, warnings: list[str]) -> IrListing | None:
    """Return the functions of a file of IR. If it cannot be read, add to `warnings` and return None."""
    try:
        return IrListing(path.read_bytes())
    except (OptstatError, OSError) as error:
        warnings.append(f"{path}: {error}")
        return None
