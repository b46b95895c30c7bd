"""Find the functions in which a kernel of `versus` spends its time, with the harness's profile mode."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.request import path_text
from optstat.measure.hotspots.binaries import Binary
from optstat.measure.hotspots.costs import OUTSIDE, PROJECT, Costs, Place
from optstat.measure.hotspots.counting import counted_costs
from optstat.measure.hotspots.symbols import symbols_of
from optstat.measure.hotspots.table import INSTRUCTIONS, TIME, Profile
from optstat.measure.probes.subject import Findings, UnavailableError
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.programs import KernelError, Program

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 6
_SHARE_OF_BUDGET = 0.05
_PROGRAM = "program"  # Each system's file is called `kernel`, which would read as the operating system's.
_HARNESS_LOOP = "optstat_call"
_UNKNOWN = Place("[unknown]", None, None)


def profiled_rounds(budget: float) -> Iterator[int]:
    """Yield the numbers of the rounds to profile, within a small part of the `budget` for timing."""
    deadline = time.monotonic() + _SHARE_OF_BUDGET * budget
    for number in range(_MOST_ROUNDS):
        if number < _FEWEST_ROUNDS or time.monotonic() < deadline:
            yield number


@dataclass(frozen=True)
class KernelProfiler:
    """A KernelProfiler adds to the `profile` of one call of a kernel under one system.

    `compiled` names the functions in the kernel's object file. It is empty for an LTO object, which does not
    tell. Why a metric could not be measured goes into `findings`.
    """

    compiled: Collection[str]
    profile: Profile
    findings: Findings

    def sample(self, launcher: Launcher, program: Program, number: int, clock: str, timeout: float) -> None:
        """Sample the kernel in a new process, and record one call's time by `clock` as sample `number`."""
        if TIME in self.findings.absent:
            return
        with self.findings.trying(TIME):
            if program.executable is None:
                raise UnavailableError("the code of a Python JIT is not in a program that can be profiled")
            try:
                readings = program.run(launcher, "hotspots", timeout)
            except KernelError:
                raise UnavailableError("the kernel failed while it was profiled") from None
            if not readings.addresses:
                raise UnavailableError("no sample arrived: the kernel blocks SIGPROF or handles it itself")
            offsets: defaultdict[str, list[int]] = defaultdict(list)
            for address in readings.addresses:
                mapping = next((each for each in readings.mappings if each.start <= address < each.end), None)
                offsets[mapping.path if mapping else ""].append(mapping.offset_of(address) if mapping else 0)
            hits = Costs({_UNKNOWN: len(offsets.pop("", ()))})
            for path, in_file in offsets.items():
                binary = self._binary_at(path, program)
                hits.update(map(binary.place_of, binary.symbols.functions_at(in_file)))
            # The samples share out the time of all calls, and `add` keeps the number to divide it by.
            step = readings.figures[f"{clock}_ns"] / hits.total()
            times = Costs({place: round(count * step) for place, count in hits.items() if count})
            self.profile.add(number, times, runs=readings.figures["calls"])
        if TIME in self.findings.absent:
            self.profile.drop_times()

    def read_counts(self, program: Program, file: Path) -> None:
        """Record the instructions of each function from the file that callgrind wrote for one call."""
        with self.findings.trying(INSTRUCTIONS):
            self.profile.instructions = counted_costs([file], lambda path: self._binary_at(path, program))

    def _binary_at(self, path: str, program: Program) -> Binary:
        """Return the Binary that the process of `program` had mapped from `path`."""
        assert program.executable
        if not path.startswith("/"):
            return Binary(path)
        if path == os.path.realpath(program.executable):
            symbols = symbols_of(program.executable, is_compared=True)
            own = self.compiled or symbols.bodies.keys() - {_HARNESS_LOOP}
            others = frozenset(body for name, body in symbols.bodies.items() if name not in own)
            binary = Binary(_PROGRAM, symbols, PROJECT, others)
        else:
            binary = Binary(path_text(Path(path).name), symbols_of(Path(path), is_compared=False), OUTSIDE)
        self.profile.binaries[binary.name] = binary
        return binary
