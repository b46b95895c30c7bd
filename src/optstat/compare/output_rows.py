"""The rows that `diff` and `history` give to programs, either flat or with nested keys."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from optstat.compare.match.cells import dimension_column
from optstat.compare.match.renames.kinds import BASE_KEY
from optstat.model.columns import Metric


@dataclass(frozen=True)
class OutputRows:
    """Some rows of one metric. `keys` and `cells` have a row for each, and `fields` names what to print.

    `reserved` holds further column names that a key must not take in the flat form. `extra` has columns
    that follow all others. `renaming` has `base_key` and `paired_by`, if the table has renamed rows.
    """

    table: str
    metric: Metric
    keys: pl.DataFrame
    cells: pl.DataFrame
    fields: tuple[str, ...]
    reserved: Collection[str] = ()
    extra: pl.DataFrame | None = None
    renaming: pl.DataFrame | None = None

    def flat(self) -> pl.DataFrame:
        """Return the rows as a frame in which each key and each dimension has a column of its own.

        A key or dimension that has the name of an output field gets a prefix, so that `ratio` becomes
        `key.ratio`. The keys of a renamed row in the base are columns such as `base_key.name`.
        """
        taken = {"metric", *self.fields, *self.reserved}
        labels = [
            label.alias(f"key.{label.name}") if label.name in taken else label
            for label in (*self.keys, *self._dimensions())
        ]
        rows = self._with_labels(*labels)
        return rows if self.renaming is None else rows.unnest(BASE_KEY, separator=".")

    def nested(self) -> pl.DataFrame:
        """Return the rows with the keys in the struct `key`, and the dimensions in the struct `dims`."""
        dimensions = self._dimensions()
        dims = pl.DataFrame(dimensions).to_struct() if dimensions else pl.lit({})
        return self._with_labels(self.keys.to_struct("key"), dims.alias("dims"))

    def _dimensions(self) -> list[pl.Series]:
        return [self.cells[dimension_column(name)].alias(name) for name in self.metric.dims]

    def _with_labels(self, *labels: pl.Series | pl.Expr) -> pl.DataFrame:
        marks = [pl.lit(True).alias("estimated")] if self.metric.estimated else []
        return self.cells.select(
            pl.lit(self.table).alias("table"),
            *labels,
            pl.lit(self.metric.name).alias("metric"),
            *(pl.col(name).cast(pl.String) if name == "verdict" else name for name in self.fields),
            *marks,
            *(() if self.extra is None else self.extra),
            *(() if self.renaming is None else self.renaming),
        )
