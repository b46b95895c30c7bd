"""Tell which language some code as text is in, and read it."""

import io
import re
from importlib import import_module
from pathlib import PurePosixPath

from optstat.code.containers.image import BITCODE_MAGICS
from optstat.code.decode.rules import Rules
from optstat.code.module import Extras, Module
from optstat.code.textual.bitcode import text_of_bitcode
from optstat.code.textual.text_function import textual_module
from optstat.model.catalog import IR_HASH_SCHEME
from optstat.model.errors import OptstatError

HEAD_BYTES = 1 << 16
# Each language has a pattern that its files show near their start, a reader in this folder and a rule table.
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
_TARGET = re.compile(r'^(?:target triple = "|\.target\s+)(\w+)', re.MULTILINE)  # of LLVM IR, and of PTX


def language_of(head: bytes | memoryview, name: str = "") -> str | None:
    """Return "ptx", "llvm-ir" or "vyre" for a file that starts with `head`, or None if it is none of them.

    LLVM bitcode counts as "llvm-ir", unless the file's `name` ends in `.o` or `.obj`. Such a file was made
    for link-time optimisation, and gives None.
    """
    head = bytes(head[:HEAD_BYTES])
    if head.startswith(BITCODE_MAGICS):
        return None if name.endswith((".o", ".obj")) else "llvm-ir"
    if b"\0" in head:
        return None
    head = head.replace(b"\r", b"\n")
    return next((language for language, mark in _MARKS.items() if mark.search(head)), None)


def read_textual(name: str, data: memoryview, language: str, extras: Extras) -> Module:
    """Count the instructions of each function in a file of PTX, LLVM IR or Vyre, and return a Module.

    `data` is the file's bytes, and `language` is "ptx", "llvm-ir" or "vyre". `name` names the Module, and its
    stem names any function that has no name. `extras` may ask for counts by mnemonic; asking for estimated
    cycles only gives a warning.
    """
    stem = language.replace("-", "_")
    reader = import_module(f"optstat.code.textual.{stem}")
    rules = Rules(stem)
    try:
        is_bitcode = language == "llvm-ir" and bytes(data[:4]) in BITCODE_MAGICS
        text = text_of_bitcode(data) if is_bitcode else io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OptstatError(f"line {line}: not UTF-8 text") from None
    functions = [
        function if function.name else function._replace(name=PurePosixPath(name).stem)
        for function in reader.functions(text, rules)
    ]
    if not functions and language_of(data) != language:
        raise OptstatError(f"not {language}: the file has no function, and does not start as {language} does")
    module = textual_module(name, language, rules, functions, by_mnemonic=extras.by_mnemonic)
    if language == "llvm-ir":
        module.hash_scheme = IR_HASH_SCHEME
    if target := _TARGET.search(text, 0, HEAD_BYTES):
        module.ir_target = target[1]
    if extras.cost:
        module.warnings.append("only machine code has a perf_score")
    return module
