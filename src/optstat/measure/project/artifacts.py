"""Choose the files of a finished build that are compared, and find the code that went past the stand-in."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from optstat.code.containers.archive import archive_members
from optstat.measure.compilers.digests import Digests
from optstat.measure.project.cargo import is_intermediate, is_test_program, with_steady_name
from optstat.measure.project.products import Product, build_id_of, product_at
from optstat.measure.project.records import Record
from optstat.measure.project.sides import Link
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of

_VERSION = re.compile(r"(?<=\.so)(\.\d+)+$")
_PROBE_FOLDERS = {"CMakeFiles", "meson-private"}


@dataclass(frozen=True)
class Harvest:
    """A Harvest is what a build has left in its tree, and what the stand-in saw of its making."""

    root: Path  # the project's folder in the copy
    top: Path  # the folder that holds the copy and all that the build made
    made: Sequence[Path]  # the regular files that the build wrote
    records: Sequence[Record]
    links: Sequence[Link]

    def default_artifacts(self) -> list[Path]:
        """Return the programs and libraries that the build made, with no code in them twice.

        A static library counts only if none of its sources went into a program, a shared library or an
        earlier static library.
        """
        linked = [link.output for link in self.links] + self._unrecorded_programs
        chosen = [path for path in linked if not is_intermediate(path) or is_test_program(path)]
        if not set(chosen).isdisjoint(self._unrecorded_programs):
            return _distinct(chosen)  # Any static library may be a part of such a program.
        used = {path for link in self.links if link.output in chosen for path in self._inputs_of(link)}
        archives = [path for path in self._made_of_kind(Product.ARCHIVE) if not is_intermediate(path)]
        counted = {source for path in used if archives for _, source in self._objects_in(path)}
        contents = {path: {source for _, source in self._objects_in(path) if source} for path in archives}
        for path in sorted(archives, key=lambda path: -len(contents[path])):
            is_unseen_part = not contents[path] and bool(chosen)  # as a crate's library is of its program
            if path not in used and not is_unseen_part and counted.isdisjoint(contents[path]):
                chosen.append(path)
                counted |= contents[path]
        return _distinct(chosen)

    def archives_beside(self, artifacts: Sequence[Path]) -> list[str]:
        """Return the names of the static libraries that the build made, and that are not in `artifacts`."""
        others = (path for path in self._made_of_kind(Product.ARCHIVE) if path not in artifacts)
        return [os.path.relpath(path, self.root) for path in others if not is_intermediate(path)]

    def matching_artifacts(self, patterns: Sequence[str], side: str) -> list[Path]:
        """Return the files that the globs `patterns` match. Raise OptstatError if one matches no file."""
        chosen = []
        for pattern in patterns:
            files = sorted(path for path in self.root.glob(pattern) if path.is_file())
            # A wildcard also catches the likes of app.c and app.d, which are meant only if nothing else is.
            files = list(filter(product_at, files)) or files
            if not files:
                made = [os.path.relpath(path, self.root) for path in self.default_artifacts()]
                hint = f"; it made {some_of(made, 8)}" if made else ""
                raise OptstatError(f"--artifact {pattern}: matches no file in the build of {side}{hint}")
            chosen += files
        return _distinct(chosen)

    def steady_name(self, artifact: Path) -> str:
        """Return a path to an artifact that is relative to the project, inside it, and alike on all sides.

        It has no hash of Cargo's, and no version after `.so`. If there is no such name yet, it is made.
        """
        path = Path(os.path.normpath(with_steady_name(artifact)))
        steady = path.with_name(_VERSION.sub("", path.name))
        if not path.is_relative_to(self.root):
            parts = Path(os.path.relpath(steady, self.root)).parts
            steady = self.root.joinpath(*("_up" if part == os.pardir else part for part in parts))
        if not os.path.lexists(steady):
            steady.parent.mkdir(parents=True, exist_ok=True)
            steady.symlink_to(os.path.relpath(path, steady.parent))
        return os.path.relpath(steady if steady.exists() and steady.samefile(path) else path, self.root)

    def bypassed(self, artifacts: Sequence[Path]) -> list[str]:
        """Return the names of the objects and programs that the stand-in did not make.

        These are the objects in `artifacts` that lie in the copy, and the programs that the build left.
        """
        links = [link for link in self.links if link.output in set(map(Path.resolve, artifacts))]
        inputs = {*artifacts, *(path for link in links for path in self._inputs_of(link))}
        names = [
            name
            for path in sorted(inputs)
            if path.is_relative_to(self.top) and ".rcgu." not in path.name and path.suffix != ".rlib"
            for name, source in self._objects_in(path)
            if source is None and path.name != "symbols.o"  # rustc makes these itself.
        ]
        return names + [os.path.relpath(path, self.root) for path in self._unrecorded_programs]

    @cached_property
    def _unrecorded_programs(self) -> list[Path]:
        """Return the new programs and shared libraries that are no copy of a recorded link's output."""
        recorded = [link.output for link in self.links]
        others = [path for path in self._made_of_kind(Product.LINKED) if path not in recorded]
        recorded += [record.folder / "output" for record in self.records if record.one("k") == "link"]
        seen = set(map(_identity_of, recorded)) if others else set()
        return list({_identity_of(path): path for path in others if _identity_of(path) not in seen}.values())

    def _made_of_kind(self, kind: Product) -> list[Path]:
        """Return the build's new files of one kind, apart from those of CMake's and Meson's probes."""
        return [path for path, found in self._products.items() if found is kind]

    @cached_property
    def _products(self) -> dict[Path, Product | None]:
        """Return the kind of each new file that is not in a folder of probes, in the order of their paths."""
        return {
            path: product_at(path)
            for path in sorted(self.made)
            if _PROBE_FOLDERS.isdisjoint(path.relative_to(self.top).parts)
        }

    @cached_property
    def _sources_by_path(self) -> dict[Path, Path]:
        """Return the source of each recorded object, by its path. A partial link is its own source."""
        return {
            record.output: record.output if record.one("k") == "link" else record.source
            for record in self.records
            if record.one("k") != "link" or "-r" in record.fields["a"]
        }

    @cached_property
    def _sources_by_hash(self) -> dict[str, Path]:
        """Return the source of each recorded object, by the hash of its content then and now."""
        sources = {
            record.folder / "object": record.source for record in self.records if record.one("k") != "link"
        }
        files = self._sources_by_path | sources
        return {
            xxh3_128_hexdigest(file.read_bytes()): source for file, source in files.items() if file.is_file()
        }

    def _inputs_of(self, link: Link) -> Iterator[Path]:
        """Yield the files that a link names, and the build's static libraries that it asks for with -l."""
        wanted = {f"lib{word[2:]}.a" for word in link.argv if word.startswith("-l")}
        yield from (path for path in self._made_of_kind(Product.ARCHIVE) if path.name in wanted)
        for word in ",".join(link.argv).split(","):  # -Wl,--whole-archive,a.a names a file too.
            if not word.startswith("-") and os.path.isfile(path := link.directory / word):
                yield path.resolve()

    def _objects_in(self, path: Path) -> Iterator[tuple[str, Path | None]]:
        """Yield the name and the source of each object in an object file or archive. None marks no record."""
        name, kind = os.path.relpath(path, self.root), product_at(path)
        if kind is Product.OBJECT:
            yield (
                name,
                self._sources_by_path.get(path)
                or self._sources_by_hash.get(xxh3_128_hexdigest(path.read_bytes())),
            )
        elif kind is Product.ARCHIVE:
            for member, content in _members_of(path):
                yield f"{name}({member})", self._sources_by_hash.get(xxh3_128_hexdigest(content))


