"""Find things in a Comparison: the row that a user means by a name, and the table that has some trait."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import inf

import polars as pl

from optstat.causes.shown_names import listed_names, rows_shown_as
from optstat.code.functions.names import demangled
from optstat.compare.comparison import Comparison
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.kinds import BASE_KEY, PAIRED_BY
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.typed_names import spellings_of
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import traits_of
from optstat.model.columns import INTERNAL
from optstat.model.errors import OptstatError, suggestion
from optstat.model.text.short_names import SENTENCE_WIDTH, shortened
from optstat.model.text.wording import some_of
from optstat.model.traits import TableTraits

_PAIR = f"{INTERNAL}pair"  # the position of a row in `Pairing.pairs`
_MOST_LISTED = 12
_MOST_SPELL_CHECKED = 20_000  # names of each table; looking for a near miss among more is slow


@dataclass(frozen=True, eq=False)
class PairedRow:
    """A PairedRow is one row of a table with its partner on the other side, if it has one."""

    pairing: Pairing
    pair: pl.DataFrame  # the one row of `pairing.pairs`

    @property
    def table(self) -> str:
        return self.pairing.head.name

    @property
    def traits(self) -> TableTraits:
        return traits_of(self.table)

    @cached_property
    def key(self) -> dict[str, object]:
        """The values that identify the row, by key column, such as `{"module": "a.o", "name": "f"}`.

        They are taken from the head, or from the base if the head lacks the row.
        """
        return self.pairing.labels(self.pair, self.pairing.keys).row(0, named=True)

    @property
    def base_key(self) -> dict[str, object] | None:
        """The row's key in the base if it has another name there, and otherwise None."""
        key: dict[str, object] | None = self.pairing.renaming(self.pair)[BASE_KEY][0]
        return key

    @property
    def paired_by(self) -> str | None:
        """What the two sides have in common if the row was renamed, such as "code", and otherwise None."""
        way: str | None = self.pairing.renaming(self.pair)[PAIRED_BY][0]
        return way

    @property
    def places(self) -> tuple[int | None, int | None]:
        """The row's position in the base's table and in the head's, or None where a side lacks it."""
        return self.pair[BASE_ROW][0], self.pair[HEAD_ROW][0]

    @property
    def state(self) -> str:
        """How the row was paired: "matched" if base and head can be compared, and else the reason why not.

        Examples are "only_base", "only_head" and "new_failure".
        """
        return str(self.pair["state"][0])

    @property
    def same_code(self) -> bool | None:
        """Whether both sides have the same code, or None if that is unknown."""
        same: bool | None = self.pair["same_code"][0]
        return same

    @cached_property
    def module(self) -> str | None:
        """The name of the module (file of code) that this row is about, or None if it names none.

        In a table of modules that is the row's own name. In any other table it is the row's `source` column,
        which for a benchmark kernel is the module that it was compiled from.
        """
        column = "module" if self.traits.holds_modules else "source"
        module = self.pairing.labels(self.pair, [column]).item()
        return str(module) if module else None


def pairing_where(comparison: Comparison, has_trait: Callable[[TableTraits], bool]) -> Pairing | None:
    """Return the Pairing, which matches base rows with head rows, of one table in `comparison`.

    The table is the first for whose traits `has_trait` returns True. Return None if there is no such table.
    """
    pairings = comparison.internal.pairings
    return next((pairing for table, pairing in pairings.items() if has_trait(traits_of(table))), None)


def diff_where(
    comparison: Comparison, has_trait: Callable[[TableTraits], bool], metric: str
) -> MetricDiff | None:
    """Return how `metric` differs between base and head in one table of `comparison`.

    The table is the first for whose traits `has_trait` returns True. Return None if there is no such table,
    or if that table lacks the metric.
    """
    pairing = pairing_where(comparison, has_trait)
    return comparison.internal.diff_of(pairing.head.name, metric) if pairing else None


