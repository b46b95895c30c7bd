"""Spell a function's name in one way, whichever profiler or demangler wrote it.

Valgrind and perf demangle as GNU's tools do, and optstat as LLVM's. Perf leaves out the parameters, and some
folded stacks the template arguments too.
"""

import re
from collections.abc import Callable

from optstat.code.functions.names import (
    demangled,
    split_name,
    with_clones_as_suffixes,
    without_brackets,
    without_rust_escapes,
)

BINARY_IN_NAME = re.compile(r" \[[^\[\]]+\]$")  # keeps a function apart from its namesake in another binary
# The type of a lambda, which gcc mangles with its parameters, and clang often as a number.
LAMBDA = r"'lambda\d*'\((?:[^()]|\([^()]*\))*\)|\$_\d+"
_RUST_HASHES = re.compile(r"::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\]")
_GNU_UNNAMED = re.compile(r"\{(lambda|unnamed type)((?:[^{}])*)#(\d+)\}")
_OPERATOR = re.compile(r"\boperator(\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?| .*?(?=\(|$))")
_QUALIFIERS = re.compile(r"(?: const| volatile| &&?)+$")
_STREAM = re.compile(r"std::basic_(i|o|io)stream<char, ?std::char_traits<char> ?>")
_STRING = re.compile(r"std::basic_string<char, ?std::char_traits<char>, ?std::allocator<char> ?>")


def readable(name: str) -> str:
    """Return a symbol or a profile's name demangled as LLVM does it, without hashes and marks of clones."""
    function = split_name(with_clones_as_suffixes(name)).function
    text = demangled(function) or without_rust_escapes(_RUST_HASHES.sub("", function))
    text = _RUST_HASHES.sub("", text)
    while "#" in text and (shorter := _GNU_UNNAMED.sub(_as_llvm_writes_it, text)) != text:
        text = shorter
    text = _STRING.sub("std::string", _STREAM.sub(r"std::\1stream", text))
    return re.sub(r"\bauto:\d+", "auto", text).replace("decltype(nullptr)", "std::nullptr_t")


def _as_llvm_writes_it(unnamed: re.Match[str]) -> str:
    """Return GNU's name of a lambda or unnamed type as LLVM's: `{lambda(int)#2}` is `'lambda0'(int)`."""
    number = int(unnamed[3][:9]) - 2
    return f"'{unnamed[1].split()[0]}{number if number >= 0 else ''}'{unnamed[2]}"


def signature(text: str) -> str:
    """Return a readable name without its return type and spaces, in which demanglers differ."""
    return "".join(_name_and_parameters(text))


def without_lambdas(text: str) -> str:
    """Return the `signature` of a readable name, with one word for the type of any lambda."""
    return signature(re.sub(LAMBDA, "lambda", text))


def without_parameters(text: str) -> str:
    """Return a readable name without its return type, parameters and spaces: `f<int>` for `T f<int>(T)`."""
    return _name_and_parameters(text)[0]


def _name_and_parameters(text: str) -> tuple[str, str]:
    """Return a readable name's qualified name, and its parameters and qualifiers, both without spaces."""
    name, parameters = qualified_name(text)
    return name.replace(" ", ""), parameters.replace(" ", "")


def with_masked_operators(text: str) -> str:
    """Return a name with underscores over each `operator<` or `operator new`, whose signs are no syntax."""
    return _OPERATOR.sub(lambda operator: "_" * len(operator[0]), text)


def qualified_name(text: str) -> tuple[str, str]:
    """Split a demangled name, less its return type, into the qualified name and all that follows it."""
    masked = with_masked_operators(_QUALIFIERS.sub("", text))
    depth, start, end = 0, 0, len(text)
    for mark in re.finditer(r"[<>()]| (?!const::)", masked) if masked.endswith(")") else ():
        if depth == 0 and mark[0] == " ":
            start = mark.end()
        elif depth == 0 and mark[0] == "(":
            end = mark.start()
        depth += (mark[0] in "<(") - (mark[0] in ">)")
    start = start if start < end else 0
    return text[start:end], text[end:]


def bare(text: str) -> str:
    """Return a readable name without any brackets, or as it is for a method of a Rust type in brackets."""
    return (text if text.startswith("<") else without_brackets(text)).replace(" ", "")


def spellings_for(text: str) -> list[Callable[[str], str]]:
    """Return the spellings under which a profile's readable name may be looked up, the closest first.

    Only what the profile left out is ignored, so that `f(long)` never stands for `f(int)`.
    """
    if _name_and_parameters(text)[1]:
        return [signature]
    return [signature, without_parameters] if "<" in text else [signature, without_parameters, bare]
