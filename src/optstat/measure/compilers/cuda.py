"""nvcc: the GPU code of a compile, and what ptxas says of each kernel."""

import re
from dataclasses import dataclass
from pathlib import Path

from optstat.model.catalog import SPILL_METRICS

_FIGURES = {
    "stack_bytes": r"(\d+) bytes stack frame",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
    "registers": r"Used (\d+) registers",
    "shared_bytes": r"(\d+) bytes smem",
}
_OWN_ACTIONS = {"-cubin", "--cubin", "-ptx", "--ptx"}
_LINKED = b"\x02"  # the ELF type
_LOG = "nvcc.log"


@dataclass(frozen=True)
class DeviceCode:
    code: bytes  # a cubin, or PTX where no GPU was named
    figures: dict[str, dict[str, int | None]]  # by function
    warnings: list[str]


def keeping_device_code(argv: list[str], folder: Path) -> list[str]:
    """The log goes to a file too, since only the start of a command's output is kept."""
    if _OWN_ACTIONS & set(argv):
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
    """Of several GPUs, the newest."""
    files = (
        sorted(folder.glob("*.cubin"), key=_gpu_of) or sorted(folder.glob("*.ptx"), key=_gpu_of) or [output]
    )
    warnings = [f"of the GPUs that were compiled for, only sm_{_gpu_of(files[-1])} is measured"] * (
        len(files) > 1
    )
    log = (folder / _LOG).read_text(errors="replace")
    code, figures = files[-1].read_bytes(), dict[str, dict[str, int | None]]()
    parts = re.split(r"Compiling entry function '.*' for 'sm_(\d+)", log)
    newest = max(parts[1::2], key=int, default=None)
    for gpu, text in zip([newest, *parts[1::2]], parts[::2], strict=True):
        if gpu == newest:
            figures |= _figures_in(text, code)
    return DeviceCode(code, figures, warnings)


def _figures_in(text: str, cubin: bytes) -> dict[str, dict[str, int | None]]:
    """Of one kernel and the functions that it calls. One without a section lies inside the kernel."""
    pieces = re.split(r"Function properties for (\S+)", text)
    found = {
        name: {metric: int(n[1]) for metric, pattern in _FIGURES.items() if (n := re.search(pattern, report))}
        for name, report in zip(pieces[1::2], pieces[2::2], strict=True)
    }
    inside = [own for name, own in found.items() if f".text.{name}\0".encode() not in cubin]
    figures: dict[str, dict[str, int | None]] = {name: {**own} for name, own in found.items()}
    for name, own in found.items():
        if "registers" in own:
            figures[name] |= {
                m: own.get(m, 0) + sum(other.get(m, 0) for other in inside) for m in SPILL_METRICS
            }
            if whole := re.search(r"(\d+) bytes cumulative stack size", text):
                figures[name]["stack_bytes"] = int(whole[1])
            elif any(other.get("stack_bytes") for other in inside):
                figures[name]["stack_bytes"] = None  # it recurses
            # ptxas says nothing of shared memory that a kernel lacks, or that is not yet linked.
            figures[name].setdefault("shared_bytes", 0 if cubin[16:17] == _LINKED else None)
    return figures


def _gpu_of(path: Path) -> int:
    return int(["0", *re.findall(r"(?:sm|compute)_(\d+)", path.name)][-1])
