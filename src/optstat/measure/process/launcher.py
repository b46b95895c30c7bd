"""This script starts commands for optstat, times them, and never lets one outlive optstat.

A child inherits its parent's peak memory, so commands must start from a small process. That is why this
file imports only what the interpreter has built in.
"""

import marshal
import os
import resource
import select
import signal
import sys
import time

_KEPT_OUTPUT = 1 << 16  # bytes from the start of a command's output
_CANNOT_START = 127  # the exit status that a shell gives in this case
_REQUESTS = 0  # Standard input carries the requests. While a command runs, it is readable only once closed.
_LONGEST_WAIT_SECONDS = 3600  # select refuses an infinite timeout.
_PR_SET_CHILD_SUBREAPER = 36


def _start(argv: list[str], directory: str, environment: dict[str, str], cpu: int | None, output: int) -> int:
    """Start a command in a session of its own, and return its process id.

    Its standard output and error go to the file descriptor `output`. With a `cpu`, it is pinned to that
    processor.
    """
    pid = os.fork()
    if pid:
        return pid
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would land in the user's tree
        if cpu is not None:
            os.sched_setaffinity(0, {cpu})
        os.chdir(directory)
        os.execvpe(argv[0], argv, environment)
    except (OSError, ValueError) as error:
        os.write(2, f"cannot run {argv[0]}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(_CANNOT_START)


def _kill_group(pid: int) -> None:
    """Kill a process and its process group, if they still exist."""
    for kill in (os.killpg, os.kill):
        try:  # noqa: SIM105 - contextlib would cost memory
            kill(pid, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            pass


def _adopt_orphans(is_on: bool) -> None:
    """Set whether descendants whose parent has ended become this process's children (Linux)."""
    import ctypes  # only here, since it costs memory

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(is_on), 0, 0, 0)


def _kill_orphans() -> None:
    """Kill and reap every child that this process has adopted, and stop adopting more."""
    listing = f"/proc/self/task/{os.getpid()}/children"
    while os.path.exists(listing):
        with open(listing, "rb") as stream:
            orphans = list(map(int, stream.read().split()))
        if not orphans:
            break
        for pid in orphans:
            _kill_group(pid)
            os.waitpid(pid, 0)
    _adopt_orphans(False)


def _run(
    wakeups: int,
    argv: list[str],
    directory: str,
    environment: dict[str, str],
    timeout: float,
    cpu: int | None,
    kills_orphans: bool,
) -> tuple[int, bool, int, int, int | None, bytes]:
    """Run a command until it ends, `timeout` seconds pass or optstat exits, and then kill its process group.

    Return a tuple of its exit status, whether it was cut short, its wall time and its CPU time in ns, its
    peak memory in bytes (None if unknown), and the start of its output.

    With a `cpu`, the command is pinned to that processor. With `kills_orphans`, descendants that left the
    process group are killed too. `wakeups` is a file descriptor that becomes readable when a child ends.
    """
    if kills_orphans:
        _adopt_orphans(True)
    reading, writing = os.pipe()
    started = time.monotonic_ns()
    pid = _start(argv, directory, environment, cpu, writing)
    os.close(writing)
    watched, output, timed_out = [_REQUESTS, wakeups, reading], b"", False
    # The child is left unreaped until its group is killed, so that its number cannot be reused.
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        left = timeout - (time.monotonic_ns() - started) / 1e9
        ready = select.select(watched, [], [], min(max(left, 0), _LONGEST_WAIT_SECONDS))[0]
        if _REQUESTS in ready or left <= 0:  # optstat has gone, or the time is up
            timed_out = True
            break
        if wakeups in ready:
            os.read(wakeups, 1024)
        if reading in ready:
            chunk = os.read(reading, _KEPT_OUTPUT)
            output += chunk[: _KEPT_OUTPUT - len(output)]
            if not chunk:
                watched.remove(reading)
    wall_ns = time.monotonic_ns() - started
    _kill_group(pid)
    _, status, usage = os.wait4(pid, 0)
    if kills_orphans:
        _kill_orphans()
    if select.select([reading], [], [], 0)[0]:
        output += os.read(reading, _KEPT_OUTPUT)[: _KEPT_OUTPUT - len(output)]
    os.close(reading)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu_ns = round((usage.ru_utime + usage.ru_stime) * 1e6) * 1000
    return (
        os.waitstatus_to_exitcode(status),
        timed_out,
        wall_ns,
        cpu_ns,
        peak if peak > _launcher_memory() else None,
        output,
    )


def _launcher_memory() -> int:
    """Return this process's resident memory in bytes, or 0 on systems other than Linux.

    A child process starts with this figure as its peak memory. So the peak of a command is meaningful only if
    it is larger.
    """
    if sys.platform != "linux":
        return 0
    with open("/proc/self/statm", "rb") as pages:
        return int(pages.read().split()[1]) * resource.getpagesize()


def _serve() -> None:
    """Run each command that arrives on standard input and write its outcome, until optstat goes away."""
    wakeups, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        while True:
            reply = _run(wakeups, *marshal.load(sys.stdin.buffer))
            marshal.dump(reply, sys.stdout.buffer)
            sys.stdout.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)


if __name__ == "__main__":
    _serve()
