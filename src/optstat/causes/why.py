"""Group the change in code size of a whole diff by its causes, for `--why`."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from optstat.causes.detect.account import Account
from optstat.causes.detect.function_rows import function_rows
from optstat.causes.detect.functions import ONLY_ONE_SIDE, accounts_of
from optstat.causes.lookup import diff_where
from optstat.causes.rebuild.consent import Consent, remembering, without_asking
from optstat.causes.rebuild.run_code import sides_of
from optstat.compare.comparison import Comparison
from optstat.compare.summary import NetParts
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.catalog import CODE_SIZE
from optstat.model.errors import OptstatError

UNEXPLAINED = "unexplained"  # stands in `Why.causes` for the bytes that no cause accounts for
_SCHEMA = pl.Schema({"cause": str, "module": str, "name": str, "bytes": int, "callers": list[str]})


@dataclass(frozen=True)
class SizeEvidence:
    """The facts behind a Why, which the reports print below its totals."""

    metric: str  # the name of the metric that was explained
    accounts: list[Account]  # one for each function whose size changed, largest change first


@dataclass(frozen=True)
class Why:
    """The result of `why`.

    `causes` has a row for each cause and function, with the columns `cause`, `module`, `name`, `bytes` and
    `callers`. Its bytes add up to the net change. `internal` is for optstat's own modules, and is no part
    of the public interface.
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


def why(comparison: Comparison, *, trust: bool = False) -> Why:
    """Return the net change in code size of a comparison, split up by cause and by function.

    To find causes such as inlining, the changed modules are compiled again with the commands that the
    compared Runs have stored. That is done only if you made both Runs on this machine, or with `trust`;
    otherwise the causes are inferred from the existing code alone.
    """
    return grouped(comparison, without_asking(trust=trust))


def grouped(comparison: Comparison, consent: Consent) -> Why:
    """Return the net change in code size of a comparison, split up by cause and by function.

    Finding the causes may compile modules again with their stored commands, and `consent` is asked before
    that. Raise OptstatError if the comparison has no sizes of functions.
    """
    sizes = diff_where(comparison, lambda traits: traits.holds_functions, CODE_SIZE)
    if sizes is None or not {"module", "name"} <= set(sizes.pairing.keys):
        raise OptstatError(f"--why explains the {CODE_SIZE} of functions, and this diff has none")
    warnings: list[str] = []
    changed = function_rows(sizes.pairing, sizes.rows(verdicts=(*CHANGES, *ONE_SIDED)))
    accounts = accounts_of(
        sorted(changed, key=lambda row: -abs(row.change)),
        sides_of(comparison.internal.runs, warnings),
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
    in_head = (account.head.function for account in accounts if account.head)
    if any(function.pieces and not function.has_places for function in in_head):
        warnings.append(
            "without debug information, what a function's other causes leave goes to its likeliest one"
        )
    causes = pl.DataFrame(entries, _SCHEMA, orient="row").sort(
        pl.col("bytes").abs(), descending=True, maintain_order=True
    )
    return Why(causes, list(dict.fromkeys(warnings)), SizeEvidence(CODE_SIZE, accounts))


def _bytes_by_cause(account: Account) -> Counter[str]:
    """Split one function's change in size by kind of cause, as in `{"inlining": 40, "unexplained": 8}`.

    The values add up to the whole change. Bytes that no cause accounts for normally go under "unexplained".
    If the likeliest cause was found without a byte count, that cause gets them instead. The kind "calls"
    never gets them, because it is too weak a cause.
    """
    by_kind: Counter[str] = Counter()
    for cause in account.causes:
        by_kind[UNEXPLAINED if cause.kind == ONLY_ONE_SIDE else cause.kind] += cause.bytes or 0
    likeliest = next(iter(account.ranked()), None)
    # That the callees differ is too weak a cause to be given the rest.
    if likeliest and likeliest.bytes is None and likeliest.kind != "calls":
        by_kind[likeliest.kind] += account.unexplained
    else:
        by_kind[UNEXPLAINED] += account.unexplained
    return by_kind
