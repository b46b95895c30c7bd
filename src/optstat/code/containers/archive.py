"""Read the members of an ar archive, in GNU, BSD, Microsoft and thin form. No file is extracted.

A universal Mach-O file counts as an archive whose members are its slices, and so does a WebAssembly component
with its modules.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from optstat.code.containers.image import name_text, part_of
from optstat.code.containers.macho.universal import is_universal, universal_slices
from optstat.code.containers.wasm.component import component_modules, is_component
from optstat.model.errors import OptstatError

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_SIZE = 60
_INDEXES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/", b"/<XFGHASHMAP>/")
_DEEPEST_NESTING = 8
# This gives the place of a name in the table of long names. In a thin archive the name may be that of another
# archive, and then the place of a member in that one follows.
_LONG_NAME = re.compile(rb"/(\d+)(?::(\d+))?")


class _Member(NamedTuple):
    name: str
    body: memoryview | None
    offset: int  # Where the member's header starts.
    offset_in_other: int | None  # If given, the member is at this offset of the archive `name`.


def archive_members(data: memoryview) -> Iterator[tuple[str, memoryview | None]]:
    """Yield the name and the bytes of each member of an archive.

    A thin archive holds only the paths of its members, so there the bytes are None. Where it lists members
    of another archive, the path of that archive comes once.
    """
    others = set()
    for member in _members(data):
        if member.name not in others:
            yield member.name, member.body
        if member.offset_in_other is not None:
            others.add(member.name)


def archive_contents(data: memoryview, folder: Path, depth: int = 1) -> Iterator[tuple[str, memoryview]]:
    """Yield the name and the bytes of each file in an archive that lies in `folder`.

    The members of a thin archive are read from their paths. A file of an archive within the archive is called
    `inner.a(file.o)`. `depth` counts the archives that are open, with this one.
    """
    if depth > _DEEPEST_NESTING:
        raise OptstatError(f"archives are nested more than {_DEEPEST_NESTING} deep")

    @cache
    def members_by_offset(name: str) -> dict[int, _Member]:
        return {member.offset: member for member in _members(_listed_file(folder, name))}

    for name, body, _, offset_in_other in _members(data):
        place = (folder / name).parent if body is None else folder
        if offset_in_other is not None:
            inner = members_by_offset(name).get(offset_in_other)
            if inner is None or inner.body is None:
                raise OptstatError(f"this thin archive lists a member of '{name}' that is no longer there")
            name, body = f"{name}({inner.name})", inner.body
        elif body is None:
            body = _listed_file(folder, name)
        if body[: len(MAGIC)] in (MAGIC, THIN_MAGIC) or is_universal(body):
            yield from ((f"{name}({file})", held) for file, held in archive_contents(body, place, depth + 1))
        else:
            yield name, body


def _listed_file(folder: Path, name: str) -> memoryview:
    """Return the bytes of a file that a thin archive in `folder` lists."""
    if not (folder / name).is_file():
        raise OptstatError(f"this thin archive lists '{name}', which is not there")
    return memoryview((folder / name).read_bytes())


def _members(data: memoryview) -> Iterator[_Member]:
    """Yield each member of an archive, without its indexes."""
    if is_universal(data) or is_component(data):
        parts = component_modules(data) if is_component(data) else universal_slices(data)
        yield from (_Member(name, body, 0, None) for name, body in parts)
        return
    is_thin = data[:8] == THIN_MAGIC
    offset = len(MAGIC)
    long_names = b""
    last_indexed = 0
    while offset < len(data):
        header = bytes(part_of(data, offset, _HEADER_SIZE, "a member's header"))
        name, size_field = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not size_field.isdigit():
            raise OptstatError(f"damaged: no valid archive member at byte {offset:,}")
        is_external = is_thin and name not in (*_INDEXES, b"//")
        size = 0 if is_external else int(size_field)
        body = part_of(data, offset + _HEADER_SIZE, size, f"the member at byte {offset:,}")
        start, offset_in_other = offset, None
        offset += _HEADER_SIZE + size + size % 2
        if name == b"//":
            long_names = bytes(body).replace(b"\0", b"\n")
        elif name == b"/" and start == len(MAGIC):
            last_indexed = _last_indexed_member(body)
        elif name not in _INDEXES:
            if name.startswith(b"#1/") and name[3:].isdigit():
                name_size = int(name[3:])  # BSD puts a long name before the member's bytes.
                name = bytes(body[:name_size]).rstrip(b"\0")
                body = body[name_size:]
            elif places := _LONG_NAME.match(name):
                name = long_names[int(places[1]) : long_names.find(b"\n", int(places[1]))]
                offset_in_other = int(places[2]) if places[2] and is_thin else None
            if not name.startswith(b"__.SYMDEF"):
                text = name_text(name.removesuffix(b"/"))
                yield _Member(text, None if is_external else body, start, offset_in_other)
    # A cut that falls between two members shows only in the index.
    part_of(data, last_indexed, _HEADER_SIZE if last_indexed else 0, "a member that the index lists")


def _last_indexed_member(index: memoryview) -> int:
    """Return the offset of the last member that an archive's symbol index lists, or 0 if it lists none."""
    count = int.from_bytes(index[:4], "big")
    offsets = part_of(index, 4, 4 * count, "the archive's index") if count else b""
    return max((int.from_bytes(offsets[at : at + 4], "big") for at in range(0, len(offsets), 4)), default=0)
