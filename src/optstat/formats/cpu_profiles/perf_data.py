"""Read the `perf.data` that Linux's `perf record` writes, by having `perf script` print its samples."""

import os
import shutil
import subprocess

from optstat.formats.cpu_profiles.lines import Lines
from optstat.formats.cpu_profiles.perf_script import run_of_samples
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format
from optstat.formats.reading.request import Request
from optstat.model.errors import OptstatError
from optstat.model.run import Run

# Perf's demangler drops the parameters, which would make one row of all overloads of a function.
_OPTIONS = ("--hide-call-graph", "--no-demangle", "--show-lost-events")
_MOST_QUOTED = 300  # characters of what perf says


FORMAT = Format(lambda _, head: head.startswith((b"PERFILE2", b"2ELIFREP")), IN_PLACE, reads_gzip=False)


def read(request: Request) -> list[Run]:
    """Read a `perf.data` file, and return one Run with each function's own cost of each event."""
    perf = shutil.which("perf")
    if perf is None:
        raise OptstatError(
            f"{request.path}: reading it needs perf; install linux-perf (Debian), linux-tools-generic "
            "(Ubuntu) or perf, or give the text that `perf script` prints"
        )
    done = subprocess.run(
        [perf, "script", "--input", request.path.absolute(), *_OPTIONS],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={**os.environ, "LC_ALL": "C"},
    )
    said = " ".join(done.stderr.decode(errors="replace").split())[:_MOST_QUOTED]
    if done.returncode or not done.stdout:
        cause = said or (f"it ended with status {done.returncode}" if done.returncode else "there are none")
        raise OptstatError(f"{request.path}: `perf script` cannot print its samples: {cause}")
    warnings = [f"perf says: {said}"] if said else []
    return [run_of_samples(request, Lines.of(request.path, done.stdout), warnings)]
