"""Tell which language some code as text is in, and read it."""

import re
from importlib import import_module
from pathlib import PurePosixPath

from optstat.code.decode.rules import Rules
from optstat.code.module import Extras, Module
from optstat.code.textual.text_function import textual_module
from optstat.model.errors import OptstatError

HEAD_BYTES = 1 << 16
BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_MARKS = {
    "ptx": re.compile(rb"(?m)^\s*\.version\s+\d+\.\d+\s*(//.*\s*)*\.target\s"),
    "llvm-ir": re.compile(
        rb'(?m)^(\xef\xbb\xbf)?[ \t]*(; ModuleID = |source_filename = "'
        rb"|target (triple|datalayout) = |(define|declare) [^@\n]*@)"
    ),
    "vyre": re.compile(
        rb'\A\W*\{[^\0]*"(child_bodies|workgroup_size|memory_class)"\s*:|\A\W*\{[^\0]*"body"\s*:\s*\{\s*"ops"'
    ),
}
LANGUAGES = tuple(_MARKS)


def language_of(head: bytes | memoryview, name: str = "") -> str | None:
    """Bitcode that is called an object was made for LTO, and stands for machine code that is not there."""
    head = bytes(head[:HEAD_BYTES])
    if head.startswith(BITCODE):
        return None if name.endswith((".o", ".obj")) else "llvm-ir"
    return (
        None
        if b"\0" in head
        else next((language for language, mark in _MARKS.items() if mark.search(head)), None)
    )


def read_textual(name: str, data: memoryview, language: str, extras: Extras) -> Module:
    stem = language.replace("-", "_")
    reader, rules = import_module(f"optstat.code.textual.{stem}"), Rules(stem)
    try:
        is_bitcode = language == "llvm-ir" and bytes(data[:4]) in BITCODE
        text = reader.text_of_bitcode(data) if is_bitcode else str(data, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise OptstatError(f"line {error.object.count(10, 0, error.start) + 1}: not UTF-8 text") from None
    functions = [
        f if f.name else f._replace(name=PurePosixPath(name).stem) for f in reader.functions(text, rules)
    ]
    if not functions and language_of(data) != language:
        raise OptstatError(f"not {language}: it has no function, and no line that says so")
    module = textual_module(name, language, rules, functions, by_mnemonic=extras.by_mnemonic)
    module.warnings += ["only machine code has a perf_score"] * bool(extras.cost)
    return module
