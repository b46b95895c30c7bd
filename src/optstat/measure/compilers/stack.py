"""Ask a compiler for the size of each function's stack frame, and read its report."""

import re
from pathlib import Path

from optstat.code.containers.image import Frame
from optstat.measure.compilers.corpus import Workload, is_assembly
from optstat.measure.compilers.systems import System

# gcc's -fstack-usage prints C++ signatures, which cannot be matched to symbols; its call graph has symbols.
_GCC_NODE = re.compile(
    r'^node: \{ title: "(?:.*?:)??([^":]+)" label: ".*\\n(\d+) bytes \((\w+)', re.MULTILINE
)
# A line of -fstack-usage starts with file:line:column:name in gcc, and file:line:name or file:name in clang.
_USAGE_LINE = re.compile(r"^.*?(:\d+:\d+)?:([^:\t]+)\t(\d+)\t(\w+)", re.MULTILINE)


def stack_flags(system: System, workload: Workload) -> list[str]:
    """Return the flags that make a compiler report each function's stack usage, such as `-fstack-usage`.

    Return [] if the compiler has no such flag, or if the source is assembly.
    """
    if is_assembly(workload):
        return []
    for first_version, flag in system.family.stack_usage_flags:
        if system.major_version >= first_version:
            return [flag]
    return []


def read_frames(folder: Path) -> dict[str, Frame]:
    """Return {function symbol: stack frame} from the .su and .ci files that a compile left in `folder`."""
    frames = {}
    for path in folder.rglob("*.su"):
        for from_gcc, name, size, kind in _USAGE_LINE.findall(path.read_text(errors="replace")):
            frames[name] = Frame(int(size), kind, has_return_address=bool(from_gcc))
    for path in folder.glob("*.ci"):
        for name, size, kind in _GCC_NODE.findall(path.read_text(errors="replace")):
            frames[name.removeprefix("*")] = Frame(int(size), kind, has_return_address=True)
    return frames
