"""Find the columns in the header of SuperPMI's details CSV, and declare its metrics as the .NET JIT does."""

from collections.abc import Sequence
from dataclasses import dataclass

from optstat.model.columns import Info, Metric
from optstat.model.errors import OptstatError

# The names of the columns are in lower case here.
CONTEXT = "context"
CONTEXT_SIZE = "context size"
NAME = "method full name"
TIER = "tier name"
MIN_OPTS = "minopts"  # whether the method was compiled with minimal optimisation
HAS_DIFF = "has diff"
RESULT = "result"
HEADLINES = ("ActualCodeBytes", "size", "PerfScore", "instructions")
INFOS = (
    Info("MinOpts", "MinOpts or FullOpts."),
    Info("status", "ok, missing where the recording lacks what the JIT asked for, or failed."),
    Info("code_hash", "Differs between the sides where SuperPMI found a diff."),
)

_SIZES = (
    "ActualCodeBytes",
    "AllocatedHotCodeBytes",
    "AllocatedColdCodeBytes",
    "ReadOnlyDataBytes",
    "GCInfoBytes",
)
_HIGHER_IS_BETTER = ("RedundantBranchesEliminated", "JumpThreadingsPerformed")
_DECLARED = (
    *(Metric(name, unit="bytes", better="lower") for name in _SIZES),
    *(Metric(name, unit="count", better="higher") for name in _HIGHER_IS_BETTER),
    Metric("size", unit="bytes", better="lower", description="Of the method's code."),
    Metric("PerfScore", type="float", better="lower", floor=1, description="The JIT's static cost."),
    Metric(
        "instructions", unit="count", better="lower", description="Throughput: executed by the JIT itself."
    ),
    Metric("BytesAllocated", unit="bytes", better="lower", description="By the JIT itself."),
    Metric("context_size", unit="bytes", description="Of the recording."),
)
_BY_NAME = {metric.name.lower(): metric for metric in _DECLARED}


@dataclass(frozen=True)
class Layout:
    """A Layout says at which place, counted from 0, each column of a details file is.

    `shared` has the columns that describe the context. `sides` has, for each system, its result and its
    metrics; the only side of a replay is named "". `remarks` lists columns of text that somebody added.
    """

    shared: dict[str, int]
    sides: dict[str, dict[str, int]]
    remarks: list[int]


def declaration(name: str, *, is_float: bool) -> Metric:
    """Return the Metric that describes the SuperPMI column `name`.

    A known column has a fixed Metric. Any other gets one for which neither higher nor lower is better, and
    which is a float if `is_float` and otherwise an integer count.
    """
    return _BY_NAME.get(name.lower()) or Metric(
        name, type="float" if is_float else "integer", unit="" if is_float else "count"
    )


def layout_of(header: Sequence[str], is_text: Sequence[bool]) -> Layout:
    """Return a Layout that says which column of a SuperPMI CSV file holds what, given the file's `header`.

    `is_text` says for each column whether it holds text. A text column with an unknown name goes in the
    Layout's `remarks`, and is not taken for a metric.

    Raise if a required column is missing or a name occurs twice. In a file that compares two JITs, also raise
    if a metric's name starts with neither `Base ` nor `Diff `.
    """
    known = {CONTEXT, CONTEXT_SIZE, NAME, TIER, MIN_OPTS, HAS_DIFF, RESULT, *_BY_NAME}
    remarks = [
        place
        for place, name in enumerate(name.strip().lower() for name in header)
        if is_text[place] and name not in known and not name.startswith(("base ", "diff "))
    ]
    names = {place: name.strip() for place, name in enumerate(header) if place not in remarks}
    places = {name.lower(): place for place, name in names.items()}
    if len(places) < len(names):
        twice = next(name for place, name in names.items() if places[name.lower()] != place)
        raise OptstatError(f"the column '{twice}' comes twice")
    is_diff = any(name.startswith(("base ", "diff ")) for name in places)
    if is_diff and not {"base result", "diff result", HAS_DIFF} & places.keys():
        raise OptstatError(
            "the file has SuperPMI's layout of 2022, which holds only the contexts that differ; "
            "write the file with -details"
        )
    shared = {
        name: places[name]
        for name in (CONTEXT, CONTEXT_SIZE, NAME, TIER, MIN_OPTS, HAS_DIFF)
        if name in places
    }
    side_columns = [name for place, name in names.items() if place not in shared.values()]
    prefixes = {"base": "Base ", "diff": "Diff "} if is_diff else {"": ""}
    if is_diff and (
        stray := [name for name in side_columns if not name.lower().startswith(("base ", "diff "))]
    ):
        raise OptstatError(
            f"the column '{stray[0]}' belongs to neither side: it must start with 'Base ' or 'Diff '"
        )
    stems = dict.fromkeys(name[len("Base ") :] if is_diff else name for name in side_columns)

    needed = ["Context", "MinOpts"]
    if is_diff:
        needed.append("Has diff")
    if NAME in places or TIER in places:
        needed += ["Method full name", "Tier name"]
    size = "size" if "size" in map(str.lower, stems) else "ActualCodeBytes"
    needed += [prefix + stem for stem in (RESULT, size, *stems) for prefix in prefixes.values()]
    if lacking := next((name for name in needed if name.lower() not in places), None):
        raise OptstatError(f"the column '{lacking}' is missing")
    spelled = {
        stem: RESULT if stem.lower() == RESULT else declaration(stem, is_float=False).name for stem in stems
    }
    return Layout(
        shared,
        {
            side: {name: places[(prefix + stem).lower()] for stem, name in spelled.items()}
            for side, prefix in prefixes.items()
        },
        remarks,
    )
