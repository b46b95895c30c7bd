"""Tell an input's format from its content."""

from pathlib import Path

from optstat.formats.known import FORMATS, Content
from optstat.formats.reading.marks import starts_as_json
from optstat.formats.reading.request import GZIP, inflated
from optstat.formats.reading.unread import advice_on
from optstat.model.errors import OptstatError, unknown_name

_HEAD_BYTES = 1 << 16  # A format is recognised from this much of the start of a file.


def format_of(path: Path, given: str | None) -> str:
    """Return the name of an input's format: the one `given` by --from, or else the one that it looks like."""
    head = _first_bytes(path)
    if given is not None:
        if given.lower() not in FORMATS:
            raise unknown_name("input format", given, FORMATS)
        return given.lower()
    is_gzipped = head.startswith(GZIP)
    if is_gzipped:
        head = next(inflated(path), b"")[:_HEAD_BYTES]
    content = _content_of(path, head)
    likely = [name for name, reader in FORMATS.items() if content in reader.content]
    for name in likely if content is Content.FOLDER else dict.fromkeys([*likely, *FORMATS]):
        format = FORMATS[name].format
        if format.recognises(path, head):
            if is_gzipped and not format.reads_gzip:
                raise OptstatError(f"{path}: this format is not read from gzip; unpack it first")
            return name
    if content is Content.FOLDER:
        return "binary"  # Its reader says what it looked for, and what it could not look into.
    what = "it is JSON of a kind that is not read; " if content is Content.JSON else ""
    advice = advice_on(head) or f"{what}optstat reads these formats: {', '.join(sorted(FORMATS))}"
    raise OptstatError(f"{path}: unrecognised input; {advice}")


def _content_of(path: Path, head: bytes) -> Content:
    """Return the broad kind of an input whose first bytes are `head`."""
    if path.is_dir():
        return Content.FOLDER
    if b"\0" in head:
        return Content.BINARY
    return Content.JSON if starts_as_json(head) else Content.TEXT


def _first_bytes(path: Path) -> bytes:
    """Return the start of a file, or no bytes for a folder. Raise for an empty file or a device."""
    if path.is_dir():
        return b""
    if path.exists() and not path.is_file():
        raise OptstatError(f"{path}: neither a regular file nor a pipe")
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) < _HEAD_BYTES and not head.strip():
        raise OptstatError(f"{path}: the file is empty")
    return head
