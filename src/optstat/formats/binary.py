"""Objects, archives, executables and shared libraries, and folders of them."""

import mmap
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from optstat.code.containers.archive import archive_members
from optstat.code.containers.detect import container_of
from optstat.code.image import Frame
from optstat.code.module import Module, read_module
from optstat.code.tables import code_tables
from optstat.formats.request import Request, path_text
from optstat.model.errors import OptstatError
from optstat.model.run import Run, standard_run
from optstat.model.wording import numbered


def read(request: Request) -> list[Run]:
    path = request.path
    modules = list(_folder_modules(path) if path.is_dir() else _lone_modules(path))
    if not modules:
        what = (
            "no object file, archive, executable or library in this folder" if path.is_dir() else "no members"
        )
        raise OptstatError(f"{path}: holds {what}")
    code = code_tables(modules)
    meta = {"system": request.system, **code.meta, "warnings": code.warnings}
    return [standard_run(meta, [code.functions, code.modules])]


def module_of(
    name: str, data: memoryview, place: object, frames: Mapping[str, Frame] | None = None
) -> Module:
    """`read_module`, with errors that name the file."""
    try:
        return read_module(name, data, frames)
    except OptstatError as error:
        raise OptstatError(f"{place}: {error}") from None


def _lone_modules(path: Path) -> list[Module]:
    with path.open("rb") as stream:  # mapped, since most of a large file is not code
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    if container_of(data) is None:
        raise OptstatError(f"{path}: not an ELF, Mach-O or COFF file, nor an archive")
    return (
        _members(path, data)
        if container_of(data) == "archive"
        else [module_of(path_text(path.name), data, path)]
    )


def _folder_modules(root: Path) -> Iterator[Module]:
    seen: set[Path] = set()
    # A library and the links to it are one file, known by its real name.
    for path in sorted(_files(root), key=lambda path: (path.is_symlink(), path)):
        with path.open("rb") as stream:
            container = container_of(stream.read(20))
        if container is None and path.suffix == ".o":
            raise OptstatError(
                f"{path}: {'not an object file' if path.stat().st_size else 'the file is empty'}"
            )
        if container is None or path.resolve() in seen:
            continue
        seen.add(path.resolve())
        name, data = path_text(path.relative_to(root).as_posix()), memoryview(path.read_bytes())
        if container == "archive":
            yield from (replace(member, name=f"{name}({member.name})") for member in _members(path, data))
        elif container == "unsupported":
            yield Module(name, "skipped", "a kind of binary that optstat does not read")
        else:
            yield module_of(name, data, path)


def _files(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (path for name in files if (path := Path(folder, name)).is_file())


def _members(path: Path, data: memoryview) -> list[Module]:
    try:
        stored = list(archive_members(data))
    except OptstatError as error:
        raise OptstatError(f"{path}: {error}") from None
    members = []
    for name, body in stored:
        if body is None and not (path.parent / name).is_file():
            raise OptstatError(f"{path}: this thin archive lists '{name}', which is not there")
        content = memoryview((path.parent / name).read_bytes()) if body is None else body
        members.append(module_of(name, content, f"{path}({name})"))
    # Members of one name are numbered by what they define, which does not depend on the order of archiving.
    members.sort(key=lambda member: (member.name, _defined_names(member)))
    return [
        replace(m, name=name) for m, name in zip(members, numbered([m.name for m in members]), strict=True)
    ]


def _defined_names(member: Module) -> list[tuple[bool, str]]:
    pairs = zip(member.pieces.get("linkage", ()), member.pieces.get("name", ()), strict=True)
    return sorted((linkage != "global", name) for linkage, name in pairs)