def check_patterns(patterns: Sequence[str]) -> None:
    """Raise OptstatError unless each of the globs `patterns` is valid, and relative to the project."""
    for pattern in patterns:
        if os.path.isabs(pattern) or not Path(pattern).parts:
            raise OptstatError(
                f"--artifact '{pattern}': expected a glob relative to the project, as in 'bin/*'"
            )
        if any("**" in part and part != "**" for part in Path(pattern).parts):
            raise OptstatError(f"--artifact {pattern}: ** must be a whole part of the path, as in '**/*.so'")


def _identity_of(program: Path) -> bytes | str | None:
    """Return a value that a linked file shares with its copies, and mostly with stripped ones too."""
    return build_id_of(program) or Digests().of(str(program))


def _members_of(archive: Path) -> Iterator[tuple[str, bytes | memoryview]]:
    """Yield the name and the content of each member of an archive, as far as they can be read."""
    with suppress(OptstatError, OSError):  # The archive's reader reports the damage, if it is compared.
        for name, content in archive_members(memoryview(archive.read_bytes())):
            yield name, (archive.parent / name).read_bytes() if content is None else content


def _distinct(paths: Sequence[Path]) -> list[Path]:
    """Return the paths of files in order, with only one for a file that has several names."""
    by_inode: dict[int, Path] = {}
    for path in sorted(paths, key=lambda path: (is_intermediate(path), path.is_symlink(), path)):
        by_inode.setdefault(path.stat().st_ino, path)
    return sorted(by_inode.values())
