"""Read the functions of LLVM IR, as LLVM prints it or as people write it."""

import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from optstat.code.decode.rules import Rules
from optstat.code.textual.text_function import TextFunction, error_at
from optstat.code.tools import ToolError, output_for
from optstat.model.errors import OptstatError

_NAME = r'(?:"[^"\n]*"|[-\w$.]+)'
_COMMENT = re.compile(r'("[^"\n]*")|;[^\n]*')
_DEFINITION = re.compile(rf"^[ \t]*define\b([^@]*)@({_NAME})\s*(?=\()", re.MULTILINE)
_TOKEN = re.compile(r'"[^"\n]*"|[][(){}\n]')
_STATEMENT = re.compile(
    rf"\s*(?:{_NAME}:\s*)?(?:(%{_NAME})\s*=\s*)?(?:(?:must|no)?tail\s+)?([a-z_]\w*)(?![-\w$.:])(.*)",
    re.DOTALL,
)
_CONTINUATION = re.compile(
    r"to|unwind|catch|cleanup|filter|uselistorder\w*|i\d+|ptr|half|b?float|double|label|align"
)
# This matches the space before an instruction that starts in the middle of a line.
_NEXT_INSTRUCTION = re.compile(
    rf"(?<=[^\s=])\s+(?=%{_NAME}\s*=\s*[a-z]|(?:ret|br|store|unreachable)\b[^:\"]*$)"
)
_INTRINSIC = re.compile(r'[^@"]*@(llvm\.[\w.]+?)(?:\.(?:(?:nx)?v\d+\w+|b?f\d+|i\d+|p\d\w*|s_\w+))*\(')
_BEFORE_DATA = re.compile(r"\b(prefix|prologue)\s*(<?\{[^{}]*\}>?\s*)?<?\Z")
_LOCAL = re.compile(rf"%{_NAME}")
_ADDRESS = re.compile(rf"(?:ptr|\*|addrspace\(\d+\))\s+(%{_NAME})\s*(?=,\s*(?:align|!)|$|\s[a-z])")
# This runs in a process of its own, since a failed assertion in LLVM's reader ends the process.
_DISASSEMBLE = """
import sys, llvmlite.binding as llvm
try:
    sys.stdout.buffer.write(str(llvm.parse_bitcode(open(sys.argv[1], "rb").read())).encode())
except RuntimeError as error:
    sys.exit(" ".join(str(error).split()))
"""


def text_of_bitcode(data: memoryview) -> str:
    """Return the textual IR of a bitcode file. This needs llvmlite."""
    if not find_spec("llvmlite"):
        raise OptstatError('LLVM bitcode needs the llvm extra; install it with pip install ".[llvm]"')
    try:
        return output_for([sys.executable, "-P", "-c", _DISASSEMBLE], data)
    except ToolError as error:
        raise OptstatError(f"cannot be read as bitcode: {str(error).partition(': ')[2]}") from None


def functions(source: str, rules: Rules) -> Iterator[TextFunction]:
    """Yield each function that some LLVM IR defines, with its instructions classified by `rules`.

    Functions marked `available_externally` are skipped, since no machine code is made for them.
    """
    text = _COMMENT.sub(lambda match: match[1] or "", source)
    for definition in _DEFINITION.finditer(text):
        words = set(definition[1].split())
        if words & {"internal", "private"}:
            linkage = "local"
        elif words & {"linkonce", "linkonce_odr", "weak_odr"}:
            linkage = "comdat"
        else:
            linkage = "global"
        ops = list(_ops(_statements(text, definition), rules))
        if (
            "available_externally" not in words
        ):  # Such a copy is only for inlining, and no code is made of it.
            yield TextFunction(_unescaped(definition[2]), linkage, ops)


def _unescaped(name: str) -> str:
    """Return the symbol name for a name as LLVM IR spells it.

    Quotes are removed, and hexadecimal escapes are decoded. A leading byte 0x01, which tells LLVM not to
    mangle the name, is removed too.
    """
    raw = re.sub(
        rb"\\([0-9A-Fa-f]{2})", lambda escape: bytes.fromhex(escape[1].decode()), name.strip('"').encode()
    )
    return raw.removeprefix(b"\x01").decode(errors="backslashreplace")


def _statements(text: str, definition: re.Match[str]) -> Iterator[str]:
    """Yield the statements in the body of the function whose `define` was matched.

    A statement is usually one line. A line that leaves a bracket open goes on to the next.
    """
    depth = 0
    start = None
    for token in _TOKEN.finditer(text, definition.end()):
        mark = token[0]
        if mark in "([{":
            depth += 1
        elif mark in ")]}":
            depth -= 1
        if start is None:
            is_data = _BEFORE_DATA.search(text, definition.end(), token.start())
            start = token.end() if (mark, depth) == ("{", 1) and not is_data else None
        elif not depth or (mark, depth) == ("\n", 1):
            yield from _NEXT_INSTRUCTION.split(text[start : token.start()])
            start = token.end()
            if not depth:
                return
    raise error_at(text, definition.end(), f"the function {definition[2]} has no end; is the file cut short?")


def _ops(statements: Iterator[str], rules: Rules) -> Iterator[int]:
    """Classify each instruction among one function's LLVM IR statements, and yield the id from `rules`.

    A call of an intrinsic is classified by the intrinsic's name, and not as `call`. A load or store whose
    address comes from an `alloca` gets `<alloca>` appended to its operands, so that `rules` can count it as a
    stack access.
    """
    on_stack: set[str] = set()
    for statement in filter(None, map(_STATEMENT.match, statements)):
        result, mnemonic, operands = statement.groups()
        if _CONTINUATION.fullmatch(mnemonic):
            continue
        if mnemonic == "call" and (intrinsic := _INTRINSIC.match(operands)):
            mnemonic = intrinsic[1]
        elif mnemonic == "alloca" or (
            mnemonic in ("getelementptr", "bitcast", "addrspacecast")
            and on_stack & {*_LOCAL.findall(operands)}
        ):
            on_stack.add(result)
        elif mnemonic in ("load", "store") and on_stack & {*_ADDRESS.findall(operands)[-1:]}:
            operands += " <alloca>"
        yield rules.op(mnemonic, operands)
