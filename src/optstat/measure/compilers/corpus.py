"""Find what there is to compile in compilation databases, folders and source files."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.formats.reading.json_lines import parse_document
from optstat.formats.reading.request import path_text
from optstat.measure.compilers.cxx_modules import ModuleUse, link_modules
from optstat.measure.compilers.diagnostics import is_matched, without_matches, without_warnings
from optstat.measure.compilers.entry import Entry
from optstat.measure.compilers.flags import (
    ASSEMBLY_SUFFIXES,
    SOURCE_SUFFIXES,
    harmless_flags,
    output_named,
    with_their_values,
)
from optstat.measure.compilers.precompiled import headers_by_output, precompiles_header, with_plain_headers
from optstat.measure.compilers.profiles import reads_profile
from optstat.measure.compilers.splitting import expand_response_files, split_words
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
    output: str = ""  # how the recorded command spells its object file, or empty for STEM.o
    cxx_modules: ModuleUse | None = None  # None unless it provides or imports a C++20 module


@dataclass(frozen=True)
class Corpus:
    """A Corpus is a list of workloads, and the folder that their module names are relative to."""

    root: Path
    workloads: list[Workload]
    warnings: tuple[str, ...] = ()


def with_headers_as_text(workload: Workload) -> Workload:
    """Return a workload that reads the text of each precompiled header, which may fit no other compile."""
    entry = Entry(workload.source, workload.argument, workload.directory, workload.flags)
    return replace(workload, flags=with_plain_headers(entry, {}).flags)


def read_corpus(
    paths: Sequence[Path], suffixes: Sequence[str] = SOURCE_SUFFIXES, *, drop_flags: Sequence[str] = ()
) -> Corpus:
    """Return a Corpus of the source files to compile, each with its flags and a unique module name.

    Each of `paths` is a compile_commands.json, a folder or a source file. A folder without a
    compile_commands.json is searched for files with one of the `suffixes`. Recorded flags that match a
    shell-style pattern in `drop_flags` are left out.
    """
    if not paths:
        raise OptstatError(
            "there is nothing to compile: name a compile_commands.json, a folder or source files"
        )
    parts = [_corpus_at(path, suffixes) for path in paths]
    root = Path(os.path.commonpath([folder for folder, _ in parts]))
    recorded = [entry for _, entries in parts for entry in entries]
    headers = headers_by_output(recorded)
    # clang's builds may compile a module in two steps, of which the second starts from a .pcm file.
    entries = _distinct(
        [entry for entry in recorded if not precompiles_header(entry) and entry.source.suffix != ".pcm"]
        if any(entry.compiler for entry in recorded)
        else recorded
    )
    if not entries:
        raise OptstatError(f"{paths[0]}: only precompiles headers, so there is no code to compile")
    names = numbered([path_text(entry.source.relative_to(root).as_posix()) for entry in entries])
    portable = [
        with_plain_headers(
            replace(entry, flags=without_warnings(without_matches(entry.flags, drop_flags))), headers
        )
        for entry in entries
    ]
    workloads = [
        Workload(
            name, entry.source, entry.argument, entry.directory, entry.flags, _unusual_output(entry), use
        )
        for name, (entry, use) in zip(names, link_modules(portable), strict=True)
    ]
    flags = {flag for entry in entries for flag in with_their_values(entry.flags)} if drop_flags else ()
    unused = [pattern for pattern in drop_flags if not any(is_matched(flag, pattern) for flag in flags)]
    return Corpus(
        root, workloads, tuple(f"--drop-flag {pattern} matches no recorded flag" for pattern in unused)
    )


def _unusual_output(entry: Entry) -> str:
    """Return the object file that a recorded compile names, or "" for the default: a.o for a.c."""
    return "" if entry.output == f"{entry.source.stem}.o" else entry.output


def _distinct(entries: Sequence[Entry]) -> list[Entry]:
    """Return recorded compiles sorted by source and flags, with only one of those that give the same code.

    A source may be compiled several times. Sorting keeps the modules' names if the database is reordered.
    """
    distinct: dict[tuple[Path, tuple[str, ...], Path, str, str], Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.output):
        profile = entry.output if reads_profile(entry.flags) else ""
        distinct.setdefault((entry.source, entry.flags, entry.directory, entry.argument, profile), entry)
    return [distinct[key] for key in sorted(distinct)]


def _corpus_at(given: Path, suffixes: Sequence[str]) -> tuple[Path, list[Entry]]:
    """Return the root folder and the compiles that one compilation database, folder or source file gives.

    A folder without a compile_commands.json is searched for files with one of the `suffixes`.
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
        return path, [Entry(source, str(source), Path.cwd()) for source in sources]
    if path.suffix.lower() == ".json":
        return _read_database(given)
    if path.suffix in _COMPILED_SUFFIXES:
        raise OptstatError(f"{given}: is compiled already; compare binaries with `optstat diff`")
    return path.parent, [Entry(path, str(path), Path.cwd())]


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


