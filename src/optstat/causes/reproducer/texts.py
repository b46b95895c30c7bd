"""List the texts that might serve as a reproducer's file, best first, and make each when it is asked for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.causes.rebuild.run_code import RunCode
from optstat.causes.reproducer.commands import SIDES, Headers
from optstat.causes.reproducer.compilers import preprocessor_of
from optstat.causes.reproducer.own_headers import LISTING_FLAGS, with_own_headers_only
from optstat.code.containers.marks import BITCODE_MAGICS
from optstat.code.textual.bitcode import text_of_bitcode
from optstat.measure.compilers.flags import INTERFACE_SUFFIXES, with_their_values
from optstat.measure.compilers.runner import repeating_command, run_compiler
from optstat.measure.process.processes import Launcher, Outcome
from optstat.model.errors import OptstatError, naming_the_file

TIMEOUT_SECONDS = 600
IR_SUFFIXES = (".ll", ".bc")
# For each language, as -x names it, the suffixes of a plain source and of a preprocessed one.
_LANGUAGES = {
    "c": (".c", ".i"),
    "c++": (".cpp", ".ii"),
    "objective-c": (".m", ".mi"),
    "objective-c++": (".mm", ".mii"),
}
_LANGUAGE_OF_SUFFIX = {plain: language for language, (plain, _) in _LANGUAGES.items()} | dict.fromkeys(
    (".cc", ".cp", ".cxx", ".c++", ".C", ".CPP", *INTERFACE_SUFFIXES), "c++"
)
_MADE_BY_COMPILER = (".gch", ".pch", ".gcda", ".profdata")  # These inputs differ whenever the flags do.
_LONGEST_ERROR = 200
_LONGEST_STEM = 100


@dataclass(frozen=True)
class Candidate:
    """A Candidate is one way to make the file of a reproducer from the source of one side."""

    label: str  # for people, such as "base's preprocessed text"
    build: Build
    name: str  # of the file
    headers: Headers
    preprocessor: tuple[str, ...] = ()  # the command that makes it, up to the source; empty for a copy

    @property
    def is_c_family(self) -> bool:
        """Whether the file is in C or one of its relatives."""
        preprocessed = tuple(suffix for _, suffix in _LANGUAGES.values())
        return bool(_language_of(self.build)) or self.name.endswith(preprocessed)

    @property
    def command(self) -> str:
        """The shell command that preprocesses the source, for the user to see."""
        return repeating_command(self.build.workload, self._argv)

    def content(self, launcher: Launcher) -> bytes:
        """Make the file's content. Raise CompileError if the preprocessor or the reader of bitcode fails."""
        if not self.preprocessor:
            return self._copy()
        with run_compiler(launcher, self.build.workload, self._argv, TIMEOUT_SECONDS) as ended:
            if ended.outcome.status != "ok" or not ended.output.is_file():
                raise CompileError(first_error(ended.outcome))
            text = ended.output.read_bytes()
        return with_own_headers_only(text) if self.headers is Headers.OWN else text

    def _copy(self) -> bytes:
        """Return the source itself, as text if it is bitcode and this file is to be a .ll."""
        with naming_the_file(self.build.workload.source):
            content = self.build.workload.source.read_bytes()
        if not (content.startswith(BITCODE_MAGICS) and self.name.endswith(".ll")):
            return content
        try:
            return text_of_bitcode(memoryview(content), self.build.system.programs).encode()
        except OptstatError as error:
            raise CompileError(str(error)) from None

    def _argv(self, output: Path) -> list[str]:
        return [*self.preprocessor, self.build.workload.argument, "-o", str(output)]


def candidates(builds: Sequence[Build], names: Sequence[str]) -> list[list[Candidate]]:
    """Return the Candidates for the two `builds`, whose systems have the `names`, in groups of equal merit.

    A text that needs no header comes first, since only that compiles alike on another machine.
    """
    groups: list[list[Candidate]] = [[], [], [], []]
    for build, side in zip(builds, names, strict=True):
        stem, suffix = _safe_stem(build), _safe(build.workload.source.suffix)
        language = _language_of(build)
        if language and (driver := preprocessor_of(build, language)):
            plain, preprocessed = _LANGUAGES[language]
            if any(each.system.is_template for each in builds):  # It may know a language by its suffix.
                plain = preprocessed = suffix
            forms = [
                ("preprocessed text", preprocessed, Headers.ALL, ("-P",)),
                # Compilers allow more in a system header, and only the markers say what was in one.
                ("preprocessed text with line markers", preprocessed, Headers.ALL, ()),
                ("text with the project's headers only", plain, Headers.OWN, LISTING_FLAGS),
            ]
            for group, (label, ending, headers, flags) in zip(groups, forms, strict=False):
                command = (*driver, "-E", *flags)
                group.append(Candidate(f"{side}'s {label}", build, stem + ending, headers, command))
            if not build.system.is_template:
                continue
        if suffix == ".bc":
            groups[0].append(Candidate(f"{side}'s IR as text", build, f"{stem}.ll", Headers.NONE))
        kind = "IR" if suffix in IR_SUFFIXES else "source"
        groups[-1].append(Candidate(f"{side}'s {kind} as it is", build, stem + suffix, Headers.NONE))
    return [group for group in groups if group]


def differing_sources(sides: Sequence[RunCode], builds: Sequence[Build]) -> list[str]:
    """Return the source and the headers that both sides read with different contents.

    Two files are taken for versions of each other if they lie at the same place as seen from the source.
    """
    digests = []
    for side, build in zip(sides, builds, strict=True):
        assert side.recipe
        source = build.workload.source
        files = (file for file in side.recipe.inputs[build.workload.module] if Path(file) != source)
        files = (file for file in files if not file.endswith(_MADE_BY_COMPILER))
        digests.append({os.path.relpath(file, source.parent): side.recipe.digests[file] for file in files})
        digests[-1][builds[1].workload.source.name] = side.recipe.digests.get(str(source))
    old, new = digests
    return sorted(file for file in old.keys() & new.keys() if old[file] != new[file])


def first_error(outcome: Outcome) -> str:
    """Return one line that says why a command failed: its first error, or else how it ended."""
    ending, _, output = outcome.message.partition("\n")
    return (output.partition("\n")[0] or ending)[:_LONGEST_ERROR]


def _language_of(build: Build) -> str | None:
    """Return the language of a Build's source as `-x` names it, or None if it is not to be preprocessed."""
    flags = with_their_values((*build.workload.flags, *build.system.flags))
    chosen = ["".join(flag)[2:] for flag in flags if flag[0].startswith("-x")]
    if chosen and chosen[-1] != "none":
        return chosen[-1] if chosen[-1] in _LANGUAGES else None
    language = _LANGUAGE_OF_SUFFIX.get(build.workload.source.suffix)
    return "c++" if language == "c" and "++" in Path(build.system.words[-1]).name else language


def _safe_stem(build: Build) -> str:
    """Return a name for the file, without a suffix, that needs no quotes and is not that of an output."""
    stem = _safe(build.workload.source.stem).lstrip(".-")[:_LONGEST_STEM]
    return stem if stem.strip("_") and stem not in SIDES else "input"


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]", "_", text)
