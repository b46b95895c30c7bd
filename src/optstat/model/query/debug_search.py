"""Tell from a Run what came of the search for its separate debug files."""

from pathlib import Path
from typing import TYPE_CHECKING

from optstat.model.meta import meta_of
from optstat.model.text.wording import some_of

if TYPE_CHECKING:
    from optstat.model.run_data import RunData

NO_SEARCH = Path("none")  # As a value of --debug-file, it turns the search off.
# Warnings are written with these words, and are found again by them when a later step must give a cause.
NOT_USED, NO_SOURCES = "is not used", "no sources"


def refused_debug_files(run: "RunData") -> list[str]:
    """Return the Run's warnings of debug files that were found and not used."""
    return [warning for warning in run.warnings if f" {NOT_USED}: " in warning]


def remedy_for_stripping(stripped: "RunData", other: "RunData") -> str:
    """Return what to do about a file that lacks its symbols in only one of two Runs, after any cause."""
    causes = [some_of(refused, 1)] if (refused := refused_debug_files(stripped)) else []
    remedy = "strip both or neither"
    if used := [file for file in meta_of(other).debug_files if Path(file) != NO_SEARCH]:
        causes.append(f"{other.name} has symbols from {some_of(used, 1)}")
        remedy = f"name the other's with --debug-file, turn the search off with --debug-file {NO_SEARCH}"
    return "; ".join([*causes, remedy])
