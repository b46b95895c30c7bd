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
from optstat.measure.compilers.identity import identity_of, processor
from optstat.measure.compilers.systems import System
from optstat.measure.replay.blob_store import Cache, key_of

if TYPE_CHECKING:
    from optstat.code.module import Module

_SEARCHED = re.compile(r"(?:-I|-iquote|-isystem|-idirafter)(.+)", re.DOTALL)
# They read files that no listing has.
_UNLISTED = re.compile(
    r"-f(profile-use|profile-instr-use|auto-profile|branch-prob|modules|prebuilt)|-include-pch"
)
_WHOLE_COMPILERS = re.compile(r"(llc|opt|llvm-mc|clang)(-\d+)?")
_ASKED_FOR = re.compile(rb'__has_include(?:_next)?\s*\(\s*["<]([^">\0]+)')
_INCLUDED = re.compile(rb'include\s*"([^"\0]+)"')
_ASSEMBLER_READS = re.compile(rb"\.inc(?:bin|lude)\b(?!\s*[(),;=])", re.IGNORECASE)  # and not a member
_PATH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def", ".tcc", ".gcda", ".profdata")


class Reuse:
    """What cannot be vouched for is kept only until `finish`, so that the same command can go on."""

    def __init__(self, systems: Sequence[System], root: Path, output: Path, digests: Digests) -> None:
        self.cache, self._root, self._output, self._digests = Cache(), root, output, digests
        libraries = [os.environ.get(name) for name in ("LD_LIBRARY_PATH", "LD_PRELOAD")]
        self._identities = {
            system.name: key_of(identity_of(system, digests), replace(system, name="", command=""), libraries)
            for system in systems
        }
        self._is_known = {system.name: _shows_what_it_runs(system) for system in systems}
        self._passing: list[str] = []
        self._listing, self._spellings = cache(_listing), cache(_spellings)
        self._reads_more = cache(_reads_more)
        self._state = lru_cache(16)(self._state_of)  # the systems of one source mostly read the same files

    def find(self, workload: Workload, system: System) -> Compile | None:
        command = self._command_key(workload, system)
        inputs = self.cache.get(command)
        if not inputs or not (entry := self.cache.get(self._content_key(command, workload, system, inputs))):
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

    def keep(self, done: Compile) -> None:
        if not done.code or any(map(self._reads_more, done.inputs)):
            return
        if not any(map(self._digests.was_touched, (*done.inputs, *done.system.programs))):
            command = self._command_key(done.workload, done.system)
            frames = {name: tuple(frame) for name, frame in done.frames.items()}
            entry = done.code, frames, done.report, done.device and astuple(done.device)
            self.cache.put(self._content_key(command, done.workload, done.system, done.inputs), entry)
            self.cache.put(command, done.inputs)

    def measured(self, done: Compile, path: Path, measure: Callable[[], "Module"]) -> "Module":
        """Reading an object can take as long as making it."""
        from optstat.code.decode.op_counts import Tally
        from optstat.code.module import Module

        if done.status != "ok" or done.device or not path.exists():
            return measure()
        key = key_of(self._identities[done.system.name], self._digests.of(str(path)), done.frames)
        if entry := self.cache.get(key):
            tallies = [Tally({}, Counter(unknown), mnemonics) for unknown, mnemonics in entry["tallies"]]
            return Module(**entry | {"name": done.workload.module, "tallies": tallies})
        module = measure()
        if module.status == "ok" and not module.warnings:  # a tool that is lacking may be there next time
            self.cache.put(
                key, vars(module) | {"tallies": [(dict(t.unknown), t.mnemonics) for t in module.tallies]}
            )
        return module

    def finish(self) -> None:
        for key in self._passing:
            self.cache.drop(key)
        self.cache.trim()

    def _command_key(self, workload: Workload, system: System) -> str:
        flags = (*workload.flags, *system.flags)
        key = key_of(
            self._identities[system.name],
            (workload.argument, str(workload.directory), workload.flags),
            self._digests.of(str(workload.source)),
            any("=native" in flag for flag in workload.flags) and processor(),
        )
        suffix = workload.source.suffix
        is_listed = system.family.takes_gcc_flags or suffix in PREPROCESSED
        if not (self._is_known[system.name] and is_listed) or (
            suffix in ASSEMBLY_SUFFIXES or any(map(_UNLISTED.match, flags))
        ):
            self._passing.append(key := key_of(key, os.path.abspath(self._output), self._headers_in_corpus))
        return key

    def _content_key(self, command: str, workload: Workload, system: System, inputs: Sequence[str]) -> str:
        flags = map("".join, with_their_values((*workload.flags, *system.flags)))
        searched = [found[1] for found in map(_SEARCHED.match, flags) if found]
        searched += (part for name in _PATH_VARIABLES for part in os.environ.get(name, "").split(":") if part)
        folders = tuple(os.path.join(workload.directory, own) for own in searched)
        return key_of(command, self._state(tuple(inputs), folders))

    def _state_of(self, inputs: tuple[str, ...], searched: tuple[str, ...]) -> str:
        """A new file in a folder that is searched may take a header's place, or be one that was asked for."""
        spellings = {spelling for file in inputs for spelling in self._spellings(file)}
        starts, homes = {start for start, _ in spellings}, dict[str, list[str]]()
        for folder in {*(file.rpartition(os.sep)[0] for file in inputs), *searched}:
            for name in self._listing(folder) & starts:
                homes.setdefault(name, []).append(folder)
        rivals = (f"{folder}/{spelling}" for start, spelling in spellings for folder in homes.get(start, ()))
        present = sorted(filter(self._digests.of, rivals))
        return key_of(present, list(map(self._digests.of, (*inputs, *present))))

    @cached_property
    def _headers_in_corpus(self) -> str:
        paths = (Path(folder, name) for folder, _, names in os.walk(self._root) for name in names)
        return key_of(
            sorted((path, self._digests.of(str(path))) for path in paths if path.suffix in _HEADERS)
        )


def _shows_what_it_runs(system: System) -> bool:
    """A driver names its parts. Any other command could run anything, unless it is one of LLVM's."""
    if system.is_template:
        return bool(_WHOLE_COMPILERS.fullmatch(os.path.basename(system.words[0])))
    return system.family.takes_gcc_flags and "-MMD" not in system.plan  # that leaves the system's headers out


def _listing(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _text(file: str) -> bytes:
    with suppress(OSError):
        return b"" if file.endswith((".gch", ".pch", ".so")) else Path(file).read_bytes()
    return b""


def _reads_more(file: str) -> bool:
    """No listing has the files that the assembler reads, or a file's time."""
    text = _text(file)
    return b"__TIMESTAMP__" in text or bool(_ASSEMBLER_READS.search(text))


def _spellings(file: str) -> list[tuple[str, str]]:
    """How an #include may name a file, or one that this asks for; each after its first part."""
    parts = file.split(os.sep)
    names = [os.sep.join(parts[-count:]) for count in (1, 2, 3)]
    text = _text(file)
    names += map(os.fsdecode, _ASKED_FOR.findall(text))
    # gcc lists neither a precompiled header nor what is in it.
    names += (f"{os.fsdecode(name)}.gch" for name in _INCLUDED.findall(text))
    return [(name.partition(os.sep)[0], name) for name in names]
