"""Find and run the outside programs that read or model code."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_SECONDS = 3600


class ToolError(Exception):
    """A tool is missing or has failed. What it would have measured is absent, with this as the warning."""


@cache
def llvm_tool(name: str) -> str:
    """The newest that is installed, since an older one lacks the newer processors."""
    folders = [*os.get_exec_path(), "/opt/rocm/llvm/bin"]
    numbered = (path for folder in folders for path in Path(folder).glob(f"{name}-[0-9]*"))
    found = {shutil.which(name, path=folder) for folder in folders} | set(map(shutil.which, numbered))
    if not (tools := sorted(map(str, filter(None, found)))):
        raise ToolError(f"{name} is not installed; it comes with LLVM, as in apt install llvm")
    return max(tools, key=_llvm_version) if len({os.path.realpath(tool) for tool in tools}) > 1 else tools[0]


@cache
def cuda_tool(name: str) -> str:
    wheels = find_spec("nvidia")
    folders = [
        str(bin)
        for root in (wheels and wheels.submodule_search_locations) or ()
        for bin in Path(root).glob("*/bin")
    ]
    found = shutil.which(name, path=os.pathsep.join([*folders, *os.get_exec_path(), "/usr/local/cuda/bin"]))
    if found is None:
        raise ToolError(f'{name} is not installed; get it with pip install ".[cuda]"')
    return found


def output_for(argv: Sequence[str], data: memoryview) -> str:
    """What a tool prints for a file with these contents, which may be an archive's member."""
    with tempfile.NamedTemporaryFile(prefix="optstat-") as file:
        file.write(data)
        file.flush()
        done = subprocess.run(
            [*argv, file.name], capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0].replace(file.name, "the file")[:200]
        raise ToolError(f"{Path(argv[0]).name} failed: {cause or f'exit status {done.returncode}'}")
    return done.stdout


def _llvm_version(tool: str) -> int:
    found = re.search(
        r"LLVM version (\d+)", subprocess.run([tool, "--version"], capture_output=True, text=True).stdout
    )
    return int(found[1]) if found else 0
