"""Note the files outside a project that decide its results, so that no outdated result is reused."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from optstat.measure.compilers.digests import state_of

States = dict[str, str | None]  # what `state_of` gives, by the path
_ABSOLUTE_PATH = re.compile(r"""(?:(?<![\w.)}/-])|(?<=-[A-Z]))~?/[^\s'"`;|&<>():,=]+""")


class NamedFiles:
    """A NamedFiles watches the files that shell commands name by absolute paths, such as a test's input.

    A file that changes while a command runs, such as a log, is the command's output and decides nothing.
    """

    def __init__(self) -> None:
        self._outputs: set[str] = set()

    @contextmanager
    def read_by(self, commands: Iterable[str]) -> Iterator[States]:
        """Yield a dictionary that has the states of the commands' inputs once the block has run them."""
        before = {path: state_of(path) for command in commands for path in _files_named_in(command)}
        times = {path: _time_of(path) for path in before}
        inputs: States = {}
        yield inputs
        self._outputs |= {path for path in before if _time_of(path) != times[path]}
        inputs |= {path: state for path, state in before.items() if path not in self._outputs}


def are_unchanged(states: Mapping[str, str | None]) -> bool:
    """Return whether all these files are still as they were."""
    return all(state_of(path) == state for path, state in states.items())


def programs_on_path() -> list[tuple[str, int, int]]:
    """Return the path, the size and the time of each program on PATH.

    A build may run any of them unseen: a linker, a cross compiler, or that of another language.
    """
    found = []
    for folder in filter(os.path.isabs, os.get_exec_path()):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    if entry.is_file() and (facts := entry.stat()).st_mode & 0o111:
                        found.append((entry.path, facts.st_size, facts.st_mtime_ns))
    return sorted(found)


def _files_named_in(command: str) -> set[str]:
    """Return the regular files that a shell command names by absolute paths, also with variables or globs."""
    text = os.path.expandvars(re.sub(r"\$\{?PWD\b\}?", ".", command))  # The command has its own directory.
    words = _ABSOLUTE_PATH.findall(text)
    with suppress(ValueError):  # Only this finds a quoted path that has blanks.
        words += (word.rpartition("=")[2] for word in shlex.split(text))
    paths = filter(os.path.isabs, map(os.path.expanduser, words))
    return {
        file
        for path in paths
        if not path.startswith(("/proc/", "/sys/", "/dev/std", "/dev/fd/"))
        for file in (path, *glob.glob(path))
        if os.path.isfile(file)
    }


def _time_of(path: str) -> tuple[int, int] | None:
    """Return when a file was last written, with its size, or None if it is gone."""
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size
