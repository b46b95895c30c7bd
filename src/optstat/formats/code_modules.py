"""Measure the files of code in a folder and the members of an archive, many small ones at a time."""

from collections.abc import Callable, Container, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from optstat.code.containers.archive import archive_contents
from optstat.code.containers.detect import container_of
from optstat.code.containers.image import NoCodeError, mapped
from optstat.code.module import Extras, Module, measured_module, read_module, rest_of_archive
from optstat.code.parsing import Parsed, parsed, without_cycle_collection
from optstat.code.reuse import memory
from optstat.code.textual.reading import read_textual
from optstat.code.together import columns_together, may_go_together
from optstat.formats.code_marks import BINARY_NAME
from optstat.model.cores import map_on_cores, split_by_size
from optstat.model.errors import OptstatError
from optstat.model.text.wording import numbered

_LARGE_BYTES = 8 << 20  # A file of this size keeps all cores busy by itself.
_BUNDLE_BYTES = 1 << 18  # Smaller files are handed to a core in bundles of this size.
_MOST_REMEMBERED = 100_000  # objects; a long history would otherwise keep every version of each


class Part(NamedTuple):
    """A Part is a file of a folder, or a member of an archive, whose Module is to be called `name`.

    `place` starts any error message, and a debug file is looked for beside `path`.
    """

    name: str
    size: int
    load: Callable[[], memoryview]
    place: object
    path: Path
    is_member: bool = False

    @classmethod
    def of_file(cls, name: str, path: Path) -> "Part":
        """Return the Part for a whole file."""
        size = path.stat().st_size
        load = partial(mapped, path) if size >= _LARGE_BYTES else lambda: memoryview(path.read_bytes())
        return cls(name, size, load, path, path)


def module_of(
    name: str,
    data: memoryview,
    place: object,
    extras: Extras,
    language: str | None = None,
    path: Path | None = None,
) -> Module:
    """Parse the code in `data`, and return it as a Module called `name`.

    `language`, such as `llvm-ir`, says what the code is written in; None means a binary object file. `extras`
    selects optional measurements. `place` says where the bytes came from, and starts any error message.
    A binary's debug file is looked for beside `path`.
    """
    try:
        if language:
            return read_textual(name, data, language, extras)
        return read_module(name, data, extras=extras, path=path)
    except OptstatError as error:
        raise OptstatError(f"{place}: {error}") from None


def modules_of_parts(parts: Sequence[Part], extras: Extras) -> list[list[Module] | OptstatError]:
    """Return the Modules of each part, or the error that says why it is damaged.

    An object whose name and bytes an earlier input of the command had is not measured again.
    """
    remembered = memory().objects
    # An archive among the parts adds to what is remembered, and in a worker this process would not see that.
    known = dict(remembered)
    small = [part for part in parts if part.size < _LARGE_BYTES]
    bundles = [small[run] for run in split_by_size([part.size for part in small], _BUNDLE_BYTES)]
    # The cost model gathers its warnings as it works, which a forked copy of it would keep to itself.
    jobs = 1 if extras.cost or len(bundles) < 2 else extras.jobs
    measure = partial(_measured, extras=replace(extras, jobs=1) if jobs > 1 else extras, known=known)
    of_small = chain.from_iterable(map_on_cores(measure, bundles, jobs, "reading"))
    results, kept = [], {}
    for part in parts:
        identity, fresh = next(of_small) if part.size < _LARGE_BYTES else _measured([part], extras, known)[0]
        results.append(result := known[identity] if fresh is None else fresh)
        if isinstance(result, list) and _is_one_object(result):
            kept[identity] = result
    if len(remembered) > _MOST_REMEMBERED:
        remembered.clear()
    remembered |= kept
    return results


def _is_one_object(modules: Sequence[Module]) -> bool:
    """Return whether a part is a plain object. A linked file or a thin archive depends on other files too."""
    return len(modules) == 1 and bool(modules[0].architecture) and not modules[0].is_linked


