"""The traits that say how a table or a standard metric behaves. The catalog declares their values.

Code outside the catalog asks for a trait and never for a name, so that a new table needs one declaration.
"""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto

from optstat.model.columns import Column


class Matching(Enum):
    """How the rows of two Runs find their partners."""

    KEYS = auto()
    """All keys must be equal. The key `module` may differ in its extension and its folder."""
    SYMBOLS = auto()
    """The `name` decides and `module` only breaks ties. Aliases and Rust's hashes are understood."""
    GPU_KERNELS = auto()
    """As KEYS, but a name may have the suffix of AMD's kernel descriptors on one side only."""
    KEYS_AND_INFO = auto()
    """As KEYS, and a column that is a key on one side and an info field on the other breaks ties."""


@dataclass(frozen=True)
class TimeChart:
    """A chart of the rows that took longest, by the time in `metric`."""

    metric: str
    caption: str
    ranking_title: str | None = None  # with a title, a ranking lists each system's slowest rows too


@dataclass(frozen=True)
class Roofline:
    """The metrics from which a page draws a roofline chart."""

    flops: str
    moved_bytes: str
    time: str


@dataclass(frozen=True)
class Coverage:
    """The metrics that give the bytes of code, and the part of them that is in no function."""

    whole: str
    unattributed: str


@dataclass(frozen=True)
class Clock:
    """The metrics that hold a profile's times in one unit: a kernel's total, and each of its dispatches."""

    unit: str
    total: str
    duration: str
    share_column: str  # what `profile` calls a kernel's part of the total of all kernels


@dataclass(frozen=True)
class Profile:
    """The metrics that `optstat profile` reads from a table of kernels."""

    clocks: tuple[Clock, ...]
    calls: str
    invalid_calls: str


@dataclass(frozen=True)
class Breakdown:
    """The metrics that give what each function costs in a workload."""

    times: tuple[str, ...]  # these come from sampling, and the first that both sides have is used
    count: str  # the executed instructions


@dataclass(frozen=True)
class TableTraits:
    """The keys, columns and behaviour of a table. The defaults are those of a table of the user's own."""

    keys: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    _: KW_ONLY

    # What the rows are.
    noun: str = "row"
    is_on_request: bool = False
    """The table is read, shown and compared only when it is named."""
    holds_functions: bool = False
    """A row is the code of one function, which has an op mix and can be explained."""
    holds_modules: bool = False
    """A row is one compiled file, and its status holds for that module's rows in every other table."""
    holds_sections: bool = False
    """A row is one part of a binary, and the rows of a module add up to its file and to its memory."""
    holds_variables: bool = False
    """A row is one variable or constant of a binary."""
    holds_passes: bool = False
    """A row is one pass of the compiler, so the rows of a module explain its compile time."""
    holds_workloads: bool = False
    """A row is something that was run and timed, whose cost a table with `breakdown` may divide."""
    breakdown: Breakdown | None = None
    """A row is what one function costs in one workload, and one that a side lacks costs 0 there.

    The value of a row is the mean of its samples, since means add up to the whole and medians do not. Reports
    list only the rows that account for a workload's change.
    """
    describes_build: bool = False
    """Every metric measures the build, so equal code does not promise an equal value."""
    needs_symbols: bool = False
    """The rows come from a binary's symbols, so a stripped side does not compare with an unstripped one."""
    has_sources: bool = False
    """A row has a symbol's name and may have a source, so `--by` derives its directory and namespace."""
    search_rank: int | None = None
    """`explain` looks for a name in the tables with the lowest rank first, and in those with none last."""

    # How the rows of two Runs match.
    matching: Matching = Matching.KEYS
    pairs_lone_modules: bool = False
    """Where each side has a single module, the two are compared whatever they are called."""
    folded_in_diffs: tuple[str, ...] = ()
    """These keys do not carry over between Runs, so the rows that differ only in them are folded first."""

    # How rows add up, and how they are gated.
    rows_are_parts: bool = True
    """The rows make up a whole, so an added or removed row changes the total. A benchmark is no part."""
    rows_may_vanish: bool = False
    """A row that only the base has is normal, as an inlined function is, so the gate does not warn of it."""

    # What the samples are.
    samples_are_calls: bool = False
    """A sample is one call of the row, so a group of rows has the samples of all its members."""
    samples_are_traces: bool = False
    """A sample is one trace of a module, so a row that a trace lacks did not run in it."""
    may_hide_noise: bool = False
    """The rows are measured, so a metric that is declared exact may yet vary from run to run."""

    # How the table is laid out for people.
    has_many_metrics: bool = False
    """A report lists the metrics of each row, in place of the rows of each metric."""
    shown_info: tuple[str, ...] = ()
    """`show` prints these info fields beside the metrics."""
    details_headline: bool = True
    """A diff lists the rows in which the first metric moved, even if the table is not the first one."""
    lists_untested_by_amount: bool = False
    """Noisy rows that no test could judge are listed by their absolute change, and not by their ratio.

    This suits rows whose values span many powers of ten, where the largest ratios are noise in tiny rows.
    """
    time_chart: TimeChart | None = None
    roofline: Roofline | None = None
    coverage: Coverage | None = None
    profile: Profile | None = None
    title_in_profile: str | None = None
    """With a title, `optstat profile` prints the table whole, below the kernels."""


@dataclass(frozen=True, kw_only=True)
class MetricTraits:
    """How reports treat a standard metric. What decides a verdict is part of the Metric, and is stored."""

    ranking_title: str | None = None
    """With a title, a ranking orders the systems by this metric too."""
    times_a_program: bool = False
    """A diff of Runs with this metric leads with their workloads, and the functions that account for them."""
    times_a_kernel: bool = False
    """A diff of Runs with this metric leaves the functions behind a change to `explain`."""
    is_always_detailed: bool = False
    """A diff lists the rows in which the metric moved, even if it is no headline."""
    sum_misleads: bool = False
    """A value compares only with the same row's, so a few rows would decide a sum.

    Reports give the geomean in its place or, with a profile, the mean of the ratios weighted by their shares.
    """
    comparable_while: str | None = None
    """A function's ratio is weighted by a profile only where this other metric is the same on both sides."""
    part_of: str | None = None
    """The metric may grow while this whole stays the same, so a pattern that gates both skips it."""
    needs_decoding: bool = False
    """The metric counts decoded instructions, so it misses a change in the bytes that do not decode."""
    is_hidden_when_zero: bool = False
    """`show` leaves out the column where every row has 0, as most code does."""
    is_in_op_mix: bool = False
    """Reports show the metric as part of the op mix, and not in a column of its own."""
    how_to_request: str | None = None
    """For a metric that is measured only on request, this says where it comes from."""
