"""Run the user's own JIT for the system python:FILE. docs/versus.md describes what FILE must define.

Usage: jit FILE SOURCE OUTPUT to compile, or jit FILE SOURCE HARNESS MODE RESULTS to compile and run.
"""

import ctypes
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from optstat.measure.workers.figures import SKIPPED, hide_counter_from_children, measuring, write_figures


def _call_jit(file: str, source: Path, figures: dict[str, int]) -> Any:
    """Call `compile_kernel(source)` from the user's Python file `file`, and return its result.

    The time that the call takes is added to `figures`. This process exits if the file has no such function,
    or if the function raises NotImplementedError to say that it does not support the source.
    """
    sys.path.insert(0, os.path.dirname(file))
    compile_kernel = runpy.run_path(file).get("compile_kernel")
    if compile_kernel is None:
        sys.exit(f"error: {file} has no function compile_kernel")
    try:
        with measuring(figures):
            return compile_kernel(source)
    except NotImplementedError as reason:
        print(str(reason) or f"it does not take {source.name}", file=sys.stderr)
        sys.exit(SKIPPED)


def _compile_only(file: str, source: Path, output: Path) -> None:
    """Compile `source` with the user's JIT in the Python file `file`, without running the result.

    If the JIT provides object code, it is written to `output`. The compile's metrics, such as its time, go to
    a JSON file beside `output`.
    """
    # The many processes that only run a kernel do without the catalog.
    from optstat.model.catalog import COMPILE_COUNT_METRICS, COMPILE_PHASE_METRICS

    reportable = ("compile_ns", *COMPILE_PHASE_METRICS, *COMPILE_COUNT_METRICS)
    figures: dict[str, int] = {}
    kernel = _call_jit(file, source, figures)
    for name, value in getattr(kernel, "metrics", {}).items():
        if name not in reportable:
            sys.exit(
                f"error: metrics may hold {', '.join(reportable)}; report '{name}' with optstat.Recorder"
            )
        figures[name] = round(value)
    if code := getattr(kernel, "object_code", None):
        output.write_bytes(code)
    write_figures(output, figures)


def _fatal_on_error(function: Callable[[], Any], has_result: bool) -> Callable[[], Any]:
    """Wrap a Python function as a callback for C that ends the process if the function raises.

    ctypes would only print the exception and go on. With `has_result`, the callback returns a float.
    """

    def guarded() -> Any:
        try:
            result = function()
            return float(result) if has_result else None
        except BaseException as error:
            _print_error(error)
            os._exit(1)

    return guarded


def _compile_and_run(file: str, source: Path, harness: str, mode: str, results: str) -> None:
    """Compile `source` with the user's JIT in the Python file `file`, measure the kernel, and exit.

    `harness` is the path of optstat's shared library that calls and times kernels. `mode` tells it what to
    measure (`check`, `profile`, `cpu` or `wall`), and it writes the figures to the file `results`.
    """
    kernel = _call_jit(file, source, {})
    members: list[Any] = []  # of `struct kernel` in runtime/harness.c, in its order
    for name, result in (("optstat_setup", None), ("optstat_run", None), ("optstat_check", ctypes.c_double)):
        entry = getattr(kernel, name, None)
        if callable(entry) and not hasattr(entry, "argtypes"):
            entry = ctypes.CFUNCTYPE(result)(_fatal_on_error(entry, result is not None))
        members.append(entry)
    for name in ("optstat_flops", "optstat_moved_bytes"):
        amount = getattr(kernel, name, None)
        members.append(None if amount is None else ctypes.pointer(ctypes.c_uint64(amount)))
    addresses = (ctypes.c_void_p * len(members))(
        *(ctypes.cast(member, ctypes.c_void_p) for member in members)
    )
    sys.exit(ctypes.CDLL(harness).optstat_measure(addresses, mode.encode(), os.fsencode(results)))


def _print_error(error: BaseException) -> None:
    """Print an exception and the place that raised it on one line, as compilers print errors."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    print(f"{place.filename}:{place.lineno}: error: {error!r}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    hide_counter_from_children()
    file, source, *rest = sys.argv[1:]
    try:
        if len(rest) == 1:
            _compile_only(file, Path(source), Path(rest[0]))
        else:
            _compile_and_run(file, Path(source), *rest)
    except Exception as error:
        _print_error(error)
        sys.exit(1)
