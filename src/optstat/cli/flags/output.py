"""Declare the flags that say how a result is printed, and where it is stored."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from optstat.cli.flags.declaring import Option
from optstat.report.output_formats import FOR_ANY_RESULT, FOR_PROFILES_ONLY, FOR_RUNS_ONLY

# A flag takes its choices from a Literal, which a type checker does not let one build from a tuple.
if TYPE_CHECKING:
    _ForAnyResult = str
    _ForRuns = str
    _ForProfiles = str
else:
    _ForAnyResult = Literal[FOR_ANY_RESULT]
    _ForRuns = Literal[FOR_ANY_RESULT + FOR_RUNS_ONLY]
    _ForProfiles = Literal[FOR_ANY_RESULT + FOR_PROFILES_ONLY]

_FORMAT = Option("--format", help="How to print the result.")
Format = Annotated[_ForAnyResult, _FORMAT]
FormatOfRuns = Annotated[_ForRuns, _FORMAT]
FormatOfProfiles = Annotated[
    _ForProfiles,
    Option(
        "--format",
        help="How to print the result. The iree- formats print what `iree-profile statistics` does.",
    ),
]
Top = Annotated[
    int | None,
    Option(
        "--top",
        min=0,
        metavar="N",
        help="List N rows; 0 gives the summary alone [default: 10 in text and Markdown, otherwise all].",
    ),
]
Samples = Annotated[bool, Option("--samples", help="Print a row for each sample instead of each key.")]
Force = Annotated[bool, Option("--force", help="Replace an output folder that another command made.")]


@dataclass(frozen=True)
class StoreFlags:
    """A StoreFlags holds the flags with which `show` and `derive` store their input as a Run."""

    folder: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Also store the whole input as a Run.")
    ] = None
    force: Force = False
