"""Find out which sources of a corpus provide and import C++20 modules.

A compiled module interface fits one compiler and one set of flags, and the build keeps it in the user's tree.
So the build's flags for modules are removed here, and each system compiles the interfaces for itself.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.measure.compilers.entry import Entry
from optstat.measure.compilers.flags import INTERFACE_SUFFIXES, with_their_values

_CXX_SUFFIXES = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", *INTERFACE_SUFFIXES)
# A file @NAME.modmap is still among the flags if CMake has not written it yet.
_MODULE_FLAG = re.compile(
    r"""-fmodules-ts | -fmodule-mapper=.* | -fmodule-file=[\w.:]+=.* | -fprebuilt-module-path=.*
    | --precompile | -fmodule-only | -f(no-)?(experimental-)?modules-reduced-bmi | -M(no-)?modules
    | @.*\.modmap""",
    re.VERBOSE,
)
_MAY_DECLARE = re.compile(rb"module(?:\s+[\w.]+\s*(?::\s*[\w.]+\s*)?|\s*);")
_COMMENT_OR_STRING = re.compile(
    r'//[^\n]*|/\*.*?\*/|R"([^\s()\\]{0,16})\(.*?\)\1"|"(?:\\.|[^"\\\n])*"', re.DOTALL
)
_DECLARATION = re.compile(r"(?m)(?:^|;)[ \t]*(export\s+)?module\s+([\w.]+)\s*(?::\s*([\w.]+)\s*)?(?=;|\[\[)")
_IMPORT = re.compile(r"(?m)(?:^|;)[ \t]*(?:export\s+)?import\b\s*(:?)\s*([\w.]+)\s*(?=;|\[\[)")


@dataclass(frozen=True)
class Interface:
    """An Interface is the source of a module that other sources import, with the flags that compile it."""

    name: str  # as in `import NAME;`, or MODULE:PARTITION
    entry: Entry
    needs: tuple[str, ...]  # the names of the modules that it imports, directly or not


@dataclass(frozen=True)
class ModuleUse:
    """A ModuleUse says what one source file has to do with C++20 modules."""

    provides: str | None = None  # the name under which others import it; None if they cannot
    imports: tuple[Interface, ...] = ()  # direct or not, each after those that it needs
    prebuilt: tuple[tuple[str, str], ...] = ()  # (name, compiled file) of imports that the corpus lacks


@dataclass(frozen=True)
class _Unit:
    """A _Unit is a C++ source, with what its text and its recorded flags say about modules."""

    entry: Entry  # without its flags for modules
    provides: str | None
    imports: tuple[str, ...]  # the names of the modules that its text imports
    listed: tuple[str, ...]  # the names of those that its flags list, which it may or may not import
    compiled: dict[str, str]  # the build's file for each module or header unit, by name
    is_modular: bool


def link_modules(entries: Sequence[Entry]) -> list[tuple[Entry, ModuleUse | None]]:
    """Return each recorded compile without the build's flags for C++20 modules, and its use of modules.

    The result is in the order of `entries`. The use is None for a source that needs no modules.
    """
    units = list(map(_unit_of, entries))
    built = {unit.entry.path_of(unit.entry.output) for unit in units if unit.provides}
    units = (
        [replace(unit, entry=_without_module_files(unit.entry, built)) for unit in units] if built else units
    )
    providers: dict[str, list[_Unit]] = {}
    for unit in units:
        if unit.provides:
            providers.setdefault(unit.provides, []).append(unit)
    closures: dict[Entry, dict[str, Interface]] = {}

    def imports_of(unit: _Unit) -> dict[str, Interface]:
        """Return the interfaces that `unit` imports, directly or not, by name and in the order to compile."""
        if unit.entry not in closures:
            closure = closures[unit.entry] = {}  # It is stored first, so that a circle of imports ends.
            for name in (*unit.imports, *unit.listed):
                if name in providers and name != unit.provides and name not in closure:
                    provider = _nearest(providers[name], unit.entry)
                    # A list that all compiles share also names the modules that import this one.
                    if name not in unit.imports and unit.provides in (*provider.imports, *provider.listed):
                        continue
                    needed = dict(imports_of(provider))
                    closure.update({other: needed[other] for other in needed if other not in closure})
                    closure[name] = Interface(name, provider.entry, tuple(needed))
        return closures[unit.entry]

    def use_of(unit: _Unit) -> ModuleUse | None:
        """Return what `unit` provides and imports, or None if it needs no modules."""
        if not unit.is_modular:
            return None
        prebuilt = tuple(sorted(item for item in unit.compiled.items() if item[0] not in providers))
        return ModuleUse(unit.provides, tuple(imports_of(unit).values()), prebuilt)

    return [(unit.entry, use_of(unit)) for unit in units]


def _without_module_files(entry: Entry, files: Collection[Path]) -> Entry:
    """Return a copy of a recorded compile without each `-fmodule-file=FILE` that names one of `files`."""
    kept = (
        flag
        for flag in entry.flags
        if not (flag.startswith("-fmodule-file=") and entry.path_of(flag.partition("=")[2]) in files)
    )
    return replace(entry, flags=tuple(kept))


def _nearest(providers: Sequence[_Unit], importer: Entry) -> _Unit:
    """Return the one of several compiles of a module whose object file lies nearest to the importer's."""
    target = importer.path_of(importer.output)
    return max(
        providers, key=lambda unit: len(os.path.commonpath([target, unit.entry.path_of(unit.entry.output)]))
    )


