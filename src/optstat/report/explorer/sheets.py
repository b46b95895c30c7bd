"""Line up the compared metrics of a table on one list of rows, and say where each row lies in its program."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from optstat.code.functions.readable import told_apart, with_readable_symbols
from optstat.compare.comparison import Comparison
from optstat.compare.match.cells import dimension_column
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.kinds import BASE_KEY, PAIRED_BY
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.typed_names import main_key
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import traits_of
from optstat.model.columns import INTERNAL
from optstat.model.meta import meta_of
from optstat.model.text.short_names import shortened
from optstat.model.traits import TableTraits
from optstat.report.dialects.escaping import printable
from optstat.report.labels import noun_for
from optstat.report.shared_keys import telling_keys

NUMBER = f"{INTERNAL}number"  # a row's position in its sheet
NAMELESS = "code without symbols"
_SHORT_WIDTH, _MOST_SHORTENED = 90, 2500


@dataclass(frozen=True, eq=False)
class Sheet:
    """A Sheet holds the metrics that share their rows: those of one table that have the same dimensions.

    With `top`, it has only the first so many rows of each metric. All nameless code is one further row.
    """

    comparison: Comparison
    diffs: Sequence[MetricDiff]
    top: int | None

    @property
    def pairing(self) -> Pairing:
        """The pairs of rows of the sheet's table."""
        return self.diffs[0].pairing

    @property
    def table(self) -> str:
        """The name of the table."""
        return self.diffs[0].table

    @property
    def traits(self) -> TableTraits:
        """The traits of the table."""
        return traits_of(self.table)

    @property
    def identity(self) -> list[str]:
        """The columns by which the cells of a metric find their row."""
        return [BASE_ROW, HEAD_ROW, *map(dimension_column, self.diffs[0].metric.dims)]

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The named rows, with the columns of `pairing.pairs`, those of `identity`, and NUMBER."""
        rows = self.pairing.pairs
        if self.top is not None or self.diffs[0].metric.dims:
            parts = (each.cells if self.top is None else each.rows(self.top) for each in self.diffs)
            columns = list(dict.fromkeys([*rows.columns, *self.identity]))
            rows = pl.concat((part.select(columns) for part in parts), how="vertical_relaxed")
            rows = rows.unique(self.identity, keep="first", maintain_order=True)
        return rows.filter(pl.col("state") != "nameless").with_row_index(NUMBER)

    @cached_property
    def has_nameless(self) -> bool:
        """Whether a row for the code without symbols follows `rows`."""
        return self.top is None and bool((self.pairing.pairs["state"] == "nameless").any())

    def numbered(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return those of a metric's cells that have a row here, each with that row's NUMBER."""
        rows = self.rows.select(NUMBER, *(pl.col(name).cast(cells.schema[name]) for name in self.identity))
        return cells.join(rows, on=self.identity, nulls_equal=True, maintain_order="left")

    @cached_property
    def labels(self) -> pl.DataFrame:
        """The keys of each of `rows`, with `demangled` and `source`, all as text."""
        names = list(dict.fromkeys([*self.pairing.keys, "demangled", "source"]))
        return self.pairing.labels(self.rows, names).cast(pl.String)

    @property
    def main_key(self) -> str:
        """The key that names a row. The others say where it lies."""
        return main_key(self.pairing.keys)

    @cached_property
    def names(self) -> pl.Series:
        """What people call each of `rows`."""
        symbols = self.labels[self.main_key].fill_null("-")
        shown = self.labels["demangled"].fill_null(symbols) if self.main_key == "name" else symbols
        texts = with_readable_symbols(
            told_apart(symbols, shown) if not shown.equals(symbols) else list(shown), None
        )
        names = pl.Series(list(map(printable, texts)), dtype=pl.String)
        for dimension in self.diffs[0].metric.dims:
            names += f" {printable(dimension)}=" + self.rows[dimension_column(dimension)].cast(
                pl.String
            ).fill_null("-")
        return names

    @cached_property
    def places(self) -> pl.Series:
        """The path to each of `rows`, whose steps a line feed parts: its program, directories and file."""
        keys = telling_keys(self.pairing.keys, self.pairing.base, self.pairing.head)
        others = [key for key in keys if key not in (self.main_key, "module")]
        is_in_module = "module" in self.pairing.keys and self.main_key != "module"
        is_code = self.traits.holds_functions or self.traits.holds_variables
        labels = self.labels.with_columns(
            *(pl.col(key).alias(f"key{place}") for place, key in enumerate(others)),
            module=pl.col("module") if is_in_module else pl.lit(None, pl.String),
            source=pl.col("source") if is_code and is_in_module else pl.lit(None, pl.String),
        ).select(*(f"key{place}" for place in range(len(others))), "module", "source")
        linked = {name for run in self.comparison.internal.runs for name in meta_of(run).linked}
        is_alone = all(len(meta_of(run).linked) <= 1 for run in self.comparison.internal.runs)
        distinct = labels.unique(maintain_order=True)
        paths = [
            "\n".join(
                map(printable, [*filter(None, rest), *_path(module, source, linked, is_alone=is_alone)])
            )
            for *rest, module, source in distinct.rows()
        ]
        distinct = distinct.with_columns(path=pl.Series(paths, dtype=pl.String))
        return labels.join(distinct, on=labels.columns, nulls_equal=True, maintain_order="left")["path"]

    @cached_property
    def distinct_names(self) -> pl.Series:
        """The `names`, numbered where two rows share name and place, by which an address finds a row."""
        rows = pl.DataFrame({"name": self.names, "place": self.places})
        if not rows.is_duplicated().any():
            return self.names
        repeat = pl.col("name").cum_count().over("name", "place")
        return rows.select(
            pl.when(repeat > 1).then(pl.format("{} #{}", "name", repeat)).otherwise("name")
        ).to_series()

    def entry(self, leading: Sequence[int]) -> dict[str, Any]:
        """Return the sheet's rows for the page's script. Long names among the `leading` are shortened."""
        places = self.places.unique(maintain_order=True).to_list()
        names = self.distinct_names.to_list()
        long = [number for number in leading if len(names[number]) > _SHORT_WIDTH][:_MOST_SHORTENED]
        short = shortened([names[number] for number in long], _SHORT_WIDTH, overflow=_SHORT_WIDTH)
        entry = {
            "names": names,
            "short": dict(zip(long, short, strict=True)),
            "places": [place.split("\n") if place else [] for place in [*places, ""]],
            "place": self.places.cast(pl.Enum(places)).to_physical().to_list(),
            "otherCode": (~self.rows["same_code"]).arg_true().to_list(),
            "asked": self._other_names_to_ask(),
            "renamed": self._renamed(),
        }
        if self.has_nameless:
            entry["names"].append(NAMELESS)  # type: ignore[attr-defined]
            entry["place"].append(len(places))  # type: ignore[attr-defined]
        return entry

    @property
    def noun(self) -> str:
        """The word for one row."""
        return noun_for(self.table, self.pairing.keys)

    def _other_names_to_ask(self) -> dict[int, str]:
        """Return what `explain` must be given for each row that its shown name would not find."""
        others = [self.labels[key] for key in self.pairing.keys if key != self.main_key]
        qualified = pl.select(
            pl.concat_str(*others, self.names, separator=":", ignore_nulls=True)
        ).to_series()
        numbers = self.names.is_duplicated().arg_true()
        return dict(zip(numbers, qualified.gather(numbers), strict=True))

    def _renamed(self) -> dict[int, list[str]]:
        """Return the base's name of each row that has another one there, and what the two were paired by."""
        if not self.pairing.has_renames:
            return {}
        rows = self.rows.select(NUMBER).hstack(self.pairing.renaming(self.rows)).drop_nulls(PAIRED_BY)
        names = with_readable_symbols([str(key.get(self.main_key)) for key in rows[BASE_KEY]], None)
        return {
            number: [printable(name), way]
            for number, name, way in zip(rows[NUMBER], names, rows[PAIRED_BY], strict=True)
        }


def sheets_of(comparison: Comparison, top: int | None) -> list[Sheet]:
    """Return the Sheets that hold all the metrics of a comparison that have any row."""
    alike: dict[tuple[int, tuple[str, ...]], list[MetricDiff]] = {}
    for each in comparison.internal.diffs:
        if each.cells.height and each.pairing.keys:
            alike.setdefault((id(each.pairing), tuple(each.metric.dims)), []).append(each)
    return [Sheet(comparison, diffs, top) for diffs in alike.values()]


def _path(module: str | None, source: str | None, linked: set[str], *, is_alone: bool) -> list[str]:
    """Return the steps to the code of a module and a source: its program, its directories and its file.

    `linked` names the programs. One that `is_alone` on its side is no step.
    """
    if module is None:
        return []
    holder, _, inner = re.sub(r"~\d+$", "", module).removesuffix(")").partition("(")
    program, file = (holder, inner) if inner or holder in linked else ("", holder)
    steps = re.findall("^/?[^/]+|[^/]+", source or file)
    if not steps:
        return [program]
    return [program, *steps] if program and not (is_alone and program in linked) else steps
