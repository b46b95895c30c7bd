"""Demangle symbol names, and split off compiler-made suffixes and what changes from build to build."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import pycxxfilt

from optstat.code.functions.gnu_demangler import gnu_demangled
from optstat.model.text.name_parts import template_of

# These suffixes mark pieces that a compiler split from a function, or copies that it specialised.
_PIECES = "cold|part|isra|constprop|clone|specialized|argprom|argelim|localalias|_omp_fn|__part|eh"
# These tags tell same-named statics apart when a whole program is optimised as one.
_TAGS = "llvm|lto_priv|__uniq"
SUFFIX_WORDS = f"{_PIECES}|{_TAGS}"
_SUFFIXES = re.compile(rf"(?:\.(?:{SUFFIX_WORDS})(?:\.\d+)*)+$")
_TAG = re.compile(rf"\.(?:{_TAGS})\.\d+")
_NUMBERING = re.compile(r"(?<=.)\.\d+")

_MOST_ENDS_TRIED = 64  # Each `E` in a symbol may be the end of its qualified name.
_LEGACY_RUST = re.compile(r"_ZN.+17h[0-9a-f]{16}E")
# This is `has_build_hash` for a whole column, where a pattern is as fast.
BUILD_HASH = f"^_R|^{_LEGACY_RUST.pattern}$|_GLOBAL__N__|::"
_WRITTEN_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\](?=::)")
_RUST_ESCAPE = re.compile(r"\$(?:u([0-9a-f]{2,5})|(SP|BP|RF|LT|GT|LP|RP|C))\$")
_RUST_PUNCTUATION = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}


class SplitName(NamedTuple):
    """A SplitName is a symbol's name in three parts, of which the last two may be empty.

    `step.lto_priv.1.cold` is the function `step`, with the tag `.lto_priv.1` and the piece `.cold`.
    """

    function: str
    tag: str
    piece: str


def split_name(name: str) -> SplitName:
    """Split a symbol's name into the function's name and the suffixes that a compiler added to it."""
    dot = name.find(".", 1)
    if dot < 0:
        return SplitName(name, "", "")
    start, tag, piece = _split_ending(name[dot:])
    return SplitName(name[: dot + start], tag, piece)


@lru_cache(maxsize=1024)
def _split_ending(ending: str) -> tuple[int, str, str]:
    """Return where the compiler's suffixes start in a name from its first dot on, and their tag and piece."""
    suffixes = _SUFFIXES.search(ending)
    if not suffixes:
        return len(ending), "", ""
    return suffixes.start(), "".join(_TAG.findall(suffixes[0])), _TAG.sub("", suffixes[0])


def with_clones_as_suffixes(name: str) -> str:
    """Return a demangled name with the suffixes of its clones as a symbol has them, for `split_name`.

    For example, `f(int) [clone .isra.0] [clone .cold]` and `f(int) (.isra.0.cold)` give `f(int).isra.0.cold`.
    """
    return re.sub(r" \[clone (\.[\w.]+)\]| \((\.\w[\w.]*)\)$", r"\1\2", name)


def demangled(name: str) -> str | None:
    """Return the C++ or Rust name as people write it, or None if `name` is not mangled."""
    if not name.startswith(("_Z", "_R", "?")):
        return _without_written_hashes(name) if "::" in name else None
    readable = _by_llvm(name)
    if readable is None and name.startswith("_Z"):
        return gnu_demangled(name) or _without_parameters(name)
    if readable and _has_legacy_hash(name):
        return without_rust_escapes(readable.rpartition("::")[0])
    return readable


def _by_llvm(name: str) -> str | None:
    """Return a C++ or Rust symbol as LLVM demangles it, or None if it cannot."""
    try:
        return pycxxfilt.demangle(name)
    except ValueError:
        return None


def _without_parameters(name: str) -> str | None:
    """Return `a::f(…)` for a C++ symbol of which only the qualified name can be demangled, or else None."""
    ends = islice(re.finditer("E", name), _MOST_ENDS_TRIED)
    qualified = next(filter(None, (_by_llvm(name[: end.end()]) for end in ends)), None)
    return f"{qualified}(…)" if qualified else _without_converted_type(name)


def _without_converted_type(name: str) -> str | None:
    """Return `a::B::operator …()` for a conversion to a type that cannot be demangled, or else None."""
    for operator in islice(re.finditer("cv", name), _MOST_ENDS_TRIED):
        to_int = _by_llvm(name[: operator.end()] + "iEv") or ""
        scopes, found, qualifiers = to_int.rpartition("::operator int()")
        if found:
            return f"{scopes}::operator …(){qualifiers}"
    return None


def _without_written_hashes(name: str) -> str | None:
    """Return a Rust name that a linker demangled, less the hashes that it left, or None if it has none."""
    plain, count = _WRITTEN_RUST_HASH.subn("", name)
    return without_rust_escapes(plain) if count else None


def without_rust_escapes(path: str) -> str:
    """Return a legacy Rust path with its escapes resolved: `_$LT$a..B$GT$::f` gives `<a::B>::f`."""
    plain = re.sub(r"(?<!\.)\.\.(?!\.)", "::", re.sub(r"(^|::)_\$", r"\1$", path))
    return _RUST_ESCAPE.sub(_rust_character, plain)


def _rust_character(escape: re.Match[str]) -> str:
    """Return the character that an escape in a legacy Rust name, such as `$LT$` or `$u20$`, stands for."""
    return chr(int(escape[1], 16)) if escape[1] else _RUST_PUNCTUATION[escape[2]]


def without_brackets(signature: str) -> str:
    """Return the qualified name in a C++ signature, without return type, template arguments and parameters.

    For example, `void std::sort<int*>(int*, int*)` gives `std::sort`.
    """
    return template_of(signature.replace("(anonymous namespace)::", "").partition(" [with ")[0])


def is_legacy_rust(name: str) -> bool:
    """Return whether a symbol has Rust's legacy mangling, in which a hash stands for the type arguments."""
    return bool(_LEGACY_RUST.match(name))


def without_rust_hashes(name: str) -> str | None:
    """Demangle a symbol whose name holds a hash that varies between builds, which removes the hash.

    Such hashes occur in Rust's symbols, and in those that nvcc makes for an anonymous namespace. Return None
    for any other symbol. The result is used to match a function across builds.
    """
    return demangled(name) if has_build_hash(name) else None


def has_build_hash(name: str) -> bool:
    """Return whether a symbol may hold a hash that varies between builds."""
    # nvcc names an anonymous namespace after the path of its source.
    return name.startswith("_R") or _has_legacy_hash(name) or "_GLOBAL__N__" in name or "::" in name


def _has_legacy_hash(name: str) -> bool:
    """Return whether a whole symbol has Rust's legacy mangling."""
    return name[-20:-17] == "17h" and bool(_LEGACY_RUST.fullmatch(name))  # The first test is much faster.


def stable_name(name: str) -> str:
    """Return a symbol's name without the parts that vary between builds for unrelated reasons.

    Those are the compiler's numbering, the tags of link-time optimisation, and Rust's hashes. For example,
    `f.part.3` gives `f.part`.
    """
    function, _, piece = split_name(name)
    return _NUMBERING.sub("", (without_rust_hashes(function) or function) + piece.replace(".localalias", ""))
