"""Get the tables that the loader of a linked Mach-O or PE file reads, from LIEF in a process of its own.

A damaged file can crash LIEF, which must not end the caller. LIEF also passes over what is cut off, so the
callers check a file's headers before they come here.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, NamedTuple

from optstat.model.errors import OptstatError


@dataclass
class MachOTables:
    """A MachOTables holds what dyld and debuggers are told of a file, by address."""

    function_starts: list[int]
    exports: list[tuple[str, int]]
    slots: dict[int, str | int]  # For each pointer that dyld writes, this has the symbol or the address.


class UnwindEntry(NamedTuple):
    """An UnwindEntry is the range of code that one entry of .pdata describes."""

    start: int
    end: int
    parent: int | None  # For a further part of a function, this is an address in an earlier part.


class PdbReference(NamedTuple):
    """A PdbReference identifies the PDB that the linker wrote with a PE file."""

    path: str
    guid: bytes
    age: int


@dataclass
class PeTables:
    """A PeTables holds the data directories of a PE file. Addresses count from the image's base."""

    imports: list[dict[int, str]] = field(default_factory=list)  # For each DLL, the name in each slot.
    exports: list[tuple[str, int]] = field(default_factory=list)
    unwind_entries: list[UnwindEntry] = field(default_factory=list)
    pointers: list[int] = field(default_factory=list)  # The places that hold an absolute address.
    pdb: PdbReference | None = None
    is_hybrid: bool = False  # If so, it has code for both x86-64 and AArch64.


class _Worker:
    """A _Worker starts the process that runs LIEF when it is first needed, and again after that has died."""

    _process: subprocess.Popen[bytes] | None

    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)
        atexit.register(self._stop)

    def ask(self, container: str, data: memoryview, number: int) -> Any:
        """Return the process's answer for a file, or raise OptstatError if it dies instead."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._stop()
                self._process = _started()
            assert self._process.stdin and self._process.stdout
            try:
                pickle.dump((container, bytes(data), number), self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except BaseException as error:
                self._stop()  # After an interrupt too, since its answer would be taken for the next file's.
                if isinstance(error, (EOFError, OSError, pickle.UnpicklingError)):
                    raise OptstatError("damaged: LIEF cannot read the tables for the loader") from None
                raise

    def _forget(self) -> None:
        """Start afresh, as a forked process must, without touching the process of its parent."""
        self._lock = threading.Lock()
        self._process = None

    def _stop(self) -> None:
        """End the process, if there is one."""
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # Leaving the block closes the pipes and waits.
                process.kill()


def _started() -> subprocess.Popen[bytes]:
    """Start a process that answers requests, and imports its modules from where this one does."""
    if find_spec("lief") is None:
        raise OptstatError("linked Mach-O and PE files need LIEF; get it with pip install lief")
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "optstat.code.containers.lief_worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


_WORKER = _Worker()


def macho_tables(data: memoryview, base: int) -> MachOTables:
    """Return the tables of the linked Mach-O file whose header is loaded at `base`."""
    tables: MachOTables = _WORKER.ask("macho", data, base)
    return tables


def pe_tables(data: memoryview, pointer_bytes: int) -> PeTables:
    """Return the tables of a PE file, whose addresses take `pointer_bytes` each."""
    tables: PeTables = _WORKER.ask("pe", data, pointer_bytes)
    return tables
