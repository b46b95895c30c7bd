"""Search a line of commits for the first one that fails a gate against the first of the line."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from optstat.causes.commits.outcome import CommitSearch, Crossing, Findings, Outcome, OwnChange, Step
from optstat.causes.commits.stepping import Verdict, bounds, next_position
from optstat.causes.commits.symptoms import Judgement, Symptoms, Worsening, failed_rows_of
from optstat.compare.comparison import Comparison
from optstat.compare.gate.gating import held_against, runs_held_against
from optstat.compare.gate.outcome import Gate
from optstat.compare.gate.readings import HeldValue, Reading, readings_of
from optstat.compare.gate.rules import Rule
from optstat.compare.plan import DiffPlan
from optstat.compare.several import diff_against_first
from optstat.measure.commits.bench import Bench, Effort, Measurement, UnbuiltBaseError
from optstat.measure.commits.lineage import Commit
from optstat.model.catalog import FAILURES
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of

Prepare = Callable[[Sequence[Run]], list[Run]]

# A timing that is not sure is taken again with the next of these numbers of rounds. The first has each of
# its layouts once or twice, and the last is as many as `build` ever takes.
_ROUNDS = (12, 36, 108, 324, 972)


@dataclass(frozen=True)
class _Tried:
    """A _Tried is the Judgement on one commit, with what is known of the measurement behind it."""

    judgement: Judgement
    is_reused: bool
    has_failure: bool = False  # whether the build or a workload failed


class Search:
    """A Search takes the steps along `line`, whose ends the user calls `names`, on the Runs of `bench`.

    `plan` has the gate's rules, and `prepare` adds the user's formulas to the Runs. `tell` is given each Step
    once it is taken. After `run`, `end_runs` and `crossing_runs` have the Runs that are worth storing.
    """

    def __init__(
        self,
        bench: Bench,
        line: Sequence[Commit],
        names: Sequence[str],
        plan: DiffPlan,
        prepare: Prepare,
        tell: Callable[[Step], None],
    ) -> None:
        self._bench, self._line, self._names = bench, line, names
        self._plan, self._prepare, self._tell = plan, prepare, tell
        self._last = len(line) - 1
        self._tried: dict[int, _Tried] = {}
        self._checked = {0, self._last}  # the positions that are not timed again to check their verdicts
        self._warnings: list[str] = []
        self.end_runs: Sequence[Run] = ()
        self.crossing_runs: Sequence[Run] = ()

    def run(self) -> CommitSearch:
        """Measure the ends and, if the second fails the gate, the commits between that tell where."""
        ends, gate, is_reused = self._measure_ends()
        rules = self._rules_kept_by_good_end(ends)
        self._symptoms = symptoms = Symptoms(ends, rules)
        judgement = Judgement(Verdict.GOOD, is_sure=not gate.inconclusive)
        if not gate.passed:
            judgement = replace(symptoms.judge(ends), verdict=Verdict.BAD)
            over_limit = judgement.over_limit or symptoms.values
            judgement = replace(
                judgement, is_sure=bool(symptoms) or not gate.inconclusive, over_limit=over_limit
            )
        fails_at_good = not symptoms and len(rules) < len(self._plan.rules)
        self._record(0, _Tried(Judgement(Verdict.BAD if fails_at_good else Verdict.GOOD), is_reused))
        self._record(self._last, _Tried(judgement, is_reused))
        if gate.passed or not symptoms:
            why = Outcome.FAILS_AT_GOOD if fails_at_good else Outcome.UNJUDGED
            return self._result(Outcome.PASSED if gate.passed else why, ends, gate)
        while True:
            good, bad = self._narrow()
            crossing = self._crossing(good, bad)
            if self._is_decisive(crossing, bad) or not self._recheck(good, bad):
                break
        return self._result(self._outcome(crossing, good, bad), ends, gate, crossing)

    def _measure_ends(self) -> tuple[Comparison, Gate, bool]:
        """Return the ends' comparison, its gate, and whether it is reused. Noise gets more rounds."""
        efforts = [Effort("ends", rounds, is_profiled=True) for rounds in (None, *_ROUNDS[1:])]
        self._bench.options.progress("measuring the ends", 0, self._last.bit_length() + 2)
        for measurement in self._attempts(0, self._last, efforts):
            self.end_runs = list(map(_renamed, self._runs_of(measurement, 0, self._last), self._names))
            ends = self._compared(self.end_runs)
            gate = held_against([ends], self._plan.rules)
            if not gate.inconclusive or any(part.kind != "unjudged" for part in gate.internal.failures):
                break
        return ends, gate, measurement.is_reused

    def _rules_kept_by_good_end(self, ends: Comparison) -> list[Rule]:
        """Return the rules without the budgets that the good end breaks too, of which a warning tells."""
        run, selection = ends.internal.given[0], ends.internal.selection
        kept = []
        for rule in self._plan.rules:
            optional = replace(rule, is_optional=True, is_strict=False)
            if rule.is_budget and not runs_held_against([run], [optional], selection).passed:
                self._warnings.append(f"{rule.origin}: {ends.base} breaks it too, so it is not searched for")
            else:
                kept.append(rule)
        return kept

    def _narrow(self) -> tuple[int, int]:
        """Try commits until none is left between the last good one and the first bad, and return those."""
        while True:
            good, bad = bounds(self._verdicts())
            self._bench.builder.make_room([self._line[position] for position in (0, good, bad, self._last)])
            if (position := next_position(self._verdicts())) is not None:
                self._record(position, self._try(position, "step"))
                continue
            # An earlier command's failure may have been the machine's, so the answer rests on none.
            reused = (place for place in range(good + 1, bad + 1) if self._tried[place].is_reused)
            if (
                position := next((place for place in reused if self._tried[place].has_failure), None)
            ) is None:
                return good, bad
            self._record(position, self._try(position, "step", retries_failures=True))

    def _try(self, position: int, purpose: str, *, retries_failures: bool = False) -> _Tried:
        """Measure a commit against the good end until it is sure which end it is like, or the time is up."""
        good, bad = bounds(self._verdicts())
        label, done = f"trying {self._line[position].short_id}", len(self._tried)
        self._bench.options.progress(label, done, done + (bad - good - 1).bit_length())
        symptoms = self._symptoms
        efforts = [
            Effort(purpose, rounds, symptoms.needs_profiles)
            for rounds in (_ROUNDS if symptoms.is_noisy else (1,))
        ]
        try:
            for measurement in self._attempts(0, position, efforts, retries_failures=retries_failures):
                if measurement.failure:
                    judgement = symptoms.judge_unbuilt(measurement.failure)
                else:
                    judgement = symptoms.judge(self._compared(measurement.runs))
                if judgement.is_sure:
                    break
        except UnbuiltBaseError:
            raise
        except OptstatError as error:
            # The same options served at both ends, so the fault is the commit's. It may lack an artifact.
            return _Tried(Judgement(Verdict.SKIPPED, reason=str(error)), is_reused=False)
        return _Tried(judgement, measurement.is_reused, _has_failure(measurement))

    def _attempts(
        self, base: int, head: int, efforts: Sequence[Effort], *, retries_failures: bool = True
    ) -> Iterator[Measurement]:
        """Yield a measurement of two commits at each of the efforts, until the budget is spent."""
        options, commits, seconds = self._bench.options, (self._line[base], self._line[head]), 0.0
        for effort in efforts:
            measurement = self._bench.pair(*commits, effort)
            if retries_failures and measurement.is_reused and _has_failure(measurement):
                measurement = self._bench.pair(*commits, effort, afresh=True)
            yield measurement
            seconds += measurement.seconds
            if options.plan.rounds or not options.workloads or seconds > options.budget:
                return

    def _runs_of(self, measurement: Measurement, base: int, head: int) -> Sequence[Run]:
        """Return the Runs of a measurement of two commits, also if the second did not build."""
        if measurement.failure:
            return self._bench.runs_with_unbuilt(self._line[base], self._line[head], measurement.failure)
        return measurement.runs

    def _crossing(self, good: int, bad: int) -> Crossing:
        """Measure the first bad commit afresh against the last good one, and return what it changes."""
        self._bench.options.progress("confirming", len(self._tried), len(self._tried) + 1)
        (measurement,) = self._attempts(good, bad, [Effort("confirming", is_profiled=True)])
        self.crossing_runs = self._runs_of(measurement, good, bad)
        comparison, judgement = self._compared(self.crossing_runs), self._tried[bad].judgement
        values = [self._sought(value) for value in judgement.over_limit]
        changes = [
            self._own_change(value, reading, good)
            for value, reading in readings_of(values, comparison).items()
        ]
        return Crossing(self._line[good], self._line[bad], comparison, changes, judgement.reason)

    def _sought(self, value: HeldValue) -> HeldValue:
        """Return that of the bad end's values which is the same as `value`, or else `value` itself."""
        place = (value.rule, value.table, value.metric.name, value.base_key or value.key, value.dims)
        return next(
            (
                each
                for each in self._symptoms.values
                if (each.rule, each.table, each.metric.name, each.base_key or each.key, each.dims) == place
            ),
            value,
        )

    def _own_change(self, value: HeldValue, reading: Reading, good: int) -> OwnChange:
        """Return the change of a value from the commit at `good`, with its share of that between the ends."""
        ends = self._symptoms.readings.get(value)
        if ends is None or not ends.change:
            return OwnChange(value, reading, None, False)
        change = reading.change
        if value.metric.noisy and reading.base and ends.base:
            # The machine's speed drifts between timings, so only ratios carry over from one to another.
            before = self._tried[good].judgement.readings.get(value)
            change *= ends.base * ((before and before.ratio(before.change)) or 1) / reading.base
        share, whole = change / ends.change, self._symptoms.whole(value)
        return OwnChange(value, reading, share, share * whole <= self._symptoms.limit_of(value))

    def _is_decisive(self, crossing: Crossing, bad: int) -> bool:
        """Return whether the crossing proves its bad commit at fault, even if some step was misjudged."""
        if self._tried[bad].judgement.is_broken:
            return bool(failed_rows_of(crossing.comparison))
        symptoms, values = self._symptoms, self._tried[bad].judgement.over_limit
        return not (values and all(value.metric.noisy for value in values)) or any(
            Worsening.of(own.value, own.reading).least
            > min(symptoms.limit_of(own.value), symptoms.whole(own.value) / 2)
            and own.share is not None
            and (own.share > 0.5 or self._are_sure())
            for own in crossing.changes
        )

    def _are_sure(self) -> bool:
        """Return whether the verdicts on both bounds are sure."""
        return all(self._tried[position].judgement.is_sure for position in bounds(self._verdicts()))

    def _recheck(self, good: int, bad: int) -> bool:
        """Time the bounds again, and return whether one of them moved. A wrong step always ends as one."""
        for position in (each for each in (bad, good) if each not in self._checked):
            self._checked.add(position)
            if self._tried[position].judgement.is_sure:  # Any other has had all the time that there is.
                self._record(position, self._try(position, "checking"))
            if bounds(self._verdicts()) != (good, bad):
                return True
        return False

    def _outcome(self, crossing: Crossing, good: int, bad: int) -> Outcome:
        """Return how the search ended, at these bounds."""
        seen = [(own.value, Worsening.of(own.value, own.reading)) for own in crossing.changes]
        is_worse = any(worsening.least > 0 for _, worsening in seen)
        if self._is_decisive(crossing, bad) or (is_worse and self._are_sure()):
            return Outcome.FOUND if bad == good + 1 else Outcome.SKIPPED
        is_small = all(worsening.most < self._symptoms.whole(value) / 2 for value, worsening in seen)
        return (
            Outcome.GRADUAL
            if seen and is_small and self._rises_in_between(seen[0][0])
            else Outcome.UNCONFIRMED
        )

    def _rises_in_between(self, value: HeldValue) -> bool:
        """Return whether a value surely takes two levels between those of the ends, the higher one later."""
        readings = (self._tried[position].judgement.readings.get(value) for position in sorted(self._tried))
        seen = (Worsening.of(value, reading) for reading in readings if reading)
        between = [each for each in seen if each.least > 0 and each.most < self._symptoms.whole(value)]
        return any(earlier.most < later.least for earlier, later in combinations(between, 2))

    def _result(
        self, outcome: Outcome, ends: Comparison, gate: Gate, crossing: Crossing | None = None
    ) -> CommitSearch:
        """Return the result of a search that has ended so."""
        sought = [own.value for own in (crossing.changes if crossing else ()) if own.share is not None]
        followed = next(iter([*sought, *self._symptoms.readings]), None)
        candidates: list[str] = []
        if crossing and outcome is not Outcome.FOUND:
            verdicts = self._verdicts()
            if outcome is not Outcome.SKIPPED:
                sure = {place for place, tried in self._tried.items() if tried.judgement.is_sure}
                verdicts = {place: verdict for place, verdict in verdicts.items() if place in sure}
            good, bad = bounds(verdicts)
            if bad == good + 1:  # The steps and the confirmation disagree, so none of them is trusted.
                good, bad = 0, self._last
            candidates = [commit.id for commit in self._line[good + 1 : bad + 1]]
        steps = [self._step(position, followed) for position in self._tried]
        if unsure := [self._line[step.position].short_id for step in steps[2:] if not step.is_sure]:
            self._warnings.append(
                f"the samples of {counted(len(unsure), 'commit')} only lean towards good or bad: "
                f"{some_of(unsure)}; a larger --budget gives each more time"
            )
        commit = crossing.bad.id if crossing and outcome is Outcome.FOUND else None
        findings, builds = Findings(self._line, followed, crossing), self._bench.builder.builds
        return CommitSearch(outcome, commit, candidates, steps, builds, ends, gate, findings, self._warnings)

    def _record(self, position: int, tried: _Tried) -> None:
        """Keep the verdict on a commit, in place of any earlier one, and tell of it."""
        self._tried[position] = tried
        self._tell(self._step(position, next(iter(self._symptoms.readings), None)))

    def _step(self, position: int, followed: HeldValue | None) -> Step:
        """Return the Step of a commit that was tried, with the figures of the value `followed`."""
        commit, tried = self._line[position], self._tried[position]
        judgement = tried.judgement
        facts = (judgement.verdict.value, judgement.is_sure, tried.is_reused, judgement.reason)
        step = Step(commit.id, position, commit.author, commit.subject, *facts)
        if followed is None or (reading := judgement.readings.get(followed)) is None:
            return step
        step = replace(step, base=reading.base, head=reading.head, ratio=reading.ratio(reading.change))
        if followed.metric.noisy:
            return replace(step, ratio_low=reading.ratio(reading.low), ratio_high=reading.ratio(reading.high))
        return step

    def _verdicts(self) -> dict[int, Verdict]:
        return {position: tried.judgement.verdict for position, tried in self._tried.items()}

    def _compared(self, runs: Sequence[Run]) -> Comparison:
        """Return the comparison of two Runs, with the user's formulas and options."""
        return diff_against_first(self._prepare(runs), self._plan)[0]


def _renamed(run: Run, name: str) -> Run:
    """Return the Run of a commit under the name of a revision."""
    return replace(run, meta={**run.meta, "system": name, "revision": name})


def _has_failure(measurement: Measurement) -> bool:
    """Return whether a build or a workload failed in a measurement."""
    tables = (table for run in measurement.runs for table in run.tables.values())
    return bool(measurement.failure) or any(table.info("status").is_in(FAILURES).any() for table in tables)
