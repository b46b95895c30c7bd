"""Check that two Runs compiled the same sources and headers, from the hashes that their recipes hold."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from optstat.formats.reading.request import path_text
from optstat.measure.compilers.digests import PREPROCESSED, Digests
from optstat.measure.compilers.flags import with_their_values
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.compilers.systems import System
from optstat.measure.output.recipe_format import Recipe
from optstat.measure.process.processes import Launcher
from optstat.model.meta import Meta
from optstat.model.text.wording import some_of

_TIMEOUT_SECONDS = 60
_SEARCH_LIST = re.compile(r"search starts here:\n(.*)^End of search list", re.DOTALL | re.MULTILINE)
# These add the user's own folders to those that a compiler searches.
_PATH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


@dataclass(frozen=True)
class Recorded:
    """A Recorded holds what a Run says of its sources: the hashes in its recipe, and its metadata."""

    recipe: Recipe
    meta: Meta
    stored_ns: int  # when the recipe's file was written, since the epoch

    def lists_headers(self, module: str) -> bool:
        """Return whether the recipe names every header that the compile of `module` read."""
        files, workload = self.files(module), self.recipe.workloads[module]
        is_listed = self.recipe.system.family.takes_gcc_flags or len(files) > 1
        return is_listed or workload.source.suffix in PREPROCESSED

    def edited_files(self, module: str) -> list[str]:
        """Return those of a module's source and headers that changed while the Run was being made."""
        edited = set(map(os.path.normpath, self.recipe.edited))
        return sorted(edited.intersection(self.files(module))) if edited else []

    def files(self, module: str) -> dict[str, str | None]:
        """Return the hash of the source and of each header that the compile of `module` read, by path.

        Files that make up the compiler or that its own flags name, such as a plugin, are left out.
        """
        system, workload = self.recipe.system, self.recipe.workloads[module]
        named = {os.path.join(workload.directory, flag.rpartition("=")[2]) for flag in system.flags}
        named.update(system.programs)
        return {
            os.path.normpath(file): self.recipe.digests.get(file)
            for file in self.recipe.inputs[module]
            if file not in named or file == str(workload.source)
        }


