"""Define the turns that sides take at their workloads, and take them on this machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from optstat.measure.layouts.layout import Layout
from optstat.measure.project.sides import Tree
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.executions import Execution, Stopwatch


@dataclass(frozen=True)
class Turn:
    """A Turn asks for one run of a workload on one side, by default as the build itself linked it."""

    side: str
    command: WorkloadCommand
    layout: Layout = field(default_factory=Layout)
    kept_block: int = 0  # the block of the output to keep
    is_warm_up: bool = False


class Machines(Protocol):
    """Machines are where turns are taken: this machine, or the workers of a cluster."""

    @property
    def width(self) -> int:
        """Return how many rounds can run at once."""

    def take(self, rounds: Sequence[Sequence[Turn]]) -> list[list[Execution]]:
        """Take the turns of each round in their order and on one machine, and return their Executions."""


@dataclass(frozen=True)
class ThisMachine:
    """ThisMachine takes turns one after the other, in the `trees` of the sides with these names."""

    trees: Mapping[str, Tree]
    stopwatch: Stopwatch
    width: int = 1

    def take(self, rounds: Sequence[Sequence[Turn]]) -> list[list[Execution]]:
        """Take the turns of each round in their order, and return their Executions."""
        return [[self._execute(turn) for turn in turns] for turns in rounds]

    def _execute(self, turn: Turn) -> Execution:
        with self.trees[turn.side].in_place() as root, turn.layout.applied_to(root):
            return self.stopwatch.execute(turn.command, root, turn.layout.variables, turn.kept_block)
