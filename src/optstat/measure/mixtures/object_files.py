"""Read what an object file offers to a link and asks of it, and tell which files need each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from xxhash import xxh3_128

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.measure.layouts.link_objects import STB_GLOBAL

# These sections record the flags, among other things, and are never run.
_NOT_CODE = (".debug", ".rela.debug", ".rel.debug", ".comment", ".GCC.command.line", ".shstrtab")
_CONSTRUCTORS = (".init_array", ".fini_array", ".ctors", ".dtors", ".preinit_array")


@dataclass(frozen=True)
class ObjectFile:
    """An ObjectFile is an ELF object. Two are equal if they differ at most in their debug information."""

    digest: int
    path: Path = field(compare=False)
    strong: frozenset[str] = field(compare=False)  # the symbols that no other object may define
    weak: Mapping[str, int] = field(compare=False)  # the size of each that others may, as an inline function
    needed: frozenset[str] = field(compare=False)
    has_constructors: bool = field(compare=False)

    @classmethod
    def at(cls, path: Path) -> "ObjectFile":
        """Read the object at `path`."""
        file, digest = ElfFile(memoryview(path.read_bytes())), xxh3_128()
        for section in (section for section in file.sections if not section.name.startswith(_NOT_CODE)):
            digest.update(f"{section.name} {section.size} {section.alignment}".encode(errors="replace"))
            digest.update(b"" if section.type == elf.SHT_NOBITS else file.contents(section))
        table = file.symbols(file.find(elf.SHT_SYMTAB))
        is_defined = (table.section != 0) | table.is_common
        is_strong = (table.binding == STB_GLOBAL) & ~table.is_common
        columns = (table.binding != elf.STB_LOCAL, is_defined, is_strong, table.size)
        rows = [row for row in zip(table.names, *(each.tolist() for each in columns), strict=True) if row[1]]
        return cls(
            digest.intdigest(),
            path,
            frozenset(name for name, _, defined, strong, _ in rows if defined and strong),
            {name: size for name, _, defined, strong, size in rows if defined and not strong},
            frozenset(name for name, _, defined, strong, _ in rows if strong and not defined),
            any(section.name.startswith(_CONSTRUCTORS) for section in file.sections),
        )

    @property
    def defined(self) -> frozenset[str]:
        """All the symbols that other objects can take from this one."""
        return self.strong.union(self.weak)


def companions(base: Mapping[str, ObjectFile], head: Mapping[str, ObjectFile]) -> dict[str, set[str]]:
    """Return for each file those that must come from the head whenever it does, or the link would fail.

    Each side maps the names of its files to their objects. A file that the head lacks comes from the head by
    being left out. The answer is empty unless symbols were added, removed or moved.
    """
    sides = (base, head)
    old, new = (_files_by_symbol(side, lambda each: each.defined) for side in sides)
    needs = defaultdict[str, set[str]](set)
    for name, file in head.items():
        for symbol in file.needed & new.keys() - old.keys():
            needs[name].add(min(new[symbol]))
    for name, file in base.items():
        for symbol in file.needed & old.keys() - new.keys():
            for owner in old[symbol]:
                needs[owner].add(name)
    old, new = (_files_by_symbol(side, lambda each: each.strong) for side in sides)
    for symbol in old.keys() & new.keys():
        if old[symbol] - new[symbol] and new[symbol] - old[symbol]:
            for name in (moved := old[symbol] ^ new[symbol]):
                needs[name] |= moved
    return dict(needs)


def _files_by_symbol(
    files: Mapping[str, ObjectFile], symbols_of: Callable[[ObjectFile], Iterable[str]]
) -> dict[str, set[str]]:
    """Return the names of the `files` for which `symbols_of` gives each symbol."""
    owners = defaultdict[str, set[str]](set)
    for name, file in files.items():
        for symbol in symbols_of(file):
            owners[symbol].add(name)
    return dict(owners)
