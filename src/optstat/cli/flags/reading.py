"""Declare the flags that say how an input is read."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from optstat.cli.flags.declaring import Option
from optstat.formats.reading.options import ReadOptions

if TYPE_CHECKING:
    from optstat.model.query.selection import Selection

InputFormat = Annotated[
    str | None,
    Option("--from", metavar="FORMAT", help="Read the input as this format [default: what it looks like]."),
]
Salvage = Annotated[
    bool, Option("--salvage", help="Read a truncated IREE bundle up to its last whole record.")
]
DebugFiles = Annotated[
    list[Path] | None,
    Option(
        "--debug-file",
        metavar="PATH",
        help="Take symbols and sources from this file or folder. Repeatable: each binary finds its own. "
        "With none, look for no other.",
    ),
]


@dataclass(frozen=True)
class InputFlags:
    """An InputFlags holds the flags that say how to parse an input: --from, --key and --salvage."""

    input_format: InputFormat = None
    keys: Annotated[
        list[str] | None,
        Option("--key", metavar="COLUMN", help="Take this column of numbers in a CSV as a key. Repeatable."),
    ] = None
    salvage: Salvage = False

    def options(self) -> ReadOptions:
        """Return the ReadOptions that hold the values of --from, --key and --salvage.

        All other options keep their defaults, so no optional table is asked for.
        """
        return ReadOptions(format=self.input_format, keys=self.keys or (), salvage=self.salvage)


@dataclass(frozen=True)
class CostFlags:
    """A CostFlags holds the flags that ask llvm-mca for the cost of each function."""

    perf_score: Annotated[
        bool, Option("--perf-score", help="Estimate the cost of each function's machine code with llvm-mca.")
    ] = False
    mcpu: Annotated[
        str | None,
        Option("--mcpu", metavar="CPU", help="Do as --perf-score, for this CPU [default: this machine's]."),
    ] = None


@dataclass(frozen=True)
class ReadingFlags:
    """A ReadingFlags holds all the flags that change what is read from an input."""

    input: InputFlags
    cost: CostFlags
    debug_files: DebugFiles = None
    sizes_only: Annotated[
        bool,
        Option("--sizes-only", help="Read only the sizes of binaries. It is faster, but compares no code."),
    ] = False

    def options(self, selection: "Selection") -> ReadOptions:
        """Return the ReadOptions for these flags, set to read the data that `selection` will need.

        `selection` has the tables, metrics and grouping columns that the user asked to see. The flags say how
        to parse the input, and whether to estimate costs with llvm-mca.
        """
        return replace(
            self.input.options(),
            debug_files=self.debug_files or (),
            sizes_only=self.sizes_only,
            perf_score=self.cost.perf_score,
            mcpu=self.cost.mcpu,
            tables=selection.wanted_tables or (),
            metrics=selection.metrics,
            by=selection.group_columns,
        )
