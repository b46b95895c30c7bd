"""Keep a side's artifacts and objects in its Run, and trace each linked function to the source it came from.

`--why` and `explain` then look at the same objects, and compile the same modules again, as for `replay`.
"""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from optstat.code.containers.archive import MAGIC, THIN_MAGIC, archive_members
from optstat.code.containers.detect import read_image
from optstat.code.containers.image import Binding, NoCodeError, Symbol
from optstat.code.debug.binaries import debug_files_beside
from optstat.code.module import Module
from optstat.measure.compilers.compiling import Compile
from optstat.measure.output.folders import Output
from optstat.measure.project.sides import Link, Side, Tree
from optstat.measure.project.wasm_symbols import MangledNames
from optstat.model.errors import OptstatError
from optstat.model.store.manifest import OBJECTS


class _Definition(NamedTuple):
    """A _Definition is a function's symbol in the object file of one compile."""

    symbol: Symbol
    compiled: Compile


class KeptCode:
    """A KeptCode copies a side's artifacts and objects into its Run, and knows what each object defines.

    `compiles` are the side's compiles, with paths that hold after the command has ended. Those whose object
    was not kept, as under LTO, have no `inputs`, so that they are never compiled again.
    """

    def __init__(self, side: Side, output: Output) -> None:
        self._side = side
        self.folder = output.staged / OBJECTS
        self._definitions: dict[tuple[str, int], list[_Definition]] = defaultdict(list)
        self._mangled = MangledNames()
        for artifact in side.artifacts:
            _copy(side.tree.parked / artifact, self.folder / artifact)
            for file in debug_files_beside(side.tree.parked / artifact):
                _copy(file, self.folder / file.relative_to(side.tree.parked))
            _fill_if_thin(self.folder / artifact, side.tree, artifact)
        parked = (in_parked_tree(compiled, side.tree) for compiled in side.compiles)
        self.compiles = [self._with_object_kept(compiled, output) for compiled in parked]

    def _with_object_kept(self, compiled: Compile, output: Output) -> Compile:
        """Copy a compile's object to the Run, note its functions, and return the compile.

        If the object is gone, or is not the code that was linked, return the compile without its `inputs`.
        """
        path = object_of(compiled)
        if not path.is_file() or uses_lto(compiled):
            return replace(compiled, inputs=())
        try:
            image = read_image(memoryview(path.read_bytes()))
        except (NoCodeError, OptstatError):
            return replace(compiled, inputs=())
        if image.form != "object":  # The compile and the link were one call.
            return replace(compiled, inputs=())
        _copy(path, output.object_path(compiled.workload.module))
        self._mangled.add(image)
        for symbol in image.functions:
            self._definitions[symbol.name, symbol.size].append(_Definition(symbol, compiled))
        return compiled

    def traced(self, module: Module, artifact: str) -> Module:
        """Return a measured part of `artifact` with the source and the stack frame of each of its functions.

        `module` is the whole artifact, or one member if that is an archive. A function is traced to a compile
        whose object defines the same symbol with the same size. Any other function stays with the artifact.
        """
        if not module.piece_count or "symbol" not in module.pieces:
            return module
        if module.name != artifact:
            return self._traced_member(module, artifact)
        module = self._mangled.restored(module)
        pieces, linked = module.pieces, self._objects_named_in_link(artifact)
        origins = [
            _origin(self._definitions_of(symbol, size), file, linked)
            for symbol, size, file in zip(pieces["symbol"], pieces["code_bytes"], pieces["unit"], strict=True)
        ]
        # Without a compile, the file name in the symbol table serves only to tell namesakes apart.
        namesakes = Counter(name for name, _ in set(zip(pieces["name"], pieces["leader"], strict=True)))
        guesses = [
            f"{file}?" if file and namesakes[name] > 1 else None
            for name, file in zip(pieces["name"], pieces["unit"], strict=True)
        ]
        sources = [
            origin.workload.module if origin else guess
            for origin, guess in zip(origins, guesses, strict=True)
        ]
        traced = replace(module, pieces=pieces | {"unit": sources})
        traced.add_frames(
            [
                origin.frames.get(symbol) if origin else None
                for origin, symbol in zip(origins, pieces["symbol"], strict=True)
            ]
        )
        return traced

    def _definitions_of(self, symbol: str, size: int) -> list[_Definition]:
        """Return the definitions that may have become a linked function. Mach-O and COFF give no sizes."""
        return self._definitions.get((symbol, size)) or self._definitions.get((symbol, 0), [])

    def unlinked_sources(self, modules: Sequence[Module]) -> list[str]:
        """Return the sources that define functions, of which the measured artifacts `modules` have none."""
        present = {symbol for module in modules for symbol in module.pieces.get("symbol", ())}
        has_any = defaultdict[Path, bool](bool)
        for (symbol, _), definitions in self._definitions.items():
            for each in definitions:
                has_any[each.compiled.workload.source] |= symbol in present
        names = {each.workload.source: each.workload.module for each in reversed(self.compiles)}
        return sorted(names[source] for source, is_linked in has_any.items() if not is_linked)

    def _traced_member(self, member: Module, archive: str) -> Module:
        """Return a measured member of `archive`, named after its source if just one compile fits."""
        name = member.name.removeprefix(f"{archive}(").removesuffix(")")
        makers = [each for each in self.compiles if each.inputs and object_of(each).name == name]
        if len(makers) != 1:
            return member
        traced = replace(member, name=f"{archive}({makers[0].workload.module})", pieces=dict(member.pieces))
        traced.add_frames([makers[0].frames.get(symbol) for symbol in member.pieces["symbol"]])
        return traced

    def _objects_named_in_link(self, artifact: str) -> set[Path]:
        """Return the paths, in the parked tree, of all words of the command that linked `artifact`."""
        if (link := self.link_of(artifact)) is None:
            return set()
        return {
            Path(os.path.normpath(_parked(str(link.directory / word), self._side.tree))) for word in link.argv
        }

    def link_of(self, artifact: str) -> Link | None:
        """Return the link that made `artifact`, or None if none was recorded, as for an archive."""
        tree = self._side.tree
        path = (tree.parked / artifact).resolve()
        return next(
            (link for link in self._side.links if Path(_parked(str(link.output), tree)) == path), None
        )


