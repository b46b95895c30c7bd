"""Turn a profile into each function's share of it, and find those functions among the rows of a diff."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import polars as pl

from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.spellings import BINARY_IN_NAME, readable, spellings_for
from optstat.model.errors import OptstatError
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.table import ROW
from optstat.model.text.figures import share
from optstat.model.text.wording import some_of

SHARE = "share"  # the column of a pair's share, from 0 to 1, which its cells inherit
_NOTABLE_SHARE = 0.01  # A warning is given if as much as this was divided by a guess.


@dataclass(frozen=True)
class Weights:
    """A Weights holds each function's share of one metric of a profile.

    `functions` has the columns `name`, `demangled`, `binary` and `share`, the largest share first.
    """

    profile: str
    metric: str
    workloads: int
    functions: pl.DataFrame
    warnings: list[str]

    @classmethod
    def of(cls, profile: Run) -> "Weights":
        """Take the shares from the first metric that a Run's functions have. Raise if it is no profile.

        Each workload counts the same, however long it runs.
        """
        table = table_where(profile, lambda traits: traits.breakdown)
        if table is None or "name" not in table.keys:
            raise OptstatError(
                f"{profile.name}: is no profile of functions, so it gives no weights; give a file of "
                "callgrind or perf, folded stacks, or a Run of `optstat build --run`"
            )
        workload = [pl.col(key) for key in table.keys if key != "name"] or [pl.lit(0)]
        labels = table.rows.with_columns(table.info(name) for name in ("demangled", "binary"))
        for metric in profile.registry.metrics.values():
            if metric.name not in table.columns or metric.dims:
                continue
            values = summarise(table, metric)
            # Means add up to the whole, and medians do not.
            costs = values.select(pl.coalesce(pl.col(statistic("mean"), VALUE).cast(pl.Float64)).alias(SHARE))
            rows = labels[values[ROW]].with_columns(costs).filter(pl.col(SHARE) > 0)
            if rows.height:
                count = rows.select(pl.struct(workload).n_unique()).item()
                functions = (
                    rows.with_columns(pl.col(SHARE) / pl.col(SHARE).sum().over(workload) / count)
                    .group_by(pl.col("name", "demangled", "binary").cast(pl.String), maintain_order=True)
                    .agg(pl.col(SHARE).sum())
                    .sort(SHARE, descending=True, maintain_order=True)
                )
                return cls(profile.name, metric.name, count, functions, profile.warnings)
        raise OptstatError(f"{profile.name}: no function has a cost above 0, so it gives no weights")


@dataclass(frozen=True)
class Weighing:
    """A Weighing says how a profile fits the functions of a diff.

    The pairs of `pairing` have the column `share`. `unmatched` has the `name` and `share` of the profile's
    functions that neither side has, the largest first. `divided` is the share that went to several functions
    in equal parts, because the profile does not tell them apart.
    """

    weights: Weights
    pairing: Pairing
    unmatched: pl.DataFrame
    divided: float

    @classmethod
    def of(cls, weights: Weights, pairing: Pairing) -> "Weighing":
        """Give each pair of functions its share of the profile. Raise if none has any."""
        functions = weights.functions
        places = _places(functions, pairing)
        shares = [0.0] * pairing.pairs.height
        for found, part in zip(places, functions[SHARE], strict=True):
            for place in found:
                shares[place] += part / len(found)
        counts = pl.Series(list(map(len, places)))
        shown = functions.select(pl.coalesce("demangled", "name").alias("name"), SHARE)
        if not any(places):
            raise OptstatError(
                f"{weights.profile}: none of its functions ({some_of(shown['name'], 3)}) is among those "
                "compared; is it a profile of another program, or is a binary stripped?"
            )
        weighed = replace(pairing, pairs=pairing.pairs.with_columns(pl.Series(SHARE, shares)))
        return cls(weights, weighed, shown.filter(counts == 0), float(shown[SHARE].filter(counts > 1).sum()))

    @property
    def matched(self) -> float:
        """The share of the profile that is in functions of either side."""
        return 1 - float(self.unmatched[SHARE].sum())

    @property
    def warnings(self) -> list[str]:
        """The profile's own warnings, and one if a notable share was divided by a guess."""
        warnings = list(self.weights.warnings)
        if self.divided >= _NOTABLE_SHARE:
            warnings.append(
                f"{share(self.divided)} of it is in names that several functions have, and is divided evenly "
                "between them, which is a guess"
            )
        return [f"{self.weights.profile}: {warning}" for warning in warnings]


