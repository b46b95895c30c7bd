"""Ask llvm-pdbutil for the source of each function of a PE file, from the line tables of its PDB.

Those tables have a block for each function, and leave inlined calls out, so they give the outermost frame.
"""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from optstat.code.containers.windows.pe_headers import PeFile
from optstat.code.debug.findings import Findings, Origin, Wanted
from optstat.code.debug.paths import SourceFile
from optstat.code.tools import llvm_tool, output_of

# The first string of a compile's record is its directory, and the third is its source.
_COMPILE = re.compile(r"LF_BUILDINFO .*\n +\S.*?: `(.*)`\n.*\n +\S.*?: `(.*)`$", re.MULTILINE)
_OBJECT = re.compile(r"^ *Mod \d+ \| `(.*)`: *$", re.MULTILINE)
_FILE_OR_BLOCK = re.compile(
    r"^(?: *(\S.*) \((?:no checksum|[\w-]+: [0-9A-F]*)\)$| +(\d{4}):([0-9A-F]{8})-[0-9A-F]{8}, line)",
    re.MULTILINE,
)


def look_up_in_pdb(data: memoryview, pdb: Path, code: Sequence[Wanted], variable_count: int) -> Findings:
    """Return where this code of the PE file `data` comes from. A PDB does not say that of variables."""
    listing = output_of([llvm_tool("llvm-pdbutil"), "dump", "-l", "--ids"], pdb)
    compiles = [SourceFile(source, directory, source) for directory, source in _COMPILE.findall(listing)]
    by_stem: dict[str, list[SourceFile]] = {}
    for each in compiles:
        by_stem.setdefault(_stem(each.path), []).append(each)
    sections = dict(enumerate((section.address for section in PeFile(data).sections), 1))
    origins: dict[int, Origin] = {}
    _, *parts = _OBJECT.split(listing)
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        rows = _FILE_OR_BLOCK.findall(text)
        unit = _unit_of(name, {path for path, _, _ in rows if path}, by_stem.get(_stem(name), []))
        file = None
        for path, section, offset in rows:
            if path:
                file = unit._replace(path=path)
            elif int(section) in sections:
                # A function that includes another file has several blocks, of which its own is the first.
                origins.setdefault(sections[int(section)] + int(offset, 16), Origin(file, unit))
    return Findings(
        [origins.get(piece.address, Origin()) for piece in code],
        [Origin()] * variable_count,
        list(dict.fromkeys(each.directory for each in compiles)),
    )


def _stem(path: str) -> str:
    """Return what a source and its object have in common: `util` for `src/util.c` and `util.c.obj`."""
    return PureWindowsPath(path).name.partition(".")[0].lower()


def _unit_of(name: str, paths: set[str], namesakes: Sequence[SourceFile]) -> SourceFile:
    """Return the source of the object `name`, which has lines of `paths`, or else the object's own name."""
    listed = [
        each for each in namesakes if each.resolved in {each._replace(path=path).resolved for path in paths}
    ]
    fitting = listed or namesakes
    return fitting[0] if len(set(fitting)) == 1 else SourceFile(PureWindowsPath(name).name, "", "")