@dataclass
class SourceCheck:
    """A SourceCheck compares the files that a stored Run (`base`) and a new one (`head`) compiled.

    The corpus may have moved to another folder between them. The headers that come with a compiler are part
    of what is being compared, so these may differ.
    """

    base: Recorded
    head: Recorded
    launcher: Launcher
    only_in_head: set[str] = field(default_factory=set)  # the project's headers that the base has no hash of
    _now: Digests = field(default_factory=Digests)

    def difference(self, module: str) -> str | None:
        """Return a phrase that says how the input of a module differs, or None if no difference is known.

        Both Runs must have compiled the module. Headers that cannot be checked are added to `only_in_head`.
        """
        for side in (self.base, self.head):
            if edited := side.edited_files(module):
                names = some_of(map(self._short_name, edited))
                return f"{names} changed while {side.meta.system} was replayed"
        old_source, new_source = (
            side.recipe.digests.get(str(side.recipe.workloads[module].source))
            for side in (self.base, self.head)
        )
        if old_source is None or old_source != new_source:
            return "its source differs"
        if headers := sorted(set(self._differing_headers(module))):
            names = some_of(map(self._short_name, headers))
            return f"{names} {'differs' if len(headers) == 1 else 'differ'}"
        old, new = (
            [flag for flag in flags if flag.startswith(("-D", "-U"))] for flags in self._flags(module)
        )
        if old != new:
            return f"its recorded macros differ ({some_of(sorted(set(old) ^ set(new))) or 'in their order'})"
        return None

    def difference_on_disk(self, module: str) -> str | None:
        """Return a phrase that names the corpus's files that changed since the base compiled a module.

        Return None if none did. This serves for a module that failed in the head, which then has no hashes.
        """
        files = {self._moved(file): digest for file, digest in self.base.files(module).items()}
        changed = [file for file in files if self._is_in_corpus(file) and self._now.of(file) != files[file]]
        return f"{some_of(map(self._short_name, changed))} changed" if changed else None

    def has_other_flags(self, module: str) -> bool:
        """Return whether the database recorded other flags for a module than before, warning flags aside."""
        old, new = ([flag for flag in flags if not flag.startswith("-W")] for flags in self._flags(module))
        return old != new

    def _flags(self, module: str) -> tuple[list[str], list[str]]:
        """Return a module's recorded flags in the base and in the head, each joined to its value."""
        old, new = (
            list(map("".join, with_their_values(side.recipe.workloads[module].flags)))
            for side in (self.base, self.head)
        )
        old_root, new_root = self.base.meta.corpus, self.head.meta.corpus
        if old_root and new_root:
            old, new = (
                [flag.replace(old_root, "…") for flag in old],
                [flag.replace(new_root, "…") for flag in new],
            )
        return old, new

    def _differing_headers(self, module: str) -> Iterator[str]:
        """Yield the path of each header of a module that is not as it was when the base was compiled."""
        old = {self._moved(file): digest for file, digest in self.base.files(module).items()}
        new = self.head.files(module)
        old.pop(self._moved(os.path.normpath(self.base.recipe.workloads[module].source)), None)
        new.pop(os.path.normpath(self.head.recipe.workloads[module].source), None)
        for file in old.keys() & new.keys():
            if old[file] != new[file] and not _is_below(file, self._builtin_folders):
                yield file
        only_old, only_new = _by_name(old.keys() - new.keys()), _by_name(new.keys() - old.keys())
        for name, files in only_old.items():
            yield from (file for file in files if self._has_changed(file, old[file], only_new.get(name, ())))
        for name, files in only_new.items():
            namesakes = {old[file] for file in only_old.get(name, ())}
            for file in files:
                if new[file] in namesakes or _is_below(file, self._toolchain_folders):
                    continue
                if namesakes or self._is_newer_than_base(file):
                    yield file
                elif self.base.lists_headers(module):
                    self.only_in_head.add(self._short_name(file))

    def _has_changed(self, file: str, digest: str | None, namesakes: Sequence[str]) -> bool:
        """Return whether a header that only the base read, and whose hash was `digest`, has changed since.

        `namesakes` are the headers of the same file name that only the head read. The result is False for a
        header that seems to have come with the base's compiler, since that may be rebuilt or gone.
        """
        if self._now.of(file) == digest:
            return False
        if self._is_in_corpus(file):
            return not any(_is_below(other, self._builtin_folders) for other in namesakes)
        return self._now.of(file) is not None and not namesakes

    def _is_newer_than_base(self, file: str) -> bool:
        """Return whether a file was written after the base. Return False if the corpus has moved since."""
        old, new = self.base.meta, self.head.meta
        if old.corpus != new.corpus or old.fields.get("host") != new.fields.get("host"):
            return False
        try:
            return os.stat(file).st_ctime_ns > self.base.stored_ns
        except OSError:
            return False

    def _moved(self, file: str) -> str:
        """Return the path that a file of the base has now that the corpus is where the head found it."""
        old_root, new_root = self.base.meta.corpus, self.head.meta.corpus
        if old_root and new_root and file.startswith(old_root + os.sep):
            return new_root + file.removeprefix(old_root)
        return file

    def _is_in_corpus(self, file: str) -> bool:
        """Return whether a file lies below the root folder of the head's sources."""
        return file.startswith(f"{self.head.meta.corpus}{os.sep}")

    def _short_name(self, file: str) -> str:
        """Return a file's path for people: relative to the root of the sources, if it lies below that."""
        return path_text(file).removeprefix(f"{self.head.meta.corpus}{os.sep}")

    @cached_property
    def _builtin_folders(self) -> list[str]:
        """Ask the head's compiler for the folder of its built-in headers, such as stddef.h.

        Return a list of that folder, or an empty list if the compiler does not say.
        """
        answer = self._ask(self.head.recipe.system, "-print-file-name=include").strip()
        return [os.path.realpath(answer)] if os.path.isabs(answer) else []

    @cached_property
    def _toolchain_folders(self) -> list[str]:
        """Ask the head's compiler for the folders that it searches for headers without a project's flags."""
        folders = list(self._builtin_folders)
        for language in ("c", "c++"):
            answer = self._ask(self.head.recipe.system, "-E", "-Wp,-v", "-x", language, os.devnull)
            if listed := _SEARCH_LIST.search(answer):
                lines = (line.strip() for line in listed[1].splitlines())
                folders += (os.path.realpath(line) for line in lines if os.path.isabs(line))
        return folders

    def _ask(self, system: System, *flags: str) -> str:
        """Run a system's C driver with its own flags and `flags`, and return all that it prints.

        Return an empty text if the system has no driver that takes the flags of gcc.
        """
        driver = system.front_end if system.family.is_in_process else system.words
        if not driver or not system.family.takes_gcc_flags:
            return ""
        unset = (word for name in _PATH_VARIABLES for word in ("-u", name))
        with scratch_folder() as (folder, environment):
            log = folder / "answer"
            argv = ["env", *unset, "LC_ALL=C", *driver, *system.flags, *flags]
            self.launcher.run(
                ["sh", "-c", 'exec "$@" >"$0" 2>&1', str(log), *argv], folder, environment, _TIMEOUT_SECONDS
            )
            return os.fsdecode(log.read_bytes()) if log.is_file() else ""


def _by_name(files: Iterable[str]) -> dict[str, list[str]]:
    """Group paths by their last part, and return the paths of each such file name."""
    groups: dict[str, list[str]] = {}
    for file in files:
        groups.setdefault(os.path.basename(file), []).append(file)
    return groups


def _is_below(file: str, folders: Sequence[str]) -> bool:
    """Return whether a file lies below any of the `folders`, whose paths must hold no symbolic links."""
    return (os.path.realpath(os.path.dirname(file)) + os.sep).startswith(
        tuple(folder + os.sep for folder in folders)
    )
