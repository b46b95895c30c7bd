"""Search a line of commits for the first one that fails a gate against the first of the line."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from optstat.causes.commits.outcome import CommitSearch, Crossing, Findings, Outcome, Step
from optstat.causes.commits.stepping import Verdict, next_position
from optstat.causes.commits.symptoms import Certainty, Judgement, Symptoms, Worsening
from optstat.causes.commits.trail import Trail, Tried
from optstat.compare.comparison import Comparison
from optstat.compare.gate.gating import held_against, runs_held_against
from optstat.compare.gate.outcome import Gate
from optstat.compare.gate.readings import readings_of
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


class Search:
    """A Search takes the steps along `line`, whose ends the user calls `names`, on the Runs of `bench`.

    `plan` has the gate's rules, and `prepare` adds the user's formulas to the Runs. `tell` is given each Step
    once it is taken. After `run`, `end_runs` and `crossing_runs` have the Runs that are worth storing.
    """

    _trail: Trail  # from when the ends have shown what to look for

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
        self._checked = {0, self._last}  # the positions that are not timed again to check their verdicts
        self._warnings: list[str] = []
        self.end_runs: Sequence[Run] = ()
        self.crossing_runs: Sequence[Run] = ()

    def run(self) -> CommitSearch:
        """Measure the ends and, if the second fails the gate, the commits between that tell where."""
        ends, gate, is_reused = self._measure_ends()
        rules = self._rules_kept_by_good_end(ends)
        symptoms = Symptoms(ends, rules)
        self._trail = Trail(self._line, symptoms)
        certainty = Certainty.LEANING if gate.inconclusive and not symptoms else Certainty.PROVED
        seen = symptoms.judge(ends)
        verdict = Verdict.GOOD if gate.passed else Verdict.BAD
        judgement = replace(
            seen, verdict=verdict, certainty=certainty, over_limit=seen.over_limit or symptoms.values
        )
        fails_at_good = not symptoms and len(rules) < len(self._plan.rules)
        self._record(0, Tried(Judgement(Verdict.BAD if fails_at_good else Verdict.GOOD), is_reused))
        self._record(self._last, Tried(judgement, is_reused))
        if gate.passed or not symptoms:
            why = Outcome.FAILS_AT_GOOD if fails_at_good else Outcome.UNJUDGED
            return self._result(Outcome.PASSED if gate.passed else why, ends, gate)
        while True:
            self._narrow()
            crossing = self._crossing()
            if self._trail.is_decisive(crossing) or not self._has_moved_on_recheck():
                return self._result(self._trail.outcome(crossing), ends, gate, crossing)

    def _measure_ends(self) -> tuple[Comparison, Gate, bool]:
        """Return the ends' comparison, its gate, and whether it is reused. Noise gets more rounds."""
        self._bench.options.progress("measuring the ends", 0, self._last.bit_length() + 2)
        for looks, measurement in enumerate(self._attempts(0, self._last, _full_efforts("ends"))):
            self.end_runs = list(map(_renamed, self._runs_of(measurement, 0, self._last), self._names))
            ends = self._compared(self.end_runs)
            gate = held_against([ends], self._plan.rules)
            if any(part.kind != "unjudged" for part in gate.internal.failures):
                # To stop at any failure of a later look would add up the chances of a false alarm.
                if not looks or Symptoms(ends, self._plan.rules).judge(ends).is_sure:
                    break
            elif not gate.inconclusive:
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

    def _narrow(self) -> None:
        """Try commits until none is left between the last good one and the first bad one."""
        trail = self._trail
        while True:
            good, bad = trail.bounds
            self._bench.builder.make_room([self._line[position] for position in (0, good, bad, self._last)])
            if (position := next_position(trail.verdicts)) is not None:
                self._record(position, self._try(position, "step"))
                continue
            # An earlier command's failure may have been the machine's, so the answer rests on none.
            reused = [position for position in range(good + 1, bad + 1) if trail.tried[position].is_reused]
            if not (doubtful := [position for position in reused if trail.tried[position].has_failure]):
                return
            self._record(doubtful[0], self._try(doubtful[0], "step", retries_failures=True))

    def _try(self, position: int, purpose: str, *, retries_failures: bool = False) -> Tried:
        """Measure a commit against the good end until it is sure which end it is like, or the time is up."""
        good, bad = self._trail.bounds
        label, done = f"trying {self._line[position].short_id}", len(self._trail.tried)
        self._bench.options.progress(label, done, done + (bad - good - 1).bit_length())
        symptoms = self._trail.symptoms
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
            return Tried(Judgement(Verdict.SKIPPED, reason=str(error)), is_reused=False)
        return Tried(judgement, measurement.is_reused, _has_failure(measurement))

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

    def _crossing(self) -> Crossing:
        """Measure the first bad commit afresh against the last good one, and return what it changes."""
        trail, symptoms = self._trail, self._trail.symptoms
        self._bench.options.progress("confirming", len(trail.tried), len(trail.tried) + 1)
        good, bad = trail.bounds
        judgement = trail.tried[bad].judgement
        values = list(map(symptoms.counterpart, judgement.over_limit))
        for measurement in self._attempts(good, bad, _full_efforts("confirming")):
            self.crossing_runs = self._runs_of(measurement, good, bad)
            comparison = self._compared(self.crossing_runs)
            readings = readings_of(values, comparison)
            noisy = [value for value in readings if value.metric.noisy]
            seen = [(Worsening.of(value, readings[value]), symptoms.telling(value)) for value in noisy]
            if any(own.least > mark for own, mark in seen) or all(own.most <= mark for own, mark in seen):
                break
        changes = [trail.own_change(value, reading) for value, reading in readings.items()]
        is_proved = trail.tried[good].judgement.certainty is Certainty.PROVED
        return Crossing(self._line[good], self._line[bad], comparison, changes, judgement.reason, is_proved)

    def _has_moved_on_recheck(self) -> bool:
        """Time the bounds again, and return whether one of them moved. A wrong step always ends as one."""
        trail, bounds = self._trail, self._trail.bounds
        for position in (each for each in reversed(bounds) if each not in self._checked):
            self._checked.add(position)
            first = trail.tried[position].judgement
            if first.is_sure:  # Any other has had all the time that there is.
                again = self._try(position, "checking")
                if again.judgement.verdict is not first.verdict:
                    certainty = min(again.judgement.certainty, Certainty.LIKE_AN_END)
                    again = replace(again, judgement=replace(again.judgement, certainty=certainty))
                self._record(position, again)
            if trail.bounds != bounds:
                return True
        return False

    def _result(
        self, outcome: Outcome, ends: Comparison, gate: Gate, crossing: Crossing | None = None
    ) -> CommitSearch:
        """Return the result of a search that has ended so."""
        trail = self._trail
        sought = [own.value for own in (crossing.changes if crossing else ()) if own.share is not None]
        followed = next(iter([*sought, *trail.symptoms.readings]), None)
        steps = [trail.step(position, followed) for position in trail.tried]
        if unsure := [self._line[step.position].short_id for step in steps[2:] if not step.is_sure]:
            self._warnings.append(
                f"the samples of {counted(len(unsure), 'commit')} only lean towards good or bad: "
                f"{some_of(unsure)}; a larger --budget gives each more time"
            )
        return CommitSearch(
            outcome=outcome,
            commit=crossing.bad.id if crossing and outcome is Outcome.FOUND else None,
            candidates=[commit.id for commit in trail.candidates(outcome)],
            steps=steps,
            builds=self._bench.builder.builds,
            ends=ends,
            gate=gate,
            internal=Findings(self._line, followed, crossing),
            warnings=self._warnings,
        )

    def _record(self, position: int, tried: Tried) -> None:
        """Keep the verdict on a commit, in place of any earlier one, and tell of it."""
        self._trail.tried[position] = tried
        self._tell(self._trail.step(position, next(iter(self._trail.symptoms.readings), None)))

    def _compared(self, runs: Sequence[Run]) -> Comparison:
        """Return the comparison of two Runs, with the user's formulas and options."""
        return diff_against_first(self._prepare(runs), self._plan)[0]


def _full_efforts(purpose: str) -> list[Effort]:
    """Return the efforts for Runs that are to be stored: first that of `build`, and then more rounds."""
    return [Effort(purpose, rounds, is_profiled=True) for rounds in (None, *_ROUNDS[1:])]


def _renamed(run: Run, name: str) -> Run:
    """Return the Run of a commit under the name of a revision."""
    return replace(run, meta={**run.meta, "system": name, "revision": name})


def _has_failure(measurement: Measurement) -> bool:
    """Return whether a build or a workload failed in a measurement."""
    tables = (table for run in measurement.runs for table in run.tables.values())
    return bool(measurement.failure) or any(table.info("status").is_in(FAILURES).any() for table in tables)
