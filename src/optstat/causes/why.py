"""Group the change in code size of a whole diff by its causes, or its changes in IR by kind, for `--why`."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from optstat.causes.detect.account import Account
from optstat.causes.detect.findings import UNEXPLAINED, shared_findings
from optstat.causes.detect.function_rows import function_rows
from optstat.causes.detect.functions import accounts_of
from optstat.causes.ir.changes import IrChange, differing_pairs, findings_in, ir_changes
from optstat.causes.ir.findings import Finding
from optstat.causes.lookup import diff_where, pairing_where
from optstat.causes.rebuild.consent import Consent, remembering, without_asking
from optstat.causes.rebuild.run_code import sides_of
from optstat.compare.comparison import Comparison, compares_ir
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.kinds import PAIRED_BY
from optstat.compare.summary import NetParts
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.catalog import CODE_SIZE
from optstat.model.errors import OptstatError

_SCHEMA = pl.Schema({"cause": str, "module": str, "name": str, "bytes": int, "callers": list[str]})


@dataclass(frozen=True)
class SizeEvidence:
    """The facts behind a Why, which the reports print below its totals."""

    metric: str  # the name of the metric that was explained
    accounts: list[Account]  # one for each function whose size changed, largest change first
    # If the code is LLVM IR: each function that differs, and the changes in them. Otherwise None and [].
    ir_changes: list[IrChange] | None = None
    findings: list[Finding] = field(default_factory=list)
    unknown_bytes: int = 0  # of those that moved, up or down, the ones with neither a cause nor a place


@dataclass(frozen=True)
class Why:
    """The result of `why`.

    `causes` has a row for each cause and function, with the columns `cause`, `module`, `name`, `bytes` and
    `callers`. Its bytes add up to the net change. `internal` is for optstat's own modules, and is no part
    of the public interface. If functions were renamed, it also has `base_key` and `paired_by`.

    For LLVM IR, a cause is a group of equal hunks, and `bytes` is null. Two more columns follow: `finding`
    numbers the groups from 1, commonest first, and `count` is the number of its hunks in the function.
    """

    causes: pl.DataFrame
    warnings: list[str]
    internal: SizeEvidence = field(repr=False)

    @property
    def unexplained_share(self) -> float | None:
        """The fraction of the change in code size that has no known cause, from 0 to 1.

        Each cause counts by its absolute number of bytes, so that growth and shrinkage do not cancel. The
        result is None if every cause has 0 bytes.
        """
        moved = self.causes["bytes"].abs()
        if not moved.sum():
            return None
        return float(moved.filter(self.causes["cause"] == UNEXPLAINED).sum()) / float(moved.sum())

    @property
    def unknown_share(self) -> float | None:
        """The part of `unexplained_share` that has no place in the source either."""
        moved = self.causes["bytes"].abs().sum()
        return self.internal.unknown_bytes / float(moved) if moved else None

    @property
    def findings(self) -> pl.DataFrame:
        """A row for each source line or callee of which several functions, or one, tell the same.

        Its columns are `cause`, `finding`, `bytes` and `functions`, a count. It is empty for LLVM IR.
        """
        return shared_findings(self.internal.accounts)


def why(comparison: Comparison, *, trust: bool = False) -> Why:
    """Return the net change in code size of a comparison, split up by cause and by function.

    To find causes such as inlining, the changed modules are compiled again with the commands that the
    compared Runs have stored. That is done only if you made both Runs on this machine, or with `trust`;
    otherwise the causes are inferred from the existing code alone.
    """
    return grouped(comparison, without_asking(trust=trust))


def grouped(comparison: Comparison, consent: Consent, *, uses_cache: bool = True) -> Why:
    """Return the net change in code size of a comparison, split up by cause and by function.

    Finding the causes may compile modules again with their stored commands, and `consent` is asked before
    that. The results of those compiles are cached, unless `uses_cache` is False. Raise OptstatError if the
    comparison has no sizes of functions.
    """
    functions = pairing_where(comparison, lambda traits: traits.holds_functions)
    if functions and compares_ir(comparison) and {"module", "name"} <= set(functions.keys):
        return _grouped_hunks(comparison, functions)
    if compares_ir(comparison):
        raise OptstatError("--why compares the IR of single functions, so leave out --by and --table")
    sizes = diff_where(comparison, lambda traits: traits.holds_functions, CODE_SIZE)
    if sizes is None or not {"module", "name"} <= set(sizes.pairing.keys):
        raise OptstatError(f"--why explains the {CODE_SIZE} of functions, and this diff has none")
    warnings: list[str] = []
    changed = function_rows(sizes.pairing, sizes.rows(verdicts=(*CHANGES, *ONE_SIDED)))
    accounts = accounts_of(
        sorted(changed, key=lambda row: -abs(row.change)),
        sides_of(comparison.internal.runs, warnings, uses_cache=uses_cache),
        remembering(consent, warnings),
    )
    entries = [
        (cause, account.row.module, account.row.name, change, list(account.callers))
        for account in accounts
        for cause, change in _bytes_by_cause(account).items()
        if change
    ]
    net = NetParts.of(sizes.summary)
    if nameless := int(net.nameless_head - net.nameless_base):
        entries.append((UNEXPLAINED, "", "code without symbols", nameless, []))
    if any(account.heir_of_rest() for account in accounts):
        warnings.append(
            "without debug information, what a function's other causes leave goes to its likeliest one"
        )
    causes = pl.DataFrame(entries, _SCHEMA, orient="row").sort(
        pl.col("bytes").abs(), descending=True, maintain_order=True
    )
    causes = _with_renaming(causes, sizes.pairing)
    unknown = sum(map(_unknown_bytes, accounts)) + abs(nameless)
    return Why(
        causes, list(dict.fromkeys(warnings)), SizeEvidence(CODE_SIZE, accounts, unknown_bytes=unknown)
    )


def _grouped_hunks(comparison: Comparison, functions: Pairing) -> Why:
    """Return the changes in the IR of a comparison, with equal hunks grouped. `functions` pairs its rows."""
    warnings: list[str] = []
    changes = ir_changes(functions, differing_pairs(functions), sides_of(comparison.internal.runs, warnings))
    findings = findings_in(changes)
    entries = [
        (finding.title, module, name, None, list[str](), number, count)
        for number, finding in enumerate(findings, 1)
        for (module, name), count in finding.places.most_common()
    ]
    causes = pl.DataFrame(entries, {**_SCHEMA, "finding": pl.Int64, "count": pl.Int64}, orient="row")
    causes = _with_renaming(causes, functions)
    return Why(causes, list(dict.fromkeys(warnings)), SizeEvidence("code_hash", [], changes, findings))


def _with_renaming(causes: pl.DataFrame, functions: Pairing) -> pl.DataFrame:
    """Return the causes with `base_key` and `paired_by` of each renamed function, if there is any."""
    if not functions.has_renames:
        return causes
    keys, renamed = ["module", "name"], functions.pairs.drop_nulls(PAIRED_BY)
    renaming = functions.labels(renamed, keys).hstack(functions.renaming(renamed))
    return causes.join(renaming, on=keys, how="left", maintain_order="left")


def _bytes_by_cause(account: Account) -> Counter[str]:
    """Split one function's change in size by kind of cause, as in `{"inlining": 40, "unexplained": 8}`.

    The values add up to the whole change. Bytes that no cause accounts for normally go under "unexplained".
    If the likeliest cause was found without a byte count, that cause gets them instead.
    """
    by_kind: Counter[str] = Counter()
    for cause in account.causes:
        by_kind[cause.kind] += cause.bytes or 0
    heir = account.heir_of_rest()
    by_kind[heir.kind if heir else UNEXPLAINED] += account.unexplained
    return by_kind


def _unknown_bytes(account: Account) -> int:
    """Return how many of a function's unexplained bytes have no place either, as a number from 0 to those."""
    if account.heir_of_rest() or account.unknown * account.unexplained <= 0:
        return 0
    return min(abs(account.unknown), abs(account.unexplained))
