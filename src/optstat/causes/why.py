"""diff --why: the change in code size, by cause."""

from dataclasses import dataclass

import polars as pl

from optstat.causes.detect.functions import Account, account_of
from optstat.causes.explain import function_rows, remembering, sides_of
from optstat.causes.rebuild.recompiling import Consent
from optstat.causes.rebuild.run_code import rebuild
from optstat.compare.comparison import Comparison
from optstat.compare.summary import NetParts
from optstat.compare.verdicts import CHANGES
from optstat.model.errors import OptstatError

UNEXPLAINED = "unexplained"
_SCHEMA = pl.Schema({"cause": str, "module": str, "name": str, "bytes": int, "callers": list[str]})


@dataclass(frozen=True)
class Why:
    """`causes` has `cause`, `module`, `name`, `bytes` and `callers`; its bytes add up to the net change."""

    causes: pl.DataFrame
    warnings: list[str]
    _accounts: list[Account]

    @property
    def unexplained_share(self) -> float | None:
        """Of all the bytes that moved, up or down."""
        sizes = self.causes["bytes"].abs()
        return (
            float(sizes.filter(self.causes["cause"] == UNEXPLAINED).sum()) / float(sizes.sum())
            if sizes.sum()
            else None
        )


def why(comparison: Comparison, *, trust: bool = False) -> Why:
    """It compiles the modules that changed again, but only for your own Runs, or with `trust`."""
    return grouped(comparison, lambda _, is_own: is_own or trust)


def grouped(comparison: Comparison, consent: Consent) -> Why:
    sizes = next(
        (
            found
            for found in comparison.internal.diffs
            if (found.table, found.metric.name) == ("function", "code_bytes")
        ),
        None,
    )
    if sizes is None or not {"module", "name"} <= set(sizes.pairing.keys):
        raise OptstatError("--why explains the code_bytes of functions, and this diff has none")
    warnings: list[str] = []
    sides = sides_of(comparison, warnings)
    rows = sorted(
        function_rows(sizes.pairing, sizes.rows(verdicts=(*CHANGES, "only_base", "only_head"))),
        key=lambda row: -abs(row.change),
    )
    rebuild(
        ((side, module) for row in rows for side, module in zip(sides, row.modules, strict=True)),
        remembering(consent, warnings),
    )
    accounts = [account_of(row, sides) for row in rows]
    entries = [
        (cause, account.row.modules[1], account.row.names[1], change, list(account.callers))
        for account in accounts
        for cause, change in _shares(account).items()
        if change
    ]
    net = NetParts.of(sizes.summary)
    if nameless := int(net.nameless_head - net.nameless_base):
        entries.append((UNEXPLAINED, "", "code without symbols", nameless, []))
    if any(
        account.head and account.head.function.pieces and not account.head.function.has_places
        for account in accounts
    ):
        warnings.append(
            "without debug information, what a function's other causes leave goes to its likeliest one"
        )
    causes = pl.DataFrame(entries, _SCHEMA, orient="row").sort(
        pl.col("bytes").abs(), descending=True, maintain_order=True
    )
    return Why(causes, list(dict.fromkeys(warnings)), accounts)


def _shares(account: Account) -> dict[str, int]:
    shares: dict[str, int] = {}
    for cause in account.causes:
        kind = UNEXPLAINED if cause.kind == "only one side" else cause.kind
        shares[kind] = shares.get(kind, 0) + (cause.bytes or 0)
    leading = next(
        (cause for cause in account.ranked()[:1] if cause.bytes is None and cause.kind != "calls"), None
    )
    rest = leading.kind if leading else UNEXPLAINED
    return shares | {rest: shares.get(rest, 0) + account.unexplained}