def _read_database(path: Path) -> tuple[Path, list[Entry]]:
    """Read a compile_commands.json, and return the project's root folder and the recorded compiles."""
    entries = parse_document(path) if path.stat().st_size else []
    if not isinstance(entries, list) or not entries:
        raise OptstatError(f"{path}: not a compilation database: expected a list of at least one entry")
    home = Path(os.path.abspath(path)).parent
    compiles = [
        _parse_entry(entry, home, f"{path}: entry {number}") for number, entry in enumerate(entries, 1)
    ]
    # A database lies in the project's root, or in a build folder just below it.
    common = Path(os.path.commonpath([entry.source.parent for entry in compiles]))
    for root in (home, home.parent):
        if common.is_relative_to(root) and root != root.parent:
            return root, compiles
    return common, compiles


def _parse_entry(entry: object, home: Path, place: str) -> Entry:
    """Return the source file and the flags of one entry of a compile_commands.json, as an Entry.

    Flags that write files, such as `-o`, are left out. `home` is the folder of the JSON file.
    An invalid entry raises OptstatError, whose message starts with `place`.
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

    variables = {}
    while len(words) > 1 and _LAUNCHER.fullmatch(words[0]) and not words[1].startswith("-"):
        name, _, value = words[0].partition("=")
        variables[name], words = value, words[1:]
    compiler, arguments = words[0], expand_response_files(words[1:], directory, words[0])
    spellings = [
        word
        for word in arguments
        if not word.startswith("-") and os.path.abspath(directory / word) == str(source)
    ]
    flags = harmless_flags([word for word in arguments if word not in spellings], drop_inputs=True)
    if source.suffix == ".c" and _CXX_DRIVER.search(compiler):
        flags = ["-x", "c++", *flags]  # the new compiler may be a C driver
    flags += _include_flags(variables, is_c=source.suffix == ".c" and "c++" not in flags)
    argument = spellings[0] if spellings else str(source)
    return Entry(source, argument, directory, tuple(flags), output_named(arguments), compiler)


def _include_flags(variables: Mapping[str, str], *, is_c: bool) -> list[str]:
    """Return the flags that add the same include folders as the environment `variables`, such as CPATH, do.

    `is_c` says whether the source is C, and not C++. Return [] if no variable names a folder.
    """
    options = {"CPATH": "-I", "C_INCLUDE_PATH" if is_c else "CPLUS_INCLUDE_PATH": "-isystem"}
    return [
        f"{option}{folder or '.'}"
        for name, option in options.items()
        if variables.get(name)
        for folder in variables[name].split(":")
    ]


def is_assembly(workload: Workload) -> bool:
    """Return whether the workload's source is assembly, going by its suffix."""
    return workload.source.suffix in ASSEMBLY_SUFFIXES
