"""Define a Layout, which is one way in which a side's program lies in memory."""

import os
import random
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

ONE_LAYOUT = "with --layouts 1 the verdict holds for one layout: another link of the same code may differ"
_PADDING_VARIABLE = "OPTSTAT_PADDING"
_MOST_PADDING = 4096


@dataclass(frozen=True)
class Layout:
    """A Layout is one side's programs and libraries as linked in one way, with an environment of one size.

    The default is the layout that the build itself made.
    """

    number: int = 0
    files: Mapping[str, Path] = field(default_factory=dict)  # each stands in for this path in the tree
    variables: Mapping[str, str] = field(default_factory=dict)  # to add to a workload's environment

    @contextmanager
    def applied_to(self, root: Path) -> Iterator[None]:
        """Put this layout's files into the tree at `root`, and put the tree's own back when the block ends.

        The files must be on the tree's file system. A file that a workload has removed from the tree stays
        away, as it would without layouts.
        """
        with ExitStack() as stack:
            for name, replacement in self.files.items():
                if (root / name).is_file():
                    stack.enter_context(_replaced(root / name, replacement))
            yield


def padded_environment() -> dict[str, str]:
    """Return a variable of a random length up to a page, which moves the stack of a process that has it."""
    return {_PADDING_VARIABLE: "x" * random.SystemRandom().randrange(_MOST_PADDING)}


@contextmanager
def _replaced(path: Path, replacement: Path) -> Iterator[None]:
    """Make `path` a name of the file `replacement` for the block, which may remove it or write it anew."""
    aside = replacement.with_name(f"{replacement.name}.aside")
    path.rename(aside)
    try:
        try:
            os.link(replacement, path)
        except OSError:  # Some file systems have no hard links.
            shutil.copy2(replacement, path)
        yield
    finally:
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            aside.replace(path)
