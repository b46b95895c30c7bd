"""Programs in which a compiler runs in process. They start once per sample, so they import little."""

import ctypes
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SKIPPED = 77  # the exit status for a source that the compiler does not take
ALLOCATION_METRICS = {"compile_alloc_count": 0, "compile_alloc_bytes": 2}  # places in the counter's tally


def figures_path(output: Path) -> Path:
    return output.with_suffix(".figures")


def write_figures(output: Path, figures: dict[str, int]) -> None:
    figures_path(output).write_text(json.dumps(figures))


def hide_counter_from_children() -> None:
    if "allocations.so" in os.environ.get("LD_PRELOAD", ""):
        del os.environ["LD_PRELOAD"]


@contextmanager
def measuring(figures: dict[str, int]) -> Iterator[None]:
    """Adds the time of the block and, if the allocation counter was preloaded, what it allocated."""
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
