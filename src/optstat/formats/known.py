"""List the input formats, each with the module that recognises and reads it."""

from enum import Flag, auto
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from optstat.formats.reading.marks import Format


class Content(Flag):
    """A Content is a broad kind of input, which shows before any reader is imported."""

    FOLDER = auto()
    BINARY = auto()
    JSON = auto()
    TEXT = auto()


class Reader(NamedTuple):
    """A Reader names a module below `optstat.formats` that has `read(request) -> list[Run]` and a Format.

    The module is imported only when its mark is tried, and the readers of an input's `content` are tried
    first. `declared_as` names the Format in a module that has several, and `declared_in` the module that
    holds it apart from a reader that is slow to import.
    """

    module_name: str
    content: Content
    declared_as: str = "FORMAT"
    declared_in: str | None = None

    @property
    def module(self) -> ModuleType:
        """The reader's module."""
        return import_module(f"optstat.formats.{self.module_name}")

    @property
    def format(self) -> Format:
        """What the reader's module declares about its format."""
        home = import_module(f"optstat.formats.{self.declared_in or self.module_name}")
        declared: Format = getattr(home, self.declared_as)
        return declared


# The keys are the names that --from takes. Of two formats that recognise an input, the first reads it.
FORMATS = {
    "run": Reader("stored", Content.FOLDER | Content.JSON),
    "amd-counters": Reader("counters.amd", Content.FOLDER | Content.TEXT),
    "jit-disasm": Reader("dotnet.jit_disasm", Content.FOLDER | Content.TEXT),
    "binary": Reader("code_files", Content.FOLDER | Content.BINARY | Content.TEXT, declared_in="code_marks"),
    "iree": Reader("iree.run", Content.BINARY),
    "perf-data": Reader("cpu_profiles.perf_data", Content.BINARY),
    "callgrind": Reader("cpu_profiles.callgrind", Content.TEXT),
    "lit": Reader("results.lit", Content.JSON),
    "nvbench": Reader("results.nvbench", Content.JSON),
    "pytest-benchmark": Reader("results.pytest_benchmark", Content.JSON),
    "pyperf": Reader("harnesses.pyperf", Content.JSON),
    "google-benchmark": Reader("results.google_benchmark", Content.JSON),
    "hyperfine": Reader("results.hyperfine", Content.JSON),
    "llvm-stats": Reader("results.llvm_stats", Content.FOLDER | Content.JSON),
    "jmh": Reader("harnesses.jmh", Content.JSON),
    "benchmarkdotnet": Reader("harnesses.benchmarkdotnet", Content.JSON),
    "criterion": Reader("harnesses.criterion", Content.FOLDER | Content.JSON),
    "cargo-bench": Reader("harnesses.cargo_bench", Content.TEXT),
    "go": Reader("results.go", Content.TEXT),
    "superpmi": Reader("dotnet.superpmi", Content.TEXT),
    "choir": Reader("choir.reader", Content.JSON),
    "tiny-profiling": Reader("choir.tiny_profiling", Content.JSON),
    "rocprof-json": Reader("traces.rocprof_trace", Content.JSON, "JSON_FORMAT"),
    "rocprof-csv": Reader("traces.rocprof_trace", Content.FOLDER | Content.TEXT, "CSV_FORMAT"),
    "ncu": Reader("counters.ncu", Content.TEXT),
    "perf-stat": Reader("counters.perf_stat", Content.JSON | Content.TEXT),
    "time-trace": Reader("traces.time_trace", Content.JSON),
    "mlir-timing": Reader("traces.mlir_timing", Content.JSON),
    "ptx": Reader("code_files", Content.TEXT, "PTX_FORMAT", declared_in="code_marks"),
    "llvm-ir": Reader(
        "code_files", Content.BINARY | Content.TEXT, "LLVM_IR_FORMAT", declared_in="code_marks"
    ),
    "vyre": Reader("code_files", Content.JSON, "VYRE_FORMAT", declared_in="code_marks"),
    "report": Reader("protocol.reader", Content.JSON | Content.TEXT),
    "perf-script": Reader("cpu_profiles.perf_script", Content.TEXT),
    "jmh-csv": Reader("harnesses.jmh_csv", Content.TEXT),
    "benchmarkdotnet-csv": Reader("harnesses.benchmarkdotnet_csv", Content.TEXT),
    "criterion-csv": Reader("harnesses.criterion_csv", Content.TEXT),
    "google-benchmark-csv": Reader("results.google_benchmark_csv", Content.TEXT),
    "hyperfine-csv": Reader("results.hyperfine_csv", Content.TEXT),
    "nsys-stats": Reader("traces.nsys_stats", Content.TEXT),
    "rocprof-stats": Reader("traces.rocprof_stats", Content.TEXT),
    "csv": Reader("plain.table", Content.TEXT),
    "folded": Reader("cpu_profiles.folded", Content.TEXT),
}
