"""Word the commands with which a reader goes deeper than a report."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.typed_names import main_key, spellings_of
from optstat.model.catalog import traits_of
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.report.dialects.blocks import Block, Command, Paragraph, Part, Span


@dataclass(frozen=True)
class Origin:
    """An Origin says how the compared Runs can be named in another command.

    `inputs` has the input of each system that has one by itself. `reading` has the flags without which it
    would be read or matched otherwise. `diff` has all the arguments of the `optstat diff` that gives the same
    comparison, and is empty if there is none, as for a pipe.
    """

    inputs: Mapping[str, str] = field(default_factory=dict)
    reading: Sequence[str] = ()
    diff: Sequence[str] = ()

    @classmethod
    def of_runs(cls, runs: Sequence[Run]) -> "Origin":
        """Return what the Runs themselves tell of where they are, for a caller that is no command."""
        places = {run.name: run.objects.parent if run.objects else meta_of(run).code_path for run in runs}
        return cls(
            {name: str(place).removeprefix(os.getcwd() + os.sep) for name, place in places.items() if place}
        )

    def explaining(self, comparison: Comparison, *flags: str) -> str | None:
        """Return the command that explains a row of the comparison once its name is added, or None."""
        sides = [self.inputs.get(name) for name in (comparison.base, comparison.head)]
        if None in sides or sides[0] == sides[1] or comparison.internal.selection.by:
            return None
        return shlex.join(["optstat", "explain", *map(str, sides), *self.reading, *flags])


def next_step_blocks(
    origin: Origin, comparison: Comparison, row: tuple[Pairing, pl.DataFrame] | None, *, bisects: bool = False
) -> list[Block]:
    """Return the end of a report: the command that explains `row`, or else the one that writes the page.

    `row` is a table's pairing with the one of its pairs that matters most.
    """
    command = origin.explaining(comparison)
    # A control character is printed as an escape, under which the row would not be found.
    if row and command and (name := _name_to_type(comparison, *row)).isprintable():
        table = row[0].head.name
        words = ["--bisect"] if bisects else [f"--table={table}"] * _needs_table(comparison, table, name)
        words = [*words, "--", name] if name.startswith("-") else [name, *words]
        purpose = "To find the file and the flag behind it" if bisects else "To see why"
        return next_step(purpose, f"{command} {shlex.join(words)}")
    if origin.diff:
        return next_step(
            "To explore every row",
            f"{shlex.join(['optstat', 'diff', *origin.diff])} --format html > report.html",
        )
    return []


def next_step(purpose: str, command: str) -> list[Block]:
    """Return the last part of a report, which has a command and what it is for."""
    return [Part("next"), Paragraph([Span(f"{purpose}:", "faint")]), Command(command)]


def _needs_table(comparison: Comparison, table: str, name: str) -> bool:
    """Return whether `explain` might look for the name in another table than this one, or not read it."""
    selection, traits = comparison.internal.selection, traits_of(table)
    if (selection.tables or selection.metrics) and not (traits.holds_functions or traits.holds_workloads):
        return True  # The other tables may not have been read.
    others = (
        each
        for run in comparison.internal.runs
        for each in run.tables.values()
        if each.name != table
        if each.name in comparison.internal.pairings
        or (traits_of(each.name).search_rank or inf) <= (traits.search_rank or inf)
    )
    return any(name in each.info("name").cast(pl.String) for each in others)


def _name_to_type(comparison: Comparison, pairing: Pairing, pair: pl.DataFrame) -> str:
    """Return the plainest spelling of a row under which `explain` finds no other row of its table."""
    keys = pairing.keys
    spellings = spellings_of(keys)
    columns = list(dict.fromkeys([*keys, "demangled"]))
    own = pairing.labels(pair, columns).cast(pl.String).select(**spellings).row(0, named=True)
    # Only a row that starts alike can be spelled alike, and most do not.
    starts_alike = spellings["shown"].str.starts_with(own["bare"] or own["shown"] or "")
    alike = _labels_where(comparison, pairing, columns, starts_alike).select(**spellings)

    def is_unique(text: str | None) -> bool:
        return bool(text) and alike.filter(pl.any_horizontal(pl.all() == text)).height == 1

    if plain := next(filter(is_unique, (own["bare"], own["shown"])), None):
        return str(plain)
    if own["bare"]:
        from optstat.causes.shown_names import rows_shown_as
        from optstat.code.functions.readable import told_apart

        marked = dict(zip(alike["name"], told_apart(alike["name"], alike["shown"]), strict=True))[own["name"]]
        for text in (marked, own["qualified"].removesuffix(own["name"]) + marked):
            if rows_shown_as(text, alike).len() == 1:
                return str(text)
    return str(own["name"] if is_unique(own["name"]) else own["qualified"])


def _labels_where(
    comparison: Comparison, pairing: Pairing, columns: list[str], wanted: pl.Expr
) -> pl.DataFrame:
    """Return some columns of a table's `wanted` pairs as text, and then of such rows that --match hides."""

    def texts(table: Table) -> pl.LazyFrame:
        return pl.LazyFrame([*map(table.info, columns)]).cast(pl.String)

    # Each side is searched where it lies, since the labels of ten million pairs would take a gigabyte.
    old, new = (
        texts(table).select(wanted).collect(engine="streaming").to_series().gather(pairing.pairs[row])
        for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    )
    labels = pairing.labels(pairing.pairs.filter(old | new), columns).cast(pl.String).filter(wanted)
    if comparison.internal.selection.match is None:
        return labels
    whole = pl.concat(texts(run.tables[pairing.head.name]).filter(wanted) for run in comparison.internal.runs)
    return pl.concat([labels, whole.collect().unique().join(labels, on=main_key(pairing.keys), how="anti")])
