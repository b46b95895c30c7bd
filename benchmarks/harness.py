"""Time commands side by side, and state the result against a target."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

OPTSTAT = [str(Path(sys.executable).with_name("optstat"))]
Command = Sequence[str | Path]


class Unavailable(Exception):
    """What a benchmark needs and this machine lacks."""


@dataclass(frozen=True)
class Timing:
    seconds: list[float]
    peak_bytes: int

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Figure:
    what: str
    measured: str
    target: str
    is_met: bool | None


def side_by_side(*commands: Command, rounds: int, cwd: Path | None = None) -> list[Timing]:
    """Wall time and peak memory of each command, taking turns so that drift hits all alike."""
    seconds: list[list[float]] = [[] for _ in commands]
    peaks = [0] * len(commands)
    for _ in range(rounds):
        for index, command in enumerate(commands):
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds[index].append(time.perf_counter() - started)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, command)
            peaks[index] = max(peaks[index], usage.ru_maxrss * 1024)
    return [Timing(*pair) for pair in zip(seconds, peaks, strict=True)]


def ratio(first: Timing, second: Timing) -> float:
    return statistics.median(a / b for a, b in zip(first.seconds, second.seconds, strict=True))


def times(ours: Timing, peer: Timing) -> str:
    return f"{ours.median:.2f} s against {peer.median:.2f} s"


def python(code: str, *arguments: str | Path) -> Command:
    """Heavy set-up runs in a child: a command would inherit this process's peak memory."""
    return [sys.executable, "-c", code, *arguments]