def _unit_of(entry: Entry) -> _Unit:
    """Read the source and the flags of a recorded compile, and return what they say about modules."""
    # To clang, -fmodules means its own modules of headers.
    is_gcc_switch = "-fmodules" in entry.flags and re.search(r"\bg(cc|\+\+)|\bc\+\+$", entry.compiler)
    kept, removed = list[str](), list[str]()
    for flag in with_their_values(entry.flags):
        if "".join(flag) == "-xc++-module":
            kept += ["-x", "c++"]
        elif _MODULE_FLAG.fullmatch(flag[0]) or (is_gcc_switch and flag[0] == "-fmodules"):
            removed += flag
        else:
            kept += flag
    if not (removed or entry.source.suffix in _CXX_SUFFIXES or "c++" in kept):
        return _Unit(entry, None, (), (), {}, is_modular=False)
    code = _code_of(entry.source, is_likely_modular=bool(removed))
    declared = _DECLARATION.search(code)
    is_exported, module, partition = declared.groups() if declared else (None, None, None)
    imports = [f"{module}:{name}" if colon else name for colon, name in _IMPORT.findall(code)]
    provides = f"{module}:{partition}" if partition else module if is_exported else None
    if module and not provides:
        imports.insert(0, module)  # A module's implementation imports its interface.
    mapped = dict(_mapped_modules(entry, removed))
    is_modular = bool(module or imports or mapped or re.search(r"(?m)^\s*(export\s+)?import\s*[<;]", code))
    compiled = mapped or dict(_modules_in_folders(entry, removed) if is_modular else ())
    return _Unit(
        replace(entry, flags=tuple(kept)), provides, tuple(imports), tuple(mapped), compiled, is_modular
    )


def _code_of(source: Path, *, is_likely_modular: bool) -> str:
    """Return the text of a C++ source without comments and strings, to search for modules in.

    Return "" if the file cannot be read. Unless `is_likely_modular`, also return "" if a quick search shows
    that it neither declares nor imports a module.
    """
    try:
        content = source.read_bytes() if source.is_file() else b""
    except OSError:
        return ""
    if not (is_likely_modular or _MAY_DECLARE.search(content) or re.search(rb"import\s+[\w.]+\s*;", content)):
        return ""
    return _COMMENT_OR_STRING.sub(" ", content.decode("utf-8-sig", errors="replace"))


def _mapped_modules(entry: Entry, flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield (module name, path of its compiled file) for each module that a recorded compile's `flags` list.

    clang lists them in `-fmodule-file=NAME=FILE`, and gcc in the file that `-fmodule-mapper=` names.
    """
    for option, _, value in (flag.partition("=") for flag in flags):
        if option == "-fmodule-file":
            name, _, file = value.partition("=")
            yield name, str(entry.path_of(file))
        elif option == "-fmodule-mapper" and os.path.isfile(mapper := entry.path_of(value.partition("?")[0])):
            root, tag = "", value.partition("?")[2]
            for line in os.fsdecode(mapper.read_bytes()).splitlines():
                name, _, file = line.removeprefix(tag).strip().partition(" ")
                if name == "$root":
                    root = file.strip()
                elif file and line.startswith(tag):
                    yield name, str(entry.path_of(os.path.join(root, file.strip())))


def _modules_in_folders(entry: Entry, flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield (name, path) for each compiled module in the folders that a recorded compile searches.

    These are gcc's gcm.cache, and the folders that `-fprebuilt-module-path=` names in `flags`.
    """
    for flag in flags:
        if flag.startswith("-fprebuilt-module-path="):
            for path in entry.path_of(flag.partition("=")[2]).glob("*.pcm"):
                yield path.stem.replace("-", ":"), str(path)
    cache = entry.directory / "gcm.cache"
    for path in cache.rglob("*.gcm"):
        # A header unit is named after its header's path, with a comma for each dot that stands for a folder.
        first, *rest = (part.replace(",", ".") for part in path.relative_to(cache).with_suffix("").parts)
        if not rest:
            yield first.replace("-", ":"), str(path)
        else:
            yield "/".join([first, *rest] if first == "." else ["", first, *rest]), str(path)
