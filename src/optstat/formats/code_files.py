"""Read files of code, and folders of them: binaries of every kind, LLVM IR, PTX and Vyre descriptors."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from optstat.code.containers.detect import container_of
from optstat.code.containers.image import mapped
from optstat.code.cost.mca import CostModel
from optstat.code.debug.binaries import is_meant_as_debug_file
from optstat.code.module import Extras, Module
from optstat.code.tables import code_tables
from optstat.code.textual.languages import LANGUAGES
from optstat.formats.code_marks import code_files_among
from optstat.formats.code_modules import (
    Part,
    module_of,
    modules_of_archive,
    modules_of_binary,
    modules_of_parts,
)
from optstat.formats.reading.folder_listing import listing_of, unreadable_by_name
from optstat.formats.reading.request import Request, path_text
from optstat.model.environment import environment, together
from optstat.model.errors import OptstatError
from optstat.model.meta import Meta, gaps_meta
from optstat.model.query.debug_search import NO_SEARCH
from optstat.model.query.module_groups import REMEDY
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, some_of

_MOST_REFUSALS = 3


def read(request: Request) -> list[Run]:
    """Return one Run with the functions and modules of a file of code, or of all such files in a folder."""
    path = request.path
    language = request.format if request.format in LANGUAGES else None
    named = [file for file in request.debug_files if file != NO_SEARCH]
    if missing := [file for file in named if not file.exists()]:
        raise OptstatError(f"--debug-file {missing[0]}: no such file or folder")
    extras = Extras(
        request.asks_for("mnemonic"),
        CostModel(request.mcpu) if request.mcpu else None,
        by_inlined=request.asks_for("inlined"),
        debug_files=tuple(request.debug_files),
        sizes_only=request.sizes_only or request.focus is not None,
        focus=request.focus,
        jobs=request.jobs,
    )
    if path.is_dir():
        listing = listing_of(path)
        unreadable = unreadable_by_name(listing, path)
        modules, texts = _modules_of_folder(path, listing.files, language, extras)
        if not modules:
            unread = some_of(f"{name} ({why})" for name, why in unreadable.items())
            raise OptstatError(
                f"{path}: holds no object file, archive, executable, library, IR, PTX or descriptor"
                + (f" that can be read; skipped {unread}" if unread else "")
            )
        modules += [Module(name, "skipped", why, is_unreadable=True) for name, why in unreadable.items()]
    else:
        modules, texts = _modules_of_file(path, language, extras), {}
    code = code_tables(modules, extras)
    warnings = ["the archive holds no members"] if all(module.is_archive for module in modules) else []
    if named:
        warnings += _about_debug_files(replace(request, debug_files=named), modules)
    if texts:
        warnings.append(
            f"beside the binaries, passed over {counted(len(texts), 'file')}: {some_of(texts)}; "
            f"read them with --from {next(iter(texts.values()))}"
        )
    meta = {
        "system": request.system,
        "code_path": path_text(path.absolute()),
        **code.meta,
        **gaps_meta(passed_over=[*Meta(code.meta).passed_over, *texts]),
        "warnings": warnings + code.warnings,
    }
    debug_files = sorted({module.debug_file for module in modules if module.debug_file})
    if NO_SEARCH in request.debug_files:  # `explain` must open the binaries as they were read.
        debug_files.append(str(NO_SEARCH))
    if request.sizes_only and language is None:
        meta["sizes_only"] = True
    if debug_files:
        meta["debug_files"] = debug_files
    if "inlined" in request.tables and not any(module.inlined for module in modules):
        meta["absent_tables"] = {"inlined": f"it is made from DWARF, and none was read; {REMEDY}"}
    if built_for := environment(ir_target=together(module.ir_target for module in modules)):
        meta["environment"] = built_for
    run = standard_run(meta, [code.functions, code.modules, *code.others])
    if not path.is_dir():
        return [run]
    from optstat.formats.results.llvm_stats import with_statistics_of_folder  # It loads msgspec.

    return [with_statistics_of_folder(run, request)]


def _about_debug_files(request: Request, modules: Sequence[Module]) -> list[str]:
    """Return a warning if no binary of the input fits any debug file that the user named.

    That is an error if the input has no other debug information. Otherwise the files may be meant for the
    other side of a diff.
    """
    named = [Path(os.path.abspath(file)) for file in request.debug_files]
    used = [Path(module.debug_file) for module in modules if module.debug_file]
    if any(file.is_relative_to(place) for file in used for place in named):
        return []
    refused = {file: why for module in modules for file, why in module.refused_debug_files.items()}
    causes = "; ".join(
        f"{file} is refused, since {why}" for file, why in list(refused.items())[:_MOST_REFUSALS]
    )
    problem = (
        f"--debug-file: {causes or 'found none for this input in ' + some_of(map(str, request.debug_files))}"
    )
    if not used and not any(any(module.pieces.get("source", ())) for module in modules):
        raise OptstatError(f"{request.path}: {problem}")
    return [problem]


def _modules_of_file(path: Path, language: str | None, extras: Extras) -> list[Module]:
    """Read a file of code, and return its one Module or, for an archive, a Module for each member.

    `language`, such as `llvm-ir`, says what the code is written in; None means a binary or an archive.
    `extras` selects optional measurements, such as counts by mnemonic.
    """
    data = mapped(path)
    if language is None and container_of(data) is None:
        raise OptstatError(f"{path}: not an ELF, Mach-O or COFF file, nor an archive")
    if language is None and container_of(data) == "archive":
        return modules_of_archive(path, data, extras)
    return [module_of(path_text(path.name), data, path, extras, language, path)]


def _modules_of_folder(
    root: Path, files: Sequence[Path], language: str | None, extras: Extras
) -> tuple[list[Module], dict[str, str]]:
    """Read the code in the `files` below `root`, and return the Modules and each skipped file's language.

    If `language` is given, such as `llvm-ir`, only the text files in that language are read. If it is None
    and the folder has binaries, only the binaries are read, and any code in text form is skipped. If it is
    None and there is no binary, the text files in all known languages are read.

    `extras` selects optional measurements, such as counts by mnemonic.
    """
    binaries, languages = code_files_among(files)

    def name_of(path: Path) -> str:
        return path_text("/".join(path.parts[len(root.parts) :]))

    if language or not binaries:
        modules = [
            module_of(name_of(path), memoryview(path.read_bytes()), path, extras, written_in)
            for path, written_in in languages.items()
            if language in (None, written_in)
        ]
        return modules, {}
    results = modules_of_parts([Part.of_file(name_of(path), path) for path in binaries], extras)
    read_files = {path: each for path, each in zip(binaries, results, strict=True) if isinstance(each, list)}
    damaged = {path: each for path, each in zip(binaries, results, strict=True) if not isinstance(each, list)}
    sound = list(read_files)
    for path, problem in damaged.items():
        if not sound or not is_meant_as_debug_file(path, sound):
            raise problem
        why = f"a damaged debug file: {str(problem).removeprefix(f'{path}: ')}"
        read_files[path] = [Module(name_of(path), "skipped", why)]
    # A debug file is no module of its own once its binary has taken it.
    used = {
        os.path.realpath(module.debug_file)
        for each in read_files.values()
        for module in each
        if module.debug_file
    }
    modules = [
        module
        for path, of_file in read_files.items()
        for module in of_file
        if module.piece_count or not used or os.path.realpath(path) not in used
    ]
    return modules, {name_of(path): written_in for path, written_in in languages.items()}


def modules_of_code_file(name: str, path: Path, extras: Extras) -> list[Module]:
    """Read a binary, an archive or a text file of code at `path`, and return its Modules, named after `name`.

    `extras` selects optional measurements. Raise OptstatError if the file holds no code of a known kind.
    """
    binaries, languages = code_files_among([path])
    if languages:
        return [module_of(name, memoryview(path.read_bytes()), name, extras, languages[path])]
    if not binaries:
        raise OptstatError(f"{name}: is no program, library, object file, IR or PTX")
    return modules_of_binary(Part.of_file(name, path), memoryview(path.read_bytes()), extras)
