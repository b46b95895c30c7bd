"""The standard tables and the columns that optstat itself measures.

A table's first metric is its headline. `optstat metrics` and docs/metrics.md are made from this file.
"""

from dataclasses import dataclass
from functools import partial

from optstat.model.columns import Column, Info, Metric
from optstat.model.registry import Registry

STATUSES = ("ok", "failed", "timeout", "wrong_result", "skipped", "missing")
FAILURES = ("failed", "timeout", "wrong_result")

_size = partial(Metric, unit="bytes", better="lower")
_count = partial(Metric, unit="count", better="lower")
_time = partial(Metric, unit="ns", better="lower", noisy=True)


@dataclass(frozen=True)
class StandardTable:
    keys: tuple[str, ...]
    columns: tuple[Column, ...]
    folded_in_diffs: tuple[str, ...] = ()


_OUTCOME = (
    Info("status", f"One of {', '.join(STATUSES)}. A row that is not ok has no metrics."),
    Info("message", "Why the status is not ok."),
    Info("command", "A shell command that repeats the compile."),
)

TABLES = {
    "function": StandardTable(
        ("module", "name"),
        (
            _size("code_bytes", description="Size of the symbol, plus its compiler-made pieces."),
            _count("inst_count", description="Instructions, less padding no-ops."),
            _size(
                "stack_bytes",
                aggregate="max",
                description="Stack frame, with the return address on x86; of the largest piece.",
            ),
            _size("cold_bytes", better=None, description="Part of code_bytes in .cold pieces."),
            _size("padding_bytes", better=None, description="Part of code_bytes that is no-ops."),
            _size(
                "undecoded_bytes",
                better=None,
                description="Part of code_bytes that is data, or does not decode.",
            ),
            Info("code_hash", "Stays when the function moves; changes with its code, callees or constants."),
            Info("demangled", "The C++ or Rust name, for people."),
            Info("match_name", "The name without Rust's hashes, which differ from build to build."),
            Info("aliases", "Other symbols of the same code, separated by spaces."),
            Info("pieces", "The symbols that were summed, each with its size."),
            Info("linkage", "global, local, comdat, or nameless for code that has no symbol."),
            Info("size_from", "symbol, unwind (a range of the unwind table), or estimated."),
            Info("stack_kind", "static, or dynamic where stack_bytes is only the fixed part."),
        ),
    ),
    "module": StandardTable(
        ("module",),
        (
            _size("text_bytes", description="Executable sections."),
            _size("data_bytes", description="Constant, writable and zeroed data, without unwind tables."),
            _size(
                "unattributed_bytes",
                better=None,
                description="Part of text_bytes in no function: gaps, stubs and unknown code.",
            ),
            _time("compile_ns", description="Wall time of the compile."),
            _time("compile_cpu_ns", description="User and system time of the compiler's processes."),
            _size(
                "peak_rss_bytes",
                aggregate="max",
                noisy=True,
                description="Peak resident memory of the compiler's largest process.",
            ),
            *_OUTCOME,
        ),
    ),
}

STANDARD = Registry(column for table in TABLES.values() for column in table.columns)
