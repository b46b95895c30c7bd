"""Read code as text, with the reader of its language."""

import io
import re
from importlib import import_module
from pathlib import PurePosixPath

from optstat.code.containers.marks import BITCODE_MAGICS
from optstat.code.decode.rules import Rules
from optstat.code.module import Extras, Module
from optstat.code.textual.bitcode import text_of_bitcode
from optstat.code.textual.languages import HEAD_BYTES, language_of
from optstat.code.textual.text_function import textual_module
from optstat.model.catalog import IR_HASH_SCHEME
from optstat.model.errors import OptstatError

_TARGET = re.compile(r'^(?:target triple = "|\.target\s+)(\w+)', re.MULTILINE)  # of LLVM IR, and of PTX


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