def _origin(definitions: Sequence[_Definition], file: str | None, linked: set[Path]) -> Compile | None:
    """Return the compile that made a linked function, or None if `definitions` do not tell which one did.

    `file` is the name of a static function's source or, from a PDB, of its object. `linked` has the
    objects that the link command named. Of the copies of an inline function, the first module's is taken.
    """
    if file:
        definitions = [
            each
            for each in definitions
            if Path(file).name in (each.compiled.workload.source.name, object_of(each.compiled).name)
        ]
    if len(definitions) > 1:
        definitions = [each for each in definitions if object_of(each.compiled) in linked] or definitions
    are_copies = all(each.symbol.comdat or each.symbol.binding is Binding.WEAK for each in definitions)
    if not (len(definitions) == 1 or are_copies):
        return None
    return min((each.compiled for each in definitions), key=lambda each: each.workload.module, default=None)


def uses_lto(compiled: Compile) -> bool:
    """Return whether a compile leaves it to the link to make its machine code."""
    flags = (*compiled.workload.flags, *compiled.system.flags)
    lto_flags = [flag for flag in flags if flag.partition("=")[0] in ("-flto", "-fno-lto")]
    return bool(lto_flags) and lto_flags[-1] != "-fno-lto"


def object_of(compiled: Compile) -> Path:
    """Return the path at which the build's own command wrote a compile's object file."""
    workload = compiled.workload
    return Path(os.path.normpath(workload.directory / (workload.output or f"{workload.source.stem}.o")))


def in_parked_tree(compiled: Compile, tree: Tree) -> Compile:
    """Return a compile whose paths lead into the side's parked tree, and not to where it was built."""
    workload = compiled.workload
    moved = replace(
        workload,
        source=Path(_parked(str(workload.source), tree)),
        argument=_parked(workload.argument, tree),
        directory=Path(_parked(str(workload.directory), tree)),
        flags=tuple(_parked(flag, tree) for flag in workload.flags),
        output=_parked(workload.output, tree),
    )
    system = replace(compiled.system, flags=tuple(_parked(flag, tree) for flag in compiled.system.flags))
    inputs = tuple(_parked(file, tree) for file in compiled.inputs)
    return replace(compiled, workload=moved, system=system, inputs=inputs)


def _parked(text: str, tree: Tree) -> str:
    """Return a path or a flag in which the path that all sides share is replaced by the parked tree's."""
    return f"{text}/".replace(*_moved_prefixes(tree))[:-1]


@lru_cache(8)  # This is asked for each header of each compile.
def _moved_prefixes(tree: Tree) -> tuple[str, str]:
    """Return how the paths in a tree start while it is in place, and while it is parked."""
    place, parked = tree.moved_folders()
    return f"{place}/", f"{parked}/"


def _fill_if_thin(copy: Path, tree: Tree, artifact: str) -> None:
    """If `copy` is of a thin archive, which only names its members, rewrite it so that it holds them.

    `artifact` is the original's path in `tree`. Meson makes these for libraries that it does not install.
    """
    with copy.open("rb") as stream:
        if stream.read(len(THIN_MAGIC)) != THIN_MAGIC:
            return
    folder, parts = (tree.parked / artifact).resolve().parent, [MAGIC]
    for path, _ in archive_members(memoryview(copy.read_bytes())):
        member = folder / _parked(path, tree)
        if not member.is_file():
            raise OptstatError(f"{artifact}: this thin archive lists '{path}', which is not there")
        name = os.fsencode(member.name)
        body = name + member.read_bytes()  # In the BSD form, a name of any length precedes the content.
        header = f"{f'#1/{len(name)}':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n"
        parts += [header.encode(), body, b"\n" * (len(body) % 2)]
    copy.write_bytes(b"".join(parts))


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
