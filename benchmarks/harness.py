"""Time commands side by side, and state the result against a target."""

import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

OPTSTAT = [str(Path(sys.executable).with_name("optstat"))]
ROOT, FIRST_RELEASE = Path(__file__).parents[1], "916b5dc"
Command = Sequence[str | Path]
# A command inherits its parent's peak memory, so its parent is this small one.
_LAUNCH = """
import os, sys, time
silent = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silent), 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss)
"""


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
            launch = [sys.executable, "-S", "-c", _LAUNCH, *command]
            status, wall, peak = subprocess.check_output(launch, cwd=cwd).split()
            if int(status):
                raise subprocess.CalledProcessError(int(status), command)
            seconds[index].append(float(wall))
            peaks[index] = max(peaks[index], int(peak) * 1024)
    return [Timing(*pair) for pair in zip(seconds, peaks, strict=True)]


def peak_bytes_in_all(command: Command) -> int:
    """The most memory that a command and its children hold together, with shared pages counted once."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # A process may end at any moment.
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (process.pid, *children))
                peak = max(peak, sum(1024 * int(text.split("Pss:")[1].split()[0]) for text in rollups))
            time.sleep(0.02)
    return peak


def first_release(scratch: Path, *packages: str) -> Command:
    """The command that runs optstat as it was first released, which is taken from the git history.

    That release needs Typer, and perhaps further `packages` that optstat has since done without.
    """
    archive = subprocess.run(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise Unavailable("the git history")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=scratch, check=True)
    for words in (["compileall", "-q", "src"], ["pip", "install", "-q", "--target=src", "typer", *packages]):
        subprocess.run([sys.executable, "-m", *words], cwd=scratch, check=True, capture_output=True)
    return ["env", f"PYTHONPATH={scratch / 'src'}", sys.executable, "-m", "optstat"]


def ratio(first: Timing, second: Timing) -> float:
    return statistics.median(a / b for a, b in zip(first.seconds, second.seconds, strict=True))


def times(ours: Timing, peer: Timing) -> str:
    return f"{ours.median:.2f} s against {peer.median:.2f} s"


def python(code: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-c", code, *arguments]
