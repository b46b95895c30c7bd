"""Make recorded compiles read the text of a header where the build read a precompiled one.

A precompiled header fits one compiler and one set of flags. Its text fits all, and is never out of date.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from optstat.measure.compilers.entry import Entry
from optstat.measure.compilers.flags import with_their_values

_HEADER_SUFFIXES = (".h", ".hh", ".hp", ".hpp", ".hxx", ".h++", ".H", ".tcc")
_PRECOMPILED_SUFFIXES = (".gch", ".pch")
_ONLY_FOR_PRECOMPILED = re.compile(r"-f(no-)?(pch-.*|validate-pch)|-verify-pch|-fallow-pch-with-.*")
# gcc and clang look for a precompiled form of the first included file only.
_EMPTY_FIRST_INCLUDE = ("-include", os.devnull)


def precompiles_header(entry: Entry) -> bool:
    """Return whether a recorded compile makes a precompiled header, and not an object file."""
    languages = [
        "".join(flag).removeprefix("-x") for flag in with_their_values(entry.flags) if flag[0][:2] == "-x"
    ]
    if "-emit-pch" in entry.flags or any(flag.startswith("-fmodule-header") for flag in entry.flags):
        return True
    return languages[-1].endswith("-header") if languages else entry.source.suffix in _HEADER_SUFFIXES


def headers_by_output(entries: Sequence[Entry]) -> dict[Path, Entry]:
    """Return {path of a precompiled header: the compile that makes it}, for the `entries`."""
    return {
        entry.path_of(entry.output or f"{entry.argument}.gch"): entry
        for entry in entries
        if precompiles_header(entry)
    }


def with_plain_headers(entry: Entry, headers: Mapping[Path, Entry]) -> Entry:
    """Return a copy of a recorded compile whose flags include each precompiled header as text.

    `headers` maps the build's precompiled headers to the compiles that make them. A precompiled header
    whose text cannot be found stays in the flags.
    """
    flags = _unforwarded(with_their_values(entry.flags))
    included = [flag[1] for flag in flags if flag[0] == "-include"]
    first: list[str] = []
    rest: list[str] = []
    needs_guard = False
    for flag in flags:
        if flag[0] == "-include-pch":
            # CMake names the header's text in a flag of its own.
            plain = entry.path_of(flag[1]).with_suffix("")
            if plain in map(entry.path_of, included):
                needs_guard = True
            elif (maker := headers.get(entry.path_of(flag[1]))) or os.path.isfile(plain):
                header = _spelling(maker, entry) if maker else os.path.splitext(flag[1])[0]
                first, needs_guard = [*first, "-include", header], True
            else:
                rest += flag
        elif flag[0] == "-include":
            text = _text_behind(flag[1], entry, flags, headers)
            rest += ["-include", text or flag[1]]
            needs_guard |= text is not None
        elif not _ONLY_FOR_PRECOMPILED.fullmatch(flag[-1]):
            rest += flag
    guard = _EMPTY_FIRST_INCLUDE if needs_guard else ()
    return replace(entry, flags=(*guard, *first, *rest))


def _spelling(header: Entry, reader: Entry) -> str:
    """Return the path by which the compile `reader` can include the source of the compile `header`.

    The build's own spelling is kept if both run in one directory, since `__FILE__` shows it.
    """
    return header.argument if header.directory == reader.directory else str(header.source)


def _unforwarded(flags: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Return `flags` with each way of writing `-include FILE` or `-include-pch FILE` made the plain one.

    Each item of `flags` is a flag with its value. The other ways are `-includeFILE`, `--include=FILE` and
    `-Xclang -include -Xclang FILE`.
    """
    plain: list[tuple[str, ...]] = []
    remaining = iter(flags)
    for flag in remaining:
        if flag in (("-Xclang", "-include"), ("-Xclang", "-include-pch")):
            plain.append((flag[1], next(remaining, ("",))[-1]))
        elif joined := re.fullmatch(r"(?:--include=|-include(?!-))(.+)", flag[0]):
            plain.append(("-include", joined[1]))
        else:
            plain.append(flag)
    return plain


def _text_behind(
    name: str, entry: Entry, flags: Sequence[tuple[str, ...]], headers: Mapping[Path, Entry]
) -> str | None:
    """Return the path of the header's text if `-include NAME` finds a precompiled header, and else None.

    The search covers the directory of `entry`, and the include folders in `flags`, each item of which is a
    flag with its value. `headers` maps precompiled headers to the compiles that make them.
    """
    searched = (re.fullmatch(r"-(?:I|iquote|isystem)(.+)", "".join(flag)) for flag in flags)
    folders = ["", *(match[1] for match in searched if match)]
    places = [entry.path_of(os.path.join(folder, name)) for folder in folders]
    for place in places:
        for precompiled in (Path(f"{place}{suffix}") for suffix in _PRECOMPILED_SUFFIXES):
            # gcc also takes a folder NAME.gch that holds several precompiled headers.
            made_from = headers.get(precompiled) or next(
                (header for output, header in headers.items() if output.parent == precompiled), None
            )
            if os.path.isfile(place) and (made_from or os.path.exists(precompiled)):
                return name
            if made_from:
                return _spelling(made_from, entry)
            if os.path.exists(precompiled):
                return name if any(map(os.path.isfile, places)) else None
        if os.path.isfile(place):
            break
    return None
