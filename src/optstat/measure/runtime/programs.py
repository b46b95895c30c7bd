"""Link a compiled kernel to the harness (harness.c), and run it in a process of its own."""

import shutil
import struct
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.building import Runtime, host_compiler

# The harness can check a kernel's result, sample where it spends its time, or time it by either clock.
Mode = Literal["check", "profile", "hotspots", "cpu", "wall"]
# These flags let a kernel link that has a main of its own, or that is not position independent.
_LENIENT = ("-no-pie", "-Wl,-z,muldefs")
_CONSTANTS = ("flops", "moved_bytes")
_MOST_WORK = 2**60  # A constant that reads as more was declared as a double, or is negative.
_LONGEST_MESSAGE = 2000
_LIBRARIES = ("-lm", "-lpthread", "-ldl", "-lrt")
_CXX_SUFFIXES = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C")


class KernelError(Exception):
    """A KernelError says why a kernel failed under one system, and gives the status of its row."""

    def __init__(self, status: str, message: str | None) -> None:
        super().__init__(message)
        self.status, self.message = status, message or ""


class MappedFile(NamedTuple):
    """A MappedFile says where a process had a file's code, in distances from optstat_measure."""

    start: int
    end: int
    offset: int  # in the file, of the byte at `start`
    path: str

    def offset_of(self, address: int) -> int:
        """Return the offset in the file of an address between `start` and `end`."""
        return address - self.start + self.offset


@dataclass(frozen=True)
class Readings:
    """A Readings holds what the harness wrote about one process of a kernel."""

    figures: dict[str, int]  # by the names that harness.c gives them
    addresses: list[int]  # where the profile's samples fell, as distances from optstat_measure
    mappings: list[MappedFile] = field(default_factory=list)  # of a profiled process

    @property
    def check(self) -> float | None:
        """Return the checksum of the benchmark kernel's output, as given by its function optstat_check.

        Return None if the kernel does not define that function.
        """
        bits = self.figures.get("check_bits")
        return None if bits is None else float(struct.unpack("d", struct.pack("q", bits))[0])


@dataclass(frozen=True)
class Program:
    """A Program is a command that runs one kernel under the harness.

    `executable` is the linked file. It is None for a JIT, which compiles the kernel anew in each process.
    """

    argv: tuple[str, ...]
    executable: Path | None
    link: tuple[str, ...] = ()  # the command that made `executable`
    variables: Mapping[str, str] = field(default_factory=dict)  # to add to its environment

    def run(
        self,
        launcher: Launcher,
        mode: Mode,
        timeout: float,
        *,
        under: Sequence[str] = (),
        pinned: bool = False,
    ) -> Readings:
        """Run the benchmark kernel in a new process and return what was measured, or raise KernelError.

        `mode` says what to measure: the kernel's result (`check`), where its time goes (`profile`, or
        the shorter `hotspots`), or its time by the `cpu` or the `wall` clock. `under` is a command, such as
        valgrind, to run it under. With `pinned`, it runs on the launcher's CPU only. `timeout` is in seconds.
        """
        with scratch_folder() as (folder, environment):
            results = folder / "results"
            argv = [*under, *self.argv, mode, str(results)]
            environment |= self.variables
            outcome = launcher.run(argv, Path.cwd(), environment, timeout, pinned=pinned, kills_orphans=True)
            text = results.read_text(errors="replace") if results.exists() else ""
        lines = [line.split(maxsplit=4) for line in text.splitlines()]
        if outcome.status != "ok":
            raise KernelError(outcome.status, f"while it ran: {outcome.message}")
        if ["done", "1"] not in lines:
            raise KernelError("failed", f"the kernel ended the process, with {outcome.message}")
        figures = [(line[0], int(line[1])) for line in lines]
        for name, value in figures:
            if name in _CONSTANTS and value >= _MOST_WORK:
                raise KernelError("failed", f"optstat_{name} must be a uint64_t, and reads as {value}")
        mappings = [
            MappedFile(int(line[1]), int(line[2]), int(line[3]), line[4])
            for line in lines
            if line[0] == "mapping"
        ]
        return Readings(dict(figures), [value for name, value in figures if name == "address"], mappings)


def link_program(
    launcher: Launcher, runtime: Runtime, workload: Workload, system: System, code: Path, timeout: float
) -> Program:
    """Link a benchmark kernel's object file `code` with optstat's timing harness, and return the Program.

    The system's own compiler is tried as the linker first, and then this machine's C compiler. KernelError is
    raised if both fail. If the system is a JIT, nothing is linked, and the returned Program runs the JIT on
    the source.
    """
    if system.family.is_jit:
        return Program((*system.words, workload.argument, str(runtime.harness_library())), None)
    # Equal lengths of the path keep the stack at the same alignment under every system.
    executable = Path(tempfile.mkdtemp(dir=runtime.folder), "kernel")
    inputs = [
        str(runtime.harness_object()),
        str(code.absolute()),
        *_language_libraries(runtime, workload, system),
    ]
    # A driver links with its own flags, which may ask for OpenMP, a sanitizer or LTO.
    linkers = [(system.words, system.flags)] if system.family.can_link else []
    linkers.append((host_compiler("versus"), ()))
    failures = []
    for (driver, flags), leniency in product(linkers, ((), _LENIENT)):
        with scratch_folder() as (_, environment):
            argv = [*driver, *inputs, *flags, *leniency, *_LIBRARIES, "-o", str(executable)]
            outcome = launcher.run(argv, workload.directory, environment, timeout)
        if outcome.status == "ok" and executable.is_file():
            _check_constants(executable)
            return Program((str(executable),), executable, tuple(argv))
        failures.append(outcome)
    cause = failures[0].output.strip()[:_LONGEST_MESSAGE] or failures[0].message
    raise KernelError("failed", f"while it was linked: {cause}")


def _check_constants(executable: Path) -> None:
    """Raise KernelError if the executable defines optstat_flops or optstat_moved_bytes with a wrong size.

    A benchmark kernel may define these variables to state how much work it does. Each must be a uint64_t.
    """
    from optstat.code.containers.detect import read_image  # replay imports this file before NumPy

    for symbol in read_image(memoryview(executable.read_bytes())).variables:
        if symbol.name in (f"optstat_{name}" for name in _CONSTANTS) and symbol.size not in (0, 8):
            raise KernelError("failed", f"{symbol.name} must be a uint64_t, and has {symbol.size} bytes")


def _language_libraries(runtime: Runtime, workload: Workload, system: System) -> list[str]:
    """Return the linker arguments for the standard library of a kernel in Rust or C++."""
    if workload.source.suffix == ".rs" and (system.family.builds_rust_library or shutil.which("rustc")):
        return [str(runtime.rust_library(system.words if system.family.builds_rust_library else ["rustc"]))]
    if workload.source.suffix in _CXX_SUFFIXES:
        return ["-lc++" if "-stdlib=libc++" in system.flags else "-lstdc++"]
    return []
