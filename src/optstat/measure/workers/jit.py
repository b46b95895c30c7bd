"""python:FILE, a JIT of the user's (docs/versus.md has the protocol).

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

from optstat.measure.workers import SKIPPED, hide_counter_from_children, measuring, write_figures

_REPORTABLE = (
    *("compile_ns", "compile_ir_ns", "compile_pass_ns", "compile_jit_ns"),
    *("compile_ir_ops", "compile_ir_blocks", "compile_ir_values", "compile_pass_count"),
)


def _compiled(file: str, source: Path, figures: dict[str, int]) -> Any:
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


def _compile(file: str, source: Path, output: Path) -> None:
    figures: dict[str, int] = {}
    kernel = _compiled(file, source, figures)
    for name, value in getattr(kernel, "metrics", {}).items():
        if name not in _REPORTABLE:
            sys.exit(
                f"error: metrics may hold {', '.join(_REPORTABLE)}; report '{name}' with optstat.Recorder"
            )
        figures[name] = round(value)
    if code := getattr(kernel, "object_code", None):
        output.write_bytes(code)
    write_figures(output, figures)


def _fatal_on_error(function: Callable[[], Any], has_result: bool) -> Callable[[], Any]:
    """ctypes would print an exception from a callback, and go on."""

    def guarded() -> Any:
        try:
            result = function()
            return float(result) if has_result else None
        except BaseException as error:
            _print_error(error)
            os._exit(1)

    return guarded


def _run(file: str, source: Path, harness: str, mode: str, results: str) -> None:
    kernel = _compiled(file, source, {})
    members: list[Any] = []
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
    place = traceback.extract_tb(error.__traceback__)[-1]
    print(f"{place.filename}:{place.lineno}: error: {error!r}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    hide_counter_from_children()
    file, source, *rest = sys.argv[1:]
    try:
        if len(rest) == 1:
            _compile(file, Path(source), Path(rest[0]))
        else:
            _run(file, Path(source), *rest)
    except Exception as error:
        _print_error(error)
        sys.exit(1)
