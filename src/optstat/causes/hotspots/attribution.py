"""Divide the change of a workload among the functions that account for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from optstat.causes.hotspots.program_code import ProgramCode
from optstat.code.functions.readable import told_apart
from optstat.compare.comparison import Comparison
from optstat.compare.workloads import WorkloadVerdict, times_kernels, workload_verdicts
from optstat.model.catalog import metric_traits_of
from optstat.model.columns import Metric
from optstat.model.meta import meta_of
from optstat.model.query.breakdowns import (
    OUTSIDE,
    breakdown_of,
    costs_by_run,
    of_workload,
    workload_names,
)
from optstat.model.table import Table
from optstat.model.text.short_names import brief
from optstat.model.units import TIME_NS

if TYPE_CHECKING:
    from optstat.causes.hotspots.call_graphs import CallGraph
    from optstat.causes.hotspots.costs import Costs
    from optstat.causes.hotspots.inlined_groups import Group

_ALPHA = 0.05  # the chance that noise alone names any function of a workload
_LEAST_SHARE = 0.03  # of the change; a function that has less is part of the rest
_LEAST_WEIGHT = 0.001  # of the whole, likewise
_LEAST_MOVE = 0.01  # of the whole, for a function to be hot, or to be listed where the whole did not change
_LEAST_COUNT_CHANGE = 0.001  # A count is only nearly exact: a program may seed its hashes, for one.

Pair = tuple[float, float]  # the base's value and the head's


@dataclass(frozen=True)
class HotFunction:
    """A HotFunction is one function of a profile, with its cost on both sides."""

    name: str
    shown: str  # the name for people
    binary: str | None
    code: str | None  # same, changed, only_base, only_head or outside; None if that is unknown
    cost: Pair
    idle_in: str | None = None  # the side that has its code, and by an exact count never ran it


@dataclass(frozen=True)
class InlinedCallee:
    """An InlinedCallee says that the side `system` has a copy of `callee` in each of `callers`."""

    callee: HotFunction
    callers: list[HotFunction]
    system: str
    is_guess: bool
    may_be_edit: bool  # The sides' sources differ, so that side may not have the call at all.


@dataclass(frozen=True)
class Part:
    """A Part is one function, or several that inlining joins, whose cost changed beyond noise."""

    functions: list[HotFunction]  # callers before their inlined callees
    inlined: list[InlinedCallee]
    cost: Pair
    share: float | None  # of the whole change, and negative if it goes against it; None without a change
    instructions: Pair | None  # further evidence, if `cost` is a time

    @property
    def change(self) -> float:
        """The head's cost less the base's."""
        return self.cost[1] - self.cost[0]


@dataclass(frozen=True)
class Attribution:
    """An Attribution divides one workload's change in `metric` among `parts`, the largest share first.

    `outcome` is `attributed`, or says why no function has a share: the workload is `not_changed`, the profile
    is `too_noisy`, the change is `spread` over many functions, or the workload is `not_profiled` on both
    sides. For a program that runs several benchmarks it is `shifted`, and the parts are those whose share of
    the program's time moved.
    """

    workload: str | None  # None for profiles that name none
    verdict: WorkloadVerdict | None  # None if the workload was only profiled
    outcome: str
    metric: Metric | None = None
    total: Pair = (0, 0)
    is_scaled: bool = False  # whether the profiles' shares were applied to the timed change
    parts: Sequence[Part] = ()
    functions: int = 0  # how many the workload ran on either side
    instructions: Pair | None = None  # of the whole, if `metric` is a time
    knows_calls: bool = False  # whether there was a call graph in which to look for inlining
    lacks_repeats: bool = False  # whether only the sampler's own noise is known, and not that between runs
    hot: frozenset[str] = frozenset()  # the functions that have 1% or more of the cost on either side

    @property
    def change(self) -> float:
        """The change of the whole, of which each part has its share."""
        return self.total[1] - self.total[0]

    @property
    def unit(self) -> str | None:
        """The unit of the costs, or None if nothing was divided."""
        return self.metric.unit if self.metric else None

    def largest(self, top: int | None) -> list[Part]:
        """Return the `top` parts that changed most in either direction, in the order of `parts`.

        The first part is always among them, unless `top` is 0.
        """
        places = range(len(self.parts))
        by_size = sorted(places, key=lambda place: (place > 0, -abs(self.parts[place].change)))
        return [self.parts[place] for place in sorted(by_size[:top])]

    def rest(self, parts: Sequence[Part]) -> Pair:
        """Return the cost of all the functions that are in none of `parts`, in the base and in the head."""
        base, head = (self.total[side] - sum(part.cost[side] for part in parts) for side in (0, 1))
        return max(base, 0), max(head, 0)


def attributions(comparison: Comparison, only: str | None = None) -> list[Attribution]:
    """Return an Attribution for each workload that either side profiled, or just for the one called `only`.

    The list is empty unless a breakdown by function was compared. With --match it has only the timed
    workloads that match, each with all its functions.
    """
    diffs = [each for each in comparison.internal.diffs if breakdown_of(each.pairing.head)]
    breakdown = breakdown_of(diffs[0].pairing.head) if diffs else None
    if breakdown is None or not breakdown_of(diffs[0].pairing.base):
        return []
    base, head = (run.tables[diffs[0].table] for run in comparison.internal.runs)
    if not base.rows.select(head.keys).equals(head.rows.select(head.keys)):
        return []
    metrics = {each.metric.name: each.metric for each in diffs}
    time = next((metrics[name] for name in breakdown.times if name in metrics), None)
    names = workload_names(head)
    verdicts, printed = _verdicts_of(comparison, names)
    code, found = ProgramCode(comparison), []
    for name in names:
        verdict = verdicts.get(name)
        is_asked_for = only in (None, name, verdict and verdict.name)
        if is_asked_for and (verdict or comparison.internal.selection.match is None):
            tables = of_workload(base, name), of_workload(head, name)
            times = _costs(comparison, tables, time)
            counts = _costs(comparison, tables, metrics.get(breakdown.count))
            is_benchmark = name not in (None, verdict.name) if verdict else bool(printed)
            profiles = _Profiles(comparison, code, name, verdict, tables, times, counts, is_benchmark)
            found.append(profiles.attribution() if verdict or not printed else profiles.shifts(printed))
    return found


def _verdicts_of(
    comparison: Comparison, profiled: Sequence[str | None]
) -> tuple[dict[str | None, WorkloadVerdict], list[WorkloadVerdict]]:
    """Return the verdicts of the `profiled` workloads by name, and those of the rows that programs printed.

    A benchmark program is profiled as a whole, under a name that none of its rows has. If there is one such
    profile and one such row of times, they belong together.
    """
    verdicts = workload_verdicts(comparison)
    by_name: dict[str | None, WorkloadVerdict] = {
        each.name: each for each in verdicts if each.name in profiled
    }
    unprofiled = [each for each in verdicts if each.name not in profiled]
    untimed = [name for name in profiled if name not in by_name]
    printed = [
        each
        for each in unprofiled
        if not metric_traits_of(each.metric.name).times_a_program and not times_kernels(comparison)
    ]
    partners = unprofiled if untimed == [None] else printed
    if len(untimed) == len(partners) == 1 and partners[0].metric.unit in TIME_NS:
        return by_name | {untimed[0]: partners[0]}, []
    return by_name, printed


def _costs(comparison: Comparison, tables: tuple[Table, Table], metric: Metric | None) -> "Costs | None":
    """Return one metric of a workload's rows in base and head, or None unless both sides measured it."""
    # SciPy is slow to import, and a diff without profiles may need none of it.
    from optstat.causes.hotspots.costs import Costs

    if metric is None:
        return None
    base, head = (
        costs_by_run(run, table, metric.name)
        for run, table in zip(comparison.internal.runs, tables, strict=True)
    )
    if base is None or head is None or not (base.sum() > 0 and head.sum() > 0):
        return None
    return Costs(metric, (base, head))


