"""Count exactly how many instructions a compile or a kernel executes, with valgrind."""

import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.probes.subject import Findings, Subject, UnavailableError
from optstat.measure.runtime.programs import KernelError, Program
from optstat.model.errors import OptstatError

_SLOWDOWN = 150  # Timeouts are this many times longer under valgrind.
_LONGEST_CAUSE = 200
_VALGRIND = ("valgrind", "--quiet", "--vgdb=no")


def require_valgrind() -> None:
    """Raise an error that says how to install valgrind, unless it is on PATH."""
    if not shutil.which("valgrind"):
        raise OptstatError("--valgrind needs valgrind: install it, as with apt install valgrind")


def probe_compile_instructions(subject: Subject, findings: Findings) -> None:
    """Add to the findings how many instructions the processes of a compile execute."""
    tool = [
        "--tool=cachegrind",
        "--cache-sim=no",
        "--trace-children=yes",
        "--cachegrind-out-file={folder}/count.%p",
    ]
    with findings.trying("compile_instructions"):
        if subject.system.family.is_in_process:
            raise UnavailableError("valgrind would count Python too")
        # Making up the name of a temporary file takes a varying number of instructions.
        flags = subject.system.family.steady_flags
        with subject.compiled(flags, under=[*_VALGRIND, *tool], slowdown=_SLOWDOWN) as ended:
            findings.values["compile_instructions"] = _total_instructions(ended.folder.glob("count.*"))


def probe_kernel_instructions(
    subject: Subject, program: Program, findings: Findings, read: Callable[[Path], None]
) -> None:
    """Count with valgrind the instructions that one call of the benchmark kernel in `program` executes.

    The count is stored in `findings` as `kernel_instructions`. If it cannot be taken, the reason is stored
    instead. `read` is called with callgrind's file, which has the count of each function.
    """
    with findings.trying("kernel_instructions"), scratch_folder() as (folder, _):
        if program.executable is None:
            raise UnavailableError("valgrind would count Python too")
        tool = ["--tool=callgrind", "--toggle-collect=optstat_run", f"--callgrind-out-file={folder}/count"]
        tool.append("--demangle=no")
        try:
            program.run(subject.launcher, "check", subject.timeout * _SLOWDOWN, under=[*_VALGRIND, *tool])
        except KernelError as error:
            cause = " ".join(error.message.split())[:_LONGEST_CAUSE]
            raise UnavailableError(f"under valgrind: {cause}") from None
        findings.values["kernel_instructions"] = _total_instructions([folder / "count"])
        read(folder / "count")


def _total_instructions(files: Iterable[Path]) -> int:
    """Return the sum of the instruction counts in valgrind's output files.

    Raise UnavailableError if the sum is 0.
    """
    total = sum(
        int(count) for file in files for count in re.findall(rb"(?m)^summary: (\d+)", file.read_bytes())
    )
    if not total:
        raise UnavailableError("valgrind counted nothing")
    return total
