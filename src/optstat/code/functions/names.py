"""Symbol names: compiler-made suffixes, demangling, and what stays the same from build to build."""

import re
from typing import NamedTuple

import pycxxfilt

# Pieces that a compiler split from a function, or copies that it specialised.
_PIECES = "cold|part|isra|constprop|clone|specialized|argprom|argelim|localalias|_omp_fn|__part|eh"
# Tags that tell same-named statics apart when a whole program is optimised as one.
_TAGS = "llvm|lto_priv|__uniq"
_SUFFIXES = re.compile(rf"(?<=.)(?:\.(?:{_PIECES}|{_TAGS})(?:\.\d+)*)+$")
_TAG = re.compile(rf"\.(?:{_TAGS})\.\d+")
_NUMBERING = re.compile(r"(?<=.)\.\d+")

_MASK = str.maketrans("()<> ", "\1\2\3\4\5")  # the sign of an operator is no bracket
_LEGACY_RUST = re.compile(r"_ZN.+17h[0-9a-f]{16}E")
_RUST_ESCAPE = re.compile(r"\$(?:u([0-9a-f]{2,5})|(SP|BP|RF|LT|GT|LP|RP|C))\$")
_RUST_PUNCTUATION = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}


class SplitName(NamedTuple):
    """`step.lto_priv.1.cold` is the function `step`, tagged `.lto_priv.1`, and its piece `.cold`."""

    function: str
    tag: str
    piece: str


def split_name(name: str) -> SplitName:
    found = _SUFFIXES.search(name) if "." in name else None
    if not found:
        return SplitName(name, "", "")
    return SplitName(name[: found.start()], "".join(_TAG.findall(found[0])), _TAG.sub("", found[0]))


def demangled(name: str) -> str | None:
    """The C++ or Rust name as people write it, or None if `name` is not mangled."""
    if not name.startswith(("_Z", "_R", "?")):
        return None
    try:
        readable = pycxxfilt.demangle(name)
    except ValueError:
        return None
    if readable and _LEGACY_RUST.fullmatch(name):
        path = re.sub(r"(^|::)_\$", r"\1$", readable.rpartition("::")[0]).replace("..", "::")
        return _RUST_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _RUST_PUNCTUATION[m[2]], path)
    return readable


def without_brackets(signature: str) -> str:
    """`void std::sort<int*>(int*, int*)` is `std::sort`."""
    text = signature.replace("(anonymous namespace)::", "").partition(" [with ")[0]
    text = re.sub(r"(?<=operator)(\(\)|<=>|[<>]{1,2}=?|->| \w+)", lambda sign: sign[0].translate(_MASK), text)
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", text)) != text:
        text = shorter
    name = re.sub(r"( const| volatile| &+)+$", "", text).rpartition(" ")[2].lstrip("*&")
    return name.translate({masked: sign for sign, masked in _MASK.items()})


def without_rust_hashes(name: str) -> str | None:
    """For a Rust symbol, a name that survives a change of compiler, flags or crate version."""
    # nvcc names an anonymous namespace after the path of its source.
    has_hash = name.startswith("_R") or _LEGACY_RUST.fullmatch(name) or "_GLOBAL__N__" in name
    return demangled(name) if has_hash else None


def stable_name(name: str) -> str:
    """A callee's or variable's name without the numbers and hashes that other code can shift."""
    function, _, piece = split_name(name)
    return _NUMBERING.sub("", (without_rust_hashes(function) or function) + piece.replace(".localalias", ""))
