"""Take a compile from the cache if nothing that it read has changed. docs/scale.md has the rules."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.code.containers.image import Frame
from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.cuda import DeviceCode
from optstat.measure.compilers.digests import PREPROCESSED, Digests
from optstat.measure.compilers.flags import ASSEMBLY_SUFFIXES, with_their_values
from optstat.measure.compilers.identity import cpu_description, identity_of
from optstat.measure.compilers.systems import System
from optstat.measure.replay.blob_store import BlobStore, key_of

if TYPE_CHECKING:
    from optstat.code.module import Module

# These flags name a folder that is searched for headers.
_SEARCHED = re.compile(r"(?:-I|-iquote|-isystem|-idirafter)(.+)", re.DOTALL)
# These flags make a compiler read files that it leaves out of its list of headers.
_UNLISTED = re.compile(
    r"-f(profile-use|profile-instr-use|auto-profile|branch-prob|modules|prebuilt)|-include-pch"
)
# These programs start no other compiler, so a template that runs one has no hidden parts.
_WHOLE_COMPILERS = re.compile(r"(llc|opt|llvm-mc|clang)(-\d+)?")
_ASKED_FOR = re.compile(rb'__has_include(?:_next)?\s*\(\s*["<]([^">\0]+)')
_INCLUDED = re.compile(rb'include\s*"([^"\0]+)"')
# This matches the assembler's .incbin and .include, but not a member of a struct with such a name.
_ASSEMBLER_READS = re.compile(rb"\.inc(?:bin|lude)\b(?!\s*[(),;=])", re.IGNORECASE)
_PATH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def", ".tcc", ".gcda", ".profdata")


class CompileCache:
    """A CompileCache stores compiles, and gives one back if nothing that it read has changed.

    A lookup takes two steps: a key for the command leads to the list of files that the compile read, and a
    key for their contents leads to the object. A compile whose inputs are not all known is kept only until
    `finish`, so that an interrupted command can resume. `root` is the corpus's folder, and `output` that of
    the Runs.
    """

    def __init__(self, systems: Sequence[System], root: Path, output: Path, digests: Digests) -> None:
        self.store = BlobStore()
        self._root = root
        self._output = output
        self._digests = digests
        libraries = [os.environ.get(name) for name in ("LD_LIBRARY_PATH", "LD_PRELOAD")]
        self._identities = {
            system.name: key_of(identity_of(system, digests), replace(system, name="", command=""), libraries)
            for system in systems
        }
        self._is_known = {system.name: _shows_what_it_runs(system) for system in systems}
        self._temporary_keys: list[str] = []
        # These remember their answers for this command only, since the files may change afterwards.
        self._names_in = cache(_names_in)
        self._spellings = cache(_spellings)
        self._has_unlisted_inputs = cache(_has_unlisted_inputs)
        # The systems of one source mostly read the same files, and follow each other.
        self._files_key = lru_cache(16)(self._compute_files_key)

    def find(self, workload: Workload, system: System) -> Compile | None:
        """Return the cached compile of a workload under a system, or None if none is valid."""
        command = self._command_key(workload, system)
        inputs = self.store.get(command)
        if not inputs or not (entry := self.store.get(self._content_key(command, workload, system, inputs))):
            return None
        code, frames, report, device = entry
        return Compile(
            workload,
            system,
            0,
            "ok",
            frames={name: Frame(*frame) for name, frame in frames.items()},
            report=report,
            device=device and DeviceCode(*device),
            inputs=inputs,
            code=code,
            is_cached=True,
        )

    def keep(self, compiled: Compile) -> None:
        """Store a compile's result in the cache, unless reusing it later could be wrong.

        It is not stored if it made no object file, if it depends on something that the compiler's list of
        headers omits (such as an `.incbin` file), or if a source or the compiler changed while optstat was
        running.
        """
        if not compiled.code or any(map(self._has_unlisted_inputs, compiled.inputs)):
            return
        if not any(map(self._digests.was_touched, (*compiled.inputs, *compiled.system.programs))):
            command = self._command_key(compiled.workload, compiled.system)
            frames = {name: tuple(frame) for name, frame in compiled.frames.items()}
            entry = compiled.code, frames, compiled.report, compiled.device and astuple(compiled.device)
            self.store.put(
                self._content_key(command, compiled.workload, compiled.system, compiled.inputs), entry
            )
            self.store.put(command, compiled.inputs)

    def measured(self, compiled: Compile, path: Path, measure: Callable[[], "Module"]) -> "Module":
        """Return the measurements of the object file at `path`, from the cache or else from `measure()`.

        `compiled` is the compile that made the file. A new result is cached if it has no error or warning,
        since measuring an object can take as long as compiling it.
        """
        from optstat.code.decode.op_counts import Tally
        from optstat.code.module import Module

        if compiled.status != "ok" or compiled.device or not path.exists():
            return measure()
        key = key_of(self._identities[compiled.system.name], self._digests.of(str(path)), compiled.frames)
        if entry := self.store.get(key):
            tallies = [Tally({}, Counter(unknown), mnemonics) for unknown, mnemonics in entry["tallies"]]
            return Module(**entry | {"name": compiled.workload.module, "tallies": tallies})
        module = measure()
        # A warning may be about a missing tool, which could be there next time.
        if module.status == "ok" and not module.warnings:
            self.store.put(
                key, vars(module) | {"tallies": [(dict(t.unknown), t.mnemonics) for t in module.tallies]}
            )
        return module

    def finish(self) -> None:
        """Clean up the cache after a replay has completed, and trim it to its size limit.

        The entries of compiles whose inputs are not fully known are dropped. They were stored only so that an
        interrupted replay could resume.
        """
        for key in self._temporary_keys:
            self.store.drop(key)
        self.store.trim()

    def _command_key(self, workload: Workload, system: System) -> str:
        """Return a cache key that covers a compile's compiler, flags and source file.

        Normally the key leaves out the headers. But some compiles, such as those by a custom command, cannot
        list the files that they read. Their key also covers every header in the source tree, and the output
        folder. Such a key is temporary, and only serves to resume an interrupted replay.
        """
        flags = (*workload.flags, *system.flags)
        key = key_of(
            self._identities[system.name],
            (workload.argument, str(workload.directory), workload.flags),
            self._digests.of(str(workload.source)),
            any("=native" in flag for flag in workload.flags) and cpu_description(),
        )
        suffix = workload.source.suffix
        is_listed = system.family.takes_gcc_flags or suffix in PREPROCESSED
        reads_more = suffix in ASSEMBLY_SUFFIXES or any(map(_UNLISTED.match, flags))
        if reads_more or not (self._is_known[system.name] and is_listed):
            key = key_of(key, os.path.abspath(self._output), self._corpus_headers_key)
            self._temporary_keys.append(key)
        return key

    def _content_key(self, command: str, workload: Workload, system: System, inputs: Sequence[str]) -> str:
        """Return the cache key under which a compile's object file is stored.

        `command` is a hash of the compiler, the flags and the source. The key combines it with the contents
        of `inputs`, the files that the compile read. The key also changes if a new header appears that an
        #include could find in place of one of `inputs`.
        """
        flags = map("".join, with_their_values((*workload.flags, *system.flags)))
        searched = [match[1] for match in map(_SEARCHED.match, flags) if match]
        searched += (part for name in _PATH_VARIABLES for part in os.environ.get(name, "").split(":") if part)
        folders = tuple(os.path.join(workload.directory, folder) for folder in searched)
        return key_of(command, self._files_key(tuple(inputs), folders))

    def _compute_files_key(self, inputs: tuple[str, ...], searched: tuple[str, ...]) -> str:
        """Return a hash of the contents of the files `inputs`, and of any files that could replace them.

        `inputs` are a compile's source and headers, and `searched` are the folders of its include path. A new
        file in one of these folders or beside an input must change the hash if an #include or a __has_include
        could find it.
        """
        spellings = {spelling for file in inputs for spelling in self._spellings(file)}
        first_parts = {first for first, _ in spellings}
        folders_with: dict[str, list[str]] = {}
        for folder in {*(file.rpartition(os.sep)[0] for file in inputs), *searched}:
            for name in self._names_in(folder) & first_parts:
                folders_with.setdefault(name, []).append(folder)
        candidates = (
            f"{folder}/{spelling}" for first, spelling in spellings for folder in folders_with.get(first, ())
        )
        present = sorted(filter(self._digests.of, candidates))
        return key_of(present, list(map(self._digests.of, (*inputs, *present))))

    @cached_property
    def _corpus_headers_key(self) -> str:
        """Return one hash of all header files and optimisation profiles in the source tree being compiled."""
        paths = (Path(folder, name) for folder, _, names in os.walk(self._root) for name in names)
        return key_of(
            sorted((path, self._digests.of(str(path))) for path in paths if path.suffix in _HEADERS)
        )


def _shows_what_it_runs(system: System) -> bool:
    """Return whether optstat can find out all the programs and headers that a system's compiles depend on.

    Only then is it safe to keep its compiles in the cache permanently. The result is True for a driver such
    as gcc, which can list its programs and headers. It is False for a custom command with {in} and {out}
    placeholders, unless that command is an LLVM tool such as llc.
    """
    if system.is_template:
        return bool(_WHOLE_COMPILERS.fullmatch(os.path.basename(system.words[0])))
    # With -MMD, which a wrapper may add, the listing leaves out the operating system's headers.
    return system.family.takes_gcc_flags and "-MMD" not in system.plan


def _names_in(folder: str) -> set[str]:
    """Return the names of a folder's entries, or none if it cannot be read."""
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _content_of(file: str) -> bytes:
    """Return a file's bytes, or b"" if it is unreadable, a precompiled header or a shared library."""
    with suppress(OSError):
        return b"" if file.endswith((".gch", ".pch", ".so")) else Path(file).read_bytes()
    return b""


def _has_unlisted_inputs(file: str) -> bool:
    """Return whether a source depends on something that no list of headers shows.

    That is a file that the assembler includes, or the source's own time through __TIMESTAMP__.
    """
    text = _content_of(file)
    return b"__TIMESTAMP__" in text or bool(_ASSEMBLER_READS.search(text))


def _spellings(file: str) -> list[tuple[str, str]]:
    """Return the names under which a newly created header could change a compile that reads `file`.

    For /usr/include/sys/types.h, the names are `types.h`, `sys/types.h` and `include/sys/types.h`, since a
    new header of such a name could be included in its place. Also returned are the names that `file` tests
    with __has_include, and `NAME.gch` for each `#include "NAME"` in it.

    Each name comes as a pair of its first path component and the whole name, such as ("sys", "sys/types.h").
    """
    parts = file.split(os.sep)
    names = [os.sep.join(parts[-count:]) for count in (1, 2, 3)]
    text = _content_of(file)
    names += map(os.fsdecode, _ASKED_FOR.findall(text))
    # gcc lists neither a precompiled header nor what is in it.
    names += (f"{os.fsdecode(name)}.gch" for name in _INCLUDED.findall(text))
    return [(name.partition(os.sep)[0], name) for name in names]
