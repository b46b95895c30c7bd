"""Take workloads through their warm-up and their rounds, and find out why a run is unlike the others."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from optstat.measure.layouts.layout import Layout
from optstat.measure.layouts.schedule import Layouts
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.differences import first_difference, first_differing_block
from optstat.measure.running.readings import Series, fixed_parameters
from optstat.measure.running.trials import Observation, Trial, Workload
from optstat.measure.running.turns import Machines, Turn
from optstat.measure.versus.rounds import Plan
from optstat.model.progress import Progress

_MOST_ROUNDS = 1000
_MOST_REJECTIONS = 4  # A side with so many is run only as it was built.
_REPEATS = 2  # how often a run is repeated to see whether its conduct is steady

# A Watched is one value that the stopping rule tests: the position of its workload, and its row and metric.
_Watched = tuple[int, Series]


def warm_up(
    machines: Machines, command: WorkloadCommand, sides: Sequence[str], *, are_revisions: bool
) -> Workload:
    """Run a command once on each side as it was built, and return a Workload with its trials judged."""
    (executions,) = machines.take([[Turn(side, command, is_warm_up=True) for side in sides]])
    firsts = {side: Observation(command, each) for side, each in zip(sides, executions, strict=True)}
    if parameters := _parameters(machines, firsts):
        command = replace(command, parameters=parameters)
        firsts = {side: Observation(command, first.execution) for side, first in firsts.items()}
    trials = [Trial(side, first) for side, first in firsts.items()]
    workload = Workload(command, trials, are_revisions)
    workload.judge_warm_up()
    return workload


def _parameters(machines: Machines, firsts: Mapping[str, Observation]) -> tuple[str, ...]:
    """Return the columns of numbers that tell apart rows of one name, in any side's results.

    `firsts` has each side's first run. A side with such rows runs once more, to show which numbers are fixed.
    """
    found: list[str] = []
    for side, first in firsts.items():
        if first.reading and (candidates := first.reading.possible_parameters):
            second = machines.take([[Turn(side, first.command)]])[0][0]
            found += fixed_parameters(candidates, first.execution, second)
    return tuple(dict.fromkeys(found))


@dataclass
class Rounds:
    """Rounds takes the samples of workloads that are warmed up, and stores them in their trials."""

    workloads: Sequence[Workload]
    machines: Machines
    layouts: Layouts
    progress: Progress
    _waiting: dict[int, list[Workload]] = field(default_factory=dict)  # rounds that are due, by number
    _rejections: Counter[str] = field(default_factory=Counter)  # by side

    def take(self, plan: Plan, budget: float) -> None:
        """Take rounds until the `plan` is content or `budget` seconds are spent, then judge the outputs."""
        watched = [
            (position, series)
            for position, workload in enumerate(self.workloads)
            for series in _series_of(workload)
        ]
        for number, unsettled in plan.unsettled(watched, self._samples, budget, _MOST_ROUNDS, self._units):
            due = [self.workloads[position] for position in dict.fromkeys(each for each, _ in unsettled)]
            if not any(workload.working for workload in due):
                break
            self._waiting[number] = due
            if len(self._waiting) >= self.machines.width:
                self._take_waiting()
            self.progress("timing workloads", number + 1, plan.rounds or number + 2)
        self._take_waiting()
        for workload in self.workloads:
            self._judge_output(workload)

    def _samples(self, watched: _Watched) -> list[list[float]]:
        """Return the paired samples of one value, as a list for each side with the base first."""
        trials, rounds = self._pairs(watched)
        return [[trial.readings[number].watched[watched[1]] for number in rounds] for trial in trials]

    def _units(self, watched: _Watched) -> list[int]:
        """Return the layout of each paired sample of one value."""
        return self.layouts.units(self._pairs(watched)[1])

    def _pairs(self, watched: _Watched) -> tuple[list[Trial], list[int]]:
        """Return the trials whose value can be compared with the base's, and the rounds they share."""
        self._take_waiting()
        workload, series = self.workloads[watched[0]], watched[1]
        may_be_wrong = workload.compares_output and not workload.are_revisions
        trials = [
            trial
            for trial in workload.working
            if trial.usual.reading
            and series in trial.usual.reading.watched
            and not (may_be_wrong and trial.other_output)
        ]
        if not trials or trials[0] is not workload.base:
            return [], []
        rounds = [
            number
            for number in sorted(workload.base.readings)
            if all(number in trial.readings and series in trial.readings[number].watched for trial in trials)
        ]
        return ([], []) if workload.base.readings and len(rounds) < 2 else (trials, rounds)

    def _take_waiting(self) -> None:
        """Take the rounds that are due. After a rejected layout, the rest are taken again on all sides."""
        while self._waiting:
            layouts = {number: self._layouts_for(number) for number in self._waiting}
            entrants = {number: _shuffled(due) for number, due in self._waiting.items()}
            turns = [
                [Turn(trial.side, each.command, layouts[number][trial.side]) for each, trial in order]
                for number, order in entrants.items()
            ]
            for (number, order), executions in zip(entrants.items(), self.machines.take(turns), strict=True):
                runs = [
                    (workload, trial, Observation(workload.command, execution))
                    for (workload, trial), execution in zip(order, executions, strict=True)
                ]
                if not all(self._counts(*run, layouts[number][run[1].side], number) for run in runs):
                    break
                for _, trial, observation in runs:
                    if observation.reading:
                        trial.readings[number] = observation.reading
                del self._waiting[number]

    def _layouts_for(self, number: int) -> Mapping[str, Layout]:
        """Return each side's layout for a round."""
        return {
            side: Layout() if self._rejections[side] >= _MOST_REJECTIONS else layout
            for side, layout in self.layouts.for_round(number).items()
        }

    def _counts(
        self, workload: Workload, trial: Trial, observation: Observation, layout: Layout, number: int
    ) -> bool:
        """Judge one run of the round `number`, and return False if its layout spoiled it.

        A layout is at fault if the same misconduct comes again under it, and never under the build's own.
        Any other misconduct is the side's.
        """
        is_own = not (layout.files or layout.variables)
        if not trial.is_ok or workload.is_usual(trial, observation):
            return True
        if not is_own and self._is_layout_at_fault(workload, trial, observation, layout):
            self._rejections[trial.side] += 1
            is_output = observation.fate == trial.usual.fate
            conduct = (
                "prints something else" if is_output else f"fails ({observation.message.splitlines()[0]})"
            )
            # A program that prints its environment, for example, can still be linked in many ways.
            environment = replace(layout, files={})
            if layout.files and self._is_layout_at_fault(workload, trial, observation, environment):
                layout = environment
            self.layouts.reject(trial.side, layout, f"{workload.command.name} {conduct}")
            return False
        workload.note_unsteady(trial, observation, number)
        return True

    def _is_layout_at_fault(
        self, workload: Workload, trial: Trial, observation: Observation, layout: Layout
    ) -> bool:
        """Return whether a run's misconduct comes again under its layout, and not under the build's own."""
        conduct = workload.conduct(trial, observation)
        again = (self._observe(Turn(trial.side, workload.command, layout)) for _ in range(_REPEATS))
        own = (self._observe(Turn(trial.side, workload.command)) for _ in range(_REPEATS))
        return any(workload.conduct(trial, each) == conduct for each in again) and all(
            workload.is_usual(trial, each) for each in own
        )

    def _observe(self, turn: Turn) -> Observation:
        return Observation(turn.command, self.machines.take([[turn]])[0][0])

    def _judge_output(self, workload: Workload) -> None:
        """Mark each side whose output differs from the base's, or say why the outputs were not compared."""
        base, command = workload.base, workload.command
        differing = [trial for trial in workload.working if trial is not base and trial.other_output]
        # The base gets the last word, since output such as the time of day changes only now and then.
        for _ in range(_REPEATS):
            if differing and workload.compares_output:
                last = self._observe(Turn(base.side, command))
                base.output_varies = last.execution.digests != base.usual.execution.digests
        if not command.prints_results and len(workload.trials) > 1 and base.is_ok and base.output_varies:
            base.warnings.append("its output varies from run to run, so it was not compared with the others'")
        for trial in differing if workload.compares_output else ():
            assert trial.other_output
            outputs = [base.usual.execution.output, trial.other_output.output]
            if block := first_differing_block(base.usual.execution, trial.other_output):
                turns = [Turn(side, command, kept_block=block) for side in (base.side, trial.side)]
                outputs = [execution.output for execution in self.machines.take([turns])[0]]
            when = "in some runs, its" if trial.output_varies else "its"
            difference = f"{when} output differs {first_difference(outputs[0], outputs[1], block, base.side)}"
            if workload.are_revisions:
                trial.warnings.append(f"{difference}; the two may not do the same work")
            else:
                trial.status, trial.message = "wrong_result", difference


def _series_of(workload: Workload) -> list[Series]:
    """Return the values that decide when a workload has had enough rounds.

    One with no value in the base gets a blank, so that it takes part until the rule first looks.
    """
    reading = workload.base.usual.reading
    return [*(reading.watched if reading else ())] or [()]


def _shuffled(workloads: Sequence[Workload]) -> list[tuple[Workload, Trial]]:
    """Return the working trials in the order of one round: workload by workload, with the sides shuffled."""
    return [
        (workload, trial)
        for workload in workloads
        for trial in random.sample(workload.working, len(workload.working))
    ]
