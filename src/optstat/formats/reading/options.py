"""Hold the options with which an input is read, and word the warnings for those that it cannot use.

This module imports nothing heavy, so that the command line can check its flags before Polars has loaded.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.model.catalog import COST_METRICS, EVERY_TABLE, PLACES
from optstat.model.meta import meta_of
from optstat.model.query.debug_search import NO_SEARCH

if TYPE_CHECKING:
    from optstat.model.run import Run

_THIS_MACHINES_CPU = "native"
_SCORE = "perf_score"


class ReaderOption(Enum):
    """A ReaderOption is an option that only some formats can use. Each format declares which ones it does."""

    COST = auto()
    """The reader scores machine code with llvm-mca, for --perf-score and --mcpu."""
    KEYS = auto()
    """The reader makes keys of the columns that --key names."""
    SALVAGE = auto()
    """The reader takes the whole records of a truncated file, for --salvage."""
    DEBUG_FILES = auto()
    """The reader takes symbols and sources from the files that --debug-file names."""
    SIZES_ONLY = auto()
    """The reader can leave machine code undecoded, for --sizes-only."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """A ReadOptions holds all that a user or a command says about how to read an input.

    `format`, `keys`, `salvage`, `debug_files`, `perf_score`, `mcpu`, `sizes_only` and `jobs` are the flags
    --from, --key, --salvage, --debug-file, --perf-score, --mcpu, --sizes-only and -j. `tables`, `metrics` and
    `by` tell the reader what the command will look at and group by, so that it can leave out the rest, and
    build what it makes only on request.
    """

    format: str | None = None
    keys: Collection[str] = ()
    salvage: bool = False
    debug_files: Sequence[Path] = ()
    perf_score: bool = False
    mcpu: str | None = None
    sizes_only: bool = False
    focus: str | None = None  # With it, only the functions that have this in their names are decoded.
    jobs: int | None = None  # None stands for all cores.
    tables: Collection[str] = ()
    metrics: Collection[str] = ()
    by: Collection[str] = ()
    declared: Collection[str] = ()  # the metrics that --declare and the formulas of -e name
    finds_sweeps: bool = True  # False for a caller that has a better way to tell a plain table's keys

    @property
    def splits_kernels(self) -> bool:
        """Return whether `self.by` asks to split each kernel's row by device, queue or category."""
        return not set(PLACES).isdisjoint(self.by)

    def for_storing(self) -> "ReadOptions":
        """Return a copy of the options that reads every table and does not split rows by the columns in `by`.

        A Run that is to be stored is read in this way, so that it is complete.
        """
        return replace(self, tables=[EVERY_TABLE], by=())

    def warnings_for_unused(self, used: Collection[ReaderOption], runs: Iterable["Run"]) -> list[str]:
        """Return a warning for each option that the user set and that the input's reader does not support.

        `used` has the options that the reader supports, and `runs` are the Runs that it returned. A request
        for cost estimates gives no warning if those Runs already contain the estimates.
        """
        warnings: list[str] = []
        wants_score = self.perf_score or self.mcpu
        if wants_score and ReaderOption.COST not in used:
            warnings += dict.fromkeys(filter(None, map(self._why_not_scored, runs)))
        if self.keys and ReaderOption.KEYS not in used:
            warnings.append("--key has no effect on this input: it names a column of a plain CSV table")
        if self.salvage and ReaderOption.SALVAGE not in used:
            warnings.append("--salvage has no effect on this input: only an IREE bundle can be read in part")
        if self.sizes_only and ReaderOption.SIZES_ONLY not in used:
            warnings.append("--sizes-only has no effect on this input: it saves the decoding of machine code")
        # An input that has taken no debug file is already what `--debug-file none` asks for.
        taken = [Path(file) for run in runs for file in meta_of(run).debug_files] if self.debug_files else []
        if (
            self.debug_files
            and ReaderOption.DEBUG_FILES not in used
            and {*self.debug_files, *taken} != {NO_SEARCH}
        ):
            warnings.append("--debug-file has no effect on this input: give it with the binary itself")
        return warnings

    def _why_not_scored(self, run: "Run") -> str | None:
        """Return a warning that --perf-score or --mcpu had no effect on `run`, or else None.

        Those flags ask for llvm-mca's cost estimates. The warning is returned if the Run has no estimates, or
        if --mcpu names a different CPU than the one they were made for.
        """
        no_effect = f"{f'--mcpu {self.mcpu}' if self.mcpu else '--perf-score'} has no effect on this input"
        remedy = "give the option with the binaries, or to the command that compiles them"
        if _SCORE not in run.registry:
            return f"{no_effect}: only machine code can be scored; {remedy}"
        scored_for = meta_of(run).mca_cpu
        if not self.mcpu or self.mcpu == scored_for:
            return None
        return f"{no_effect}: it keeps its {_SCORE} for {scored_for or 'an unknown CPU'}; {remedy}"


def cost_cpu(mcpu: str | None, perf_score: bool, metrics: Iterable[str]) -> str | None:
    """Return the CPU for which llvm-mca is to estimate costs, or None if no estimate is wanted.

    That is `mcpu` if it is given. Otherwise it is `native`, meaning this machine's CPU, if `perf_score` is
    true or `metrics` names a metric that llvm-mca provides. An item of `metrics` may list several names, as
    in `a,b`.
    """
    if mcpu:
        return mcpu
    named = {name.strip().removeprefix("function.") for names in metrics for name in names.split(",")}
    return _THIS_MACHINES_CPU if perf_score or not named.isdisjoint(COST_METRICS) else None
