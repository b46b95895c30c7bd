"""Find the functions that a link took from static libraries outside the project, such as libc.a."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from optstat.code.containers.archive import archive_members
from optstat.code.containers.detect import container_of
from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import mapped
from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Link
from optstat.model.errors import OptstatError

# A function is known by its symbol and its size, since a project may use a name that a library has too.
Body = tuple[str, int]

_TIMEOUT_SECONDS = 60
_KEPT_FILES = 512
_LONGEST_SCRIPT = 4096
_FLAGS_FOR_STATIC = ("-static", "-Bstatic", "-dn", "-non_shared")
_FLAGS_FOR_DYNAMIC = ("-Bdynamic", "-dy", "-call_shared")
_START_FILE = re.compile(r"\w*crt\w*\.o")


def outside_bodies(launcher: Launcher, link: Link, root: Path) -> set[Body]:
    """Return the functions of a link's static libraries and start files that lie outside the tree `root`."""
    inputs = {Path(os.path.realpath(path)) for path in _static_inputs(_linker_words(launcher, link), link)}
    return {
        body
        for path in inputs
        if path.is_file() and not path.is_relative_to(root)
        for body in _bodies_in(path, path.stat().st_mtime_ns)
    }


def _linker_words(launcher: Launcher, link: Link) -> list[str]:
    """Return the arguments that the driver gives to the linker, or the driver's own if it does not tell."""
    outcome = launcher.run([*link.argv, "-###"], link.directory, link.variables, _TIMEOUT_SECONDS)
    commands = [line for line in outcome.output.splitlines() if line.startswith(" ") and "-L" in line]
    with suppress(ValueError, IndexError):
        return shlex.split(commands[-1])
    return [part for word in link.argv for part in word.removeprefix("-Wl,").split(",")]


def _static_inputs(words: Sequence[str], link: Link) -> Iterator[Path]:
    """Yield the archives and start files that a linker's arguments name, directly or with `-l`."""
    joined = [
        word + after if word in ("-L", "-l") else word
        for word, after in zip(words, [*words[1:], ""], strict=True)
    ]
    folders = [link.directory / word[2:] for word in joined if word.startswith("-L")]
    is_static = False
    for word in joined:
        if word in _FLAGS_FOR_STATIC + _FLAGS_FOR_DYNAMIC:
            is_static = word in _FLAGS_FOR_STATIC
        elif word.startswith("-l"):
            suffixes = (".a",) if is_static else (".so", ".a")
            names = [word[3:]] if word.startswith("-l:") else [f"lib{word[2:]}{end}" for end in suffixes]
            candidates = (folder / name for folder in folders for name in names)
            if (found := next(filter(os.path.isfile, candidates), None)) and found.suffix == ".a":
                yield found
        elif not word.startswith("-") and (
            word.endswith((".a", ".rlib")) or _START_FILE.fullmatch(Path(word).name)
        ):
            yield link.directory / word


@lru_cache(_KEPT_FILES)
def _bodies_in(path: Path, version: int) -> frozenset[Body]:
    """Return the functions of an object, an archive, or the archives that a linker script lists."""
    bodies: set[Body] = set()
    with suppress(OSError, ValueError, OptstatError):
        data = mapped(path)
        if container_of(data) is None and len(data) < _LONGEST_SCRIPT:  # glibc's libm.a is such a script.
            listed = {Path(os.fsdecode(name)) for name in re.findall(rb"/[^\s()]+\.a\b", data)} - {path}
            return frozenset(body for archive in listed for body in _bodies_in(archive, version))
        members = [member for _, member in archive_members(data)] if path.suffix != ".o" else [data]
        for member in members:
            if member is not None and container_of(member) == "elf":
                file = ElfFile(member)
                table = file.symbols(file.find(elf.SHT_SYMTAB))
                defined = ((table.type == elf.STT_FUNC) | (table.type == elf.STT_IFUNC)) & (table.section > 0)
                bodies.update((table.names[index], int(table.size[index])) for index in defined.nonzero()[0])
    return frozenset(bodies)
