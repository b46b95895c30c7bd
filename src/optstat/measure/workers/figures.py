"""Measure a compile inside a worker program, and hand the figures back to optstat in a file."""

import ctypes
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SKIPPED = 77  # the exit status for a source that the compiler does not take
# Each of these metrics is the field at this place of `struct tally` in runtime/allocations.c.
ALLOCATION_METRICS = {"compile_alloc_count": 0, "compile_alloc_bytes": 2}


def figures_path(output: Path) -> Path:
    """Return the path of the file of metrics that belongs to the object file `output`."""
    return output.with_suffix(".figures")


def write_figures(output: Path, figures: dict[str, int]) -> None:
    """Write a compile's metrics as JSON beside its object file `output`."""
    figures_path(output).write_text(json.dumps(figures))


def hide_counter_from_children() -> None:
    """Unset LD_PRELOAD if it names optstat's allocation counter, so that child processes are not counted."""
    if "allocations.so" in os.environ.get("LD_PRELOAD", ""):
        del os.environ["LD_PRELOAD"]


@contextmanager
def measuring(figures: dict[str, int]) -> Iterator[None]:
    """Measure the `with` block, and store its wall time and CPU time in ns in `figures`.

    If optstat's allocation counter is loaded into this process, the block's memory allocations are stored
    too.
    """
    program = ctypes.CDLL(None)
    tally = (
        ctypes.POINTER(ctypes.c_int64).in_dll(program, "optstat_tally")
        if hasattr(program, "optstat_tally")
        else None
    )

    def readings() -> dict[str, int]:
        counts = {name: tally[place] for name, place in ALLOCATION_METRICS.items()} if tally else {}
        return {"compile_ns": time.perf_counter_ns(), "compile_cpu_ns": time.process_time_ns(), **counts}

    before = readings()
    yield
    figures |= {name: value - before[name] for name, value in readings().items()}
