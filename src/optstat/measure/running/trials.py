"""Keep what is known of one workload on each side, and judge each side's conduct against the base's."""

from dataclasses import dataclass, field
from functools import cached_property

from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.executions import Execution
from optstat.measure.running.readings import Reading, printed_reading, timed_reading
from optstat.model.errors import OptstatError


@dataclass(frozen=True)
class Observation:
    """An Observation is one run of a workload, with what it measured."""

    command: WorkloadCommand
    execution: Execution

    @cached_property
    def _reading_or_fault(self) -> Reading | str | None:
        if self.execution.is_broken:
            return None
        if not self.command.prints_results:
            return timed_reading(self.command.name, self.execution)
        try:
            return printed_reading(self.execution, self.command.parameters)
        except OptstatError as error:
            return str(error)

    @property
    def reading(self) -> Reading | None:
        """Return what the run measured, or None if it broke or its results cannot be read."""
        return self._reading_or_fault if isinstance(self._reading_or_fault, Reading) else None

    @property
    def unreadable(self) -> str | None:
        """Return why a benchmark program that seemed to succeed gave no results, or None."""
        fault = self._reading_or_fault
        return fault if isinstance(fault, str) and not self.execution.returncode else None

    @property
    def fate(self) -> tuple[object, ...]:
        """Return what two runs have in common if they ended alike, whatever they printed."""
        failed_rows = self.reading.failed_rows if self.reading else None
        return self.execution.timed_out, self.execution.returncode, failed_rows

    @property
    def message(self) -> str:
        """Return how the run ended, followed by the start of what it said."""
        return self.unreadable or f"{self.execution.ending}\n{self.execution.excerpt}".rstrip()


@dataclass
class Trial:
    """A Trial is one workload on one side."""

    side: str
    usual: Observation  # the warm-up, in the build's own layout
    status: str = "ok"
    message: str | None = None
    readings: dict[int, Reading] = field(default_factory=dict)  # by the number of the round
    failed_readings: list[Reading] = field(default_factory=list)  # of later runs in which other rows failed
    warnings: list[str] = field(default_factory=list)
    output_varies: bool = False
    other_output: Execution | None = None  # a run that printed something else than the base

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    def fail(self, observation: Observation, preface: str = "") -> None:
        """Give the trial the status and the message of a run that went wrong."""
        self.status = "timeout" if observation.execution.timed_out else "failed"
        self.message = f"{preface}{observation.message}"


@dataclass
class Workload:
    """A Workload is one command with its trials, of which the first is the base's."""

    command: WorkloadCommand
    trials: list[Trial]
    are_revisions: bool

    @property
    def base(self) -> Trial:
        return self.trials[0]

    @property
    def working(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.is_ok]

    @property
    def compares_output(self) -> bool:
        """Return whether the output of the other sides can be held against the base's."""
        return not self.command.prints_results and self.base.is_ok and not self.base.output_varies

    @property
    def sides_unlike_base(self) -> list[str]:
        """Return the sides that were timed, although their output or their exit status is not the base's."""
        status = self.base.usual.execution.returncode
        return [
            trial.side
            for trial in (self.working[1:] if self.base.is_ok else ())
            if (self.compares_output and trial.other_output) or trial.usual.execution.returncode != status
        ]

    def conduct(self, trial: Trial, observation: Observation) -> tuple[object, ...]:
        """Return what must be the same in all runs of a trial: their fate, and any steady output."""
        is_steady = not (self.command.prints_results or self.base.output_varies or trial.output_varies)
        return *observation.fate, observation.execution.digests if is_steady else None

    def is_usual(self, trial: Trial, observation: Observation) -> bool:
        """Return whether a run of a trial went as its warm-up did, but for rows that are known to fail."""
        failed_rows = observation.reading.failed_rows if observation.reading else None
        if failed_rows and any(failed_rows <= known.failed_rows for known in trial.failed_readings):
            return True
        return self.conduct(trial, observation) == self.conduct(trial, trial.usual)

    def judge_warm_up(self) -> None:
        """Give each trial the status that its first run calls for.

        OptstatError is raised if the results of the base cannot be read, since the command is then at fault.
        """
        if fault := self.base.usual.unreadable:
            raise OptstatError(f"--bench '{self.command.command}', on {self.base.side}: {fault}")
        for trial in self.trials:
            self._judge_ending(trial)
            if trial.is_ok and (count := trial.usual.execution.leftovers):
                trial.warnings.append(f"ended before {count} of its processes, which were then killed")
            if trial.is_ok and trial.usual.execution.digests != self.base.usual.execution.digests:
                trial.other_output = trial.usual.execution

    def _judge_ending(self, trial: Trial) -> None:
        """Judge how the first run of a trial ended. The base must have been judged before any other."""
        observation, execution, expected = trial.usual, trial.usual.execution, self.base.usual.execution
        if execution.is_broken or observation.unreadable:
            trial.fail(observation)
            return
        reading = observation.reading
        if reading and reading.failed_rows:  # The rows say what failed, which explains any exit status.
            return
        is_compared = trial is not self.base and self.base.is_ok and not _has_failed_rows(self.base)
        if is_compared and execution.returncode != expected.returncode:
            difference = f"{execution.ending}, where {self.base.side} has {expected.returncode}"
            if not self.are_revisions:
                trial.status, trial.message = "wrong_result", f"{difference}\n{execution.excerpt}".rstrip()
                return
            trial.warnings.append(f"{difference}, so the two may not do the same work")
        elif (
            execution.returncode and reading and (self.command.prints_results or not execution.errors.strip())
        ):
            trial.warnings.append(f"ends with {execution.ending}, and was measured all the same")
        # grep and diff answer with their status. A program that also complains has not done its work.
        is_as_base = is_compared and execution.errors == expected.errors
        complains = execution.errors.strip() and not is_as_base and not self.command.prints_results
        if execution.returncode and (complains or not reading):
            trial.fail(observation)

    def note_unsteady(self, trial: Trial, observation: Observation, round_number: int) -> None:
        """Record that a trial departed from its warm-up, and that no layout is the cause."""
        if observation.fate == trial.usual.fate:
            trial.output_varies = True
            trial.other_output = trial.other_output or observation.execution
        elif observation.reading and (observation.reading.failed_rows or _has_failed_rows(trial)):
            trial.failed_readings.append(observation.reading)
        else:
            trial.fail(observation, f"in round {round_number + 1}, unlike before: ")


def _has_failed_rows(trial: Trial) -> bool:
    return bool(trial.usual.reading and trial.usual.reading.failed_rows)
