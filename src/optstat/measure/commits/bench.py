"""Measure pairs of commits, and keep each result in the cache so that an interrupted search can go on."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optstat.measure.build import BuildOptions, measured_runs
from optstat.measure.commits.builder import CommitBuilder
from optstat.measure.commits.lineage import Commit
from optstat.measure.commits.surroundings import are_unchanged
from optstat.measure.compilers.identity import identify_all
from optstat.measure.compilers.systems import System
from optstat.measure.output.folders import staged_outputs
from optstat.measure.process.pool import Pool
from optstat.measure.process.processes import Launcher
from optstat.measure.project.building import check_request
from optstat.measure.project.results import unbuilt_run
from optstat.measure.project.shelf import Shelf, locked_shelf, remove_tree
from optstat.measure.project.side_build import Request
from optstat.measure.project.sources import Origin
from optstat.measure.versus.rounds import FEWEST_ROUNDS, Plan, Work
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.meta import meta_of
from optstat.model.run import Run, as_run
from optstat.model.store.run_files import load_run

_NOTES = "notes.json"  # This is written last, so a result that has it is whole.


class UnbuiltBaseError(OptstatError):
    """The error for a commit that others are to be compared with, and that does not build."""

    def __init__(self, commit: Commit, message: str) -> None:
        cause = f"--bisect: {commit.short_id} did not build, so nothing can be compared with it"
        super().__init__(cause, message.splitlines())


@dataclass(frozen=True)
class Effort:
    """An Effort says how long to time a pair of commits.

    Timings that differ in `purpose` are taken apart, so that one can check another. Without `rounds`, the
    pair is timed as `build` times any two sides.
    """

    purpose: str
    rounds: int | None = None  # the most, unless the user has fixed their number
    is_profiled: bool = False


@dataclass(frozen=True)
class Measurement:
    """A Measurement has the Runs of some commits, and says how they came about."""

    runs: Sequence[Run]
    seconds: float  # without the builds
    is_reused: bool  # whether it is an earlier command's
    failure: str | None = None  # why the head did not build


@dataclass(frozen=True)
class _BoundedPlan(Plan):
    """A _BoundedPlan takes `most` rounds if the time allows, however clear the differences are by then."""

    most: int

    def unsettled(
        self,
        works: Sequence[Work],
        samples_of: Callable[[Work], list[list[float]]],
        seconds: float,
        most_rounds: int,
        units_of: Callable[[Work], Sequence[int] | None] = lambda _: None,
    ) -> Iterator[tuple[int, list[Work]]]:
        """Yield the number of each round with all the works, until there are enough or `seconds` are up."""
        deadline = time.monotonic() + seconds
        for number in range(self.most):
            if number >= FEWEST_ROUNDS and time.monotonic() > deadline:
                return
            yield number, list(works)


class Bench:
    """A Bench gives the Runs of any two commits of a project, measured only if the cache lacks them.

    A result is reused only if `reuses` is set, and only if it was made with the same commands, compilers,
    variables and options. The gate's rules play no part in it.
    """

    def __init__(
        self, project: Path, shelf: Shelf, builder: CommitBuilder, options: BuildOptions, *, reuses: bool
    ) -> None:
        self._project, self._shelf, self._reuses = project, shelf, reuses
        self.builder, self.options = builder, options
        self._own: set[Path] = set()  # the folders of the results that this command has measured

    def pair(self, base: Commit, head: Commit, effort: Effort, *, afresh: bool = False) -> Measurement:
        """Return the Runs of two commits, whose workloads took turns, or none if the head does not build.

        With `afresh`, no earlier command's result is taken for the head. Raise UnbuiltBaseError if the base
        does not build.
        """
        if self.options.workloads:
            return self._measurement([base, head], effort, afresh=afresh)
        old, new = self._base_alone(base, None), self._measurement([head], None, afresh=afresh)
        if new.failure:
            return new
        runs = [*old.runs, *new.runs]
        # The names of modules depend on whether any side has several artifacts.
        if len({len(meta_of(run).artifacts) > 1 for run in runs}) > 1:
            return self._measurement([base, head], None, afresh=afresh)
        return replace(new, runs=runs)

    def runs_with_unbuilt(self, base: Commit, head: Commit, failure: str) -> list[Run]:
        """Return the Runs of a commit and of a later one whose build ended with the message `failure`."""
        (run,) = self._base_alone(base, Effort("alone") if self.options.workloads else None).runs
        side = replace(self.builder.unbuilt_side(head), status="failed", message=failure)
        return [
            run,
            unbuilt_run({"system": side.name, "commit": head.id, "revision": side.name}, side, [run]),
        ]

    def _base_alone(self, base: Commit, effort: Effort | None) -> Measurement:
        """Return the Run of a base by itself. A failure to build it is never taken from the cache."""
        alone = self._measurement([base], effort)
        if alone.failure and (alone := self._measurement([base], effort, afresh=True)).failure:
            raise UnbuiltBaseError(base, alone.failure)
        return alone

    def _options_for(self, effort: Effort | None) -> BuildOptions:
        """Return the options with which to time a pair at this effort, or without one to run nothing."""
        if effort is None:
            return replace(self.options, workloads=())
        options = self.options if effort.is_profiled else replace(self.options, profiling_share=0)
        if effort.rounds and not options.plan.rounds:
            return replace(options, plan=_BoundedPlan(None, options.plan.min_effect, effort.rounds))
        return options

    def _measurement(
        self, commits: Sequence[Commit], effort: Effort | None, *, afresh: bool = False
    ) -> Measurement:
        """Return the Runs of the commits, from the cache if it has them. Without `effort`, nothing is run."""
        options = self._options_for(effort)
        running = (options.layouts, options.plan, options.budget, options.timeout, options.valgrind)
        timing = effort and (effort, list(options.workloads), running, options.cluster)
        ids = [commit.id for commit in commits]
        folder = self._shelf.folder_for(self.builder.conditions, ids, options.mcpu, timing)
        if folder in self._own or (self._reuses and not afresh):
            with suppress(OptstatError, OSError, ValueError, LookupError):
                notes = json.loads((folder / _NOTES).read_text())
                if folder in self._own or are_unchanged(notes["inputs"]):
                    return self._stored(folder, commits, notes)
        (folder / _NOTES).unlink(missing_ok=True)
        notes = self._measure(commits, options, folder / "runs")
        (draft := self._shelf.spare / _NOTES).write_text(json.dumps(notes))
        draft.replace(folder / _NOTES)
        self._own.add(folder)
        return self._stored(folder, commits, notes)

    def _measure(self, commits: Sequence[Commit], options: BuildOptions, folder: Path) -> dict[str, Any]:
        """Build the commits, store their Runs in `folder`, and return the notes that belong beside them."""
        remove_tree(folder)
        if len(commits) > 1 and (base := self.builder.built(commits[0]).side).status != "ok":
            raise UnbuiltBaseError(commits[0], base.message or "")
        builds = list(map(self.builder.built, commits))
        sides = [built.side for built in builds]
        inputs = {file: state for built in builds for file, state in built.inputs.items()}
        if sides[-1].status != "ok":
            return {"inputs": inputs, "seconds": 0, "failure": sides[-1].message}
        names, started = {side.name: "" for side in sides}, time.monotonic()
        with (
            self.builder.named_files.read_by(each.command for each in options.workloads) as of_workloads,
            staged_outputs(folder, names, "build", [self._project], force=True) as outputs,
        ):
            measured_runs(self._project, sides, outputs, options, are_revisions=True)
        for side in sides:  # The next timing draws its own layouts.
            remove_tree(side.tree.spare)
            side.tree.spare.mkdir()
        return {"inputs": inputs | of_workloads, "seconds": time.monotonic() - started, "failure": None}

    def _stored(self, folder: Path, commits: Sequence[Commit], notes: dict[str, Any]) -> Measurement:
        """Return the result that lies in `folder`, with these notes. After a failed build it has no Runs."""
        built = () if notes["failure"] else commits
        runs = [as_run(load_run(folder / "runs" / commit.short_id)) for commit in built]
        return Measurement(runs, notes["seconds"], folder not in self._own, notes["failure"])


@contextmanager
def bench_of(
    origin: Origin, systems: Sequence[System], options: BuildOptions, *, reuses: bool
) -> Iterator[Bench]:
    """Yield the Bench of a project, under one system or none. No other command can build it meanwhile."""
    with Pool(1) as pool:
        identified = identify_all(pool, systems)
    check_request(identified, options.artifacts, options.train)
    with (
        locked_shelf(origin.project, origin.subfolder) as shelf,
        closing(Launcher()) as launcher,
        naming_the_file(shelf.home),
    ):
        request = Request(
            origin,
            shelf,
            launcher,
            options.command,
            options.artifacts,
            options.train,
            options.cache,
            options.progress,
        )
        builder = CommitBuilder(request, next(iter(identified), None), options)
        yield Bench(origin.project, shelf, builder, options, reuses=reuses)
