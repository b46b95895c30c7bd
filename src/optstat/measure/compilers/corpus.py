"""Find what there is to compile in compilation databases, folders and source files."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.formats.reading.json_lines import parse_document
from optstat.formats.reading.request import path_text
from optstat.measure.compilers.flags import (
    ASSEMBLY_SUFFIXES,
    SOURCE_SUFFIXES,
    expand_response_files,
    harmless_flags,
    split_words,
)
from optstat.model.errors import OptstatError
from optstat.model.store.manifest import is_run
from optstat.model.text.wording import numbered

DATABASE = "compile_commands.json"
_COMPILED_SUFFIXES = (".o", ".a", ".so", ".obj")
# These words may stand before the compiler in a recorded command: a cache, a distributor, or variables.
_LAUNCHER = re.compile(r"(.*/)?(s?ccache|buildcache|distcc|icecc|gomacc|env|xcrun|zig)|\w+=.*")
_CXX_DRIVER = re.compile(r"\+\+(-[\d.]+)?$")


@dataclass(frozen=True)
class Workload:
    """A Workload is one source file, with the directory and the flags that it is compiled with."""

    module: str  # its name in the Run's tables
    source: Path
    argument: str  # how the command spells the source's path, which matters since `__FILE__` shows it
    directory: Path  # where the compiler runs
    flags: tuple[str, ...] = ()  # those that a compilation database recorded


@dataclass(frozen=True)
class Corpus:
    """A Corpus is a list of workloads, and the folder that their module names are relative to."""

    root: Path
    workloads: list[Workload]


def read_corpus(paths: Sequence[Path], suffixes: Sequence[str] = SOURCE_SUFFIXES) -> Corpus:
    """Return a Corpus of the source files to compile, each with its flags and a unique module name.

    Each of `paths` is a compile_commands.json, a folder or a source file. A folder without a
    compile_commands.json is searched for files with one of the `suffixes`.
    """
    if not paths:
        raise OptstatError(
            "there is nothing to compile: name a compile_commands.json, a folder or source files"
        )
    parts = [_corpus_at(path, suffixes) for path in paths]
    root = Path(os.path.commonpath([part.root for part in parts]))
    # A source may be compiled several times. Sorting by flags keeps the names if the database is reordered.
    workloads = sorted(
        {workload for part in parts for workload in part.workloads},
        key=lambda workload: (workload.source, workload.flags, workload.directory, workload.argument),
    )
    names = numbered([path_text(workload.source.relative_to(root).as_posix()) for workload in workloads])
    return Corpus(
        root, [replace(workload, module=name) for workload, name in zip(workloads, names, strict=True)]
    )


def _corpus_at(given: Path, suffixes: Sequence[str]) -> Corpus:
    """Return the source files to compile that one compilation database, folder or source file gives.

    A folder without a compile_commands.json is searched for files with one of the `suffixes`. The workloads'
    `module` names are left empty, for the caller to fill in.
    """
    path = Path(os.path.abspath(given))
    if not path.exists():
        raise OptstatError(f"{given}: No such file or directory")
    if (path / DATABASE).is_file():
        return _read_database(given / DATABASE)
    if path.is_dir():
        sources = list(_sources_under(path, suffixes))
        if not sources:
            raise OptstatError(f"{given}: holds no {DATABASE} and no sources ({' '.join(suffixes)})")
        return Corpus(path, [Workload("", source, str(source), Path.cwd()) for source in sources])
    if path.suffix.lower() == ".json":
        return _read_database(given)
    if path.suffix in _COMPILED_SUFFIXES:
        raise OptstatError(f"{given}: is compiled already; compare binaries with `optstat diff`")
    return Corpus(path.parent, [Workload("", path, str(path), Path.cwd())])


def _sources_under(root: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    """Yield the files below `root` whose names end in one of the `suffixes`.

    Hidden files and folders are skipped, and so are CMakeFiles folders and folders that hold a stored Run.
    """
    for folder, folders, files in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and name != "CMakeFiles" and not is_run(Path(folder, name))
        ]
        yield from (
            Path(folder, name)
            for name in files
            if name.endswith(tuple(suffixes)) and not name.startswith(".")
        )


def _read_database(path: Path) -> Corpus:
    """Read a compile_commands.json, and return its sources and flags with the project's root folder."""
    entries = parse_document(path) if path.stat().st_size else []
    if not isinstance(entries, list) or not entries:
        raise OptstatError(f"{path}: not a compilation database: expected a list of at least one entry")
    home = Path(os.path.abspath(path)).parent
    workloads = [
        _workload_of_entry(entry, home, f"{path}: entry {number}") for number, entry in enumerate(entries, 1)
    ]
    # A database lies in the project's root, or in a build folder just below it.
    common = Path(os.path.commonpath([workload.source.parent for workload in workloads]))
    for root in (home, home.parent):
        if common.is_relative_to(root) and root != root.parent:
            return Corpus(root, workloads)
    return Corpus(common, workloads)


def _workload_of_entry(entry: object, home: Path, place: str) -> Workload:
    """Return the source file and the flags of one entry of a compile_commands.json, as a Workload.

    The entry's compiler is left out, and so are flags that write files, such as `-o`. `home` is the folder of
    the JSON file. An invalid entry raises OptstatError, whose message starts with `place`.
    """
    if not isinstance(entry, dict) or not all(
        isinstance(entry.get(name), str) for name in ("directory", "file")
    ):
        raise OptstatError(f'{place}: needs "directory" and "file" as text')
    words = entry.get("arguments")
    if words is None and isinstance(entry.get("command"), str):
        words = split_words(entry["command"], f'{place}: "command"')
    if not words or not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise OptstatError(f'{place}: needs "command" as text, or "arguments" as a list of texts')
    if any("\0" in text for text in (*words, entry["directory"], entry["file"])):
        raise OptstatError(f"{place}: holds a NUL character")
    directory = Path(os.path.abspath(home / entry["directory"]))
    source = Path(os.path.abspath(directory / entry["file"]))

    while len(words) > 1 and _LAUNCHER.fullmatch(words[0]) and not words[1].startswith("-"):
        words = words[1:]
    compiler, arguments = words[0], list(expand_response_files(words[1:], directory))
    spellings = [
        word
        for word in arguments
        if not word.startswith("-") and os.path.abspath(directory / word) == str(source)
    ]
    flags = harmless_flags([word for word in arguments if word not in spellings], drop_inputs=True)
    if source.suffix == ".c" and _CXX_DRIVER.search(compiler):
        flags = ["-x", "c++", *flags]  # the new compiler may be a C driver
    return Workload("", source, spellings[0] if spellings else str(source), directory, tuple(flags))


def is_assembly(workload: Workload) -> bool:
    """Return whether the workload's source is assembly, going by its suffix."""
    return workload.source.suffix in ASSEMBLY_SUFFIXES
