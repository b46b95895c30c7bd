"""Word the commands with which a reader goes deeper than a report."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.match.pairing import Pairing
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.report.dialects.blocks import Block, Command, Paragraph, Part, Span

_PARAMETERS = r"\((?:[^()]|\([^()]*\))*\)( const)?$"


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
    if row and (command := origin.explaining(comparison)):
        name, table = _name_to_type(*row), row[0].head.name
        others = (each for each in comparison.internal.pairings.values() if each.head.name != table)
        is_shared = any(
            name in side.info("name").cast(pl.String) for each in others for side in (each.base, each.head)
        )
        words = [f"--table={table}"] * (is_shared and not bisects) + ["--bisect"] * bisects
        words = [*words, "--", name] if name.startswith("-") else [name, *words]
        purpose = "To find the file and the flag behind it" if bisects else "To see why"
        return _step(purpose, f"{command} {shlex.join(words)}")
    if origin.diff:
        return _step(
            "To explore every row",
            f"{shlex.join(['optstat', 'diff', *origin.diff])} --format html > report.html",
        )
    return []


def _step(purpose: str, command: str) -> list[Block]:
    return [Part("next"), Paragraph([Span(f"{purpose}:", "faint")]), Command(command)]


def _name_to_type(pairing: Pairing, pair: pl.DataFrame) -> str:
    """Return the shortest of a row's spellings that no other row of its table has."""
    keys = pairing.keys
    main = "name" if "name" in keys else keys[0]
    spellings = {
        "bare": pl.col("demangled").str.replace(_PARAMETERS, ""),
        "shown": pl.coalesce("demangled", main),
        "stored": pl.col(main),
        "qualified": pl.concat_str(
            *(key for key in keys if key != main), main, separator=":", ignore_nulls=True
        ),
    }
    columns = list(dict.fromkeys([*keys, "demangled"]))
    own = pairing.labels(pair, columns).cast(pl.String).select(**spellings).row(0, named=True)
    labels = pairing.labels(pairing.pairs, columns).cast(pl.String)
    # Only a row that starts alike can be spelled alike, and most do not.
    labels = labels.filter(spellings["shown"].str.starts_with(own["bare"] or own["shown"] or "")).select(
        **spellings
    )
    unique = (text for kind, text in own.items() if text and (labels[kind] == text).sum() == 1)
    return str(next(unique, own["qualified"]))
