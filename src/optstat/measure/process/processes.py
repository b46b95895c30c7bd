"""Run one command at a time through a launcher process."""

import marshal
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from optstat.model.errors import OptstatError

_LONGEST_MESSAGE = 2000
# Either would make a compiler write dependency files into the user's tree.
_UNSET = ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "OPTSTAT_REPORT")


@dataclass(frozen=True)
class Outcome:
    returncode: int  # negative for a signal
    timed_out: bool
    wall_ns: int
    cpu_ns: int
    peak_rss_bytes: int | None
    output: str  # the start of standard output and error together

    @property
    def status(self) -> str:
        return "timeout" if self.timed_out else "failed" if self.returncode else "ok"

    @property
    def message(self) -> str:
        """How the command ended, then its output from the first error on."""
        if self.timed_out:
            ending = f"stopped after {self.wall_ns / 1e9:.3g} s"
        elif self.returncode < 0:
            ending = f"killed by signal {-self.returncode} ({signal.strsignal(-self.returncode)})"
        else:
            ending = f"exit status {self.returncode}"
        first_error = re.search(r"(?im)^.*\berror\b", self.output)
        start = first_error.start() if first_error else 0
        return f"{ending}\n{self.output[start : start + _LONGEST_MESSAGE]}".rstrip()


class Launcher:
    """`cpu` is the processor that this launcher's pinned commands run on."""

    def __init__(self, cpu: int | None = None) -> None:
        self.cpu = cpu
        script = Path(__file__).with_name("launcher.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def run(
        self,
        argv: Sequence[str],
        directory: Path,
        environment: Mapping[str, str],
        timeout: float,
        *,
        pinned: bool = False,
        sweeps: bool = False,
    ) -> Outcome:
        """With `sweeps`, not even a process that left the command's group outlives it."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
        request = (
            list(argv),
            str(directory),
            {**inherited, **environment},
            timeout,
            self.cpu if pinned else None,
            sweeps,
        )
        try:
            requests.write(marshal.dumps(request))
            requests.flush()
            returncode, timed_out, wall_ns, cpu_ns, peak, output = marshal.load(replies)
        except (EOFError, OSError, ValueError):
            raise OptstatError(f"the process that runs {argv[0]} was stopped from outside") from None
        return Outcome(returncode, timed_out, wall_ns, cpu_ns, peak, output.decode(errors="replace"))

    def stop(self) -> None:
        """Kill the running command, if any, and end."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.wait()

    def close(self) -> None:
        assert self._process.stdout
        self.stop()
        self._process.stdout.close()
