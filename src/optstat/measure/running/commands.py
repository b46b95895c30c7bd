"""Define the commands that `optstat build` runs in each side's tree."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WorkloadCommand:
    """A WorkloadCommand is one `--run NAME=CMD` or `--bench CMD`."""

    name: str  # the row of a --run; for a --bench, a label for messages and for its hotspots
    command: str  # for the shell, at the root of the tree
    prints_results: bool = False  # whether its rows are read from what it prints, as for --bench
    parameters: tuple[str, ...] = ()  # the columns of numbers in its results that tell rows apart, as a size
