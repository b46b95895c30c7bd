"""Get the GPU code out of an nvcc compile, with what ptxas reports about each kernel."""

import re
from dataclasses import dataclass
from pathlib import Path

from optstat.model.catalog import SPILL_METRICS

_PATTERN_BY_METRIC = {
    "stack_bytes": r"(\d+) bytes stack frame",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
    "registers": r"Used (\d+) registers",
    "shared_bytes": r"(\d+) bytes smem",
}
_DEVICE_ONLY_FLAGS = {"-cubin", "--cubin", "-ptx", "--ptx"}
# The low byte of an ELF file's type, and its value in a linked file.
_ELF_TYPE, _LINKED = slice(16, 17), b"\x02"
_LOG = "nvcc.log"


@dataclass(frozen=True)
class DeviceCode:
    """A DeviceCode holds the GPU code of one CUDA source, and ptxas's figures for its functions."""

    code: bytes  # a cubin, or PTX where no GPU was named
    figures: dict[str, dict[str, int | None]]  # by function, and then by metric
    warnings: list[str]


def keeping_device_code(argv: list[str], folder: Path) -> list[str]:
    """Return the nvcc command `argv`, changed to leave its GPU code and a log file in `folder`.

    The log has all of standard error, including the register and spill counts from ptxas, the GPU assembler.
    These go to a file because optstat captures only the start of a command's output. Errors are still
    printed.
    """
    if _DEVICE_ONLY_FLAGS & set(argv):
        argv = [word for word in argv if word != "-c"]
    logged = '"$@" 2>"$0"; status=$?; grep -v "^ptxas info" "$0" >&2; exit $status'
    return [
        "sh",
        "-c",
        logged,
        str(folder / _LOG),
        *argv,
        "-Xptxas",
        "-v",
        "--keep",
        "--keep-dir",
        str(folder),
    ]


def device_code(folder: Path, output: Path) -> DeviceCode:
    """Return the GPU code that an nvcc compile left in `folder`, with the metrics that ptxas logged for it.

    If nvcc compiled for several GPU architectures, the newest is taken. If `folder` has no cubin or PTX file,
    the code is read from `output`, the compile's own output file.
    """
    files = (
        sorted(folder.glob("*.cubin"), key=_gpu_of) or sorted(folder.glob("*.ptx"), key=_gpu_of) or [output]
    )
    warnings = []
    if len(files) > 1:
        warnings.append(f"of the GPUs that were compiled for, only sm_{_gpu_of(files[-1])} is measured")
    log = (folder / _LOG).read_text(errors="replace")
    code = files[-1].read_bytes()
    parts = re.split(r"Compiling entry function '.*' for 'sm_(\d+)", log)
    gpus, reports = parts[1::2], parts[::2]
    newest = max(gpus, key=int, default=None)
    figures: dict[str, dict[str, int | None]] = {}
    # The text before the first kernel names no GPU, and is always read.
    for gpu, text in zip([newest, *gpus], reports, strict=True):
        if gpu == newest:
            figures |= _figures_in(text, code)
    return DeviceCode(code, figures, warnings)


def _figures_in(text: str, cubin: bytes) -> dict[str, dict[str, int | None]]:
    """Parse ptxas's log `text` for one kernel, and return {function name: {metric name: value}}.

    The result covers the kernel and the functions that it calls, and a value is None if it is unknown. A
    called function that has no section of its own in the binary `cubin` is part of the kernel's code, so its
    register spills are added to the kernel's.
    """
    pieces = re.split(r"Function properties for (\S+)", text)
    reported = {name: _metrics_in(report) for name, report in zip(pieces[1::2], pieces[2::2], strict=True)}
    inside = [metrics for name, metrics in reported.items() if f".text.{name}\0".encode() not in cubin]
    figures: dict[str, dict[str, int | None]] = {name: {**metrics} for name, metrics in reported.items()}
    for name, metrics in reported.items():
        if "registers" not in metrics:  # Only kernels have a count of registers.
            continue
        kernel = figures[name]
        for metric in SPILL_METRICS:
            kernel[metric] = sum(function.get(metric, 0) for function in (metrics, *inside))
        if cumulative := re.search(r"(\d+) bytes cumulative stack size", text):
            kernel["stack_bytes"] = int(cumulative[1])
        elif any(function.get("stack_bytes") for function in inside):
            kernel["stack_bytes"] = None  # ptxas gives no total for a kernel that recurses.
        # ptxas says nothing of shared memory that a kernel lacks, or that is not yet linked.
        kernel.setdefault("shared_bytes", 0 if cubin[_ELF_TYPE] == _LINKED else None)
    return figures


def _metrics_in(report: str) -> dict[str, int]:
    """Return the metrics that ptxas's report on one function states, by name."""
    matches = {metric: re.search(pattern, report) for metric, pattern in _PATTERN_BY_METRIC.items()}
    return {metric: int(match[1]) for metric, match in matches.items() if match}


def _gpu_of(path: Path) -> int:
    """Return the number of the GPU architecture in a file's name, such as 90 for sm_90, or 0 without one."""
    numbers = re.findall(r"(?:sm|compute)_(\d+)", path.name)
    return int(numbers[-1]) if numbers else 0
