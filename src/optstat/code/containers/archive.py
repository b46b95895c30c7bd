"""Read the members of an ar archive, in GNU, BSD, Microsoft and thin form. No file is extracted."""

from collections.abc import Iterator

from optstat.code.containers.image import name_text, part_of
from optstat.model.errors import OptstatError

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_SIZE = 60
_INDEXES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/", b"/<XFGHASHMAP>/")


def archive_members(data: memoryview) -> Iterator[tuple[str, memoryview | None]]:
    """Yield the name and the bytes of each member of an archive.

    A thin archive holds only the paths of its members, so there the bytes are None.
    """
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
        is_first = offset == len(MAGIC)
        offset += _HEADER_SIZE + size + size % 2
        if name == b"//":
            long_names = bytes(body).replace(b"\0", b"\n")
        elif name == b"/" and is_first:
            last_indexed = _last_indexed_member(body)
        elif name not in _INDEXES:
            if name.startswith(b"#1/") and name[3:].isdigit():
                name_size = int(name[3:])  # BSD puts a long name before the member's bytes.
                name = bytes(body[:name_size]).rstrip(b"\0")
                body = body[name_size:]
            elif name.startswith(b"/") and name[1:].isdigit():
                start = int(name[1:])
                name = long_names[start : long_names.find(b"\n", start)]
            if not name.startswith(b"__.SYMDEF"):
                yield name_text(name.removesuffix(b"/")), None if is_external else body
    # A cut that falls between two members shows only in the index.
    part_of(data, last_indexed, _HEADER_SIZE if last_indexed else 0, "a member that the index lists")


def _last_indexed_member(index: memoryview) -> int:
    """Return the offset of the last member that an archive's symbol index lists, or 0 if it lists none."""
    count = int.from_bytes(index[:4], "big")
    offsets = part_of(index, 4, 4 * count, "the archive's index") if count else b""
    return max((int.from_bytes(offsets[at : at + 4], "big") for at in range(0, len(offsets), 4)), default=0)
