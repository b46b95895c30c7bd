"""Find the row or the metric that a user means."""

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.match.pairing import Pairing
from optstat.model.errors import OptstatError, suggestion
from optstat.model.text.wording import some_of

_FIRST = ("benchmark", "function", "dispatch", "counter", "module")


def pairings_of(comparison: Comparison) -> dict[str, Pairing]:
    found = {diff.table: diff.pairing for diff in comparison.internal.diffs}
    return {
        name: found[name]
        for name in sorted(found, key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST))
    }


def find_row(comparison: Comparison, wanted: str) -> tuple[Pairing, pl.DataFrame] | None:
    """The table and the one pair. A whole name beats a part, and an earlier table a later one."""
    labelled = [(pairing, _spellings(pairing)) for pairing in pairings_of(comparison).values()]
    is_metric = any(diff.metric.name == wanted for diff in comparison.internal.diffs)
    whole, part = pl.col("name", "demangled", "bare", "qualified"), pl.col("name", "demangled")
    tests = [whole == wanted, *[part.str.contains(wanted, literal=True)] * (not is_metric)]
    for test in tests:
        for pairing, labels in labelled:
            hits = labels.select(pl.any_horizontal(test).fill_null(False)).to_series()
            if hits.sum() == 1:
                return pairing, pairing.pairs.filter(hits)
            if hits.any():
                own = labels.filter(hits)
                names = own["qualified" if own["shown"].is_duplicated().any() else "shown"]
                raise OptstatError(
                    f"'{wanted}' could be any of {names.len():,} rows of {pairing.head.name}: "
                    + some_of(names, 12)
                )
    if is_metric:
        return None
    known = [name for _, labels in labelled for name in labels["shown"].drop_nulls().head(20_000)]
    raise OptstatError(
        f"no row is named '{wanted}'{suggestion(wanted, known) or f'; there are: {some_of(known, 12)}'}"
    )


def _spellings(pairing: Pairing) -> pl.DataFrame:
    keys = pairing.keys
    main = "name" if "name" in keys else keys[0]
    labels = pairing.labels(pairing.pairs, list(dict.fromkeys([*keys, "demangled"]))).cast(pl.String)
    shown = pl.coalesce("demangled", main)
    return labels.select(
        "demangled",
        name=pl.col(main),
        shown=shown,
        bare=pl.col("demangled").str.replace(r"\((?:[^()]|\([^()]*\))*\)( const)?$", ""),
        qualified=pl.concat_str(
            *(key for key in keys if key != main), main, separator=":", ignore_nulls=True
        ),
    )
