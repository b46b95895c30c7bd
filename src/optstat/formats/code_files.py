"""Binaries of every kind; LLVM IR, PTX and Vyre descriptors; and folders of them."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from optstat.code.containers.archive import archive_members
from optstat.code.containers.detect import container_of
from optstat.code.cost.mca import CostModel
from optstat.code.module import Extras, Module, read_module
from optstat.code.tables import code_tables
from optstat.code.textual.detect import HEAD_BYTES, LANGUAGES, language_of, read_textual
from optstat.formats.reading.request import Request, path_text
from optstat.model.errors import OptstatError
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, numbered, some_of

_TEXT_SUFFIXES = (".ll", ".bc", ".ptx", ".json")


def read(request: Request) -> list[Run]:
    path, language = request.path, request.format if request.format in LANGUAGES else None
    extras = Extras(request.asks_for("mnemonic"), CostModel(request.mcpu) if request.mcpu else None)
    modules, warnings = (
        _folder_modules(path, language, extras)
        if path.is_dir()
        else (_lone_modules(path, language, extras), [])
    )
    if not modules:
        what = (
            "no object file, archive, executable, library, IR, PTX or descriptor"
            if path.is_dir()
            else "no members"
        )
        raise OptstatError(f"{path}: holds {what}")
    code = code_tables(modules, extras)
    meta = {
        "system": request.system,
        "code_path": path_text(path.absolute()),
        **code.meta,
        "warnings": warnings + code.warnings,
    }
    return [standard_run(meta, [code.functions, code.modules, *code.on_request])]


def _module_of(
    name: str, data: memoryview, place: object, extras: Extras, language: str | None = None
) -> Module:
    try:
        return (
            read_textual(name, data, language, extras) if language else read_module(name, data, extras=extras)
        )
    except OptstatError as error:
        raise OptstatError(f"{place}: {error}") from None


def _lone_modules(path: Path, language: str | None, extras: Extras) -> list[Module]:
    with path.open("rb") as stream:  # mapped, since most of a large file is not code
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    if language is None and container_of(data) is None:
        raise OptstatError(f"{path}: not an ELF, Mach-O or COFF file, nor an archive")
    if language is None and container_of(data) == "archive":
        return _members(path, data, extras)
    return [_module_of(path_text(path.name), data, path, extras, language)]


def _folder_modules(root: Path, language: str | None, extras: Extras) -> tuple[list[Module], list[str]]:
    """Text beside binaries is usually what they were made of, and would count twice."""
    binaries: dict[Path, Path] = {}
    texts: dict[Path, str] = {}
    # A library and the links to it are one file, known by its real name.
    for path in sorted(_files(root), key=lambda path: (path.is_symlink(), path)):
        with path.open("rb") as stream:
            head = stream.read(HEAD_BYTES if path.suffix.lower() in _TEXT_SUFFIXES else 20)
        if path.suffix.lower() in _TEXT_SUFFIXES and (found := language_of(head)):
            texts[path] = found
        elif container_of(head):
            binaries.setdefault(path.resolve(), path)
        elif path.suffix == ".o":
            raise OptstatError(f"{path}: {'not an object file' if head else 'the file is empty'}")

    def name_of(path: Path) -> str:
        return path_text(path.relative_to(root).as_posix())

    if language or not binaries:
        chosen = (path for path, found in texts.items() if language in (None, found))
        return [_module_of(name_of(p), memoryview(p.read_bytes()), p, extras, texts[p]) for p in chosen], []
    modules = [
        module for path in binaries.values() for module in _binary_modules(name_of(path), path, extras)
    ]
    passed_over = (
        f"beside the binaries, passed over {counted(len(texts), 'file')}: {some_of(map(name_of, texts))}"
    )
    return modules, [f"{passed_over}; read them with --from {found}" for found in list(texts.values())[:1]]


def _binary_modules(name: str, path: Path, extras: Extras) -> list[Module]:
    data = memoryview(path.read_bytes())
    if container_of(data) == "archive":
        return [replace(member, name=f"{name}({member.name})") for member in _members(path, data, extras)]
    if container_of(data) == "unsupported":
        return [Module(name, "skipped", "a kind of binary that optstat does not read")]
    return [_module_of(name, data, path, extras)]


def _files(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (path for name in files if (path := Path(folder, name)).is_file())


def _members(path: Path, data: memoryview, extras: Extras) -> list[Module]:
    try:
        stored = list(archive_members(data))
    except OptstatError as error:
        raise OptstatError(f"{path}: {error}") from None
    members = []
    for name, body in stored:
        if body is None and not (path.parent / name).is_file():
            raise OptstatError(f"{path}: this thin archive lists '{name}', which is not there")
        content = memoryview((path.parent / name).read_bytes()) if body is None else body
        members.append(_module_of(name, content, f"{path}({name})", extras))
    # Members of one name are numbered by what they define, which does not depend on the order of archiving.
    members.sort(key=lambda member: (member.name, _defined_names(member)))
    return [
        replace(m, name=name) for m, name in zip(members, numbered([m.name for m in members]), strict=True)
    ]


def _defined_names(member: Module) -> list[tuple[bool, str]]:
    pairs = zip(member.pieces.get("linkage", ()), member.pieces.get("name", ()), strict=True)
    return sorted((linkage != "global", name) for linkage, name in pairs)
