"""Take a recorded link apart, so that it can be run again with other inputs and another output."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.measure.compilers.flags import ASSEMBLY_SUFFIXES, SOURCE_SUFFIXES, with_their_values
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.process.processes import Launcher

COMPILED_SUFFIXES = (*SOURCE_SUFFIXES, *ASSEMBLY_SUFFIXES, ".i", ".ii", ".m", ".mm")
# Without these, a link keeps its symbols, and writes no file but its output. None changes what is loaded.
_DROPPED = frozenset(
    ["-s", "-MD", "-MMD", "-MP", "-Wl,-s", "-Wl,--strip-all", "-Wl,-x", "-Wl,--discard-all", "-Wl,-M"]
)
_DROPPED_WITH_A_VALUE = ("-o", "-MF", "-MT", "-MQ", "-Wl,-Map", "-Wl,--Map", "-Wl,--dependency-file")
_TAKE_A_FILE = frozenset(["-T", "-include", "-imacros", "-Wl,-T", "-Wl,-R", "-Wl,--just-symbols"])
_TAKE_A_VALUE = _TAKE_A_FILE.union(f"{start}-{letter}" for start in ("", "-Wl,") for letter in "zuel")
_LINKED_SUFFIXES = (".o", ".lo", ".obj", ".os", ".a", ".rlib")
_LONGEST_COMMAND = 100_000  # bytes; a longer one goes into a response file
_LONGEST_CAUSE = 200


class LinkError(Exception):
    """A LinkError says why a link cannot be repeated, in a clause that can follow the name of its output."""


@dataclass(frozen=True)
class LinkCommand:
    """A LinkCommand is a call of a compiler driver that links, without the name of its output."""

    words: tuple[str, ...]  # Each word for the linker stands alone, as `-Wl,WORD`.
    directory: Path
    variables: Mapping[str, str]

    @classmethod
    def of(cls, argv: Sequence[str], directory: Path, variables: Mapping[str, str]) -> "LinkCommand":
        """Return the command of a recorded link, less the flags that name an output or strip it."""
        words, rest = [argv[0]], _single_words(argv[1:])
        for word in rest:
            if word in _DROPPED_WITH_A_VALUE:
                next(rest, None)
            elif word not in _DROPPED and not word.startswith(_DROPPED_WITH_A_VALUE):
                words.append(word)
        return cls(tuple(words), directory, variables)

    def inputs(self) -> dict[int, Path]:
        """Return the path of each source, object and archive that the command names, by its position."""
        paths = {}
        for position, word in enumerate(self.words[1:], 1):
            name = word.removeprefix("-Wl,")
            is_input = name.endswith((*COMPILED_SUFFIXES, *_LINKED_SUFFIXES)) and not name.startswith("-")
            if is_input and self.words[position - 1] not in _TAKE_A_FILE:
                paths[position] = Path(os.path.realpath(self.directory / name))
        return paths

    def with_words(self, words: Sequence[str]) -> "LinkCommand":
        """Return a command that runs these words in the same directory and environment."""
        return replace(self, words=tuple(words))

    def run(self, launcher: Launcher, output: Path, timeout: float) -> str:
        """Link to `output`, and return all that the command printed. Raise LinkError if that fails."""
        with scratch_folder() as (folder, environment):
            argv, log = [*self.words, "-o", str(output)], folder / "log"
            if sum(map(len, argv)) > _LONGEST_COMMAND:
                # The driver may be a wrapper such as ccache, whose own arguments must stay where they are.
                kept = next(index for index, word in enumerate(argv[1:], 1) if word.startswith(("-", "/")))
                (folder / "words").write_bytes(os.fsencode("\n".join(map(_quoted, argv[kept:]))))
                argv = [*argv[:kept], f"@{folder / 'words'}"]
            # A launcher keeps only the start of what is printed, and a list of inputs can be longer.
            logged = ["/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', str(log), *argv]
            outcome = launcher.run(logged, self.directory, {**self.variables, **environment}, timeout)
            printed = os.fsdecode(log.read_bytes()) if log.exists() else outcome.output
        if outcome.timed_out:
            raise LinkError(f"takes over {timeout:g} s to link")
        if outcome.status != "ok" or not output.is_file():
            lines = printed.encode(errors="replace").decode().splitlines()
            causes = [line for line in lines if ": " in line and "warning" not in line]
            cause = causes[0][:_LONGEST_CAUSE] if causes else outcome.message
            raise LinkError(f"could not be linked again ({cause})")
        return printed


def flags_in(words: Sequence[str]) -> list[tuple[str, ...]]:
    """Group the words of a LinkCommand, so that `-z now`, say, makes up one tuple."""
    flags: list[tuple[str, ...]] = []
    for flag in with_their_values(words):
        if flags and len(flags[-1]) == 1 and flags[-1][0] in _TAKE_A_VALUE:
            flags[-1] += flag
        else:
            flags.append(flag)
    return flags


def _single_words(words: Sequence[str]) -> Iterator[str]:
    """Yield `words`, with `-Wl,A,B` and `-Xlinker A` spelled as `-Wl,A` and `-Wl,B`."""
    rest = iter(words)
    for word in rest:
        if word.startswith("-Wl,"):
            yield from (f"-Wl,{part}" for part in word.split(",")[1:])
        elif word == "-Xlinker":
            value = next(rest, "")
            yield from (word, value) if "," in value else (f"-Wl,{value}",)
        else:
            yield word


def _quoted(word: str) -> str:
    """Return a word as a response file of gcc or clang spells it."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
