"""Link one program or library again and again, each time with its code in other places."""

import random
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from optstat.code.containers.image import NoCodeError
from optstat.measure.layouts.link_command import LinkCommand, LinkError, flags_in
from optstat.measure.layouts.link_objects import Arrangement, as_objects, as_recorded, asking
from optstat.measure.layouts.padding import Padding
from optstat.measure.layouts.same_code import Original
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError


@dataclass(frozen=True)
class _Way:
    """A _Way is one method of making layouts."""

    arrangement: Arrangement
    shuffles: bool = False
    # The path to link to, if that matters: gcc finds the profile of a source by the name of the program.
    output: Path | None = None


class Relinker:
    """A Relinker makes layouts of the linked file `original`, and checks each of them against it.

    It tries `ways` in order, and leaves one for good once it has failed. `folder` is for its own files.
    """

    def __init__(self, command: LinkCommand, original: Path, ways: list[_Way], folder: Path) -> None:
        with _reading_the_output():
            self._original = Original(original)
        self._command, self._ways = command, ways
        self._padding = Padding(self._original.file, folder)
        # No seed is fixed, so that each side and each measurement draws layouts of its own.
        self._chance = random.Random()
        self.why_in_order: str | None = None  # why the objects are only padded, if shuffling was given up
        self.seconds = 0.0  # what the latest layout took to link

    @classmethod
    def padding(cls, command: LinkCommand, output: Path, folder: Path) -> "Relinker":
        """Return a Relinker that only pads the inputs of `command`, which has just linked `output`."""
        return cls(command, output, [_Way(as_recorded(command))], folder)

    @classmethod
    def shuffling(
        cls,
        command: LinkCommand,
        output: Path,
        launcher: Launcher,
        *,
        root: Path,
        folder: Path,
        timeout: float,
        is_as_built: Callable[[Path], bool],
    ) -> "Relinker":
        """Repeat a recorded link to learn its objects, and return a Relinker that shuffles and pads them.

        `output` is the path that it was linked to, in the project at `root`. `is_as_built` is given the
        repeated link, and says whether the project still has that program. If not, LinkError is raised.
        """
        if missing := [path for path in command.inputs().values() if not path.exists()]:
            raise LinkError(f"was linked from files that are gone, such as {missing[0].name}")
        (folder / "objects").mkdir(parents=True)
        original, ways = folder / "objects" / output.name, [_Way(as_recorded(command), output=output)]
        started = time.monotonic()
        with suppress(LinkError, OptstatError):  # Some drivers do not know the flags that ask.
            listing = asking(command, launcher, original.parent).run(launcher, original, timeout)
            if is_as_built(original):
                objects = as_objects(command, listing, root, original)
                return cls(command, original, [_Way(objects, shuffles=True), _Way(objects), *ways], folder)
        if time.monotonic() - started >= timeout:
            raise LinkError(f"takes over {timeout:g} s to link")
        with _borrowed(output, original):
            command.run(launcher, output, timeout)
        with _reading_the_output():
            if not is_as_built(original):
                raise LinkError("was changed after its link, or is not linked the same way twice")
        return cls(command, original, ways, folder)

    @property
    def shuffles(self) -> bool:
        """Whether the next layout is to have its objects in a random order."""
        return self._ways[0].shuffles

    @property
    def objects(self) -> list[Path] | None:
        """The objects that the linker takes, in its order, or None if it did not name them one by one."""
        way = self._ways[0]
        return [Path(piece[0]) for piece in way.arrangement.objects] if way.shuffles else None

    @property
    def flags(self) -> list[tuple[str, ...]]:
        """The flags around those objects, each with its value where that is a word of its own."""
        arrangement = self._ways[0].arrangement
        return [
            flag for flag in flags_in([*arrangement.before, *arrangement.after]) if flag[0].startswith("-")
        ]

    def link_others(
        self,
        launcher: Launcher,
        objects: Sequence[Path],
        path: Path,
        timeout: float,
        *,
        pads: bool,
        added: Sequence[tuple[str, ...]] = (),
        dropped: Collection[tuple[str, ...]] = (),
    ) -> None:
        """Link `objects` to `path` in their order and in place of this link's own, or raise LinkError.

        The flags `added` come last, and those `dropped` are left out.
        """
        command = self._linking(self._ways[0].arrangement, [(str(each),) for each in objects], pads=pads)
        flags = [*(flag for flag in flags_in(command.words) if flag not in dropped), *added]
        command.with_words([word for flag in flags for word in flag]).run(launcher, path, timeout)

    def keep_order(self, reason: str) -> None:
        """Stop shuffling the objects, for this reason. Later layouts are only padded."""
        if self.shuffles:
            self._ways.pop(0)
            self.why_in_order = reason

    def link(self, launcher: Launcher, path: Path, timeout: float) -> None:
        """Write a new layout to `path`, or raise LinkError if no way gives one with the same code."""
        while True:
            try:
                return self._link(self._ways[0], launcher, path, timeout)
            except LinkError as error:
                if len(self._ways) == 1:
                    raise
                if self.shuffles:
                    self.keep_order(f"in another order it {error}")
                else:
                    self._ways.pop(0)

    def _link(self, way: _Way, launcher: Launcher, path: Path, timeout: float) -> None:
        """Write a new layout to `path` in one way, and raise LinkError if that fails or changes the code."""
        arrangement, started = way.arrangement, time.monotonic()
        objects = list(arrangement.objects)
        if way.shuffles:
            self._chance.shuffle(objects)
        command = self._linking(arrangement, objects, pads=True)
        with _borrowed(way.output, path) if way.output else nullcontext():
            command.run(launcher, way.output or path, timeout)
        self.seconds = time.monotonic() - started
        with _reading_the_output():
            difference = self._original.difference(path, arrangement.rivals if way.shuffles else ())
        if difference:
            raise LinkError(f"was not the same program ({difference})")

    def _linking(
        self, arrangement: Arrangement, objects: Sequence[Sequence[str]], *, pads: bool
    ) -> LinkCommand:
        """Return the command that links `objects` between the other words of an arrangement."""
        words = list(arrangement.before)
        for position, piece in enumerate(objects):
            padding = self._padding.between if position else self._padding.leading
            words += [str(padding(self._chance)), *piece] if pads else piece
        return self._command.with_words([*words, *arrangement.after])


@contextmanager
def _borrowed(path: Path, result: Path) -> Iterator[None]:
    """Free `path` for the block, then move what was written there to `result`, and put the old file back."""
    aside = result.with_name(f"{result.name}.aside")
    with suppress(FileNotFoundError):
        path.rename(aside)
    try:
        yield
    finally:
        for source, target in ((path, result), (aside, path)):
            with suppress(FileNotFoundError):
                source.rename(target)


@contextmanager
def _reading_the_output() -> Iterator[None]:
    """Turn an error about a file that cannot be read as ELF into a LinkError."""
    try:
        yield
    except (OptstatError, NoCodeError) as error:
        raise LinkError("is no ELF file that optstat can check") from error