def find_row(comparison: Comparison, wanted: str) -> PairedRow | None:
    """Return the row of `comparison`, such as a function or a benchmark, that is called `wanted`.

    An exact match is preferred, and then one with the row's name in the base or with an alias. If there
    is none and `wanted` is the name of a metric, return None. Otherwise look for a row whose name contains
    `wanted`, and last for one that a report shortens to it, in the head or in the base.

    The tables are searched in a fixed order, and the first with a match is used. Raise OptstatError if
    several rows of that table match, or if no row matches at all.
    """
    pairings = sorted(
        comparison.internal.pairings.values(),
        key=lambda pairing: traits_of(pairing.head.name).search_rank or inf,
    )
    tables = [(pairing, _spellings(pairing)) for pairing in pairings]
    is_metric = any(each.metric.name == wanted for each in comparison.internal.diffs)
    exact = pl.col("name", "demangled", "bare", "qualified") == wanted
    tests = [(exact, False), (exact, True)]
    if not is_metric:
        partly = pl.col("name", "demangled").str.contains(wanted, literal=True)
        tests += [(partly, False), (partly, True)]
    other_spellings = cache(lambda place: _other_spellings(pairings[place]))
    for test, by_other_names in tests:
        for place, (pairing, spellings) in enumerate(tables):
            tried = other_spellings(place) if by_other_names else spellings
            fits = tried.filter(pl.any_horizontal(test))[_PAIR].unique(maintain_order=True)
            if fits.len():
                return _only_row(wanted, pairing, spellings, fits)
    if is_metric:
        return None
    for by_other_names, (place, (pairing, spellings)) in product((False, True), enumerate(tables)):
        tried = other_spellings(place) if by_other_names else spellings
        fits = tried[_PAIR].gather(rows_shown_as(wanted, tried)).unique(maintain_order=True)
        if fits.len():
            return _only_row(wanted, pairing, spellings, fits)
    known = [
        name for _, spellings in tables for name in spellings["shown"].drop_nulls().head(_MOST_SPELL_CHECKED)
    ]
    listed = shortened(known[:_MOST_LISTED], SENTENCE_WIDTH, overflow=SENTENCE_WIDTH) + known[_MOST_LISTED:]
    hint = suggestion(wanted, known) or f"; there are: {some_of(listed, _MOST_LISTED)}"
    if any(traits_of(each.head.name).holds_functions for each in pairings):
        hint += " (a function that is inlined everywhere has no row)"
    raise OptstatError(f"no row is named '{wanted}'{hint}")


def _only_row(wanted: str, pairing: Pairing, spellings: pl.DataFrame, fits: pl.Series) -> PairedRow:
    """Return the one row whose position `fits` has. Raise OptstatError with the choices if it has several."""
    if (
        1 < fits.len() <= _MOST_SPELL_CHECKED
        and (closer := rows_shown_as(wanted, spellings[fits])).len() == 1
    ):
        fits = fits[closer]  # `f<int>(int)` is `void f<int>(int)`, and not a lambda in it.
    if fits.len() == 1:
        return PairedRow(pairing, pairing.pairs[fits])
    raise OptstatError(
        f"'{wanted}' could be any of {fits.len():,} rows of {pairing.head.name}: "
        + some_of(listed_names(spellings[fits], _MOST_LISTED), _MOST_LISTED)
    )


def _spellings(pairing: Pairing) -> pl.DataFrame:
    """Return the names by which a user may refer to each row of a table that is being compared.

    The result has a row for each of `pairing.pairs`, and these columns: `name` is the stored name,
    `demangled` is its readable C++ or Rust form, `bare` is that without the parameter list, `qualified` is
    like `MODULE:NAME`, and `shown` is what reports print.
    """
    labels = pairing.labels(pairing.pairs, list(dict.fromkeys([*pairing.keys, "demangled"])))
    return _spelled(labels.cast(pl.String).with_row_index(_PAIR), pairing.keys)


def _other_spellings(pairing: Pairing) -> pl.DataFrame:
    """Return the like of `_spellings` for each row's name in the base, and for its aliases on both sides."""
    keys, pairs = pairing.keys, pairing.pairs
    base, head = (
        pl.DataFrame([table.info(name) for name in dict.fromkeys([*keys, "demangled", "aliases"])])[
            pairs[row]
        ]
        .cast(pl.String)
        .with_row_index(_PAIR)
        for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    )
    if "name" not in keys:
        return _spelled(base, keys)
    aliases = pl.concat([base, head]).drop_nulls("aliases")
    aliases = aliases.with_columns(name=pl.col("aliases").str.split(" ")).explode("name")
    readable = pl.Series([demangled(name) for name in aliases["name"]], dtype=pl.String)
    return _spelled(pl.concat([base, aliases.with_columns(demangled=readable)]), keys)


def _spelled(labels: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return the columns that `_spellings` describes, from a frame of the `keys` and of `demangled`."""
    return labels.select(_PAIR, "demangled", **spellings_of(keys))
