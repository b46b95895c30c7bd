"""Run the workload behind one row of `optstat build` on any linked files, and read its value."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from optstat.causes.bisect.running.first_steps import tries_to_fail
from optstat.causes.bisect.running.request import Request
from optstat.causes.bisect.running.sampling import UnusableError
from optstat.measure.hotspots.binaries import Binaries
from optstat.measure.hotspots.counting import SLOWDOWN, count_once
from optstat.measure.layouts.layout import Layout
from optstat.measure.mixtures.stored_side import BuildOrder
from optstat.measure.mixtures.tree_use import Snapshot
from optstat.measure.probes.subject import UnavailableError
from optstat.measure.probes.valgrind import require_valgrind
from optstat.measure.process.processes import Launcher, Outcome
from optstat.measure.project.sides import Side
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.executions import Stopwatch
from optstat.measure.running.once import run_once
from optstat.measure.running.profiling import COUNTED
from optstat.measure.running.readings import timed_reading
from optstat.measure.running.trials import Observation
from optstat.measure.runtime.building import Runtime
from optstat.model.catalog import FAILURES
from optstat.model.errors import OptstatError

# A variant hangs if it takes this many times as long as the slower side, and these seconds more.
_PATIENCE, _GRACE_SECONDS = 10, 1


def commands_for(request: Request, order: BuildOrder) -> list[WorkloadCommand]:
    """Return the commands that may give a row. Raise OptstatError if it has none, or not such a metric."""
    labelled = [each for each in order.workloads if request.name.endswith(f" [{each.name}]")]
    named = [each for each in order.workloads if not each.prints_results and each.name == request.name]
    commands = labelled or named or [each for each in order.workloads if each.prints_results]
    if not commands:
        raise OptstatError(f"--bisect: {request.name} comes from no workload of this Run")
    if not commands[0].prints_results:
        request.require_metric_among([*timed_reading(request.name, None).columns, COUNTED])
        if request.metric and request.metric.name == COUNTED:
            require_valgrind()
    # Numbers such as a size, which told the rows apart when they were measured, must do so again.
    return [replace(each, parameters=tuple(request.key)) for each in commands]


class WorkloadRuns:
    """A WorkloadRuns runs one workload in the parked trees of two `sides`, the base and the head.

    It first runs the sides that work as they were built, to learn how the workload ends and what it prints.
    """

    def __init__(
        self,
        request: Request,
        sides: Sequence[Side],
        commands: Sequence[WorkloadCommand],
        timeout: float,
        launcher: Launcher,
        runtime: Runtime,
    ) -> None:
        self._request, self._sides, self._launcher = request, sides, launcher
        self._stopwatch = Stopwatch(launcher, runtime, timeout)
        self._snapshots: list[Snapshot] = []
        self._is_careful = True  # whether the whole tree is searched for changes after each run
        self._tries = 1
        self._endings: set[tuple[object, ...]] = set()  # the fates of the side that fails
        self.may_misfit = False  # whether the sides' sources differ
        good = request.good_side
        for command in commands:
            self.command = command
            first = self._observe(good, Layout())
            if self._row_of(first) is not None:
                break
        else:
            raise UnusableError(f"{sides[good].name} does not give {request.name} now: {_first_line(first)}")
        if self.command.prints_results:
            numbers = (self._row_of(first) or {}).items()
            request.require_metric_among(
                [
                    name
                    for name, value in numbers
                    if isinstance(value, int | float) and name not in request.key
                ]
            )
        self._usual = [first]
        if request.metric:
            self._usual.append(self._observe(1, Layout()))
        self._snapshots = [Snapshot(side.tree) for side in sides]
        again = [self._observe(side, Layout()) for side in ((0, 1) if request.metric else (good,))]
        outputs = {each.execution.digests for each in (*self._usual, *again)}
        self._compares_output = len(outputs) == 1 and not self.command.prints_results
        # A side that hung must not cost the whole timeout in each of its runs.
        seconds = _PATIENCE * max(each.execution.wall_ns for each in self._usual) / 1e9 + _GRACE_SECONDS
        if request.metric or request.failure == "timeout":
            self._stopwatch = replace(self._stopwatch, timeout=min(timeout, seconds))
        if request.metric is None:
            self._learn_failure(seconds)

    def works(self, layout: Layout) -> bool:
        """Return whether the workload goes as usual on the good side, with the files of `layout`."""
        return self._fault(self._observe(self._request.good_side, layout)) is None

    def value(self, side: int, layout: Layout) -> float:
        """Run the workload in a side's tree with the files of `layout`, and return the value that is sought.

        That of a failure is 1 or 0. If a metric is sought, a run that goes wrong raises UnusableError.
        """
        metric = self._request.metric
        if metric is None:
            return float(any(self._fails(side, layout) for _ in range(self._tries)))
        self._is_careful = False
        observation = self._observe(side, layout)
        if fault := self._fault(observation):
            self._snapshots[side].restore(looks_everywhere=True)
            raise UnusableError(fault)
        if metric.name == COUNTED and not self.command.prints_results:
            return self._count(side, layout, observation.execution.returncode)
        value = (self._row_of(observation) or {}).get(metric.name)
        if value is None:
            raise UnusableError(f"it gave no {metric.name}")
        return float(value)

    def _learn_failure(self, patience: float) -> None:
        """Run the side that fails, to learn how often it does, how, and how long a variant may take."""
        seen: list[Observation] = []

        def is_wrong() -> bool:
            seen.append(self._observe(1 - self._request.good_side, Layout()))
            return self._fault(seen[-1]) is not None

        self._tries = tries_to_fail(is_wrong)
        self._endings = {each.fate for each in seen}
        if not any(each.execution.timed_out for each in seen):
            longest = _PATIENCE * max(each.execution.wall_ns for each in seen) / 1e9
            self._stopwatch = replace(
                self._stopwatch, timeout=min(self._stopwatch.timeout, patience + longest)
            )

    def _fails(self, side: int, layout: Layout) -> bool:
        """Run the workload once, and return whether it went wrong.

        Objects of two revisions may not fit together. So there, a run that ends otherwise than on either side
        raises UnusableError.
        """
        observation = self._observe(side, layout)
        fault = self._fault(observation)
        if fault and self.may_misfit and observation.fate not in self._endings:
            raise UnusableError(fault)
        return fault is not None

    def _fault(self, observation: Observation) -> str | None:
        """Return how a run departs from those of the sides that work, or None if it does not."""
        execution = observation.execution
        statuses = {each.execution.returncode for each in self._usual}
        if execution.is_broken or (execution.returncode not in statuses and not self.command.prints_results):
            return f"it failed ({_first_line(observation)})"
        if self._row_of(observation) is None:
            return f"it did not give {self._request.name}"
        if self._compares_output and execution.digests != self._usual[0].execution.digests:
            # Output such as the time of day changes only now and then.
            self._snapshots[self._request.good_side].restore(looks_everywhere=True)
            again = self._observe(self._request.good_side, Layout())
            self._compares_output = again.execution.digests == self._usual[0].execution.digests
            return "it printed something else" if self._compares_output else None
        return None

    def _row_of(self, observation: Observation) -> dict[str, Any] | None:
        """Return the values that a run gave the row, or None if it lacks the row or the row failed."""
        label = f" [{self.command.name}]"
        for table in observation.reading.tables if observation.reading else ():
            if table.name == self._request.table:
                is_it = [
                    pl.col(name).cast(pl.String).eq_missing(part and str(part).removesuffix(label))
                    if isinstance(part, str | None)
                    else pl.col(name) == part
                    for name, part in self._request.key.items()
                    if name in table.rows.columns
                ]
                for row in table.rows.filter(*is_it).to_dicts() if is_it else ():
                    return None if row.get("status") in FAILURES else row
        return None

    def _observe(self, side: int, layout: Layout) -> Observation:
        with self._in_place(side, layout) as root:
            return Observation(self.command, self._stopwatch.execute(self.command, root, layout.variables))

    def _count(self, side: int, layout: Layout, usual_status: int) -> float:
        """Return the instructions that the workload executes, as `optstat build --valgrind` counts them."""
        with self._in_place(side, layout) as root:

            def start(prefix: Sequence[str], variables: Mapping[str, str]) -> Outcome:
                seconds = self._stopwatch.timeout * SLOWDOWN
                outcome = run_once(
                    self._launcher, self.command, root, seconds, variables=variables, prefix=prefix
                )
                return replace(outcome, returncode=0) if outcome.returncode == usual_status else outcome

            try:
                binaries = Binaries(self._sides[side], root, self._launcher)
                return count_once(start, binaries, self._sides[side].tree.spare).total()
            except UnavailableError as reason:
                raise UnusableError(str(reason)) from None

    @contextmanager
    def _in_place(self, side: int, layout: Layout) -> Iterator[Path]:
        """Put a side's tree in place with the files of a layout, and undo what the workload writes there."""
        try:
            with self._sides[side].tree.in_place() as root, layout.applied_to(root):
                yield root
        finally:
            if self._snapshots:
                self._snapshots[side].restore(looks_everywhere=self._is_careful)


def _first_line(observation: Observation) -> str:
    return observation.message.partition("\n")[0]
