"""Recognise files of code, and folders of them, without the slow import of their reader."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from optstat.code.containers.detect import container_of
from optstat.code.textual.languages import HEAD_BYTES, language_of
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format
from optstat.formats.reading.options import ReaderOption
from optstat.model.errors import OptstatError

# A file of such a name is meant to hold code, so it is reported even if its content is not recognised.
BINARY_NAME = re.compile(
    r"(?i)\.(o|a|so(\.\d+)*|dylib|dll|exe|efi|elf|ko|pyd|node|rlib|wasm|cubin|fatbin|hsaco|spv|dex|vmfb)$"
)
_TEXT_SUFFIXES = (".ll", ".bc", ".ptx", ".json")  # In a folder, only these may hold code as text.
_LINKER_SCRIPT = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)")  # It may stand in for a library.
_MAGIC_BYTES = 20  # This much of the start of a file tells which kind of binary it is.


def _holds_code(path: Path, head: bytes) -> bool:
    """Return whether an input is a binary, or a folder that has a file of code."""
    if path.is_dir():
        files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        readable = (file for file in files if os.path.isfile(file) and os.access(file, os.R_OK))
        return any(
            any(code_files_among([file])) for file in readable if ".git" not in file.relative_to(path).parts
        )
    return bool(container_of(head)) and not language_of(head, path.name)


def _written_in(language: str) -> Format:
    """Return the Format of files that hold code as text in a language such as `llvm-ir`."""
    return Format(lambda path, head: language_of(head, path.name) == language, reads_gzip=False)


FORMAT = Format(
    _holds_code,
    IN_PLACE,
    uses=[ReaderOption.COST, ReaderOption.DEBUG_FILES, ReaderOption.SIZES_ONLY],
    reads_gzip=False,
)
PTX_FORMAT, LLVM_IR_FORMAT, VYRE_FORMAT = map(_written_in, ("ptx", "llvm-ir", "vyre"))


def code_files_among(files: Sequence[Path]) -> tuple[list[Path], dict[Path, str]]:
    """Find those of the `files` that hold code, and return a pair: the binaries and the text files.

    The binaries are a list of paths. The text files are a dict from path to language, such as `llvm-ir`.
    Raise if a `.o` file is not an object file.

    A file that is named as a binary, such as `a.so`, counts as one whatever it holds.
    """
    binaries: dict[str, Path] = {}
    languages: dict[Path, str] = {}
    real_folder = cache(os.path.realpath)
    # A library and the links to it are one file. Links sort last, so that it is known by its real name.
    for is_link, _, path in sorted((os.path.islink(path), path.parts, path) for path in files):
        folder, name = os.path.split(path)
        may_be_text = name.lower().endswith(_TEXT_SUFFIXES)
        with open(path, "rb", buffering=0) as stream:
            head = stream.read(HEAD_BYTES if may_be_text else _MAGIC_BYTES)
        real = os.path.realpath(path) if is_link else os.path.join(real_folder(folder), name)
        if may_be_text and (language := language_of(head)):
            languages[path] = language
        elif container_of(head):
            binaries.setdefault(real, path)
        elif path.suffix == ".o":
            raise OptstatError(f"{path}: {'not an object file' if head else 'the file is empty'}")
        elif BINARY_NAME.search(name) and not _LINKER_SCRIPT.match(head):
            binaries.setdefault(real, path)
    return list(binaries.values()), languages
