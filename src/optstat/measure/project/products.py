"""Recognise what builds make, such as objects, programs and build folders, by content and not by name."""

import os
import re
from enum import Enum, auto
from pathlib import Path

from optstat.code.containers.macho.universal import is_universal
from optstat.code.containers.marks import may_be_pe
from optstat.measure.replay.blob_store import cache_folder
from optstat.model.store.manifest import is_run

_HEAD_BYTES, _NOTES_WITHIN = 256, 4096
_BUILD_ID = re.compile(rb"\x03\0\0\0GNU\0(.{8})", re.DOTALL)
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_ELF_OBJECT, _ELF_CORE, _MACH_O_OBJECT = 1, 4, 1  # values of the header's field for the type of file
_WASM = b"\0asm"
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
# These start gcc's and clang's precompiled headers, and gcc's profiles and coverage notes.
_COMPILER_STATE = (b"gpch", b"CPCH", b"adcg", b"oncg")
_COFF = (b"\x64\x86", b"\x64\xaa", b"\x4c\x01", b"\0\0\xff\xff")  # A 3D model is called .obj too.
_DEPENDENCY_RULE = re.compile(rb"[^\n:]*\.(o|lo|obj)\b[^\n:]*:")
_BUILD_FOLDER_MARKS = ("CMakeCache.txt", "meson-private", "CACHEDIR.TAG", ".rustc_info.json")
_OF_CMAKE = ("CMakeCache.txt", "CMakeFiles", "cmake_install.cmake", "CTestTestfile.cmake", ".ninja_deps")
_STAGED_RUN = re.compile(r"\..*\.(partial|lock|old)")


class Product(Enum):
    """A Product is a kind of file that a compiler, a linker or an archiver makes."""

    OBJECT = auto()
    ARCHIVE = auto()
    LINKED = auto()  # a program or a shared library
    STATE = auto()  # a precompiled header, a profile, or a list of an object's headers


def product_at(path: str | Path) -> Product | None:
    """Return the kind of product that a file is, or None if it is none or is not a regular file."""
    head = _head_of(path)
    if head.startswith(b"\x7fELF"):
        kind = int.from_bytes(head[16:18], "big" if head[5:6] == b"\2" else "little")
        return {_ELF_OBJECT: Product.OBJECT, _ELF_CORE: Product.STATE}.get(kind, Product.LINKED)
    if may_be_pe(head):
        return Product.LINKED
    if is_universal(head):
        return {".o": Product.OBJECT, ".a": Product.ARCHIVE}.get(os.path.splitext(path)[1], Product.LINKED)
    if head.startswith(_COFF) and os.path.splitext(path)[1] == ".obj":
        return Product.OBJECT
    if head.startswith(_MACH_O):
        return Product.OBJECT if int.from_bytes(head[12:16], "little") == _MACH_O_OBJECT else Product.LINKED
    if head.startswith((b"!<arch>\n", b"!<thin>\n")):
        return None if head[8:].startswith(b"debian-binary") else Product.ARCHIVE
    suffix = os.path.splitext(path)[1]
    if head.startswith(_WASM):  # Only a section near its end would tell an object from a module.
        return Product.OBJECT if suffix in (".o", ".lo", ".obj") else Product.LINKED
    if suffix in (".o", ".lo") or (head.startswith(_BITCODE) and suffix != ".bc"):
        return Product.OBJECT
    is_state = head.startswith(_COMPILER_STATE) and suffix in (".gch", ".pch", ".pcm", ".gcda", ".gcno")
    return Product.STATE if is_state or (suffix == ".d" and _DEPENDENCY_RULE.match(head)) else None


def build_id_of(path: Path) -> bytes | None:
    """Return the id that the linker gave an ELF file, which outlasts stripping, or None without one."""
    note = _BUILD_ID.search(_head_of(path, _NOTES_WITHIN))
    return note[1] if note else None


def is_output_folder(folder: Path) -> bool:
    """Return whether a folder holds only output: a Run, a cache, or a build by CMake, Meson or Cargo."""
    is_marked = any(os.path.exists(folder / name) for name in _BUILD_FOLDER_MARKS)
    if is_marked and not os.path.exists(folder / "CMakeLists.txt"):
        return True
    is_cache = folder.name == "compiles" and folder.parent == cache_folder().resolve()
    return is_cache or is_run(folder) or is_staged_run(folder)


def is_staged_run(path: Path) -> bool:
    """Return whether a path is named like the hidden folder or the lock of a Run that is being written."""
    return _STAGED_RUN.fullmatch(path.name) is not None


def is_made_by_cmake(path: Path) -> bool:
    """Return whether a file or folder is one that CMake writes among the sources when it is run there."""
    if path.name in ("Makefile", "build.ninja"):
        return _head_of(path).startswith(b"# CMAKE generated file")
    return path.name in _OF_CMAKE


def _head_of(path: str | Path, size: int = _HEAD_BYTES) -> bytes:
    """Return the first bytes of a regular file, or none if it is anything else or cannot be read."""
    try:
        if not os.path.isfile(path):
            return b""
        with open(path, "rb", buffering=0) as stream:
            return stream.read(size)
    except OSError:
        return b""
