"""Ask the linker which objects it really takes, and put them on its command line one by one."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from optstat.code.containers.archive import THIN_MAGIC, archive_members
from optstat.code.containers.detect import container_of
from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.measure.layouts.link_command import COMPILED_SUFFIXES, LinkCommand
from optstat.measure.process.processes import Launcher

# GNU ld prints `(ARCHIVE)MEMBER`, and gold and lld print `ARCHIVE(MEMBER)`.
_MEMBER = re.compile(r"\((.+?)\)(.+)|(.+?)\((.+)\)")
_DEBUG_OBJECT = ".debug.temp.o"  # With LTO, gcc saves each input's debug information beside that input.
_TIMEOUT_SECONDS = 60
STB_GLOBAL = 1

_Entry = tuple[Path, str | None]  # a file and None, or an archive and the name of a member


@dataclass(frozen=True)
class Arrangement:
    """An Arrangement is a link whose `objects` may be padded or reordered, between other words that stay."""

    before: tuple[str, ...]
    objects: tuple[tuple[str, ...], ...]  # Each is an input, with any words that must follow it.
    after: tuple[str, ...]
    rivals: frozenset[str] = frozenset()  # symbols that several objects define, and their order may decide


def as_recorded(command: LinkCommand) -> Arrangement:
    """Return the arrangement of a link's own inputs, with archives left whole. Its order must not change."""
    starts = list(command.inputs()) or [len(command.words)]
    pieces = (command.words[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
    return Arrangement(command.words[: starts[0]], tuple(pieces), ())


def asking(command: LinkCommand, launcher: Launcher, folder: Path) -> LinkCommand:
    """Return a command that also lists what it links, and keeps any objects that it compiles on the way.

    Those come from sources or from LTO. They go to `folder`, where the output must go too.
    """
    flags = ["-Wl,-t", "-Wl,-t"]  # GNU ld lists the members of archives only when it is asked twice.
    version = launcher.run(
        [command.words[0], "--version"], command.directory, command.variables, _TIMEOUT_SECONDS
    )
    is_clang = "clang" in version.output
    if not is_clang:
        flags += ["-save-temps", "-save-temps=obj", "-w"]  # The plugin for LTO knows only the first form.
    elif any(path.name.endswith(COMPILED_SUFFIXES) for path in command.inputs().values()):
        flags += ["-save-temps=obj", "-w"]
    lto_flags = [word for word in command.words if word.startswith(("-flto", "-fno-lto"))]
    if is_clang and lto_flags and lto_flags[-1] != "-fno-lto":
        flags.append(f"-Wl,-plugin-opt=obj-path={folder / 'lto.o'}")
    return command.with_words([*command.words, *flags])


def as_objects(command: LinkCommand, listing: str, root: Path, output: Path) -> Arrangement:
    """Return the arrangement that names each object of machine code in a link, in the linker's order.

    `listing` is what the command of `asking` printed as it linked `output`, beside which lie the objects
    that it kept. Members are copied there from the archives that lie below `root` or that the command names.
    The system's own stay in their archives, and so do those of one whose members cannot be told apart.
    """
    named, folder = command.inputs(), output.parent
    entries = _entries(listing, command.directory)
    for number, (path, _) in enumerate(entries):
        if path.name.endswith(_DEBUG_OBJECT):
            shutil.move(path, folder / f"{number}{_DEBUG_OBJECT}")
    compiled = sorted(path.resolve() for path in folder.iterdir())
    members: dict[_Entry, list[Path]] = {}
    for number, archive in enumerate(dict.fromkeys(path for path, member in entries if member)):
        if archive.is_relative_to(root.resolve()) or archive in named.values():
            taken = [member for path, member in entries if path == archive and member]
            copies = _extracted(archive, taken, folder / f"archive-{number}", output)
            members |= {(archive, name): copy for name, copy in copies.items()}
    own = {*named.values(), *compiled}
    paths = [path for entry in entries for path in members.get(entry) or [entry[0]] * (entry[0] in own)]
    definitions = {path: _definitions(path) for path in dict.fromkeys([*paths, *named.values(), *compiled])}
    objects = {path: names for path, names in definitions.items() if names is not None}

    opened = {archive for archive, _ in members}
    replaced = {
        at for at, path in named.items() if path in opened or container_of(_start_of(path)) != "archive"
    }
    libraries = {f"-l{name}" for path in opened for name in (path.stem.removeprefix("lib"), f":{path.name}")}
    for position, word in enumerate(command.words):
        if word.removeprefix("-Wl,") in libraries:
            replaced.add(position)
        elif word.startswith("-x"):  # The objects would be taken for sources.
            replaced |= {position, position + 1} if word == "-x" else {position}
    first = min(replaced, default=len(command.words))
    counts = Counter(name for names in objects.values() for name in names)
    return Arrangement(
        command.words[:first],
        tuple((str(path),) for path in objects),
        tuple(word for at, word in enumerate(command.words) if at > first and at not in replaced),
        rivals=frozenset(name for name, count in counts.items() if count > 1),
    )


def _entries(listing: str, directory: Path) -> list[_Entry]:
    """Return each input that a linker's `-t` lists, once, with members named as in their archives."""
    entries = list(dict.fromkeys(_listed(listing, directory)))
    # Of a thin archive's member, GNU ld prints only the path, and gold prints the path in place of the name.
    thin: dict[Path, _Entry] = {}
    for archive in dict.fromkeys(path for path, _ in entries):
        if _start_of(archive).startswith(THIN_MAGIC):
            names = (name for name, _ in archive_members(memoryview(archive.read_bytes())))
            thin |= {(archive.parent / name).resolve(): (archive, name) for name in names}
    return [thin.get((directory / (member or path)).resolve(), (path, member)) for path, member in entries]


def _listed(listing: str, directory: Path) -> Iterator[_Entry]:
    """Yield the input on each line of a linker's `-t`. Lines that name no file are other messages."""
    for line in listing.splitlines():
        parts = _MEMBER.fullmatch(line)
        if os.path.isfile(directory / line):
            yield (directory / line).resolve(), None
        elif parts and os.path.isfile(archive := directory / (parts[1] or parts[3])):
            yield archive.resolve(), parts[2] or parts[4]


def _extracted(archive: Path, names: list[str], folder: Path, output: Path) -> dict[str, list[Path]]:
    """Copy the named members of an archive to `folder`, and return their paths by name.

    Several members may have one name, as `a/util.c` and `b/util.c` have under CMake. Of these, those count
    that define a symbol of the linked `output`. Return nothing if that leaves a name without a member. The
    members of a thin archive are not copied.
    """
    paths: dict[str, list[Path]] = {name: [] for name in names}
    for number, (name, data) in enumerate(archive_members(memoryview(archive.read_bytes()))):
        if name in paths and data is None:
            paths[name].append((archive.parent / name).resolve())
        elif name in paths and data is not None:
            # The linker names an object's static functions after its file, unless the object has a name.
            paths[name].append(path := folder / str(number) / Path(name).name)
            path.parent.mkdir(parents=True)
            path.write_bytes(data)
    if namesakes := [name for name in names if len(paths[name]) > 1]:
        file = ElfFile(memoryview(output.read_bytes()))
        linked = set(file.symbols(file.find(elf.SHT_SYMTAB)).names)
        for name in namesakes:
            paths[name] = [
                path
                for path in paths[name]
                if linked.intersection(_definitions(path, only_strong=True) or ())
            ]
    return paths if all(paths.values()) else {}


def _start_of(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(64)


def _definitions(path: Path, *, only_strong: bool = False) -> list[str] | None:
    """Return the global symbols that an object defines, or None if the file is no object of machine code.

    With `only_strong`, those are left out that other objects may define too.
    """
    if not path.is_file() or container_of(_start_of(path)) != "elf":
        return None
    file = ElfFile(memoryview(path.read_bytes()))
    if file.type != elf.ET_REL or any(section.name.startswith(".gnu.lto_") for section in file.sections):
        return None
    symbols = file.symbols(file.find(elf.SHT_SYMTAB))
    is_global = symbols.binding == STB_GLOBAL if only_strong else symbols.binding != elf.STB_LOCAL
    is_defined = (is_global & (symbols.section != 0)).tolist()
    return [name for name, defined in zip(symbols.names, is_defined, strict=True) if defined]
