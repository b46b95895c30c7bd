"""Turn LLVM bitcode into text, with the llvm-dis of the LLVM that wrote it where that can be found."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from optstat.code.tools import ToolError, llvm_tool, output_for
from optstat.model.errors import OptstatError

_PRODUCER_BYTES = 96  # The name of the program that wrote a bitcode file lies within this many first bytes.
_SIX_BIT_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
_VERSION_SECONDS = 10
# This runs in a process of its own, since a failed assertion in LLVM's reader ends the process.
_DISASSEMBLE = """
import sys, llvmlite.binding as llvm
try:
    sys.stdout.buffer.write(str(llvm.parse_bitcode(open(sys.argv[1], "rb").read())).encode())
except RuntimeError as error:
    sys.exit(" ".join(str(error).split()))
"""


def text_of_bitcode(data: memoryview, writers: Sequence[str] = ()) -> str:
    """Return the textual IR of a bitcode file. Raise OptstatError if no installed program can read it.

    `writers` has the paths of the programs that may have written it, likeliest first. An llvm-dis beside one
    of them is preferred.
    """
    errors = []
    for argv in _readers(_producer_version(data), writers):
        try:
            # The first line names the temporary file, and equal bitcode must give equal text.
            return re.sub(r"\A; ModuleID = .*", "; ModuleID = 'bitcode'", output_for(argv, data))
        except (ToolError, OSError) as error:
            errors.append(str(error).partition(": ")[2])
    if errors:
        raise OptstatError(f"cannot be read as bitcode: {errors[0]}")
    raise OptstatError(
        'LLVM bitcode needs llvm-dis or the llvm extra; install that with pip install ".[llvm]"'
    )


def _readers(version: int | None, writers: Sequence[str]) -> Iterator[list[str]]:
    """Yield the commands that print a bitcode file as text, best first. Each lacks the file's name.

    `version` is the major version of the LLVM that wrote the file, or None if that is unknown. An llvm-dis of
    that version comes first, since a newer one rewrites old IR. `writers` has the paths of programs beside
    which llvm-dis is looked for, before the PATH.
    """
    names = ["llvm-dis", f"llvm-dis-{version}"]
    folders = [str(path.parent) for writer in writers for path in (Path(writer).resolve(), Path(writer))]
    beside, on_path = (
        [tool for folder in places for name in names if (tool := shutil.which(name, path=folder))]
        for places in (folders, os.get_exec_path())
    )
    tools = dict.fromkeys(beside + on_path)
    matching = next((tool for tool in tools if version and _version_of(tool) == version), None)
    yield from ([tool, "-o", "-"] for tool in dict.fromkeys([matching, *beside]) if tool)
    if find_spec("llvmlite"):
        yield [sys.executable, "-P", "-c", _DISASSEMBLE]
    with suppress(ToolError):
        yield [llvm_tool("llvm-dis"), "-o", "-"]


def _producer_version(data: memoryview) -> int | None:
    """Return the major version of the LLVM that wrote some bitcode, or None if the file does not say.

    The file starts with a text such as `LLVM14.0.6`, in characters of 6 or 7 bits at no fixed position.
    """
    bits = int.from_bytes(data[:_PRODUCER_BYTES], "little")
    for width in (6, 7):
        for offset in range(width):
            codes = (bits >> start & (1 << width) - 1 for start in range(offset, _PRODUCER_BYTES * 8, width))
            text = "".join(_SIX_BIT_CHARACTERS[code] if width == 6 else chr(code) for code in codes)
            if version := re.search(r"LLVM(\d+)\.", text):
                return int(version[1])
    return None


@cache
def _version_of(tool: str) -> int | None:
    """Return the major version of LLVM that a tool reports, or None if it reports none or cannot be run."""
    try:
        answer = subprocess.run([tool, "--version"], capture_output=True, timeout=_VERSION_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(rb"LLVM version (\d+)", answer)
    return int(version[1]) if version else None