def with_shares_of_members(groups: Pairing, members: Pairing) -> Pairing:
    """Return the pairing of the groups of a --by, in which each has the sum of its members' shares.

    Where its members differ between the sides, it has the larger sum.
    """
    if SHARE in groups.pairs.columns or SHARE not in members.pairs.columns:
        return groups

    def keys(pairing: Pairing, side: str) -> pl.DataFrame:
        table, row = (pairing.head, HEAD_ROW) if side == "head" else (pairing.base, BASE_ROW)
        labels = table.rows.select(pl.struct(pl.col(groups.keys).cast(pl.String)).alias("group"))
        return labels[pairing.pairs[row]].with_columns(is_there=pairing.pairs[row].is_not_null())

    def shares_in(side: str) -> pl.Series:
        sums = keys(members, side).with_columns(members.pairs[SHARE]).filter("is_there")
        sums = sums.group_by("group", "is_there").sum()
        return keys(groups, side).join(sums, on=["group", "is_there"], how="left", maintain_order="left")[
            SHARE
        ]

    # A function may be in another group on each side, and a group may lose or gain functions.
    larger = pl.max_horizontal(pl.lit(shares_in("base")), pl.lit(shares_in("head")), 0.0)
    return replace(groups, pairs=groups.pairs.with_columns(larger.alias(SHARE)))


def _places(functions: pl.DataFrame, pairing: Pairing) -> list[list[int]]:
    """Return for each function of a profile the positions of the pairs that it may stand for."""
    symbols = _symbols(pairing)
    modules = pairing.labels(pairing.pairs, ["module"])["module"].cast(pl.String).fill_null("").to_list()
    readable_once = cache(readable)

    @cache
    def index(spell: Callable[[str], str]) -> dict[str, set[int]]:
        places: dict[str, set[int]] = defaultdict(set)
        for symbol, found in symbols.items():
            places[spell(readable_once(symbol))] |= found
        return places

    def look_up(name: str, binary: str | None) -> list[int]:
        found = symbols.get(name)
        # A symbol's hash may differ in the profiled build, so a mangled name is looked up demangled too.
        text = readable(name)
        for spell in () if found else spellings_for(text):
            if found := index(spell).get(spell(text)):
                break
        in_binary = [place for place in found or () if _is_in(modules[place], binary)]
        return sorted(in_binary or found or ())

    names = [BINARY_IN_NAME.sub("", name or "") for name in functions["name"]]
    binaries = functions["binary"].to_list()
    places = list(map(look_up, names, binaries))
    # Of namesakes in several binaries, the compared one is in the binary that has most in common with a side.
    in_common = Counter(binary for binary, found in zip(binaries, places, strict=True) if found)
    best: dict[tuple[int, ...], int] = defaultdict(int)
    for binary, found in zip(binaries, places, strict=True):
        best[tuple(found)] = max(best[tuple(found)], in_common[binary])
    return [
        found if binary is None or in_common[binary] == best[tuple(found)] else []
        for binary, found in zip(binaries, places, strict=True)
    ]


def _symbols(pairing: Pairing) -> dict[str, set[int]]:
    """Return the positions of the pairs that have each name or alias, on either side."""
    places = defaultdict(set)
    for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW)):
        names, aliases = (
            table.info(column).cast(pl.String).gather(pairing.pairs[row]) for column in ("name", "aliases")
        )
        for place, (name, others) in enumerate(zip(names, aliases, strict=True)):
            for symbol in (name, *(others or "").split()) if name else ():
                places[symbol].add(place)
    return places


def _is_in(module: str, binary: str | None) -> bool:
    """Return whether a module such as `lib/libz.so` or `lib/libz.so(trees.c)` is of the named binary."""
    return binary is not None and module.partition("(")[0].rpartition("/")[2] == binary.rpartition("/")[2]
