"""Run one command at a time through a launcher process, and report how it ended and what it took."""

import marshal
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from optstat.model.errors import OptstatError
from optstat.model.scratch import temporary_folder

_LONGEST_MESSAGE = 2000
_POLL_MILLISECONDS = 100
# Commands do not inherit these variables, each of which would make a compiler write to a file of the user's.
_UNSET = ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "OPTSTAT_REPORT")


@dataclass(frozen=True)
class Outcome:
    """An Outcome says how a command ended, what time and memory it took, and what it printed."""

    returncode: int  # negative for a signal
    timed_out: bool
    wall_ns: int
    cpu_ns: int
    peak_rss_bytes: int | None  # None if it was too small to tell from the launcher's own
    output: str  # the start of standard output and error together

    @property
    def status(self) -> str:
        """Return "ok", "failed" or "timeout", as a table's `status` field spells them."""
        if self.timed_out:
            return "timeout"
        return "ok" if self.returncode == 0 else "failed"

    @property
    def message(self) -> str:
        """Return an error message: a line such as `exit status 1`, followed by part of the command's output.

        The output starts at the first line with the word "error", or at the beginning if there is none.
        """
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
    """A Launcher runs and times commands, one at a time, through a small process (launcher.py).

    `cpu` is the processor that its pinned commands run on.
    """

    def __init__(self, cpu: int | None = None) -> None:
        self.cpu = cpu
        self._folder: Path | None = None
        self._cleanup = ExitStack()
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
        kills_orphans: bool = False,
    ) -> Outcome:
        """Run a command in `directory` for at most `timeout` seconds, and return how it ended.

        `environment` is added to this process's variables. With `pinned`, the command runs on this launcher's
        CPU only. Its process group is always killed at the end, and with `kills_orphans` so is any process
        that left the group.
        """
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
        request = (
            list(argv),
            str(directory),
            {**inherited, **environment},
            timeout,
            self.cpu if pinned else None,
            kills_orphans,
        )
        try:
            requests.write(marshal.dumps(request))
            requests.flush()
            _wait_until_readable(replies.fileno())
            returncode, timed_out, wall_ns, cpu_ns, peak, output = marshal.load(replies)
        except KeyboardInterrupt:
            self.stop()  # The command must be gone before the caller moves or removes its files.
            raise
        except (EOFError, OSError, ValueError):
            raise OptstatError(f"the process that runs {argv[0]} was stopped from outside") from None
        return Outcome(returncode, timed_out, wall_ns, cpu_ns, peak, output.decode(errors="replace"))

    def lasting_folder(self) -> Path:
        """Return a temporary folder in which one of this launcher's commands can leave files for the next."""
        if self._folder is None:
            self._folder = self._cleanup.enter_context(temporary_folder())
        return self._folder

    def remove_lasting_folder(self) -> None:
        """Remove the folder that `lasting_folder` returned, if any. The next call returns an empty one."""
        self._cleanup.close()
        self._folder = None

    @property
    def is_stopped(self) -> bool:
        """Return whether the launcher's process has ended, so that it can run no more commands."""
        return self._process.poll() is not None

    def stop(self) -> None:
        """Kill the running command, if there is one, and wait for the launcher's process to end."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.wait()

    def close(self) -> None:
        """Stop the launcher and close its pipes. No other thread may still be waiting in `run`."""
        assert self._process.stdout
        self.stop()
        self._process.stdout.close()
        self.remove_lasting_folder()


def _wait_until_readable(descriptor: int) -> None:
    """Wait until a pipe has data or is closed, in a way that Ctrl-C can interrupt."""
    # Polars' handler for Ctrl-C restarts a blocked read, so Python would not see the interrupt.
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    while not poll.poll(_POLL_MILLISECONDS):
        pass
