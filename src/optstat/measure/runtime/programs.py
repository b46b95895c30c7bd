"""A compiled kernel, linked to the harness (harness.c) and run in a process of its own."""

import shutil
import struct
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime import Runtime, host_compiler

Mode = Literal["check", "profile", "cpu", "wall"]
# For a kernel that has a main of its own, or that was not compiled to be position independent.
_LENIENT = ("-no-pie", "-Wl,-z,muldefs")
_CONSTANTS = ("flops", "moved_bytes")
_MOST_WORK = 2**60  # more than this is a double or a negative number
_LIBRARIES = ("-lm", "-lpthread", "-ldl", "-lrt")
_CXX_SUFFIXES = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C")


class KernelError(Exception):
    """Becomes the status of one kernel under one system."""

    def __init__(self, status: str, message: str | None) -> None:
        super().__init__(message)
        self.status, self.message = status, message or ""


@dataclass(frozen=True)
class Readings:
    figures: dict[str, int]
    addresses: list[int]

    @property
    def check(self) -> float | None:
        bits = self.figures.get("check_bits")
        return None if bits is None else float(struct.unpack("d", struct.pack("q", bits))[0])


@dataclass(frozen=True)
class Program:
    """`executable` is None for a JIT, which compiles anew in each process."""

    argv: tuple[str, ...]
    executable: Path | None

    def run(
        self,
        launcher: Launcher,
        mode: Mode,
        timeout: float,
        *,
        under: Sequence[str] = (),
        pinned: bool = False,
    ) -> Readings:
        with scratch_folder() as (folder, environment):
            results = folder / "results"
            argv = [*under, *self.argv, mode, str(results)]
            outcome = launcher.run(argv, Path.cwd(), environment, timeout, pinned=pinned, sweeps=True)
            lines = (
                [line.split() for line in results.read_text(errors="replace").splitlines()]
                if results.exists()
                else []
            )
        if outcome.status != "ok":
            raise KernelError(outcome.status, f"while it ran: {outcome.message}")
        if ["done", "1"] not in lines:
            raise KernelError("failed", f"the kernel ended the process, with {outcome.message}")
        figures = [(line[0], int(line[1])) for line in lines]
        for name, value in figures:
            if name in _CONSTANTS and value >= _MOST_WORK:
                raise KernelError("failed", f"optstat_{name} must be a uint64_t, and reads as {value}")
        return Readings(dict(figures), [value for name, value in figures if name == "address"])


def program_of(
    launcher: Launcher, runtime: Runtime, workload: Workload, system: System, code: Path, timeout: float
) -> Program:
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
    for driver, flags, leniency in ((*linker, extra) for linker in linkers for extra in ((), _LENIENT)):
        with scratch_folder() as (_, environment):
            argv = [*driver, *inputs, *flags, *leniency, *_LIBRARIES, "-o", str(executable)]
            outcome = launcher.run(argv, workload.directory, environment, timeout)
        if outcome.status == "ok" and executable.is_file():
            _check_constants(executable)
            return Program((str(executable),), executable)
        failures.append(outcome)
    raise KernelError(
        "failed", f"while it was linked: {failures[0].output.strip()[:2000] or failures[0].message}"
    )


def _check_constants(executable: Path) -> None:
    from optstat.code.containers.detect import read_image  # replay imports this file before NumPy

    for symbol in read_image(memoryview(executable.read_bytes())).variables:
        if symbol.name in (f"optstat_{name}" for name in _CONSTANTS) and symbol.size not in (0, 8):
            raise KernelError("failed", f"{symbol.name} must be a uint64_t, and has {symbol.size} bytes")


def _language_libraries(runtime: Runtime, workload: Workload, system: System) -> list[str]:
    if workload.source.suffix == ".rs" and (system.family.builds_rust_library or shutil.which("rustc")):
        return [str(runtime.rust_library(system.words if system.family.builds_rust_library else ["rustc"]))]
    if workload.source.suffix in _CXX_SUFFIXES:
        return ["-lc++" if "-stdlib=libc++" in system.flags else "-lstdc++"]
    return []
