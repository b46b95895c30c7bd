"""Find and run the outside programs that read or model code."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from optstat.model.scratch import temporary_copy

_TIMEOUT_SECONDS = 3600


class ToolError(Exception):
    """A ToolError says that an outside tool is missing or has failed.

    Callers leave out what the tool would have measured, and show the message as a warning.
    """


@cache
def llvm_tool(name: str) -> str:
    """Return the path of the newest installed version of an LLVM tool, or raise ToolError.

    The newest is taken because an older one lacks the newer processors.
    """
    folders = [*os.get_exec_path(), "/opt/rocm/llvm/bin"]
    numbered = (path for folder in folders for path in Path(folder).glob(f"{name}-[0-9]*"))
    candidates = {shutil.which(name, path=folder) for folder in folders} | set(map(shutil.which, numbered))
    if not (tools := sorted(map(str, filter(None, candidates)))):
        raise ToolError(f"{name} is not installed; it comes with LLVM, as in apt install llvm")
    return max(tools, key=_llvm_version) if len({os.path.realpath(tool) for tool in tools}) > 1 else tools[0]


@cache
def cuda_tool(name: str) -> str:
    """Return the path of a CUDA tool, or raise ToolError. A copy from NVIDIA's Python wheels is preferred."""
    wheels = find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or ()
    folders = [str(folder) for root in roots for folder in Path(root).glob("*/bin")]
    tool = shutil.which(name, path=os.pathsep.join([*folders, *os.get_exec_path(), "/usr/local/cuda/bin"]))
    if tool is None:
        raise ToolError(f'{name} is not installed; get it with pip install ".[cuda]"')
    return tool


def output_for(argv: Sequence[str], data: memoryview) -> str:
    """Run `argv` on a temporary file that holds `data`, and return what it prints.

    The bytes may be an archive's member, which has no file of its own. Raise ToolError if the tool fails.
    """
    with temporary_copy(data) as file:
        return output_of(argv, Path(file))


def output_of(argv: Sequence[str], path: Path) -> str:
    """Run `argv` on a file, and return what it prints. Raise ToolError if the tool fails."""
    file = str(path.absolute())
    done = subprocess.run(
        [*argv, file], capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
    )
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0].replace(file, "the file")[:200]
        raise ToolError(f"{Path(argv[0]).name} failed: {cause or f'exit status {done.returncode}'}")
    return done.stdout


def _llvm_version(tool: str) -> int:
    """Return the major version of LLVM that the tool reports, or 0 if it reports none."""
    version = re.search(
        r"LLVM version (\d+)", subprocess.run([tool, "--version"], capture_output=True, text=True).stdout
    )
    return int(version[1]) if version else 0