@dataclass(frozen=True)
class _Profiles:
    """A _Profiles holds all that both sides measured of one workload. The two `tables` have the same rows."""

    comparison: Comparison
    code: ProgramCode
    workload: str | None
    verdict: WorkloadVerdict | None
    tables: tuple[Table, Table]
    times: "Costs | None"
    counts: "Costs | None"
    is_benchmark_program: bool  # whether the profile is of a program that prints its own timings

    def attribution(self) -> Attribution:
        """Return how the workload's change divides, with the functions that matter to its cost."""
        costs, names = self.times or self.counts, self.tables[1].rows["name"]
        hot = names.filter(costs.weights >= _LEAST_MOVE) if costs else ()
        return replace(self._best_division(), hot=frozenset(hot))

    def shifts(self, printed: Sequence[WorkloadVerdict]) -> Attribution:
        """Return the functions whose share of a benchmark program's time moved, if a `printed` row changed.

        Such a program chooses how long it runs, so its own total says nothing.
        """
        if self.times is None or not any(each.is_change for each in printed):
            return Attribution(self.workload, None, "not_changed" if self.times else "not_profiled")
        shares = self.times.with_equal_totals()
        return replace(self._divided(shares, has_changed=False), outcome="shifted")

    def _best_division(self) -> Attribution:
        """Divide the change in time or, where sampling cannot, the change in instructions."""
        verdict, counts = self.verdict, self.counts
        is_timed = verdict is not None and verdict.metric.noisy
        times = self.times.scaled_to(verdict) if self.times and verdict and is_timed else self.times
        finest = counts or times
        if finest is None or (verdict and verdict.ratio is None):
            return Attribution(self.workload, verdict, "not_profiled")
        min_effect = self.comparison.internal.min_effect
        if verdict and is_timed:
            time_moved = verdict.is_change
            # A count that the timing neither confirms nor denies is worth telling if it is as large.
            count_moved = counts is not None and (
                _moved(counts, _LEAST_COUNT_CHANGE)
                if time_moved
                else verdict.verdict == "inconclusive" and _moved(counts, min_effect)
            )
            if not time_moved and not count_moved:
                return Attribution(self.workload, verdict, "not_changed")
        else:
            time_moved = times is not None and _moved(times, min_effect)
            count_moved = counts is not None and _moved(counts, _LEAST_COUNT_CHANGE)

        tried = []
        if times and time_moved:
            tried.append(self._divided(times, has_changed=True))
        if counts and count_moved and not (tried and tried[0].parts):
            base, head = counts.of()
            went_up = tried[0].change > 0 if tried else verdict and time_moved and (verdict.ratio or 1) > 1
            # A count that went the other way does not account for the time.
            if not time_moved or (head > base) == went_up:
                tried.append(self._divided(counts, has_changed=True))
        if tried:
            return next((each for each in tried if each.parts), tried[0])
        if is_timed:
            return Attribution(self.workload, verdict, "not_profiled")
        return self._divided(times or finest, has_changed=False)

    @cached_property
    def _graph(self) -> "CallGraph | None":
        from optstat.causes.hotspots.call_graphs import call_graph_of

        return call_graph_of(self.tables, self._finest, self.code)

    @cached_property
    def _groups(self) -> "list[Group]":
        from optstat.causes.hotspots.inlined_groups import inlined_groups

        return inlined_groups(self.tables[1].rows["name"].to_list(), self._finest, self._graph)

    @cached_property
    def _shown(self) -> list[str]:
        """The name for people of each row. Only functions with some weight need to be told apart."""
        base, head = (table.info("demangled").cast(pl.String) for table in self.tables)
        names = head.fill_null(base).fill_null(self.tables[1].rows["name"])
        matter = (self._finest.weights >= _LEAST_WEIGHT) | (
            (self.times or self._finest).weights >= _LEAST_WEIGHT
        )
        places = matter.nonzero()[0].tolist()
        columns = (self.tables[1].rows["name"], names)
        apart = told_apart(*([column[place] or "" for place in places] for column in columns))
        short = dict(zip(places, brief(apart), strict=True))
        return [short.get(place, name) for place, name in enumerate(names)]

    @cached_property
    def _finest(self) -> "Costs":
        """The costs that show best what moved between functions: the counts, or times without any drift."""
        if self.counts:
            return self.counts
        assert self.times
        scaled = self.times.scaled_to(self.verdict) if self.verdict else self.times
        return scaled if scaled.timed else self.times.with_equal_totals()

    def _divided(self, costs: "Costs", *, has_changed: bool) -> Attribution:
        """Return the Attribution that names the groups whose cost changed both clearly and by enough.

        Unless the whole `has_changed`, its parts have no shares: they only moved against each other.
        """
        total = costs.of()
        change = total[1] - total[0]
        least = max(_LEAST_SHARE * abs(change), (_LEAST_WEIGHT if has_changed else _LEAST_MOVE) * total[0])
        candidates = [group for group in self._groups if max(costs.of(group.members)) >= least]
        large = [group for group in candidates if abs(costs.changes[group.members].sum()) >= least]
        counts = self.counts if costs is not self.counts else None
        clear = [
            (group, self._part(group, costs, change if has_changed else None, counts))
            for group in large
            if abs(costs.changes[group.members].sum()) > costs.margin(group.members, _ALPHA / len(candidates))
        ]
        parts = [part for group, part in clear if self._is_own_doing(group, part, has_changed=has_changed)]
        # Those that went with the whole come first, since they are the ones that account for it.
        parts.sort(key=lambda part: ((part.share or 0) < 0, -abs(part.change)))
        outcome = "attributed" if has_changed else "not_changed"
        if has_changed and not (parts and (parts[0].share or 0) > 0):
            outcome, parts = "too_noisy" if large and costs.metric.noisy else "spread", []
        return Attribution(
            self.workload,
            self.verdict,
            outcome,
            costs.metric,
            total,
            costs.timed is not None,
            parts,
            int((costs.weights > 0).sum()),
            counts.of() if counts else None,
            self._graph is not None,
            costs.lacks_repeats,
        )

    def _is_own_doing(self, group: "Group", part: Part, *, has_changed: bool) -> bool:
        """Return False if a part's change may come only from how a benchmark program spends its time.

        Such a program runs for a set time, so where one function gets faster the others fill the gap, and its
        set-up seems to change with the benchmark. Code that did not change therefore counts only if the
        program has one benchmark, whose time `has_changed`, and the profiles' own times moved the same way.
        """
        is_benchmark = self.is_benchmark_program and self.times is not None
        if not is_benchmark or any(each.code not in ("same", OUTSIDE) for each in part.functions):
            return True
        assert self.times
        sampled = float(self.times.changes[group.members].sum())
        is_clear = abs(sampled) > self.times.margin(group.members, _ALPHA)
        return has_changed and is_clear and sampled * part.change > 0

    def _part(self, group: "Group", costs: "Costs", whole: float | None, counts: "Costs | None") -> Part:
        """Return a group's functions and their cost, with its share of the change `whole` if there is one."""
        callees = {inlining.callee for inlining in group.inlinings}
        members = sorted(group.members, key=lambda place: (place in callees, -abs(costs.changes[place])))
        systems = self.comparison.base, self.comparison.head
        old, new = ((meta.commit, meta.revision) for meta in map(meta_of, self.comparison.internal.runs))
        inlined = [
            InlinedCallee(
                self._function(each.callee, costs),
                [self._function(place, costs) for place in each.callers],
                systems[each.side],
                is_guess=each.is_guess or old != new,
                may_be_edit=old != new,
            )
            for each in group.inlinings
        ]
        base, head = costs.of(members)
        return Part(
            [self._function(place, costs) for place in members],
            inlined,
            (base, head),
            (head - base) / whole if whole else None,
            counts.of(members) if counts else None,
        )

    def _function(self, place: int, costs: "Costs") -> HotFunction:
        """Return the function in one row of the tables."""

        def told(column: str) -> list[str]:
            values = (table.info(column).cast(pl.String)[place] for table in reversed(self.tables))
            return [value for value in values if value is not None]

        name, binary = told("name")[0], next(iter(told("binary")), None)
        code = OUTSIDE if set(told("origin")) == {OUTSIDE} else self.code.state(name, binary)
        cost, idle_in = costs.of([place]), None
        if code in ("only_base", "only_head") and all(cost):  # The row is a sum of several symbols.
            code = None
        if self.counts and code in ("same", "changed") and 0 in (counted := self.counts.of([place])):
            idle_in = (self.comparison.base, self.comparison.head)[counted.index(0)]
        return HotFunction(name, self._shown[place], binary, code, cost, idle_in)


def _moved(costs: "Costs", least: float) -> bool:
    """Return whether the whole changed beyond noise, and by at least the part `least` of the base."""
    base, head = costs.of()
    return head != base and abs(head - base) >= max(least * base, costs.margin(slice(None), _ALPHA))