@without_cycle_collection()
def _measured(
    parts: Sequence[Part], extras: Extras, known: Container[Hashable]
) -> list[tuple[Hashable, list[Module] | OptstatError | None]]:
    """Return what identifies each part, and its Modules or its error, or None if it is among the `known`."""
    contents = [part.load() for part in parts]
    identities = [(part.name, xxh3_128_intdigest(data)) for part, data in zip(parts, contents, strict=True)]
    fresh = [index for index, identity in enumerate(identities) if identity not in known]
    results: dict[int, list[Module] | OptstatError] = {}
    if len(fresh) > 1 and extras.is_plain:
        objects = {index: file for index in fresh if (file := _parsed_object(contents[index]))}
        indexes = list(objects)
        # Whatever fails here is done again below, where the error is told of the part that it is in.
        with suppress(OptstatError):
            for place, columns in columns_together(list(objects.values())).items():
                index = indexes[place]
                results[index] = [measured_module(parts[index].name, objects[index], None, extras, columns)]
    for index in fresh:
        try:
            results[index] = results.get(index) or modules_of_binary(parts[index], contents[index], extras)
        except OptstatError as error:
            results[index] = error
    return [(identity, results.get(index)) for index, identity in enumerate(identities)]


def _parsed_object(data: memoryview) -> Parsed | None:
    """Parse the bytes if they are a sound object of the kind that can be measured with others."""
    with suppress(OptstatError, NoCodeError):
        if may_go_together(data):
            return parsed(data)
    return None


def modules_of_binary(part: Part, data: memoryview, extras: Extras) -> list[Module]:
    """Return a part whose bytes are `data` as one Module or, if it is an archive, as one for each member.

    A binary of an unsupported or unknown kind gives a Module with the status `skipped`.
    """
    if not part.is_member and container_of(data) == "archive":
        members = modules_of_archive(part.path, data, extras)
        return [replace(member, name=f"{part.name}({member.name})") for member in members]
    return [_unreadable(part.name, data) or module_of(part.name, data, part.place, extras, path=part.path)]


def _unreadable(name: str, data: memoryview) -> Module | None:
    """Return a skipped Module for a file or archive member that is meant to hold code, and cannot be read.

    Return None if the bytes are of a kind that is read, or if neither they nor the `name` suggest code.
    """
    container = container_of(data)
    if container == "unsupported":
        return Module(name, "skipped", "a kind of binary that optstat does not read", is_unreadable=True)
    if container is None and BINARY_NAME.search(name):
        return Module(name, "skipped", "damaged, or no kind of binary that optstat knows", is_unreadable=True)
    return None


def modules_of_archive(path: Path, data: memoryview, extras: Extras) -> list[Module]:
    """Return a Module for each member of the archive at `path`, whose bytes are `data`, sorted by name.

    Members that share a name are numbered. A thin archive holds only its members' names, so their contents
    are read from the files beside `path`. `extras` selects optional measurements, such as counts by mnemonic.
    One further Module stands for the archive's own bytes.
    """
    try:
        stored = list(archive_contents(data, path.parent))
    except OptstatError as error:
        raise OptstatError(f"{path}: {error}") from None
    parts = [
        Part(name, len(body), body.toreadonly, f"{path}({name})", path, is_member=True)
        for name, body in stored
    ]
    members: list[Module] = []
    for result in modules_of_parts(parts, extras):
        if isinstance(result, OptstatError):
            raise result
        members += result
    members.append(rest_of_archive(data, list(zip(members, (len(body) for _, body in stored), strict=True))))
    # Members of one name are numbered by what they define, which does not depend on the order of archiving.
    members.sort(key=lambda member: (member.name, _defined_names(member)))
    names = numbered([member.name for member in members])
    return [replace(member, name=name) for member, name in zip(members, names, strict=True)]


def _defined_names(member: Module) -> list[tuple[bool, str]]:
    """Return the sorted pairs (is not global, name) of a module's functions, so global ones come first."""
    pairs = zip(member.pieces.get("linkage", ()), member.pieces.get("name", ()), strict=True)
    return sorted((linkage != "global", name) for linkage, name in pairs)
